//! The fused pass, held to a plain implementation that runs one step after the other on whole f64 images.

use std::f64::consts::PI;

use candle_core::{Device, Tensor};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::*;
use crate::runtime::digest::Digest;
use crate::runtime::simd::on_every_level;
use crate::{
    Array, Classification, Depth, Disparity, Dtype, Flow, IGNORED, Normals, Npz, Overflow, Rgb,
    Sample, Task,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Plain(usize),
    Rgb,
    Labels,
    Depth,
    Disparity,
    Normals,
    Flow,
}

/// Crops are in shares of the size at their step, so that they always fit.
#[derive(Clone, Debug)]
enum Action {
    Resize([usize; 2], Interpolation),
    Crop([f64; 2], [f64; 2]),
    Pad([usize; 2]),
    Flip(usize),
    Brighten(f64),
    Contrast(f64),
}

/// Rows of pixels of channels, with NaN for no data.
type Image = Vec<Vec<Vec<f64>>>;

fn image([height, width]: [usize; 2], mut pixel: impl FnMut(usize, usize) -> Vec<f64>) -> Image {
    (0..height)
        .map(|y| (0..width).map(|x| pixel(y, x)).collect())
        .collect()
}

fn size_of(image: &Image) -> [usize; 2] {
    [image.len(), image[0].len()]
}

fn is_valid(pixel: &[f64]) -> bool {
    pixel.iter().all(|value| value.is_finite())
}

fn nearest(at: usize, from: usize, to: usize) -> usize {
    (2 * at + 1) * from / (2 * to)
}

/// The source pixels and weights of one result, from the textbook definitions.
fn taps(method: Interpolation, at: usize, from: usize, to: usize) -> Vec<(usize, f64)> {
    let (scale, sinc) = (from as f64 / to as f64, |x: f64| {
        if x == 0.0 {
            1.0
        } else {
            (PI * x).sin() / (PI * x)
        }
    });
    let (reach, kernel): (i64, Box<dyn Fn(f64) -> f64>) = match method {
        _ if from == to => return vec![(at, 1.0)],
        Interpolation::Nearest => return vec![(nearest(at, from, to), 1.0)],
        Interpolation::Area => {
            let overlap = |pixel: usize| {
                ((pixel + 1) as f64).min((at + 1) as f64 * scale)
                    - (pixel as f64).max(at as f64 * scale)
            };
            return (0..from)
                .map(|pixel| (pixel, overlap(pixel) / scale))
                .filter(|tap| tap.1 > 1e-9)
                .collect();
        }
        Interpolation::Linear => (1, Box::new(|x| 1.0 - x)),
        Interpolation::Cubic => (
            2,
            Box::new(|x| {
                if x <= 1.0 {
                    1.25 * x.powi(3) - 2.25 * x * x + 1.0
                } else {
                    -0.75 * x.powi(3) + 3.75 * x * x - 6.0 * x + 3.0
                }
            }),
        ),
        Interpolation::Lanczos4 => (4, Box::new(move |x| sinc(x) * sinc(x / 4.0))),
    };
    let centre = (at as f64 + 0.5) * from as f64 / to as f64 - 0.5;
    let pixels = (1 - reach..=reach).map(|offset| centre.floor() + offset as f64);
    let total: f64 = pixels
        .clone()
        .map(|pixel| kernel((pixel - centre).abs()))
        .sum();
    pixels
        .map(|pixel| {
            (
                pixel.clamp(0.0, from as f64 - 1.0) as usize,
                kernel((pixel - centre).abs()) / total,
            )
        })
        .collect()
}

fn resized(old: &Image, kind: Kind, size: [usize; 2], method: Interpolation, holes: bool) -> Image {
    let (from, method) = (
        size_of(old),
        if kind == Kind::Labels {
            Interpolation::Nearest
        } else {
            method
        },
    );
    let least = if matches!(method, Interpolation::Cubic | Interpolation::Lanczos4) {
        0.25
    } else {
        0.0
    };
    image(size, |y, x| {
        let closest = &old[nearest(y, from[0], size[0])][nearest(x, from[1], size[1])];
        let (mut sum, mut total) = (vec![0.0; closest.len()], 0.0);
        for (row, down) in taps(method, y, from[0], size[0]) {
            for (column, across) in taps(method, x, from[1], size[1])
                .into_iter()
                .filter(|tap| !holes || is_valid(&old[row][tap.0]))
            {
                sum.iter_mut()
                    .zip(&old[row][column])
                    .for_each(|(sum, value)| *sum += value * down * across);
                total += down * across;
            }
        }
        let mut pixel = if holes && !is_valid(closest) || total <= least {
            closest.clone()
        } else {
            sum.iter().map(|sum| sum / total).collect()
        };
        let (zoom, length) = (
            [1, 0].map(|axis| size[axis] as f64 / from[axis] as f64),
            pixel.iter().map(|x| x * x).sum::<f64>().sqrt(),
        );
        match kind {
            Kind::Disparity | Kind::Flow => pixel
                .iter_mut()
                .zip(zoom)
                .for_each(|(value, zoom)| *value *= zoom),
            Kind::Normals => pixel.iter_mut().for_each(|value| *value /= length),
            _ => {}
        }
        pixel
    })
}

