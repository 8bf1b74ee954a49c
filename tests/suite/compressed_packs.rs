//! A compressed pack gives what its source gives, in less room.

use std::fs;
use std::path::{Path, PathBuf};

use candle_multitask::*;
use safetensors::SafeTensors;
use serde_json::json;

use crate::common::*;

fn only_shard(pack: &Path) -> PathBuf {
    let mut paths = fs::read_dir(pack)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .find(|path| path.to_string_lossy().contains("shard-"))
        .unwrap()
}

fn compressed(source: &Data) -> TestResult<Data> {
    let pack = Data::new();
    source.open().packer(&pack.root).compress(true).write()?;
    Ok(pack)
}

/// Several tiles each way, of which the last are cut short, in elements of every size.
fn noisy_slopes() -> Data {
    let [height, width] = [70, 300];
    let mut noise = random(1);
    let mut slope = |channels: usize| -> Vec<u32> {
        let len = height * width * channels;
        (0..len)
            .map(|index| (index / 50 + noise(9)) as u32)
            .collect()
    };
    let data = Data::new();
    let bytes = slope(3).into_iter().map(|number| number as u8);
    let signed = slope(1).into_iter().map(|number| 200 - number as i16);
    let floats = slope(2).into_iter().map(|number| number as f32);
    let doubles = slope(1).into_iter().map(|number| -f64::from(number));
    data.put("a/0.npy", [height, width, 3], bytes);
    data.put("b/0.npy", [height, width], signed);
    data.put("c/0.npy", [height, width, 2], floats);
    data.put("d/0.npy", [height, width], doubles);
    data
}

#[test]
fn every_crop_of_a_compressed_pack_equals_that_of_its_source() -> TestResult {
    let data = noisy_slopes();
    let tasks = json!({"a": plain(3), "b": plain(1), "c": plain(2), "d": plain(1)});
    data.describe(json!({"tasks": tasks}));
    let pack = compressed(&data)?;
    assert!(contents(&pack.batch()) == contents(&data.batch()));
    assert!(pack.open().is_compressed() && !data.open().is_compressed());

    let bytes = fs::read(only_shard(&pack.root))?;
    let shard = SafeTensors::deserialize(&bytes)?;
    for (name, pixel_bytes) in [("a/0", 3), ("b/0", 2), ("c/0", 8), ("d/0", 8)] {
        assert!(
            shard.tensor(name)?.data().len() < 70 * 300 * pixel_bytes,
            "{name}"
        );
    }
    for size in [[1, 1], [20, 40], [40, 200]] {
        let crop = json!([{"op": "random_crop", "size": size}]);
        let manifest = json!({"tasks": tasks, "transforms": crop});
        let source = data.describe(manifest.clone()).open();
        let packed = pack.describe(manifest).open();
        for seed in 0..8 {
            assert!(contents(&packed.batch([0], seed)?) == contents(&source.batch([0], seed)?));
        }
    }
    Ok(())
}

#[test]
fn a_compressed_array_is_stored_as_the_format_says() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [2, 16], [[1u16; 16], [0; 16]].concat());
    data.describe(json!({"tasks": {"x": plain(1)}}));
    let bytes = fs::read(only_shard(&compressed(&data)?.root))?;
    let shard = SafeTensors::deserialize(&bytes)?;
    // The differences 1 and −1 are written as 2 and 1, and their high bytes are 0.
    let expected = [8, 0, 0, 0, 2, 1, 0, 255, 0, 255, 255, 255];
    assert_eq!(shard.tensor("x/0")?.data(), expected);
    assert_eq!(shard.tensor("block_ends")?.data(), 12u64.to_le_bytes());
    Ok(())
}

#[test]
fn a_flipped_bit_anywhere_in_a_compressed_shard_is_found() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [40, 4], (0..160).map(|index| index as u8 / 4));
    data.put("noise/0.npy", [1, 2], [200u8, 90]);
    data.describe(json!({"tasks": {"x": plain(1), "noise": plain(1)}}));
    let pack = compressed(&data)?;
    let shard = only_shard(&pack.root);
    let sound = fs::read(&shard)?;
    for position in 0..sound.len() {
        let mut bytes = sound.clone();
        bytes[position] ^= 1 << (position % 8);
        fs::write(&shard, bytes)?;
        let error = pack.refusal();
        assert_eq!(error.kind(), ErrorKind::Corrupt);
        assert_says(&error, &["shard-"]);
    }
    Ok(())
}

#[test]
fn a_compressed_array_over_the_limit_is_refused() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [200, 200], vec![0u8; 40_000]);
    data.describe(json!({"tasks": {"x": plain(1)}}));
    let pack = compressed(&data)?;
    let reader = pack.builder().limits(Limits::default().array_bytes(30_000));
    assert_eq!(reader.build()?.get(0).unwrap_err().kind(), ErrorKind::Limit);
    Ok(())
}

#[test]
fn ranks_and_the_merge_must_agree_on_how_to_store() -> TestResult {
    let data = Data::counting(2);
    let reader = data.open();
    let packer = reader.packer(data.beside("pack"));
    let small = packer.clone().compress(true).resize([2, 2]);
    small.write_part(Rank::default())?;
    for other in [small.clone().compress(false), small.clone().resize([2, 3])] {
        assert_says(&other.merge().unwrap_err(), &["same files and options"]);
    }
    small.merge()?;
    assert_values(&data.pack_as_described()?.get(1)?["x"], &[1.; 4]);
    Ok(())
}
