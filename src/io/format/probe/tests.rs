use std::fs;
use std::path::{Path, PathBuf};

use super::*;
use crate::array::{Array, Dtype};
use crate::io::format::{self, BUILT_IN_FORMATS, Pixels};
use crate::io::source::{self, Remote};
use crate::limits::Limits;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/formats")
}

fn fixture_names() -> Vec<String> {
    let entries = fs::read_dir(fixtures()).unwrap();
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

fn plain(limits: &Limits) -> DecodeOptions<'_> {
    DecodeOptions::plain(limits)
}

fn every_option(limits: &Limits) -> Vec<DecodeOptions<'_>> {
    let mut options = Vec::new();
    for pixels in [
        Pixels::Colors,
        Pixels::Stored,
        Pixels::Indices,
        Pixels::IndicesOrColors,
        Pixels::Gray,
        Pixels::Mask,
    ] {
        for exif in [true, false] {
            options.push(DecodeOptions {
                pixels,
                exif,
                ..plain(limits)
            });
        }
    }
    for key in ["right", "other", "depth", "absent"] {
        options.push(DecodeOptions {
            key: Some(key),
            ..plain(limits)
        });
    }
    options
}

fn probe_in(folder: &Path, name: &str, options: &DecodeOptions<'_>) -> Result<Probed> {
    let source = source::open(folder, &Remote::default())?;
    probe(&BUILT_IN_FORMATS, &*source, File::at(name), options)
}

fn probe_written(name: &str, bytes: &[u8], options: &DecodeOptions<'_>) -> Probed {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    probe_in(folder.path(), name, options).unwrap()
}

fn read_header(name: &str, bytes: &[u8], options: &DecodeOptions<'_>) -> Result<Header> {
    let array = format::read(
        &BUILT_IN_FORMATS,
        name,
        Bytes::copy_from_slice(bytes),
        options,
    )?;
    Ok(Header {
        dtype: array.dtype(),
        shape: array.shape().to_vec(),
    })
}

#[test]
fn probing_agrees_with_reading_on_every_fixture_and_option() {
    let small_arrays = Limits::default().array_bytes(700);
    let short_headers = Limits::default().header_bytes(20);
    for name in fixture_names() {
        let bytes = fs::read(fixtures().join(&name)).unwrap();
        let default = Limits::default();
        let mut options = every_option(&default);
        options.push(plain(&short_headers));
        // A file that is itself over the limit is never fetched.
        if bytes.len() as u64 <= small_arrays.array().bytes {
            options.push(plain(&small_arrays));
        }
        for options in options {
            let probed = probe_in(&fixtures(), &name, &options).unwrap();
            assert_eq!(probed.bytes.as_deref(), Some(&bytes[..]), "{name}");
            match read_header(&name, &bytes, &options) {
                // Only the pixels can tell that a picture is not grey.
                Err(error) if error.cause().starts_with("this is a colour image") => {}
                read => assert_eq!(probed.header, read.ok(), "{name}"),
            }
        }
    }
}

#[test]
fn a_picture_under_the_other_extension_is_probed_as_what_it_is() {
    let limits = Limits::default();
    let shape_as = |fixture: &str, name: &str| {
        let bytes = fs::read(fixtures().join(fixture)).unwrap();
        probe_written(name, &bytes, &plain(&limits))
            .header
            .unwrap()
            .shape
    };
    assert_eq!(shape_as("exif-6.jpg", "a.png"), [4, 2, 3]);
    assert_eq!(shape_as("exif-late.png", "a.JPEG"), [3, 2]);
}

/// Files of 200×300 pixels of floats, with the number of their channels.
fn large_files() -> Vec<(&'static str, Vec<u8>, usize)> {
    let floats = |channels: usize| -> Vec<f32> {
        (0..200 * 300 * channels)
            .map(|index| (index as f32).sin())
            .collect()
    };
    let after =
        |header: &[u8], channels| [header, bytemuck::cast_slice(&floats(channels))].concat();
    let array = Array::new(floats(2), [200, 300, 2]).unwrap();
    let middlebury = [*b"PIEH", 300u32.to_le_bytes(), 200u32.to_le_bytes()].concat();
    vec![
        ("a.npy", format::npy::write(&array).unwrap(), 2),
        (
            "stored.npz",
            format::npz::write(&array, Some("x"), false).unwrap(),
            2,
        ),
        (
            "deflated.npz",
            format::npz::write(&array, None, true).unwrap(),
            2,
        ),
        ("a.flo", after(&middlebury, 2), 2),
        ("a.dpt", after(&middlebury, 1), 1),
        ("a.pfm", after(b"PF\n300 200\n-1.0\n", 3), 3),
    ]
}

#[test]
fn a_large_file_is_probed_without_being_fetched() {
    let limits = Limits::default();
    let small_arrays = limits.array_bytes(100_000);
    for (name, bytes, channels) in large_files() {
        let expected = Header {
            dtype: Dtype::F32,
            shape: vec![200, 300, channels],
        };
        assert_eq!(
            read_header(name, &bytes, &plain(&limits)).unwrap(),
            expected
        );
        let probed = probe_written(name, &bytes, &plain(&limits));
        assert_eq!(probed.header, Some(expected), "{name}");
        assert!(probed.bytes.is_none(), "{name}");

        let cut = &bytes[..bytes.len() - 1];
        assert_eq!(
            probe_written(name, cut, &plain(&limits)).header,
            None,
            "{name}"
        );
        assert_eq!(
            probe_written(name, &bytes, &plain(&small_arrays)).header,
            None,
            "{name}"
        );
    }
}

#[test]
fn json_is_fetched_but_has_no_header() {
    let probed = probe_written("a.json", b"[1, 2]", &plain(&Limits::default()));
    assert_eq!(probed.header, None);
    assert_eq!(probed.bytes.unwrap(), &b"[1, 2]"[..]);
}

#[test]
fn a_file_that_cannot_be_fetched_is_an_error_that_names_it() {
    for name in ["absent.npy", "absent.png"] {
        let error = probe_in(&fixtures(), name, &plain(&Limits::default()))
            .err()
            .unwrap();
        assert_eq!(error.kind(), ErrorKind::Missing);
        assert!(error.file().unwrap().ends_with(name));
    }
}

#[test]
fn a_mutated_file_that_can_still_be_read_is_probed_as_it_is_read() {
    let limits = Limits::default().array_bytes(1 << 16);
    let options = DecodeOptions {
        pixels: Pixels::Colors,
        ..plain(&limits)
    };
    let names = "big-u2.npy version-3.npy stored.npz deflated.npz palette-alpha.png exif-late.png \
                 exif-6.jpg progressive-grey.jpg flow.flo big.pfm";
    for name in names.split(' ') {
        let check = |bytes: &[u8]| {
            let (format, _) = BUILT_IN_FORMATS.find(name).unwrap();
            let probed = probe_bytes(format, bytes, &options);
            if let Ok(read) = read_header(name, bytes, &options) {
                assert_eq!(probed, Some(read), "{name}: {bytes:?}");
            }
        };
        let original = fs::read(fixtures().join(name)).unwrap();
        for position in 0..original.len() {
            check(&original[..position]);
            for flipped_bits in [0x01, 0xff] {
                let mut mutated = original.clone();
                mutated[position] ^= flipped_bits;
                check(&mutated);
            }
        }
    }
}
