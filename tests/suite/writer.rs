//! Saving predictions. The expected bytes and numbers are worked out by hand.

use std::fs;
use std::path::{Path, PathBuf};

use candle_core::{Device, Tensor};
use candle_multitask::evaluate::{FileFormat, Prediction, Writer};
use candle_multitask::{Element, Error, ErrorKind, MultiTaskReader, Npz, Task, Values};
use serde_json::{Value, json};

use crate::common::*;

/// A dataset with one pixel of the task `x` in an npy file.
fn dataset<T: Element>(keys: Value, pixel: &[T]) -> Data {
    let data = Data::new();
    data.put("x/0.npy", [1, 1, pixel.len()], pixel.iter().copied());
    data.describe(json!({"tasks": {"x": keys}}));
    data
}

fn depth() -> Data {
    dataset(json!({"kind": "depth"}), &[1f32])
}

fn writer(data: &Data) -> Writer {
    Writer::new(&data.open(), data.beside("out")).unwrap()
}

/// A prediction of one row for the task `x`.
fn row(id: &str, channels: usize, numbers: &[f64]) -> Prediction {
    let shape = [1, numbers.len() / channels, channels];
    Prediction::new("x", id, Values::new(numbers.to_vec(), shape).unwrap())
}

fn open(folder: &Path) -> MultiTaskReader {
    let builder = MultiTaskReader::builder(folder).manifest().no_cache();
    builder.build().unwrap()
}

fn read_back(data: &Data, id: &str) -> Vec<f64> {
    flat(&open(&data.beside("out")).get_raw(id).unwrap()["x"])
}

fn stored(path: PathBuf, channels: usize) -> Vec<f64> {
    let plain = Task::new(Npz::new("stored", channels));
    flat(&plain.load_from_disk(path).unwrap())
}

fn in_own_encoding(data: &Data, channels: usize, numbers: &[f64]) -> Result<PathBuf, Error> {
    let writer = writer(data).dataset_encoding(true);
    writer.write(&row("a", channels, numbers))
}

fn floats(numbers: &[f32]) -> Vec<u8> {
    numbers.iter().flat_map(|it| it.to_le_bytes()).collect()
}

#[test]
fn the_truth_of_the_scene_comes_back_in_either_encoding() -> TestResult {
    let reader = scene().build()?;
    let truth = reader.get_raw("val/0")?;
    let names = ["rgb", "depth", "normals", "semantic"];
    for (own_encoding, tolerance) in [(false, 0.01), (true, 0.02)] {
        let scratch = tempfile::tempdir()?;
        let writer = Writer::new(&reader, scratch.path())?.dataset_encoding(own_encoding);
        assert!(writer.warnings().is_empty());
        for name in names {
            writer.write_tensor(name, "val/0", &truth[name])?;
        }
        writer.finish()?;
        let saved = open(scratch.path()).get_raw("val/0")?;
        for name in names {
            assert_near(&flat(&saved[name]), &flat(&truth[name]), tolerance);
        }
    }
    Ok(())
}

#[test]
fn true_units_keep_a_zero_and_a_value_past_the_clip() -> TestResult {
    let keys = json!({"kind": "depth", "scale": 0.5, "invalid": 0, "clip": [0, 10]});
    let data = dataset(keys, &[1u16]);
    let path = writer(&data).write(&row("a/b.c", 1, &[0.0, 11.25, NAN]))?;
    assert!(path.ends_with("out/x/a/b.c.npy"));
    assert_near(&stored(path, 1), &[0.0, 11.25, NAN], 0.0);
    Ok(())
}

#[test]
fn the_datasets_encoding_rounds_and_clamps_but_makes_no_holes() -> TestResult {
    let keys = json!({"kind": "depth", "scale": 0.5, "invalid": [0, 65535]});
    let data = dataset(keys, &[1u16]);
    let metres = [0.0, -3.0, 1.3, 1e9, f64::INFINITY, NAN];
    let path = in_own_encoding(&data, 1, &metres)?;
    assert_eq!(stored(path, 1), [1.0, 1.0, 3.0, 65534.0, 65534.0, 0.0]);

    let keys = json!({"kind": "depth", "valid_range": [0.4, 7.6]});
    let data = dataset(keys, &[1u8]);
    let path = in_own_encoding(&data, 1, &[0.0, 9.0, NAN])?;
    assert_eq!(stored(path, 1), [1.0, 7.0, 0.0]);

    let data = dataset(json!({"kind": "depth", "invalid": 0}), &[1f32]);
    let numbers = stored(in_own_encoding(&data, 1, &[0.0, NAN])?, 1);
    assert_eq!(numbers, [f32::MIN_POSITIVE.into(), 0.0]);
    Ok(())
}

