//! What a task's units mean for a pose: `scale` is the unit of its translation.

use super::values::{Units, Values};
use crate::error::{Error, Result};
use crate::geometry::Pose;

/// Inverting a pose twice in f64 moves its numbers by less than this share of the largest.
const ARITHMETIC_ERROR: f32 = 1e-12;

/// Refuses the settings that would spoil a rotation.
pub(super) fn validate(units: &Units) -> Result<()> {
    let has_range = units.valid_range.is_some() || units.clip.is_some();
    if has_range || !units.offset.is_empty() {
        let cause = "a pose has no \"offset\", \"valid_range\" or \"clip\"";
        return Err(Error::config(cause).with_help("remove the key, or use the kind \"vector\""));
    }
    if units.scale.len() > 1 {
        return Err(Error::config("a pose has only one \"scale\"")
            .with_help("give one number, which multiplies the translation"));
    }
    Ok(())
}

/// What one stored unit of the translation is worth.
pub(super) fn scale(units: &Units) -> f64 {
    units.scale.first().copied().unwrap_or(1.0)
}

/// A `(4, 4)` pose with its translation times `factor`.
pub(super) fn scaled(pose: &Values, factor: f64) -> Result<Values> {
    let pose = Pose::from_matrix(&pose.to_f64()?).with_translation_scaled(factor);
    Values::new(pose.to_matrix(), [4, 4])
}

/// How far a saved pose may be from the one that is read back.
pub(super) fn tolerance(matrix: &[f32]) -> f32 {
    let largest = matrix.iter().map(|entry| entry.abs()).fold(0.0, f32::max);
    ARITHMETIC_ERROR * largest
}
