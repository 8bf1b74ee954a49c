//! WebP, BMP, GIF, PNM and rare kinds of JPEG.

use std::fs;

use candle_core::Tensor;
use candle_multitask::*;
use serde_json::{Map, Value, json};

use crate::common::*;

fn bytes_of(name: &str) -> Vec<u8> {
    fs::read(fixture("formats").join(name)).unwrap()
}

fn load(task: impl Into<Task>, name: &str, bytes: impl AsRef<[u8]>) -> Result<Tensor> {
    let data = Data::new();
    data.write(name, bytes);
    task.into().load_from_disk(data.path(name))
}

fn values_of(task: impl Into<Task>, name: &str) -> Vec<f64> {
    flat(&load(task, name, bytes_of(name)).unwrap())
}

fn refusal(name: &str, bytes: impl AsRef<[u8]>) -> Error {
    load(Rgb::new("x"), name, bytes).unwrap_err()
}

fn expected_pictures() -> Map<String, Value> {
    serde_json::from_slice(&fs::read(fixture("pictures.json")).unwrap()).unwrap()
}

fn shape_of(file: &Value) -> Vec<usize> {
    serde_json::from_value(file["shape"].clone()).unwrap()
}

fn patched(name: &str, offset: usize, patch: &[u8]) -> Vec<u8> {
    let mut bytes = bytes_of(name);
    bytes[offset..][..patch.len()].copy_from_slice(patch);
    bytes
}

#[test]
fn every_picture_reads_as_pillow_reads_it_under_any_pictures_name() -> TestResult {
    for (name, file) in expected_pictures() {
        let shape = shape_of(&file);
        for saved_as in [&name, "photo.jpg"] {
            let found = load(Npz::new("x", shape[2]), saved_as, bytes_of(&name))?;
            assert_eq!(found.dims(), shape, "{name}");
            assert_eq!(flat(&found), numbers(&file["values"]), "{name}");
        }
    }
    Ok(())
}

#[test]
fn a_palette_gives_indices_to_labels_and_colours_to_photos() {
    for name in ["picture-runs-4.bmp", "picture-transparent.gif"] {
        let labels = values_of(Classification::new("y", 3), name);
        assert_eq!(labels[..3], [0., 1., 2.], "{name}");
        let colors = values_of(Rgb::new("x"), name);
        assert_eq!(colors[..9], [0., 0., 0., 200., 0., 0., 0., 90., 0.]);
    }
}

#[test]
fn one_bit_is_stretched_for_photos() {
    for name in ["picture-1.bmp", "picture-bytes.pbm"] {
        let colors = values_of(Rgb::new("x"), name);
        assert_eq!(colors[..6], [0., 0., 0., 255., 255., 255.], "{name}");
    }
}

#[test]
fn an_arithmetic_jpeg_has_the_pixels_of_its_huffman_twin() {
    let twin = values_of(Rgb::new("x"), "photo.jpg");
    for name in [
        "picture-arithmetic.jpg",
        "picture-arithmetic-progressive.jpg",
    ] {
        assert_eq!(values_of(Rgb::new("x"), name), twin, "{name}");
    }
    let grey = values_of(Npz::new("x", 1), "picture-arithmetic-flat.jpg");
    assert!(grey == vec![128.; 512 * 512]);
}

#[test]
fn valid_pictures_that_are_not_read_are_unsupported_and_not_damaged() {
    let photo = bytes_of("photo.jpg");
    let frame = photo.windows(2).position(|it| it == [0xff, 0xc0]).unwrap();
    let jpeg = |process: u8, bits: u8| patched("photo.jpg", frame + 1, &[process, 0, 17, bits]);
    for (name, bytes, cause) in [
        ("a.webp", bytes_of("picture-animated.webp"), "animation"),
        ("a.gif", bytes_of("picture-animated.gif"), "animation"),
        ("a.bmp", patched("picture-24.bmp", 30, &[4]), "JPEG"),
        ("a.pgm", b"P5 1 1 9\n\x01P5 1 1 9\n\x02".into(), "several"),
        ("a.pnm", b"P7\nWIDTH 1\n".into(), "PAM"),
        ("a.jpg", jpeg(0xc1, 12), "12 bits"),
        ("a.jpg", jpeg(0xc3, 16), "16 bits"),
        ("a.jpg", jpeg(0xc5, 8), "hierarchical"),
    ] {
        let error = refusal(name, bytes);
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        assert_says(&error, &[name, cause, "help"]);
    }
}

