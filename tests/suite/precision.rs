//! Values at the edges of their units and dtypes: ranges, colours, large numbers and overflow.

use candle_core::{Device, Tensor};
use candle_multitask::transform::*;
use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::*;

/// One sample, whose only task `x` is stored as `dtype`.
fn stored_as(dtype: Dtype, shape: &[usize], numbers: &[f64], manifest: Value) -> Data {
    let data = Data::new();
    let array = Array::new(numbers.to_vec(), shape).unwrap();
    let array = array.cast(dtype, Overflow::Wrap).unwrap();
    array.save(data.path("x/0.npy")).unwrap();
    data.describe(manifest);
    data
}

#[test]
fn the_ends_of_a_valid_range_are_inside_it() {
    let valid = |dtype, numbers: &[f64], keys: Value| {
        let tasks = json!({"x": with(json!({"kind": "depth"}), keys)});
        let data = stored_as(dtype, &[1, numbers.len()], numbers, json!({"tasks": tasks}));
        flat(&data.batch()["x.valid"])
    };
    let millimetres = json!({"scale": 0.001, "valid_range": [0.1, 5.6]});
    for dtype in [Dtype::U16, Dtype::F32, Dtype::F64] {
        let found = valid(dtype, &[99., 100., 5600., 5601.], millimetres.clone());
        assert_eq!(found, [0., 1., 1., 0.], "{dtype}");
    }
    // As f32, 0.7 is a little less and 1.1 a little more.
    for dtype in [Dtype::F16, Dtype::F32] {
        let found = valid(
            dtype,
            &[0.699, 0.7, 1.1, 1.102],
            json!({"valid_range": [0.7, 1.1]}),
        );
        assert_eq!(found, [0., 1., 1., 0.], "{dtype}");
    }
    // An end that f16 would round to 0 is still there to keep 0 out.
    let found = valid(Dtype::F16, &[0., 1.], json!({"valid_range": [1e-9, 1e9]}));
    assert_eq!(found, [0., 1.]);
}

const PHOTO: [f64; 12] = [
    0., 0., 0., 200., 40., 90., 255., 255., 255., 10., 130., 250.,
];

/// The photo after jitter of every aspect, and its derived tasks.
fn jittered(dtype: Dtype, stored: impl Fn(f64) -> f64, keys: Value) -> Batch {
    let jitter = json!({
        "op": "color_jitter",
        "brightness": [1.2, 1.2], "contrast": [0.7, 0.7],
        "saturation": [1.3, 1.3], "hue": [0.1, 0.1],
    });
    let tasks = json!({
        "x": with(json!({"kind": "rgb"}), keys),
        "hsv": {"kind": "hsv", "from": "x"},
        "edges": {"kind": "edges", "from": "x"},
    });
    let manifest = json!({"tasks": tasks, "transforms": [jitter]});
    stored_as(dtype, &[2, 2, 3], &PHOTO.map(stored), manifest).batch()
}

#[test]
fn colours_change_alike_wherever_black_and_white_lie() {
    let bytes = jittered(Dtype::U8, |byte| byte, json!({}));
    let centred = json!({"scale": 2. / 255., "offset": -1});
    let each_channel = json!({"scale": [0.01, 0.02, 0.03], "offset": [-2, -1, 0.5]});
    // Each with the scale and the offset that lead from bytes to its units.
    let signed = ([2. / 255.; 3], [-1.; 3]);
    let cases = [
        (jittered(Dtype::U8, |byte| byte, centred.clone()), signed),
        (jittered(Dtype::F32, |byte| byte, centred), signed),
        (
            jittered(Dtype::F32, |byte| byte / 127.5 - 1., json!({})),
            signed,
        ),
        (
            jittered(Dtype::U8, |byte| byte, each_channel),
            ([0.01, 0.02, 0.03], [-2., -1., 0.5]),
        ),
    ];
    for (batch, (scale, offset)) in cases {
        let in_units = |(index, byte): (usize, f64)| byte * scale[index % 3] + offset[index % 3];
        let expected: Vec<f64> = flat(&bytes["x"])
            .into_iter()
            .enumerate()
            .map(in_units)
            .collect();
        assert_near(&flat(&batch["x"]), &expected, 1e-4);
        assert_near(&flat(&batch["edges"]), &flat(&bytes["edges"]), 1e-5);
        // The first pixel is black, and the second has this value and saturation.
        let hsv = flat(&batch["hsv"]);
        assert_near(
            &[hsv[2], hsv[4], hsv[5]],
            &[0., 160. / 200., 200. / 255.],
            1e-5,
        );
    }
}