#[test]
fn a_hole_that_the_encoding_cannot_mark_is_refused() {
    let data = dataset(json!({"kind": "depth"}), &[1u16]);
    let error = in_own_encoding(&data, 1, &[1.0, NAN]).unwrap_err();
    assert_says(&error, &["a.npy", "row 0, column 1 is NaN", "no mark"]);
    assert!(!data.beside("out/x").exists());
}

#[test]
fn normals_become_unit_length_and_take_the_datasets_axes() -> TestResult {
    let keys = json!({"kind": "normals", "scale": 0.01, "offset": -1, "axes": "rfu"});
    let normals = [0.0, 0.03, 0.04, 0.0, 0.0, 0.0];
    let data = dataset(keys.clone(), &[100u8, 100, 200]);
    writer(&data).write(&row("a", 3, &normals))?;
    assert_near(
        &read_back(&data, "a"),
        &[0.0, 0.6, 0.8, NAN, NAN, NAN],
        1e-6,
    );

    let data = dataset(keys, &[100u8, 100, 200]);
    let path = in_own_encoding(&data, 3, &normals)?;
    assert_eq!(stored(path, 3), [100.0, 180.0, 40.0, 100.0, 100.0, 100.0]);
    Ok(())
}

#[test]
fn flow_is_rounded_to_the_steps_of_kitti_and_virtual_kitti() -> TestResult {
    let data = dataset(json!({"kind": "flow", "encoding": "kitti"}), &[1u16; 3]);
    let path = in_own_encoding(&data, 2, &[0.51, -1e4, 1.0, NAN])?;
    assert_eq!(stored(path, 3), [32801.0, 0.0, 1.0, 0.0, 0.0, 0.0]);

    let data = dataset(json!({"kind": "flow", "encoding": "vkitti"}), &[1u16; 3]);
    let flow = Values::new([0.5f32, -7.0].repeat(4), [2, 2, 2])?;
    let writer = writer(&data).dataset_encoding(true);
    let path = writer.write(&Prediction::new("x", "a", flow))?;
    assert_eq!(stored(path, 3), [49151.0, 0.0, 1.0].repeat(4));
    Ok(())
}

#[test]
fn selected_and_combined_channels_are_put_back() -> TestResult {
    let keys = json!({"kind": "flow", "select": [1, 0]});
    let data = dataset(keys, &[0f32; 2]);
    let path = in_own_encoding(&data, 2, &[1.0, 2.0])?;
    assert_eq!(stored(path, 2), [2.0, 1.0]);

    let keys = json!({"kind": "depth", "select": [0, 1], "combine": [1, 256], "invalid": 0});
    let data = dataset(keys, &[1u8; 4]);
    let path = in_own_encoding(&data, 1, &[0.1, 258.0, 1e6])?;
    let expected = [1, 0, 1, 255, 2, 1, 2, 255, 255, 255, 255, 255];
    assert_eq!(stored(path, 4), expected.map(f64::from));

    let keys = with(classes(400), json!({"combine": [25.6, 1, 0]}));
    let data = dataset(keys, &[0u8; 3]);
    let path = in_own_encoding(&data, 1, &[55.0, 300.0])?;
    assert_eq!(stored(path, 3), [0.0, 55.0, 0.0, 10.0, 44.0, 0.0]);
    Ok(())
}

#[test]
fn labels_get_the_datasets_ids() -> TestResult {
    let labels = [0.0, 1.0, IGNORED];
    let cases = [
        (json!({}), [0, 1, 255]),
        (json!({"offset": -1, "ignore": 0}), [1, 2, 0]),
        (json!({"map": {"0": 0, "26": 1, "27": 1}}), [0, 26, 1]),
    ];
    for (keys, ids) in cases {
        let data = dataset(with(classes(2), keys), &[1u8]);
        let path = in_own_encoding(&data, 1, &labels)?;
        assert_eq!(stored(path, 1), ids.map(f64::from));
        assert_eq!(read_back(&data, "a"), labels);
    }

    let data = dataset(with(classes(2), json!({"threshold": 128})), &[1u8]);
    let path = in_own_encoding(&data, 1, &[0.0, 1.0])?;
    assert_eq!(stored(path, 1), [0.0, 255.0]);

    let data = dataset(with(classes(2), json!({"map": {"7": 0}})), &[1u8]);
    let error = in_own_encoding(&data, 1, &labels).unwrap_err();
    assert_says(&error, &["row 0, column 1 is 1", "no label for that class"]);
    Ok(())
}

