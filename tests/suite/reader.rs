//! The index, labels, missing data, derived tasks and pictures.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use candle_core::{DType, Device, Tensor};
use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::{IGNORED, *};

/// The ids of a dataset that has these files and one task, `x`.
fn ids_of(files: &[&str], task: Value) -> Vec<String> {
    let data = Data::new();
    for file in files {
        data.write(file, "opening reads no sample");
    }
    data.describe(json!({"tasks": {"x": task}, "normalization": "standardization"}));
    data.ids()
}

#[test]
fn ids_are_in_natural_order_without_litter() {
    let samples = ["x/npz/10.npz", "x/npz/2.npz", "x/npz/1.npz"];
    let litter = [
        "x/npz/._1.npz",
        "x/.git/3.npz",
        "x/__MACOSX/4.npz",
        "x/npz/Thumbs.db",
        "x/npz/1_extra.npz",
        "x/jpg/1.jpg",
        "x/notes.txt",
    ];
    let files = [&litter[..], &samples].concat();
    assert_eq!(ids_of(&files, plain(1)), ["1", "2", "10"]);
}

#[test]
fn parts_keep_their_folder_only_if_they_reuse_a_name() {
    let distinct = [
        "x/npz/part0/0.npz",
        "x/png/part0/0.png",
        "x/npz/part1/1.npz",
    ];
    assert_eq!(ids_of(&distinct, plain(1)), ["0", "1"]);
    let reused = ["x/part0/0.npz", "x/part1/0.npz", "x/part1/1.npz"];
    assert_eq!(ids_of(&reused, plain(1)), ["part0/0", "part1/0", "part1/1"]);
}

#[test]
fn patterns_span_folders_and_take_their_text_literally() {
    let task = |pattern: &str| with(plain(1), json!({"files": pattern}));
    let files = [
        "a (1)/city/3_left.PNG",
        "a (1)/city/3_right.png",
        "a (1)/4_left.png",
    ];
    assert_eq!(ids_of(&files, task("a (1)/{id}_left.png")), ["4", "city/3"]);
    assert_eq!(ids_of(&files, task("*/*/{id}_left.png")), ["3"]);
    let files = ["b/x/1.png", "a/x/1.png", "a/y/2.png"];
    assert_eq!(ids_of(&files, task("{folder}/x/{id}.png")), ["a/1", "b/1"]);
}

#[test]
fn two_files_for_one_id_are_both_named() {
    let data = Data::counting(1);
    data.put("x/0.npz", [1, 1], [1u8]);
    assert_says(&data.refusal(), &["0.npy", "0.npz"]);
}

#[test]
fn samples_come_by_index_id_range_and_task() -> TestResult {
    fn require_send_and_sync(_: &(impl Send + Sync)) {}
    let reader = scene().build()?;
    require_send_and_sync(&reader);

    assert_eq!(reader.get(21)?.id(), "val/1");
    assert_eq!(reader.get("val/1")?.id(), "val/1");
    assert_eq!(reader.batch(19..21, 0)?.ids(), ["train/19", "val/0"]);
    let only_depth = reader.with_tasks(["depth"])?.get(0)?;
    assert_eq!(Vec::from_iter(only_depth.keys()), ["depth", "depth.valid"]);

    assert_eq!(reader.shape("flow")?.unwrap(), [120, 160, 2]);
    assert_eq!(reader.task("normals")?.to_string(), "Normals(normals[3])");
    assert_eq!(reader.task("depth")?.dep_names(), ["depth"]);

    let past_the_end = reader.get(25).unwrap_err();
    assert_eq!(past_the_end.kind(), ErrorKind::Missing);
    let of_another_split = reader.split("val")?.get("train/0").unwrap_err();
    assert_eq!(of_another_split.kind(), ErrorKind::Missing);

    let collated = Batch::collate(&[reader.get(1)?, reader.get(0)?])?;
    assert_eq!(contents(&collated), contents(&reader.batch([1, 0], 0)?));
    Ok(())
}

#[test]
fn units_apply_in_order() {
    let data = Data::new();
    data.put("x/0.npy", [1, 4, 2], [0u16, 0, 0, 10, 4, 30, 100, 2]);
    let units = json!({
        "invalid": 0,
        "scale": [0.5, 1],
        "offset": -1,
        "valid_range": [-5, 40],
        "clip": [0, 20],
        "mask": true,
    });
    data.describe(json!({"tasks": {"x": with(plain(2), units)}}));
    let batch = data.batch();
    assert_masked(&batch, "x", &[NAN, NAN, 0., 9., 1., 20., NAN, NAN]);
    assert_values(&batch["x.valid"], &[0., 1., 1., 0.]);
}

