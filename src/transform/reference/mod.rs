//! Holds the fused pass to a plain implementation, which runs one step after the other on whole
//! f64 images.

mod lenses;
mod sampled_once;

use std::f64::consts::PI;

use candle_core::Device;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::*;
use crate::runtime::digest::Digest;
use crate::runtime::simd::on_every_level;
use crate::{
    Array, Classification, Depth, Disparity, Dtype, Flow, IGNORED, Normals, Npz, Overflow, Rgb,
    Sample, Task,
};

/// The numbers of the `normalize` step.
const MEAN: f64 = 3.0;
const STD: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Plain { channels: usize },
    Rgb,
    Labels,
    Depth,
    Disparity,
    Normals,
    Flow,
}

impl Kind {
    fn task(self) -> Task {
        match self {
            Self::Plain { channels } => Npz::new("x", channels).into(),
            Self::Rgb => Rgb::new("x").into(),
            Self::Labels => Classification::new("x", 100).into(),
            Self::Depth => Depth::new("x").into(),
            Self::Disparity => Disparity::new("x").into(),
            Self::Normals => Normals::new("x").with_axes(crate::Axes::OPENCV).into(),
            Self::Flow => Flow::new("x").into(),
        }
    }

    fn stored_channels(self) -> usize {
        match self {
            Self::Plain { channels } => channels,
            Self::Labels | Self::Depth | Self::Disparity => 1,
            Self::Flow => 2,
            Self::Rgb | Self::Normals => 3,
        }
    }
}

/// One step of a random pipeline. Pairs give the rows first, and then the columns.
#[derive(Clone, Debug)]
enum Action {
    Resize([usize; 2], Interpolation),
    /// Both pairs are shares of what there is at this step, so that the crop always fits.
    Crop {
        start: [f64; 2],
        kept: [f64; 2],
    },
    Pad([usize; 2]),
    FlipVertically,
    FlipHorizontally,
    QuarterTurn,
    /// Counter-clockwise, about the centre.
    Turn {
        degrees: f64,
        zoom: f64,
        method: Interpolation,
    },
    Brighten(f64),
    Contrast(f64),
}

/// The channels of one pixel, which are NaN where there is no data.
type Pixel = Vec<f64>;

fn has_data(pixel: &[f64]) -> bool {
    pixel.iter().all(|value| value.is_finite())
}

fn rows_of(size: [usize; 2], mut pixel: impl FnMut(usize, usize) -> Pixel) -> Vec<Vec<Pixel>> {
    let [height, width] = size;
    let row = |y| (0..width).map(|x| pixel(y, x)).collect();
    (0..height).map(row).collect()
}

fn nearest(position: usize, from: usize, to: usize) -> usize {
    (2 * position + 1) * from / (2 * to)
}

/// A source pixel along one axis, and its weight in one result.
struct Tap {
    source: usize,
    weight: f64,
}

/// The taps of one result when `from` pixels become `to`, from the textbook definitions.
fn taps(method: Interpolation, position: usize, from: usize, to: usize) -> Vec<Tap> {
    let only = |source| {
        let weight = 1.0;
        vec![Tap { source, weight }]
    };
    let centre = (position as f64 + 0.5) * from as f64 / to as f64 - 0.5;
    match method {
        _ if from == to => only(position),
        Interpolation::Nearest => only(nearest(position, from, to)),
        Interpolation::Area => area_taps(position, from, to),
        Interpolation::Linear => kernel_taps(centre, from, 1, |x| 1.0 - x),
        Interpolation::Cubic => kernel_taps(centre, from, 2, cubic),
        Interpolation::Lanczos4 => kernel_taps(centre, from, 4, |x| sinc(x) * sinc(x / 4.0)),
        _ => unreachable!("antialiased resizes are compared with Pillow"),
    }
}

