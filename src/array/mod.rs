//! Arrays on the host in any NumPy dtype, and the only code that casts them or turns them into
//! tensors.

mod cast;
mod dtype;
mod element;
mod half_float;
mod host;
mod part;
mod strided;
mod tensor;

pub use cast::Overflow;
pub(crate) use cast::{blend_into, cast_into, narrow};
pub use dtype::Dtype;
pub use element::Element;
#[cfg(target_arch = "x86_64")]
pub(crate) use half_float::widen_eight_halves;
pub use host::Array;
pub(crate) use part::{Area, Part, Place};
