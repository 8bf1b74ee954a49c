//! The accumulators of metrics. Expected values are worked out by hand unless NumPy is named.

use candle_multitask::candle_core::{Device, Tensor};
use candle_multitask::evaluate::{Align, Average, Crop, MetricOptions, Metrics, Prediction};
use candle_multitask::{
    Batch, Classification, Depth, Derived, Disparity, Element, Error, ErrorKind, Flow, Geometry,
    Normals, Npz, Task, Values, Vector,
};
use serde_json::json;

use crate::common::*;

pub const DEPTH_METRICS: [&str; 8] = [
    "abs_rel", "sq_rel", "rmse", "rmse_log", "silog", "delta1", "delta2", "delta3",
];

fn empty(task: impl Into<Task>) -> Metrics {
    Metrics::new(&task.into(), &MetricOptions::new()).unwrap()
}

fn depth(options: MetricOptions) -> Metrics {
    Metrics::new(&Depth::new("depth").into(), &options).unwrap()
}

/// An image of one row.
fn row<T: Element, const N: usize>(elements: [T; N], channels: usize) -> Values {
    Values::new(elements.to_vec(), [1, N / channels, channels]).unwrap()
}

#[track_caller]
pub fn assert_figures(metrics: &Metrics, names: &[&str], expected: &[f64]) {
    let found: Vec<f64> = names
        .iter()
        .map(|name| metrics.get(name).unwrap())
        .collect();
    assert_near(&found, expected, 1e-6);
}

#[track_caller]
fn refusal(metrics: &mut Metrics, prediction: Values, truth: Values) -> Error {
    let before = metrics.to_json();
    let error = metrics.add("hard", &prediction, &truth).unwrap_err();
    assert_eq!(error.sample(), Some("hard"));
    assert_eq!(metrics.to_json(), before);
    error
}

#[test]
fn an_ignored_prediction_is_wrong_and_an_absent_class_is_left_out() -> TestResult {
    let mut metrics = empty(Classification::new("labels", 4));
    let truth = row([0u8, 0, 0, 0, 2, 255], 1);
    metrics.add("a", &row([0u8, 0, 3, 255, 2, 1], 1), &truth)?;
    let expected = json!({
        "iou": [0.5, null, 1.0, 0.0],
        "miou": 0.5,
        "pixel_accuracy": 0.6,
        "mean_class_accuracy": 0.75,
    });
    assert_eq!(metrics.to_json(), expected);
    Ok(())
}

#[test]
fn the_highest_score_is_the_label_and_255_can_be_a_class() -> TestResult {
    let mut metrics = empty(Classification::new("labels", 2));
    let scores = row([-1.0f32, -2.0, -3.0, 4.0, 0.0, 1.0], 2);
    metrics.add("a", &scores, &row([0u32, 1, 0], 1))?;
    assert_eq!(metrics.to_json()["iou"], json!([0.5, 0.5]));

    let mut many = empty(Classification::new("labels", 20_000));
    many.add("a", &row([255u32, 19_999], 1), &row([255u32, 7], 1))?;
    assert_figures(&many, &["miou", "pixel_accuracy"], &[1.0 / 3.0, 0.5]);
    Ok(())
}

#[test]
fn a_label_that_is_no_class_is_refused_with_its_place() {
    let metrics = &mut empty(Classification::new("labels", 3));
    let truth = || row([0u8, 1], 1);
    for (label, text) in [(3.0, "label 3 "), (-1.0, "label -1 "), (0.5, "label 0.5 ")] {
        let error = refusal(metrics, row([0.0, label], 1), truth());
        assert_eq!(error.kind(), ErrorKind::Label);
        assert_says(&error, &["predicted", text, "row 0, column 1"]);
    }
    let error = refusal(metrics, row([1.0, 0.0, 0.0, NAN, 1.0, 0.0], 3), truth());
    assert_says(&error, &["not finite", "column 1"]);
    assert_says(
        &refusal(metrics, truth(), row([0u8, 9], 1)),
        &["true label 9"],
    );
}

