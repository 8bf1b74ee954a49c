//! A room that is rendered through a lens is delivered as a pinhole camera would have seen it.

use candle_core::IndexOp;
use candle_multitask::{Batch, MultiTaskReader};
use serde_json::{Value, json};

use crate::common::*;

const HEIGHT: usize = 60;
const WIDTH: usize = 80;
const CAMERA: [f64; 9] = [70.0, 0.0, 41.0, 0.0, 66.0, 28.5, 0.0, 0.0, 1.0];
/// Half of the room's sides. It is its own mirror image, as a flip mirrors the world.
const ROOM: [f64; 3] = [2.0, 1.5, 4.0];

#[derive(Clone, Copy)]
enum Model {
    OpenCv,
    Fisheye,
}

impl Model {
    fn key(self) -> Value {
        match self {
            Self::OpenCv => json!({"model": "opencv", "coefficients": [-0.25, 0.08, 0.004]}),
            Self::Fisheye => json!({"model": "fisheye", "coefficients": [0.05]}),
        }
    }

    fn bend(self, [x, y]: [f64; 2]) -> [f64; 2] {
        let square = x * x + y * y;
        match self {
            Self::OpenCv => {
                let factor = 1.0 - 0.25 * square + 0.08 * square * square;
                [
                    x * factor + 0.008 * x * y,
                    y * factor + 0.004 * (square + 2.0 * y * y),
                ]
            }
            Self::Fisheye => {
                let angle = square.sqrt().atan();
                [x, y].map(|part| part * (angle + 0.05 * angle.powi(3)) / square.sqrt())
            }
        }
    }

    fn ray(self, pixel: usize) -> [f64; 2] {
        let wanted = pinhole_ray(&CAMERA, pixel, WIDTH);
        (0..60).fold(wanted, |ray, _| {
            [0, 1].map(|axis| ray[axis] + wanted[axis] - self.bend(ray)[axis])
        })
    }
}

fn pinhole_ray(camera: &[f64], pixel: usize, width: usize) -> [f64; 2] {
    let down = ((pixel / width) as f64 - camera[5]) / camera[4];
    [
        ((pixel % width) as f64 - camera[2] - camera[1] * down) / camera[0],
        down,
    ]
}

fn pose(frame: usize) -> [f64; 16] {
    let (sine, cosine) = (0.1 + 0.2 * frame as f64).sin_cos();
    let x = 0.3 - 0.4 * frame as f64;
    [
        cosine, 0., sine, x, 0., 1., 0., 0.2, -sine, 0., cosine, 0.5, 0., 0., 0., 1.,
    ]
}

/// The depth of the wall that a ray meets, and the class of the tile there.
fn cast(pose: &[f64], [x, y]: [f64; 2]) -> (f64, f64) {
    let direction = |axis: usize| pose[4 * axis] * x + pose[4 * axis + 1] * y + pose[4 * axis + 2];
    let to_wall = |i: usize| (ROOM[i].copysign(direction(i)) - pose[4 * i + 3]) / direction(i);
    let depth = (0..3).map(to_wall).fold(f64::INFINITY, f64::min);
    let tile = |i: usize| ((pose[4 * i + 3] + depth * direction(i)).abs() / 0.9).floor();
    (depth, (0..3).map(tile).sum::<f64>() % 3.0)
}

fn room(model: Model) -> Data {
    let data = Data::new();
    let rays = Vec::from_iter((0..HEIGHT * WIDTH).map(|pixel| model.ray(pixel)));
    for frame in 0..2 {
        let hits = || rays.iter().map(|&ray| cast(&pose(frame), ray));
        let file = |task: &str| format!("{task}/{frame}.npy");
        data.put(
            &file("depth"),
            [HEIGHT, WIDTH],
            hits().map(|it| it.0 as f32),
        );
        data.put(&file("tiles"), [HEIGHT, WIDTH], hits().map(|it| it.1 as u8));
        data.put(&file("pose"), [4, 4], pose(frame));
    }
    data
}

fn open(data: &Data, model: Model, steps: &[Value]) -> MultiTaskReader {
    let tasks = json!({
        "depth": {"kind": "depth"},
        "tiles": classes(3),
        "camera": {"kind": "intrinsics", "value": CAMERA, "lens": model.key()},
        "pose": {"kind": "pose"},
        "points": {"kind": "points", "from": ["depth", "camera"]},
    });
    data.describe(json!({"tasks": tasks, "frames": [0, 1], "transforms": steps}))
        .open()
}

