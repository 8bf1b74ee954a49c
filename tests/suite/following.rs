//! What each kind becomes under a warp, worked out by hand, and what cannot follow one.

use candle_multitask::transform::{Canvas, Interpolation, Motion, Random, Transform, Warp};
use candle_multitask::{Geometry, Representation, Result, Task, Values};
use serde_json::{Value, json};

use crate::common::*;

const SIDE: usize = 5;
/// The index of the middle pixel.
const MIDDLE: usize = SIDE * SIDE / 2;

/// Writes a task of the sample `0` whose pixels are all alike.
fn fill(data: &Data, task: &str, side: usize, pixel: &[f32]) {
    let values = pixel.repeat(side * side);
    data.put(&format!("{task}/0.npy"), [side, side, pixel.len()], values);
}

/// A camera that looks at the middle pixel.
fn camera(fx: f64, fy: f64) -> Value {
    json!({"kind": "intrinsics", "value": [[fx, 0, 2], [0, fy, 2], [0, 0, 1]]})
}

/// A camera at (1, 2, 3) that looks along the world's z.
fn pose() -> Value {
    json!({"kind": "pose", "value": [[1, 0, 0, 1], [0, 1, 0, 2], [0, 0, 1, 3]]})
}

fn quarter_turn() -> Value {
    json!({"op": "random_rotate90", "turns": [1]})
}

fn flip() -> Value {
    json!({"op": "random_horizontal_flip", "prob": 1})
}

#[track_caller]
fn assert_middle(tensor: &candle_core::Tensor, expected: &[f64]) {
    let channels = expected.len();
    assert_near(
        &flat(tensor)[MIDDLE * channels..][..channels],
        expected,
        1e-5,
    );
}

#[test]
fn a_quarter_turn_turns_the_camera_and_all_that_is_in_its_frame() {
    let data = Data::new();
    fill(&data, "depth", SIDE, &[4.0]);
    fill(&data, "normals", SIDE, &[0.6, 0.0, -0.8]);
    fill(&data, "world", SIDE, &[0.6, 0.0, -0.8]);
    fill(&data, "flow", SIDE, &[2.0, 1.0]);
    let tasks = json!({
        "depth": {"kind": "depth"},
        "normals": {"kind": "normals", "axes": "rdf"},
        "world": {"kind": "normals", "frame": "world"},
        "flow": {"kind": "flow"},
        "camera": camera(10.0, 20.0),
        "pose": pose(),
    });
    let batch = data
        .describe(json!({"tasks": tasks, "transforms": [quarter_turn()]}))
        .batch();

    // What pointed right now points up, and what pointed down now points right.
    assert_middle(&batch["depth"], &[4.0]);
    assert_middle(&batch["normals"], &[0.0, -0.6, -0.8]);
    assert_middle(&batch["world"], &[0.6, 0.0, -0.8]);
    assert_middle(&batch["flow"], &[1.0, -2.0]);
    assert_values(&batch["camera"], &[20., 0., 2., 0., 10., 2., 0., 0., 1.]);
    let turned = [
        0., -1., 0., 1., 1., 0., 0., 2., 0., 0., 1., 3., 0., 0., 0., 1.,
    ];
    assert_values(&batch["pose"], &turned);
}

#[test]
fn a_flip_mirrors_the_world_only_if_there_is_a_pose() {
    let data = Data::new();
    fill(&data, "world", SIDE, &[0.6, 0.0, -0.8]);
    let tasks = json!({"world": {"kind": "normals", "frame": "world"}});
    let batch = data
        .describe(json!({"tasks": tasks, "transforms": [flip()]}))
        .batch();
    assert_middle(&batch["world"], &[0.6, 0.0, -0.8]);

    let tasks = with(tasks, json!({"pose": pose()}));
    let batch = data
        .describe(json!({"tasks": tasks, "transforms": [flip()]}))
        .batch();
    assert_middle(&batch["world"], &[-0.6, 0.0, -0.8]);
    let mirrored = [
        1., 0., 0., -1., 0., 1., 0., 2., 0., 0., 1., 3., 0., 0., 0., 1.,
    ];
    assert_values(&batch["pose"], &mirrored);
}

