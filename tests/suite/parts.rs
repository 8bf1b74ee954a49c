//! Subsets, random splits and folds, and the manifest of a reader.

use candle_multitask::transform::*;
use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::*;

/// The one pixel of each sample is its place among `ids`.
fn numbered(ids: impl IntoIterator<Item = String>, more: Value) -> Data {
    let data = Data::new();
    for (number, id) in ids.into_iter().enumerate() {
        data.put(&format!("x/{id}.npy"), [1, 1], [number as f32]);
    }
    let manifest = json!({"tasks": {"x": plain(1)}, "normalization": "standardization"});
    data.describe(with(manifest, more));
    data
}

fn ten(more: Value) -> Data {
    numbered((0..10).map(|id| id.to_string()), more)
}

fn numbers_of(reader: &MultiTaskReader) -> Vec<f64> {
    reader.ids().map(|id| id.parse().unwrap()).collect()
}

#[track_caller]
fn assert_normalized_by(part: &MultiTaskReader, training: &MultiTaskReader) {
    let mean = numbers_of(training).iter().sum::<f64>() / training.len() as f64;
    let statistics = part.task("x").unwrap().statistics().unwrap();
    assert_near(statistics.mean(), &[mean], 1e-12);
}

#[test]
fn a_subset_keeps_the_order_and_the_normalization() -> TestResult {
    let data = ten(json!({}));
    let reader = data.open();
    let subset = reader.subset([7, 1])?;
    assert_eq!(numbers_of(&subset), [1., 7.]);
    assert_normalized_by(&subset, &reader);
    assert_eq!(subset.statistics()?.task("x")?.mean(), [4.]);
    assert_says(&reader.subset([1, 1]).unwrap_err(), &["\"1\"", "twice"]);
    assert_says(&reader.subset(0..0).unwrap_err(), &["empty"]);
    assert_eq!(subset.get("2").unwrap_err().kind(), ErrorKind::Missing);
    Ok(())
}

#[test]
fn parts_stay_as_they_are_when_their_tasks_change() -> TestResult {
    let data = ten(json!({"transforms": [{"op": "random_horizontal_flip"}]}));
    let parts = data.open().random_split(&[3., 7.], 1)?;
    assert_eq!([parts[0].len(), parts[1].len()], [3, 7]);
    let mut held_out = parts[1].clone();
    held_out.add_task(Derived::new("y", 1, ["x"], |inputs| Ok(inputs[0].clone())))?;
    assert_eq!(numbers_of(&held_out), numbers_of(&parts[1]));
    assert_says(
        &held_out.get(0).unwrap_err(),
        &["held out", "with_transforms"],
    );
    assert_normalized_by(&held_out.with_transforms([])?, &parts[0]);
    Ok(())
}

#[test]
fn the_parts_of_a_pack_are_normalized_by_the_first_and_are_not_packed_again() -> TestResult {
    let data = ten(json!({}));
    data.open().packer(data.beside("pack")).write()?;
    let parts = MultiTaskReader::open(data.beside("pack"))?.random_split(&[0.3, 0.7], 1)?;
    assert_normalized_by(&parts[1], &parts[0]);
    let packed = parts[0].packer(data.beside("part")).write();
    assert_says(&packed.unwrap_err(), &["random split", "pack the dataset"]);
    Ok(())
}

#[test]
fn the_statistics_of_a_held_out_part_normalize_nothing() -> TestResult {
    let data = ten(json!({}));
    let statistics = data.open().random_split(&[0.5, 0.5], 0)?[1].statistics()?;
    let reader = data.builder().statistics(statistics).build()?;
    assert_says(&reader.get(0).unwrap_err(), &["held-out"]);
    Ok(())
}

