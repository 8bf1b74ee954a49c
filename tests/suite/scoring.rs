//! Scoring a folder of predictions, in the library and as `multitask eval`.
//! The expected figures are worked out by hand.

use std::ffi::OsStr;
use std::fs;

use candle_multitask::evaluate::{MetricOptions, Scorer};
use candle_multitask::{Depth, ErrorKind, MultiTaskReader, Rank, Registry};
use serde_json::{Value, json};

use crate::command::{json_of, stdout_of};
use crate::common::*;

fn scorer(truth: &Data, predictions: &Data) -> Scorer {
    Scorer::new(&truth.open(), &predictions.root)
}

fn scores(truth: &Data, predictions: &Data) -> Value {
    scorer(truth, predictions).score().unwrap().to_json()
}

fn eval(
    truth: &Data,
    predictions: &Data,
    arguments: &[&dyn AsRef<OsStr>],
) -> std::process::Command {
    let mut command = truth.command("eval", &[&"--predictions", &predictions.root]);
    command.args(arguments);
    command
}

#[track_caller]
fn assert_figure(found: &Value, expected: f64) {
    assert_near(&[found.as_f64().unwrap()], &[expected], 1e-6);
}

/// The truth is 2 everywhere, and sample `n` is predicted as 2 + n, so its `abs_rel` is n / 2.
fn depths(samples: usize) -> (Data, Data) {
    let truth = Data::new();
    let predictions = Data::new();
    for n in 0..samples {
        truth.put(&format!("depth/{n}.npy"), [1, 2], [2000u16; 2]);
        predictions.put(&format!("depth/{n}.npy"), [1, 2], [2.0 + n as f32; 2]);
    }
    truth.describe(json!({"tasks": {"depth": {"kind": "depth", "scale": 0.001, "invalid": 0}}}));
    (truth, predictions)
}

/// Four pixels, of the classes 0, 0, 1 and 1.
fn labels() -> Data {
    let truth = Data::new();
    truth.png("labels/a.png", [1, 4, 1], &[7, 7, 26, 26]);
    let labels = json!({
        "kind": "classification",
        "classes": ["road", "car\u{1b}", "bus"],
        "map": {"7": 0, "26": 1},
    });
    truth.describe(json!({"tasks": {"labels": labels}}));
    truth
}

#[test]
fn plain_predictions_take_no_key_of_the_truth() {
    let (truth, predictions) = depths(3);
    let found = scores(&truth, &predictions);
    assert_eq!(found["samples"], 3);
    assert_figure(&found["tasks"]["depth"]["abs_rel"], 0.5);

    predictions.png("labels/a.png", [1, 4, 1], &[0, 255, 1, 0]);
    let found = scores(&labels(), &predictions);
    assert_eq!(
        found["tasks"]["labels"]["iou"],
        json!([1.0 / 3.0, 0.5, null])
    );
}

#[test]
fn transforms_frames_and_space_are_left_out() {
    let (truth, predictions) = depths(3);
    truth.describe(json!({
        "tasks": {"depth": {"kind": "depth", "scale": 0.001, "space": "log"}},
        "normalization": "standardization",
        "frames": [0, 1],
        "transforms": [{"op": "random_horizontal_flip", "prob": 1}],
    }));
    let found = scores(&truth, &predictions);
    assert_eq!(found["samples"], 3);
    assert_figure(&found["tasks"]["depth"]["abs_rel"], 0.5);
    assert!(!truth.beside("cache").exists());
}

#[test]
fn ids_keep_their_folders() {
    let truth = Data::new();
    truth.put("part1/0_x.npy", [1, 1], [1.0f32]);
    truth.describe(json!({"tasks": {"x": with(plain(1), json!({"files": "{id}_x.npy"}))}}));
    let predictions = Data::new();
    predictions.put("x/part1/0.npy", [1, 1], [4.0f32]);
    assert_eq!(scores(&truth, &predictions)["tasks"]["x"]["mae"], 3.0);
}

#[test]
fn small_scores_are_resized_before_they_are_reduced() {
    // The second of four pixels is 0.75 × [1, 0.9] + 0.25 × [0, 9], so class 1 wins there.
    let predictions = Data::new();
    predictions.put("labels/a.npy", [1, 2, 3], [1.0f32, 0.9, 0.0, 0.0, 9.0, 0.0]);
    let accuracy = || scores(&labels(), &predictions)["tasks"]["labels"]["pixel_accuracy"].clone();
    assert_eq!(accuracy(), 0.75);
    predictions.describe(json!({"tasks": {"labels": classes(3)}}));
    assert_eq!(accuracy(), 0.75);
}

