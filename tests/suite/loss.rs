//! Losses and their gradients, against values worked out by hand and by PyTorch.

use candle_core::{Device, Tensor, Var};
use candle_multitask::loss::*;
use candle_multitask::{IGNORED, Result, Statistics};

use crate::common::{
    Data, TestResult, assert_near, assert_says, assert_values, fixture, flat, numbers,
};

/// `(1, C, 1, W)` from each channel's row.
fn image<const W: usize>(channels: &[[f32; W]]) -> Tensor {
    Tensor::from_vec(channels.concat(), (1, channels.len(), 1, W), &Device::Cpu).unwrap()
}

/// `(1, 1, W)`, as labels and masks are.
fn row<T: candle_core::WithDType>(values: &[T]) -> Tensor {
    Tensor::from_slice(values, (1, 1, values.len()), &Device::Cpu).unwrap()
}

#[track_caller]
fn assert_loss_and_gradient(
    prediction: &Tensor,
    loss: impl Fn(&Tensor) -> Result<Tensor>,
    value: f64,
    gradient: &[f64],
) {
    let prediction = Var::from_tensor(prediction).unwrap();
    let found = loss(&prediction).unwrap();
    assert_values(&found, &[value]);
    let gradients = found.backward().unwrap();
    assert_values(gradients.get(&prediction).unwrap(), gradient);
}

/// The first pixel has the probabilities ¼ and ¾, the second ½ and ½, and the third a NaN.
fn logits() -> Tensor {
    image(&[[0., 0., f32::NAN], [3f32.ln(), 0., 5.]])
}

#[test]
fn cross_entropy_skips_ignored_pixels_and_divides_by_the_rest() {
    let labels = row(&[1, 0, IGNORED]);
    // The gradient is (p − one-hot) / 2.
    assert_loss_and_gradient(
        &logits(),
        |logits| cross_entropy(logits, &labels),
        -(0.75f64.ln() + 0.5f64.ln()) / 2.,
        &[0.125, -0.25, 0., -0.125, 0.25, 0.],
    );
}

#[test]
fn weighted_cross_entropy_divides_by_the_weights_of_the_pixels() {
    let labels = row(&[1, 0, IGNORED]);
    let weights = Tensor::new(&[3f32, 1.], &Device::Cpu).unwrap();
    // The gradient is (p − one-hot) · weight / 4.
    assert_loss_and_gradient(
        &logits(),
        |logits| weighted_cross_entropy(logits, &labels, &weights),
        -(0.75f64.ln() + 3. * 0.5f64.ln()) / 4.,
        &[0.0625, -0.375, 0., -0.0625, 0.375, 0.],
    );
}

#[test]
fn cross_entropy_refuses_another_size_and_an_unknown_class() {
    assert!(cross_entropy(&logits(), &row(&[1u32, 0])).is_err());
    assert!(cross_entropy(&logits(), &row(&[1u32, 0, 2])).is_err());
}

#[test]
fn l1_is_the_mean_over_valid_values_and_nan_reaches_no_gradient() {
    let prediction = image(&[[1., 5., 0.], [2., 5., 0.]]);
    let target = image(&[[3., f32::NAN, -1.], [1., f32::INFINITY, 4.]]);
    let valid = row(&[1u8, 0, 1]);
    assert_loss_and_gradient(
        &prediction,
        |prediction| masked_l1(prediction, &target, &valid),
        (2. + 1. + 1. + 4.) / 4.,
        &[-0.25, 0., 0.25, 0.25, 0., -0.25],
    );

    let channels_last = |values: &Tensor| values.permute((0, 2, 3, 1)).unwrap();
    let loss = masked_l1(&channels_last(&prediction), &channels_last(&target), &valid);
    assert_values(&loss.unwrap(), &[2.]);
}

#[test]
fn cosine_ignores_length() {
    let prediction = image(&[[3., 1.], [4., 1.]]);
    let target = image(&[[1., f32::NAN], [0., f32::NAN]]);
    // For p = (3, 4) and t = (1, 0), the cosine is 0.6.
    // Its gradient is t / 5 − 0.6 p / 25 = (0.128, −0.096).
    assert_loss_and_gradient(
        &prediction,
        |prediction| masked_cosine(prediction, &target, &row(&[1u8, 0])),
        0.4,
        &[-0.128, 0., 0.096, 0.],
    );
}

