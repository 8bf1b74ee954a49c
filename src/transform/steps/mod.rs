//! The built-in steps. Each is also an `op` in a manifest.

mod color_jitter;
mod crop;
mod flip;
mod normalize;
mod pad;
mod permute;
mod resize;
mod size;

pub use color_jitter::ColorJitter;
pub use crop::{CenterCrop, Crop, RandomCrop};
pub use flip::RandomFlip;
pub use normalize::Normalize;
pub use pad::Pad;
pub use permute::Permute;
pub use resize::{RandomResize, Resize};
pub use size::Size;

use super::Step;
use crate::error::Result;
use crate::io::keys::Keys;

type FromKeys = fn(&mut Keys) -> Result<Step>;

/// Each step's name in a manifest, and how it is built from its keys.
pub(crate) const BUILT_IN: &[(&str, FromKeys)] = &[
    ("resize", Resize::from_keys),
    ("random_resize", RandomResize::from_keys),
    ("crop", Crop::from_keys),
    ("center_crop", CenterCrop::from_keys),
    ("random_crop", RandomCrop::from_keys),
    ("pad", Pad::from_keys),
    ("random_horizontal_flip", RandomFlip::horizontal_from_keys),
    ("random_vertical_flip", RandomFlip::vertical_from_keys),
    ("color_jitter", ColorJitter::from_keys),
    ("normalize", Normalize::from_keys),
    ("permute", Permute::from_keys),
];
