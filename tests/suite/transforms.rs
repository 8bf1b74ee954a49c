//! Transforms, and what they do to each kind of task.

use std::collections::HashSet;

use candle_multitask::transform::*;
use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::{IGNORED, *};

fn flip() -> Value {
    json!({"op": "random_horizontal_flip", "prob": 1})
}

fn resize(height: usize, width: usize) -> Value {
    json!({"op": "resize", "size": [height, width]})
}

/// A batch of one sample, whose only task `x` has gone through `steps`.
fn after(task: Value, shape: &[usize], values: &[f64], steps: Value) -> Batch {
    let data = Data::new();
    data.put("x/0.npy", shape, values.to_vec());
    data.describe(json!({"tasks": {"x": task}, "transforms": steps}));
    data.batch()
}

fn counting(len: usize) -> Vec<f64> {
    (0..len).map(|number| number as f64).collect()
}

#[test]
fn every_interpolation_matches_opencv() {
    let opencv = expected();
    let source = numbers(&opencv["source"]);
    let cases = opencv["resized"].as_array().unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let step = json!({
            "op": "resize",
            "size": case["size"],
            "interpolation": case["interpolation"],
        });
        let batch = after(plain(1), &[7, 10], &source, json!([step]));
        assert_near(&flat(&batch["x"]), &numbers(&case["values"]), 2e-3);
    }
}

#[test]
fn sizes_follow_the_table() {
    // The image has 4 rows of 6 pixels, which are numbered from 0.
    let check = |step: Value, size: [usize; 2], first_pixel: f64| {
        let batch = after(plain(1), &[4, 6], &counting(24), json!([step]));
        assert_eq!(batch["x"].dims()[1..3], size, "{step}");
        assert_eq!(flat(&batch["x"])[0], first_pixel, "{step}");
    };
    let shorter_side = json!({"op": "resize", "size": 5, "interpolation": "nearest"});
    check(shorter_side, [5, 7], 0.);
    let past_the_edge = json!({"op": "crop", "pos": [4, 1], "size": [2, 9]});
    check(past_the_edge, [2, 2], 10.);
    check(json!({"op": "crop", "pos": [4, 1], "size": 6}), [4, 6], 0.);
    check(json!({"op": "center_crop", "size": [2, 3]}), [2, 3], 7.);
    check(json!({"op": "pad", "size": 5}), [5, 6], 0.);
    let upside_down = json!({"op": "random_vertical_flip", "prob": 1});
    check(upside_down, [4, 6], 18.);
}

#[test]
fn labels_resize_by_their_centres_and_pad_as_ignored() {
    let steps = json!([resize(1, 2), {"op": "pad", "size": [1, 3]}]);
    let batch = after(classes(9), &[1, 6], &counting(6), steps);
    assert_values(&batch["x"], &[1., 4., IGNORED]);
}

#[test]
fn holes_and_padding_do_not_bleed() {
    let depth = json!({"kind": "depth", "invalid": 0});
    let stretched = after(depth, &[1, 2], &[0., 10.], json!([resize(1, 4)]));
    assert_masked(&stretched, "x", &[NAN, NAN, 10., 10.]);

    let steps = json!([{"op": "pad", "size": [1, 2]}, resize(1, 4), {"op": "permute"}]);
    let letterbox = after(json!({"kind": "rgb"}), &[1, 1], &[200.], steps);
    assert_values(&letterbox["x"], &[200., 200., 0., 0.].repeat(3));
}

#[test]
fn vectors_and_cameras_follow_the_image() -> TestResult {
    let data = Data::new();
    let normal = [0.6f32, 0., 0.8];
    data.put("flow/0.npy", [10, 100, 2], [2f32, 1.].repeat(1000));
    data.put("normals/0.npy", [10, 100, 3], normal.repeat(1000));
    data.put("disparity/0.npy", [10, 100], [3f32; 1000]);
    data.describe(json!({
        "tasks": {
            "camera": {"kind": "intrinsics", "value": [[50, 1, 30], [0, 60, 4], [0, 0, 1]]},
            "pose": {"kind": "vector", "value": [[1, 2], [3, 4]]},
            "flow": {"kind": "flow"},
            "normals": {"kind": "normals"},
            "world": {"kind": "normals", "frame": "world", "files": "normals/{id}.npy"},
            "disparity": {"kind": "disparity"},
        },
        "transforms": [resize(10, 200), flip(), {"op": "crop", "pos": [8, 1], "size": 1}],
    }));
    let reader = data.open();
    let sample = reader.get(0)?;
    assert_values(&sample["flow"], &[-4., 1.]);
    assert_values(&sample["normals"], &[-0.6, 0., 0.8]);
    assert_values(&sample["world"], &[0.6, 0., 0.8]);
    assert_values(&sample["disparity"], &[6.]);
    assert_values(&sample["pose"], &[1., 2., 3., 4.]);

    // The resize takes cx to (30 + ½) · 2 − ½ = 60.5, the flip to 199 − 60.5, and the crop 8 lower.
    let camera = [100., -2., 130.5, 0., 60., 3., 0., 0., 1.];
    assert_values(&sample["camera"], &camera);
    let without_images = reader.with_tasks(["camera"])?.get(0)?;
    assert_values(&without_images["camera"], &camera);
    Ok(())
}

