//! Normals and poses in any stored convention, and the kinds that are derived with a camera.

use std::collections::HashSet;

use candle_core::{Device, Tensor};
use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::*;

/// A camera at (1, 2, 3) that is turned by a quarter about y, so that it looks along the world's x.
const POSE: [[f64; 4]; 4] = [
    [0., 0., 1., 1.],
    [0., 1., 0., 2.],
    [-1., 0., 0., 3.],
    [0., 0., 0., 1.],
];

const INVERSE: [[f64; 4]; 4] = [
    [0., 0., -1., 3.],
    [0., 1., 0., -2.],
    [1., 0., 0., -1.],
    [0., 0., 0., 1.],
];

/// A dataset of one task of this kind, which has its name too.
fn one_file(kind: &str, keys: Value, shape: &[usize], numbers: &[f64]) -> Data {
    let data = Data::new();
    data.put(&format!("{kind}/0.npy"), shape, numbers.iter().copied());
    data.describe(json!({"tasks": {kind: with(json!({"kind": kind}), keys)}}));
    data
}

#[test]
fn there_are_48_axes_and_half_are_right_handed() -> TestResult {
    let names: HashSet<_> = Axes::all().map(|axes| axes.to_string()).collect();
    assert_eq!(names.len(), 48);
    assert_eq!(Axes::all().filter(|it| it.is_right_handed()).count(), 24);
    assert_eq!("RuB".parse::<Axes>()?, Axes::OPENGL);
    assert!("frd".parse::<Axes>()?.is_right_handed());
    assert!(!"ruf".parse::<Axes>()?.is_right_handed());
    for wrong in ["", "rd", "rdfb", "rlf", "xyz", "rdß"] {
        assert_says(&wrong.parse::<Axes>().unwrap_err(), &["axes", "r/l"]);
    }
    Ok(())
}

#[test]
fn normals_in_any_axes_are_delivered_in_rdf_and_saved_as_stored() -> TestResult {
    let along = |letter| match letter {
        'r' => 0.48f32,
        'l' => -0.48,
        'd' => -0.6,
        'u' => 0.6,
        'f' => -0.64,
        _ => 0.64,
    };
    let data = Data::new();
    for axes in Axes::all() {
        let stored: Vec<f32> = axes.to_string().chars().map(along).collect();
        data.put("n.npy", [1, 21, 3], stored.repeat(21));
        let task = Task::new(Normals::new("n").with_axes(axes));
        let normals = task.load_from_disk(data.path("n.npy"))?;
        assert_values(&normals, &[0.48, -0.6, -0.64].repeat(21));

        task.save_to_disk(&normals, data.path("saved.npy"))?;
        let saved = Task::new(Npz::new("n", 3)).load_from_disk(data.path("saved.npy"))?;
        assert_eq!(saved.flatten_all()?.to_vec1::<f32>()?, stored.repeat(21));
    }
    Ok(())
}

#[test]
fn units_apply_to_the_stored_channels_before_the_axes_turn_them() -> TestResult {
    let data = Data::new();
    data.png("normals/0.png", [1, 2, 3], &[127, 127, 127, 100, 40, 180]);
    let keys = json!({
        "kind": "normals",
        "axes": "RFU",
        "scale": [0.01, 0.005, 0.01],
        "offset": -1,
        "invalid": 127,
    });
    data.describe(json!({"tasks": {"normals": keys}}));
    let reader = data.open();
    let sample = reader.get(0)?;
    assert_masked(&sample, "normals", &[NAN, NAN, NAN, 0., -0.8, -0.8]);
    assert_values(&sample["normals.valid"], &[0., 1.]);

    let task = reader.task("normals")?;
    let normals = Tensor::new(&[[[0.5f32, -0.75, -0.25]]], &Device::Cpu)?;
    task.save_to_disk(&normals, data.beside("saved.npy"))?;
    let saved = Task::new(Npz::new("n", 3)).load_from_disk(data.beside("saved.npy"))?;
    assert_values(&saved, &[150., 150., 175.]);
    Ok(())
}

