//! The steps `gamma`, `grayscale`, `blur`, `noise` and `erase`.

use std::collections::HashSet;

use candle_multitask::transform::*;
use serde_json::{Value, json};

use crate::common::*;

/// A dataset with one colour image in bytes.
fn photo([height, width]: [usize; 2], pixels: impl IntoIterator<Item = u8>) -> Data {
    let data = Data::new();
    data.put("rgb/0.npy", [height, width, 3], pixels);
    data.describe(json!({"tasks": {"rgb": {"kind": "rgb"}}}));
    data
}

/// The image after `steps`, when its task has these further keys.
fn after(data: &Data, keys: Value, steps: Value) -> Vec<f64> {
    let task = with(json!({"kind": "rgb"}), keys);
    data.describe(json!({"tasks": {"rgb": task}, "transforms": steps}));
    flat(&data.batch()["rgb"])
}

fn after_step(data: &Data, step: impl Into<Step>, seed: u64) -> Vec<f64> {
    let reader = data.builder().transform(step).build().unwrap();
    flat(&reader.batch([0], seed).unwrap()["rgb"])
}

fn every_step() -> [Value; 5] {
    [
        json!({"op": "gamma", "gamma": [0.5, 0.7]}),
        json!({"op": "grayscale"}),
        json!({"op": "blur", "sigma": [1, 2]}),
        json!({"op": "noise", "std": [0.3, 0.5]}),
        json!({"op": "erase", "boxes": [3, 3], "side": [4, 6]}),
    ]
}

/// 6×8 pixels, each of whose channels is black or white.
fn harsh_photo() -> Data {
    let mut below = random(1);
    photo([6, 8], (0..6 * 8 * 3).map(|_| 255 * below(2) as u8))
}

