//! A pack gives what its source gives, or says which shard is damaged.

use std::fs;
use std::path::{Path, PathBuf};

use candle_multitask::transform::Crop;
use candle_multitask::*;
use serde_json::json;

use crate::common::*;

fn shards(pack: &Path) -> Vec<PathBuf> {
    let mut shards: Vec<_> = fs::read_dir(pack)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.to_string_lossy().contains("shard-"))
        .collect();
    shards.sort();
    shards
}

fn builder(root: impl AsRef<Path>) -> ReaderBuilder {
    MultiTaskReader::builder(root).manifest().no_cache()
}

#[test]
fn a_pack_equals_its_source_and_is_plain_safetensors() {
    let (data, source) = (Data::new(), scene().build().unwrap());
    source.packer(&data.root).write().unwrap();
    let pack = data.open();
    assert!(pack.ids().eq(source.ids()));
    assert_eq!(
        [
            pack.statistics().unwrap(),
            builder(&data.root).build().unwrap().statistics().unwrap()
        ],
        [0; 2].map(|_| source.statistics().unwrap())
    );
    for split in ["train", "val"] {
        assert!(
            contents(&all(&pack.split(split).unwrap()))
                == contents(&all(&source.split(split).unwrap()))
        );
    }
    assert!(
        !data.beside("cache").exists(),
        "the pack's own statistics should have answered"
    );
    let bytes = fs::read(&shards(&data.root)[0]).unwrap();
    let depth = safetensors::SafeTensors::deserialize(&bytes)
        .unwrap()
        .tensor("depth/val/0")
        .unwrap();
    assert_eq!(
        (depth.dtype(), depth.shape()),
        (safetensors::Dtype::U16, &[120, 160][..])
    );

    let state = source.loader().shuffle(1).build().unwrap().epoch(0).state();
    assert!(
        pack.loader()
            .shuffle(1)
            .build()
            .unwrap()
            .resume(&state)
            .is_ok()
    );
}

#[test]
fn a_pack_of_one_split_keeps_its_transforms_and_the_training_statistics() {
    let (data, val) = (Data::new(), scene().split("val").build().unwrap());
    val.packer(&data.root).write().unwrap();
    assert!(contents(&data.batch()) == contents(&all(&val)));
}

#[test]
fn changed_settings_derive_a_stored_task_again_but_keep_its_files() {
    let (data, pack, repacked) = (Data::new(), Data::new(), Data::new());
    (0..2).for_each(|id| data.put(&format!("disparity/{id}.npy"), [1, 2], [1f32, 2.]));
    data.put("depth/1.npy", [1, 2], [7f32, 8.]);
    let manifest = |scale: f64, baseline: f64| {
        json!({"tasks": {
            "disparity": {"kind": "disparity", "scale": scale},
            "camera": {"kind": "intrinsics", "value": [[10, 0, 1], [0, 10, 1], [0, 0, 1]]},
            "depth": {"kind": "depth_from_disparity", "from": ["disparity", "camera"], "baseline": baseline},
        }})
    };
    data.describe(manifest(1., 1.))
        .open()
        .packer(&pack.root)
        .store_derived(true)
        .write()
        .unwrap();
    pack.open().packer(&repacked.root).write().unwrap();
    for pack in [pack, repacked] {
        assert_values(&pack.batch()["depth"], &[10., 5., 7., 8.]);
        assert_values(
            &pack.describe(manifest(1., 0.5)).batch()["depth"],
            &[5., 2.5, 7., 8.],
        );
        assert_values(
            &pack.describe(manifest(4., 1.)).batch()["depth"],
            &[2.5, 1.25, 7., 8.],
        );
    }
}

