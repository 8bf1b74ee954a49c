//! The built-in steps. Each is also an `op` in a manifest.

mod color_jitter;
mod crop;
mod flip;
mod normalize;
mod pad;
mod permute;
mod resize;

pub use color_jitter::ColorJitter;
pub use crop::{CenterCrop, Crop, RandomCrop};
pub use flip::RandomFlip;
pub use normalize::Normalize;
pub use pad::Pad;
pub use permute::Permute;
pub use resize::{RandomResize, Resize};

use super::Step;
use crate::error::{Error, Result};
use crate::io::keys::Keys;

type FromKeys = fn(&mut Keys) -> Result<Step>;

/// Each step's name in a manifest, and how it is built from its keys.
pub(crate) const BUILT_IN: &[(&str, FromKeys)] = &[
    ("resize", Resize::from_keys),
    ("random_resize", RandomResize::from_keys),
    ("crop", Crop::from_keys),
    ("center_crop", |keys| {
        Ok(CenterCrop::new(Size::from_keys(keys)?).into())
    }),
    ("random_crop", |keys| {
        Ok(RandomCrop::new(Size::from_keys(keys)?).into())
    }),
    ("pad", |keys| Ok(Pad::new(Size::from_keys(keys)?).into())),
    ("random_horizontal_flip", |keys| {
        RandomFlip::horizontal().with_keys(keys)
    }),
    ("random_vertical_flip", |keys| {
        RandomFlip::vertical().with_keys(keys)
    }),
    ("color_jitter", ColorJitter::from_keys),
    ("normalize", Normalize::from_keys),
    ("permute", Permute::from_keys),
];

/// `[height, width]`, or one number: the side of a square, or for a resize the shorter edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(Sides);

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(untagged, expecting = "give a whole number, or [height, width]")]
enum Sides {
    One(usize),
    Both([usize; 2]),
}

impl From<usize> for Size {
    fn from(side: usize) -> Self {
        Self(Sides::One(side))
    }
}

impl From<[usize; 2]> for Size {
    fn from(sides: [usize; 2]) -> Self {
        Self(Sides::Both(sides))
    }
}

impl Size {
    fn from_keys(keys: &mut Keys) -> Result<Self> {
        keys.required("size").map(Self)
    }

    fn sides(self) -> [usize; 2] {
        match self.0 {
            Sides::One(side) => [side; 2],
            Sides::Both(sides) => sides,
        }
    }

    fn validate(self) -> Result<()> {
        if self.sides().contains(&0) {
            Err(Error::config("\"size\" cannot be 0").with_help("give at least one pixel"))
        } else {
            Ok(())
        }
    }
}

/// The hooks of a step that has a name and a `size`.
macro_rules! sized {
    ($name:literal) => {
        fn name(&self) -> &str {
            $name
        }

        fn validate(&self) -> Result<()> {
            self.size.validate()
        }
    };
}
use sized;
