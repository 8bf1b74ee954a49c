//! The keys `combine`, `threshold`, `invalid` as a list, `white` and `encoding`, and the shapes
//! that cameras and images are stored in.

use std::fs;

use candle_core::{Device, Tensor};
use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::{IGNORED, *};

const PACKED: [f64; 4] = [1., 256., 65536., 16777216.];

fn describe_x(data: &Data, task: Value, keys: Value) -> &Data {
    data.describe(json!({"tasks": {"x": with(task, keys)}}))
}

fn kind(name: &str) -> Value {
    json!({"kind": name})
}

fn pack(data: &Data) -> Result<()> {
    data.open().packer(data.beside("pack")).force(true).write()
}

/// A pack of version 1, under its own manifest with more keys for one task.
pub fn old_pack_with(name: &str, task: &str, keys: Value) -> TestResult<Data> {
    let data = Data::new();
    for entry in fs::read_dir(fixture("v1").join(name))? {
        let entry = entry?;
        fs::copy(entry.path(), data.root.join(entry.file_name()))?;
    }
    let mut manifest: Value = serde_json::from_slice(&fs::read(data.path("multitask.json"))?)?;
    manifest["tasks"][task] = with(manifest["tasks"][task].take(), keys);
    data.describe(manifest);
    Ok(data)
}

#[test]
fn integers_that_are_packed_into_colours_are_exact_beyond_f32() -> TestResult {
    let data = Data::new();
    data.png("x/0.png", [1, 2, 4], &[1, 0, 0, 1, 253, 255, 255, 255]);
    let task = Task::new(Npz::new("x", 1)).with_combine(PACKED);
    let ids = task.load_from_disk(data.path("x/0.png"))?;
    assert_eq!(flat(&ids), [16777217., 4294967293.]);
    task.save_to_disk(&ids, data.path("saved.npy"))?;
    assert_eq!(
        flat(&task.load_from_disk(data.path("saved.npy"))?),
        flat(&ids)
    );

    let map = json!({"16777216": 0, "16777217": 1, "4294967293": 2});
    describe_x(&data, classes(3), json!({"combine": PACKED, "map": map}));
    assert_values(&data.batch()["x"], &[1., 2.]);
    let keys = json!({"combine": PACKED, "offset": -16777216, "invalid": 4294967293u32});
    assert_masked(&describe_x(&data, plain(1), keys).batch(), "x", &[1., NAN]);
    Ok(())
}

#[test]
fn decimal_weights_give_whole_labels() {
    let data = Data::new();
    // ADE20K's class is R / 10 × 256 + G.
    let pixels: Vec<u8> = (0..26).flat_map(|tens| [10 * tens, 7, 99]).collect();
    data.png("x/0.png", [1, 26, 3], &pixels);
    for (weight, per_ten) in [(25.6, 256), (1.1, 11)] {
        describe_x(&data, classes(7000), json!({"combine": [weight, 1, 0]}));
        let expected: Vec<_> = (0..26).map(|tens| f64::from(tens * per_ten + 7)).collect();
        assert_eq!(flat(&data.batch()["x"]), expected);
    }
}

#[test]
fn fractions_are_combined_after_the_selection_and_saved() -> TestResult {
    let data = Data::new();
    data.png("0.png", [1, 1, 4], &[128, 32, 3, 255]);
    // This is Sintel's disparity, stored as BGRA.
    let task = Task::new(Disparity::new("x"))
        .with_select([2, 1, 0])
        .with_combine([4., 1. / 64., 1. / 16384.]);
    let disparity = task.load_from_disk(data.path("0.png"))?;
    assert_eq!(flat(&disparity), [12.5078125]);
    task.save_to_disk(&disparity, data.path("saved.npz"))?;
    assert_eq!(
        flat(&task.load_from_disk(data.path("saved.npz"))?),
        [12.5078125]
    );
    Ok(())
}

#[test]
fn a_channel_without_weight_may_hold_anything() {
    let data = Data::new();
    data.put("x/0.npy", [1, 2, 2], [2., NAN, NAN, 1.]);
    describe_x(&data, plain(1), json!({"combine": [3, 0]}));
    assert_values(&data.batch()["x"], &[6., NAN]);
}

