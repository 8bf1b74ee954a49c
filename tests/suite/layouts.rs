//! Patterns, shared files, tables and the lists of splits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use candle_multitask::{
    Array, Dtype, ErrorKind, Format, Header, Missing, MultiTaskReader, Npz, Registry, Split, Task,
    Vector,
};
use serde_json::{Value, json};

use crate::common::*;

/// A dataset with one pixel in each of these files. What is not npy or npz is never read.
fn with_files(names: &[&str]) -> Data {
    let data = Data::new();
    for name in names {
        if name.ends_with(".npy") || name.ends_with(".npz") {
            data.put(name, [1, 1], [1f32]);
        } else {
            data.write(name, "1");
        }
    }
    data
}

fn image(files: impl Into<Value>) -> Value {
    with(plain(1), json!({"files": files.into()}))
}

fn vector(files: impl Into<Value>) -> Value {
    json!({"kind": "vector", "files": files.into()})
}

fn table(files: &str) -> Value {
    with(vector(files), json!({"rows": true}))
}

fn ids_of(names: &[&str], task: Value) -> Vec<String> {
    let data = with_files(names);
    data.describe(json!({"tasks": {"x": task}})).ids()
}

/// The task `x` in the folder of that name, and the task `v`.
fn describe(data: &Data, v: Value) -> &Data {
    data.describe(json!({"tasks": {"x": plain(1), "v": v}}))
}

#[test]
fn folders_span_any_levels_and_a_named_folder_only_itself() {
    let files = ["x/1.npy", "a/x/2.npy", "a/b/x/3.npy", "ab/x/4.npy"];
    let ids = |pattern| ids_of(&files, image(pattern));
    assert_eq!(ids("{folders}/x/{id}.npy"), ["1", "a/2", "a/b/3", "ab/4"]);
    assert_eq!(ids("a/{folders}/x/{id}.npy"), ["2", "b/3"]);
    assert_eq!(ids("{folders}b/x/{id}.npy"), ["a/4"]);
    assert_eq!(ids("{folder=a}/x/{id}.npy"), ["a/2"]);
    assert_eq!(ids("{folder=a}b/x/{id}.npy"), ["a/4"]);
    assert_eq!(ids("{folder=a/b}/x/{id}.npy"), ["a/b/3"]);
}

#[test]
fn a_file_belongs_to_the_first_pattern_that_matches_it() -> TestResult {
    let data = Data::new();
    data.put("one/1_x.npy", [1, 1], [10f32]);
    data.put("one/2.npy", [1, 1], [20f32]);
    data.put("two/3.npz", [1, 1], [30f32]);
    let patterns = ["one/{id}_x.npy", "one/{id}.npy", "two/{id}", "none/{id}"];
    let task = Task::new(Npz::new("x", 1)).with_file_patterns(patterns);
    let reader = data.bare().task(task).build()?;
    assert_eq!(reader.ids().collect::<Vec<_>>(), ["1", "2", "3"]);
    assert_values(&all(&reader)["x"], &[10.0, 20.0, 30.0]);

    data.put("two/2.npy", [1, 1], [0f32]);
    data.describe(json!({"tasks": {"x": image(json!(patterns))}}));
    assert_says(&data.refusal(), &["one/2.npy", "two/2.npy", "the id \"2\""]);
    Ok(())
}

#[test]
fn files_and_rows_that_cannot_work_are_refused() {
    let data = with_files(&["x/a/1.npy", "a/k.txt", "a/l.txt", "b/m.txt"]);
    let cases = [
        (vector(json!([])), "empty list"),
        (vector(json!(["a/k.txt", "x/{id}"])), "and patterns without"),
        (vector("{folder}/{folders}/k.txt"), "once"),
        (vector("{id}/{folder=a}.txt"), "before {id}"),
        (vector("{folder=}/k.txt"), "name the folder"),
        (vector("a/{ID}.txt"), "put {id} in place"),
        (vector("a/*.txt"), "both for all samples"),
        (
            vector("{folder}/m.txt"),
            "start with \"b/\", and there are none",
        ),
        (table("x/{id}.npy"), "needs a shared file"),
        (
            json!({"kind": "vector", "rows": true}),
            "needs a shared file",
        ),
        (
            json!({"kind": "vector", "rows": true, "value": [1]}),
            "needs a shared",
        ),
    ];
    for (task, cause) in cases {
        assert_says(&describe(&data, task).refusal(), &["task \"v\"", cause]);
    }
}

