//! `check` names the keys of poses, normals and flow that fit the other tasks.

use std::fs;

use candle_multitask::{Findings, MultiTaskReader};
use serde_json::{Value, json};

use crate::common::*;

const POSES: &str = "poses disagree with depth";
const NORMALS: &str = "normals disagree with depth";
const FLOW: &str = "flow disagrees with the images";

/// The help of each warning about a convention.
fn advice(findings: &Findings) -> Vec<String> {
    let mut helps = Vec::new();
    for finding in findings.iter() {
        if [POSES, NORMALS, FLOW].contains(&finding.title()) {
            assert!(!finding.is_fault());
            helps.push(finding.help().to_owned());
        }
    }
    helps
}

/// Sets the keys that a help names, as a user would.
fn follow(help: &str, manifest: &mut Value) {
    for part in help.split("; ") {
        let (task, keys) = part.split_once(", set ").unwrap();
        let name = task.trim_start_matches("in the task ").trim_matches('"');
        let keys = serde_json::from_str(&format!("{{{keys}}}")).unwrap();
        let task = &mut manifest["tasks"][name];
        *task = with(task.clone(), keys);
    }
}

/// `check` gives exactly this help, and no more once it has been followed.
#[track_caller]
fn assert_advice(check: impl Fn(&Value) -> Findings, mut manifest: Value, expected: &str) {
    assert_eq!(advice(&check(&manifest)), [expected], "{manifest}");
    follow(expected, &mut manifest);
    assert_silent(&check(&manifest));
}

#[track_caller]
fn assert_silent(findings: &Findings) {
    assert!(advice(findings).is_empty(), "{findings}");
}

fn checker(data: &Data) -> impl Fn(&Value) -> Findings {
    |manifest| data.describe(manifest.clone()).builder().check().unwrap()
}

/// Checks the five frames of `val` in the example dataset, as this manifest describes them.
fn check_scene(manifest: &Value) -> Findings {
    let data = Data::new();
    data.describe(manifest.clone());
    let builder = MultiTaskReader::builder("data/scene").no_cache();
    let builder = builder.manifest_file(data.path("multitask.json"));
    builder.split("val").check().unwrap()
}

/// Some tasks of the example dataset, each with these keys added.
fn scene_with(changes: Value) -> Value {
    let text = fs::read("data/scene/multitask.json").unwrap();
    let scene: Value = serde_json::from_slice(&text).unwrap();
    let mut manifest = json!({"tasks": {}, "splits": {"val": {"prefix": "val/"}}});
    for (name, keys) in changes.as_object().unwrap() {
        manifest["tasks"][name] = with(scene["tasks"][name].clone(), keys.clone());
    }
    manifest
}

#[test]
fn wrong_pose_keys_on_the_scene_are_corrected() {
    let cases = [
        (
            json!({"convention": "world_to_camera"}),
            json!({}),
            r#"in the task "pose", set "convention": "camera_to_world""#,
        ),
        (
            json!({"axes": "rub"}),
            json!({}),
            r#"in the task "pose", set "axes": "rdf""#,
        ),
        (
            json!({}),
            json!({"scale": 1}),
            r#"in the task "depth", set "scale": 0.0005"#,
        ),
        (
            json!({"axes": "frd", "convention": "world_to_camera"}),
            json!({"scale": 0.001}),
            "in the task \"pose\", set \"convention\": \"camera_to_world\", \"axes\": \"rdf\"; \
             in the task \"depth\", set \"scale\": 0.0005",
        ),
        // The range shows that the depth is meant in metres, so the pose has to give way.
        (
            json!({"scale": 1000}),
            json!({"valid_range": [0, 80]}),
            r#"in the task "pose", set "scale": 1"#,
        ),
    ];
    for (pose, depth, expected) in cases {
        let manifest = scene_with(json!({"pose": pose, "depth": depth, "intrinsics": {}}));
        assert_advice(check_scene, manifest, expected);
    }
}

