//! The step `grayscale`.

use super::color::{change_from_black, color_hooks};
use crate::error::Result;
use crate::io::keys::Keys;
use crate::runtime::simd::vectorized;
use crate::task::values::color::luma;
use crate::transform::{Canvas, Random, Step, Transform};

/// Sets all three channels of a colour image to its brightness, 0.299 R + 0.587 G + 0.114 B.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Grayscale;

impl Grayscale {
    /// The step, which has no settings.
    pub fn new() -> Self {
        Self
    }

    pub(super) fn from_keys(_: &mut Keys) -> Result<Step> {
        Ok(Self.into())
    }
}

impl Transform for Grayscale {
    fn name(&self) -> &str {
        "grayscale"
    }

    color_hooks!();

    fn is_random(&self) -> bool {
        false
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        let colors = canvas.color_range()?;
        canvas.map_true_pixels(move |pixels| {
            change_from_black(colors, pixels, |pixels, _| to_grey(pixels));
        });
        Ok(())
    }
}

fn to_grey(pixels: &mut [f32]) {
    vectorized!(for pixel in pixels.as_chunks_mut().0 {
        *pixel = [luma(*pixel); 3];
    });
}
