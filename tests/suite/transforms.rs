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

/// One task of one sample after some steps.
fn after(task: Value, shape: &[usize], values: &[f64], steps: Value) -> Batch {
    let data = Data::new();
    data.put("x/0.npy", shape, values.to_vec());
    data.describe(json!({"tasks": {"x": task}, "transforms": steps}))
        .batch()
}

fn counting(len: usize) -> Vec<f64> {
    (0..len).map(|at| at as f64).collect()
}

#[test]
fn every_interpolation_matches_opencv() {
    let expected = expected();
    for case in expected["resized"].as_array().unwrap() {
        let step =
            json!([{"op": "resize", "size": case["size"], "interpolation": case["interpolation"]}]);
        assert_near(
            &flat(&after(plain(1), &[7, 10], &numbers(&expected["source"]), step)["x"]),
            &numbers(&case["values"]),
            2e-3,
        );
    }
}

#[test]
fn sizes_follow_the_table() {
    for (step, size, first) in [
        (
            json!({"op": "resize", "size": 5, "interpolation": "nearest"}),
            [5, 7],
            0.,
        ),
        (
            json!({"op": "crop", "pos": [4, 1], "size": [2, 9]}),
            [2, 2],
            10.,
        ),
        (json!({"op": "crop", "pos": [4, 1], "size": 6}), [4, 6], 0.),
        (json!({"op": "center_crop", "size": [2, 3]}), [2, 3], 7.),
        (json!({"op": "pad", "size": 5}), [5, 6], 0.),
        (
            json!({"op": "random_vertical_flip", "prob": 1}),
            [4, 6],
            18.,
        ),
    ] {
        let batch = after(plain(1), &[4, 6], &counting(24), json!([step]));
        assert_eq!(
            (&batch["x"].dims()[1..3], flat(&batch["x"])[0]),
            (&size[..], first),
            "{step}"
        );
    }
}

#[test]
fn labels_resize_by_their_centres_and_pad_as_ignored() {
    assert_values(
        &after(
            classes(9),
            &[1, 6],
            &counting(6),
            json!([resize(1, 2), {"op": "pad", "size": [1, 3]}]),
        )["x"],
        &[1., 4., IGNORED],
    );
}

#[test]
fn holes_and_padding_do_not_bleed() {
    assert_values(
        &after(
            json!({"kind": "depth", "invalid": 0}),
            &[1, 2],
            &[0., 10.],
            json!([resize(1, 4)]),
        )["x"],
        &[NAN, NAN, 10., 10.],
    );
    let letterbox = after(
        json!({"kind": "rgb"}),
        &[1, 1],
        &[200.],
        json!([{"op": "pad", "size": [1, 2]}, resize(1, 4), {"op": "permute"}]),
    );
    assert_values(&letterbox["x"], &[200., 200., 0., 0.].repeat(3));
}

#[test]
fn vectors_and_cameras_follow_the_image() {
    let data = Data::new();
    data.put("flow/0.npy", [10, 100, 2], [2f32, 1.].repeat(1000));
    data.put(
        "normals/0.npy",
        [10, 100, 3],
        [0.6f32, 0., 0.8].repeat(1000),
    );
    data.put("disparity/0.npy", [10, 100], [3f32; 1000]);
    let tasks = json!({
        "camera": {"kind": "intrinsics", "value": [[50, 1, 30], [0, 60, 4], [0, 0, 1]]},
        "pose": {"kind": "vector", "value": [[1, 2], [3, 4]]},
        "flow": {"kind": "flow"},
        "normals": {"kind": "normals"},
        "world": {"kind": "normals", "frame": "world", "files": "normals/{id}.npy"},
        "disparity": {"kind": "disparity"},
    });
    let reader = data
        .describe(
            json!({"tasks": tasks, "transforms": [resize(10, 200), flip(), {"op": "crop", "pos": [8, 1], "size": 1}]}),
        )
        .open();
    let sample = reader.get(0).unwrap();
    assert_values(&sample["flow"], &[-4., 1.]);
    assert_values(&sample["normals"], &[-0.6, 0., 0.8]);
    assert_values(&sample["world"], &[0.6, 0., 0.8]);
    assert_values(&sample["disparity"], &[6.]);
    assert_values(&sample["pose"], &[1., 2., 3., 4.]);
    // cx: (30 + ½) · 2 − ½ = 60.5, then 199 − 60.5, then − 8.
    let camera = [100., -2., 130.5, 0., 60., 3., 0., 0., 1.];
    assert_values(&sample["camera"], &camera);
    assert_values(
        &reader.with_tasks(["camera"]).unwrap().get(0).unwrap()["camera"],
        &camera,
    );
}

