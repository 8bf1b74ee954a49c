//! The steps `crop` and `center_crop`.

use super::{HasSize, Size};
use crate::error::Result;
use crate::geometry::Point;
use crate::io::keys::Keys;
use crate::transform::{Canvas, Motion, Random, Step, Transform};

/// Keeps a given part, cut short at the image's edge. An image no larger than the part is left as
/// it is.
#[derive(Clone, Debug)]
pub struct Crop {
    position: [usize; 2],
    size: Size,
}

impl Crop {
    /// The part of `size` whose top left corner is at `[x, y]`.
    pub fn new(position: [usize; 2], size: impl Into<Size>) -> Self {
        Self {
            position,
            size: size.into(),
        }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        Ok(Self::new(keys.required("pos")?, Size::required(keys)?).into())
    }
}

impl HasSize for Crop {
    fn size_mut(&mut self) -> Option<&mut Size> {
        Some(&mut self.size)
    }
}

impl Transform for Crop {
    fn name(&self) -> &str {
        "crop"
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
        self.size.validate()
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        let [height, width] = canvas.size();
        let [kept_height, kept_width] = self.size.sides();
        if height <= kept_height && width <= kept_width {
            return Ok(());
        }
        let [x, y] = self.position;
        let size = [
            cut_short(y, kept_height, height),
            cut_short(x, kept_width, width),
        ];
        canvas.crop(self.position, size)
    }
}

/// How much of `length` is left before the image's edge. A part that starts beyond the edge keeps
/// its length, so that the error shows what was asked for.
fn cut_short(start: usize, length: usize, edge: usize) -> usize {
    if start < edge {
        length.min(edge - start)
    } else {
        length
    }
}

/// The top left corner of a crop of `size` that lies as far right and down as it can.
pub(super) fn last_corner([height, width]: [usize; 2], size: Size) -> Point {
    let [kept_height, kept_width] = size.sides();
    Point {
        x: width.saturating_sub(kept_width),
        y: height.saturating_sub(kept_height),
    }
}

/// Keeps the middle, with an odd pixel left over on the right and at the bottom. Too small an image
/// is an error.
#[derive(Clone, Debug)]
pub struct CenterCrop {
    size: Size,
}

impl CenterCrop {
    /// A crop of this size.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: size.into() }
    }

    pub(super) fn from_keys(keys: &mut Keys) -> Result<Step> {
        Ok(Self::new(Size::required(keys)?).into())
    }
}

impl HasSize for CenterCrop {
    fn size_mut(&mut self) -> Option<&mut Size> {
        Some(&mut self.size)
    }
}

impl Transform for CenterCrop {
    fn name(&self) -> &str {
        "center_crop"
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
        self.size.validate()
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        let last = last_corner(canvas.size(), self.size);
        let corner = [last.x, last.y].map(|it| it / 2 / canvas.grid() * canvas.grid());
        canvas.crop(corner, self.size.sides())
    }
}
