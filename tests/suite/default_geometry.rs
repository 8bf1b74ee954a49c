//! Steps keep stereo pairs, views, normals and flow true, or are refused.

use candle_multitask::transform::{Canvas, Random, RandomFlip, Step, Transform};
use candle_multitask::{MultiTaskReader, Result};
use serde_json::{Value, json};

use crate::common::*;

fn across() -> Value {
    json!({"op": "random_horizontal_flip", "prob": 1})
}

fn down() -> Value {
    json!({"op": "random_vertical_flip", "prob": 1})
}

fn half_turn() -> Value {
    json!({"op": "random_rotate90", "turns": [2]})
}

fn rgb(keys: Value) -> Value {
    with(json!({"kind": "rgb"}), keys)
}

/// Saves an image whose pixels are all alike.
fn fill(data: &Data, name: &str, [height, width]: [usize; 2], pixel: &[f32]) {
    let shape = [height, width, pixel.len()];
    data.put(&format!("{name}.npy"), shape, pixel.repeat(height * width));
}

fn with_step<'a>(data: &'a Data, tasks: &Value, step: Value) -> &'a Data {
    data.describe(json!({"tasks": tasks, "transforms": [step]}))
}

/// The photos `left` and `right`, and a disparity of 1, 2 and 3 in each of two rows.
fn stereo(right: Value) -> (Data, Value) {
    let data = Data::new();
    fill(&data, "left/0", [2, 3], &[1.0; 3]);
    fill(&data, "right/0", [2, 3], &[2.0; 3]);
    data.put("disparity/0.npy", [2, 3], [1f32, 2., 3., 1., 2., 3.]);
    let disparity = json!({"kind": "disparity"});
    let tasks = json!({"left": rgb(json!({})), "right": rgb(right), "disparity": disparity});
    (data, tasks)
}

#[test]
fn disparity_is_not_mirrored_beside_a_second_image() {
    // A rare flip is refused before it is ever drawn, and so is one among several choices.
    let rare = with(across(), json!({"prob": 1e-9}));
    let nested = json!({"op": "one_of", "weights": [1, 1e-9], "steps": [down(), across()]});
    for right in [json!({"view": "right"}), json!({})] {
        let (data, tasks) = stereo(right);
        for step in [across(), half_turn(), rare.clone(), nested.clone()] {
            let refusal = with_step(&data, &tasks, step).refusal();
            assert_says(&refusal, &["step 1", "disparity", "\"right\"", "deliver"]);
        }
        let batch = with_step(&data, &tasks, down()).batch();
        assert_values(&batch["disparity"], &[1., 2., 3., 1., 2., 3.]);
    }
}

#[test]
fn disparity_is_mirrored_beside_one_photo_and_its_copies() -> TestResult {
    let mirrored = [3., 2., 1., 3., 2., 1.];
    for right in [json!({"deliver": false}), json!({"files": "left/{id}.npy"})] {
        let (data, tasks) = stereo(right);
        let batch = with_step(&data, &tasks, across()).batch();
        assert_values(&batch["disparity"], &mirrored);
    }
    let (data, tasks) = stereo(json!({"view": "right"}));
    let reader = with_step(&data, &tasks, across()).open();
    let sample = reader.with_tasks(["left", "disparity"])?.get(0)?;
    assert_values(&sample["disparity"], &mirrored);
    Ok(())
}

