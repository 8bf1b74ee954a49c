//! No sample goes missing, and none gets another's file or row, unless that is an error.

use std::fs;
use std::os::unix::fs::symlink;

use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::*;

fn pixels(data: &Data, ids: &[&str]) {
    for (value, id) in (0u8..).zip(ids) {
        data.put(&format!("x/{id}.npy"), [1, 1], [value]);
    }
}

#[cfg(feature = "pictures")]
#[test]
fn a_photo_of_another_format_is_a_sample_unless_its_id_has_a_png() {
    for files in [json!({}), json!({"files": "rgb/{id}.*"})] {
        let data = Data::new();
        data.png("rgb/0.png", [1, 1, 3], &[10; 3]);
        data.png("rgb/0.bmp", [1, 1, 3], &[99; 3]);
        data.png("rgb/1.bmp", [1, 1, 3], &[20; 3]);
        data.write("rgb/2.ppm", b"P6 1 1 255 \x1e\x1e\x1e");
        data.write("rgb/preview.gif", "");
        data.write("rgb/calibration.mat", "");
        data.describe(json!({"tasks": {"rgb": with(json!({"kind": "rgb"}), files)}}));
        assert_eq!(data.ids(), ["0", "1", "2"]);
        let expected = [[10.; 3], [20.; 3], [30.; 3]].concat();
        assert_values(&data.batch()["rgb"], &expected);
    }
}

#[test]
fn a_picture_among_arrays_is_still_a_preview() {
    let data = Data::counting(1);
    data.write("x/overview.tif", "");
    assert_eq!(data.ids(), ["0"]);
}

#[test]
fn a_derived_task_leaves_the_files_of_its_input_alone() {
    let data = Data::new();
    data.put("depth/0.npy", [1, 1], [4f32]);
    data.put("depth/1.npy", [1, 1], [4f32]);
    data.put("depth/1.npz", [1, 1], [7f32]);
    data.describe(json!({"tasks": {
        "disparity": {"kind": "disparity", "files": "depth/{id}.npy"},
        "camera": {"kind": "intrinsics", "value": [[10, 0, 0], [0, 10, 0], [0, 0, 1]]},
        "depth": {"kind": "depth_from_disparity", "from": ["disparity", "camera"], "baseline": 2},
    }}));
    assert_values(&data.batch()["depth"], &[5., 7.]);
}

#[test]
fn a_cameras_number_does_not_number_frames() {
    let clips_of = |ids: &[&str]| {
        let data = Data::new();
        pixels(&data, ids);
        data.describe(json!({"tasks": {"x": plain(1)}, "frames": [0, 1]}));
        flat(&data.batch()["x"])
    };
    for word in ["_cam", "-Camera", "/view", "_leftCam", "_éCam"] {
        let ids = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(f, c)| format!("f{f}{word}{c}"));
        let ids = ids.each_ref().map(String::as_str);
        assert_eq!(clips_of(&ids), [0., 2., 1., 3.], "{word}");
    }
    assert_eq!(clips_of(&["view0", "view1"]), [0., 1.]);
    for word in ["preview", "webcam", "cam_"] {
        let ids = [0, 1].map(|frame| format!("s5_{word}{frame}"));
        assert_eq!(clips_of(&[&ids[0], &ids[1]]), [0., 1.], "{word}");
    }
}

#[test]
fn a_broken_link_is_no_fault_where_only_a_folder_wildcard_could_match_it() -> TestResult {
    for (files, harmless, lost) in [
        ("{folder}/x/{id}.npy", "checkpoints", "other/x"),
        ("{folders}/x/{id}.npy", "scene/latest", "a/b/x"),
        ("{folders}/x/{id}.npy", "runs", "scene/x/more"),
        ("{folder}/{id}.npy", "runs", "scene/more"),
        ("{folder=scene}/x/{id}.npy", "runs", "scene/x/more"),
    ] {
        let data = Data::new();
        data.put("scene/x/0.npy", [1, 1], [0u8]);
        data.describe(json!({"tasks": {"x": with(plain(1), json!({"files": files}))}}));
        symlink("nowhere", data.path(harmless))?;
        assert_eq!(data.ids().len(), 1, "{files}");
        symlink("nowhere", data.path(lost))?;
        assert_says(&data.refusal(), &[lost, "leads nowhere"]);
    }
    Ok(())
}

#[test]
fn a_reader_keeps_its_root_when_a_link_to_that_changes() -> TestResult {
    let (old, new) = (Data::counting(1), Data::counting(1));
    new.put("x/0.npy", [1, 1], [9f32]);
    let link = old.beside("current");
    symlink(&old.root, &link)?;
    let reader = MultiTaskReader::open(&link)?;
    fs::remove_file(&link)?;
    symlink(&new.root, &link)?;
    assert_values(&reader.get(0)?["x"], &[0.]);
    Ok(())
}