#[test]
fn a_threshold_goes_by_the_grey_or_the_mean_colour_and_not_by_alpha() {
    let data = Data::new();
    let pictures: [&[u8]; 4] = [
        &[127, 128],
        &[127, 255, 128, 0],
        &[255, 128, 0, 0, 129, 255],
        &[255, 128, 0, 255, 0, 129, 255, 0],
    ];
    for pixels in pictures {
        data.png("x/0.png", [1, 2, pixels.len() / 2], pixels);
        describe_x(&data, classes(2), json!({"threshold": 128}));
        assert_values(&data.batch()["x"], &[0., 1.]);
    }
    describe_x(&data, classes(2), json!({"threshold": 128, "select": 3}));
    assert_values(&data.batch()["x"], &[1., 0.]);
    let inverted = json!({"threshold": 128, "map": {"0": 1, "1": 0}});
    assert_values(
        &describe_x(&data, classes(2), inverted).batch()["x"],
        &[1., 0.],
    );
}

#[test]
fn a_threshold_sees_a_palettes_colours_and_stretched_greys() -> TestResult {
    let data = Data::new();
    let mut encoder = png::Encoder::new(fs::File::create(data.path("0.png"))?, 2, 1);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(vec![255, 255, 255, 0, 0, 0]);
    encoder.write_header()?.write_image_data(&[0, 1])?;
    let task = Task::new(Classification::new("x", 2)).with_threshold(128.);
    assert_values(&task.load_from_disk(data.path("0.png"))?, &[1., 0.]);
    let diagonal = task.load_from_disk(fixture("formats/interlaced-1.png"))?;
    assert_eq!(flat(&diagonal)[..2], [1., 0.]);
    Ok(())
}

#[test]
fn a_threshold_on_floats_ignores_nan_and_is_saved() -> TestResult {
    let data = Data::new();
    data.put("0.npy", [1, 3], [0.69, 0.7, f32::NAN]);
    let task = Task::new(Classification::new("x", 2)).with_threshold(0.7);
    let labels = task.load_from_disk(data.path("0.npy"))?;
    assert_values(&labels, &[0., 1., IGNORED]);
    for lowest in [-3., 0., 0.7, 128., 1000.] {
        let task = task.clone().with_threshold(lowest);
        for labels in [labels.clone(), labels.narrow(1, 0, 2)?] {
            task.save_to_disk(&labels, data.path("saved.npy"))?;
            assert_values(
                &task.load_from_disk(data.path("saved.npy"))?,
                &flat(&labels),
            );
        }
    }
    Ok(())
}

#[test]
fn a_pixel_is_a_hole_if_all_its_channels_equal_the_same_mark() {
    let data = Data::new();
    data.put("x/0.npy", [1, 3, 2], [0u8, 0, 9, 9, 0, 9]);
    describe_x(&data, plain(2), json!({"invalid": [0, 9]}));
    assert_masked(&data.batch(), "x", &[NAN, NAN, NAN, NAN, 0., 9.]);

    for (name, count) in [("pose", 16), ("intrinsics", 4), ("intrinsics", 12)] {
        data.put("x/0.npy", [count], vec![-1f32; count]);
        describe_x(&data, kind(name), json!({"invalid": [0, -1]}));
        let raw = data.open().get_raw(0).unwrap();
        assert!(flat(&raw["x"]).iter().all(|entry| entry.is_nan()));
    }
}

#[test]
fn a_value_that_equals_any_mark_is_not_saved() -> TestResult {
    let data = Data::new();
    let task = Task::new(Depth::new("x")).with_invalid_any([0., 9.]);
    let save = |depth: f32| -> TestResult {
        let depth = Tensor::new(&[[[depth]]], &Device::Cpu)?;
        Ok(task.save_to_disk(&depth, data.path("saved.npy"))?)
    };
    save(8.)?;
    assert_says(&save(9.).unwrap_err(), &["invalid value"]);
    Ok(())
}

