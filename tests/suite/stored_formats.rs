//! What each version of a format stored must open in every later release. Never write these
//! fixtures again.

use std::fs;
use std::path::Path;

use candle_multitask::evaluate::{
    Align, Average, Crop, FileFormat, MetricOptions, Metrics, Prediction, Scorer, Writer,
};
use candle_multitask::{
    Classification, Depth, Disparity, ErrorKind, Flow, LoaderBuilder, MultiTaskReader, Normals,
    Npz, Statistics, Task, Values,
};
use safetensors::SafeTensors;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::common::*;
use crate::metrics::{DEPTH_METRICS, assert_figures};

fn open(name: &str) -> MultiTaskReader {
    MultiTaskReader::builder(fixture("v1").join(name))
        .manifest()
        .no_cache()
        .build()
        .unwrap()
}

#[test]
fn a_version_1_manifest_and_pack_open_whole() {
    for reader in [open("dataset"), open("pack")] {
        assert_eq!(reader.ids().collect::<Vec<_>>(), ["a", "b", "c"]);
        let raw = reader.get_raw("b").unwrap();
        assert_values(&raw["rgb"], &(10..28).map(f64::from).collect::<Vec<_>>());
        assert_values(&raw["depth"], &[NAN, 1., 2., 3., 4., 6.]);
        let flipped = reader.split("train").unwrap().get("a").unwrap();
        assert_values(&flipped["vehicle"], &[1., 1., 0., 1., 0., IGNORED]);
        assert_values(&flipped["camera"], &[2., 0., 1., 0., 2., 0.5, 0., 0., 1.]);
        // Red runs from 0 to 25 in the training samples.
        assert_near(&flat(&flipped["rgb"])[..3], &[0.24, 0.12, 0.], 1e-6);
        assert!(!reader.split("val").unwrap().get(0).unwrap().has("depth"));
    }
}

#[test]
fn version_1_statistics_open_whole() {
    for name in ["v1/statistics.json", "v1/pack/statistics.json"] {
        let statistics = Statistics::load(fixture(name)).unwrap();
        let (depth, label) = (
            statistics.task("depth").unwrap(),
            statistics.task("label").unwrap(),
        );
        assert_near(
            &[
                depth.count()[0] as f64,
                depth.min()[0],
                depth.max()[0],
                depth.mean()[0],
                depth.std()[0],
            ],
            &[10., 1., 6., 3.1, 2.49f64.sqrt()],
            1e-12,
        );
        assert_eq!(
            (
                label.class_counts(),
                label.ignored(),
                statistics.iter().count()
            ),
            (&[4, 7, 4][..], 3, 5)
        );
    }
}

#[test]
fn a_version_1_loader_state_resumes() {
    let state = fs::read_to_string(fixture("v1/loader-state.json"))
        .unwrap()
        .parse()
        .unwrap();
    let wanted: Vec<_> = numbers(&expected()["order_7_2"])[1..]
        .iter()
        .map(|&at| ["a", "b", "c"][at as usize])
        .collect();
    for reader in [open("dataset"), open("pack")] {
        let rest = reader
            .loader()
            .batch_size(2)
            .shuffle(7)
            .build()
            .unwrap()
            .resume(&state)
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        assert_eq!(rest.ids(), wanted);
    }
}

/// The derived tasks of `v1/derived-pack`, which the first release wrote with `--split val
/// --derived`. Together with their inputs and the normalized tasks, they have every built-in kind
/// and every setting that a lineage holds.
const DERIVED_TASKS: [&str; 7] = [
    "remap",
    "vote",
    "hsv",
    "edges",
    "surface",
    "stereo",
    "stereo_by_task",
];

/// A copy of a fixture's folder, which a test may change.
fn copy_of(folder: &str) -> TestResult<Data> {
    let data = Data::new();
    let folder = fixture(folder);
    for entry in WalkDir::new(&folder) {
        let path = entry?.into_path();
        if path.is_file() {
            let name = path.strip_prefix(&folder)?.to_string_lossy();
            data.write(&name, fs::read(&path)?);
        }
    }
    Ok(data)
}

