//! `multitask bench` on a manifest's own pipeline.

use serde_json::{Value, json};

use crate::command::{json_of, run, stdout_of};
use crate::common::*;

/// Two photos of 40×60 pixels, with these steps.
fn photos(transforms: Value) -> Data {
    let data = Data::new();
    for name in ["rgb/0.png", "rgb/1.png"] {
        data.png(name, [40, 60, 3], &[9; 40 * 60 * 3]);
    }
    data.describe(json!({"tasks": {"rgb": {"kind": "rgb"}}, "transforms": transforms}));
    data
}

fn bench_json(data: &Data) -> Value {
    json_of(data.command("bench", &[&"--json", &"--epochs", &"1"]))
}

fn keys(object: &Value) -> Vec<&String> {
    object.as_object().unwrap().keys().collect()
}

#[test]
fn bench_shows_each_task_and_stage() {
    let data = photos(json!([]));
    let result = bench_json(&data);
    assert_eq!(result["job"], "manifest");
    assert!(result["samples_per_s"].is_f64());
    let stages = &result["ms_per_sample"]["stages"];
    let rgb = &result["ms_per_sample"]["tasks"]["rgb"];
    assert_eq!(keys(stages), ["probe", "plan", "read", "write"]);
    assert_eq!(keys(rgb), ["probe", "read", "write"]);
    assert_eq!(rgb["read"], stages["read"]);

    let text = stdout_of(data.command("bench", &[]));
    assert_says(
        &text,
        &["samples/s", "rgb", "probe", "plan", "read", "write"],
    );
}

#[test]
fn a_fixed_job_prints_one_line() {
    let text = stdout_of(Data::counting(2).command("bench", &[&"--job", &"epoch"]));
    assert!(text.starts_with("epoch: ") && text.ends_with(" samples/s\n"));
    assert_eq!(text.lines().count(), 1);
}

#[test]
fn a_resized_pack_is_suggested_only_for_steps_that_shrink_to_one_size() {
    let data = photos(json!([
        {"op": "resize", "size": [20, 24]},
        {"op": "random_affine", "degrees": 10},
        {"op": "random_crop", "size": [8, 8]},
        {"op": "random_horizontal_flip"},
    ]));
    let expected = json!({"compress": false, "resize": [20, 24]});
    assert_eq!(bench_json(&data)["pack"], expected);
    assert_says(&stdout_of(data.command("bench", &[])), &["--resize 20,24"]);

    let crop = json!({"op": "random_crop", "size": [8, 8]});
    for transforms in [
        json!([crop]),
        json!([{"op": "resize", "size": [36, 54]}]),
        json!([{"op": "random_resize", "scale": [0.25, 0.6]}, crop]),
    ] {
        assert!(bench_json(&photos(transforms))["pack"]["resize"].is_null());
    }
}

#[test]
fn a_plain_pack_is_suggested_if_reading_takes_half_the_time_and_never_for_a_pack() {
    let mut data = photos(json!([]));
    let result = bench_json(&data);
    let cost = |stage: &str| result["ms_per_sample"]["stages"][stage].as_f64().unwrap();
    let is_mostly_reading = cost("probe") + cost("read") >= cost("plan") + cost("write");
    assert_eq!(result["pack"].is_object(), is_mostly_reading);
    assert!(!data.open().is_pack());

    let pack = data.beside("pack");
    stdout_of(data.command("pack", &[&"-o", &pack]));
    data.root = pack;
    assert!(data.open().is_pack());
    assert!(bench_json(&data)["pack"].is_null());
}

#[test]
fn samples_of_mixed_sizes_need_a_step_or_batches_of_one() {
    let data = photos(json!([]));
    data.png("rgb/2.png", [1, 2, 3], &[9; 6]);
    let outcome = run(data.command("bench", &[]));
    assert_eq!(outcome.status, Some(1));
    assert_says(
        &outcome.stderr,
        &["different sizes", "`resize`", "--batch-size 1"],
    );

    assert_says(
        &stdout_of(data.command("bench", &[&"--batch-size", &"1"])),
        &["samples/s"],
    );
    assert_eq!(
        run(data.command("bench", &[&"--batch-size", &"0"])).status,
        Some(2)
    );
}

#[test]
fn draft_is_suggested_only_where_it_would_shrink_a_jpeg() -> TestResult {
    for (file, size, draft, is_suggested) in [
        ("rgb/0.jpg", 20, false, true),
        ("rgb/0.jpg", 21, false, false),
        ("rgb/0.jpg", 20, true, false),
        ("rgb/0.png", 20, false, false),
    ] {
        let data = Data::new();
        image::RgbImage::new(40, 40).save(data.path(file))?;
        let steps = json!([{"op": "resize", "size": size, "draft": draft}]);
        data.describe(json!({"tasks": {"rgb": {"kind": "rgb"}}, "transforms": steps}));
        let result = bench_json(&data);
        assert_eq!(result["draft"], is_suggested, "{file} to {size}");
        assert!(result["processor_ms_per_sample"].is_f64());
    }
    Ok(())
}
