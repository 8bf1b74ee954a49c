//! Clips, tasks that are not delivered, and the warps of a batch.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use candle_multitask::transform::{Canvas, Random, Transform};
use candle_multitask::{
    Array, Batch, ErrorKind, Frames, LoaderBuilder, Missing, MultiTaskReader, Npz, Rank,
    Representation, Result, Split, Task, Values,
};
use serde_json::{Value, json};

use crate::common::*;

/// Gives a task one pixel in each of these frames, which holds the frame's number.
fn put_frames(data: &Data, task: &str, numbers: impl IntoIterator<Item = u32>) {
    for number in numbers {
        data.put(&format!("{task}/f_{number}.npy"), [1, 1], [number as f32]);
    }
}

/// The task `x` in these frames, with more keys in the manifest.
fn sequence(numbers: impl IntoIterator<Item = u32>, keys: Value) -> Data {
    let data = Data::new();
    put_frames(&data, "x", numbers);
    data.describe(with(json!({"tasks": {"x": plain(1)}}), keys));
    data
}

fn ids(reader: &MultiTaskReader) -> Vec<&str> {
    reader.ids().collect()
}

fn packed(data: &Data, reader: &MultiTaskReader) -> Result<MultiTaskReader> {
    let pack = data.beside("pack");
    reader.packer(&pack).write()?;
    MultiTaskReader::builder(pack).manifest().no_cache().build()
}

fn epoch(loader: LoaderBuilder, number: u64) -> Result<Vec<Batch>> {
    loader.build()?.epoch(number).collect()
}

#[test]
fn clips_cross_no_sequence_or_gap() {
    let data = sequence(
        [0, 30, 60, 90, 150, 180, 210],
        json!({"frames": [-1, 0, 1]}),
    );
    put_frames(&data, "x/other", [8, 9, 10]);
    assert_eq!(data.ids(), ["f_30", "f_60", "f_180", "other/f_9"]);
    let batch = data.batch();
    assert_eq!(batch["x"].dims(), [4, 3, 1, 1, 1]);
    let expected = [0., 30., 60., 30., 60., 90., 150., 180., 210., 8., 9., 10.];
    assert_values(&batch["x"], &expected);
    assert_says(&data.open().get("f_0").unwrap_err(), &["f_0", "[-1, 0, 1]"]);
}

#[test]
fn a_tasks_frames_win_over_a_splits_and_those_over_the_datasets() -> TestResult {
    let data = sequence(0..6, json!({}));
    let task = |name| Task::new(Npz::new(name, 1)).with_files("x/{id}.npy");
    let reader = data
        .bare()
        .task(task("usual"))
        .task(task("next").with_frames(1))
        .frames([0, 0])
        .define_split("train", Split::ids(["f_0", "f_1", "f_2"]).frames([-1]))
        .define_split("val", Split::ids(["f_3", "f_4"]))
        .build()?;
    assert_eq!(reader.len(), 5);
    assert!(reader.splits().eq([("train", 1), ("val", 1)]));

    let train = reader.split("train")?;
    assert_eq!(train.task("usual")?.frames(), Some(&Frames::from([-1])));
    let sample = train.get("f_1")?;
    assert_eq!(sample["usual"].dims(), [1, 1, 1, 1]);
    assert_eq!(sample["next"].dims(), [1, 1, 1]);
    assert_values(&sample["usual"], &[0.]);
    assert_values(&sample["next"], &[2.]);
    assert_values(&reader.split("val")?.get(0)?["usual"], &[3., 3.]);
    Ok(())
}

#[test]
fn statistics_cover_each_frame_once() -> TestResult {
    let keys = json!({
        "frames": [0, 1, 2],
        "normalization": "min_max",
        "splits": {"train": {"ids": ["f_0", "f_1", "f_2", "f_3", "f_4"]}},
    });
    let data = sequence(0..7, keys);
    let reader = data.open();
    let statistics = reader.statistics()?;
    assert_eq!(statistics.task("x")?.count(), [7]);
    assert_eq!(statistics.task("x")?.mean(), [3.]);
    assert_values(&reader.get("f_4")?["x"], &[1., 1.25, 1.5]);

    let parts = data.beside("parts");
    for index in 0..2 {
        reader.write_statistics_part(Rank::new(index, 2)?, &parts)?;
    }
    assert_eq!(reader.merge_statistics(&parts)?, statistics);
    Ok(())
}

