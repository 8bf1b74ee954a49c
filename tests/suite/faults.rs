//! Bad input is refused by name, and untidy input is read.

use std::fs;

use candle_multitask::ErrorKind::*;
use candle_multitask::*;
use serde_json::json;

use crate::common::*;

fn npy(header: &str, payload: usize) -> Vec<u8> {
    [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
        &vec![0; payload],
    ]
    .concat()
}

fn declaring(shape: &str, payload: usize) -> Vec<u8> {
    npy(
        &format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}, }}\n"),
        payload,
    )
}

fn file(name: &str) -> Vec<u8> {
    fs::read(fixture("formats").join(name)).unwrap()
}

fn patched(mut bytes: Vec<u8>, at: usize, with: &[u8]) -> Vec<u8> {
    bytes[at..][..with.len()].copy_from_slice(with);
    bytes
}

fn find(bytes: &[u8], mark: &[u8]) -> usize {
    bytes
        .windows(mark.len())
        .position(|window| window == mark)
        .unwrap()
}

fn png_declaring(side: u32) -> Vec<u8> {
    let bytes = patched(file("palette-8.png"), 16, &[side.to_be_bytes(); 2].concat());
    let checksum = crc32fast::hash(&bytes[12..29]);
    patched(bytes, 29, &checksum.to_be_bytes())
}

#[test]
fn a_bad_file_is_named_with_its_task_its_kind_of_fault_and_a_way_out() {
    let (photo, deflated, pfm) = (file("photo.jpg"), file("deflated.npz"), file("big.pfm"));
    let cases = [
        ("empty.npz", Vec::new(), Corrupt),
        ("cut.npz", file("stored.npz")[..300].to_vec(), Corrupt),
        (
            "flipped.npz",
            patched(
                file("stored.npz"),
                find(&file("stored.npz"), &23f32.to_le_bytes()),
                &[1],
            ),
            Corrupt,
        ),
        (
            "lying.npz",
            patched(
                deflated.clone(),
                find(&deflated, b"PK\x01\x02") + 24,
                &[0, 0, 0, 0x20],
            ),
            Corrupt,
        ),
        ("bzip2.npz", file("bzip2.npz"), Unsupported),
        (
            "pointer.npz",
            b"version https://git-lfs.github.com/spec/v1\n".to_vec(),
            Corrupt,
        ),
        ("pickle.npy", file("pickle.npy"), Unsupported),
        ("complex.npy", file("complex.npy"), Unsupported),
        ("structured.npy", file("structured.npy"), Corrupt),
        ("nested.npy", npy(&"[".repeat(50_000), 0), Corrupt),
        (
            "header.npy",
            b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(),
            Limit,
        ),
        ("channels.npy", declaring("(2, 2, 3)", 48), Shape),
        ("nothing.npy", declaring("(0, 2)", 0), Shape),
        ("short.npy", declaring("(2, 2)", 15), Corrupt),
        ("long.npy", declaring("(2, 2)", 32), Corrupt),
        ("huge.npy", declaring("(1048576, 1048576)", 0), Limit),
        (
            "overflow.npy",
            declaring("(4611686018427387904, 4611686018427387904)", 0),
            Limit,
        ),
        ("cut.png", file("grey-16.png")[..50].to_vec(), Corrupt),
        ("huge.png", png_declaring(1 << 20), Limit),
        ("lying.png", png_declaring(30_000), Corrupt),
        ("cut.jpg", photo[..photo.len() - 20].to_vec(), Corrupt),
        (
            "lying.jpg",
            patched(
                photo.clone(),
                find(&photo, b"\xff\xc0") + 5,
                &[0x30, 0, 0x30, 0],
            ),
            Corrupt,
        ),
        (
            "huge.jpg",
            patched(photo.clone(), find(&photo, b"\xff\xc0") + 5, &[0xf0; 4]),
            Limit,
        ),
        ("huge.flo", patched(file("flow.flo"), 4, &[0x7f; 8]), Limit),
        ("cut.dpt", file("depth.dpt")[..20].to_vec(), Corrupt),
        ("cut.pfm", pfm[..pfm.len() - 1].to_vec(), Corrupt),
        ("huge.pfm", b"Pf\n999999 999999\n-1\n".to_vec(), Limit),
        ("deep.json", "[".repeat(100).into_bytes(), Limit),
        ("ragged.json", b"[[1, 2], [3]]".to_vec(), Shape),
    ];
    for (name, bytes, kind) in cases {
        let data = Data::new();
        data.write(&format!("x/{name}"), bytes);
        let error = data.describe(json!({"tasks": {"x": plain(1)}})).refusal();
        assert_eq!((error.kind(), error.task()), (kind, Some("x")), "{error}");
        assert!(
            error.file().unwrap().ends_with(name) && error.help().is_some(),
            "{error}"
        );
    }
}

