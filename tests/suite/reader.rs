//! The index, labels, missing data, derived tasks and pictures.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use candle_core::{DType, Device, Tensor};
use candle_multitask::*;
use serde_json::json;

use crate::common::{IGNORED, *};

fn ids_of(names: &[&str], task: serde_json::Value) -> Vec<String> {
    let data = Data::new();
    names
        .iter()
        .for_each(|name| data.write(name, "opening reads no sample"));
    data.describe(json!({"tasks": {"x": task}, "normalization": "standardization"}))
        .ids()
}

#[test]
fn ids_are_in_natural_order_without_litter() {
    let litter = [
        "x/npz/._1.npz",
        "x/.git/3.npz",
        "x/__MACOSX/4.npz",
        "x/npz/Thumbs.db",
        "x/npz/1_extra.npz",
        "x/jpg/1.jpg",
        "x/notes.txt",
    ];
    assert_eq!(
        ids_of(
            &[&litter[..], &["x/npz/10.npz", "x/npz/2.npz", "x/npz/1.npz"]].concat(),
            plain(1)
        ),
        ["1", "2", "10"]
    );
}

#[test]
fn parts_keep_their_folder_only_if_they_reuse_a_name() {
    assert_eq!(
        ids_of(
            &[
                "x/npz/part0/0.npz",
                "x/png/part0/0.png",
                "x/npz/part1/1.npz"
            ],
            plain(1)
        ),
        ["0", "1"]
    );
    assert_eq!(
        ids_of(
            &["x/part0/0.npz", "x/part1/0.npz", "x/part1/1.npz"],
            plain(1)
        ),
        ["part0/0", "part1/0", "part1/1"]
    );
}

#[test]
fn patterns_span_folders_and_take_their_text_literally() {
    let names = [
        "a (1)/city/3_left.PNG",
        "a (1)/city/3_right.png",
        "a (1)/4_left.png",
    ];
    assert_eq!(
        ids_of(
            &names,
            with(plain(1), json!({"files": "a (1)/{id}_left.png"}))
        ),
        ["4", "city/3"]
    );
    assert_eq!(
        ids_of(
            &names,
            with(plain(1), json!({"files": "*/*/{id}_left.png"}))
        ),
        ["3"]
    );
    assert_eq!(
        ids_of(
            &["b/x/1.png", "a/x/1.png", "a/y/2.png"],
            with(plain(1), json!({"files": "{folder}/x/{id}.png"}))
        ),
        ["a/1", "b/1"]
    );
}

#[test]
fn two_files_for_one_id_are_both_named() {
    let data = Data::counting(1);
    data.put("x/0.npz", [1, 1], [1u8]);
    assert_says(&data.refusal(), &["0.npy", "0.npz"]);
}

#[test]
fn samples_come_by_index_id_range_and_task() {
    fn shared(_: &(impl Send + Sync)) {}
    let reader = scene().build().unwrap();
    shared(&reader);
    assert_eq!(
        (
            reader.get(21).unwrap().id(),
            reader.get("val/1").unwrap().id()
        ),
        ("val/1", "val/1")
    );
    assert_eq!(
        reader.batch(19..21, 0).unwrap().ids(),
        ["train/19", "val/0"]
    );
    assert_eq!(
        reader
            .with_tasks(["depth"])
            .unwrap()
            .get(0)
            .unwrap()
            .keys()
            .collect::<Vec<_>>(),
        ["depth", "depth.valid"]
    );
    assert_eq!(reader.shape("flow").unwrap().unwrap(), [120, 160, 2]);
    assert_eq!(
        reader.task("normals").unwrap().to_string(),
        "Normals(normals[3])"
    );
    assert_eq!(reader.task("depth").unwrap().dep_names(), ["depth"]);
    assert_eq!(
        [reader.get(25), reader.split("val").unwrap().get("train/0")]
            .map(|sample| sample.unwrap_err().kind()),
        [ErrorKind::Missing; 2]
    );
    let collated = Batch::collate(&[reader.get(1).unwrap(), reader.get(0).unwrap()]).unwrap();
    assert_eq!(
        contents(&collated),
        contents(&reader.batch([1, 0], 0).unwrap())
    );
}

