//! Predictions are scored as they were meant, or refused. Expected figures are worked out by hand.

use std::fs;

use candle_core::{Device, Tensor};
use candle_multitask::evaluate::{
    Align, Average, Crop, Flips, MetricOptions, Metrics, OneChannel, Prediction, Scorer,
    SlidingWindows, Writer,
};
use candle_multitask::{
    Classification, Depth, Disparity, Element, Error, ErrorKind, Flow, MultiTaskReader, Normals,
    Rank, Rgb, Task, Values,
};
use serde_json::{Value, json};

use crate::command::stdout_of;
use crate::common::*;
use crate::metrics::assert_figures;

const NEVER: f32 = f32::NEG_INFINITY;
const COLORS: [[u8; 3]; 3] = [[200, 30, 30], [20, 20, 220], [90, 180, 10]];

/// One file of the task `x`, without a manifest.
fn bare<T: Element>(shape: &[usize], numbers: &[T]) -> Data {
    let data = Data::new();
    data.put("x/0.npy", shape.to_vec(), numbers.to_vec());
    data
}

fn described(data: Data, task: Value) -> Data {
    data.describe(json!({"tasks": {"x": task}}));
    data
}

/// A truth of one row of labels.
fn labelled(task: Value, labels: &[u8]) -> Data {
    described(bare(&[1, labels.len()], labels), task)
}

fn scorer(truth: &Data, predictions: &Data) -> Scorer {
    Scorer::new(&truth.open(), &predictions.root)
}

#[track_caller]
fn figure(truth: &Data, predictions: &Data, metric: &str) -> f64 {
    let scores = scorer(truth, predictions).score().unwrap().to_json();
    scores["tasks"]["x"][metric].as_f64().unwrap()
}

#[track_caller]
fn refusal(truth: &Data, predictions: &Data) -> Error {
    scorer(truth, predictions).score().unwrap_err()
}

fn metrics(task: impl Into<Task>, options: MetricOptions) -> Metrics {
    Metrics::new(&task.into(), &options).unwrap()
}

fn metrics_of(reader: &MultiTaskReader) -> Metrics {
    metrics(reader.task("x").unwrap().clone(), MetricOptions::new())
}

fn row<T: Element>(numbers: &[T], channels: usize) -> Values {
    Values::new(numbers.to_vec(), [1, numbers.len() / channels, channels]).unwrap()
}

/// A model's output for some samples of one row each.
fn output(numbers: &[f32], samples: usize, channels: usize) -> Tensor {
    let shape = (samples, 1, numbers.len() / channels / samples, channels);
    Tensor::from_slice(numbers, shape, &Device::Cpu).unwrap()
}

fn paletted(palette: &[[u8; 3]], indices: &[u8]) -> Data {
    let data = Data::new();
    let file = fs::File::create(data.path("x/0.png")).unwrap();
    let mut encoder = png::Encoder::new(file, indices.len() as u32, 1);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette.concat());
    let mut writer = encoder.write_header().unwrap();
    writer.write_image_data(indices).unwrap();
    data
}

#[test]
fn a_task_is_scored_on_the_samples_that_are_dropped_for_lack_of_another() {
    let truth = bare(&[1, 1], &[1f32]);
    truth.put("x/1.npy", [1, 1], [1f32]);
    truth.put("y/0.npy", [1, 1], [1f32]);
    truth.describe(json!({"tasks": {"x": plain(1), "y": plain(1)}, "missing": "drop"}));
    let predictions = bare(&[1, 1], &[1f32]);
    assert_says(&refusal(&truth, &predictions), &["\"1\"", "fill_none"]);
    predictions.put("x/1.npy", [1, 1], [7f32]);
    assert_eq!(figure(&truth, &predictions, "mae"), 3.0);
}

#[test]
fn integers_of_an_unknown_unit_are_refused() {
    let millimetres = json!({"kind": "depth", "scale": 0.001});
    let truth = described(bare(&[1, 2], &[1000u16, 2000]), millimetres.clone());
    let copy = bare(&[1, 2], &[1000u16, 2000]);
    assert_says(&refusal(&truth, &copy), &["0.npy", "\"x\"", "scale"]);
    assert_eq!(figure(&truth, &described(copy, millimetres), "rmse"), 0.0);

    let picture = Data::new();
    picture.png("x/0.png", [1, 2, 1], &[0, 255]);
    let fractions = described(bare(&[1, 2], &[0f32, 1.0]), plain(1));
    assert_says(&refusal(&fractions, &picture), &["unit"]);
    let bytes = described(bare(&[1, 2], &[0u8, 251]), plain(1));
    assert_eq!(figure(&bytes, &picture, "mae"), 2.0);
}

