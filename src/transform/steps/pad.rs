//! The step `pad`.

use super::Size;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::transform::{Canvas, Random, Step, Transform};

/// Grows to at least a size, on the right and at the bottom. Padding has no data: it is masked, and
/// ignored in labels.
#[derive(Clone, Debug)]
pub struct Pad {
    size: Size,
}

impl Pad {
    /// Padding up to this size.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: size.into() }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        Ok(Self::new(keys.required::<Size>("size")?).into())
    }
}

impl Transform for Pad {
    fn name(&self) -> &str {
        "pad"
    }

    fn validate(&self) -> Result<()> {
        self.size.validate()
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        canvas.pad(self.size.sides())
    }
}
