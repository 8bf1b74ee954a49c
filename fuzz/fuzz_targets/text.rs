//! Numbers in text, Redwood's logs and Sintel's cameras.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let is_camera = bytes.starts_with(b"PIEH");
    let extension = if is_camera { "cam" } else { "txt" };
    candle_multitask_fuzz::load(&[extension], bytes);
    candle_multitask_fuzz::load(&["log"], bytes);
});