/// `x` in frames 0 to 4 as pairs, and `y` at the given `frames`, which frames 2 and 4 lack.
fn with_gaps(missing: &str, frames: Value) -> Data {
    let y = with(plain(1), json!({"frames": frames}));
    let keys = json!({"tasks": {"x": plain(1), "y": y}, "frames": [0, 1], "missing": missing});
    let data = sequence(0..5, keys);
    put_frames(&data, "y", [0, 1, 3]);
    data
}

#[test]
fn only_a_file_that_a_clip_asks_for_is_missing() -> TestResult {
    let data = with_gaps("raise", json!(0));
    let refusal = data.refusal().to_string();
    assert!(refusal.contains("f_2") && !refusal.contains("f_4"));
    let findings = data.builder().check()?.to_json();
    let items = json!(["sample \"f_2\": task \"y\""]);
    assert_eq!(findings["faults"][0]["items"], items);

    put_frames(&data, "y", [2]);
    assert_eq!(data.builder().check()?.faults(), 0);
    assert!(data.open().missing_ids("y")?.is_empty());
    assert_values(&data.batch()["y"], &[0., 1., 2., 3.]);
    Ok(())
}

#[test]
fn dropping_a_clip_keeps_the_frames_that_others_use() -> TestResult {
    let data = with_gaps("drop", json!(0));
    let reader = data.open();
    assert_eq!(ids(&reader), ["f_0", "f_1", "f_3"]);
    assert_eq!(reader.missing_ids("y")?, ["f_2"]);
    assert_eq!(reader.statistics()?.task("x")?.count(), [5]);
    assert_values(&all(&reader)["x"], &[0., 1., 1., 2., 3., 4.]);
    assert_eq!(
        contents(&all(&packed(&data, &reader)?)),
        contents(&all(&reader))
    );
    Ok(())
}

#[test]
fn a_fill_takes_the_place_of_single_frames() -> TestResult {
    let data = with_gaps("fill_none", json!([0, 1]));
    let batch = data.batch();
    assert_values(&batch["y"], &[0., 1., 1., 0., 0., 3., 3., 0.]);
    assert_eq!(batch["y.valid"].dims(), [4, 2, 1, 1]);
    assert_values(&batch["y.valid"], &[1., 1., 1., 0., 0., 1., 1., 0.]);
    assert_eq!(batch.present("y"), Some(&[true; 4][..]));
    assert_eq!(data.open().missing_ids("y")?, ["f_2", "f_4"]);

    let reader = with_gaps("fill_none", json!([0, 2]));
    assert!(reader.open().get("f_2")?.get("y").is_none());
    assert_eq!(
        reader.open().batch(["f_2"], 0)?["y"].dims(),
        [1, 2, 1, 1, 1]
    );
    Ok(())
}

#[test]
fn a_fill_has_the_size_of_its_own_view() -> TestResult {
    let in_view = with(plain(1), json!({"view": "right"}));
    let tasks = json!({"x": plain(1), "right": in_view, "y": in_view});
    let data = sequence(0..2, json!({"tasks": tasks, "missing": "fill_zero"}));
    data.put("right/f_0.npy", [2, 3], [1f32; 6]);
    data.put("y/f_1.npy", [2, 3], [1f32; 6]);
    assert_eq!(data.open().get("f_0")?["y"].dims(), [2, 3, 1]);
    Ok(())
}

#[test]
fn check_finds_a_file_that_only_the_clips_of_one_split_ask_for() -> TestResult {
    let data = with_gaps("raise", json!(0));
    let single = Split::ids(["f_2", "f_4"]).frames(0);
    let findings = data.builder().define_split("val", single).check()?;
    let items = json!(["sample \"f_2\": task \"y\"", "sample \"f_4\": task \"y\""]);
    assert_eq!(findings.to_json()["faults"][0]["items"], items);
    Ok(())
}

