//! No output loses a pack or spoils a dataset, and nothing stale is served from what was stored.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Barrier};

use candle_multitask::evaluate::Scorer;
use candle_multitask::transform::{Crop, Resize};
use candle_multitask::*;
use serde_json::json;

use crate::common::*;

fn open(pack: &Path) -> Result<MultiTaskReader> {
    MultiTaskReader::builder(pack).manifest().no_cache().build()
}

fn values_in(pack: &Path) -> Vec<f64> {
    flat(&all(&open(pack).unwrap())["x"])
}

fn scaled(scale: u8) -> serde_json::Value {
    json!({"tasks": {"x": with(plain(1), json!({"scale": scale}))}})
}

#[test]
fn one_run_at_a_time_writes_a_pack() -> TestResult {
    let data = Data::counting(2);
    let pack = data.beside("pack");
    data.open().packer(&pack).write()?;

    // The first run stands still at its first report of progress.
    let turn = Arc::new(Barrier::new(2));
    let (its_turn, has_stopped) = (turn.clone(), AtomicBool::new(false));
    let first = data.builder().progress(move |job, _, _| {
        if job == "packing" && !has_stopped.swap(true, Ordering::Relaxed) {
            its_turn.wait();
            its_turn.wait();
        }
    });
    data.put("x/1.npy", [1, 1], [5u8]);
    let (first, second) = (first.build()?, data.open());
    let (refusals, meanwhile) = std::thread::scope(|scope| {
        let running = scope.spawn(|| first.packer(&pack).write());
        turn.wait();
        let packer = second.packer(&pack);
        let part = packer.write_part(Rank::default());
        let seen = ([packer.write(), part, packer.merge()], open(&pack));
        let meanwhile = seen.1.and_then(|old| old.get(1));
        turn.wait();
        running.join().unwrap().map(|()| (seen.0, meanwhile))
    })?;
    for refusal in refusals {
        assert_says(&refusal.unwrap_err(), &["another run"]);
    }
    assert_values(&meanwhile?["x"], &[1.]);
    assert_eq!(values_in(&pack), [0., 5.]);
    Ok(())
}

#[test]
fn a_pack_opens_wherever_its_switch_was_cut_short() -> TestResult {
    const INDEX: &str = "pack-index.safetensors";
    let names = ["multitask.json", "split-0.txt", "statistics.json", INDEX];
    for steps_done in 0..=names.len() + 1 {
        let data = Data::counting(2);
        let (pack, new) = (data.beside("pack"), data.beside("new"));
        let split = |id| json!({"splits": {"some": {"ids": [id]}}});
        data.describe(with(scaled(1), split("0")));
        data.open().packer(&pack).write()?;
        data.put("x/2.npy", [1, 1], [2u8]);
        data.describe(with(scaled(10), split("2")));
        data.open().packer(&new).write()?;

        let committed = pack.join("pack-unfinished/committed");
        fs::create_dir_all(&committed)?;
        for entry in fs::read_dir(&new)? {
            let name = entry?.file_name();
            let waits = names.iter().any(|it| name == *it);
            let folder = if waits { &committed } else { &pack };
            fs::rename(new.join(&name), folder.join(&name))?;
        }
        if steps_done > 0 {
            fs::remove_file(pack.join(INDEX))?;
        }
        for name in &names[..steps_done.saturating_sub(1)] {
            fs::rename(committed.join(name), pack.join(name))?;
        }
        assert_eq!(values_in(&pack), [0., 10., 20.], "{steps_done}");
        assert!(open(&pack)?.split("some")?.ids().eq(["2"]));

        data.describe(scaled(3));
        data.open().packer(&pack).write()?;
        assert_eq!(values_in(&pack), [0., 3., 6.]);
        assert!(!pack.join("pack-unfinished").exists());
    }
    Ok(())
}

#[test]
fn only_force_replaces_the_pack_of_another_dataset() -> TestResult {
    let (data, other) = (Data::counting(2), Data::counting(3));
    let pack = data.beside("pack");
    data.open().packer(&pack).write()?;
    let reader = other.open();
    let packer = reader.packer(&pack);
    for refusal in [packer.write(), packer.write_part(Rank::default())] {
        assert_says(&refusal.unwrap_err(), &["another root", "--force"]);
    }
    assert!(!pack.join("pack-unfinished").exists());
    assert_eq!(values_in(&pack), [0., 1.]);
    packer.force(true).write()?;
    assert_eq!(values_in(&pack), [0., 1., 2.]);

    symlink(&other.root, data.beside("alias"))?;
    open(&data.beside("alias"))?.packer(&pack).write()?;
    Ok(())
}

