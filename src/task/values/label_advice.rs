//! What to tell the owner of labels that are no classes.
//!
//! One label cannot show that: 255 is the object in a black and white mask, and unlabelled among
//! indices. So the advice goes by the whole picture.

use std::collections::BTreeSet;

use crate::array::{Array, Dtype};
use crate::error::Error;

/// A value is nearly black or white within this share of the whole range.
const NEAR: f64 = 1.0 / 8.0;
/// The share of pixels that are nearly black or white in a mask with blended edges.
const LEAST_SHARE_AT_ENDS: f64 = 0.75;

/// `error` with better advice, if the whole of the `(H, W)` labels suggests any.
///
/// `ignored` are the labels that the task ignores, and `renumbers` is whether it has a map or an
/// offset.
pub(super) fn for_indices(
    error: Error,
    stored: &Array,
    classes: usize,
    ignored: &[i64],
    renumbers: bool,
) -> Error {
    let Ok(values) = stored.to_vec::<f64>() else {
        return error;
    };
    let white = white_of(&values, stored.dtype());
    let is_pure_mask = values.iter().all(|&value| value == 0.0 || value == white);
    if is_blended_mask(&values, white, classes) || is_pure_mask && classes <= 2 {
        return error.with_help(threshold_advice(white, classes));
    }
    if is_pure_mask {
        let threshold = threshold_for(white);
        return error.with_help(format!(
            "if this is a black and white mask, give the task \"classes\": 2 and \"threshold\": \
             {threshold}; only if {white} marks unlabelled pixels, list it in \"ignore\""
        ));
    }
    if renumbers {
        return error;
    }
    match spread_levels(&values, ignored, classes) {
        Some(levels) => error.with_help(format!(
            "the file has the labels {levels:?}; if they stand for classes, give the class of \
             each in \"map\", together with those of the other files"
        )),
        None => error,
    }
}

/// `error` with better advice, if the colours of `stored` are a mask with blended edges.
pub(super) fn for_colors(error: Error, stored: &Array, channels: usize, classes: usize) -> Error {
    let brightness = |pixel: &[u8]| pixel[..3].iter().copied().map(f64::from).sum::<f64>() / 3.0;
    let pixels = stored.bytes().chunks_exact(channels);
    let values: Vec<f64> = pixels.map(brightness).collect();
    let white = u8::MAX.into();
    if classes == 2 && is_blended_mask(&values, white, classes) {
        return error.with_help(threshold_advice(white, classes));
    }
    error
}

/// The lowest usual white that the values fit.
fn white_of(values: &[f64], dtype: Dtype) -> f64 {
    let highest = values.iter().copied().fold(0.0, f64::max);
    if highest <= 1.0 && dtype.is_float() {
        1.0
    } else if highest <= u8::MAX.into() {
        u8::MAX.into()
    } else {
        u16::MAX.into()
    }
}

/// Whether most values are near black or white, and some lie on the way to white, where low
/// indices with a mark for unlabelled pixels have none.
fn is_blended_mask(values: &[f64], white: f64, classes: usize) -> bool {
    /// Fewer than this may be classes, or further marks.
    const LEAST_BLENDS: usize = 3;
    let is_near_an_end = |value: &&f64| value.min(white - **value).abs() <= NEAR * white;
    let at_ends = values.iter().filter(is_near_an_end).count();
    let is_blend = |value: &&f64| **value > white / 2.0 && **value < white;
    let blends = values.iter().filter(is_blend).map(|value| value.to_bits());
    let least_blends = if classes <= 2 { 1 } else { LEAST_BLENDS };
    at_ends as f64 >= LEAST_SHARE_AT_ENDS * values.len() as f64
        && blends.collect::<BTreeSet<_>>().len() >= least_blends
}

fn threshold_for(white: f64) -> f64 {
    if white > 1.0 {
        (white / 2.0).ceil()
    } else {
        white / 2.0
    }
}

fn threshold_advice(white: f64, classes: usize) -> String {
    let threshold = threshold_for(white);
    let two_classes = if classes == 2 {
        ""
    } else {
        "\"classes\": 2 and "
    };
    format!(
        "this is a black and white mask: give the task {two_classes}\"threshold\": {threshold}, \
         which makes its bright pixels class 1"
    )
}

/// The labels in use, if there are no more of them than classes and several are no class.
fn spread_levels(values: &[f64], ignored: &[i64], classes: usize) -> Option<Vec<i64>> {
    /// A longer list would not be read.
    const MOST_LEVELS: usize = 16;
    if values.iter().any(|value| value.fract() != 0.0) {
        return None;
    }
    let mut levels: BTreeSet<i64> = values.iter().map(|&value| value as i64).collect();
    levels.retain(|level| !ignored.contains(level));
    let is_stray = |level: &&i64| !(0..classes as i64).contains(level);
    let strays = levels.iter().filter(is_stray).count();
    (strays >= 2 && levels.len() <= classes.min(MOST_LEVELS)).then(|| Vec::from_iter(levels))
}
