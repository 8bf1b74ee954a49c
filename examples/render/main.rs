//! Renders a camera's flight around a few shapes, with exact depth, normals, flow, labels and poses.
//!
//! ```text
//! cargo run --release --example render -- scene data/scene
//! cargo run --release --example render -- stored|deflated OUT [SAMPLES]    the benchmark's dataset
//! ```

mod world;

use std::error::Error;
use std::{fs, path::Path};

use candle_multitask::{Array, Dtype, Overflow};
use serde_json::json;
use world::Vec3;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Stored depth is in half millimetres.
const DEPTH_SCALE: f64 = 0.0005;

/// x right, y down, z forward, with the centre of the first pixel at 0.
struct Camera {
    position: Vec3,
    axes: [Vec3; 3],
    focal: f64,
    centre: [f64; 2],
}

impl Camera {
    fn at(frame: usize, [height, width]: [usize; 2]) -> Self {
        let turn = 0.11 * frame as f64;
        let position = Vec3([
            6.4 * turn.sin(),
            2.5 + 0.5 * (2.0 * turn).sin(),
            6.4 * turn.cos(),
        ]);
        let forward = (Vec3([0.0, 0.8, 0.0]) - position).unit();
        let right = forward.cross(Vec3([0.0, 1.0, 0.0])).unit();
        // A little off centre, as real cameras are, so that a flip has to move it.
        let centre = [0.51 * width as f64, 0.48 * height as f64];
        Self {
            position,
            axes: [right, forward.cross(right), forward],
            focal: 1.3 * height as f64,
            centre,
        }
    }

    /// The ray through a pixel, one unit of depth long.
    fn ray(&self, x: f64, y: f64) -> Vec3 {
        self.axes[0] * ((x - self.centre[0]) / self.focal)
            + self.axes[1] * ((y - self.centre[1]) / self.focal)
            + self.axes[2]
    }

    fn pixel_of(&self, point: Vec3) -> [f64; 2] {
        let [x, y, z] = self.axes.map(|axis| axis.dot(point - self.position));
        [
            self.focal * x / z + self.centre[0],
            self.focal * y / z + self.centre[1],
        ]
    }
}

/// The sky has NaN for depth, normals and flow. Flow leads to the next frame.
#[derive(Default)]
struct Frame {
    rgb: Vec<u8>,
    depth: Vec<f32>,
    normals: Vec<f32>,
    flow: Vec<f32>,
    labels: Vec<u8>,
}

/// Colours are the mean of `rays` × `rays` rays per pixel. All else is that of the pixel's centre.
fn render(number: usize, size: [usize; 2], rays: u32) -> Frame {
    let (camera, next, mut frame) = (
        Camera::at(number, size),
        Camera::at(number + 1, size),
        Frame::default(),
    );
    let offset = |ray: u32| (f64::from(ray) + 0.5) / f64::from(rays) - 0.5;
    for (x, y) in
        (0..size[0] * size[1]).map(|pixel| ((pixel % size[1]) as f64, (pixel / size[1]) as f64))
    {
        let colors = (0..rays * rays).map(|ray| {
            world::shade(
                camera.position,
                camera.ray(x + offset(ray % rays), y + offset(ray / rays)),
            )
        });
        let color =
            colors.fold(Vec3([0.0; 3]), |sum, color| sum + color) * f64::from(rays * rays).recip();
        frame.rgb.extend(
            color
                .0
                .map(|light| (255.0 * light.powf(1.0 / 2.2)).round() as u8),
        );

        let hit = world::trace(camera.position, camera.ray(x, y));
        let (depth, normal) = hit.as_ref().map_or((f64::NAN, Vec3([f64::NAN; 3])), |hit| {
            (hit.distance, hit.normal)
        });
        let [next_x, next_y] = next.pixel_of(camera.position + camera.ray(x, y) * depth);
        frame.depth.push(depth as f32);
        frame
            .normals
            .extend(camera.axes.map(|axis| axis.dot(normal) as f32));
        frame
            .flow
            .extend([(next_x - x) as f32, (next_y - y) as f32]);
        frame.labels.push(hit.map_or(0, |hit| hit.class));
    }
    frame
}

fn path(root: &Path, task: &str, name: &str) -> Result<std::path::PathBuf> {
    let path = root.join(task).join(name);
    fs::create_dir_all(path.parent().unwrap_or(root))?;
    Ok(path)
}

fn halves(values: Vec<f32>, [height, width]: [usize; 2], channels: usize) -> Result<Array> {
    Ok(Array::new(values, [height, width, channels])?.cast(Dtype::F16, Overflow::Wrap)?)
}