#[test]
fn strides_are_drawn_among_those_that_fit_and_anew_in_each_epoch() -> TestResult {
    let data = sequence(0..40, json!({"frames": [0, 1], "frame_stride": [2, 4]}));
    let strides_in = |number| -> Result<Vec<f64>> {
        let batches = epoch(data.open().loader().batch_size(64), number)?;
        let frames = flat(&batches[0]["x"]);
        Ok(frames.chunks(2).map(|pair| pair[1] - pair[0]).collect())
    };
    let mut strides = strides_in(0)?;
    assert_eq!(strides, strides_in(0)?);
    assert_ne!(strides, strides_in(1)?);
    assert_eq!((strides.len(), strides[37]), (38, 2.));
    strides.sort_by(f64::total_cmp);
    strides.dedup();
    assert_eq!(strides, [2., 3., 4.]);
    Ok(())
}

#[test]
fn a_stride_that_would_meet_a_missing_file_is_not_drawn_under_drop() -> TestResult {
    let data = with_gaps("drop", json!([0, 1]));
    let reader = data.builder().frame_stride([1, 2]).build()?;
    for seed in 0..8 {
        let batch = reader.batch(0..reader.len(), seed)?;
        assert_values(&batch["y"], &[0., 1., 1., 3.]);
    }
    Ok(())
}

#[test]
fn clips_that_cannot_be_made_are_refused_with_the_reason() {
    let flow = json!({"x": {"kind": "flow"}});
    let undelivered = json!({"x": with(plain(1), json!({"deliver": false}))});
    let short = json!({"short": {"ids": ["f_0"], "frames": [0, 1]}});
    let cases = [
        (json!({"frames": []}), "is empty"),
        (json!({"frames": vec![0; 5000]}), "limit"),
        (json!({"frames": [0, 0.5]}), "whole number"),
        (json!({"frames": [0, 3]}), "no sample is left"),
        (json!({"frames": [i32::MIN, i32::MAX]}), "no sample is left"),
        (json!({"frames": 1, "frame_stride": [3, 9]}), "stride of 3"),
        (json!({"frames": 1, "frame_stride": [0, 1]}), "[0, 1]"),
        (json!({"frames": 1, "frame_stride": [2, 1]}), "[2, 1]"),
        (json!({"frames": 1, "frame_stride": [1, u32::MAX]}), "1024"),
        (json!({"frame_stride": [1, 2]}), "no \"frames\""),
        (
            json!({"tasks": flow, "frames": 0, "frame_stride": [1, 2]}),
            "flow",
        ),
        (json!({"tasks": undelivered}), "no task is delivered"),
    ];
    for (keys, reason) in cases {
        assert_says(&sequence(0..3, keys).refusal(), &[reason]);
    }
    let data = sequence(0..3, json!({"splits": short}));
    let refusal = data.open().split("short").unwrap_err();
    assert_says(&refusal, &["\"short\"", "no sample is left"]);
}

#[test]
fn frames_that_end_at_different_sizes_name_their_sample() -> TestResult {
    let data = sequence(0..2, json!({"frames": [0, 1]}));
    data.put("x/f_2.npy", [2, 2], [2f32; 4]);
    let refusal = data.refusal();
    assert_eq!(refusal.kind(), ErrorKind::Shape);
    assert_eq!(refusal.sample(), Some("f_1"));
    assert_says(&refusal, &["f_2", "resize"]);
    assert!(epoch(data.open().loader().skip_corrupt(true), 0).is_err());

    let resize = json!([{"op": "resize", "size": [1, 1]}]);
    data.describe(json!({"tasks": {"x": plain(1)}, "frames": [0, 1], "transforms": resize}));
    assert_values(&data.batch()["x"], &[0., 1., 1., 2.]);
    Ok(())
}

/// One channel, which counts how often it is decoded.
struct Counted(Arc<AtomicUsize>);

impl Representation for Counted {
    fn name(&self) -> &str {
        "x"
    }

    fn channels(&self) -> usize {
        1
    }

    fn keeps_size(&self) -> bool {
        true
    }

    fn decode(&self, stored: Array) -> Result<Values> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(stored.into())
    }
}

#[test]
fn a_file_that_a_clip_uses_twice_is_decoded_once() -> TestResult {
    let data = sequence(0..2, json!({}));
    let count = Arc::new(AtomicUsize::new(0));
    let builder = data.bare().task(Counted(count.clone()));
    let sample = builder.frames([0, 1, 0, 0]).build()?.get(0)?;
    assert_values(&sample["x"], &[0., 1., 0., 0.]);
    assert_eq!(count.load(Ordering::Relaxed), 2);
    Ok(())
}

