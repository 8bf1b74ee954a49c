//! Bytes to arrays, in the dtype they were stored in. Nothing here knows of tasks.
//!
//! Each format has a file with two functions: `read` decodes the array, and `probe` tells its
//! dtype and shape without decoding it. Adding a format takes that file and a line in [`FORMATS`].

pub(crate) mod checksummed;
mod header;
mod jpeg;
pub(crate) mod json;
mod middlebury;
mod npy;
mod npz;
mod orientation;
mod pfm;
mod picture;
mod png;
mod probe;
pub(crate) mod tensors;

use std::path::Path;

use bytes::Bytes;
pub(crate) use header::Header;
pub use picture::Pixels;
use probe::Probe;
pub(crate) use probe::{Probed, probe};

use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::io::output;
use crate::limits::Limits;
use crate::wording;

/// Deflate cannot compress better than this, so a file that declares more is damaged.
const BEST_DEFLATE_RATIO: usize = 1032;

/// What a task wants from its files.
#[derive(Clone, Copy)]
pub(crate) struct DecodeOptions<'a> {
    /// The array inside an npz, or a dotted path inside a JSON file.
    pub key: Option<&'a str>,
    /// Whether a picture is turned as its EXIF data says.
    pub exif: bool,
    pub pixels: Pixels,
    pub limits: &'a Limits,
}

type Read = fn(Bytes, &DecodeOptions<'_>) -> Result<Array>;

#[derive(Clone, Copy)]
struct Format {
    /// In lower case.
    extension: &'static str,
    read: Read,
    probe: Probe,
}

const PNG: Format = Format::new("png", png::read, Probe::Whole(png::probe));
const JPEG: Format = Format::new("jpg", jpeg::read, Probe::Whole(jpeg::probe));

const FORMATS: [Format; 9] = [
    Format::new("npz", npz::read, Probe::Parts(npz::probe)),
    Format::new("npy", npy::read, Probe::Parts(npy::probe)),
    PNG,
    JPEG,
    Format::new("jpeg", JPEG.read, JPEG.probe),
    Format::new(
        "flo",
        middlebury::read_flow,
        Probe::Parts(middlebury::probe_flow),
    ),
    Format::new(
        "dpt",
        middlebury::read_depth,
        Probe::Parts(middlebury::probe_depth),
    ),
    Format::new("pfm", pfm::read, Probe::Parts(pfm::probe)),
    Format::new("json", json::read, Probe::Impossible),
];

impl Format {
    const fn new(extension: &'static str, read: Read, probe: Probe) -> Self {
        Self {
            extension,
            read,
            probe,
        }
    }

    /// The format that a path's extension names.
    fn of(path: &str) -> Option<Self> {
        let (_, extension) = path.rsplit_once('.')?;
        FORMATS
            .into_iter()
            .find(|format| format.extension.eq_ignore_ascii_case(extension))
    }

    fn is_picture(self) -> bool {
        matches!(self.extension, "png" | "jpg" | "jpeg")
    }

    /// The format that a file with this extension and these contents really has. Scraped photos
    /// are often saved under the other picture format's name, and every viewer opens them.
    fn corrected_by(self, bytes: &[u8]) -> Self {
        if !self.is_picture() {
            return self;
        }
        match image::guess_format(bytes) {
            Ok(image::ImageFormat::Png) => PNG,
            Ok(image::ImageFormat::Jpeg) => JPEG,
            _ => self,
        }
    }
}

/// A path's stem and its extension in lower case, if that is one of a known format.
pub(crate) fn split(path: &str) -> Option<(&str, &'static str)> {
    let (stem, _) = path.rsplit_once('.')?;
    Some((stem, Format::of(path)?.extension))
}

pub(crate) fn is_picture(path: &str) -> bool {
    Format::of(path).is_some_and(Format::is_picture)
}

/// The known extensions, for messages.
pub(crate) fn extensions() -> String {
    wording::list(FORMATS.map(|format| format.extension))
}

/// The array in the file called `path`, whose contents are `bytes`.
pub(crate) fn read(path: &str, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
    let Some(format) = Format::of(path) else {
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
    let format = format.corrected_by(&bytes);
    (format.read)(bytes, options)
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
    let contents = contents.map_err(|error| error.in_file(path.display()))?;
    output::write(path, &contents)
}

impl Array {
    /// Writes an npy or npz file, by the extension, as `numpy.save` and `numpy.savez` do.
    /// The file appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        save(path.as_ref(), self, None, false)
    }

    /// As [`save`](Self::save), with an npz deflated as by `numpy.savez_compressed`.
    pub fn save_compressed(&self, path: impl AsRef<Path>) -> Result<()> {
        save(path.as_ref(), self, None, true)
    }
}
