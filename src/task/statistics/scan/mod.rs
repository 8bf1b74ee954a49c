//! Measures an array in one pass: the [`Moments`] of each channel, or the count of each class.

mod bytes;
mod extremes;
mod floats;
mod labels;
mod lanes;

pub(crate) use labels::count_labels;

use super::moments::Moments;
use crate::array::Dtype;
use crate::task::values::Values;

/// The moments of each channel's finite values.
pub(crate) fn moments_of_channels(values: &Values) -> Vec<Moments> {
    let channels = values.channels();
    if values.stored().dtype() == Dtype::U8 && values.is_plain() && bytes::can_scan(channels) {
        bytes::scan(values.stored().bytes(), channels)
    } else if values.are_exact_in_f32() {
        floats::scan_narrow(values)
    } else {
        let mut moments = floats::scan::<f64>(values);
        extremes::rescan(values, &mut moments);
        moments
    }
}

#[cfg(test)]
mod tests;
