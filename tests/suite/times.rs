//! Frames that are named by their times or by anything else, and tables that start elsewhere.

use std::fs;

use candle_multitask::MultiTaskReader;
use serde_json::{Value, json};

use crate::common::*;

/// Each file holds its place in `names`, counted from 1.
fn numbered(data: &Data, task: &str, names: &[&str]) {
    for (name, number) in names.iter().zip(1_u8..) {
        data.put(&format!("{task}/{name}.npy"), [1], vec![f32::from(number)]);
    }
}

fn vector(keys: Value) -> Value {
    with(json!({"kind": "vector"}), keys)
}

#[test]
fn a_sample_gets_the_nearest_file_and_row_of_its_own_folder() -> TestResult {
    let data = Data::new();
    numbered(
        &data,
        "own",
        &[
            "a/1300000000.1",
            "a/1300000000.2",
            "a/1300000000.21",
            "b/1300000000.1",
        ],
    );
    numbered(
        &data,
        "near",
        &["a/1300000000.09", "a/1300000000.105", "b/1300000000.2"],
    );
    data.write(
        "t.txt",
        "1300000000.205 7\nnan 5\n1300000000.11 8\n1300000000.08 9\n",
    );
    let tasks = |within: f64| {
        let row = json!({"files": "t.txt", "rows": true, "select": 1, "nearest": within});
        let near = vector(json!({"nearest": within}));
        let tasks = json!({"own": vector(json!({})), "near": near, "row": vector(row)});
        json!({"tasks": tasks, "missing": "fill_zero"})
    };
    data.describe(tasks(0.02));
    data.open().packer(data.beside("pack")).write()?;
    for batch in [
        data.batch(),
        all(&MultiTaskReader::open(data.beside("pack"))?),
    ] {
        assert_values(&batch["near"], &[2.0, 0.0, 0.0, 0.0]);
        assert_values(&batch["row"], &[8.0, 7.0, 7.0, 8.0]);
    }
    fs::write(
        data.beside("pack").join("multitask.json"),
        tasks(0.2).to_string(),
    )?;
    assert_says(
        &MultiTaskReader::open(data.beside("pack")).unwrap_err(),
        &["\"nearest\": 0.02"],
    );
    assert_says(&data.describe(tasks(1e-3)).refusal(), &["within 0.001"]);
    numbered(&data, "own", &["a/last"]);
    assert_says(&data.describe(tasks(0.02)).refusal(), &["a/last", "times"]);
    Ok(())
}

#[test]
fn the_first_row_decides_values_and_cached_statistics() -> TestResult {
    let data = Data::new();
    numbered(&data, "own", &["2", "3"]);
    data.write("t.txt", "10\n20\n40\n80\n");
    for (first_row, expected) in [(1, [20.0, 40.0]), (2, [10.0, 20.0])] {
        let row = vector(json!({"files": "t.txt", "rows": true, "first_row": first_row}));
        data.describe(json!({"tasks": {"own": vector(json!({})), "row": row}}));
        assert_values(&data.batch()["row"], &expected);
        let reader = MultiTaskReader::builder(data.path(""))
            .manifest()
            .cache_dir(data.beside("c"))
            .build()?;
        assert_eq!(reader.statistics()?.task("row")?.max(), [expected[1]]);
    }
    Ok(())
}

#[test]
fn a_redwood_log_is_a_table_of_poses_unless_it_is_cut() {
    let data = Data::new();
    numbered(&data, "own", &["0", "1"]);
    data.write("own/converted.log", "done");
    let pose = |x: u8| format!("{x}\t{x}\t2\r\n1 0 0 {x}\r\n0 1 0 0\r\n\r\n0 0 1 0\r\n0 0 0 1\r\n");
    let task = json!({"kind": "pose", "files": "path.log", "rows": true});
    data.describe(json!({"tasks": {"own": vector(json!({})), "pose": task}}));
    data.write("path.log", pose(4) + &pose(6));
    let poses = flat(&data.batch()["pose"]);
    assert_eq!([poses[3], poses[19]], [4.0, 6.0]);
    data.write("path.log", pose(4) + &pose(6)[7..]);
    assert_says(&data.refusal(), &["path.log", "line 7"]);
}

#[test]
fn the_ids_of_a_folder_are_frames_and_a_pack_keeps_their_gaps() -> TestResult {
    let data = Data::new();
    numbered(
        &data,
        "own",
        &[
            "a/0.125", "a/0.5", "a/2", "a/3.25", "a/10", "b/door", "b/wall",
        ],
    );
    data.describe(json!({
        "tasks": {"own": vector(json!({}))},
        "sequence": "folder",
        "frames": [0, 1],
        "splits": {"part": {"ids": ["a/0.125", "a/0.5", "a/3.25", "a/10"]}},
    }));
    let firsts = |reader: &MultiTaskReader| {
        let numbers = flat(&all(reader)["own"]);
        assert!(numbers.chunks(2).all(|clip| clip[1] == clip[0] + 1.0));
        std::collections::BTreeSet::from_iter(numbers.iter().step_by(2).map(|&it| it as u8))
    };
    assert_eq!(firsts(&data.open()), [1, 2, 3, 4, 6].into());
    data.open()
        .split("part")?
        .packer(data.beside("pack"))
        .write()?;
    assert_eq!(
        firsts(&MultiTaskReader::open(data.beside("pack"))?),
        [1, 4].into()
    );
    Ok(())
}

#[test]
fn cover_keeps_the_proportions() {
    let data = Data::new();
    data.png("rgb/0.png", [6, 8, 3], &[0; 144]);
    for (size, expected) in [([3, 2], [3, 4]), ([2, 12], [9, 12])] {
        let steps = json!([{"op": "resize", "size": size, "cover": true}]);
        data.describe(json!({"tasks": {"rgb": {"kind": "rgb"}}, "transforms": steps}));
        assert_eq!(data.batch()["rgb"].dims()[1..3], expected);
    }
}

#[test]
fn times_number_neither_rows_nor_frames() {
    let data = Data::new();
    numbered(
        &data,
        "own",
        &["1300000000.9", "1300000001.0", "1300000001.1"],
    );
    data.write("t.txt", "1300000000.9 7\n1300000001.0 8\n1300000001.1 9\n");
    let row = vector(json!({"files": "t.txt", "rows": true, "select": 1}));
    let tasks = json!({"own": vector(json!({})), "row": row});
    let mut manifest = json!({"tasks": tasks, "missing": "drop", "frames": [0, 1]});
    assert_says(
        &data.describe(manifest.clone()).refusal(),
        &["is a time", "\"nearest\""],
    );
    manifest["tasks"]["row"]["nearest"] = json!(0.01);
    assert_values(
        &data.describe(manifest).batch()["row"],
        &[7.0, 8.0, 8.0, 9.0],
    );
}