#[test]
fn a_mask_of_0_and_255_is_refused_until_it_is_described() {
    let truth = labelled(classes(2), &[0, 1, 1, 0]);
    let mask = || bare(&[1, 4], &[0u8, 255, 255, 0]);
    assert_says(&refusal(&truth, &mask()), &["0.npy", "255", "threshold"]);
    for (keys, accuracy) in [
        (json!({"threshold": 128}), 1.0),
        (json!({"ignore": 255}), 0.5),
    ] {
        let predictions = described(mask(), with(classes(2), keys));
        assert_eq!(figure(&truth, &predictions, "pixel_accuracy"), accuracy);
    }
    let mut metrics = metrics_of(&truth.open());
    let added = metrics.add("0", &row(&[0i64, 255], 1), &row(&[0u8, 1], 1));
    assert_says(&added.unwrap_err(), &["255"]);

    let indices = bare(&[1, 4], &[0u8, 255, 1, 0]);
    assert_eq!(figure(&truth, &indices, "pixel_accuracy"), 0.75);
    let with_void = labelled(with(classes(2), json!({"ignore": 255})), &[0, 255, 255, 0]);
    assert_eq!(figure(&with_void, &mask(), "pixel_accuracy"), 1.0);
}

#[test]
fn a_palette_of_the_truths_colours_in_another_order_is_refused() {
    let listed = labelled(with(classes(3), json!({"colors": COLORS})), &[0, 1, 2]);
    let painted = described(paletted(&COLORS, &[0, 1, 2]), classes(3));
    let [red, blue, green] = COLORS;
    for truth in [listed, painted] {
        let reordered = paletted(&[green, red, blue], &[1, 2, 0]);
        assert_says(&refusal(&truth, &reordered), &["0.png", "palette"]);
        for palette in [COLORS, [blue, [1, 2, 3], [4, 5, 6]]] {
            assert_eq!(figure(&truth, &paletted(&palette, &[0, 1, 2]), "miou"), 1.0);
        }
    }
}

#[test]
fn colours_are_not_taken_for_the_scores_of_three_classes() {
    let keys = with(classes(3), json!({"colors": COLORS}));
    let truth = labelled(keys.clone(), &[0, 1, 2]);
    let bytes = COLORS.concat();
    let in_units = |unit: f32| {
        bytes
            .iter()
            .map(|&it| f32::from(it) / unit)
            .collect::<Vec<_>>()
    };
    let shape = [1, 3, 3];
    for picture in [
        bare(&shape, &bytes),
        bare(&shape, &in_units(1.0)),
        bare(&shape, &in_units(255.0)),
        bare(&shape, &[0u8, 0, 0, 1, 1, 1, 2, 2, 2]),
    ] {
        assert_says(&refusal(&truth, &picture), &["colours"]);
    }
    assert_eq!(
        figure(&truth, &described(bare(&shape, &bytes), keys), "miou"),
        1.0
    );

    let primaries = json!({"colors": [[0, 0, 255], [255, 0, 0], [0, 255, 0]]});
    let truth = labelled(with(classes(3), primaries), &[0, 1, 2]);
    let one_hot = [1u8, 0, 0, 0, 1, 0, 0, 0, 1];
    for scores in [
        bare(&shape, &one_hot),
        bare(&shape, &one_hot.map(f32::from)),
    ] {
        assert_eq!(figure(&truth, &scores, "miou"), 1.0);
    }
}

#[test]
fn a_transposed_prediction_is_refused_at_any_scale() {
    let truth = described(bare(&[4, 6], &[2f32; 24]), json!({"kind": "depth"}));
    let constant = |height, width| bare(&[height, width], &vec![3f32; height * width]);
    for (height, width) in [(6, 4), (3, 2)] {
        assert_says(&refusal(&truth, &constant(height, width)), &["transposed"]);
    }
    for (height, width) in [(2, 3), (5, 5), (9, 8)] {
        assert_eq!(figure(&truth, &constant(height, width), "abs_rel"), 0.5);
    }
}

