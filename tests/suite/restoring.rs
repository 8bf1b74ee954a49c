//! Predictions taken back to the dataset, and the files that a batch came from.

use candle_core::{DType, Device, Tensor};
use candle_multitask::evaluate::Prediction;
use candle_multitask::transform::{Canvas, Random, RandomFlip, Transform, Warp};
use candle_multitask::{
    Array, Batch, ErrorKind, Geometry, MultiTaskReader, Normalization, Npz, Representation, Result,
    Task, Values,
};
use serde_json::{Value, json};

use crate::common::*;

/// The size of the images of `data/scene`.
const HEIGHT: usize = 120;
const WIDTH: usize = 160;

/// The task whose pixels hold their own x and y.
const RAMP: &str = "ramp";
/// How many pixels a value may be blended across, on its way out and back.
const REACH: usize = 2;

/// Tasks of `data/scene`, and steps that all of them can follow.
struct Family {
    tasks: Value,
    steps: Vec<Value>,
}

fn depth() -> Value {
    json!({"kind": "depth", "files": "depth/{id}.png", "scale": 0.0005, "invalid": 0})
}

fn steps_along_axes() -> Vec<Value> {
    vec![
        json!({"op": "random_resize", "scale": [0.8, 1.4]}),
        json!({"op": "random_resized_crop", "size": [110, 150], "area": [0.6, 1]}),
        json!({"op": "random_crop", "size": [60, 80]}),
        json!({"op": "pad", "size": [130, 170]}),
        json!({"op": "random_horizontal_flip", "prob": 0.8}),
        json!({"op": "random_vertical_flip", "prob": 0.8}),
    ]
}

fn common_tasks() -> Value {
    json!({
        "rgb": {"kind": "rgb"},
        "depth": with(depth(), json!({"space": "log"})),
        "normals": {"kind": "normals", "axes": "rdf"},
        // Frames that are moved apart have far more flow than the statistics know.
        "flow": {"kind": "flow", "outliers": "keep"},
        "semantic": classes(12),
        "intrinsics": {"kind": "intrinsics", "files": "camera/{id}.json", "key": "intrinsics"},
    })
}

fn turning() -> Family {
    let more = json!({
        "pose": {"kind": "pose", "files": "camera/{id}.json", "key": "camera_to_world"},
        "points": {"kind": "points", "from": ["depth", "intrinsics"]},
        "world": {"kind": "points", "from": ["depth", "intrinsics", "pose"]},
    });
    let affine = json!({"op": "random_affine", "degrees": 25, "shear": 8, "scale": [0.9, 1.2]});
    let camera = json!({"op": "rotate_camera", "yaw": 8, "pitch": 8, "roll": 20});
    let mut steps = steps_along_axes();
    for step in [affine, camera] {
        steps.push(with(step.clone(), json!({"per_frame": true})));
        steps.push(step);
    }
    steps.push(json!({"op": "random_rotate90"}));
    Family {
        tasks: with(common_tasks(), more),
        steps,
    }
}

fn coming_closer() -> Family {
    let more = json!({
        "disparity": with(depth(), json!({"kind": "disparity"})),
        "inverse": with(depth(), json!({"space": "inverse"})),
    });
    let mut steps = steps_along_axes();
    let closer = json!({"op": "random_resize", "scale": [1.1, 1.4], "scale_depth": true});
    steps.extend([closer.clone(), closer]);
    steps.push(json!({"op": "random_crop", "size": [60, 80], "per_frame": true}));
    Family {
        tasks: with(common_tasks(), more),
        steps,
    }
}

fn ramp() -> Result<Task> {
    let place = |pixel: usize| [(pixel % WIDTH) as f32, (pixel / WIDTH) as f32];
    let places = (0..HEIGHT * WIDTH).flat_map(place).collect();
    Ok(Task::new(Npz::new(RAMP, 2))
        .with_value(Array::new(places, [HEIGHT, WIDTH, 2])?)
        .with_normalization(Normalization::None)
        .with_mask(true))
}