#[test]
fn a_fully_masked_batch_gives_zero() {
    let prediction = image(&[[1.], [2.]]);
    let target = image(&[[f32::NAN], [f32::NAN]]);
    let valid = row(&[0u8]);
    let assert_zero = |loss: &dyn Fn(&Tensor) -> Result<Tensor>| {
        assert_loss_and_gradient(&prediction, loss, 0., &[0., 0.]);
    };
    assert_zero(&|logits| cross_entropy(logits, &row(&[IGNORED])));
    assert_zero(&|prediction| masked_l1(prediction, &target, &valid));
    assert_zero(&|prediction| masked_cosine(prediction, &target, &valid));
}

#[test]
fn class_weights_favour_rare_classes_and_skip_absent_ones() {
    let data = Data::new();
    let counts = r#"{"tasks": {"y": {"class_counts": [10, 0, 20, 60], "ignored": 500}}}"#;
    data.write("counts.json", counts);
    let statistics = Statistics::load(data.path("counts.json")).unwrap();
    let task = statistics.task("y").unwrap();
    let weights = |weighting| class_weights(task, weighting, &Device::Cpu).unwrap();

    assert_values(&weights(Weighting::InverseFrequency), &[3., 0., 1.5, 0.5]);
    let refusal = class_weights(task, Weighting::MedianFrequency, &Device::Cpu);
    assert_says(&refusal.unwrap_err(), &["image_pixels", "stats -o"]);
    let inverse_log = |count: f64| 1. / (1.02 + count / 90.).ln();
    let expected = [inverse_log(10.), 0., inverse_log(20.), inverse_log(60.)];
    assert_values(&weights(Weighting::InverseLog), &expected);
}

#[test]
fn the_scale_invariant_loss_is_that_of_numpy() {
    // The fourth pixel is masked, and the fifth has no positive truth.
    let prediction = image(&[[1., 3., 2.5, f32::NAN, 2.]]);
    let target = image(&[[2., 2., 10., f32::NAN, 0.]]);
    let valid = row(&[1u8, 1, 1, 0, 1]);
    // d = np.log(p / g); loss = np.sqrt((d**2).mean() - 0.85 * d.mean()**2), and its central
    // differences.
    assert_loss_and_gradient(
        &prediction,
        |depth| masked_silog(depth, &target, &valid, 0.85),
        0.7687026,
        &[-0.0949018, 0.1271635, -0.1581888, 0., 0.],
    );
    let error = masked_silog(&prediction, &target, &valid, 85.0).unwrap_err();
    assert!(error.cause().contains("cannot be 85"));
}

#[test]
fn a_depth_that_is_not_positive_gives_a_finite_loss() {
    // np.sqrt(0.5) * -np.log(1e-6)
    assert_loss_and_gradient(
        &image(&[[0., -1.]]),
        |depth| masked_silog(depth, &image(&[[1., 1.]]), &row(&[1u8, 1]), 0.5),
        9.7690412,
        &[0., 0.],
    );
}

#[test]
fn the_end_point_error_is_the_mean_length_in_either_layout() {
    let prediction = image(&[[4., 2., f32::NAN], [5., 2., 0.]]);
    let target = image(&[[1., 2., 0.], [1., 2., f32::NAN]]);
    let valid = row(&[1u8, 1, 0]);
    let last = |flow: &Tensor| flow.permute((0, 2, 3, 1)).unwrap();
    // np.linalg.norm([[3, 4], [0, 0]], axis=1).mean()
    let gradient = [0.3, 0., 0., 0.4, 0., 0.];
    let channels_first = |flow: &Tensor| masked_epe(flow, &target, &valid);
    assert_loss_and_gradient(&prediction, channels_first, 2.5, &gradient);
    let channels_last = |flow: &Tensor| masked_epe(&last(flow), &last(&target), &valid);
    assert_loss_and_gradient(&prediction, channels_last, 2.5, &gradient);
}

#[test]
fn depth_and_flow_have_no_gradient_without_error_or_without_valid_pixels() {
    let target = image(&[[1., 2., 3.]]);
    let cases = [
        (target.clone(), row(&[1u8, 1, 1])),
        (image(&[[f32::NAN, 0., 7.]]), row(&[0u8, 0, 0])),
    ];
    for (prediction, valid) in cases {
        let silog = |depth: &Tensor| masked_silog(depth, &target, &valid, 1.0);
        assert_loss_and_gradient(&prediction, silog, 0., &[0.; 3]);
        let epe = |flow: &Tensor| masked_epe(flow, &target, &valid);
        assert_loss_and_gradient(&prediction, epe, 0., &[0.; 3]);
    }
}

