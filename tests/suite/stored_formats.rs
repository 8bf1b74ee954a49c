//! What each version of a format stored must open in every later release. Never write these
//! fixtures again.

use std::fs;

use candle_multitask::{Disparity, ErrorKind, MultiTaskReader, Statistics, Task};
use safetensors::SafeTensors;
use serde_json::{Value, json};

use crate::common::*;

fn open(name: &str) -> MultiTaskReader {
    MultiTaskReader::builder(fixture("v1").join(name))
        .manifest()
        .no_cache()
        .build()
        .unwrap()
}

#[test]
fn a_version_1_manifest_and_pack_open_whole() {
    for reader in [open("dataset"), open("pack")] {
        assert_eq!(reader.ids().collect::<Vec<_>>(), ["a", "b", "c"]);
        let raw = reader.get_raw("b").unwrap();
        assert_values(&raw["rgb"], &(10..28).map(f64::from).collect::<Vec<_>>());
        assert_values(&raw["depth"], &[NAN, 1., 2., 3., 4., 6.]);
        let flipped = reader.split("train").unwrap().get("a").unwrap();
        assert_values(&flipped["vehicle"], &[1., 1., 0., 1., 0., IGNORED]);
        assert_values(&flipped["camera"], &[2., 0., 1., 0., 2., 0.5, 0., 0., 1.]);
        // Red runs from 0 to 25 in the training samples.
        assert_near(&flat(&flipped["rgb"])[..3], &[0.24, 0.12, 0.], 1e-6);
        assert!(!reader.split("val").unwrap().get(0).unwrap().has("depth"));
    }
}

#[test]
fn version_1_statistics_open_whole() {
    for name in ["v1/statistics.json", "v1/pack/statistics.json"] {
        let statistics = Statistics::load(fixture(name)).unwrap();
        let (depth, label) = (
            statistics.task("depth").unwrap(),
            statistics.task("label").unwrap(),
        );
        assert_near(
            &[
                depth.count()[0] as f64,
                depth.min()[0],
                depth.max()[0],
                depth.mean()[0],
                depth.std()[0],
            ],
            &[10., 1., 6., 3.1, 2.49f64.sqrt()],
            1e-12,
        );
        assert_eq!(
            (
                label.class_counts(),
                label.ignored(),
                statistics.iter().count()
            ),
            (&[4, 7, 4][..], 3, 5)
        );
    }
}

#[test]
fn a_version_1_loader_state_resumes() {
    let state = fs::read_to_string(fixture("v1/loader-state.json"))
        .unwrap()
        .parse()
        .unwrap();
    let wanted: Vec<_> = numbers(&expected()["order_7_2"])[1..]
        .iter()
        .map(|&at| ["a", "b", "c"][at as usize])
        .collect();
    for reader in [open("dataset"), open("pack")] {
        let rest = reader
            .loader()
            .batch_size(2)
            .shuffle(7)
            .build()
            .unwrap()
            .resume(&state)
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        assert_eq!(rest.ids(), wanted);
    }
}

/// The derived tasks of `v1/derived-pack`, which the first release wrote with `--split val
/// --derived`. Together with their inputs and the normalized tasks, they have every built-in kind
/// and every setting that a lineage holds.
const DERIVED_TASKS: [&str; 7] = [
    "remap",
    "vote",
    "hsv",
    "edges",
    "surface",
    "stereo",
    "stereo_by_task",
];

/// A copy of that pack in which every stored array of a derived task is damaged. So such a task is
/// an error if it is read from the pack, and is sound if it is derived anew.
fn with_damaged_derived_arrays() -> TestResult<Data> {
    let data = Data::new();
    for entry in fs::read_dir(fixture("v1/derived-pack"))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let mut bytes = fs::read(fixture("v1/derived-pack").join(&name))?;
        if name.starts_with("shard-") {
            let (header_len, metadata) = SafeTensors::read_metadata(&bytes)?;
            for task in DERIVED_TASKS {
                let (start, _) = metadata
                    .info(&format!("{task}/val/0"))
                    .unwrap()
                    .data_offsets;
                bytes[size_of::<u64>() + header_len + start] ^= 1;
            }
        }
        data.write(&name, bytes);
    }
    Ok(data)
}

fn is_read_from_pack(data: &Data, task: &str) -> bool {
    let outcome = data.open().with_tasks([task]).unwrap().get_raw(0);
    outcome.is_err_and(|error| error.kind() == ErrorKind::Corrupt)
}

fn change_manifest(data: &Data, change: impl FnOnce(&mut Value)) {
    let text = fs::read(data.path("multitask.json")).unwrap();
    let mut manifest = serde_json::from_slice(&text).unwrap();
    change(&mut manifest);
    data.describe(manifest);
}

