//! A pack gives what its source gives, or says which shard is damaged.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use candle_multitask::transform::Crop;
use candle_multitask::*;
use safetensors::SafeTensors;
use serde_json::json;

use crate::common::*;

/// A few more samples than fit one shard.
const TWO_SHARDS: usize = 4100;

fn shards(pack: &Path) -> Vec<PathBuf> {
    let mut shards: Vec<_> = fs::read_dir(pack)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.to_string_lossy().contains("shard-"))
        .collect();
    shards.sort();
    shards
}

fn uncached(root: impl AsRef<Path>) -> ReaderBuilder {
    MultiTaskReader::builder(root).manifest().no_cache()
}

fn packed(reader: &MultiTaskReader) -> Result<Data> {
    let pack = Data::new();
    reader.packer(&pack.root).write()?;
    Ok(pack)
}

#[test]
fn a_pack_equals_its_source_and_is_plain_safetensors() -> TestResult {
    let source = scene().build()?;
    let data = packed(&source)?;
    let pack = data.open();
    assert!(pack.ids().eq(source.ids()));
    let statistics = source.statistics()?;
    assert_eq!(pack.statistics()?, statistics);
    assert_eq!(uncached(&data.root).build()?.statistics()?, statistics);
    for split in ["train", "val"] {
        let expected = contents(&all(&source.split(split)?));
        assert!(contents(&all(&pack.split(split)?)) == expected, "{split}");
    }
    assert!(
        !data.beside("cache").exists(),
        "the pack's own statistics should have answered"
    );

    let bytes = fs::read(&shards(&data.root)[0])?;
    let depth = SafeTensors::deserialize(&bytes)?.tensor("depth/val/0")?;
    assert_eq!(depth.dtype(), safetensors::Dtype::U16);
    assert_eq!(depth.shape(), [120, 160]);

    let state = source.loader().shuffle(1).build()?.epoch(0).state();
    assert_eq!(pack.loader().shuffle(1).build()?.resume(&state)?.len(), 25);
    Ok(())
}

#[test]
fn a_pack_of_one_split_keeps_its_transforms_and_the_training_statistics() -> TestResult {
    let val = scene().split("val").build()?;
    assert!(contents(&packed(&val)?.batch()) == contents(&all(&val)));
    Ok(())
}

#[test]
fn changed_settings_derive_a_stored_task_again_but_keep_its_files() -> TestResult {
    let data = Data::new();
    for id in 0..2 {
        data.put(&format!("disparity/{id}.npy"), [1, 2], [1f32, 2.]);
    }
    data.put("depth/1.npy", [1, 2], [7f32, 8.]);
    let manifest = |scale: f64, baseline: f64| {
        json!({"tasks": {
            "disparity": {"kind": "disparity", "scale": scale},
            "camera": {"kind": "intrinsics", "value": [[10, 0, 1], [0, 10, 1], [0, 0, 1]]},
            "depth": {
                "kind": "depth_from_disparity",
                "from": ["disparity", "camera"],
                "baseline": baseline,
            },
        }})
    };
    let source = data.describe(manifest(1., 1.)).open();
    let pack = Data::new();
    source.packer(&pack.root).store_derived(true).write()?;
    let repacked = packed(&pack.open())?;

    for pack in [pack, repacked] {
        assert_values(&pack.batch()["depth"], &[10., 5., 7., 8.]);
        pack.describe(manifest(1., 0.5));
        assert_values(&pack.batch()["depth"], &[5., 2.5, 7., 8.]);
        pack.describe(manifest(4., 1.));
        assert_values(&pack.batch()["depth"], &[2.5, 1.25, 7., 8.]);
    }
    Ok(())
}

