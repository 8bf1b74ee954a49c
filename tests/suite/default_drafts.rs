//! `init` loses no file, takes the user's patterns, and says when it is not sure.

use std::fs;

use candle_multitask::{Draft, ErrorKind};
use serde_json::{Value, json};

use crate::command::{run, stdout_of};
use crate::common::*;
use crate::guessing::{SIDE, drawn, photo, photos, put_picture, put_sixteen_bits, stripes};

fn draft(data: &Data) -> Draft {
    data.bare().draft_manifest().unwrap()
}

/// The notes that advise patterns, one to a line.
fn doubts(draft: &Draft) -> String {
    let mut notes = draft.notes().to_vec();
    notes.retain(|note| note.contains("--task"));
    notes.join("\n")
}

fn put_depth(data: &Data, path: &str) {
    data.put(path, [SIDE; 2], drawn(|x, y| [1.5 + (x + 2 * y) as f32]));
}

fn stereo_pairs(sides: [&str; 2]) -> Data {
    let data = Data::new();
    for side in sides {
        for id in 0..3 {
            put_picture(&data, &format!("frames/{side}/{id}.png"), &photo());
            put_depth(&data, &format!("disparity/{side}/{id}.npy"));
        }
    }
    data
}

#[test]
fn given_patterns_are_kept_and_their_kinds_are_guessed() -> TestResult {
    let data = stereo_pairs(["left", "right"]);
    let draft = data.bare().draft_manifest_of([
        ("left", "frames/left/{id}.png"),
        ("right", "frames/right/{id}"),
        ("truth", "disparity/left/{id}.npy"),
    ])?;
    let tasks = json!({
        "left": {"kind": "rgb", "files": "frames/left/{id}.png"},
        "right": {"kind": "rgb", "files": "frames/right/{id}"},
        "truth": {"kind": "disparity", "files": "disparity/left/{id}.npy"},
    });
    assert_eq!(draft.manifest(), &json!({"tasks": tasks}));
    assert_eq!(doubts(&draft), "");
    assert_eq!(
        data.describe(draft.manifest().clone()).ids(),
        ["0", "1", "2"]
    );
    Ok(())
}

#[test]
fn a_name_that_is_given_twice_gets_both_patterns() -> TestResult {
    let data = photos();
    put_picture(&data, "more/7.png", &photo());
    let given = [("x", "rgb/{id}.png"), ("x", "more/{id}.png")];
    let draft = data.bare().draft_manifest_of(given)?;
    let ids = data.describe(draft.manifest().clone()).ids();
    assert_eq!(ids, ["0", "1", "2", "7"]);
    Ok(())
}

#[test]
fn a_pattern_that_matches_nothing_is_refused() {
    let given = [("rgb", "rgb/{id}.png"), ("depth", "rgb/{id}.tif")];
    let error = photos().bare().draft_manifest_of(given).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Missing);
    assert_says(&error, &["\"depth\"", "rgb/{id}.tif", "is rgb/"]);
}

