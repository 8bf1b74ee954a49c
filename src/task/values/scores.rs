//! From the scores of one pixel to its label.

use super::IGNORED;

/// The first class with the highest score, unless the scores are all zero or not all finite.
pub(crate) fn best_class(scores: &[f32]) -> u32 {
    let are_finite = scores.iter().all(|score| score.is_finite());
    if !are_finite || scores.iter().all(|&score| score == 0.0) {
        return IGNORED;
    }
    let mut best = 0;
    for (class, &score) in scores.iter().enumerate() {
        if score > scores[best] {
            best = class;
        }
    }
    best as u32
}