#[test]
fn labels_are_pngs_of_indices_or_of_the_datasets_colours() -> TestResult {
    let data = Data::new();
    data.png("x/0.png", [1, 1, 3], &[9, 8, 7]);
    let keys = with(classes(2), json!({"colors": [[9, 8, 7], [1, 2, 3]]}));
    data.describe(json!({"tasks": {"x": keys}}));
    let scores = row("a", 2, &[0.1, 0.9, 2.0, -1.0, NAN, NAN]);
    let path = writer(&data).write(&scores)?;
    assert_eq!(image::open(path)?.as_bytes(), [1, 0, 255]);

    let colors = Writer::new(&data.open(), data.beside("colors"))?.dataset_encoding(true);
    let path = colors.write(&scores)?;
    assert_eq!(image::open(path)?.as_bytes(), [1, 2, 3, 9, 8, 7, 0, 0, 0]);
    Ok(())
}

#[test]
fn flo_and_pfm_have_the_bytes_of_their_formats() -> TestResult {
    let data = dataset(json!({"kind": "flow"}), &[0f32; 2]);
    let flow = Values::new(vec![1.0, 2.0, NAN, NAN], [2, 1, 2])?;
    let flow = Prediction::new("x", "a", flow);
    let flo = fs::read(writer(&data).write(&flow)?)?;
    assert_eq!(flo[..12], *b"PIEH\x01\0\0\0\x02\0\0\0");
    assert_eq!(flo[12..], floats(&[1.0, 2.0, 1e10, 1e10]));

    let flow = Prediction::new("x", "a", Values::new(vec![1f32, 2., 3., 4.], [2, 1, 2])?);
    let pfm = fs::read(writer(&data).format("x", FileFormat::Pfm)?.write(&flow)?)?;
    assert_eq!(pfm[..12], *b"PF\n1 2\n-1.0\n");
    assert_eq!(pfm[12..], floats(&[3.0, 4.0, 0.0, 1.0, 2.0, 0.0]));
    assert_eq!(read_back(&data, "a"), [1.0, 2.0, 3.0, 4.0]);
    Ok(())
}

#[test]
fn a_png_of_depth_rounds_and_refuses_what_it_cannot_hold() -> TestResult {
    let data = depth();
    let png = writer(&data).format("x", FileFormat::Png16)?;
    let path = png.write(&row("a", 1, &[0.0, 1.501, NAN]))?;
    assert_eq!(image::open(path)?.into_luma16().into_raw(), [1, 384, 0]);
    let error = png.write(&row("a", 1, &[1.0, 300.0])).unwrap_err();
    assert_says(&error, &["row 0, column 1 is 300"]);
    assert_near(&read_back(&data, "a"), &[1.0 / 256.0, 1.5, NAN], 0.0);

    for format in [FileFormat::Png8, FileFormat::Flo] {
        let unfit = writer(&data).format("x", format)?;
        let error = unfit.write(&row("a", 1, &[1.0])).unwrap_err();
        assert_eq!(error.task(), Some("x"));
    }
    Ok(())
}

#[test]
fn an_encoding_of_16_bits_is_not_clamped_to_8() -> TestResult {
    let data = dataset(json!({"kind": "depth", "scale": 0.001}), &[1u16]);
    let narrow = writer(&data).format("x", FileFormat::Png8)?;
    let written = narrow.dataset_encoding(true).write(&row("a", 1, &[1.0]));
    assert_says(&written.unwrap_err(), &["8 bits cannot hold"]);
    Ok(())
}

#[cfg(feature = "cli")]
#[test]
fn the_command_scores_what_was_written() -> TestResult {
    let data = dataset(json!({"kind": "depth", "scale": 0.5}), &[4u16]);
    let writer = writer(&data).dataset_encoding(true);
    writer.write(&row("0", 1, &[2.6]))?;
    writer.finish()?;
    let mut command = data.command("eval", &[&"--predictions", &data.beside("out"), &"--json"]);
    let scores: Value = serde_json::from_slice(&command.output()?.stdout)?;
    assert_eq!(scores["tasks"]["x"]["abs_rel"], 0.25);
    Ok(())
}