#[test]
fn labels_that_are_no_class_or_not_finite_are_refused() {
    for (wrong, cause) in [(7.0, "label 7"), (f32::NAN, "not finite")] {
        let predictions = Data::new();
        predictions.put("labels/a.npy", [1, 4], [0.0, wrong, 1.0, 1.0]);
        let error = scorer(&labels(), &predictions).score().unwrap_err();
        assert_eq!(error.sample(), Some("a"));
        assert_says(&error, &["a.npy", cause]);
    }
}

#[test]
fn described_normals_may_be_short_and_depth_may_be_zero() {
    let manifest = json!({"tasks": {"normals": {"kind": "normals"}, "depth": {"kind": "depth"}}});
    let truth = Data::new();
    truth.put(
        "normals/0.npy",
        [1, 2, 3],
        [0.0f32, 0.0, 1.0, 0.0, 0.0, 1.0],
    );
    truth.put("depth/0.npy", [1, 1], [1.0f32]);
    truth.describe(manifest.clone());
    let predictions = Data::new();
    predictions.put("normals/0.npy", [1, 1, 3], [0.01f32, 0.0, 0.01]);
    predictions.put("depth/0.npy", [1, 1], [0.0f32]);
    predictions.describe(manifest);

    let found = scores(&truth, &predictions);
    let angle = found["tasks"]["normals"]["mean"].as_f64().unwrap();
    assert_near(&[angle], &[45.0], 1e-3);
    assert_figure(&found["tasks"]["depth"]["abs_rel"], 0.999);
}

#[test]
fn missing_truth_is_left_out_and_a_missing_prediction_is_refused() -> TestResult {
    let (truth, predictions) = depths(3);
    truth.put("x/9.npy", [1, 1], [0.0f32]);
    let tasks = json!({"depth": {"kind": "depth", "scale": 0.001}, "x": plain(1)});
    truth.describe(json!({"tasks": tasks, "missing": "fill_none"}));
    let found = scorer(&truth, &predictions).score()?;
    assert_eq!(found.samples(), 3);
    assert_says(&found.warnings().concat(), &["1 of 4"]);

    fs::remove_file(predictions.path("depth/1.npy"))?;
    let error = scorer(&truth, &predictions).score().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Missing);
    assert_says(&error, &["sample \"1\"", "--ids"]);
    let chosen = scorer(&truth, &predictions).ids(["2", " 0", "2"]).score()?;
    assert_eq!(chosen.samples(), 2);

    let error = scorer(&truth, &predictions).ids(["9"]).score().unwrap_err();
    assert_says(&error, &["nothing to score"]);
    let error = scorer(&truth, &predictions)
        .tasks(["x"])
        .score()
        .unwrap_err();
    assert_says(&error, &["task \"x\"", "no predictions"]);
    let error = scorer(&truth, &Data::new()).score().unwrap_err();
    assert_says(&error, &["no predictions", "depth/0.npy"]);
    Ok(())
}

#[test]
fn a_range_that_keeps_nothing_is_refused() {
    let (truth, predictions) = depths(2);
    let far = MetricOptions::new().range(10.0, 20.0);
    let outcome = scorer(&truth, &predictions).options(far).score();
    assert_says(
        &outcome.unwrap_err(),
        &["no pixel has valid truth", "range"],
    );
}

#[test]
fn a_manifest_whose_files_match_nothing_is_quoted() {
    let (truth, predictions) = depths(1);
    predictions.describe(json!({"tasks": {"depth": {"kind": "depth", "files": "out/{id}.png"}}}));
    let error = scorer(&truth, &predictions).score().unwrap_err();
    assert_says(&error, &["no file matches \"out/{id}.png\""]);
}

#[test]
fn a_manifest_of_predictions_may_name_a_kind_of_the_user() -> TestResult {
    let (truth, predictions) = depths(3);
    predictions.describe(json!({"tasks": {"depth": {"kind": "lidar"}}}));
    let scorer = scorer(&truth, &predictions);
    assert_says(&scorer.score().unwrap_err(), &["lidar"]);

    let registry = Registry::new().kind("lidar", |name, _| Ok(Depth::new(name)));
    let found = scorer.registry(registry).score()?.to_json();
    assert_figure(&found["tasks"]["depth"]["abs_rel"], 0.5);
    Ok(())
}