#[test]
fn stored_bytes_count_as_a_plain_loop_does() -> TestResult {
    let mut next = random(3);
    let mut runs = |labels: [u8; 4]| {
        let mut pixels = Vec::new();
        while pixels.len() < 41 * 53 {
            pixels.extend(vec![labels[next(4)]; [1, 2, 70][next(3)]]);
        }
        pixels[..41 * 53].to_vec()
    };
    let truth = runs([0, 1, 2, 9]);
    let predicted = runs([0, 1, 2, 255]);
    let data = Data::new();
    data.put("labels/a.npy", [41, 53], truth.clone());
    data.describe(json!({"tasks": {"labels": with(classes(3), json!({"ignore": 9}))}}));
    let reader = data.open();
    let mut metrics = empty(reader.task("labels")?.clone());
    let prediction =
        |pixels| Prediction::new("labels", "a", Values::new(pixels, [41, 53]).unwrap());
    metrics.add_prediction(&reader, &prediction(predicted.clone()))?;

    for class in 0..3 {
        let pairs = truth.iter().zip(&predicted).filter(|&(&g, _)| g != 9);
        let both = pairs.clone().filter(|&(&g, &p)| g == class && p == class);
        let either = pairs.filter(|&(&g, &p)| g == class || p == class);
        let iou = both.count() as f64 / either.count() as f64;
        assert_eq!(metrics.to_json()["iou"][usize::from(class)], iou);
    }
    metrics.reset();
    let error = metrics.add_prediction(&reader, &prediction(vec![3; 41 * 53]));
    assert_says(&error.unwrap_err(), &["\"a\"", "predicted label 3"]);
    Ok(())
}

/// The figures are from NumPy: `median`, `polyfit` and `clip`, and then the definitions.
#[test]
fn depth_is_limited_then_aligned_then_clamped() -> TestResult {
    let prediction = row([1.5, 2.5, -1.0, 9.0, 4.0, 7.0, NAN, NAN, NAN], 1);
    let truth = row([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 0.0, -1.0, NAN], 1);
    let ranged = || MetricOptions::new().range(1.0, 6.0);
    let cases = [
        (
            MetricOptions::new(),
            [
                0.561055556,
                1.6649445,
                2.466238735,
                3.292599781,
                310.129700327,
                0.166666667,
                0.666666667,
                0.666666667,
            ],
        ),
        (
            ranged(),
            [
                0.404166667,
                0.664583333,
                1.520690633,
                0.606410959,
                58.112471773,
                0.0,
                0.75,
                0.75,
            ],
        ),
        (
            ranged().align(Align::Median),
            [
                0.412820513,
                0.667209073,
                1.496544343,
                0.608670885,
                59.32291871,
                0.25,
                0.75,
                0.75,
            ],
        ),
        (
            ranged().align(Align::ScaleShift),
            [
                0.268409915,
                0.335809638,
                0.997881674,
                0.31098093,
                30.761860881,
                0.5,
                0.75,
                1.0,
            ],
        ),
    ];
    for (options, expected) in cases {
        let mut metrics = depth(options);
        metrics.add("a", &prediction, &truth)?;
        assert_figures(&metrics, &DEPTH_METRICS, &expected);
    }
    Ok(())
}

#[test]
fn a_constant_depth_aligns_to_the_mean_and_a_median_of_zero_is_refused() -> TestResult {
    let mut metrics = depth(MetricOptions::new().align(Align::ScaleShift));
    metrics.add("a", &row([0.1; 3], 1), &row([1.0, 1.0, 4.0], 1))?;
    assert_figures(&metrics, &["abs_rel"], &[2.5 / 3.0]);
    let metrics = &mut depth(MetricOptions::new().align(Align::Median));
    assert_says(&refusal(metrics, row([0.0], 1), row([1.0], 1)), &["median"]);
    Ok(())
}

#[test]
fn an_average_by_image_leaves_out_images_without_truth() -> TestResult {
    let pooled = MetricOptions::new().average(Average::Pixel);
    for (options, expected) in [(MetricOptions::new(), 0.5), (pooled, 0.25)] {
        let mut metrics = depth(options);
        metrics.add("none", &row([1.0], 1), &row([NAN], 1))?;
        assert_eq!(metrics.get("abs_rel"), None);
        metrics.add("small", &row([2.0], 1), &row([1.0], 1))?;
        metrics.add("large", &row([1.0; 3], 1), &row([1.0; 3], 1))?;
        assert_eq!(metrics.get("abs_rel"), Some(expected));
        assert_eq!(metrics.samples(), 3);
    }
    Ok(())
}

