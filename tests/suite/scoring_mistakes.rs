//! Predictions that are saved in other forms than the truth, or in the wrong place.

use candle_multitask::evaluate::{Align, MetricOptions, Scorer};
use candle_multitask::{ErrorKind, Rank};
use serde_json::{Value, json};

use crate::common::*;

fn scorer(truth: &Data, predictions: &Data) -> Scorer {
    Scorer::new(&truth.open(), &predictions.root)
}

/// One sample of the task `target`, which is described unless `keys` is null.
fn one(keys: Value, shape: &[usize], numbers: &[f32]) -> Data {
    let data = Data::new();
    data.put("target/0.npy", shape.to_vec(), numbers.to_vec());
    if !keys.is_null() {
        data.describe(json!({"tasks": {"target": keys}}));
    }
    data
}

fn bare(shape: &[usize], numbers: &[f32]) -> Data {
    one(Value::Null, shape, numbers)
}

const DEPTHS: [f32; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0];

fn depth() -> Data {
    one(json!({"kind": "depth"}), &[2, 3], &DEPTHS)
}

fn figure(truth: &Data, predictions: &Data, metric: &str) -> Value {
    scorer(truth, predictions).score().unwrap().to_json()["tasks"]["target"][metric].clone()
}

/// The warnings of one process, which merged parts must give too.
pub fn warnings(scorer: &Scorer) -> String {
    let parts = tempfile::tempdir().unwrap();
    for rank in 0..2 {
        scorer
            .write_part(Rank::new(rank, 2).unwrap(), &parts)
            .unwrap();
    }
    let merged = scorer.merge_parts(&parts).unwrap().warnings().concat();
    assert_eq!(scorer.score().unwrap().warnings().concat(), merged);
    merged
}

#[test]
fn other_classes_are_refused() {
    let labels = |classes: Value| {
        let keys = json!({"kind": "classification", "classes": classes});
        one(keys, &[1, 2], &[0.0, 1.0])
    };
    let truth = labels(json!(["road", "car"]));
    for (classes, cause) in [
        (json!(["car", "road"]), "class 0 is \"car\""),
        (json!(4), "4 classes"),
    ] {
        assert_says(
            &scorer(&truth, &labels(classes)).score().unwrap_err(),
            &[cause],
        );
    }
    let numbers = one(plain(1), &[1, 2], &[0.0, 1.0]);
    for fitting in [labels(json!(2)), labels(json!(["Road", "Car"])), numbers] {
        assert_eq!(figure(&truth, &fitting, "miou"), 1.0);
    }
}

#[test]
fn another_quantity_or_frame_is_refused() {
    let disparity = one(json!({"kind": "disparity"}), &[2, 3], &DEPTHS);
    let error = scorer(&depth(), &disparity).score().unwrap_err();
    assert_says(&error, &["as disparity", "as depth"]);
    assert_eq!(
        figure(&depth(), &one(plain(1), &[2, 3], &DEPTHS), "rmse"),
        0.0
    );

    let normals = |frame: &str| {
        one(
            json!({"kind": "normals", "frame": frame}),
            &[1, 1, 3],
            &[0.0, 0.0, 1.0],
        )
    };
    let error = scorer(&normals("camera"), &normals("world"))
        .score()
        .unwrap_err();
    assert_says(&error, &["world's frame", "camera's frame"]);
}

#[test]
fn channels_may_come_first() {
    for shape in [&[1, 2, 3][..], &[1, 1, 2, 3], &[2, 3, 1]] {
        assert_eq!(figure(&depth(), &bare(shape, &DEPTHS), "rmse"), 0.0);
    }
    // The truth is two pixels wide, so two classes fit at both ends of (2, 3, 2).
    let indices = [0.0, 1.0, 1.0, 1.0, 0.0, 0.0];
    let truth = one(classes(2), &[3, 2], &indices);
    let first = [indices.map(|index| 1.0 - index), indices].concat();
    let last = indices.map(|index| [1.0 - index, index]).concat();
    for predictions in [
        bare(&[1, 3, 2], &indices),
        bare(&[2, 3, 2], &first),
        bare(&[3, 2, 2], &last),
    ] {
        assert_eq!(figure(&truth, &predictions, "miou"), 1.0);
    }
}

