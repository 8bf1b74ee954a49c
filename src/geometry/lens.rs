//! OpenCV's two models of a lens: where it bends a ray to, and which ray a pixel has seen.

use glam::{DMat2, DVec2, DVec3, dvec2};

use super::{Camera, Size};

/// The fold is looked for at this many radii, and then narrowed down between two of them.
const FOLD_SAMPLES: u32 = 256;
const MOST_ITERATIONS: usize = 40;
/// In units of the focal length. Newton's next step then leaves about the square of it.
const LAST_ERROR: f64 = 1e-6;

/// How a lens bends rays. A ray is `(x / z, y / z)`.
///
/// A fisheye first takes each ray to its angle from the axis. Both models then multiply by a
/// quotient of polynomials in the squared radius, and add the tangential terms.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Distortion {
    is_fisheye: bool,
    /// From the first power on.
    numerator: [f64; 4],
    denominator: [f64; 3],
    tangential: [f64; 2],
    /// The squared radius, or angle, at which the formula stops rising in some direction.
    fold: f64,
}

impl Distortion {
    /// The lens with OpenCV's coefficients, of which the last may be left out. It is `None` if
    /// there are too many, or one is not finite.
    pub fn new(is_fisheye: bool, coefficients: &[f64]) -> Option<Self> {
        let most = if is_fisheye { 4 } else { 8 };
        if coefficients.len() > most || !coefficients.iter().all(|it| it.is_finite()) {
            return None;
        }
        let at = |index: usize| coefficients.get(index).copied().unwrap_or(0.0);
        let mut lens = Self {
            is_fisheye,
            numerator: if is_fisheye {
                [0, 1, 2, 3]
            } else {
                [0, 1, 4, most]
            }
            .map(at),
            denominator: [5, 6, 7].map(at),
            tangential: if is_fisheye { [0.0; 2] } else { [2, 3].map(at) },
            fold: 0.0,
        };
        lens.fold = lens.radius_of_fold().powi(2);
        Some(lens)
    }

    /// Whether it leaves every ray as it is.
    pub fn is_pinhole(&self) -> bool {
        self.to_numbers() == [0.0; 9]
    }

    /// 1 for a fisheye and otherwise 0, and then all coefficients in OpenCV's order.
    pub fn to_numbers(self) -> [f64; 9] {
        let ([k1, k2, k3, k4], [p1, p2]) = (self.numerator, self.tangential);
        let [d1, d2, d3] = self.denominator;
        match self.is_fisheye {
            true => [1.0, k1, k2, k3, k4, 0.0, 0.0, 0.0, 0.0],
            false => [0.0, k1, k2, p1, p2, k3, d1, d2, d3],
        }
    }

    /// The inverse of [`to_numbers`](Self::to_numbers).
    pub fn from_numbers(numbers: &[f64]) -> Option<Self> {
        match numbers.split_first()? {
            (1.0, coefficients) => Self::new(true, coefficients.get(..4)?),
            (_, coefficients) => Self::new(false, coefficients),
        }
    }

    pub fn is_fisheye(&self) -> bool {
        self.is_fisheye
    }

    fn radius_of_fold(&self) -> f64 {
        let radius_at = |share: f64| match self.is_fisheye {
            true => share * std::f64::consts::FRAC_PI_2,
            false => share / (1.0 - share).max(1e-3),
        };
        let sideways = 6.0 * DVec2::from(self.tangential).length();
        let rises_at = |share: f64| {
            let radius = radius_at(share);
            let square = radius * radius;
            let (factor, slope) = self.factor_and_slope(square);
            polynomial(self.denominator, square) > 0.0
                && factor + 2.0 * square * slope > sideways * radius
        };
        let step = 1.0 / f64::from(FOLD_SAMPLES);
        let mut shares = (1..=FOLD_SAMPLES).map(|index| f64::from(index) * step);
        let Some(mut beyond) = shares.find(|&share| !rises_at(share)) else {
            return radius_at(1.0);
        };
        let mut before = beyond - step;
        for _ in 0..MOST_ITERATIONS {
            let middle = before.midpoint(beyond);
            *(if rises_at(middle) {
                &mut before
            } else {
                &mut beyond
            }) = middle;
        }
        radius_at(before)
    }

