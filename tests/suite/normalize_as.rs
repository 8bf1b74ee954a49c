//! Tasks that are normalized by the statistics of another.

use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::*;

/// In training, `a` has the mean 1, the std 1 and the range 0 to 2.
fn pair(keys_of_a: Value, keys_of_b: Value) -> Data {
    let data = Data::new();
    data.put("a/train.npy", [1, 2], [0f32, 2.]);
    data.put("b/train.npy", [1, 2], [2f32, 6.]);
    data.put("a/val.npy", [1, 2], [3f32, 5.]);
    data.put("b/val.npy", [1, 2], [4f32, 8.]);
    let b = with(plain(1), json!({"normalize_as": "a"}));
    data.describe(json!({
        "tasks": {"a": with(plain(1), keys_of_a), "b": with(b, keys_of_b)},
        "normalization": "standardization",
        "splits": {"train": {"ids": ["train"]}, "val": {"ids": ["val"]}},
    }));
    data
}

const STANDARDIZED_B: [f64; 4] = [1., 5., 3., 7.];

#[test]
fn both_tasks_are_scaled_alike_and_restored() -> TestResult {
    let data = pair(json!({}), json!({}));
    let reader = data.open();
    let batch = all(&reader);
    assert_values(&batch["a"], &[-1., 1., 2., 4.]);
    assert_values(&batch["b"], &STANDARDIZED_B);
    let task = reader.task("b")?;
    assert_eq!(task.statistics().unwrap().count(), [2]);
    assert_values(&task.restore(&batch["b"])?, &[2., 6., 4., 8.]);
    // What is reported of a task is still its own.
    assert_eq!(reader.statistics()?.task("b")?.mean(), [5.]);
    Ok(())
}

#[test]
fn the_method_is_the_other_tasks_unless_it_has_its_own() {
    let min_max = json!({"normalization": "min_max"});
    let halved = [1., 3., 2., 4.];
    assert_values(&pair(min_max.clone(), json!({})).batch()["b"], &halved);
    assert_values(&pair(json!({}), min_max).batch()["b"], &halved);
    let unnormalized = pair(json!({"normalization": "none"}), json!({}));
    assert_values(&unnormalized.batch()["b"], &[2., 6., 4., 8.]);
}

#[test]
fn the_other_task_need_not_be_delivered_even_for_a_saved_file() -> TestResult {
    for keys_of_a in [json!({}), json!({"deliver": false})] {
        let data = pair(keys_of_a, json!({}));
        let reader = data.open().with_tasks(["b"])?;
        assert_values(&all(&reader)["b"], &STANDARDIZED_B);

        let saved = reader.split("train")?.statistics()?;
        let given = data.builder().statistics(saved).build()?;
        assert_values(&all(&given)["b"], &STANDARDIZED_B);
    }
    Ok(())
}

#[test]
fn given_statistics_need_only_have_the_other_task() -> TestResult {
    let data = pair(json!({}), json!({}));
    let figures = TaskStatistics::from_mean_std([2.], [2.]);
    let given = |name| {
        let statistics = Statistics::from_iter([(name, figures.clone())]);
        data.builder().statistics(statistics).build()
    };
    assert_values(&all(&given("a")?)["b"], &[0., 2., 1., 3.]);
    let error = given("b")?.with_tasks(["b"])?.get(0).unwrap_err();
    assert_says(&error, &["\"a\"", "given statistics do not have it"]);

    let mut a = Task::new(Npz::new("a", 1));
    a.set_normalization(Normalization::Standardization, figures.clone())?;
    let b = Task::new(Npz::new("b", 1)).with_normalize_as("a");
    let from_code = data.bare().task(a).task(b).build()?;
    assert_values(&all(&from_code)["b"], &[0., 2., 1., 3.]);
    Ok(())
}

#[test]
fn a_pack_of_one_split_keeps_the_training_statistics_of_the_other_task() -> TestResult {
    for keys_of_a in [json!({}), json!({"deliver": false})] {
        let data = pair(keys_of_a, json!({}));
        let folder = data.beside("pack");
        data.open().split("val")?.packer(&folder).write()?;
        let pack = MultiTaskReader::builder(&folder).manifest().no_cache();
        assert_values(&all(&pack.build()?)["b"], &STANDARDIZED_B[2..]);
    }
    Ok(())
}

#[test]
fn a_task_whose_statistics_cannot_stand_in_is_refused_on_opening() {
    let as_task = |name| with(plain(1), json!({"normalize_as": name}));
    let labels_as_a = with(classes(1), json!({"normalize_as": "a"}));
    let log_depth = json!({"kind": "depth", "space": "log"});
    let cases = [
        (plain(1), as_task("c"), "unknown task \"c\""),
        (
            plain(1),
            as_task("b"),
            "\"b\" is itself normalized as \"b\"",
        ),
        (as_task("b"), as_task("a"), "is itself normalized as"),
        (plain(2), as_task("a"), "is 1 here, but 2 in \"a\""),
        (classes(1), as_task("a"), "labels"),
        (plain(1), labels_as_a, "labels"),
        (log_depth, as_task("a"), "another \"space\""),
    ];
    let data = pair(json!({}), json!({}));
    for (a, b, cause) in cases {
        data.describe(json!({"tasks": {"a": a, "b": b}}));
        let error = data.builder().build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_says(&error, &["multitask.json", "\"normalize_as\"", cause]);
        assert!(error.task().is_some() && error.help().is_some());
    }
}

#[test]
fn the_other_task_cannot_be_removed() {
    let data = pair(json!({}), json!({}));
    let mut reader = data.open();
    let error = reader.remove_task("a").unwrap_err();
    assert_says(&error, &["\"b\"", "\"normalize_as\""]);
    assert_values(&all(&reader)["b"], &STANDARDIZED_B);
}