#[test]
fn a_short_normal_has_no_data() {
    let data = Data::new();
    data.put("n/0.npy", [1, 2, 3], [0.2f32, 0.2, 0.2, 0., 0.6, 0.]);
    data.describe(json!({"tasks": {"n": {"kind": "normals"}}, "normalization": "min_max"}));
    assert_masked(&data.batch(), "n", &[NAN, NAN, NAN, 0., 0.6, 0.]);
}

#[test]
fn stored_labels_become_classes_in_any_dtype() -> TestResult {
    let shifted = json!({"ignore": [0, 255], "offset": -1});
    let mapped = json!({"map": {"7": 0, "26": 2}});
    let two_ignored = json!({"ignore": [1, 9]});
    let one_ignored = json!({"ignore": 9});
    for (keys, stored, expected) in [
        (shifted, [0, 1, 3, 255], [IGNORED, 0., 2., IGNORED]),
        (mapped, [7, 26, 4, 0], [0., 2., IGNORED, IGNORED]),
        (two_ignored, [0, 1, 2, 9], [0., IGNORED, 2., IGNORED]),
        (one_ignored, [0, 1, 2, 9], [0., 1., 2., IGNORED]),
    ] {
        let task = with(classes(3), keys);
        let stored = Array::new::<i32>(stored.to_vec(), [1, 4, 1])?;
        for dtype in [Dtype::U8, Dtype::I16, Dtype::I64, Dtype::F32] {
            let data = Data::new();
            let labels = stored.cast(dtype, Overflow::Wrap)?;
            labels.save(data.path("y/0.npy"))?;
            data.describe(json!({"tasks": {"y": task}, "normalization": "min_max"}));
            let batch = data.batch();
            assert_eq!(batch["y"].dtype(), DType::U32);
            assert_eq!(batch["y"].dims(), [1, 1, 4]);
            assert_values(&batch["y"], &expected);
        }
    }
    Ok(())
}

#[test]
fn scores_become_indices_one_hot_or_stay_soft() {
    let data = Data::new();
    let scores = [0.25, 0.75, 0.5, 0.5, 0., 0., f32::NAN, 1.];
    data.put("y/0.npy", [1, 4, 2], scores);
    let check = |keys: Value, expected: &[f64]| {
        let masked = with(classes(2), json!({"mask": true}));
        data.describe(json!({"tasks": {"y": with(masked, keys)}}));
        let batch = data.batch();
        assert_values(&batch["y"], expected);
        assert_values(&batch["y.valid"], &[1., 1., 0., 0.]);
    };
    check(json!({}), &[1., 0., IGNORED, IGNORED]);
    check(json!({"one_hot": true}), &[0., 1., 1., 0., 0., 0., 0., 0.]);
    check(
        json!({"soft": true}),
        &[0.25, 0.75, 0.5, 0.5, 0., 0., 0., 0.],
    );
}

#[test]
fn colour_coded_labels_need_colours_and_name_a_stray_one() {
    let data = Data::new();
    data.png("y/0.png", [1, 3, 3], &[0, 9, 0, 9, 0, 0, 1, 2, 3]);
    let describe = |keys| data.describe(json!({"tasks": {"y": with(classes(3), keys)}}));
    let colors = json!([[9, 0, 0], [0, 9, 0], [0, 0, 9]]);

    describe(json!({}));
    assert_says(&data.refusal(), &["colour image", "\"colors\""]);
    describe(json!({"colors": colors}));
    assert_says(&data.refusal(), &["[1, 2, 3]", "ignore"]);
    describe(json!({"colors": colors, "ignore": [[1, 2, 3]]}));
    assert_values(&data.batch()["y"], &[1., 0., IGNORED]);
}

