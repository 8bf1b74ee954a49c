//! Zip and tar files as roots. `tests/fixtures/generate_archives.py` wrote the fixtures.

use std::fs;
use std::io::Write;
use std::path::Path;

use candle_multitask::{Error, ErrorKind, Limits, MultiTaskReader, Npz, ReaderBuilder, Task};

use crate::common::*;

const GOOD: [&str; 12] = [
    "stored.zip",
    "deflated.zip",
    "deflate64.zip",
    "mac.zip",
    "windows.ZIP",
    "link.zip",
    "dot.tar",
    "long-gnu.tar",
    "long-pax.tar",
    "appended.tar",
    "hard-link.tar",
    "link.tar",
];

fn archive(name: &str) -> Vec<u8> {
    fs::read(fixture(format!("archives/{name}"))).unwrap()
}

fn builder(path: &Path) -> ReaderBuilder {
    MultiTaskReader::builder(path).no_cache().threads(1)
}

/// Saves `bytes` as an archive beside `data`, and reads all of its task `x`.
fn values(data: &Data, name: &str, bytes: &[u8]) -> Result<Vec<f64>, Error> {
    let path = data.beside(name);
    fs::write(&path, bytes).unwrap();
    let reader = builder(&path).manifest().build()?;
    Ok(flat(&reader.batch(0..reader.len(), 0)?["x"]))
}

/// A zip of every file directly in `folder`, stored.
fn zip_of(folder: &Path) -> Vec<u8> {
    let mut archive = rawzip::ZipArchiveWriter::new(Vec::new());
    for file in fs::read_dir(folder).unwrap() {
        let path = file.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        let (mut entry, config) = archive.new_file(name).start().unwrap();
        let mut writer = config.wrap(&mut entry);
        writer.write_all(&fs::read(&path).unwrap()).unwrap();
        let (_, descriptor) = writer.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}

#[test]
fn archives_as_tools_write_them_hold_the_same_samples() {
    let data = Data::new();
    for name in GOOD {
        let found = values(&data, name, &archive(name)).unwrap();
        assert_eq!(found, [0.0, 1.0, 2.0], "{name}");
    }
}

#[test]
fn paths_may_start_with_the_top_folder_or_inside_it() {
    for files in ["x/{id}.npy", "top/x/{id}.npy"] {
        let task = Task::new(Npz::new("y", 1)).with_files(files);
        let reader = builder(&fixture("archives/mac.zip")).task(task);
        let reader = reader.build().unwrap();
        assert_eq!(flat(&all(&reader)["y"]), [0.0, 1.0, 2.0], "{files}");
    }
    let named_after_it = builder(&fixture("archives/mac.zip")).task(Npz::new("top", 1));
    let reader = named_after_it.build().unwrap();
    assert!(reader.ids().any(|id| id == "x/0"));
}

#[test]
fn no_path_in_an_archive_reaches_the_file_system() {
    let data = Data::new();
    // It is where the link of the tar would lead if that were unpacked.
    data.put("../outside.npy", [1, 1], [7f32]);
    for (name, cause) in [
        ("bad-link.tar", "does not lead to a file in the archive"),
        ("bad-loop.tar", "does not lead to a file in the archive"),
        ("bad-parent.zip", "outside of the archive's root"),
    ] {
        let error = values(&data, &format!("data/{name}"), &archive(name)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert_says(&error, &[name, cause]);
    }
}

#[test]
fn what_cannot_be_read_in_place_is_unsupported_and_not_damaged() {
    let data = Data::new();
    let gzip = b"\x1f\x8b\x08\0\0\0\0\0";
    let mut last_part = archive("stored.zip");
    let part_number_at = last_part.len() - 18;
    last_part[part_number_at] = 1;
    for (name, bytes, cause) in [
        ("a.zip", &archive("bad-bzip2.zip")[..], "by method"),
        ("a.tar.gz", gzip, "compressed as a whole"),
        ("a.zip", b"7z\xbc\xaf\x27\x1c", "compressed as a whole"),
        ("a.zip", &last_part, "split into several"),
        ("a.tar", &archive("dot.tar").repeat(2), "joined"),
        ("a.tar", gzip, "compressed as a whole"),
        ("a.tar", b"BZh91AY&SY\0\0\0\0", "compressed as a whole"),
    ] {
        let error = values(&data, name, bytes).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unsupported, "{error}");
        assert_says(&error, &[name, cause, "unpack"]);
    }
}

#[test]
fn a_download_that_stopped_early_never_has_fewer_samples() {
    let data = Data::new();
    for name in ["stored.zip", "dot.tar"] {
        let bytes = archive(name);
        for len in (0..bytes.len()).step_by(32) {
            match values(&data, name, &bytes[..len]) {
                Ok(found) => assert_eq!(found, [0.0, 1.0, 2.0], "{name} cut to {len}"),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Corrupt, "{len}: {error}"),
            }
        }
    }
}

