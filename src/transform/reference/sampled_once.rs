//! Holds a pass with warps to a plain implementation, which walks each pixel back through the steps
//! and samples the source there.

use proptest::prelude::*;
use proptest::sample::select;

use super::{Pixel, any_dtype, assert_same_bits_on_every_level, check_cases, has_data};
use crate::array::Area;
use crate::geometry::{Direction, Point, Size, Warp};
use crate::runtime::digest::Digest;
use crate::task::values::{Units, Values};
use crate::transform::kernel::{Pass, PixelOp};
use crate::transform::{Band, Interpolation, Random};
use crate::{Array, Dtype, IGNORED, Overflow};

/// A stored number that marks a hole, as a label and where there are units.
const MARK: f64 = 100.0;
const UNIT: f64 = 0.25;
/// Moves a point that is exactly between two pixels to the right and down.
const NUDGE: f64 = 1e-9;
/// After a general warp, a point this close to the edge of a pixel may fall on either side.
const DOUBT: f64 = 1e-4;

#[derive(Clone, Debug)]
enum Action {
    /// The four numbers are shares of what there is: x, y, width and height.
    Crop([f64; 4]),
    Pad(Size),
    Flip(Direction),
    Resize(Size, Interpolation),
    QuarterTurn,
    Shift([i32; 2]),
    /// The matrix takes the result to the image before, in shares of their sizes from the centre.
    Warp([[f64; 3]; 3], Size, Interpolation),
    /// Squaring does not commute with blending, so it shows which came first.
    Square,
    AddPlace,
}

fn square(value: f64) -> f64 {
    value * value / 100.0
}

fn place_value(x: usize, y: usize) -> f64 {
    (x + 3 * y) as f64
}

/// A step that has not been sampled yet.
struct Move {
    back: Warp,
    size_before: Size,
}

/// What the plain implementation knows of one pixel.
#[derive(Clone, Debug)]
enum Expected {
    Padding,
    Values(Pixel),
    InDoubt,
}

/// The plain implementation.
struct Plain {
    source: Vec<Vec<Expected>>,
    moves: Vec<Move>,
    size: Size,
    blends: bool,
    squares_after_blend: usize,
    has_general_warp: bool,
}

impl Plain {
    fn new(source: Vec<Vec<Expected>>) -> Self {
        Self {
            size: [source.len(), source[0].len()].into(),
            source,
            moves: Vec::new(),
            blends: false,
            squares_after_blend: 0,
            has_general_warp: false,
        }
    }

    fn add_move(&mut self, back: Warp, size: Size) {
        let size_before = std::mem::replace(&mut self.size, size);
        self.moves.push(Move { back, size_before });
    }

    /// Before any other move, one of whole pixels is done at once. So what it crops away is gone.
    fn add_whole_move(&mut self, back: [[f64; 3]; 2], size: Size) {
        self.add_move(Warp::new([back[0], back[1], [0.0, 0.0, 1.0]]), size);
        if self.moves.len() == 1 {
            self.sample_all();
        }
    }

    fn change_source(&mut self, change: impl Fn(f64, Point) -> f64) {
        for (y, row) in self.source.iter_mut().enumerate() {
            for (x, pixel) in row.iter_mut().enumerate() {
                if let Expected::Values(values) = pixel {
                    for value in values {
                        *value = change(*value, Point { x, y });
                    }
                }
            }
        }
    }

    fn sample_all(&mut self) {
        let row = |y| (0..self.size.width).map(|x| self.sample(x, y)).collect();
        let squares = self.squares_after_blend;
        *self = Self::new((0..self.size.height).map(row).collect());
        for _ in 0..squares {
            self.change_source(|value, _| square(value));
        }
    }