#[test]
fn a_corrupt_frame_masks_each_clip_that_has_it() -> TestResult {
    let data = sequence(1..5, json!({"frames": [0, 1]}));
    data.write("x/f_2.npy", "damaged");
    assert_says(&data.refusal(), &["f_2.npy"]);
    let batch = first_batch(data.open().loader().batch_size(3).skip_corrupt(true))?;
    assert_values(&batch["x"], &[0., 0., 0., 0., 3., 4.]);
    assert_values(&batch["x.valid"], &[0., 0., 0., 0., 1., 1.]);
    assert_eq!(batch.skipped().len(), 2);
    assert!(batch.placements("x")?[..4].iter().all(Option::is_none));
    Ok(())
}

#[test]
fn joined_datasets_fill_each_others_clips_and_must_agree_on_their_length() -> TestResult {
    let forward = with_gaps("drop", json!([0, 1]));
    let backward = sequence(7..9, json!({"frames": [0, -1]}));
    let loader = forward.open().loader().join(&backward.open());
    let batch = first_batch(loader.batch_size(2))?;
    assert_values(&batch["x"], &[0., 1., 8., 7.]);
    assert_values(&batch["y"], &[0., 1., 0., 0.]);
    assert_values(&batch["y.valid"], &[1., 1., 0., 0.]);

    for frames in [json!(0), json!([0]), json!([0, 1, 1])] {
        let other = sequence(0..2, json!({"frames": frames}));
        let refusal = forward.open().loader().join(&other.open()).build();
        assert_says(&refusal.err().ok_or("it is joined")?, &["length 2"]);
    }
    Ok(())
}

#[test]
fn clips_are_grouped_by_the_size_of_the_frames_that_they_deliver() -> TestResult {
    let data = sequence(0..3, json!({"frames": [1]}));
    for number in 3..5 {
        data.put(&format!("x/f_{number}.npy"), [2, 1], [number as f32; 2]);
    }
    let loader = data.open().loader().batch_size(4).group_by_size(true);
    let mut groups: Vec<_> = epoch(loader, 0)?.iter().map(|b| flat(&b["x"])).collect();
    groups.sort_by_key(Vec::len);
    assert_eq!(groups, [vec![1., 2.], vec![3., 3., 4., 4.]]);
    Ok(())
}

#[test]
fn ranks_share_out_the_clips() -> TestResult {
    let data = sequence(0..5, json!({"frames": [0, 1]}));
    let mut clips = Vec::new();
    for index in 0..2 {
        let loader = data.open().loader().evaluation_rank(Rank::new(index, 2)?);
        clips.extend(epoch(loader, 0)?.iter().map(|batch| flat(&batch["x"])));
    }
    clips.sort_by(|a, b| a[0].total_cmp(&b[0]));
    assert_eq!(clips, [[0., 1.], [1., 2.], [2., 3.], [3., 4.]]);
    Ok(())
}

#[test]
fn a_state_resumes_only_with_the_same_clips() -> TestResult {
    let data = sequence(0..9, json!({}));
    let loader = |frames: Vec<i32>, stride| {
        let reader = data.builder().frames(frames).frame_stride(stride).build()?;
        reader.loader().shuffle(3).build()
    };
    let mut running = loader(vec![0, 1], [1, 3])?.epoch(2);
    running.next().transpose()?;
    let state = running.state();
    let rest = |epoch: candle_multitask::Epoch| -> Result<Vec<_>> {
        epoch.map(|batch| Ok(contents(&batch?))).collect()
    };
    let resumed = loader(vec![0, 1], [1, 3])?.resume(&state)?;
    assert_eq!(rest(resumed)?, rest(running)?);

    // Each of these has the same ids.
    for other in [loader(vec![1, 0], [1, 3])?, loader(vec![0, 1], [1, 2])?] {
        let refusal = other.resume(&state).err().ok_or("it resumes")?;
        assert_eq!(refusal.kind(), ErrorKind::State);
    }
    Ok(())
}

