//! HDF5, and its filter LZF.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    candle_multitask_fuzz::load(&["h5"], bytes);
});
