//! What PNG and JPEG share once they are decoded: orientation, and what their pixels stand for.

use super::orientation::Orientation;
use super::{DecodeOptions, Header};
use crate::array::{Array, Dtype};
use crate::error::{Error, ErrorKind, Result};

/// What the pixels of a PNG or JPEG stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pixels {
    /// Colours: a palette is looked up, greys of under 8 bits are stretched to 0–255, and a grey's
    /// alpha is dropped.
    Colors,
    /// Numbers as they are stored: palette indices, unstretched greys, or colour channels.
    Stored,
    /// One number per pixel, as stored. A colour image is read only if all of it is grey.
    Indices,
    /// As `Indices`, except that an image of 8-bit colours keeps them.
    IndicesOrColors,
    /// As `Colors`, except that a grey keeps its alpha. It is what `select` chooses from.
    Channels,
}

/// A picture as its decoder delivers it.
pub(super) struct Picture {
    pub dtype: Dtype,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    pub orientation: Orientation,
}

impl Picture {
    /// The orientation in a picture's EXIF data, unless `options` say to leave that alone.
    pub fn orientation(exif: Option<&[u8]>, options: &DecodeOptions<'_>) -> Orientation {
        match exif {
            Some(exif) if options.exif => Orientation::from_exif(exif),
            _ => Orientation::UPRIGHT,
        }
    }

    /// The header of the array that the decoder fills.
    pub fn decoded(&self) -> Header {
        Header {
            dtype: self.dtype,
            shape: vec![self.height, self.width, self.channels],
        }
    }

    /// The header of the array that [`finish`](Self::finish) gives.
    pub fn finished(&self, pixels: Pixels) -> Header {
        let mut shape = vec![self.height, self.width];
        if self.orientation.swaps_axes {
            shape.reverse();
        }
        if self.keeps_channels(pixels) {
            shape.push(self.channels);
        }
        Header {
            dtype: self.dtype,
            shape,
        }
    }

    /// Turns the decoded array upright, and drops the channels that `pixels` has no use for.
    pub fn finish(&self, decoded: Array, pixels: Pixels) -> Result<Array> {
        let array = self.orientation.turn_upright(decoded)?;
        if self.keeps_channels(pixels) {
            return Ok(array);
        }
        let height = array.shape()[0];
        let width = array.shape()[1];
        if self.channels == 1 {
            return array.reshape([height, width]);
        }
        if self.has_colors() && !self.is_all_grey(&array) {
            let cause = "this is a colour image, not one of class indices";
            let help = "if its colours stand for classes, give the task \"colors\": \
                        one [r, g, b] per class";
            return Err(Error::new(ErrorKind::Label, cause).with_help(help));
        }
        let pixel_stride = self.channels as isize;
        let row_stride = width as isize * pixel_stride;
        array.strided(0, &[(height, row_stride), (width, pixel_stride)])
    }

    /// One or two channels are grey, or grey and alpha.
    fn has_colors(&self) -> bool {
        self.channels >= 3
    }

    /// Whether the result has an axis of channels. If not, it is the first channel alone.
    fn keeps_channels(&self, pixels: Pixels) -> bool {
        match pixels {
            Pixels::Stored | Pixels::Channels => self.channels > 1,
            Pixels::Colors => self.has_colors(),
            Pixels::IndicesOrColors => self.has_colors() && self.dtype == Dtype::U8,
            Pixels::Indices => false,
        }
    }

    fn is_all_grey(&self, array: &Array) -> bool {
        let size = self.dtype.size();
        array
            .bytes()
            .chunks_exact(self.channels * size)
            .all(|pixel| {
                let red_and_green = &pixel[..2 * size];
                let green_and_blue = &pixel[size..3 * size];
                red_and_green == green_and_blue
            })
    }
}
