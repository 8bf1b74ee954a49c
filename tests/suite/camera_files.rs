//! Intrinsics and poses from COLMAP's models and from `transforms.json`.

use candle_multitask::Batch;
use serde_json::{Value, json};

use crate::common::*;

/// A quarter turn about z from the world to the camera, and then (1, 2, 3).
const TO_CAMERA: [f64; 7] = [
    std::f64::consts::FRAC_1_SQRT_2,
    0.0,
    0.0,
    std::f64::consts::FRAC_1_SQRT_2,
    1.0,
    2.0,
    3.0,
];
const TO_WORLD: [[f64; 4]; 4] = [
    [0.0, 1.0, 0.0, -2.0],
    [-1.0, 0.0, 0.0, 1.0],
    [0.0, 0.0, 1.0, -3.0],
    [0.0, 0.0, 0.0, 1.0],
];
/// Of a camera with f = 20 and 24 and the point (5, 3) in 8 by 12 pixels, at half that size.
const HALVED: [f64; 9] = [10.0, 0.0, 2.0, 0.0, 12.0, 1.0, 0.0, 0.0, 1.0];

fn scene(cameras: &str, keys: Value) -> (Data, Value) {
    let data = Data::new();
    for name in ["a b", "c"] {
        data.png(&format!("left/{name}.png"), [4, 6, 3], &[9; 72]);
    }
    let manifest = json!({"missing": "drop", "tasks": {
        "rgb": {"kind": "rgb", "files": "left/{id}.png"},
        "camera": with(json!({"kind": "intrinsics", "cameras": cameras}), keys),
        "pose": {"kind": "pose", "cameras": cameras},
    }});
    data.describe(manifest.clone());
    (data, manifest)
}

fn image_line(name: &str) -> String {
    format!(
        "4 {} 7 {name}\n",
        TO_CAMERA.map(|it| it.to_string()).join(" ")
    )
}

