//! Arrays on the host in any NumPy dtype, and the only code that casts them or turns them into
//! tensors.

mod cast;
mod dtype;
mod fold;
mod host;
mod shrink;

pub use cast::Overflow;
#[cfg(target_arch = "x86_64")]
pub(crate) use cast::widen_eight_halves;
pub(crate) use cast::{blend_into, cast_into, narrow};
pub use dtype::{Dtype, Element};
pub(crate) use fold::fold_axis;
pub use host::Array;
pub(crate) use host::{Area, ImagePart, PartPosition, PartRequest};
pub(crate) use shrink::Boxes;
#[cfg(target_arch = "x86_64")]
pub(crate) use shrink::Shrinker;