#[test]
fn a_mutated_file_is_an_error_or_the_right_answer() {
    let (data, mut random) = (Data::new(), random(1));
    let mut names: Vec<_> = expected()["files"]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect();
    names.extend(["photo.jpg", "flow.flo"].map(String::from));
    for name in names {
        let channels = expected()["files"][&name]["shape"][2]
            .as_u64()
            .unwrap_or(if name == "flow.flo" { 2 } else { 3 });
        let (task, original) = (
            Task::new(Npz::new("x", channels as usize))
                .with_limits(Limits::default().array_bytes(1 << 20)),
            file(&name),
        );
        let right = flat(&task.load_from_disk(fixture("formats").join(&name)).unwrap());
        for round in 0..150 {
            let (mut bytes, at) = (original.clone(), random(original.len()));
            match round % 3 {
                0 => bytes.truncate(at),
                1 => bytes[at] ^= 1 << random(8),
                _ => bytes[at] = [0, 255, b'9'][random(3)],
            }
            data.write(&name, &bytes);
            // Formats without a checksum cannot notice a changed value, but must notice a cut.
            let must_notice = round % 3 == 0 || name.ends_with("npz") || name.ends_with("png");
            if let (Ok(found), true) = (task.load_from_disk(data.path(&name)), must_notice) {
                assert!(
                    flat(&found) == right,
                    "{name}: round {round} at byte {at} of {}",
                    original.len()
                );
            }
        }
    }
}