#[test]
fn each_missing_data_policy_does_what_it_says() -> TestResult {
    let data = Data::new();
    for (name, value) in [("x/a", 5u8), ("x/both", 7), ("y/both", 1), ("y/labels", 1)] {
        data.put(&format!("{name}.npz"), [1, 1], [value]);
    }
    let with_policy = |missing: &str| {
        data.describe(json!({
            "tasks": {
                "x": plain(1),
                "y": classes(2),
                "z": {"kind": "remap", "from": ["y"], "classes": {"all": [0, 1]}},
            },
            "missing": missing,
            "normalization": "standardization",
        }))
    };
    let error = with_policy("raise").refusal();
    assert_says(&error, &["task \"x\" has no file for labels"]);
    assert_says(&error, &["task \"y\" has no file for a"]);
    assert_eq!(with_policy("drop").ids(), ["both"]);

    for (missing, fill) in [("fill_zero", 0.), ("fill_nan", NAN), ("fill_none", 0.)] {
        let reader = with_policy(missing).open();
        let batch = all(&reader);
        assert_values(&batch["x"], &[-1., 1., fill]);
        assert_values(&batch["x.valid"], &[1., 1., 0.]);
        assert_values(&batch["z"], &[IGNORED, 0., 0.]);
        assert_eq!(batch.present("y").unwrap(), [false, true, true]);
        assert_eq!(reader.get("a")?.get("y").is_none(), missing == "fill_none");
        assert_eq!(reader.batch(["a"], 0)?.iter().count(), 6);
    }
    Ok(())
}

#[test]
fn a_fill_has_the_size_of_the_samples_other_images() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 1], [1u8]);
    data.put("y/0.npy", [1, 1], [1u8]);
    data.put("v/0.npy", [2], [1u8, 2]);
    data.put("x/1.npy", [2, 3], [1u8; 6]);
    data.describe(json!({
        "tasks": {
            "x": plain(1),
            "y": with(classes(2), json!({"one_hot": true})),
            "v": {"kind": "vector"},
        },
        "missing": "fill_nan",
        "transforms": [{"op": "resize", "size": 4}, {"op": "permute"}],
    }));
    let sample = data.open().get(1)?;
    assert_eq!(sample["y"].dims(), [2, 4, 6]);
    assert_eq!(flat(&sample["y"]), [0.; 48]);
    assert_values(&sample["v"], &[NAN, NAN]);
    Ok(())
}

#[test]
fn samples_of_different_sizes_are_named() {
    let data = Data::counting(3);
    data.put("x/2.npy", [1, 2], [0u8; 2]);
    let cause = "\"0\" is (1, 1), but \"2\" is (1, 2)";
    assert_says(&data.refusal(), &[cause, "resize", "pad"]);
}

#[test]
fn derived_tasks_chain_a_stored_file_wins_and_a_cycle_shows_its_path() {
    let data = Data::new();
    data.put("fine/0.npy", [1, 4], [0u8, 1, 2, 9]);
    data.put("fine/1.npy", [1, 4], [0u8, 1, 2, 9]);
    data.put("coarse/1.npy", [1, 4], [1u8; 4]);
    let with_coarse_from = |input: &str| {
        data.describe(json!({"tasks": {
            "moving": {
                "kind": "remap",
                "from": ["coarse"],
                "classes": {"no": ["ground"], "yes": ["vehicle"]},
            },
            "coarse": {
                "kind": "remap",
                "from": [input],
                "classes": {"vehicle": ["car"], "ground": ["road"]},
            },
            "fine": {"kind": "classification", "classes": ["road", "car", "bus"], "ignore": 9},
        }}))
    };
    let batch = with_coarse_from("fine").batch();
    assert_values(
        &batch["moving"],
        &[0., 1., IGNORED, IGNORED, 0., 0., 0., 0.],
    );

    let error = with_coarse_from("moving").refusal();
    assert_eq!(error.kind(), ErrorKind::Cycle);
    assert_says(&error, &["moving → coarse → moving"]);
}

/// The task `x`, which multiplies its one pixel by ten and counts the files that it decodes.
#[derive(Default)]
struct Tenfold {
    decoded: Arc<AtomicUsize>,
}

impl Representation for Tenfold {
    fn name(&self) -> &str {
        "x"
    }

    fn channels(&self) -> usize {
        1
    }

    fn decode(&self, stored: Array) -> Result<Values> {
        self.decoded.fetch_add(1, Relaxed);
        Values::new(vec![stored.to_vec::<f32>()?[0] * 10.0], [1, 1])
    }
}

/// A task of one pixel, which is one more than the sum of its inputs.
fn sum_plus_one(name: &str, inputs: &[&str]) -> Derived {
    Derived::new(name, 1, inputs.iter().copied(), |inputs| {
        let mut sum = 1.0;
        for input in inputs {
            sum += input.to_f32()?[0];
        }
        Values::new(vec![sum], [1, 1])
    })
}

