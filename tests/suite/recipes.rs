//! The manifests in `docs/guides/recipes.md`, each run on `data/scene`.
//!
//! Where a recipe delivers too little to check its geometry, a test adds more of the scene's tasks.

use std::fs;

use candle_core::{IndexOp, Tensor};
use candle_multitask::{Batch, MultiTaskReader};
use serde_json::{Value, json};

use crate::common::*;

const PAGE: &str = include_str!("../../docs/guides/recipes.md");
const STORED_SIZE: [usize; 2] = [120, 160];
/// The class of the scene's floor, which is the plane y = 0 of its world.
const FLOOR: f64 = 1.0;
const STAGE: f64 = 2.0;
/// Only every so many rows and columns are looked at.
const PIXEL_STEP: usize = 5;

/// The manifest in the section whose heading has `name`.
fn manifest(name: &str) -> Value {
    let has_name = |section: &&str| section.lines().next().unwrap().contains(name);
    let section = PAGE.split("\n## ").find(has_name).unwrap();
    let (_, from_start) = section.split_once("```json").unwrap();
    let (json, _) = from_start.split_once("```").unwrap();
    serde_json::from_str(json).unwrap()
}

fn open(manifest: &Value) -> TestResult<MultiTaskReader> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(file.path(), manifest.to_string())?;
    Ok(scene().manifest_file(file.path()).build()?)
}

/// One image of a batch.
struct Image {
    height: usize,
    width: usize,
    /// With the channels first.
    values: Vec<f64>,
}

impl Image {
    fn new(tensor: &Tensor) -> Self {
        let &[.., height, width] = tensor.dims() else {
            panic!("{tensor:?} is no image");
        };
        Self {
            height,
            width,
            values: flat(tensor),
        }
    }

    /// The first `N` channels of the nearest pixel, unless that is outside the image.
    fn at<const N: usize>(&self, [x, y]: [f64; 2]) -> Option<[f64; N]> {
        let inside = |place: f64, size: usize| (0.0..size as f64).contains(&place.round());
        if !(inside(x, self.width) && inside(y, self.height)) {
            return None;
        }
        let pixel = y.round() as usize * self.width + x.round() as usize;
        let plane = self.height * self.width;
        Some(std::array::from_fn(|c| self.values[c * plane + pixel]))
    }

    /// The x and y of pixels all over it.
    fn places(&self) -> Vec<[f64; 2]> {
        let mut places = Vec::new();
        for y in (0..self.height).step_by(PIXEL_STEP) {
            for x in (0..self.width).step_by(PIXEL_STEP) {
                places.push([x as f64, y as f64]);
            }
        }
        places
    }

    fn places_of(&self, class: f64) -> Vec<[f64; 2]> {
        let mut places = self.places();
        places.retain(|&place| self.at(place) == Some([class]));
        places
    }
}

/// The point in the camera's frame that a pixel shows, given intrinsics `k` without skew.
fn lifted([x, y]: [f64; 2], depth: f64, k: &[f64]) -> [f64; 3] {
    [(x - k[2]) / k[0] * depth, (y - k[5]) / k[4] * depth, depth]
}