#[test]
fn white_decides_steps_derived_tasks_and_pictures() -> TestResult {
    let data = Data::new();
    data.put("rgb/0.npy", [1, 1, 3], [1000u16, 250, 0]);
    let describe = |rgb: Value| {
        data.describe(json!({
            "tasks": {"rgb": rgb, "hsv": {"kind": "hsv", "from": "rgb"}},
            "transforms": [{"op": "gamma", "gamma": [2, 2]}],
        }))
    };
    let packed = describe(kind("rgb")).open();
    packed
        .packer(data.beside("pack"))
        .store_derived(true)
        .write()?;

    describe(json!({"kind": "rgb", "scale": 2, "white": 4000}));
    for reader in [data.open(), data.pack_as_described()?] {
        assert_near(&flat(&reader.get(0)?["hsv"])[2..], &[0.5], 1e-6);
        let sample = reader.with_tasks(["rgb"])?.get(0)?;
        assert_near(&flat(&sample["rgb"]), &[1000., 62.5, 0.], 0.01);
        let range = reader
            .task("rgb")?
            .plot_range(&sample["rgb"], &PlotOptions::new())?;
        assert_eq!(range, [0., 4000.]);
    }
    Ok(())
}

#[test]
fn virtual_kittis_flow_goes_by_the_size_of_the_whole_image() -> TestResult {
    let data = Data::new();
    // 49151 is three quarters of the range.
    let mut stored = [[49151u16, 0, 1]; 33];
    stored[0][2] = 0;
    data.put("x/0.npy", [3, 11, 3], stored.concat());
    let task = Task::new(Flow::new("x").vkitti());
    let flow = task.load_from_disk(data.path("x/0.npy"))?;
    assert_near(&flat(&flow)[..4], &[NAN, NAN, 5., -2.], 1e-3);
    task.save_to_disk(&flow, data.path("saved.npy"))?;
    assert_near(
        &flat(&task.load_from_disk(data.path("saved.npy"))?),
        &flat(&flow),
        0.,
    );

    pack(describe_x(
        &data,
        kind("flow"),
        json!({"encoding": "kitti"}),
    ))?;
    data.describe(json!({
        "tasks": {"x": {"kind": "flow", "encoding": "vkitti"}},
        "transforms": [{"op": "center_crop", "size": 1}],
    }));
    let pack = data.pack_as_described()?;
    assert_near(&flat(&pack.get(0)?["x"]), &[5., -2.], 1e-3);
    assert_near(pack.statistics()?.task("x")?.mean(), &[5., -2.], 1e-3);
    Ok(())
}

#[test]
fn keys_that_cannot_work_are_refused() {
    let data = Data::new();
    data.put("x/0.npy", [1, 1, 2], [1u8, 2]);
    let cases = [
        (
            plain(1),
            json!({"combine": [1, 2, 3]}),
            "3 weights, but the shape is (1, 1, 2)",
        ),
        (plain(1), json!({"combine": []}), "finite weights"),
        (plain(1), json!({"combine": [0, 0]}), "not all 0"),
        (plain(2), json!({"combine": [1, 2]}), "gives one channel"),
        (
            kind("pose"),
            json!({"combine": [1, 2]}),
            "gives one channel",
        ),
        (classes(2), json!({"threshold": 1}), "choose one channel"),
        (classes(3), json!({"threshold": 1}), "two classes"),
        (plain(2), json!({"threshold": 1}), "two classes"),
        (classes(2), json!({"invalid": [0, 1]}), "labels have no"),
        (
            kind("normals"),
            json!({"invalid": [128, 128, 255]}),
            "alternatives",
        ),
        (plain(2), json!({"white": 1}), "only a colour image"),
        (kind("rgb"), json!({"white": 0}), "\"white\" cannot be 0"),
        (kind("rgb"), json!({"white": 1e300}), "\"white\" cannot be"),
        (
            kind("flow"),
            json!({"encoding": "vkitti"}),
            "Virtual KITTI flow is uint16",
        ),
    ];
    for (task, keys, words) in cases {
        assert_says(
            &describe_x(&data, task, keys).refusal(),
            &["task \"x\"", words],
        );
    }
}