fn area_taps(position: usize, from: usize, to: usize) -> Vec<Tap> {
    let scale = from as f64 / to as f64;
    let start = position as f64 * scale;
    let end = (position + 1) as f64 * scale;
    let tap = |source: usize| {
        let overlap = end.min((source + 1) as f64) - start.max(source as f64);
        let weight = overlap / scale;
        Tap { source, weight }
    };
    (0..from).map(tap).filter(|tap| tap.weight > 1e-9).collect()
}

/// The `reach` pixels on either side of `centre`, weighed by their distance from it.
fn kernel_taps(centre: f64, len: usize, reach: i32, kernel: fn(f64) -> f64) -> Vec<Tap> {
    let sources = (1 - reach..=reach).map(|offset| centre.floor() + f64::from(offset));
    let weight_of = |source: f64| kernel((source - centre).abs());
    let total: f64 = sources.clone().map(weight_of).sum();
    let tap = |source: f64| Tap {
        source: source.clamp(0.0, len as f64 - 1.0) as usize,
        weight: weight_of(source) / total,
    };
    sources.map(tap).collect()
}

fn cubic(x: f64) -> f64 {
    if x <= 1.0 {
        1.25 * x.powi(3) - 2.25 * x * x + 1.0
    } else {
        -0.75 * x.powi(3) + 3.75 * x * x - 6.0 * x + 3.0
    }
}

fn sinc(x: f64) -> f64 {
    if x == 0.0 {
        1.0
    } else {
        (PI * x).sin() / (PI * x)
    }
}

/// The plain implementation's image of one task.
struct Image {
    kind: Kind,
    rows: Vec<Vec<Pixel>>,
    was_padded: bool,
}

impl Image {
    /// Random whole numbers that every dtype holds, with holes if `dtype` is a float.
    fn random(kind: Kind, size: [usize; 2], dtype: Dtype, seed: u64) -> Self {
        let mut random = Random::new(&Digest::default().number(seed));
        let channels = kind.stored_channels();
        let rows = rows_of(size, |_, _| {
            if dtype.is_float() && kind != Kind::Rgb && random.chance(0.1) {
                return vec![f64::NAN; channels];
            }
            // Near 0, the direction of a blended vector would be decided by rounding.
            let value = |_| 40.0 + random.below(60) as f64;
            (0..channels).map(value).collect()
        });
        Self {
            kind,
            rows,
            was_padded: false,
        }
    }

    fn size(&self) -> [usize; 2] {
        [self.rows.len(), self.rows[0].len()]
    }

    fn pixels(&self) -> impl Iterator<Item = &Pixel> {
        self.rows.iter().flatten()
    }

    fn pixels_mut(&mut self) -> impl Iterator<Item = &mut Pixel> {
        self.rows.iter_mut().flatten()
    }

    fn values(&self) -> Vec<f64> {
        self.pixels().flatten().copied().collect()
    }

    /// Does what `action` says, and returns the library's step that should do the same.
    fn apply(&mut self, action: &Action) -> Step {
        match *action {
            Action::Resize(size, method) => {
                self.resize(size, method);
                Resize::new(size).interpolation(method).into()
            }
            Action::Crop { start, kept } => {
                let [height, width] = self.size();
                let top = (start[0] * height as f64) as usize;
                let left = (start[1] * width as f64) as usize;
                let size = [
                    1 + (kept[0] * (height - top) as f64) as usize,
                    1 + (kept[1] * (width - left) as f64) as usize,
                ];
                self.rows = rows_of(size, |y, x| self.rows[top + y][left + x].clone());
                Crop::new([left, top], size).into()
            }
            Action::Pad(size) => {
                self.pad(size);
                Pad::new(size).into()
            }
            Action::FlipVertically => {
                self.rows.reverse();
                self.negate_vector_component(1);
                RandomFlip::vertical().probability(1.0).into()
            }
            Action::FlipHorizontally => {
                for row in &mut self.rows {
                    row.reverse();
                }
                self.negate_vector_component(0);
                RandomFlip::horizontal().probability(1.0).into()
            }
            Action::QuarterTurn => {
                let [height, width] = self.size();
                self.rows = rows_of([width, height], |y, x| self.rows[x][width - 1 - y].clone());
                self.turn_flow(1.0, 0.0);
                RandomRotate90::new().turns([1]).into()
            }
            Action::Turn {
                degrees,
                zoom,
                method,
            } => {
                self.turn(degrees, zoom, method);
                let step = RandomAffine::new().degrees([degrees; 2]).scale([zoom; 2]);
                step.interpolation(method).into()
            }
            Action::Brighten(factor) => {
                self.blend_colors_with(0.0, factor);
                ColorJitter::new().brightness_range([factor; 2]).into()
            }
            Action::Contrast(factor) => {
                self.blend_colors_with(self.mean_grey(), factor);
                ColorJitter::new().contrast_range([factor; 2]).into()
            }
        }
    }

