//! Files that would give wrong values are refused, and ordinary ones are read or called
//! unsupported.

use std::fs;

use candle_core::Tensor;
use candle_multitask::*;
use jpeg_encoder::{ColorType, Encoder};

use serde_json::json;

use crate::common::*;

fn bytes_of(name: &str) -> Vec<u8> {
    fs::read(fixture("formats").join(name)).unwrap()
}

fn load(task: impl Into<Task>, name: &str, bytes: impl AsRef<[u8]>) -> Result<Tensor> {
    let data = Data::new();
    data.write(name, bytes);
    task.into().load_from_disk(data.path(name))
}

fn numbers_in(name: &str, bytes: impl AsRef<[u8]>) -> Result<Vec<f64>> {
    load(Npz::new("x", 1), name, bytes).map(|values| flat(&values))
}

#[track_caller]
fn assert_refused(name: &str, bytes: impl AsRef<[u8]>, kind: ErrorKind, parts: &[&str]) {
    let error = load(Rgb::new("x"), name, bytes).unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert_says(&error, parts);
}

/// Where each segment with this code starts in a JPEG.
fn segments(file: &[u8], code: u8) -> Vec<usize> {
    let pairs = file.windows(2).enumerate();
    let found = pairs.filter(|(_, pair)| *pair == [0xff, code]);
    found.map(|(position, _)| position).collect()
}

fn patched(name: &str, offset: usize, patch: &[u8]) -> Vec<u8> {
    let mut bytes = bytes_of(name);
    bytes[offset..][..patch.len()].copy_from_slice(patch);
    bytes
}

#[test]
fn a_jpeg_that_ends_between_its_scans_is_refused() {
    // Optimized tables make this encoder write a scan for each component.
    let mut sequential = Vec::new();
    let mut encoder = Encoder::new(&mut sequential, 90);
    encoder.set_optimized_huffman_tables(true);
    let pixels = [200, 30, 90].repeat(64);
    encoder.encode(&pixels, 8, 8, ColorType::Rgb).unwrap();
    for file in [
        sequential,
        bytes_of("progressive.jpg"),
        bytes_of("progressive-grey.jpg"),
        bytes_of("picture-arithmetic-progressive.jpg"),
    ] {
        load(Rgb::new("x"), "a.jpg", &file).unwrap();
        let scans = segments(&file, 0xda);
        assert!(scans.len() >= 3);
        for &scan in &scans[1..] {
            let cut = [&file[..scan], b"\xff\xd9"].concat();
            assert_refused("a.jpg", cut, ErrorKind::Corrupt, &["a.jpg", "last scans"]);
        }
    }
}

fn exif_segment(body: &[u8]) -> Vec<u8> {
    let len = (body.len() as u16 + 8).to_be_bytes();
    [b"\xff\xe1", &len[..], b"Exif\0\0", body].concat()
}