    fn sample(&self, x: usize, y: usize) -> Expected {
        let mut exact = [x as f64, y as f64];
        let mut nudged = exact;
        for Move { back, size_before } in self.moves.iter().rev() {
            let ahead = (back.matrix * glam::dvec3(exact[0], exact[1], 1.0)).z;
            exact = back.apply(exact[0], exact[1]);
            nudged = back.apply(nudged[0], nudged[1]);
            if back.rows()[0].iter().any(|entry| entry.fract() != 0.0)
                || back.rows()[1].iter().any(|entry| entry.fract() != 0.0)
            {
                nudged = nudged.map(|position| position + NUDGE);
            }
            let is_on_edge = |position: f64| (position.rem_euclid(1.0) - 0.5).abs() < DOUBT;
            if self.has_general_warp && exact.into_iter().any(is_on_edge) {
                return Expected::InDoubt;
            }
            let is_within = |position: f64, len| (-0.5..len as f64 - 0.5).contains(&position);
            let is_inside =
                is_within(nudged[0], size_before.width) && is_within(nudged[1], size_before.height);
            if ahead <= 0.0 || !is_inside {
                return Expected::Padding;
            }
        }
        match self.source_pixel(nudged.map(f64::round)) {
            Expected::Values(nearest) if self.blends && has_data(nearest) => {
                Expected::Values(self.blend(exact, nearest.len()))
            }
            other => other.clone(),
        }
    }

    /// Beyond the edge, the border pixel repeats.
    fn source_pixel(&self, [x, y]: [f64; 2]) -> &Expected {
        let row = &self.source[(y as usize).min(self.source.len() - 1)];
        &row[(x as usize).min(row.len() - 1)]
    }

    fn blend(&self, [x, y]: [f64; 2], channels: usize) -> Pixel {
        let mut sums = vec![0.0; channels];
        let mut total_weight = 0.0;
        for row in [y.floor(), y.floor() + 1.0] {
            for column in [x.floor(), x.floor() + 1.0] {
                if let Expected::Values(pixel) = self.source_pixel([column, row])
                    && has_data(pixel)
                {
                    let weight = (1.0 - (x - column).abs()) * (1.0 - (y - row).abs());
                    total_weight += weight;
                    for (sum, value) in sums.iter_mut().zip(pixel) {
                        *sum += weight * value;
                    }
                }
            }
        }
        sums.iter().map(|sum| sum / total_weight).collect()
    }
}

/// What the stored numbers mean.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Content {
    Labels,
    WithoutHoles,
    /// Floats have NaN in some channel of a hole.
    WithHoles,
    InUnits,
}

#[derive(Debug)]
struct Case {
    content: Content,
    channels: usize,
    dtype: Dtype,
    size: Size,
    seed: u64,
    actions: Vec<Action>,
}

/// Both implementations, as they take the same steps.
struct Both {
    pass: Pass,
    plain: Plain,
    content: Content,
    channels: usize,
    is_resized: bool,
}