#[test]
fn crops_keep_exactly_their_rectangles() -> TestResult {
    let cases = [
        (Crop::Garg, [100, 200], 40..99, 7..192),
        (Crop::Eigen, [375, 1242], 124..342, 44..1197),
        (Crop::Nyu, [480, 640], 45..471, 41..601),
    ];
    for (crop, [height, width], rows, columns) in cases {
        // Anything outside would be refused, and the error in each corner inside must be counted.
        let mut prediction = vec![NAN; height * width];
        for row in rows.clone() {
            prediction[row * width..][columns.clone()].fill(1.0);
        }
        let pixels = (rows.len() * columns.len()) as f64;
        prediction[rows.start * width + columns.start] += pixels;
        prediction[(rows.end - 1) * width + columns.end - 1] += pixels;
        let prediction = Values::new(prediction, [height, width])?;
        let truth = Values::new(vec![1.0; height * width], [height, width])?;
        let mut metrics = depth(MetricOptions::new().crop(crop));
        metrics.add("a", &prediction, &truth)?;
        assert_eq!(metrics.get("abs_rel"), Some(2.0));
    }
    let metrics = &mut depth(MetricOptions::new().crop(Crop::Nyu));
    assert_says(
        &refusal(metrics, row([1.0], 1), row([1.0], 1)),
        &["480×640", "1×1"],
    );
    Ok(())
}

#[test]
fn normals_of_any_length_but_zero_are_scored_by_their_angle() -> TestResult {
    let angles = [5.0, 15.0, 25.004, 45.0, 100.0, 180.0, 0.0].map(f64::to_radians);
    let vectors = angles.map(|angle| [0.01 * angle.sin(), 0.0, 0.01 * angle.cos()]);
    let mut truth = [[0.0, 0.0, 1.0]; 7];
    truth[6] = [0.0; 3];
    let image = |pixels: [[f64; 3]; 7]| Values::new(pixels.concat(), [1, 7, 3]);
    let mut metrics = empty(Normals::new("normals"));
    metrics.add("a", &image(vectors)?, &image(truth)?)?;
    let rmse = (45_300.200_016f64 / 6.0).sqrt();
    assert_figures(
        &metrics,
        &["mean", "median", "rmse"],
        &[370.004 / 6.0, 35.0, rmse],
    );
    let within = ["within_11.25", "within_22.5", "within_30"];
    assert_figures(&metrics, &within, &[1.0 / 6.0, 2.0 / 6.0, 0.5]);
    let error = refusal(&mut metrics, row([0.0; 3], 3), row([0.0, 1.0, 0.0], 3));
    assert_says(&error, &["zero length"]);
    Ok(())
}

#[test]
fn an_outlier_is_off_by_over_three_pixels_and_over_five_percent() -> TestResult {
    let mut flow = empty(Flow::new("flow"));
    let prediction = row([104.0, 0.0, 13.0, 4.0, 3.0, 0.0, 0.0, 0.0], 2);
    flow.add(
        "a",
        &prediction,
        &row([100.0, 0.0, 10.0, 0.0, 0.0, 0.0, NAN, 0.0], 2),
    )?;
    assert_figures(&flow, &["epe", "fl_all"], &[4.0, 1.0 / 3.0]);
    let mut disparity = empty(Disparity::new("disparity"));
    disparity.add("a", &row([96.0, 4.0], 1), &row([100.0, 0.0], 1))?;
    assert_figures(&disparity, &["epe", "d1"], &[4.0, 0.5]);
    Ok(())
}

#[test]
fn other_images_get_the_mean_and_the_root_mean_square_of_all_channels() -> TestResult {
    let mut metrics = empty(Npz::new("x", 2));
    metrics.add(
        "a",
        &row([1.0, -7.0, 9.0, 9.0], 2),
        &row([0.0, 0.0, NAN, 0.0], 2),
    )?;
    assert_eq!(metrics.to_json(), json!({"mae": 4.0, "rmse": 5.0}));
    let truth = || row([0.0; 2], 2);
    let error = refusal(&mut metrics, row([0.0, f64::INFINITY], 2), truth());
    assert_says(&error, &["not finite", "row 0, column 0"]);
    assert_says(
        &refusal(&mut metrics, row([1e300; 2], 2), truth()),
        &["too large"],
    );
    assert_eq!(
        refusal(&mut metrics, row([0.0; 3], 3), truth()).kind(),
        ErrorKind::Shape
    );
    Ok(())
}