#[test]
fn each_file_is_decoded_once_however_deep_the_graph() -> TestResult {
    let data = Data::counting(3);
    let stored = Tenfold::default();
    let decoded = stored.decoded.clone();
    // Each task is added before the one that it is derived from.
    let mut builder = data.bare();
    for link in (1..2000).rev() {
        let input = format!("d{}", link - 1);
        builder = builder.task(sum_plus_one(&format!("d{link}"), &[&input]));
    }
    let reader = builder
        .task(sum_plus_one("d0", &["x"]))
        .task(sum_plus_one("both", &["x", "d1999"]))
        .task(stored)
        .build()?;
    let sample = reader.with_tasks(["both", "x", "d0"])?.get(2)?;
    assert_values(&sample["both"], &[20. + 2020. + 1.]);
    assert_eq!(decoded.load(Relaxed), 1);
    Ok(())
}

#[test]
fn a_users_kind_can_be_named_in_a_manifest_and_goes_through_packs() -> TestResult {
    let data = Data::counting(3);
    data.describe(json!({"tasks": {"x": {"kind": "tenfold", "offset": 1}}}));
    let registry = Registry::new().kind("tenfold", |_, _| Ok(Tenfold::default()));
    let source = data.builder().registry(registry.clone()).build()?;
    source.packer(data.beside("pack")).write()?;

    let pack = MultiTaskReader::builder(data.beside("pack"))
        .registry(registry)
        .manifest()
        .no_cache()
        .build()?;
    assert_values(&all(&pack)["x"], &[1., 11., 21.]);
    Ok(())
}

#[test]
fn tasks_can_be_added_and_removed_while_a_loader_keeps_its_own() -> TestResult {
    let data = Data::counting(2);
    let mut reader = data.open();
    let loader = reader.loader().build()?;

    reader.add_task(sum_plus_one("next", &["x"]))?;
    assert_values(&all(&reader)["next"], &[1., 2.]);
    let still_needed = reader.remove_task("x").unwrap_err();
    assert_says(&still_needed, &["\"next\" is derived from it"]);
    let absent = reader.add_task(Rgb::new("absent")).unwrap_err();
    assert_says(&absent, &["no files"]);
    assert_eq!(loader.epoch(0).next().unwrap()?.iter().count(), 1);

    reader.remove_task("next")?;
    reader.set_normalization("x", Normalization::Standardization)?;
    let standardized = Array::new(vec![-1f32, 1.], [2, 1, 1, 1])?;
    assert_eq!(contents(&all(&reader)), [("x".to_owned(), standardized)]);
    Ok(())
}

#[test]
fn hsv_and_edges_match_python() -> TestResult {
    let data = Data::new();
    let python = expected();
    let colors = numbers(&python["colors"]).into_iter().map(|x| x as u8);
    data.put("rgb/colors.npy", [1, 10, 3], colors);
    data.put("rgb/grey.npy", [7, 10], numbers(&python["source"]));
    let reader = data
        .bare()
        .task(Rgb::new("rgb"))
        .task(Hsv::new("hsv", "rgb"))
        .task(Edges::new("edges", "rgb"))
        .build()?;
    assert_values(&reader.get("colors")?["hsv"], &numbers(&python["hsv"]));
    assert_values(&reader.get("grey")?["edges"], &numbers(&python["edges"]));
    Ok(())
}

#[test]
fn a_vote_goes_to_the_majority_and_a_tie_to_the_lowest_class() -> TestResult {
    let data = Data::new();
    data.put("a/0.npy", [1, 4], [2u8, 2, 9, 9]);
    data.put("b/0.npy", [1, 4], [2u8, 1, 9, 9]);
    data.put("c/0.npy", [1, 4], [0u8, 9, 2, 9]);
    let voters = ["a", "b", "c"];
    let mut builder = data.bare();
    for name in voters {
        builder = builder.task(Classification::new(name, 3).ignore([9]));
    }
    let reader = builder.task(Vote::new("vote", voters)).build()?;
    assert_values(&all(&reader)["vote"], &[2., 1., 2., IGNORED]);
    Ok(())
}

#[test]
fn depth_from_disparity_fits_the_camera_to_the_disparitys_size() {
    let data = Data::new();
    data.put("rgb/0.npy", [2, 4], [0u8; 8]);
    data.put("disparity/0.npy", [1, 2], [4f32, 0.]);
    data.describe(json!({"tasks": {
        "rgb": {"kind": "rgb"},
        "disparity": {"kind": "disparity"},
        "camera": {"kind": "intrinsics", "value": {"fx": 100, "fy": 100, "cx": 1.5, "cy": 0.5}},
        "depth": {"kind": "depth_from_disparity", "from": ["disparity", "camera"], "baseline": 0.2},
    }}));
    // At half the width fx is 50, and 50 · 0.2 / 4 = 2.5.
    assert_masked(&data.batch(), "depth", &[2.5, NAN]);
}