#[test]
fn zeros_in_a_tar_never_hide_its_later_files() {
    let data = Data::new();
    let whole = archive("dot.tar");
    let is_its_name = |name: &[u8]| name == b"./x/2.npy";
    let last_header = whole.windows(9).position(is_its_name).unwrap();
    let mut without_header = whole.clone();
    without_header[last_header..][..512].fill(0);
    let reserved = [&whole[..last_header], &vec![0; (1 << 20) + 512]].concat();
    for bytes in [without_header, reserved] {
        let error = values(&data, "a.tar", &bytes).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Corrupt, "{error}");
        assert_says(&error, &["a.tar", "zeros", "again"]);
    }
    let padded = [whole, vec![0; 1 << 19]].concat();
    assert_eq!(values(&data, "a.tar", &padded).unwrap(), [0.0, 1.0, 2.0]);
}

#[test]
fn a_zip_that_is_named_as_a_tar_is_read() {
    let found = values(&Data::new(), "a.tar", &archive("stored.zip"));
    assert_eq!(found.unwrap(), [0.0, 1.0, 2.0]);
}

#[test]
fn a_changed_value_in_a_zip_is_found() {
    let mut bytes = archive("stored.zip");
    let ends_in_two = |window: &[u8]| window == b"\n\0\0\0\x40";
    let position = bytes.windows(5).position(ends_in_two).unwrap();
    bytes[position + 4] ^= 1;
    let error = values(&Data::new(), "a.zip", &bytes).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    assert_says(&error, &["a.zip/x/2.npy", "\"x\"", "checksum"]);
}

#[test]
fn mutated_archives_never_panic() {
    let data = Data::new();
    let mut below = random(12);
    for name in GOOD {
        for _ in 0..60 {
            let mut bytes = archive(name);
            for _ in 0..=below(3) {
                let position = below(bytes.len());
                bytes[position] = below(256) as u8;
            }
            if let Err(error) = values(&data, name, &bytes) {
                assert_ne!(error.kind(), ErrorKind::Panic, "{name}: {error}");
            }
        }
    }
}

#[test]
fn a_file_past_the_limit_is_not_inflated() {
    let small = Limits::default().array_bytes(100);
    let builder = builder(&fixture("archives/deflated.zip")).limits(small);
    let error = builder.manifest().build().unwrap().get(0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
}

#[test]
fn an_archive_that_is_overwritten_while_it_is_open_is_not_misread() {
    let data = Data::new();
    let path = data.beside("a.tar");
    fs::write(&path, archive("dot.tar")).unwrap();
    let reader = builder(&path).manifest().build().unwrap();
    fs::write(&path, archive("appended.tar")).unwrap();
    assert_says(&reader.get(0).unwrap_err(), &["a.tar", "has changed"]);
}

#[test]
fn a_pack_is_read_from_a_zip() {
    let data = Data::counting(3);
    data.open().packer(data.beside("pack")).write().unwrap();
    let found = values(&data, "pack.zip", &zip_of(&data.beside("pack")));
    assert_eq!(found.unwrap(), [0.0, 1.0, 2.0]);
}

#[test]
fn a_pack_in_a_zip_that_changes_after_it_was_verified_is_not_misread() {
    let data = Data::counting(3);
    data.open().packer(data.beside("pack")).write().unwrap();
    let path = data.beside("pack.zip");
    let bytes = zip_of(&data.beside("pack"));
    fs::write(&path, &bytes).unwrap();
    // The system's clock may not move between two quick writes.
    let file = fs::File::options().write(true).open(&path).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    let reader = builder(&path).manifest().build().unwrap();
    assert_eq!(flat(&all(&reader)["x"]), [0.0, 1.0, 2.0]);

    fs::write(&path, vec![0; bytes.len()]).unwrap();
    let error = reader.get(0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert_says(&error, &["pack.zip", "has changed"]);
}

#[test]
fn the_archive_is_never_replaced_by_an_output() {
    let mut data = Data::new();
    data.root = data.beside("a.zip");
    fs::write(&data.root, archive("stored.zip")).unwrap();
    let output = data.command("export", &[&"-o", &data.root]).output();
    let message = String::from_utf8(output.unwrap().stderr).unwrap();
    assert_says(&message, &["would replace the archive"]);
    assert_eq!(fs::read(&data.root).unwrap(), archive("stored.zip"));
}