/// Applies an action to the reference, and gives the step that should do the same.
fn apply(action: &Action, kind: Kind, now: &mut Image, padded: &mut bool) -> Step {
    let (old, size) = (now.clone(), size_of(now));
    let mut blend = |factor: f64, grey: f64| {
        if kind == Kind::Rgb {
            now.iter_mut().flatten().flatten().for_each(|value| {
                *value = (*value * factor + grey * (1.0 - factor)).clamp(0.0, 255.0)
            });
        }
        [factor; 2]
    };
    match *action {
        Action::Brighten(factor) => ColorJitter::new()
            .brightness_range(blend(factor, 0.0))
            .into(),
        Action::Contrast(factor) => {
            let greys: Vec<f64> = old
                .iter()
                .flatten()
                .filter(|pixel| is_valid(pixel))
                .map(|pixel| {
                    pixel
                        .iter()
                        .zip([0.299, 0.587, 0.114])
                        .map(|(a, b)| a * b)
                        .sum()
                })
                .collect();
            ColorJitter::new()
                .contrast_range(blend(
                    factor,
                    greys.iter().sum::<f64>() / greys.len() as f64,
                ))
                .into()
        }
        Action::Resize(to, method) => {
            *now = resized(
                &old,
                kind,
                to,
                method,
                *padded || !matches!(kind, Kind::Plain(_) | Kind::Rgb),
            );
            Resize::new(to).interpolation(method).into()
        }
        Action::Crop(start, share) => {
            let start = [0, 1].map(|axis| (start[axis] * size[axis] as f64) as usize);
            let kept =
                [0, 1].map(|axis| 1 + (share[axis] * (size[axis] - start[axis]) as f64) as usize);
            *now = image(kept, |y, x| old[start[0] + y][start[1] + x].clone());
            Crop::new([start[1], start[0]], kept).into()
        }
        Action::Pad(least) => {
            let pixel = |y: usize, x: usize| {
                old.get(y)
                    .and_then(|row| row.get(x).cloned())
                    .unwrap_or(vec![f64::NAN; old[0][0].len()])
            };
            *now = image([0, 1].map(|axis| size[axis].max(least[axis])), pixel);
            *padded |= size_of(now) != size;
            Pad::new(least).into()
        }
        Action::Flip(axis) => {
            if axis == 0 {
                now.reverse()
            } else {
                now.iter_mut().for_each(|row| row.reverse())
            }
            now.iter_mut()
                .flatten()
                .filter(|_| matches!(kind, Kind::Normals | Kind::Flow))
                .for_each(|pixel| pixel[1 - axis] *= -1.0);
            if axis == 0 {
                RandomFlip::vertical()
            } else {
                RandomFlip::horizontal()
            }
            .probability(1.0)
            .into()
        }
    }
}

/// A task, and random values that `dtype` holds, with holes where it can hold those.
fn source(kind: Kind, size: [usize; 2], dtype: Dtype, seed: u64) -> (Task, Array, Image) {
    let (task, channels) = match kind {
        Kind::Plain(channels) => (Task::new(Npz::new("x", channels)), channels),
        Kind::Rgb => (Rgb::new("x").into(), 3),
        Kind::Labels => (Classification::new("x", 100).into(), 1),
        Kind::Depth => (Depth::new("x").into(), 1),
        Kind::Disparity => (Disparity::new("x").into(), 1),
        Kind::Normals => (Normals::new("x").into(), 3),
        Kind::Flow => (Flow::new("x").into(), 2),
    };
    let mut random = Random::new(&Digest::default().number(seed));
    let values = image(size, |_, _| {
        let is_hole = dtype.is_float() && kind != Kind::Rgb && random.chance(0.1);
        // Away from 0, where the direction of a blend would be all rounding.
        (0..channels)
            .map(|_| {
                if is_hole {
                    f64::NAN
                } else {
                    40.0 + random.below(60) as f64
                }
            })
            .collect()
    });
    let array = Array::new(values.concat().concat(), [size[0], size[1], channels])
        .unwrap()
        .cast(dtype, Overflow::Wrap)
        .unwrap();
    (task, array, values)
}

