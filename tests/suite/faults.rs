//! Bad input is refused by name, and untidy input is read.

use std::fs;

use candle_multitask::ErrorKind::*;
use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::*;

/// An npy file with this header, followed by `payload` bytes of zeros.
fn npy(header: &str, payload: usize) -> Vec<u8> {
    let mut bytes = b"\x93NUMPY\x01\x00".to_vec();
    bytes.extend((header.len() as u16).to_le_bytes());
    bytes.extend(header.as_bytes());
    bytes.extend(vec![0; payload]);
    bytes
}

/// An npy file of f32 that declares `shape`, whatever the size of its payload.
fn npy_declaring(shape: &str, payload: usize) -> Vec<u8> {
    let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}\n");
    npy(&header, payload)
}

/// A small PNG whose header declares a square of this side, with a valid checksum.
fn png_declaring(side: u32) -> Vec<u8> {
    const HEADER_CHUNK: std::ops::Range<usize> = 12..29;
    const SIZE_OFFSET: usize = 16;
    let size = [side.to_be_bytes(); 2].concat();
    let bytes = patched(good_file("palette-8.png"), SIZE_OFFSET, &size);
    let checksum = crc32fast::hash(&bytes[HEADER_CHUNK]);
    patched(bytes, HEADER_CHUNK.end, &checksum.to_be_bytes())
}

/// A small JPEG whose frame header declares a square of this side.
fn jpeg_declaring(side: u16) -> Vec<u8> {
    let photo = good_file("photo.jpg");
    let size_offset = find(&photo, b"\xff\xc0") + 5;
    patched(photo, size_offset, &[side.to_be_bytes(); 2].concat())
}

fn good_file(name: &str) -> Vec<u8> {
    fs::read(fixture("formats").join(name)).unwrap()
}

fn patched(mut bytes: Vec<u8>, offset: usize, patch: &[u8]) -> Vec<u8> {
    bytes[offset..][..patch.len()].copy_from_slice(patch);
    bytes
}

fn find(bytes: &[u8], mark: &[u8]) -> usize {
    let mut windows = bytes.windows(mark.len());
    windows.position(|window| window == mark).unwrap()
}

/// Asserts that a file is refused with its name, its task, this kind of fault and a way out.
#[track_caller]
fn assert_refused(name: &str, bytes: impl AsRef<[u8]>, kind: ErrorKind) {
    let data = Data::new();
    data.write(&format!("x/{name}"), bytes);
    let error = data.describe(json!({"tasks": {"x": plain(1)}})).refusal();
    assert_eq!(error.kind(), kind, "{error}");
    assert_eq!(error.task(), Some("x"), "{error}");
    assert!(error.file().unwrap().ends_with(name), "{error}");
    assert!(error.help().is_some(), "{error}");
}

#[test]
fn a_bad_npz_is_named_with_its_task_its_kind_of_fault_and_a_way_out() {
    assert_refused("empty.npz", b"", Corrupt);
    assert_refused("bzip2.npz", good_file("bzip2.npz"), Unsupported);
    let lfs_pointer = "version https://git-lfs.github.com/spec/v1\n";
    assert_refused("pointer.npz", lfs_pointer, Corrupt);

    let stored = good_file("stored.npz");
    assert_refused("cut.npz", &stored[..300], Corrupt);
    let one_value = find(&stored, &23f32.to_le_bytes());
    assert_refused("flipped.npz", patched(stored, one_value, &[1]), Corrupt);

    let deflated = good_file("deflated.npz");
    let inflated_size = find(&deflated, b"PK\x01\x02") + 24;
    let lying = patched(deflated, inflated_size, &(512u32 << 20).to_le_bytes());
    assert_refused("lying.npz", lying, Corrupt);
}

#[test]
fn a_bad_npy_is_named_with_its_task_its_kind_of_fault_and_a_way_out() {
    assert_refused("pickle.npy", good_file("pickle.npy"), Unsupported);
    assert_refused("complex.npy", good_file("complex.npy"), Unsupported);
    assert_refused("structured.npy", good_file("structured.npy"), Unsupported);
    assert_refused("nested.npy", npy(&"[".repeat(50_000), 0), Corrupt);
    assert_refused("header.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff", Limit);
    assert_refused("channels.npy", npy_declaring("(2, 2, 3)", 48), Shape);
    assert_refused("nothing.npy", npy_declaring("(0, 2)", 0), Shape);
    assert_refused("short.npy", npy_declaring("(2, 2)", 15), Corrupt);
    assert_refused("huge.npy", npy_declaring("(1048576, 1048576)", 0), Limit);
    let overflowing = "(4611686018427387904, 4611686018427387904)";
    assert_refused("overflow.npy", npy_declaring(overflowing, 0), Limit);
}