/// The validation frames of `data/scene` under another manifest, which is written into `data`.
fn scene_with(data: &Data, manifest: Value) -> Result<MultiTaskReader> {
    data.describe(with(
        manifest,
        json!({"splits": {"train": {"prefix": "val/"}}}),
    ));
    MultiTaskReader::builder("data/scene")
        .manifest_file(data.path("multitask.json"))
        .task(ramp()?)
        .cache_dir(data.beside("cache"))
        .split("train")
        .build()
}

/// What a perfect model would give: the batch's own values, with NaN where it has none.
fn perfect(batch: &Batch, task: &str, are_channels_first: bool) -> TestResult<Tensor> {
    let values = &batch[task];
    let Some(mask) = batch.mask(task).filter(|_| values.dtype().is_float()) else {
        return Ok(values.clone());
    };
    let axis = mask.rank() - if are_channels_first { 2 } else { 0 };
    let mask = mask.unsqueeze(axis)?.broadcast_as(values.shape())?;
    let holes = Tensor::full(f32::NAN, values.shape(), &Device::Cpu)?;
    Ok(mask.where_cond(values, &holes)?)
}

/// The pixels that are at most `reach` rows and columns away from one.
fn neighbours(pixel: usize, reach: usize) -> impl Iterator<Item = usize> {
    let around =
        move |middle: usize, end: usize| middle.saturating_sub(reach)..end.min(middle + reach + 1);
    let columns = around(pixel % WIDTH, WIDTH);
    let rows = around(pixel / WIDTH, HEIGHT);
    rows.flat_map(move |row| columns.clone().map(move |column| row * WIDTH + column))
}

/// The numbers of an image of the scene's size.
struct Image(Vec<f64>);

impl Image {
    fn pixel(&self, pixel: usize) -> &[f64] {
        let channels = self.0.len() / (HEIGHT * WIDTH);
        &self.0[pixel * channels..][..channels]
    }

    fn has_data(&self, pixel: usize) -> bool {
        self.pixel(pixel)[0].is_finite()
    }

    /// The rim of what was seen is blended with padding, or lacks neighbours on one side.
    fn is_on_rim(&self, pixel: usize) -> bool {
        let with_data = neighbours(pixel, REACH).filter(|&near| self.has_data(near));
        with_data.count() < (2 * REACH + 1).pow(2)
    }

    /// Whether `value` could be a blend of one channel around `pixel`.
    fn could_blend_to(&self, value: f64, pixel: usize, channel: usize, tolerance: f64) -> bool {
        let mut lowest = f64::INFINITY;
        let mut highest = f64::NEG_INFINITY;
        for near in neighbours(pixel, REACH) {
            lowest = lowest.min(self.pixel(near)[channel]);
            highest = highest.max(self.pixel(near)[channel]);
        }
        (lowest - tolerance..=highest + tolerance).contains(&value)
    }

    /// A blend of normals is stretched to unit length, which can take a channel beyond them all.
    /// But it does not leave the cone around one of them that holds the others.
    fn could_turn_to(&self, normal: &[f64], pixel: usize, tolerance: f64) -> bool {
        let own = self.pixel(pixel);
        let others = neighbours(pixel, REACH).map(|near| distance(self.pixel(near), own));
        distance(normal, own) <= others.fold(0.0, f64::max) + tolerance
    }
}

fn distance(from: &[f64], to: &[f64]) -> f64 {
    let squares = from.iter().zip(to).map(|(from, to)| (from - to).powi(2));
    squares.sum::<f64>().sqrt()
}

