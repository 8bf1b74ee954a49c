//! What a file's header tells without decoding: its array's dtype and shape, and how a picture is
//! stored.

use bytes::Bytes;

use super::built_in::BuiltIn;
use super::codec::Probe;
use super::contents::Contents;
use super::formats::Found;
use super::reading::blaming_the_file;
use super::{DecodeOptions, Formats, Header, PictureFacts, own};
use crate::array::Area;
use crate::error::{ErrorKind, Result};
use crate::io::source::{File, FileVersion, Source};

/// Reading a file of this size costs less than opening it a second time.
const SMALL_FILE_BYTES: u64 = 64 << 10;

/// What [`probe`] has learnt of a file.
#[derive(Default)]
pub(crate) struct Probed {
    /// The dtype and shape that [`read`](super::read) gives. It is `None` if only decoding can
    /// tell, or if the file is damaged, unsupported or over the limits: reading it then says why.
    /// Damage among the elements is not seen here, so `read` may still fail.
    pub header: Option<Header>,
    /// The whole file, if it had to be fetched.
    pub bytes: Option<Bytes>,
    /// The version of a large local file, from just before its header was read.
    pub version: Option<FileVersion>,
}

/// Looks at a file's header. It is an error only if the file cannot be fetched.
///
/// A large local file is not read whole where its format allows that. The caller can then read it
/// just before using it, so that it is still in the processor's cache.
pub(crate) fn probe(
    formats: &Formats,
    source: &dyn Source,
    file: File<'_>,
    options: &DecodeOptions<'_>,
) -> Result<Probed> {
    let Some((format, _)) = formats.find(file.path) else {
        return Ok(Probed::default());
    };
    match probe_as(format, source, file, options) {
        Err(error) if error.kind() == ErrorKind::Limit => Ok(Probed::default()),
        result => result,
    }
}

fn probe_as(
    format: Found<'_>,
    source: &dyn Source,
    file: File<'_>,
    options: &DecodeOptions<'_>,
) -> Result<Probed> {
    let bound = options.limits.array();
    let bytes = if let Found::BuiltIn(format) = format
        && let Ok(codec) = format.codec()
        && let Probe::Parts(probe_parts) = codec.probe
        && !format.is_picture()
        && let Some(open) = source.open_local(file, bound)?
    {
        if open.len() > SMALL_FILE_BYTES {
            let contents = Contents::on_disk(&open);
            let version = open.version();
            return Ok(Probed {
                header: unless_it_panics(|| probe_parts(&contents, options)),
                bytes: None,
                version,
            });
        }
        let whole = open.read_whole(bound);
        whole.map_err(|error| error.in_file(source.locate(file.path)))?
    } else {
        source.read(file, bound)?
    };
    Ok(Probed {
        header: probe_bytes(format, &bytes, options),
        bytes: Some(bytes),
        version: None,
    })
}

fn probe_bytes(format: Found<'_>, bytes: &[u8], options: &DecodeOptions<'_>) -> Option<Header> {
    let format = match format {
        Found::Own(format) => return own::probe(format, bytes, options).ok(),
        Found::BuiltIn(format) => format.corrected_by(bytes).ok()?,
    };
    match format.codec().ok()?.probe {
        Probe::Parts(probe_parts) => {
            let contents = Contents::in_memory(&bytes);
            unless_it_panics(|| probe_parts(&contents, options))
        }
        Probe::Whole(probe_whole) => unless_it_panics(|| probe_whole(bytes, options)),
        Probe::Impossible => None,
    }
}

/// All of the image in the file called `path`, if its header tells how large that is.
pub(crate) fn whole_area(
    formats: &Formats,
    path: &str,
    bytes: &[u8],
    options: &DecodeOptions<'_>,
) -> Option<Area> {
    let (format, _) = formats.find(path)?;
    let header = probe_bytes(format, bytes, options)?;
    let &[height, width] = header.shape.first_chunk()?;
    Some(Area::whole(height, width))
}

impl PictureFacts {
    /// The facts of a file, without decoding its pixels. `None` if it is no picture that can be
    /// read.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let format = BuiltIn::with_signature(image::guess_format(bytes).ok()?)?;
        let codec = format.codec().ok()?;
        unless_it_panics(|| (codec.facts)(bytes))
    }
}

fn unless_it_panics<T>(probe: impl FnOnce() -> Option<T>) -> Option<T> {
    blaming_the_file(|| Ok(probe())).ok()?
}

#[cfg(test)]
mod tests;
