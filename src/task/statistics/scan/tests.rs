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
    // 254² has a large high byte and 15² a large low one. Two values' std is half their distance.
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
