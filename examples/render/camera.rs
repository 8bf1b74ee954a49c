//! The camera's flight, and the frames that it sees.

use crate::shapes::{Ray, UP};
use crate::vector::Vec3;
use crate::world;

const GAMMA: f64 = 2.2;
/// How far the camera is from the middle of the stage, seen from above.
const ORBIT_RADIUS: f64 = 6.4;
const RADIANS_PER_FRAME: f64 = 0.11;
const LOOKS_AT: Vec3 = Vec3([0.0, 0.8, 0.0]);

/// Its axes point right, down and forward, and the centre of the first pixel is at 0.
pub struct Camera {
    position: Vec3,
    axes: [Vec3; 3],
    pub focal: f64,
    pub centre_x: f64,
    pub centre_y: f64,
}

impl Camera {
    /// The camera of one frame, as it circles the stage.
    pub fn of_frame(number: usize, [height, width]: [usize; 2]) -> Self {
        let angle = RADIANS_PER_FRAME * number as f64;
        let altitude = 2.5 + 0.5 * (2.0 * angle).sin();
        let x = ORBIT_RADIUS * angle.sin();
        let z = ORBIT_RADIUS * angle.cos();
        let position = Vec3([x, altitude, z]);
        let forward = (LOOKS_AT - position).unit();
        let right = forward.cross(UP).unit();
        Self {
            position,
            axes: [right, forward.cross(right), forward],
            focal: 1.3 * height as f64,
            // It is a little off centre, as real cameras are, so that a flip has to move it.
            centre_x: 0.51 * width as f64,
            centre_y: 0.48 * height as f64,
        }
    }

    /// The rows of the matrix that takes points from the camera's frame to the world's.
    pub fn to_world(&self) -> [[f64; 4]; 4] {
        let [right, down, forward] = self.axes;
        let row = |axis: usize| [right, down, forward, self.position].map(|column| column.0[axis]);
        [row(0), row(1), row(2), [0.0, 0.0, 0.0, 1.0]]
    }

    /// The ray through a pixel. Its direction is one unit of depth long.
    fn ray(&self, x: f64, y: f64) -> Ray {
        let [right, down, forward] = self.axes;
        let across = right * ((x - self.centre_x) / self.focal);
        let below = down * ((y - self.centre_y) / self.focal);
        Ray {
            origin: self.position,
            direction: across + below + forward,
        }
    }

    /// The x and y at which a point of the world appears.
    fn project(&self, point: Vec3) -> [f64; 2] {
        let [x, y, z] = self.axes.map(|axis| axis.dot(point - self.position));
        [
            self.focal * x / z + self.centre_x,
            self.focal * y / z + self.centre_y,
        ]
    }

    /// The mean colour of a grid of `rays` × `rays` rays through a pixel.
    fn color(&self, x: f64, y: f64, rays: u32) -> [u8; 3] {
        let offset = |ray: u32| (f64::from(ray) + 0.5) / f64::from(rays) - 0.5;
        let mut sum = Vec3([0.0; 3]);
        for row in 0..rays {
            for column in 0..rays {
                sum = sum + world::shade(self.ray(x + offset(column), y + offset(row)));
            }
        }
        let mean = sum * f64::from(rays * rays).recip();
        let encode = |light: f64| (255.0 * light.powf(1.0 / GAMMA)).round() as u8;
        mean.0.map(encode)
    }
}

/// Images in row-major order. The sky has NaN for depth, normals and flow.
#[derive(Default)]
pub struct Frame {
    pub rgb: Vec<u8>,
    pub depth: Vec<f32>,
    pub normals: Vec<f32>,
    /// It leads to the next frame.
    pub flow: Vec<f32>,
    pub labels: Vec<u8>,
    /// The shape that each pixel shows.
    pub shapes: Vec<Option<usize>>,
}

impl Frame {
    /// Colours are the mean of `rays` × `rays` rays. All else is that of a pixel's centre.
    pub fn render(number: usize, size: [usize; 2], rays: u32) -> Self {
        let [height, width] = size;
        let camera = Camera::of_frame(number, size);
        let next_camera = Camera::of_frame(number + 1, size);
        let mut frame = Self::default();
        for y in 0..height {
            for x in 0..width {
                frame.rgb.extend(camera.color(x as f64, y as f64, rays));
                frame.push_geometry(&camera, &next_camera, x as f64, y as f64);
            }
        }
        frame
    }

    fn push_geometry(&mut self, camera: &Camera, next_camera: &Camera, x: f64, y: f64) {
        let ray = camera.ray(x, y);
        let Some(hit) = world::trace(ray) else {
            self.depth.push(f32::NAN);
            self.normals.extend([f32::NAN; 3]);
            self.flow.extend([f32::NAN; 2]);
            self.labels.push(world::SKY_CLASS);
            self.shapes.push(None);
            return;
        };
        let normal = camera.axes.map(|axis| axis.dot(hit.normal) as f32);
        let [next_x, next_y] = next_camera.project(ray.at(hit.distance));
        self.depth.push(hit.distance as f32);
        self.normals.extend(normal);
        self.flow.extend([(next_x - x) as f32, (next_y - y) as f32]);
        self.labels.push(hit.material.class);
        self.shapes.push(Some(hit.shape));
    }
}