#[test]
fn labels_that_a_crop_did_not_cover_are_refused() -> TestResult {
    let truth = Data::new();
    let inner = |pixel: usize| (1..3).contains(&(pixel / 4)) && (1..3).contains(&(pixel % 4));
    truth.put("x/0.npy", [4, 4], [1u8; 16]);
    truth.put(
        "x/1.npy",
        [4, 4],
        (0..16).map(|it| if inner(it) { 1u8 } else { 9 }),
    );
    truth.describe(json!({
        "tasks": {"x": with(classes(2), json!({"ignore": 9}))},
        "transforms": [{"op": "center_crop", "size": 2}],
    }));
    let reader = truth.open();
    let batch = all(&reader);
    let restored = reader.restore("x", &batch, &batch["x"])?;
    let mut metrics = metrics_of(&reader);
    let error = metrics.add_prediction(&reader, &restored[0]).unwrap_err();
    assert_says(&error, &["12 pixels", "crop"]);
    metrics.add_prediction(&reader, &restored[1])?;
    assert_eq!(metrics.get("pixel_accuracy"), Some(1.0));

    let out = Data::new();
    let writer = Writer::new(&reader, &out.root)?;
    for prediction in &restored {
        writer.write(prediction)?;
    }
    writer.finish()?;
    assert_says(&refusal(&truth, &out), &["0.png", "crop"]);
    let covered = scorer(&truth, &out).ids(["1"]).score()?;
    assert_eq!(covered.to_json()["tasks"]["x"]["pixel_accuracy"], 1.0);
    Ok(())
}

#[test]
fn a_sample_of_a_join_goes_only_with_its_own_dataset() -> TestResult {
    let datasets = [1f32, 10.0].map(|number| described(bare(&[1, 1], &[number]), plain(1)));
    let [near, far] = datasets.each_ref().map(Data::open);
    let batch = first_batch(near.loader().join(&far).batch_size(2))?;
    let restored = near.restore("x", &batch, &batch["x"])?;
    let mut metrics = metrics_of(&near);
    for prediction in &restored {
        let other = datasets[1 - prediction.dataset()].open();
        let error = metrics.add_prediction(&other, prediction).unwrap_err();
        assert_says(&error, &["join"]);
        let writer = Writer::new(&other, datasets[0].beside("out"))?;
        assert_says(&writer.write(prediction).unwrap_err(), &["join"]);
        metrics.add_prediction(&datasets[prediction.dataset()].open(), prediction)?;
    }
    assert_eq!((metrics.samples(), metrics.get("mae")), (2, Some(0.0)));

    // Without a join, a copy of the data may stand in for the truth's own dataset.
    let alone = far.restore("x", &all(&far), &all(&far)["x"])?;
    metrics.reset();
    metrics.add_prediction(&near, &alone[0])?;
    assert_eq!(metrics.get("mae"), Some(9.0));
    Ok(())
}

#[test]
fn a_file_of_one_channel_holds_the_probabilities_of_class_1() {
    let truth = labelled(classes(2), &[0, 0, 1, 1]);
    let chances = [0f32, 0.5, 0.51, 0.2];
    for predictions in [
        bare(&[1, 4], &chances),
        described(bare(&[1, 4, 1], &chances), classes(2)),
        described(
            bare(&[1, 4], &[0u8, 50, 51, 20]),
            with(plain(1), json!({"scale": 0.0099})),
        ),
    ] {
        assert_eq!(figure(&truth, &predictions, "pixel_accuracy"), 0.75);
    }
    // The second pixel is 0.75 × 0.4 + 0.25 × 0.9.
    let coarse = bare(&[1, 2], &[0.4f32, 0.9]);
    assert_eq!(figure(&truth, &coarse, "pixel_accuracy"), 0.75);
    let logits = bare(&[1, 4], &[0.5f32, 0.0, 1.5, 0.2]);
    assert_says(
        &refusal(&truth, &logits),
        &["0.npy", "probabilities", "1.5"],
    );
    let three = labelled(classes(3), &[0, 0, 1, 1]);
    assert_eq!(
        refusal(&three, &bare(&[1, 4], &chances)).kind(),
        ErrorKind::Label
    );
}