#[test]
fn only_force_discards_an_edit() -> TestResult {
    let data = Data::counting(2);
    let pack = data.beside("pack");
    data.describe(with(scaled(1), json!({"splits": {"a": {"ids": ["0"]}}})));
    let reader = data.open();
    let packer = reader.packer(&pack);
    let edits = [
        ("split-0.txt", "1".to_owned()),
        ("multitask.json", scaled(4).to_string()),
    ];
    for (name, edited) in &edits {
        packer.clone().force(true).write()?;
        packer.write_part(Rank::default())?;
        fs::write(pack.join(name), edited)?;
        for refusal in [packer.merge(), packer.write()] {
            assert_says(&refusal.unwrap_err(), &[name, "edited", "--force"]);
        }
        assert_eq!(&fs::read_to_string(pack.join(name))?, edited);
    }
    // Nothing is lost once the dataset has the same edit.
    data.describe(scaled(4)).open().packer(&pack).write()?;
    Ok(())
}

#[test]
fn force_replaces_old_and_damaged_packs_but_no_other_folder() -> TestResult {
    let data = Data::counting(2);
    let reader = data.open();
    let mut packs = vec![Data::new(), Data::new(), Data::new()];
    for (copy, version) in packs.iter().zip(["v1/pack", "v2/plain"]) {
        for entry in fs::read_dir(fixture(version))? {
            let entry = entry?;
            fs::copy(entry.path(), copy.root.join(entry.file_name()))?;
        }
    }
    packs[2].write("pack-index.safetensors", "junk");
    for pack in packs.drain(..) {
        let packer = reader.packer(&pack.root);
        assert_says(&packer.write().unwrap_err(), &["--force"]);
        packer.force(true).write()?;
        assert_eq!(values_in(&pack.root), [0., 1.]);
    }
    let other = Data::counting(1);
    let error = reader.packer(&other.root).force(true).write().unwrap_err();
    assert_says(&error, &["not empty"]);
    Ok(())
}

#[test]
fn no_output_goes_where_a_task_would_read_it() -> TestResult {
    let data = Data::new();
    let scene = data.beside("elsewhere");
    fs::create_dir(&scene)?;
    symlink(&scene, data.path("b/linked"))?;
    data.put("x/linked/0.npy", [1, 1], [0u8]);
    data.png("b/linked/0.png", [1, 1, 1], &[0]);
    let y = with(plain(1), json!({"files": "b/{id}.png"}));
    let reader = data
        .describe(json!({"tasks": {"x": plain(1), "y": y}}))
        .open();
    let inside = |name| data.root.join(name);

    for (folder, task) in [(inside("x/fast"), "x"), (scene.join("fast"), "y")] {
        let error = reader.packer(&folder).force(true).write().unwrap_err();
        assert_eq!(error.task(), Some(task));
        assert!(!folder.exists());
    }
    for (file, task) in [
        (inside("x/statistics.json"), "x"),
        (inside("b/new/sheet.png"), "y"),
        (scene.join("sheet.png"), "y"),
    ] {
        assert_eq!(reader.check_output(file).unwrap_err().task(), Some(task));
    }
    for name in ["sheet.png", "x/report.html", "b/stats.json", "x/.a.png"] {
        reader.check_output(inside(name))?;
    }
    reader.packer(inside("fast")).write()?;
    assert_eq!(data.ids(), ["linked/0"]);
    Ok(())
}

#[test]
fn stray_files_and_earlier_runs_do_not_break_a_merge() -> TestResult {
    let data = Data::counting(4);
    let reader = data.open();
    let predictions = Data::counting(4);
    let scorer = Scorer::new(&reader, &predictions.root);
    let parts = data.beside("parts");
    let write = |index, size| {
        reader.write_statistics_part(Rank::new(index, size)?, &parts)?;
        scorer.write_part(Rank::new(index, size)?, &parts)
    };
    write(0, 2)?;
    for kind in ["statistics-part", "scores-part"] {
        for end in [
            ".log",
            "-0-of-2.safetensors.bak",
            "-0-of-1.safetensors",
            "-7-of-18446744073709551615.safetensors",
        ] {
            fs::write(parts.join(format!("{kind}{end}")), "junk")?;
        }
        fs::create_dir(parts.join(format!("{kind}-0-of-5.safetensors")))?;
    }
    let error = reader.merge_statistics(&parts).unwrap_err();
    assert_says(&error, &["rank 1 of 2"]);
    assert_says(&scorer.merge_parts(&parts).unwrap_err(), &["rank 1 of 2"]);

    write(1, 2)?;
    write(0, 3)?;
    assert_eq!(reader.merge_statistics(&parts)?.task("x")?.mean(), [1.5]);
    let merged = scorer.merge_parts(&parts)?;
    assert_eq!(merged.to_json(), scorer.score()?.to_json());
    Ok(())
}

