//! The keys `select` and `space`, and the keys that only some kinds have.

use candle_core::{Device, Tensor};
use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::*;

fn describe_x(data: &Data, task: Value) -> &Data {
    data.describe(json!({"tasks": {"x": task}}))
}

fn selecting(task: Value, channels: &[usize]) -> Value {
    with(task, json!({"select": channels}))
}

#[test]
fn channels_are_selected_before_the_other_keys_apply() {
    let data = Data::new();
    data.put("x/0.npy", [3, 1, 2], [1i16, 9, 2, 7, 3, 9]);
    let flow = json!({"kind": "flow", "layout": "chw", "scale": [1, -1], "invalid": 9});
    describe_x(&data, selecting(flow, &[2, 0]));
    assert_masked(&data.batch(), "x", &[3., -1., NAN, NAN]);
}

#[test]
fn the_alpha_of_colours_and_of_greys_can_be_selected() {
    let data = Data::new();
    data.png("x/0.png", [1, 2, 4], &[9, 8, 7, 1, 6, 5, 4, 0]);
    describe_x(&data, selecting(classes(2), &[3]));
    assert_values(&data.batch()["x"], &[1., 0.]);

    data.png("x/0.png", [1, 2, 2], &[9, 1, 6, 2]);
    describe_x(&data, selecting(json!({"kind": "rgb"}), &[1]));
    assert_values(&data.batch()["x"], &[1., 1., 1., 2., 2., 2.]);
}

#[test]
fn select_sees_a_palettes_colours_and_stretched_greys() -> TestResult {
    let data = Data::new();
    let file = std::fs::File::create(data.path("x/0.png"))?;
    let mut encoder = png::Encoder::new(file, 2, 1);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(vec![10, 20, 30, 40, 50, 60]);
    encoder.write_header()?.write_image_data(&[1, 0])?;
    describe_x(&data, selecting(plain(1), &[2]));
    assert_values(&data.batch()["x"], &[60., 30.]);

    let task = Task::new(Npz::new("x", 1)).with_select([0]);
    let diagonal = task.load_from_disk(fixture("formats/interlaced-2.png"))?;
    assert_eq!(flat(&diagonal)[..2], [85., 0.]);
    Ok(())
}

#[test]
fn select_reorders_the_numbers_of_a_pose() {
    let data = Data::new();
    // A time, a quaternion that starts with w, and a translation.
    data.put("x/0.npy", [8], [99., 1., 0., 0., 0., 5., 6., 7.]);
    let order = [5, 6, 7, 2, 3, 4, 1];
    describe_x(&data, selecting(json!({"kind": "pose"}), &order));
    let expected = [[1., 0., 0., 5.], [0., 1., 0., 6.], [0., 0., 1., 7.]];
    assert_eq!(flat(&data.batch()["x"])[..12], *expected.as_flattened());
}

#[test]
fn selected_channels_are_saved_in_their_stored_places() -> TestResult {
    let data = Data::new();
    let path = data.path("saved.npy");
    let task = Task::new(Flow::new("x")).with_select([2, 0]);
    task.save_to_disk(&Tensor::new(&[[[1f32, 2.]]], &Device::Cpu)?, &path)?;
    assert_values(&task.load_from_disk(&path)?, &[1., 2.]);
    let stored = flat(&Task::new(Npz::new("x", 3)).load_from_disk(&path)?);
    assert_eq!([stored[2], stored[0]], [1., 2.]);
    Ok(())
}

#[test]
fn a_selection_that_cannot_work_is_refused() {
    let data = Data::new();
    data.put("x/0.npy", [1, 1, 3], [1u8, 2, 3]);
    let refusal = |channels| describe_x(&data, selecting(plain(1), channels)).refusal();
    assert_says(&refusal(&[3]), &["0.npy", "channel 3", "(1, 1, 3)"]);
    assert_says(&refusal(&[]), &["\"select\""]);
    assert_says(&refusal(&[usize::MAX]), &["\"select\""]);
}

#[test]
fn a_pack_follows_a_new_selection() -> TestResult {
    let data = Data::new();
    data.png("x/0.png", [3, 1, 3], &[1, 2, 3, 4, 5, 6, 7, 8, 9]);
    describe_x(&data, plain(3));
    data.open().packer(data.beside("pack")).write()?;
    data.describe(json!({
        "tasks": {"x": selecting(plain(2), &[2, 0])},
        "transforms": [{"op": "center_crop", "size": 1}],
    }));
    let pack = data.pack_as_described()?;
    assert_values(&pack.get(0)?["x"], &[6., 4.]);
    assert_eq!(pack.statistics()?.task("x")?.mean(), [6., 4.]);
    Ok(())
}

#[test]
fn another_selection_refreshes_the_statistics() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 1, 2], [3u8, 5]);
    for (channel, mean) in [(0, 3.), (1, 5.)] {
        let reader = describe_x(&data, selecting(plain(1), &[channel])).open();
        assert_eq!(reader.statistics()?.task("x")?.mean(), [mean]);
    }
    Ok(())
}

#[test]
fn a_pack_that_has_dropped_channels_refuses_a_selection() -> TestResult {
    let data = Data::new();
    data.png("x/0.png", [1, 1, 2], &[1, 0]);
    describe_x(&data, classes(2));
    data.open().packer(data.beside("pack")).write()?;
    describe_x(&data, selecting(classes(2), &[1]));
    let error = data.pack_as_described().unwrap_err();
    assert_says(&error, &["\"select\"", "pack the dataset anew"]);
    Ok(())
}