fn in_all_channels(grey: Vec<f64>) -> Vec<f64> {
    grey.into_iter().flat_map(|value| [value; 3]).collect()
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

#[test]
fn gamma_raises_each_share_of_white() {
    let data = photo([1, 86], (0..=255).chain([0, 0]));
    for gamma in [0.01, 0.45, 1.0, 2.2, 100.0] {
        let raise = |byte: u8| 255.0 * (f64::from(byte) / 255.0).powf(gamma);
        let expected: Vec<f64> = (0..=255).chain([0, 0]).map(raise).collect();
        let found = after_step(&data, Gamma::new([gamma; 2]), 0);
        assert_near(&found, &expected, 1e-3);
    }
}

#[test]
fn grey_is_the_brightness_of_bt_601() {
    let data = photo([1, 3], [100, 0, 0, 0, 100, 0, 0, 0, 100]);
    let expected = in_all_channels(vec![29.9, 58.7, 11.4]);
    assert_near(&after_step(&data, Grayscale::new(), 0), &expected, 1e-4);
}

#[test]
fn blur_equals_opencv_and_leaves_out_what_has_no_data() {
    let opencv = expected_of_steps();
    let mut source = numbers(&opencv["source"]);
    let data = photo([1, 1], [0; 3]);
    data.put("rgb/0.npy", [12, 14], source.clone());
    let expected = in_all_channels(numbers(&opencv["blurred"]));
    assert_near(&after_step(&data, Blur::new([1.0; 2]), 0), &expected, 2e-3);
    let unchanged = in_all_channels(source.clone());
    assert_eq!(after_step(&data, Blur::new([0.0; 2]), 0), unchanged);

    let hole = 4 * 14 + 5;
    source[hole] = NAN;
    data.put("rgb/0.npy", [12, 14], source);
    let mut expected = numbers(&opencv["blurred_around_hole"]);
    expected[hole] = NAN;
    let found = after_step(&data, Blur::new([1.0; 2]), 0);
    assert_near(&found, &in_all_channels(expected), 2e-3);
}

#[test]
fn a_blur_far_wider_than_the_image_gives_its_mean() {
    let data = photo([1, 2], [0, 10, 20, 100, 110, 120]);
    let found = after_step(&data, Blur::new([100.0; 2]), 0);
    assert_near(&found, &[50., 60., 70.].repeat(2), 0.01);
}

#[test]
fn noise_is_gaussian_and_independent() {
    let data = photo([100, 150], [128; 100 * 150 * 3]);
    let noise_with = |seed| -> Vec<f64> {
        let noisy = after_step(&data, Noise::new([0.04; 2]), seed);
        let standardized = |value: f64| (value - 128.0) / (0.04 * 255.0);
        noisy.into_iter().map(standardized).collect()
    };
    let noise = noise_with(0);
    // Each tolerance is about four standard errors for 45,000 numbers.
    let moment = |power| mean(noise.iter().map(|value| value.powi(power)));
    assert_near(&[moment(1), moment(2)], &[0.0, 1.0], 0.025);
    assert_near(&[moment(4)], &[3.0], 0.2);
    let within_one = noise.iter().map(|value| f64::from(value.abs() < 1.0));
    assert_near(&[mean(within_one)], &[0.6827], 0.01);

    let correlation = |other: &[f64]| mean(noise.iter().zip(other).map(|(a, b)| a * b));
    let next_channel = correlation(&noise[1..]);
    let next_pixel = correlation(&noise[3..]);
    let next_row = correlation(&noise[3 * 150..]);
    let next_seed = correlation(&noise_with(1));
    let all = [next_channel, next_pixel, next_row, next_seed];
    assert_near(&all, &[0.0; 4], 0.02);
}

#[test]
fn later_steps_move_the_result_and_do_not_change_it() {
    let data = harsh_photo();
    let flip = json!({"op": "random_horizontal_flip", "prob": 1});
    let crop = json!({"op": "crop", "pos": [1, 2], "size": [3, 4]});
    for step in every_step() {
        let whole = after(&data, json!({}), json!([step]));
        let mut expected = Vec::new();
        for y in 2..5 {
            for x in [6, 5, 4, 3] {
                expected.extend(&whole[3 * (8 * y + x)..][..3]);
            }
        }
        let part = after(&data, json!({}), json!([step, flip, crop]));
        assert_near(&part, &expected, 1e-4);
    }
}

#[test]
fn boxes_are_filled_with_the_mean_colour() {
    // The rows are red and blue in turn.
    let two_rows = [[200, 0, 10].repeat(9), [0, 0, 50].repeat(9)].concat();
    let data = photo([8, 9], two_rows.repeat(4));
    let erased = |step: Erase, seed| -> Vec<usize> {
        let image = after_step(&data, step, seed);
        let is_erased = |pixel: &usize| image[3 * pixel..][..3] == [100., 0., 30.];
        (0..8 * 9).filter(is_erased).collect()
    };
    let mut areas = HashSet::new();
    let mut ever_erased = HashSet::new();
    for seed in 0..100 {
        let pixels = erased(Erase::new([4, 5]), seed);
        areas.insert(pixels.len());
        ever_erased.extend(pixels);
    }
    assert_eq!(areas, HashSet::from([16, 20, 25]));
    assert_eq!(ever_erased.len(), 8 * 9);

    assert_eq!(erased(Erase::new([50, 99]), 0).len(), 8 * 9);
    let dots = Erase::new([1, 1]).boxes([0, 2]);
    let counts = (0..30).map(|seed| erased(dots.clone(), seed).len());
    assert_eq!(counts.collect::<HashSet<_>>(), HashSet::from([0, 1, 2]));
}

#[test]
fn black_need_not_be_zero() {
    let data = harsh_photo();
    let scale = [2.0 / 255.0, 1.0 / 255.0, 4.0 / 255.0];
    let offset = [-1.0, 3.0, -2.0];
    let soften = json!({"op": "color_jitter", "contrast": [0.5, 0.5]});
    for step in every_step() {
        let steps = json!([soften, step]);
        let bytes = after(&data, json!({}), steps.clone());
        let in_units = |(n, byte): (usize, f64)| byte * scale[n % 3] + offset[n % 3];
        let expected: Vec<f64> = bytes.into_iter().enumerate().map(in_units).collect();
        let found = after(&data, json!({"scale": scale, "offset": offset}), steps);
        assert_near(&found, &expected, 1e-4);
    }
}

#[test]
fn results_stay_between_black_and_white() {
    let data = harsh_photo();
    let sharp = json!({"op": "resize", "size": [30, 40], "interpolation": "lanczos4"});
    let is_in_range = |value: &f64| (0.0..=255.0).contains(value);
    let overshot = after(&data, json!({}), json!([sharp]));
    assert!(!overshot.iter().all(is_in_range));
    let erase_all = json!({"op": "erase", "side": [40, 40]});
    for step in every_step().iter().take(4).chain([&erase_all]) {
        let image = after(&data, json!({}), json!([sharp, step]));
        assert!(image.iter().all(is_in_range), "{step}");
    }
}

#[test]
fn padding_stays_padding_and_other_tasks_stay_as_they_are() {
    let data = photo([2, 2], [200; 12]);
    data.put("other/0.npy", [2, 2, 3], [7f32; 12]);
    let tasks = json!({"rgb": {"kind": "rgb", "mask": true}, "other": plain(3)});
    let pad = json!({"op": "pad", "size": [3, 3]});
    for step in every_step() {
        data.describe(json!({"tasks": tasks, "transforms": [pad, step]}));
        let batch = data.batch();
        assert_values(&batch["rgb.valid"], &[1., 1., 0., 1., 1., 0., 0., 0., 0.]);
        assert_eq!(flat(&batch["other"])[..6], [7.0; 6]);
        if step["op"] == "blur" || step["op"] == "erase" {
            assert_near(&flat(&batch["rgb"])[..6], &[200.0; 6], 1e-3);
        }
    }
}

#[test]
fn an_earlier_normalize_changes_nothing_but_the_units() {
    let data = harsh_photo();
    let normalize = json!({"op": "normalize", "mean": 100, "std": 50});
    // The step's place decides its draws, so it is second in both pipelines.
    let nothing = json!({"op": "pad", "size": 1});
    for step in every_step() {
        let expected = after(&data, json!({}), json!([nothing, step, normalize]));
        let found = after(&data, json!({}), json!([normalize, step]));
        assert_near(&found, &expected, 1e-4);
    }
}

#[test]
fn settings_that_cannot_work_are_refused_with_advice() {
    let check = |step: Step, key: &str, advice: &str| {
        let error = Pipeline::new([step]).unwrap_err();
        assert_says(&error, &[key]);
        assert_says(&error.help().unwrap(), &[advice]);
    };
    check(Gamma::new([0.0, 1.0]).into(), "\"gamma\"", "above 0");
    check(Gamma::new([2.0, 1.0]).into(), "\"gamma\"", "lower number");
    check(Blur::new([1.0, 1e9]).into(), "\"sigma\"", "100 pixels");
    check(Blur::new([NAN, 1.0]).into(), "\"sigma\"", "100 pixels");
    check(Noise::new([0.0, 10.0]).into(), "\"std\"", "shares");
    check(Erase::new([0, 4]).into(), "\"side\"", "from 1");
    check(Erase::new([5, 4]).into(), "\"side\"", "[low, high]");
    let too_many = Erase::new([1, 4]).boxes([0, usize::MAX]);
    check(too_many.into(), "\"boxes\"", "1000");
}
