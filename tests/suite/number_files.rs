//! Numbers in text, Sintel's cameras, and npy and PFM files that are old or too long.

use candle_core::Tensor;
use candle_multitask::ErrorKind::*;
use candle_multitask::*;

use crate::common::*;

fn load(task: impl Into<Task>, name: &str, bytes: impl AsRef<[u8]>) -> Result<Tensor> {
    let data = Data::new();
    data.write(name, bytes);
    task.into().load_from_disk(data.path(name))
}

fn table() -> Task {
    Task::new(Npz::new("x", 1))
}

fn vector() -> Task {
    Task::new(Vector::new("x"))
}

#[test]
fn a_table_reads_the_same_however_it_is_typed() -> TestResult {
    for text in [
        "1 2 3\n4 5 -6.5\n",
        "\u{feff}# a comment\r\n\r\n  1\t2  3 # another\r\n4e0 +5 -65E-1",
        "1,2,3\r4,5,-6.5\r",
        "x;y;z\n1;2;3\n4;5;-6.5\n",
        "\"1\",\"2\",\"3\"\n\"4\",\"5\",\"-6.5\"\n",
        "x, y, z\n1, 2, 3,\n4., 5, -6.5,\n",
        "frame cameraID r1,1 0 1\n1 2 3\n4 5 -6.5\n",
    ] {
        let found = load(table(), "a.CSV", text)?;
        assert_eq!(found.dims(), [2, 3, 1], "{text:?}");
        assert_values(&found, &[1., 2., 3., 4., 5., -6.5]);
    }
    Ok(())
}

#[test]
fn nan_and_infinity_are_numbers_and_not_titles() -> TestResult {
    let found = load(table(), "a.txt", "-inf NaN\ninf 1\n")?;
    assert_eq!(found.dims(), [2, 2, 1]);
    let values = flat(&found);
    assert!(values[..3].iter().all(|value| !value.is_finite()));
    assert_eq!(values[3], 1.0);
    Ok(())
}

#[test]
fn a_key_picks_the_numbers_on_its_line() -> TestResult {
    let text = "calib_time: 09-Jan-2012 13:57:47\nP_20: 7\nP_2 : 1 2 3\nT: 1\nT: 2\n";
    let with_key = |key: &str| load(vector().with_key(key), "a.txt", text);
    assert_values(&with_key("P_2")?, &[1., 2., 3.]);
    assert_says(&with_key("p_20").unwrap_err(), &["did you mean \"P_20\""]);
    assert_says(&with_key("T").unwrap_err(), &["lines 4 and 5"]);
    let without_key = load(vector(), "a.txt", text).unwrap_err();
    assert_says(&without_key, &["line 1", "\"key\""]);
    Ok(())
}

#[test]
fn text_that_could_be_misread_is_refused_with_its_line() {
    for (text, kind, message) in [
        ("1 2\r\n\r\n3\r\n", Shape, "line 3 has 1 numbers"),
        ("1 2\n1,5 2,5\n", Corrupt, "line 2 has decimal commas"),
        ("1,5;2\n2.5;3\n", Corrupt, "decimal comma on line 1"),
        ("\"1,5\",2\n", Corrupt, "which is no number"),
        ("1,,3\n", Corrupt, "line 1 lacks a number"),
        ("1.O 2.O\n1 2\n", Corrupt, "line 1 has \"1.O\""),
        ("K 1 2\n3 4\n", Corrupt, "line 1 has \"K\""),
        ("1 -1.#INF\n", Corrupt, "line 1 has \"-1.#INF\""),
        ("# nothing\nx y\n", Corrupt, "no numbers"),
    ] {
        let error = load(table(), "a.txt", text).unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_says(&error, &["a.txt", message]);
    }
}

#[test]
fn text_obeys_the_limit_on_arrays() {
    let task = vector().with_limits(Limits::default().array_bytes(400));
    assert!(load(task.clone(), "a.txt", "1 ".repeat(50)).is_ok());
    let error = load(task, "a.txt", "1 ".repeat(51)).unwrap_err();
    assert_eq!(error.kind(), Limit);
}

