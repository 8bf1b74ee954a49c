//! A few lit shapes on a tiled floor, and what a ray sees of them. In the world, y is up.

use std::ops::{Add, Mul, Sub};

#[derive(Clone, Copy)]
pub struct Vec3(pub [f64; 3]);

impl Add for Vec3 {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self([0, 1, 2].map(|axis| self.0[axis] + other.0[axis]))
    }
}

impl Sub for Vec3 {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self + other * -1.0
    }
}

impl Mul<f64> for Vec3 {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        Self(self.0.map(|part| part * factor))
    }
}

impl Vec3 {
    pub fn dot(self, other: Self) -> f64 {
        (0..3).map(|axis| self.0[axis] * other.0[axis]).sum()
    }

    pub fn cross(self, other: Self) -> Self {
        Self([(1, 2), (2, 0), (0, 1)].map(|(a, b)| self.0[a] * other.0[b] - self.0[b] * other.0[a]))
    }

    pub fn unit(self) -> Self {
        self * self.dot(self).sqrt().recip()
    }
}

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
const FLOOR_RADIUS: f64 = 9.0;
const STAGE_RADIUS: f64 = 1.5;

enum Shape {
    Ball {
        centre: [f64; 3],
        radius: f64,
    },
    /// Between two corners.
    Block([f64; 3], [f64; 3]),
    /// Standing on the floor at x and z.
    Drum {
        at: [f64; 2],
        radius: f64,
        height: f64,
    },
}

use Shape::*;

/// Each shape with its class and colour.
const SHAPES: [(Shape, u8, [f64; 3]); 15] = [
    (
        Drum {
            at: [0.0, 0.0],
            radius: FLOOR_RADIUS,
            height: 0.0,
        },
        1,
        [0.80, 0.72, 0.60],
    ),
    (
        Drum {
            at: [0.0, 0.0],
            radius: STAGE_RADIUS,
            height: 0.2,
        },
        2,
        [0.16, 0.22, 0.38],
    ),
    (
        Ball {
            centre: [0.0, 1.1, 0.0],
            radius: 0.9,
        },
        3,
        [0.92, 0.22, 0.16],
    ),
    (
        Ball {
            centre: [2.2, 0.55, 1.2],
            radius: 0.55,
        },
        4,
        [0.98, 0.66, 0.10],
    ),
    (
        Ball {
            centre: [-2.6, 0.55, -1.6],
            radius: 0.55,
        },
        4,
        [0.98, 0.66, 0.10],
    ),
    (
        Ball {
            centre: [-0.7, 0.4, 2.4],
            radius: 0.4,
        },
        5,
        [0.92, 0.92, 0.96],
    ),
    (
        Ball {
            centre: [2.2, 1.4, -1.8],
            radius: 0.4,
        },
        5,
        [0.92, 0.92, 0.96],
    ),
    (
        Block([-3.0, 0.0, 0.4], [-1.9, 1.3, 1.5]),
        6,
        [0.06, 0.58, 0.55],
    ),
    (
        Block([1.6, 0.0, -2.4], [2.8, 1.0, -1.2]),
        7,
        [0.46, 0.20, 0.56],
    ),
    (
        Block([0.3, 0.0, 2.2], [1.5, 0.3, 3.0]),
        8,
        [0.52, 0.28, 0.12],
    ),
    (
        Drum {
            at: [-0.9, -3.0],
            radius: 0.3,
            height: 2.2,
        },
        9,
        [0.20, 0.42, 0.88],
    ),
    (
        Drum {
            at: [3.6, 0.0],
            radius: 0.3,
            height: 1.7,
        },
        9,
        [0.20, 0.42, 0.88],
    ),
    (
        Drum {
            at: [0.5, -2.6],
            radius: 0.5,
            height: 0.7,
        },
        10,
        [0.34, 0.66, 0.18],
    ),
    (
        Ball {
            centre: [-0.9, 2.55, -3.0],
            radius: 0.4,
        },
        11,
        [1.0, 0.55, 0.70],
    ),
    (
        Ball {
            centre: [3.6, 2.05, 0.0],
            radius: 0.4,
        },
        11,
        [1.0, 0.55, 0.70],
    ),
];

