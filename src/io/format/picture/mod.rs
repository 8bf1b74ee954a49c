//! What picture formats share once they are decoded: orientation, and what their pixels stand for.

mod facts;
// PNG and JPEG, which every build has, need only a part of it.
#[cfg_attr(not(feature = "pictures"), allow(dead_code))]
mod indexed;
mod palette;
mod refusal;

pub(crate) use facts::PictureFacts;
pub(super) use indexed::unpack;
#[cfg(feature = "tiff")]
pub(super) use indexed::unpack_row;
#[cfg(any(feature = "pictures", feature = "tiff"))]
pub(super) use indexed::{IndexedPicture, Shades};
pub(crate) use palette::Palette;
#[cfg(feature = "pictures")]
pub(super) use refusal::{animation, refused_by};
pub(super) use refusal::{damaged, unsupported};

use super::orientation::Orientation;
use super::{DecodeOptions, Header, Pixels};
use crate::array::{Array, Dtype};
use crate::error::{Error, ErrorKind, Result};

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
        Orientation::from_exif(exif.filter(|_| options.exif))
    }

    /// The header of the array that the decoder fills.
    pub fn decoded_header(&self) -> Header {
        Header {
            dtype: self.dtype,
            shape: vec![self.height, self.width, self.channels],
        }
    }

    /// The header of the array that [`finish`](Self::finish) gives.
    pub fn result_header(&self, pixels: Pixels) -> Header {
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
            return Err(self.not_grey(pixels));
        }
        let pixel_stride = self.channels as isize;
        let row_stride = width as isize * pixel_stride;
        array.strided(0, &[(height, row_stride), (width, pixel_stride)])
    }

    /// Whether [`finish`](Self::finish) gives the same for a rectangle alone as within the whole.
    /// Turning moves the rectangle, and colours count as grey only if they are grey everywhere.
    pub fn can_finish_a_part(&self, pixels: Pixels) -> bool {
        self.orientation == Orientation::UPRIGHT && !self.must_be_grey(pixels)
    }

    /// Whether it has colours that `pixels` accepts only if all of them are grey.
    pub fn must_be_grey(&self, pixels: Pixels) -> bool {
        self.has_colors() && !self.keeps_channels(pixels)
    }

    fn not_grey(&self, pixels: Pixels) -> Error {
        const USE_CHANNELS: &str = "keep one channel with \"select\", such as [0], or give a \
                                    weight for each with \"combine\"";
        if pixels == Pixels::Gray {
            let cause = "this is a colour image, but the task has one channel";
            return Error::shape(cause).with_help(USE_CHANNELS);
        }
        if self.dtype != Dtype::U8 {
            let dtype = self.dtype;
            let cause = format!(
                "this is a colour image of {dtype}, and only colours of 8 bits stand for classes"
            );
            return Error::new(ErrorKind::Label, cause).with_help(USE_CHANNELS);
        }
        let cause = "this is a colour image, not one of class indices";
        let help = "if its colours stand for classes, give the task \"colors\": one [r, g, b] \
                    per class; if one channel holds them, \"select\" it; if it is a mask of two \
                    classes, add \"threshold\"";
        Error::new(ErrorKind::Label, cause).with_help(help)
    }

    /// One or two channels are grey, or grey and alpha.
    fn has_colors(&self) -> bool {
        self.channels >= 3
    }

    /// Whether the result has an axis of channels. If not, it is the first channel alone.
    fn keeps_channels(&self, pixels: Pixels) -> bool {
        match pixels {
            Pixels::Stored | Pixels::Channels => self.channels > 1,
            Pixels::Colors | Pixels::Mask => self.has_colors(),
            Pixels::IndicesOrColors => self.has_colors() && self.dtype == Dtype::U8,
            Pixels::Indices | Pixels::Gray => false,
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
