//! Bytes to arrays, in the dtype they were stored in. Nothing here knows of tasks.
//!
//! Each format has a file that defines its [`Codec`](codec::Codec). Adding a format takes that file
//! and a line in `built_in.rs`.

#[cfg(feature = "pictures")]
mod bmp;
mod built_in;
mod cam;
mod capacity;
pub(crate) mod checksummed;
mod codec;
mod contents;
mod expansion;
#[cfg(feature = "exr")]
mod exr;
mod formats;
#[cfg(feature = "pictures")]
mod gif;
#[cfg(feature = "hdf5")]
mod hdf5;
mod header;
mod jpeg;
pub(crate) mod json;
#[cfg(feature = "matlab")]
mod matlab;
mod middlebury;
mod misnamed;
mod npy;
mod npz;
mod options;
mod orientation;
mod own;
mod pfm;
mod picture;
mod plain_array;
mod png;
#[cfg(feature = "pictures")]
mod pnm;
mod probe;
mod reading;
mod saving;
pub(crate) mod tensors;
pub(crate) mod text;
#[cfg(feature = "tiff")]
mod tiff;
#[cfg(feature = "pictures")]
mod webp;

pub(crate) use built_in::Precedence;
pub(crate) use formats::{BUILT_IN_FORMATS, Formats};
pub use header::Header;
pub(crate) use middlebury::write_flow as write_flo;
pub(crate) use options::DecodeOptions;
pub use options::Pixels;
pub(crate) use orientation::Orientation;
pub use own::Format;
pub(crate) use pfm::write as write_pfm;
pub(crate) use picture::{Palette, PictureFacts};
pub(crate) use plain_array::PlainArray;
pub(crate) use png::writing::write as write_png;
pub(crate) use probe::{Probed, probe, whole_area};
pub(crate) use reading::{has_unchecked_parts, keys, read, read_part};
pub(crate) use saving::{save, write};