/// A copy of a pack in which one sample's arrays of some derived tasks are damaged. So such a task
/// is an error if it is read from the pack, and is sound if it is derived anew.
fn with_damaged_arrays(pack: &str, tasks: &[&str], id: &str) -> TestResult<Data> {
    let data = copy_of(pack)?;
    for entry in fs::read_dir(&data.root)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if !name.starts_with("shard-") {
            continue;
        }
        let mut bytes = fs::read(data.path(&name))?;
        let (header_len, metadata) = SafeTensors::read_metadata(&bytes)?;
        for task in tasks {
            let (start, _) = metadata.info(&format!("{task}/{id}")).unwrap().data_offsets;
            bytes[size_of::<u64>() + header_len + start] ^= 1;
        }
        data.write(&name, bytes);
    }
    Ok(data)
}

fn with_damaged_derived_arrays() -> TestResult<Data> {
    with_damaged_arrays("v1/derived-pack", &DERIVED_TASKS, "val/0")
}

fn is_read_from_pack(data: &Data, task: &str) -> bool {
    let outcome = data.open().with_tasks([task]).unwrap().get_raw(0);
    outcome.is_err_and(|error| error.kind() == ErrorKind::Corrupt)
}

fn change_manifest(data: &Data, change: impl FnOnce(&mut Value)) {
    let text = fs::read(data.path("multitask.json")).unwrap();
    let mut manifest = serde_json::from_slice(&text).unwrap();
    change(&mut manifest);
    data.describe(manifest);
}

#[test]
fn a_version_1_pack_serves_its_derived_arrays_until_their_settings_change() -> TestResult {
    let data = with_damaged_derived_arrays()?;
    let served = || DERIVED_TASKS.map(|task| is_read_from_pack(&data, task));
    // What comes from colours or is a depth has been corrected since, and is derived anew.
    assert_eq!(served(), [true, true, false, false, false, false, false]);
    change_manifest(&data, |manifest| {
        manifest["tasks"]["lens"]["scale"] = json!(2);
        manifest["tasks"]["other"]["ignore"] = json!([254, 255]);
    });
    assert_eq!(served(), [true, false, false, false, false, false, false]);
    // fx · baseline / disparity, where fx is now 4 and the disparity runs from 5 to 10.
    let stereo = data.open().with_tasks(["stereo"])?.get_raw(0)?;
    assert_values(
        &stereo["stereo"],
        &[5., 6., 7., 8., 9., 10.].map(|disparity| 2. / disparity),
    );
    Ok(())
}

#[test]
fn a_version_1_pack_keeps_its_normalization_until_the_units_change() -> TestResult {
    let sample = open("derived-pack").get(0)?;
    // The training sample has the values 0 to 5, and this one has 1 to 6.
    let standardized = [1., 2., 3., 4., 5., 6.].map(|value| (value - 2.5) / (35f64 / 12.).sqrt());
    assert_values(&sample["plain"], &standardized);

    let data = with_damaged_derived_arrays()?;
    change_manifest(&data, |manifest| {
        manifest["tasks"]["plain"]["scale"] = json!(2)
    });
    let error = data.open().with_tasks(["plain"])?.get(0).unwrap_err();
    assert_eq!(
        (error.kind(), error.task()),
        (ErrorKind::Statistics, Some("plain"))
    );
    Ok(())
}

#[test]
fn statistics_in_a_version_1_pack_are_computed_anew() -> TestResult {
    // Only reading the arrays can find the damage.
    let error = with_damaged_derived_arrays()?
        .open()
        .statistics()
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    Ok(())
}

#[test]
fn a_version_1_pack_knows_its_files_from_its_own_manifest() {
    let task = Task::new(Disparity::new("disparity")).with_files("right/{id}.npy");
    let builder = MultiTaskReader::builder(fixture("v1/derived-pack")).task(task);
    assert_says(
        &builder.build().unwrap_err(),
        &["disparity/{id}.npy", "right/{id}.npy"],
    );
}

