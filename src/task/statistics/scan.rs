//! Measures the [`Moments`] of each channel of an array, in one vectorized pass.

use super::moments::{Moments, from_units};
use crate::array::Dtype;
use crate::runtime::simd::vectorized;
use crate::task::values::{Float, Values};

/// How many floats are summed side by side. It fixes the order of the additions, so it must not
/// depend on the instruction set.
const LANES: usize = 8;
/// How many bytes are summed side by side: whole vectors, and whole pixels of one to four channels.
const BYTE_LANES: usize = 96;
/// The squares of this many bytes add up to less than 2³².
const BYTES_PER_SUM: usize = 1 << 16;

/// The moments of each channel's finite values.
pub(crate) fn moments_of_channels(values: &Values) -> Vec<Moments> {
    let dtype = values.stored().dtype();
    let channels = values.channels();
    if dtype == Dtype::U8 && values.is_plain() && BYTE_LANES.is_multiple_of(channels) {
        scan_bytes(values.stored().bytes(), channels)
    } else if values.has_stored_units() && dtype.fits_f32() {
        scan_floats::<f32>(values)
    } else {
        let mut moments = scan_floats::<f64>(values);
        rescan_extreme_channels(values, &mut moments);
        moments
    }
}

fn scan_floats<T: Float>(values: &Values) -> Vec<Moments> {
    let len = values.stored().len();
    let mut scan = FloatScan::new(values.channels());
    let mut run = vec![T::NAN; values.run().min(len.next_multiple_of(LANES))];
    for start in (0..len).step_by(values.run()) {
        let filled = run.len().min(len - start);
        values.read(start, &mut run[..filled]);
        run[filled..].fill(T::NAN);
        scan.add(&run);
    }
    (0..values.channels())
        .map(|channel| scan.moments(channel))
        .collect()
}

/// The sums of a scan in progress, which takes the elements in groups of [`LANES`].
struct FloatScan<T> {
    /// Each channel's first finite value, or NaN until it has one.
    firsts: Vec<T>,
    /// Group `n` is added to phase `n % phases.len()`, so that a lane only ever sees one channel.
    phases: Vec<Lanes<T>>,
    /// Whether a value has not been finite, in which case more holes are likely to follow.
    expects_holes: bool,
}

impl<T: Float> FloatScan<T> {
    fn new(channels: usize) -> Self {
        // `LANES` is a power of two, so this is the greatest common divisor of the two numbers.
        let common_divisor = 1 << channels.trailing_zeros().min(LANES.ilog2());
        Self {
            firsts: vec![T::NAN; channels],
            phases: vec![Lanes::EMPTY; channels / common_divisor],
            expects_holes: false,
        }
    }

    /// The phase and the lane of each place where a channel is summed.
    fn lanes_of(&self, channel: usize) -> impl Iterator<Item = (usize, usize)> + use<T> {
        (channel..self.phases.len() * LANES)
            .step_by(self.firsts.len())
            .map(|element| (element / LANES, element % LANES))
    }

    /// Adds whole groups, of which the first starts on channel 0.
    fn add(&mut self, run: &[T]) {
        self.find_first_values(run);
        let groups = run.as_chunks().0;
        let period = self.phases.len();
        for (phase, lanes) in self.phases.iter_mut().enumerate().take(groups.len()) {
            let before = &*lanes;
            let groups = &groups[phase..];
            if !self.expects_holes {
                let after = vectorized!(before.with_groups::<false>(groups, period));
                if after.sum.iter().all(|sum| sum.is_finite()) {
                    *lanes = after;
                    continue;
                }
                self.expects_holes = true;
            }
            *lanes = vectorized!(before.with_groups::<true>(groups, period));
        }
    }

    /// Starts the lanes of each channel that has had no finite value before `run`.
    fn find_first_values(&mut self, run: &[T]) {
        let channels = self.firsts.len();
        for channel in 0..channels {
            if self.firsts[channel].finite() {
                continue;
            }
            let mut values = run[channel..].iter().step_by(channels).copied();
            let first = values.find(|value| value.finite()).unwrap_or(T::NAN);
            self.firsts[channel] = first;
            for (phase, lane) in self.lanes_of(channel) {
                let lanes = &mut self.phases[phase];
                lanes.first[lane] = first;
                lanes.min[lane] = first;
                lanes.max[lane] = first;
            }
        }
    }