#[test]
fn a_tensor_may_have_its_channels_first() -> TestResult {
    let data = dataset(plain(2), &[0f32; 2]);
    let square = Tensor::arange(0f32, 8.0, &Device::Cpu)?.reshape((2, 2, 2))?;
    writer(&data).write_tensor("x", "a", &square)?;
    assert_eq!(read_back(&data, "a"), flat(&square));

    data.describe(json!({"tasks": {"x": plain(2)}, "transforms": [{"op": "permute"}]}));
    writer(&data).write_tensor("x", "a", &square.unsqueeze(0)?)?;
    assert_eq!(read_back(&data, "a"), [0., 4., 1., 5., 2., 6., 3., 7.]);
    Ok(())
}

#[test]
fn a_reader_of_photos_writes_the_tasks_that_it_lacks() -> TestResult {
    let photos = Data::new();
    photos.png("a.png", [1, 1, 3], &[1, 2, 3]);
    let validation = scene().build()?.split("val")?;
    let reader = validation.open_inputs(&photos.root, ["rgb"])?;
    let writer = Writer::new(&reader, photos.root.join("out"))?;
    let flow = Tensor::arange(0f32, 4.0, &Device::Cpu)?.reshape((2, 1, 2))?;
    writer.write_tensor("flow", "a", &flow)?;
    let saved = open(&photos.root.join("out")).get_raw("a")?;
    assert_eq!(flat(&saved["flow"]), [0.0, 2.0, 1.0, 3.0]);
    Ok(())
}

#[test]
fn an_id_cannot_leave_the_folder() -> TestResult {
    let data = depth();
    let writer = writer(&data);
    for id in ["../../data/x/0", "/a", "", "a//b", "a/", ".a", "a\0"] {
        let error = writer.write(&row(id, 1, &[2.0])).unwrap_err();
        assert_says(&error, &["cannot be the name"]);
    }
    let odd = "{id} * é";
    writer.write(&row(odd, 1, &[2.0]))?;
    assert_eq!(read_back(&data, odd), [2.0]);
    Ok(())
}

#[test]
fn folders_of_the_truth_are_refused() -> TestResult {
    let data = depth();
    let other = depth();
    let reader = data.open();
    let folders = [
        data.root.clone(),
        data.beside(""),
        data.root.join("x"),
        data.root.join("x/new"),
        data.root.join("new/../x/new"),
        data.root.join("x/0.npy"),
        other.root.clone(),
    ];
    for folder in folders {
        let error = Writer::new(&reader, &folder).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config, "{error}");
    }
    assert_eq!(fs::read_dir(&data.root)?.count(), 2);
    assert_eq!(fs::read_dir(data.root.join("x"))?.count(), 1);

    Writer::new(&reader, data.root.join("out"))?.write(&row("a", 1, &[2.0]))?;
    assert_eq!(data.ids(), ["0"]);
    let predictions = open(&data.root.join("out"));
    assert!(Writer::new(&predictions, data.root.join("out")).is_err());

    let keys = json!({"kind": "depth", "files": "{folder}/x/{id}.npy"});
    data.describe(json!({"tasks": {"x": keys}}));
    let error = Writer::new(&data.open(), data.root.join("more")).unwrap_err();
    assert_says(&error, &["looked for in this folder"]);
    Ok(())
}

#[cfg(unix)]
#[test]
fn links_to_the_truth_are_refused() -> TestResult {
    use std::os::unix::fs::symlink;

    let data = depth();
    symlink(data.root.join("x"), data.beside("link"))?;
    assert!(Writer::new(&data.open(), data.beside("link/new")).is_err());

    let linked = writer(&data);
    symlink(data.root.join("x"), data.beside("out/x"))?;
    assert!(linked.write(&row("0", 1, &[2.0])).is_err());
    assert_eq!(stored(data.path("x/0.npy"), 1), [1.0]);

    fs::remove_file(data.beside("out/x"))?;
    symlink(linked.write(&row("1", 1, &[2.0]))?, data.path("x/1.npy"))?;
    let error = Writer::new(&data.open(), data.beside("out")).unwrap_err();
    assert_says(&error, &["links that lead to this folder"]);
    Ok(())
}

