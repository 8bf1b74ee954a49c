//! A step draws once for a sample, and a batch keeps the plan as data.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use candle_multitask::transform::*;
use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::*;

/// Crops two columns, further right each time that it is asked.
struct CountingCrop(Arc<AtomicUsize>);

impl Transform for CountingCrop {
    fn name(&self) -> &str {
        "counting_crop"
    }

    fn make_params(&self, inputs: &StepInputs<'_>, _: &mut Random) -> Result<Params> {
        let [_, width] = inputs.size();
        Ok(Params::new(self.0.fetch_add(1, Relaxed) % (width - 1)))
    }

    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        canvas.crop([*params.get()?, 0], [1, 2])
    }
}

/// Two frames of the tasks `a` and `b`, each one row of 1, 2, 3 and 4. Only frame 0 has `c`.
fn rows(more: Value) -> Data {
    let data = Data::new();
    for name in ["a/0", "a/1", "b/0", "b/1", "c/0"] {
        data.put(&format!("{name}.npy"), [1, 4], [1_f32, 2., 3., 4.]);
    }
    let tasks = json!({"a": plain(1), "b": plain(1), "c": plain(1)});
    data.describe(with(json!({"tasks": tasks, "missing": "fill_zero"}), more));
    data
}

fn counting(
    data: &Data,
    step: impl Fn(Step) -> Step,
) -> Result<(MultiTaskReader, Arc<AtomicUsize>)> {
    let draws = Arc::new(AtomicUsize::new(0));
    let step = step(CountingCrop(draws.clone()).into());
    Ok((data.builder().transforms([step]).build()?, draws))
}

#[test]
fn a_step_draws_once_for_all_tasks_and_frames() -> TestResult {
    let data = rows(json!({"frames": [0, 1]}));
    let (reader, draws) = counting(&data, |step| step)?;
    reader.batch(["0"], 0)?;
    assert_eq!(draws.load(Relaxed), 1);

    let (reader, draws) = counting(&data, |step| step.per_frame(true))?;
    let batch = reader.batch(["0"], 0)?;
    assert_eq!(draws.load(Relaxed), 2);
    assert_values(&batch["b"], &[1., 2., 2., 3.]);
    Ok(())
}

#[test]
fn neither_a_fill_nor_restoring_runs_a_step_again() -> TestResult {
    let data = rows(json!({}));
    let (reader, draws) = counting(&data, |step| step)?;
    draws.store(1, Relaxed);
    let batch = reader.batch(["1"], 0)?;
    assert_eq!(batch["c"].dims(), [1, 1, 2, 1]);

    let restored = reader.restore("a", &batch, &batch["a"])?;
    let values = restored[0].values().to_f64()?;
    assert_eq!(values[1..3], [2., 3.]);
    assert!(values[0].is_nan() && values[3].is_nan());
    assert_eq!(draws.load(Relaxed), 2);
    Ok(())
}

#[test]
fn a_step_that_only_applies_may_hand_its_numbers_to_a_built_in_one() -> TestResult {
    struct Wrapped(RandomCrop);

    impl Transform for Wrapped {
        fn name(&self) -> &str {
            "wrapped"
        }

        fn apply(&self, canvas: &mut Canvas<'_>, random: &mut Random) -> Result<()> {
            self.0.apply(canvas, random)
        }
    }

    let data = rows(json!({}));
    let crop = RandomCrop::new([1, 2]);
    let wrapped = data
        .builder()
        .transforms([Wrapped(crop.clone()).into()])
        .build()?;
    let plain = data.builder().transforms([crop.into()]).build()?;
    for seed in 0..8 {
        assert_values(
            &wrapped.batch(["0"], seed)?["b"],
            &flat(&plain.batch(["0"], seed)?["a"]),
        );
    }
    Ok(())
}

#[test]
fn a_step_without_work_or_with_other_parameters_is_refused() -> TestResult {
    struct Idle;
    impl Transform for Idle {
        fn name(&self) -> &str {
            "idle"
        }
    }

    let data = rows(json!({}));
    let reader = data.builder().transforms([Idle.into()]).build()?;
    assert_says(
        &reader.get(0).unwrap_err(),
        &["step 1 (idle)", "Transform::apply"],
    );
    assert_says(&Params::new(1_u8).get::<f64>().unwrap_err(), &["f64"]);
    Ok(())
}