#[test]
fn a_mutated_manifest_never_panics() {
    let (data, mut random) = (Data::new(), random(2));
    let original = fs::read(fixture("v1/dataset/multitask.json")).unwrap();
    let mut opened = 0;
    for _ in 0..600 {
        let (mut bytes, at) = (original.clone(), random(original.len()));
        bytes[at] = b"09-\"{[, e"[random(9)];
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
    assert!((1..600).contains(&opened));
}

#[test]
fn limits_can_be_moved() {
    let data = Data::new();
    Array::new(vec![0u8; 1 << 20], [1024, 1024])
        .unwrap()
        .save_compressed(data.path("x/bomb.npz"))
        .unwrap();
    data.describe(json!({"tasks": {"x": plain(1)}}));
    let read = |limits| {
        data.builder()
            .limits(limits)
            .build()
            .and_then(|reader| reader.get(0))
    };
    for (limits, flag) in [
        (Limits::default().array_bytes(1 << 19), "--max-array-bytes"),
        (Limits::default().header_bytes(16), "--max-header-bytes"),
        (Limits::default().manifest_bytes(16), "--max-manifest-bytes"),
        (Limits::default().nesting(2), "--max-nesting"),
    ] {
        assert_says(&read(limits).unwrap_err(), &[flag]);
    }
    assert!(read(Limits::default().array_bytes(4 << 20).nesting(3)).is_ok());
}

#[test]
fn an_unknown_label_reads_like_this() {
    let data = Data::new();
    data.put("y/0.npy", [1, 2], [0u8, 255]);
    let error = data
        .describe(json!({"tasks": {"y": classes(19)}}))
        .refusal();
    let message = "y/0.npy: task \"y\": label 255 is not one of the 19 classes\n  \
                   help: if 255 marks unlabelled pixels, add \"ignore\": 255 to the task; otherwise correct \"classes\"";
    assert_eq!(
        error.to_string(),
        format!("{}/{message}", data.root.display())
    );
}

#[test]
fn a_bad_manifest_is_named_with_its_cause() {
    let (data, x) = (
        Data::counting(1),
        |more| json!({"tasks": {"x": with(plain(1), more)}}),
    );
    let top = |more| with(x(json!({})), more);
    let step = |step| top(json!({"transforms": [step]}));
    for (manifest, parts) in [
        (
            top(json!({"normalisation": "min_max"})),
            &["did you mean \"normalization\"?"][..],
        ),
        (
            top(json!({"missing": "skip"})),
            &["\"missing\"", "fill_nan"],
        ),
        (top(json!({"version": 2})), &["version 2", "upgrade"]),
        (
            json!({"tasks": {"x": {"kind": "npz", "chanels": 1}}}),
            &["\"channels\" by \"chanels\""],
        ),
        (
            json!({"tasks": {"x": {"kind": "dept"}}}),
            &["did you mean \"depth\"?"],
        ),
        (
            json!({"tasks": {"x": classes(0)}}),
            &["channels or classes"],
        ),
        (json!({"tasks": {"x": classes(1 << 40)}}), &["65536"]),
        (
            json!({"tasks": {"x": with(classes(2), json!({"map": {"1": 2}}))}}),
            &["only 2 classes"],
        ),
        (
            json!({"tasks": {"x": plain(1), "e": {"kind": "edges", "from": ["x"]}}}),
            &["3 channels"],
        ),
        (
            json!({"tasks": {"x": plain(1), "e": {"kind": "edges", "from": ["y"]}}}),
            &["e → y"],
        ),
        (x(json!({"scale": [1, 2]})), &["\"scale\"", "task \"x\""]),
        (x(json!({"clip": [2, 1]})), &["[low, high]"]),
        (x(json!({"files": "x/0.npy"})), &["{id}"]),
        (
            x(json!({"files": "../{id}.npy"})),
            &["below the dataset's root"],
        ),
        (
            step(json!({"op": "resise"})),
            &["step 1", "did you mean \"resize\"?"],
        ),
        (
            step(json!({"op": "resize", "size": [0, 4]})),
            &["cannot be 0"],
        ),
        (
            step(json!({"op": "random_vertical_flip", "prob": 1.5})),
            &["0 to 1"],
        ),
        (
            step(json!({"op": "normalize", "mean": 0, "std": 0})),
            &["std above 0"],
        ),
        (
            step(json!({"op": "pad", "size": 2, "keys": ["xx"]})),
            &["unknown task \"xx\""],
        ),
        (
            step(json!({"op": "color_jitter", "hue": 0.6})),
            &["\"hue\""],
        ),
        (
            step(json!({"op": "color_jitter", "hue": 0.1, "keys": ["x"]})),
            &["none of its \"keys\""],
        ),
        (
            top(json!({"transforms": [{"op": "permute"}, {"op": "pad", "size": 2}]})),
            &["step 2", "may follow `permute`"],
        ),
    ] {
        assert_says(
            &data.describe(manifest).builder().build().unwrap_err(),
            &[&["multitask.json"], parts].concat(),
        );
    }
    data.write(
        "multitask.json",
        r#"{"tasks": {"x": {"kind": "rgb"}, "x": {"kind": "depth"}}}"#,
    );
    assert_says(&data.refusal(), &["\"x\" is given twice"]);
    fs::remove_file(data.path("multitask.json")).unwrap();
    assert_says(&data.refusal(), &["multitask init"]);
}

#[test]
fn text_saved_on_windows_reads_the_same() {
    let data = Data::new();
    ["a", "b", "c"]
        .iter()
        .for_each(|id| data.put(&format!("x/{id}.NPZ"), [1, 1], [1u8]));
    let manifest = format!(
        "{:#}",
        json!({"tasks": {"x": with(plain(1), json!({"files": ".\\x\\{id}.npz"}))}, "splits": {"train": {"ids": "train.txt"}}})
    );
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for encode in [|text: &str| text.as_bytes().to_vec(), utf16] {
        data.write(
            "multitask.json",
            encode(&format!("\u{feff}{}", manifest.replace('\n', "\r\n"))),
        );
        data.write("train.txt", encode("\u{feff}c \r\n\r\n\ta\r\nc"));
        assert_eq!(
            data.open()
                .split("train")
                .unwrap()
                .ids()
                .collect::<Vec<_>>(),
            ["a", "c"]
        );
    }
    data.write("train.txt", "a.npz\n");
    assert_says(
        &data.refusal(),
        &["train.txt", "\"a.npz\"", "such as \"a\""],
    );
}

#[test]
fn a_file_removed_or_replaced_mid_epoch_is_named_or_read_anew() {
    let data = Data::counting(8);
    let mut epoch = data.open().loader().prefetch(1).build().unwrap().epoch(0);
    epoch.next().unwrap().unwrap();
    fs::remove_file(data.path("x/5.npy")).unwrap();
    data.put("x/6.npy", [1, 1], [60f32]);
    let rest: Vec<_> = epoch.collect();
    assert_says(rest[4].as_ref().unwrap_err(), &["5.npy"]);
    assert_values(&rest[5].as_ref().unwrap()["x"], &[60.]);
}

#[test]
fn a_vanished_root_is_never_skipped_as_a_corrupt_sample() {
    let data = Data::counting(2);
    let loader = data.open().loader().skip_corrupt(true).build().unwrap();
    fs::remove_dir_all(&data.root).unwrap();
    assert_eq!(loader.epoch(0).next().unwrap().unwrap_err().kind(), Io);
}

#[cfg(unix)]
#[test]
fn links_are_followed_without_looping_and_a_dangling_one_is_named() {
    use std::os::unix::fs::symlink;
    let data = Data::counting(1);
    symlink(data.path("x"), data.path("x/loop")).unwrap();
    symlink(data.path("x/0.npy"), data.path("x/1.npy")).unwrap();
    assert_eq!(data.ids(), ["0", "1"]);
    symlink("nowhere", data.path("x/2.npy")).unwrap();
    assert_says(&data.refusal(), &["2.npy", "leads nowhere"]);
}

#[test]
fn choices_in_any_case_and_whole_numbers_with_a_point_read_the_same() {
    let data = Data::counting(2);
    let steps = json!([{"op": "Resize", "size": [1.0, 2.0], "interpolation": "NEAREST"}]);
    data.describe(json!({"tasks": {"x": {"kind": "NPZ ", "channels": 1.0}}, "normalization": "Standardization", "transforms": steps}));
    assert_values(&data.batch()["x"], &[-1., -1., 1., 1.]);
}
