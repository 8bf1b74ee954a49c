//! Count, range, mean and spread of the finite values of each channel, in one vectorized pass.

use crate::array::Dtype;
use crate::runtime::simd::vectorized;
use crate::task::values::{Float, Values};

const LANES: usize = 8;
/// Whole vectors, and whole pixels of one to four channels.
const BYTE_LANES: usize = 96;

#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Moments {
    pub count: u64,
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    /// The sum of squared distances from the mean.
    pub spread: f64,
}

impl Moments {
    /// Chan, Golub and LeVeque's update, which never subtracts two large sums.
    pub fn merge(&mut self, other: &Self) {
        if self.count == 0 {
            *self = *other;
        } else if other.count > 0 {
            let count = self.count.saturating_add(other.count);
            let (step, share) = (other.mean - self.mean, other.count as f64 / count as f64);
            self.spread += other.spread + step * step * self.count as f64 * share;
            self.mean += step * share;
            (self.count, self.min, self.max) =
                (count, self.min.min(other.min), self.max.max(other.max));
        }
    }

    pub fn of_channels(values: &Values) -> Vec<Self> {
        match values.stored().dtype() {
            Dtype::U8 if values.is_plain() && BYTE_LANES.is_multiple_of(values.channels()) => {
                scan_bytes(values.stored().bytes(), values.channels())
            }
            dtype if values.has_stored_units() && dtype.fits_f32() => scan::<f32>(values),
            _ => scan::<f64>(values),
        }
    }
}

/// Sums for eight neighbouring elements, and for every later eight that fall on the same channels.
#[derive(Clone, Copy)]
struct Lanes<T> {
    /// Sums are taken around a channel's first value: f32 data near 1e6 would otherwise lose its variance.
    first: [T; LANES],
    count: [u64; LANES],
    min: [T; LANES],
    max: [T; LANES],
    sum: [f64; LANES],
    squares: [f64; LANES],
}

impl<T: Float> Lanes<T> {
    /// These lanes with every `step`th group added, of which there are few enough for a 32-bit count.
    ///
    /// Without `HOLES` it is faster, and a value that is not finite spoils the sums.
    #[inline(always)]
    fn with<const HOLES: bool>(&self, groups: &[[T; LANES]], step: usize) -> Self {
        let Self {
            mut first,
            mut count,
            mut min,
            mut max,
            mut sum,
            mut squares,
        } = *self;
        // A lane that has seen no value has none to count yet either.
        first
            .iter_mut()
            .filter(|first| !first.finite())
            .for_each(|first| *first = T::zeroed());
        let (mut holes, mut at) = ([0u32; LANES], 0);
        while let Some(group) = groups.get(at) {
            for lane in 0..LANES {
                let is_hole = HOLES && !group[lane].finite();
                // The first value changes neither the sums nor the range, so it stands in for a missing one.
                let value = if is_hole { first[lane] } else { group[lane] };
                holes[lane] += u32::from(is_hole);
                min[lane] = if min[lane] < value { min[lane] } else { value };
                max[lane] = if max[lane] > value { max[lane] } else { value };
                let distance = value.into() - first[lane].into();
                sum[lane] += distance;
                squares[lane] += distance * distance;
            }
            at += step;
        }
        (0..LANES).for_each(|lane| count[lane] += (at / step) as u64 - u64::from(holes[lane]));
        Self {
            first: self.first,
            count,
            min,
            max,
            sum,
            squares,
        }
    }
}

