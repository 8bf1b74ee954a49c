//! The moments of values that are scanned as floats, a run at a time and eight side by side.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f64x8};

use super::moments::{Moments, from_units};
use crate::array::Dtype;
#[cfg(target_arch = "x86_64")]
use crate::array::widen_eight_halves;
use crate::runtime::simd;
use crate::task::values::{Float, Values};

/// Scans any values, by way of a buffer that each run is read into.
pub(super) fn scan_wide(values: &Values) -> Vec<Moments> {
    let mut scan = FloatScan::<f64>::new(values.channels());
    scan.add_from(values, 0);
    let mut moments = scan.finish();
    rescan_extremes(values, &mut moments);
    moments
}

/// Scans values that an `f32` holds exactly. Plain f32 and f16 are summed where they lie, which
/// lets the processor fetch the next bytes while it adds.
pub(super) fn scan_narrow(values: &Values) -> Vec<Moments> {
    let mut scan = FloatScan::<f32>::new(values.channels());
    let mut done = 0;
    if values.is_plain() {
        done = scan.add_stored(values);
    }
    scan.add_from(values, done);
    scan.finish()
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

impl FloatScan<f32> {
    /// Adds the whole runs of a plain array if its dtype allows that, and returns their length.
    fn add_stored(&mut self, values: &Values) -> usize {
        let dtype = values.stored().dtype();
        let mut done = 0;
        for run in values
            .stored()
            .bytes()
            .chunks_exact(values.run() * dtype.size())
        {
            if dtype == Dtype::F32 {
                self.add(run.as_chunks().0, load_floats);
            } else if dtype != Dtype::F16 || !self.try_add_halves(run) {
                break;
            }
            done += values.run();
        }
        done
    }

    /// Adds a run of f16, if the processor has an instruction to widen them.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    fn try_add_halves(&mut self, run: &[u8]) -> bool {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = simd::level().as_avx2() {
            self.add(
                run.as_chunks().0,
                #[inline(always)]
                move |bits| widen_eight_halves(avx2, bits),
            );
            return true;
        }
        false
    }
}

#[inline(always)]
fn load_floats(bytes: &[u8; LANES * size_of::<f32>()]) -> [f32; LANES] {
    bytemuck::cast(*bytes)
}

impl<T: Lane> FloatScan<T> {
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

    /// Adds the values from element `first` on, which starts a run.
    fn add_from(&mut self, values: &Values, first: usize) {
        let len = values.stored().len();
        let mut run = vec![T::NAN; values.run().min((len - first).next_multiple_of(LANES))];
        for start in (first..len).step_by(values.run()) {
            let filled = run.len().min(len - start);
            values.read(start, &mut run[..filled]);
            run[filled..].fill(T::NAN);
            self.add(run.as_chunks().0, |group| *group);
        }
    }

    /// Adds groups whose values `load` gives. The first starts on channel 0.
    fn add<Group>(&mut self, groups: &[Group], load: impl Fn(&Group) -> [T; LANES] + Copy) {
        self.find_first_values(groups, load);
        let period = self.phases.len();
        for (phase, lanes) in self.phases.iter_mut().enumerate().take(groups.len()) {
            let groups = &groups[phase..];
            if !self.expects_holes {
                let after = fearless_simd::dispatch!(simd::level(), simd => {
                    lanes.with_groups::<false, _, _>(simd, groups, period, load)
                });
                if !after.is_spoilt() {
                    *lanes = after;
                    continue;
                }
                self.expects_holes = true;
            }
            *lanes = fearless_simd::dispatch!(simd::level(), simd => {
                lanes.with_groups::<true, _, _>(simd, groups, period, load)
            });
        }
    }

