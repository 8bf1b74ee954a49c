//! The step `resize`.

use super::{HasSize, Size, size};
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::transform::{Canvas, Interpolation, Motion, Random, Step, Transform};

/// Resizes to `[height, width]`, or so that the shorter edge has a given length and the longer is
/// rounded down.
///
/// ```
/// use candle_multitask::transform::Resize;
///
/// let for_patches = Resize::new(518).longest(true).multiple_of(14).antialias(true);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Resize {
    size: Size,
    longest: bool,
    cover: bool,
    at_least: Option<Size>,
    multiple_of: Option<usize>,
    interpolation: Interpolation,
    antialias: bool,
    draft: bool,
}

impl Resize {
    /// A linear resize.
    pub fn new(size: impl Into<Size>) -> Self {
        Self {
            size: size.into(),
            longest: false,
            cover: false,
            at_least: None,
            multiple_of: None,
            interpolation: Interpolation::Linear,
            antialias: false,
            draft: false,
        }
    }

    /// Whether a size of one number is the longer edge. The shorter is then rounded down.
    pub fn longest(self, longest: bool) -> Self {
        Self { longest, ..self }
    }

    /// Whether the image keeps its proportions, and becomes the smallest that covers the size.
    pub fn cover(self, cover: bool) -> Self {
        Self { cover, ..self }
    }

    /// For a size of one number, raises the zoom wherever the result would be lower or narrower
    /// than this.
    pub fn at_least(self, size: impl Into<Size>) -> Self {
        let at_least = Some(size.into());
        Self { at_least, ..self }
    }

    /// Rounds both sides to the nearest multiple of this, and to at least one.
    pub fn multiple_of(self, multiple: usize) -> Self {
        Self {
            multiple_of: Some(multiple),
            ..self
        }
    }

    /// How pixels blend. Labels always take the nearest.
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self {
            interpolation,
            ..self
        }
    }

    /// Whether a linear or cubic resize is Pillow's, which blends more pixels the more it shrinks.
    pub fn antialias(self, antialias: bool) -> Self {
        Self { antialias, ..self }
    }

    /// Whether a JPEG of colours is first shrunk by 2, 4 or 8 while it is decoded, as far as it
    /// stays at least as large as the result. That is faster, and changes values slightly.
    pub fn draft(self, draft: bool) -> Self {
        Self { draft, ..self }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        let step = Self {
            size: Size::required(keys)?,
            longest: keys.optional("longest")?.unwrap_or(false),
            cover: keys.optional("cover")?.unwrap_or(false),
            at_least: keys.optional("at_least")?,
            multiple_of: keys.optional("multiple_of")?,
            interpolation: keys.optional("interpolation")?.unwrap_or_default(),
            antialias: keys.optional("antialias")?.unwrap_or(false),
            draft: keys.optional("draft")?.unwrap_or(false),
        };
        Ok(step.into())
    }

    pub(in crate::transform) fn filter(&self) -> Result<Interpolation> {
        with_antialias(self.interpolation, self.antialias)
    }

    pub(in crate::transform) fn new_size(&self, [height, width]: [usize; 2]) -> [usize; 2] {
        if self.cover {
            let [rows, columns] = self.size.sides();
            let zoom = (rows as f64 / height as f64).max(columns as f64 / width as f64);
            return [height, width].map(|side| (side as f64 * zoom).round() as usize);
        }
        let Some(new_edge) = self.size.single() else {
            return self.size.sides().map(|side| self.rounded(side, 1));
        };
        let old_edge = if self.longest {
            height.max(width)
        } else {
            height.min(width)
        };
        // The zoom stays a fraction, so that the side which decides it comes out exactly.
        let (mut new, mut old) = (new_edge, old_edge);
        let least = self.at_least.map_or([0, 0], Size::sides);
        for (least, side) in least.into_iter().zip([height, width]) {
            if least.saturating_mul(old) > new.saturating_mul(side) {
                (new, old) = (least, side);
            }
        }
        [height, width].map(|side| self.rounded(side.saturating_mul(new), old))
    }

    /// The side that is `numerator / denominator` long before it is rounded.
    fn rounded(&self, numerator: usize, denominator: usize) -> usize {
        let Some(multiple) = self.multiple_of else {
            return (numerator / denominator).max(1);
        };
        let count = (numerator as f64 / (denominator as f64 * multiple as f64)).round();
        (count as usize).max(1).saturating_mul(multiple)
    }
}

impl HasSize for Resize {
    fn size_mut(&mut self) -> Option<&mut Size> {
        Some(&mut self.size)
    }
}

impl Transform for Resize {
    fn name(&self) -> &str {
        "resize"
    }

    fn motion(&self) -> Motion {
        Motion::AlongRows
    }

    fn is_random(&self) -> bool {
        false
    }

    fn can_pad(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<()> {
        self.size.validate()?;
        size::check_multiple(self.multiple_of)?;
        if self.longest && self.size.single().is_none() {
            return Err(Error::config("\"longest\" needs a \"size\" of one number")
                .with_help("give the length of the longer edge, or remove \"longest\""));
        }
        if self.cover && (self.longest || self.at_least.is_some() || self.multiple_of.is_some()) {
            let cause = "\"cover\" goes with none of \"longest\", \"at_least\" and \"multiple_of\"";
            return Err(Error::config(cause).with_help("crop to the size in the next step"));
        }
        if let Some(least) = self.at_least {
            least.validate_as("at_least")?;
            if self.size.single().is_none() || self.multiple_of.is_some() {
                let cause = "\"at_least\" needs a \"size\" of one number, and no \"multiple_of\"";
                return Err(Error::config(cause).with_help("remove \"at_least\", or the other key"));
            }
        }
        self.filter()?;
        Ok(())
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        let grid = if self.cover { canvas.grid() } else { 1 };
        let size = self
            .new_size(canvas.size())
            .map(|it| it.div_ceil(grid).saturating_mul(grid));
        canvas.resize_or_draft(size, self.filter()?, self.draft)
    }

    fn needs_equal_sizes(&self) -> bool {
        self.cover || self.size.single().is_some()
    }
}

/// The interpolation that the keys `interpolation` and `antialias` stand for together.
pub(super) fn with_antialias(
    interpolation: Interpolation,
    antialias: bool,
) -> Result<Interpolation> {
    use Interpolation::{AntialiasedCubic, AntialiasedLinear, Cubic, Linear};
    match interpolation {
        _ if !antialias => Ok(interpolation),
        Linear | AntialiasedLinear => Ok(AntialiasedLinear),
        Cubic | AntialiasedCubic => Ok(AntialiasedCubic),
        _ => Err(
            Error::config("\"antialias\" does not go with this \"interpolation\"")
                .with_help("give \"linear\" or \"cubic\", or remove \"antialias\""),
        ),
    }
}
