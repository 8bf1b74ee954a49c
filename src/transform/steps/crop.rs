use super::Size;
use crate::error::Result;
use crate::io::keys::Keys;
use crate::transform::{Canvas, Random, Step, Transform};

/// Keeps a given part, cut short at the image's edge. An image no larger than the part is left as it is.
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
        Ok(Self::new(keys.required("pos")?, Size::from_keys(keys)?).into())
    }
}

impl Transform for Crop {
    super::sized!("crop");

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        let ([height, width], [x, y], size) = (canvas.size(), self.position, self.size.sides());
        if height <= size[0] && width <= size[1] {
            return Ok(());
        }
        let cut_short = |side: usize, room: usize| if room == 0 { side } else { side.min(room) };
        canvas.crop(
            [x, y],
            [
                cut_short(size[0], height.saturating_sub(y)),
                cut_short(size[1], width.saturating_sub(x)),
            ],
        )
    }
}

/// How far a crop of `size` can move along x and y.
fn slack(canvas: &Canvas<'_>, size: Size) -> [usize; 2] {
    [1, 0].map(|axis| canvas.size()[axis].saturating_sub(size.sides()[axis]))
}

/// Keeps the middle, with an odd pixel left over on the right and at the bottom. Too small an image is an error.
#[derive(Clone, Debug)]
pub struct CenterCrop {
    size: Size,
}

impl CenterCrop {
    /// A crop of this size.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: size.into() }
    }
}

impl Transform for CenterCrop {
    super::sized!("center_crop");

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        canvas.crop(
            slack(canvas, self.size).map(|slack| slack / 2),
            self.size.sides(),
        )
    }
}

/// Keeps a random part. Every offset is equally likely, and too small an image is an error.
#[derive(Clone, Debug)]
pub struct RandomCrop {
    size: Size,
}

impl RandomCrop {
    /// A crop of this size.
    pub fn new(size: impl Into<Size>) -> Self {
        Self { size: size.into() }
    }
}

impl Transform for RandomCrop {
    super::sized!("random_crop");

    fn apply(&self, canvas: &mut Canvas<'_>, random: &mut Random) -> Result<()> {
        canvas.crop(
            slack(canvas, self.size).map(|slack| random.below(slack + 1)),
            self.size.sides(),
        )
    }
}
