//! The key `threshold`: two classes from the brightness of a mask.

use super::channels::Channels;
use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::task::values::rounded;
use crate::wording;

const WHITE: f64 = 255.0;

/// The lowest stored value that is label 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Threshold(pub f64);

impl Threshold {
    pub fn validate(self) -> Result<()> {
        if self.0.is_finite() {
            return Ok(());
        }
        Err(Error::config(format!("\"threshold\" cannot be {}", self.0))
            .with_help("give a finite number, such as 128"))
    }

    /// The label 0 or 1 for each pixel of a stored image. NaN stays, so that it is ignored.
    pub fn apply(self, stored: &Array, limits: &Limits) -> Result<Array> {
        if !matches!(*stored.shape(), [_, _] | [_, _, 1 | 3 | 4]) {
            let shape = wording::shape(stored.shape());
            let cause = format!("\"threshold\" needs greys or colours, but the shape is {shape}");
            let help = "choose one channel with \"select\"; if the channels are stored first, add \
                        \"layout\": \"chw\"";
            return Err(Error::shape(cause).with_help(help));
        }
        let is_image = true;
        let channels = Channels::of(stored, is_image);
        let shape = channels.shape_with(1);
        // A stored 0.7 reaches a threshold of 0.7, although it is a little less as f32.
        let lowest = rounded(self.0, stored.dtype())?;
        let label = |pixel: &[f64]| u8::from(brightness(pixel) >= lowest);
        if !stored.dtype().is_float() {
            return Array::new(channels.reduce(limits, label)?, shape);
        }
        let label_or_nan = |pixel: &[f64]| {
            if brightness(pixel).is_nan() {
                f32::NAN
            } else {
                f32::from(label(pixel))
            }
        };
        Array::new(channels.reduce(limits, label_or_nan)?, shape)
    }

    /// Stored values that give these labels, with NaN for any but 0 and 1.
    pub fn invert(self, labels: &Array) -> Result<Array> {
        let fits_bytes = self.0 > 0.0 && self.0 <= WHITE;
        let [dark, bright] = if fits_bytes {
            [0.0, WHITE]
        } else {
            [self.0 - self.0.abs().max(1.0), self.0]
        };
        let stored_of = |label: f64| match label {
            0.0 => dark,
            1.0 => bright,
            _ => f64::NAN,
        };
        let stored: Vec<f64> = labels.to_vec()?.into_iter().map(stored_of).collect();
        let are_bytes = fits_bytes && !stored.iter().any(|number| number.is_nan());
        let dtype = if are_bytes { Dtype::U8 } else { Dtype::F64 };
        Array::new(stored, labels.shape())?.cast(dtype, Overflow::Wrap)
    }
}

/// A grey, or the mean of red, green and blue. Alpha does not count.
fn brightness(pixel: &[f64]) -> f64 {
    match *pixel {
        [red, green, blue, ..] => (red + green + blue) / 3.0,
        _ => pixel[0],
    }
}
