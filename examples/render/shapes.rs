//! Where a ray meets a ball, a block or a drum. In the world, y is up.

use crate::vector::Vec3;

pub const UP: Vec3 = Vec3([0.0, 1.0, 0.0]);

/// Distances along a ray are counted in lengths of its direction.
#[derive(Clone, Copy)]
pub struct Ray {
    pub origin: Vec3,
    pub direction: Vec3,
}

impl Ray {
    pub fn at(self, distance: f64) -> Vec3 {
        self.origin + self.direction * distance
    }

    /// The distance at which it comes within `radius` of the world's origin, or NaN.
    fn enters(self, radius: f64) -> f64 {
        let a = self.direction.dot(self.direction);
        let half_b = self.origin.dot(self.direction);
        let c = self.origin.dot(self.origin) - radius * radius;
        (-half_b - (half_b * half_b - a * c).sqrt()) / a
    }
}

/// Where a ray enters a shape. The distance is negative if that lies behind the ray's origin.
pub struct Contact {
    pub distance: f64,
    pub normal: Vec3,
}

pub enum Shape {
    Ball {
        centre: Vec3,
        radius: f64,
    },
    Block {
        low: Vec3,
        high: Vec3,
    },
    Drum {
        foot: Vec3,
        radius: f64,
        height: f64,
    },
}

pub const fn ball(centre: [f64; 3], radius: f64) -> Shape {
    let centre = Vec3(centre);
    Shape::Ball { centre, radius }
}

/// A block between two corners.
pub const fn block(low: [f64; 3], high: [f64; 3]) -> Shape {
    Shape::Block {
        low: Vec3(low),
        high: Vec3(high),
    }
}

/// A cylinder that stands on the floor.
pub const fn drum([x, z]: [f64; 2], radius: f64, height: f64) -> Shape {
    Shape::Drum {
        foot: Vec3([x, 0.0, z]),
        radius,
        height,
    }
}

impl Shape {
    pub fn meet(&self, ray: Ray) -> Option<Contact> {
        match *self {
            Self::Ball { centre, radius } => meet_ball(ray, centre, radius),
            Self::Block { low, high } => meet_block(ray, low, high),
            Self::Drum {
                foot,
                radius,
                height,
            } => meet_drum(ray, foot, radius, height),
        }
    }
}

fn meet_ball(ray: Ray, centre: Vec3, radius: f64) -> Option<Contact> {
    let origin = ray.origin - centre;
    let distance = Ray { origin, ..ray }.enters(radius);
    let normal = (ray.at(distance) - centre).unit();
    (!distance.is_nan()).then_some(Contact { distance, normal })
}

/// A block lies between two planes on each axis. A ray is inside once it has passed all the near
/// ones, unless it has passed a far one by then.
fn meet_block(ray: Ray, low: Vec3, high: Vec3) -> Option<Contact> {
    let to_plane = |corner: Vec3, axis: usize| {
        let gap = corner.0[axis] - ray.origin.0[axis];
        gap / ray.direction.0[axis]
    };
    let near = [0, 1, 2].map(|axis| to_plane(low, axis).min(to_plane(high, axis)));
    let far = [0, 1, 2].map(|axis| to_plane(low, axis).max(to_plane(high, axis)));
    let mut face = 0;
    for axis in 1..3 {
        if near[axis] > near[face] {
            face = axis;
        }
    }
    let distance = near[face];
    let mut normal = Vec3([0.0; 3]);
    normal.0[face] = -ray.direction.0[face].signum();
    let is_inside = far.iter().all(|&far| distance < far);
    is_inside.then_some(Contact { distance, normal })
}

fn meet_drum(ray: Ray, foot: Vec3, radius: f64, height: f64) -> Option<Contact> {
    let flat = |vector: Vec3| Vec3([vector.x(), 0.0, vector.z()]);
    // Seen from above, the drum is a circle around the origin of this ray's world.
    let from_above = Ray {
        origin: flat(ray.origin) - foot,
        direction: flat(ray.direction),
    };

    let to_top = (height - ray.origin.y()) / ray.direction.y();
    let on_top = from_above.at(to_top);
    if ray.origin.y() > height && to_top > 0.0 && on_top.dot(on_top) < radius * radius {
        return Some(Contact {
            distance: to_top,
            normal: UP,
        });
    }

    let distance = from_above.enters(radius);
    let normal = from_above.at(distance).unit();
    let is_on_side = (0.0..height).contains(&ray.at(distance).y());
    is_on_side.then_some(Contact { distance, normal })
}
