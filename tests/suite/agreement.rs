//! What `check` says of sizes, cameras, unpaired steps and stored files of derived tasks.

use serde_json::{Value, json};

use crate::common::*;

const SIZES: &str = "sizes that disagree within a sample";
const CAMERAS: &str = "settings that loading refuses";
const UNPAIRED: &str = "steps that part an image from its labels";
const STALE: &str = "stored files that differ from their derivation";

/// The cases of the findings with this title.
fn items(data: &Data, manifest: Value, title: &str) -> Vec<String> {
    let findings = data.describe(manifest).builder().check().unwrap();
    let chosen = findings.iter().filter(|finding| finding.title() == title);
    chosen
        .flat_map(|finding| finding.items().to_vec())
        .collect()
}

/// One sample, with `rgb` and `labels` of 4×4 pixels and `small` of 2×2.
fn two_sizes() -> Data {
    let data = Data::new();
    data.put("rgb/0.npy", [4, 4, 3], 0..48u8);
    data.put("labels/0.npy", [4, 4], [0u8, 1].repeat(8));
    data.put("small/0.npy", [2, 2], [1f32, 2., 3., 4.]);
    data
}

#[test]
fn sizes_must_agree_only_within_a_view_and_among_delivered_tasks() {
    let data = two_sizes();
    let faults = |small: Value, labels: Value| {
        let tasks = json!({
            "rgb": {"kind": "rgb"},
            "small": with(plain(1), small),
            "labels": with(classes(2), labels),
        });
        items(&data, json!({"tasks": tasks}), SIZES)
    };
    let in_b = json!({"view": "b"});
    assert_eq!(
        faults(json!({}), json!({})),
        [r#"sample "0": rgb is 4×4, small is 2×2, labels is 4×4"#]
    );
    assert_eq!(
        faults(in_b.clone(), in_b.clone()),
        [r#"sample "0": small is 2×2, labels is 4×4"#]
    );
    assert!(faults(in_b, json!({})).is_empty());
    assert!(faults(json!({"deliver": false}), json!({})).is_empty());
}

#[test]
fn two_cameras_in_a_view_with_two_sizes_are_a_fault() {
    let data = two_sizes();
    let camera = json!({"kind": "intrinsics", "value": [[2, 0, 1], [0, 2, 1], [0, 0, 1]]});
    let faults = |more: Value| {
        let tasks = with(json!({"rgb": {"kind": "rgb"}, "first": camera}), more);
        let steps = json!([{"op": "resize", "size": [4, 4]}]);
        items(&data, json!({"tasks": tasks, "transforms": steps}), CAMERAS)
    };
    let found = faults(json!({"second": camera, "small": plain(1)}));
    assert_eq!(found.len(), 1);
    assert_says(&found[0], &["\"first\"", "\"second\"", "different sizes"]);

    let in_b = |task: &Value| with(task.clone(), json!({"view": "b"}));
    assert!(faults(json!({"second": in_b(&camera), "small": in_b(&plain(1))})).is_empty());
    assert!(faults(json!({"second": camera, "labels": classes(2)})).is_empty());
    assert!(faults(json!({"small": plain(1)})).is_empty());
}

#[test]
fn an_unpaired_step_is_a_warning_only_if_it_moves_an_image_and_its_labels_apart() {
    let data = two_sizes();
    let warnings = |step: Value, labels: Value| {
        let tasks = json!({"rgb": {"kind": "rgb"}, "labels": labels});
        let steps = json!([{"op": "pad", "size": 6}, with(step, json!({"paired": false}))]);
        items(
            &data,
            json!({"tasks": tasks, "transforms": steps}),
            UNPAIRED,
        )
    };
    let flip = json!({"op": "random_horizontal_flip"});
    assert_eq!(
        warnings(flip.clone(), classes(2)),
        [r#"step 2 (random_horizontal_flip) moves "rgb" and "labels" differently"#]
    );
    let crop = json!({"op": "random_crop", "size": 3});
    assert_eq!(warnings(crop.clone(), classes(2)).len(), 1);

    for harmless in [
        json!({"op": "resize", "size": [8, 8]}),
        json!({"op": "color_jitter", "brightness": 0.5}),
        with(flip.clone(), json!({"prob": 1})),
    ] {
        assert!(warnings(harmless, classes(2)).is_empty());
    }
    let second_photo = json!({"kind": "rgb", "files": "rgb/{id}.npy"});
    assert!(warnings(crop, second_photo).is_empty());
    assert!(warnings(flip.clone(), with(classes(2), json!({"view": "b"}))).is_empty());
    assert!(warnings(flip, with(classes(2), json!({"deliver": false}))).is_empty());
}

#[test]
fn one_wrong_label_makes_a_stored_file_stale_but_not_those_derived_from_it() {
    let data = Data::new();
    for (id, stored) in [(0, [0u8, 0, 1]), (1, [0, 1, 1])] {
        data.put(&format!("fine/{id}.npy"), [1, 3], [0u8, 1, 2]);
        data.put(&format!("coarse/{id}.npy"), [1, 3], stored);
        data.put(
            &format!("swapped/{id}.npy"),
            [1, 3],
            stored.map(|class| 1 - class),
        );
    }
    data.put("fine/2.npy", [1, 3], [0u8, 1, 2]);
    data.put("coarse/3.npy", [1, 3], [1u8, 1, 1]);
    let manifest = json!({"missing": "fill_nan", "tasks": {
        "fine": classes(3),
        "coarse": {"kind": "remap", "from": ["fine"], "classes": {"a": [0, 1], "b": [2]}},
        "swapped": {"kind": "remap", "from": ["coarse"], "classes": {"b": [1], "a": [0]}},
    }});
    let found = items(&data, manifest, STALE);
    assert_eq!(found.len(), 1, "{found:?}");
    assert_says(&found[0], &["coarse/1.npy", "1 of 3 values differ"]);
}

#[test]
fn rounding_does_not_make_a_stored_file_stale_but_a_new_baseline_does() {
    let data = Data::new();
    for id in 0..3 {
        data.put(&format!("disparity/{id}.npy"), [1, 3], [3f32, 70., 0.]);
    }
    // fx · baseline / disparity is 3.333 m and 0.143 m, stored here in centimetres.
    data.put("depth/0.npy", [1, 3], [333u16, 14, 0]);
    data.put("depth/1.npy", [1, 3], [333u16, 14, 5]);
    data.put("depth/2.npy", [1, 2], [333u16, 14]);
    let stale = |baseline: f64| {
        let manifest = json!({"tasks": {
            "disparity": {"kind": "disparity"},
            "camera": {"kind": "intrinsics", "value": [[100, 0, 1], [0, 100, 0], [0, 0, 1]]},
            "depth": {
                "kind": "depth_from_disparity",
                "from": ["disparity", "camera"],
                "baseline": baseline,
                "scale": 0.01,
                "invalid": 0,
            },
        }});
        items(&data, manifest, STALE)
    };
    let found = stale(0.1);
    assert_eq!(found.len(), 2, "{found:?}");
    assert_says(&found[0], &["depth/1.npy", "1 of 3 values differ"]);
    assert_says(&found[1], &["depth/2.npy", "(1, 2, 1)", "(1, 3, 1)"]);
    assert_says(&stale(0.102)[0], &["depth/0.npy"]);
}

#[test]
fn clips_that_fit_nowhere_are_a_fault_that_says_why() {
    let data = Data::counting(3);
    let manifest = json!({"tasks": {"x": plain(1)}, "frames": [0, 3]});
    let found = items(&data, manifest.clone(), "missing files");
    assert_says(&found[0], &["no sample is left", "[0, 3]"]);

    let splits = json!({"splits": {"train": {"prefix": ""}}});
    let found = items(&data, with(manifest, splits), "empty splits");
    assert_says(&found[0], &["split \"train\"", "[0, 3]"]);
}
