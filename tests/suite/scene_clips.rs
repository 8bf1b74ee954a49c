//! On the rendered scene, the tasks of a clip still agree with each other after any steps.

use candle_multitask::{Batch, MultiTaskReader};
use serde_json::{Value, json};

use crate::common::*;

const HEIGHT: usize = 48;
const WIDTH: usize = 56;

/// One to three steps that move pixels, and then two that bring every frame to one size.
fn random_steps(random: &mut impl FnMut(usize) -> usize) -> Vec<Value> {
    let for_any_frame = [
        json!({"op": "random_affine", "degrees": 40, "scale": [0.9, 1.3], "shear": 10}),
        json!({"op": "rotate_camera", "yaw": 6, "pitch": 6, "roll": 30}),
        json!({"op": "rotate_camera", "yaw": 6, "fov": [35, 50], "size": [90, 110]}),
        json!({"op": "random_resize", "scale": [0.8, 1.3], "stretch": [0.8, 1.2]}),
        json!({"op": "random_resized_crop", "size": [80, 100], "area": [0.6, 1]}),
    ];
    let for_all_frames = [
        json!({"op": "random_rotate90"}),
        json!({"op": "random_horizontal_flip", "prob": 1}),
        json!({"op": "random_vertical_flip", "prob": 1}),
        json!({"op": "resize", "size": [80, 120], "interpolation": "cubic"}),
    ];
    let mut steps = Vec::new();
    for _ in 0..=random(3) {
        steps.push(match random(3) {
            0 => for_all_frames[random(4)].clone(),
            1 => for_any_frame[random(5)].clone(),
            _ => with(for_any_frame[random(5)].clone(), json!({"per_frame": true})),
        });
    }
    steps.push(json!({"op": "pad", "size": [HEIGHT, WIDTH]}));
    steps.push(json!({"op": "center_crop", "size": [HEIGHT, WIDTH]}));
    steps
}

fn clips_of_scene(scratch: &Data, steps: &[Value]) -> TestResult<MultiTaskReader> {
    let scene: Value = serde_json::from_slice(&std::fs::read("data/scene/multitask.json")?)?;
    let tasks = scene["tasks"].clone();
    scratch.describe(json!({"tasks": tasks, "frames": [0, 1], "transforms": steps}));
    let builder = MultiTaskReader::builder("data/scene").no_cache();
    Ok(builder
        .manifest_file(scratch.path("multitask.json"))
        .build()?)
}

/// One frame of the first sample of a batch.
struct Frame {
    depth: Vec<f64>,
    flow: Vec<f64>,
    normals: Vec<f64>,
    labels: Vec<f64>,
    camera: Vec<f64>,
    pose: Vec<f64>,
}

impl Frame {
    fn of(batch: &Batch, index: usize) -> Self {
        let values = |task: &str| flat(&batch[task].get(0).unwrap().get(index).unwrap());
        Self {
            depth: values("depth"),
            flow: values("flow"),
            normals: values("normals"),
            labels: values("semantic"),
            camera: values("intrinsics"),
            pose: values("pose"),
        }
    }

    /// A direction in the camera's frame, in the world's.
    fn turned(&self, direction: &[f64]) -> [f64; 3] {
        [0, 1, 2].map(|row| (0..3).map(|i| self.pose[4 * row + i] * direction[i]).sum())
    }

    /// The point in the world that a pixel shows.
    fn point(&self, x: usize, y: usize) -> [f64; 3] {
        let camera = &self.camera;
        let down = (y as f64 - camera[5]) / camera[4];
        let right = (x as f64 - camera[2] - camera[1] * down) / camera[0];
        let depth = self.depth[y * WIDTH + x];
        let turned = self.turned(&[right * depth, down * depth, depth]);
        [0, 1, 2].map(|axis| turned[axis] + self.pose[4 * axis + 3])
    }

    /// The depth between four pixels, or NaN if one of them is outside the image.
    fn depth_at(&self, x: f64, y: f64) -> f64 {
        let is_inside = |at: f64, side: usize| (0.0..side as f64 - 1.0).contains(&at);
        if !is_inside(x, WIDTH) || !is_inside(y, HEIGHT) {
            return NAN;
        }
        let along_row = |row: usize| {
            let left = row * WIDTH + x as usize;
            self.depth[left] * (1.0 - x.fract()) + self.depth[left + 1] * x.fract()
        };
        along_row(y as usize) * (1.0 - y.fract()) + along_row(y as usize + 1) * y.fract()
    }

