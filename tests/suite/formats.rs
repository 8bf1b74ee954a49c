//! Files as NumPy, Pillow and OpenCV write them, and saving.

use std::fs;

use candle_core::{DType, Device, Tensor};
use candle_multitask::*;
use serde_json::json;

use crate::common::{IGNORED, *};

fn load(task: impl Into<Task>, name: &str) -> Tensor {
    task.into()
        .load_from_disk(fixture("formats").join(name))
        .unwrap()
}

fn refusal(task: impl Into<Task>, name: &str) -> Error {
    task.into()
        .load_from_disk(fixture("formats").join(name))
        .unwrap_err()
}

fn bytes_of(name: &str) -> Vec<u8> {
    fs::read(fixture("formats").join(name)).unwrap()
}

fn load_photo(data: &Data, bytes: &[u8]) -> Result<Tensor> {
    data.write("photo.jpg", bytes);
    Task::new(Rgb::new("rgb")).load_from_disk(data.path("photo.jpg"))
}

#[test]
fn every_format_dtype_and_orientation_reads_as_python_reads_it() {
    for (name, file) in expected()["files"].as_object().unwrap() {
        let shape: Vec<usize> = serde_json::from_value(file["shape"].clone()).unwrap();
        let found = load(Npz::new("x", shape[2]), name);
        assert_eq!(found.dims(), shape, "{name}");
        let as_f32: Vec<f64> = flat(&found)
            .iter()
            .map(|&value| f64::from(value as f32))
            .collect();
        // JPEG decoders round differently.
        let tolerance = if name.ends_with("jpg") { 2.0 } else { 0.0 };
        assert_near(&as_f32, &numbers(&file["values"]), tolerance);
    }
}

#[test]
fn floats_load_as_f32_and_integers_keep_their_values() {
    for (name, dtype) in [
        ("big-f8.npy", DType::F32),
        ("little-f2.npy", DType::F32),
        ("byte-b1.npy", DType::U8),
        ("big-u2.npy", DType::U32),
        ("byte-i1.npy", DType::I64),
        ("big-i4.npy", DType::I64),
    ] {
        assert_eq!(load(Npz::new("x", 1), name).dtype(), dtype, "{name}");
    }
    let values = flat(&load(Npz::new("x", 1), "little-u4.npy"));
    assert_eq!(values[5], 4294967196.0);
}

#[test]
fn palettes_are_indices_for_labels_and_colours_for_rgb() {
    for name in [
        "palette-2.png",
        "palette-4.png",
        "palette-8.png",
        "palette-alpha.png",
    ] {
        let labels = flat(&load(Classification::new("y", 4), name));
        assert_eq!(labels[..3], [0., 3., 1.]);
        let colors = flat(&load(Rgb::new("rgb"), name));
        assert_eq!(colors[..6], [9., 8., 7., 0., 0., 200.]);
    }
}

#[test]
fn grey_is_repeated_and_alpha_dropped() {
    let grey = load(Rgb::new("rgb"), "grey-alpha.png");
    assert_values(&grey, &[1., 1., 1., 0., 0., 0.]);
    assert_values(&load(Rgb::new("rgb"), "alpha.png"), &[1., 2., 3.]);

    let with_colors = Classification::new("y", 2).colors([[0; 3], [9; 3]]);
    assert_values(&load(with_colors, "grey-alpha.png"), &[1., 0.]);
    let labels = flat(&load(Classification::new("y", 2), "grey-1.png"));
    assert_eq!(labels[..3], [1., 0., 1.]);
}

#[test]
fn exif_can_be_left_alone() {
    assert_eq!(load(Rgb::new("rgb"), "exif-6.jpg").dims(), [4, 2, 3]);
    let as_stored = Task::new(Rgb::new("rgb")).with_exif(false);
    assert_eq!(load(as_stored, "exif-6.jpg").dims(), [2, 4, 3]);
}

#[test]
fn a_png_is_turned_by_exif_before_or_after_its_pixels() {
    // The values are those of Pillow's `ImageOps.exif_transpose`.
    let early = load(Npz::new("x", 1), "exif-early.png");
    assert_eq!(early.dims(), [3, 2, 1]);
    assert_values(&early, &[3., 6., 2., 5., 1., 4.]);
    let late = load(Npz::new("x", 1), "exif-late.png");
    assert_eq!(late.dims(), [3, 2, 1]);
    assert_values(&late, &[4., 1., 5., 2., 6., 3.]);
}

#[test]
fn stray_bytes_between_jpeg_headers_are_harmless() {
    let photo = bytes_of("photo.jpg");
    let (first_header, rest) = photo.split_at(20);
    let found = load_photo(&Data::new(), &[first_header, &[0; 4], rest].concat()).unwrap();
    assert_eq!(flat(&found), flat(&load(Rgb::new("rgb"), "photo.jpg")));
}

#[test]
fn a_progressive_jpeg_has_the_pixels_of_a_baseline_one() {
    let progressive = load(Rgb::new("rgb"), "progressive.jpg");
    assert_eq!(
        flat(&progressive),
        flat(&load(Rgb::new("rgb"), "photo.jpg"))
    );
}