#[test]
fn other_axes_refresh_cached_and_packed_statistics() -> TestResult {
    let data = one_file("normals", json!({}), &[1, 1, 3], &[0., 0.6, 0.8]);
    let mean = |reader: MultiTaskReader| -> TestResult<Vec<f64>> {
        Ok(reader.statistics()?.task("normals")?.mean().to_vec())
    };
    assert_near(&mean(data.open())?, &[0., 0.6, 0.8], 1e-6);
    data.open().packer(data.beside("pack")).write()?;

    data.describe(json!({"tasks": {"normals": {"kind": "normals", "axes": "rub"}}}));
    assert_near(&mean(data.open())?, &[0., -0.6, -0.8], 1e-6);
    assert_near(&mean(data.pack_as_described()?)?, &[0., -0.6, -0.8], 1e-6);
    Ok(())
}

#[test]
fn normals_in_the_worlds_frame_have_no_axes() {
    let keys = json!({"frame": "world", "axes": "rub"});
    let data = one_file("normals", keys, &[1, 1, 3], &[0., 0., 1.]);
    assert_says(&data.refusal(), &["\"axes\"", "world"]);
}

#[test]
fn a_pose_is_delivered_alike_from_every_stored_form() {
    let pose = POSE.as_flattened();
    let half = 0.5f64.sqrt();
    let opengl = POSE.map(|[x, y, z, shift]| [x, -y, -z, shift]);
    let millimetres = POSE.map(|[x, y, z, shift]| [x, y, z, 1000. * shift]);
    // The rows of an inverse are the camera's axes: here forward, right and down.
    let inverse_in_frd = [INVERSE[2], INVERSE[0], INVERSE[1]];
    let inverted = json!({"convention": "world_to_camera"});
    let forms: [(Value, &[usize], &[f64]); 10] = [
        (json!({}), &[4, 4], pose),
        (json!({}), &[16], pose),
        (json!({}), &[3, 4], &pose[..12]),
        (json!({}), &[1, 12], &pose[..12]),
        (json!({}), &[7], &[1., 2., 3., 0., half, 0., half]),
        (json!({}), &[7], &[1., 2., 3., 0., 0.71, 0., 0.71]),
        (json!({"axes": "rub"}), &[4, 4], opengl.as_flattened()),
        (
            json!({"scale": 0.001}),
            &[12],
            millimetres[..3].as_flattened(),
        ),
        (inverted.clone(), &[4, 4], INVERSE.as_flattened()),
        (
            with(inverted, json!({"axes": "frd"})),
            &[3, 4],
            inverse_in_frd.as_flattened(),
        ),
    ];
    for (keys, shape, numbers) in forms {
        let batch = one_file("pose", keys, shape, numbers).batch();
        assert_eq!(batch["pose"].dims(), [1, 4, 4]);
        assert_values(&batch["pose"], pose);
        assert_values(&batch["pose.valid"], &[1.]);
    }
}

#[test]
fn an_unknown_pose_is_masked() {
    let mut lost = POSE;
    lost[1][3] = f64::NEG_INFINITY;
    for (keys, numbers) in [(json!({}), lost), (json!({"invalid": 0}), [[0.; 4]; 4])] {
        let batch = one_file("pose", keys, &[4, 4], numbers.as_flattened()).batch();
        let identity = [1., 0., 0., 0., 0.].repeat(4);
        assert_values(&batch["pose"], &identity[..16]);
        assert_values(&batch["pose.valid"], &[0.]);
    }
}

#[test]
fn what_is_no_rigid_motion_is_refused() {
    let zoomed = POSE.map(|[x, y, z, shift]| [1.01 * x, y, z, shift]);
    let mirrored = POSE.map(|[x, y, z, shift]| [-x, y, z, shift]);
    let by_columns = [0, 1, 2, 3].map(|column| POSE.map(|row| row[column]));
    let cases: [(&[usize], &[f64], &str); 5] = [
        (&[4, 4], zoomed.as_flattened(), "orthonormal"),
        (&[4, 4], mirrored.as_flattened(), "mirror"),
        (&[4, 4], by_columns.as_flattened(), "transpose"),
        (&[7], &[0., 0., 0., 1., 1., 2., 3.], "quaternion"),
        (&[4, 3], &[0.; 12], "(4, 3)"),
    ];
    for (shape, numbers, word) in cases {
        let error = one_file("pose", json!({}), shape, numbers).refusal();
        assert_says(&error, &["0.npy", "task \"pose\"", word]);
    }
}