#[test]
fn a_plan_tells_the_crop_that_the_batch_shows() -> TestResult {
    let data = rows(json!({"transforms": [{"op": "random_crop", "size": [1, 2]}]}));
    let reader = data.open();
    let mut plans = Vec::new();
    for seed in 0..12 {
        let batch = reader.batch(["0"], seed)?;
        let (plan, x) = (batch.plan(0)?, flat(&batch["a"])[0] as usize - 1);
        let steps: Vec<_> = plan.steps().collect();
        assert_eq!(steps, [("random_crop", &json!({"x": x, "y": 0}))]);
        plans.push((plan, x));
    }
    for (plan, x) in &plans {
        assert_eq!(*plan == plans[0].0, *x == plans[0].1);
    }
    assert!(plans.iter().any(|(_, x)| *x != plans[0].1));
    Ok(())
}

#[test]
fn a_plan_prints_each_step_that_ran_and_what_each_image_got() -> TestResult {
    let data = Data::new();
    data.png("rgb/0.png", [2, 4, 3], &[100; 24]);
    data.put("flow/0.npy", [2, 4, 2], [1_f32; 16]);
    let gamma = json!({"op": "gamma", "gamma": [2, 2], "keys": "rgb"});
    let steps = json!([
        {"op": "resize", "size": [4, 8]},
        {"op": "grayscale", "prob": 0},
        {"op": "random_horizontal_flip", "prob": 1},
        {"op": "one_of", "steps": [{"op": "grayscale"}, gamma], "weights": [0, 1]},
        {"op": "pad", "size": 8},
    ]);
    let tasks = json!({"rgb": {"kind": "rgb"}, "flow": {"kind": "flow"}});
    let batch = data
        .describe(json!({"tasks": tasks, "transforms": steps}))
        .batch();
    let expected = [
        "step 1 (resize)",
        "step 3 (random_horizontal_flip): flips true",
        "step 4.2 (gamma) for rgb: gamma 2.000",
        "step 5 (pad)",
        "rgb: 2×4, resize to 4×8, flip horizontally, pad to 8×8; gamma 2.000",
        "flow: 2×4, resize to 4×8, flip horizontally, pad to 8×8; multiply by [-2.000, 2.000]",
    ];
    assert_eq!(batch.plan(0)?.to_string(), expected.join("\n"));
    assert_eq!(batch.plan(1).unwrap_err().kind(), ErrorKind::Missing);
    Ok(())
}

#[test]
fn a_plan_with_a_function_of_the_user_equals_no_other() -> TestResult {
    struct Doubling;
    impl Transform for Doubling {
        fn name(&self) -> &str {
            "doubling"
        }

        fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
            canvas.map_pixels(|row| row.iter_mut().for_each(|value| *value *= 2.0))
        }
    }

    let data = rows(json!({}));
    let reader = data.builder().transforms([Doubling.into()]).build()?;
    let plan = || reader.batch(["0"], 0)?.plan(0);
    assert_ne!(plan()?, plan()?);
    assert_says(&plan()?, &["a: 1×4; a step's own function"]);
    Ok(())
}

#[test]
fn normals_without_signs_are_refused_after_an_earlier_pass_too() {
    let data = Data::new();
    data.png("normals/0.png", [1, 2, 3], &[128, 128, 255, 0, 128, 128]);
    let steps = json!([{"op": "pad", "size": 4}, {"op": "resize", "size": [2, 2]}]);
    data.describe(json!({"tasks": {"normals": {"kind": "normals"}}, "transforms": steps}));
    assert_says(&data.refusal(), &["normals", "\"offset\": -1"]);
}

#[test]
fn a_crop_for_each_frame_reads_labels_in_frames_that_do_not_deliver_them() -> TestResult {
    let data = Data::new();
    for id in 0..2 {
        data.put(&format!("a/{id}.npy"), [1, 3], [0_f32, 1., 2.]);
        data.put(&format!("labels/{id}.npy"), [1, 3], [0_u8, 0, 1]);
    }
    let crop = json!({
        "op": "random_crop", "size": [1, 2], "max_class_share": 0.5, "by": "labels",
        "per_frame": true,
    });
    let tasks = json!({"a": plain(1), "labels": with(classes(2), json!({"frames": 0}))});
    let manifest = json!({"tasks": tasks, "frames": [0, 1], "transforms": [crop]});
    let reader = data.describe(manifest).open();
    for seed in 0..8 {
        // Only the last two columns have both classes.
        assert_values(&reader.batch(["0"], seed)?["a"], &[1., 2., 1., 2.]);
    }
    Ok(())
}
