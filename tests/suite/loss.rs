//! Losses and their gradients, against values worked out by hand.

use candle_core::{Device, Tensor, Var};
use candle_multitask::loss::*;
use candle_multitask::{IGNORED, Result, Statistics};

use crate::common::{Data, assert_values};

/// `(1, C, 1, W)` from each channel's row.
fn image<const W: usize>(channels: &[[f32; W]]) -> Tensor {
    Tensor::from_vec(channels.concat(), (1, channels.len(), 1, W), &Device::Cpu).unwrap()
}

fn row<T: candle_core::WithDType>(values: &[T]) -> Tensor {
    Tensor::from_slice(values, (1, 1, values.len()), &Device::Cpu).unwrap()
}

#[track_caller]
fn check(
    prediction: &Tensor,
    loss: impl Fn(&Tensor) -> Result<Tensor>,
    value: f64,
    gradient: &[f64],
) {
    let prediction = Var::from_tensor(prediction).unwrap();
    let found = loss(&prediction).unwrap();
    assert_values(&found, &[value]);
    assert_values(
        found.backward().unwrap().get(&prediction).unwrap(),
        gradient,
    );
}

#[test]
fn cross_entropy_skips_ignored_pixels_and_divides_by_the_rest() {
    // The first pixel has the probabilities ¼ and ¾, and the second ½ and ½. The gradient is (p − one-hot) · weight / total.
    let (logits, labels) = (
        image(&[[0., 0., f32::NAN], [3f32.ln(), 0., 5.]]),
        row(&[1, 0, IGNORED]),
    );
    let (first, second) = (-0.75f64.ln(), 2f64.ln());
    check(
        &logits,
        |logits| cross_entropy(logits, &labels),
        (first + second) / 2.,
        &[0.125, -0.25, 0., -0.125, 0.25, 0.],
    );
    let weights = Tensor::new(&[3f32, 1.], &Device::Cpu).unwrap();
    check(
        &logits,
        |logits| weighted_cross_entropy(logits, &labels, &weights),
        (first + 3. * second) / 4.,
        &[0.0625, -0.375, 0., -0.0625, 0.375, 0.],
    );
    assert!(
        cross_entropy(&logits, &row(&[1u32, 0])).is_err()
            && cross_entropy(&logits, &row(&[1u32, 0, 2])).is_err()
    );
}

#[test]
fn l1_is_the_mean_over_valid_values_and_nan_reaches_no_gradient() {
    let (prediction, target, valid) = (
        image(&[[1., 5., 0.], [2., 5., 0.]]),
        image(&[[3., f32::NAN, -1.], [1., f32::INFINITY, 4.]]),
        row(&[1u8, 0, 1]),
    );
    check(
        &prediction,
        |prediction| masked_l1(prediction, &target, &valid),
        (2. + 1. + 1. + 4.) / 4.,
        &[-0.25, 0., 0.25, 0.25, 0., -0.25],
    );
    let last = |values: &Tensor| values.permute((0, 2, 3, 1)).unwrap();
    assert_values(
        &masked_l1(&last(&prediction), &last(&target), &valid).unwrap(),
        &[2.],
    );
}

#[test]
fn cosine_ignores_length() {
    // For p = (3, 4) and t = (1, 0): cos = 0.6, and its gradient is t / 5 − 0.6 p / 25 = (0.128, −0.096).
    let (prediction, target) = (
        image(&[[3., 1.], [4., 1.]]),
        image(&[[1., f32::NAN], [0., f32::NAN]]),
    );
    check(
        &prediction,
        |prediction| masked_cosine(prediction, &target, &row(&[1u8, 0])),
        0.4,
        &[-0.128, 0., 0.096, 0.],
    );
}

#[test]
fn a_fully_masked_batch_gives_zero() {
    let (prediction, target, none) = (
        image(&[[1.], [2.]]),
        image(&[[f32::NAN], [f32::NAN]]),
        row(&[0u8]),
    );
    check(
        &prediction,
        |logits| cross_entropy(logits, &row(&[IGNORED])),
        0.,
        &[0., 0.],
    );
    check(
        &prediction,
        |prediction| masked_l1(prediction, &target, &none),
        0.,
        &[0., 0.],
    );
    check(
        &prediction,
        |prediction| masked_cosine(prediction, &target, &none),
        0.,
        &[0., 0.],
    );
}

#[test]
fn class_weights_favour_rare_classes_and_skip_absent_ones() {
    let data = Data::new();
    data.write(
        "counts.json",
        r#"{"tasks": {"y": {"class_counts": [10, 0, 20, 60], "ignored": 500}}}"#,
    );
    let statistics = Statistics::load(data.path("counts.json")).unwrap();
    let weights =
        |weighting| class_weights(statistics.task("y").unwrap(), weighting, &Device::Cpu).unwrap();
    assert_values(&weights(Weighting::InverseFrequency), &[3., 0., 1.5, 0.5]);
    assert_values(&weights(Weighting::MedianFrequency), &[2., 0., 1., 1. / 3.]);
    assert_values(
        &weights(Weighting::InverseLog),
        &[
            1. / (1.02f64 + 1. / 9.).ln(),
            0.,
            1. / (1.02f64 + 2. / 9.).ln(),
            1. / (1.02f64 + 6. / 9.).ln(),
        ],
    );
}
