//! Bytes to arrays, in the dtype they were stored in. Nothing here knows of tasks.

pub(crate) mod checksummed;
mod jpeg;
pub(crate) mod json;
mod middlebury;
mod npy;
mod npz;
mod orientation;
mod pfm;
mod picture;
mod png;
pub(crate) mod tensors;

use std::path::Path;

use bytes::Bytes;
pub use picture::Pixels;

use crate::array::{Array, Dtype};
use crate::error::{Error, ErrorKind, Result};
use crate::io::output;
use crate::limits::Limits;
use crate::wording;

type Reader = fn(Bytes, &Options<'_>) -> Result<Array>;

const FORMATS: [(&str, Reader); 9] = [
    ("npz", npz::read),
    ("npy", npy::read),
    ("png", png::read),
    ("jpg", jpeg::read),
    ("jpeg", jpeg::read),
    ("flo", middlebury::read_flow),
    ("dpt", middlebury::read_depth),
    ("pfm", pfm::read),
    ("json", json::read),
];

/// Deflate cannot do better, so a larger declared size is a lie.
const BEST_DEFLATE_RATIO: usize = 1032;

#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    /// The array inside an npz, or a dotted path inside a JSON file.
    pub key: Option<&'a str>,
    pub exif: bool,
    pub pixels: Pixels,
    pub limits: &'a Limits,
}

fn reader_for(path: &str) -> Option<(&str, &'static str, Reader)> {
    let (stem, extension) = path.rsplit_once('.')?;
    FORMATS
        .iter()
        .find(|format| format.0.eq_ignore_ascii_case(extension))
        .map(|&(extension, read)| (stem, extension, read))
}

/// A path's stem and its extension in lower case, if that is one of a known format.
pub(crate) fn split(path: &str) -> Option<(&str, &'static str)> {
    reader_for(path).map(|(stem, extension, _)| (stem, extension))
}

pub(crate) fn is_picture(path: &str) -> bool {
    matches!(split(path), Some((_, "png" | "jpg" | "jpeg")))
}

pub(crate) fn extensions() -> String {
    wording::list(FORMATS.iter().map(|format| format.0))
}

/// The array in the file called `path`, whose contents are `bytes`.
pub(crate) fn read(path: &str, bytes: Bytes, options: &Options<'_>) -> Result<Array> {
    let Some((_, extension, read)) = reader_for(path) else {
        return Err(
            Error::new(ErrorKind::Unsupported, "the extension is unknown")
                .with_help(format!("use one of {}", extensions())),
        );
    };
    if bytes.is_empty() {
        return Err(Error::corrupt("the file is empty"));
    }
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(Error::corrupt("this is a Git LFS pointer, not the data")
            .with_help("run `git lfs pull`"));
    }
    // Scraped photos are often saved under the other format's name, and every viewer opens them.
    match (extension, image::guess_format(&bytes)) {
        ("jpg" | "jpeg", Ok(image::ImageFormat::Png)) => png::read(bytes, options),
        ("png", Ok(image::ImageFormat::Jpeg)) => jpeg::read(bytes, options),
        _ => read(bytes, options),
    }
}

/// Writes an npy file, or an npz file with the array under `key`.
pub(crate) fn save(path: &Path, array: &Array, key: Option<&str>, deflate: bool) -> Result<()> {
    let contents = match split(&path.to_string_lossy()) {
        Some((_, "npy")) => npy::write(array),
        Some((_, "npz")) => npz::write(array, key, deflate),
        _ => Err(
            Error::new(ErrorKind::Unsupported, "only npy and npz can be written")
                .with_help("end the name in .npy or .npz"),
        ),
    };
    output::write(
        path,
        &contents.map_err(|error| error.in_file(path.display()))?,
    )
}

impl Array {
    /// Writes an npy or npz file, by the extension, whole or not at all, as `numpy.save` and `numpy.savez` do.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save(path.as_ref(), self, None, false)
    }

    /// As [`save`](Self::save), with an npz deflated as by `numpy.savez_compressed`.
    pub fn save_compressed(&self, path: impl AsRef<Path>) -> Result<()> {
        save(path.as_ref(), self, None, true)
    }
}

/// The array that a header has declared, if the bytes after it are exactly that.
fn payload(dtype: Dtype, shape: Vec<usize>, bytes: Bytes, limits: &Limits) -> Result<Array> {
    let declared = limits.array_size(&shape, dtype.size())?;
    if declared != bytes.len() {
        let (shape, found) = (wording::shape(&shape), bytes.len());
        return Err(Error::corrupt(format!(
            "the header declares {dtype} {shape}, which is {declared} bytes, but {found} follow it"
        )));
    }
    Array::from_bytes(dtype, shape, bytes)
}
