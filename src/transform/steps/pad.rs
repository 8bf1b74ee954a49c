//! The step `pad`.

use super::{HasSize, Size, size};
use crate::error::Result;
use crate::io::keys::Keys;
use crate::transform::{Canvas, Motion, Random, Step, Transform};

/// Grows to at least a size, on the right and at the bottom. Padding has no data: it is masked, and
/// ignored in labels.
#[derive(Clone, Debug)]
pub struct Pad {
    size: Size,
    multiple_of: Option<usize>,
}

impl Pad {
    /// Padding up to this size.
    pub fn new(size: impl Into<Size>) -> Self {
        Self {
            size: size.into(),
            multiple_of: None,
        }
    }

    /// Padding of each side up to the next multiple of this.
    pub fn to_multiple_of(multiple: usize) -> Self {
        Self::new(1).multiple_of(multiple)
    }

    /// Pads on from the size, until each side is a multiple of this.
    #[must_use]
    pub fn multiple_of(self, multiple: usize) -> Self {
        Self {
            multiple_of: Some(multiple),
            ..self
        }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        let Some(multiple) = keys.optional("multiple_of")? else {
            return Ok(Self::new(Size::required(keys)?).into());
        };
        let step = match Size::optional(keys)? {
            Some(size) => Self::new(size).multiple_of(multiple),
            None => Self::to_multiple_of(multiple),
        };
        Ok(step.into())
    }

    fn rounded_up(&self, side: usize) -> usize {
        let multiple = self.multiple_of.unwrap_or(1);
        side.div_ceil(multiple).saturating_mul(multiple)
    }
}

impl HasSize for Pad {
    fn size_mut(&mut self) -> Option<&mut Size> {
        Some(&mut self.size)
    }
}

impl Transform for Pad {
    fn name(&self) -> &str {
        "pad"
    }

    fn motion(&self) -> Motion {
        Motion::AlongRows
    }

    fn is_random(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<()> {
        self.size.validate()?;
        size::check_multiple(self.multiple_of)
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        let [height, width] = canvas.size();
        let [least_height, least_width] = self.size.sides();
        let size = [height.max(least_height), width.max(least_width)];
        canvas.pad(size.map(|side| self.rounded_up(side)))
    }
}
