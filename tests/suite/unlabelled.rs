//! Opening photos alone, with the description and the statistics of the training data.

use candle_multitask::evaluate::Writer;
use candle_multitask::{ErrorKind, MultiTaskReader, ReaderBuilder, Statistics};
use serde_json::{Value, json};

use crate::common::*;

/// In the split `train`, the colours run from 10 to 30 and the depth from 2 to 4.
fn training(more: Value) -> Data {
    let data = Data::new();
    for (id, grey, depth) in [("a", 10, 2f32), ("b", 30, 4.), ("c", 200, 9.)] {
        data.png(&format!("images/{id}.png"), [1, 2, 3], &[grey; 6]);
        data.put(&format!("depth/{id}.npy"), [1, 2], [depth; 2]);
    }
    let manifest = json!({
        "tasks": {
            "rgb": {"kind": "rgb", "files": "images/{id}.png"},
            "depth": {"kind": "depth"}
        },
        "normalization": "min_max",
        "splits": {
            "train": {"ids": ["a", "b"]},
            "val": {"ids": ["c"], "transforms": [{"op": "permute", "keys": ["rgb", "depth"]}]}
        }
    });
    data.describe(with(manifest, more));
    data
}

fn photos(names: &[&str]) -> Data {
    let data = Data::new();
    for name in names {
        data.png(name, [1, 2, 3], &[20, 20, 20, 50, 50, 50]);
    }
    data
}

fn deployed(training: &Data, photos: &Data) -> ReaderBuilder {
    let builder = photos.bare().manifest_file(training.path("multitask.json"));
    builder.split("val").inputs(["rgb"])
}

#[track_caller]
fn assert_is_like_validation(reader: &MultiTaskReader, ids: &[&str]) {
    assert_eq!(reader.ids().collect::<Vec<_>>(), ids);
    let batch = reader.batch(0..1, 0).unwrap();
    assert_eq!(batch.iter().count(), 1);
    assert_eq!(batch["rgb"].dims(), [1, 3, 1, 2]);
    assert_values(&batch["rgb"], &[0.5, 2., 0.5, 2., 0.5, 2.]);
    let prediction = batch["rgb"].narrow(1, 0, 1).unwrap();
    let depth = reader.task("depth").unwrap().restore(&prediction).unwrap();
    assert_values(&depth, &[3., 6.]);
}

#[test]
fn a_plain_folder_gives_its_own_pictures_and_nothing_else() -> TestResult {
    let training = training(json!({}));
    let photos = photos(&["x.png", "y.PNG", "predictions/depth/x.png"]);
    photos.write("notes.json", "{}");
    let validation = training.open().split("val")?;
    let reader = validation.open_inputs(&photos.root, ["rgb"])?;
    assert_is_like_validation(&reader, &["x", "y"]);
    assert_is_like_validation(&reader.open_inputs(&photos.root, ["rgb"])?, &["x", "y"]);
    assert_says(&reader.with_tasks(["depth"]).unwrap_err(), &["inputs"]);
    Ok(())
}

#[test]
fn the_training_layout_comes_first_and_other_files_can_be_named() -> TestResult {
    let training = training(json!({"missing": "drop"}));
    let photos = photos(&["cover.png", "images/x.png", "video/y_left.png"]);
    photos.put("depth/z.npy", [1, 2], [1f32; 2]);
    let validation = training.open().split("val")?;
    assert_is_like_validation(&validation.open_inputs(&photos.root, ["rgb"])?, &["x"]);

    let builder = validation.inputs_builder(&photos.root, ["rgb"])?;
    let named = builder.clone().files("rgb", "video/{id}_left.png");
    assert_is_like_validation(&named.build()?, &["y"]);
    let mistyped = builder.files("rgb", "vide/{id}.png").build();
    assert_says(&mistyped.unwrap_err(), &["no file matches"]);
    Ok(())
}

#[test]
fn a_manifest_and_statistics_are_enough() -> TestResult {
    let source = training(json!({}));
    let statistics = source.open().split("train")?.statistics()?;
    let model = Data::new();
    let manifest = std::fs::read_to_string(source.path("multitask.json"))?;
    model.describe(with(manifest.parse()?, json!({"statistics": "stats.json"})));
    let photos = photos(&["x.png"]);

    let given = deployed(&model, &photos).statistics(statistics.clone());
    assert_is_like_validation(&given.build()?, &["x"]);
    statistics.save(model.path("stats.json"))?;
    assert_is_like_validation(&deployed(&model, &photos).build()?, &["x"]);
    Ok(())
}