/// Most values must equal the truth. Resampling blurs the others, at the edges of objects, but
/// only with their neighbours.
fn assert_is_truth(truth: &MultiTaskReader, prediction: &Prediction, case: &str) -> TestResult {
    let task = prediction.task();
    let raw = truth.with_tasks([task])?.get_raw(prediction.id())?;
    let expected = Image(flat(&raw[task]));
    let found = Image(prediction.values().to_f64()?);
    assert_eq!(found.0.len(), expected.0.len(), "{task} in {case}");
    let tolerance = if task == "rgb" { 4.0 } else { 0.01 };
    let mut seen = 0;
    let mut blurred = 0;
    let mut strays = 0;
    for pixel in 0..HEIGHT * WIDTH {
        if !found.has_data(pixel) || !expected.has_data(pixel) {
            continue;
        }
        for (channel, &value) in found.pixel(pixel).iter().enumerate() {
            seen += 1;
            if (value - expected.pixel(pixel)[channel]).abs() <= tolerance {
                continue;
            }
            blurred += 1;
            if expected.could_blend_to(value, pixel, channel, tolerance) {
                continue;
            }
            strays += 1;
            let is_stretched =
                task == "normals" && expected.could_turn_to(found.pixel(pixel), pixel, tolerance);
            assert!(
                is_stretched || found.is_on_rim(pixel),
                "pixel {pixel} of {task} is wrong in {case}"
            );
        }
    }
    assert!(
        seen > 1500 && blurred < seen / 3 && strays <= seen / 30,
        "of {seen} values of {task}, {blurred} are blurred and {strays} are no blend in {case}"
    );
    Ok(())
}

/// Linear resampling leaves a ramp as it is, so each pixel must come back with its own place.
/// `delivered` has the places that the model saw, and none of those may be lost.
fn assert_is_in_place(prediction: &Prediction, delivered: &Tensor, case: &str) -> TestResult {
    let found = Image(prediction.values().to_f64()?);
    for pixel in (0..HEIGHT * WIDTH).filter(|&pixel| found.has_data(pixel)) {
        let place = [(pixel % WIDTH) as f64, (pixel / WIDTH) as f64];
        let error = distance(found.pixel(pixel), &place);
        // Under perspective, a ramp is not quite straight.
        let tolerance = if found.is_on_rim(pixel) { 1.0 } else { 0.002 };
        assert!(error < tolerance, "{place:?} is off by {error} in {case}");
    }
    let seen = flat(delivered);
    for place in seen.chunks(2).filter(|place| place[0].is_finite()) {
        let pixel = place[1].round() as usize * WIDTH + place[0].round() as usize;
        let is_restored = neighbours(pixel, 1).any(|near| found.has_data(near));
        assert!(is_restored, "{place:?} is lost in {case}");
    }
    Ok(())
}

fn check_round_trips(family: &Family, seeds: std::ops::Range<u64>) -> TestResult {
    let data = Data::new();
    let truth = scene_with(&data, json!({"tasks": family.tasks}))?;
    for seed in seeds {
        let mut below = random(seed);
        let mut steps = Vec::new();
        for _ in 0..4 {
            steps.push(family.steps[below(family.steps.len())].clone());
            // A later crop has to fit.
            steps.push(json!({"op": "pad", "size": [80, 80]}));
        }
        let are_channels_first = seed % 2 == 0;
        if are_channels_first {
            steps.push(json!({"op": "permute", "bgr": true}));
        }
        let case = format!("seed {seed}: {}", json!(steps));
        let manifest = json!({
            "tasks": family.tasks,
            "frames": [0, 1],
            "normalization": "standardization",
            "transforms": steps,
        });
        let reader = scene_with(&data, manifest)?;
        let batch = reader.batch(["val/1"], seed)?;
        let photos = reader.with_tasks(["rgb"])?;
        let batch_of_photos = photos.batch(["val/1"], seed)?;

        let ramp = perfect(&batch, RAMP, are_channels_first)?;
        let restored = reader.restore(RAMP, &batch, &ramp)?;
        for frame in [0, 1] {
            let mut delivered = ramp.get(0)?.get(frame)?;
            if are_channels_first {
                delivered = delivered.permute((1, 2, 0))?;
            }
            assert_is_in_place(&restored[frame], &delivered, &case)?;
        }
        for (task, _) in family.tasks.as_object().unwrap() {
            if ["intrinsics", "pose"].contains(&task.as_str()) {
                continue;
            }
            let prediction = perfect(&batch, task, are_channels_first)?;
            let restored = reader.restore(task, &batch, &prediction)?;
            assert_eq!(ids_of(&restored), ["val/1", "val/2"]);
            let by_photos = photos.restore(task, &batch_of_photos, &prediction)?;
            for frame in [&restored[0], &restored[1], &by_photos[0]] {
                assert_is_truth(&truth, frame, &case)?;
            }
        }
    }
    Ok(())
}

