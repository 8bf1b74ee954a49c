//! What the plan of a sample decides before any pixel is made, and what users' steps see of it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use candle_multitask::transform::*;
use candle_multitask::*;
use serde_json::json;

use crate::common::{IGNORED, *};

/// Adds a number to every value, and notes what it has seen.
struct Add {
    amount: f32,
    in_one_pass: bool,
    seen: Arc<Mutex<Vec<f64>>>,
}

impl Transform for Add {
    fn name(&self) -> &str {
        "add"
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        let amount = self.amount;
        let seen = self.seen.clone();
        let add = move |values: &mut [f32]| {
            for value in values {
                seen.lock().unwrap().push((*value).into());
                *value += amount;
            }
        };
        if self.in_one_pass {
            return canvas.map_pixels(add);
        }
        canvas.map(|values| {
            let mut numbers = values.to_f32()?;
            add(&mut numbers);
            Values::new(numbers, values.shape())
        })
    }
}

#[test]
fn a_users_step_sees_normalized_values_and_later_steps_see_true_ones() -> TestResult {
    let data = Data::new();
    data.put("flow/0.npy", [1, 2, 2], [3f32, 5., 7., 9.]);
    for in_one_pass in [true, false] {
        // The flow is (3, 5) and (7, 9), and `normalize` gives (x − 1) / 2. Adding 1 to that adds
        // 2 to the true flow. The flip then negates u, and the zoom doubles v.
        for (amount, expected) in [(0., [-4., 8.5, -2., 4.5]), (1., [-5., 10.5, -3., 6.5])] {
            let seen = Arc::default();
            let add = Add {
                amount,
                in_one_pass,
                seen: Arc::clone(&seen),
            };
            let reader = data
                .bare()
                .task(Flow::new("flow"))
                .transform(Step::from(Normalize::new([1.], [2.])).keys(["flow"]))
                .transform(add)
                .transform(RandomFlip::horizontal().probability(1.))
                .transform(Resize::new([2, 2]))
                .build()?;
            assert_values(&reader.get(0)?["flow"], &expected.repeat(2));
            let mut seen = seen.lock().unwrap().clone();
            seen.sort_by(f64::total_cmp);
            assert_near(&seen, &[1., 2., 3., 4.], 1e-6);
        }
    }
    Ok(())
}

#[test]
fn map_pixels_changes_only_the_pixels_that_survive_and_leaves_labels_alone() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 4], [1u8, 2, 3, 4]);
    let seen = Arc::default();
    let add = Add {
        amount: 10.,
        in_one_pass: true,
        seen: Arc::clone(&seen),
    };
    let labels = Task::new(Classification::new("labels", 5)).with_files("x/{id}.npy");
    let builder = data
        .bare()
        .task(Npz::new("x", 1))
        .task(labels)
        .transform(add);
    let builder = builder
        .transform(Crop::new([1, 0], [1, 2]))
        .transform(Pad::new([1, 3]));
    let sample = builder.build()?.get(0)?;
    assert_values(&sample["x"], &[12., 13., 0.]);
    assert_values(&sample["labels"], &[2., 3., IGNORED]);
    assert_eq!(*seen.lock().unwrap(), [2., 3.]);
    Ok(())
}

#[test]
fn only_sizes_that_are_made_count_against_the_limit() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [100, 100], vec![7u8; 100 * 100]);
    let open = |crop: usize| {
        let steps = json!([
            {"op": "random_resize", "scale": [30, 40]},
            {"op": "random_crop", "size": crop},
        ]);
        let tasks = json!({"x": with(classes(150), json!({"one_hot": true}))});
        data.describe(json!({"tasks": tasks, "transforms": steps}));
        data.builder()
            .limits(Limits::default().array_bytes(1 << 20))
    };
    let pixels = open(4).build()?.get(0)?["x"].argmax(2)?;
    assert_values(&pixels, &[7.; 16]);
    assert_eq!(
        open(64).build()?.get(0).unwrap_err().kind(),
        ErrorKind::Limit
    );
    assert_says(
        &open(64).check()?,
        &["do not fit the transforms", "over the limit"],
    );
    Ok(())
}

/// Draws until it likes the number.
struct Picky;

impl Transform for Picky {
    fn name(&self) -> &str {
        "picky"
    }

    fn apply(&self, _: &mut Canvas<'_>, random: &mut Random) -> Result<()> {
        while random.below(3) != 1 {}
        Ok(())
    }
}