#[test]
fn new_extensions_count_only_without_released_ones() {
    let mixed = ["x/1.npy", "x/1.tif", "x/2.tif", "x/notes.txt"];
    let new = ["x/1.tif", "x/2.H5", "x/3.txt", "x/multitask.json"];
    for task in [plain(1), image("x/{id}.*"), image("x/{id}")] {
        assert_eq!(ids_of(&mixed, task.clone()), ["1"]);
        assert_eq!(ids_of(&new, task), ["1", "2"]);
    }
    assert_eq!(ids_of(&mixed, image("x/{id}.tif")), ["1", "2"]);
    assert_eq!(ids_of(&new, image("x/{id}.txt")), ["3"]);
    assert_eq!(ids_of(&mixed, json!({"kind": "vector"})), ["1"]);
    assert_eq!(ids_of(&new, json!({"kind": "vector"})), ["1", "2", "3"]);
    // Only the files that the pattern matches have a say.
    let beside = ["x/1_a.npy", "x/2_b.tif"];
    assert_eq!(ids_of(&beside, image("x/{id}_b.*")), ["2"]);
    assert_eq!(ids_of(&["1.json"], vector("{id}.json")), ["1"]);
    assert_eq!(
        ids_of(&mixed, image(json!(["x/{id}.npy", "x/{id}"]))),
        ["1"]
    );
}

#[test]
fn new_extensions_leave_the_rules_of_dronescapes_alone() {
    let parts = ["x/part0/1.npy", "x/part1/2.npy", "x/part1/1.tif"];
    assert_eq!(ids_of(&parts, plain(1)), ["1", "2"]);
    assert_eq!(ids_of(&["x/png/1.png", "x/npz/1.h5"], plain(1)), ["png/1"]);
    assert_eq!(ids_of(&["x/a_extra.npz", "x/a.tif"], plain(1)), ["a_extra"]);
    assert_eq!(ids_of(&["x/1_extra.npz", "x/1.tif"], plain(1)), ["1"]);
}

#[test]
fn a_derived_task_takes_a_new_extension_only_by_name() {
    let data = with_files(&["hsv/1.tif", "hsv/2.tif"]);
    data.png("rgb/1.png", [1, 1, 3], &[255, 0, 0]);
    let hsv = json!({"kind": "hsv", "from": ["rgb"]});
    for task in [hsv.clone(), with(hsv.clone(), json!({"files": "hsv/{id}"}))] {
        data.describe(json!({"tasks": {"rgb": {"kind": "rgb"}, "hsv": task}}));
        assert_values(&data.batch()["hsv"], &[0.0, 1.0, 1.0]);
    }
    let named = with(hsv, json!({"files": "hsv/{id}.tif"}));
    data.describe(json!({"tasks": {"rgb": {"kind": "rgb"}, "hsv": named}, "missing": "fill_nan"}));
    assert_eq!(data.ids(), ["1", "2"]);
}

#[cfg(unix)]
#[test]
fn a_dangling_link_is_a_fault_only_if_its_extension_counts() -> TestResult {
    for task in [plain(1), image("x/{id}.*")] {
        let data = with_files(&["x/1.npy"]);
        std::os::unix::fs::symlink("gone", data.path("x/2.tif"))?;
        assert_eq!(data.describe(json!({"tasks": {"x": task}})).ids(), ["1"]);
        std::fs::rename(data.path("x/1.npy"), data.path("x/1.tif"))?;
        assert_says(&data.refusal(), &["2.tif", "leads nowhere"]);
    }
    Ok(())
}