/// A user's step that says nothing about itself.
struct Own(fn(&mut Canvas<'_>) -> Result<()>);

impl Transform for Own {
    fn name(&self) -> &str {
        "own"
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        self.0(canvas)
    }
}

fn with_own_step(data: &Data, tasks: &Value, step: Own) -> Result<MultiTaskReader> {
    data.describe(json!({"tasks": tasks}));
    data.builder().transform(step).build()
}

#[test]
fn a_users_flip_is_refused_like_ours() -> TestResult {
    let turn = |canvas: &mut Canvas<'_>| {
        canvas.flip_horizontally();
        canvas.flip_vertically();
        Ok(())
    };
    let (data, tasks) = stereo(json!({}));
    let refusal = with_own_step(&data, &tasks, Own(turn))?.get(0).unwrap_err();
    assert_says(&refusal, &["own", "disparity", "\"right\""]);

    let tasks = json!({"left": {"kind": "normals"}});
    let refusal = with_own_step(&data, &tasks, Own(turn))?.get(0).unwrap_err();
    assert_says(&refusal, &["own", "axes"]);
    Ok(())
}

/// Two views of one scene, in which each pixel holds its centre's share of the width.
fn large_and_small() -> (Data, Value) {
    let data = Data::new();
    for (name, side) in [("large", 8), ("small", 4)] {
        let share = |pixel: usize| ((pixel % side) as f32 + 0.5) / side as f32;
        let shares = (0..side * side).map(share);
        data.put(&format!("{name}/0.npy"), [side, side], shares);
    }
    let small = with(plain(1), json!({"view": "small"}));
    (data, json!({"large": plain(1), "small": small}))
}

#[test]
fn views_of_two_sizes_share_no_crop() -> TestResult {
    let (data, tasks) = large_and_small();
    let pipelines = [
        json!([{"op": "crop", "pos": [0, 0], "size": 4}]),
        json!([{"op": "center_crop", "size": 2}]),
        json!([{"op": "random_crop", "size": 2}]),
        json!([{"op": "random_resized_crop", "size": 2}]),
        json!([{"op": "pad", "size": 8}, {"op": "random_crop", "size": 2}]),
    ];
    for steps in pipelines {
        data.describe(json!({"tasks": tasks, "transforms": steps}));
        let parts = ["large", "small", "two views", "`resize`", "per_frame"];
        assert_says(&data.refusal(), &parts);
    }
    let reader = with_own_step(&data, &tasks, Own(|canvas| canvas.crop([0, 0], [2, 2])))?;
    assert_says(&reader.get(0).unwrap_err(), &["own", "two views"]);
    Ok(())
}

#[test]
fn views_of_two_sizes_are_cropped_after_a_resize_or_each_on_its_own() {
    let (data, tasks) = large_and_small();
    let crop = json!({"op": "center_crop", "size": [1, 2]});
    let steps = json!([{"op": "resize", "size": [4, 4]}, crop]);
    let batch = data
        .describe(json!({"tasks": tasks, "transforms": steps}))
        .batch();
    assert_values(&batch["large"], &[0.375, 0.625]);
    assert_values(&batch["small"], &[0.375, 0.625]);

    let batch = with_step(&data, &tasks, with(crop, json!({"per_frame": true}))).batch();
    assert_values(&batch["large"], &[0.4375, 0.5625]);
    assert_values(&batch["small"], &[0.375, 0.625]);
}

#[test]
fn two_cameras_need_two_views_if_the_images_differ_in_size() {
    let (data, mut tasks) = large_and_small();
    let camera = json!({"kind": "intrinsics", "value": [[8, 0, 1], [0, 8, 1], [0, 0, 1]]});
    tasks["small"] = plain(1);
    tasks["first"] = camera.clone();
    tasks["second"] = camera;
    let resize = json!({"op": "resize", "size": [4, 4]});
    let refusal = with_step(&data, &tasks, resize.clone()).refusal();
    assert_says(&refusal, &["first", "second", "\"view\""]);

    tasks["small"]["view"] = json!("small");
    tasks["second"]["view"] = json!("small");
    let batch = with_step(&data, &tasks, resize).batch();
    assert_eq!(
        [flat(&batch["first"])[0], flat(&batch["second"])[0]],
        [4., 8.]
    );
}

#[test]
fn normals_are_turned_upside_down_only_if_their_axes_are_known() {
    let data = Data::new();
    fill(&data, "normals/0", [1, 1], &[0.6, 0.0, 0.8]);
    let tasks = |keys| json!({"normals": with(json!({"kind": "normals"}), keys)});
    for step in [down(), half_turn(), with(down(), json!({"prob": 1e-9}))] {
        let refusal = with_step(&data, &tasks(json!({})), step).refusal();
        assert_says(&refusal, &["normals", "step 1", "\"axes\""]);
    }
    // With `rfu`, the stored 0.8 points up, which is −y.
    let cases = [
        (json!({"axes": "rfu"}), down(), [0.6, 0.8, 0.0]),
        (json!({"axes": "rfu"}), half_turn(), [-0.6, 0.8, 0.0]),
        (json!({"frame": "world"}), down(), [0.6, 0.0, 0.8]),
        (json!({}), across(), [-0.6, 0.0, 0.8]),
        (json!({}), with(down(), json!({"prob": 0})), [0.6, 0.0, 0.8]),
    ];
    for (keys, step, expected) in cases {
        let batch = with_step(&data, &tasks(keys), step).batch();
        assert_values(&batch["normals"], &expected);
    }
}

#[test]
fn normals_in_a_picture_need_an_offset() {
    let data = Data::new();
    data.png("normals/0.png", [1, 1, 3], &[0, 51, 255]);
    let normals = json!({"kind": "normals"});
    data.describe(json!({"tasks": {"normals": normals}}));
    let parts = ["0.png", "\"scale\": 0.00784313725490196", "\"offset\": -1"];
    assert_says(&data.refusal(), &parts);

    let normals = with(normals, json!({"scale": 0.00784313725490196, "offset": -1}));
    data.describe(json!({"tasks": {"normals": normals}}));
    assert_values(&data.batch()["normals"], &[-1.0, -0.6, 1.0]);
}

#[test]
fn flow_follows_what_keys_does_to_the_image_that_it_points_into() {
    let data = Data::new();
    fill(&data, "rgb/0", [1, 4], &[0.0; 3]);
    fill(&data, "next/0", [1, 4], &[0.0; 3]);
    fill(&data, "flow/0", [1, 4], &[1.0, 0.0]);
    let tasks = json!({
        "rgb": rgb(json!({})),
        "next": rgb(json!({"view": "next"})),
        "flow": {"kind": "flow", "to": "next"},
    });
    let flow_after = |step: &Value, keys: Value| {
        let step = with(step.clone(), json!({"keys": keys}));
        let flow = flat(&with_step(&data, &tasks, step).batch()["flow"]);
        flow.into_iter().step_by(2).collect::<Vec<_>>()
    };
    // Column x came from 3 − x, and its match stays at 4 − x.
    let flow = flow_after(&across(), json!(["rgb", "flow"]));
    assert_eq!(flow, [4., 2., 0., -2.]);
    // Column x stays, and its match goes from x + 1 to 2 − x.
    assert_eq!(flow_after(&across(), json!(["next"])), [2., 0., -2., -4.]);
    let flow = flow_after(&across(), json!(["rgb", "next", "flow"]));
    assert_eq!(flow, [-1.; 4]);

    // Flow at another size than both of its photos stays in its own pixels.
    let halve = json!({"op": "resize", "size": [1, 2]});
    assert_eq!(flow_after(&halve, json!(["flow"])), [0.5; 2]);
    assert_eq!(flow_after(&halve, json!(["rgb", "next"])), [1.; 4]);
}

#[test]
fn flow_uses_the_camera_of_a_next_frame_that_is_outside_the_split() -> TestResult {
    let data = Data::new();
    for (frame, side, focal) in [(0, 5, 10.0), (1, 9, 30.0)] {
        let centre = (side / 2) as f32;
        fill(&data, &format!("rgb/{frame}"), [side, side], &[0.0; 3]);
        fill(&data, &format!("flow/{frame}"), [side, side], &[2.0, 2.0]);
        let camera = [focal, focal, centre, centre];
        data.put(&format!("camera/{frame}.npy"), [4], camera);
    }
    data.describe(json!({
        "tasks": {
            "rgb": {"kind": "rgb"},
            "flow": {"kind": "flow"},
            "camera": {"kind": "intrinsics"},
        },
        "splits": {"first": {"ids": ["0"]}},
        "transforms": [{"op": "rotate_camera", "yaw": [4, 4]}],
    }));
    let flow = flat(&data.open().split("first")?.get(0)?["flow"]);

    // The middle pixel was so far right of the centre, and so is its match in the next frame.
    let yaw = 4f64.to_radians();
    let angle = (10.0 * yaw.tan() / 30.0).atan();
    let match_x = 4.0 + 30.0 * (angle - yaw).tan();
    assert_near(&flow[24..26], &[match_x - 2.0, 2.0], 1e-4);
    Ok(())
}

#[test]
fn a_resize_grows_until_a_later_crop_fits() {
    let data = Data::new();
    let resize = json!({"op": "resize", "size": 4, "at_least": [3, 6]});
    for (stored, expected) in [([8, 16], [4, 8]), ([8, 8], [6, 6]), ([14, 7], [12, 6])] {
        fill(&data, "x/0", stored, &[0.0]);
        let batch = with_step(&data, &json!({"x": plain(1)}), resize.clone()).batch();
        assert_eq!(batch["x"].dims()[1..3], expected);
    }
}

#[test]
fn a_flip_has_one_probability_in_rust_as_in_a_manifest() -> TestResult {
    let data = Data::new();
    for sample in 0..64 {
        data.put(&format!("x/{sample}.npy"), [1, 2], [0f32, 1.]);
    }
    let tasks = json!({"x": plain(1)});
    let flipped = |reader: &MultiTaskReader| -> Vec<f64> {
        flat(&all(reader)["x"]).into_iter().step_by(2).collect()
    };
    let mut reader = with_step(&data, &tasks, with(across(), json!({"prob": 0.5}))).open();
    let by_manifest = flipped(&reader);
    assert!((24.0..=40.0).contains(&by_manifest.iter().sum::<f64>()));

    let flip = Step::from(RandomFlip::horizontal());
    reader.set_transforms([flip.clone().probability(0.5)])?;
    assert_eq!(flipped(&reader), by_manifest);
    reader.set_transforms([flip.probability(1.0)])?;
    assert_eq!(flipped(&reader), [1.0; 64]);
    Ok(())
}

#[test]
fn a_step_is_random_only_if_it_has_something_to_draw() -> TestResult {
    let data = Data::counting(2);
    let loads_in_val = |step: &Value| -> TestResult<bool> {
        let splits = json!({"train": {"ids": ["0"]}, "val": {"ids": ["1"]}});
        data.describe(json!({"tasks": {"x": plain(1)}, "splits": splits, "transforms": [step]}));
        let sample = data.open().split("val").and_then(|val| val.get(0));
        Ok(sample.is_ok())
    };
    let pad = json!({"op": "pad", "size": 2});
    let fixed = [
        across(),
        half_turn(),
        json!({"op": "random_crop", "size": 1, "prob": 0}),
        json!({"op": "random_resize", "scale": [2, 2]}),
        json!({"op": "random_affine", "degrees": [5, 5]}),
        json!({"op": "one_of", "weights": [1, 0], "steps": [pad, down()]}),
    ];
    for step in fixed {
        assert!(loads_in_val(&step)?, "{step}");
    }
    let random = [
        json!({"op": "random_horizontal_flip"}),
        json!({"op": "random_rotate90"}),
        json!({"op": "random_resize", "scale": [2, 2], "stretch": [1, 2]}),
        json!({"op": "random_affine", "degrees": 5}),
        json!({"op": "one_of", "steps": [pad, down()]}),
        json!({"op": "one_of", "steps": [with(pad.clone(), json!({"prob": 0.5}))]}),
    ];
    for step in random {
        assert!(!loads_in_val(&step)?, "{step}");
    }
    Ok(())
}
