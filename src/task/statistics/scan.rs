//! Measures an array in one pass: the [`Moments`] of each channel, or the count of each class.

use super::floats;
use super::moments::Moments;
use crate::array::Dtype;
use crate::error::Result;
use crate::runtime::simd::vectorized;
use crate::task::values::Values;

/// The moments of each channel's finite values.
pub(crate) fn moments_of_channels(values: &Values) -> Vec<Moments> {
    let channels = values.channels();
    let stored = values.stored();
    if stored.is_empty() {
        vec![Moments::default(); channels]
    } else if stored.dtype() == Dtype::U8 && values.is_plain() && can_scan_bytes(channels) {
        scan_bytes(stored.bytes(), channels)
    } else if values.are_exact_in_f32() {
        floats::scan_narrow(values)
    } else {
        floats::scan_wide(values)
    }
}

/// How many bytes are summed side by side.
const LANES: usize = 32;
/// How many sets of lanes take turns, so that together they are whole pixels of one to four
/// channels.
const PHASES: usize = 3;
/// This many bytes add up to less than 2¹⁶.
const BYTES_PER_SUM: usize = 256;

type ByteGroup = [[u8; LANES]; PHASES];

/// Whether each lane would only ever see one channel.
fn can_scan_bytes(channels: usize) -> bool {
    size_of::<ByteGroup>().is_multiple_of(channels)
}

/// Scans photos in whole numbers, which is exact and several times faster than in floats.
fn scan_bytes(bytes: &[u8], channels: usize) -> Vec<Moments> {
    let (groups, _) = bytes.as_chunks().0.as_chunks();
    let mut totals = vec![ByteSums::EMPTY; channels];
    let mut phases = [ByteLanes::EMPTY; PHASES];
    for groups in groups.chunks(BYTES_PER_SUM) {
        for (phase, lanes) in phases.iter_mut().enumerate() {
            vectorized!(lanes.add(groups, phase));
        }
    }
    for position in 0..size_of::<ByteGroup>() {
        totals[position % channels].add(phases[position / LANES].totals(position % LANES));
    }
    for (position, &byte) in bytes[size_of_val(groups)..].iter().enumerate() {
        totals[position % channels].add(ByteSums::of(byte));
    }
    let count = (bytes.len() / channels) as u64;
    totals.iter().map(|totals| totals.moments(count)).collect()
}

/// The range and sums of the bytes in each lane.
struct ByteLanes {
    min: [u8; LANES],
    max: [u8; LANES],
    sum: [u64; LANES],
    squares: [u64; LANES],
}

impl ByteLanes {
    const EMPTY: Self = Self {
        min: [u8::MAX; LANES],
        max: [0; LANES],
        sum: [0; LANES],
        squares: [0; LANES],
    };

    /// Adds one phase of at most [`BYTES_PER_SUM`] groups.
    #[inline(always)]
    fn add(&mut self, groups: &[ByteGroup], phase: usize) {
        let mut min = self.min;
        let mut max = self.max;
        let mut sum = [0u16; LANES];
        // A square's two bytes are summed apart, since vectors hold twice as many u16 as u32.
        let mut low_bytes = [0u16; LANES];
        let mut high_bytes = [0u16; LANES];
        for group in groups {
            let bytes = &group[phase];
            // The range has a loop of its own, whose vectors hold more lanes.
            for lane in 0..LANES {
                min[lane] = min[lane].min(bytes[lane]);
                max[lane] = max[lane].max(bytes[lane]);
            }
            for lane in 0..LANES {
                let value = u16::from(bytes[lane]);
                sum[lane] += value;
                low_bytes[lane] += value * value % 256;
                high_bytes[lane] += value * value / 256;
            }
        }
        self.min = min;
        self.max = max;
        for lane in 0..LANES {
            self.sum[lane] += u64::from(sum[lane]);
            self.squares[lane] += u64::from(high_bytes[lane]) * 256 + u64::from(low_bytes[lane]);
        }
    }

    fn totals(&self, lane: usize) -> ByteSums {
        ByteSums {
            min: self.min[lane],
            max: self.max[lane],
            sum: self.sum[lane].into(),
            squares: self.squares[lane].into(),
        }
    }
}

