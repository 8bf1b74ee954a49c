//! Pack indexes, compressed shards, statistics, id lists and loader states.
#![no_main]

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use candle_multitask::{LoaderState, Split, Statistics};
use candle_multitask_fuzz::{
    builder, copy_fixture, exercise, put, put_shard_with_right_checksums, with_right_checksum,
};

static DATASET: LazyLock<PathBuf> = LazyLock::new(|| copy_fixture("v1/dataset"));
static PACK: LazyLock<PathBuf> = LazyLock::new(|| copy_fixture("v1/pack"));
static COMPRESSED: LazyLock<PathBuf> = LazyLock::new(|| copy_fixture("v2/compressed"));

/// A safetensors file starts with eight bytes of length, and then a JSON object.
fn looks_like_safetensors(bytes: &[u8]) -> bool {
    bytes.contains(&0) && bytes.get(8) == Some(&b'{')
}

fn use_as_pack_index(bytes: &[u8]) {
    // The first use of `PACK` copies the fixture, so it must come before its index is replaced.
    for version in [1, 2] {
        let builder = builder(&PACK);
        let mended = with_right_checksum(bytes, version);
        let index = mended.as_deref().unwrap_or(bytes);
        put("v1/pack/pack-index.safetensors", index);
        exercise(builder);
    }
}

/// The bytes take the place of the shard of a compressed pack, and so reach the tiles' decoder.
fn use_as_shard(bytes: &[u8]) {
    let pack: &Path = &COMPRESSED;
    if put_shard_with_right_checksums(pack, bytes).is_some() {
        exercise(builder(pack));
    }
}

fn use_as_text(bytes: &[u8]) {
    let builder = builder(&DATASET);
    let path = put("v1/dataset/given.txt", bytes);
    if let Ok(statistics) = Statistics::load(path) {
        exercise(builder.statistics(statistics));
    } else if let Ok(state) = String::from_utf8_lossy(bytes).parse::<LoaderState>() {
        let reader = builder.build().unwrap();
        let loader = reader.loader().batch_size(2).shuffle(7).build().unwrap();
        if let Ok(epoch) = loader.resume(&state) {
            for batch in epoch {
                batch.unwrap();
            }
        }
    } else {
        let ids = Split::file("given.txt");
        exercise(builder.define_split("given", ids).split("given"));
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if looks_like_safetensors(bytes) {
        use_as_pack_index(bytes);
        use_as_shard(bytes);
    } else {
        use_as_text(bytes);
    }
});
