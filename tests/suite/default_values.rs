//! The values that a user gets without having asked for any: holes, ids, colours and palettes.

use std::fs::File;

use candle_core::{DType, Device, Tensor};
use candle_multitask::{
    Classes, Classification, Depth, Error, ErrorKind, Normalization, Task, TaskStatistics,
};
use serde_json::{Value, json};

use crate::common::*;

const COLORS: [[u8; 3]; 3] = [[0, 0, 0], [200, 0, 0], [0, 90, 0]];

fn one_task(data: &Data, task: Value, steps: Value) -> &Data {
    data.describe(json!({"tasks": {"x": task}, "transforms": steps}))
}

/// Why loading fails, for a dataset that can still be listed and checked.
fn refusal_of_loading(data: &Data) -> Error {
    let reader = data.open();
    for task in reader.described_tasks() {
        reader.shape(task.name()).unwrap();
    }
    assert!(data.builder().check().unwrap().faults() > 0);
    let error = data.refusal();
    assert_eq!(error.kind(), ErrorKind::Config, "{error}");
    error
}

#[test]
fn standardization_keeps_a_rare_value() {
    let data = Data::new();
    data.put("x/0.npy", [1, 401], (0..401).map(|at| f32::from(at == 0)));
    let task = with(plain(1), json!({"normalization": "standardization"}));
    // One 1 among n + 1 values is √n deviations above their mean.
    let found = flat(&one_task(&data, task, json!([])).batch()["x"]);
    assert_near(&found[..2], &[20.0, -0.05], 1e-4);
}

#[test]
fn all_channels_of_a_hole_are_zero_or_nan() {
    let data = Data::new();
    data.put("x/0.npy", [1, 3, 2], [f32::INFINITY, 5., 1., 2., 3., 6.]);
    let permuted = json!([{"op": "permute"}]);
    let cases = [
        (json!({}), json!([]), [0., 0., 1., 2., 3., 6.]),
        (json!({"dtype": "f16"}), permuted, [0., 1., 3., 0., 2., 6.]),
        (
            json!({"holes": "nan"}),
            json!([]),
            [NAN, NAN, 1., 2., 3., 6.],
        ),
        (
            json!({"holes": "nan", "normalization": "min_max"}),
            json!([]),
            [0., 0., 0., 0., 1., 1.],
        ),
    ];
    for (keys, steps, expected) in cases {
        let batch = one_task(&data, with(json!({"kind": "flow"}), keys), steps).batch();
        assert_values(&batch["x"], &expected);
        assert_values(&batch["x.valid"], &[0., 1., 1.]);
    }
    let raw = data.open().get_raw(0).unwrap();
    assert_values(&raw["x"], &[f64::INFINITY, 5., 1., 2., 3., 6.]);
}

#[test]
fn a_missing_image_is_zero_and_a_missing_camera_or_pose_is_the_identity() {
    let data = Data::counting(2);
    data.put("depth/0.npy", [1, 1], [2f32]);
    data.put("camera/0.npy", [4], [5f32, 5., 0., 0.]);
    data.put("pose/0.npy", [4, 4], [f32::NEG_INFINITY; 16]);
    let tasks = json!({
        "x": plain(1),
        "depth": {"kind": "depth"},
        "camera": {"kind": "intrinsics"},
        "pose": {"kind": "pose"},
    });
    let manifest = json!({"tasks": tasks, "missing": "fill_none"});
    let batch = data.describe(manifest.clone()).batch();
    let identity = |side| flat(&Tensor::eye(side, DType::F32, &Device::Cpu).unwrap());
    assert_values(&batch["depth"], &[2., 0.]);
    assert_values(&batch["camera"].get(1).unwrap(), &identity(3));
    assert_values(&batch["pose"], &identity(4).repeat(2));
    assert_values(&batch["pose.valid"], &[0., 0.]);

    let batch = data
        .describe(with(manifest, json!({"holes": "nan"})))
        .batch();
    assert_values(&batch["depth"], &[2., NAN]);
    assert_values(&batch["pose"], &[NAN; 32]);
}