/// A Sintel camera whose numbers count from 0 to 20.
fn sintel_camera() -> Vec<u8> {
    let mut bytes = 202021.25f32.to_le_bytes().to_vec();
    bytes.extend((0..21).flat_map(|number| f64::from(number).to_le_bytes()));
    bytes
}

#[test]
fn a_sintel_camera_has_two_matrices() -> TestResult {
    let counting: Vec<f64> = (0..21).map(f64::from).collect();
    let intrinsics = load(table().with_key("intrinsics"), "a.cam", sintel_camera())?;
    assert_eq!(intrinsics.dims(), [3, 3, 1]);
    assert_values(&intrinsics, &counting[..9]);
    let extrinsics = load(table().with_key("extrinsics"), "a.cam", sintel_camera())?;
    assert_eq!(extrinsics.dims(), [3, 4, 1]);
    assert_values(&extrinsics, &counting[9..]);

    let without_key = load(table(), "a.cam", sintel_camera()).unwrap_err();
    assert_says(&without_key, &["\"intrinsics\" or \"extrinsics\""]);
    let cut = load(table(), "a.cam", &sintel_camera()[..171]).unwrap_err();
    assert_eq!(cut.kind(), Corrupt);
    Ok(())
}

#[test]
fn mutated_text_and_cameras_never_stop_the_decoder() {
    let mut random = random(12);
    let text = "x,y\n1.5, 2e3 # é\r\nintrinsics: nan -4\n";
    for (name, original) in [("a.txt", text.into()), ("a.cam", sintel_camera())] {
        for round in 0..300 {
            let mut bytes: Vec<u8> = original.clone();
            let offset = random(bytes.len());
            bytes[offset] = b"\0\n\r ,#:9\xff"[random(9)];
            bytes.truncate(bytes.len() - random(2) * random(bytes.len()));
            let task = match round % 2 {
                0 => vector(),
                _ => vector().with_key("intrinsics"),
            };
            if let Err(error) = load(task, name, bytes) {
                assert!(!error.cause().contains("stopped its decoder"), "{error}");
            }
        }
    }
}

#[test]
fn an_npy_of_python_2_is_read_and_what_follows_it_is_ignored() -> TestResult {
    let header = "{'descr': u'<u2', 'fortran_order': False, 'shape': (1L, 2L), }  \n";
    let mut bytes = b"\x93NUMPY\x01\x00".to_vec();
    bytes.extend((header.len() as u16).to_le_bytes());
    bytes.extend(header.as_bytes());
    bytes.extend([7, 0, 0, 1]);
    assert_values(&load(table(), "a.npy", &bytes)?, &[7., 256.]);
    bytes.extend(b"more");
    assert_values(&load(table(), "a.npy", &bytes)?, &[7., 256.]);
    Ok(())
}

/// 1.0 and a little more, whose first byte is a line feed.
const AFTER_LINE_FEED: [u8; 4] = [b'\n', 0, 0x80, 0x3f];

#[test]
fn what_follows_a_pfm_is_ignored_however_its_header_ends() -> TestResult {
    for line_end in ["\n", "\r\n", " \n", " \r\n"] {
        for extra in ["", "\n", "\r\n", "a comment"] {
            let header = format!("Pf\n2 1\n-1.0{line_end}");
            let two = 2f32.to_le_bytes();
            let bytes = [header.as_bytes(), &two, &AFTER_LINE_FEED, extra.as_bytes()].concat();
            assert_values(&load(table(), "a.pfm", bytes)?, &[2., 1.]);
        }
    }
    let starts_blank = [b"Pf\n1 1\n-1\n".as_slice(), &AFTER_LINE_FEED, b"\n"].concat();
    assert_values(&load(table(), "a.pfm", starts_blank)?, &[1.]);
    Ok(())
}

#[test]
fn a_pfm_whose_floats_are_shifted_is_refused() {
    let blank_line = [b"Pf\n1 1\n-1\n\n".as_slice(), &2f32.to_le_bytes()].concat();
    let error = load(table(), "a.pfm", blank_line).unwrap_err();
    assert_says(&error, &["blank space"]);
    let copied_as_text = b"Pf\r\n1 1\r\n-1\r\n\x01\r\n\x80\x3f";
    let error = load(table(), "a.pfm", copied_as_text).unwrap_err();
    assert_says(&error, &["binary mode"]);
}