#[test]
fn a_wall_seen_at_an_angle_is_farther_but_a_distance_along_the_ray_is_only_moved() {
    let data = Data::new();
    fill(&data, "wall", SIDE, &[4.0]);
    fill(&data, "distance", SIDE, &[4.0]);
    let tasks = json!({
        "wall": {"kind": "depth"},
        "distance": {"kind": "depth"},
        "camera": camera(1.0, 1.0),
        "depth": {"kind": "depth_from_distance", "from": ["distance", "camera"]},
    });
    let turn = json!({"op": "rotate_camera", "yaw": [60, 60]});
    let batch = data
        .describe(json!({"tasks": tasks, "transforms": [turn]}))
        .batch();
    // 4 / cos 60°.
    assert_middle(&batch["wall"], &[8.0]);
    assert_middle(&batch["distance"], &[4.0]);
    // The pixels at the far right look behind the old camera.
    assert_eq!(flat(&batch["wall.valid"])[MIDDLE + 2], 0.0);
}

#[test]
fn a_camera_that_looks_straight_back_sees_only_padding() {
    let data = Data::new();
    fill(&data, "depth", SIDE, &[4.0]);
    let tasks = json!({"depth": {"kind": "depth"}, "camera": camera(8.0, 4.0), "pose": pose()});
    let turn = json!({"op": "rotate_camera", "yaw": [180, 180]});
    let batch = data
        .describe(json!({"tasks": tasks, "transforms": [turn]}))
        .batch();
    assert_values(&batch["depth.valid"], &[0.0; SIDE * SIDE]);
    let turned = [
        -1., 0., 0., 1., 0., 1., 0., 2., 0., 0., -1., 3., 0., 0., 0., 1.,
    ];
    assert_values(&batch["pose"], &turned);
}

#[test]
fn labels_and_their_image_have_the_same_padding_after_a_warp_and_any_resize() {
    let data = Data::new();
    fill(&data, "x", 16, &[1.0]);
    data.put("labels/0.npy", [16, 16], [1u8; 256]);
    let masked = |task| with(task, json!({"mask": true}));
    let tasks = json!({"x": masked(plain(1)), "labels": masked(classes(2))});
    for interpolation in ["nearest", "linear", "cubic", "area"] {
        let steps = json!([
            {"op": "random_affine", "degrees": [30, 30]},
            {"op": "resize", "size": [9, 12], "interpolation": interpolation},
        ]);
        let batch = data
            .describe(json!({"tasks": tasks, "transforms": steps}))
            .batch();
        assert!(flat(&batch["x.valid"]).contains(&0.0));
        assert_eq!(flat(&batch["x.valid"]), flat(&batch["labels.valid"]));
    }
}

#[test]
fn flow_into_a_frame_of_another_size_follows_that_frames_warp() {
    let data = Data::new();
    fill(&data, "rgb", SIDE, &[0.0; 3]);
    data.put(
        "rgb/1.npy",
        [2 * SIDE, 2 * SIDE, 3],
        [0f32; 12 * SIDE * SIDE],
    );
    fill(&data, "flow", SIDE, &[4.5, 2.5]);
    let tasks = json!({"rgb": {"kind": "rgb", "frames": [0, 1]}, "flow": {"kind": "flow"}});
    let steps = json!([{"op": "resize", "size": [SIDE, SIDE]}]);
    let batch = data
        .describe(json!({"tasks": tasks, "transforms": steps}))
        .batch();
    // The middle pixel (2, 2) goes to (6.5, 4.5), and halving that frame takes this to (3, 2).
    assert_middle(&batch["flow"], &[1.0, 0.0]);
}

#[test]
fn hiding_a_pose_or_passing_over_a_task_does_not_lift_a_refusal() {
    let data = Data::new();
    fill(&data, "depth", SIDE, &[4.0]);
    let tasks = json!({
        "depth": {"kind": "depth"},
        "camera": camera(1.0, 1.0),
        "pose": with(pose(), json!({"deliver": false})),
        "points": {"kind": "points", "from": ["depth", "camera", "pose"]},
    });
    let closer = json!({"op": "random_resize", "scale": [1, 2], "scale_depth": true});
    let cases = [
        (with(flip(), json!({"per_frame": true})), "per_frame"),
        (with(closer, json!({"keys": ["depth"]})), "scale_depth"),
    ];
    for (step, cause) in cases {
        data.describe(json!({"tasks": tasks, "transforms": [step]}));
        assert_says(&data.builder().build().unwrap_err(), &["points", cause]);
    }
}

