use super::Size;
use crate::error::Result;
use crate::transform::{Canvas, Random, Transform};

/// Grows to at least a size, on the right and at the bottom. Padding has no data: it is masked, and ignored in labels.
#[derive(Clone, Debug)]
pub struct Pad {
    size: Size,
}

impl Pad {
    /// Padding up to this size.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: size.into() }
    }
}

impl Transform for Pad {
    super::sized!("pad");

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        canvas.pad(self.size.sides())
    }
}