#[test]
fn channels_that_could_be_first_or_last_need_an_axis_in_the_mask() -> Result<()> {
    // Two frames of two rows of two numbers. Only the second row of the first frame is valid.
    let target = Tensor::new(
        &[[[[1_f32, 2.], [3., 4.]], [[5., 6.], [7., 8.]]]],
        &Device::Cpu,
    )?;
    let valid = Tensor::new(&[[[0_u8, 1], [0, 0]]], &Device::Cpu)?;
    let zeros = target.zeros_like()?;
    let error = masked_l1(&zeros, &target, &valid).unwrap_err();
    assert_says(&error, &["first or last", "unsqueeze"]);
    assert_values(&masked_epe(&zeros, &target, &valid.unsqueeze(3)?)?, &[5.]);
    // With the channels first, the same place holds 2 and 6.
    assert_values(&masked_l1(&zeros, &target, &valid.unsqueeze(1)?)?, &[4.]);
    Ok(())
}

#[test]
fn losses_and_gradients_equal_those_of_pytorch() -> TestResult {
    let known: serde_json::Value = serde_json::from_slice(&std::fs::read(fixture("losses.json"))?)?;
    let tensor = |name: &str| {
        let values = numbers(&known[name]).into_iter().map(|it| it as f32);
        Tensor::from_iter(values, &Device::Cpu)?.reshape((2, 4, 2, 3))
    };
    let labels_up_to = |highest: u32| {
        let label = |it: f64| {
            if it < 0.0 {
                IGNORED
            } else {
                highest.min(it as u32)
            }
        };
        let labels = numbers(&known["labels"]).into_iter().map(label);
        Tensor::from_iter(labels, &Device::Cpu)?.reshape((2, 2, 3))
    };
    let (target, soft) = (tensor("target")?, tensor("soft")?);
    let (labels, two_classes) = (labels_up_to(3)?, labels_up_to(1)?);
    let valid = labels.ne(IGNORED)?;
    let loss = |name: &str, logits: &Tensor| {
        // What is masked may hold anything.
        let nan = Tensor::full(f32::NAN, logits.shape(), &Device::Cpu)?;
        let is_valid = valid.unsqueeze(1)?.broadcast_as(logits.shape())?;
        let spoilt = is_valid.where_cond(&nan.zeros_like()?, &nan)?.add(logits)?;
        let first = spoilt.narrow(1, 0, 1)?;
        match name {
            "masked_mse" => masked_mse(&spoilt, &target, &valid),
            "masked_binary_cross_entropy" => masked_binary_cross_entropy(&spoilt, &target, &valid),
            "binary_cross_entropy" => binary_cross_entropy(&first, &two_classes),
            "soft_cross_entropy" => soft_cross_entropy(&spoilt, &soft),
            "dice" => dice(&spoilt, &labels),
            "binary_dice" => dice(&first, &two_classes),
            _ => {
                let weights = Tensor::arange(0f32, 35., &Device::Cpu)?.reshape((5, 7))?;
                let squares = upsample(&(logits / 80.0)?, [5, 7])?.sqr()?;
                Ok(squares.broadcast_mul(&weights)?.mean_all()?)
            }
        }
    };
    for name in [
        "masked_mse",
        "masked_binary_cross_entropy",
        "binary_cross_entropy",
        "soft_cross_entropy",
        "dice",
        "binary_dice",
        "upsample",
    ] {
        let logits = Var::from_tensor(&tensor("logits")?)?;
        let value = loss(name, &logits)?;
        let (expected, gradients) = (numbers(&known[name]), value.backward()?);
        println!("{name}");
        assert_near(&flat(&value), &expected[..1], 1e-5 * expected[0]);
        assert_near(&flat(gradients.get(&logits).unwrap()), &expected[1..], 1e-6);
    }
    Ok(())
}

#[test]
fn targets_that_a_loss_would_misread_are_refused() -> TestResult {
    let (one, two) = (image(&[[0., 0.]]), image(&[[0., 0.], [0., 0.]]));
    let says = |result: Result<Tensor>, words| assert_says(&result.unwrap_err(), &[words]);
    says(binary_cross_entropy(&one, &row(&[0u32, 2])), "2 classes");
    says(binary_cross_entropy(&two, &row(&[0u32, 1])), "several");
    says(dice(&two, &row(&[0u32, 2])), "2 classes");
    let standardized = image(&[[-0.5, 1.]]);
    let valid = row(&[1u8, 1]);
    says(
        masked_binary_cross_entropy(&one, &standardized, &valid),
        "0 to 1",
    );
    says(
        soft_cross_entropy(&two, &image(&[[1., 0.], [1., 0.]])),
        "permute",
    );
    says(upsample(&one, [1, 1]), "enlarged");
    assert_values(&dice(&two, &row(&[IGNORED; 2]))?, &[0.]);
    assert_values(&soft_cross_entropy(&two, &two)?, &[0.]);
    Ok(())
}
