//! Renders a camera's flight around a few shapes, with exact depth, normals, flow, labels and
//! poses. `scene` is the dataset in this repository, and the other two are the benchmark's.
//!
//! ```text
//! cargo run --release --example render -- scene data/scene
//! cargo run --release --example render -- stored|deflated OUT [SAMPLES]
//! ```

mod camera;
mod objects;
mod shapes;
mod vector;
mod world;

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

use camera::{Camera, Frame};
use candle_multitask::{Array, Dtype, Overflow};
use image::ExtendedColorType::{self, L8, L16, Rgb8};
use image::ImageEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use objects::CocoFile;
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SCENE_SIZE: [usize; 2] = [120, 160];
/// How many rays along each side of a pixel are averaged for its colour.
const SCENE_RAYS: u32 = 4;
const TRAIN_FRAMES: usize = 20;
const VAL_FRAMES: usize = 5;
/// The scene's depth is stored in half millimetres.
const DEPTH_SCALE: f64 = 0.0005;

const BENCHMARK_SIZE: [usize; 2] = [540, 960];
const BENCHMARK_SAMPLES: usize = 48;

/// The path of one of a task's files, whose folder exists.
fn file_path(root: &Path, task: &str, name: &str) -> Result<PathBuf> {
    let path = root.join(task).join(name);
    fs::create_dir_all(path.parent().unwrap_or(root))?;
    Ok(path)
}

fn f16_image(values: Vec<f32>, [height, width]: [usize; 2], channels: usize) -> Result<Array> {
    let image = Array::new(values, [height, width, channels])?;
    Ok(image.cast(Dtype::F16, Overflow::Wrap)?)
}

fn write_scene_png(path: &Path, pixels: &[u8], color: ExtendedColorType) -> Result<()> {
    let [height, width] = SCENE_SIZE;
    let file = fs::File::create(path)?;
    let encoder = PngEncoder::new_with_quality(file, CompressionType::Best, FilterType::Adaptive);
    Ok(encoder.write_image(pixels, width as u32, height as u32, color)?)
}

fn write_scene_sample(root: &Path, id: &str, number: usize, coco: &mut CocoFile) -> Result<()> {
    let path = |task, extension| file_path(root, task, &format!("{id}.{extension}"));
    let frame = Frame::render(number, SCENE_SIZE, SCENE_RAYS);
    coco.add(id, number, &frame, SCENE_SIZE);

    // The cast turns the sky's NaN into 0, which the manifest declares invalid.
    let stored_depth = |&metres: &f32| (f64::from(metres) / DEPTH_SCALE).round() as u16;
    let depth: Vec<u16> = frame.depth.iter().map(stored_depth).collect();
    write_scene_png(&path("rgb", "png")?, &frame.rgb, Rgb8)?;
    write_scene_png(&path("depth", "png")?, bytemuck::cast_slice(&depth), L16)?;
    write_scene_png(&path("semantic", "png")?, &frame.labels, L8)?;
    f16_image(frame.normals, SCENE_SIZE, 3)?.save_compressed(path("normals", "npz")?)?;
    f16_image(frame.flow, SCENE_SIZE, 2)?.save_compressed(path("flow", "npz")?)?;

    let camera = Camera::of_frame(number, SCENE_SIZE);
    let description = json!({
        "intrinsics": {
            "fx": camera.focal,
            "fy": camera.focal,
            "cx": camera.centre_x,
            "cy": camera.centre_y,
        },
        "camera_to_world": camera.to_world(),
    });
    fs::write(path("camera", "json")?, format!("{description}\n"))?;
    Ok(())
}

fn write_scene(root: &Path) -> Result<()> {
    for (split, first, count) in [
        ("train", 0, TRAIN_FRAMES),
        ("val", TRAIN_FRAMES, VAL_FRAMES),
    ] {
        let mut coco = CocoFile::default();
        for frame in 0..count {
            write_scene_sample(root, &format!("{split}/{frame}"), first + frame, &mut coco)?;
        }
        let path = file_path(root, "objects", &format!("{split}.json"))?;
        fs::write(path, format!("{}\n", coco.to_json()))?;
    }
    fs::write(root.join("detection.json"), include_str!("detection.json"))?;
    let classes = json!(world::CLASSES).to_string().replace(',', ", ");
    let manifest = include_str!("scene.json").replace("\"CLASSES\"", &classes);
    fs::write(root.join("multitask.json"), manifest)?;
    Ok(())
}

/// Writes five tasks in the dtypes that `benches/baseline.py` expects.
fn write_benchmark(root: &Path, samples: usize, deflated: bool) -> Result<()> {
    let [height, width] = BENCHMARK_SIZE;
    for number in 0..samples {
        let frame = Frame::render(number, BENCHMARK_SIZE, 1);
        let arrays = [
            ("rgb", Array::new(frame.rgb, [height, width, 3])?),
            ("depth", Array::new(frame.depth, BENCHMARK_SIZE)?),
            ("normals", f16_image(frame.normals, BENCHMARK_SIZE, 3)?),
            ("flow", f16_image(frame.flow, BENCHMARK_SIZE, 2)?),
            ("semantic", Array::new(frame.labels, BENCHMARK_SIZE)?),
        ];
        for (task, array) in arrays {
            let path = file_path(root, task, &format!("{number}.npz"))?;
            if deflated {
                array.save_compressed(path)?;
            } else {
                array.save(path)?;
            }
        }
    }
    let manifest = json!({
        "tasks": {
            "rgb": {"kind": "rgb"},
            "depth": {"kind": "npz", "channels": 1},
            "normals": {"kind": "npz", "channels": 3},
            "flow": {"kind": "npz", "channels": 2},
            "semantic": {"kind": "classification", "classes": world::CLASSES.len()},
        },
        "normalization": "standardization",
    });
    fs::write(root.join("multitask.json"), format!("{manifest:#}\n"))?;
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match words[..] {
        ["scene", root] => write_scene(root.as_ref()),
        [store @ ("stored" | "deflated"), root] => {
            write_benchmark(root.as_ref(), BENCHMARK_SAMPLES, store == "deflated")
        }
        [store @ ("stored" | "deflated"), root, samples] => {
            write_benchmark(root.as_ref(), samples.parse()?, store == "deflated")
        }
        _ => Err("usage: render scene OUT, or render stored|deflated OUT [SAMPLES]".into()),
    }
}