#[test]
fn wrong_normal_keys_on_the_scene_are_corrected() {
    let cases = [
        (json!({"axes": "rub"}), "rdf"),
        (json!({"axes": "ldf"}), "rdf"),
        (json!({"axes": "fur"}), "rdf"),
        (json!({"scale": -1}), "lub"),
        (json!({"scale": [1, -1, -1], "axes": "dfr"}), "rub"),
    ];
    for (normals, axes) in cases {
        let manifest = scene_with(json!({"normals": normals, "depth": {}, "intrinsics": {}}));
        let expected = format!(r#"in the task "normals", set "axes": "{axes}""#);
        assert_advice(check_scene, manifest, &expected);
    }
}

#[test]
fn wrong_flow_keys_on_the_scene_are_corrected() {
    let cases = [
        (json!({"scale": -1}), r#""scale": 1"#),
        (json!({"scale": [1, -1]}), r#""scale": 1"#),
        (json!({"select": [1, 0]}), r#""select": [0, 1]"#),
        (
            json!({"select": [1, 0], "scale": [-1, 1]}),
            r#""select": [0, 1], "scale": 1"#,
        ),
    ];
    for (flow, keys) in cases {
        let manifest = scene_with(json!({"flow": flow, "rgb": {}}));
        let expected = format!(r#"in the task "flow", set {keys}"#);
        assert_advice(check_scene, manifest, &expected);
    }
}

#[test]
fn conventions_are_checked_with_clips_and_in_tasks_that_are_not_delivered() {
    let changes = json!({"pose": {"axes": "rub"}, "depth": {"deliver": false}, "intrinsics": {}});
    let manifest = with(scene_with(changes), json!({"frames": [-2, 0, 2]}));
    assert_eq!(check_scene(&manifest).to_json()["samples"], 5);
    let expected = r#"in the task "pose", set "axes": "rdf""#;
    assert_advice(check_scene, manifest, expected);
}

/// The side of the images of [`Room`].
const SIDE: usize = 32;

/// A camera with a field of view of 90° inside a box, which it sees five walls of.
struct Room {
    /// The camera's turn about its y and then its x, in radians.
    yaw: f64,
    pitch: f64,
    position: [f64; 3],
}

/// Where a ray meets a wall.
struct Hit {
    depth: f64,
    /// In the camera's frame.
    normal: [f64; 3],
}

impl Room {
    const HALF_SIZE: [f64; 3] = [2.0, 1.5, 4.0];

    /// The camera of a walk, at this time.
    fn at(time: f64) -> Self {
        Self {
            yaw: 0.2 + 0.06 * time,
            pitch: -0.1 + 0.03 * time,
            position: [0.1 * time - 0.3, 0.2 - 0.05 * time, 0.15 * time],
        }
    }

    /// The intrinsics for images of [`SIDE`] pixels.
    fn intrinsics() -> Value {
        json!({"kind": "intrinsics", "value": [[16, 0, 15.5], [0, 16, 15.5], [0, 0, 1]]})
    }

    /// From the camera to the world, by rows.
    fn rotation(&self) -> [[f64; 3]; 3] {
        let (sin_y, cos_y) = self.yaw.sin_cos();
        let (sin_x, cos_x) = self.pitch.sin_cos();
        [
            [cos_y, sin_y * sin_x, sin_y * cos_x],
            [0.0, cos_x, -sin_x],
            [-sin_y, cos_y * sin_x, cos_y * cos_x],
        ]
    }

    fn camera_to_world(&self) -> Vec<f64> {
        let rows = self.rotation().into_iter().zip(self.position);
        rows.flat_map(|([x, y, z], shift)| [x, y, z, shift])
            .collect()
    }

    /// The pose as an OpenGL program keeps it: from the world to a camera with y up and z back.
    fn view_matrix(&self) -> Vec<f64> {
        let mut matrix = Vec::new();
        for (column, sign) in [1.0, -1.0, -1.0].into_iter().enumerate() {
            let row = self.rotation().map(|row| sign * row[column]);
            matrix.extend(row);
            matrix.push(-dot(row, self.position));
        }
        matrix
    }

    fn hit(&self, ray: [f64; 3]) -> Hit {
        let rotation = self.rotation();
        let walls = (0..3).map(|axis| {
            let speed = dot(rotation[axis], ray);
            let wall = Self::HALF_SIZE[axis].copysign(speed);
            Hit {
                depth: (wall - self.position[axis]) / speed,
                normal: rotation[axis].map(|part| -speed.signum() * part),
            }
        });
        walls.min_by(|a, b| a.depth.total_cmp(&b.depth)).unwrap()
    }

    /// What each pixel of a square image shows.
    fn hits(&self, side: usize) -> Vec<Hit> {
        let slope = |pixel: usize| (2 * pixel + 1) as f64 / side as f64 - 1.0;
        let ray = |index: usize| [slope(index % side), slope(index / side), 1.0];
        (0..side * side).map(|index| self.hit(ray(index))).collect()
    }

    fn depths(&self, side: usize) -> Vec<f64> {
        self.hits(side).iter().map(|hit| hit.depth).collect()
    }
}

fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// Depth and poses of a walk through the room. `pose` gives the numbers to store for a frame.
fn walk(frames: usize, speed: f64, pose: impl Fn(&Room) -> Vec<f64>) -> Data {
    let data = Data::new();
    for frame in 0..frames {
        let room = Room::at(speed * frame as f64);
        data.put(&format!("depth/{frame}.npy"), [SIDE; 2], room.depths(SIDE));
        data.put(&format!("pose/{frame}.npy"), [3, 4], pose(&room));
    }
    data
}

fn walk_manifest() -> Value {
    json!({"tasks": {
        "depth": {"kind": "depth"},
        "intrinsics": Room::intrinsics(),
        "pose": {"kind": "pose"},
    }})
}

const VIEW_MATRIX_ADVICE: &str =
    r#"in the task "pose", set "convention": "world_to_camera", "axes": "rub""#;

#[test]
fn view_matrices_are_recognized_despite_bad_files() {
    let data = walk(8, 1.0, Room::view_matrix);
    data.write("depth/2.npy", "junk");
    data.put("pose/5.npy", [3, 4], [NAN; 12]);
    data.put("depth/7.npy", [SIDE; 2], vec![NAN; SIDE * SIDE]);
    assert_advice(checker(&data), walk_manifest(), VIEW_MATRIX_ADVICE);
    assert_eq!(data.builder().check().unwrap().faults(), 1);
}

#[test]
fn frames_further_apart_are_compared_if_the_camera_moves_less_than_the_noise() {
    let data = walk(24, 0.05, Room::view_matrix);
    let mut draw = random(1);
    for frame in 0..24 {
        let depths = Room::at(0.05 * frame as f64).depths(SIDE).into_iter();
        let noisy = depths.map(|depth| depth * (0.99 + draw(200) as f64 / 10_000.0));
        data.put(&format!("depth/{frame}.npy"), [SIDE; 2], noisy);
    }
    assert_advice(checker(&data), walk_manifest(), VIEW_MATRIX_ADVICE);
}

#[test]
fn each_view_is_checked_with_its_own_camera_fitted_to_its_depth() {
    let data = walk(4, 1.0, Room::camera_to_world);
    for frame in 0..4 {
        let room = Room::at(3.0 - frame as f64);
        let millimetres = room
            .depths(400)
            .into_iter()
            .map(|depth| (depth * 1e3) as u16);
        data.put(&format!("far/{frame}.npy"), [400, 400], millimetres);
        data.put(
            &format!("far_pose/{frame}.npy"),
            [12],
            room.camera_to_world(),
        );
        data.put(&format!("rgb/{frame}.npy"), [8, 8, 3], 0..192u8);
    }
    let mut manifest = walk_manifest();
    let other_view = json!({
        "rgb": {"kind": "rgb", "view": "b"},
        "far": {"kind": "depth", "view": "b"},
        "far_pose": {"kind": "pose", "view": "b"},
        "lens": {"kind": "intrinsics", "view": "b", "value": [[4, 0, 3.5], [0, 4, 3.5], [0, 0, 1]]},
    });
    manifest["tasks"] = with(manifest["tasks"].clone(), other_view);
    let expected = r#"in the task "far", set "scale": 0.001"#;
    assert_advice(checker(&data), manifest, expected);
}

#[test]
fn poses_that_no_reading_explains_get_no_advice() {
    let still = walk(4, 0.0, Room::view_matrix);
    assert_silent(&checker(&still)(&walk_manifest()));

    let of_another_walk = |room: &Room| Room::at(70.0 * room.yaw * room.yaw).camera_to_world();
    let unrelated = walk(6, 1.0, of_another_walk);
    assert_silent(&checker(&unrelated)(&walk_manifest()));
}

fn normals_manifest() -> Value {
    json!({"tasks": {
        "depth": {"kind": "depth"},
        "intrinsics": Room::intrinsics(),
        "normals": {"kind": "normals"},
    }})
}

#[test]
fn normals_without_axes_and_of_another_size_get_theirs() {
    let data = Data::new();
    let room = Room::at(0.0);
    data.put("depth/0.npy", [SIDE; 2], room.depths(SIDE));
    let forward_left_up = |Hit {
                               normal: [x, y, z], ..
                           }| [z, -x, -y];
    let normals = room.hits(50).into_iter().flat_map(forward_left_up);
    data.put("normals/0.npy", [50, 50, 3], normals);
    let expected = r#"in the task "normals", set "axes": "flu""#;
    assert_advice(checker(&data), normals_manifest(), expected);

    let mut in_the_world = normals_manifest();
    in_the_world["tasks"]["normals"]["frame"] = json!("world");
    assert_silent(&checker(&data)(&in_the_world));
}

#[test]
fn normals_that_cannot_be_decided_get_no_advice() {
    let pixels = SIDE * SIDE;
    let data = Data::new();
    data.put(
        "normals/0.npy",
        [SIDE, SIDE, 3],
        [0.0, 0.0, 1.0].repeat(pixels),
    );
    for frontal_plane_or_holes in [2.0, NAN, 0.0] {
        data.put(
            "depth/0.npy",
            [SIDE; 2],
            vec![frontal_plane_or_holes; pixels],
        );
        assert_silent(&checker(&data)(&normals_manifest()));
    }

    let mut draw = random(2);
    let hits = Room::at(0.0).hits(SIDE);
    let shuffled = (0..pixels).flat_map(|_| hits[draw(pixels)].normal);
    data.put("normals/0.npy", [SIDE, SIDE, 3], shuffled);
    data.put("depth/0.npy", [SIDE; 2], Room::at(0.0).depths(SIDE));
    assert_silent(&checker(&data)(&normals_manifest()));
}

/// Saves a square picture of waves that have moved by `shift` pixels, to the right and down.
fn put_waves(data: &Data, name: &str, side: usize, shift: [f64; 2]) {
    let color = |index: usize| {
        let x = (index % side) as f64 - shift[0];
        let y = (index / side) as f64 - shift[1];
        [0.31 * x, 0.27 * y, 0.2 * (x - y)].map(|phase| (128.0 + 100.0 * phase.sin()) as u8)
    };
    data.put(name, [side, side, 3], (0..side * side).flat_map(color));
}

/// Two frames, between which everything moves 4 pixels to the right and 2 up.
fn moving_waves() -> Data {
    let data = Data::new();
    put_waves(&data, "rgb/0.npy", SIDE, [0.0, 0.0]);
    put_waves(&data, "rgb/1.npy", SIDE, [4.0, -2.0]);
    data
}

fn flow_manifest(keys: Value) -> Value {
    let flow = with(json!({"kind": "flow"}), keys);
    json!({"tasks": {"rgb": {"kind": "rgb"}, "flow": flow}, "missing": "fill_nan"})
}

#[test]
fn advice_on_flow_keeps_scale_and_offset_with_their_channels() {
    let data = moving_waves();
    // With the keys below, the last two channels give (2, 4) and not (4, -2).
    data.put(
        "flow/0.npy",
        [SIDE, SIDE, 3],
        [9u8, 24, 28].repeat(SIDE * SIDE),
    );
    let keys = json!({"select": [1, 2], "scale": [0.5, 0.25], "offset": [-10, -3]});
    let expected =
        r#"in the task "flow", set "select": [2, 1], "scale": [0.25, -0.5], "offset": [-3, 10]"#;
    assert_advice(checker(&data), flow_manifest(keys), expected);
}

#[test]
fn advice_on_kitti_flow_keeps_the_third_channel() {
    let data = moving_waves();
    let swapped = [32768u16 - 2 * 64, 32768 + 4 * 64, 1];
    data.put("flow/0.npy", [SIDE, SIDE, 3], swapped.repeat(SIDE * SIDE));
    let expected = r#"in the task "flow", set "select": [1, 0, 2]"#;
    let manifest = flow_manifest(json!({"encoding": "kitti"}));
    assert_advice(checker(&data), manifest, expected);
}

#[test]
fn flow_into_another_view_is_checked_in_its_own_pixels() {
    let data = Data::new();
    put_waves(&data, "rgb/only.npy", 2 * SIDE, [0.0, 0.0]);
    put_waves(&data, "right/only.npy", 2 * SIDE, [4.0, -2.0]);
    data.put(
        "flow/only.npy",
        [SIDE, SIDE, 2],
        [2.0, 1.0].repeat(SIDE * SIDE),
    );
    let mut manifest = flow_manifest(json!({"to": "right"}));
    manifest["tasks"]["right"] = json!({"kind": "rgb", "view": "right"});
    let expected = r#"in the task "flow", set "scale": [1, -1]"#;
    assert_advice(checker(&data), manifest, expected);
}

#[test]
fn flow_that_cannot_be_decided_gets_no_advice() {
    let pixels = SIDE * SIDE;
    let data = moving_waves();
    let check = || checker(&data)(&flow_manifest(json!({})));
    for zero_holes_or_too_far in [0.0, NAN, 1e30] {
        data.put(
            "flow/0.npy",
            [SIDE, SIDE, 2],
            vec![zero_holes_or_too_far; 2 * pixels],
        );
        assert_silent(&check());
    }

    data.put("flow/0.npy", [SIDE, SIDE, 2], [-4.0, 2.0].repeat(pixels));
    assert_eq!(advice(&check()).len(), 1);
    let mut draw = random(3);
    for flat_or_noise in [1, 256] {
        for name in ["rgb/0.npy", "rgb/1.npy"] {
            let colors = (0..3 * pixels).map(|_| draw(flat_or_noise) as u8);
            data.put(name, [SIDE, SIDE, 3], colors);
        }
        assert_silent(&check());
    }
}

#[test]
fn the_report_shows_the_advice_beside_poses_points_views_and_clips() {
    let data = walk(4, 1.0, Room::view_matrix);
    for frame in 0..4 {
        put_waves(&data, &format!("side/{frame}.npy"), 8, [frame as f64, 0.0]);
    }
    let mut manifest = with(walk_manifest(), json!({"frames": [0, 1]}));
    manifest["tasks"]["points"] =
        json!({"kind": "points", "from": ["depth", "intrinsics", "pose"]});
    manifest["tasks"]["side"] = json!({"kind": "rgb", "view": "side"});
    data.describe(manifest);

    let findings = data.builder().report(data.beside("report.html")).unwrap();
    assert_eq!(
        findings.to_json(),
        data.builder().check().unwrap().to_json()
    );
    assert_eq!(findings.faults(), 0, "{findings}");
    let page = fs::read_to_string(data.beside("report.html")).unwrap();
    assert_says(&page, &[POSES, "world_to_camera", "Points, in 4 samples"]);
}

/// The findings of a walk whose camera is for images that are `zoom` times as large.
fn check_with_zoomed_camera(zoom: f64, pose: Value) -> Findings {
    let data = walk(6, 1.0, Room::camera_to_world);
    let mut manifest = walk_manifest();
    let camera = [16.0, 16.0, 15.5, 15.5].map(|entry| zoom * entry);
    manifest["tasks"]["intrinsics"]["value"] = json!(camera);
    manifest["tasks"]["pose"] = with(json!({"kind": "pose"}), pose);
    checker(&data)(&manifest)
}

#[test]
fn a_camera_of_another_resolution_is_named_and_no_other_keys_are_advised() {
    for zoom in [1.0 / 32.0, 0.5, 1.125, 2.0] {
        for pose in [json!({}), json!({"axes": "rub"})] {
            let findings = check_with_zoomed_camera(zoom, pose);
            assert_silent(&findings);
            let factor = format!("fx and cx by about {:.3}", 1.0 / zoom);
            assert_says(&findings, &["intrinsics of another resolution", &factor]);
        }
    }
}

#[test]
fn a_camera_that_was_cropped_off_centre_is_cleared_by_the_poses() {
    const KEPT: usize = 24;
    let data = walk(6, 1.0, Room::view_matrix);
    for frame in 0..6 {
        let depths = Room::at(frame as f64).depths(SIDE);
        let corner = depths.chunks(SIDE).take(KEPT).flat_map(|row| &row[..KEPT]);
        data.put(&format!("depth/{frame}.npy"), [KEPT; 2], corner.copied());
    }
    assert_advice(checker(&data), walk_manifest(), VIEW_MATRIX_ADVICE);
}

#[test]
fn a_quaternion_in_another_order_gets_a_selection() {
    let data = walk(6, 1.0, Room::camera_to_world);
    let store = |is_scalar_first: bool| {
        for frame in 0..6 {
            // The product of a turn about y and one about x.
            let room = Room::at(frame as f64);
            let (sin_y, cos_y) = (room.yaw / 2.0).sin_cos();
            let (sin_x, cos_x) = (room.pitch / 2.0).sin_cos();
            let mut parts = [cos_y * sin_x, sin_y * cos_x, -sin_y * sin_x, cos_y * cos_x];
            parts.rotate_right(usize::from(is_scalar_first));
            let list = room.position.into_iter().chain(parts);
            data.put(&format!("pose/{frame}.npy"), [7], list);
        }
    };
    store(true);
    let expected = r#"in the task "pose", set "select": [0, 1, 2, 4, 5, 6, 3]"#;
    assert_advice(checker(&data), walk_manifest(), expected);

    store(false);
    let mut needless = walk_manifest();
    follow(expected, &mut needless);
    let expected = r#"in the task "pose", set "select": [0, 1, 2, 3, 4, 5, 6]"#;
    assert_advice(checker(&data), needless, expected);
}

#[test]
fn flow_into_the_previous_frame_is_not_to_be_negated() {
    let data = moving_waves();
    put_waves(&data, "rgb/2.npy", SIDE, [9.0, -4.0]);
    let backward = [-4.0, 2.0].repeat(SIDE * SIDE);
    data.put("flow/1.npy", [SIDE, SIDE, 2], backward);
    let helps = advice(&checker(&data)(&flow_manifest(json!({}))));
    assert_eq!(helps.len(), 1);
    assert_says(&helps[0], &["points into the previous frame"]);
}