/// The packs of version 2 were written from one sample of 34×130 pixels, which is two tiles each
/// way. Red is the row, green the column and blue 7. The disparity is 4, but for holes in the first
/// 64 columns, and the label is 1 from row 16 on. The camera is a constant.
fn open_version_2(name: &str) -> MultiTaskReader {
    let builder = MultiTaskReader::builder(fixture("v2").join(name));
    builder.manifest().no_cache().build().unwrap()
}

fn pixels([height, width]: [u32; 2], value: impl Fn(f64, f64) -> Vec<f64>) -> Vec<f64> {
    let indices = 0..height * width;
    let value_at = |index| value(f64::from(index / width), f64::from(index % width));
    indices.flat_map(value_at).collect()
}

#[test]
fn plain_and_compressed_packs_of_version_2_open_whole() -> TestResult {
    for name in ["plain", "compressed"] {
        let reader = open_version_2(name);
        assert_eq!(reader.is_compressed(), name == "compressed");
        let raw = reader.get_raw("a")?;
        let size = [34, 130];
        assert_values(&raw["rgb"], &pixels(size, |y, x| vec![y, x, 7.]));
        let disparity = pixels(size, |_, x| vec![if x < 64. { NAN } else { 4. }]);
        assert_values(&raw["disparity"], &disparity);
        assert_values(&raw["label"], &pixels(size, |y, _| vec![(y >= 16.).into()]));
        assert_values(
            &raw["camera"],
            &[100., 0., 64.5, 0., 100., 16.5, 0., 0., 1.],
        );
        assert_eq!(reader.statistics()?.task("rgb")?.max(), [33., 129., 7.]);
    }
    Ok(())
}

#[test]
fn a_resized_pack_of_version_2_opens_whole() -> TestResult {
    let reader = open_version_2("resized");
    assert_eq!(reader.resized_to(), Some([17, 65]));
    let raw = reader.get_raw("a")?;
    let size = [17, 65];
    // A blend lies between two stored numbers, and either may have been kept.
    let colors = pixels(size, |y, x| vec![2. * y + 0.5, 2. * x + 0.5, 7.]);
    assert_near(&flat(&raw["rgb"]), &colors, 0.5);
    let disparity = pixels(size, |_, x| vec![if x < 32. { NAN } else { 2. }]);
    assert_values(&raw["disparity"], &disparity);
    assert_values(&raw["label"], &pixels(size, |y, _| vec![(y >= 8.).into()]));
    assert_values(&raw["camera"], &[50., 0., 32., 0., 50., 8., 0., 0., 1.]);
    assert_eq!(reader.statistics()?.task("disparity")?.max(), [2.]);
    Ok(())
}

/// Checks the first clip of `v1/clips`, whose manifest has the keys for clips, views, patterns,
/// tables and encodings. Its frames `walk/0` to `walk/5` have 2×3 pixels.
fn assert_is_first_clip(reader: &MultiTaskReader) -> TestResult {
    let raw = reader.get_raw("walk/0")?;
    // The colours of frame n count up from 10n, and those of the right view from 1.
    let colors: Vec<f64> = (0..18).chain(10..28).map(f64::from).collect();
    assert_values(&raw["rgb"], &colors);
    assert_values(&raw["right"], &(1..19).map(f64::from).collect::<Vec<_>>());
    // Green and red make 0, 2, 4, 512, 65535 and 8 half metres, and `known` hides the last.
    assert_values(&raw["depth"], &[NAN, 1., 2., 256., NAN, NAN]);
    assert!(!raw.has("known"));
    assert_values(&raw["label"], &[0., 0., 1., 0., 1., 1.]);
    // They are stored as 0.6 to the right and 0.8 back.
    assert_values(&raw["normals"], &[0.6, 0., -0.8].repeat(6));
    assert_values(
        &raw["match"],
        &[vec![NAN; 2], [-1., 0.5].repeat(5)].concat(),
    );
    assert_values(&raw["camera"], &[2., 0., 1., 0., 2., 0., 0., 0., 1.]);
    // Row n of the table takes points n metres along x, into a camera with OpenGL's axes.
    let pose = |n: f64| {
        [
            [1., 0., 0., -n],
            [0., -1., 0., 0.],
            [0., 0., -1., 0.],
            [0., 0., 0., 1.],
        ]
    };
    assert_values(&raw["pose"], &[pose(0.), pose(1.)].concat().concat());
    let hole = [NAN; 3];
    let points = [
        hole,
        [0., 0., -1.],
        [1., 0., -2.],
        [-128., -128., -256.],
        hole,
        hole,
    ];
    assert_values(&raw["points"], &points.concat());
    let along_axis = [NAN, 1., 2. / 1.25f64.sqrt(), 256. / 1.5f64.sqrt(), NAN, NAN];
    assert_near(&flat(&raw["along_axis"]), &along_axis, 1e-4);

    let sample = reader.get("walk/0")?;
    // The logarithms run from that of 1 to that of 256.
    assert_values(&sample["depth"], &[0., 0., 1. / 8., 1., 0., 0.]);
    // Red runs from 0 to 65 in the left view.
    assert_near(&flat(&sample["right"])[..1], &[1. / 65.], 1e-6);
    Ok(())
}