impl Both {
    /// A step that cannot join the pass is left out.
    fn apply(&mut self, action: &Action) {
        let size = self.plain.size;
        let last_x = size.width as f64 - 1.0;
        let last_y = size.height as f64 - 1.0;
        let can_warp = self.pass.can_warp(Interpolation::Linear);
        match *action {
            Action::Crop(shares) => self.crop(shares),
            Action::Pad(least) => {
                self.pass.pad(least);
                let back = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]];
                self.plain.add_whole_move(back, size.at_least(least));
            }
            Action::Flip(direction) => {
                self.pass.flip(direction);
                let back = match direction {
                    Direction::Horizontal => [[-1.0, 0.0, last_x], [0.0, 1.0, 0.0]],
                    Direction::Vertical => [[1.0, 0.0, 0.0], [0.0, -1.0, last_y]],
                };
                self.plain.add_whole_move(back, size);
            }
            Action::Resize(size, method) => self.resize(size, self.allowed(method)),
            Action::QuarterTurn if can_warp => {
                let back = [[0.0, -1.0, last_x], [1.0, 0.0, 0.0]];
                self.warp_whole_pixels(back, [size.width, size.height].into());
            }
            Action::Shift([x, y]) if can_warp => {
                self.warp_whole_pixels([[1.0, 0.0, x.into()], [0.0, 1.0, y.into()]], size);
            }
            Action::Warp(matrix, size, method) if can_warp => {
                self.warp(Warp::new(matrix), size, self.allowed(method));
            }
            Action::Square if self.content != Content::Labels => self.square(),
            Action::AddPlace if self.content != Content::Labels => self.add_place(),
            _ => {}
        }
    }

    fn allowed(&self, method: Interpolation) -> Interpolation {
        match self.content {
            Content::Labels => Interpolation::Nearest,
            _ => method,
        }
    }

    fn has_holes(&self) -> bool {
        self.content != Content::WithoutHoles
    }

    fn crop(&mut self, [x, y, width, height]: [f64; 4]) {
        let whole = self.plain.size;
        let x = (x * whole.width as f64) as usize;
        let y = (y * whole.height as f64) as usize;
        let size = Size {
            height: 1 + (height * (whole.height - y) as f64) as usize,
            width: 1 + (width * (whole.width - x) as f64) as usize,
        };
        self.pass.crop(Point { x, y }, size);
        let back = [[1.0, 0.0, x as f64], [0.0, 1.0, y as f64]];
        self.plain.add_whole_move(back, size);
    }

    fn resize(&mut self, size: Size, method: Interpolation) {
        // Two resizes of one image break ties each in its own way, unless a warp leaves none.
        let may_tie_twice = self.is_resized && !self.plain.has_general_warp;
        if may_tie_twice || size == self.plain.size || !self.pass.can_resize(method) {
            return;
        }
        self.pass.resize(size, method, self.has_holes());
        let back = to_shares(size).then(&to_shares(self.plain.size).inverse());
        self.plain.add_move(back, size);
        self.plain.blends |= method == Interpolation::Linear;
        self.is_resized = true;
    }

    fn warp_whole_pixels(&mut self, back: [[f64; 3]; 2], size: Size) {
        let warp = Warp::new([back[0], back[1], [0.0, 0.0, 1.0]]).inverse();
        let has_holes = self.has_holes();
        let method = self.allowed(Interpolation::Linear);
        self.pass.warp(&warp, size, method, has_holes);
        self.plain.add_whole_move(back, size);
    }

    fn warp(&mut self, in_shares: Warp, size: Size, method: Interpolation) {
        let to_pixels = to_shares(self.plain.size).inverse();
        let back = to_shares(size).then(&in_shares).then(&to_pixels);
        let has_holes = self.has_holes();
        self.pass.warp(&back.inverse(), size, method, has_holes);
        self.plain.add_move(back, size);
        self.plain.blends |= method == Interpolation::Linear;
        self.plain.has_general_warp = true;
    }

    fn square(&mut self) {
        self.pass.push(PixelOp::function(|row| {
            for value in row {
                *value = square(f64::from(*value)) as f32;
            }
        }));
        if self.plain.blends {
            self.plain.squares_after_blend += 1;
        } else {
            self.plain.change_source(|value, _| square(value));
        }
    }

    fn add_place(&mut self) {
        let channels = self.channels;
        self.pass.push(PixelOp::function_of_place(move |row, run| {
            for (index, value) in row.iter_mut().enumerate() {
                *value += place_value(run.x(index / channels), run.y()) as f32;
            }
        }));
        self.plain.sample_all();
        let add = |value, Point { x, y }| value + place_value(x, y);
        self.plain.change_source(add);
    }
}

/// Takes an image's outer edges to −½ and ½.
fn to_shares(size: Size) -> Warp {
    let width = size.width as f64;
    let height = size.height as f64;
    Warp::new([
        [1.0 / width, 0.0, 0.5 / width - 0.5],
        [0.0, 1.0 / height, 0.5 / height - 0.5],
        [0.0, 0.0, 1.0],
    ])
}