#[test]
fn a_progressive_jpeg_that_is_cut_anywhere_is_refused_and_not_blurred() {
    let data = Data::new();
    for name in ["progressive.jpg", "progressive-grey.jpg"] {
        let bytes = bytes_of(name);
        // The last two bytes only mark the end.
        for len in 0..bytes.len() - 2 {
            let kind = load_photo(&data, &bytes[..len])
                .err()
                .map(|error| error.kind());
            assert_eq!(kind, Some(ErrorKind::Corrupt), "{len} bytes of {name}");
        }
    }
}

#[test]
fn unknown_flow_is_nan() {
    let expected = [1.5, -2., NAN, NAN];
    assert_values(&load(Flow::new("flow"), "flow.flo"), &expected);
    assert_values(&load(Flow::new("flow").kitti(), "kitti.png"), &expected);
    let error = refusal(Flow::new("flow"), "kitti.png");
    assert_says(&error, &["\"encoding\": \"kitti\""]);
}

#[test]
fn an_npz_of_several_arrays_needs_a_key() {
    let error = refusal(Npz::new("x", 1), "several.npz");
    assert_says(&error, &["several.npz", "\"left\", \"right\"", "\"key\""]);
    let right = load(Task::new(Npz::new("x", 1)).with_key("right"), "several.npz");
    assert_values(&right, &[-1., -2., -3., -4., 0., 100.]);
}

#[test]
fn the_last_of_two_arrays_of_one_name_is_read() {
    assert_eq!(load(Npz::new("x", 3), "repeated.npz").dims(), [2, 4, 3]);
}

#[test]
fn cameras_and_vectors_come_from_json_or_a_constant() {
    let data = Data::counting(1);
    let cityscapes = json!({
        "extrinsic": {"baseline": 0.2},
        "intrinsic": {"fx": 5, "fy": 6, "u0": 7, "v0": 8},
    });
    data.write("city/0.json", cityscapes.to_string());
    data.write("matrix/0.json", "[[5, 0, 7], [0, 6, 8], [0, 0, 1]]");
    data.describe(json!({"tasks": {
        "city": {"kind": "intrinsics"},
        "matrix": {"kind": "intrinsics"},
        "fixed": {"kind": "intrinsics", "value": {"fx": 5, "fy": 6, "cx": 7, "cy": 8}},
        "baseline": {"kind": "vector", "files": "city/{id}.json", "key": "extrinsic.baseline"},
    }}));
    let batch = data.batch();
    for task in ["city", "matrix", "fixed"] {
        assert_values(&batch[task], &[5., 0., 7., 0., 6., 8., 0., 0., 1.]);
    }
    assert_eq!(batch["city"].dims(), [1, 3, 3]);
    assert_eq!(batch["baseline"].dims(), [1]);
    assert_values(&batch["baseline"], &[0.2]);
}

#[test]
fn saved_values_load_back_equal() {
    let data = Data::new();
    let values = Tensor::new(&[[[0.1f32, f32::NAN], [7.25, -3.0]]], &Device::Cpu).unwrap();
    let plain = Task::new(Npz::new("x", 2));
    let encoded = Task::new(Npz::new("x", 2))
        .with_scale([0.001, 3.0])
        .with_offset([-1.0])
        .with_layout(Layout::Chw)
        .with_key("flow");
    for task in [plain, encoded] {
        for name in ["a.npy", "a.npz"] {
            task.save_to_disk(&values, data.path(name)).unwrap();
            let loaded = task.load_from_disk(data.path(name)).unwrap();
            assert_near(&flat(&loaded), &flat(&values), 0.0);
        }
    }
    let stored = Task::new(Vector::new("v"))
        .load_from_disk(data.path("a.npz"))
        .unwrap();
    assert_near(&flat(&stored), &[1100., 8250., NAN, -2. / 3.], 1e-3);
}

#[test]
fn saved_labels_load_back_equal() {
    let data = Data::new();
    let path = data.path("y.npy");
    let labels = Tensor::new(&[[1, candle_multitask::IGNORED]], &Device::Cpu).unwrap();
    let task = Task::new(
        Classification::new("y", 2)
            .map([(7, 0), (26, 1)])
            .ignore([3]),
    );
    task.save_to_disk(&labels, &path).unwrap();
    assert_values(&task.load_from_disk(&path).unwrap(), &[1., IGNORED]);

    let stored = Task::new(Npz::new("y", 1)).load_from_disk(&path).unwrap();
    assert_values(&stored, &[26., 3.]);
}

#[test]
fn what_would_not_load_back_equal_is_refused_and_leaves_no_file() {
    let data = Data::new();
    let values = Tensor::new(&[[[0.3f32, 200.0]]], &Device::Cpu).unwrap();
    let rounded = Task::new(Flow::new("x").kitti());
    let clipped = Task::new(Npz::new("x", 2)).with_clip([0.0, 1.0]);
    for task in [rounded, clipped] {
        let error = task.save_to_disk(&values, data.path("a.npy")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
    }
    assert_eq!(fs::read_dir(&data.root).unwrap().count(), 0);
}