#[test]
fn a_zoom_can_bring_depth_closer() {
    let batch = after(
        json!({"kind": "depth"}),
        &[1, 1],
        &[6.],
        json!([{"op": "random_resize", "scale": [2, 2], "scale_depth": true}]),
    );
    assert_values(&batch["x"], &[3.; 4]);
}

#[test]
fn normalize_counts_channels_as_they_are_at_its_step() {
    let (normalize, bgr) = (
        json!({"op": "normalize", "mean": [1, 2, 3], "std": 2}),
        json!({"op": "permute", "bgr": true}),
    );
    let rgb = json!({"kind": "rgb", "normalization": "min_max"});
    assert_values(
        &after(
            rgb.clone(),
            &[1, 1, 3],
            &[11., 22., 33.],
            json!([normalize, bgr]),
        )["x"],
        &[15., 10., 5.],
    );
    assert_values(
        &after(rgb, &[1, 1, 3], &[11., 22., 33.], json!([bgr, normalize]))["x"],
        &[16., 10., 4.],
    );
    assert_values(
        &after(
            plain(3),
            &[1, 1, 3],
            &[11., 22., 33.],
            json!([normalize, bgr]),
        )["x"],
        &[11., 22., 33.],
    );
}

#[test]
fn colour_jitter_has_torchvisions_formulas() {
    let jitter = |values: &[f64], keys| {
        flat(
            &after(
                json!({"kind": "rgb"}),
                &[1, values.len() / 3, 3],
                values,
                json!([with(json!({"op": "color_jitter"}), keys)]),
            )["x"],
        )
    };
    let expected = expected();
    assert_near(
        &jitter(&numbers(&expected["colors"]), json!({"hue": [-0.3, -0.3]})),
        &numbers(&expected["turned"]),
        1e-3,
    );
    assert_near(
        &jitter(&[200., 100., 0.], json!({"brightness": [1.5, 1.5]})),
        &[255., 150., 0.],
        1e-4,
    );
    assert_near(
        &jitter(&[0.8, 0.4, 0.], json!({"brightness": [1.5, 1.5]})),
        &[1., 0.6, 0.],
        1e-6,
    );
    // The grey of (200, 100, 0) is 118.5.
    assert_near(
        &jitter(&[200., 100., 0.], json!({"saturation": [0.5, 0.5]})),
        &[159.25, 109.25, 59.25],
        1e-4,
    );
    assert_near(
        &jitter(
            &[200., 200., 200., 0., 0., 0.],
            json!({"contrast": [0.5, 0.5]}),
        ),
        &[150., 150., 150., 50., 50., 50.],
        1e-4,
    );
}

#[test]
fn draws_are_shared_by_tasks_fresh_per_sample_and_repeatable() {
    let data = Data::new();
    (0..200).for_each(|id| data.put(&format!("x/{id}.npy"), [4, 4], 0..16u8));
    let tasks = json!({"x": plain(1), "y": with(classes(16), json!({"files": "x/{id}.npy"}))});
    let with_crop = |keys| {
        data.describe(json!({"tasks": tasks, "transforms": [with(json!({"op": "random_crop", "size": 3}), keys), {"op": "random_horizontal_flip"}]}))
    };
    let reader = with_crop(json!({})).open();
    let labels = flat(&reader.batch(0..200, 1).unwrap()["y"]);
    assert_eq!(flat(&reader.batch(0..200, 1).unwrap()["x"]), labels);
    assert_eq!(
        labels
            .chunks(9)
            .map(|crop| format!("{crop:?}"))
            .collect::<HashSet<_>>()
            .len(),
        8
    );
    assert_eq!(
        flat(&reader.batch([17], 1).unwrap()["y"]),
        labels[17 * 9..18 * 9]
    );
    assert_ne!(flat(&reader.batch(0..200, 2).unwrap()["y"]), labels);
    let unpaired = with_crop(json!({"paired": false})).batch();
    assert_ne!(flat(&unpaired["x"]), flat(&unpaired["y"]));
    assert_says(
        &with_crop(json!({"keys": ["x"]})).refusal(),
        &["step 2", "task \"y\"", "4×4, but \"x\" is 3×3"],
    );
}