#[test]
fn a_zoom_can_bring_depth_closer() {
    let zoom = json!([{"op": "random_resize", "scale": [2, 2], "scale_depth": true}]);
    let batch = after(json!({"kind": "depth"}), &[1, 1], &[6.], zoom);
    assert_values(&batch["x"], &[3.; 4]);
}

#[test]
fn normalize_counts_channels_as_they_are_at_its_step() {
    let normalize = json!({"op": "normalize", "mean": [1, 2, 3], "std": 2});
    let bgr = json!({"op": "permute", "bgr": true});
    let rgb = json!({"kind": "rgb", "normalization": "min_max"});
    let check = |task: &Value, steps: Value, expected: [f64; 3]| {
        let batch = after(task.clone(), &[1, 1, 3], &[11., 22., 33.], steps);
        assert_values(&batch["x"], &expected);
    };
    check(&rgb, json!([normalize, bgr]), [15., 10., 5.]);
    check(&rgb, json!([bgr, normalize]), [16., 10., 4.]);
    check(&plain(3), json!([normalize, bgr]), [11., 22., 33.]);
}

/// One row of colours after a `color_jitter` step with these keys.
fn jittered(colors: &[f64], keys: Value) -> Vec<f64> {
    let step = with(json!({"op": "color_jitter"}), keys);
    let shape = [1, colors.len() / 3, 3];
    flat(&after(json!({"kind": "rgb"}), &shape, colors, json!([step]))["x"])
}

#[test]
fn colour_jitter_has_torchvisions_formulas() {
    let python = expected();
    let turned = jittered(&numbers(&python["colors"]), json!({"hue": [-0.3, -0.3]}));
    assert_near(&turned, &numbers(&python["turned"]), 1e-3);

    let brighter = |colors| jittered(colors, json!({"brightness": [1.5, 1.5]}));
    assert_near(&brighter(&[200., 100., 0.]), &[255., 150., 0.], 1e-4);
    assert_near(&brighter(&[0.8, 0.4, 0.]), &[1., 0.6, 0.], 1e-6);

    // The grey of (200, 100, 0) is 118.5.
    let paler = jittered(&[200., 100., 0.], json!({"saturation": [0.5, 0.5]}));
    assert_near(&paler, &[159.25, 109.25, 59.25], 1e-4);

    let grey_and_black = [200., 200., 200., 0., 0., 0.];
    let flatter = jittered(&grey_and_black, json!({"contrast": [0.5, 0.5]}));
    assert_near(&flatter, &[150., 150., 150., 50., 50., 50.], 1e-4);
}

#[test]
fn draws_are_shared_by_tasks_fresh_per_sample_and_repeatable() -> TestResult {
    let data = Data::new();
    for id in 0..200 {
        data.put(&format!("x/{id}.npy"), [4, 4], 0..16u8);
    }
    let with_crop = |keys| {
        let crop = with(json!({"op": "random_crop", "size": 3}), keys);
        data.describe(json!({
            "tasks": {"x": plain(1), "y": with(classes(16), json!({"files": "x/{id}.npy"}))},
            "transforms": [crop, {"op": "random_horizontal_flip"}],
        }))
    };
    let reader = with_crop(json!({})).open();
    let labels = flat(&reader.batch(0..200, 1)?["y"]);
    assert_eq!(flat(&reader.batch(0..200, 1)?["x"]), labels);

    // There are four places to crop, each flipped or not.
    let crops: Vec<&[f64]> = labels.chunks(9).collect();
    let distinct: HashSet<_> = crops.iter().map(|crop| format!("{crop:?}")).collect();
    assert_eq!(distinct.len(), 8);
    assert_eq!(flat(&reader.batch([17], 1)?["y"]), crops[17]);
    assert_ne!(flat(&reader.batch(0..200, 2)?["y"]), labels);

    let unpaired = with_crop(json!({"paired": false})).batch();
    assert_ne!(flat(&unpaired["x"]), flat(&unpaired["y"]));
    let error = with_crop(json!({"keys": ["x"]})).refusal();
    assert_says(&error, &["step 2", "task \"y\"", "4×4, but \"x\" is 3×3"]);
    Ok(())
}