#[test]
fn units_apply_in_order() {
    let data = Data::new();
    data.put("x/0.npy", [1, 4, 2], [0u16, 0, 0, 10, 4, 30, 100, 2]);
    let units = json!({"invalid": 0, "scale": [0.5, 1], "offset": -1, "valid_range": [-5, 40], "clip": [0, 20], "mask": true});
    let batch = data
        .describe(json!({"tasks": {"x": with(plain(2), units)}}))
        .batch();
    assert_values(&batch["x"], &[NAN, NAN, 0., 9., 1., 20., NAN, 1.]);
    assert_values(&batch["x.valid"], &[0., 1., 1., 0.]);
}

#[test]
fn a_short_normal_has_no_data() {
    let data = Data::new();
    data.put("n/0.npy", [1, 2, 3], [0.2f32, 0.2, 0.2, 0., 0.6, 0.]);
    assert_values(
        &data
            .describe(json!({"tasks": {"n": {"kind": "normals"}}, "normalization": "min_max"}))
            .batch()["n"],
        &[NAN, NAN, NAN, 0., 0.6, 0.],
    );
}

#[test]
fn stored_labels_become_classes_in_any_dtype() {
    for (keys, stored, wanted) in [
        (
            json!({"ignore": [0, 255], "offset": -1}),
            [0, 1, 3, 255],
            [IGNORED, 0., 2., IGNORED],
        ),
        (
            json!({"map": {"7": 0, "26": 2}}),
            [7, 26, 4, 0],
            [0., 2., IGNORED, IGNORED],
        ),
        (
            json!({"ignore": [1, 9]}),
            [0, 1, 2, 9],
            [0., IGNORED, 2., IGNORED],
        ),
        (json!({"ignore": 9}), [0, 1, 2, 9], [0., 1., 2., IGNORED]),
    ] {
        for dtype in [Dtype::U8, Dtype::I16, Dtype::I64, Dtype::F32] {
            let data = Data::new();
            Array::new::<i32>(stored.to_vec(), [1, 4, 1])
                .unwrap()
                .cast(dtype, Overflow::Wrap)
                .unwrap()
                .save(data.path("y/0.npy"))
                .unwrap();
            let batch = data
                .describe(json!({"tasks": {"y": with(classes(3), keys.clone())}, "normalization": "min_max"}))
                .batch();
            assert_eq!(
                (batch["y"].dtype(), batch["y"].dims()),
                (DType::U32, &[1, 1, 4][..])
            );
            assert_values(&batch["y"], &wanted);
        }
    }
}

#[test]
fn scores_become_indices_one_hot_or_stay_soft() {
    let data = Data::new();
    data.put(
        "y/0.npy",
        [1, 4, 2],
        [0.25f32, 0.75, 0.5, 0.5, 0., 0., f32::NAN, 1.],
    );
    for (keys, wanted) in [
        (json!({}), &[1., 0., IGNORED, IGNORED][..]),
        (json!({"one_hot": true}), &[0., 1., 1., 0., 0., 0., 0., 0.]),
        (
            json!({"soft": true}),
            &[0.25, 0.75, 0.5, 0.5, 0., 0., 0., 0.],
        ),
    ] {
        let batch = data
            .describe(json!({"tasks": {"y": with(with(classes(2), keys), json!({"mask": true}))}}))
            .batch();
        assert_values(&batch["y"], wanted);
        assert_values(&batch["y.valid"], &[1., 1., 0., 0.]);
    }
}

#[test]
fn colour_coded_labels_need_colours_and_name_a_stray_one() {
    let data = Data::new();
    data.png("y/0.png", [1, 3, 3], &[0, 9, 0, 9, 0, 0, 1, 2, 3]);
    let describe = |keys| data.describe(json!({"tasks": {"y": with(classes(3), keys)}}));
    let colors = json!({"colors": [[9, 0, 0], [0, 9, 0], [0, 0, 9]]});
    assert_says(
        &describe(json!({})).refusal(),
        &["colour image", "\"colors\""],
    );
    assert_says(
        &describe(colors.clone()).refusal(),
        &["[1, 2, 3]", "ignore"],
    );
    assert_values(
        &describe(with(colors, json!({"ignore": [[1, 2, 3]]}))).batch()["y"],
        &[1., 0., IGNORED],
    );
}