fn write_png(
    path: &Path,
    pixels: &[u8],
    [height, width]: [usize; 2],
    color: image::ExtendedColorType,
) -> Result<()> {
    use image::codecs::png::{CompressionType, FilterType, PngEncoder};
    let encoder = PngEncoder::new_with_quality(
        fs::File::create(path)?,
        CompressionType::Best,
        FilterType::Adaptive,
    );
    Ok(image::ImageEncoder::write_image(
        encoder,
        pixels,
        width as u32,
        height as u32,
        color,
    )?)
}

fn write_scene(root: &Path) -> Result<()> {
    use image::ExtendedColorType::{L8, L16, Rgb8};
    const SIZE: [usize; 2] = [120, 160];
    const TRAIN: usize = 20;
    for number in 0..TRAIN + 5 {
        let id = if number < TRAIN {
            format!("train/{number}")
        } else {
            format!("val/{}", number - TRAIN)
        };
        let (frame, camera, file) = (
            render(number, SIZE, 4),
            Camera::at(number, SIZE),
            |task, extension| path(root, task, &format!("{id}.{extension}")),
        );
        let depth: Vec<u8> = frame
            .depth
            .iter()
            .flat_map(|&metres| ((f64::from(metres) / DEPTH_SCALE).round() as u16).to_ne_bytes())
            .collect();
        write_png(&file("rgb", "png")?, &frame.rgb, SIZE, Rgb8)?;
        write_png(&file("depth", "png")?, &depth, SIZE, L16)?;
        write_png(&file("semantic", "png")?, &frame.labels, SIZE, L8)?;
        halves(frame.normals, SIZE, 3)?.save_compressed(file("normals", "npz")?)?;
        halves(frame.flow, SIZE, 2)?.save_compressed(file("flow", "npz")?)?;
        let mut to_world = [0, 1, 2]
            .map(|row| {
                [
                    camera.axes[0],
                    camera.axes[1],
                    camera.axes[2],
                    camera.position,
                ]
                .map(|column| column.0[row])
            })
            .to_vec();
        to_world.push([0.0, 0.0, 0.0, 1.0]);
        let intrinsics = json!({"fx": camera.focal, "fy": camera.focal, "cx": camera.centre[0], "cy": camera.centre[1]});
        fs::write(
            file("camera", "json")?,
            format!(
                "{}\n",
                json!({"intrinsics": intrinsics, "camera_to_world": to_world})
            ),
        )?;
    }
    let manifest = include_str!("scene.json").replace(
        "\"CLASSES\"",
        &json!(world::CLASSES).to_string().replace(',', ", "),
    );
    Ok(fs::write(root.join("multitask.json"), manifest)?)
}

/// Five tasks at 540×960, in the dtypes that `benches/baseline.py` expects.
fn write_benchmark(root: &Path, samples: usize, deflated: bool) -> Result<()> {
    const SIZE: [usize; 2] = [540, 960];
    for number in 0..samples {
        let frame = render(number, SIZE, 1);
        let arrays = [
            ("rgb", Array::new(frame.rgb, [SIZE[0], SIZE[1], 3])?),
            ("depth", Array::new(frame.depth, SIZE)?),
            ("normals", halves(frame.normals, SIZE, 3)?),
            ("flow", halves(frame.flow, SIZE, 2)?),
            ("semantic", Array::new(frame.labels, SIZE)?),
        ];
        for (task, array) in arrays {
            let path = path(root, task, &format!("{number}.npz"))?;
            if deflated {
                array.save_compressed(path)
            } else {
                array.save(path)
            }?;
        }
    }
    let plain = |channels: usize| json!({"kind": "npz", "channels": channels});
    let labels = json!({"kind": "classification", "classes": world::CLASSES.len()});
    let tasks = json!({"rgb": {"kind": "rgb"}, "depth": plain(1), "normals": plain(3), "flow": plain(2), "semantic": labels});
    Ok(fs::write(
        root.join("multitask.json"),
        format!(
            "{:#}\n",
            json!({"tasks": tasks, "normalization": "standardization"})
        ),
    )?)
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["scene", root] => write_scene(root.as_ref()),
        [store @ ("stored" | "deflated"), root] => {
            write_benchmark(root.as_ref(), 48, store == "deflated")
        }
        [store @ ("stored" | "deflated"), root, samples] => {
            write_benchmark(root.as_ref(), samples.parse()?, store == "deflated")
        }
        _ => Err("usage: render scene OUT, or render stored|deflated OUT [SAMPLES]".into()),
    }
}