#[test]
fn the_deepest_shared_file_wins_and_adds_no_ids() {
    let data = with_files(&["x/1.npy", "x/a/1.npy", "x/a/b/1.npy", "x/ab/1.npy"]);
    data.write("k.txt", "5 5");
    data.write("a/k.TXT", "6 6");
    data.write("a/b/k.txt", "7 7");
    data.write("unused/k.txt", "never read");
    describe(&data, vector("{folders}/k.txt"));
    assert_eq!(data.ids(), ["1", "a/1", "a/b/1", "ab/1"]);
    assert_values(&data.batch()["v"], &[5., 5., 6., 6., 7., 7., 5., 5.]);
    describe(&data, vector("a/k.txt"));
    assert_values(&data.batch()["v"], &[6.0; 8]);
    describe(&data, vector("{folder}/k.txt"));
    assert_says(&data.refusal(), &["\"v\" has no file for 1, ab/1"]);
}

/// Each byte is a row, and each decoding is counted.
struct Counted(Arc<AtomicUsize>);

impl Format for Counted {
    fn extensions(&self) -> &[&str] {
        &["counted"]
    }

    fn probe(&self, file: &[u8], _: Option<&str>) -> candle_multitask::Result<Header> {
        Ok(Header::new(Dtype::U8, [file.len(), 1]))
    }

    fn decode(&self, file: &[u8], _: Option<&str>) -> candle_multitask::Result<Array> {
        self.0.fetch_add(1, Ordering::SeqCst);
        Array::new(file.to_vec(), [file.len(), 1])
    }
}

#[test]
fn a_shared_file_is_parsed_once_by_many_threads() -> TestResult {
    let data = Data::counting(64);
    data.write("all.counted", [7; 64]);
    for rows in [false, true] {
        let count = Arc::new(AtomicUsize::new(0));
        let registry = Registry::new().format(Counted(count.clone()));
        let shared = Task::new(Vector::new("v")).with_files("all.counted");
        let builder = data.builder().registry(registry).threads(8).no_cache();
        let reader = builder.task(shared.with_rows(rows)).build()?;
        reader.statistics()?;
        assert!(flat(&all(&reader)["v"]).iter().all(|&value| value == 7.0));
        assert_eq!(count.load(Ordering::SeqCst), 1);
    }
    Ok(())
}

#[test]
fn statistics_follow_a_shared_file_and_its_rows() -> TestResult {
    let data = Data::counting(2);
    let mean = |task| -> TestResult<Value> {
        let statistics = describe(&data, task).open().statistics()?;
        Ok(json!(statistics.task("v")?.mean()))
    };
    data.write("k.txt", "1\n3\n8");
    assert_eq!(mean(vector("k.txt"))?, json!([4.0]));
    assert_eq!(mean(table("k.txt"))?, json!([2.0]));
    data.write("k.txt", "10\n30\n80");
    assert_eq!(mean(table("k.txt"))?, json!([20.0]));
    Ok(())
}

#[test]
fn a_sample_gets_the_row_of_its_last_number() {
    let data = with_files(&["x/s9/f_000_l.npy", "x/s9/f_002_l.npy"]);
    data.write("t.csv", "a,b\r\n1,2\r\n\r\n# skipped\r\n3,4\r\n5,6\r\n");
    data.write("t.json", "[[1, 2], [3, 4], [5, 6]]");
    data.put("t.npy", [3, 2], [1u8, 2, 3, 4, 5, 6]);
    for name in ["t.csv", "t.json", "t.npy"] {
        let batch = describe(&data, table(name)).batch();
        assert_eq!(batch["v"].dims(), [2, 2]);
        assert_values(&batch["v"], &[1.0, 2.0, 5.0, 6.0]);
    }
    data.put("times.npy", [3], [0.5, 1.5, 2.5]);
    assert_values(
        &describe(&data, table("times.npy")).batch()["v"],
        &[0.5, 2.5],
    );
}