    /// The radial factor at a squared radius, and its derivative by that.
    #[inline(always)]
    fn factor_and_slope(&self, square: f64) -> (f64, f64) {
        let ([k1, k2, k3, k4], [d1, d2, d3]) = (self.numerator, self.denominator);
        let inverse = 1.0 / polynomial(self.denominator, square);
        let factor = polynomial(self.numerator, square) * inverse;
        let above = k1 + square * (2.0 * k2 + square * (3.0 * k3 + square * 4.0 * k4));
        let below = d1 + square * (2.0 * d2 + square * 3.0 * d3);
        (factor, (above - factor * below) * inverse)
    }

    #[inline(always)]
    fn bent(&self, [x, y]: [f64; 2], factor: f64) -> [f64; 2] {
        let ([p1, p2], square, mixed) = (self.tangential, x * x + y * y, 2.0 * x * y);
        [
            x * factor + p1 * mixed + p2 * (square + 2.0 * x * x),
            y * factor + p2 * mixed + p1 * (square + 2.0 * y * y),
        ]
    }

    /// Where the lens puts a ray. It is NaN beyond the fold.
    ///
    /// It has no branch and calls no library, so a loop over it is vectorized, and gives the same
    /// bits everywhere.
    #[inline(always)]
    pub fn distort<const IS_FISHEYE: bool>(&self, [mut x, mut y]: [f64; 2]) -> [f64; 2] {
        if IS_FISHEYE {
            let shrink = angle_over_radius(x * x + y * y);
            (x, y) = (x * shrink, y * shrink);
        }
        let square = x * x + y * y;
        let mut factor = polynomial(self.numerator, square);
        if !IS_FISHEYE {
            factor /= polynomial(self.denominator, square);
        }
        self.bent([x, y], if square < self.fold { factor } else { f64::NAN })
    }

    /// The point inside the fold that the polynomials take to `wanted`, by Newton's method.
    fn solve(&self, wanted: DVec2, guess: DVec2) -> Option<DVec2> {
        let [p1, p2] = self.tangential;
        let mut point = guess.clamp_length_max(0.99 * self.fold.sqrt());
        for _ in 0..MOST_ITERATIONS {
            let DVec2 { x, y } = point;
            let (factor, slope) = self.factor_and_slope(point.length_squared());
            let error = wanted - DVec2::from(self.bent([x, y], factor));
            let mixed = 2.0 * (slope * x * y + p1 * x + p2 * y);
            let jacobian = DMat2::from_cols_array(&[
                factor + 2.0 * (slope * x * x + p1 * y) + 6.0 * p2 * x,
                mixed,
                mixed,
                factor + 2.0 * (slope * y * y + p2 * x) + 6.0 * p1 * y,
            ]);
            let next = point + jacobian.inverse() * error;
            if next.length_squared() >= self.fold {
                point = next.clamp_length_max(point.length().midpoint(self.fold.sqrt()));
            } else if error.length_squared() < LAST_ERROR * LAST_ERROR {
                return Some(next);
            } else {
                point = next;
            }
        }
        None
    }

    /// The ray of a point that [`solve`](Self::solve) has found.
    fn ray_of(&self, solved: Option<DVec2>) -> [f64; 2] {
        let point = solved.unwrap_or(DVec2::NAN);
        let angle = point.length();
        match self.is_fisheye && angle > 0.0 {
            true => point * (angle.tan() / angle),
            false => point,
        }
        .into()
    }
}