fn with_table(ids: &[&str], table: &str, keys: Value) -> Data {
    let data = Data::new();
    pixels(&data, ids);
    data.write("table.csv", table);
    let task = json!({"kind": "vector", "files": "table.csv", "rows": true});
    data.describe(json!({"tasks": {"x": plain(1), "v": with(task, keys)}}));
    data
}

const THREE: [&str; 3] = ["0", "1", "2"];

#[test]
fn a_row_of_unknown_numbers_keeps_its_place() -> TestResult {
    for row in ["#N/A,#N/A", "NA,NA", "#N/A #N/A", "n/a\tnull", "None,None"] {
        for (table, unknown) in [
            (format!("{row}\n10,11\n20,21\n"), 0),
            (format!("a,b\n10,11\n{row}\n20,21\n"), 1),
        ] {
            let data = with_table(&THREE, &table, json!({}));
            let reader = data.open();
            assert_values(&reader.get_raw(unknown)?["v"], &[NAN, NAN]);
            assert_values(&reader.get_raw(2)?["v"], &[20., 21.]);
        }
    }
    Ok(())
}

#[test]
fn a_row_without_numbers_is_never_skipped() {
    for row in [
        ",",
        "\t",
        "\"\",\"\"",
        "#DIV/0!,#DIV/0!",
        "#NV #NV",
        "lost lost",
    ] {
        for (line, table) in [
            ("line 1", format!("{row}\n10,11\n20,21\n30,31\n")),
            ("line 2", format!("10,11\n{row}\n20,21\n30,31\n")),
        ] {
            let error = with_table(&THREE, &table, json!({})).refusal();
            assert_says(&error, &["table.csv", line]);
        }
    }
    let one_column = with_table(&THREE, "5\n\n6\n7\n", json!({}));
    assert_says(&one_column.refusal(), &["line 2", "empty row"]);
}

#[test]
fn comments_and_empty_rows_around_a_table_are_no_rows() {
    let table = ",\r\n#NOTE this\r\nx,y\r\n5,6\r\n\r\n# lap 2!\r\n7,8\r\n9,10\r\n,\r\n,\r\n";
    let data = with_table(&THREE, table, json!({}));
    assert_values(&data.batch()["v"], &[5., 6., 7., 8., 9., 10.]);
}

#[test]
fn two_ids_share_a_row_only_as_the_cameras_of_a_vector() {
    let cameras = ["f0_cam0", "f0_cam1", "f1_cam0", "f1_cam1"];
    let data = with_table(&cameras, "5\n6\n", json!({}));
    assert_values(&data.batch()["v"], &[5., 5., 6., 6.]);

    let poses = "5,0,0,0,0,0,1\n6,0,0,0,0,0,1\n";
    let error = with_table(&cameras, poses, json!({"kind": "pose"})).refusal();
    assert_says(&error, &["table.csv", "f0_cam0", "f0_cam1", "row 0"]);

    let takes = with_table(&["a_0", "a_1", "b_1"], "5\n6\n", json!({}));
    assert_says(&takes.refusal(), &["a_1", "b_1", "row 1"]);
    assert_eq!(takes.ids().len(), 3, "the dataset still opens");
    assert!(takes.open().packer(takes.beside("pack")).write().is_err());
}

#[test]
fn a_first_column_that_numbers_the_samples_must_agree_with_the_rows() {
    let second = json!({"select": [1]});
    for column in [[0, 2, 1].as_slice(), &[0, 0, 1, 1, 2, 2]] {
        let table: String = column.iter().map(|n| format!("{n},7\n")).collect();
        let error = with_table(&THREE, &table, second.clone()).refusal();
        assert_says(&error, &["table.csv", "first column"]);
    }
    let lost_frame = with_table(&THREE, "0,5\n2,7\n", second.clone());
    let reader = lost_frame.builder().missing(Missing::Drop).build().unwrap();
    assert_says(&reader.get(1).unwrap_err(), &["first column"]);

    for table in ["0,5\n1,6\n2,7\n", "1,5\n2,6\n3,7\n", "9,5\n0.5,6\n1,7\n"] {
        let data = with_table(&THREE, table, second.clone());
        assert_values(&data.batch()["v"], &[5., 6., 7.]);
    }
    let as_data = with_table(&THREE, "0,5\n2,6\n1,7\n", json!({"select": [0]}));
    assert_values(&as_data.batch()["v"], &[0., 2., 1.]);
}

#[test]
fn a_table_that_is_one_row_off_is_refused() -> TestResult {
    let from_one = with_table(&["1", "2", "3"], "5\n6\n7\n", json!({}));
    let reader = from_one.builder().missing(Missing::Drop).build()?;
    assert_says(&reader.get(0).unwrap_err(), &["from 1 to 3", "row of nan"]);
    from_one.write("table.csv", "nan\n5\n6\n7\n");
    assert_values(&from_one.batch()["v"], &[5., 6., 7.]);

    // `pandas.DataFrame(rows).to_csv(index=False)`
    let titled = with_table(&THREE, "0,1\n5.5,6\n7,8\n9,10\n", json!({}));
    assert_says(&titled.refusal(), &["titles"]);
    Ok(())
}
