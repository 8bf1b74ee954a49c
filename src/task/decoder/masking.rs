//! Taking the data out of some pixels of an image, as a mask or the key `valid_from` says.

use candle_core::Tensor;

use super::Decoder;
use crate::array::Array;
use crate::error::{Error, Result};
use crate::runtime::memory::zeroed;
use crate::task::values::{IGNORED, Values};
use crate::wording;

impl Decoder<'_> {
    /// An image's values, with no data where `mask` is 0.
    pub fn masked(&self, values: Values, mask: Option<&Tensor>) -> Result<Values> {
        let Some(mask) = mask.filter(|_| self.is_image()) else {
            return Ok(values);
        };
        let size = values.size()?;
        if mask.dims() != size {
            return Err(Error::shape(format!(
                "the mask has the shape {}, not {}",
                wording::shape(mask.dims()),
                wording::shape(&size)
            )));
        }
        self.blank(&values, &Array::from_tensor(mask)?.to_vec()?)
    }

    /// An image's values, with no data where those of the task in its `valid_from` are 0, NaN or
    /// ignored. If the sample lacks that task, there is no data anywhere.
    pub fn valid_where(&self, values: &Values, other: Option<&Values>) -> Result<Values> {
        let size = values.image_size()?;
        let mask = match other {
            Some(other) if other.image_size()? != size => {
                let name = self.storage.valid_from.as_deref().unwrap_or_default();
                let theirs = other.image_size()?;
                let cause = format!("it is {size}, but its \"valid_from\" {name:?} is {theirs}");
                return Err(Error::shape(cause).with_help("name a task of the same size"));
            }
            Some(other) => as_mask(other)?,
            None => zeroed(size.pixels())?,
        };
        let blanked = self.blank(values, &mask)?;
        if !self.representation.geometry().is_color() {
            return Ok(blanked);
        }
        // The colours are floats now, whose dtype no longer tells where white is.
        Ok(blanked.with_colors(values.known_colors()))
    }

    /// `mask` has an entry for each pixel, which is 0 where there is to be no data.
    pub(in crate::task) fn blank(&self, values: &Values, mask: &[f32]) -> Result<Values> {
        let shape = values.shape();
        let masked = if values.are_labels() {
            Values::new(blanked(values.to_labels()?, mask, IGNORED), shape)
        } else if values.are_exact_in_f32() {
            Values::new(blanked(values.to_f32()?, mask, f32::NAN), shape)
        } else {
            Values::new(blanked(values.to_f64()?, mask, f64::NAN), shape)
        };
        self.conform(masked?)
    }
}

/// An entry for each pixel of one channel or of labels, which is 0 where that is 0 or has no data.
pub(crate) fn as_mask(values: &Values) -> Result<Vec<f32>> {
    if !values.are_numbers() {
        let entry = |label: u32| f32::from(label != 0 && label != IGNORED);
        return Ok(values.to_labels()?.into_iter().map(entry).collect());
    }
    let entry = |number: f32| if number.is_nan() { 0.0 } else { number };
    Ok(values.to_f32()?.into_iter().map(entry).collect())
}

/// `elements` with `no_data` in every pixel whose entry in `mask` is 0.
fn blanked<T: Copy>(mut elements: Vec<T>, mask: &[f32], no_data: T) -> Vec<T> {
    let channels = elements.len() / mask.len();
    for (pixel, &valid) in elements.chunks_exact_mut(channels).zip(mask) {
        if valid == 0.0 {
            pixel.fill(no_data);
        }
    }
    elements
}
