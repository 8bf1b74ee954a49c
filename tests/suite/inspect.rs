//! Checking a dataset, and the report.

use std::fs;

use candle_multitask::{Finding, Findings};
use serde_json::json;

use crate::common::*;

/// The title and the number of cases of each finding that is `chosen`.
fn titles(findings: &Findings, chosen: fn(&Finding) -> bool) -> Vec<(&str, usize)> {
    findings
        .iter()
        .filter(|finding| chosen(finding))
        .map(|finding| (finding.title(), finding.items().len()))
        .collect()
}

#[test]
fn check_lists_every_fault_once() {
    let data = Data::counting(7);
    for id in 0..6 {
        data.put(&format!("y/{id}.npy"), [1, 1], [u8::from(id == 0)]);
    }
    data.write("x/1.npy", "junk");
    data.write("y/1.npy", "junk");
    data.put("x/2.npy", [1, 1, 3], [0u8; 3]);
    data.put("y/3.npy", [1, 1], [9u8]);
    data.put("x/4.npy", [1, 2], [0u8; 2]);
    data.put("x/5.npz", [1, 1], [0u8]);
    let derived = json!({"kind": "remap", "from": ["y"], "classes": {"all": [0, 1]}});
    data.describe(json!({"tasks": {"x": plain(1), "y": classes(2), "z": derived}}));

    let findings = data.builder().check().unwrap();
    let faults = [
        ("corrupt files", 2),
        ("missing files", 1),
        ("other faults", 1),
        ("sizes that disagree within a sample", 1),
        ("unknown labels", 1),
        ("wrong shapes", 1),
    ];
    assert_eq!(titles(&findings, Finding::is_fault), faults);
    assert_eq!(findings.warnings(), 0);
    assert_says(&findings, &["x/1.npy", "y/1.npy", "5.npz", "sample \"6\""]);
    assert_says(&findings, &["\"ignore\": 9", "7 faults"]);
}

#[test]
fn check_warns_of_what_spoils_training_in_silence() {
    let data = Data::new();
    for (id, depth) in [("train/0", f32::NAN), ("val/0", 2.)] {
        let normals = [1f32, 1., 1., 0., 0.6, 0.8];
        data.put(&format!("x/{id}.npy"), [1, 2, 2], [1u8, 7, 2, 7]);
        data.put(&format!("depth/{id}.npy"), [1, 2], [depth, depth + 1.]);
        data.put(&format!("n/{id}.npy"), [1, 2, 3], normals);
        data.put(&format!("y/{id}.npy"), [1, 2], [0u8, 2]);
    }
    data.describe(json!({
        "tasks": {
            "x": plain(2),
            "depth": {"kind": "depth"},
            "n": {"kind": "normals"},
            "y": classes(3),
        },
        "splits": {"train": {"prefix": "train/"}, "val": {"prefix": "val/"}},
    }));

    let findings = data.builder().check().unwrap();
    let warnings = [
        ("classes that never occur", 1),
        ("constant channels", 1),
        ("identical images in two splits", 1),
        ("normals that are not unit length", 2),
        ("samples with no valid value", 1),
    ];
    assert_eq!(titles(&findings, |finding| !finding.is_fault()), warnings);
    assert_eq!(findings.faults(), 0);
}

#[test]
fn check_finds_nothing_in_the_example_dataset() {
    let findings = scene().check().unwrap();
    assert_eq!(findings.to_string(), "25 samples: 0 faults, 0 warnings");
}

/// The report of nine samples that count from 1 to 100 and one that is all 100. Its names are HTML.
fn report() -> String {
    let data = Data::new();
    for id in 0..9 {
        data.put(&format!("x/{id}.npy"), [1, 100], 1..=100u8);
    }
    data.put("x/odd & 'one'.npy", [1, 100], [100u8; 100]);
    let class = "<script>alert(1)</script>";
    data.describe(json!({
        "tasks": {
            "<b>x": with(plain(1), json!({"files": "x/{id}.npy"})),
            "y": {"kind": "classification", "classes": [class], "value": [[0]]},
        },
    }));
    data.builder().report(data.beside("report.html")).unwrap();
    fs::read_to_string(data.beside("report.html")).unwrap()
}

#[test]
fn the_report_keeps_names_as_text_and_loads_nothing() {
    let page = report();
    for forbidden in ["<script", "<b>x", "http:", "https:"] {
        assert!(!page.contains(forbidden), "the page has {forbidden}");
    }
    assert_says(&page, &["&lt;script&gt;"]);
}

#[test]
fn the_report_has_the_percentiles() {
    // Of 1,000 values, nine each are 1 to 99.
    // So the 10th is 2, the 250th is 28, the 500th is 56 and the 750th is 84.
    let from_the_minimum = "<td>1</td><td>2</td><td>28</td><td>56</td><td>84</td><td>100</td>";
    assert_says(&report(), &[from_the_minimum]);
}

#[test]
fn the_report_shows_the_odd_sample_first_among_the_unusual() {
    let page = report();
    let (_, unusual) = page.split_once("Most unusual").unwrap();
    let (before_first_picture, _) = unusual.split_once("<img").unwrap();
    assert_says(&before_first_picture, &["odd &amp; &#x27;one&#x27;"]);
}