    /// The mean and spread are only right if the unit of the result is 1.
    fn moments(&self, channel: usize) -> Moments {
        let first: f64 = self.firsts[channel].into();
        let mut count = 0;
        let mut min = first;
        let mut max = first;
        let mut sum = 0.0;
        let mut squares = 0.0;
        for (phase, lane) in self.lanes_of(channel) {
            let lanes = &self.phases[phase];
            count += lanes.count[lane];
            min = min.min(lanes.min[lane].into());
            max = max.max(lanes.max[lane].into());
            sum += lanes.sum[lane];
            squares += lanes.squares[lane];
        }
        if count == 0 {
            return Moments::default();
        }
        let mean_distance = sum / count as f64;
        Moments {
            count,
            min,
            max,
            mean: first + mean_distance,
            spread: (squares - sum * mean_distance).max(0.0),
        }
    }
}

/// Sums for eight neighbouring elements, and for every later eight that fall on the same channels.
#[derive(Clone, Copy)]
struct Lanes<T> {
    /// Sums are taken around a channel's first value: f32 data near 1e6 would otherwise lose its
    /// variance.
    first: [T; LANES],
    count: [u64; LANES],
    min: [T; LANES],
    max: [T; LANES],
    sum: [f64; LANES],
    squares: [f64; LANES],
}

impl<T: Float> Lanes<T> {
    const EMPTY: Self = Self {
        first: [T::NAN; LANES],
        count: [0; LANES],
        min: [T::NAN; LANES],
        max: [T::NAN; LANES],
        sum: [0.0; LANES],
        squares: [0.0; LANES],
    };