#[test]
fn logarithms_of_zero_are_scored_beside_a_finite_score() {
    let never = f32::NEG_INFINITY;
    let truth = one(classes(2), &[1, 4], &[0.0, 0.0, 1.0, 1.0]);
    let logarithms = bare(&[1, 2, 2], &[0.0, never, never, 0.0]);
    assert_eq!(figure(&truth, &logarithms, "miou"), 1.0);
    let nothing = bare(&[1, 2, 2], &[0.0, never, never, never]);
    assert_says(
        &scorer(&truth, &nothing).score().unwrap_err(),
        &["not finite"],
    );
}

#[test]
fn doubtful_predictions_are_warned_of() {
    let of = |truth: &Data, predictions: Data| warnings(&scorer(truth, &predictions));
    assert_eq!(of(&depth(), bare(&[2, 3], &DEPTHS)), "");
    for factor in [1000.0, -1.0] {
        let truth = depth();
        let scaled = bare(&[2, 3], &DEPTHS.map(|depth| depth * factor));
        assert_says(&warnings(&scorer(&truth, &scaled)), &["units"]);
        let aligned = MetricOptions::new().align(Align::Median);
        assert_eq!(warnings(&scorer(&truth, &scaled).options(aligned)), "");
    }
    let mask = one(classes(2), &[1, 2], &[0.0, 1.0]);
    assert_says(
        &of(&mask, bare(&[1, 2], &[255.0, 1.0])),
        &["50.0%", "ignored"],
    );
    let normals = one(json!({"kind": "normals"}), &[1, 1, 3], &[0.0, 0.0, 1.0]);
    assert_says(
        &of(&normals, bare(&[1, 1, 3], &[0.0, 0.0, -1.0])),
        &["180°"],
    );
}

#[test]
fn what_matches_no_task_is_warned_of() {
    let truth = depth();
    let predictions = bare(&[2, 3], &DEPTHS);
    predictions.put("targte/0.npy", [2, 3], DEPTHS);
    let found = warnings(&scorer(&truth, &predictions));
    assert_says(&found, &["folder \"targte\"", "did you mean \"target\""]);

    predictions.describe(json!({"tasks": {"target": plain(1), "targte": plain(1)}}));
    let found = warnings(&scorer(&truth, &predictions));
    assert_says(&found, &["task \"targte\"", "did you mean \"target\""]);
}

#[test]
fn an_output_stays_out_of_the_folders_of_tasks() -> TestResult {
    let truth = depth();
    let predictions = bare(&[2, 3], &DEPTHS);
    let scorer = scorer(&truth, &predictions);
    for data in [&truth, &predictions] {
        for name in ["target/worst.png", "target/new/worst.png"] {
            let error = scorer.check_output(data.root.join(name)).unwrap_err();
            assert_eq!(error.task(), Some("target"));
        }
        scorer.check_output(data.root.join("worst.png"))?;
    }
    Ok(())
}

#[test]
fn errors_say_what_was_mistaken() {
    let truth = depth();
    let predictions = bare(&[2, 3], &DEPTHS);
    let error = Scorer::new(&truth.open(), predictions.root.join("target"))
        .score()
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Missing);
    assert_says(&error, &["parent folder"]);

    predictions.png("target/0.png", [1, 1, 1], &[0]);
    assert_says(
        &scorer(&truth, &predictions).score().unwrap_err(),
        &["previews"],
    );
}

#[cfg(feature = "cli")]
#[test]
fn a_pack_cannot_be_resized_to_nothing() -> TestResult {
    let truth = depth();
    let pack = truth.beside("pack");
    let output = truth
        .command("pack", &[&"-o", &pack, &"--resize", &"0,4"])
        .output()?;
    assert_says(&String::from_utf8(output.stderr)?, &["cannot be 0"]);
    Ok(())
}
