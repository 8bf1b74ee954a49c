//! Decoding a file with the format that its name and contents call for.

use bytes::Bytes;

use super::formats::Found;
use super::{DecodeOptions, Formats, own};
use crate::array::{Area, Array, Part};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::threads;

/// The array in the file called `path`, whose contents are `bytes`.
pub(crate) fn read(
    formats: &Formats,
    path: &str,
    bytes: Bytes,
    options: &DecodeOptions<'_>,
) -> Result<Array> {
    let Some((format, _)) = formats.find(path) else {
        let help = format!("use one of {}", formats.extensions());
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
    formats: &Formats,
    path: &str,
    bytes: Bytes,
    area: &Area,
    options: &DecodeOptions<'_>,
) -> Result<Part> {
    if let Some((Found::BuiltIn(format), _)) = formats.find(path)
        && let Ok(codec) = format
            .corrected_by(&bytes)
            .and_then(|format| format.codec())
        && let Some(part) = blaming_the_file(|| (codec.read_part)(&bytes, area, options))?
    {
        return Ok(part);
    }
    read(formats, path, bytes, options).map(Part::whole)
}

/// What a task's `key` can name in the file called `path`. A damaged file has none.
pub(crate) fn keys(
    formats: &Formats,
    path: &str,
    bytes: Bytes,
    options: &DecodeOptions<'_>,
) -> Vec<String> {
    let Some((Found::BuiltIn(format), _)) = formats.find(path) else {
        return Vec::new();
    };
    blaming_the_file(|| (format.codec()?.keys)(bytes, options)).unwrap_or_default()
}

/// Runs a decoder. Some of the crates behind them panic on damage that they did not foresee.
pub(super) fn blaming_the_file<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    threads::catching(decode).unwrap_or_else(|message| {
        let cause = format!("the file is damaged in a way that stopped its decoder ({message})");
        Err(Error::corrupt(cause))
    })
}