#[test]
fn half_precision_is_chosen_per_task_and_what_overflows_it_is_masked() {
    let data = Data::new();
    data.put("x/0.npy", [1, 2], [2049u16, 65535]);
    for (name, dtype, values, valid) in [
        ("f16", DType::F16, [2048., 0.], [1., 0.]),
        ("bf16", DType::BF16, [2048., 65536.], [1., 1.]),
    ] {
        data.describe(json!({"tasks": {"x": {"kind": "depth", "dtype": name}}}));
        let batch = data.batch();
        assert_eq!(batch["x"].dtype(), dtype);
        assert_eq!(flat(&batch["x"]), values);
        assert_eq!(flat(&batch["x.valid"]), valid);
    }
}

#[test]
fn a_picture_undoes_normalization_and_layout() -> TestResult {
    let data = Data::new();
    data.png("rgb/0.png", [1, 2, 3], &[200, 30, 90, 10, 140, 220]);
    data.put("y/0.npy", [1, 2], [1u8, 9]);
    let colored = json!({"ignore": 9, "colors": [[1, 1, 1], [70, 250, 15]]});
    let tasks = json!({"rgb": {"kind": "rgb"}, "y": with(classes(2), colored)});
    let rearranging = json!([
        {"op": "permute", "bgr": true},
        {"op": "normalize", "mean": [1, 2, 3], "std": [4, 5, 6]},
    ]);
    for steps in [json!([]), rearranging] {
        data.describe(json!({
            "tasks": tasks,
            "normalization": "standardization",
            "transforms": steps,
        }));
        let reader = data.open();
        let sample = reader.get(0)?;
        let picture = |task: &str| reader.task(task)?.plot_fn(&sample[task]);
        assert_values(&picture("rgb")?, &[200., 30., 90., 10., 140., 220.]);
        assert_values(&picture("y")?, &[70., 250., 15., 0., 0., 0.]);
    }
    Ok(())
}

/// The colours in which a task draws one row of pixels.
fn colors_of(task: impl Into<Task>, values: &[f32], options: &PlotOptions) -> Result<Vec<Vec<u8>>> {
    let task = task.into();
    let row = Tensor::from_slice(values, (1, (), task.channels()), &Device::Cpu)?;
    Ok(task.plot_with(&row, options)?.get(0)?.to_vec2()?)
}

#[test]
fn plain_numbers_are_drawn_in_grey_on_the_scale_that_fits_them() -> TestResult {
    let greys = |values: &[f32], options: &PlotOptions| -> Result<Vec<u8>> {
        let colors = colors_of(Npz::new("x", 1), values, options)?;
        Ok(colors.iter().map(|color| color[0]).collect())
    };
    let usual = PlotOptions::new();
    assert_eq!(greys(&[0.2, 1.0, f32::NAN], &usual)?, [51, 255, 0]);
    assert_eq!(greys(&[7.0, 200.0], &usual)?, [7, 200]);
    assert_eq!(greys(&[-100.0, 0.0, 400.0], &usual)?, [0, 51, 255]);

    let mask = Tensor::new(&[[1u8, 1, 0]], &Device::Cpu)?;
    let given = PlotOptions::new().range([0.0, 10.0]).mask(&mask);
    assert_eq!(greys(&[2.0, 99.0, 5.0], &given)?, [51, 255, 0]);
    Ok(())
}

#[test]
fn each_kind_is_drawn_its_own_way() -> TestResult {
    let usual = PlotOptions::new();
    let normals = colors_of(Normals::new("n"), &[1., 0., -1.], &usual)?;
    assert_eq!(normals, [[255, 128, 0]]);

    // On the Middlebury wheel, rest is white, right is red, and left is step 27 of 55.
    let flow = colors_of(Flow::new("f"), &[0., 0., 2., 0., -2., 0.], &usual)?;
    assert_eq!(flow, [[255, 255, 255], [255, 0, 0], [0, 209, 255]]);

    // These are the two ends of matplotlib's plasma.
    let depth = colors_of(Depth::new("d"), &[1., 9.], &usual)?;
    assert_eq!(depth, [[13, 8, 135], [240, 249, 33]]);
    Ok(())
}
