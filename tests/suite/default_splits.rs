//! Training data stays apart from validation data.

use candle_multitask::transform::{RandomFlip, Step};
use candle_multitask::{MultiTaskReader, Npz, Result, Split, Statistics};
use serde_json::{Value, json};

use crate::common::*;

/// The samples `a`, `b` and `c`, of two depths each.
fn depths() -> Data {
    let data = Data::new();
    for (id, depths) in [("a", [1f32, 3.]), ("b", [5., 7.]), ("c", [20., 60.])] {
        data.put(&format!("x/{id}.npy"), [1, 2], depths);
    }
    data
}

/// Describes splits by the letters of their samples, with min-max normalization.
fn split_up<'a>(data: &'a Data, splits: &[(&str, &str)], more: Value) -> &'a Data {
    let mut manifest = json!({"tasks": {"x": {"kind": "depth"}}, "normalization": "min_max"});
    for (name, letters) in splits {
        let ids: Vec<_> = letters.chars().collect();
        manifest["splits"][name] = json!({"ids": ids});
    }
    data.describe(with(manifest, more))
}

/// The lowest and the highest depth of the statistics that a split is normalized by.
fn range(data: &Data, split: &str) -> Result<[f64; 2]> {
    let reader = data.builder().split(split).build()?;
    let statistics = reader.task("x")?.statistics().unwrap();
    Ok([statistics.min()[0], statistics.max()[0]])
}

#[test]
fn the_name_of_a_split_tells_whether_it_stays_out_of_the_statistics() -> TestResult {
    let data = depths();
    for name in [
        "val",
        "Val2017",
        "testA",
        "minival",
        "city_TEST-hard",
        "myDev",
        "évalué_eval",
    ] {
        split_up(&data, &[("fit", "a"), (name, "c")], json!({}));
        assert_eq!(range(&data, "fit")?, [1., 7.], "{name}");
    }
    for name in ["interval", "latest", "devices", "VALUES"] {
        split_up(&data, &[("fit", "a"), (name, "c")], json!({}));
        assert_eq!(range(&data, "fit")?, [1., 60.], "{name}");
    }
    for name in ["training", "fold0_Train", "train_val"] {
        split_up(&data, &[(name, "b"), ("val", "a")], json!({}));
        assert_eq!(range(&data, "val")?, [5., 7.], "{name}");
    }
    Ok(())
}

#[test]
fn statistics_from_settles_which_split_gives_the_statistics() -> TestResult {
    let data = depths();
    let splits = [("train_day", "a"), ("train_night", "b")];
    let error = range(split_up(&data, &splits, json!({})), "train_day").unwrap_err();
    assert_says(&error, &["train_day", "train_night", "statistics_from"]);
    split_up(&data, &splits, json!({"statistics_from": "train_night"}));
    assert_eq!(range(&data, "train_day")?, [5., 7.]);
    split_up(&data, &splits, json!({"normalization": "none"}));
    assert_values(&all(&data.open().split("train_day")?)["x"], &[1., 3.]);

    split_up(&data, &splits, json!({"statistics_from": "night"}));
    assert_says(&data.refusal(), &["statistics_from", "night"]);
    split_up(&data, &[("val", "ab"), ("test", "c")], json!({}));
    assert_says(&data.refusal(), &["held-out", "statistics_from"]);
    Ok(())
}

const SPLITS: [(&str, &str); 2] = [("train", "ab"), ("val", "c")];

#[test]
fn saved_statistics_are_refused_in_other_units_and_spaces() -> TestResult {
    let data = depths();
    let statistics = split_up(&data, &SPLITS, json!({}))
        .open()
        .training_statistics()?;
    statistics.save(data.path("saved.json"))?;
    assert_eq!(
        Statistics::load(data.path("saved.json"))?.split(),
        Some("train")
    );
    let with_keys = |keys| {
        let tasks = json!({"x": with(json!({"kind": "depth"}), keys)});
        let more = json!({"statistics": "saved.json", "tasks": tasks});
        range(split_up(&data, &SPLITS, more), "val")
    };
    assert_eq!(with_keys(json!({"scale": 1, "invalid": 9}))?, [1., 7.]);
    for keys in [
        json!({"scale": 0.001}),
        json!({"offset": 1}),
        json!({"space": "log"}),
    ] {
        assert_says(
            &with_keys(keys).unwrap_err(),
            &["\"x\"", "units", "stats -o"],
        );
    }
    Ok(())
}

#[test]
fn saved_statistics_of_a_held_out_split_serve_only_if_they_are_asked_for() -> TestResult {
    let data = depths();
    let val = split_up(&data, &SPLITS, json!({})).open().split("val")?;
    val.statistics()?.save(data.path("saved.json"))?;
    let saved = json!({"statistics": "saved.json"});
    let error = range(split_up(&data, &SPLITS, saved.clone()), "train").unwrap_err();
    assert_says(&error, &["held-out split \"val\"", "statistics_from"]);
    split_up(
        &data,
        &SPLITS,
        with(saved, json!({"statistics_from": "val"})),
    );
    assert_eq!(range(&data, "train")?, [20., 60.]);
    Ok(())
}

#[test]
fn statistics_that_left_out_bad_files_do_not_serve_a_strict_reader() -> TestResult {
    let data = depths();
    data.write("x/b.npy", "damaged");
    let reader = split_up(&data, &[], json!({})).open();
    let batch = first_batch(reader.loader().skip_corrupt(true))?;
    assert_values(&batch["x"], &[0., 2. / 59.]);
    assert_says(&reader.get("a").unwrap_err(), &["b.npy"]);
    assert_says(&data.open().get("a").unwrap_err(), &["b.npy"]);
    Ok(())
}

