//! Holds a pass that starts with a lens to OpenCV's formulas, written plainly in f64.

use proptest::prelude::*;
use proptest::sample::select;

use super::{assert_same_bits_on_every_level, check_cases};
use crate::geometry::{Camera, Distortion, LensMap, Size, Warp};
use crate::runtime::digest::Digest;
use crate::task::values::Values;
use crate::transform::kernel::Pass;
use crate::transform::{Band, Interpolation, Random};
use crate::{Array, Dtype, Overflow};

/// A point this close to the edge of a pixel may fall on either side.
const DOUBT: f64 = 1e-4;

#[derive(Debug)]
struct Case {
    is_fisheye: bool,
    /// They are so small that no lens folds in the part that is shown.
    k: [f64; 8],
    size: Size,
    channels: usize,
    dtype: Dtype,
    interpolation: Interpolation,
    /// The angle, zoom and tilt of a warp that follows, and may show more than the image.
    warp: Option<[f64; 3]>,
}

impl Case {
    fn matrix(&self) -> [[f64; 3]; 3] {
        let [height, width] = [self.size.height, self.size.width].map(|side| side as f64);
        [
            [1.1 * width, 0.0, 0.47 * width],
            [0.0, 1.2 * height, 0.52 * height],
            [0.0, 0.0, 1.0],
        ]
    }

    /// From a pixel of the result to its ray.
    fn to_ray(&self) -> Warp {
        let [angle, zoom, tilt] = self.warp.unwrap_or([0.0, 1.0, 0.0]);
        let (sine, cosine) = (zoom * angle.sin(), zoom * angle.cos());
        let turn = Warp::new([[cosine, -sine, 0.0], [sine, cosine, 0.0], [tilt, 0.0, 1.0]]);
        Warp::new(self.matrix()).inverse().then(&turn)
    }

    fn stored_place(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        let (k, radius) = (self.k, x.hypot(y));
        let [x, y] = if self.is_fisheye {
            let angle = radius.atan();
            let terms: f64 = (0..4).map(|i| k[i] * angle.powi(2 * i as i32 + 3)).sum();
            [x, y].map(|part| part * (angle + terms) / radius.max(1e-300))
        } else {
            let sum = |[a, b, c]: [f64; 3]| {
                1.0 + a * radius.powi(2) + b * radius.powi(4) + c * radius.powi(6)
            };
            let factor = sum([k[0], k[1], k[4]]) / sum([k[5], k[6], k[7]]);
            [
                x * factor + 2.0 * k[2] * x * y + k[3] * (radius * radius + 2.0 * x * x),
                y * factor + k[2] * (radius * radius + 2.0 * y * y) + 2.0 * k[3] * x * y,
            ]
        };
        Warp::new(self.matrix()).apply(x, y)
    }

    /// It is NaN for padding, and `None` where that or the nearest pixel is in doubt.
    fn expected(&self, stored: &[f64], index: usize) -> Option<f64> {
        let Size { height, width } = self.size;
        let (pixel, channel) = (index / self.channels, index % self.channels);
        let ray = (self.to_ray()).apply((pixel % width) as f64, (pixel / width) as f64);
        let [x, y] = self.stored_place(ray);
        if [x, y]
            .iter()
            .any(|at| (at.rem_euclid(1.0) - 0.5).abs() < DOUBT)
        {
            return None;
        }
        let is_within = |at: f64, side: usize| (0.0..side as f64).contains(&(at + 0.5));
        if !is_within(x, width) || !is_within(y, height) {
            return Some(f64::NAN);
        }
        let at = |x: f64, y: f64| {
            let pixel = (y as usize).min(height - 1) * width + (x as usize).min(width - 1);
            stored[pixel * self.channels + channel]
        };
        let mix = |t: f64, of: &dyn Fn(f64) -> f64| {
            of(t.floor()) * (1.0 - t.rem_euclid(1.0)) + of(t.floor() + 1.0) * t.rem_euclid(1.0)
        };
        Some(match self.interpolation {
            Interpolation::Nearest => at(x.round(), y.round()),
            _ => mix(y, &|y| mix(x, &|x| at(x, y))),
        })
    }

    fn check(&self) {
        let mut random = Random::new(&Digest::default());
        let shape = [self.size.height, self.size.width, self.channels];
        let mut stored = vec![0.0; shape.iter().product()];
        stored.fill_with(|| random.below(256) as f64);

        let coefficients = &self.k[..if self.is_fisheye { 4 } else { 8 }];
        let lens = LensMap {
            camera: Camera::from_matrix(self.matrix().as_flattened()),
            distortion: Distortion::new(self.is_fisheye, coefficients).unwrap(),
        };
        let mut pass = Pass::new(self.size);
        pass.undistort(lens, self.interpolation, false);
        if self.warp.is_some() {
            let back = self.to_ray().then(&Warp::new(self.matrix()));
            pass.open_frame();
            pass.warp(&back.inverse(), self.size, self.interpolation, false);
        }
        // Only the part that the pass asks for is there.
        let area = pass.source_area();
        let whole = Array::new(stored.clone(), shape).unwrap();
        let rows = whole
            .cast(self.dtype, Overflow::Wrap)
            .unwrap()
            .rows(area.rows.clone());
        let part = rows
            .transposed(&[1, 0, 2])
            .unwrap()
            .rows(area.columns.clone());
        let band = Band {
            values: Values::from(part.transposed(&[1, 0, 2]).unwrap()),
            first_row: area.rows.start,
            first_column: area.columns.start,
        };
        assert_same_bits_on_every_level(|| {
            let mut found = Vec::new();
            (pass.numbers(&band, |row| {
                found.extend(row.iter().map(|&it| f64::from(it)))
            }))
            .unwrap();
            assert_eq!(found.len(), stored.len());
            for (index, &value) in found.iter().enumerate() {
                let expected = self.expected(&stored, index).unwrap_or(value);
                let is_padding = value.is_nan() && expected.is_nan() && pass.is_padded();
                let fits = is_padding || (value - expected).abs() < 2e-3;
                assert!(fits, "{value} is not {expected} at {index}");
            }
            found
        });
    }
}

prop_compose! {
    fn any_case()(
        is_fisheye in any::<bool>(),
        first in -0.1..0.3f64,
        small in prop::array::uniform8(-0.004..0.004f64),
        size in prop_oneof![4 => [1..20usize, 1..40], 1 => [1..4usize, 120..300]],
        channels in select(vec![1, 2, 3, 3, 5]),
        dtype in select(vec![Dtype::U8, Dtype::U16, Dtype::F32]),
        interpolation in select(vec![Interpolation::Nearest, Interpolation::Linear]),
        warp in prop::option::of([-3.2..3.2, 0.4..1.3, -0.2..0.2]),
    ) -> Case {
        let mut k = small;
        k[0] = first;
        Case { is_fisheye, k, size: size.into(), channels, dtype, interpolation, warp }
    }
}

#[test]
fn a_lens_is_sampled_as_by_opencvs_formulas_on_every_instruction_set() {
    check_cases(300, any_case(), Case::check);
}