#[test]
fn the_truth_comes_back_through_any_steps_that_turn() -> TestResult {
    check_round_trips(&turning(), 0..8)
}

#[test]
fn the_truth_comes_back_through_any_steps_that_come_closer() -> TestResult {
    check_round_trips(&coming_closer(), 100..105)
}

/// Linear resampling keeps a field that is linear in x and y, so all of it must come back.
#[test]
fn smooth_flow_comes_back_to_three_thousandths_of_a_pixel() -> TestResult {
    let flow_at = |pixel: usize| {
        let [x, y] = [(pixel % WIDTH) as f64, (pixel / WIDTH) as f64];
        [0.05 * x - 0.02 * y + 1.5, 0.03 * x + 0.04 * y - 6.0]
    };
    let data = Data::new();
    data.put(
        "flow/0.npy",
        [HEIGHT, WIDTH, 2],
        (0..HEIGHT * WIDTH).flat_map(flow_at),
    );
    let mut choices = steps_along_axes();
    choices.push(json!({"op": "random_affine", "degrees": 25, "shear": 8, "scale": [0.9, 1.2]}));
    choices.push(json!({"op": "random_rotate90"}));
    for seed in 0..12 {
        let mut below = random(seed);
        let pad = json!({"op": "pad", "size": [80, 80]});
        let steps = [(); 3].map(|()| [choices[below(choices.len())].clone(), pad.clone()]);
        let manifest = json!({"tasks": {"flow": {"kind": "flow"}}, "transforms": steps.concat()});
        let reader = data.describe(manifest.clone()).open();
        let batch = reader.batch([0], seed)?;
        let restored = reader.restore("flow", &batch, &perfect(&batch, "flow", false)?)?;
        let found = Image(restored[0].values().to_f64()?);
        let inner = (0..HEIGHT * WIDTH).filter(|&pixel| !found.is_on_rim(pixel));
        let errors = inner.map(|pixel| distance(found.pixel(pixel), &flow_at(pixel)));
        let worst = errors.reduce(f64::max).ok_or("nothing has come back")?;
        assert!(worst < 0.003, "it is off by {worst} in {manifest}");
    }
    Ok(())
}

#[test]
fn a_checkerboard_of_labels_comes_back_from_two_enlargements() -> TestResult {
    let data = Data::new();
    let board: Vec<u32> = (0..20 * 30)
        .map(|pixel| (pixel / 30 + pixel % 30) % 2)
        .collect();
    data.put("x/0.npy", [20, 30], board.clone());
    let first = json!({"op": "resize", "size": [23, 34]});
    let second = json!({"op": "resize", "size": [27, 39]});
    // At an earlier place, the last two would make a resize shrink.
    for (other, first_place) in [
        (json!({"op": "random_horizontal_flip", "prob": 1}), 0),
        (json!({"op": "center_crop", "size": [19, 27]}), 0),
        (json!({"op": "pad", "size": [24, 36]}), 1),
        (json!({"op": "random_rotate90"}), 2),
    ] {
        for place in first_place..3 {
            let mut steps = vec![first.clone(), second.clone()];
            steps.insert(place, other.clone());
            let manifest = json!({"tasks": {"x": classes(2)}, "transforms": steps});
            let reader = data.describe(manifest.clone()).open();
            for seed in 0..4 {
                let batch = reader.batch([0], seed)?;
                let restored = reader.restore("x", &batch, &batch["x"])?;
                let labels = restored[0].values().to_labels()?;
                let seen = labels.iter().zip(&board).filter(|(label, _)| **label < 2);
                assert!(seen.clone().count() > 250, "{manifest}");
                assert_eq!(
                    seen.filter(|(label, truth)| label != truth).count(),
                    0,
                    "{manifest}"
                );
            }
        }
    }
    Ok(())
}