#[test]
fn a_version_1_manifest_of_clips_and_views_opens_whole() -> TestResult {
    let reader = open("clips");
    let splits = [("train", 5), ("sparse", 1), ("turned", 3), ("unchanged", 5)];
    assert_eq!(reader.splits().collect::<Vec<_>>(), splits);
    assert_is_first_clip(&reader)?;

    let turned = reader.split("turned")?.batch(["walk/3"], 0)?;
    assert_eq!(turned.frame_ids("rgb")?, [Some("walk/0"), Some("walk/3")]);
    assert_values(&turned["label"], &[1., 1., 0., 1., 0., 0.]);
    assert_values(&turned["normals"], &[-0.6, 0., -0.8].repeat(6));
    assert_values(&turned["camera"], &[2., 0., 1., 0., 2., 1., 0., 0., 1.]);

    // This split names many steps and their keys, with values that change nothing.
    let unchanged = all(&reader.split("unchanged")?);
    for (key, tensor) in all(&reader).iter() {
        assert_near(&flat(&unchanged[key]), &flat(tensor), 1e-4);
    }
    Ok(())
}

/// `v2/clips` was written from `v1/clips` with `--split sparse --derived`.
#[test]
fn a_version_2_pack_of_clips_opens_whole() -> TestResult {
    let reader = open_version_2("clips");
    // It has the frames 0, 1, 3 and 5, which alone would make a sequence with a step of 2.
    assert_eq!(reader.ids().collect::<Vec<_>>(), ["walk/0"]);
    assert_is_first_clip(&reader)?;

    let derived = ["points", "along_axis"];
    let damaged = with_damaged_arrays("v2/clips", &derived, "walk/0")?;
    // They come from a depth, whose holes have been corrected since.
    assert_is_first_clip(&damaged.open())?;
    for task in derived {
        assert!(!is_read_from_pack(&damaged, task), "{task}");
    }
    Ok(())
}

#[test]
fn version_1_statistics_of_log_depth_and_poses_open_whole() -> TestResult {
    let statistics = Statistics::load(fixture("v2/clips/statistics.json"))?;
    let depth = statistics.task("depth")?;
    assert_eq!(depth.count(), [4 * 3]);
    assert_near(depth.max(), &[256f64.ln()], 1e-6);
    assert_near(depth.mean(), &[512f64.ln() / 3.], 1e-6);
    // The fourth element of a pose is its position along x.
    assert_eq!(statistics.task("pose")?.mean()[3], -(1. + 3. + 5.) / 4.);
    Ok(())
}

/// The ids of each batch that is left after a saved state.
fn resumed(loader: LoaderBuilder, state: &str) -> TestResult<Vec<Vec<String>>> {
    let state = fs::read_to_string(fixture(state))?.parse()?;
    let mut batches = Vec::new();
    for batch in loader.build()?.resume(&state)? {
        batches.push(batch?.ids().to_vec());
    }
    Ok(batches)
}