impl Case {
    fn check(&self) {
        let stored = self.stored_pixels();
        let row_of_values = |row: &[Pixel]| row.iter().map(|pixel| self.meaning(pixel)).collect();
        let mut both = Both {
            pass: Pass::new(self.size),
            plain: Plain::new(stored.chunks(self.size.width).map(row_of_values).collect()),
            content: self.content,
            channels: self.channels,
            is_resized: false,
        };
        for action in &self.actions {
            both.apply(action);
        }
        let Both {
            pass, mut plain, ..
        } = both;
        plain.sample_all();
        assert_eq!(pass.size(), plain.size);

        let expected = plain.source.concat();
        let has_padding = expected.iter().any(|p| matches!(p, Expected::Padding));
        assert!(pass.is_padded() || !has_padding, "padding is not declared");
        let band = self.band(&stored, &pass);
        assert_same_bits_on_every_level(|| {
            let found = self.run(&pass, &band);
            assert_eq!(found.len(), expected.len() * self.channels);
            let tolerance = if pass.blends() || pass.changes_pixels() {
                1e-5
            } else {
                0.0
            };
            for (found, expected) in found.chunks(self.channels).zip(&expected) {
                let fits = is_as_expected(found, expected, tolerance);
                assert!(fits, "{found:?} is not {expected:?}");
            }
            found
        });
    }

    /// Random whole numbers that every dtype holds.
    fn stored_pixels(&self) -> Vec<Pixel> {
        let mut random = Random::new(&Digest::default().number(self.seed));
        let mut pixels = Vec::new();
        for _ in 0..self.size.pixels() {
            let mut pixel: Pixel = vec![0.0; self.channels];
            pixel.fill_with(|| 40.0 + random.below(60) as f64);
            match self.content {
                _ if random.chance(0.85) => {}
                Content::Labels | Content::InUnits => pixel.fill(MARK),
                Content::WithHoles if self.dtype.is_float() => pixel[self.channels / 2] = f64::NAN,
                _ => {}
            }
            pixels.push(pixel);
        }
        pixels
    }

    fn meaning(&self, stored: &[f64]) -> Expected {
        let value = |&stored: &f64| match self.content {
            _ if stored == MARK => f64::NAN,
            Content::InUnits => stored * UNIT,
            _ => stored,
        };
        Expected::Values(stored.iter().map(value).collect())
    }

    /// Only the pixels that the pass asks for.
    fn band(&self, stored: &[Pixel], pass: &Pass) -> Band {
        let shape = [self.size.height, self.size.width, self.channels];
        let exact = Array::new(stored.concat(), shape).unwrap();
        let whole = exact.cast(self.dtype, Overflow::Wrap).unwrap();
        let Area { rows, columns } = pass.source_area();
        let by_columns = whole.rows(rows.clone()).transposed(&[1, 0, 2]).unwrap();
        let array = by_columns
            .rows(columns.clone())
            .transposed(&[1, 0, 2])
            .unwrap();
        let units = Units {
            invalid: vec![MARK],
            scale: vec![UNIT],
            ..Units::default()
        };
        let values = match self.content {
            Content::Labels => Values::labels(array, MARK as usize),
            Content::InUnits => {
                (Values::from(array).in_units(self.channels, &units, Default::default())).unwrap()
            }
            _ => Values::from(array),
        };
        Band {
            values,
            first_row: rows.start,
            first_column: columns.start,
        }
    }

    /// What the pass gives, with NaN for an ignored label.
    fn run(&self, pass: &Pass, band: &Band) -> Vec<f64> {
        let mut found = Vec::new();
        let of_label = |&label: &u32| match label {
            IGNORED => f64::NAN,
            _ => label.into(),
        };
        let outcome = match self.content {
            Content::Labels => pass.labels(band, |row| found.extend(row.iter().map(of_label))),
            _ => pass.numbers(band, |row| found.extend(row.iter().map(|&x| f64::from(x)))),
        };
        outcome.unwrap();
        found
    }
}

