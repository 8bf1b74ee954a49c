//! The key `valid_from`: holes that another task marks.

use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::{IGNORED, *};
use crate::encodings::old_pack_with;

/// The depth `x` is 1, 2, 3 and 6, and `known` takes the first two away.
fn masked_depth() -> Data {
    let data = Data::new();
    data.put("x/0.npy", [2, 2], [10u16, 20, 30, 60]);
    data.put("known/0.npy", [2, 2], [0., NAN, -1., 0.5]);
    data.describe(manifest());
    data
}

fn manifest() -> Value {
    json!({"tasks": {
        "x": {"kind": "depth", "scale": 0.1, "valid_from": "known"},
        "known": {"kind": "npz", "channels": 1, "deliver": false},
    }})
}

fn mean(reader: &MultiTaskReader, task: &str) -> TestResult<f64> {
    Ok(reader.statistics()?.task(task)?.mean()[0])
}

#[test]
fn zero_and_nan_make_holes_in_samples_masks_and_statistics() -> TestResult {
    let data = masked_depth();
    let typed = data
        .bare()
        .task(
            Task::new(Depth::new("x"))
                .with_scale([0.1])
                .with_valid_from("known"),
        )
        .task(Npz::new("known", 1));
    for reader in [data.open(), typed.build()?] {
        let sample = reader.get(0)?;
        assert_masked(&sample, "x", &[NAN, NAN, 3., 6.]);
        assert_values(&sample["x.valid"], &[0., 0., 1., 1.]);
        assert_near(&[mean(&reader, "x")?], &[4.5], 1e-9);
    }
    Ok(())
}

#[test]
fn labels_mask_and_are_masked() {
    let data = Data::new();
    data.put("known/0.npy", [1, 4], [0u8, 255, 1, 2]);
    data.put("x/0.npy", [1, 4], [1u8, 1, 0, 1]);
    for (keys, expected) in [
        (json!({}), vec![IGNORED, IGNORED, 0., 1.]),
        (
            json!({"one_hot": true}),
            vec![0., 0., 0., 0., 1., 0., 0., 1.],
        ),
    ] {
        let x = with(classes(2), json!({"valid_from": "known"}));
        let known = with(classes(3), json!({"ignore": 255}));
        data.describe(json!({"tasks": {"x": with(x, keys.clone()), "known": with(known, keys)}}));
        assert_values(&data.batch()["x"], &expected);
        assert_values(&data.batch()["x.valid"], &[0., 0., 1., 1.]);
    }
}

#[test]
fn the_holes_stay_out_of_a_resize_in_any_kind() {
    let data = Data::new();
    data.put("x/0.npy", [1, 2], [4u8, 200]);
    data.put("known/0.npy", [1, 2], [1u8, 0]);
    let mut manifest = manifest();
    manifest["tasks"]["x"] = with(plain(1), json!({"valid_from": "known"}));
    manifest["transforms"] = json!([{"op": "resize", "size": [1, 4]}]);
    let batch = data.describe(manifest).batch();
    assert_masked(&batch, "x", &[4., 4., NAN, NAN]);
    assert_values(&batch["x.valid"], &[1., 1., 0., 0.]);
}

#[test]
fn a_dark_photo_keeps_its_white() {
    let data = Data::new();
    data.png("x/0.png", [1, 2, 3], &[1, 1, 1, 9, 9, 9]);
    data.put("known/0.npy", [1, 2], [1u8, 0]);
    let mut manifest = manifest();
    manifest["tasks"]["x"] = json!({"kind": "rgb", "valid_from": "known"});
    manifest["tasks"]["hsv"] = json!({"kind": "hsv", "from": "x"});
    let batch = data.describe(manifest).batch();
    assert_masked(&batch, "hsv", &[0., 0., 1. / 255., NAN, NAN, NAN]);
}

#[test]
fn derived_tasks_see_the_holes_and_can_mask_and_be_masked() {
    let data = masked_depth();
    data.put("labels/0.npy", [2, 2], [1u8, 1, 0, 1]);
    let mut manifest = manifest();
    let groups = json!({"no": [0], "yes": [1]});
    let more = json!({
        "k": {"kind": "intrinsics", "value": [1, 1, 0, 0]},
        "points": {"kind": "points", "from": ["x", "k"], "valid_from": "object"},
        "object": {"kind": "remap", "from": "labels", "classes": groups, "deliver": false},
        "labels": classes(2),
    });
    manifest["tasks"] = with(manifest["tasks"].take(), more);
    let batch = data.describe(manifest).batch();
    assert_values(&batch["points.valid"], &[0., 0., 0., 1.]);
    assert_near(&flat(&batch["points"])[9..], &[6., 6., 6.], 1e-5);
}

#[test]
fn a_changed_or_new_mask_refreshes_the_statistics() -> TestResult {
    let data = masked_depth();
    data.put("x/1.npy", [1, 1], [90u16]);
    data.describe(with(manifest(), json!({"missing": "fill_nan"})));
    assert_near(&[mean(&data.open(), "x")?], &[4.5], 1e-9);
    data.put("known/0.npy", [2, 2], [1u8, 0, 0, 0]);
    assert_near(&[mean(&data.open(), "x")?], &[1.], 1e-9);
    data.put("known/1.npy", [1, 1], [1u8]);
    assert_near(&[mean(&data.open(), "x")?], &[5.], 1e-9);
    Ok(())
}