#[test]
fn a_bad_picture_or_json_is_named_with_its_task_its_kind_of_fault_and_a_way_out() {
    assert_refused("cut.png", &good_file("grey-16.png")[..50], Corrupt);
    assert_refused("huge.png", png_declaring(1 << 20), Limit);
    assert_refused("lying.png", png_declaring(30_000), Corrupt);

    let photo = good_file("photo.jpg");
    assert_refused("cut.jpg", &photo[..photo.len() - 20], Corrupt);
    assert_refused("lying.jpg", jpeg_declaring(12_288), Corrupt);
    assert_refused("huge.jpg", jpeg_declaring(61_680), Limit);

    let huge_flow = patched(good_file("flow.flo"), 4, &[0x7f; 8]);
    assert_refused("huge.flo", huge_flow, Limit);
    assert_refused("cut.dpt", &good_file("depth.dpt")[..20], Corrupt);

    let pfm = good_file("big.pfm");
    assert_refused("cut.pfm", &pfm[..pfm.len() - 1], Corrupt);
    assert_refused("huge.pfm", "Pf\n999999 999999\n-1\n", Limit);

    assert_refused("deep.json", "[".repeat(100), Limit);
    assert_refused("ragged.json", "[[1, 2], [3]]", Shape);
}

/// The name and the channels of each fixture that loads.
fn readable_fixtures() -> Vec<(String, usize)> {
    let mut fixtures = Vec::new();
    for (name, file) in expected()["files"].as_object().unwrap() {
        let channels = file["shape"][2].as_u64().unwrap_or(3);
        fixtures.push((name.clone(), channels as usize));
    }
    fixtures.push(("photo.jpg".to_owned(), 3));
    fixtures.push(("flow.flo".to_owned(), 2));
    fixtures
}

#[test]
fn a_mutated_file_is_an_error_or_the_right_answer() -> TestResult {
    let data = Data::new();
    let mut random = random(1);
    let limits = Limits::default().array_bytes(1 << 20);
    for (name, channels) in readable_fixtures() {
        let task = Task::new(Npz::new("x", channels)).with_limits(limits);
        let original = good_file(&name);
        let right = flat(&task.load_from_disk(fixture("formats").join(&name))?);
        let has_checksum = name.ends_with("npz") || name.ends_with("png");
        for round in 0..150 {
            let offset = random(original.len());
            let bytes = mutated(&original, offset, round, &mut random);
            // A format without a checksum cannot notice a changed value, but must notice a cut.
            let must_notice = has_checksum || bytes.len() < original.len();
            data.write(&name, bytes);
            match task.load_from_disk(data.path(&name)) {
                Ok(found) if must_notice => {
                    let is_right = flat(&found) == right;
                    assert!(is_right, "{name}: round {round} at byte {offset}");
                }
                Ok(_) => {}
                Err(error) => assert_ne!(error.kind(), Panic, "{error}"),
            }
        }
    }
    Ok(())
}

#[test]
fn a_mutated_manifest_never_panics() -> TestResult {
    const ROUNDS: usize = 600;
    const REPLACEMENTS: &[u8] = b"09-\"{[, e";
    let data = Data::new();
    let mut random = random(2);
    let original = fs::read(fixture("v1/dataset/multitask.json"))?;
    let mut opened = 0;
    for _ in 0..ROUNDS {
        let mut bytes = original.clone();
        let offset = random(original.len());
        bytes[offset] = REPLACEMENTS[random(REPLACEMENTS.len())];
        data.write("manifest.json", bytes);
        let reader = MultiTaskReader::builder(fixture("v1/dataset"))
            .manifest_file(data.path("manifest.json"))
            .no_cache()
            .build();
        match reader.and_then(|reader| reader.get(0)) {
            Ok(_) => opened += 1,
            Err(error) => assert_ne!(error.kind(), Panic, "{error}"),
        }
    }
    assert!((1..ROUNDS).contains(&opened));
    Ok(())
}

