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
mod npy;
mod npz;
mod orientation;
mod own;
mod pfm;
mod picture;
mod plain_array;
mod png;
#[cfg(feature = "pictures")]
mod pnm;
mod probe;
mod saving;
pub(crate) mod tensors;
pub(crate) mod text;
#[cfg(feature = "tiff")]
mod tiff;
#[cfg(feature = "pictures")]
mod webp;

pub(crate) use built_in::Standing;
use bytes::Bytes;
use formats::Found;
pub(crate) use formats::{BUILT_IN_FORMATS, Formats};
pub use header::Header;
pub(crate) use middlebury::write_flow as write_flo;
pub use own::Format;
pub(crate) use pfm::write as write_pfm;
pub use picture::Pixels;
pub(crate) use picture::{Palette, PictureFacts};
pub(crate) use plain_array::PlainArray;
pub(crate) use png::writing::write as write_png;
pub(crate) use probe::{Probed, probe};
pub(crate) use saving::{save, write};

use crate::array::{Area, Array, Part};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Limits;
use crate::runtime::threads;

/// What a task wants from its files.
#[derive(Clone, Copy)]
pub(crate) struct DecodeOptions<'a> {
    /// Which array to read from a file that holds several.
    pub key: Option<&'a str>,
    /// Whether a picture is turned as its EXIF data says.
    pub exif: bool,
    pub pixels: Pixels,
    pub limits: &'a Limits,
    pub formats: &'a Formats,
}

impl<'a> DecodeOptions<'a> {
    /// For a file's only array as it is stored, in a built-in format.
    pub fn plain(limits: &'a Limits) -> Self {
        Self {
            key: None,
            exif: true,
            pixels: Pixels::Stored,
            limits,
            formats: &BUILT_IN_FORMATS,
        }
    }
}

/// The array in the file called `path`, whose contents are `bytes`.
pub(crate) fn read(path: &str, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
    let Some((format, _)) = options.formats.find(path) else {
        let help = format!("use one of {}", options.formats.extensions());
        return Err(Error::new(ErrorKind::Unsupported, "the extension is unknown").with_help(help));
    };
    if bytes.is_empty() {
        return Err(Error::corrupt("the file is empty"));
    }
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(Error::corrupt("this is a Git LFS pointer, not the data")
            .with_help("run `git lfs pull`"));
    }
    match format {
        Found::Own(format) => own::read(format, &bytes, options),
        Found::BuiltIn(format) => {
            let codec = format.corrected_by(&bytes)?.codec()?;
            blaming_the_file(|| (codec.read)(bytes, options))
        }
    }
}

/// As [`read`], but perhaps with no more of an image than `area`.
pub(crate) fn read_part(
    path: &str,
    bytes: Bytes,
    area: &Area,
    options: &DecodeOptions<'_>,
) -> Result<Part> {
    if let Some((Found::BuiltIn(format), _)) = options.formats.find(path)
        && let Ok(codec) = format
            .corrected_by(&bytes)
            .and_then(|format| format.codec())
        && let Some(part) = blaming_the_file(|| (codec.read_part)(&bytes, area, options))?
    {
        return Ok(part);
    }
    read(path, bytes, options).map(Part::whole)
}

/// What a task's `key` can name in the file called `path`. A damaged file has none.
pub(crate) fn keys(path: &str, bytes: Bytes, options: &DecodeOptions<'_>) -> Vec<String> {
    let Some((Found::BuiltIn(format), _)) = options.formats.find(path) else {
        return Vec::new();
    };
    blaming_the_file(|| (format.codec()?.keys)(bytes, options)).unwrap_or_default()
}

/// Runs a decoder. Some of the crates behind them panic on damage that they did not foresee.
fn blaming_the_file<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    threads::catching(decode).unwrap_or_else(|message| {
        let cause = format!("the file is damaged in a way that stopped its decoder ({message})");
        Err(Error::corrupt(cause))
    })
}