fn to_world(point: [f64; 3], pose: &[f64]) -> [f64; 3] {
    [0, 4, 8].map(|row| dot(&pose[row..row + 3], &point) + pose[row + 3])
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The value that nine in ten `errors` stay below. The rest lie on the edges of objects.
#[track_caller]
fn usual(mut errors: Vec<f64>) -> f64 {
    assert!(errors.len() > 100, "only {} errors", errors.len());
    errors.sort_by(f64::total_cmp);
    errors[errors.len() * 9 / 10]
}

#[test]
fn the_page_has_no_manifest_without_a_test() {
    assert_eq!(PAGE.matches("```json").count(), 7);
}

#[test]
fn mmsegmentation_zooms_labels_and_pads_to_the_right_and_below() -> TestResult {
    let reader = open(&manifest("mmsegmentation"))?;
    let batch = reader.batch(0..2, 0)?;
    assert_eq!(batch["rgb"].dims(), [2, 3, 512, 1024]);
    assert_eq!(batch["semantic"].dims(), [2, 512, 1024]);

    for index in 0..2 {
        let labels = flat(&batch["semantic"].i(index)?);
        let is_labelled = |label: &&f64| **label != IGNORED;
        let width = labels.iter().take_while(is_labelled).count();
        let height = labels.iter().step_by(1024).take_while(is_labelled).count();
        assert_eq!(labels.iter().filter(is_labelled).count(), height * width);
        let zoom = width as f64 / STORED_SIZE[1] as f64;
        assert!((0.5..=2.0).contains(&zoom));
        assert_near(&[height as f64], &[zoom * STORED_SIZE[0] as f64], 1.5);

        let floor_area = |labels: &[f64]| labels.iter().filter(|&&x| x == FLOOR).count() as f64;
        let stored = flat(&reader.get_raw(index)?["semantic"]);
        let growth = floor_area(&labels) / floor_area(&stored);
        assert_near(&[growth / (zoom * zoom)], &[1.0], 0.03);
        assert_values(&batch["rgb"].i((index, .., 511, 1023))?, &[0.0; 3]);
    }
    Ok(())
}

#[test]
fn mti_net_turns_the_normals_with_the_image() -> TestResult {
    let reader = open(&manifest("MTI-Net"))?;
    let batch = reader.batch(0..3, 0)?;
    assert_eq!(batch["rgb"].dims(), [3, 3, 512, 512]);
    assert_eq!(batch["normals"].dims(), [3, 3, 512, 512]);

    let mut largest_angle = 0f64;
    for index in 0..3 {
        // The stored camera is level, so the floor's normal points straight up the image. The
        // warp's second column says where down has gone, once the last resize is taken out.
        let warp = flat(&batch.warps("rgb")?.i(index)?);
        let down_x = warp[1] * STORED_SIZE[1] as f64;
        let down_y = warp[4] * STORED_SIZE[0] as f64;
        let angle = down_x.atan2(down_y).to_degrees();
        largest_angle = largest_angle.max(angle.abs());

        let normals = Image::new(&batch["normals"].i(index)?);
        let mut errors = Vec::new();
        for place in Image::new(&batch["semantic"].i(index)?).places_of(FLOOR) {
            let [x, y] = normals.at(place).unwrap();
            errors.push(((-x).atan2(-y).to_degrees() - angle).abs());
        }
        assert!(usual(errors) < 0.1);
    }
    assert!((5.0..=20.0).contains(&largest_angle), "{largest_angle}");
    Ok(())
}

#[test]
fn raft_flow_carries_the_first_frame_onto_the_second() -> TestResult {
    let mut manifest = manifest("RAFT");
    manifest["tasks"]["semantic"] = with(classes(12), json!({"frames": [0, 1]}));
    let batch = open(&manifest)?.batch(0..3, 0)?;
    assert_eq!(batch["rgb"].dims(), [3, 2, 3, 368, 768]);
    assert_eq!(batch["flow"].dims(), [3, 2, 368, 768]);

    for index in 0..3 {
        let flow = Image::new(&batch["flow"].i(index)?);
        let first = Image::new(&batch["semantic"].i((index, 0))?);
        let second = Image::new(&batch["semantic"].i((index, 1))?);
        let mut wrong_with_flow = 0;
        let mut wrong_without = 0;
        for [x, y] in Image::new(&batch["flow.valid"].i(index)?).places_of(1.0) {
            let [u, v] = flow.at([x, y]).unwrap();
            let Some(reached) = second.at::<1>([x + u, y + v]) else {
                continue;
            };
            let label = first.at([x, y]).unwrap();
            // Objects slide over the floor and the stage, and hide them in the second frame.
            if label == [FLOOR] || label == [STAGE] {
                continue;
            }
            wrong_with_flow += usize::from(reached != label);
            wrong_without += usize::from(second.at([x, y]) != Some(label));
        }
        // Objects also hide each other, so even exact flow misses a few pixels.
        let counts = format!("{wrong_with_flow} against {wrong_without}");
        assert!(2 * wrong_with_flow < wrong_without, "{counts}");
    }
    Ok(())
}

#[test]
fn monodepth2_jitters_whole_triplets_and_keeps_the_camera_true() -> TestResult {
    let reader = open(&manifest("Monodepth2"))?;
    // The sequences have 20 and 5 frames, and each loses its two ends.
    assert_eq!(reader.len(), 21);
    let batch = reader.batch(0..4, 0)?;
    assert_eq!(batch["rgb"].dims(), [4, 3, 3, 192, 640]);
    assert_eq!(batch["intrinsics"].dims(), [4, 3, 3]);

    let mut jittered = 0;
    for index in 0..4 {
        let mut changed_frames = 0;
        for frame in 0..3 {
            let row_of = |task: &str| batch[task].i((index, frame, .., 100));
            changed_frames += usize::from(flat(&row_of("rgb")?) != flat(&row_of("augmented")?));
        }
        assert!(changed_frames == 0 || changed_frames == 3);
        jittered += changed_frames / 3;

        // The stored camera has f = 156, cx = 81.6 and cy = 57.6, and the zooms are 4 and 1.6.
        let is_flipped = flat(&batch.warps("rgb")?.i((index, 1))?)[0] < 0.0;
        let cx = if is_flipped { 311.1 } else { 327.9 };
        let expected = [624., 0., cx, 0., 249.6, 92.46, 0., 0., 1.];
        assert_near(&flat(&batch["intrinsics"].i(index)?), &expected, 1e-3);
    }
    assert!((1..4).contains(&jittered));
    Ok(())
}

#[test]
fn dsine_keeps_the_floor_where_depth_normals_and_camera_agree() -> TestResult {
    let mut manifest = manifest("DSINE");
    manifest["tasks"]["semantic"] = classes(12);
    let batch = open(&manifest)?.batch(["train/0", "train/1", "train/2"], 0)?;
    assert_eq!(batch["rgb"].dims(), [3, 3, 480, 640]);
    assert_eq!(batch["depth"].dims(), [3, 1, 480, 640]);

    let mut errors = Vec::new();
    for index in 0..3 {
        let k = flat(&batch["intrinsics"].i(index)?);
        // The stored focal length is 156, and a crop of 0.4 to all of the image is made 640 wide.
        assert_near(&[k[1], k[4] / k[0]], &[0., 1.], 0.01);
        assert!((624.0..=990.0).contains(&k[0]));

        // Whatever its lens, the camera stays as high above the floor as it was rendered.
        let altitude = 2.5 + 0.5 * (0.22 * index as f64).sin();
        let depth = Image::new(&batch["depth"].i(index)?);
        let normals = Image::new(&batch["normals"].i(index)?);
        for place in Image::new(&batch["semantic"].i(index)?).places_of(FLOOR) {
            let [z] = depth.at(place).unwrap();
            let normal: [f64; 3] = normals.at(place).unwrap();
            errors.push((dot(&normal, &lifted(place, z, &k)) + altitude).abs());
        }
    }
    assert!(usual(errors) < 0.02);
    Ok(())
}

/// How far one frame's points are from where its depth, camera and pose put them, in metres.
fn errors_of_points(batch: &Batch, index: usize, frame: usize) -> TestResult<Vec<f64>> {
    let of_frame = |task: &str| batch[task].i((index, frame));
    let k = flat(&of_frame("intrinsics")?);
    let pose = flat(&of_frame("pose")?);
    let depth = Image::new(&of_frame("depth")?);
    let points = Image::new(&of_frame("points")?);
    let mut errors = Vec::new();
    for place in Image::new(&of_frame("points.valid")?).places_of(1.0) {
        let [z] = depth.at(place).unwrap();
        let expected = to_world(lifted(place, z, &k), &pose);
        let found: [f64; 3] = points.at(place).unwrap();
        let miss = [0, 1, 2].map(|axis| found[axis] - expected[axis]);
        errors.push(dot(&miss, &miss).sqrt());
    }
    Ok(errors)
}

#[test]
fn dust3r_and_vggt_give_views_of_one_world_in_their_shapes() -> TestResult {
    for (name, width, starts_at_origin) in [("DUSt3R", 512, false), ("VGGT", 518, true)] {
        let reader = open(&manifest(name))?;
        let mut heights = Vec::new();
        for seed in 0..3 {
            let batch = reader.batch([0], seed)?;
            let shape = batch["points"].dims();
            assert_eq!([shape[2], shape[4]], [3, width]);
            assert_eq!(batch["rgb"].dims(), shape);
            heights.push(shape[3]);
            for frame in 0..2 {
                // Half a stored pixel is 3 cm wide at a depth of 10 m.
                assert!(usual(errors_of_points(&batch, 0, frame)?) < 0.04);
            }
            let first = flat(&batch["pose"]);
            assert_eq!(first[3].hypot(first[11]) < 1e-6, starts_at_origin);
        }
        assert!(heights.iter().any(|&height| height != heights[0]));
    }
    Ok(())
}

#[test]
fn dust3r_takes_images_of_any_shape() {
    let data = Data::new();
    let steps = &manifest("DUSt3R")["transforms"];
    let tasks = json!({"rgb": {"kind": "rgb"}, "depth": plain(1), "points": plain(1)});
    data.describe(json!({"tasks": tasks, "shapes": [[384, 512]], "transforms": steps}));
    for [height, width] in [[7, 7], [9, 5], [5, 9]] {
        data.put(
            "rgb/0.npy",
            [height, width, 3],
            vec![9u8; 3 * height * width],
        );
        for task in ["depth", "points"] {
            data.put(
                &format!("{task}/0.npy"),
                [height, width],
                vec![1f32; height * width],
            );
        }
        assert_eq!(data.batch()["rgb"].dims(), [1, 3, 384, 512]);
    }
}
