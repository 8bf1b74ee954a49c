//! Zip and tar files as roots, with deflate and Deflate64.
#![no_main]

use candle_multitask_fuzz::{builder, exercise, put};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let is_zip = bytes.starts_with(b"PK");
    let name = if is_zip { "x.zip" } else { "x.tar" };
    exercise(builder(&put(name, bytes)));
});
