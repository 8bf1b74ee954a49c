//! TIFF, with JPEG strips, ImageJ's pages and GDAL's tag among the files that it starts from.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    candle_multitask_fuzz::load(&["tif"], bytes);
});