#[test]
fn a_pack_of_a_split_has_the_splits_clips() -> TestResult {
    // Among the split's own ids, the commonest difference is 2 and not 1.
    let train = json!({"ids": ["f_0", "f_2", "f_4", "f_5"], "frames": [0, 1]});
    let keys = json!({"normalization": "min_max", "splits": {"train": train}});
    let data = sequence(0..9, keys);
    let pack = packed(&data, &data.open().split("train")?)?;
    for reader in [pack.split("train")?, pack] {
        assert_eq!(ids(&reader), ["f_4"]);
        assert_values(&all(&reader)["x"], &[0.8, 1.]);
        assert_eq!(reader.statistics()?.task("x")?.count(), [4]);
    }
    Ok(())
}

#[test]
fn a_pack_carries_the_frames_that_code_has_set() -> TestResult {
    let data = with_gaps("drop", json!(0));
    let reader = data
        .builder()
        .frames(0)
        .define_split("far", Split::prefix("f").frames([1]).frame_stride([2, 2]))
        .build()?;
    let pack = packed(&data, &reader)?;
    assert_values(&all(&pack)["x"], &[0., 1., 3.]);
    assert_values(&all(&pack.split("far")?)["x"], &[2., 3.]);
    Ok(())
}

#[test]
fn clips_are_the_same_when_a_device_finishes_them() -> TestResult {
    let data = Data::new();
    for number in 0..4u8 {
        let pixels: Vec<u8> = (0..18).map(|index| index * 9 + number).collect();
        data.png(&format!("rgb/{number}.png"), [2, 3, 3], &pixels);
        if number != 3 {
            data.png(&format!("labels/{number}.png"), [2, 3, 1], &[number; 6]);
        }
    }
    data.describe(json!({
        "tasks": {"rgb": {"kind": "rgb"}, "labels": classes(3)},
        "frames": [0, 1],
        "missing": "fill_nan",
        "normalization": "standardization",
        "transforms": [{"op": "permute"}],
    }));
    let batches = |on_device| {
        let loader = data.open().loader().batch_size(2);
        epoch(loader.finish_on_device(on_device), 0)
    };
    let on_host = batches(false)?;
    assert_eq!(on_host[0]["rgb"].dims(), [2, 2, 3, 2, 3]);
    for (found, expected) in batches(true)?.iter().zip(&on_host) {
        assert_eq!(contents(found), contents(expected));
    }
    Ok(())
}

/// Labels that are not delivered, and pairs of `merged`, which is derived from them.
fn with_hidden_input() -> Data {
    let data = Data::new();
    for number in 0..3u8 {
        data.png(&format!("raw/{number}.png"), [1, 1, 1], &[number]);
    }
    let merged = json!({
        "kind": "remap",
        "from": ["raw"],
        "classes": {"low": ["0", "1"], "high": ["2"]},
    });
    let raw = with(classes(3), json!({"deliver": false}));
    data.describe(json!({"tasks": {"raw": raw, "merged": merged}, "frames": [0, 1]}));
    data
}

#[test]
fn a_task_that_is_not_delivered_is_only_an_input() -> TestResult {
    let data = with_hidden_input();
    let reader = data.open();
    let batch = all(&reader);
    assert!(batch.iter().all(|(key, _)| key.starts_with("merged")));
    assert_values(&batch["merged"], &[0., 0., 0., 1.]);
    assert!(reader.get_raw(0)?.get("raw").is_none());
    assert_eq!(reader.tasks()?.len(), 1);
    assert_eq!(reader.statistics()?.task("raw")?.class_counts(), [1, 1, 1]);
    assert_says(&reader.with_tasks(["raw"]).unwrap_err(), &["deliver"]);
    assert_says(&reader.task("raw").unwrap_err(), &["deliver"]);
    Ok(())
}

#[test]
fn a_task_that_is_not_delivered_is_missing_only_where_another_needs_it() -> TestResult {
    let data = with_hidden_input();
    data.put("spare/3.npy", [1, 1], [0f32]);
    let spare = Task::new(Npz::new("spare", 1)).with_deliver(false);
    let builder = data.builder().task(spare);
    let refusal = builder.clone().build().unwrap_err();
    assert_says(&refusal, &["task \"raw\" has no file for 3"]);
    assert!(!refusal.to_string().contains("spare"));

    data.png("merged/3.png", [1, 1, 1], &[1]);
    assert_eq!(builder.clone().build()?.len(), 3);
    assert_eq!(builder.missing(Missing::Drop).build()?.len(), 3);
    Ok(())
}

