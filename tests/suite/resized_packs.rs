//! A resized pack gives what a `resize` of its source gives, but for rounding.

use candle_multitask::{Array, ErrorKind, MultiTaskReader, Representation, Result, Values};
use serde_json::{Value, json};

use crate::common::*;

fn resized(reader: &MultiTaskReader, size: [usize; 2]) -> Result<Data> {
    let pack = Data::new();
    reader.packer(&pack.root).resize(size).write()?;
    Ok(pack)
}

/// The values of the task `x`, which has the first file, once that is packed at `size`.
fn resized_x(data: &Data, task: Value, size: [usize; 2]) -> Result<Vec<f64>> {
    data.describe(json!({"tasks": {"x": task}}));
    Ok(flat(&resized(&data.open(), size)?.open().get_raw(0)?["x"]))
}

/// A photo of 4×8, a disparity of half its size, labels and a constant camera.
fn stereo() -> (Data, Value) {
    let data = Data::new();
    for (id, far) in [(0, 800u16), (1, 1600)] {
        data.put(
            &format!("rgb/{id}.npy"),
            [4, 8, 3],
            [10u8, 20, 30].repeat(32),
        );
        data.put(
            &format!("disparity/{id}.npy"),
            [2, 4],
            [0, 0, far, far].repeat(2),
        );
        data.put(
            &format!("label/{id}.npy"),
            [2, 4],
            [0u8, 1, 2, 255].repeat(2),
        );
    }
    let tasks = json!({
        "rgb": {"kind": "rgb"},
        "disparity": {"kind": "disparity", "scale": 0.01, "invalid": 0},
        "label": {"kind": "classification", "classes": 3, "ignore": 255},
        "camera": {"kind": "intrinsics", "value": [[8, 0, 3.5], [0, 8, 1.5], [0, 0, 1]]},
        "depth": {"kind": "depth_from_disparity", "from": ["disparity", "camera"], "baseline": 2},
    });
    data.describe(json!({"tasks": tasks}));
    (data, tasks)
}

#[test]
fn tasks_of_different_sizes_and_a_constant_camera_are_made_to_fit() -> TestResult {
    let (data, _) = stereo();
    let pack = resized(&data.open(), [1, 2])?;
    let repacked = Data::new();
    let reader = pack.open();
    reader
        .packer(&repacked.root)
        .compress(true)
        .store_derived(true)
        .write()?;
    let in_two_steps = resized(&resized(&data.open(), [2, 4])?.open(), [1, 2])?;
    for pack in [pack, repacked, in_two_steps] {
        let reader = pack.open();
        assert_eq!(reader.resized_to(), Some([1, 2]));
        let sample = reader.get_raw(0)?;
        assert_values(&sample["rgb"], &[10., 20., 30., 10., 20., 30.]);
        assert_values(&sample["disparity"], &[NAN, 4.]);
        assert_values(&sample["label"], &[1., IGNORED]);
        assert_values(&sample["camera"], &[2., 0., 0.5, 0., 2., 0., 0., 0., 1.]);
        assert_values(&sample["depth"], &[NAN, 1.]);
        let statistics = reader.statistics()?;
        assert_eq!(statistics.task("disparity")?.mean(), [6.]);
        assert_eq!(statistics, pack.builder().no_cache().build()?.statistics()?);
    }
    assert_eq!(data.open().resized_to(), None);
    Ok(())
}

#[test]
fn a_task_is_derived_with_the_resized_camera_where_the_photo_is_missing() -> TestResult {
    let (data, tasks) = stereo();
    std::fs::remove_file(data.path("rgb/1.npy"))?;
    data.describe(json!({"tasks": tasks, "missing": "fill_nan"}));
    let reader = resized(&data.open(), [1, 2])?.open();
    // fx · baseline is 2 · 2, and the resized disparities are 4 and 8.
    assert_eq!(reader.statistics()?.task("depth")?.mean(), [0.75]);
    Ok(())
}

