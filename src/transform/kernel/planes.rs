//! A row of colours with each channel on its own, so that a vector holds many pixels of one.

use std::ops::Range;

use super::SLACK;
use crate::array::Dtype;
use crate::error::Result;
use crate::runtime::memory::Row;
use crate::runtime::simd::vectorized;
use crate::task::values::Values;

/// The red, the green and the blue of a run of pixels.
pub(crate) type Planes<'a> = [&'a mut [f32]; 3];

/// Takes the rows of an image from the top. It may overwrite them.
pub(crate) type EmitPlanes<'a> = &'a mut dyn FnMut(Planes<'_>);

/// Room for one row. Each of its planes ends in [`SLACK`].
pub(super) struct PlanarRow {
    planes: [Row; 3],
    width: usize,
}

impl PlanarRow {
    pub fn new(width: usize) -> Result<Self> {
        let plane = || Row::zeroed(width + SLACK);
        let planes = [plane()?, plane()?, plane()?];
        Ok(Self { planes, width })
    }

    /// All pixels, without the slack.
    pub fn pixels(&mut self) -> Planes<'_> {
        self.planes.each_mut().map(|plane| &mut plane[..self.width])
    }

    /// The pixels from column `first` on, and the slack.
    pub fn room_from(&mut self, first: usize) -> Planes<'_> {
        self.planes.each_mut().map(|plane| &mut plane[first..])
    }

    /// All pixels, and the slack.
    pub fn with_slack(&self) -> [&[f32]; 3] {
        self.planes.each_ref().map(|plane| &plane[..])
    }

    /// Makes padding of all columns but these.
    pub fn pad_around(&mut self, content: Range<usize>) {
        for plane in self.pixels() {
            plane[..content.start].fill(f32::NAN);
            plane[content.end..].fill(f32::NAN);
        }
    }
}

/// Lends planes, so that they can be used again afterwards.
pub(super) fn lend<'a>(planes: &'a mut Planes<'_>) -> Planes<'a> {
    planes.each_mut().map(|plane| &mut **plane)
}

/// Whether the values are three bytes for each pixel, just as they are stored.
pub(super) fn are_color_bytes(values: &Values) -> bool {
    values.channels() == 3 && values.stored().dtype() == Dtype::U8 && values.is_plain()
}

/// Copies pixels into planes.
pub(super) fn split<T: Copy + Into<f32>>(pixels: &[T], [reds, greens, blues]: Planes<'_>) {
    const GROUP: usize = 16;
    let pixels = pixels.as_chunks::<3>().0;
    let len = pixels.len().min(reds.len());
    if len < GROUP {
        return split_any(pixels, [reds, greens, blues]);
    }
    // The last group overlaps the one before it, which spares short rows a loop over single pixels.
    vectorized!(for start in (0..len).step_by(GROUP) {
        let start = start.min(len - GROUP);
        let mut group = [[0.0; GROUP]; 3];
        let [red, green, blue] = &mut group;
        split_any(&pixels[start..][..GROUP], [red, green, blue]);
        reds[start..][..GROUP].copy_from_slice(red);
        greens[start..][..GROUP].copy_from_slice(green);
        blues[start..][..GROUP].copy_from_slice(blue);
    });
}

#[inline(always)]
fn split_any<T: Copy + Into<f32>>(pixels: &[[T; 3]], [reds, greens, blues]: Planes<'_>) {
    let outs = reds.iter_mut().zip(greens).zip(blues);
    for (((red, green), blue), pixel) in outs.zip(pixels) {
        *red = pixel[0].into();
        *green = pixel[1].into();
        *blue = pixel[2].into();
    }
}

/// Writes the weighted sum of two rows of pixels into planes.
pub(super) fn blend_and_split(
    [upper, lower]: [&[u8]; 2],
    weights: [f32; 2],
    [reds, greens, blues]: Planes<'_>,
) {
    vectorized!({
        let outs = reds.iter_mut().zip(greens).zip(blues);
        let uppers = upper.as_chunks::<3>().0;
        let lowers = lower.as_chunks::<3>().0;
        for (((red, green), blue), (upper, lower)) in outs.zip(uppers.iter().zip(lowers)) {
            let blend = |channel: usize| {
                f32::from(upper[channel]) * weights[0] + f32::from(lower[channel]) * weights[1]
            };
            *red = blend(0);
            *green = blend(1);
            *blue = blend(2);
        }
    });
}

/// Copies planes into pixels.
pub(super) fn join([reds, greens, blues]: Planes<'_>, pixels: &mut [f32]) {
    vectorized!({
        let colors = reds.iter().zip(greens.iter()).zip(blues.iter());
        for (pixel, ((&red, &green), &blue)) in pixels.as_chunks_mut().0.iter_mut().zip(colors) {
            *pixel = [red, green, blue];
        }
    });
}