#[test]
fn a_held_out_split_inherits_only_steps_that_are_not_random() -> TestResult {
    let data = depths();
    let val = |step: Value| {
        let more = json!({"normalization": "none", "transforms": [step]});
        split_up(&data, &SPLITS, more).open().split("val")
    };
    let flip = |prob: f64| json!({"op": "random_horizontal_flip", "prob": prob});
    assert_values(&val(flip(1.0))?.get(0)?["x"], &[60., 20.]);
    for step in [flip(0.5), json!({"op": "random_crop", "size": 1})] {
        let mut reader = val(step)?;
        assert_says(&reader.get(0).unwrap_err(), &["\"val\"", "\"transforms\""]);
        assert!(reader.loader().build().is_err());
        assert_eq!(reader.statistics()?.task("x")?.mean(), [40.]);
        assert!(reader.split("train")?.get(0).is_ok());
        reader.set_transforms([])?;
        assert_values(&reader.get(0)?["x"], &[20., 60.]);
    }
    Ok(())
}

#[test]
fn a_split_for_training_is_refused_while_it_shares_a_sample_with_a_held_out_one() -> TestResult {
    let data = depths();
    let unnormalized = json!({"normalization": "none"});
    for name in ["train", "training"] {
        split_up(&data, &[(name, "abc"), ("test", "c")], unnormalized.clone());
        let error = data.open().split(name)?.get(0).unwrap_err();
        assert_says(&error, &[name, "1 sample", "\"test\"", "rename"]);
        assert!(data.open().split("test")?.get(0).is_ok());
    }
    let splits = [("train", "a"), ("train_aug", "abc"), ("val", "c")];
    let reader = split_up(&data, &splits, unnormalized.clone()).open();
    assert_says(
        &reader.split("train_aug")?.get(0).unwrap_err(),
        &["\"val\""],
    );

    let splits = [
        ("train", "ab"),
        ("demo", "a"),
        ("trainval", "abc"),
        ("val", "c"),
    ];
    let reader = split_up(&data, &splits, unnormalized).open();
    assert!(reader.split("train")?.get(0).is_ok() && reader.split("trainval")?.get(0).is_ok());
    Ok(())
}

#[test]
fn a_step_in_code_never_drops_others_in_silence() -> TestResult {
    let data = depths();
    let flip = || Step::from(RandomFlip::horizontal().probability(1.0));
    let first = |reader: MultiTaskReader| flat(&reader.get(0).unwrap()["x"]);
    let more = json!({"normalization": "none", "transforms": [{"op": "pad", "size": 3}]});
    let builder = split_up(&data, &SPLITS, more).builder();
    let error = builder.clone().transform(flip()).build().unwrap_err();
    assert_says(
        &error,
        &["drop the steps of the manifest", ".transforms([])"],
    );
    assert_eq!(
        first(builder.transforms([]).transform(flip()).build()?),
        [3., 1.]
    );

    let own = Split::ids(["a"]).transforms([]);
    let builder = data.bare().task(Npz::new("x", 1)).define_split("own", own);
    let builder = builder.transform(flip());
    assert_eq!(first(builder.clone().build()?), [3., 1.]);
    assert_says(
        &builder.split("own").build().unwrap_err(),
        &["\"own\"", "would not run"],
    );
    Ok(())
}

#[test]
fn version_2_statistics_open_whole() -> TestResult {
    let statistics = Statistics::load(fixture("v2/statistics.json"))?;
    assert_eq!(statistics.split(), Some("train"));
    assert_near(statistics.task("depth")?.std(), &[2.49f64.sqrt()], 1e-12);
    assert_eq!(statistics.task("label")?.class_counts(), [3, 5, 2]);
    let written = std::fs::read(fixture("v2/statistics.json"))?;
    assert_eq!(
        statistics.to_json(),
        serde_json::from_slice::<Value>(&written)?
    );

    let dataset = MultiTaskReader::builder(fixture("v1/dataset")).manifest();
    let reader = dataset.no_cache().statistics(statistics).build()?;
    assert_eq!(reader.task("depth")?.statistics().unwrap().mean(), [3.1]);
    Ok(())
}

#[test]
fn a_pack_of_0_1_is_refused_statistics_that_may_have_seen_held_out_samples() -> TestResult {
    let data = Data::new();
    for file in std::fs::read_dir(fixture("v1/derived-pack"))? {
        let file = file?;
        std::fs::copy(file.path(), data.root.join(file.file_name()))?;
    }
    let mut manifest: Value = serde_json::from_slice(&std::fs::read(data.path("multitask.json"))?)?;
    manifest["splits"] = json!({"training": {"prefix": ""}});
    let error = data.describe(manifest.clone()).refusal();
    assert_says(&error, &["normalization.json", "held-out", "a copy"]);

    std::fs::copy(data.path("normalization.json"), data.path("kept.json"))?;
    let reader = data
        .describe(with(manifest, json!({"statistics": "kept.json"})))
        .open();
    assert_eq!(reader.task("plain")?.statistics().unwrap().mean(), [2.5]);
    Ok(())
}

#[cfg(feature = "cli")]
#[test]
fn statistics_of_a_held_out_split_do_not_replace_those_that_normalize() -> TestResult {
    let data = depths();
    let saved = data.path("saved.json");
    let save = |split: &str| {
        data.command("stats", &[&"--split", &split, &"-o", &saved])
            .output()
    };
    split_up(&data, &SPLITS, json!({}));
    assert!(save("train")?.status.success());
    split_up(&data, &SPLITS, json!({"statistics": "saved.json"}));
    assert!(save("train")?.status.success() && !save("val")?.status.success());
    assert_eq!(range(&data, "val")?, [1., 7.]);
    Ok(())
}