#[test]
fn tasks_of_different_sizes_need_a_resize_first_and_a_small_image_a_pad() {
    let data = Data::new();
    data.put("wide/0.npy", [8, 8], [0u8; 64]);
    data.put("tiny/0.npy", [4, 4], [0u8; 16]);
    let (crop, describe) = (json!({"op": "random_crop", "size": 6}), |steps| {
        data.describe(
            json!({"tasks": {"wide": classes(1), "tiny": classes(1)}, "transforms": steps}),
        )
    });
    assert_says(&describe(json!([crop])).refusal(), &["tiny", "resize"]);
    assert_eq!(
        describe(json!([resize(6, 7), crop])).batch()["tiny"].dims(),
        [1, 6, 6]
    );
    let error = describe(json!([resize(5, 7), crop])).refusal();
    assert_eq!(error.sample(), Some("0"));
    assert_says(&error, &["`pad`"]);
    assert_eq!(
        describe(json!([resize(1 << 19, 1 << 19)])).refusal().kind(),
        ErrorKind::Limit
    );
}

struct RunningSum;

impl Transform for RunningSum {
    fn name(&self) -> &str {
        "running_sum"
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        canvas.map(|values| {
            let mut sums = values.to_f32()?;
            (1..sums.len()).for_each(|at| sums[at] += sums[at - 1]);
            Values::new(sums, values.shape())
        })
    }
}

#[test]
fn a_users_step_sees_all_that_came_before_it() {
    let data = Data::new();
    data.put("x/0.npy", [1, 3], [3u8, 5, 7]);
    let steps = json!([flip(), {"op": "normalize", "mean": 1, "std": 2, "keys": "x"}, {"op": "running_sum"}, flip()]);
    data.describe(json!({"tasks": {"x": plain(1)}, "transforms": steps}));
    let reader = data
        .builder()
        .registry(Registry::new().step("running_sum", |_| Ok(RunningSum)))
        .build()
        .unwrap();
    assert_values(&all(&reader)["x"], &[6., 5., 3.]);
}

/// Keeps the even columns, and declares this width for them.
struct EvenColumns(usize);

impl Transform for EvenColumns {
    fn name(&self) -> &str {
        "even_columns"
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        canvas.map_to([1, self.0], |values| {
            Values::new(values.to_f32()?.into_iter().step_by(2).collect(), [1, 2])
        })
    }
}

#[test]
fn a_users_step_may_change_the_size_to_what_it_declares() {
    let data = Data::new();
    data.put("x/0.npy", [1, 4], [3u8, 5, 7, 9]);
    data.describe(json!({"tasks": {"x": plain(1)}}));
    let get = |width| {
        let flip = RandomFlip::horizontal().probability(1.0);
        data.builder()
            .transform(EvenColumns(width))
            .transform(flip)
            .build()
            .unwrap()
            .get(0)
    };
    assert_values(&get(2).unwrap()["x"], &[7., 3.]);
    assert_says(&get(3).unwrap_err(), &["even_columns", "map_to"]);
}

fn geometric_pipelines() -> Vec<Vec<Step>> {
    let (across, down) = (
        RandomFlip::horizontal().probability(1.0),
        RandomFlip::vertical().probability(1.0),
    );
    vec![
        vec![],
        vec![across.clone().into(), CenterCrop::new([90, 140]).into()],
        vec![
            Resize::new([100, 230]).into(),
            down.clone().into(),
            RandomCrop::new([90, 200]).into(),
        ],
        vec![
            Crop::new([11, 7], [100, 140]).into(),
            across.into(),
            RandomResize::new([1.2, 1.5]).scale_depth(true).into(),
            down.into(),
        ],
        vec![
            Pad::new([130, 170]).into(),
            Resize::new(150).interpolation(Interpolation::Cubic).into(),
            Resize::new([110, 120])
                .interpolation(Interpolation::Area)
                .into(),
        ],
    ]
}

