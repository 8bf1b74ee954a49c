//! A crop of a PNG decodes only a part of it, and gives what the whole picture would.

use std::fs;

use candle_multitask::ErrorKind;
use serde_json::{Value, json};

use crate::common::*;

const HEIGHT: usize = 20;
const WIDTH: usize = 12;

/// Makes `task` the dataset's only one, cropped to rows 2 and 3 and columns 1 to 3.
fn crop(data: &Data, task: Value) {
    let step = json!({"op": "crop", "pos": [1, 2], "size": [2, 3]});
    data.describe(json!({"tasks": {"x": task}, "transforms": [step]}));
}

fn values(data: &Data) -> Vec<f64> {
    flat(data.batch().get("x").unwrap())
}

/// Writes a grey picture whose pixels count up from 0, once `prepare` has added its chunks.
fn write_counting(data: &Data, prepare: impl FnOnce(&mut png::Info<'_>)) {
    let mut info = png::Info::with_size(WIDTH as u32, HEIGHT as u32);
    prepare(&mut info);
    let mut file = Vec::new();
    let mut encoder = png::Encoder::with_info(&mut file, info).unwrap();
    encoder.set_filter(png::Filter::Paeth);
    let mut writer = encoder.write_header().unwrap();
    let pixels: Vec<u8> = (0..(HEIGHT * WIDTH) as u8).collect();
    writer.write_image_data(&pixels).unwrap();
    writer.finish().unwrap();
    data.write("x/0.png", file);
}

#[test]
fn a_crop_has_its_own_pixels() {
    let data = Data::new();
    write_counting(&data, |_| {});
    crop(&data, plain(1));
    assert_eq!(values(&data), [25.0, 26.0, 27.0, 37.0, 38.0, 39.0]);
}

#[test]
fn a_crop_is_taken_after_exif_has_turned_the_picture() {
    // One entry, which gives the orientation 3: half a turn.
    const EXIF: &[u8] = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x03\0\0\0\0\0\0";
    let data = Data::new();
    write_counting(&data, |info| info.exif_metadata = Some(EXIF.into()));
    crop(&data, plain(1));
    assert_eq!(values(&data), [214.0, 213.0, 212.0, 202.0, 201.0, 200.0]);
}

#[test]
fn a_crop_of_a_palette_gives_indices_or_their_alpha() {
    let data = Data::new();
    write_counting(&data, |info| {
        info.color_type = png::ColorType::Indexed;
        info.palette = Some(vec![9; 3 * 256].into());
        info.trns = Some(vec![100; 27].into());
    });
    crop(&data, plain(1));
    assert_eq!(values(&data), [25.0, 26.0, 27.0, 37.0, 38.0, 39.0]);
    crop(&data, with(plain(1), json!({"select": [3]})));
    assert_eq!(values(&data), [100.0, 100.0, 255.0, 255.0, 255.0, 255.0]);
}

#[test]
fn a_colour_outside_the_crop_keeps_a_picture_from_being_grey() {
    let data = Data::new();
    let mut pixels = [5; HEIGHT * WIDTH * 3];
    *pixels.last_mut().unwrap() = 6;
    data.png("x/0.png", [HEIGHT, WIDTH, 3], &pixels);
    crop(&data, plain(1));
    assert_says(&data.refusal(), &["0.png", "colour image"]);
}

#[test]
fn a_stray_label_outside_the_crop_is_found() {
    let data = Data::new();
    write_counting(&data, |_| {});
    crop(&data, classes(HEIGHT * WIDTH - 1));
    assert_says(&data.refusal(), &["0.png", "239"]);
}

#[test]
fn a_changed_bit_below_the_crop_is_found() {
    // The last chunk, and the checksum of the one before it.
    const BYTES_AFTER_PIXELS: usize = 12 + 4;
    let data = Data::new();
    write_counting(&data, |_| {});
    let mut file = fs::read(data.path("x/0.png")).unwrap();
    let last_of_pixels = file.len() - BYTES_AFTER_PIXELS - 1;
    file[last_of_pixels] ^= 1;
    data.write("x/0.png", file);
    crop(&data, plain(1));
    assert_eq!(data.refusal().kind(), ErrorKind::Corrupt);
}