#[test]
fn a_table_may_have_one_row_or_hold_images() {
    let data = Data::counting(1);
    data.write("t.txt", "4 5 6\n");
    assert_values(&describe(&data, table("t.txt")).batch()["v"], &[4., 5., 6.]);

    data.put("pose.npy", [7], [4.0, 5.0, 6.0, 0.0, 0.0, 0.0, 1.0]);
    describe(
        &data,
        json!({"kind": "pose", "files": "pose.npy", "rows": true}),
    );
    let matrix = [1, 0, 0, 4, 0, 1, 0, 5, 0, 0, 1, 6, 0, 0, 0, 1];
    assert_values(&data.batch()["v"], &matrix.map(f64::from));

    data.put("images.npy", [1, 2, 1, 2], [1u8, 2, 3, 4]);
    let keys = json!({"files": "images.npy", "rows": true, "layout": "chw", "view": "other"});
    describe(&data, with(plain(2), keys));
    assert_values(&data.batch()["v"], &[1.0, 3.0, 2.0, 4.0]);
}

#[test]
fn a_row_past_the_end_is_a_missing_task() -> TestResult {
    let data = with_files(&["x/1.npy", "x/2.npy", "x/99999999999999999999999.npy"]);
    data.write("t.txt", "10\n11\n");
    let error = describe(&data, table("t.txt")).refusal();
    assert_eq!(error.kind(), ErrorKind::Missing);
    assert_says(&error, &["\"v\" has no row for 2, 999"]);
    let open = |missing| data.builder().missing(missing).build();
    assert_eq!(open(Missing::Drop)?.ids().collect::<Vec<_>>(), ["1"]);
    assert_values(&all(&open(Missing::FillNan)?)["v"], &[11.0, NAN, NAN]);
    Ok(())
}

#[test]
fn rows_need_a_number_in_each_id() {
    let data = with_files(&["x/0.npy", "x/left.npy", "t.txt"]);
    let error = describe(&data, table("t.txt")).refusal();
    assert_says(&error, &["task \"v\"", "needs a number", "\"left\""]);
}

#[test]
fn a_damaged_table_fails_only_its_own_samples() -> TestResult {
    let data = with_files(&["x/a/0.npy", "x/b/0.npy", "a/t.txt"]);
    data.write("b/t.txt", "1 2\n3 oops");
    let reader = describe(&data, table("{folder}/t.txt")).open();
    assert_values(&reader.get(0)?["v"], &[1.0]);
    assert_says(&reader.get(1).unwrap_err(), &["b/t.txt", "line 2"]);
    Ok(())
}

/// Two scenes with a table, whose second lacks the task `y`.
fn packed_scenes() -> TestResult<(Data, Value)> {
    let data = with_files(&["a/x/0.npy", "a/x/1.npy", "b/x/1.npy", "y/a/0.npy"]);
    data.write("a/t.txt", "1 2\n3 4");
    data.write("b/t.txt", "5 6\n7 8");
    let x = image(json!(["{folder=a}/x/{id}.npy", "{folder=b}/x/{id}.npy"]));
    let manifest = json!({
        "tasks": {"x": x, "y": plain(1), "v": table("{folder}/t.txt"), "k": vector("a/t.txt")},
        "missing": "fill_zero",
        "splits": {"val": {"prefix": ["b/", "a/1"]}},
    });
    let reader = data.describe(manifest.clone()).open();
    reader.packer(data.beside("pack")).write()?;
    Ok((data, manifest))
}

#[test]
fn a_pack_of_shared_files_reads_the_same() -> TestResult {
    let (data, mut manifest) = packed_scenes()?;
    let pack = MultiTaskReader::builder(data.beside("pack")).manifest();
    let whole = pack.clone().no_cache().build()?;
    assert_values(&all(&whole)["v"], &[1.0, 2.0, 3.0, 4.0, 7.0, 8.0]);
    assert_eq!(contents(&all(&whole)), contents(&data.batch()));
    assert_eq!(whole.statistics()?, data.open().statistics()?);
    let val = pack.no_cache().split("val").build()?;
    assert_eq!(val.ids().collect::<Vec<_>>(), ["a/1", "b/1"]);

    manifest["tasks"] = json!({"y": plain(1), "v": manifest["tasks"]["v"]});
    manifest["splits"] = Value::Null;
    let only_y = data.describe(manifest).pack_as_described()?;
    assert_eq!(only_y.ids().collect::<Vec<_>>(), ["a/0"]);
    assert_values(&all(&only_y)["v"], &[1.0, 2.0]);
    Ok(())
}