#[test]
fn packs_are_scored_and_a_resized_one_is_warned_of() -> TestResult {
    let (truth, predictions) = depths(3);
    predictions.describe(json!({"tasks": {"depth": {"kind": "depth"}}}));
    let small = truth.beside("small");
    let packed = predictions.beside("pack");
    truth.open().packer(&small).resize([1, 1]).write()?;
    predictions.open().packer(&packed).write()?;

    let found = Scorer::new(&MultiTaskReader::open(small)?, packed).score()?;
    assert_figure(&found.to_json()["tasks"]["depth"]["abs_rel"], 0.5);
    assert_says(&found.warnings().concat(), &["small", "resized"]);
    Ok(())
}

#[test]
fn threads_and_ranks_change_nothing() -> TestResult {
    let (truth, predictions) = depths(7);
    let on = |threads| {
        let reader = truth.builder().threads(threads).build().unwrap();
        Scorer::new(&reader, &predictions.root)
    };
    let expected = on(1).score()?.to_json();
    assert_eq!(on(4).score()?.to_json(), expected);

    let parts = truth.beside("parts");
    let merged = |scorer: Scorer| scorer.merge_parts(&parts);
    on(2).write_part(Rank::new(0, 2)?, &parts)?;
    assert_says(&merged(on(2)).unwrap_err(), &["rank 1 of 2"]);
    on(2).write_part(Rank::new(1, 2)?, &parts)?;
    assert_eq!(merged(on(2))?.to_json(), expected);

    assert_says(
        &merged(on(2).ids(["0"])).unwrap_err(),
        &["other tasks, samples or options"],
    );
    predictions.put("depth/6.npy", [1, 2], [2.0f64; 2]);
    assert_says(&merged(on(2)).unwrap_err(), &["1-of-2", "changed"]);
    Ok(())
}

#[test]
fn the_command_takes_the_options_of_depth() {
    let (truth, predictions) = depths(3);
    let abs_rel = |flag: &str, value: &str| {
        let found = json_of(eval(&truth, &predictions, &[&"--json", &flag, &value]));
        found["tasks"]["depth"]["abs_rel"].clone()
    };
    assert_figure(&abs_rel("--align", "median"), 0.0);
    assert_figure(&abs_rel("--range", "1,3"), 1.0 / 3.0);
    assert_figure(&abs_rel("--ids", "2"), 1.0);
}

#[test]
fn the_table_has_a_row_for_each_class() {
    let predictions = Data::new();
    predictions.png("labels/a.png", [1, 4, 1], &[0, 1, 1, 1]);
    let text = stdout_of(eval(&labels(), &predictions, &[]));
    let words: Vec<&str> = text.split_whitespace().collect();
    assert_eq!(
        words.join(" "),
        "Pooled over all pixels task samples miou pixel_accuracy mean_class_accuracy \
         labels 1 0.5833 0.7500 0.7500 class iou accuracy pixels \
         road 0.5000 0.5000 2 car\\u{1b} 0.6667 1.0000 2 bus - - 0"
    );
}

#[test]
fn the_sheet_shows_the_worst_sample_and_replaces_no_input() -> TestResult {
    let truth = Data::new();
    let predictions = Data::new();
    let colors = [[255, 0, 0], [0, 255, 0], [0, 0, 255]];
    for (id, predicted) in [("a", [0, 0]), ("b", [2, 2]), ("c", [0, 1])] {
        truth.png(&format!("labels/{id}.png"), [1, 2, 1], &[0, 0]);
        predictions.png(&format!("labels/{id}.png"), [1, 2, 1], &predicted);
    }
    truth.describe(json!({"tasks": {"labels": with(classes(3), json!({"colors": colors}))}}));

    let sheet = truth.beside("worst.png");
    stdout_of(eval(
        &truth,
        &predictions,
        &[&"--worst", &"1", &"-o", &sheet],
    ));
    let picture = image::open(&sheet)?.to_rgb8();
    // These are the middles of the second and the third of four columns.
    assert_eq!(picture.get_pixel(496, 150).0, colors[0]);
    assert_eq!(picture.get_pixel(824, 150).0, colors[2]);

    for input in [truth.path("labels/a.png"), predictions.path("labels/a.png")] {
        let before = fs::read(&input)?;
        let output = eval(&truth, &predictions, &[&"--worst", &"1", &"-o", &input]).output()?;
        assert_says(&String::from_utf8(output.stderr)?, &["would replace"]);
        assert_eq!(fs::read(&input)?, before);
    }
    Ok(())
}