fn scan<T: Float>(values: &Values) -> Vec<Moments> {
    let (channels, len) = (values.channels(), values.stored().len());
    // After this many groups of eight, lanes fall on the same channels again.
    let period = channels >> channels.trailing_zeros().min(LANES.ilog2());
    let unset = [T::NAN; LANES];
    let mut phases = vec![
        Lanes {
            first: unset,
            count: [0; LANES],
            min: unset,
            max: unset,
            sum: [0.0; LANES],
            squares: [0.0; LANES]
        };
        period
    ];
    let (mut firsts, mut run) = (
        vec![T::NAN; channels],
        vec![T::NAN; values.run().min(len.next_multiple_of(LANES))],
    );

    let mut has_holes = false;
    for start in (0..len).step_by(values.run()) {
        let filled = run.len().min(len - start);
        values.read(start, &mut run[..filled]);
        run[filled..].fill(T::NAN);
        for (channel, first) in firsts
            .iter_mut()
            .enumerate()
            .filter(|(_, first)| !first.finite())
        {
            *first = run[channel..]
                .iter()
                .step_by(channels)
                .copied()
                .find(|value| value.finite())
                .unwrap_or(T::NAN);
            for element in (channel..period * LANES).step_by(channels) {
                let (lanes, lane) = (&mut phases[element / LANES], element % LANES);
                (lanes.first[lane], lanes.min[lane], lanes.max[lane]) = (*first, *first, *first);
            }
        }
        let groups = run.as_chunks().0;
        for (phase, lanes) in phases.iter_mut().enumerate().take(groups.len()) {
            let (before, groups) = (&*lanes, &groups[phase..]);
            let hoped = (!has_holes).then(|| vectorized!(before.with::<false>(groups, period)));
            let hoped = hoped.filter(|lanes| lanes.sum.iter().all(|sum| sum.is_finite()));
            has_holes = hoped.is_none();
            *lanes = hoped.unwrap_or_else(|| vectorized!(before.with::<true>(groups, period)));
        }
    }

    let of_channel = |(channel, first): (usize, T)| {
        let (mut moments, mut sum, mut squares) = (
            Moments {
                min: first.into(),
                max: first.into(),
                ..Moments::default()
            },
            0.0,
            0.0,
        );
        for element in (channel..period * LANES).step_by(channels) {
            let (lanes, lane) = (&phases[element / LANES], element % LANES);
            moments.count += lanes.count[lane];
            (moments.min, moments.max) = (
                moments.min.min(lanes.min[lane].into()),
                moments.max.max(lanes.max[lane].into()),
            );
            (sum, squares) = (sum + lanes.sum[lane], squares + lanes.squares[lane]);
        }
        let drift = sum / moments.count as f64;
        if moments.count == 0 {
            Moments::default()
        } else {
            Moments {
                mean: first.into() + drift,
                spread: (squares - sum * drift).max(0.0),
                ..moments
            }
        }
    };
    firsts.into_iter().enumerate().map(of_channel).collect()
}

/// Photos, in whole numbers: exact, and several times faster.
fn scan_bytes(bytes: &[u8], channels: usize) -> Vec<Moments> {
    // Per channel: the lowest, the highest, the sum, and the sum of squares.
    let mut totals = vec![(u8::MAX, 0, 0u128, 0u128); channels];
    let mut add = |lane: usize, low: u8, high: u8, sum: u32, squares: u32| {
        let total = &mut totals[lane % channels];
        *total = (
            total.0.min(low),
            total.1.max(high),
            total.2 + u128::from(sum),
            total.3 + u128::from(squares),
        );
    };
    let (groups, rest) = bytes.as_chunks::<BYTE_LANES>();
    // So few that their squares fit 32 bits.
    for groups in groups.chunks(1 << 16) {
        let (low, high, sum, squares) = vectorized!({
            let (mut low, mut high, mut sum, mut squares) = (
                [u8::MAX; BYTE_LANES],
                [0; BYTE_LANES],
                [0; BYTE_LANES],
                [0; BYTE_LANES],
            );
            for group in groups {
                for lane in 0..BYTE_LANES {
                    (low[lane], high[lane]) =
                        (low[lane].min(group[lane]), high[lane].max(group[lane]));
                }
                for lane in 0..BYTE_LANES {
                    sum[lane] += u32::from(group[lane]);
                    squares[lane] += u32::from(group[lane]) * u32::from(group[lane]);
                }
            }
            (low, high, sum, squares)
        });
        (0..BYTE_LANES).for_each(|lane| add(lane, low[lane], high[lane], sum[lane], squares[lane]));
    }
    rest.iter()
        .enumerate()
        .for_each(|(lane, &byte)| add(lane, byte, byte, byte.into(), u32::from(byte).pow(2)));
    let count = (bytes.len() / channels) as u64;
    let moments = |(low, high, sum, squares): (u8, u8, u128, u128)| {
        let spread = (squares * u128::from(count) - sum * sum) as f64 / count as f64;
        Moments {
            count,
            min: low.into(),
            max: high.into(),
            mean: sum as f64 / count as f64,
            spread,
        }
    };
    totals.into_iter().map(moments).collect()
}