#[test]
fn a_pack_refuses_other_files_or_rows() -> TestResult {
    let (data, manifest) = packed_scenes()?;
    let changes = [
        ("v", "rows", json!(false)),
        ("k", "rows", json!(true)),
        ("k", "files", json!("b/t.txt")),
        ("x", "files", json!("{folder=a}/x/{id}.npy")),
        ("y", "files", json!(["y/{id}", "z/{id}"])),
        ("y", "files", json!("y/{id}.tif")),
    ];
    for (task, key, value) in changes {
        let mut changed = manifest.clone();
        changed["tasks"][task][key] = value;
        let error = data.describe(changed).pack_as_described().unwrap_err();
        assert_says(&error, &[&format!("task {task:?}"), "was packed from"]);
    }
    Ok(())
}

/// What a list selects, which must be the same in the folder and in its pack.
fn listed(data: &Data, list: &str) -> Result<Vec<String>, String> {
    data.write("list.txt", list);
    std::fs::write(data.beside("pack/list.txt"), list).unwrap();
    let [in_folder, in_pack] = [data.root.clone(), data.beside("pack")].map(|root| {
        let builder = MultiTaskReader::builder(root).manifest().no_cache();
        let builder = builder.define_split("s", Split::file("list.txt"));
        match builder.split("s").build() {
            Ok(reader) => Ok(reader.ids().map(str::to_owned).collect()),
            Err(error) => Err(error.cause().to_owned()),
        }
    });
    assert_eq!(in_folder, in_pack);
    in_folder
}

#[test]
fn a_list_names_samples_as_people_write_them() -> TestResult {
    let data = Data::new();
    for id in ["a/1", "a/2", "a/1 2", "a/2.png", "b c"] {
        data.put(&format!("x/part0/{id}.npy"), [1, 1], [1f32]);
        data.put(&format!("labels/{id}_gt.npy"), [1, 1], [1f32]);
    }
    let reader = describe(&data, image("labels/{id}_gt.npy")).open();
    reader.packer(data.beside("pack")).write()?;
    let lines = [
        ("a/1", "a/1"),
        ("\u{feff}.\\a\\1.JPG\r\n", "a/1"),
        ("./x/part0/a/1.npy", "a/1"),
        ("C:\\My Data\\labels\\a\\1_gt.npy", "a/1"),
        ("/data/x/part0/a/1.npy /data/x/part0/a/2.npy", "a/1"),
        ("labels/a/1_gt.npy,old/labels/a/2_gt.npy", "a/1"),
        ("a/1\t7", "a/1"),
        ("a/1 , 7", "a/1"),
        ("a/1;7\n;\n,,", "a/1"),
        ("a/1 2", "a/1 2"),
        ("a/2.png", "a/2.png"),
        ("b c.png,7", "b c"),
        ("\"b c\",7", "b c"),
    ];
    for (line, id) in lines {
        assert_eq!(listed(&data, line)?, [id], "{line}");
    }
    for line in [
        "a/3",
        "a/1.doc",
        "oldlabels/a/1_gt.npy",
        "a/3.npy /x/part0/a/1.npy",
    ] {
        assert_says(&listed(&data, line).unwrap_err(), &["no task has", line]);
    }
    Ok(())
}

#[test]
fn a_split_may_have_several_prefixes() -> TestResult {
    let data = with_files(&["x/a/1.npy", "x/b/1.npy", "x/c/1.npy"]);
    let builder = data.bare().task(Npz::new("x", 1));
    let split = Split::prefixes(["c/", "a/", "a"]);
    let reader = builder.define_split("s", split).split("s").build()?;
    assert_eq!(reader.ids().collect::<Vec<_>>(), ["a/1", "c/1"]);
    Ok(())
}