fn binary_model() -> [(&'static str, Vec<u8>); 2] {
    let floats = |all: &[f64]| Vec::from_iter(all.iter().flat_map(|it| it.to_le_bytes()));
    let (long, short) = (
        |it: u64| it.to_le_bytes().to_vec(),
        |it: u32| it.to_le_bytes().to_vec(),
    );
    let cameras = [
        long(1),
        short(7),
        short(1),
        long(12),
        long(8),
        floats(&[20.0, 24.0, 5.0, 3.0]),
    ];
    let images = [
        long(1),
        short(4),
        floats(&TO_CAMERA),
        short(7),
        b"a b.png\0".to_vec(),
        long(1),
        vec![0; 24],
    ];
    [
        ("model/cameras.bin", cameras.concat()),
        ("model/images.bin", images.concat()),
    ]
}

fn assert_first_photo_alone(data: &Data) {
    assert_eq!(data.ids(), ["a b"]);
    assert_near(&flat(&data.batch()["camera"]), &HALVED, 1e-5);
    assert_near(&flat(&data.batch()["pose"]), TO_WORLD.as_flattened(), 1e-5);
}

#[test]
fn a_text_model_is_read_however_it_is_saved() {
    let (data, _) = scene("model", json!({}));
    for (end, features) in [
        ("\n", "\n"),
        ("\r\n", "1.5 2.5 -1\n"),
        ("\r", "\n"),
        ("\n", ""),
    ] {
        let cameras = "\u{feff}# Cameras\n\n7 PINHOLE 12 8 20 24 5 3\n";
        // The other camera's photo has the name of a sample, and is not that.
        let images =
            [image_line("right/c.png"), image_line("left/a b.png")].map(|it| it + features);
        data.write("model/cameras.txt", cameras.replace('\n', end));
        data.write("model/images.txt", images.concat().replace('\n', end));
        assert_first_photo_alone(&data);
    }
}

#[test]
fn a_binary_model_wins_and_is_refused_wherever_it_is_cut() -> TestResult {
    let (data, _) = scene("model", json!({}));
    data.write("model/cameras.txt", "outdated");
    for (name, bytes) in binary_model() {
        data.write(name, bytes);
    }
    assert_first_photo_alone(&data);
    for (name, bytes) in binary_model() {
        for length in (0..bytes.len()).step_by(3) {
            data.write(name, &bytes[..length]);
            assert_says(&data.refusal(), &[&name[6..], "cut short"]);
        }
        data.write(name, bytes);
    }
    data.open().packer(data.beside("pack")).write()?;
    let packed = all(&data.pack_as_described()?);
    assert_near(&flat(&packed["camera"]), &HALVED, 1e-5);
    assert_near(&flat(&packed["pose"]), TO_WORLD.as_flattened(), 1e-5);
    Ok(())
}

fn transforms(keys: Value) -> String {
    let in_rub = TO_WORLD.map(|[x, y, z, w]| [x, -y, -z, w]);
    let frame = json!({"file_path": "./full/a b", "transform_matrix": in_rub, "fl_y": 24});
    let common =
        json!({"w": 12, "h": 8, "fl_x": 20, "fl_y": 1, "cx": 5, "cy": 3, "frames": [frame]});
    with(common, keys).to_string()
}

#[test]
fn a_lens_of_the_file_is_undone_unless_it_is_ignored_and_a_pack_keeps_it() -> TestResult {
    let lenses = [
        json!({"k1": 3}),
        json!({"is_fisheye": true, "k1": 3}),
        json!({"distortion_params": [0, 30]}),
    ];
    // Each lens takes the last pixel, but not the one at the principal point, out of the photo.
    let middle_and_corner = |batch: Batch| [24, 69].map(|at| flat(&batch["rgb"])[at].round());
    for lens in lenses {
        let (data, _) = scene("t.json", json!({}));
        data.write("t.json", transforms(json!({"k1": 0})));
        assert_eq!(middle_and_corner(data.batch()), [9.0, 9.0]);
        data.write("t.json", transforms(lens.clone()));
        assert_first_photo_alone(&data);
        assert_eq!(middle_and_corner(data.batch()), [9.0, 0.0]);
        let photos = || data.builder().inputs(["rgb"]).build()?.batch([0], 0);
        assert_eq!(middle_and_corner(photos()?), [9.0, 0.0]);
        data.open().packer(data.beside("pack")).write()?;
        std::fs::remove_file(data.path("t.json"))?;
        assert_eq!(middle_and_corner(photos()?), [9.0, 9.0]);
        assert_eq!(
            middle_and_corner(all(&data.pack_as_described()?)),
            [9.0, 0.0]
        );

        let (data, _) = scene("t.json", json!({"lens": "ignore"}));
        data.write("t.json", transforms(lens));
        assert_eq!(middle_and_corner(data.batch()), [9.0, 9.0]);
    }
    Ok(())
}

#[test]
fn a_clip_stays_within_one_file_of_cameras_in_a_pack_too() -> TestResult {
    let (data, manifest) = scene("*.json", json!({}));
    data.png("left/d.png", [4, 6, 3], &[9; 72]);
    data.write("t.json", transforms(json!({})));
    let frame = |name| json!({"file_path": name, "transform_matrix": TO_WORLD, "fl_y": 24});
    data.write(
        "u.json",
        transforms(json!({"frames": [frame("c"), frame("d")]})),
    );
    data.open().packer(data.beside("pack")).write()?;
    data.describe(with(
        manifest,
        json!({"sequence": "folder", "frames": [0, 1]}),
    ));
    assert_eq!(data.ids(), ["c"]);
    assert_eq!(Vec::from_iter(data.pack_as_described()?.ids()), ["c"]);
    Ok(())
}

#[test]
fn init_drafts_a_model_beside_its_photos() -> TestResult {
    let data = Data::new();
    data.png("images/a b.png", [4, 6, 3], &[9; 72]);
    data.png("images/unregistered.png", [4, 6, 3], &[9; 72]);
    for (name, bytes) in binary_model() {
        data.write(&name.replace("model", "sparse/0"), bytes);
    }
    let batch = data
        .describe(data.bare().draft_manifest()?.manifest().clone())
        .batch();
    assert_near(&flat(&batch["camera"]), &HALVED, 1e-5);
    assert_near(&flat(&batch["pose"]), TO_WORLD.as_flattened(), 1e-5);
    Ok(())
}

#[test]
fn what_would_give_wrong_cameras_is_refused() {
    let (data, mut manifest) = scene("*.json", json!({}));
    data.write("t.json", transforms(json!({"w": 20})));
    assert_says(&data.refusal(), &["t.json", "no scale"]);
    data.write("t.json", transforms(json!({})));
    data.write("u.json", transforms(json!({})));
    assert_says(&data.refusal(), &["t.json", "u.json", "both the sample"]);
    manifest["tasks"]["pose"]["axes"] = json!("rub");
    assert_says(
        &data.describe(manifest).refusal(),
        &["\"axes\"", "\"cameras\""],
    );
}

#[test]
fn a_photo_never_gets_the_camera_of_its_namesake_in_another_folder() {
    let (data, _) = scene("*.json", json!({}));
    data.png("full/a b.png", [4, 6, 3], &[9; 72]);
    data.write("t.json", transforms(json!({})));
    assert_says(&data.refusal(), &["is full/a b.png", "left/a b.png"]);
    data.write("t.json", transforms(json!({"fl_x": 5})));
    data.write("u.json", transforms(json!({})).replace("full", "left"));
    assert_first_photo_alone(&data);
}