pub struct Hit {
    /// In lengths of the ray's direction.
    pub distance: f64,
    pub normal: Vec3,
    pub class: u8,
    color: Vec3,
}

/// Where a ray enters the points within `radius` of the origin.
fn enter(from: Vec3, along: Vec3, radius: f64) -> f64 {
    let (a, b) = (along.dot(along), from.dot(along));
    (-b - (b * b - a * (from.dot(from) - radius * radius)).sqrt()) / a
}

impl Shape {
    /// The distance and the normal. A miss has a distance that is NaN or negative.
    fn meet(&self, from: Vec3, along: Vec3) -> (f64, Vec3) {
        match *self {
            Ball { centre, radius } => {
                let distance = enter(from - Vec3(centre), along, radius);
                (distance, (from + along * distance - Vec3(centre)).unit())
            }
            Block(low, high) => {
                let planes = |axis: usize| {
                    [low, high].map(|corner| (corner[axis] - from.0[axis]) / along.0[axis])
                };
                let [near, far] =
                    [f64::min, f64::max].map(|pick| [0, 1, 2].map(planes).map(|[a, b]| pick(a, b)));
                let face = (0..3).fold(
                    0,
                    |face, axis| if near[axis] > near[face] { axis } else { face },
                );
                let normal = Vec3([0, 1, 2].map(|axis| {
                    if axis == face {
                        -along.0[axis].signum()
                    } else {
                        0.0
                    }
                }));
                (
                    if far.iter().all(|&far| near[face] < far) {
                        near[face]
                    } else {
                        f64::NAN
                    },
                    normal,
                )
            }
            Drum {
                at: [x, z],
                radius,
                height,
            } => {
                let flat = |Vec3([x, _, z])| Vec3([x, 0.0, z]);
                let (offset, top) = (
                    flat(from) - Vec3([x, 0.0, z]),
                    (height - from.0[1]) / along.0[1],
                );
                let (on_top, side) = (
                    offset + flat(along) * top,
                    enter(offset, flat(along), radius),
                );
                if from.0[1] > height && top > 0.0 && on_top.dot(on_top) < radius * radius {
                    return (top, Vec3([0.0, 1.0, 0.0]));
                }
                let on_side = (0.0..height).contains(&(from + along * side).0[1]);
                (
                    if on_side { side } else { f64::NAN },
                    (offset + flat(along) * side).unit(),
                )
            }
        }
    }
}

/// The nearest surface along a ray, or none for the sky.
pub fn trace(from: Vec3, along: Vec3) -> Option<Hit> {
    let hits = SHAPES.iter().map(|(shape, class, color)| {
        let (distance, normal) = shape.meet(from, along);
        Hit {
            distance,
            normal,
            class: *class,
            color: Vec3(*color),
        }
    });
    hits.filter(|hit| hit.distance > 1e-6)
        .min_by(|a, b| a.distance.total_cmp(&b.distance))
}

/// The linear colour along a ray. Surfaces are matte, so a point has one colour from wherever it is seen.
pub fn shade(from: Vec3, along: Vec3) -> Vec3 {
    let Some(hit) = trace(from, along) else {
        let height = ((along.unit().0[1] + 0.18) * 3.0).clamp(0.0, 1.0);
        return Vec3([0.98, 0.80, 0.66]) * (1.0 - height) + Vec3([0.26, 0.50, 0.90]) * height;
    };
    let (point, sun) = (from + along * hit.distance, Vec3([0.55, 0.75, 0.45]).unit());
    let is_dark_tile =
        hit.class == 1 && (point.0[0].floor() + point.0[2].floor()).rem_euclid(2.0) == 1.0;
    let sunlight = if trace(point + hit.normal * 1e-4, sun).is_some() {
        0.0
    } else {
        hit.normal.dot(sun).max(0.0)
    };
    let skylight = 0.28 + 0.10 * hit.normal.0[1] + 0.06 * hit.normal.0[0];
    hit.color * ((skylight + 0.72 * sunlight) * if is_dark_tile { 0.74 } else { 1.0 })
}