#[test]
fn a_version_1_loader_state_of_clips_resumes() -> TestResult {
    let loader = open("clips")
        .split("train")?
        .loader()
        .batch_size(2)
        .shuffle(7);
    // `shuffled(7, 2, 5)` in `generate.py` is 4, 0, 2, 1, 3. One batch has been taken.
    let rest = resumed(loader, "v1/loader-state-of-clips.json")?;
    assert_eq!(rest, [&["walk/2", "walk/1"][..], &["walk/3"]]);
    Ok(())
}

#[test]
fn a_version_1_loader_state_with_samples_per_batch_resumes() -> TestResult {
    let reader = open("clips");
    let joined = reader
        .split("train")?
        .loader()
        .join(&reader.split("turned")?);
    let loader = joined.samples_per_batch([2, 1]).shuffle(9);
    // The orders are those of `shuffled` in `generate.py`, with `draws("order", 9, 2, dataset,
    // pass)`. The first split gives 1, 3, 0, 2, 4 and starts over with 2. The second gives 4, 5, 3.
    let rest = resumed(loader, "v1/loader-state-of-join.json")?;
    assert_eq!(
        rest,
        [
            ["walk/0", "walk/2", "walk/5"],
            ["walk/4", "walk/2", "walk/3"]
        ]
    );
    Ok(())
}

/// An accumulator with what `Metrics::save` wrote into `v1/metrics/<name>.json`.
fn saved_metrics(name: &str, task: impl Into<Task>, options: MetricOptions) -> TestResult<Metrics> {
    let mut metrics = Metrics::new(&task.into(), &options)?;
    metrics.merge_file(fixture(format!("v1/metrics/{name}.json")))?;
    Ok(metrics)
}

#[test]
fn version_1_metrics_of_labels_flow_disparity_and_numbers_merge() -> TestResult {
    // Four pixels are road and one is a car. One of the road was taken for a car.
    let task = Classification::new("labels", ["road", "car"]);
    let labels = saved_metrics("labels", task, MetricOptions::new())?;
    let expected = json!({
        "iou": [0.75, 0.5],
        "miou": 0.625,
        "pixel_accuracy": 0.8,
        "mean_class_accuracy": 0.875,
    });
    assert_eq!(labels.to_json(), expected);

    // Two pixels that stand still were given (3, 4) and (0, 1).
    let flow = saved_metrics("flow", Flow::new("flow"), MetricOptions::new())?;
    let unmeasured = json!({"bad1": null, "bad2": null, "bad3": null, "bad5": null});
    let expected = with(json!({"epe": 3.0, "fl_all": 0.5}), unmeasured.clone());
    assert_eq!(flow.to_json(), expected);

    // The truth is 10. One image has 14, and another has 11 and 12.
    let by_image = MetricOptions::new().average(Average::Image);
    let disparity = saved_metrics("disparity", Disparity::new("disparity"), by_image)?;
    assert_eq!(
        disparity.to_json(),
        with(json!({"epe": 2.75, "d1": 0.5}), unmeasured)
    );

    // One pixel is off by 1 and by 7.
    let numbers = saved_metrics("numbers", Npz::new("x", 2), MetricOptions::new())?;
    assert_eq!(numbers.to_json(), json!({"mae": 4.0, "rmse": 5.0}));
    Ok(())
}

#[test]
fn version_1_metrics_of_normals_merge() -> TestResult {
    // Four pixels are off by 10°, 20°, 25° and 45°.
    let metrics = saved_metrics("normals", Normals::new("normals"), MetricOptions::new())?;
    let names = [
        "mean",
        "median",
        "rmse",
        "within_11.25",
        "within_22.5",
        "within_30",
    ];
    let rmse = ((100. + 400. + 625. + 2025.) / 4f64).sqrt();
    assert_figures(&metrics, &names, &[25., 22.5, rmse, 0.25, 0.5, 0.75]);
    assert_eq!(metrics.get("within_5"), None);
    Ok(())
}