#[test]
fn an_output_of_one_channel_holds_logits_unless_it_could_be_probabilities() -> TestResult {
    let truth = labelled(classes(2), &[0, 1, 1]);
    truth.put("x/1.npy", [1, 3], [0u8, 0, 1]);
    let reader = truth.open();
    let batch = all(&reader);
    let labels = |restored: Vec<Prediction>| -> Vec<u32> {
        let each = restored.iter().map(|it| it.values().to_labels().unwrap());
        each.flatten().collect()
    };
    let accuracy = |output: &Tensor, options| {
        let mut metrics = metrics(Classification::new("x", 2), options);
        metrics.add_batch(&batch, output)?;
        Ok::<_, Error>(metrics.get("pixel_accuracy"))
    };
    // The second sample shows what the first one holds.
    let logits = output(&[0.0, 0.2, 0.7, NEVER, -0.2, 4.0], 2, 1);
    let bits = output(&[0.0, 1.0, 1.0, 0.0, 0.0, 1.0], 2, 1);
    for output in [logits, bits] {
        assert_eq!(
            labels(reader.restore("x", &batch, &output)?),
            [0, 1, 1, 0, 0, 1]
        );
        assert_eq!(accuracy(&output, MetricOptions::new())?, Some(1.0));
    }

    let unclear = output(&[0.2, 0.7, 0.9, 0.1, 0.4, 1.0], 2, 1);
    assert_says(
        &reader.restore("x", &batch, &unclear).unwrap_err(),
        &["one_channel"],
    );
    assert_says(
        &accuracy(&unclear, MetricOptions::new()).unwrap_err(),
        &["one_channel"],
    );
    for (meaning, expected, right) in [
        (OneChannel::Probabilities, [0, 1, 1, 0, 0, 1], 1.0),
        (OneChannel::Logits, [1; 6], 0.5),
    ] {
        assert_eq!(
            labels(reader.restore_as("x", &batch, &unclear, meaning)?),
            expected
        );
        let options = MetricOptions::new().one_channel(meaning);
        assert_eq!(accuracy(&unclear, options)?, Some(right));
    }
    Ok(())
}

#[test]
fn windows_average_one_channel_for_two_classes() -> TestResult {
    let (input, head) = (
        Depth::new("depth").into(),
        Classification::new("x", 2).into(),
    );
    let image = output(&[1.0, -2.0, 3.0, 4.0], 1, 1);
    let windows = SlidingWindows::new(&[&input], &[&head], [1, 3]);
    let heads = windows.run(&[image], |inputs| Ok(inputs.to_vec()))?;
    assert_values(&heads[0], &[1.0, -2.0, 3.0, 4.0]);
    Ok(())
}

#[test]
fn a_score_of_minus_infinity_rules_its_class_out_everywhere() -> TestResult {
    let truth = labelled(classes(2), &[0, 1, 1, 1]);
    let reader = truth.open();
    let batch = all(&reader);
    let scores = [-1.0, NEVER, NEVER, 0.0, -3.0, -2.0, -9.0, NEVER];
    let restored = reader.restore("x", &batch, &output(&scores, 1, 2))?;
    assert_eq!(restored[0].values().to_labels()?, [0, 1, 1, 0]);
    let mut metrics = metrics_of(&reader);
    metrics.add_batch(&batch, &output(&scores, 1, 2))?;
    metrics.add("0", &row(&scores, 2), &row(&[0u8, 1, 1, 1], 1))?;
    assert_eq!(metrics.get("pixel_accuracy"), Some(0.75));
    let out = Data::new();
    let writer = Writer::new(&reader, &out.root)?;
    writer.write(&Prediction::new("x", "0", row(&scores, 2)))?;
    writer.finish()?;
    for predictions in [out, bare(&[1, 4, 2], &scores)] {
        assert_eq!(figure(&truth, &predictions, "pixel_accuracy"), 0.75);
    }

    // With all classes ruled out there is no prediction, as with NaN.
    for nothing in [NEVER, f32::NAN] {
        let output = output(&[nothing; 8], 1, 2);
        assert_says(
            &metrics.add_batch(&batch, &output).unwrap_err(),
            &["not finite"],
        );
        let restored = reader.restore("x", &batch, &output)?;
        assert_says(
            &metrics.add_prediction(&reader, &restored[0]).unwrap_err(),
            &["NaN"],
        );
    }
    Ok(())
}

fn constant(id: usize, number: f32) -> Prediction {
    Prediction::new("x", id.to_string(), row(&[number], 1))
}

#[test]
fn no_frame_counts_twice() -> TestResult {
    let data = Data::counting(2);
    let reader = data.open();
    let mut metrics = metrics_of(&reader);
    metrics.add_prediction(&reader, &constant(0, 4.0))?;
    let error = metrics.add_prediction(&data.open(), &constant(0, 8.0));
    assert_says(&error.unwrap_err(), &["\"0\"", "twice", "reset"]);

    let mut rank = metrics_of(&reader);
    rank.add_prediction(&reader, &constant(1, 3.0))?;
    rank.save(data.beside("rank.json"))?;
    metrics.merge_file(data.beside("rank.json"))?;
    assert_says(
        &metrics.merge(&rank).unwrap_err(),
        &["\"1\"", "evaluation_rank"],
    );
    assert_eq!((metrics.samples(), metrics.get("mae")), (2, Some(3.0)));

    metrics.reset();
    metrics.add_prediction(&reader, &constant(0, 8.0))?;
    assert_eq!((metrics.samples(), metrics.get("mae")), (1, Some(8.0)));
    Ok(())
}