    /// The pixel and the depth at which this frame sees a point of the world.
    fn seen(&self, point: [f64; 3]) -> [f64; 3] {
        let pose = &self.pose;
        let along = |axis: usize| -> f64 {
            (0..3)
                .map(|i| pose[4 * i + axis] * (point[i] - pose[4 * i + 3]))
                .sum()
        };
        let [right, down, depth] = [0, 1, 2].map(along);
        let camera = &self.camera;
        let x = (camera[0] * right + camera[1] * down) / depth + camera[2];
        let y = camera[4] * down / depth + camera[5];
        [x, y, depth]
    }
}

/// How far the tasks miss each other, for each pixel where that can be told.
#[derive(Default)]
struct Misses {
    flow_pixels: Vec<f64>,
    depth_shares: Vec<f64>,
    normal_distances: Vec<f64>,
    other_labels: Vec<f64>,
}

impl Misses {
    fn add(&mut self, first: &Frame, second: &Frame, x: usize, y: usize) {
        let here = y * WIDTH + x;
        let [new_x, new_y, new_depth] = second.seen(first.point(x, y));
        let miss_x = x as f64 + first.flow[2 * here] - new_x;
        let miss_y = y as f64 + first.flow[2 * here + 1] - new_y;
        self.flow_pixels.push(miss_x.hypot(miss_y));

        let seen_depth = second.depth_at(new_x, new_y);
        if seen_depth.is_nan() {
            return;
        }
        self.depth_shares.push((seen_depth / new_depth - 1.0).abs());
        let there = new_y.round() as usize * WIDTH + new_x.round() as usize;
        self.other_labels
            .push(f64::from(first.labels[here] != second.labels[there]));
        let normal = first.turned(&first.normals[3 * here..]);
        let other = second.turned(&second.normals[3 * there..]);
        let squares = (0..3).map(|axis| (normal[axis] - other[axis]).powi(2));
        self.normal_distances.push(squares.sum::<f64>().sqrt());
    }
}

/// The number that this `share` of those that are not NaN stay below.
fn quantile(share: f64, mut numbers: Vec<f64>) -> f64 {
    numbers.retain(|number| !number.is_nan());
    assert!(numbers.len() > 50, "too few pixels can be compared");
    numbers.sort_by(f64::total_cmp);
    numbers[(numbers.len() as f64 * share) as usize]
}

#[test]
fn after_any_steps_depth_and_poses_carry_a_frame_onto_the_next_and_so_does_flow() -> TestResult {
    let scratch = Data::new();
    let mut random = random(11);
    for seed in 0..40 {
        let steps = random_steps(&mut random);
        let reader = clips_of_scene(&scratch, &steps)?;
        let batch = reader.batch([random(reader.len())], seed)?;
        let first = Frame::of(&batch, 0);
        let second = Frame::of(&batch, 1);
        let mut misses = Misses::default();
        for y in 0..HEIGHT {
            for x in 0..WIDTH {
                misses.add(&first, &second, x, y);
            }
        }
        let steps = json!(steps);
        assert!(quantile(0.5, misses.flow_pixels) < 0.05, "{steps}");
        // Much of a small crop may be hidden in the next frame.
        assert!(quantile(0.25, misses.depth_shares) < 0.002, "{steps}");
        assert!(quantile(0.25, misses.normal_distances) < 0.05, "{steps}");
        assert_eq!(quantile(0.25, misses.other_labels), 0.0, "{steps}");
    }
    Ok(())
}

#[test]
fn a_pack_and_the_devices_path_give_the_same_clips_after_any_steps() -> TestResult {
    let scratch = Data::new();
    let pack = Data::new();
    clips_of_scene(&scratch, &[])?.packer(&pack.root).write()?;
    let mut random = random(12);
    for seed in 0..12 {
        let steps = random_steps(&mut random);
        let folder = clips_of_scene(&scratch, &steps)?;
        let packed = pack.bare().manifest_file(scratch.path("multitask.json"));
        let expected = contents(&folder.batch(0..2, seed)?);
        assert!(
            contents(&packed.build()?.batch(0..2, seed)?) == expected,
            "{steps:?}"
        );

        let loader = folder
            .loader()
            .batch_size(2)
            .seed(seed)
            .finish_on_device(true);
        let on_device = first_batch(loader)?;
        for (key, expected) in &expected {
            assert_near(&flat(&on_device[key]), &expected.to_vec()?, 0.0);
        }
    }
    Ok(())
}