/// The `DEPTH_METRICS` of three pixels, by their definitions in `docs/evaluation.md`.
fn depth_figures(predicted: [f64; 3], truth: [f64; 3]) -> [f64; 8] {
    let mean = |term: &dyn Fn(f64, f64) -> f64| {
        let terms = predicted.into_iter().zip(truth).map(|(p, g)| term(p, g));
        terms.sum::<f64>() / 3.
    };
    let mean_log = mean(&|p, g| p.ln() - g.ln());
    let mean_square_log = mean(&|p, g| (p.ln() - g.ln()).powi(2));
    let delta = |power| mean(&|p, g| f64::from((p / g).max(g / p) < 1.25f64.powi(power)));
    [
        mean(&|p, g| (p - g).abs() / g),
        mean(&|p, g| (p - g).powi(2) / g),
        mean(&|p, g| (p - g).powi(2)).sqrt(),
        mean_square_log.sqrt(),
        100. * (mean_square_log - mean_log.powi(2)).sqrt(),
        delta(1),
        delta(2),
        delta(3),
    ]
}

#[test]
fn version_1_metrics_of_depth_merge() -> TestResult {
    let options = MetricOptions::new().range(0.5, 80.0).align(Align::Median);
    let by_image = saved_metrics("depth", Depth::new("depth"), options)?;
    // Before they were aligned, these were 2, 2, 2 and 1, 2, 3. A third image was out of range.
    let first = depth_figures([4., 4., 4.], [3., 4., 7.]);
    let second = depth_figures([2.5, 5., 7.5], [2., 5., 6.]);
    let means: [f64; 8] = std::array::from_fn(|index| first[index].midpoint(second[index]));
    assert_figures(&by_image, &DEPTH_METRICS, &means);
    assert_eq!((by_image.samples(), by_image.get("log10")), (3, None));

    let options = MetricOptions::new()
        .average(Average::Pixel)
        .crop(Crop::Garg);
    let pooled = saved_metrics(
        "pooled-depth",
        Depth::new("depth"),
        options.align(Align::ScaleShift),
    )?;
    // The crop has kept three pixels, and a constant prediction aligns to their mean.
    assert_figures(
        &pooled,
        &DEPTH_METRICS,
        &depth_figures([5.; 3], [3., 4., 8.]),
    );
    Ok(())
}