#[test]
fn exif_orientation_may_be_a_long_and_have_another_segment_after_it() -> TestResult {
    let short = |code: u8| {
        let start = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0";
        exif_segment(&[start, &[code, 0, 0, 0, 0, 0, 0, 0][..]].concat())
    };
    let photo = bytes_of("photo.jpg");
    let read = |segments: &[u8]| {
        let file = [&photo[..2], segments, &photo[2..]].concat();
        Array::from_tensor(&load(Rgb::new("x"), "a.jpg", file)?)
    };
    // This is `numpy.rot90(photo, -1)`.
    let stored = load(Rgb::new("x"), "a.jpg", &photo)?;
    let turned = stored.flip(&[0])?.transpose(0, 1)?.contiguous()?;
    let turned = Array::from_tensor(&turned)?;
    for segments in [
        exif_segment(b"II*\0\x08\0\0\0\x01\0\x12\x01\x04\0\x01\0\0\0\x06\0\0\0\0\0\0\0"),
        exif_segment(b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x04\0\0\0\x01\0\0\0\x06\0\0\0\0"),
        [short(6), exif_segment(&[0; 500])].concat(),
        [short(6), short(1)].concat(),
    ] {
        assert!(read(&segments)? == turned);
    }
    Ok(())
}

#[test]
fn a_photo_of_ten_bits_needs_its_white() -> TestResult {
    let data = Data::new();
    data.write("rgb/0.ppm", "P3 1 1 1023\n1023 512 0\n");
    data.describe(json!({"tasks": {"rgb": {"kind": "rgb"}}}));
    assert_says(&data.refusal(), &["0.ppm", "\"white\": 1023"]);
    data.describe(json!({"tasks": {"rgb": {"kind": "rgb", "white": 1023}}}));
    assert_values(&data.batch()["rgb"], &[1023., 512., 0.]);
    Ok(())
}

#[test]
fn a_pnm_may_be_longer_than_its_header_says_only_by_white_space_at_its_end() -> TestResult {
    for end in ["", "\n", " \r\n"] {
        let file = [b"P5\n2 1\n65535\n\x03\xe8\x0b\xb8", end.as_bytes()].concat();
        assert_eq!(numbers_in("a.pgm", file)?, [1000., 3000.]);
    }
    for file in [
        &b"P5\n2 1\n65535\n\n\x03\xe8\x0b\xb8"[..],
        b"P5\r\n2 1\r\n255\r\n\x01\x20",
        b"P5\n2 1\n255\n\x03\xe8\x0b\xb8",
        b"P6\n1 1\n255\n\n\x01\x02\x03",
        b"P4\n8 1\n\n\x55",
    ] {
        assert_refused("a.pnm", file, ErrorKind::Corrupt, &["longer", "help"]);
    }
    Ok(())
}

#[test]
fn arrays_that_would_be_read_out_of_place_are_refused() {
    let three_channels = [&b"Pf\n2 1\n-1\n"[..], &[1; 24]].concat();
    assert_refused("a.pfm", three_channels, ErrorKind::Corrupt, &["channels"]);
    let mut as_text = bytes_of("little-f4.npy");
    let line_feed = as_text.iter().position(|&byte| byte == b'\n').unwrap();
    as_text.insert(line_feed, b'\r');
    assert_refused("a.npy", as_text, ErrorKind::Corrupt, &["as text"]);
}

#[test]
fn a_threshold_does_not_invert_a_tiff_with_white_at_zero() {
    // Both hold [[0, 3, 1], [2, 2, 0]], the booleans as whether that is over 1.
    for (name, threshold) in [("booleans.tif", 128), ("white-is-zero.tif", 2)] {
        let data = Data::new();
        data.write("y/0.tif", bytes_of(name));
        let mask = with(classes(2), serde_json::json!({"threshold": threshold}));
        data.describe(serde_json::json!({"tasks": {"y": mask}}));
        assert_values(&data.batch()["y"], &[0., 1., 0., 1., 1., 0.]);
    }
}

#[test]
fn the_number_that_a_geotiff_marks_as_no_data_is_no_measurement() -> TestResult {
    for name in ["no-data-i2.tif", "no-data-f4.tif"] {
        let found = numbers_in(name, bytes_of(name))?;
        assert_near(&found, &[0., NAN, 1., 2., 2., 0.], 0.0);
    }
    Ok(())
}

#[test]
fn hdf5_with_lzf_is_read() -> TestResult {
    let mut expected: Vec<f64> = (0..1200).map(|n| f64::from(n / 3 % 200)).collect();
    expected.extend([0.0; 600]);
    expected.extend((0..600).map(|n| f64::from(n * 7919 % 65521)));
    for key in ["depth", "shuffled"] {
        let task = Task::new(Npz::new("x", 3)).with_key(key);
        assert!(flat(&load(task, "a.h5", bytes_of("lzf.h5"))?) == expected);
    }
    Ok(())
}

#[test]
fn mutated_lzf_never_stops_its_decoder() {
    let original = bytes_of("lzf.h5");
    let task = Task::new(Npz::new("x", 3)).with_key("depth");
    let task = task.with_limits(Limits::default().array_bytes(1 << 20));
    let mut random = random(5);
    for round in 0..300 {
        let offset = random(original.len());
        let bytes = mutated(&original, offset, round, &mut random);
        if let Err(error) = load(task.clone(), "a.h5", bytes) {
            assert!(!error.cause().contains("stopped its decoder"), "{error}");
        }
    }
}

#[test]
fn a_valid_file_that_is_not_read_is_never_called_damaged() {
    let photo = bytes_of("photo.jpg");
    let frame = segments(&photo, 0xc0)[0];
    let mut late_height = patched("photo.jpg", frame + 5, &[0, 0]);
    let end = late_height.len() - 2;
    late_height.splice(end..end, [0xff, 0xdc, 0, 4, 0, 16]);
    let without_palette = b"GIF89a\x01\0\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    for (name, bytes, cause) in [
        ("a.jpg", late_height, "height comes after"),
        ("a.jpg", patched("photo.jpg", frame + 11, &[0x31]), "factor"),
        ("a.jpg", b"\0\0\0\x0cjP  \r\n\x87\n".into(), "JPEG 2000"),
        ("a.bmp", patched("picture-32.bmp", 28, &[64]), "64 bits"),
        ("a.bmp", patched("picture-32.bmp", 30, &[6]), "bit masks"),
        ("a.bmp", patched("picture-32.bmp", 20, &[1]), "65,535"),
        ("a.gif", without_palette.into(), "no palette"),
        ("a.npy", bytes_of("structured.npy"), "structured"),
        ("a.npy", bytes_of("stored.npz"), ".npz"),
        ("a.npz", bytes_of("little-f4.npy"), ".npy"),
        ("a.npy", b"\x80\x04K\x01.".into(), "pickle"),
        ("a.mat", bytes_of("half.hdf5"), ".h5"),
        ("a.pgm", bytes_of("big.pfm"), ".pfm"),
    ] {
        assert_refused(name, bytes, ErrorKind::Unsupported, &[name, cause, "help"]);
    }
}

#[test]
fn a_few_bytes_that_declare_a_huge_picture_are_refused_before_it_is_made() {
    let [low, high] = 18_000u16.to_le_bytes();
    let frame = segments(&bytes_of("picture-arithmetic-flat.jpg"), 0xc9)[0];
    let jpeg = patched(
        "picture-arithmetic-flat.jpg",
        frame + 5,
        &[high, low, high, low],
    );
    let bmp = patched(
        "picture-runs-8.bmp",
        18,
        &[low, high, 0, 0, low, high, 0, 0],
    );
    for (name, bytes) in [
        (
            "a.gif",
            patched("picture-palette.gif", 6, &[low, high, low, high]),
        ),
        ("a.bmp", bmp),
        ("a.jpg", jpeg),
        ("a.webp", patched("picture-lossy.webp", 26, &[0, 63, 0, 63])),
    ] {
        assert_refused(
            name,
            bytes,
            ErrorKind::Limit,
            &["of only", "--max-array-bytes"],
        );
    }
    let unwritten = Task::new(Npz::new("x", 1)).with_key("unwritten");
    let file = bytes_of("lzf.h5");
    assert!(file.len() * 32_768 < 18_000 * 18_000);
    let error = load(unwritten, "a.h5", file).unwrap_err();
    assert_says(&error, &["of only", "324000000"]);
}
