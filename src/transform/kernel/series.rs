//! The logarithm, the exponential and the sine as short series, good to about six digits.
//!
//! Those of the standard library are calls, which keep a loop from being vectorized, and their last
//! bits differ between platforms.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// The bits of an f32 below its exponent.
const FRACTION_BITS: u32 = f32::MANTISSA_DIGITS - 1;

/// Near this number, floats are whole numbers. Adding it rounds a small number, and leaves the
/// result in the lowest bits.
const ROUNDER: f32 = 1.5 * (1 << FRACTION_BITS) as f32;

/// The exponential of anything lower is too small for a normal f32.
const LOWEST_EXPONENT: f32 = -86.0;

/// `x · 2^power`, by adding to the exponent in its bits. Both `x` and the result must be normal.
#[inline(always)]
fn times_power_of_two(x: f32, power: i32) -> f32 {
    f32::from_bits(x.to_bits().wrapping_add_signed(power << FRACTION_BITS))
}

/// The polynomial with these coefficients, from the constant one up.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[N - 1];
    for index in (0..N - 1).rev() {
        sum = sum * x + coefficients[index];
    }
    sum
}

/// The natural logarithm of a positive, normal number.
#[inline(always)]
pub(super) fn ln(x: f32) -> f32 {
    // Write x as m · 2^power, with m between √½ and √2, where the series is short.
    let bits_above_root = x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits());
    let power = bits_above_root.cast_signed() >> FRACTION_BITS;
    let m = times_power_of_two(x, -power);
    // ln m = 2 · artanh t.
    let t = (m - 1.0) / (m + 1.0);
    let ln_m = t * polynomial(t * t, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0]);
    power as f32 * LN_2 + ln_m
}

/// The exponential of a number that is not positive.
#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    const TAYLOR: [f32; 7] = [1., 1., 1. / 2., 1. / 6., 1. / 24., 1. / 120., 1. / 720.];
    // Write x as power · ln 2 plus a small rest.
    let rounded = x * LOG2_E + ROUNDER;
    let power = rounded.to_bits().wrapping_sub(ROUNDER.to_bits());
    let rest = x - (rounded - ROUNDER) * LN_2;
    let result = times_power_of_two(polynomial(rest, TAYLOR), power.cast_signed());
    if x < LOWEST_EXPONENT { 0.0 } else { result }
}

/// The sine of an angle from −π/2 to π/2.
#[inline(always)]
pub(super) fn sin(x: f32) -> f32 {
    const TAYLOR: [f32; 6] = [
        1.,
        -1. / 6.,
        1. / 120.,
        -1. / 5040.,
        1. / 362880.,
        -1. / 39916800.,
    ];
    x * polynomial(x * x, TAYLOR)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ten thousand numbers from `low` to `high`.
    fn spread(low: f32, high: f32) -> impl Iterator<Item = f32> {
        (0..=10_000).map(move |step| low + (high - low) * step as f32 / 10_000.0)
    }

    #[test]
    fn the_series_equal_the_standard_library() {
        for x in spread(-80.0, 0.0).map(f32::exp) {
            let expected = f64::from(x).ln();
            let error = (f64::from(ln(x)) - expected).abs();
            assert!(error <= 3e-7 * expected.abs(), "ln {x}");
        }
        for x in spread(-20.0, 0.0) {
            let ratio = f64::from(exp(x)) / f64::from(x).exp();
            assert!((ratio - 1.0).abs() < 2e-6, "exp {x}");
        }
        for x in spread(-1.57, 1.57) {
            let error = (f64::from(sin(x)) - f64::from(x).sin()).abs();
            assert!(error < 3e-7, "sin {x}");
        }
        assert_eq!([ln(1.0), exp(0.0), exp(-1e4)], [0.0, 1.0, 0.0]);
    }
}