#[test]
fn settings_that_would_spoil_a_pose_are_refused() {
    let cases = [
        (json!({"axes": "ruf"}), "left-handed"),
        (json!({"convention": "inverse"}), "world_to_camera"),
        (json!({"offset": 1}), "\"offset\""),
        (json!({"clip": [0, 1]}), "\"clip\""),
        (json!({"scale": [1, 2, 3]}), "only one"),
        (json!({"normalization": "min_max"}), "never normalized"),
    ];
    for (keys, word) in cases {
        let data = one_file("pose", keys, &[4, 4], POSE.as_flattened());
        assert_says(&data.refusal(), &[word]);
    }
    let data = one_file("pose", json!({}), &[4, 4], POSE.as_flattened());
    data.describe(json!({
        "tasks": {"pose": {"kind": "pose"}},
        "transforms": [{"op": "normalize", "mean": 0, "std": 2, "keys": ["pose"]}],
    }));
    assert_says(&data.refusal(), &["never normalized", "\"keys\""]);
}

#[test]
fn a_pose_is_saved_in_its_stored_convention() -> TestResult {
    let data = Data::new();
    let path = data.path("pose.npy");
    let extrinsics = Pose::new("pose").with_convention(Convention::WorldToCamera);
    let task = Task::new(extrinsics.with_axes(Axes::OPENGL)).with_scale([0.5]);
    task.save_to_disk(&Tensor::new(&POSE, &Device::Cpu)?, &path)?;
    let expected = [
        [0., 0., -1., 6.],
        [0., -1., 0., 4.],
        [-1., 0., 0., 2.],
        [0., 0., 0., 1.],
    ];
    let saved = Task::new(Vector::new("pose")).load_from_disk(&path)?;
    assert_values(&saved, expected.as_flattened());

    // These have rounded rotations with zeros in them, which two inversions do not keep exactly.
    let reader = scene().build()?;
    for index in 0..reader.len() {
        let pose = &reader.get_raw(index)?["pose"];
        task.save_to_disk(pose, &path)?;
        assert_near(&flat(&task.load_from_disk(&path)?), &flat(pose), 1e-12);
    }
    Ok(())
}

/// One row of depths, whose pixels look along (0, 0.5, 1), (1, 0.5, 1) and (2, 0.5, 1).
fn depths_with(derived: Value) -> Data {
    let data = one_file("pose", json!({}), &[4, 4], POSE.as_flattened());
    data.put("depth/0.npy", [1, 3], [2f32, 3., 0.]);
    data.describe(json!({
        "tasks": {
            "depth": {"kind": "depth"},
            "k": {"kind": "intrinsics", "value": [[1, 0, 0], [0, 2, -1], [0, 0, 1]]},
            "pose": {"kind": "pose"},
            "derived": derived,
        },
        "normalization": "standardization",
    }));
    data
}

#[test]
fn points_lie_in_the_cameras_or_the_worlds_frame_and_are_not_normalized() {
    let batch = depths_with(json!({"kind": "points", "from": ["depth", "k"]})).batch();
    assert_eq!(batch["derived"].dims(), [1, 1, 3, 3]);
    assert_masked(&batch, "derived", &[0., 1., 2., 3., 1.5, 3., NAN, NAN, NAN]);
    assert_values(&batch["derived.valid"], &[1., 1., 0.]);

    let data = depths_with(json!({"kind": "points", "from": ["depth", "k", "pose"]}));
    let batch = data.batch();
    assert_masked(&batch, "derived", &[3., 3., 3., 4., 3.5, 0., NAN, NAN, NAN]);
    assert_values(&batch["pose"], POSE.as_flattened());

    data.put("pose/0.npy", [7], [NAN; 7]);
    assert_values(&data.batch()["derived.valid"], &[0., 0., 0.]);
}