#[test]
fn tasks_of_different_sizes_need_a_resize_first_and_a_small_image_a_pad() {
    let data = Data::new();
    data.put("wide/0.npy", [8, 8], [0u8; 64]);
    data.put("tiny/0.npy", [4, 4], [0u8; 16]);
    let tasks = json!({"wide": classes(1), "tiny": classes(1)});
    let with_steps = |steps| data.describe(json!({"tasks": tasks, "transforms": steps}));
    let crop = json!({"op": "random_crop", "size": 6});

    assert_says(&with_steps(json!([crop])).refusal(), &["tiny", "resize"]);
    let batch = with_steps(json!([resize(6, 7), crop])).batch();
    assert_eq!(batch["tiny"].dims(), [1, 6, 6]);

    let too_small = with_steps(json!([resize(5, 7), crop])).refusal();
    assert_eq!(too_small.sample(), Some("0"));
    assert_says(&too_small, &["`pad`"]);
    let too_large = with_steps(json!([resize(1 << 19, 1 << 19)])).refusal();
    assert_eq!(too_large.kind(), ErrorKind::Limit);
}

struct RunningSum;

impl Transform for RunningSum {
    fn name(&self) -> &str {
        "running_sum"
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        canvas.map(|values| {
            let mut sums = values.to_f32()?;
            for index in 1..sums.len() {
                sums[index] += sums[index - 1];
            }
            Values::new(sums, values.shape())
        })
    }
}

#[test]
fn a_users_step_sees_all_that_came_before_it() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 3], [3u8, 5, 7]);
    data.describe(json!({
        "tasks": {"x": plain(1)},
        "transforms": [
            flip(),
            {"op": "normalize", "mean": 1, "std": 2, "keys": "x"},
            {"op": "running_sum"},
            flip(),
        ],
    }));
    let registry = Registry::new().step("running_sum", |_| Ok(RunningSum));
    let reader = data.builder().registry(registry).build()?;
    assert_values(&all(&reader)["x"], &[6., 5., 3.]);
    Ok(())
}

/// Keeps the even ones of four columns.
struct EvenColumns {
    declared_width: usize,
}

impl Transform for EvenColumns {
    fn name(&self) -> &str {
        "even_columns"
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        canvas.map_to([1, self.declared_width], |values| {
            Values::new(values.to_f32()?.into_iter().step_by(2).collect(), [1, 2])
        })
    }
}

#[test]
fn a_users_step_may_change_the_size_to_what_it_declares() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 4], [3u8, 5, 7, 9]);
    data.describe(json!({"tasks": {"x": plain(1)}}));
    let sample_with = |declared_width| {
        data.builder()
            .transform(EvenColumns { declared_width })
            .transform(RandomFlip::horizontal().probability(1.0))
            .build()?
            .get(0)
    };
    assert_values(&sample_with(2)?["x"], &[7., 3.]);
    assert_says(&sample_with(3).unwrap_err(), &["even_columns", "map_to"]);
    Ok(())
}

/// Pipelines that move pixels in every way. Only the last has a cubic resize.
fn geometric_pipelines() -> [Vec<Step>; 5] {
    let mirror = RandomFlip::horizontal().probability(1.0);
    let upside_down = RandomFlip::vertical().probability(1.0);
    let cubic = Resize::new(150).interpolation(Interpolation::Cubic);
    let area = Resize::new([110, 120]).interpolation(Interpolation::Area);
    [
        vec![],
        vec![mirror.clone().into(), CenterCrop::new([90, 140]).into()],
        vec![
            Resize::new([100, 230]).into(),
            upside_down.clone().into(),
            RandomCrop::new([90, 200]).into(),
        ],
        vec![
            Crop::new([11, 7], [100, 140]).into(),
            mirror.into(),
            RandomResize::new([1.2, 1.5]).scale_depth(true).into(),
            upside_down.into(),
        ],
        vec![Pad::new([130, 170]).into(), cubic.into(), area.into()],
    ]
}