#[test]
fn plain_numbers_have_a_mask_once_they_can_have_holes() {
    let data = Data::new();
    data.put("x/a.npy", [1, 2], [7f32, 9.]);
    data.put("x/b.npy", [1, 2], [7f32, 9.]);
    assert!(
        one_task(&data, plain(1), json!([]))
            .batch()
            .mask("x")
            .is_none()
    );
    for keys in [json!({"invalid": 9}), json!({"valid_range": [0, 8]})] {
        let batch = one_task(&data, with(plain(1), keys), json!([])).batch();
        assert_values(&batch["x"], &[7., 0., 7., 0.]);
        assert_values(&batch["x.valid"], &[1., 0., 1., 0.]);
    }

    let train = json!({"ids": ["a"], "transforms": [{"op": "pad", "size": [1, 3]}]});
    let splits = json!({"train": train, "val": {"ids": ["b"]}});
    data.describe(json!({"tasks": {"x": plain(1)}, "splits": splits}));
    let [train, val] = ["train", "val"].map(|name| all(&data.open().split(name).unwrap()));
    assert_values(&train["x"], &[7., 9., 0.]);
    assert_values(&train["x.valid"], &[1., 1., 0.]);
    assert_values(&val["x.valid"], &[1., 1.]);
}

#[test]
fn a_depth_that_is_not_positive_is_a_hole() {
    let data = Data::new();
    data.put("x/0.npy", [1, 4], [0i16, -3, 2000, 4000]);
    let resize = json!([{"op": "resize", "size": [1, 8]}]);
    for keys in [json!({}), json!({"clip": [1, 5000]}), json!({"scale": 1})] {
        let task = with(json!({"kind": "depth"}), keys);
        let batch = one_task(&data, task, resize.clone()).batch();
        assert_values(&batch["x"], &[0., 0., 0., 0., 2000., 2500., 3500., 4000.]);
        assert_values(&batch["x.valid"], &[0., 0., 0., 0., 1., 1., 1., 1.]);
        let statistics = data.open().statistics().unwrap();
        assert_eq!(statistics.task("x").unwrap().mean(), [3000.]);
    }
}

#[test]
fn a_plot_shows_the_holes_of_a_standardized_depth_as_black() -> TestResult {
    let mut depth = Task::new(Depth::new("depth"));
    let statistics = TaskStatistics::from_mean_std([6.0], [2.0]);
    depth.set_normalization(Normalization::Standardization, statistics)?;
    let delivered = Tensor::new(&[[[-1f32], [0.], [0.001], [1.]]], &Device::Cpu)?;
    let picture = depth.plot_fn(&delivered)?.to_vec3::<u8>()?;
    assert_eq!(picture[0][1], [0; 3]);
    assert_ne!(picture[0][2], [0; 3]);
    Ok(())
}

#[test]
fn ids_stay_whole_through_steps_and_normalization() {
    let data = Data::new();
    let large = (1i64 << 31) + 3;
    data.put("x/0.npy", [1, 3], [255, large, -1]);
    let steps = json!([
        {"op": "resize", "size": [1, 6], "interpolation": "cubic"},
        {"op": "pad", "size": [1, 7]},
    ]);
    let task = json!({"kind": "ids", "ignore": -1});
    let manifest = json!({"tasks": {"x": task}, "normalization": "min_max", "transforms": steps});
    let batch = data.describe(manifest).batch();
    assert_eq!(batch["x"].dims(), [1, 1, 7]);
    assert!(batch.mask("x").is_none());
    let large = large as f64;
    assert_values(
        &batch["x"],
        &[255., 255., large, large, IGNORED, IGNORED, IGNORED],
    );

    let error = one_task(&data, json!({"kind": "ids"}), json!([])).refusal();
    assert_says(&error, &["0.npy", "the id -1", "\"ignore\": -1"]);
}

#[test]
fn ids_are_read_from_bytes_and_from_colours() {
    let data = Data::new();
    data.png("x/0.png", [1, 2, 1], &[0, 255]);
    let batch = one_task(&data, json!({"kind": "ids"}), json!([])).batch();
    assert_values(&batch["x"], &[0., 255.]);
    data.png("x/0.png", [1, 1, 3], &[1, 2, 3]);
    let task = json!({"kind": "ids", "combine": [1, 256, 65536]});
    assert_values(&one_task(&data, task, json!([])).batch()["x"], &[197121.]);
}

