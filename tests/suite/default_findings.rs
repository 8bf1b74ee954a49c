//! `check` prints each finding once and gives no harmful advice, and `plot` is bounded.

use candle_multitask::Findings;
use serde_json::{Value, json};

use crate::common::*;

fn check(data: &Data, manifest: Value) -> Findings {
    data.describe(manifest).builder().check().unwrap()
}

fn titles(findings: &Findings) -> Vec<&str> {
    findings.iter().map(|finding| finding.title()).collect()
}

#[test]
fn a_title_is_printed_once_with_ten_cases_and_json_has_all() {
    let data = Data::counting(1);
    for id in 100..130 {
        data.write(&format!("x/{id}.npy"), "junk");
    }
    let findings = data.builder().check().unwrap();
    let printed = findings.to_string();
    assert_says(&printed, &["corrupt files (30)", "109.npy", "and 20 more"]);
    assert!(!printed.contains("110.npy"));
    assert_eq!(
        findings.to_json()["faults"][0]["items"]
            .as_array()
            .unwrap()
            .len(),
        30
    );
}

#[test]
fn findings_with_one_title_and_many_fixes_share_their_ten_lines() {
    let data = Data::new();
    for id in 0..42u8 {
        let label = if id < 30 { 9 } else { id };
        data.put(&format!("y/{id}.npy"), [1, 3], [0, 1, label]);
    }
    let printed = check(&data, json!({"tasks": {"y": classes(2)}})).to_string();
    assert_eq!(printed.matches("unknown labels").count(), 1, "{printed}");
    assert_eq!(printed.matches(".npy").count(), 10, "{printed}");
    assert_says(&printed, &["(42)", "y/0.npy", "y/30.npy", "and 32 more"]);
}

#[test]
fn disparity_that_is_nowhere_positive_is_a_warning() {
    let data = Data::new();
    let found = |values: [f32; 3], scale: f64| {
        data.put("d/0.npy", [1, 3], values);
        check(
            &data,
            json!({"tasks": {"d": {"kind": "disparity", "scale": scale}}}),
        )
    };
    let negative = found([-3., -1., 0.], 0.5);
    assert_eq!(titles(&negative), ["disparity that is negative everywhere"]);
    assert_says(&negative, &["\"scale\": -0.5"]);
    assert_eq!(found([-3., -1., 0.], -0.5).warnings(), 0);
    assert_eq!(found([-3., -1., 2.], 0.5).warnings(), 0);
}

#[test]
fn keys_are_a_warning_only_if_they_leave_labels_out_of_line() {
    let data = Data::new();
    data.put("rgb/0.npy", [4, 4, 3], 0..48u8);
    data.put("y/0.npy", [4, 4], [0u8, 1].repeat(8));
    let warns = |steps: Value| {
        let tasks = json!({"rgb": {"kind": "rgb"}, "y": classes(2)});
        let findings = check(&data, json!({"tasks": tasks, "transforms": steps}));
        titles(&findings).contains(&"steps that part an image from its labels")
    };
    let only = |task: &str, step: &Value| with(step.clone(), json!({"keys": [task]}));
    let flip = json!({"op": "random_horizontal_flip", "prob": 1});
    let crop = json!({"op": "random_crop", "size": 2});
    assert!(warns(json!([only("rgb", &flip)])));
    assert!(warns(json!([only("y", &flip)])));
    assert!(warns(json!([only("rgb", &crop), only("y", &crop)])));

    assert!(!warns(json!([only("rgb", &flip), only("y", &flip)])));
    let resize = json!({"op": "resize", "size": [8, 6]});
    assert!(!warns(json!([only("rgb", &resize), flip])));
    let jitter = json!({"op": "color_jitter", "brightness": 0.5});
    assert!(!warns(json!([only("rgb", &jitter)])));
}

#[test]
fn a_principal_point_far_from_the_centre_names_the_intrinsics() {
    let data = Data::new();
    data.put("rgb/0.npy", [20, 40, 3], (0..2400).map(|it| it as u8));
    let found = |[cx, cy]: [f64; 2]| {
        let camera = json!({"kind": "intrinsics", "value": [50, 50, cx, cy]});
        check(
            &data,
            json!({"tasks": {"rgb": {"kind": "rgb"}, "k": camera}}),
        )
    };
    let doubled = found([39., 19.]);
    assert_eq!(titles(&doubled), ["intrinsics of another resolution"]);
    assert_says(&doubled, &["\"k\"", "fx and cx by about 0.500"]);
    for usual in [[19.5, 9.5], [21., 9.], [12.5, 9.5]] {
        assert_eq!(found(usual).warnings(), 0);
    }
}