#[test]
fn each_key_refreshes_the_statistics_of_a_folder_and_a_pack() -> TestResult {
    let data = Data::new();
    data.png("x/0.png", [1, 2, 3], &[1, 2, 3, 4, 5, 6]);
    pack(describe_x(&data, plain(1), json!({"combine": [1, 0, 0]})))?;
    let cases = [
        (json!({"combine": [1, 0, 0]}), 2.5),
        (json!({"combine": [1, 1, 0]}), 6.),
        (json!({"combine": [1, 1, 0], "invalid": [0, 3]}), 9.),
        (json!({"combine": [1, 1, 0], "invalid": [0, 9]}), 3.),
    ];
    for (keys, mean) in cases {
        for reader in [
            describe_x(&data, plain(1), keys).open(),
            data.pack_as_described()?,
        ] {
            assert_eq!(reader.statistics()?.task("x")?.mean(), [mean]);
        }
    }
    for (lowest, counts) in [(2, [0, 2]), (3, [1, 1])] {
        describe_x(&data, classes(2), json!({"threshold": lowest}));
        for reader in [data.open(), data.pack_as_described()?] {
            assert_eq!(reader.statistics()?.task("x")?.class_counts(), counts);
        }
    }
    Ok(())
}

#[test]
fn a_pack_of_indices_refuses_the_keys_that_need_colours() -> TestResult {
    let data = Data::new();
    data.png("x/0.png", [1, 2, 1], &[0, 1]);
    pack(describe_x(&data, classes(2), json!({})))?;
    for key in ["threshold", "combine"] {
        describe_x(&data, classes(2), json!({key: 1}));
        let error = data.pack_as_described().unwrap_err();
        assert_says(&error, &[key, "pack the dataset anew"]);
    }
    Ok(())
}

#[test]
fn a_derived_task_without_files_refuses_the_keys_for_files() -> TestResult {
    let data = Data::new();
    data.png("rgb/0.png", [1, 1, 3], &[1, 2, 3]);
    let describe = |keys: Value| {
        let edges = with(json!({"kind": "edges", "from": "rgb"}), keys);
        data.describe(json!({"tasks": {"rgb": {"kind": "rgb"}, "edges": edges}}))
    };
    let reader = describe(json!({})).open();
    reader
        .packer(data.beside("pack"))
        .store_derived(true)
        .write()?;
    for key in ["combine", "invalid"] {
        describe(json!({key: [1, 2]}));
        for error in [data.refusal(), data.pack_as_described().unwrap_err()] {
            assert_says(&error, &["\"edges\"", key, "to stored files"]);
        }
    }
    let old = old_pack_with("derived-pack", "remap", json!({"threshold": 1}))?;
    assert_says(&old.refusal(), &["\"threshold\" applies to stored files"]);
    Ok(())
}

#[test]
fn a_version_1_pack_follows_the_new_keys() -> TestResult {
    // The colours of this sample count from 10 to 27, and its depth is 0, 1, 2, 3, 4 and 6 metres.
    let read = |task: &str, keys: Value| -> TestResult<Tensor> {
        let data = old_pack_with("pack", task, keys)?;
        Ok(data.open().get_raw("b")?[task].clone())
    };
    let depth = read("depth", json!({"invalid": [0, 6000]}))?;
    assert_values(&depth, &[NAN, 1., 2., 3., 4., NAN]);
    let sums = read("rgb", with(plain(1), json!({"combine": [1, 0, 100]})))?;
    assert_values(&sums, &[1210., 1513., 1816., 2119., 2422., 2725.]);
    let labels = with(
        classes(2),
        json!({"threshold": 17, "normalization": "none"}),
    );
    assert_values(&read("rgb", labels)?, &[0., 0., 1., 1., 1., 1.]);

    let brightness = |keys: Value| -> TestResult<f64> {
        let data = old_pack_with("derived-pack", "rgb", keys)?;
        Ok(flat(&data.open().with_tasks(["hsv"])?.get_raw(0)?["hsv"])[2])
    };
    // The task has a scale of 0.5, so its white was 127.5.
    let packed = brightness(json!({}))?;
    assert!(packed > 0.);
    assert_near(&[brightness(json!({"white": 255}))?], &[packed / 2.], 1e-6);
    Ok(())
}