#[test]
fn samples_that_only_fill_a_ranks_batch_are_left_out() -> TestResult {
    let data = Data::counting(3);
    let reader = data.open();
    let mut metrics = metrics_of(&reader);
    let mut ids = Vec::new();
    for index in 0..2 {
        for batch in reader.loader().rank(Rank::new(index, 2)?).build()?.epoch(0) {
            let batch = batch?;
            metrics.add_batch(&batch, &batch["x"].zeros_like()?)?;
            let restored = reader.restore("x", &batch, &batch["x"])?;
            ids.extend(restored.iter().map(|it| it.id().to_owned()));
        }
    }
    ids.sort();
    assert_eq!(ids, ["0", "1", "2"]);
    assert_eq!((metrics.samples(), metrics.get("mae")), (3, Some(1.0)));
    Ok(())
}

#[test]
fn a_folder_is_refused_until_all_that_an_unfinished_writer_left_is_replaced() -> TestResult {
    let truth = Data::counting(3);
    let out = Data::new();
    let begin = || Writer::new(&truth.open(), &out.root).unwrap();
    let write = |writer: Writer, ids: &[usize], error: f32| {
        for &id in ids {
            writer.write(&constant(id, id as f32 + error)).unwrap();
        }
        writer
    };
    let assert_refused = || assert_says(&refusal(&truth, &out), &["finish"]);
    write(begin(), &[0, 1, 2], 1.0).finish()?;

    // One rank of the next model finishes, and the other dies before its first file.
    let (dead, other) = (begin(), begin());
    write(other, &[0], 2.0).finish()?;
    drop(dead);
    assert_refused();
    write(begin(), &[1], 3.0).finish()?;
    assert_refused();

    // A whole run may have any number of ranks.
    let (first, second) = (begin(), begin());
    write(first, &[0, 1], 4.0).finish()?;
    assert_refused();
    write(second, &[2], 4.0).finish()?;
    assert_eq!(figure(&truth, &out, "mae"), 4.0);
    assert_eq!(fs::read_dir(out.path(".predictions"))?.count(), 1);

    // A writer that was taken for dead may go on.
    let slow = begin();
    write(begin(), &[0, 1, 2], 5.0).finish()?;
    let slow = write(slow, &[0], 6.0);
    assert_refused();
    write(slow, &[1, 2], 6.0).finish()?;
    assert_eq!(figure(&truth, &out, "mae"), 6.0);

    // The files of another split need not be written again.
    drop(write(begin(), &[0], 7.0));
    write(begin(), &[0, 1], 8.0).finish()?;
    let split = scorer(&truth, &out).ids(["0", "1"]).score()?;
    assert_eq!(split.to_json()["tasks"]["x"]["mae"], 8.0);
    Ok(())
}

#[test]
fn inverse_depth_is_fitted_as_inverse_depth() -> TestResult {
    let aligned = |align| metrics(Depth::new("x"), MetricOptions::new().align(align));
    let truth = row(&[1.0, 2.0, 4.0], 1);
    let inverse = row(&[11.0, 7.0, 5.0], 1);
    let mut fitted = aligned(Align::InverseScaleShift);
    fitted.add("a", &inverse, &truth)?;
    assert_figures(&fitted, &["abs_rel"], &[0.0]);
    let error = aligned(Align::ScaleShift).add("a", &inverse, &truth);
    assert_says(&error.unwrap_err(), &["negative", "inverse_scale_shift"]);
    assert_says(
        &fitted.add("a", &truth, &truth).unwrap_err(),
        &["by scale_shift"],
    );

    // The line through (0, 0.1), (1, 0.1) and (2, 1) gives −0.05, 0.4 and 0.85.
    let options = MetricOptions::new().align(Align::InverseScaleShift);
    for (options, farthest) in [(options.clone(), 1000.0), (options.range(0.0, 80.0), 80.0)] {
        let mut fitted = metrics(Depth::new("x"), options);
        fitted.add("a", &row(&[0.0, 1.0, 2.0], 1), &row(&[10.0, 10.0, 1.0], 1))?;
        let errors = (farthest - 10.0) / 10.0 + 0.75 + (1.0 / 0.85 - 1.0);
        assert_figures(&fitted, &["abs_rel"], &[errors / 3.0]);
    }
    Ok(())
}