/// The range and sums of any number of bytes.
#[derive(Clone, Copy)]
struct ByteSums {
    min: u8,
    max: u8,
    sum: u128,
    squares: u128,
}

impl ByteSums {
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

/// Neighbours mostly share a class, so this many are counted at once if they do.
const LABEL_GROUP: usize = 16;

/// Adding to one counter again and again would stall, so neighbours go to different tables.
const TABLES: usize = 4;

/// Below this many labels, clearing and adding up the tables costs more than they save.
const FEWEST_FOR_TABLES: usize = 4096;

/// Adds each label to its class's count, or to the last count if it is not a class.
pub(crate) fn count_labels(values: &Values, counts: &mut [u64]) -> Result<()> {
    let last = counts.len() - 1;
    let mut add = |label: usize, count: u64| counts[label.min(last)] += count;
    let stored = values.stored();
    if stored.dtype() != Dtype::U8 {
        for_each_stretch(&values.to_labels()?, |_, label, len| {
            add(label as usize, len)
        });
    } else if stored.len() < FEWEST_FOR_TABLES {
        for_each_stretch(stored.bytes(), |_, label, len| add(label.into(), len));
    } else {
        for (label, count) in count_bytes(stored.bytes()).into_iter().enumerate() {
            add(label, count);
        }
    }
    Ok(())
}

/// How often each byte occurs.
fn count_bytes(bytes: &[u8]) -> [u64; 256] {
    let mut tables = [[0; TABLES]; 256];
    for_each_stretch(bytes, |position, byte, len| {
        tables[usize::from(byte)][position % TABLES] += len;
    });
    tables.map(|counts| counts.iter().sum())
}

/// Shows `visit` stretches of equal labels: the position in its group, the label and the length.
#[inline(always)]
fn for_each_stretch<T: Copy + Eq>(labels: &[T], mut visit: impl FnMut(usize, T, u64)) {
    let (groups, rest) = labels.as_chunks::<LABEL_GROUP>();
    for group in groups {
        if *group == [group[0]; LABEL_GROUP] {
            visit(0, group[0], LABEL_GROUP as u64);
            continue;
        }
        for (position, &label) in group.iter().enumerate() {
            visit(position, label, 1);
        }
    }
    for (position, &label) in rest.iter().enumerate() {
        visit(position, label, 1);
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

    #[test]
    fn floats_summed_where_they_lie_have_the_bits_of_those_that_are_read_first() {
        use Holes::*;
        for dtype in [Dtype::F16, Dtype::F32] {
            for holes in [None, Scattered, Leading, WholeChannel] {
                for channels in [1, 2, 3, 5] {
                    let array = numbers(dtype, 13_000 / channels, channels, holes);
                    let widened = array.cast(Dtype::F64, Overflow::Wrap).unwrap();
                    assert_eq!(scanned(array), scanned(widened), "{dtype} {holes:?}");
                }
            }
        }
    }

    #[test]
    fn the_largest_bytes_overflow_no_sum() {
        // 254² has a large high byte and 15² a large low one. Two values' std is half their
        // distance.
        let pixels = [[255u8, 254, 15], [255, 252, 15]].repeat(20_000);
        let found = scanned(Array::new(pixels.concat(), [200, 200, 3]).unwrap());
        let figures = |channel: usize| [found[channel].mean, found[channel].std()];
        assert_eq!(figures(0), [255.0, 0.0]);
        assert_eq!(figures(1), [253.0, 1.0]);
        assert_eq!(figures(2), [15.0, 0.0]);
    }

    #[test]
    fn labels_are_counted_in_stretches_and_alone() {
        let pattern = [vec![2u8; 40], vec![0, 255, 1, 0, 7]].concat();
        for copies in [1, 1001] {
            for dtype in [Dtype::U8, Dtype::U32] {
                let labels = Array::new(pattern.repeat(copies), [copies, pattern.len()]).unwrap();
                let labels = Values::labels(labels.cast(dtype, Overflow::Wrap).unwrap(), 3);
                let mut counts = [0; 4];
                count_labels(&labels, &mut counts).unwrap();
                assert_eq!(counts, [2, 1, 40, 2].map(|count| count * copies as u64));
            }
        }
    }
}
