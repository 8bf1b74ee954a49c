//! Scans values as floats, a run at a time.

use super::Moments;
use super::lanes::{LANES, Lane, Lanes};
use crate::array::Dtype;
#[cfg(target_arch = "x86_64")]
use crate::array::widen_eight_halves;
use crate::runtime::simd;
use crate::task::values::Values;

/// Scans any values, by way of a buffer that each run is read into.
pub(super) fn scan<T: Lane>(values: &Values) -> Vec<Moments> {
    let mut scan = FloatScan::<T>::new(values.channels());
    scan.add_from(values, 0);
    scan.finish()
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
