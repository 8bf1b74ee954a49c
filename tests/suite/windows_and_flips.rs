//! Sliding windows and flips, against values worked out by hand and against the flip steps.

use candle_core::{DType, Device, Tensor};
use candle_multitask::evaluate::{Flips, SlidingWindows};
use candle_multitask::transform::{Permute, RandomFlip, Step};
use candle_multitask::{
    Classification, Depth, Flow, Intrinsics, Normalization, Normals, Npz, Result, Task,
    TaskStatistics,
};

use crate::common::*;

/// `(1, 1, W, channels)` from its pixels.
fn row<const C: usize>(pixels: &[[f32; C]]) -> Tensor {
    Tensor::from_vec(pixels.concat(), (1, 1, pixels.len(), C), &Device::Cpu).unwrap()
}

fn depth() -> Task {
    Task::new(Depth::new("depth"))
}

fn standardized(task: impl Into<Task>, mean: &[f64], std: &[f64]) -> Task {
    let mut task = task.into();
    let statistics = TaskStatistics::from_mean_std(mean.to_vec(), std.to_vec());
    task.set_normalization(Normalization::Standardization, statistics)
        .unwrap();
    task
}

fn unchanged(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    Ok(inputs.to_vec())
}

#[test]
fn the_last_window_moves_back_and_overlaps_are_averaged() -> TestResult {
    let windows = SlidingWindows::new(&[&depth()], &[&depth()], [1, 3]).stride([1, 2]);
    let image = row(&[[0.], [1.], [2.], [3.], [4.], [5.]]);
    // Each window predicts its first pixel everywhere. They start at 0, 2 and 3.
    let heads = windows.run(&[image], |inputs| {
        Ok(vec![inputs[0].narrow(2, 0, 1)?.broadcast_as((1, 1, 3, 1))?])
    })?;
    assert_values(&heads[0], &[0., 0., 1., 2.5, 2.5, 3.]);
    Ok(())
}

#[test]
fn a_small_image_is_padded_and_cropped_again() -> TestResult {
    let labels = Task::new(Classification::new("labels", 4));
    let windows = SlidingWindows::new(&[&depth(), &labels], &[&depth()], [2, 3]);
    let indices = Tensor::new(&[[[1u32, 3]]], &Device::Cpu)?;
    let heads = windows.run(&[row(&[[7.], [8.]]), indices], |inputs| {
        assert_values(&inputs[0], &[7., 8., 0., 0., 0., 0.]);
        assert_values(&inputs[1], &[1., 3., IGNORED, IGNORED, IGNORED, IGNORED]);
        Ok(vec![inputs[0].clone()])
    })?;
    assert_eq!(heads[0].dims(), [1, 1, 2, 1]);
    assert_values(&heads[0], &[7., 8.]);
    Ok(())
}

#[test]
fn flow_gets_its_sign_back_in_true_units() -> TestResult {
    let flow = standardized(Flow::new("flow"), &[3., 1.], &[2., 4.]);
    // In pixels the model always says (5, 5) and (7, 9), which mirrors to (−7, 9) and (−5, 5).
    let flips = Flips::new(&[&depth()], &[&flow]);
    let heads = flips.run(&[row(&[[0.], [0.]])], |_| {
        Ok(vec![row(&[[1., 1.], [2., 2.]])])
    })?;
    assert_values(&flow.restore(&heads[0])?, &[-1., 7., 1., 7.]);
    Ok(())
}

#[test]
fn the_smallest_flow_under_min_max_is_not_taken_for_a_hole() -> TestResult {
    let data = Data::new();
    data.put("flow/0.npy", [1, 2, 2], [-1f32, 0., 3., 2.]);
    let builder = data.bare().task(Flow::new("flow"));
    let reader = builder.normalization(Normalization::MinMax).build()?;
    let flow = [reader.task("flow")?];
    let mut seen = Vec::new();
    Flips::new(&flow, &flow).run(&[all(&reader)["flow"].clone()], |inputs| {
        seen.push(flow[0].restore(&inputs[0])?);
        unchanged(inputs)
    })?;
    assert_values(&seen[1], &[-3., 2., 1., 0.]);
    Ok(())
}

#[test]
fn normals_count_alike_whatever_their_length_and_end_with_unit_length() -> TestResult {
    let normals = standardized(Normals::new("normals"), &[0.5, 0., -0.5], &[0.5, 2., 1.]);
    let predicted = normals.standardize(&row(&[[3., 0., 0.], [0., 0., 0.5]]))?;
    let flips = Flips::new(&[&depth()], &[&normals]);
    let heads = flips.run(&[row(&[[0.], [0.]])], |_| Ok(vec![predicted.clone()]))?;
    let part = 0.5f64.sqrt();
    assert_values(
        &normals.restore(&heads[0])?,
        &[part, 0., part, -part, 0., part],
    );
    Ok(())
}

