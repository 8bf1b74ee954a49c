//! A crop of a JPEG has the values that `zune-jpeg` gives for the whole picture.

use std::io::Cursor;

use candle_multitask::*;
use image::codecs::jpeg::JpegDecoder;
use image::{DynamicImage, ImageDecoder};
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use serde_json::json;

use crate::common::*;

const SAMPLINGS: [SamplingFactor; 5] = [
    SamplingFactor::F_1_1,
    SamplingFactor::F_2_1,
    SamplingFactor::F_1_2,
    SamplingFactor::F_2_2,
    SamplingFactor::F_4_1,
];

/// EXIF data whose only tag is the orientation.
fn exif(orientation: u8) -> Vec<u8> {
    let mut data = b"Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0".to_vec();
    data.extend([orientation, 0, 0, 0, 0, 0, 0, 0]);
    data
}

/// A JPEG of these pixels, padded so that it is large enough to be read in part.
fn encoded(
    pixels: &[u8],
    [height, width, channels]: [usize; 3],
    set_up: impl FnOnce(&mut Encoder<&mut Vec<u8>>),
) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 85);
    set_up(&mut encoder);
    encoder.add_app_segment(9, vec![0; 16 << 10]).unwrap();
    let colors = if channels == 1 {
        ColorType::Luma
    } else {
        ColorType::Rgb
    };
    encoder
        .encode(pixels, width as u16, height as u16, colors)
        .unwrap();
    file
}

fn noise(shape: [usize; 3]) -> Vec<u8> {
    let mut below = random(7);
    let len = shape.iter().product();
    (0..len).map(|_| below(256) as u8).collect()
}

/// The whole picture, decoded by `zune-jpeg` and turned upright by `image`.
fn upright(file: &[u8]) -> DynamicImage {
    let mut decoder = JpegDecoder::new(Cursor::new(file)).unwrap();
    let orientation = decoder.orientation().unwrap();
    let mut picture = DynamicImage::from_decoder(decoder).unwrap();
    picture.apply_orientation(orientation);
    picture
}

fn cropped(file: &[u8], channels: usize, position: [usize; 2], size: [usize; 2]) -> Data {
    let data = Data::new();
    data.write("x/0.jpg", file);
    let crop = json!({"op": "crop", "pos": position, "size": size});
    data.describe(json!({"tasks": {"x": plain(channels)}, "transforms": [crop]}));
    data
}

#[test]
fn a_crop_of_any_kind_of_jpeg_has_the_values_of_the_whole() {
    let mut below = random(13);
    for case in 0..160 {
        let channels = if below(5) == 0 { 1 } else { 3 };
        let shape = [2 + below(70), 2 + below(70), channels];
        let file = encoded(&noise(shape), shape, |encoder| {
            encoder.set_sampling_factor(SAMPLINGS[below(SAMPLINGS.len())]);
            encoder.set_restart_interval([0, 0, 1, 3, 7][below(5)]);
            encoder.set_progressive(below(8) == 0);
            encoder.add_app_segment(1, exif(1 + case % 8)).unwrap();
        });
        let whole = upright(&file);
        let left = below(whole.width() as usize);
        let top = below(whole.height() as usize);
        let width = 1 + below(whole.width() as usize - left);
        let height = 1 + below(whole.height() as usize - top);

        let expected = whole.crop_imm(left as u32, top as u32, width as u32, height as u32);
        let expected: Vec<f64> = expected.into_bytes().into_iter().map(f64::from).collect();
        let data = cropped(&file, channels, [left, top], [height, width]);
        let reader = data.open();
        // The first read verifies the whole file.
        for read in 0..2 {
            assert!(
                flat(&all(&reader)["x"]) == expected,
                "case {case}, read {read}"
            );
        }
    }
}

#[test]
fn a_file_that_is_cut_below_the_crop_is_corrupt() {
    let shape = [96, 64, 3];
    for interval in [0, 4] {
        let file = encoded(&noise(shape), shape, |encoder| {
            encoder.set_restart_interval(interval);
        });
        for missing in [1, 2, 3, 500] {
            let error = cropped(&file[..file.len() - missing], 3, [0, 0], [8, 8]).refusal();
            assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
            assert_says(&error, &["0.jpg"]);
        }
    }
}

#[test]
fn a_file_that_has_lost_bytes_is_refused_in_every_epoch_and_after_a_sound_one() {
    let shape = [96, 96, 3];
    let sound = encoded(&noise(shape), shape, |_| {});
    let scan = sound.windows(2).position(|it| it == [0xff, 0xda]).unwrap();
    let data = cropped(&sound, 3, [16, 16], [8, 8]);
    let reader = data.open();
    let right = flat(&all(&reader)["x"]);
    for lost in [scan + 100..scan + 900, scan + 2000..scan + 3000] {
        data.write(
            "x/0.jpg",
            [&sound[..lost.start], &sound[lost.end..]].concat(),
        );
        for _ in 0..2 {
            let error = reader.get(0).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
        }
        data.write("x/0.jpg", &sound);
        assert_eq!(flat(&all(&reader)["x"]), right);
    }
}

#[test]
fn colours_outside_the_crop_are_refused_by_a_task_with_one_channel() {
    let shape = [64, 64, 3];
    let mut pixels = noise(shape);
    pixels[..32 * 64 * 3].fill(90);
    let file = encoded(&pixels, shape, |_| {});
    let error = cropped(&file, 1, [0, 0], [8, 8]).refusal();
    assert_says(&error, &["colour image"]);
}
