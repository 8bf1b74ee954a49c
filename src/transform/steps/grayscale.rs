//! The step `grayscale`.

use crate::error::Result;
use crate::io::keys::Keys;
use crate::transform::kernel::PixelOp;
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

    super::color_hooks!();

    fn is_random(&self) -> bool {
        false
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        let colors = canvas.color_range()?;
        canvas.apply(PixelOp::Grayscale(colors));
        Ok(())
    }
}