#[test]
fn flow_into_another_view_follows_that_views_warp() {
    let data = Data::new();
    fill(&data, "left", SIDE, &[0.0]);
    fill(&data, "right", 2 * SIDE, &[0.0]);
    // The middle pixel (2, 2) is seen at (6.5, 4.5) in the image of twice the size.
    fill(&data, "flow", SIDE, &[4.5, 2.5]);
    let tasks = json!({
        "left": plain(1),
        "right": with(plain(1), json!({"view": "b"})),
        "flow": {"kind": "flow", "to": "b"},
    });
    let steps = json!([{"op": "resize", "size": [SIDE, SIDE]}]);
    let batch = data
        .describe(json!({"tasks": tasks, "transforms": steps}))
        .batch();
    // Halving that image takes (6.5, 4.5) to (3, 2).
    assert_middle(&batch["flow"], &[1.0, 0.0]);

    data.describe(json!({"tasks": {"left": plain(1), "flow": {"kind": "flow", "to": "b"}}}));
    assert_says(&data.refusal(), &["flow", "\"to\"", "view"]);
}

#[test]
fn a_derived_task_and_its_camera_belong_to_the_view_of_its_image() -> TestResult {
    let data = Data::new();
    fill(&data, "rgb", 4 * SIDE, &[0.0; 3]);
    fill(&data, "disparity", SIDE, &[2.0]);
    let tasks = json!({
        "rgb": {"kind": "rgb"},
        "disparity": {"kind": "disparity", "view": "b"},
        "camera": with(camera(10.0, 10.0), json!({"view": "b"})),
        "depth": {"kind": "depth_from_disparity", "from": ["disparity", "camera"], "baseline": 1},
    });
    // Only sizes within a view have to agree.
    let flip = json!({"op": "random_vertical_flip", "prob": 1});
    data.describe(json!({"tasks": tasks, "transforms": [flip]}));
    assert_eq!(data.open().task("depth")?.view(), Some("b"));
    assert_middle(&data.batch()["depth"], &[5.0]);
    Ok(())
}

#[test]
fn what_cannot_follow_a_step_is_refused_before_any_sample_is_read() {
    let data = Data::new();
    for folder in ["rgb", "other", "x"] {
        data.write(&format!("{folder}/0.npy"), "never read");
    }
    let depth = json!({"kind": "depth"});
    let disparity = json!({"kind": "disparity"});
    let closer = json!({"op": "random_resize", "scale": [1, 2], "scale_depth": true});
    let look = json!({"op": "rotate_camera", "yaw": 5});
    let crop = json!({"op": "random_crop", "size": 2, "per_frame": true});
    let cases = [
        (
            json!({"kind": "normals"}),
            json!([quarter_turn()]),
            "\"axes\"",
        ),
        (
            disparity.clone(),
            json!([quarter_turn()]),
            "depth_from_disparity",
        ),
        (
            disparity.clone(),
            json!([with(flip(), json!({"keys": ["other"]}))]),
            "differently",
        ),
        (disparity, json!([crop]), "moves the views differently"),
        (depth.clone(), json!([look]), "needs intrinsics"),
        (depth, json!([closer, look]), "scale_depth"),
        (pose(), json!([closer]), "scale_depth"),
        (
            pose(),
            json!([with(flip(), json!({"per_frame": true}))]),
            "per_frame",
        ),
        (
            pose(),
            json!([with(flip(), json!({"paired": false}))]),
            "paired",
        ),
        (
            pose(),
            json!([with(flip(), json!({"keys": ["rgb"]}))]),
            "keys",
        ),
        (
            pose(),
            json!([{"op": "one_of", "steps": [flip()], "per_frame": true}]),
            "per_frame",
        ),
    ];
    for (task, steps, cause) in cases {
        let other = json!({"kind": "rgb", "view": "b"});
        let tasks = json!({"rgb": {"kind": "rgb"}, "other": other, "x": task});
        data.describe(json!({"tasks": tasks, "transforms": steps}));
        assert_says(&data.builder().build().unwrap_err(), &["step 1", cause]);
    }
}

/// A user's step that does not say how it moves pixels.
struct Warping([[f64; 3]; 3]);

const TRANSPOSE: [[f64; 3]; 3] = [[0., 1., 0.], [1., 0., 0.], [0., 0., 1.]];

impl Transform for Warping {
    fn name(&self) -> &str {
        "warping"
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        canvas.warp(&Warp::new(self.0), canvas.size(), Interpolation::Linear)
    }
}

#[test]
fn a_users_warp_that_mirrors_leaves_the_pose_a_rigid_motion() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [2, 2], [1f32, 2., 3., 4.]);
    data.describe(json!({"tasks": {"x": plain(1), "pose": pose()}}));
    let batch = all(&data.builder().transform(Warping(TRANSPOSE)).build()?);
    assert_values(&batch["x"], &[1., 3., 2., 4.]);
    let mirrored = [
        0., -1., 0., -1., 1., 0., 0., 2., 0., 0., 1., 3., 0., 0., 0., 1.,
    ];
    assert_values(&batch["pose"], &mirrored);
    Ok(())
}