    /// These lanes with every `step`th group added. The groups must be few enough to count in a
    /// `u32`.
    ///
    /// Without `HOLES` it is faster, and a value that is not finite spoils the sums.
    #[inline(always)]
    fn with_groups<const HOLES: bool>(&self, groups: &[[T; LANES]], step: usize) -> Self {
        let Self {
            mut first,
            mut count,
            mut min,
            mut max,
            mut sum,
            mut squares,
        } = *self;
        // A lane without a first value has only holes here, and zero keeps its sums finite.
        for first in &mut first {
            if !first.finite() {
                *first = T::zeroed();
            }
        }
        let mut holes = [0u32; LANES];
        let mut next = 0;
        while let Some(group) = groups.get(next) {
            for lane in 0..LANES {
                let is_hole = HOLES && !group[lane].finite();
                // The first value changes neither the sums nor the range, so it can fill a hole.
                let value = if is_hole { first[lane] } else { group[lane] };
                holes[lane] += u32::from(is_hole);
                min[lane] = if min[lane] < value { min[lane] } else { value };
                max[lane] = if max[lane] > value { max[lane] } else { value };
                let distance = value.into() - first[lane].into();
                sum[lane] += distance;
                squares[lane] += distance * distance;
            }
            next += step;
        }
        let groups_added = (next / step) as u64;
        for lane in 0..LANES {
            count[lane] += groups_added - u64::from(holes[lane]);
        }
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

/// Measures the mean and spread again, in its own unit, for each channel whose squares may have
/// overflowed or underflowed. Such data is rare, so this takes two plain passes.
fn rescan_extreme_channels(values: &Values, moments: &mut [Moments]) {
    let units: Vec<f64> = moments.iter().map(Moments::unit).collect();
    if units.iter().all(|&unit| unit == 1.0) {
        return;
    }
    // Sum around the minimum, so that the mean of equal values is exact.
    let lows: Vec<f64> = (0..units.len())
        .map(|channel| moments[channel].min / units[channel])
        .collect();
    let sums = sum_by_channel(values, |channel, value| {
        value / units[channel] - lows[channel]
    });
    let means: Vec<f64> = (0..units.len())
        .map(|channel| lows[channel] + sums[channel] / moments[channel].count as f64)
        .collect();
    let spreads = sum_by_channel(values, |channel, value| {
        (value / units[channel] - means[channel]).powi(2)
    });
    for (channel, moments) in moments.iter_mut().enumerate() {
        if units[channel] != 1.0 {
            moments.mean = from_units(means[channel], units[channel]);
            moments.spread = spreads[channel];
        }
    }
}

/// For each channel, the sum of `term(channel, value)` over its finite values.
fn sum_by_channel(values: &Values, term: impl Fn(usize, f64) -> f64) -> Vec<f64> {
    let len = values.stored().len();
    let channels = values.channels();
    let mut sums = vec![0.0; channels];
    let mut buffer = vec![0.0f64; values.run().min(len)];
    for start in (0..len).step_by(values.run()) {
        let run = &mut buffer[..values.run().min(len - start)];
        values.read(start, run);
        for (index, &value) in run.iter().enumerate() {
            if value.is_finite() {
                sums[index % channels] += term(index % channels, value);
            }
        }
    }
    sums
}

/// Scans photos in whole numbers, which is exact and several times faster.
fn scan_bytes(bytes: &[u8], channels: usize) -> Vec<Moments> {
    let mut totals = vec![ByteTotals::EMPTY; channels];
    let (groups, rest) = bytes.as_chunks::<BYTE_LANES>();
    for groups in groups.chunks(BYTES_PER_SUM) {
        let lanes = vectorized!(ByteLanes::of(groups));
        for lane in 0..BYTE_LANES {
            totals[lane % channels].add(lanes.totals(lane));
        }
    }
    for (lane, &byte) in rest.iter().enumerate() {
        totals[lane % channels].add(ByteTotals::of(byte));
    }
    let count = (bytes.len() / channels) as u64;
    totals.iter().map(|totals| totals.moments(count)).collect()
}

/// The range and sums of at most [`BYTES_PER_SUM`] bytes in each lane.
struct ByteLanes {
    min: [u8; BYTE_LANES],
    max: [u8; BYTE_LANES],
    sum: [u32; BYTE_LANES],
    squares: [u32; BYTE_LANES],
}

impl ByteLanes {
    #[inline(always)]
    fn of(groups: &[[u8; BYTE_LANES]]) -> Self {
        let mut min = [u8::MAX; BYTE_LANES];
        let mut max = [0; BYTE_LANES];
        let mut sum = [0; BYTE_LANES];
        let mut squares = [0; BYTE_LANES];
        for group in groups {
            // The range has a loop of its own, whose vectors hold four times as many lanes.
            for lane in 0..BYTE_LANES {
                min[lane] = min[lane].min(group[lane]);
                max[lane] = max[lane].max(group[lane]);
            }
            for lane in 0..BYTE_LANES {
                sum[lane] += u32::from(group[lane]);
                squares[lane] += u32::from(group[lane]) * u32::from(group[lane]);
            }
        }
        Self {
            min,
            max,
            sum,
            squares,
        }
    }

    fn totals(&self, lane: usize) -> ByteTotals {
        ByteTotals {
            min: self.min[lane],
            max: self.max[lane],
            sum: self.sum[lane].into(),
            squares: self.squares[lane].into(),
        }
    }
}

/// The range and sums of any number of bytes.
#[derive(Clone, Copy)]
struct ByteTotals {
    min: u8,
    max: u8,
    sum: u128,
    squares: u128,
}

impl ByteTotals {
    const EMPTY: Self = Self {
        min: u8::MAX,
        max: 0,
        sum: 0,
        squares: 0,
    };

    fn of(byte: u8) -> Self {
        Self {
            min: byte,
            max: byte,
            sum: byte.into(),
            squares: u128::from(byte).pow(2),
        }
    }

    fn add(&mut self, other: Self) {
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.sum += other.sum;
        self.squares += other.squares;
    }

    fn moments(&self, count: u64) -> Moments {
        let spread_times_count = self.squares * u128::from(count) - self.sum * self.sum;
        Moments {
            count,
            min: self.min.into(),
            max: self.max.into(),
            mean: self.sum as f64 / count as f64,
            spread: spread_times_count as f64 / count as f64,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::{Array, Overflow};
    use crate::runtime::simd::on_every_level;

    /// Which values of a float array are not finite.
    #[derive(Clone, Copy, Debug)]
    enum Holes {
        None,
        Scattered,
        /// All of channel 0 but its last pixels, so that its first value comes in a late run.
        Leading,
        WholeChannel,
    }

    /// Irregular numbers between -100 and 200 in a `(1, pixels, channels)` array.
    fn numbers(dtype: Dtype, pixels: usize, channels: usize, holes: Holes) -> Array {
        let number = |index: usize| {
            let in_first_channel = index.is_multiple_of(channels);
            match holes {
                Holes::Scattered if index % 7 == 3 => f64::NAN,
                Holes::Scattered if index % 31 == 5 => f64::NEG_INFINITY,
                Holes::Leading if in_first_channel && index / channels + 3 < pixels => f64::NAN,
                Holes::WholeChannel if in_first_channel => f64::INFINITY,
                _ => 50.0 + 150.0 * (index as f64 * 12.9898).sin(),
            }
        };
        let numbers: Vec<f64> = (0..pixels * channels).map(number).collect();
        let array = Array::new(numbers, [1, pixels, channels]).unwrap();
        array.cast(dtype, Overflow::Wrap).unwrap()
    }

    /// The moments, which must have the same bits on every instruction set.
    fn scanned(array: Array) -> Vec<Moments> {
        let values = Values::from(array);
        let moments = moments_of_channels(&values);
        let bits: &[u64] = bytemuck::cast_slice(&moments);
        on_every_level(|| {
            let again = moments_of_channels(&values);
            assert_eq!(bytemuck::cast_slice::<_, u64>(&again), bits, "{values:?}");
        });
        moments
    }

    fn assert_matches_two_passes(array: Array, holes: Holes) {
        let case = format!("{array:?} with holes {holes:?}");
        let channels = array.shape()[2];
        let numbers = array.to_vec::<f64>().unwrap();
        let moments = scanned(array);
        assert_eq!(moments.len(), channels, "{case}");
        for (channel, found) in moments.iter().enumerate() {
            let all = numbers[channel..].iter().step_by(channels).copied();
            let finite: Vec<f64> = all.filter(|number| number.is_finite()).collect();
            assert_eq!(found.count, finite.len() as u64, "{case}");
            if finite.is_empty() {
                continue;
            }
            let count = finite.len() as f64;
            let min = finite.iter().copied().fold(f64::INFINITY, f64::min);
            let max = finite.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let mean = finite.iter().sum::<f64>() / count;
            let squares: f64 = finite.iter().map(|number| (number - mean).powi(2)).sum();
            let std = (squares / count).sqrt();
            let tolerance = 1e-11 * min.abs().max(max.abs());
            assert_eq!([found.min, found.max], [min, max], "{case}");
            assert!((found.mean - mean).abs() <= tolerance, "{case}: {found:?}");
            assert!((found.std() - std).abs() <= tolerance, "{case}: {found:?}");
        }
    }

    /// Pixels and channels, with lengths on both sides of a group and of a run.
    fn awkward_shapes() -> Vec<(usize, usize)> {
        let mut shapes = Vec::new();
        for channels in [1, 2, 3, 4, 5, 8, 12, 19] {
            for pixels in [1, 7, 8, 33, 4096 / channels + 13] {
                shapes.push((pixels, channels));
            }
        }
        shapes
    }

    #[test]
    fn integers_match_two_plain_passes_on_every_instruction_set() {
        use Dtype::*;
        for dtype in [Bool, U8, I8, U16, I16, U32, I32, U64, I64] {
            for (pixels, channels) in awkward_shapes() {
                let array = numbers(dtype, pixels, channels, Holes::None);
                assert_matches_two_passes(array, Holes::None);
            }
        }
    }

    #[test]
    fn floats_with_holes_match_two_plain_passes_on_every_instruction_set() {
        use Holes::*;
        for dtype in [Dtype::F16, Dtype::BF16, Dtype::F32, Dtype::F64] {
            for holes in [None, Scattered, Leading, WholeChannel] {
                for (pixels, channels) in awkward_shapes() {
                    assert_matches_two_passes(numbers(dtype, pixels, channels, holes), holes);
                }
            }
        }
    }

    #[test]
    fn huge_and_tiny_channels_keep_their_std_beside_ordinary_ones() {
        // These have a mean of 5 and a std of 2, and so do any number of copies of them.
        let pattern = [2.0, 4.0, 4.0, f64::NAN, 4.0, 5.0, 5.0, 7.0, 9.0];
        let scales = [1e200, -1e200, 1.0, 1e-200, -1e-310, 1e307];
        let pixels = pattern.repeat(100);
        let numbers = pixels.iter().flat_map(|x| scales.map(|scale| x * scale));
        let shape = [1, pixels.len(), scales.len()];
        let moments = scanned(Array::new(numbers.collect(), shape).unwrap());
        for (found, scale) in moments.iter().zip(scales) {
            assert_eq!(found.count, 800);
            assert!((found.mean / scale - 5.0).abs() < 1e-12, "{found:?}");
            assert!((found.std() / scale.abs() - 2.0).abs() < 1e-12, "{found:?}");
        }
    }

    #[test]
    fn the_ends_of_f64_have_a_finite_mean_and_std() {
        let mean_and_std = |numbers: [f64; 2]| {
            let found = scanned(Array::new(numbers.to_vec(), [1, 2]).unwrap())[0];
            [found.mean, found.std()]
        };
        assert_eq!(mean_and_std([f64::MIN, f64::MAX]), [0.0, f64::MAX]);
        assert_eq!(mean_and_std([f64::MAX, f64::MAX]), [f64::MAX, 0.0]);
        assert_eq!(mean_and_std([-5e-324, 5e-324]), [0.0, 5e-324]);
    }
}
