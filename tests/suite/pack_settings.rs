//! A pack under other settings than it was written with gives the right values, or refuses.

use std::fs;

use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::*;

fn pack_builder(data: &Data) -> ReaderBuilder {
    MultiTaskReader::builder(data.beside("pack")).no_cache()
}

fn open_pack(data: &Data) -> Result<MultiTaskReader> {
    pack_builder(data).manifest().build()
}

fn set_in_pack(data: &Data, task: &str, key: &str, value: Value) -> TestResult {
    let path = data.beside("pack/multitask.json");
    let mut manifest: Value = serde_json::from_slice(&fs::read(&path)?)?;
    manifest["tasks"][task][key] = value;
    Ok(fs::write(path, manifest.to_string())?)
}

#[test]
fn a_pack_refuses_other_files_than_it_holds() -> TestResult {
    let data = Data::counting(1);
    data.open().packer(data.beside("pack")).write()?;
    for same in ["x/{id}.npy", "./x/{id}.*"] {
        set_in_pack(&data, "x", "files", json!(same))?;
        assert_values(&open_pack(&data)?.get(0)?["x"], &[0.]);
    }
    set_in_pack(&data, "x", "files", json!("right/{id}.npy"))?;
    assert_says(
        &open_pack(&data).unwrap_err(),
        &["\"files\"", "x/{id}", "right/{id}.npy"],
    );
    Ok(())
}

/// `x` is 0 and 2 in training, and 3 in validation. Only training has the vector `v`.
fn two_splits() -> Data {
    let data = Data::new();
    for (id, value) in [("train/0", 0f32), ("train/1", 2.), ("val/0", 3.)] {
        data.put(&format!("x/{id}.npy"), [1, 1], [value]);
    }
    data.put("v/train/0.npy", [2, 3], [1f32; 6]);
    data.describe(json!({
        "tasks": {"x": plain(1), "v": {"kind": "vector"}},
        "normalization": "standardization",
        "missing": "fill_zero",
        "splits": {"train": {"prefix": "train/"}, "val": {"prefix": "val/"}},
    }));
    data
}

fn pack_validation_split(data: &Data) -> Result<()> {
    let validation = data.open().split("val")?;
    validation.packer(data.beside("pack")).write()
}

#[test]
fn a_pack_of_one_split_does_not_normalize_in_old_units() -> TestResult {
    let data = two_splits();
    pack_validation_split(&data)?;
    assert_values(&open_pack(&data)?.get(0)?["x"], &[2.]);

    set_in_pack(&data, "x", "scale", json!(10))?;
    let changed = open_pack(&data)?;
    assert_values(&changed.get_raw(0)?["x"], &[30.]);
    assert_says(
        &changed.get(0).unwrap_err(),
        &["normalization.json", "\"x\"", "anew"],
    );

    // Packing it again does not make the old figures fit.
    changed.packer(data.beside("again")).write()?;
    let again = MultiTaskReader::builder(data.beside("again"))
        .manifest()
        .no_cache();
    assert_eq!(
        again.build()?.get(0).unwrap_err().kind(),
        ErrorKind::Statistics
    );
    Ok(())
}

#[test]
fn statistics_that_the_user_gave_stay_in_force_in_a_pack() -> TestResult {
    let data = two_splits();
    let given = [("x", TaskStatistics::from_mean_std([0.], [5.]))];
    let reader = data
        .builder()
        .statistics(given.into_iter().collect())
        .build()?;
    reader.packer(data.beside("pack")).write()?;
    set_in_pack(&data, "x", "scale", json!(10))?;
    assert_values(&open_pack(&data)?.get("val/0")?["x"], &[6.]);
    Ok(())
}

#[test]
fn a_pack_fills_a_vector_that_its_split_lacks() -> TestResult {
    let data = two_splits();
    pack_validation_split(&data)?;
    let batch = all(&open_pack(&data)?);
    assert_eq!(batch["v"].dims(), [1, 2, 3]);
    assert_values(&batch["v.valid"], &[0.]);
    Ok(())
}

#[test]
fn a_pack_derives_anew_what_a_closure_without_a_fingerprint_gave() -> TestResult {
    let data = Data::counting(2);
    let times = |factor: f32| {
        Derived::new("product", 1, ["x"], move |inputs| {
            Values::new(vec![inputs[0].to_f32()?[0] * factor], [1, 1])
        })
    };
    let reader = data.builder().task(times(2.)).build()?;
    reader
        .packer(data.beside("pack"))
        .store_derived(true)
        .write()?;
    let changed = pack_builder(&data).manifest().task(times(3.)).build()?;
    assert_values(&all(&changed)["product"], &[0., 3.]);
    Ok(())
}

#[test]
fn a_pack_keeps_the_spaces_around_the_ids_of_a_split() -> TestResult {
    let data = Data::new();
    for id in ["a", "a ", " b"] {
        data.put(&format!("x/{id}.npy"), [1, 1], [0u8]);
    }
    data.describe(json!({"tasks": {"x": plain(1)}, "splits": {"odd": {"ids": ["a ", " b"]}}}));
    data.open().packer(data.beside("pack")).write()?;
    let split = open_pack(&data)?.split("odd")?;
    assert_eq!(split.ids().collect::<Vec<_>>(), [" b", "a "]);
    Ok(())
}

#[test]
fn an_older_pack_stays_whole_if_the_new_index_cannot_be_written() -> TestResult {
    let data = Data::counting(2);
    data.open().packer(data.beside("pack")).write()?;
    data.put("x/2.npy", [1, 1], [2f32]);
    let reader = data.open();
    let packer = reader.packer(data.beside("pack"));
    packer.write_part(Rank::default())?;

    // A file in the place of their folder fails the last writes, as a full disk would.
    let obstacle = data.beside("pack/pack-unfinished/draft");
    fs::write(&obstacle, "")?;
    assert_eq!(packer.merge().unwrap_err().kind(), ErrorKind::Io);
    assert_values(&all(&open_pack(&data)?)["x"], &[0., 1.]);

    fs::remove_file(obstacle)?;
    packer.merge()?;
    assert_values(&all(&open_pack(&data)?)["x"], &[0., 1., 2.]);
    Ok(())
}