#[test]
fn each_missing_data_policy_does_what_it_says() {
    let data = Data::new();
    [("x/a", 5u8), ("x/both", 7), ("y/both", 1), ("y/labels", 1)]
        .iter()
        .for_each(|(name, value)| data.put(&format!("{name}.npz"), [1, 1], [*value]));
    let tasks = json!({"x": plain(1), "y": classes(2), "z": {"kind": "remap", "from": ["y"], "classes": {"all": [0, 1]}}});
    let policy = |missing: &str| {
        data.describe(
            json!({"tasks": tasks, "missing": missing, "normalization": "standardization"}),
        )
    };
    assert_says(
        &policy("raise").refusal(),
        &[
            "task \"x\" has no file for labels",
            "task \"y\" has no file for a",
        ],
    );
    assert_eq!(policy("drop").ids(), ["both"]);
    for (missing, fill) in [("fill_zero", 0.), ("fill_nan", NAN), ("fill_none", NAN)] {
        let batch = policy(missing).batch();
        assert_values(&batch["x"], &[-1., 1., fill]);
        assert_values(&batch["x.valid"], &[1., 1., 0.]);
        assert_values(&batch["z"], &[IGNORED, 0., 0.]);
        assert_eq!(batch.present("y").unwrap(), [false, true, true]);
        assert_eq!(
            data.open().get("a").unwrap().get("y").is_none(),
            missing == "fill_none"
        );
        assert_eq!(data.open().batch(["a"], 0).unwrap().iter().count(), 6);
    }
}

#[test]
fn a_fill_has_the_size_of_the_samples_other_images() {
    let data = Data::new();
    data.put("x/0.npy", [1, 1], [1u8]);
    data.put("y/0.npy", [1, 1], [1u8]);
    data.put("v/0.npy", [2], [1u8, 2]);
    data.put("x/1.npy", [2, 3], [1u8; 6]);
    let tasks = json!({"x": plain(1), "y": with(classes(2), json!({"one_hot": true})), "v": {"kind": "vector"}});
    let sample = data.describe(json!({"tasks": tasks, "missing": "fill_nan", "transforms": [{"op": "resize", "size": 4}, {"op": "permute"}]})).open().get(1).unwrap();
    assert_eq!(
        (sample["y"].dims(), flat(&sample["y"])),
        (&[2, 4, 6][..], vec![0.; 48])
    );
    assert_values(&sample["v"], &[NAN, NAN]);
}

#[test]
fn samples_of_different_sizes_are_named() {
    let data = Data::counting(3);
    data.put("x/2.npy", [1, 2], [0u8; 2]);
    assert_says(
        &data.refusal(),
        &["\"0\" is (1, 1), but \"2\" is (1, 2)", "resize", "pad"],
    );
}

#[test]
fn derived_tasks_chain_a_stored_file_wins_and_a_cycle_shows_its_path() {
    let data = Data::new();
    (0..2).for_each(|id| data.put(&format!("fine/{id}.npy"), [1, 4], [0u8, 1, 2, 9]));
    data.put("coarse/1.npy", [1, 4], [1u8; 4]);
    let fine = json!({"kind": "classification", "classes": ["road", "car", "bus"], "ignore": 9});
    let coarse = json!({"kind": "remap", "from": ["fine"], "classes": {"vehicle": ["car"], "ground": ["road"]}});
    let moving = json!({"kind": "remap", "from": ["coarse"], "classes": {"no": ["ground"], "yes": ["vehicle"]}});
    let batch = data
        .describe(json!({"tasks": {"moving": moving, "coarse": coarse, "fine": fine}}))
        .batch();
    assert_values(
        &batch["moving"],
        &[0., 1., IGNORED, IGNORED, 0., 0., 0., 0.],
    );
    let error = data
        .describe(
            json!({"tasks": {"moving": moving, "coarse": with(coarse, json!({"from": ["moving"]})), "fine": fine}}),
        )
        .refusal();
    assert_eq!(error.kind(), ErrorKind::Cycle);
    assert_says(&error, &["moving → coarse → moving"]);
}

struct Counted(Arc<AtomicUsize>);

impl Representation for Counted {
    fn name(&self) -> &str {
        "x"
    }

    fn channels(&self) -> usize {
        1
    }

    fn decode(&self, stored: Array) -> Result<Values> {
        self.0.fetch_add(1, Relaxed);
        Values::new(vec![stored.to_vec::<f32>()?[0] * 10.0], [1, 1])
    }
}