#[test]
fn shifted_labels_and_a_wrong_scale_are_warned_of_but_poor_predictions_are_not() -> TestResult {
    let warnings = |truth: &Data, predictions: Data| {
        crate::scoring_mistakes::warnings(&scorer(truth, &predictions))
    };
    let truth = labelled(classes(5), &[1, 2, 3, 3]);
    assert_says(
        &warnings(&truth, bare(&[1, 4], &[0u8, 1, 2, 3])),
        &["75.0% are one below"],
    );
    assert_says(
        &warnings(&truth, bare(&[1, 4], &[2i64, 3, 4, 4])),
        &["one above"],
    );
    assert_eq!(warnings(&truth, bare(&[1, 4], &[1u8, 3, 0, 3])), "");

    let truth = described(
        bare(&[1, 3], &[8f32, 16., 40.]),
        json!({"kind": "disparity"}),
    );
    assert_says(
        &warnings(&truth, bare(&[1, 3], &[2f32, 4., 10.])),
        &["4.000 times"],
    );
    assert_eq!(warnings(&truth, bare(&[1, 3], &[20f32, 9., 31.])), "");
    assert_eq!(warnings(&truth, bare(&[1, 3], &[8.4f32, 16.8, 42.])), "");

    let truth = described(bare(&[1, 1, 2], &[3f32, 4.]), json!({"kind": "flow"}));
    let backwards = bare(&[1, 1, 2], &[-3f32, -4.]);
    let by_image = MetricOptions::new().average(Average::Image);
    let scores = scorer(&truth, &backwards).options(by_image).score()?;
    assert_says(&scores.warnings().concat(), &["-1.000 times"]);
    Ok(())
}

#[test]
fn the_figures_of_papers_follow_their_definitions() -> TestResult {
    let mut depth = metrics(Depth::new("x"), MetricOptions::new());
    depth.add("a", &row(&[100.0, 0.2], 1), &row(&[1.0, 2.0], 1))?;
    assert_figures(&depth, &["log10"], &[1.5]);

    let normal = |degrees: f64| [degrees.to_radians().sin(), 0.0, degrees.to_radians().cos()];
    let mut normals = metrics(Normals::new("x"), MetricOptions::new());
    let predicted = [4.999, 5.001, 7.499, 7.501].map(normal).concat();
    normals.add("a", &row(&predicted, 3), &row(&normal(0.0).repeat(4), 3))?;
    assert_figures(
        &normals,
        &["within_5", "within_7.5", "within_11.25"],
        &[0.25, 0.75, 1.0],
    );

    let mut labels = metrics(Classification::new("x", 4), MetricOptions::new());
    labels.add(
        "a",
        &row(&[0u8, 0, 0, 2, 1], 1),
        &row(&[0u8, 0, 0, 0, 1], 1),
    )?;
    assert_figures(&labels, &["mean_class_accuracy"], &[0.875]);

    let bad = ["bad1", "bad2", "bad3", "bad5"];
    let mut flow = metrics(Flow::new("x"), MetricOptions::new());
    let predicted = [501.0, 0.0, 500.0, -2.0, 503.0, 0.0, 503.0, 4.0, 506.0, 0.0];
    flow.add("a", &row(&predicted, 2), &row(&[500.0, 0.0].repeat(5), 2))?;
    assert_figures(&flow, &bad, &[0.8, 0.6, 0.4, 0.2]);

    // The prediction of 250 is not clamped, and the truth of 192 does not count.
    let mut disparity = metrics(Disparity::new("x"), MetricOptions::new().range(0.0, 192.0));
    disparity.add(
        "a",
        &row(&[12.0, 250.0, 0.0], 1),
        &row(&[10.0, 190.0, 192.0], 1),
    )?;
    assert_figures(&disparity, &["epe", "bad1", "bad2"], &[31.0, 1.0, 0.5]);
    Ok(())
}

#[test]
fn the_eigen_crop_is_refused_at_the_size_of_nyu() -> TestResult {
    let mut depth = metrics(Depth::new("x"), MetricOptions::new().crop(Crop::Eigen));
    let image = Values::new(vec![1f32; 480 * 640], [480, 640])?;
    assert_says(&depth.add("a", &image, &image).unwrap_err(), &["crop nyu"]);
    Ok(())
}

#[test]
fn the_table_says_how_its_figures_were_averaged() {
    let truth = described(bare(&[1, 2], &[1f32, 2.0]), json!({"kind": "depth"}));
    let table = |flags: &[&str]| {
        let mut command = truth.command("eval", &[&"--predictions", &truth.root]);
        command.args(flags);
        stdout_of(command)
    };
    assert!(table(&[]).starts_with("Averaged by image\n"));
    assert!(table(&["--average", "pixel"]).starts_with("Pooled over all pixels\n"));
}