#[test]
fn a_pack_stores_points_and_derives_them_again_for_another_convention() -> TestResult {
    let data = depths_with(json!({"kind": "points", "from": ["depth", "k", "pose"]}));
    data.open()
        .packer(data.beside("pack"))
        .store_derived(true)
        .write()?;
    let points = &data.pack_as_described()?.get(0)?["derived"];
    assert_values(points, &[3., 3., 3., 4., 3.5, 0., 0., 0., 0.]);

    let inverted = Pose::new("pose").with_convention(Convention::WorldToCamera);
    let pack = MultiTaskReader::builder(data.beside("pack")).manifest();
    let points = &pack.no_cache().task(inverted).build()?.get(0)?["derived"];
    assert_values(points, &[1., -1., -1., 0., -0.5, 2., 0., 0., 0.]);
    Ok(())
}

#[test]
fn points_name_the_input_that_does_not_fit() {
    let refusal = |from| depths_with(json!({"kind": "points", "from": from})).refusal();
    assert_says(&refusal(json!(["depth"])), &["\"from\"", "intrinsics"]);
    assert_says(&refusal(json!(["depth", "k", "k"])), &["needs a pose"]);
}

#[test]
fn a_distance_along_the_ray_becomes_depth() -> TestResult {
    let data = depths_with(json!({"kind": "depth_from_distance", "from": ["depth", "k"]}));
    let expected = [2. / 1.25f64.sqrt(), 3. / 1.5, NAN];
    assert_values(&data.open().get_raw(0)?["derived"], &expected);
    Ok(())
}

#[cfg(feature = "cli")]
#[test]
fn info_names_the_kinds_as_a_manifest_does() -> TestResult {
    for kind in ["points", "depth_from_distance"] {
        let data = depths_with(json!({"kind": kind, "from": ["depth", "k"]}));
        let output = data.command("info", &[&"--json"]).output()?;
        let info = serde_json::from_slice::<Value>(&output.stdout)?.to_string();
        assert_says(
            &info,
            &[&format!("\"kind\":\"{kind}\""), "\"kind\":\"pose\""],
        );
    }
    Ok(())
}

fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.retain(|number| number.is_finite());
    assert!(numbers.len() > 5000, "only {} pixels count", numbers.len());
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}

#[test]
fn the_scenes_normals_fit_its_depth() -> TestResult {
    let mut reader = scene().build()?;
    reader.add_task(NormalsFromDepth::new("derived", "depth", "intrinsics"))?;
    for id in ["train/0", "train/13", "val/4"] {
        let sample = reader.get_raw(id)?;
        let cosines = (&sample["normals"] * &sample["derived"])?.sum(2)?;
        assert!(median(flat(&cosines)) > 0.999);
    }
    Ok(())
}

/// The x and y at which a point of the world appears in a sample.
fn pixel_of(point: &[f64], pose: &[f64], camera: &[f64]) -> [f64; 2] {
    let along = |axis: usize| -> f64 {
        let part = |row: usize| pose[4 * row + axis] * (point[row] - pose[4 * row + 3]);
        (0..3).map(part).sum()
    };
    [
        camera[0] * along(0) / along(2) + camera[2],
        camera[4] * along(1) / along(2) + camera[5],
    ]
}

#[test]
fn the_scenes_poses_carry_its_depth_to_where_its_flow_points() -> TestResult {
    let mut reader = scene().build()?;
    reader.add_task(Points::new("points", "depth", "intrinsics").in_world_frame("pose"))?;
    for [id, next_id] in [["train/0", "train/1"], ["val/3", "val/4"]] {
        let sample = reader.get_raw(id)?;
        let next = reader.get_raw(next_id)?;
        let pose = flat(&next["pose"]);
        let camera = flat(&next["intrinsics"]);
        let width = sample["flow"].dim(1)?;
        let flow = flat(&sample["flow"]);
        let mut misses = Vec::new();
        for (index, point) in flat(&sample["points"]).chunks(3).enumerate() {
            let [x, y] = pixel_of(point, &pose, &camera);
            let flow_x = x - (index % width) as f64;
            let flow_y = y - (index / width) as f64;
            misses.push((flow_x - flow[2 * index]).hypot(flow_y - flow[2 * index + 1]));
        }
        assert!(median(misses) < 0.01);
    }
    Ok(())
}