fn ids_of(restored: &[Prediction]) -> Vec<&str> {
    restored.iter().map(Prediction::id).collect()
}

#[track_caller]
fn assert_restored(prediction: &Prediction, expected: &[f64]) {
    assert_near(&prediction.values().to_f64().unwrap(), expected, 1e-5);
}

fn tensor(values: &[f32], shape: &[usize]) -> Tensor {
    Tensor::from_slice(values, shape, &Device::Cpu).unwrap()
}

/// One sample, whose task `x` is a row of four pixels.
fn row_of_four(task: Value, steps: Value) -> Data {
    let data = Data::new();
    data.put("x/0.npy", [1, 4], [0_u8, 1, 1, 0]);
    data.describe(json!({"tasks": {"x": task}, "transforms": steps}));
    data
}

#[test]
fn padding_does_not_stand_in_for_what_was_cropped_away() -> TestResult {
    let steps = json!([
        {"op": "center_crop", "size": [1, 2]},
        {"op": "pad", "size": [1, 4]},
        {"op": "random_horizontal_flip", "prob": 1},
        {"op": "normalize", "mean": [10], "std": [2], "keys": ["x"]},
    ]);
    let data = row_of_four(plain(1), steps);
    let reader = data.open();
    let prediction = tensor(&[1., 2., 3., 4.], &[1, 1, 4]);
    for dtype in [DType::BF16, DType::F16, DType::F32, DType::F64] {
        let restored = reader.restore("x", &all(&reader), &prediction.to_dtype(dtype)?)?;
        assert_restored(&restored[0], &[NAN, 18., 16., NAN]);
    }
    Ok(())
}

#[test]
fn scores_are_resampled_before_the_highest_is_taken() -> TestResult {
    let data = row_of_four(classes(3), json!([{"op": "permute"}]));
    let reader = data.open();
    // The middle class wins in neither coarse pixel, but does at a quarter of the way between them.
    let scores = tensor(&[0., -8., -1., -1., -8., 0.], &[1, 3, 1, 2]);
    let restored = reader.restore("x", &all(&reader), &scores)?;
    assert_eq!(restored[0].values().to_labels()?, [0, 1, 1, 2]);

    let restored = reader.restore("x", &all(&reader), &scores.argmax(1)?)?;
    assert_eq!(restored[0].values().to_labels()?, [0, 0, 2, 2]);

    let no_class = Tensor::new(&[[[0_i64, 1, 2, 3]]], &Device::Cpu)?;
    let error = reader.restore("x", &all(&reader), &no_class).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Label);
    Ok(())
}

#[test]
fn flow_into_a_view_of_another_size_comes_back() -> TestResult {
    let data = Data::new();
    data.put("left/0.npy", [2, 2], [0_f32; 4]);
    data.put("right/0.npy", [4, 4], [0_f32; 16]);
    data.put("flow/0.npy", [2, 2, 2], [1_f32, 0.5].repeat(4));
    let tasks = json!({
        "left": with(plain(1), json!({"view": "left"})),
        "right": with(plain(1), json!({"view": "right"})),
        "flow": {"kind": "flow", "view": "left", "to": "right"},
    });
    let steps = json!([{"op": "random_horizontal_flip", "prob": 1}]);
    let reader = data
        .describe(json!({"tasks": tasks, "transforms": steps}))
        .open();
    // A pixel at x ends at x + 1, so flipped it goes from 1 − x to 3 − (x + 1).
    // Within one size, the flip would negate it.
    let prediction = tensor(&[1., 0.5].repeat(4), &[1, 2, 2, 2]);
    for reader in [reader.with_tasks(["left"])?, reader] {
        let restored = reader.restore("flow", &all(&reader), &prediction)?;
        assert_restored(&restored[0], &[1., 0.5].repeat(4));
    }
    Ok(())
}