#[test]
fn a_derived_task_without_files_refuses_a_selection() -> TestResult {
    let data = Data::new();
    data.png("rgb/0.png", [1, 1, 3], &[1, 2, 3]);
    let hsv = json!({"kind": "hsv", "from": ["rgb"]});
    data.describe(json!({"tasks": {"rgb": {"kind": "rgb"}, "hsv": hsv}}));
    data.open().packer(data.beside("pack")).write()?;
    let hsv = selecting(hsv, &[2, 1, 0]);
    data.describe(json!({"tasks": {"rgb": {"kind": "rgb"}, "hsv": hsv}}));
    for error in [data.refusal(), data.pack_as_described().unwrap_err()] {
        assert_says(&error, &["\"hsv\"", "\"select\" applies to stored files"]);
    }
    Ok(())
}

const DEPTHS: [f64; 4] = [2., 8., 0., 4.];

fn depths() -> Data {
    let data = Data::new();
    data.put("depth/0.npy", [2, 2], DEPTHS);
    data
}

fn describe_depth<'a>(data: &'a Data, space: &str) -> &'a Data {
    data.describe(json!({
        "tasks": {
            "depth": {"kind": "depth", "space": space},
            "k": {"kind": "intrinsics", "value": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]},
            "points": {"kind": "points", "from": ["depth", "k"]},
        },
        "normalization": "min_max",
    }))
}

#[test]
fn statistics_are_in_the_space_while_derived_tasks_see_linear_depth() -> TestResult {
    let data = depths();
    let linear = describe_depth(&data, "linear").open();
    linear.packer(data.beside("pack")).write()?;
    for (space, mean) in [
        ("linear", 14. / 3.),
        ("log", 4f64.ln()),
        ("inverse", 0.875 / 3.),
    ] {
        for reader in [
            describe_depth(&data, space).open(),
            data.pack_as_described()?,
        ] {
            let statistics = reader.statistics()?;
            assert_near(statistics.task("depth")?.mean(), &[mean], 1e-6);
            assert_eq!(statistics.task("points")?.max()[2], 8.);
        }
    }
    Ok(())
}

#[test]
fn a_tasks_methods_go_between_linear_depth_and_what_is_delivered() -> TestResult {
    let data = depths();
    for (space, delivered) in [
        ("log", [0., 1., 0., 0.5]),
        ("inverse", [1., 0., 0., 1. / 3.]),
    ] {
        let reader = describe_depth(&data, space).open();
        let task = reader.task("depth")?;
        let sample = reader.get(0)?;
        assert_values(&sample["depth"], &delivered);
        assert_values(&sample["depth.valid"], &[1., 1., 0., 1.]);

        let raw = &reader.get_raw(0)?["depth"];
        assert_values(raw, &[2., 8., NAN, 4.]);
        assert_values(&task.normalize(raw)?, &delivered);
        for restored in [
            task.restore(&sample["depth"]),
            task.unnormalize(&sample["depth"]),
        ] {
            let restored = flat(&restored?);
            assert_near(
                &[restored[0], restored[1], restored[3]],
                &[2., 8., 4.],
                1e-5,
            );
        }

        let options = PlotOptions::new().mask(&sample["depth.valid"]);
        let range = task.plot_range(&sample["depth"], &options)?.map(f64::from);
        let raw_range = task.plot_range(raw, &options.raw())?.map(f64::from);
        assert_near(&range, &raw_range, 1e-5);
    }
    Ok(())
}

#[test]
fn a_report_shows_percentiles_in_the_space() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [2, 2], [0.125f32; 4]);
    describe_x(&data, json!({"kind": "depth", "space": "inverse"}));
    data.builder().report(data.beside("report.html"))?;
    let page = std::fs::read_to_string(data.beside("report.html"))?;
    let (_, statistics) = page.split_once("<h2>Statistics").ok_or("no statistics")?;
    let (statistics, _) = statistics.split_once("<svg").ok_or("no histogram")?;
    assert_says(&statistics, &["as its inverse"]);
    assert!(!statistics.contains("0.125"), "{statistics}");
    Ok(())
}

#[test]
fn keys_that_do_not_fit_a_task_are_refused() {
    let data = Data::counting(1);
    let cases = [
        (json!({"space": "log"}), "only a depth"),
        (json!({"to": "right"}), "only flow"),
        (json!({"axes": "rdf"}), "axes"),
        (json!({"frames": []}), "\"frames\""),
        (json!({"frames": vec![0; 5000]}), "4096"),
    ];
    for (keys, word) in cases {
        let error = describe_x(&data, with(plain(1), keys)).refusal();
        assert_says(&error, &["task \"x\"", word]);
    }
}

#[test]
fn a_tasks_name_may_end_in_warp() {
    let data = Data::new();
    data.put("x.warp/0.npy", [1, 1], [7u8]);
    data.describe(json!({"tasks": {"x.warp": plain(1)}}));
    assert_values(&data.batch()["x.warp"], &[7.]);
}

#[test]
fn constants_alone_are_refused_for_having_no_files() {
    let data = Data::new();
    data.describe(json!({"tasks": {"x": {"kind": "vector", "value": [1]}}}));
    assert_says(&data.builder().build().unwrap_err(), &["no task has files"]);
}

#[test]
fn the_rest_of_a_remap_takes_unlisted_classes_and_no_ignored_pixel() {
    let data = Data::new();
    data.put("fine/0.npy", [1, 4], [0u8, 1, 2, 255]);
    let describe = |rest: &str| {
        let classes = json!({"car": [1], "other": []});
        data.describe(json!({"tasks": {
            "fine": {"kind": "classification", "classes": 3, "ignore": 255},
            "coarse": {"kind": "remap", "from": "fine", "classes": classes, "rest": rest},
        }}))
    };
    let expected = [1., 0., 1., u32::MAX.into()];
    assert_values(&describe("other").batch()["coarse"], &expected);
    assert_says(&describe("ohter").refusal(), &["rest", "ohter"]);
}