fn is_as_expected(found: &[f64], expected: &Expected, tolerance: f64) -> bool {
    let is_close = |(found, expected): (&f64, &f64)| {
        (found - expected).abs() <= tolerance * expected.abs() || found == expected
    };
    match expected {
        Expected::InDoubt => true,
        Expected::Padding => found.iter().all(|value| value.is_nan()),
        Expected::Values(hole) if !has_data(hole) => !has_data(found),
        Expected::Values(values) => found.iter().zip(values).all(is_close),
    }
}

/// Some are wider than the groups of pixels that the kernel works in.
fn any_size() -> impl Strategy<Value = Size> {
    prop_oneof![4 => [1..16usize, 1..40], 1 => [1..4usize, 120..300]].prop_map(Size::from)
}

/// It turns by any angle. Some are projective, and some of those reach behind the camera.
fn any_matrix() -> impl Strategy<Value = [[f64; 3]; 3]> {
    let tilt = prop_oneof![
        Just([0.0; 2]),
        [-0.5..0.5, -0.5..0.5],
        [-4.0..4.0, -4.0..4.0]
    ];
    let zooms = [0.4..1.4f64, 0.4..1.4];
    let shifts = [-0.3..0.3, -0.3..0.3];
    let parts = (-3.2..3.2f64, zooms, shifts, tilt, 0.1..10.0);
    parts.prop_map(|(angle, [zoom_x, zoom_y], [x, y], tilt, scale)| {
        let (sine, cosine) = angle.sin_cos();
        let affine = Warp::new([
            [zoom_x * cosine, -zoom_x * sine, x],
            [zoom_y * sine, zoom_y * cosine, y],
            [0.0, 0.0, 1.0],
        ]);
        let tilt = Warp::new([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [tilt[0], tilt[1], 1.0]]);
        Warp::from(tilt.then(&affine).matrix * scale).rows()
    })
}

fn any_action() -> impl Strategy<Value = Action> {
    use Interpolation::{Linear, Nearest};
    let method = || select(vec![Nearest, Linear, Linear]);
    let warp = (any_matrix(), any_size(), method());
    prop_oneof![
        4 => warp.prop_map(|(matrix, size, method)| Action::Warp(matrix, size, method)),
        2 => Just(Action::QuarterTurn),
        1 => [-3..4, -3..4].prop_map(Action::Shift),
        2 => (any_size(), method()).prop_map(|(size, method)| Action::Resize(size, method)),
        2 => [0.0..0.5, 0.0..0.5, 0.3..1.0, 0.3..1.0].prop_map(Action::Crop),
        1 => [1..20usize, 1..50].prop_map(|size| Action::Pad(size.into())),
        2 => select(vec![Direction::Horizontal, Direction::Vertical]).prop_map(Action::Flip),
        2 => select(vec![Action::Square, Action::AddPlace]),
    ]
}

fn any_content() -> impl Strategy<Value = Content> {
    use Content::*;
    select(vec![Labels, WithoutHoles, WithHoles, WithHoles, InUnits])
}

prop_compose! {
    fn any_case()(
        content in any_content(),
        channels in select(vec![1, 1, 2, 3, 3, 3, 4, 5, 19]),
        dtype in prop_oneof![1 => Just(Dtype::U8), 3 => any_dtype()],
        size in any_size(),
        seed in any::<u64>(),
        actions in prop::collection::vec(any_action(), 1..6),
    ) -> Case {
        match content {
            Content::Labels => Case { content, channels: 1, dtype: Dtype::U8, size, seed, actions },
            _ => Case { content, channels, dtype, size, seed, actions },
        }
    }
}

#[test]
fn a_pass_with_warps_samples_its_source_once_on_every_instruction_set() {
    check_cases(1500, any_case(), Case::check);
}
