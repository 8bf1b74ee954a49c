//! Chances, choices, frames and other tasks' values, which any step can have.

use candle_multitask::transform::{Canvas, Random, Transform};
use candle_multitask::{Representation, Result};
use serde_json::{Value, json};

use crate::common::*;

/// A dataset of grey photos of one pixel, each of brightness 10.
fn greys(count: usize) -> Data {
    let data = Data::new();
    for id in 0..count {
        data.put(&format!("rgb/{id}.npy"), [1, 1, 3], [10u8; 3]);
    }
    data
}

fn times(factor: f64) -> Value {
    json!({"op": "color_jitter", "brightness": [factor, factor]})
}

/// The brightness of each frame of each sample after one step.
fn brightness(data: &Data, frames: Value, step: Value) -> Vec<f64> {
    let tasks = json!({"rgb": {"kind": "rgb"}});
    data.describe(json!({"tasks": tasks, "frames": frames, "transforms": [step]}));
    let channels = flat(&data.batch()["rgb"]);
    channels.iter().step_by(3).map(|red| red.round()).collect()
}

fn share_of(value: f64, values: &[f64]) -> f64 {
    values.iter().filter(|&&other| other == value).count() as f64 / values.len() as f64
}

#[test]
fn steps_run_with_their_chances_and_weights() {
    let data = greys(400);
    let sometimes = with(times(4.0), json!({"prob": 0.5}));
    let steps = [times(2.0), times(3.0), sometimes];
    let step = json!({"op": "one_of", "steps": steps, "weights": [1, 0, 1], "prob": 0.8});
    let found = brightness(&data, Value::Null, step);
    let shares = [10., 20., 30., 40.].map(|value| share_of(value, &found));
    // Three standard deviations of 400 draws.
    assert_near(&shares, &[0.4, 0.4, 0.0, 0.2], 0.075);
    assert_eq!(shares[2], 0.0);
}

#[test]
fn a_chance_does_not_change_the_draws_of_the_step() {
    let data = greys(40);
    let jitter = json!({"op": "color_jitter", "brightness": [2, 20]});
    let always = brightness(&data, Value::Null, jitter.clone());
    let sometimes = brightness(&data, Value::Null, with(jitter, json!({"prob": 0.5})));
    assert!(sometimes.contains(&10.0) && share_of(10.0, &sometimes) < 1.0);
    for (always, sometimes) in always.iter().zip(sometimes) {
        assert!(sometimes == 10.0 || sometimes == *always);
    }
}

#[test]
fn frames_share_a_choice_unless_each_draws_on_its_own() {
    let data = greys(40);
    let choice = json!({"op": "one_of", "steps": [times(2.0), times(3.0)]});
    let differing = |step: Value| {
        let found = brightness(&data, json!([0, 0]), step);
        found.chunks(2).filter(|pair| pair[0] != pair[1]).count()
    };
    assert_eq!(differing(choice.clone()), 0);
    let own = differing(with(choice, json!({"per_frame": true})));
    assert!((10..=30).contains(&own), "{own} of 40 differ");
}

#[test]
fn a_step_can_be_limited_to_some_frames() {
    let step = with(times(2.0), json!({"frames": [1]}));
    assert_eq!(
        brightness(&greys(3), json!([-1, 0, 1]), step),
        [10., 10., 20.]
    );
}

#[test]
fn options_that_cannot_work_are_refused() {
    let data = greys(1);
    let cases = [
        (
            with(times(2.0), json!({"prob": 1.5})),
            "\"prob\" cannot be 1.5",
        ),
        (with(times(2.0), json!({"frames": []})), "empty"),
        (
            with(times(2.0), json!({"frames": [1]})),
            "frame 1, which no task has",
        ),
        (
            json!({"op": "pad", "size": 2, "frames": [0]}),
            "move no pixel",
        ),
        (
            json!({"op": "permute", "prob": 0.5}),
            "alike for every sample",
        ),
        (
            json!({"op": "one_of", "steps": [{"op": "permute"}]}),
            "alike for every sample",
        ),
        (json!({"op": "one_of", "steps": []}), "no \"steps\""),
        (
            json!({"op": "one_of", "steps": [times(2.0)], "weights": [1, 2]}),
            "one weight",
        ),
        (
            json!({"op": "one_of", "steps": [times(2.0)], "weights": [0]}),
            "\"weights\"",
        ),
        (
            json!({"op": "one_of", "steps": [{"op": "padd"}]}),
            "did you mean \"pad\"",
        ),
    ];
    for (step, cause) in cases {
        data.describe(json!({"tasks": {"rgb": {"kind": "rgb"}}, "transforms": [step]}));
        assert_says(&data.builder().build().unwrap_err(), &["step 1", cause]);
    }
}

/// Adds the depth of each pixel to its colour.
struct Fog([String; 1]);

impl Transform for Fog {
    fn name(&self) -> &str {
        "fog"
    }

    fn applies_to(&self, task: &dyn Representation) -> bool {
        task.geometry().is_color()
    }

    fn reads(&self) -> &[String] {
        &self.0
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        let Some(depth) = canvas.values_of("depth") else {
            return Ok(());
        };
        let depth = depth.to_f32()?;
        let [_, width] = canvas.size();
        canvas.map_true_pixels_at(move |pixels, run| {
            for (index, pixel) in pixels.chunks_mut(3).enumerate() {
                pixel[0] += depth[run.y() * width + run.x(index)];
            }
        });
        Ok(())
    }
}

#[test]
fn a_users_step_reads_another_task_of_its_frame_as_it_stands() -> TestResult {
    use candle_multitask::transform::RandomFlip;

    let data = Data::new();
    for (id, depths) in [[1f32, 2.], [3., 4.]].into_iter().enumerate() {
        data.put(&format!("rgb/{id}.npy"), [1, 2, 3], [10u8, 0, 0, 20, 0, 0]);
        data.put(&format!("depth/{id}.npy"), [1, 2], depths);
    }
    for deliver in [true, false] {
        let tasks = json!({"rgb": {"kind": "rgb"}, "depth": {"kind": "depth", "deliver": deliver}});
        data.describe(json!({"tasks": tasks, "frames": [0, 1]}));
        let flip = RandomFlip::horizontal().probability(1.0);
        let builder = data.builder().transform(flip.clone());
        let reader = builder
            .transform(Fog(["depth".into()]))
            .transform(flip)
            .build()?;
        let reds: Vec<f64> = flat(&all(&reader)["rgb"]).into_iter().step_by(3).collect();
        assert_eq!(reds, [11., 22., 13., 24.]);
    }

    let error = data
        .builder()
        .transform(Fog(["dept".into()]))
        .build()
        .unwrap_err();
    assert_says(&error, &["step 1 (fog)", "did you mean \"depth\""]);
    Ok(())
}

#[test]
fn a_key_that_two_parts_of_a_step_read_is_offered_once() {
    let data = Data::counting(1);
    let steps = json!([{"op": "random_horizontal_flip", "zzz": 1}]);
    data.describe(json!({"tasks": {"x": plain(1)}, "transforms": steps}));
    let error = data.builder().build().unwrap_err();
    assert_eq!(error.help().unwrap().matches("prob").count(), 1, "{error}");
}