fn compare(
    kind: Kind,
    size: [usize; 2],
    dtype: Dtype,
    seed: u64,
    actions: &[Action],
    (normalize, permute, mask): (bool, bool, bool),
) {
    let ((task, array, mut expected), mut padded) = (source(kind, size, dtype, seed), false);
    let mut steps: Vec<Step> = actions
        .iter()
        .map(|action| apply(action, kind, &mut expected, &mut padded))
        .collect();
    let normalize = normalize && kind != Kind::Labels;
    steps.extend(permute.then(|| Permute::new().into()));
    steps.extend(normalize.then(|| Step::from(Normalize::new([3.0], [2.0])).keys(["x"])));
    let valid: Vec<u8> = expected
        .iter()
        .flatten()
        .map(|pixel| is_valid(pixel).into())
        .collect();
    let finish = |value: f64| match value.is_nan() {
        true if kind == Kind::Labels => f64::from(IGNORED),
        true if normalize || kind == Kind::Rgb => 0.0,
        _ if normalize => (value - 3.0) / 2.0,
        _ => value,
    };
    let wanted: Vec<f64> = expected.concat().concat().into_iter().map(finish).collect();
    let range = if kind == Kind::Labels {
        0.0
    } else {
        wanted
            .iter()
            .fold(1.0, |most: f64, value| most.max(value.abs()))
    };

    let (sample, pipeline) = (
        Sample::new("a").with("x", array.to_tensor(&Device::Cpu).unwrap()),
        Pipeline::new(steps).unwrap(),
    );
    let (task, mut bits) = (task.with_mask(mask), None);
    on_every_level(|| {
        let result = sample
            .transformed(&pipeline, std::slice::from_ref(&task), 0)
            .unwrap();
        let last = |values: &Tensor| {
            if permute && kind != Kind::Labels {
                values.permute((1, 2, 0)).unwrap()
            } else {
                values.clone()
            }
        };
        let found: Vec<f64> = Array::from_tensor(&last(&result["x"]))
            .unwrap()
            .to_vec()
            .unwrap();
        assert_eq!(last(&result["x"]).dims()[..2], size_of(&expected));
        assert_eq!(
            result
                .mask("x")
                .map(|mask| mask.flatten_all().unwrap().to_vec1::<u8>().unwrap()),
            mask.then(|| valid.clone())
        );
        assert_eq!(found.len(), wanted.len());
        for (found, wanted) in found.iter().zip(&wanted) {
            assert!(
                (found - wanted).abs() <= 1e-5 * range || found.is_nan() && wanted.is_nan(),
                "{found} is not {wanted}"
            );
        }
        let found: Vec<_> = found
            .iter()
            .map(|value| (!value.is_nan()).then(|| value.to_bits()))
            .collect();
        assert!(
            *bits.get_or_insert_with(|| found.clone()) == found,
            "instruction sets disagree"
        );
    });
}

#[test]
fn the_fused_pass_equals_its_steps_on_every_instruction_set() {
    use Interpolation::*;
    let size = || [1..24usize, 1..60];
    let action = prop_oneof![
        3 => (size(), prop::sample::select(vec![Nearest, Linear, Linear, Cubic, Area, Lanczos4])).prop_map(|(size, method)| Action::Resize(size, method)),
        2 => ([0.0..0.5, 0.0..0.5], [0.3..1.0, 0.3..1.0]).prop_map(|(start, share)| Action::Crop(start, share)),
        1 => size().prop_map(Action::Pad),
        2 => (0..2usize).prop_map(Action::Flip),
        1 => prop_oneof![(0.5..1.5).prop_map(Action::Brighten), (0.5..1.5).prop_map(Action::Contrast)],
    ];
    let kinds = [
        Kind::Rgb,
        Kind::Labels,
        Kind::Depth,
        Kind::Disparity,
        Kind::Normals,
        Kind::Flow,
    ]
    .into_iter()
    .chain([1, 2, 4, 5].map(Kind::Plain));
    let dtypes = vec![
        Dtype::U8,
        Dtype::I16,
        Dtype::U32,
        Dtype::I64,
        Dtype::F16,
        Dtype::BF16,
        Dtype::F32,
        Dtype::F32,
        Dtype::F64,
    ];
    let cases = (
        prop::sample::select(kinds.collect::<Vec<_>>()),
        size(),
        prop::sample::select(dtypes),
        any::<u64>(),
        prop::collection::vec(action, 0..5),
        any::<(bool, bool, bool)>(),
    );
    let config = Config {
        cases: 2000,
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new_with_rng(
        config,
        TestRng::deterministic_rng(RngAlgorithm::ChaCha),
    )
    .run(&cases, |(kind, size, dtype, seed, actions, end)| {
        compare(kind, size, dtype, seed, &actions, end);
        Ok(())
    });
    outcome.unwrap();
}