/// What `v1/predictions` has for `walk/0` of `v1/clips`. The depth is a PNG of 16 bits, the matches
/// are in the dataset's encoding, and the others have their default format.
fn predicted_values() -> [(&'static str, Vec<f64>); 4] {
    [
        ("depth", vec![NAN, 1.5, 2., 128., 5., 6.]),
        ("label", vec![0., 0., 1., 1., 1., IGNORED]),
        ("normals", [0., 0., -1.].repeat(6)),
        ("match", [2., 4.5].repeat(6)),
    ]
}

fn assert_has_predictions(folder: &Path, ids: &[&str]) -> TestResult {
    let reader = MultiTaskReader::builder(folder)
        .manifest()
        .no_cache()
        .build()?;
    assert_eq!(reader.ids().collect::<Vec<_>>(), ids);
    for &id in ids {
        let raw = reader.get_raw(id)?;
        for (task, values) in predicted_values() {
            assert_values(&raw[task], &values);
        }
    }
    Ok(())
}

#[test]
fn a_version_1_folder_of_predictions_opens_and_is_scored() -> TestResult {
    let folder = fixture("v1/predictions");
    assert_has_predictions(&folder, &["walk/0"])?;

    let scores = Scorer::new(&open("clips"), &folder)
        .ids(["walk/0"])
        .score()?;
    let tasks = &scores.to_json()["tasks"];
    assert_eq!(tasks["depth"]["abs_rel"], (0.5 + 0.5) / 3.);
    assert_eq!(tasks["label"]["iou"], json!([2. / 3., 0.5]));
    assert_eq!(
        [&tasks["match"]["epe"], &tasks["match"]["fl_all"]],
        [5.0, 1.0]
    );
    let angle = tasks["normals"]["mean"].as_f64().unwrap();
    assert_near(&[angle], &[0.8f64.acos().to_degrees()], 1e-5);
    Ok(())
}

#[test]
fn a_new_writer_continues_a_version_1_folder_of_predictions() -> TestResult {
    let data = copy_of("v1/predictions")?;
    let truth = open("clips");
    // Each writer puts the manifest together anew, from the records of all tasks.
    for (task, values) in predicted_values() {
        let writer = Writer::new(&truth, &data.root)?
            .format("depth", FileFormat::Png16)?
            .dataset_encoding(task == "match");
        let shape = [2, 3, values.len() / 6];
        writer.write(&Prediction::new(
            task,
            "walk/1",
            Values::new(values, shape)?,
        ))?;
        writer.finish()?;
    }
    assert_has_predictions(&data.root, &["walk/0", "walk/1"])
}

#[test]
fn a_manifest_and_a_pack_of_scenes_objects_and_tables_open_whole() -> TestResult {
    for name in ["scenes/dataset", "scenes/pack"] {
        let reader = open_version_2(name);
        let batch = reader.batch(["0", "3"], 0)?;
        // The first file of cameras has a lens, which leaves the last pixel without data.
        let photos = flat(&batch["rgb"]);
        assert_eq!([photos[24], photos[71], photos[143]], [10., 0., 40.]);
        assert_values(
            &batch["camera"],
            &[10., 0., 2., 0., 12., 1., 0., 0., 1.].repeat(2),
        );
        assert_values(&batch["things.boxes"], &[0., 0., 0., 0., 1., 1., 4., 3.]);
        assert_values(&batch["things.classes"], &[IGNORED, 1.]);
        assert_eq!(flat(&batch["things.masks"]).iter().sum::<f64>(), 6.);
        assert_values(&batch["species"], &[0., 1.]);
        assert_eq!(flat(&batch["time"]), [1700000000.25, 1700000003.25]);
        assert_eq!(batch.texts("caption").unwrap(), ["Pet 0", "Pet 3"]);

        // A clip stays within its file of cameras, whose second frame is one unit along x.
        let train = reader.split("train")?;
        let mut clips = (0..8).map(|seed| train.batch(["2"], seed).unwrap());
        let pair = clips.find(|clip| clip["pose"].dims()[1] == 2).unwrap();
        assert_eq!(pair.frame_ids("pose")?, [Some("2"), Some("3")]);
        assert_eq!(flat(&pair["pose"])[16 + 3], 1.);
    }
    Ok(())
}

#[test]
fn a_loader_state_with_images_per_batch_resumes() -> TestResult {
    let loader = open_version_2("scenes/dataset").split("train")?.loader();
    // The samples 1 and 2 have been taken.
    let state = "v2/scenes/loader-state.json";
    assert_eq!(
        resumed(loader.images_per_batch(2).shuffle(3), state)?,
        [["3", "0"]]
    );
    Ok(())
}

#[test]
fn metrics_and_predictions_of_objects_and_of_a_label_open() -> TestResult {
    // The cat was found, and the dog was taken for a cat with the same score.
    let truth = open_version_2("scenes/dataset");
    let scorer = Scorer::new(&truth, fixture("v2/scenes/predictions"));
    let scores = scorer.ids(["2", "3"]).score()?.to_json();
    for (task, metric) in [
        ("things", "mask_ap"),
        ("things", "keypoint_ap"),
        ("species", "accuracy"),
    ] {
        let mut saved = Metrics::new(truth.task(task)?, &MetricOptions::new())?;
        saved.merge_file(fixture(format!("v2/scenes/metrics-of-{task}.json")))?;
        let found = [saved.get(metric), scores["tasks"][task][metric].as_f64()];
        assert_near(&found.map(Option::unwrap), &[0.5; 2], 1e-9);
    }
    Ok(())
}