    fn pad(&mut self, least: [usize; 2]) {
        let [height, width] = self.size();
        let size = [height.max(least[0]), width.max(least[1])];
        self.was_padded |= size != self.size();
        self.rows = rows_of(size, |y, x| {
            if y < height && x < width {
                self.rows[y][x].clone()
            } else {
                vec![f64::NAN; self.kind.stored_channels()]
            }
        });
    }

    fn turn(&mut self, degrees: f64, zoom: f64, method: Interpolation) {
        let [centre_y, centre_x] = self.size().map(|len| (len as f64 - 1.0) / 2.0);
        let (sine, cosine) = degrees.to_radians().sin_cos();
        let blends = method == Interpolation::Linear && self.kind != Kind::Labels;
        self.rows = rows_of(self.size(), |y, x| {
            let right = (x as f64 - centre_x) / zoom;
            let down = (y as f64 - centre_y) / zoom;
            let x = centre_x + cosine * right - sine * down;
            let y = centre_y + sine * right + cosine * down;
            self.pixel_at(y, x, blends)
        });
        let lacks_data = self.pixels().any(|pixel| !has_data(pixel));
        self.was_padded |= lacks_data;
        self.turn_flow(zoom * sine, zoom * cosine);
    }

    fn pixel_at(&self, y: f64, x: f64, blends: bool) -> Pixel {
        let [height, width] = self.size();
        let is_within = |position: f64, len: usize| (-0.5..len as f64 - 0.5).contains(&position);
        if !is_within(y, height) || !is_within(x, width) {
            return vec![f64::NAN; self.kind.stored_channels()];
        }
        let closest = &self.rows[y.round() as usize][x.round() as usize];
        if !blends || !has_data(closest) {
            return closest.clone();
        }
        let rows = kernel_taps(y, height, 1, |x| 1.0 - x);
        let columns = kernel_taps(x, width, 1, |x| 1.0 - x);
        let (sums, total_weight) = self.weighted_sums(&rows, &columns, true);
        sums.iter().map(|sum| sum / total_weight).collect()
    }

    fn turn_flow(&mut self, sine: f64, cosine: f64) {
        if self.kind == Kind::Flow {
            for pixel in self.pixels_mut() {
                let u = cosine * pixel[0] + sine * pixel[1];
                let v = cosine * pixel[1] - sine * pixel[0];
                *pixel = vec![u, v];
            }
        }
    }

    fn negate_vector_component(&mut self, component: usize) {
        if matches!(self.kind, Kind::Normals | Kind::Flow) {
            for pixel in self.pixels_mut() {
                pixel[component] *= -1.0;
            }
        }
    }

    fn mean_grey(&self) -> f64 {
        const LUMA: [f64; 3] = [0.299, 0.587, 0.114];
        let grey = |pixel: &Pixel| pixel.iter().zip(LUMA).map(|(a, b)| a * b).sum::<f64>();
        let greys: Vec<f64> = self.pixels().filter(|p| has_data(p)).map(grey).collect();
        greys.iter().sum::<f64>() / greys.len() as f64
    }

