//! The `[low, high]` ranges that steps draw from.

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::transform::Random;

/// The range of an angle or a shift that changes nothing.
pub(super) const STILL: [f64; 2] = [0.0, 0.0];

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "give a number, or [low, high]")]
enum Amount {
    EitherWay(f64),
    Range([f64; 2]),
}

/// Reads the range of an angle or a shift, for which one number d means `[-d, d]`.
pub(super) fn read_either_way(keys: &mut Keys, key: &'static str) -> Result<[f64; 2]> {
    Ok(match keys.optional(key)? {
        None => STILL,
        Some(Amount::EitherWay(amount)) => [-amount, amount],
        Some(Amount::Range(range)) => range,
    })
}

/// Refuses a range that is reversed, is not finite, or has an end that is not allowed.
pub(super) fn check(
    key: &str,
    range: [f64; 2],
    is_allowed: impl Fn(f64) -> bool,
    help: &str,
) -> Result<()> {
    let [low, high] = range;
    if low <= high && (high - low).is_finite() && is_allowed(low) && is_allowed(high) {
        return Ok(());
    }
    let help = if low > high {
        "give [low, high], with the lower number first"
    } else {
        help
    };
    Err(Error::config(format!("{key:?} cannot be {range:?}")).with_help(help))
}

/// Refuses a range of factors that are not all above 0.
pub(super) fn check_factors(key: &str, range: [f64; 2]) -> Result<()> {
    let help = "give [low, high], both above 0";
    check(key, range, |factor| factor > 0.0, help)
}

/// Refuses a range of angles that is reversed or not finite.
pub(super) fn check_angles(key: &str, range: [f64; 2]) -> Result<()> {
    check(key, range, f64::is_finite, "give finite angles in degrees")
}

/// Refuses a `prob` that is no probability.
pub(in crate::transform) fn check_probability(probability: f64) -> Result<()> {
    if (0.0..=1.0).contains(&probability) {
        return Ok(());
    }
    let cause = format!("\"prob\" cannot be {probability}");
    Err(Error::config(cause).with_help("give a probability from 0 to 1"))
}

/// Whether something with this probability happens in some samples and not in others.
pub(in crate::transform) fn is_uncertain(probability: f64) -> bool {
    0.0 < probability && probability < 1.0
}

/// Whether any of the ranges holds more than one number.
pub(super) fn any_is_wide(ranges: impl IntoIterator<Item = [f64; 2]>) -> bool {
    ranges.into_iter().any(|[low, high]| low != high)
}

/// A number of the range, drawn evenly.
pub(super) fn draw(random: &mut Random, [low, high]: [f64; 2]) -> f64 {
    random.uniform(low, high)
}

/// A number of a positive range whose logarithm is drawn evenly, so that halving is as likely as
/// doubling.
pub(super) fn draw_by_logarithm(random: &mut Random, [low, high]: [f64; 2]) -> f64 {
    // Rounding must not take the result out of the range.
    random.uniform(low.ln(), high.ln()).exp().clamp(low, high)
}

/// A whole number of the range, which includes both ends.
pub(super) fn draw_whole(random: &mut Random, [low, high]: [usize; 2]) -> usize {
    low + random.below((high - low).saturating_add(1))
}