#[test]
fn the_geometry_chooses_the_metrics_whatever_the_name() {
    let image = Geometry::image();
    let flow = image.in_pixels(Some(0), Some(1)).signed(Some(0), Some(1));
    let cases = [
        (image.distance(), 1, "abs_rel"),
        (image.unit_length(), 3, "within_30"),
        (flow, 2, "fl_all"),
        (image.in_pixels(Some(0), None), 1, "d1"),
        (image, 1, "mae"),
    ];
    for (geometry, channels, metric) in cases {
        let task = Derived::new("depth", channels, ["x"], |inputs| Ok(inputs[0].clone()));
        let figures = empty(task.with_geometry(geometry)).to_json();
        assert_eq!(figures.get(metric), Some(&json!(null)));
    }
}

#[test]
fn a_vector_and_an_impossible_range_are_refused() {
    let error = Metrics::new(&Vector::new("speed").into(), &MetricOptions::new());
    assert_says(&error.unwrap_err(), &["speed", "not an image"]);
    for [low, high] in [[5.0, 1.0], [-1.0, 1.0], [NAN, 1.0]] {
        let options = MetricOptions::new().range(low, high);
        let error = Metrics::new(&Depth::new("depth").into(), &options);
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Config);
    }
}

#[test]
fn no_order_of_adding_or_merging_changes_a_bit() -> TestResult {
    // 2^53 + 1 is a tie, which only the smallest error breaks. `math.fsum` gives 2^53 + 2.
    let errors = [2f64.powi(53), 0.5, 0.25, 0.25, 1e-30];
    let data = Data::new();
    let mut next = random(1);
    for _ in 0..30 {
        let mut parts = vec![empty(Npz::new("x", 1)); 3];
        let mut left = errors.to_vec();
        while !left.is_empty() {
            let error = left.remove(next(left.len()));
            parts[next(3)].add("a", &row([error], 1), &row([0.0], 1))?;
        }
        let mut total = parts[0].clone();
        total.merge(&parts[1])?;
        parts[2].save(data.beside("part.json"))?;
        total.merge_file(data.beside("part.json"))?;
        assert_eq!(total.get("mae"), Some((2f64.powi(53) + 2.0) / 5.0));
    }
    Ok(())
}

#[test]
fn other_tasks_and_options_do_not_merge() {
    let mut metrics = depth(MetricOptions::new());
    let others = [
        (empty(Depth::new("lidar")), "lidar"),
        (empty(Disparity::new("depth")), "disparity"),
        (
            depth(MetricOptions::new().average(Average::Pixel)),
            "average",
        ),
        (depth(MetricOptions::new().crop(Crop::Garg)), "garg"),
        (depth(MetricOptions::new().range(0.0, 80.0)), "range"),
        (depth(MetricOptions::new().align(Align::Median)), "median"),
    ];
    for (other, word) in others {
        let error = metrics.merge(&other).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::State);
        assert_says(&error, &[word]);
    }
    let mut labels = empty(Classification::new("labels", ["road", "car"]));
    let swapped = empty(Classification::new("labels", ["car", "road"]));
    assert_says(&labels.merge(&swapped).unwrap_err(), &["class_names"]);
}

#[test]
fn a_damaged_or_newer_file_is_refused() -> TestResult {
    let saved = std::fs::read_to_string(fixture("v1/metrics/labels.json"))?;
    let data = Data::new();
    let cases = [
        ("\"version\":1", "\"version\":3", ErrorKind::Unsupported),
        ("\"metrics\"", "\"other\"", ErrorKind::Corrupt),
        ("[4,3,3,", "[4,3,", ErrorKind::Corrupt),
        ("[4,3,3,", "[18446744073709551615,3,3,", ErrorKind::Corrupt),
    ];
    for (from, to, kind) in cases {
        data.write("part.json", saved.replace(from, to));
        let mut labels = empty(Classification::new("labels", ["road", "car"]));
        let error = labels.merge_file(data.path("part.json")).unwrap_err();
        assert_eq!(error.kind(), kind);
        assert_says(&error, &["part.json"]);
    }
    Ok(())
}