#[test]
fn a_fill_and_a_task_that_is_not_delivered_go_back_as_their_image() -> TestResult {
    let data = Data::new();
    for id in 0..2 {
        data.put(&format!("x/{id}.npy"), [1, 2], [0_f32; 2]);
    }
    data.put("y/0.npy", [1, 2], [0_f32; 2]);
    let hidden = json!({"kind": "disparity", "files": "y/{id}.npy", "deliver": false});
    let reader = data
        .describe(json!({
            "tasks": {"x": plain(1), "y": plain(1), "hidden": hidden},
            "missing": "fill_zero",
            "transforms": [
                {"op": "resize", "size": [1, 4]},
                {"op": "random_horizontal_flip", "prob": 1},
            ],
        }))
        .open();
    let batch = all(&reader);
    let prediction = tensor(&[1., 3., 5., 7.].repeat(2), &[2, 1, 4, 1]);
    assert_restored(&reader.restore("y", &batch, &prediction)?[1], &[6., 2.]);
    assert_restored(
        &reader.restore("hidden", &batch, &prediction)?[1],
        &[3., 1.],
    );
    assert_eq!(batch.files("y")?[1], [""; 0]);
    Ok(())
}

#[test]
fn each_joined_dataset_goes_back_by_its_own_steps() -> TestResult {
    let normalize = |mean| json!({"op": "normalize", "mean": [mean], "std": [1], "keys": ["x"]});
    let flip = json!({"op": "random_horizontal_flip", "prob": 1});
    let first = row_of_four(plain(1), json!([normalize(10)]));
    let second = row_of_four(plain(1), json!([flip, normalize(20)]));
    let reader = first.open();
    let batch = first_batch(
        reader
            .loader()
            .join(&second.open())
            .pool_statistics(false)
            .batch_size(2),
    )?;
    let prediction = tensor(&[1., 2., 3., 4.].repeat(2), &[2, 1, 4, 1]);
    let restored = reader.restore("x", &batch, &prediction)?;
    let expected = [[11., 12., 13., 14.], [24., 23., 22., 21.]];
    assert_eq!(restored.len(), 2);
    for (prediction, &dataset) in restored.iter().zip(batch.datasets()) {
        assert_restored(prediction, &expected[dataset]);
    }
    Ok(())
}

/// Crops to the first bright pixel, which takes the values to know.
struct CropToBright;

impl Transform for CropToBright {
    fn name(&self) -> &str {
        "crop_to_bright"
    }

    fn apply(&self, canvas: &mut Canvas, _: &mut Random) -> Result<()> {
        let mut x = 0;
        if let Some(values) = canvas.true_values()? {
            x = values.to_f32()?.iter().take_while(|it| **it == 0.0).count();
        }
        canvas.crop([x, 0], [1, 1])
    }
}

struct Scramble;

impl Transform for Scramble {
    fn name(&self) -> &str {
        "scramble"
    }

    fn apply(&self, canvas: &mut Canvas, _: &mut Random) -> Result<()> {
        canvas.map_to(canvas.size(), Ok)
    }
}

#[test]
fn a_step_of_the_user_is_undone_if_it_says_where_pixels_go() -> TestResult {
    let data = row_of_four(plain(1), json!([]));
    let reader = data.builder().transform(CropToBright).build()?;
    let restored = reader.restore("x", &all(&reader), &tensor(&[7.], &[1, 1, 1, 1]))?;
    assert_restored(&restored[0], &[NAN, 7., NAN, NAN]);

    let reader = data.builder().transform(Scramble).build()?;
    let batch = all(&reader);
    let error = reader.restore("x", &batch, &batch["x"]).unwrap_err();
    assert_says(&error, &["\"x\"", "map_to"]);
    Ok(())
}

/// Each pixel holds the number of some column of its image.
struct Columns;

impl Representation for Columns {
    fn name(&self) -> &str {
        "x"
    }

    fn channels(&self) -> usize {
        1
    }

    fn geometry(&self) -> Geometry {
        Geometry::image().with_warp_hook()
    }

    fn follow_warp(&self, values: Values, warp: &Warp) -> Result<Values> {
        let columns = values.to_f64()?.into_iter();
        let moved = columns.map(|column| warp.apply(column, 0.0)[0] as f32);
        Values::new(moved.collect(), values.shape())
    }
}

