//! Bytes that `map` or `offset` renumber, in long runs and between them.

use candle_multitask::*;
use serde_json::json;

use crate::common::*;

/// Runs of one to eighty labels from 1 to 5, in a row whose length is a prime.
fn runs() -> Vec<u8> {
    let mut below = random(1);
    let mut labels = Vec::new();
    while labels.len() < 1009 {
        labels.extend(vec![1 + below(5) as u8; 1 + below(80)]);
    }
    labels.truncate(1009);
    labels
}

fn counted_from_one(labels: Vec<u8>) -> Data {
    let data = Data::new();
    data.put("y/0.npy", [1, labels.len()], labels);
    data.describe(json!({"tasks": {"y": with(classes(5), json!({"offset": -1}))}}));
    data
}

#[test]
fn every_label_of_a_run_is_renumbered() {
    let expected: Vec<f64> = runs()
        .into_iter()
        .map(|label| f64::from(label - 1))
        .collect();
    assert_eq!(flat(&counted_from_one(runs()).batch()["y"]), expected);
}

#[test]
fn one_stray_label_is_found_wherever_it_lies() {
    for position in [0, 31, 32, 500, 991, 992, 1008] {
        let mut labels = runs();
        labels[position] = 9;
        let error = counted_from_one(labels).refusal();
        assert_eq!(error.kind(), ErrorKind::Label);
        assert_says(&error, &["label 9"]);
    }
}
