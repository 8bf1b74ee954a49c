//! Files as NumPy, Pillow and OpenCV write them, and saving.

use candle_core::{DType, Device, Tensor};
use candle_multitask::*;
use serde_json::json;

use crate::common::{IGNORED, *};

fn load(task: impl Into<Task>, name: &str) -> Tensor {
    task.into()
        .load_from_disk(fixture("formats").join(name))
        .unwrap()
}

#[test]
fn every_format_dtype_and_orientation_reads_as_python_reads_it() {
    for (name, file) in expected()["files"].as_object().unwrap() {
        let shape: Vec<usize> = numbers(&file["shape"])
            .iter()
            .map(|&side| side as usize)
            .collect();
        let found = load(Npz::new("x", shape[2]), name);
        assert_eq!(found.dims(), shape, "{name}");
        let as_f32: Vec<f64> = flat(&found)
            .iter()
            .map(|&value| f64::from(value as f32))
            .collect();
        // JPEG decoders round differently.
        assert_near(
            &as_f32,
            &numbers(&file["values"]),
            if name.ends_with("jpg") { 2.0 } else { 0.0 },
        );
    }
}

#[test]
fn floats_load_as_f32_and_integers_keep_their_values() {
    let dtypes = [
        "big-f8.npy",
        "little-f2.npy",
        "byte-b1.npy",
        "big-u2.npy",
        "byte-i1.npy",
        "big-i4.npy",
    ]
    .map(|name| load(Npz::new("x", 1), name).dtype());
    assert_eq!(
        dtypes,
        [
            DType::F32,
            DType::F32,
            DType::U8,
            DType::U32,
            DType::I64,
            DType::I64
        ]
    );
    assert_eq!(
        flat(&load(Npz::new("x", 1), "little-u4.npy"))[5],
        4294967196.0
    );
}

#[test]
fn palettes_are_indices_for_labels_and_colours_for_rgb() {
    for name in ["palette-2.png", "palette-4.png", "palette-8.png"] {
        assert_eq!(
            flat(&load(Classification::new("y", 4), name))[..3],
            [0., 3., 1.]
        );
        assert_eq!(
            flat(&load(Rgb::new("rgb"), name))[..6],
            [9., 8., 7., 0., 0., 200.]
        );
    }
}

#[test]
fn grey_is_repeated_and_alpha_dropped() {
    assert_values(
        &load(Rgb::new("rgb"), "grey-alpha.png"),
        &[1., 1., 1., 0., 0., 0.],
    );
    assert_values(&load(Rgb::new("rgb"), "alpha.png"), &[1., 2., 3.]);
    assert_values(
        &load(
            Classification::new("y", 2).colors([[0; 3], [9; 3]]),
            "grey-alpha.png",
        ),
        &[1., 0.],
    );
    assert_eq!(
        flat(&load(Classification::new("y", 2), "grey-1.png"))[..3],
        [1., 0., 1.]
    );
}

#[test]
fn exif_can_be_left_alone() {
    assert_eq!(load(Rgb::new("rgb"), "exif-6.jpg").dims(), [4, 2, 3]);
    assert_eq!(
        load(Task::new(Rgb::new("rgb")).with_exif(false), "exif-6.jpg").dims(),
        [2, 4, 3]
    );
}

#[test]
fn stray_bytes_between_jpeg_headers_are_harmless() {
    let (data, photo) = (
        Data::new(),
        std::fs::read(fixture("formats/photo.jpg")).unwrap(),
    );
    data.write("stray.jpg", [&photo[..20], &[0; 4], &photo[20..]].concat());
    assert_eq!(
        flat(
            &Task::new(Rgb::new("rgb"))
                .load_from_disk(data.path("stray.jpg"))
                .unwrap()
        ),
        flat(&load(Rgb::new("rgb"), "photo.jpg"))
    );
}

#[test]
fn unknown_flow_is_nan() {
    assert_values(&load(Flow::new("flow"), "flow.flo"), &[1.5, -2., NAN, NAN]);
    assert_values(
        &load(Flow::new("flow").kitti(), "kitti.png"),
        &[1.5, -2., NAN, NAN],
    );
    assert_says(
        &Task::new(Flow::new("flow"))
            .load_from_disk(fixture("formats/kitti.png"))
            .unwrap_err(),
        &["\"encoding\": \"kitti\""],
    );
}

