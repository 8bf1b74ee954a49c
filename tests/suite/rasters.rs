//! TIFF and OpenEXR files, as tifffile, Pillow and OpenEXR write them.

use std::fs;

use candle_core::Tensor;
use candle_multitask::*;
use serde_json::{Map, Value};

use crate::common::*;

fn load(task: impl Into<Task>, name: &str) -> Result<Tensor> {
    task.into().load_from_disk(fixture("formats").join(name))
}

fn bytes_of(name: &str) -> Vec<u8> {
    fs::read(fixture("formats").join(name)).unwrap()
}

/// The shape and values of each readable file, by its name.
fn readable_files() -> Map<String, Value> {
    serde_json::from_slice(&fs::read(fixture("rasters.json")).unwrap()).unwrap()
}

fn shape_of(file: &Value) -> Vec<usize> {
    serde_json::from_value(file["shape"].clone()).unwrap()
}

fn keyed(channels: usize, key: &str) -> Task {
    Task::new(Npz::new("x", channels)).with_key(key)
}

/// A fixture in which `patch` overwrites the bytes that follow the first `mark`.
fn patched_after(name: &str, mark: &[u8], patch: &[u8]) -> Vec<u8> {
    let mut bytes = bytes_of(name);
    let start = bytes.windows(mark.len()).position(|found| found == mark);
    bytes[start.unwrap() + mark.len()..][..patch.len()].copy_from_slice(patch);
    bytes
}

fn refusal_of(name: &str, bytes: Vec<u8>) -> Error {
    let data = Data::new();
    data.write(name, bytes);
    let task = Task::new(Npz::new("x", 1));
    task.load_from_disk(data.path(name)).unwrap_err()
}

#[test]
fn every_layout_and_compression_reads_as_python_reads_it() -> TestResult {
    for (name, file) in readable_files() {
        let shape = shape_of(&file);
        let found = load(Npz::new("x", shape[2]), &name)?;
        assert_eq!(found.dims(), shape, "{name}");
        // Floats are delivered as f32.
        let mut values = numbers(&file["values"]);
        for value in &mut values {
            *value = f64::from(*value as f32);
        }
        assert_eq!(flat(&found), values, "{name}");
    }
    Ok(())
}

#[test]
fn a_loader_gives_the_shape_and_values_that_one_file_has() -> TestResult {
    for (name, file) in readable_files() {
        let channels = shape_of(&file)[2];
        let data = Data::new();
        data.write(&format!("x/{name}"), bytes_of(&name));
        data.describe(serde_json::json!({"tasks": {"x": plain(channels)}}));
        let alone = load(Npz::new("x", channels), &name)?;
        assert_eq!(flat(&data.batch()["x"]), flat(&alone), "{name}");
    }
    Ok(())
}

#[test]
fn labels_get_the_stored_numbers_of_a_tiff() -> TestResult {
    for name in ["palette.tif", "grey-2.tif", "white-is-zero.tif"] {
        let labels = load(Classification::new("y", 4), name)?;
        assert_values(&labels, &[0., 3., 1., 2., 2., 0.]);
    }
    Ok(())
}

#[test]
fn photos_get_the_colours_of_a_tiff() -> TestResult {
    for (name, first_pixels) in [
        ("palette.tif", [9., 8., 7., 0., 0., 255.]),
        ("grey-2.tif", [0., 0., 0., 255., 255., 255.]),
        ("white-is-zero.tif", [255., 255., 255., 252., 252., 252.]),
    ] {
        let photo = load(Rgb::new("rgb"), name)?;
        assert_eq!(flat(&photo)[..6], first_pixels, "{name}");
    }
    Ok(())
}

#[test]
fn labels_do_not_take_the_first_of_two_bands() {
    let error = load(Classification::new("y", 4), "big-i2.tif").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Shape, "{error}");
}

#[test]
fn the_orientation_of_a_tiff_can_be_left_alone() -> TestResult {
    let as_stored = Task::new(Npz::new("x", 1)).with_exif(false);
    assert_values(&load(as_stored, "turned.tif")?, &[0., 3., 1., 2., 2., 0.]);
    Ok(())
}

#[test]
fn a_key_names_a_part_a_layer_or_a_channel() -> TestResult {
    for key in ["right", "right.Z"] {
        let right = load(keyed(1, key), "parts.exr")?;
        assert_values(&right, &[10., 13., 11., 12., 12., 10.]);
    }
    let color = load(keyed(3, "color"), "layers.exr")?;
    assert_values(&color, &[0., -5., -10., 0.25, -4.75, -9.75]);
    assert_values(&load(keyed(1, "depth.Z"), "layers.exr")?, &[-15., -14.75]);
    assert_eq!(flat(&load(keyed(1, "id"), "ids.exr")?)[1], 16_777_219.);

    let error = load(keyed(1, "col"), "layers.exr").unwrap_err();
    assert_says(&error, &["\"col\"", "color.B", "\"key\""]);
    Ok(())
}

#[test]
fn a_valid_file_that_is_not_read_is_unsupported() {
    for (name, cause) in [
        ("pages.tif", "several full-size pages"),
        ("imagej-slices.tif", "several full-size pages"),
        ("imagej-truncated.tif", "several full-size pages"),
        ("zstd.tif", "Zstandard"),
        ("complex.tif", "not real numbers"),
        ("cmyk.tif", "CMYK"),
        ("parts.exr", "left, right"),
        ("deep.exr", "deep"),
        ("subsampled.exr", "subsampled"),
    ] {
        let error = load(Npz::new("x", 1), name).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        assert_says(&error, &[name, cause, "help"]);
    }
}

#[test]
fn a_declared_size_is_checked_against_the_limit_and_the_file() {
    // The entry of ImageWidth, up to its value.
    let width_entry = [0, 1, 4, 0, 1, 0, 0, 0];
    let tiff_of = |width: u32| patched_after("packbits.tif", &width_entry, &width.to_le_bytes());
    assert_eq!(
        refusal_of("a.tif", tiff_of(1 << 30)).kind(),
        ErrorKind::Limit
    );
    let error = refusal_of("a.tif", tiff_of(1 << 20));
    assert_says(&error, &["more pixels than it can hold"]);

    let exr_of = |top: i32| {
        let up_to_top = b"dataWindow\0box2i\0\x10\0\0\0\0\0\0\0";
        patched_after("zip.exr", up_to_top, &top.to_le_bytes())
    };
    assert_eq!(
        refusal_of("a.exr", exr_of(-1 << 29)).kind(),
        ErrorKind::Limit
    );
    assert_says(&refusal_of("a.exr", exr_of(-1 << 20)), &["missing"]);
}

#[test]
fn a_mutated_file_never_panics_and_a_cut_one_is_never_misread() -> TestResult {
    let data = Data::new();
    let mut random = random(3);
    let limits = Limits::default().array_bytes(1 << 20);
    for (name, file) in readable_files() {
        let task = Task::new(Npz::new("x", shape_of(&file)[2])).with_limits(limits);
        let original = bytes_of(&name);
        let right = flat(&task.load_from_disk(fixture("formats").join(&name))?);
        for round in 0..300 {
            let offset = random(original.len());
            let bytes = mutated(&original, offset, round, &mut random);
            let is_cut = bytes.len() < original.len();
            data.write(&name, bytes);
            match task.load_from_disk(data.path(&name)) {
                Ok(found) if is_cut => assert_eq!(flat(&found), right, "{name} cut at {offset}"),
                Ok(_) => {}
                Err(error) => assert_ne!(error.kind(), ErrorKind::Panic, "{error}"),
            }
        }
    }
    Ok(())
}