#[test]
fn a_packed_array_may_change_its_kind_but_a_picture_not_how_it_was_read() -> TestResult {
    let data = Data::new();
    data.put("array/0.npy", [1, 2, 1], [0u8, 2]);
    data.png("picture/0.png", [1, 2, 1], &[1, 0]);
    data.describe(json!({"tasks": {"array": plain(1), "picture": classes(3)}}));
    let pack = packed(&data.open())?;

    let colors = json!({"colors": [[0, 0, 0], [9, 0, 0], [0, 9, 0]]});
    let colored = with(classes(3), colors);
    pack.describe(json!({"tasks": {"array": colored, "picture": colored}}));
    let batch = pack.batch();
    assert_values(&batch["array"], &[0., 2.]);
    assert_values(&batch["picture"], &[1., 0.]);

    pack.describe(json!({"tasks": {"picture": {"kind": "rgb"}}}));
    assert_says(&pack.refusal(), &["picture", "was packed with"]);
    Ok(())
}

#[test]
fn stored_derived_tasks_are_not_computed_again() -> TestResult {
    let data = Data::counting(2);
    let folder = data.beside("pack");
    let double = Derived::new("d", 1, ["x"], |inputs| {
        Values::new(vec![inputs[0].to_f32()?[0] * 2.0], [1, 1])
    });
    let source = data.builder().task(double.with_fingerprint("1")).build()?;
    source.packer(&folder).store_derived(true).write()?;

    let never_called = Derived::new("d", 1, ["x"], |_| unreachable!()).with_fingerprint("1");
    let pack = uncached(&folder).task(never_called).build()?;
    assert_values(&all(&pack)["d"], &[0., 2.]);
    Ok(())
}

#[test]
fn a_crop_reads_and_verifies_only_its_rows() -> TestResult {
    let data = Data::counting(0);
    let row_numbers = (0..400_000).map(|index| (index / 1000) as f32);
    data.put("x/0.npy", [400, 1000], row_numbers);
    let pack = packed(&data.open())?;
    let shard = &shards(&pack.root)[0];
    let mut bytes = fs::read(shard)?;
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(shard, bytes)?;

    let two_rows_from = |top| {
        let crop = Crop::new([5, top], [2, 1]);
        uncached(&pack.root).transform(crop).build()?.get(0)
    };
    assert_values(&two_rows_from(7)?["x"], &[7., 8.]);
    assert_values(&two_rows_from(398)?["x"], &[398., 399.]);
    assert_eq!(two_rows_from(199).unwrap_err().file(), shard.to_str());
    Ok(())
}

#[test]
fn damage_after_a_block_has_passed_is_still_found() -> TestResult {
    let data = Data::counting(1);
    let pack = packed(&data.open())?;
    let reader = pack.open();
    assert_values(&reader.get(0)?["x"], &[0.]);

    let shard = &shards(&pack.root)[0];
    let mut bytes = fs::read(shard)?;
    let inside_the_value = bytes.len() - 5;
    bytes[inside_the_value] ^= 0x40;
    fs::write(shard, bytes)?;
    // A file system's clock is coarse, so the write alone might not change the file's time.
    let file = fs::File::options().write(true).open(shard)?;
    file.set_modified(UNIX_EPOCH)?;
    assert_eq!(reader.get(0).unwrap_err().file(), shard.to_str());
    Ok(())
}

#[test]
fn any_flipped_bit_or_cut_is_an_error_naming_its_file() -> TestResult {
    let data = Data::counting(2);
    let pack = packed(&data.open())?;
    let index = pack.path("pack-index.safetensors");
    let read_all = || uncached(&pack.root).build()?.batch(0..2, 0);
    for path in [&shards(&pack.root)[0], &index] {
        let original = fs::read(path)?;
        for offset in 0..original.len() {
            let mut flipped = original.clone();
            flipped[offset] ^= 1 << (offset % 8);
            for damaged in [&flipped, &original[..offset]] {
                fs::write(path, damaged)?;
                match read_all() {
                    Err(error) => assert_eq!(error.file(), path.to_str(), "{error}"),
                    // Nothing depends on a few bytes of the index's header, such as its padding.
                    Ok(batch) => {
                        assert_eq!(path, &index, "byte {offset}");
                        assert_values(&batch["x"], &[0., 1.]);
                    }
                }
            }
        }
        fs::write(path, original)?;
    }
    Ok(())
}