#[test]
fn the_cache_notices_a_file_that_keeps_its_size_and_time() -> TestResult {
    use std::os::unix::fs::MetadataExt;

    let data = Data::counting(1);
    let path = data.path("x/0.npy");
    let changed = || fs::metadata(&path).map(|it| (it.ctime(), it.ctime_nsec()));
    for value in [1f32, 5.] {
        // The clock of a file system moves in ticks.
        let before = changed()?;
        while changed()? == before {
            data.put("x/0.npy", [1, 1], [value]);
            let file = fs::File::options().write(true).open(&path)?;
            file.set_modified(std::time::UNIX_EPOCH)?;
        }
        let statistics = data.open().statistics()?;
        assert_eq!(statistics.task("x")?.mean(), [f64::from(value)]);
    }
    Ok(())
}

/// Every file is one pixel of this value.
struct Constant(u8);

impl Format for Constant {
    fn extensions(&self) -> &[&str] {
        &["one"]
    }

    fn probe(&self, _: &[u8], _: Option<&str>) -> Result<Header> {
        Ok(Header::new(Dtype::U8, [1, 1]))
    }

    fn decode(&self, _: &[u8], _: Option<&str>) -> Result<Array> {
        Array::new(vec![self.0], [1, 1])
    }
}

#[test]
fn nothing_is_reused_from_a_format_without_a_fingerprint() -> TestResult {
    let data = Data::counting(0);
    data.write("x/0.one", "?");
    let pack = data.beside("pack");
    let with_value = |value| {
        let registry = Registry::new().format(Constant(value));
        data.builder().registry(registry).build()
    };
    let earlier = with_value(1)?;
    assert_eq!(earlier.statistics()?.task("x")?.mean(), [1.]);
    earlier.packer(&pack).write_part(Rank::default())?;

    let later = with_value(2)?;
    assert_eq!(later.statistics()?.task("x")?.mean(), [2.]);
    later.packer(&pack).write()?;
    assert_eq!(values_in(&pack), [2.]);
    Ok(())
}

#[test]
fn a_pack_keeps_the_steps_that_code_has_left_or_refuses_them() -> TestResult {
    let data = Data::counting(0);
    data.put("x/0.npy", [1, 2], [1f32, 2.]);
    let crop = json!([{"op": "crop", "pos": [0, 0], "size": 1}]);
    let splits = json!({"a": {"prefix": "0", "transforms": crop}});
    data.describe(with(
        scaled(1),
        json!({"transforms": crop, "splits": splits}),
    ));
    let pack = data.beside("pack");

    let step = || Crop::new([1, 0], [1, 1]).into();
    let in_split = Split::prefix("0").transforms([step()]);
    for builder in [
        data.builder().transforms([step()]),
        data.builder().define_split("b", in_split),
    ] {
        let error = builder.build()?.packer(&pack).write().unwrap_err();
        assert_says(&error, &["made in code"]);
        assert!(!pack.exists());
    }

    data.builder()
        .transforms([])
        .build()?
        .packer(&pack)
        .write()?;
    assert_eq!(values_in(&pack), [1., 2.]);
    assert_values(&all(&open(&pack)?.split("a")?)["x"], &[1., 2.]);
    Ok(())
}

#[test]
fn a_pack_keeps_a_split_that_code_has_replaced() -> TestResult {
    let data = Data::counting(3);
    data.describe(with(scaled(1), json!({"splits": {"a": {"prefix": "0"}}})));
    let reader = data
        .builder()
        .define_split("a", Split::ids(["2"]))
        .build()?;
    reader.packer(data.beside("pack")).write()?;
    assert!(open(&data.beside("pack"))?.split("a")?.ids().eq(["2"]));
    Ok(())
}