#[test]
fn the_model_sees_what_the_flip_steps_deliver() -> TestResult {
    let names = ["rgb", "flow", "normals", "semantic"];
    let mut reader = scene().build()?.split("val")?.with_tasks(names)?;
    reader.set_normalization("normals", Normalization::Standardization)?;
    let batch = reader.batch(0..1, 0)?;
    let tasks: Vec<&Task> = reader.tasks()?.collect();
    let mut runs = Vec::new();
    let flips = Flips::new(&tasks, &tasks[..1]).vertical(true);
    flips.run(&names.map(|name| batch[name].clone()), |inputs| {
        runs.push(inputs.to_vec());
        Ok(inputs[..1].to_vec())
    })?;

    let horizontal = Step::from(RandomFlip::horizontal().probability(1.0));
    let vertical = Step::from(RandomFlip::vertical().probability(1.0));
    let pipelines = [
        vec![],
        vec![horizontal.clone()],
        vec![vertical.clone()],
        vec![horizontal, vertical],
    ];
    assert_eq!(runs.len(), pipelines.len());
    for (seen, mut steps) in runs.iter().zip(pipelines) {
        steps.push(Permute::new().into());
        reader.set_transforms(steps)?;
        let expected = reader.batch(0..1, 0)?;
        for (tensor, name) in seen.iter().zip(names) {
            assert_near(&flat(tensor), &flat(&expected[name]), 1e-4);
        }
    }
    Ok(())
}

#[test]
fn nested_runs_of_a_perfect_model_give_the_truth_of_a_clip() -> TestResult {
    let names = ["depth", "flow"];
    let reader = scene().frames([0, 1]).build()?;
    let reader = reader.split("val")?.with_tasks(names)?;
    let batch = reader.batch(0..1, 0)?;
    let tasks: Vec<&Task> = reader.tasks()?.collect();
    let windows = SlidingWindows::new(&tasks, &tasks, [70, 90]);
    let inputs = names.map(|name| batch[name].clone());
    let heads = Flips::new(&tasks, &tasks).run(&inputs, |it| windows.run(it, unchanged))?;
    for (head, name) in heads.iter().zip(names) {
        let valid = batch
            .mask(name)
            .unwrap()
            .unsqueeze(2)?
            .to_dtype(DType::F32)?;
        let errors = (head - &batch[name])?.broadcast_mul(&valid)?;
        assert!(
            errors.abs()?.max_all()?.to_scalar::<f32>()? < 1e-4,
            "{name}"
        );
    }
    Ok(())
}

#[test]
fn class_scores_are_averaged_and_indices_are_refused() -> TestResult {
    let labels = Task::new(Classification::new("labels", 3));
    let flips = Flips::new(&[&depth()], &[&labels]);
    let image = [row(&[[0.], [0.]])];
    let scores = row(&[[4., 3., 0.], [0., 3., 4.]]);
    let heads = flips.run(&image, |_| Ok(vec![scores.to_dtype(DType::F16)?]))?;
    assert_values(&heads[0], &[2., 3., 2., 2., 3., 2.]);

    let error = flips.run(&image, |_| Ok(vec![scores.argmax(3)?]));
    assert_says(&error.unwrap_err(), &["labels", "class scores"]);
    Ok(())
}

#[test]
fn what_cannot_be_averaged_is_refused() {
    let image = [row(&[[0.], [1.]])];
    let of_size = |size| SlidingWindows::new(&[&depth()], &[&depth()], size);
    let refusal = |windows: SlidingWindows| windows.run(&image, unchanged).unwrap_err();
    assert_says(&refusal(of_size([0, 2])), &["cannot be [0, 2]"]);
    assert_says(&refusal(of_size([1, 2]).stride([1, 3])), &["stride"]);
    assert_says(&refusal(of_size([usize::MAX, 2])), &["over the limit"]);

    let too_large = of_size([1, 2]).run(&image, |_| Ok(vec![row(&[[0.], [0.], [0.]])]));
    assert_says(&too_large.unwrap_err(), &["depth", "window's size"]);
    let none = of_size([1, 2]).run(&image, |_| Ok(Vec::new()));
    assert_says(&none.unwrap_err(), &["0 tensors"]);
    let camera = Task::new(Intrinsics::new("camera"));
    let not_an_image = Flips::new(&[&camera], &[&depth()]).run(&image, unchanged);
    assert_says(&not_an_image.unwrap_err(), &["camera", "images"]);
}

#[test]
fn windows_enlarge_a_coarse_head_unless_it_is_flow() -> TestResult {
    let (image, flow) = (Task::new(Npz::new("x", 1)), Task::new(Flow::new("flow")));
    let input = [Tensor::zeros((1, 2, 8, 1), DType::F32, &Device::Cpu)?];
    let run = |head: &Task, width: usize| {
        let windows = SlidingWindows::new(&[&image], &[head], [2, 4]).stride([2, 4]);
        windows.run(&input, |_| {
            let ramp =
                Tensor::arange(0f32, width as f32, &Device::Cpu)?.reshape((1, 1, width, 1))?;
            Ok(vec![(ramp * 4.0)?.repeat((1, 1, 1, head.channels()))?])
        })
    };
    assert_values(&run(&image, 2)?[0], &[0., 1., 3., 4.].repeat(4));
    assert_says(&run(&image, 3).unwrap_err(), &["whole number"]);
    assert_says(&run(&flow, 2).unwrap_err(), &["flow", "whose pixels"]);
    Ok(())
}