    fn blend_colors_with(&mut self, grey: f64, factor: f64) {
        if self.kind == Kind::Rgb {
            for value in self.pixels_mut().flatten() {
                *value = (*value * factor + grey * (1.0 - factor)).clamp(0.0, 255.0);
            }
        }
    }

    fn resize(&mut self, size: [usize; 2], method: Interpolation) {
        let [height, width] = self.size();
        let method = match self.kind {
            Kind::Labels => Interpolation::Nearest,
            _ => method,
        };
        self.rows = rows_of(size, |y, x| self.resized_pixel([y, x], size, method));

        let zoom_x = size[1] as f64 / width as f64;
        let zoom_y = size[0] as f64 / height as f64;
        let kind = self.kind;
        for pixel in self.pixels_mut() {
            match kind {
                Kind::Disparity => pixel[0] *= zoom_x,
                Kind::Flow => *pixel = vec![pixel[0] * zoom_x, pixel[1] * zoom_y],
                Kind::Normals => {
                    let length = pixel.iter().map(|x| x * x).sum::<f64>().sqrt();
                    *pixel = pixel.iter().map(|x| x / length).collect();
                }
                _ => {}
            }
        }
    }

    fn resized_pixel(&self, [y, x]: [usize; 2], size: [usize; 2], method: Interpolation) -> Pixel {
        let [height, width] = self.size();
        let skips_holes = self.was_padded || !matches!(self.kind, Kind::Plain { .. } | Kind::Rgb);
        let closest = &self.rows[nearest(y, height, size[0])][nearest(x, width, size[1])];
        if skips_holes && !has_data(closest) {
            return closest.clone();
        }

        let rows = taps(method, y, height, size[0]);
        let columns = taps(method, x, width, size[1]);
        let (sums, total_weight) = self.weighted_sums(&rows, &columns, skips_holes);
        let least_weight = match method {
            Interpolation::Cubic | Interpolation::Lanczos4 => 0.25,
            _ => 0.0,
        };
        if total_weight <= least_weight {
            return closest.clone();
        }
        sums.iter().map(|sum| sum / total_weight).collect()
    }

    /// The weighted sum of each channel, and the sum of the weights.
    fn weighted_sums(&self, rows: &[Tap], columns: &[Tap], skips_holes: bool) -> (Pixel, f64) {
        let mut sums = vec![0.0; self.kind.stored_channels()];
        let mut total_weight = 0.0;
        for row in rows {
            for column in columns {
                let pixel = &self.rows[row.source][column.source];
                if skips_holes && !has_data(pixel) {
                    continue;
                }
                for (sum, value) in sums.iter_mut().zip(pixel) {
                    *sum += value * row.weight * column.weight;
                }
                total_weight += row.weight * column.weight;
            }
        }
        (sums, total_weight)
    }
}

/// One random task and pipeline.
#[derive(Debug)]
struct Case {
    kind: Kind,
    size: [usize; 2],
    dtype: Dtype,
    seed: u64,
    actions: Vec<Action>,
    normalize: bool,
    permute: bool,
    mask: bool,
}

impl Case {
    fn check(&self) {
        let mut image = Image::random(self.kind, self.size, self.dtype, self.seed);
        let sample = self.sample_of(&image);
        let mut steps: Vec<Step> = self.actions.iter().map(|a| image.apply(a)).collect();
        if self.permute {
            steps.push(Permute::new().into());
        }
        if self.normalize {
            steps.push(Step::from(Normalize::new([MEAN], [STD])).keys(["x"]));
        }
        let pipeline = Pipeline::new(steps).unwrap();
        let tasks = [self.kind.task().with_mask(self.mask)];

        assert_same_bits_on_every_level(|| {
            let result = sample.transformed(&pipeline, &tasks, 0).unwrap();
            self.check_mask(&result, &image);
            self.checked_values(&result, &image)
        });
    }