/// Pairs of 2×4 depths and a camera, doubled in size and flipped.
fn zoomed_pairs() -> Data {
    let data = Data::new();
    for number in 0..3 {
        data.put(&format!("depth/{number}.npy"), [2, 4], [1f32; 8]);
    }
    let camera = json!({"kind": "intrinsics", "value": [[2, 0, 1], [0, 2, 1], [0, 0, 1]]});
    data.describe(json!({
        "tasks": {"depth": {"kind": "depth"}, "k": camera},
        "frames": [0, 1],
        "transforms": [
            {"op": "random_resize", "scale": [2, 2], "scale_depth": true},
            {"op": "random_horizontal_flip", "prob": 1},
        ],
    }));
    data
}

/// The zoom takes x to 2x + 0.5, and the flip takes that to 7 minus it.
const ZOOM_AND_FLIP: [f64; 9] = [-2., 0., 6.5, 0., 2., 0.5, 0., 0., 1.];

#[test]
fn a_batch_knows_where_its_pixels_came_from() -> TestResult {
    let batch = zoomed_pairs().batch();
    assert_eq!(batch["k"].dims(), [2, 2, 3, 3]);
    let placement = batch.placements("depth")?[3].ok_or("it is filled")?;
    assert_eq!(placement.stored_size(), [2, 4]);
    assert_eq!(placement.depth_zoom(), 2.);
    assert_eq!(batch.warps("depth")?.dims(), [2, 2, 3, 3]);
    assert_values(&batch.warps("depth")?, &ZOOM_AND_FLIP.repeat(4));
    assert_says(&batch.warps("k").unwrap_err(), &["no warp"]);

    let sample = batch.sample(1)?;
    let collated = Batch::collate(std::slice::from_ref(&sample))?.with_warps()?;
    assert_values(&collated["depth.warp"], &ZOOM_AND_FLIP.repeat(2));
    let replaced = sample.with("depth", batch["depth"].get(0)?);
    assert!(replaced.placements("depth").is_err());
    Ok(())
}

/// Moves pixels, for all that the planner can tell.
struct Opaque;

impl Transform for Opaque {
    fn name(&self) -> &str {
        "opaque"
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        canvas.map_to(canvas.size(), Ok)
    }
}

#[test]
fn a_warp_that_a_users_step_hides_is_an_error_only_when_asked_for() -> TestResult {
    let data = sequence(0..1, json!({}));
    let batch = all(&data.builder().transform(Opaque).build()?);
    let placement = batch.placements("x")?[0].ok_or("it is filled")?;
    assert_eq!(placement.stored_size(), [1, 1]);
    assert_says(&batch.warps("x").unwrap_err(), &["f_0", "map_to"]);
    Ok(())
}

#[test]
fn a_sheet_has_a_column_for_each_frame() -> TestResult {
    let data = with_gaps("fill_zero", json!([0, 1, 2]));
    let path = data.beside("sheet.png");
    data.open().sheet(0..2, 0)?.save(&path)?;
    // Each of the five columns is 320 pixels wide, with 8 around it.
    assert_eq!(image::image_dimensions(path)?.0, 5 * 328 + 8);
    Ok(())
}

#[cfg(feature = "cli")]
#[test]
fn the_command_shows_frames_and_exports_warps() -> TestResult {
    let data = with_hidden_input();
    let printed = data.command("info", &[&"--json"]).output()?.stdout;
    let info: Value = serde_json::from_slice(&printed)?;
    assert_eq!(info["tasks"]["merged"]["frames"], json!([0, 1]));
    assert_eq!(info["tasks"]["raw"]["deliver"], false);
    assert_eq!(info["frame_stride"], json!([1, 1]));
    let table = String::from_utf8(data.command("info", &[]).output()?.stdout)?;
    assert_says(&table, &["2 samples", "[0, 1]", "not delivered"]);

    let data = zoomed_pairs();
    let path = data.beside("batch.safetensors");
    let mut export = data.command("export", &[&"-o", &path, &"--warps"]);
    assert!(export.output()?.status.success());
    let tensors = candle_core::safetensors::load(path, &candle_core::Device::Cpu)?;
    assert_eq!(tensors["depth.warp"].dtype(), candle_core::DType::F64);
    assert_values(&tensors["depth.warp"], &ZOOM_AND_FLIP.repeat(4));
    assert!(!tensors.contains_key("k.warp"));
    Ok(())
}