#[test]
fn cameras_are_read_in_every_usual_form() {
    let data = Data::new();
    let camera = [500., 0., 320., 0., 510., 240., 0., 0., 1.];
    let projection = [500., 0., 320., 45., 0., 510., 240., 0.2, 0., 0., 1., 0.003];
    let square = [&projection[..], &[0., 0., 0., 1.]].concat();
    let mut forms = vec![(vec![3, 4], &projection[..]), (vec![4, 4], &square)];
    for numbers in [&camera[..], &projection, &square, &[500., 510., 320., 240.]] {
        let count = numbers.len();
        forms.extend([vec![count], vec![1, count], vec![count, 1]].map(|shape| (shape, numbers)));
    }
    describe_x(&data, kind("intrinsics"), json!({}));
    for (shape, numbers) in forms {
        data.put("x/0.npy", shape, numbers.iter().copied());
        assert_eq!(data.batch()["x"].dims(), [1, 3, 3]);
        assert_values(&data.batch()["x"], &camera);
    }
}

#[test]
fn numbers_that_are_no_camera_are_refused_with_advice_that_works() {
    let data = Data::new();
    describe_x(&data, kind("intrinsics"), json!({}));
    data.put("x/0.npy", [5], [1.; 5]);
    assert_says(&data.refusal(), &["0.npy", "fx fy cx cy"]);
    data.put(
        "x/0.npy",
        [3, 4],
        [0., 0., 1., 5., 0., 1., 0., 6., -1., 0., 0., 7.],
    );
    assert_says(&data.refusal(), &["last row", "\"pose\""]);

    data.put("x/0.npy", [9], [5., 0., 0., 0., 6., 0., 3., 2., 1.]);
    let by_columns = [0, 3, 6, 1, 4, 7, 2, 5, 8];
    assert_says(&data.refusal(), &[&format!("\"select\": {by_columns:?}")]);
    describe_x(&data, kind("intrinsics"), json!({"select": by_columns}));
    assert_values(&data.batch()["x"], &[5., 0., 3., 0., 6., 2., 0., 0., 1.]);
}

#[test]
fn a_pose_is_read_from_one_row_or_column() {
    let data = Data::new();
    let matrix = [
        1., 0., 0., 5., 0., 1., 0., 6., 0., 0., 1., 7., 0., 0., 0., 1.,
    ];
    describe_x(&data, kind("pose"), json!({}));
    for numbers in [&matrix[..], &matrix[..12], &[5., 6., 7., 0., 0., 0., 1.]] {
        for shape in [[1, numbers.len()], [numbers.len(), 1]] {
            data.put("x/0.npy", shape, numbers.iter().copied());
            assert_values(&data.batch()["x"], &matrix);
        }
    }
}

#[test]
fn an_image_loses_leading_axes_before_the_layout_applies() -> TestResult {
    let data = Data::new();
    let cases = [
        (vec![1, 1, 3, 2], "hwc", [2., 3.]),
        (vec![1, 2, 1, 3], "chw", [1., 4.]),
        (vec![1, 1, 2, 3, 1], "chw", [1., 4.]),
    ];
    for (shape, layout, middle) in cases {
        data.put("x/0.npy", shape, 0..6u8);
        // The crop is planned from the header, so it is right only if that agrees with the array.
        data.describe(json!({
            "tasks": {"x": with(plain(2), json!({"layout": layout}))},
            "transforms": [{"op": "center_crop", "size": 1}],
        }));
        pack(&data)?;
        for reader in [data.open(), data.pack_as_described()?] {
            assert_values(&reader.get(0)?["x"], &middle);
        }
    }
    data.put("x/0.npy", [2, 2, 1, 1], 0..4u8);
    assert_says(&data.refusal(), &["(2, 2, 1, 1)"]);
    data.put("x/0.npy", [1, 1, 1, 2], 0..2u8);
    let vector = describe_x(&data, kind("vector"), json!({})).open().get(0)?;
    assert_eq!(vector["x"].dims(), [1, 1, 1, 2]);
    Ok(())
}