fn median(mut values: Vec<f64>) -> f64 {
    assert!(values.len() > 3000);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

#[test]
fn after_any_geometry_flow_still_warps_a_frame_onto_the_next() {
    let reader = scene().build().unwrap();
    let (frame, next) = (reader.get_raw(2).unwrap(), reader.get_raw(3).unwrap());
    let pair = Sample::new("pair")
        .with("rgb", frame["rgb"].clone())
        .with("next", next["rgb"].clone())
        .with("flow", frame["flow"].clone());
    for steps in geometric_pipelines() {
        let tasks = [
            Rgb::new("rgb").into(),
            Rgb::new("next").into(),
            Flow::new("flow").into(),
        ];
        let pair = pair
            .transformed(&Pipeline::new(steps.clone()).unwrap(), &tasks, 5)
            .unwrap();
        let ((height, width, _), [rgb, next, flow]) = (
            pair["rgb"].dims3().unwrap(),
            ["rgb", "next", "flow"].map(|key| flat(&pair[key])),
        );
        let mean_error = |[u, v]: [f64; 2]| {
            let error = |at: usize| {
                let (x, y) = (
                    ((at % width) as f64 + u * flow[2 * at]).round(),
                    ((at / width) as f64 + v * flow[2 * at + 1]).round(),
                );
                let there = ((0.0..width as f64).contains(&x) && (0.0..height as f64).contains(&y))
                    .then_some(y * width as f64 + x)? as usize;
                Some(
                    (0..3)
                        .map(|channel| (rgb[3 * at + channel] - next[3 * there + channel]).abs())
                        .sum::<f64>()
                        .min(30.0),
                )
            };
            let errors: Vec<f64> = (0..height * width).filter_map(error).collect();
            errors.iter().sum::<f64>() / errors.len() as f64
        };
        // The flow as delivered fits better than with either component turned, stretched or shrunk.
        for wrong in [
            [-1., 1.],
            [1., -1.],
            [0.8, 1.],
            [1.25, 1.],
            [1., 0.6],
            [1., 1.5],
        ] {
            assert!(
                mean_error([1., 1.]) < mean_error(wrong),
                "{steps:?}: {wrong:?}"
            );
        }
        assert!(
            mean_error([1., 1.]) < 0.55 * mean_error([0., 0.]),
            "{steps:?}"
        );
    }
}

#[test]
fn after_any_geometry_normals_still_agree_with_depth_and_intrinsics() {
    for (steps, tolerance) in geometric_pipelines()
        .into_iter()
        .zip([1.0, 1.0, 1.0, 1.0, 4.0])
    {
        let sample = scene()
            .normalization(Normalization::None)
            .transforms(steps.clone())
            .build()
            .unwrap()
            .get(4)
            .unwrap();
        let (depth, camera) = (
            Array::from_tensor(&sample["depth"]).unwrap(),
            Array::from_tensor(&sample["intrinsics"]).unwrap(),
        );
        let derived = NormalsFromDepth::new("n", "depth", "intrinsics")
            .derive(&[depth.into(), camera.into()])
            .unwrap()
            .to_f32()
            .unwrap();
        let degrees = |(a, b): (&[f32], &[f64])| {
            a.iter()
                .zip(b)
                .map(|(&a, b)| f64::from(a) * b)
                .sum::<f64>()
                .clamp(-1.0, 1.0)
                .acos()
                .to_degrees()
        };
        let angles = derived
            .chunks(3)
            .zip(flat(&sample["normals"]).chunks(3))
            .map(degrees)
            .filter(|angle| angle.is_finite())
            .collect();
        // OpenCV's cubic does not keep a ramp straight, and differences of depth magnify that.
        assert!(median(angles) < tolerance, "{steps:?}");
    }
}