    /// Starts the lanes of each channel that has had no finite value before `groups`.
    fn find_first_values<Group>(&mut self, groups: &[Group], load: impl Fn(&Group) -> [T; LANES]) {
        let channels = self.firsts.len();
        for channel in 0..channels {
            if self.firsts[channel].finite() {
                continue;
            }
            let elements = (channel..groups.len() * LANES).step_by(channels);
            let mut values =
                elements.map(|element| load(&groups[element / LANES])[element % LANES]);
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

    fn finish(&self) -> Vec<Moments> {
        let channels = 0..self.firsts.len();
        channels.map(|channel| self.moments(channel)).collect()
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

/// How many floats are summed side by side. It fixes the order of the additions, so it must not
/// depend on the instruction set.
const LANES: usize = 8;

/// A float of which [`LANES`] make a vector.
trait Lane: Float + SimdFloatElement {
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    const ONE: Self;
    const LARGEST: Self;
}

impl Lane for f32 {
    type Vector<S: Simd> = f32x8<S>;
    const ONE: Self = 1.0;
    const LARGEST: Self = Self::MAX;
}

impl Lane for f64 {
    type Vector<S: Simd> = f64x8<S>;
    const ONE: Self = 1.0;
    const LARGEST: Self = Self::MAX;
}

/// Sums for eight neighbouring elements, and for every later eight that fall on the same channels.
///
/// Its loop names its vectors. Left to the compiler, it runs at half the speed with AVX-512.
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

impl<T: Lane> Lanes<T> {
    const EMPTY: Self = Self {
        first: [<T as Float>::NAN; LANES],
        count: [0; LANES],
        min: [<T as Float>::NAN; LANES],
        max: [<T as Float>::NAN; LANES],
        sum: [0.0; LANES],
        squares: [0.0; LANES],
    };

    /// Whether a value that is not finite has been added as if it were.
    fn is_spoilt(&self) -> bool {
        !self.sum.iter().all(|sum| sum.is_finite())
    }

    /// These lanes with every `step`th group added, whose values `load` gives. The groups must be
    /// few enough to count in an `f32`.
    ///
    /// Without `HOLES` it is faster, and a value that is not finite spoils the sums.
    #[inline(always)]
    fn with_groups<const HOLES: bool, S: Simd, Group>(
        &self,
        simd: S,
        groups: &[Group],
        step: usize,
        load: impl Fn(&Group) -> [T; LANES],
    ) -> Self {
        let zero = T::Vector::splat(simd, T::zeroed());
        let one = T::Vector::splat(simd, T::ONE);
        // A lane without a first value has only holes here, and zero keeps its sums finite.
        let first = T::Vector::from_slice(simd, &self.first);
        let first = are_finite::<T, S>(simd, first).select(first, zero);
        let wide_first = widened::<T, S>(simd, first);

        let mut min = T::Vector::from_slice(simd, &self.min);
        let mut max = T::Vector::from_slice(simd, &self.max);
        let mut sum = f64x8::from_slice(simd, &self.sum);
        let mut squares = f64x8::from_slice(simd, &self.squares);
        let mut holes = zero;
        let mut next = 0;
        while let Some(group) = groups.get(next) {
            let mut values = T::Vector::from_slice(simd, &load(group));
            if HOLES {
                // The first value changes neither the sums nor the range, so it can fill a hole.
                let are_finite = are_finite::<T, S>(simd, values);
                values = are_finite.select(values, first);
                holes += are_finite.select(zero, one);
            }
            // Instruction sets differ in which of 0 and -0 their `min` and `max` give.
            min = min.simd_lt(values).select(min, values);
            max = max.simd_gt(values).select(max, values);
            let distances = widened::<T, S>(simd, values) - wide_first;
            sum += distances;
            squares += distances * distances;
            next += step;
        }

        let mut added = *self;
        let groups_added = (next / step) as u64;
        for (count, &holes) in added.count.iter_mut().zip(holes.as_slice()) {
            *count += groups_added - Into::<f64>::into(holes) as u64;
        }
        min.store_slice(&mut added.min);
        max.store_slice(&mut added.max);
        sum.store_slice(&mut added.sum);
        squares.store_slice(&mut added.squares);
        added
    }
}

#[inline(always)]
fn are_finite<T: Lane, S: Simd>(
    simd: S,
    values: T::Vector<S>,
) -> <T::Vector<S> as SimdBase<S>>::Mask {
    values.abs().simd_le(T::Vector::splat(simd, T::LARGEST))
}

#[inline(always)]
fn widened<T: Lane, S: Simd>(simd: S, values: T::Vector<S>) -> f64x8<S> {
    let mut wide = [0.0; LANES];
    for (wide, &value) in wide.iter_mut().zip(values.as_slice()) {
        *wide = value.into();
    }
    f64x8::from_slice(simd, &wide)
}

/// Measures the mean and spread again, in its own unit, for each channel whose squares may have
/// overflowed or underflowed, as those of 1e200 do. Such data is rare, so this takes two plain
/// passes.
fn rescan_extremes(values: &Values, moments: &mut [Moments]) {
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