#[test]
fn ranks_write_their_own_tasks_and_samples_into_one_folder() -> TestResult {
    let data = depth();
    data.put("y/0.npy", [1, 1], [0u8]);
    data.describe(json!({"tasks": {"x": {"kind": "depth"}, "y": classes(8)}}));
    let write_as = |rank: u32| {
        let writer = writer(&data);
        let task = if rank < 6 { "x" } else { "y" };
        let values = Values::new(vec![rank], [1, 1]).unwrap();
        let prediction = Prediction::new(task, rank.to_string(), values);
        writer.write(&prediction).unwrap();
        writer.finish().unwrap();
    };
    std::thread::scope(|scope| {
        for rank in 0..8 {
            scope.spawn(move || write_as(rank));
        }
    });
    let saved = open(&data.beside("out"));
    assert_eq!(saved.len(), 8);
    assert_eq!(flat(&saved.get_raw("5")?["x"]), [5.0]);
    assert_eq!(flat(&saved.get_raw("7")?["y"]), [7.0]);
    Ok(())
}

#[test]
fn earlier_predictions_may_spell_the_same_keys_otherwise() -> TestResult {
    let data = dataset(json!({"kind": "depth", "scale": 2}), &[1u16]);
    in_own_encoding(&data, 1, &[4.0])?;
    let files = fs::read_dir(data.beside("out").join(".predictions"))?;
    let mut paths = files.flatten().map(|file| file.path());
    let is_record = |path: &PathBuf| path.extension().is_some_and(|it| it == "json");
    let path = paths.find(is_record).unwrap();
    let mut record: Value = serde_json::from_slice(&fs::read(&path)?)?;
    for (scale, is_same) in [
        (json!([2.0]), true),
        (json!(2), true),
        (json!([3.0]), false),
    ] {
        record["keys"]["scale"] = scale;
        fs::write(&path, record.to_string())?;
        assert_eq!(in_own_encoding(&data, 1, &[4.0]).is_ok(), is_same);
    }
    Ok(())
}

#[test]
fn writing_again_replaces_files_but_not_their_meaning() -> TestResult {
    let data = dataset(json!({"kind": "depth", "scale": 0.5}), &[1u16]);
    writer(&data).write(&row("a", 1, &[1.0]))?;
    writer(&data).write(&row("a", 1, &[2.0]))?;
    let error = in_own_encoding(&data, 1, &[3.0]).unwrap_err();
    assert_says(&error, &["encoded in another way"]);
    assert_eq!(read_back(&data, "a"), [2.0]);

    let npz = writer(&data).format("x", FileFormat::Npz)?;
    npz.write(&row("a", 1, &[4.0]))?;
    assert_eq!(read_back(&data, "a"), [4.0]);
    Ok(())
}

#[test]
fn a_folder_of_a_later_release_is_refused() -> TestResult {
    let data = depth();
    let earlier = writer(&data);
    earlier.write(&row("a", 1, &[1.0]))?;
    earlier.finish()?;
    for record in fs::read_dir(data.beside("out/.predictions"))? {
        fs::write(record?.path(), json!({"version": 2}).to_string())?;
    }
    let error = writer(&data).write(&row("a", 1, &[2.0])).unwrap_err();
    assert_says(&error, &[".predictions", "version 2", "upgrade"]);
    assert_eq!(read_back(&data, "a"), [1.0]);
    Ok(())
}

#[test]
fn a_resized_pack_gets_a_warning() -> TestResult {
    let scratch = tempfile::tempdir()?;
    let pack = open(&fixture("v2/resized"));
    let writer = Writer::new(&pack, scratch.path())?;
    assert_says(&writer.warnings()[0], &["resized", "original dataset"]);
    Ok(())
}

#[test]
fn a_strict_refusal_names_the_pixel_and_its_value() -> TestResult {
    let data = Data::new();
    let task = Task::new(Npz::new("x", 1)).with_clip([0.0, 10.0]);
    let values = Tensor::new(&[[1f32, 2.0], [10.5, 3.0]], &Device::Cpu)?;
    let error = task.save_to_disk(&values, data.path("a.npy")).unwrap_err();
    assert_says(&error, &["row 1, column 0 is 10.5", "read as 10"]);
    Ok(())
}