#[test]
fn a_pack_of_one_split_is_normalized_by_the_resized_training_samples() -> TestResult {
    let (data, mut tasks) = stereo();
    tasks["disparity"]["normalization"] = json!("standardization");
    let splits = json!({"train": {"ids": ["1"]}, "val": {"ids": ["0"]}});
    data.describe(json!({"tasks": tasks, "splits": splits}));
    let pack = resized(&data.open().split("val")?, [1, 2])?;
    let reader = pack.open();
    assert_eq!(reader.task("disparity")?.statistics().unwrap().mean(), [8.]);
    assert_says(
        &resized(&reader, [1, 1]).err().unwrap(),
        &["samples that it lacks"],
    );
    Ok(())
}

#[test]
fn later_changes_of_a_resized_pack_work_or_are_refused() -> TestResult {
    let (data, tasks) = stereo();
    let pack = resized(&data.open(), [1, 2])?;
    let change = |task: &str, key: &str, value: Value| {
        let mut tasks = tasks.clone();
        tasks[task][key] = value;
        pack.describe(json!({"tasks": tasks}))
    };
    let batch = change("disparity", "scale", json!(0.02))
        .open()
        .get_raw(0)?;
    assert_values(&batch["disparity"], &[NAN, 8.]);
    let batch = change("label", "ignore", json!([1, 255]))
        .open()
        .get_raw(0)?;
    assert_values(&batch["label"], &[IGNORED, IGNORED]);

    let camera = json!([[9, 0, 3.5], [0, 9, 1.5], [0, 0, 1]]);
    for (task, key, value) in [
        ("disparity", "invalid", json!(800)),
        ("disparity", "offset", json!(1)),
        ("disparity", "kind", json!("depth")),
        ("disparity", "valid_from", json!("label")),
        ("rgb", "select", json!([2, 1, 0])),
        ("camera", "value", camera.clone()),
    ] {
        assert_says(
            &change(task, key, value).refusal(),
            &[task, "was resized to 1×2"],
        );
    }
    let another = json!({"other": {"kind": "intrinsics", "value": camera}});
    pack.describe(json!({"tasks": with(tasks, another)}));
    assert_says(&pack.refusal(), &["other", "was resized"]);
    Ok(())
}

#[test]
fn encoded_flow_is_scaled_and_keeps_its_holes() -> TestResult {
    let data = Data::new();
    let row = [[0u16; 3], [0; 3], [49152, 32768, 1], [49152, 32768, 1]].concat();
    data.put("x/0.npy", [4, 4, 3], row.repeat(4));
    let kitti = resized_x(&data, json!({"kind": "flow", "encoding": "kitti"}), [2, 2])?;
    assert_eq!(kitti[2..4], [128., 0.]);
    assert_near(&kitti[..2], &[NAN, NAN], 0.);
    // Three quarters of the range are half of the 3 pixels between the first and the last.
    let vkitti = resized_x(&data, json!({"kind": "flow", "encoding": "vkitti"}), [2, 2])?;
    assert_near(&vkitti[..4], &[NAN, NAN, 0.75, 0.], 1e-4);
    let error = resized_x(&data, json!({"kind": "flow", "encoding": "kitti"}), [4, 16]);
    assert_says(
        &error.unwrap_err(),
        &["encoding cannot hold", "without --resize"],
    );
    Ok(())
}

#[test]
fn rounding_makes_no_holes_and_what_does_not_fit_is_refused() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 4], [1u8; 4]);
    let disparity = json!({"kind": "disparity", "invalid": 0});
    assert_eq!(resized_x(&data, disparity.clone(), [1, 1])?, [1.]);

    data.put("x/0.npy", [1, 4], [200u8; 4]);
    for (keys, width, cause) in [
        (json!({}), 8, "400 does not fit its uint8"),
        (json!({"clip": [150, 250]}), 2, "clip"),
        (json!({"valid_range": [150, 250]}), 2, "valid_range"),
    ] {
        let error = resized_x(&data, with(disparity.clone(), keys), [1, width]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert_says(&error, &["0.npy", cause]);
    }
    Ok(())
}