    fn sample_of(&self, image: &Image) -> Sample {
        let [height, width] = image.size();
        let shape = [height, width, self.kind.stored_channels()];
        let exact = Array::new(image.values(), shape).unwrap();
        let stored = exact.cast(self.dtype, Overflow::Wrap).unwrap();
        Sample::new("a").with("x", stored.to_tensor(&Device::Cpu).unwrap())
    }

    fn check_mask(&self, result: &Sample, image: &Image) {
        let Some(mask) = result.mask("x") else {
            return assert!(!self.mask, "the mask is missing");
        };
        assert!(self.mask, "no mask was asked for");
        let expected: Vec<u8> = image.pixels().map(|pixel| has_data(pixel).into()).collect();
        let found: Vec<u8> = mask.flatten_all().unwrap().to_vec1().unwrap();
        assert_eq!(found, expected);
    }

    /// What a value of the plain implementation must be delivered as.
    fn delivered(&self, value: f64) -> f64 {
        match value.is_nan() {
            true if self.kind == Kind::Labels => f64::from(IGNORED),
            true if self.normalize || self.mask || self.kind == Kind::Rgb => 0.0,
            false if self.normalize => (value - MEAN) / STD,
            _ => value,
        }
    }

    /// The library's values with their channels last, which must be close to those of `image`.
    fn checked_values(&self, result: &Sample, image: &Image) -> Vec<f64> {
        let mut tensor = result["x"].clone();
        if self.permute && self.kind != Kind::Labels {
            tensor = tensor.permute((1, 2, 0)).unwrap();
        }
        assert_eq!(tensor.dims()[..2], image.size());
        let found: Vec<f64> = Array::from_tensor(&tensor).unwrap().to_vec().unwrap();

        let mut expected = Vec::new();
        for pixel in image.pixels() {
            let is_hole = self.mask && !has_data(pixel);
            let value_of = |&x: &f64| self.delivered(if is_hole { f64::NAN } else { x });
            expected.extend(pixel.iter().map(value_of));
        }
        let tolerance = match self.kind {
            Kind::Labels => 0.0,
            _ => 1e-5 * expected.iter().map(|x| x.abs()).fold(1.0, f64::max),
        };
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(&expected) {
            let both_nan = found.is_nan() && expected.is_nan();
            let is_close = (found - expected).abs() <= tolerance;
            assert!(is_close || both_nan, "{found} is not {expected}");
        }
        found
    }
}

fn assert_same_bits_on_every_level(compute: impl Fn() -> Vec<f64>) {
    let mut bits_by_level = Vec::new();
    on_every_level(|| {
        // Instruction sets may give different NaNs.
        let bits = |value: f64| (!value.is_nan()).then(|| value.to_bits());
        bits_by_level.push(Vec::from_iter(compute().into_iter().map(bits)));
    });
    let all_agree = bits_by_level.iter().all(|bits| *bits == bits_by_level[0]);
    assert!(all_agree, "instruction sets disagree");
}

/// Checks this many cases, which are the same in every run.
fn check_cases<S: Strategy>(cases: u32, any_case: S, check: fn(&S::Value)) {
    let config = Config {
        cases,
        failure_persistence: None,
        ..Config::default()
    };
    let fixed_draws = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let outcome = TestRunner::new_with_rng(config, fixed_draws).run(&any_case, |case| {
        check(&case);
        Ok(())
    });
    outcome.unwrap();
}

fn any_size() -> impl Strategy<Value = [usize; 2]> {
    [1..24usize, 1..60]
}