#[test]
fn a_declared_size_is_checked_against_the_limits_and_the_file() {
    let small = Task::new(Rgb::new("x")).with_limits(Limits::default().array_bytes(1 << 20));
    let sides = [0, 16, 0, 0, 0, 16, 0, 0];
    for (name, bytes) in [
        ("a.bmp", patched("picture-24.bmp", 18, &sides)),
        ("a.bmp", patched("picture-runs-8.bmp", 18, &sides)),
        ("a.gif", patched("picture-palette.gif", 6, &[255; 4])),
        ("a.webp", patched("picture-lossy.webp", 26, &[0, 16, 0, 16])),
        ("a.ppm", b"P6 4000000 4000000 255\n".into()),
    ] {
        let error = load(small.clone(), name, bytes).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
    }
    for (name, bytes) in [
        ("a.bmp", patched("picture-24.bmp", 18, &sides)),
        ("a.pgm", b"P2 4000 4000 255\n1 2 3".into()),
        ("a.pgm", b"P2 2 1 255\n1 2 3".into()),
        ("a.pgm", b"P2 1 1 255\n256".into()),
        ("a.pbm", b"P4 0 0\n".into()),
    ] {
        assert_eq!(refusal(name, bytes).kind(), ErrorKind::Corrupt, "{name}");
    }
}

#[test]
fn a_mutated_picture_never_stops_its_decoder_and_a_cut_is_noticed() -> TestResult {
    let mut random = random(3);
    let mut files = expected_pictures();
    for name in [
        "picture-arithmetic.jpg",
        "picture-arithmetic-progressive.jpg",
    ] {
        files.insert(name.into(), json!({"shape": [0, 0, 3]}));
    }
    for (name, file) in files {
        let task = Task::new(Npz::new("x", shape_of(&file)[2]))
            .with_limits(Limits::default().array_bytes(1 << 20));
        let original = bytes_of(&name);
        let right = values_of(task.clone(), &name);
        // A text does not show a cut in its last number.
        let shows_cuts = !name.contains("text");
        for round in 0..150 {
            let offset = random(original.len());
            let bytes = mutated(&original, offset, round, &mut random);
            let must_notice = shows_cuts && bytes.len() < original.len();
            match load(task.clone(), &name, bytes) {
                Ok(found) if must_notice => assert_eq!(flat(&found), right, "{name} at {offset}"),
                Ok(_) => {}
                Err(error) => assert!(!error.cause().contains("stopped its decoder"), "{error}"),
            }
        }
    }
    Ok(())
}

#[test]
fn a_task_of_one_channel_reads_colours_that_are_all_grey() -> TestResult {
    let data = Data::new();
    data.png("x/0.png", [1, 2, 3], &[5, 5, 5, 9, 9, 9]);
    data.png("x/1.png", [1, 2, 4], &[1, 1, 1, 255, 2, 2, 2, 0]);
    data.png("x/2.png", [1, 2, 2], &[3, 255, 4, 255]);
    data.describe(json!({"tasks": {"x": {"kind": "depth"}}}));
    assert_values(&data.batch()["x"], &[5., 9., 1., 2., 3., 4.]);

    data.png("x/0.png", [1, 2, 3], &[5, 5, 5, 9, 9, 8]);
    let error = data.refusal();
    assert_eq!(error.kind(), ErrorKind::Shape);
    assert_says(&error, &["0.png", "\"select\"", "\"combine\""]);
    Ok(())
}