#[test]
fn limits_can_be_moved() -> TestResult {
    let data = Data::counting(0);
    let zeros = Array::new(vec![0u8; 1 << 20], [1024, 1024])?;
    zeros.save_compressed(data.path("x/bomb.npz"))?;
    let read = |limits| data.builder().limits(limits).build()?.get(0);
    for (limits, flag) in [
        (Limits::default().array_bytes(1 << 19), "--max-array-bytes"),
        (Limits::default().header_bytes(16), "--max-header-bytes"),
        (Limits::default().manifest_bytes(16), "--max-manifest-bytes"),
        (Limits::default().nesting(2), "--max-nesting"),
    ] {
        assert_says(&read(limits).unwrap_err(), &[flag]);
    }
    let just_enough = Limits::default().array_bytes(4 << 20).nesting(3);
    assert_eq!(read(just_enough)?["x"].dims(), [1024, 1024, 1]);
    Ok(())
}

#[test]
fn an_unknown_label_reads_like_this() {
    let data = Data::new();
    data.put("y/0.npy", [1, 2], [7u8, 255]);
    data.describe(json!({"tasks": {"y": classes(19)}}));
    let message = format!(
        "{}/y/0.npy: task \"y\": label 255 is not one of the 19 classes\n  \
         help: if 255 marks unlabelled pixels, add \"ignore\": 255 to the task; \
         otherwise correct \"classes\"",
        data.root.display()
    );
    assert_eq!(data.refusal().to_string(), message);
}

/// Asserts that opening fails with a message that names the manifest and has all of `parts`.
#[track_caller]
fn assert_bad_manifest(manifest: Value, parts: &[&str]) {
    let data = Data::counting(1);
    let error = data.describe(manifest).builder().build().unwrap_err();
    assert_says(&error, &["multitask.json"]);
    assert_says(&error, parts);
}

/// Like [`assert_bad_manifest`], for a good manifest that is given these keys at its top.
#[track_caller]
fn assert_bad_keys(keys: Value, parts: &[&str]) {
    assert_bad_manifest(with(json!({"tasks": {"x": plain(1)}}), keys), parts);
}

#[track_caller]
fn assert_bad_task(task: Value, parts: &[&str]) {
    assert_bad_manifest(json!({"tasks": {"x": task}}), parts);
}

#[track_caller]
fn assert_bad_step(step: Value, parts: &[&str]) {
    assert_bad_keys(json!({"transforms": [step]}), parts);
}

#[test]
fn a_bad_manifest_is_named_with_its_cause() -> TestResult {
    let misspelt = json!({"normalisation": "min_max"});
    assert_bad_keys(misspelt, &["did you mean \"normalization\"?"]);
    assert_bad_keys(json!({"missing": "skip"}), &["\"missing\"", "fill_nan"]);
    assert_bad_keys(json!({"version": 2}), &["version 2", "upgrade"]);

    let data = Data::counting(1);
    let repeated = r#"{"tasks": {"x": {"kind": "rgb"}, "x": {"kind": "depth"}}}"#;
    data.write("multitask.json", repeated);
    assert_says(&data.refusal(), &["\"x\" is given twice"]);
    fs::remove_file(data.path("multitask.json"))?;
    assert_says(&data.refusal(), &["multitask init"]);
    Ok(())
}

#[test]
fn a_bad_task_in_a_manifest_is_named_with_its_cause() {
    let misspelt = json!({"kind": "npz", "chanels": 1});
    assert_bad_task(misspelt, &["\"channels\" by \"chanels\""]);
    assert_bad_task(json!({"kind": "dept"}), &["did you mean \"depth\"?"]);

    assert_bad_task(classes(0), &["channels or classes"]);
    assert_bad_task(classes(1 << 40), &["65536"]);
    let mapped_too_high = with(classes(2), json!({"map": {"1": 2}}));
    assert_bad_task(mapped_too_high, &["only 2 classes"]);

    let edges_of = |input: &str| {
        let edges = json!({"kind": "edges", "from": [input]});
        json!({"tasks": {"x": plain(1), "e": edges}})
    };
    assert_bad_manifest(edges_of("x"), &["3 channels"]);
    assert_bad_manifest(edges_of("y"), &["e → y"]);

    let plain_with = |keys| with(plain(1), keys);
    let two_scales = plain_with(json!({"scale": [1, 2]}));
    assert_bad_task(two_scales, &["\"scale\"", "task \"x\""]);
    assert_bad_task(plain_with(json!({"clip": [2, 1]})), &["[low, high]"]);
    assert_bad_task(plain_with(json!({"files": "x/0.npy"})), &["{id}"]);
    let outside = plain_with(json!({"files": "../{id}.npy"}));
    assert_bad_task(outside, &["below the dataset's root"]);
}