#[test]
fn the_hook_of_a_kind_is_given_the_inverse_warp() -> TestResult {
    let data = row_of_four(plain(1), json!([]));
    let flip = RandomFlip::horizontal().probability(1.0);
    let builder = data.bare().task(Columns).transform(CropToBright);
    let reader = builder.transform(flip).build()?;
    // The crop starts at column 1, so the flipped column -2 is the stored column 3.
    let restored = reader.restore("x", &all(&reader), &tensor(&[-2.], &[1, 1, 1, 1]))?;
    assert_restored(&restored[0], &[NAN, 3., NAN, NAN]);
    Ok(())
}

#[test]
fn a_skipped_sample_gives_no_prediction() -> TestResult {
    let data = Data::counting(3);
    data.write("x/1.npy", "damaged");
    let reader = data.open();
    let batch = first_batch(reader.loader().batch_size(3).skip_corrupt(true))?;
    let restored = reader.restore("x", &batch, &batch["x"])?;
    assert_eq!(ids_of(&restored), ["0", "2"]);
    assert_restored(&restored[1], &[2.]);
    Ok(())
}

#[test]
fn what_cannot_be_undone_is_refused() -> TestResult {
    let reader = scene().split("val").build()?;
    let batch = reader.batch(0..1, 0)?;
    let cases: [(&str, &[usize], &str); 6] = [
        ("depth", &[2, 1, 120, 160], "for each sample"),
        ("depth", &[1, 1, 60, 160], "one whole number"),
        ("semantic", &[1, 11, 120, 160], "12 class scores"),
        ("flow", &[1, 2, 60, 80], "whose pixels"),
        ("pose", &[1, 4, 4], "no image"),
        ("dept", &[1, 1, 120, 160], "depth"),
    ];
    for (task, shape, words) in cases {
        let prediction = Tensor::zeros(shape, DType::F32, &Device::Cpu)?;
        let error = reader.restore(task, &batch, &prediction).unwrap_err();
        assert_says(&error, &[task, words]);
    }
    let own = Batch::collate(&[reader.get(0)?])?;
    let error = reader.restore("depth", &own, &own["depth"]).unwrap_err();
    assert_says(&error, &["Batch::collate"]);
    Ok(())
}

#[test]
fn a_batch_tells_the_ids_and_files_of_its_frames() -> TestResult {
    let data = Data::new();
    let reader = scene_with(&data, json!({"tasks": turning().tasks, "frames": [-1, 0]}))?;
    let batch = reader.batch(["val/1", "val/4"], 0)?;
    let ids = ["val/0", "val/1", "val/3", "val/4"];
    assert_eq!(batch.frame_ids("rgb")?, ids.map(Some));
    for (files, id) in batch.files("points")?.iter().zip(ids) {
        assert_eq!(files.len(), 2);
        assert_says(
            &files.join(" "),
            &[&format!("depth/{id}.png"), &format!("camera/{id}.json")],
        );
    }
    assert_eq!(batch.files("rbg").unwrap_err().kind(), ErrorKind::Missing);
    Ok(())
}

#[test]
fn an_output_on_padding_stays_out_of_the_restored_image() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [6, 8], [1f32; 48]);
    let turn = json!({"op": "random_affine", "degrees": [20, 20], "scale": [0.6, 0.6]});
    let shrink = [
        json!({"op": "pad", "size": 8}),
        json!({"op": "resize", "size": 4}),
    ];
    for steps in [json!(shrink), json!([turn])] {
        let reader = data
            .describe(json!({"tasks": {"x": plain(1)}, "transforms": steps}))
            .open();
        let batch = all(&reader);
        // It is 1 on the image, and 1000 on padding.
        let restored = reader.restore("x", &batch, &batch["x"].affine(-999.0, 1000.0)?)?;
        assert_near(&restored[0].values().to_f64()?, &[1.0; 48], 1e-3);
    }
    Ok(())
}