#[test]
fn a_batch_is_scored_in_true_units_within_its_mask() -> TestResult {
    let data = Data::new();
    data.put("depth/a.npy", [1, 2], [2.0f32, 0.0]);
    data.put("depth/b.npy", [1, 2], [4.0f32, 8.0]);
    data.put("labels/a.npy", [1, 2], [0u8, 1]);
    data.put("labels/b.npy", [1, 2], [1u8, 9]);
    let depth = json!({"kind": "depth", "invalid": 0, "normalization": "min_max"});
    let labels = with(classes(2), json!({"ignore": 9}));
    let tasks = json!({"depth": depth, "labels": labels});
    data.describe(json!({"tasks": tasks, "transforms": [{"op": "permute"}]}));
    let reader = data.open();
    let batch = all(&reader);

    // Depths from 2 to 8 are delivered from 0 to 1, so these are 5, 2, 2 and 8.
    let output = Tensor::from_vec(vec![0.5f32, 0.0, 0.0, 1.0], (2, 1, 1, 2), &Device::Cpu)?;
    let mut metrics = empty(reader.task("depth")?.clone());
    metrics.add_batch(&batch, &output)?;
    assert_figures(&metrics, &["abs_rel"], &[(1.5 + 0.25) / 2.0]);
    let error = metrics.add_batch(&batch, &output.narrow(0, 0, 1)?);
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Shape);

    let scores = vec![1.0f32, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0];
    let mut metrics = empty(reader.task("labels")?.clone());
    metrics.add_batch(
        &batch,
        &Tensor::from_vec(scores, (2, 2, 1, 2), &Device::Cpu)?,
    )?;
    assert_figures(&metrics, &["miou", "pixel_accuracy"], &[0.5, 2.0 / 3.0]);
    Ok(())
}

#[test]
fn each_joined_dataset_is_scored_by_its_own_normalization() -> TestResult {
    let up_to = |highest: f32| {
        let data = Data::new();
        data.put("x/0.npy", [1, 2], [0.0, highest]);
        data.describe(json!({"tasks": {"x": plain(1)}, "normalization": "min_max"}));
        data
    };
    let small = up_to(1.0);
    let large = up_to(9.0);
    let reader = small.open();
    let batch = first_batch(
        reader
            .loader()
            .join(&large.open())
            .pool_statistics(false)
            .batch_size(2),
    )?;
    let mut metrics = empty(reader.task("x")?.clone());
    metrics.add_batch(&batch, &batch["x"].zeros_like()?)?;
    assert_figures(&metrics, &["mae"], &[(1.0 + 9.0) / 4.0]);

    let reader = large.open();
    let collated = Batch::collate(&[reader.get(0)?])?;
    let mut metrics = empty(reader.task("x")?.clone());
    metrics.add_batch(&collated, &collated["x"].zeros_like()?)?;
    assert_figures(&metrics, &["mae"], &[9.0 / 2.0]);
    Ok(())
}

#[test]
fn a_prediction_of_another_size_is_resized_by_the_rules_of_its_kind() -> TestResult {
    let mut flow = empty(Flow::new("flow"));
    flow.add("a", &row([2.0, 1.0], 2), &row([4.0, 1.0, 4.0, 1.0], 2))?;
    assert_figures(&flow, &["epe"], &[0.0]);
    let mut labels = empty(Classification::new("labels", 2));
    labels.add("a", &row([1u8, 255], 1), &row([1u8; 4], 1))?;
    assert_figures(&labels, &["pixel_accuracy"], &[0.5]);
    let mut normals = empty(Normals::new("normals"));
    normals.add(
        "a",
        &row([0.1, 0.0, 0.0], 3),
        &row([0.0, 0.0, 1.0, 1.0, 0.0, 0.0], 3),
    )?;
    assert_figures(&normals, &["mean"], &[45.0]);
    Ok(())
}

#[test]
fn scores_that_are_all_zero_are_no_class_at_any_size() -> TestResult {
    for scores in [row([0f32; 2], 2), row([0f32; 4], 2)] {
        let mut metrics = empty(Classification::new("y", 2));
        metrics.add("a", &scores, &row([0u8, 0], 1))?;
        assert_eq!(metrics.get("pixel_accuracy"), Some(0.0));
    }
    Ok(())
}
