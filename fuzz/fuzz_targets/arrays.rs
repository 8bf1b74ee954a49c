//! npy and npz.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let is_zip = bytes.starts_with(b"PK");
    let extension = if is_zip { "npz" } else { "npy" };
    candle_multitask_fuzz::load(&[extension], bytes);
});