#[test]
fn what_cannot_follow_a_users_warp_is_an_error_that_names_the_sample() -> TestResult {
    let data = Data::new();
    fill(&data, "x", SIDE, &[1.0]);
    let singular = [[1., 2., 0.], [2., 4., 0.], [0., 0., 1.]];
    let perspective = [[1., 0., 0.], [0., 1., 0.], [0.1, 0., 1.]];
    let cases = [
        ("depth", singular, "singular"),
        ("depth", perspective, "needs intrinsics"),
        ("disparity", TRANSPOSE, "depth_from_disparity"),
    ];
    for (kind, matrix, cause) in cases {
        data.describe(json!({"tasks": {"x": {"kind": kind}}}));
        let reader = data.builder().transform(Warping(matrix)).build()?;
        let error = reader.get(0).unwrap_err();
        assert_says(&error, &["step 1 (warping)", cause]);
        assert_eq!((error.task(), error.sample()), (Some("x"), Some("0")));
    }
    Ok(())
}

/// Pixel positions: as a list, or as an image of them.
struct Positions(&'static str, Geometry);

impl Representation for Positions {
    fn name(&self) -> &str {
        self.0
    }

    fn channels(&self) -> usize {
        2
    }

    fn geometry(&self) -> Geometry {
        self.1.with_warp_hook()
    }

    fn follow_warp(&self, values: Values, warp: &Warp) -> Result<Values> {
        let positions = values.to_f64()?;
        let moved = positions.chunks(2).flat_map(|at| warp.apply(at[0], at[1]));
        Values::new(moved.collect(), values.shape())
    }
}

#[test]
fn a_users_kind_follows_all_steps_through_its_hook() -> TestResult {
    let data = Data::new();
    fill(&data, "targets", SIDE, &[4.0, 1.0]);
    data.put("keypoints/0.npy", [2, 2], [0f32, 0., 4., 1.]);
    data.describe(json!({"tasks": {}, "transforms": [flip(), quarter_turn()]}));
    let reader = data
        .builder()
        .task(Task::new(Positions("targets", Geometry::image())))
        .task(Task::new(Positions("keypoints", Geometry::fixed())))
        .build()?;
    // The flip takes (x, y) to (4 − x, y), and the turn takes that to (y, x).
    let batch = all(&reader);
    assert_values(&batch["keypoints"], &[0., 0., 1., 4.]);
    assert_middle(&batch["targets"], &[1., 4.]);
    Ok(())
}

/// A user's step that is called for every task, and declares this motion.
struct OnEveryTask(Motion, fn(&mut Canvas<'_>) -> Result<()>);

impl Transform for OnEveryTask {
    fn name(&self) -> &str {
        "on_every_task"
    }

    fn applies_to(&self, _: &dyn Representation) -> bool {
        true
    }

    fn motion(&self) -> Motion {
        self.0
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        self.1(canvas)
    }
}

#[test]
fn keypoints_follow_a_crop_that_is_called_for_them() -> TestResult {
    let data = Data::new();
    fill(&data, "depth", SIDE, &[4.0]);
    data.put("keypoints/0.npy", [1, 2], [3f32, 4.]);
    let action = json!({"kind": "vector", "value": [7, 8]});
    data.describe(json!({"tasks": {"depth": {"kind": "depth"}, "action": action}}));
    let crop_and_flip = OnEveryTask(Motion::Unknown, |canvas| {
        canvas.crop([2, 1], [4, 3])?;
        canvas.flip_vertically();
        Ok(())
    });
    let keypoints = Task::new(Positions("keypoints", Geometry::fixed()));
    let reader = data
        .builder()
        .task(keypoints)
        .transform(crop_and_flip)
        .build()?;

    // The crop takes (3, 4) to (1, 3), which is in the last of its four rows.
    let batch = all(&reader);
    assert_values(&batch["keypoints"], &[1., 0.]);
    assert_values(&batch["action"], &[7., 8.]);
    Ok(())
}

#[test]
fn a_step_that_moves_nothing_may_be_called_for_a_camera() -> TestResult {
    let data = Data::new();
    fill(&data, "depth", SIDE, &[4.0]);
    data.describe(json!({"tasks": {"depth": {"kind": "depth"}, "camera": camera(10.0, 20.0)}}));
    let step = OnEveryTask(Motion::None, |canvas| {
        canvas.map_pixels(|row| row.fill(7.0))
    });
    let batch = all(&data.builder().transform(step).build()?);
    assert_middle(&batch["depth"], &[7.]);
    assert_values(&batch["camera"], &[10., 0., 2., 0., 20., 2., 0., 0., 1.]);
    Ok(())
}

#[test]
fn a_step_that_declares_no_motion_may_not_move_pixels() -> TestResult {
    let data = Data::new();
    fill(&data, "depth", SIDE, &[4.0]);
    data.describe(json!({"tasks": {"depth": {"kind": "depth"}, "camera": camera(10.0, 10.0)}}));
    let flip = OnEveryTask(Motion::None, |canvas| {
        canvas.flip_horizontally();
        Ok(())
    });
    let pad = OnEveryTask(Motion::None, |canvas| canvas.pad([8, 8]));
    for step in [flip, pad] {
        let error = data.builder().transform(step).build()?.get(0).unwrap_err();
        assert_says(&error, &["step 1 (on_every_task)", "Motion::None"]);
        assert_eq!(error.task(), Some("depth"));
    }
    Ok(())
}

/// Moves the picture to the right by a tenth of its focal length.
fn shift_by_focal_length(canvas: &mut Canvas<'_>) -> Result<()> {
    let shift = canvas.intrinsics()?[0][0] / 10.0;
    let warp = Warp::new([[1., 0., shift], [0., 1., 0.], [0., 0., 1.]]);
    canvas.warp(&warp, canvas.size(), Interpolation::Nearest)
}

#[test]
fn a_step_that_moves_flow_by_its_intrinsics_has_to_say_so() -> TestResult {
    let data = Data::new();
    for (id, focal) in [10f32, 30.].into_iter().enumerate() {
        data.put(
            &format!("flow/{id}.npy"),
            [SIDE, SIDE, 2],
            [0f32; 2 * SIDE * SIDE],
        );
        data.put(&format!("camera/{id}.npy"), [4], [focal, focal, 2., 2.]);
    }
    data.describe(json!({"tasks": {"flow": {"kind": "flow"}, "camera": {"kind": "intrinsics"}}}));
    let first_sample = |motion| {
        let step = OnEveryTask(motion, shift_by_focal_length);
        data.builder().transform(step).build()?.get(0)
    };

    // The first frame moves by 1 pixel, and the frame that its flow points into by 3.
    assert_middle(&first_sample(Motion::CameraTurn)?["flow"], &[2., 0.]);
    for motion in [Motion::Unknown, Motion::AlongRows] {
        let error = first_sample(motion).unwrap_err();
        assert_says(&error, &["step 1 (on_every_task)", "Motion::CameraTurn"]);
        assert_eq!(error.task(), Some("flow"));
    }
    Ok(())
}

#[test]
fn a_camera_cannot_come_closer_by_a_zoom_that_is_not_positive() -> TestResult {
    fn come_closer(canvas: &mut Canvas<'_>, zoom: f64) -> Result<()> {
        canvas.come_closer(zoom, canvas.size(), Interpolation::Nearest)
    }
    let data = Data::new();
    fill(&data, "depth", SIDE, &[4.0]);
    data.describe(json!({"tasks": {"depth": {"kind": "depth"}}}));
    let steps = [
        OnEveryTask(Motion::Closer, |canvas| come_closer(canvas, 0.0)),
        OnEveryTask(Motion::Closer, |canvas| come_closer(canvas, -2.0)),
        OnEveryTask(Motion::Closer, |canvas| come_closer(canvas, f64::NAN)),
        OnEveryTask(Motion::Closer, |canvas| come_closer(canvas, f64::INFINITY)),
    ];
    for step in steps {
        let error = data.builder().transform(step).build()?.get(0).unwrap_err();
        assert_says(&error, &["step 1 (on_every_task)", "the zoom cannot be"]);
    }
    Ok(())
}

#[test]
fn a_geometry_that_would_follow_a_warp_twice_is_refused() {
    let data = Data::new();
    fill(&data, "positions", SIDE, &[4.0, 1.0]);
    data.describe(json!({"tasks": {}}));
    let geometries = [
        Geometry::image().signed(Some(0), Some(1)),
        Geometry::image().in_pixels(Some(0), None),
        Geometry::camera(),
    ];
    for geometry in geometries {
        let task = Task::new(Positions("positions", geometry));
        let error = data.builder().task(task).build().unwrap_err();
        assert_says(&error, &["\"positions\"", "in two ways"]);
    }
}