#[test]
fn an_npz_of_several_arrays_needs_a_key() {
    let task = Task::new(Npz::new("x", 1));
    assert_says(
        &task
            .load_from_disk(fixture("formats/several.npz"))
            .unwrap_err(),
        &["several.npz", "\"left\", \"right\"", "\"key\""],
    );
    assert_values(
        &load(task.with_key("right"), "several.npz"),
        &[-1., -2., -3., -4., 0., 100.],
    );
}

#[test]
fn cameras_and_vectors_come_from_json_or_a_constant() {
    let data = Data::counting(1);
    data.write(
        "city/0.json",
        r#"{"extrinsic": {"baseline": 0.2}, "intrinsic": {"fx": 5, "fy": 6, "u0": 7, "v0": 8}}"#,
    );
    data.write("matrix/0.json", "[[5, 0, 7], [0, 6, 8], [0, 0, 1]]");
    data.describe(json!({"tasks": {
        "city": {"kind": "intrinsics"},
        "matrix": {"kind": "intrinsics"},
        "fixed": {"kind": "intrinsics", "value": {"fx": 5, "fy": 6, "cx": 7, "cy": 8}},
        "baseline": {"kind": "vector", "files": "city/{id}.json", "key": "extrinsic.baseline"},
    }}));
    let batch = data.batch();
    ["city", "matrix", "fixed"]
        .iter()
        .for_each(|task| assert_values(&batch[task], &[5., 0., 7., 0., 6., 8., 0., 0., 1.]));
    assert_eq!(
        (batch["city"].dims(), batch["baseline"].dims()),
        (&[1, 3, 3][..], &[1][..])
    );
    assert_values(&batch["baseline"], &[0.2]);
}

#[test]
fn what_is_saved_loads_back_equal() {
    let (data, values) = (
        Data::new(),
        Tensor::new(&[[[0.1f32, f32::NAN], [7.25, -3.0]]], &Device::Cpu).unwrap(),
    );
    let tasks = [
        Task::new(Npz::new("x", 2)),
        Task::new(Npz::new("x", 2))
            .with_scale([0.001, 3.0])
            .with_offset([-1.0])
            .with_layout(Layout::Chw)
            .with_key("flow"),
    ];
    for (task, name) in tasks
        .iter()
        .flat_map(|task| [(task, "a.npy"), (task, "a.npz")])
    {
        task.save_to_disk(&values, data.path(name)).unwrap();
        assert_near(
            &flat(&task.load_from_disk(data.path(name)).unwrap()),
            &flat(&values),
            0.0,
        );
    }
    assert_near(
        &flat(
            &Task::new(Vector::new("v"))
                .load_from_disk(data.path("a.npz"))
                .unwrap(),
        ),
        &[1100., 8250., NAN, -2. / 3.],
        1e-3,
    );

    let (labels, task) = (
        Tensor::new(&[[1, candle_multitask::IGNORED]], &Device::Cpu).unwrap(),
        Task::new(
            Classification::new("y", 2)
                .map([(7, 0), (26, 1)])
                .ignore([3]),
        ),
    );
    task.save_to_disk(&labels, data.path("y.npy")).unwrap();
    assert_values(
        &task.load_from_disk(data.path("y.npy")).unwrap(),
        &[1., IGNORED],
    );
    assert_values(
        &Task::new(Npz::new("y", 1))
            .load_from_disk(data.path("y.npy"))
            .unwrap(),
        &[26., 3.],
    );
}

#[test]
fn what_would_not_load_back_equal_is_refused_and_leaves_no_file() {
    let (data, values) = (
        Data::new(),
        Tensor::new(&[[[0.3f32, 200.0]]], &Device::Cpu).unwrap(),
    );
    for task in [
        Task::new(Flow::new("x").kitti()),
        Task::new(Npz::new("x", 2)).with_clip([0.0, 1.0]),
    ] {
        assert_eq!(
            task.save_to_disk(&values, data.path("a.npy"))
                .unwrap_err()
                .kind(),
            ErrorKind::Unsupported
        );
    }
    assert_eq!(std::fs::read_dir(&data.root).unwrap().count(), 0);
}