/// How much `rgb` differs from `next` where `flow` leads, once its components are multiplied by
/// `factors`.
fn mean_warp_error(pair: &Sample, factors: [f64; 2]) -> f64 {
    /// A pixel that is hidden in the next frame counts for no more than this.
    const LARGEST_ERROR: f64 = 30.0;
    let (height, width, _) = pair["rgb"].dims3().unwrap();
    let [rgb, next, flow] = ["rgb", "next", "flow"].map(|key| flat(&pair[key]));
    let mut errors = Vec::new();
    for pixel in 0..height * width {
        let x = ((pixel % width) as f64 + factors[0] * flow[2 * pixel]).round();
        let y = ((pixel / width) as f64 + factors[1] * flow[2 * pixel + 1]).round();
        if (0.0..width as f64).contains(&x) && (0.0..height as f64).contains(&y) {
            let target = y as usize * width + x as usize;
            let difference = |channel| rgb[3 * pixel + channel] - next[3 * target + channel];
            let error: f64 = (0..3).map(difference).map(f64::abs).sum();
            errors.push(error.min(LARGEST_ERROR));
        }
    }
    errors.iter().sum::<f64>() / errors.len() as f64
}

#[test]
fn after_any_geometry_flow_still_warps_a_frame_onto_the_next() -> TestResult {
    let reader = scene().build()?;
    let frame = reader.get_raw(2)?;
    let pair = Sample::new("pair")
        .with("rgb", frame["rgb"].clone())
        .with("next", reader.get_raw(3)?["rgb"].clone())
        .with("flow", frame["flow"].clone());
    let tasks = [
        Rgb::new("rgb").into(),
        Rgb::new("next").into(),
        Task::new(Flow::new("flow")).with_holes(Holes::Nan),
    ];
    for steps in geometric_pipelines() {
        let pair = pair.transformed(&Pipeline::new(steps.clone())?, &tasks, 5)?;
        let error = mean_warp_error(&pair, [1., 1.]);
        // The flow as delivered fits better than with either component turned, stretched or shrunk.
        let wrong_x = [-1., 0.8, 1.25].map(|factor| [factor, 1.]);
        let wrong_y = [-1., 0.6, 1.5].map(|factor| [1., factor]);
        for factors in wrong_x.into_iter().chain(wrong_y) {
            let wrong = mean_warp_error(&pair, factors);
            assert!(error < wrong, "{steps:?}: {factors:?}");
        }
        assert!(error < 0.55 * mean_warp_error(&pair, [0., 0.]), "{steps:?}");
    }
    Ok(())
}

/// The median angle in degrees between a sample's normals and those of its depth and intrinsics.
fn median_normal_error(sample: &Sample) -> Result<f64> {
    let depth = Array::from_tensor(&sample["depth"])?;
    let camera = Array::from_tensor(&sample["intrinsics"])?;
    let task = NormalsFromDepth::new("n", "depth", "intrinsics");
    let derived = task.derive(&[depth.into(), camera.into()])?.to_f32()?;
    let delivered = flat(&sample["normals"]);

    let mut angles = Vec::new();
    for (derived, delivered) in derived.chunks(3).zip(delivered.chunks(3)) {
        let product = |axis: usize| f64::from(derived[axis]) * delivered[axis];
        let cosine: f64 = (0..3).map(product).sum();
        if !cosine.is_nan() {
            angles.push(cosine.clamp(-1.0, 1.0).acos().to_degrees());
        }
    }
    assert!(angles.len() > 3000, "too few pixels have normals");
    angles.sort_by(f64::total_cmp);
    Ok(angles[angles.len() / 2])
}

#[test]
fn after_any_geometry_normals_still_agree_with_depth_and_intrinsics() -> TestResult {
    // OpenCV's cubic does not keep a ramp straight, and differences of depth magnify that.
    let tolerances = [1.0, 1.0, 1.0, 1.0, 4.0];
    // A pose cannot follow `scale_depth`, so a number takes its place.
    let pose = Task::new(Vector::new("pose")).with_value(Array::new(vec![0f32], [1])?);
    for (steps, tolerance) in geometric_pipelines().into_iter().zip(tolerances) {
        let builder = scene()
            .task(pose.clone())
            .normalization(Normalization::None);
        let sample = builder.transforms(steps.clone()).build()?.get(4)?;
        let degrees = median_normal_error(&sample)?;
        assert!(degrees < tolerance, "{degrees}° after {steps:?}");
    }
    Ok(())
}
