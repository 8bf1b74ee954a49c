//! The files of a dataset: which of them count, and that no output replaces one.

use std::fs;
use std::os::unix::fs::symlink;

use candle_multitask::*;
use serde_json::json;

use crate::command::run;
use crate::common::*;

#[test]
fn only_a_link_that_a_task_could_match_stops_the_listing() -> TestResult {
    let data = Data::new();
    data.put("scene/x/0.npy", [1, 1], [0u8]);
    let task = with(plain(1), json!({"files": "{folder}/x/{id}.npy"}));
    data.describe(json!({"tasks": {"x": task}}));
    for stray in [
        "README.md",
        "scene/latest",
        "scene/y/0.npy",
        "scene/x/0.txt",
    ] {
        symlink("nowhere", data.path(stray))?;
    }
    assert_eq!(data.ids(), ["scene/0"]);

    for lost in [
        "scene/x/1.npy",
        "scene/x/more",
        "scene/x/part.0001",
        "second/x",
    ] {
        symlink("nowhere", data.path(lost))?;
        assert_says(&data.refusal(), &[lost, "leads nowhere"]);
        fs::remove_file(data.path(lost))?;
    }
    Ok(())
}

#[test]
fn a_report_leaves_out_the_samples_that_are_dropped() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 2], [11f32, 13.]);
    data.put("y/0.npy", [1, 2], [0f32, 1.]);
    data.put("x/1.npy", [1, 2], [7777f32, 7777.]);
    data.describe(json!({"tasks": {"x": plain(1), "y": plain(1)}, "missing": "drop"}));
    data.builder().report(data.beside("report.html"))?;
    let page = fs::read_to_string(data.beside("report.html"))?;
    // The channel, its count, mean, std and minimum.
    assert_says(
        &page,
        &[
            "<td>0</td><td>2</td><td>12</td><td>1</td><td>11</td>",
            "dropped",
        ],
    );
    assert!(!page.contains(">7777<") && !page.contains("in 2 samples"));
    Ok(())
}

/// A dataset that reads every kind of file, one of them through a link.
fn with_every_input() -> TestResult<Data> {
    let data = Data::new();
    data.png("x/0.png", [1, 1, 1], &[3]);
    fs::copy(data.path("x/0.png"), data.beside("linked.png"))?;
    symlink(data.beside("linked.png"), data.path("x/1.png"))?;
    data.write("train.txt", "0\n");
    data.write("figures.json", r#"{"tasks": {}}"#);
    data.describe(json!({
        "tasks": {"x": plain(1)},
        "splits": {"train": {"ids": "train.txt"}},
        "statistics": "figures.json",
    }));
    fs::copy(data.path("multitask.json"), data.beside("other.json"))?;
    Ok(data)
}

#[test]
fn no_output_replaces_an_input() -> TestResult {
    let data = with_every_input()?;
    symlink(data.path("train.txt"), data.beside("alias.txt"))?;
    let manifest = data.beside("other.json");
    let inputs = [
        data.path("multitask.json"),
        data.path("x/../x/0.png"),
        data.beside("linked.png"),
        data.beside("alias.txt"),
        manifest.clone(),
    ];
    for subcommand in ["stats", "export", "plot", "report"] {
        for input in &inputs {
            let before = fs::read(input)?;
            let outcome = run(data.command(subcommand, &[&"--manifest", &manifest, &"-o", input]));
            assert_eq!(outcome.status, Some(1), "{subcommand} {}", input.display());
            assert_says(&outcome.stderr, &["would replace"]);
            assert_eq!(fs::read(input)?, before);
        }
    }

    data.open().packer(data.beside("pack")).write()?;
    let pack = MultiTaskReader::open(data.beside("pack"))?;
    for entry in fs::read_dir(data.beside("pack"))? {
        let path = entry?.path();
        assert_eq!(
            pack.check_output(&path).is_ok(),
            path.ends_with("statistics.json") || path.ends_with(".pack-lock")
        );
    }
    Ok(())
}

#[test]
fn earlier_outputs_and_the_named_statistics_can_be_refreshed() -> TestResult {
    let data = with_every_input()?;
    let status =
        |subcommand, name| run(data.command(subcommand, &[&"-o", &data.path(name)])).status;
    for _ in 0..2 {
        assert_eq!(status("plot", "sheet.png"), Some(0));
    }
    assert_eq!(status("plot", "figures.json"), Some(1));
    assert_eq!(status("stats", "figures.json"), Some(0));
    assert_eq!(
        Statistics::load(data.path("figures.json"))?
            .task("x")?
            .mean(),
        [3.]
    );
    Ok(())
}