/// 1 + a·t + b·t² + …
#[inline(always)]
fn polynomial<const N: usize>(coefficients: [f64; N], t: f64) -> f64 {
    let mut sum = coefficients[N - 1];
    for index in (0..N - 1).rev() {
        sum = coefficients[index] + t * sum;
    }
    1.0 + t * sum
}

/// atan(r) / r from r², to 10⁻¹⁰. After halving the angle twice, the series is short.
#[inline(always)]
fn angle_over_radius(square: f64) -> f64 {
    const SERIES: [f64; 11] = {
        let (mut terms, mut index) = ([0.0; 11], 0);
        while index < terms.len() {
            terms[index] = 1.0 / (2 * index + 3) as f64;
            index += 1;
        }
        terms
    };
    let half = 1.0 / (1.0 + (1.0 + square).sqrt());
    let quarter = half / (1.0 + (1.0 + square * half * half).sqrt());
    4.0 * quarter * polynomial(SERIES, -square * quarter * quarter)
}

/// Between the pixels of a stored image and those of a pinhole camera with the same matrix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LensMap {
    pub camera: Camera,
    pub distortion: Distortion,
}

impl LensMap {
    /// The stored pixel that shows a ray, or NaN.
    #[inline(always)]
    pub fn pixel_of<const IS_FISHEYE: bool>(&self, ray: [f64; 2]) -> [f64; 2] {
        self.camera
            .project(self.distortion.distort::<IS_FISHEYE>(ray))
    }

    /// The stored place of an undistorted pixel, or NaN.
    pub fn distort(&self, pixel: [f64; 2]) -> [f64; 2] {
        let ray = self.unproject(pixel).into();
        match self.distortion.is_fisheye {
            true => self.pixel_of::<true>(ray),
            false => self.pixel_of::<false>(ray),
        }
    }

    /// The undistorted place of a stored pixel, or NaN if no ray inside the fold arrives there.
    pub fn undistort(&self, pixel: [f64; 2]) -> [f64; 2] {
        let wanted = self.unproject(pixel);
        let solved = self.distortion.solve(wanted, wanted);
        self.camera.project(self.distortion.ray_of(solved))
    }

    /// The ray of each stored pixel in row `y`, or NaN. Each is searched where its neighbours
    /// point, which mostly takes one step.
    pub fn rays_of_row(&self, y: usize, width: usize) -> impl Iterator<Item = [f64; 2]> {
        let mut last = [None; 3];
        (0..width).map(move |x| {
            let wanted = self.unproject([x as f64, y as f64]);
            let guess = match last {
                [Some(a), Some(b), Some(c)] => a + 3.0 * (c - b),
                _ => wanted,
            };
            last = [last[1], last[2], self.distortion.solve(wanted, guess)];
            self.distortion.ray_of(last[2])
        })
    }

    fn unproject(&self, [x, y]: [f64; 2]) -> DVec2 {
        self.camera.point_at(x, y, 1.0).truncate()
    }
}

/// The ray that each pixel of a stored image has seen.
pub(crate) enum Rays {
    Pinhole(Camera),
    /// By rows of this width.
    Bent(Vec<[f64; 2]>, usize),
}

impl Rays {
    pub fn new(camera: Camera, lens: Option<Distortion>, size: Size) -> Self {
        let Some(distortion) = lens else {
            return Self::Pinhole(camera);
        };
        let map = LensMap { camera, distortion };
        let mut rays = Vec::with_capacity(size.pixels());
        for y in 0..size.height {
            rays.extend(map.rays_of_row(y, size.width));
        }
        Self::Bent(rays, size.width)
    }

    /// The point that a pixel shows, if it lies `depth` along the optical axis.
    #[inline]
    pub fn point_at(&self, x: usize, y: usize, depth: f64) -> DVec3 {
        match self {
            Self::Pinhole(camera) => camera.point_at(x as f64, y as f64, depth),
            Self::Bent(rays, width) => {
                let [right, down] = rays[y * width + x];
                dvec2(right, down).extend(1.0) * depth
            }
        }
    }
}