#[test]
fn voters_with_their_classes_in_different_orders_are_refused() {
    let data = Data::new();
    data.png("a/0.png", [1, 1, 1], &[0]);
    data.png("b/0.png", [1, 1, 1], &[1]);
    let named = |names| json!({"kind": "classification", "classes": names});
    data.describe(json!({"tasks": {
        "a": named(["road", "sky"]),
        "b": named(["Sky", "Road"]),
        "most": {"kind": "vote", "from": ["a", "b"]},
    }}));
    assert_says(
        &refusal_of_loading(&data),
        &["most", "\"Sky\" is number 1", "remap"],
    );
    assert!(data.open().statistics().is_err());
}

#[test]
fn a_mean_and_std_for_other_units_are_refused_with_the_right_ones() {
    let data = Data::new();
    data.png("x/0.png", [1, 1, 3], &[51, 102, 204]);
    let normalize = |mean: f64, std: f64| json!([{"op": "normalize", "mean": mean, "std": std}]);
    let (bytes, fractions) = (
        json!({"kind": "rgb"}),
        json!({"kind": "rgb", "scale": 1. / 255.}),
    );

    let error = refusal_of_loading(one_task(&data, bytes.clone(), normalize(0.4, 0.2)));
    assert_says(&error, &["[102.0, 102.0, 102.0]", "[51.0, 51.0, 51.0]"]);
    let error = refusal_of_loading(one_task(&data, fractions.clone(), normalize(102., 51.)));
    assert_says(&error, &["[0.4, 0.4, 0.4]", "[0.2, 0.2, 0.2]"]);

    let batch = one_task(&data, fractions, normalize(0.4, 0.2)).batch();
    assert_values(&batch["x"], &[-1., 0., 2.]);
    let batch = one_task(&data, bytes.clone(), normalize(0., 1.)).batch();
    assert_values(&batch["x"], &[51., 102., 204.]);

    let given = TaskStatistics::from_mean_std([0.4; 3], [0.2; 3]);
    let builder = one_task(&data, bytes, json!([])).builder();
    let builder = builder.normalization(Normalization::Standardization);
    let reader = builder
        .statistics([("x", given)].into_iter().collect())
        .build();
    assert_says(&reader.unwrap().get(0).unwrap_err(), &["102.0"]);
}

fn darker() -> Value {
    json!([{"op": "color_jitter", "brightness": [0.5, 0.5]}])
}

#[test]
fn a_task_has_one_range_of_colours_that_a_stray_pixel_does_not_change() {
    let data = Data::new();
    let with_stray = |usual: f32| (0..48).map(move |at| if at < 3 { 200. } else { usual });
    data.put("x/0.npy", [4, 4, 3], with_stray(0.6));
    data.put("x/1.npy", [4, 4, 3], with_stray(-0.8));
    let found = flat(&one_task(&data, json!({"kind": "rgb"}), darker()).batch()["x"]);
    // Half way to a black of −1.
    assert_near(&[found[47], found[95]], &[-0.2, -0.9], 1e-6);
}

#[test]
fn colours_in_no_usual_range_need_black_and_white_for_a_colour_step() {
    for [low, high] in [[-2.5f32, 2.5], [0.25, 5.5], [100., 4000.]] {
        let data = Data::new();
        data.put("x/0.npy", [1, 2, 3], [low, low, low, high, high, high]);
        let rgb = json!({"kind": "rgb"});
        assert_eq!(
            flat(&one_task(&data, rgb.clone(), json!([])).batch()["x"])[0],
            f64::from(low)
        );
        let error = refusal_of_loading(one_task(&data, rgb.clone(), darker()));
        assert_says(&error, &["\"white\"", "\"black\""]);

        let task = with(rgb, json!({"black": low, "white": high}));
        let found = flat(&one_task(&data, task, darker()).batch()["x"]);
        assert_near(
            &[found[0], found[3]],
            &[low.into(), f64::from(low + high) / 2.],
            1e-3,
        );
    }
}

#[test]
fn an_image_far_outside_its_tasks_range_is_refused_by_a_colour_step() {
    let data = Data::new();
    for sample in 0..20 {
        let value = if sample == 1 { 200f32 } else { 0.5 };
        data.put(&format!("x/{sample}.npy"), [1, 1, 3], [value; 3]);
    }
    let error = one_task(&data, json!({"kind": "rgb"}), darker()).refusal();
    assert_says(&error, &["1.npy", "\"white\""]);
}

