//! The mean brightness of an image, without its padding.
//!
//! It is defined by an f64 sum of the pixels in their order. That sum cannot use vectors, so it is
//! computed only where a faster one leaves doubt about how the mean rounds to f32.

use super::planes::Planes;
use crate::error::Result;
use crate::runtime::memory::zeroed;
use crate::runtime::simd::vectorized;
use crate::task::values::color::luma;

/// Adds the pixels of each column on their own, which vectors can do.
pub(super) struct FastGreySum {
    column_sums: Vec<f64>,
    count: u64,
    has_negatives: bool,
}

impl FastGreySum {
    pub fn new(width: usize) -> Result<Self> {
        Ok(Self {
            column_sums: zeroed(width)?,
            count: 0,
            has_negatives: false,
        })
    }

    pub fn add(&mut self, [reds, greens, blues]: Planes<'_>) {
        let sums = &mut self.column_sums[..];
        let (count, negatives) = vectorized!({
            let mut count = 0;
            let mut negatives = 0;
            let colors = reds.iter().zip(greens.iter()).zip(blues.iter());
            for (sum, ((&red, &green), &blue)) in sums.iter_mut().zip(colors) {
                let grey = luma([red, green, blue]);
                let is_finite = grey.abs() <= f32::MAX;
                count += u32::from(is_finite);
                negatives |= u32::from(grey < 0.0);
                *sum += f64::from(if is_finite { grey } else { 0.0 });
            }
            (count, negatives)
        });
        self.count += u64::from(count);
        self.has_negatives |= negatives != 0;
    }

    /// The mean, if the sum in order is certain to give the same bits.
    ///
    /// In any order, a sum of n numbers that are not negative is off by at most about n·ε/2 of
    /// itself. So two orders differ by about n·ε at most, and twice that is a safe margin. Dividing
    /// and rounding never swap two numbers, so if both ends of the margin give one mean, so does
    /// every sum between them.
    pub fn certain_mean(&self) -> Option<f32> {
        let sum: f64 = self.column_sums.iter().sum();
        let margin = 2.0 * self.count as f64 * f64::EPSILON * sum;
        let lowest = mean(sum - margin, self.count);
        let highest = mean(sum + margin, self.count);
        (lowest == highest && !self.has_negatives).then_some(lowest)
    }
}

/// Adds the pixels one after the other.
#[derive(Default)]
pub(super) struct OrderedGreySum {
    sum: f64,
    count: u64,
}

impl OrderedGreySum {
    pub fn add(&mut self, [reds, greens, blues]: Planes<'_>) {
        for ((&red, &green), &blue) in reds.iter().zip(greens.iter()).zip(blues.iter()) {
            let grey = luma([red, green, blue]);
            if grey.is_finite() {
                self.sum += f64::from(grey);
                self.count += 1;
            }
        }
    }

    pub fn mean(&self) -> f32 {
        mean(self.sum, self.count)
    }
}

fn mean(sum: f64, count: u64) -> f32 {
    (sum / count as f64) as f32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::simd::on_every_level;

    /// The certain mean of pixels that have only these reds.
    fn certain_mean(reds: &[f32]) -> Option<f32> {
        let zeros = vec![0.0; reds.len()];
        let mut sum = FastGreySum::new(reds.len()).unwrap();
        sum.add([&mut reds.to_vec(), &mut zeros.clone(), &mut zeros.clone()]);
        sum.certain_mean()
    }

    #[test]
    fn padding_does_not_count() {
        let reds = [2.0, f32::NAN, 0.0].repeat(25);
        on_every_level(|| assert_eq!(certain_mean(&reds), Some(0.299)));
    }

    #[test]
    fn a_mean_halfway_between_two_floats_is_left_to_the_sum_in_order() {
        let next_red = 1.0_f32.next_up();
        assert_eq!(0.299 * next_red, 0.299_f32.next_up());
        assert_eq!(certain_mean(&[1.0, next_red]), None);
    }

    #[test]
    fn greys_that_may_cancel_are_left_to_the_sum_in_order() {
        assert_eq!(certain_mean(&[1e30, 1.0, -1e30, 1e30]), None);
    }
}