#[test]
fn a_missing_mask_follows_the_policy() -> TestResult {
    let data = masked_depth();
    data.put("x/1.npy", [2, 2], [7u16; 4]);
    assert_says(&data.refusal(), &["task \"known\" has no file for", "1"]);
    data.describe(with(manifest(), json!({"missing": "drop"})));
    assert_eq!(data.ids(), ["0"]);
    data.describe(with(manifest(), json!({"missing": "fill_zero"})));
    data.open().packer(data.beside("pack")).write()?;
    for reader in [data.open(), data.pack_as_described()?] {
        assert_values(&reader.get("1")?["x.valid"], &[0.; 4]);
    }
    Ok(())
}

#[test]
fn each_frame_of_a_clip_has_its_own_mask() {
    let data = masked_depth();
    for frame in [1, 2] {
        data.put(&format!("x/{frame}.npy"), [2, 2], [7u16; 4]);
    }
    data.put("known/1.npy", [2, 2], [1u8, 0, 0, 0]);
    data.describe(with(
        manifest(),
        json!({"frames": [0, 1], "missing": "drop"}),
    ));
    assert_eq!(data.ids(), ["0"]);
    assert_values(&data.batch()["x.valid"], &[0., 0., 1., 1., 1., 0., 0., 0.]);
}

#[test]
fn a_pack_follows_a_mask_that_is_added_changed_or_removed() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [3, 1], [10u16, 20, 60]);
    data.put("known/0.npy", [3, 1], [1u8, 0, 2]);
    let masked = with(
        manifest(),
        json!({"transforms": [{"op": "center_crop", "size": 1}]}),
    );
    let mut unmasked = masked.clone();
    unmasked["tasks"]["x"]["valid_from"] = Value::Null;
    let mut changed = masked.clone();
    changed["tasks"]["known"]["offset"] = json!(-1);

    for packed in [&masked, &unmasked] {
        data.describe(packed.clone())
            .open()
            .packer(data.beside("pack"))
            .force(true)
            .write()?;
        for (manifest, middle, expected_mean) in
            [(&masked, 0., 3.5), (&unmasked, 2., 3.), (&changed, 2., 4.)]
        {
            let pack = data.describe(manifest.clone()).pack_as_described()?;
            assert_values(&pack.get(0)?["x"], &[middle]);
            assert_near(&[mean(&pack, "x")?], &[expected_mean], 1e-9);
        }
    }
    Ok(())
}

#[test]
fn a_version_1_pack_derives_anew_what_a_new_mask_changes() -> TestResult {
    let read = |keys: Value, task: &str| -> TestResult<Vec<f64>> {
        let data = old_pack_with("derived-pack", "disparity", keys)?;
        Ok(flat(&data.open().with_tasks([task])?.get_raw(0)?[task]))
    };
    let mut expected = read(json!({}), "stereo")?;
    for (depth, label) in expected.iter_mut().zip(read(json!({}), "remap")?) {
        if label != 1. {
            *depth = NAN;
        }
    }
    assert!(expected.iter().any(|depth| depth.is_nan()));
    assert_near(
        &read(json!({"valid_from": "remap"}), "stereo")?,
        &expected,
        1e-6,
    );
    Ok(())
}

#[test]
fn a_mask_that_cannot_work_is_refused() -> TestResult {
    let data = masked_depth();
    let removed = data.open().remove_task("known");
    assert_says(&removed.unwrap_err(), &["\"x\" names it in \"valid_from\""]);

    let refusal = |task: &str, keys: Value| {
        let mut manifest = manifest();
        manifest["tasks"][task] = keys;
        data.describe(manifest).refusal()
    };
    let depth_from = |name: &str| json!({"kind": "depth", "valid_from": name});
    assert_says(
        &refusal("x", depth_from("know")),
        &["\"valid_from\"", "\"known\""],
    );
    assert_says(&refusal("x", depth_from("x")), &["x → x", "\"valid_from\""]);
    assert_eq!(refusal("known", depth_from("x")).kind(), ErrorKind::Cycle);
    for known in [plain(2), json!({"kind": "vector"})] {
        assert_says(
            &refusal("known", known),
            &["task \"x\"", "one channel or labels"],
        );
    }
    let vector = json!({"kind": "vector", "valid_from": "known"});
    assert_says(&refusal("x", vector), &["only an image"]);

    data.put("known/0.npy", [1, 4], [1u8; 4]);
    let error = data.describe(manifest()).refusal();
    assert_says(
        &error,
        &["x/0.npy", "\"valid_from\" \"known\"", "same size"],
    );
    data.write("known/0.npy", "damaged");
    assert_eq!(data.refusal().task(), Some("known"));
    Ok(())
}

#[test]
fn one_file_is_not_loaded_without_the_holes_that_another_marks() -> TestResult {
    let data = masked_depth();
    let loaded = data.open().task("x")?.load_from_disk(data.path("x/0.npy"));
    assert_says(&loaded.unwrap_err(), &["0.npy", "known", "get_raw"]);
    Ok(())
}
