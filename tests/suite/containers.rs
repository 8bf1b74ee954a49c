//! HDF5 and MATLAB files, as `tests/fixtures/generate_containers.py` writes them.

use std::fs;

use candle_core::{DType, Tensor};
use candle_multitask::ErrorKind::*;
use candle_multitask::*;

use crate::common::*;

/// Files and keys whose array counts from 0 to 23 in the shape (2, 4, 3).
const COUNTING: [(&str, Option<&str>, DType); 12] = [
    ("half.hdf5", None, DType::F32),
    ("latest.flo5", None, DType::F32),
    ("latest.flo5", Some("/group/flow"), DType::F32),
    ("several.h5", Some("depth"), DType::U32),
    ("several.h5", Some("maps/alias"), DType::U32),
    ("several.h5", Some("lzf"), DType::I64),
    ("plain.mat", None, DType::U32),
    ("big.mat", None, DType::F32),
    ("several.mat", Some("depth"), DType::F32),
    ("several.mat", Some("GTcls.Segmentation"), DType::I64),
    ("several.mat", Some("groundTruth.1.Segmentation"), DType::U8),
    ("version-7.3.mat", Some("scene.depth"), DType::F32),
];

fn task(key: Option<&str>) -> Task {
    let task = Task::new(Npz::new("x", 3));
    match key {
        Some(key) => task.with_key(key),
        None => task,
    }
}

fn load(name: &str, key: Option<&str>) -> Result<Tensor> {
    task(key).load_from_disk(fixture("formats").join(name))
}

#[track_caller]
fn assert_refused(name: &str, key: Option<&str>, kind: ErrorKind, message: &str) {
    let error = load(name, key).unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert_says(&error, &[name, message, "help:"]);
}

#[test]
fn arrays_come_in_the_order_and_type_that_they_were_saved_in() -> TestResult {
    let counting: Vec<f64> = (0..24).map(f64::from).collect();
    for (name, key, dtype) in COUNTING {
        let found = load(name, key)?;
        assert_eq!(found.dims(), [2, 4, 3], "{name} {key:?}");
        assert_eq!(found.dtype(), dtype, "{name} {key:?}");
        assert_eq!(flat(&found), counting, "{name} {key:?}");
    }
    Ok(())
}

#[test]
fn booleans_are_read() -> TestResult {
    for (name, key) in [
        ("several.h5", "maps/odd"),
        ("several.mat", "odd"),
        ("version-7.3.mat", "odd"),
    ] {
        assert_values(&load(name, Some(key))?, &[0., 1.].repeat(12));
    }
    Ok(())
}

#[test]
fn a_missing_or_wrong_key_gets_the_choices() {
    assert_refused("several.h5", None, Missing, "\"maps/odd\"");
    assert_refused("several.h5", Some("maps"), Missing, "\"maps/odd\"");
    assert_refused("several.mat", None, Missing, "\"depth\", \"odd\"");
    assert_refused("plain.mat", Some("labels"), Missing, "\"LabelMap\"");
    assert_refused("plain.mat", Some("LabelMap.x"), Missing, "no field");
    let several = |key, message| assert_refused("several.mat", Some(key), Missing, message);
    several("GTcls", "\"GTcls.Segmentation\"");
    several("GTcls.segmentation", "did you mean \"Segmentation\"");
    several("groundTruth.2", "2 cells");
    assert_refused("version-7.3.mat", None, Missing, "\"scene.depth\"");
}

#[test]
fn hdf5_never_reads_another_file() {
    // Both lead to half.hdf5, which lies beside the file.
    assert_refused("several.h5", Some("outside"), Missing, "never followed");
    assert_refused("several.h5", Some("raw"), Unsupported, "other files");
}

#[test]
fn what_is_valid_but_not_read_is_unsupported() {
    for (name, key, message) in [
        ("lzf.h5", "scaled", "filter"),
        ("several.h5", "text", "text"),
        ("several.h5", "roomy", "maxshape"),
        ("old-layout.h5", "contiguous", "early HDF5 library"),
        ("old-layout.h5", "chunked", "early HDF5 library"),
        ("several.mat", "complex", "complex"),
        ("several.mat", "text", "is text"),
        ("several.mat", "GTcls.Boundaries", "sparse"),
        ("version-4.mat", "depth", "MATLAB 4"),
        ("version-7.3.mat", "text", "text"),
    ] {
        assert_refused(name, Some(key), Unsupported, message);
    }
}

#[test]
fn arrays_chunks_and_inflated_variables_obey_the_limit() -> TestResult {
    assert_refused("several.h5", Some("huge"), Limit, "--max-array-bytes");
    assert_refused("several.h5", Some("huge_chunk"), Limit, "one chunk");

    // The one matrix is followed by zeros, and declares them all.
    const HEADER_BYTES: usize = 128;
    const COMPRESSED: u32 = 15;
    let original = fs::read(fixture("formats/big.mat"))?;
    let (header, matrix) = original.split_at(HEADER_BYTES);
    let mut matrix = matrix.to_vec();
    matrix.resize(8 + 100_000, 0);
    matrix[4..8].copy_from_slice(&100_000u32.to_be_bytes());
    let mut deflated = vec![0; 1000];
    let len = libdeflater::Compressor::default().zlib_compress(&matrix, &mut deflated)?;
    let tag = [COMPRESSED, len as u32].map(u32::to_be_bytes).concat();
    let data = Data::new();
    data.write("a.mat", [header, &tag, &deflated[..len]].concat());
    assert!(task(None).load_from_disk(data.path("a.mat")).is_ok());
    let limited = task(None).with_limits(Limits::default().array_bytes(50_000));
    let error = limited.load_from_disk(data.path("a.mat")).unwrap_err();
    assert_eq!(error.kind(), Limit, "{error}");
    Ok(())
}

#[test]
fn a_mutated_container_never_stops_the_decoder_and_a_cut_is_noticed() -> TestResult {
    let data = Data::new();
    let mut random = random(5);
    for (name, key, _) in COUNTING {
        let task = task(key).with_limits(Limits::default().array_bytes(1 << 20));
        let original = fs::read(fixture("formats").join(name))?;
        let right = flat(&load(name, key)?);
        for round in 0..300 {
            let mut bytes = original.clone();
            let offset = random(original.len());
            match round % 3 {
                0 => bytes.truncate(offset),
                1 => bytes[offset] ^= 1 << random(8),
                _ => bytes[offset] = [0, 255, 127][random(3)],
            }
            let is_cut = bytes.len() < original.len();
            data.write(name, bytes);
            match task.load_from_disk(data.path(name)) {
                Ok(found) if is_cut => assert_eq!(flat(&found), right, "{name} at {offset}"),
                Ok(_) => {}
                Err(error) => {
                    let has_panicked = error.cause().contains("stopped its decoder");
                    assert!(!has_panicked, "round {round} at byte {offset}: {error}");
                }
            }
        }
    }
    Ok(())
}