fn sum(name: String, from: Vec<String>) -> Derived {
    Derived::new(name, 1, from, |inputs| {
        Values::new(
            vec![
                inputs
                    .iter()
                    .map(|input| input.to_f32().unwrap()[0])
                    .sum::<f32>()
                    + 1.0,
            ],
            [1, 1],
        )
    })
}

#[test]
fn each_file_is_decoded_once_however_deep_the_graph() {
    let (data, decoded) = (Data::counting(3), Arc::new(AtomicUsize::new(0)));
    let link = |n: usize| {
        sum(
            format!("d{n}"),
            vec![if n == 0 {
                "x".to_owned()
            } else {
                format!("d{}", n - 1)
            }],
        )
    };
    let builder = (0..2000)
        .rev()
        .map(link)
        .fold(data.bare(), ReaderBuilder::task);
    let reader = builder
        .task(sum("both".into(), vec!["x".into(), "d1999".into()]))
        .task(Counted(decoded.clone()))
        .build()
        .unwrap();
    assert_values(
        &reader
            .with_tasks(["both", "x", "d0"])
            .unwrap()
            .get(2)
            .unwrap()["both"],
        &[20. + 2020. + 1.],
    );
    assert_eq!(decoded.load(Relaxed), 1);
}

#[test]
fn a_users_kind_can_be_named_in_a_manifest_and_goes_through_packs() {
    let data = Data::counting(3);
    data.describe(json!({"tasks": {"x": {"kind": "tenfold", "offset": 1}}}));
    let registry = Registry::new().kind("tenfold", |_, _| Ok(Counted(Arc::default())));
    data.builder()
        .registry(registry.clone())
        .build()
        .unwrap()
        .packer(data.beside("pack"))
        .write()
        .unwrap();
    let pack = MultiTaskReader::builder(data.beside("pack"))
        .registry(registry)
        .manifest()
        .no_cache()
        .build()
        .unwrap();
    assert_values(&all(&pack)["x"], &[1., 11., 21.]);
}

#[test]
fn tasks_can_be_added_and_removed_while_a_loader_keeps_its_own() {
    let data = Data::counting(2);
    let mut reader = data.open();
    let loader = reader.loader().build().unwrap();
    reader
        .add_task(sum("next".into(), vec!["x".into()]))
        .unwrap();
    assert_values(&all(&reader)["next"], &[1., 2.]);
    assert_says(
        &reader.remove_task("x").unwrap_err(),
        &["\"next\" is derived from it"],
    );
    assert_says(
        &reader.add_task(Rgb::new("absent")).unwrap_err(),
        &["no files"],
    );
    assert_eq!(loader.epoch(0).next().unwrap().unwrap().iter().count(), 1);
    reader.remove_task("next").unwrap();
    reader
        .set_normalization("x", Normalization::Standardization)
        .unwrap();
    assert_eq!(
        contents(&all(&reader)),
        [(
            "x".to_owned(),
            Array::new(vec![-1f32, 1.], [2, 1, 1, 1]).unwrap()
        )]
    );
}

#[test]
fn hsv_and_edges_match_python() {
    let (data, expected) = (Data::new(), expected());
    data.put(
        "rgb/colors.npy",
        [1, 10, 3],
        numbers(&expected["colors"])
            .into_iter()
            .map(|value| value as u8),
    );
    data.put("rgb/grey.npy", [7, 10], numbers(&expected["source"]));
    let reader = data
        .bare()
        .task(Rgb::new("rgb"))
        .task(Hsv::new("hsv", "rgb"))
        .task(Edges::new("edges", "rgb"))
        .build()
        .unwrap();
    assert_values(
        &reader.get("colors").unwrap()["hsv"],
        &numbers(&expected["hsv"]),
    );
    assert_values(
        &reader.get("grey").unwrap()["edges"],
        &numbers(&expected["edges"]),
    );
}