fn any_action() -> impl Strategy<Value = Action> {
    use Interpolation::*;
    let method = select(vec![Nearest, Linear, Linear, Cubic, Area, Lanczos4]);
    let resize = (any_size(), method).prop_map(|(size, method)| Action::Resize(size, method));
    let crop = ([0.0..0.5, 0.0..0.5], [0.3..1.0, 0.3..1.0])
        .prop_map(|(start, kept)| Action::Crop { start, kept });
    let color = prop_oneof![
        (0.5..1.5).prop_map(Action::Brighten),
        (0.5..1.5).prop_map(Action::Contrast),
    ];
    prop_oneof![
        3 => resize,
        2 => crop,
        1 => any_size().prop_map(Action::Pad),
        2 => select(vec![Action::FlipVertically, Action::FlipHorizontally]),
        1 => color,
    ]
}

fn any_kind() -> impl Strategy<Value = Kind> {
    use Kind::*;
    let mut kinds = vec![Rgb, Labels, Depth, Disparity, Normals, Flow];
    kinds.extend([1, 2, 4, 5].map(|channels| Plain { channels }));
    select(kinds)
}

fn any_dtype() -> impl Strategy<Value = Dtype> {
    use Dtype::*;
    select(vec![U8, I16, U32, I64, F16, BF16, F32, F32, F64])
}

prop_compose! {
    fn any_case()(
        kind in any_kind(),
        size in any_size(),
        dtype in any_dtype(),
        seed in any::<u64>(),
        actions in prop::collection::vec(any_action(), 0..5),
        (normalize, permute, mask) in any::<(bool, bool, bool)>(),
    ) -> Case {
        let normalize = normalize && kind != Kind::Labels;
        // Directions in bytes are refused without an offset.
        let dtype = if (kind, dtype) == (Kind::Normals, Dtype::U8) { Dtype::I16 } else { dtype };
        Case { kind, size, dtype, seed, actions, normalize, permute, mask }
    }
}

/// Steps that move whole pixels or change colours, and among them one that samples between pixels.
///
/// Sampling once then gives the same as taking the steps one by one.
fn any_actions_around_one_warp() -> impl Strategy<Value = Vec<Action>> {
    let is_exact = |action: &Action| !matches!(action, Action::Resize(..));
    let exact = prop_oneof![
        3 => any_action().prop_filter("no resize", is_exact),
        1 => Just(Action::QuarterTurn),
    ];
    let around = prop::collection::vec(exact, 0..3);
    let method = select(vec![Interpolation::Nearest, Interpolation::Linear]);
    let turn = (-180.0..180.0, 0.6..1.8, method).prop_map(|(degrees, zoom, method)| Action::Turn {
        degrees,
        zoom,
        method,
    });
    let resize = any_action().prop_filter("a resize", move |action| !is_exact(action));
    let parts = (around.clone(), prop_oneof![3 => turn, 1 => resize], around);
    parts.prop_map(|(before, warp, after)| [before, vec![warp], after].concat())
}

prop_compose! {
    fn any_case_with_a_warp()(
        case in any_case(),
        kind in select(vec![Kind::Rgb, Kind::Labels, Kind::Depth, Kind::Flow]),
        actions in any_actions_around_one_warp(),
    ) -> Case {
        let normalize = case.normalize && kind != Kind::Labels;
        Case { kind, actions, normalize, ..case }
    }
}

prop_compose! {
    /// Colours in bytes that are delivered channels first, which go through a pass as planes.
    fn any_case_in_planes()(
        case in prop_oneof![2 => any_case(), 1 => any_case_with_a_warp()],
    ) -> Case {
        Case { kind: Kind::Rgb, dtype: Dtype::U8, permute: true, ..case }
    }
}

#[test]
fn colors_in_planes_equal_their_steps_on_every_instruction_set() {
    check_cases(600, any_case_in_planes(), Case::check);
}

#[test]
fn the_fused_pass_equals_its_steps_on_every_instruction_set() {
    check_cases(2000, any_case(), Case::check);
}

#[test]
fn a_pipeline_with_a_warp_equals_its_steps_on_every_instruction_set() {
    check_cases(600, any_case_with_a_warp(), Case::check);
}
