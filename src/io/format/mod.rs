//! Bytes to arrays, in the dtype they were stored in. Nothing here knows of tasks.
//!
//! Each format has a file that implements [`Format`]. Adding a format takes that file and a line
//! in `registry.rs`. `reading.rs` is the way in.

#[cfg(feature = "pictures")]
mod bmp;
mod cam;
pub(crate) mod checksummed;
#[cfg(feature = "exr")]
mod exr;
#[cfg(feature = "pictures")]
mod gif;
#[cfg(feature = "hdf5")]
mod hdf5;
mod interface;
mod jpeg;
pub(crate) mod json;
#[cfg(feature = "matlab")]
mod matlab;
mod middlebury;
mod npy;
mod npz;
mod pfm;
mod picture;
mod plain_array;
mod png;
#[cfg(feature = "pictures")]
mod pnm;
mod reading;
mod redwood;
mod registry;
mod stack;
pub(crate) mod tensors;
pub(crate) mod text;
#[cfg(feature = "tiff")]
mod tiff;
#[cfg(feature = "pictures")]
mod webp;
mod writing;

pub(crate) use interface::DecodeOptions;
pub use interface::{Format, Header, Pixels};
pub(crate) use jpeg::RowStarts;
pub(crate) use middlebury::write_flow as write_flo;
pub(crate) use pfm::write as write_pfm;
pub(crate) use picture::{Orientation, Palette, PictureFacts};
pub(crate) use plain_array::PlainArray;
pub(crate) use png::write as write_png;
pub(crate) use reading::{
    Probed, has_row_starts, header_in, keys, probe, read, read_part, refuse_lfs_pointer,
};
pub(crate) use registry::{BUILT_IN_FORMATS, Formats, Precedence, name_for};
pub(crate) use stack::Stack;
pub(crate) use writing::{save, write};