#[test]
fn an_unfinished_pack_does_not_open_and_a_second_run_finishes_it() -> TestResult {
    let data = Data::counting(TWO_SHARDS);
    let pack = Data::new();
    data.write("x/4099.npy", "junk");
    let interrupted = data.builder().threads(1).build()?;
    let error = interrupted.packer(&pack.root).write().unwrap_err();
    assert_says(&error, &["4099.npy"]);
    assert_says(&pack.refusal(), &["unfinished"]);
    let first_shard = &shards(&pack.root)[0];
    let written = fs::metadata(first_shard)?.modified()?;

    data.put("x/4099.npy", [1, 1], [4099f32]);
    data.open().packer(&pack.root).write()?;
    assert_eq!(fs::metadata(first_shard)?.modified()?, written);
    assert_eq!(shards(&pack.root).len(), 2);
    let expected: Vec<f64> = (0..TWO_SHARDS).map(|id| id as f64).collect();
    assert_eq!(flat(&pack.batch()["x"]), expected);
    Ok(())
}

#[test]
fn ranks_write_parts_that_merge_only_when_all_are_there() -> TestResult {
    let data = Data::counting(TWO_SHARDS);
    let pack = Data::new();
    let reader = data.open();
    let packer = reader.packer(&pack.root);
    packer.write_part(Rank::new(0, 3)?)?;
    packer.write_part(Rank::new(2, 3)?)?;
    assert_says(&packer.merge().unwrap_err(), &["every rank"]);

    packer.write_part(Rank::new(1, 3)?)?;
    packer.merge()?;
    assert_eq!(pack.open().statistics()?, reader.statistics()?);
    Ok(())
}

#[test]
fn only_a_pack_is_ever_replaced() -> TestResult {
    let data = Data::counting(2);
    let other = Data::new();
    other.write("thesis.txt", "precious");
    for target in [&data.root, &other.root, &other.path("thesis.txt")] {
        assert!(data.open().packer(target).write().is_err(), "{target:?}");
    }
    assert_eq!(fs::read_dir(&other.root)?.count(), 1);
    assert_eq!(fs::read_to_string(other.path("thesis.txt"))?, "precious");

    let folder = data.beside("pack");
    data.open().packer(&folder).write()?;
    data.put("x/1.npy", [1, 1], [5u8]);
    data.open().packer(&folder).write()?;
    let pack = uncached(&folder).build()?;
    assert_values(&all(&pack)["x"], &[0., 5.]);
    assert_eq!(shards(&folder).len(), 1);

    let error = pack.packer(&folder).write().unwrap_err();
    assert_says(&error, &["the dataset itself"]);
    Ok(())
}

#[test]
fn a_task_that_was_removed_and_added_is_packed_with_its_new_keys() -> TestResult {
    let data = Data::counting(2);
    let scaled = with(plain(1), json!({"scale": 10}));
    let other = with(plain(1), json!({"files": "x/{id}.npy"}));
    data.describe(json!({"tasks": {"x": scaled, "other": other}}));
    let mut reader = data.open();
    reader.remove_task("x")?;
    reader.add_task(Task::new(Npz::new("x", 1)).with_offset([3.0]))?;
    assert_values(&packed(&reader)?.batch()["x"], &[3., 4.]);
    Ok(())
}

#[test]
fn a_pack_carries_what_the_builder_said_or_no_manifest() -> TestResult {
    let data = Data::counting(2);
    let standardized = data.builder().normalization(Normalization::Standardization);
    let pack = packed(&standardized.build()?)?;
    assert_values(&pack.batch()["x"], &[-1., 1.]);
    pack.describe(json!({"tasks": {"x": with(plain(1), json!({"key": "other"}))}}));
    assert_says(&pack.refusal(), &["was packed with"]);

    let scaled = Task::new(Npz::new("x", 1)).with_scale([2.0]);
    let described_in_code = data.builder().task(scaled).build()?;
    described_in_code.packer(&pack.root).force(true).write()?;
    assert_says(&pack.refusal(), &["no manifest", "builder"]);
    Ok(())
}