#[test]
fn check_tries_both_ends_of_every_draw() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [30, 30], (0..900).map(|value| value as f32));
    let faults = |scale: [f64; 2]| {
        let builder = data.bare().task(Npz::new("x", 1)).transform(Picky);
        let builder = builder.transform(RandomResize::new(scale));
        builder.transform(RandomCrop::new(25)).check()
    };
    assert_eq!(faults([0.9, 9.])?.faults(), 0);
    assert_says(&faults([0.8, 9.])?, &["random_crop", "24×24", "pad"]);
    assert_says(
        &faults([1., 35000.])?,
        &["random_resize", "1050000×1050000"],
    );
    Ok(())
}

#[test]
fn skipping_corrupt_samples_hides_no_size_that_does_not_fit() -> TestResult {
    let data = Data::counting(2);
    let reader = data.builder().transform(RandomCrop::new(2)).build()?;
    let error = first_batch(reader.loader().skip_corrupt(true)).unwrap_err();
    assert_says(&error, &["x/0.npy", "random_crop", "does not fit"]);
    Ok(())
}

#[test]
fn a_damaged_header_is_corruption_and_not_a_size_that_does_not_fit() -> TestResult {
    let data = Data::new();
    data.put("x/0.npz", [4, 4], [1u8; 16]);
    data.put("x/1.npz", [4, 4], [2u8; 16]);
    let mut bytes = std::fs::read(data.path("x/0.npz"))?;
    let shape = bytes.windows(5).position(|text| text == b"(4, 4").unwrap();
    bytes[shape..][..5].copy_from_slice(b"(2, 8");
    data.write("x/0.npz", bytes);

    let reader = data
        .bare()
        .task(Npz::new("x", 1))
        .transform(CenterCrop::new(3))
        .build()?;
    assert_eq!(reader.get(0).unwrap_err().kind(), ErrorKind::Corrupt);
    let batch = first_batch(reader.loader().batch_size(2).skip_corrupt(true))?;
    assert_values(&batch["x"], &[[0.; 9], [2.; 9]].concat());
    Ok(())
}

#[test]
fn no_sample_is_decoded_twice_when_the_first_turns_out_to_be_corrupt() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [2, 2], [9u8; 4]);
    data.put("x/1.npy", [1, 1], [1u8]);
    data.put("x/2.npy", [1, 1], [2f32]);
    data.put("x/3.npy", [1, 1], [3u8]);
    for (id, label) in [7u8, 0, 1, 0].into_iter().enumerate() {
        data.put(&format!("y/{id}.npy"), [1, 1], [label]);
    }
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let copy = Derived::new("copy", 1, ["x"], move |inputs| {
        counter.fetch_add(1, Relaxed);
        Ok(inputs[0].clone())
    });
    let builder = data.bare().task(Npz::new("x", 1)).task(copy);
    let reader = builder.task(Classification::new("y", 2)).build()?;
    // The first sample has another size and an unknown label, and the third has another dtype.
    let loader = reader.loader().batch_size(4).threads(1).skip_corrupt(true);
    let batch = first_batch(loader.finish_on_device(true))?;
    assert_values(&batch["x"], &[0., 1., 2., 3.]);
    assert_values(&batch["x.valid"], &[0., 1., 1., 1.]);
    assert_values(&batch["y"], &[IGNORED, 0., 1., 0.]);
    assert_eq!(calls.load(Relaxed), 4);
    Ok(())
}

#[test]
fn a_join_of_two_views_delivers_no_task_that_one_of_them_hides() -> TestResult {
    let data = Data::counting(1);
    data.put("y/0.npy", [1, 1], [1u8]);
    data.describe(json!({"tasks": {"x": plain(1), "y": classes(2)}}));
    let labelled = data.open();
    let unlabelled = labelled.with_tasks(["x"])?;
    let batch = first_batch(unlabelled.loader().join(&labelled).batch_size(2))?;
    assert_values(&batch["y"], &[IGNORED, 1.]);
    assert_eq!(batch.present("y"), Some(&[false, true][..]));
    Ok(())
}

#[test]
fn a_batch_that_cannot_fit_in_memory_is_refused_before_it_is_made() -> TestResult {
    // Each sample takes almost a gibibyte, and together they take a hundred terabytes.
    let data = Data::counting(1);
    let reader = data.builder().transform(Resize::new(16_000)).build()?;
    let error = reader.batch(vec![0; 100_000], 0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Memory);
    assert_says(&error, &["does not fit in memory", "1024000000 bytes"]);
    Ok(())
}