#[test]
fn a_resized_pack_uses_the_filter_of_each_samples_first_step() -> TestResult {
    let data = Data::new();
    for id in ["a", "b", "c"] {
        data.put(&format!("x/{id}.npy"), [1, 4], [0f32, 8., 16., 64.]);
    }
    let resize = json!({"op": "resize", "size": [1, 1]});
    let nearest = with(resize.clone(), json!({"interpolation": "nearest"}));
    let splits = json!({
        "a": {"prefix": "a", "transforms": [resize]},
        "b": {"prefix": "b", "transforms": [nearest]},
    });
    let pack = data.beside("pack");
    let packed = |reader: MultiTaskReader| {
        reader.packer(&pack).resize([1, 1]).write()?;
        Ok::<_, Error>(values_in(&pack))
    };
    let reader = data
        .describe(with(scaled(1), json!({"splits": splits})))
        .open();
    let of_b = flat(&all(&reader.split("b")?)["x"])[0];
    assert!([0., 8., 16.].contains(&of_b));
    // A linear resize takes the middle of the two inner pixels.
    assert_eq!(packed(reader)?, [12., of_b, 12.]);

    // Pillow's triangle gives the pixels the weights 5, 7, 7 and 5.
    let antialiased = (7. * 8. + 7. * 16. + 5. * 64.) / 24.;
    let other_size = json!({"transforms": [{"op": "resize", "size": [1, 2]}]});
    let reader = data.describe(with(scaled(1), other_size)).open();
    reader.packer(&pack).resize([1, 1]).write()?;
    assert_values(&open(&pack)?.get_raw(0)?["x"], &[antialiased]);

    let in_code = data.bare().task(Npz::new("x", 1));
    let reader = in_code.transform(Resize::new([1, 1])).build()?;
    reader.packer(&pack).resize([1, 1]).write()?;
    let packed = MultiTaskReader::builder(&pack).task(Npz::new("x", 1));
    assert_values(&packed.no_cache().build()?.get(0)?["x"], &[12.]);
    Ok(())
}

#[test]
fn a_resized_pack_blends_neither_ids_nor_the_holes_of_a_depth() -> TestResult {
    let data = Data::new();
    data.put("ids/0.npy", [1, 4], [70_000_001u32, 70_000_001, 3, 3]);
    data.put("depth/0.npy", [1, 4], [0u16, 0, 500, 500]);
    let tasks = json!({"ids": {"kind": "ids"}, "depth": {"kind": "depth"}});
    let reader = data.describe(json!({"tasks": tasks})).builder();
    let reader = reader.holes(Holes::Nan).build()?;
    reader.packer(data.beside("pack")).resize([1, 2]).write()?;
    let sample = open(&data.beside("pack"))?.get(0)?;
    assert_values(&sample["ids"], &[70_000_001., 3.]);
    assert_values(&sample["depth"], &[NAN, 500.]);
    Ok(())
}

#[test]
fn a_pack_refuses_the_colours_that_its_palettes_contradict() -> TestResult {
    let data = Data::new();
    fs::copy(
        fixture("formats/picture-reordered.png"),
        data.path("y/0.png"),
    )?;
    let describe = |keys| data.describe(json!({"tasks": {"y": with(classes(3), keys)}}));
    let (black, red, green) = ([0, 0, 0], [200, 0, 0], [0, 90, 0]);
    let (in_file, other) = ([green, black, red], [black, red, green]);
    let indices = [1., 2., 0., 0., 2., 0., 0., 1., 2., 2.];
    for keys in [json!({}), json!({"colors": in_file})] {
        let reader = describe(keys).open();
        reader.packer(data.beside("pack")).force(true).write()?;

        let changed = describe(json!({"colors": other})).pack_as_described()?;
        assert_says(&changed.get(0).unwrap_err(), &["palette", "\"indices\""]);
        let by_color = describe(json!({"colors": other, "palette": "colors"}));
        assert_says(&by_color.pack_as_described().unwrap_err(), &["packed with"]);
        for keys in [
            json!({"colors": other, "palette": "indices"}),
            json!({"colors": in_file}),
        ] {
            assert_values(&describe(keys).pack_as_described()?.get(0)?["y"], &indices);
        }
    }
    Ok(())
}

/// The samples `a`, `b` and `c` have the means 2, 6 and 40, and the deviations 1, 1 and 20.
fn split_up(splits: serde_json::Value, keys: serde_json::Value) -> Data {
    let data = Data::new();
    for (id, values) in [("a", [1f32, 3.]), ("b", [5., 7.]), ("c", [20., 60.])] {
        data.put(&format!("x/{id}.npy"), [1, 2], values);
    }
    let more = json!({"normalization": "standardization", "splits": splits});
    data.describe(with(with(scaled(1), more), keys));
    data
}

fn pack_of(data: &Data, split: &str) -> Result<MultiTaskReader> {
    let pack = data.beside(split);
    data.open().split(split)?.packer(&pack).write()?;
    open(&pack)
}

