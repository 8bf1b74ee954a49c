//! The built-in steps. Each is also an `op` in a manifest.

mod affine;
mod blur;
mod color_jitter;
mod crop;
mod erase;
mod flip;
mod gamma;
mod grayscale;
mod noise;
mod normalize;
mod pad;
mod permute;
mod random_crop;
mod random_resize;
mod range;
mod resize;
mod resized_crop;
mod rotate90;
mod rotate_camera;
mod size;
mod warps;

use std::sync::Arc;

pub use affine::RandomAffine;
pub use blur::Blur;
pub use color_jitter::ColorJitter;
pub use crop::{CenterCrop, Crop};
pub use erase::Erase;
pub use flip::RandomFlip;
pub use gamma::Gamma;
pub use grayscale::Grayscale;
pub use noise::Noise;
pub use normalize::Normalize;
pub use pad::Pad;
pub use permute::Permute;
pub use random_crop::RandomCrop;
pub use random_resize::RandomResize;
pub(super) use range::{check_probability, is_uncertain};
pub use resize::Resize;
pub use resized_crop::RandomResizedCrop;
pub use rotate_camera::RotateCamera;
pub use rotate90::RandomRotate90;
use size::HasSize;
pub use size::Size;

use super::{Step, Transform};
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
    ("random_resized_crop", RandomResizedCrop::from_keys),
    ("pad", Pad::from_keys),
    ("random_horizontal_flip", |_| {
        Ok(RandomFlip::horizontal().into())
    }),
    (
        "random_vertical_flip",
        |_| Ok(RandomFlip::vertical().into()),
    ),
    ("random_affine", RandomAffine::from_keys),
    ("random_rotate90", RandomRotate90::from_keys),
    ("rotate_camera", RotateCamera::from_keys),
    ("color_jitter", ColorJitter::from_keys),
    ("gamma", Gamma::from_keys),
    ("grayscale", Grayscale::from_keys),
    ("blur", Blur::from_keys),
    ("noise", Noise::from_keys),
    ("erase", Erase::from_keys),
    ("normalize", |keys| Ok(Normalize::from_keys(keys)?.into())),
    ("permute", |keys| Ok(Permute::from_keys(keys)?.into())),
];

/// The transform of a step with `shape` as its size, if it takes that of the batch.
pub(super) fn in_shape(step: &Step, shape: [usize; 2]) -> Option<Arc<dyn Transform>> {
    fn of<T: HasSize>(step: &Step, shape: [usize; 2]) -> Option<Arc<dyn Transform>> {
        step.built_in::<T>()?.in_shape(shape)
    }
    let all = [
        of::<Resize>,
        of::<Crop>,
        of::<CenterCrop>,
        of::<RandomCrop>,
        of::<RandomResizedCrop>,
        of::<Pad>,
        of::<RotateCamera>,
    ];
    all.iter().find_map(|sized| sized(step, shape))
}

/// The hooks that all colour steps answer alike: they move no pixel, and are only for colour
/// images, which need not have one size.
macro_rules! color_hooks {
    () => {
        fn motion(&self) -> crate::transform::Motion {
            crate::transform::Motion::None
        }

        fn applies_to(&self, task: &dyn crate::task::Representation) -> bool {
            task.geometry().is_color()
        }

        fn needs_equal_sizes(&self) -> bool {
            false
        }
    };
}
use color_hooks;