#[test]
fn an_option_that_no_task_goes_by_is_refused() {
    let truth = labelled(classes(2), &[0, 1]);
    let none = MetricOptions::new;
    for (options, word) in [
        (none().crop(Crop::Garg), "crop"),
        (none().align(Align::Median), "alignment"),
        (none().range(0.0, 1.0), "range"),
        (none().average(Average::Image), "by image"),
    ] {
        let error = scorer(&truth, &truth).options(options).score().unwrap_err();
        assert_says(&error, &[word]);
    }
}

#[test]
fn a_file_of_version_1_gives_no_figure_that_it_did_not_measure() -> TestResult {
    let mut flow = metrics(Flow::new("flow"), MetricOptions::new());
    flow.merge_file(fixture("v1/metrics/flow.json"))?;
    flow.add("a", &row(&[9.0, 0.0], 2), &row(&[0.0, 0.0], 2))?;
    let data = Data::new();
    flow.save(data.beside("flow.json"))?;
    flow.reset();
    flow.merge_file(data.beside("flow.json"))?;
    assert_eq!((flow.get("epe"), flow.get("bad1")), (Some(5.0), None));
    flow.reset();
    flow.add("a", &row(&[9.0, 0.0], 2), &row(&[0.0, 0.0], 2))?;
    assert_eq!(flow.get("bad1"), Some(1.0));
    Ok(())
}

#[test]
fn holes_are_no_truth_and_a_predicted_depth_of_zero_is_no_hole() -> TestResult {
    let keys = with(plain(1), json!({"invalid": -1}));
    let truth = described(bare(&[1, 2], &[-1f32, 3.0]), keys.clone());
    let mut numbers = metrics_of(&truth.open());
    numbers.add_batch(&truth.batch(), &output(&[50.0, 4.0], 1, 1))?;
    assert_eq!(numbers.get("mae"), Some(1.0));
    let unmasked = described(
        truth,
        with(keys, json!({"mask": false, "normalization": "min_max"})),
    );
    let added = metrics_of(&unmasked.open()).add_batch(&unmasked.batch(), &output(&[0.0; 2], 1, 1));
    assert_says(&added.unwrap_err(), &["mask"]);

    let truth = described(bare(&[1, 3], &[0f32, 1.0, 1.0]), json!({"kind": "depth"}));
    let reader = truth.open();
    let restored = reader.restore("x", &all(&reader), &output(&[9.0, 0.0, -2.0], 1, 1))?;
    assert_eq!(restored[0].values().to_f32()?, [9.0, 0.0, -2.0]);
    let out = Data::new();
    let writer = Writer::new(&reader, &out.root)?;
    writer.write(&restored[0])?;
    writer.finish()?;
    for predictions in [out, bare(&[1, 1], &[-1f32])] {
        assert_near(&[figure(&truth, &predictions, "abs_rel")], &[0.999], 1e-9);
    }
    Ok(())
}

#[test]
fn coarse_flow_is_refused_for_a_batch_as_it_is_by_restore() {
    let truth = described(bare(&[1, 2, 2], &[1f32; 4]), json!({"kind": "flow"}));
    let added = metrics_of(&truth.open()).add_batch(&truth.batch(), &output(&[1.0; 2], 1, 2));
    assert_says(&added.unwrap_err(), &["whose pixels"]);
}

#[test]
fn a_stereo_pair_is_not_mirrored_for_disparity() -> TestResult {
    let [left, right] = ["left", "right"].map(|name| Task::new(Rgb::new(name)));
    let disparity = Task::new(Disparity::new("x"));
    let photos = [output(&[0.0; 6], 1, 3), output(&[0.0; 6], 1, 3)];
    let model = |_: &[Tensor]| Ok(vec![output(&[1.0, 3.0], 1, 1)]);
    let stereo = Flips::new(&[&left, &right], &[&disparity]).run(&photos, model);
    assert_says(&stereo.unwrap_err(), &["second image"]);
    let monocular = Flips::new(&[&left], &[&disparity]).run(&photos[..1], model)?;
    assert_values(&monocular[0], &[2.0, 2.0]);
    Ok(())
}

