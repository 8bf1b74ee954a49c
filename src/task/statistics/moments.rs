//! The count, range, mean and spread of one channel's values, and how two sets of them merge.

/// Up to this magnitude, a sum of squared distances cannot overflow, whatever the count.
const LARGEST_ORDINARY: f64 = power_of_two(400);
/// Down to this magnitude, the square of a difference in a value's last bit cannot underflow.
const SMALLEST_ORDINARY: f64 = power_of_two(-400);
/// The units that bring larger and smaller values back to where their squares are safe.
const LARGE_UNIT: f64 = power_of_two(600);
const SMALL_UNIT: f64 = power_of_two(-600);

const fn power_of_two(exponent: i32) -> f64 {
    const EXPONENT_BIAS: i32 = f64::MAX_EXP - 1;
    const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    f64::from_bits(((exponent + EXPONENT_BIAS) as u64) << FRACTION_BITS)
}

/// What is known of the finite values of one channel. Caches store these fields as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Moments {
    pub count: u64,
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    /// The sum of squared distances from the mean, each measured in [`unit`](Self::unit)s.
    pub spread: f64,
}

impl Moments {
    /// The moments of `count` values with these figures. `std` is that of the population.
    pub fn from_figures(count: u64, min: f64, max: f64, mean: f64, std: f64) -> Self {
        let mut moments = Self {
            count,
            min,
            max,
            mean,
            spread: 0.0,
        };
        moments.spread = (std / moments.unit()).powi(2) * count as f64;
        moments
    }

    /// The population standard deviation, or NaN if there are no values.
    pub fn std(&self) -> f64 {
        let variance = self.spread / self.count as f64;
        from_units(variance.sqrt(), self.unit())
    }

    /// What distances are divided by before they are squared. It is 1 for ordinary data.
    ///
    /// The squares of values such as 1e200 and 1e-200 do not fit an `f64`. The unit follows from
    /// the range, so it need not be stored, and it is a power of two, so dividing rounds nothing.
    pub(super) fn unit(&self) -> f64 {
        let magnitude = self.min.abs().max(self.max.abs());
        if magnitude > LARGEST_ORDINARY {
            LARGE_UNIT
        } else if magnitude > 0.0 && magnitude < SMALLEST_ORDINARY {
            SMALL_UNIT
        } else {
            1.0
        }
    }

    /// Adds the values of `other`.
    ///
    /// This is Chan, Golub and LeVeque's update, which never subtracts two large sums.
    pub fn merge(&mut self, other: &Self) {
        if self.count == 0 {
            *self = *other;
            return;
        }
        if other.count == 0 {
            return;
        }
        let mut merged = Self {
            count: self.count.saturating_add(other.count),
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            ..Self::default()
        };
        let unit = merged.unit();
        let step = other.mean / unit - self.mean / unit;
        let share = other.count as f64 / merged.count as f64;
        let spread_of_means = step * step * self.count as f64 * share;
        merged.spread = self.spread_in(unit) + (other.spread_in(unit) + spread_of_means);
        merged.mean = from_units(self.mean / unit + step * share, unit);
        *self = merged;
    }

    /// The spread, had its distances been measured in `unit`s.
    fn spread_in(&self, unit: f64) -> f64 {
        // The square of the ratio may not fit an `f64`, so the ratio is applied twice.
        let ratio = self.unit() / unit;
        self.spread * ratio * ratio
    }
}

/// The number that is `amount` of `unit`, even where rounding has taken it past the largest `f64`.
pub(super) fn from_units(amount: f64, unit: f64) -> f64 {
    (amount * unit).clamp(f64::MIN, f64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(values: &[f64]) -> Moments {
        let mut moments = Moments::default();
        for &value in values {
            moments.merge(&Moments::from_figures(1, value, value, value, 0.0));
        }
        moments
    }

    #[track_caller]
    fn assert_close(found: f64, expected: f64) {
        assert!(
            (found / expected - 1.0).abs() < 1e-14,
            "{found:e} is not {expected:e}"
        );
    }

    #[test]
    fn merging_keeps_the_std_at_every_magnitude() {
        // These have a mean of 5 and a std of 2. Some scales put them on both sides of a limit.
        let values = [2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0];
        let at_the_limits = [SMALLEST_ORDINARY / 6.0, LARGEST_ORDINARY / 6.0];
        for scale in [1e-300, 1e-200, 1.0, 1e200, -1e200, 1e307]
            .into_iter()
            .chain(at_the_limits)
        {
            let scaled = values.map(|value| value * scale);
            let mut moments = merged(&scaled[..5]);
            moments.merge(&merged(&scaled[5..]));
            assert_close(moments.mean, 5.0 * scale);
            assert_close(moments.std(), 2.0 * scale.abs());
        }
    }

    #[test]
    fn values_of_very_different_magnitudes_merge() {
        // The std of two values is half their distance.
        assert_eq!(merged(&[f64::MIN, f64::MAX]).std(), f64::MAX);
        assert_eq!(merged(&[f64::MIN, f64::MAX]).mean, 0.0);
        assert_close(merged(&[0.0, 2e-200]).std(), 1e-200);
        assert_close(merged(&[1e-200, 2e200]).std(), 1e200);
        assert_close(merged(&[2.0, 1e-200]).std(), 1.0);
    }

    #[test]
    fn figures_come_back_as_they_were_given() {
        for scale in [1e-300, 1.0, 1e300] {
            let moments = Moments::from_figures(7, -scale, 9.0 * scale, scale, 3.0 * scale);
            assert_close(moments.std(), 3.0 * scale);
        }
    }
}
