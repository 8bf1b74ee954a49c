//! The number that marks pixels without data in a GeoTIFF. They become NaN.

use super::directory::{Directory, Tag};
use super::samples::Samples;
use crate::array::{Array, Dtype, Element};
use crate::error::Result;
use crate::io::format::Pixels;

/// GDAL writes the number as text.
const LONGEST_NUMBER: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct NoData {
    number: f64,
    /// The float that holds all stored numbers.
    pub dtype: Dtype,
}

impl NoData {
    /// The number, if it would pass for a measurement. Labels and the whole numbers of colours
    /// have no NaN, and 0 is what a hole is delivered as.
    pub fn of(page: &Directory<'_>, samples: Samples, pixels: Pixels) -> Result<Option<Self>> {
        let are_measurements = !samples.are_unsigned()
            || samples.bits > 8 && samples.bands == 1 && !pixels.are_shades();
        if !are_measurements || pixels.are_labels() {
            return Ok(None);
        }
        let text = page.bytes(Tag::GDAL_NO_DATA, LONGEST_NUMBER)?;
        let text = String::from_utf8_lossy(&text);
        let number = text.trim_matches([' ', '\0']).parse::<f64>().ok();
        let dtype = if samples.dtype.fits_f32() {
            Dtype::F32
        } else {
            Dtype::F64
        };
        let number = number.filter(|number| number.is_finite() && *number != 0.0);
        Ok(number.map(|number| Self { number, dtype }))
    }

    pub fn apply(self, stored: &Array) -> Result<Array> {
        if self.dtype == Dtype::F64 {
            return replaced(stored, self.number, f64::NAN);
        }
        // The text of the lowest f32 is often rounded to a little beyond it.
        let number = self.number.clamp(f32::MIN.into(), f32::MAX.into());
        replaced(stored, number as f32, f32::NAN)
    }
}

fn replaced<T: Element + PartialEq>(stored: &Array, old: T, new: T) -> Result<Array> {
    let mut numbers = stored.to_vec::<T>()?;
    for number in &mut numbers {
        *number = if *number == old { new } else { *number };
    }
    Array::new(numbers, stored.shape())
}