#[test]
fn a_bright_picture_is_drawn_from_its_own_black() -> TestResult {
    let task = Task::new(Rgb::new("x"))
        .with_scale([2. / 255.])
        .with_offset([-1.]);
    let grey_and_white = Tensor::new(&[[[0.2f32; 3], [1.; 3]]], &Device::Cpu)?;
    assert_values(
        &task.plot_fn(&grey_and_white)?,
        &[153., 153., 153., 255., 255., 255.],
    );
    Ok(())
}

/// 0, 5, … 35 have the mean 17.5 and this standard deviation.
const SPREAD: f64 = 11.456_439_237_389_6;

fn standardized() -> Vec<f64> {
    (0..8)
        .map(|step| (5. * f64::from(step) - 17.5) / SPREAD)
        .collect()
}

fn times() -> Vec<f64> {
    (0..8).map(|step| 1.7e9 + 5. * f64::from(step)).collect()
}

#[test]
fn large_values_are_normalized_before_they_are_narrowed() {
    let normalized = json!({"normalization": "standardization"});
    let twice = json!([{"op": "resize", "size": [2, 8]}, {"op": "resize", "size": [1, 8]}]);
    let huge: Vec<f64> = times()
        .iter()
        .map(|time| (time - 1.7e9 + 1.) * 1e300)
        .collect();
    let small: Vec<f64> = times().iter().map(|time| time - 1.7e9).collect();
    for task in [
        json!({"kind": "vector"}),
        plain(1),
        json!({"kind": "depth"}),
    ] {
        for (dtype, numbers, keys) in [
            (Dtype::F64, times(), json!({})),
            (Dtype::I64, times(), json!({})),
            (Dtype::U8, small.clone(), json!({"offset": 1.7e9})),
            (Dtype::F64, huge.clone(), json!({})),
        ] {
            let tasks = json!({"x": with(with(task.clone(), keys), normalized.clone())});
            for steps in [json!([]), twice.clone()] {
                let manifest = json!({"tasks": tasks, "transforms": steps});
                let data = stored_as(dtype, &[1, 8], &numbers, manifest);
                assert_values(&data.batch()["x"], &standardized());
            }
        }
    }
}

#[test]
fn large_values_keep_their_precision_in_steps_and_in_a_users_tensors() -> TestResult {
    let mean = 1.7e9 + 17.5;
    let mut task = Task::new(Depth::new("x"));
    let tensor = Tensor::from_vec(times(), (1, 8, 1), &Device::Cpu)?;
    let mask = Tensor::ones((1, 8), candle_core::DType::U8, &Device::Cpu)?;
    let sample = Sample::new("a")
        .with("x", tensor.clone())
        .with("x.valid", mask);
    let step = Step::from(Normalize::new([mean], [SPREAD])).keys(["x"]);
    let by_step = sample.transformed(&Pipeline::new([step])?, &[task.clone()], 0)?;
    assert_values(&by_step["x"], &standardized());

    let statistics = TaskStatistics::from_mean_std([mean], [SPREAD]);
    task.set_normalization(Normalization::Standardization, statistics)?;
    assert_values(&task.standardize(&tensor)?, &standardized());
    Ok(())
}

#[test]
fn a_value_too_large_for_its_dtype_is_masked_or_refused() -> TestResult {
    let data_with = |keys: Value, steps: Value| {
        let manifest = json!({"tasks": {"x": with(plain(1), keys)}, "transforms": steps});
        stored_as(Dtype::F32, &[1, 3], &[1., 7e4, NAN], manifest)
    };
    let halve = json!([{"op": "normalize", "mean": 0, "std": 0.5, "keys": "x"}]);
    for steps in [json!([]), halve] {
        let data = data_with(json!({"dtype": "f16"}), steps.clone());
        assert_says(
            &data.refusal(),
            &["x/0.npy", "too large for float16", "\"mask\"", "bf16"],
        );
        // It is no corruption, and the device does not hide it either.
        let loader = data.open().loader().finish_on_device(true);
        assert!(first_batch(loader).is_err());

        let masked = data_with(json!({"dtype": "f16", "mask": true}), steps);
        assert_values(&masked.batch()["x.valid"], &[1., 0., 0.]);
    }
    let wider = data_with(json!({"dtype": "bf16"}), json!([]));
    assert_values(&wider.batch()["x"], &[1., 70144., NAN]);

    for task in [plain(1), json!({"kind": "vector"})] {
        let data = stored_as(Dtype::F64, &[1, 1], &[1e300], json!({"tasks": {"x": task}}));
        assert_says(
            &data.refusal(),
            &["1e300", "too large for float32", "\"mask\""],
        );
    }
    Ok(())
}