#[test]
fn held_out_samples_never_get_into_a_part_for_training() -> TestResult {
    let splits = json!({"train": {"ids": ["0", "1", "2"]}, "val": {"ids": ["7", "8", "9"]}});
    let data = ten(json!({"splits": splits}));
    let reader = data.open();
    assert_says(&reader.folds(2, 0).unwrap_err(), &["\"val\"", "training"]);
    for part in reader.split("val")?.random_split(&[1., 2.], 0)? {
        assert_normalized_by(&part, &reader.split("train")?);
    }
    Ok(())
}

#[test]
fn the_split_of_a_part_has_no_samples_that_the_part_left_out() -> TestResult {
    let splits = json!({"train": {"ids": ["0", "1", "2"]}, "val": {"ids": ["7", "8", "9"]}});
    let data = ten(json!({"splits": splits}));
    let reader = data.open();
    assert_eq!(numbers_of(&reader.subset([1, 8])?.split("train")?), [1.]);
    assert_says(
        &reader.subset([1])?.split("val").unwrap_err(),
        &["no sample"],
    );
    let part = reader.split("train")?.random_split(&[2., 1.], 0)?.remove(0);
    assert_eq!(numbers_of(&part.split("train")?), numbers_of(&part));
    assert_eq!(numbers_of(&part.split("val")?), [7., 8., 9.]);
    assert_normalized_by(&part.split("val")?, &part);
    Ok(())
}

#[test]
fn shares_and_counts_that_cannot_be_meant_are_refused() {
    let data = ten(json!({}));
    let reader = data.open();
    for shares in [&[0.8, 0.1][..], &[1.5, -0.5], &[f64::NAN, 1.], &[]] {
        assert_says(&reader.random_split(shares, 0).unwrap_err(), &["add up"]);
    }
    let tiny = reader.random_split(&[0.99, 0.01], 0).unwrap_err();
    assert_says(&tiny, &["0.01", "10 samples"]);
    for count in [0, 1, 11] {
        assert_says(&reader.folds(count, 0).unwrap_err(), &["10 samples"]);
    }
}

#[test]
fn no_frame_is_in_both_parts_of_a_fold_and_a_subset_keeps_its_frames() -> TestResult {
    let ids = (0..12).map(|it| format!("{}/{}", ["a", "b", "c"][it / 4], it % 4));
    let data = numbered(ids, json!({"frames": [0, 1], "normalization": "none"}));
    let reader = data.open();
    let mut held_out_frames = Vec::new();
    for (training, held_out) in reader.folds(3, 5)? {
        let (trained_on, own) = (flat(&all(&training)["x"]), flat(&all(&held_out)["x"]));
        assert_eq!([trained_on.len(), own.len()], [12, 6]);
        assert!(own.iter().all(|frame| !trained_on.contains(frame)));
        held_out_frames.extend(flat(&all(&held_out.with_frames(0)?)["x"]));
    }
    held_out_frames.sort_by(f64::total_cmp);
    assert_eq!(held_out_frames, Vec::from_iter((0..12).map(f64::from)));

    let subset = reader.subset(["b/2"])?;
    assert_values(&all(&subset)["x"], &[6., 7.]);
    assert_values(&all(&subset.with_frames([-2, 0])?)["x"], &[4., 6.]);
    assert_says(&subset.with_frames([0, 2]).unwrap_err(), &["subset"]);
    Ok(())
}

#[test]
fn a_readers_manifest_opens_its_tasks_steps_and_normalization_again() -> TestResult {
    let val = scene().split("val").build()?;
    let mut written: Value = serde_json::from_slice(&std::fs::read("data/scene/multitask.json")?)?;
    let defaults = json!({"convention": "camera_to_world", "axes": "rdf"});
    written["tasks"]["pose"] = with(written["tasks"]["pose"].take(), defaults);
    assert_eq!(val.manifest()?, written);
    let in_code = val.with_transforms([Permute::new().into()])?;
    assert_says(&in_code.manifest().unwrap_err(), &["step", "in code"]);

    let data = ten(json!({}));
    let parts = data.open().random_split(&[0.3, 0.7], 1)?;
    assert_normalized_by(&data.describe(parts[1].manifest()?).open(), &parts[0]);
    Ok(())
}
