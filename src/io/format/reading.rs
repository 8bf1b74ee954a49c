//! Decoding a file with the format that its name and contents call for.

use bytes::Bytes;

use super::codec::Codec;
use super::formats::Found;
use super::misnamed::misnamed;
use super::{DecodeOptions, Formats, Precedence, own};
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
    let is_text = formats.precedence(path) == Some(Precedence::Text);
    if bytes.is_empty() && !(options.allows_empty && is_text) {
        return Err(Error::corrupt("the file is empty"));
    }
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(Error::corrupt("this is a Git LFS pointer, not the data")
            .with_help("run `git lfs pull`"));
    }
    match format {
        Found::Own(format) => own::read(format, &bytes, options),
        Found::BuiltIn(format) => {
            let format = format.corrected_by(&bytes)?;
            let codec = format.codec()?;
            blaming_the_file(|| (codec.read)(bytes.clone(), options)).map_err(|error| {
                let is_corrupt = error.kind() == ErrorKind::Corrupt;
                let other = misnamed(&bytes, format.extensions).filter(|_| is_corrupt);
                other.unwrap_or(error)
            })
        }
    }
}

/// As [`read`], but perhaps with no more of an image than `area`. See [`has_unchecked_parts`].
pub(crate) fn read_part(
    formats: &Formats,
    path: &str,
    bytes: Bytes,
    area: &Area,
    options: &DecodeOptions<'_>,
) -> Result<Part> {
    // Reading the whole file gives the error, so that a crop is refused in the same words.
    if let Some(codec) = built_in_codec(formats, path, &bytes)
        && let Ok(Some(part)) = blaming_the_file(|| (codec.read_part)(&bytes, area, options))
    {
        return Ok(part);
    }
    read(formats, path, bytes, options).map(Part::whole)
}

/// Whether [`read_part`] may give wrong pixels from a damaged file that [`read`] refuses. It does
/// not once it has given a part with a place for the whole area of the same bytes.
pub(crate) fn has_unchecked_parts(formats: &Formats, path: &str, bytes: &[u8]) -> bool {
    built_in_codec(formats, path, bytes).is_some_and(|codec| codec.has_unchecked_parts)
}

fn built_in_codec(formats: &Formats, path: &str, bytes: &[u8]) -> Option<Codec> {
    let (Found::BuiltIn(format), _) = formats.find(path)? else {
        return None;
    };
    format.corrected_by(bytes).ok()?.codec().ok()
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