#[test]
fn missing_statistics_are_never_measured() -> TestResult {
    let training = training(json!({}));
    let photos = photos(&["x.png"]);
    let error = deployed(&training, &photos).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Statistics);
    assert_says(&error, &["rgb", "never measured"]);

    let all = training.open().split("train")?.statistics()?;
    let of_photos = Statistics::from_iter([("rgb", all.task("rgb")?.clone())]);
    let reader = deployed(&training, &photos).statistics(of_photos).build()?;
    assert_says(
        &reader.task("depth").unwrap_err(),
        &["depth", "never measured"],
    );
    Ok(())
}

#[test]
fn an_empty_folder_and_an_unknown_input_are_refused() {
    let training = training(json!({}));
    let reader = training.open();
    let empty = Data::new();
    let error = reader.open_inputs(&empty.root, ["rgb"]).unwrap_err();
    assert_says(&error, &["no photos"]);
    let error = reader.open_inputs(&empty.root, ["rbg"]).unwrap_err();
    assert_says(&error, &["rbg"]);
}

#[test]
fn photos_go_through_the_random_steps_and_frames_of_their_reader() -> TestResult {
    let train = scene().frames([0, 1]).build()?.split("train")?;
    let photos = train.open_inputs("data/scene/rgb/val", ["rgb"])?;
    assert_eq!(photos.batch(0..2, 5)?["rgb"].dims(), [2, 2, 3, 96, 128]);
    assert_eq!(photos.task("flow")?.frames(), train.task("flow")?.frames());
    Ok(())
}

#[test]
fn a_prediction_for_a_photo_is_restored_to_its_size_and_to_true_units() -> TestResult {
    let steps = json!([{"op": "resize", "size": [2, 4]}, {"op": "permute"}]);
    let splits = json!({"train": {"ids": ["a", "b"]}, "val": {"ids": ["c"], "transforms": steps}});
    let training = training(json!({"splits": splits}));
    let photos = photos(&["x.png"]);
    let validation = training.open().split("val")?;
    let reader = validation.open_inputs(&photos.root, ["rgb"])?;
    let batch = reader.batch(0..1, 0)?;
    let prediction = batch["rgb"].narrow(1, 0, 1)?.ones_like()?;
    let restored = reader.restore("depth", &batch, &prediction)?;
    assert_eq!(restored[0].id(), "x");
    assert_eq!(restored[0].values().shape(), [1, 2, 1]);
    assert_eq!(restored[0].values().to_f32()?, [4., 4.]);
    Ok(())
}

#[test]
fn predictions_written_among_the_photos_are_not_taken_for_photos() -> TestResult {
    let training = training(json!({}));
    let photos = photos(&["x.png"]);
    let validation = training.open().split("val")?;
    let reader = validation.open_inputs(&photos.root, ["rgb"])?;
    let batch = reader.batch(0..1, 0)?;
    let folder = photos.root.join("predictions");
    let writer = Writer::new(&reader, &folder)?;
    for prediction in reader.restore("depth", &batch, &batch["rgb"].narrow(1, 0, 1)?)? {
        writer.write(&prediction)?;
    }
    writer.finish()?;
    let written = MultiTaskReader::open(folder)?.get_raw("x")?;
    assert_values(&written["depth"], &[3., 6.]);
    assert_is_like_validation(&validation.open_inputs(&photos.root, ["rgb"])?, &["x"]);
    Ok(())
}

#[test]
fn a_check_of_inputs_asks_for_no_labels() -> TestResult {
    let training = training(json!({}));
    let photos = photos(&["one.png", "two.png"]);
    let builder = deployed(&training, &photos).statistics(training.open().statistics()?);
    let findings = builder.clone().check()?;
    assert_eq!(findings.to_json()["samples"], 2);
    assert_eq!(findings.faults(), 0, "{findings}");

    photos.write("two.png", "no picture");
    let findings = builder.check()?;
    assert_eq!(findings.faults(), 1, "{findings}");
    assert_says(&findings, &["two.png"]);
    Ok(())
}