#[test]
fn a_pack_of_one_split_is_normalized_as_that_split_is() -> TestResult {
    let names =
        |a: &str, b: &str| json!({a: {"prefix": "a"}, b: {"prefix": "b"}, "val": {"prefix": "c"}});
    let by_both = [16. / 5f64.sqrt(), 56. / 5f64.sqrt()];
    for (splits, keys, expected) in [
        (names("training", "demo"), json!({}), [18., 58.]),
        (
            names("train", "b"),
            json!({"statistics_from": "b"}),
            [14., 54.],
        ),
        (names("a", "b"), json!({}), by_both),
        (
            names("a", "b"),
            json!({"statistics_from": "val"}),
            [-1., 1.],
        ),
    ] {
        let data = split_up(splits, keys);
        assert_values(&all(&pack_of(&data, "val")?)["x"], &expected);
    }

    let data = split_up(names("a", "b"), json!({"statistics_from": "val"}));
    assert_values(&all(&pack_of(&data, "a")?)["x"], &[-1.95, -1.85]);

    let undecided = split_up(names("train_a", "train_b"), json!({}));
    for split in ["train_a", "val"] {
        let error = pack_of(&undecided, split)?.get(0).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Statistics);
    }
    let decided = undecided.builder().statistics_from("train_b").build()?;
    decided.packer(undecided.beside("pack")).write()?;
    assert_values(
        &open(&undecided.beside("pack"))?.get("c")?["x"],
        &[14., 54.],
    );
    let saved = Statistics::load(undecided.beside("pack/statistics.json"))?;
    assert_eq!(saved.task("x")?.mean(), [6.]);
    Ok(())
}

#[test]
fn a_pack_of_one_split_refuses_what_that_split_refuses() -> TestResult {
    let splits = json!({"train": {"ids": ["a", "b"]}, "val": {"ids": ["b", "c"]}});
    let flip = json!([{"op": "random_horizontal_flip"}]);
    let data = split_up(splits, json!({"transforms": flip}));
    let error = pack_of(&data, "train")?.get(0).unwrap_err();
    assert_says(&error, &["shares 1 sample", "\"val\""]);
    let error = pack_of(&data, "val")?.get(0).unwrap_err();
    assert_says(&error, &["held out", "random"]);
    let path = data.beside("val/multitask.json");
    let mut manifest: serde_json::Value = serde_json::from_slice(&fs::read(&path)?)?;
    manifest["splits"]["val"]["transforms"] = json!([]);
    manifest["normalization"] = json!("none");
    fs::write(path, manifest.to_string())?;
    let mended = open(&data.beside("val"))?;
    for seed in 0..8 {
        assert_values(&mended.batch(0..2, seed)?["x"], &[5., 7., 20., 60.]);
    }

    let in_code = data.builder().task(Npz::new("x", 1)).split("val").build()?;
    let error = in_code.packer(data.beside("pack")).write().unwrap_err();
    assert_says(&error, &["without a manifest"]);
    Ok(())
}

#[test]
fn a_pack_does_not_lose_a_camera_that_flow_needs() -> TestResult {
    let data = Data::new();
    for (frame, focal) in [4., 4., 8.].into_iter().enumerate() {
        data.put(&format!("flow/{frame}.npy"), [2, 2, 2], [0f32; 8]);
        let camera = [focal, 0., 1., 0., focal, 1., 0., 0., 1f32];
        data.put(&format!("camera/{frame}.npy"), [3, 3], camera);
    }
    data.describe(json!({
        "tasks": {"flow": {"kind": "flow"}, "camera": {"kind": "intrinsics"}},
        "transforms": [{"op": "rotate_camera", "yaw": 5}],
        "splits": {"first": {"ids": ["0"]}, "second": {"ids": ["1"]}},
    }));
    pack_of(&data, "first")?;
    let error = pack_of(&data, "second").unwrap_err();
    assert_says(&error, &["flow", "\"2\"", "another camera"]);
    Ok(())
}

/// Release 0.1 wrote `v2/misread`. It took the file of a disparity of 4 for the derived `depth`
/// too, and read `y` by the colours of its palette.
#[test]
fn a_pack_of_release_0_1_gives_no_value_that_is_known_to_be_wrong() -> TestResult {
    let pack = fixture("v2/misread");
    let reader = open(&pack)?;
    assert_values(&reader.get(0)?["depth"], &[10. * 2. / 4.]);
    let by_color = [0., 1., 2., 2., 1., 2., 2., 0., 1., 1.];
    assert_values(&reader.get(0)?["y"], &by_color);

    let colors = [[0, 90, 0], [0, 0, 0], [200, 0, 0]];
    let reordered = Classification::new("y", 3).colors(colors);
    let edited = MultiTaskReader::builder(&pack).task(reordered).build()?;
    assert_says(&edited.get(0).unwrap_err(), &["release 0.1", "colors"]);
    Ok(())
}