#[test]
fn photos_of_different_bit_depths_are_refused_in_any_split_and_crop() {
    let data = Data::new();
    data.put("x/a.npy", [2, 2, 3], [255u8; 12]);
    let splits = json!({"second": {"ids": ["b"]}});
    let crop = json!([{"op": "crop", "pos": [0, 0], "size": 1}]);
    let second = |task: Value| {
        data.describe(json!({"tasks": {"x": task}, "splits": splits, "transforms": crop}));
        data.open().split("second").unwrap().get(0)
    };
    let rgb = json!({"kind": "rgb"});
    data.put("x/b.npy", [2, 2, 3], [255u16; 12]);
    assert_says(
        &second(rgb.clone()).unwrap_err(),
        &["b.npy", "uint16", "a.npy", "\"white\""],
    );
    let sample = second(with(rgb.clone(), json!({"white": 255}))).unwrap();
    assert_values(&sample["x"], &[255.; 3]);

    data.put("x/b.npy", [2, 2, 3], [0.5f32; 12]);
    assert_says(&second(rgb.clone()).unwrap_err(), &["b.npy", "float32"]);
    data.put("x/b.npy", [2, 2, 3], [127.5f32; 12]);
    assert_values(&second(rgb).unwrap()["x"], &[127.5; 3]);
}

fn put_palette(data: &Data, name: &str, indices: &[u8], colors: &[[u8; 3]]) {
    let file = File::create(data.path(name)).unwrap();
    let mut encoder = png::Encoder::new(file, indices.len() as u32, 1);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(colors.as_flattened());
    let mut writer = encoder.write_header().unwrap();
    writer.write_image_data(indices).unwrap();
}

#[test]
fn palettes_that_leave_a_doubt_are_refused_until_the_key_decides() {
    let data = Data::new();
    put_palette(&data, "x/0.png", &[0, 1, 2], &COLORS);
    put_palette(
        &data,
        "x/1.png",
        &[0, 2, 1],
        &[COLORS[0], COLORS[2], COLORS[1]],
    );
    for keys in [json!({}), json!({"colors": COLORS})] {
        let error = refusal_of_loading(one_task(&data, with(classes(3), keys), json!([])));
        assert_says(&error, &["1.png", "\"palette\""]);
        // It does not take having read the other file, and asking again does not help.
        let reader = data.open();
        assert!(reader.get(1).is_err() && reader.get(1).is_err());
    }
    for (palette, expected) in [("colors", [0., 1., 2.]), ("indices", [0., 2., 1.])] {
        let task = with(classes(3), json!({"colors": COLORS, "palette": palette}));
        assert_values(
            &one_task(&data, task, json!([])).open().get(1).unwrap()["x"],
            &expected,
        );
    }
}

#[test]
fn palettes_may_differ_in_their_padding() {
    let data = Data::new();
    put_palette(
        &data,
        "x/0.png",
        &[1, 1, 0],
        &[COLORS[0], COLORS[1], [0; 3]],
    );
    put_palette(&data, "x/1.png", &[0, 1, 2], &COLORS);
    let batch = one_task(&data, classes(3), json!([])).batch();
    assert_values(&batch["x"], &[1., 1., 0., 0., 1., 2.]);
}

#[test]
fn colours_of_classes_are_read_alike_however_they_were_given() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 3, 3], COLORS.into_iter().flatten());
    let task = Classification::new("x", Classes::from(3).with_colors(COLORS));
    assert_values(&data.bare().task(task).build()?.get(0)?["x"], &[0., 1., 2.]);
    Ok(())
}

/// A grey JPEG, with an EXIF orientation if that is not 1.
fn put_jpeg(data: &Data, name: &str, [height, width]: [u16; 2], orientation: u8) {
    let mut encoder = jpeg_encoder::Encoder::new_file(data.path(name), 90).unwrap();
    if orientation != 1 {
        let start = b"Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0";
        let exif = [&start[..], &[orientation, 0, 0, 0, 0, 0, 0, 0]].concat();
        encoder.add_app_segment(1, exif).unwrap();
    }
    let pixels = vec![0; usize::from(height * width)];
    let grey = jpeg_encoder::ColorType::Luma;
    encoder.encode(&pixels, width, height, grey).unwrap();
}