#[test]
fn a_bad_step_in_a_manifest_is_named_with_its_cause() {
    let misspelt = json!({"op": "resise"});
    assert_bad_step(misspelt, &["step 1", "did you mean \"resize\"?"]);
    assert_bad_step(json!({"op": "resize", "size": [0, 4]}), &["cannot be 0"]);
    let too_likely = json!({"op": "random_vertical_flip", "prob": 1.5});
    assert_bad_step(too_likely, &["0 to 1"]);
    let divides_by_zero = json!({"op": "normalize", "mean": 0, "std": 0});
    assert_bad_step(divides_by_zero, &["std above 0"]);
    let unknown_task = json!({"op": "pad", "size": 2, "keys": ["xx"]});
    assert_bad_step(unknown_task, &["unknown task \"xx\""]);
    assert_bad_step(json!({"op": "color_jitter", "hue": 0.6}), &["\"hue\""]);
    let no_colours = json!({"op": "color_jitter", "hue": 0.1, "keys": ["x"]});
    assert_bad_step(no_colours, &["none of its \"keys\""]);
    let too_late = json!({"transforms": [{"op": "permute"}, {"op": "pad", "size": 2}]});
    assert_bad_keys(too_late, &["step 2", "may follow `permute`"]);
}

#[test]
fn text_saved_on_windows_reads_the_same() -> TestResult {
    let data = Data::new();
    for id in ["a", "b", "c"] {
        data.put(&format!("x/{id}.NPZ"), [1, 1], [1u8]);
    }
    let manifest = json!({
        "tasks": {"x": with(plain(1), json!({"files": ".\\x\\{id}.npz"}))},
        "splits": {"train": {"ids": "train.txt"}},
    });
    let manifest = format!("\u{feff}{manifest:#}").replace('\n', "\r\n");
    let utf8 = |text: &str| text.as_bytes().to_vec();
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for encode in [utf8, utf16] {
        data.write("multitask.json", encode(&manifest));
        data.write("train.txt", encode("\u{feff}c \r\n\r\n\ta\r\nc"));
        let train = data.open().split("train")?;
        assert_eq!(Vec::from_iter(train.ids()), ["a", "c"]);
    }

    data.write("train.txt", "a.bak\n");
    let parts = ["train.txt", "\"a.bak\"", "such as \"a\""];
    assert_says(&data.refusal(), &parts);
    Ok(())
}

#[test]
fn a_file_removed_or_replaced_mid_epoch_is_named_or_read_anew() -> TestResult {
    let data = Data::counting(8);
    let mut epoch = data.open().loader().prefetch(1).build()?.epoch(0);
    epoch.next().unwrap()?;
    fs::remove_file(data.path("x/5.npy"))?;
    data.put("x/6.npy", [1, 1], [60f32]);

    let mut from_the_removed = epoch.skip(4);
    assert_says(&from_the_removed.next().unwrap().unwrap_err(), &["5.npy"]);
    assert_values(&from_the_removed.next().unwrap()?["x"], &[60.]);
    Ok(())
}

#[test]
fn a_vanished_root_is_never_skipped_as_a_corrupt_sample() -> TestResult {
    let data = Data::counting(2);
    let loader = data.open().loader().skip_corrupt(true).build()?;
    fs::remove_dir_all(&data.root)?;
    assert_eq!(loader.epoch(0).next().unwrap().unwrap_err().kind(), Io);
    Ok(())
}

#[cfg(unix)]
#[test]
fn links_are_followed_without_looping_and_a_dangling_one_is_named() -> TestResult {
    use std::os::unix::fs::symlink;
    let data = Data::counting(1);
    symlink(data.path("x"), data.path("x/loop"))?;
    symlink(data.path("x/0.npy"), data.path("x/1.npy"))?;
    assert_eq!(data.ids(), ["0", "1"]);
    symlink("nowhere", data.path("x/2.npy"))?;
    assert_says(&data.refusal(), &["2.npy", "leads nowhere"]);
    Ok(())
}

#[test]
fn choices_in_any_case_and_whole_numbers_with_a_point_read_the_same() {
    let data = Data::counting(2);
    data.describe(json!({
        "tasks": {"x": {"kind": "NPZ ", "channels": 1.0}},
        "normalization": "Standardization",
        "transforms": [{"op": "Resize", "size": [1.0, 2.0], "interpolation": "NEAREST"}],
    }));
    assert_values(&data.batch()["x"], &[-1., -1., 1., 1.]);
}
