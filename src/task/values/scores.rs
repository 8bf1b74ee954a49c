//! From the scores of one pixel to its label.

use super::IGNORED;

/// The first class with the highest score, unless the scores are all zero or not all finite.
pub(crate) fn best_class(scores: &[f32]) -> u32 {
    let mut best = 0;
    let mut highest = f32::NEG_INFINITY;
    let mut are_finite = true;
    for (class, &score) in (0..).zip(scores) {
        are_finite &= score.is_finite();
        if score > highest {
            best = class;
            highest = score;
        }
    }
    if !are_finite || highest == 0.0 && scores.iter().all(|&score| score == 0.0) {
        return IGNORED;
    }
    best
}
