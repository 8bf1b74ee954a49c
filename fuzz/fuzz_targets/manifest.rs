//! Manifests, with their patterns and pipelines, over a small dataset.
#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use candle_multitask_fuzz::{builder, copy_fixture, exercise, put};

static ROOT: LazyLock<PathBuf> = LazyLock::new(|| copy_fixture("v1/dataset"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The first use of `ROOT` copies the fixture, so it must come before its manifest is replaced.
    let builder = builder(&ROOT);
    put("v1/dataset/multitask.json", bytes);
    exercise(builder);
});