fn random_steps(random: &mut impl FnMut(usize) -> usize) -> Vec<Value> {
    let steps = [
        json!({"op": "random_affine", "degrees": 40, "scale": [0.8, 1.3], "shear": 10}),
        json!({"op": "rotate_camera", "yaw": 8, "pitch": 8, "roll": 30, "per_frame": true}),
        json!({"op": "rotate_camera", "yaw": 6, "fov": [50, 80], "size": [64, 72]}),
        json!({"op": "random_resize", "scale": [0.9, 1.3], "stretch": [0.8, 1.2]}),
        json!({"op": "random_resized_crop", "size": [60, 70], "area": [0.6, 1]}),
        json!({"op": "random_rotate90"}),
        json!({"op": "random_horizontal_flip", "prob": 1}),
        json!({"op": "random_vertical_flip", "prob": 1}),
        json!({"op": "resize", "size": [70, 90], "interpolation": "cubic"}),
    ];
    Vec::from_iter((0..random(4)).map(|_| steps[random(steps.len())].clone()))
}

fn share_below(limit: f64, errors: &[f64]) -> f64 {
    assert!(errors.len() > 500, "too few pixels have data");
    errors.iter().filter(|&&error| error < limit).count() as f64 / errors.len() as f64
}

/// Each frame shows the one room, so depth and poses carry its labels onto those of any other.
fn assert_shows_the_room(batch: &Batch, case: &Value) -> TestResult {
    let width = batch["tiles"].dims()[3];
    for frame in 0..2 {
        let of = |task: &str| batch[task].i((0, frame)).map(|it| flat(&it));
        let (camera, pose, depth) = (of("camera")?, of("pose")?, of("depth")?);
        let (tiles, points) = (of("tiles")?, of("points")?);
        let (mut of_depth, mut of_tiles, mut of_points) = (vec![], vec![], vec![]);
        for pixel in (0..depth.len()).filter(|&pixel| depth[pixel] > 0.0) {
            let ray = pinhole_ray(&camera, pixel, width);
            let (true_depth, tile) = cast(&pose, ray);
            of_depth.push((depth[pixel] / true_depth - 1.0).abs());
            of_tiles.push((tiles[pixel] - tile).abs());
            let miss = |axis: usize| points[3 * pixel + axis] / true_depth - ray[axis];
            of_points.push(miss(0).hypot(miss(1)));
        }
        assert!(share_below(2e-3, &of_depth) > 0.9, "{case}");
        assert!(share_below(2e-3, &of_points) > 0.9, "{case}");
        assert!(share_below(0.5, &of_tiles) > 0.88, "{case}");
    }
    Ok(())
}

#[test]
fn after_any_steps_every_frame_shows_the_room_and_depth_comes_back_through_the_lens() -> TestResult
{
    let mut random = random(3);
    for model in [Model::OpenCv, Model::Fisheye] {
        let data = room(model);
        let stored = (0..HEIGHT * WIDTH).map(|pixel| cast(&pose(0), model.ray(pixel)).0);
        let stored = Vec::from_iter(stored);
        for seed in 0..20 {
            let steps = random_steps(&mut random);
            let reader = open(&data, model, &steps);
            let (batch, steps) = (reader.batch([0], seed)?, json!(steps));
            assert_shows_the_room(&batch, &steps)?;

            let restored = reader.restore("depth", &batch, &batch["depth"])?;
            let restored = restored[0].values().to_f64()?;
            let errors = (restored.iter().zip(&stored)).map(|(it, truth)| (it / truth - 1.0).abs());
            let errors = Vec::from_iter(errors.filter(|it| !it.is_nan()));
            assert!(share_below(3e-3, &errors) > 0.8, "{steps}");
        }
    }
    Ok(())
}

#[test]
fn a_wider_camera_shows_more_of_what_the_lens_saw_but_nothing_that_was_cropped() -> TestResult {
    let data = room(Model::OpenCv);
    let zoom_out = json!({"op": "random_affine", "scale": [0.5, 0.5]});
    let with_data = |steps: &[Value]| {
        let batch = all(&open(&data, Model::OpenCv, steps));
        flat(&batch["depth.valid"]).iter().sum::<f64>() / 2.0
    };
    let a_quarter = (HEIGHT * WIDTH / 4) as f64;
    assert!(with_data(std::slice::from_ref(&zoom_out)) > 1.15 * a_quarter);
    let crop = json!({"op": "center_crop", "size": [40, 60]});
    assert_eq!(with_data(&[crop, zoom_out]), 20.0 * 30.0);
    Ok(())
}

#[test]
fn a_resized_pack_keeps_the_lens() -> TestResult {
    let data = room(Model::OpenCv);
    let reader = open(&data, Model::OpenCv, &[]);
    reader
        .packer(data.beside("pack"))
        .resize([45, 60])
        .write()?;
    let pack = MultiTaskReader::builder(data.beside("pack")).manifest();
    let batch = all(&pack.no_cache().build()?);
    assert_eq!(batch["tiles"].dims(), [1, 2, 45, 60]);
    assert_shows_the_room(&batch, &json!("pack"))
}