#[test]
fn exif_that_may_part_a_photo_from_its_labels_is_refused_until_the_key_decides() {
    // The stored size of the photo, its orientation, the size of the labels, and if that tells.
    let cases = [
        ([8, 16], 2, [8, 16], false),
        ([8, 16], 3, [8, 16], false),
        ([8, 8], 6, [8, 8], false),
        ([8, 16], 6, [8, 16], false),
        ([8, 16], 6, [16, 8], true),
        ([8, 16], 8, [8, 4], true),
    ];
    for (size, orientation, [height, width], is_clear) in cases {
        let data = Data::new();
        put_jpeg(&data, "rgb/0.jpg", size, orientation);
        data.put("mask/0.npy", [height, width], vec![0u8; height * width]);
        let describe = |keys| {
            let rgb = with(json!({"kind": "rgb"}), keys);
            data.describe(json!({"tasks": {"rgb": rgb, "mask": classes(2)}}))
        };
        if is_clear {
            assert_eq!(describe(json!({})).batch()["rgb"].dims(), [1, 16, 8, 3]);
        } else {
            let error = refusal_of_loading(describe(json!({})));
            assert_says(&error, &["0.jpg", "\"mask\"", "\"exif\""]);
        }
        let stored = describe(json!({"exif": false})).batch();
        assert_eq!(stored["rgb"].dims()[1..3], size.map(usize::from));
        assert_eq!(describe(json!({"exif": true})).batch().len(), 1);
        assert_eq!(describe(json!({"view": "other"})).batch().len(), 1);
    }
}

#[test]
fn labels_in_a_jpeg_need_a_threshold() {
    let data = Data::new();
    put_jpeg(&data, "x/0.jpg", [1, 2], 1);
    let task = with(classes(2), json!({"map": {"0": 0, "255": 1}}));
    let error = refusal_of_loading(one_task(&data, task, json!([])));
    assert_says(&error, &["0.jpg", "lossy", "\"threshold\""]);
    let task = with(classes(2), json!({"threshold": 128}));
    assert_values(&one_task(&data, task, json!([])).batch()["x"], &[0., 0.]);
}

#[test]
fn a_depth_in_16_bits_is_refused_beside_one_in_8_bits_or_in_floats() {
    let data = Data::new();
    data.put("x/0.npy", [1, 1], [2000u16]);
    let depth = json!({"kind": "depth", "scale": 0.001});
    data.put("x/1.npy", [1, 1], [2f32]);
    let error = refusal_of_loading(one_task(&data, depth.clone(), json!([])));
    assert_says(&error, &["1.npy", "float32", "0.npy", "uint16", "\"npz\""]);
    data.put("x/1.npy", [1, 1], [7u8]);
    assert_says(&data.refusal(), &["1.npy", "uint8"]);
    data.put("x/1.npy", [1, 1], [70000i32]);
    assert_values(&data.batch()["x"], &[2., 70.]);
}

#[test]
fn a_map_of_255_is_refused_for_a_mask_of_one_bit() {
    let data = Data::new();
    let mut encoder = png::Encoder::new(File::create(data.path("x/0.png")).unwrap(), 2, 1);
    encoder.set_depth(png::BitDepth::One);
    let mut writer = encoder.write_header().unwrap();
    writer.write_image_data(&[0b0100_0000]).unwrap();
    drop(writer);
    let task = with(classes(2), json!({"map": {"0": 0, "255": 1}}));
    let error = refusal_of_loading(one_task(&data, task, json!([])));
    assert_says(&error, &["0.png", "white is 1", "\"threshold\""]);
    let task = with(classes(2), json!({"threshold": 128}));
    assert_values(&one_task(&data, task, json!([])).batch()["x"], &[0., 1.]);
}

#[test]
fn new_photos_in_another_range_than_the_training_data_are_refused() -> TestResult {
    let (training, photos) = (Data::new(), Data::new());
    training.put("x/0.npy", [1, 2, 3], [0., 0., 0., 1f32, 1., 1.]);
    photos.png("x/0.png", [1, 1, 3], &[51, 102, 255]);
    let manifest = |keys| {
        let tasks = json!({"x": with(json!({"kind": "rgb"}), keys)});
        json!({"tasks": tasks, "normalization": "min_max"})
    };
    let reader = training.describe(manifest(json!({}))).open();
    let error = reader.open_inputs(&photos.root, ["x"]).unwrap_err();
    assert_says(&error, &["up to 1", "white is 255", "\"scale\""]);

    let figures = [("x", reader.statistics()?.task("x")?.clone())];
    let scaled = photos.describe(manifest(json!({"scale": 1. / 255.})));
    let reader = scaled.builder().statistics(figures.into_iter().collect());
    assert_values(&reader.build()?.get(0)?["x"], &[0.2, 0.4, 1.]);
    Ok(())
}
