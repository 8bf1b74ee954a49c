//! A few lit shapes on a tiled floor, and what a ray sees of them.

use crate::shapes::{Ray, Shape, ball, block, drum};
use crate::vector::Vec3;

pub const CLASSES: [&str; 12] = [
    "sky",
    "floor",
    "stage",
    "coral ball",
    "gold ball",
    "pearl",
    "teal box",
    "plum box",
    "step",
    "pillar",
    "drum",
    "lamp",
];
pub const SKY_CLASS: u8 = 0;
/// The classes from this one on are things, which can be counted.
pub const FIRST_THING: u8 = 3;

/// What an object is labelled as, and its colour.
#[derive(Clone, Copy)]
pub struct Material {
    pub class: u8,
    color: Vec3,
}

const fn material(class: u8, color: [f64; 3]) -> Material {
    let color = Vec3(color);
    Material { class, color }
}

const FLOOR: Material = material(1, [0.80, 0.72, 0.60]);
const STAGE: Material = material(2, [0.16, 0.22, 0.38]);
const CORAL: Material = material(3, [0.92, 0.22, 0.16]);
const GOLD: Material = material(4, [0.98, 0.66, 0.10]);
const PEARL: Material = material(5, [0.92, 0.92, 0.96]);
const TEAL: Material = material(6, [0.06, 0.58, 0.55]);
const PLUM: Material = material(7, [0.46, 0.20, 0.56]);
const STEP: Material = material(8, [0.52, 0.28, 0.12]);
const PILLAR: Material = material(9, [0.20, 0.42, 0.88]);
const DRUM: Material = material(10, [0.34, 0.66, 0.18]);
const LAMP: Material = material(11, [1.0, 0.55, 0.70]);

const OBJECTS: [(Shape, Material); 15] = [
    (drum([0.0, 0.0], 9.0, 0.0), FLOOR),
    (drum([0.0, 0.0], 1.5, 0.2), STAGE),
    (ball([0.0, 1.1, 0.0], 0.9), CORAL),
    (ball([2.2, 0.55, 1.2], 0.55), GOLD),
    (ball([-2.6, 0.55, -1.6], 0.55), GOLD),
    (ball([-0.7, 0.4, 2.4], 0.4), PEARL),
    (ball([2.2, 1.4, -1.8], 0.4), PEARL),
    (block([-3.0, 0.0, 0.4], [-1.9, 1.3, 1.5]), TEAL),
    (block([1.6, 0.0, -2.4], [2.8, 1.0, -1.2]), PLUM),
    (block([0.3, 0.0, 2.2], [1.5, 0.3, 3.0]), STEP),
    (drum([-0.9, -3.0], 0.3, 2.2), PILLAR),
    (drum([3.6, 0.0], 0.3, 1.7), PILLAR),
    (drum([0.5, -2.6], 0.5, 0.7), DRUM),
    (ball([-0.9, 2.55, -3.0], 0.4), LAMP),
    (ball([3.6, 2.05, 0.0], 0.4), LAMP),
];

const TOWARDS_SUN: Vec3 = Vec3([0.55, 0.75, 0.45]);
const HORIZON_COLOR: Vec3 = Vec3([0.98, 0.80, 0.66]);
const ZENITH_COLOR: Vec3 = Vec3([0.26, 0.50, 0.90]);

pub struct Hit {
    pub distance: f64,
    pub normal: Vec3,
    pub material: Material,
    /// Which of the world's shapes it is.
    pub shape: usize,
}

/// The nearest surface along a ray, or none for the sky.
pub fn trace(ray: Ray) -> Option<Hit> {
    let hits = OBJECTS
        .iter()
        .zip(0..)
        .filter_map(|((shape, material), index)| {
            let contact = shape.meet(ray)?;
            Some(Hit {
                distance: contact.distance,
                normal: contact.normal,
                material: *material,
                shape: index,
            })
        });
    hits.filter(|hit| hit.distance > 1e-6)
        .min_by(|a, b| a.distance.total_cmp(&b.distance))
}

/// The linear colour along a ray.
///
/// Surfaces are matte, so a point has the same colour from wherever it is seen.
pub fn shade(ray: Ray) -> Vec3 {
    let Some(hit) = trace(ray) else {
        let height = ((ray.direction.unit().y() + 0.18) * 3.0).clamp(0.0, 1.0);
        return HORIZON_COLOR * (1.0 - height) + ZENITH_COLOR * height;
    };
    let point = ray.at(hit.distance);
    // Starting just above the surface keeps it from shading itself.
    let to_sun = Ray {
        origin: point + hit.normal * 1e-4,
        direction: TOWARDS_SUN.unit(),
    };
    let sunlight = match trace(to_sun) {
        Some(_) => 0.0,
        None => hit.normal.dot(to_sun.direction).max(0.0),
    };
    let skylight = 0.28 + 0.10 * hit.normal.y() + 0.06 * hit.normal.x();
    let mut light = skylight + 0.72 * sunlight;

    let is_dark_tile = (point.x().floor() + point.z().floor()).rem_euclid(2.0) == 1.0;
    if hit.material.class == FLOOR.class && is_dark_tile {
        light *= 0.74;
    }
    hit.material.color * light
}