#[test]
fn a_packed_array_may_change_its_kind_but_a_picture_not_how_it_was_read() {
    let (data, pack) = (Data::new(), Data::new());
    data.put("array/0.npy", [1, 2, 1], [0u8, 2]);
    data.png("picture/0.png", [1, 2, 1], &[1, 0]);
    data.describe(json!({"tasks": {"array": plain(1), "picture": classes(3)}}))
        .open()
        .packer(&pack.root)
        .write()
        .unwrap();
    let colored = with(
        classes(3),
        json!({"colors": [[0, 0, 0], [9, 0, 0], [0, 9, 0]]}),
    );
    let batch = pack
        .describe(json!({"tasks": {"array": colored, "picture": colored}}))
        .batch();
    assert_eq!(
        [flat(&batch["array"]), flat(&batch["picture"])],
        [[0., 2.], [1., 0.]]
    );
    assert_says(
        &pack
            .describe(json!({"tasks": {"picture": {"kind": "rgb"}}}))
            .refusal(),
        &["picture", "was packed with"],
    );
}

#[test]
fn stored_derived_tasks_are_not_computed_again() {
    let data = Data::counting(2);
    let double = |inputs: &[Values]| Values::new(vec![inputs[0].to_f32()?[0] * 2.0], [1, 1]);
    data.builder()
        .task(Derived::new("d", 1, ["x"], double))
        .build()
        .unwrap()
        .packer(data.beside("pack"))
        .store_derived(true)
        .write()
        .unwrap();
    let pack = builder(data.beside("pack"))
        .task(Derived::new("d", 1, ["x"], |_| unreachable!()))
        .build()
        .unwrap();
    assert_values(&all(&pack)["d"], &[0., 2.]);
}

#[test]
fn a_crop_reads_and_verifies_only_its_rows() {
    let (data, pack) = (Data::counting(0), Data::new());
    data.put(
        "x/0.npy",
        [400, 1000],
        (0..400_000).map(|at| (at / 1000) as f32),
    );
    data.open().packer(&pack.root).write().unwrap();
    let (shard, crop) = (&shards(&pack.root)[0], |y| {
        builder(&pack.root)
            .transform(Crop::new([5, y], [2, 1]))
            .build()
            .unwrap()
            .get(0)
    });
    let mut bytes = fs::read(shard).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(shard, bytes).unwrap();
    assert_values(&crop(7).unwrap()["x"], &[7., 8.]);
    assert_values(&crop(398).unwrap()["x"], &[398., 399.]);
    assert_eq!(crop(199).unwrap_err().file(), shard.to_str());
}

#[test]
fn damage_after_a_block_has_passed_is_still_found() {
    let (data, pack) = (Data::counting(1), Data::new());
    data.open().packer(&pack.root).write().unwrap();
    let (reader, shard) = (pack.open(), &shards(&pack.root)[0]);
    assert_values(&reader.get(0).unwrap()["x"], &[0.]);
    let mut bytes = fs::read(shard).unwrap();
    let value = bytes.len() - 5;
    bytes[value] ^= 0x40;
    fs::write(shard, bytes).unwrap();
    // Clocks of file systems are coarse, and this test is quick.
    fs::File::options()
        .write(true)
        .open(shard)
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    assert_eq!(reader.get(0).unwrap_err().file(), shard.to_str());
}

#[test]
fn any_flipped_bit_or_cut_is_an_error_naming_its_file() {
    let (data, pack) = (Data::counting(2), Data::new());
    data.open().packer(&pack.root).write().unwrap();
    for path in [
        shards(&pack.root).remove(0),
        pack.path("pack-index.safetensors"),
    ] {
        let original = fs::read(&path).unwrap();
        for at in 0..original.len() {
            let mut flipped = original.clone();
            flipped[at] ^= 1 << (at % 8);
            for bytes in [&flipped, &original[..at]] {
                fs::write(&path, bytes).unwrap();
                match builder(&pack.root)
                    .build()
                    .and_then(|reader| reader.batch(0..2, 0))
                {
                    Err(error) => assert_eq!(error.file(), path.to_str(), "{error}"),
                    // The index's own header has a little that nothing depends on, such as its padding.
                    Ok(batch) => assert!(
                        flat(&batch["x"]) == [0., 1.] && path.ends_with("pack-index.safetensors")
                    ),
                }
            }
        }
        fs::write(&path, original).unwrap();
    }
}