#[test]
fn the_pictures_of_a_long_clip_shrink() -> TestResult {
    let data = Data::counting(200);
    let frames: Vec<i32> = (0..200).collect();
    data.describe(json!({"tasks": {"x": plain(1)}, "frames": frames}));
    let path = data.beside("sheet.png");
    data.open().sheet([0; 4], 0)?.save(&path)?;
    // A margin of 8 pixels, and 200 pictures of 160 pixels with one each.
    assert_eq!(image::image_dimensions(&path)?.0, 8 + 200 * 168);
    Ok(())
}

#[test]
fn what_loading_refuses_is_listed_once() {
    let data = Data::new();
    for id in ["train/0", "train/1", "val/0"] {
        data.put(&format!("rgb/{id}.npy"), [4, 4, 3], 0..48u8);
        data.put(&format!("right/{id}.npy"), [4, 4, 3], 1..49u8);
        data.put(&format!("small/{id}.npy"), [3, 3, 3], 0..27u8);
        data.put(&format!("disparity/{id}.npy"), [4, 4], 1..17u8);
        data.put(&format!("normals/{id}.npy"), [4, 4, 3], 0..48u8);
        data.put(
            &format!("bright/{id}.npy"),
            [4, 4, 3],
            (0..48).map(|it| it as f32 * 9e4 - 1e6),
        );
    }
    let assert_refused = |tasks: Value, more: Value, words: &str| {
        let tasks = with(json!({"rgb": {"kind": "rgb"}}), tasks);
        let splits = json!({"train": {"prefix": "train/"}, "other": {"prefix": "val/"}});
        let findings = check(&data, with(json!({"tasks": tasks, "splits": splits}), more));
        let faults: Vec<_> = findings.iter().filter(|it| it.is_fault()).collect();
        assert_eq!(faults.len(), 1, "{findings}");
        assert_says(&faults[0].help(), &[words]);
        faults[0].items().len()
    };
    let none = || json!({});
    let steps = |step: Value| json!({"transforms": [step]});
    let flip = || steps(json!({"op": "random_horizontal_flip"}));
    let in_view = json!({"kind": "rgb", "view": "second"});

    let stereo = json!({"right": in_view, "disparity": {"kind": "disparity"}});
    assert_eq!(assert_refused(stereo, flip(), "deliver"), 1);
    let held_out = json!({"splits": {"val": {"prefix": "val/"}}});
    assert_eq!(
        assert_refused(none(), with(flip(), held_out), "transforms"),
        1
    );
    let overlap = json!({"splits": {"train": {"prefix": ""}, "val": {"prefix": "val/"}}});
    assert_eq!(assert_refused(none(), overlap, "rename"), 1);
    let normalize = steps(json!({"op": "normalize", "mean": 0.5, "std": 0.25}));
    assert_eq!(assert_refused(none(), normalize, "127.5"), 1);
    let gamma = steps(json!({"op": "color_jitter", "brightness": 0.5}));
    assert_eq!(
        assert_refused(json!({"bright": {"kind": "rgb"}}), gamma, "white"),
        1
    );
    let normals = json!({"normals": {"kind": "normals"}});
    assert_eq!(assert_refused(normals, none(), "offset"), 1);
    let crop = steps(json!({"op": "random_crop", "size": 2}));
    assert_eq!(assert_refused(json!({"small": in_view}), crop, "resize"), 3);

    data.put("rgb/train/1.npy", [4, 4, 3], (0..48u16).map(|it| it * 1000));
    assert_eq!(assert_refused(none(), none(), "bit depth"), 1);
}

#[cfg(unix)]
#[test]
fn a_broken_link_beside_the_scenes_is_only_a_warning() -> TestResult {
    let data = Data::new();
    data.put("hall/x/0.npy", [1, 2], [1f32, 2.]);
    std::os::unix::fs::symlink("unmounted", data.path("checkpoints"))?;
    let task = with(plain(1), json!({"files": "{folder}/x/{id}.npy"}));
    let findings = check(&data, json!({"tasks": {"x": task}}));
    assert_eq!(titles(&findings), ["broken links"]);
    assert_eq!(findings.faults(), 0);
    Ok(())
}