#[test]
fn channel_keys_and_axes_apply_as_they_do_to_the_files() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 2, 3], [250u8, 0, 7, 10, 1, 9]);
    for (task, expected) in [
        (with(plain(2), json!({"select": [2, 0]})), &[8., 130.][..]),
        (with(plain(1), json!({"combine": [1, 256, 0]})), &[258.]),
        (with(classes(2), json!({"threshold": 50})), &[0.]),
        (json!({"kind": "rgb", "select": [0]}), &[130.; 3]),
    ] {
        assert_eq!(resized_x(&data, task, [1, 1])?, expected);
    }
    data.put("x/0.npy", [1, 2, 3], [0f32, 1., 0., 0., 0., 1.]);
    let normals = resized_x(&data, json!({"kind": "normals", "axes": "rub"}), [1, 1])?;
    assert_near(&normals, &[0., -0.5f64.sqrt(), -0.5f64.sqrt()], 1e-6);
    Ok(())
}

#[test]
fn masked_pixels_stay_out_of_blends_and_stay_masked() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 4], [900f32, 900., 4., 4.]);
    data.put("mask/0.npy", [1, 4], [0f32, 0., 1., 1.]);
    let masked = with(plain(1), json!({"valid_from": "mask"}));
    data.describe(json!({"tasks": {"x": masked, "mask": plain(1)}}));
    assert_values(
        &resized(&data.open(), [1, 2])?.open().get_raw(0)?["x"],
        &[NAN, 4.],
    );
    Ok(())
}

#[test]
fn each_view_has_its_own_camera_and_flow_points_into_its_target() -> TestResult {
    let data = Data::new();
    data.put("left/0.npy", [2, 2], [0u8; 4]);
    data.put("right/0.npy", [4, 4], [0u8; 16]);
    data.put("flow/0.npy", [2, 2, 2], [1.5f32; 8]);
    data.write("cameras.txt", "7 4 4 1.5 1.5");
    let camera = json!({"kind": "intrinsics", "files": "cameras.txt", "select": [1, 2, 3, 4]});
    data.describe(json!({"tasks": {
        "left": with(plain(1), json!({"view": "left"})),
        "right": with(plain(1), json!({"view": "right"})),
        "flow": {"kind": "flow", "view": "left", "to": "right"},
        "camera": with(camera, json!({"view": "right"})),
    }}));
    let sample = resized(&data.open(), [2, 2])?.open().get_raw(0)?;
    assert_values(&sample["camera"], &[2., 0., 0.5, 0., 2., 0.5, 0., 0., 1.]);
    // The first pixel ends at 1.5 of the larger image, which is 0.5 of the smaller.
    assert_values(&sample["flow"], &[0.5, 0.5, 0., 0.5, 0.5, 0., 0., 0.]);
    Ok(())
}

/// A kind whose `encode`, the default, does not undo its `decode`.
struct Squares;

impl Representation for Squares {
    fn name(&self) -> &str {
        "x"
    }

    fn channels(&self) -> usize {
        1
    }

    fn decode(&self, stored: Array) -> Result<Values> {
        let squares = stored.to_vec::<f32>()?.iter().map(|it| it * it).collect();
        Values::new(squares, stored.shape())
    }
}

#[test]
fn a_kind_that_cannot_encode_and_sizes_that_cannot_be_are_refused() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 2], [2f32, 4.]);
    let reader = data.bare().task(Squares).build()?;
    let refusal = |size| resized(&reader, size).err().unwrap();
    assert_says(&refusal([1, 1]), &["no `encode`"]);
    assert_says(&refusal([0, 1]), &["at least 1"]);
    assert_eq!(refusal([usize::MAX, 9]).kind(), ErrorKind::Limit);
    Ok(())
}

#[cfg(feature = "cli")]
#[test]
fn the_command_writes_such_packs_and_info_says_so() -> TestResult {
    let (data, _) = stereo();
    let pack = Data::new();
    let write = |size: &str| {
        let mut command = data.command("pack", &[&"-o", &pack.root, &"--compress"]);
        command.args(["--resize", size]).output()
    };
    assert_says(
        &String::from_utf8(write("2x4")?.stderr)?,
        &["such as 480,640"],
    );
    assert!(write("2, 4")?.status.success());
    let text = String::from_utf8(pack.command("info", &[]).output()?.stdout)?;
    assert_says(&text, &["resized to 2×4", "compressed", "[2, 4, 3]"]);
    let info: Value = serde_json::from_slice(&pack.command("info", &[&"--json"]).output()?.stdout)?;
    assert_eq!(info["resized"], json!([2, 4]));
    assert_eq!(info["compressed"], true);
    Ok(())
}