#[test]
fn a_version_1_pack_serves_its_derived_arrays_until_their_settings_change() -> TestResult {
    let data = with_damaged_derived_arrays()?;
    for task in DERIVED_TASKS {
        assert!(is_read_from_pack(&data, task), "{task}");
    }
    change_manifest(&data, |manifest| {
        manifest["tasks"]["lens"]["scale"] = json!(2)
    });
    for task in DERIVED_TASKS {
        assert_eq!(
            is_read_from_pack(&data, task),
            !task.starts_with("stereo"),
            "{task}"
        );
    }
    // fx · baseline / disparity, where fx is now 4 and the disparity runs from 5 to 10.
    let stereo = data.open().with_tasks(["stereo"])?.get_raw(0)?;
    assert_values(
        &stereo["stereo"],
        &[5., 6., 7., 8., 9., 10.].map(|disparity| 2. / disparity),
    );
    Ok(())
}

#[test]
fn a_version_1_pack_keeps_its_normalization_until_the_units_change() -> TestResult {
    let sample = open("derived-pack").get(0)?;
    // The training sample has the values 0 to 5, and this one has 1 to 6.
    let standardized = [1., 2., 3., 4., 5., 6.].map(|value| (value - 2.5) / (35f64 / 12.).sqrt());
    assert_values(&sample["plain"], &standardized);

    let data = with_damaged_derived_arrays()?;
    change_manifest(&data, |manifest| {
        manifest["tasks"]["plain"]["scale"] = json!(2)
    });
    let error = data.open().with_tasks(["plain"])?.get(0).unwrap_err();
    assert_eq!(
        (error.kind(), error.task()),
        (ErrorKind::Statistics, Some("plain"))
    );
    Ok(())
}

#[test]
fn statistics_in_a_version_1_pack_are_computed_anew() -> TestResult {
    // Only reading the arrays can find the damage.
    let error = with_damaged_derived_arrays()?
        .open()
        .statistics()
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    Ok(())
}

#[test]
fn a_version_1_pack_knows_its_files_from_its_own_manifest() {
    let task = Task::new(Disparity::new("disparity")).with_files("right/{id}.npy");
    let builder = MultiTaskReader::builder(fixture("v1/derived-pack")).task(task);
    assert_says(
        &builder.build().unwrap_err(),
        &["disparity/{id}.npy", "right/{id}.npy"],
    );
}

/// The packs of version 2 were written from one sample of 34×130 pixels, which is two tiles each
/// way. Red is the row, green the column and blue 7. The disparity is 4, but for holes in the first
/// 64 columns, and the label is 1 from row 16 on. The camera is a constant.
fn open_version_2(name: &str) -> MultiTaskReader {
    let builder = MultiTaskReader::builder(fixture("v2").join(name));
    builder.manifest().no_cache().build().unwrap()
}

fn pixels([height, width]: [u32; 2], value: impl Fn(f64, f64) -> Vec<f64>) -> Vec<f64> {
    let indices = 0..height * width;
    let value_at = |index| value(f64::from(index / width), f64::from(index % width));
    indices.flat_map(value_at).collect()
}

#[test]
fn plain_and_compressed_packs_of_version_2_open_whole() -> TestResult {
    for name in ["plain", "compressed"] {
        let reader = open_version_2(name);
        assert_eq!(reader.is_compressed(), name == "compressed");
        let raw = reader.get_raw("a")?;
        let size = [34, 130];
        assert_values(&raw["rgb"], &pixels(size, |y, x| vec![y, x, 7.]));
        let disparity = pixels(size, |_, x| vec![if x < 64. { NAN } else { 4. }]);
        assert_values(&raw["disparity"], &disparity);
        assert_values(&raw["label"], &pixels(size, |y, _| vec![(y >= 16.).into()]));
        assert_values(
            &raw["camera"],
            &[100., 0., 64.5, 0., 100., 16.5, 0., 0., 1.],
        );
        assert_eq!(reader.statistics()?.task("rgb")?.max(), [33., 129., 7.]);
    }
    Ok(())
}

#[test]
fn a_resized_pack_of_version_2_opens_whole() -> TestResult {
    let reader = open_version_2("resized");
    assert_eq!(reader.resized_to(), Some([17, 65]));
    let raw = reader.get_raw("a")?;
    let size = [17, 65];
    // A blend lies between two stored numbers, and either may have been kept.
    let colors = pixels(size, |y, x| vec![2. * y + 0.5, 2. * x + 0.5, 7.]);
    assert_near(&flat(&raw["rgb"]), &colors, 0.5);
    let disparity = pixels(size, |_, x| vec![if x < 32. { NAN } else { 2. }]);
    assert_values(&raw["disparity"], &disparity);
    assert_values(&raw["label"], &pixels(size, |y, _| vec![(y >= 8.).into()]));
    assert_values(&raw["camera"], &[50., 0., 32., 0., 50., 8., 0., 0., 1.]);
    assert_eq!(reader.statistics()?.task("disparity")?.max(), [2.]);
    Ok(())
}