#[test]
fn patterns_that_give_no_common_id_get_a_warning() -> TestResult {
    let data = photos();
    put_depth(&data, "depth/gt_0.npy");
    let given = [("rgb", "rgb/{id}.png"), ("depth", "depth/{id}.npy")];
    let draft = data.bare().draft_manifest_of(given)?;
    assert_says(
        &doubts(&draft),
        &[r#"no sample has both "rgb" and "depth""#],
    );
    Ok(())
}

#[test]
fn the_sides_of_a_pair_become_samples_only_with_a_warning() {
    for sides in [["left", "right"], ["L", "R"], ["cam0", "cam1"]] {
        let found = doubts(&draft(&stereo_pairs(sides)));
        assert_says(&found, &["stereo pair", sides[0], sides[1]]);
    }
    assert_eq!(doubts(&draft(&stereo_pairs(["hall", "harr"]))), "");
}

#[test]
fn unlike_files_share_a_task_only_with_a_warning() {
    let data = photos();
    assert_eq!(doubts(&draft(&data)), "");
    let depth = drawn(|x, y| [(1000 + x + 90 * y) as u16]);
    put_sixteen_bits(&data, "rgb/3.png", depth);
    assert_says(&doubts(&draft(&data)), &["unlike files", "\"rgb\""]);
}

#[test]
fn many_files_stay_unused_only_with_a_warning() {
    let data = photos();
    for name in ["a", "b", "c"] {
        put_depth(&data, &format!("depth/{name}.npy"));
    }
    assert_says(&doubts(&draft(&data)), &["3 of the 6"]);
}

/// Thirty photos and masks, with `#` in their paths as the number.
fn thirty_pairs(paths: [&str; 2]) -> Data {
    let data = Data::new();
    for id in 0..30 {
        let paths = paths.map(|path| path.replace('#', &id.to_string()));
        put_picture(&data, &paths[0], &photo());
        put_picture(&data, &paths[1], &stripes(&[[0], [1]]));
    }
    data
}

#[test]
fn one_pair_with_an_odd_name_leaves_the_tasks_as_they_are() {
    for (usual, odd) in [
        (["rgb/#.png", "gt/#.png"], ["rgb/img 1.png", "gt/img 1.png"]),
        (["rgb/#.png", "gt/#.png"], ["rgb/5 (1).png", "gt/5 (1).png"]),
        (["rgb/#.png", "gt/gt_#.png"], ["rgb/x.png", "gt/x.png"]),
        (["#_rgb.png", "#_seg.png"], ["x_rgb.png", "x_seg.png"]),
    ] {
        let data = thirty_pairs(usual);
        let before = draft(&data);
        put_picture(&data, odd[0], &photo());
        put_picture(&data, odd[1], &stripes(&[[0], [1]]));
        let after = draft(&data);
        assert_eq!(after.manifest()["tasks"], before.manifest()["tasks"]);
        assert_says(&after.notes().join("\n"), &odd);
    }
}

#[test]
fn the_classes_of_a_file_with_an_odd_name_are_counted() {
    let data = thirty_pairs(["rgb/#.png", "gt/#.png"]);
    put_picture(&data, "rgb/img 1.png", &photo());
    put_picture(&data, "gt/img 1.png", &stripes(&[[0], [2]]));
    assert_eq!(draft(&data).manifest()["tasks"]["gt"], classes(3));
}

#[test]
fn the_only_mask_among_many_frames_is_no_odd_photo() {
    let data = Data::new();
    for id in 0..30 {
        put_picture(&data, &format!("{id}.png"), &photo());
    }
    put_picture(&data, "0_gt.png", &stripes(&[[0], [1]]));
    assert_says(&doubts(&draft(&data)), &["also matches"]);
}

#[test]
fn a_mask_beside_depth_is_no_depth() {
    let kind_of = |name: &str, values: &[[f32; 1]]| {
        let data = photos();
        for id in 0..3 {
            data.put(&format!("{name}/{id}.npy"), [SIDE; 2], stripes(values));
        }
        let draft = draft(&data);
        data.describe(draft.manifest().clone()).batch();
        draft.manifest()["tasks"][name]["kind"].clone()
    };
    assert_eq!(kind_of("depth_valid", &[[0.], [1.]]), "classification");
    assert_eq!(kind_of("depth_valid", &[[1.]]), "classification");
    assert_eq!(kind_of("disp_occ", &[[0.], [255.]]), "classification");
    assert_eq!(kind_of("depth", &[[1.]]), "depth");
    assert_eq!(kind_of("depth_raw", &[[0.], [2.]]), "depth");
}

#[test]
fn lists_that_would_train_on_held_out_samples_are_not_both_used() {
    let splits = |lists: Value| {
        let data = photos();
        for (name, lines) in lists.as_object().unwrap() {
            data.write(&format!("{name}.txt"), lines.as_str().unwrap());
        }
        let draft = draft(&data);
        let names = draft.manifest()["splits"].as_object().unwrap().keys();
        Vec::from_iter(names.cloned())
    };
    assert_eq!(splits(json!({"train": "0\n1", "val": "1\n2"})), ["train"]);
    assert_eq!(splits(json!({"trainval": "0\n1", "val": "1"})), ["val"]);
    let all = json!({"train": "0", "val": "1", "trainval": "0\n1"});
    assert_eq!(splits(all), ["train", "val", "trainval"]);
}

#[test]
fn one_of_several_training_splits_supplies_the_statistics() -> TestResult {
    let data = Data::new();
    for split in ["trainval2014", "trainval2017", "test"] {
        put_picture(&data, &format!("rgb/{split}/0.png"), &photo());
    }
    let normalized = json!({"normalization": "standardization"});
    let manifest = with(draft(&data).manifest().clone(), normalized);
    assert_eq!(manifest["statistics_from"], "trainval");
    data.describe(manifest).open().split("test")?.get(0)?;
    Ok(())
}

const EDITED: &str = r#"{"tasks": {"rgb": {"kind": "rgb", "white": 200}}}"#;

#[test]
fn a_manifest_is_replaced_only_with_force() -> TestResult {
    let data = photos();
    let printed = stdout_of(data.command("init", &[]));
    for path in [data.path("multitask.json"), data.path("other.json")] {
        assert_eq!(stdout_of(data.command("init", &[&"-o", &path])), "");
        assert_eq!(fs::read_to_string(&path)?, printed);

        fs::write(&path, EDITED)?;
        let refused = run(data.command("init", &[&"-o", &path]));
        assert_eq!(refused.status, Some(1));
        assert_says(&refused.stderr, &["--force"]);
        assert_eq!(fs::read_to_string(&path)?, EDITED);

        stdout_of(data.command("init", &[&"-o", &path, &"--force"]));
        assert_eq!(fs::read_to_string(&path)?, printed);
    }
    Ok(())
}

#[test]
fn a_failure_leaves_the_manifest() -> TestResult {
    let data = Data::new();
    let path = data.path("multitask.json");
    fs::write(&path, EDITED)?;
    let failed = run(data.command("init", &[&"-o", &path, &"--force"]));
    assert_eq!(failed.status, Some(1));
    assert_says(&failed.stderr, &["--task"]);
    assert_eq!(fs::read_to_string(&path)?, EDITED);
    Ok(())
}

#[test]
fn force_replaces_no_file_of_the_dataset() -> TestResult {
    let data = photos();
    data.write("train.txt", "0");
    data.write("camera/0.json", "[50, 50, 16, 16]");
    for name in ["rgb/0.png", "train.txt", "camera/0.json"] {
        let path = data.path(name);
        let before = fs::read(&path)?;
        let refused = run(data.command("init", &[&"-o", &path, &"--force"]));
        assert_says(&refused.stderr, &["would replace a file of the dataset"]);
        assert_eq!(fs::read(&path)?, before);
    }
    Ok(())
}

#[test]
fn a_task_needs_a_name_before_its_pattern() {
    let data = photos();
    let with_task = |task: &str| run(data.command("init", &[&"--task", &task]));
    assert_says(&with_task("x={folder=rgb}/{id}.png").stdout, &["\"x\""]);
    assert_eq!(with_task("{folder=rgb}/{id}.png").status, Some(2));
}

#[test]
fn numbers_of_segments_are_ids() {
    let delivered = |name: &str, put: &dyn Fn(&Data, &str)| {
        let data = photos();
        for id in 0..3 {
            put(&data, &format!("{name}/{id}.png"));
        }
        let draft = draft(&data);
        assert_eq!(draft.manifest()["tasks"][name]["kind"], "ids", "{draft}");
        let ids = flat(&data.describe(draft.manifest().clone()).batch()[name]);
        [ids[0], ids[SIDE - 1]]
    };
    let too_high = |data: &Data, path: &str| put_sixteen_bits(data, path, stripes(&[[7], [26001]]));
    assert_eq!(delivered("labels", &too_high), [7., 26001.]);
    let many = |data: &Data, path: &str| {
        put_sixteen_bits(data, path, drawn(|x, y| [(3 * x + 100 * y) as u16]));
    };
    assert_eq!(delivered("instances", &many), [0., 93.]);
    let colors = |data: &Data, path: &str| {
        put_picture(data, path, &stripes(&[[5, 1, 0], [9, 9, 9], [0, 0, 2]]));
    };
    assert_eq!(delivered("panoptic", &colors), [261., 131072.]);
}

/// A PNG with this palette, whose left and right halves have these indices.
fn put_indexed(data: &Data, path: &str, colors: [[u8; 3]; 3], indices: [[u8; 1]; 2]) {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, SIDE as u32, SIDE as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(colors.concat());
    let mut writer = encoder.write_header().unwrap();
    writer.write_image_data(&stripes(&indices)).unwrap();
    writer.finish().unwrap();
    data.write(path, bytes);
}

#[test]
fn the_draft_says_how_to_read_palettes_that_differ() {
    const RED: [u8; 3] = [200, 0, 0];
    const GREEN: [u8; 3] = [0, 200, 0];
    const BLUE: [u8; 3] = [0, 0, 200];
    // Each second mask shows green beside red, as the first does.
    let palette_key = |put_second: &dyn Fn(&Data, &str)| {
        let data = Data::new();
        put_indexed(&data, "masks/0.png", [GREEN, RED, BLUE], [[0], [1]]);
        put_second(&data, "masks/1.png");
        let draft = draft(&data);
        let labels = flat(&data.describe(draft.manifest().clone()).batch()["masks"]);
        assert_eq!(labels[..SIDE * SIDE], labels[SIDE * SIDE..], "{draft}");
        draft.manifest()["tasks"]["masks"]["palette"].clone()
    };
    let indexed = |colors, indices| palette_key(&|data, at| put_indexed(data, at, colors, indices));
    assert_eq!(indexed([GREEN, RED, BLUE], [[0], [1]]), Value::Null);
    assert_eq!(indexed([GREEN, RED, RED], [[0], [1]]), "indices");
    assert_eq!(indexed([GREEN, BLUE, RED], [[0], [2]]), "colors");
    let plain = |data: &Data, path: &str| put_picture(data, path, &stripes(&[GREEN, RED]));
    assert_eq!(palette_key(&plain), "colors");
}

/// A PNG that is stored twice as wide as it is high, with this EXIF orientation.
fn put_oriented(data: &Data, path: &str, orientation: u8) {
    // Big-endian TIFF with one entry: the orientation (0x0112), as one short.
    let mut exif = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0".to_vec();
    exif.extend([orientation, 0, 0, 0, 0, 0, 0]);
    let mut info = png::Info::with_size(SIDE as u32, SIDE as u32 / 2);
    info.color_type = png::ColorType::Rgb;
    info.exif_metadata = Some(exif.into());
    let mut bytes = Vec::new();
    let encoder = png::Encoder::with_info(&mut bytes, info).unwrap();
    let mut writer = encoder.write_header().unwrap();
    writer
        .write_image_data(&photo()[..SIDE * SIDE / 2 * 3])
        .unwrap();
    writer.finish().unwrap();
    data.write(path, bytes);
}

#[test]
fn the_draft_sets_exif_only_where_sizes_tell() {
    const WIDE: [usize; 3] = [SIDE / 2, SIDE, 1];
    const HIGH: [usize; 3] = [SIDE, SIDE / 2, 1];
    // The first photo is turned by a half, and the second as given.
    let drafted = |orientation: u8, shape_of_mask: [usize; 3]| {
        let data = Data::new();
        let mask = &stripes(&[[0], [1]])[..SIDE * SIDE / 2];
        put_oriented(&data, "rgb/0.png", 3);
        data.png("masks/0.png", WIDE, mask);
        put_oriented(&data, "rgb/1.png", orientation);
        data.png("masks/1.png", shape_of_mask, mask);
        let draft = draft(&data);
        let findings = data.describe(draft.manifest().clone()).builder().check();
        let exif = draft.manifest()["tasks"]["rgb"]["exif"].as_bool();
        (exif, findings.unwrap().faults(), draft.notes().join("\n"))
    };
    assert!(matches!(drafted(6, WIDE), (Some(false), 0, _)));
    assert!(matches!(drafted(6, HIGH), (Some(true), 0, _)));
    let (exif, faults, notes) = drafted(1, WIDE);
    assert_eq!((exif, faults), (None, 1));
    assert_says(&notes, &["mend this first", "rgb/0.png", "set \"exif\""]);
}

#[test]
fn photos_in_several_formats_are_one_task() {
    let data = Data::new();
    for (id, extension) in ["png", "jpg", "png", "bmp"].into_iter().enumerate() {
        put_picture(&data, &format!("rgb/{id}.{extension}"), &photo());
    }
    let draft = draft(&data);
    let ids = data.describe(draft.manifest().clone()).ids();
    assert_eq!(ids, ["0", "1", "2", "3"], "{draft}");
}

#[test]
fn a_folder_with_a_held_out_name_becomes_a_held_out_split() {
    for (folders, split) in [
        (&["trainset", "valset"][..], "val"),
        (&["train", "dev"], "val"),
        (&["training", "Evaluation"], "val"),
        (&["day", "night", "test"], "test"),
    ] {
        let data = Data::new();
        for folder in folders {
            for id in 0..2 {
                put_picture(&data, &format!("{folder}/rgb/{id}.png"), &photo());
                put_depth(&data, &format!("{folder}/depth/{id}.npy"));
            }
        }
        let manifest = draft(&data).manifest().clone();
        let held_out = format!("{}/", folders[folders.len() - 1]);
        assert_eq!(manifest["splits"][split]["prefix"], held_out, "{manifest}");
    }
}

#[test]
fn a_draft_tells_lists_of_classes_and_a_class_called_none() {
    for (cells, expected) in [
        (
            ["cat", "cat|sea", "dog", "dog|sea"],
            json!([["cat", "dog", "sea"], true, "|"]),
        ),
        (["0", "0 2", "1", "1 2"], json!([3, true, null])),
        (
            ["hot dog", "dog", "cat", "dog"],
            json!([["cat", "dog", "hot dog"], null, null]),
        ),
        (
            ["None", "mild", "bad", "bad"],
            json!([["None", "bad", "mild"], null, null]),
        ),
    ] {
        // As Kaggle lays it out.
        let data = Data::new();
        let mut table = "id,label\n".to_owned();
        for (id, cell) in ["a", "b", "c", "d"].into_iter().zip(cells) {
            put_picture(&data, &format!("train/{id}.png"), &photo());
            put_picture(&data, &format!("test/{id}x.png"), &photo());
            table += &format!("{id},{cell}\n");
        }
        data.write("train.csv", table);
        let label = draft(&data).manifest()["tasks"]["label"].clone();
        let mut found = json!([label["classes"], label["multiple"], label["separator"]]);
        if let Some(names) = found[0].as_array_mut() {
            names.sort_by_key(ToString::to_string);
        }
        assert_eq!(found, expected);
    }
}