#[test]
fn an_unfinished_pack_does_not_open_and_a_second_run_finishes_it() {
    let (data, pack) = (Data::counting(4100), Data::new());
    data.write("x/4099.npy", "junk");
    assert_says(
        &data
            .builder()
            .threads(1)
            .build()
            .unwrap()
            .packer(&pack.root)
            .write()
            .unwrap_err(),
        &["4099.npy"],
    );
    assert_says(&pack.refusal(), &["unfinished"]);
    let (first, written) = (shards(&pack.root).remove(0), |path: &Path| {
        fs::metadata(path).unwrap().modified().unwrap()
    });
    let before = written(&first);

    data.put("x/4099.npy", [1, 1], [4099f32]);
    data.open().packer(&pack.root).write().unwrap();
    assert_eq!((written(&first), shards(&pack.root).len()), (before, 2));
    assert_eq!(
        flat(&pack.batch()["x"]),
        (0..4100).map(f64::from).collect::<Vec<_>>()
    );
}

#[test]
fn ranks_write_parts_that_merge_only_when_all_are_there() {
    let (data, pack) = (Data::counting(4100), Data::new());
    let reader = data.open();
    let packer = reader.packer(&pack.root);
    [0, 2]
        .iter()
        .for_each(|&rank| packer.write_part(Rank::new(rank, 3).unwrap()).unwrap());
    assert_says(&packer.merge().unwrap_err(), &["every rank"]);
    packer.write_part(Rank::new(1, 3).unwrap()).unwrap();
    packer.merge().unwrap();
    assert_eq!(
        pack.open().statistics().unwrap(),
        reader.statistics().unwrap()
    );
}

#[test]
fn only_a_pack_is_ever_replaced() {
    let (data, other) = (Data::counting(2), Data::new());
    other.write("thesis.txt", "precious");
    for folder in [&data.root, &other.root, &other.path("thesis.txt")] {
        assert!(data.open().packer(folder).write().is_err());
    }
    assert_eq!(
        (
            fs::read_dir(&other.root).unwrap().count(),
            fs::read(other.path("thesis.txt")).unwrap()
        ),
        (1, b"precious".to_vec())
    );

    let pack = data.beside("pack");
    data.open().packer(&pack).write().unwrap();
    data.put("x/1.npy", [1, 1], [5u8]);
    data.open().packer(&pack).write().unwrap();
    assert_eq!(
        (
            flat(&all(&builder(&pack).build().unwrap())["x"]),
            shards(&pack).len()
        ),
        (vec![0., 5.], 1)
    );
    assert_says(
        &builder(&pack)
            .build()
            .unwrap()
            .packer(&pack)
            .write()
            .unwrap_err(),
        &["the dataset itself"],
    );
}

#[test]
fn a_pack_carries_what_the_builder_said_or_no_manifest() {
    let (data, pack) = (Data::counting(2), Data::new());
    data.builder()
        .normalization(Normalization::Standardization)
        .build()
        .unwrap()
        .packer(&pack.root)
        .write()
        .unwrap();
    assert_values(&pack.batch()["x"], &[-1., 1.]);
    assert_says(
        &pack
            .describe(json!({"tasks": {"x": with(plain(1), json!({"key": "other"}))}}))
            .refusal(),
        &["was packed with"],
    );
    data.builder()
        .task(Task::new(Npz::new("x", 1)).with_scale([2.0]))
        .build()
        .unwrap()
        .packer(&pack.root)
        .write()
        .unwrap();
    assert_says(&pack.refusal(), &["no manifest", "builder"]);
}