#[test]
fn ids_are_restored_and_written_exactly_but_are_not_scored_or_averaged() -> TestResult {
    let ids = [7, (1 << 24) + 1, candle_multitask::IGNORED];
    let truth = bare(&[1, 3], &ids);
    truth.put("y/0.npy", [1, 3], [0f32; 3]);
    truth.describe(json!({
        "tasks": {"x": {"kind": "ids"}, "y": plain(1)},
        "transforms": [{"op": "resize", "size": [2, 7]}],
    }));
    let reader = truth.open();
    let batch = all(&reader);
    let out = Data::new();
    let writer = Writer::new(&reader, &out.root)?;
    for task in ["x", "y"] {
        writer.write(&reader.restore(task, &batch, &batch[task])?[0])?;
    }
    writer.finish()?;
    assert_eq!(flat(&out.open().get_raw("0")?["x"]), ids.map(f64::from));

    let scores = scorer(&truth, &out).score()?;
    assert_eq!(
        scores.iter().map(|(task, _)| task).collect::<Vec<_>>(),
        ["y"]
    );
    assert_says(&scores.warnings().concat(), &["\"x\"", "ids"]);
    assert_says(
        &scorer(&truth, &out).tasks(["x"]).score().unwrap_err(),
        &["ids"],
    );
    let flips = Flips::new(&[reader.task("y")?], &[reader.task("x")?]);
    let averaged = flips.run(&[batch["y"].clone()], |inputs| Ok(inputs.to_vec()));
    assert_says(&averaged.unwrap_err(), &["averaged"]);
    Ok(())
}

#[test]
fn version_2_metrics_merge_with_all_their_figures() -> TestResult {
    let saved = |task: Task| {
        let mut metrics = metrics(task.clone(), MetricOptions::new());
        metrics.merge_file(fixture(format!("v2/metrics/{}.json", task.name())))?;
        Ok::<_, Error>(metrics)
    };
    // The truth is 1 and 2, and the prediction 100 and 0.2.
    let depth = saved(Depth::new("depth").into())?;
    assert_figures(&depth, &["abs_rel", "log10", "delta3"], &[49.95, 1.5, 0.0]);
    // The pixels are off by 4°, 6° and 20°.
    let normals = saved(Normals::new("normals").into())?;
    let names = ["median", "within_5", "within_7.5", "within_22.5"];
    assert_figures(&normals, &names, &[6.0, 1.0 / 3.0, 2.0 / 3.0, 1.0]);
    // The truth is 0, 0 and 1, and the prediction 0, 1 and 1.
    let labels = saved(Classification::new("labels", 2).into())?;
    assert_figures(&labels, &["miou", "mean_class_accuracy"], &[0.5, 0.75]);
    // Two pixels that stand still were given (3, 4) and (0, 2), for the frame "0" of some dataset.
    let mut flow = saved(Flow::new("flow").into())?;
    let names = ["epe", "bad1", "bad2", "bad5"];
    assert_figures(&flow, &names, &[3.5, 1.0, 0.5, 0.0]);
    let again = flow.merge_file(fixture("v2/metrics/flow.json"));
    assert_says(&again.unwrap_err(), &["twice"]);
    Ok(())
}

#[test]
fn colours_that_the_predictions_list_in_another_order_are_refused() {
    let truth = labelled(with(classes(3), json!({"colors": COLORS})), &[0, 1, 2]);
    let painted = |colors: [[u8; 3]; 3]| {
        let data = bare(&[1, 3, 3], COLORS.as_flattened());
        let task = with(classes(3), json!({"colors": colors}));
        // Scoring needs no statistics, so a copy of the dataset's manifest may name absent ones.
        data.describe(json!({"tasks": {"x": task}, "statistics": "absent.json"}));
        data
    };
    assert_eq!(figure(&truth, &painted(COLORS), "miou"), 1.);
    let sorted = painted([COLORS[1], COLORS[2], COLORS[0]]);
    let error = scorer(&truth, &sorted).score().unwrap_err();
    assert_says(
        &error,
        &["[20, 20, 220] is class 0", "[[200, 30, 30], [20, 20, 220]"],
    );
}

#[test]
fn metrics_of_a_join_refuse_a_batch_with_the_statistics_of_one_dataset() -> TestResult {
    let depth = json!({"kind": "depth", "normalization": "min_max"});
    let near = described(bare(&[1, 2], &[1f32, 3.]), depth.clone());
    let far = described(bare(&[1, 2], &[5f32, 9.]), depth);
    let loader = near.open().loader().join(&far.open()).build()?;
    let mut metrics = Metrics::new(loader.task("x")?, &MetricOptions::new())?;
    // What a perfect model gives for 1 m and 3 m, in a range from 1 m to 9 m.
    let output = Tensor::new(&[[[[0f32], [0.25]]]], &Device::Cpu)?;
    let error = metrics.add_batch(&near.batch(), &output).unwrap_err();
    assert_says(&error, &["normalized otherwise", "join"]);

    let pooled = near.builder().statistics(loader.statistics()?).build()?;
    metrics.add_batch(&all(&pooled), &output)?;
    assert_eq!(metrics.get("abs_rel"), Some(0.));
    Ok(())
}
