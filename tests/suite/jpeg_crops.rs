//! A crop of a JPEG has the values that `zune-jpeg` gives for the whole picture.

use std::io::Cursor;

use candle_multitask::*;
use image::codecs::jpeg::JpegDecoder;
use image::{DynamicImage, ImageDecoder};
use jpeg_encoder::{ColorType, Encoder, QuantizationTableType, SamplingFactor};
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

fn encoded(
    pixels: &[u8],
    [height, width, channels]: [usize; 3],
    set_up: impl FnOnce(&mut Encoder<&mut Vec<u8>>),
) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 85);
    set_up(&mut encoder);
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

fn drafted(file: &[u8], steps: serde_json::Value) -> Batch {
    let data = Data::new();
    data.write("x/0.jpg", file);
    data.describe(json!({"tasks": {"x": {"kind": "rgb"}}, "transforms": steps}));
    let reader = data.open();
    assert!(contents(&all(&reader)) == contents(&all(&reader)));
    all(&reader)
}

#[test]
fn a_draft_of_any_kind_of_jpeg_is_the_rounded_mean_of_each_box() {
    let mut below = random(5);
    for case in 0..48 {
        let (factor, side) = ([2, 4, 8][case % 3], 2 + below(3));
        let shape = [40 + below(20), 40 + below(20), [3, 3, 3, 1][below(4)]];
        let file = encoded(&noise(shape), shape, |encoder| {
            encoder.set_sampling_factor(SAMPLINGS[below(SAMPLINGS.len())]);
            encoder.set_progressive(below(6) == 0);
            encoder
                .add_app_segment(1, exif(1 + case as u8 % 8))
                .unwrap();
        });
        let [left, top] = [below(8), below(8)];
        let steps = json!([
            {"op": "crop", "pos": [left, top], "size": side * factor},
            {"op": "resize", "size": [side, side], "draft": true},
        ]);
        let whole = upright(&file).into_rgb8();
        let mean = |index: usize| {
            let [x, y] = [
                left + index / 3 % side * factor,
                top + index / 3 / side * factor,
            ];
            let at = |it: usize| whole[((x + it % factor) as u32, (y + it / factor) as u32)];
            let values = (0..factor * factor).map(|it| f64::from(at(it)[index % 3]));
            (values.sum::<f64>() / (factor * factor) as f64).round()
        };
        let expected = Vec::from_iter((0..side * side * 3).map(mean));
        assert_eq!(flat(&drafted(&file, steps)["x"]), expected, "case {case}");
    }
}

#[test]
fn a_draft_stays_aligned_at_sizes_that_its_factor_does_not_divide() {
    let mut below = random(6);
    for case in 0..32 {
        // Red and green tell each pixel's place.
        let [height, width] = [97 + below(30), 97 + below(30)];
        let place = |it: usize| [2 * (it % width) as u8, 2 * (it / width) as u8, 0];
        let pixels = Vec::from_iter((0..height * width).flat_map(place));
        let file = encoded(&pixels, [height, width, 3], |encoder| {
            let finest = || QuantizationTableType::Custom(Box::new([1; 64]));
            encoder.set_quantization_tables(finest(), finest());
            encoder.set_sampling_factor(SamplingFactor::F_1_1);
            encoder.add_app_segment(1, exif(1 + case % 8)).unwrap();
        });
        let size = [11, 12, 23, 45][below(4)];
        let resize = [
            json!({"op": "resize", "size": [size, size], "antialias": below(2) == 0}),
            json!({"op": "random_resized_crop", "size": size, "area": [0.8, 1], "ratio": [1, 1]}),
        ][below(2)]
        .clone();
        let [exact, draft] = [false, true].map(|draft| {
            let flip = json!({"op": "random_horizontal_flip", "prob": case / 8 % 2});
            let inner = json!({"op": "crop", "pos": [1, 1], "size": size - 3});
            let resize = with(resize.clone(), json!({"draft": draft}));
            drafted(&file, json!([flip, resize, inner]))
        });
        let warps = |batch: &Batch| flat(&batch.warps("x").unwrap());
        assert_eq!(warps(&exact), warps(&draft));
        let (exact, draft) = (flat(&exact["x"]), flat(&draft["x"]));
        assert_near(&draft, &exact, 3.0);
        for channel in 0..2 {
            let differences = (draft.iter().zip(&exact)).skip(channel).step_by(3);
            let shift = differences.map(|(a, b)| a - b).sum::<f64>() / (exact.len() / 3) as f64;
            // That is a quarter of a stored pixel.
            assert!(shift.abs() < 0.5, "{shift} in case {case}");
        }
    }
}

#[test]
fn a_draft_leaves_other_formats_and_labels_as_they_are() {
    let data = Data::new();
    let shape = [48, 48, 3];
    data.png("photo/0.png", shape, &noise(shape));
    data.write("numbers/0.jpg", encoded(&noise(shape), shape, |_| {}));
    data.put("labels/0.npy", [48, 48], noise([48, 48, 1]));
    let tasks = json!({"photo": {"kind": "rgb"}, "numbers": plain(3), "labels": classes(256)});
    let [exact, draft] = [false, true].map(|draft| {
        let resize = json!({"op": "resize", "size": 11, "draft": draft});
        contents(
            &data
                .describe(json!({"tasks": tasks, "transforms": [resize]}))
                .batch(),
        )
    });
    assert!(exact == draft);
}