#[test]
fn a_vote_goes_to_the_majority_and_a_tie_to_the_lowest_class() {
    let data = Data::new();
    let voters = [
        ("a", [2u8, 2, 9, 9]),
        ("b", [2, 1, 9, 9]),
        ("c", [0, 9, 2, 9]),
    ]
    .map(|(name, labels)| {
        data.put(&format!("{name}/0.npy"), [1, 4], labels);
        Classification::new(name, 3).ignore([9])
    });
    let reader = voters
        .into_iter()
        .fold(data.bare(), ReaderBuilder::task)
        .task(Vote::new("vote", ["a", "b", "c"]))
        .build()
        .unwrap();
    assert_values(&all(&reader)["vote"], &[2., 1., 2., IGNORED]);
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
    assert_values(&data.batch()["depth"], &[2.5, NAN]);
}

#[test]
fn half_precision_is_chosen_per_task_and_what_overflows_it_is_masked() {
    let data = Data::new();
    data.put("x/0.npy", [1, 2], [2049u16, 65535]);
    for (name, dtype, values, valid) in [
        ("f16", DType::F16, [2048., f64::INFINITY], [1., 0.]),
        ("bf16", DType::BF16, [2048., 65536.], [1., 1.]),
    ] {
        let batch = data
            .describe(json!({"tasks": {"x": {"kind": "depth", "dtype": name}}}))
            .batch();
        assert_eq!(
            (
                batch["x"].dtype(),
                flat(&batch["x"]),
                flat(&batch["x.valid"])
            ),
            (dtype, values.to_vec(), valid.to_vec())
        );
    }
}

#[test]
fn a_picture_undoes_normalization_and_layout() {
    let data = Data::new();
    data.png("rgb/0.png", [1, 2, 3], &[200, 30, 90, 10, 140, 220]);
    data.put("y/0.npy", [1, 2], [1u8, 9]);
    let tasks = json!({"rgb": {"kind": "rgb"}, "y": with(classes(2), json!({"ignore": 9, "colors": [[1, 1, 1], [70, 250, 15]]}))});
    for steps in [
        json!([]),
        json!([{"op": "permute", "bgr": true}, {"op": "normalize", "mean": [1, 2, 3], "std": [4, 5, 6]}]),
    ] {
        let reader = data
            .describe(
                json!({"tasks": tasks, "normalization": "standardization", "transforms": steps}),
            )
            .open();
        let picture = |task: &str| {
            reader
                .task(task)
                .unwrap()
                .plot_fn(&reader.get(0).unwrap()[task])
                .unwrap()
        };
        assert_values(&picture("rgb"), &[200., 30., 90., 10., 140., 220.]);
        assert_values(&picture("y"), &[70., 250., 15., 0., 0., 0.]);
    }
}

#[test]
fn each_kind_is_drawn_its_own_way() {
    let draw = |task: Task, values: &[f32], options: PlotOptions| {
        let values = Tensor::from_slice(values, (1, (), task.channels()), &Device::Cpu).unwrap();
        flat(&task.plot_with(&values, &options).unwrap())
    };
    let grey = |values: &[f32], options| {
        draw(Npz::new("x", 1).into(), values, options)
            .into_iter()
            .step_by(3)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        grey(&[0.2, 1.0, f32::NAN], PlotOptions::new()),
        [51., 255., 0.]
    );
    assert_eq!(grey(&[7.0, 200.0], PlotOptions::new()), [7., 200.]);
    assert_eq!(
        grey(&[-100.0, 0.0, 400.0], PlotOptions::new()),
        [0., 51., 255.]
    );
    assert_eq!(
        grey(
            &[2.0, 99.0, 5.0],
            PlotOptions::new()
                .range([0.0, 10.0])
                .mask(&Tensor::new(&[[1u8, 1, 0]], &Device::Cpu).unwrap())
        ),
        [51., 255., 0.]
    );
    assert_eq!(
        draw(Normals::new("n").into(), &[1., 0., -1.], PlotOptions::new()),
        [255., 128., 0.]
    );
    // On the Middlebury wheel, rest is white, right is red, and left is step 27 of 55: (0, 209, 255).
    assert_eq!(
        draw(
            Flow::new("f").into(),
            &[0., 0., 2., 0., -2., 0.],
            PlotOptions::new()
        ),
        [255., 255., 255., 255., 0., 0., 0., 209., 255.]
    );
    // The two ends of matplotlib's plasma.
    assert_eq!(
        draw(Depth::new("d").into(), &[1., 9.], PlotOptions::new()),
        [13., 8., 135., 240., 249., 33.]
    );
}
