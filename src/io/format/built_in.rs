//! The formats that need no registering.

use image::ImageFormat;

use super::codec::Codec;
use super::{cam, jpeg, json, middlebury, npy, npz, pfm, png, text};
use crate::error::{Error, ErrorKind, Result};

/// When the files of a format count for a task whose `files` leave the extension open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precedence {
    /// Always. These are the commonest formats of datasets.
    Primary,
    /// If the task has no file of a primary format, beside which these are mostly previews.
    Fallback,
    /// As `Fallback`, and only for tasks that are a few numbers. Most text files are no data.
    Text,
}

/// A codec, or the name of the Cargo feature that this build lacks for it.
type MaybeCodec = std::result::Result<Codec, &'static str>;

/// The codec of a module that is compiled only with a Cargo feature. Its extensions are known
/// without it, so that a dataset has the same ids in every build.
macro_rules! optional {
    ($module:ident, $feature:literal) => {{
        #[cfg(feature = $feature)]
        let codec = Ok(super::$module::CODEC);
        #[cfg(not(feature = $feature))]
        let codec = Err($feature);
        codec
    }};
}

#[rustfmt::skip]
const BUILT_IN: &[BuiltIn] = {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, Pnm, Tiff, WebP};
    use Precedence::{Fallback, Text, Primary};
    &[
        arrays(&["npz"], Primary, Ok(npz::CODEC)),
        arrays(&["npy"], Primary, Ok(npy::CODEC)),
        picture(Png, &["png"], Primary, Ok(png::CODEC)),
        picture(Jpeg, &["jpg", "jpeg"], Primary, Ok(jpeg::CODEC)),
        arrays(&["flo"], Primary, Ok(middlebury::FLOW)),
        arrays(&["dpt"], Primary, Ok(middlebury::DEPTH)),
        arrays(&["pfm"], Primary, Ok(pfm::CODEC)),
        arrays(&["json"], Primary, Ok(json::CODEC)),
        picture(WebP, &["webp"], Fallback, optional!(webp, "pictures")),
        picture(Bmp, &["bmp"], Fallback, optional!(bmp, "pictures")),
        picture(Gif, &["gif"], Fallback, optional!(gif, "pictures")),
        picture(Pnm, &["pbm", "pgm", "ppm", "pnm"], Fallback, optional!(pnm, "pictures")),
        picture(Tiff, &["tif", "tiff"], Fallback, optional!(tiff, "tiff")),
        arrays(&["exr"], Fallback, optional!(exr, "exr")),
        arrays(&["h5", "hdf5", "flo5", "dsp5"], Fallback, optional!(hdf5, "hdf5")),
        arrays(&["mat"], Fallback, optional!(matlab, "matlab")),
        arrays(&["txt", "csv"], Text, Ok(text::CODEC)),
        arrays(&["cam"], Text, Ok(cam::CODEC)),
    ]
};

pub(super) struct BuiltIn {
    /// In lower case.
    pub extensions: &'static [&'static str],
    pub precedence: Precedence,
    /// How a picture's first bytes identify it.
    signature: Option<ImageFormat>,
    codec: MaybeCodec,
}

const fn arrays(
    extensions: &'static [&'static str],
    precedence: Precedence,
    codec: MaybeCodec,
) -> BuiltIn {
    BuiltIn {
        extensions,
        precedence,
        signature: None,
        codec,
    }
}

const fn picture(
    signature: ImageFormat,
    extensions: &'static [&'static str],
    precedence: Precedence,
    codec: MaybeCodec,
) -> BuiltIn {
    BuiltIn {
        signature: Some(signature),
        ..arrays(extensions, precedence, codec)
    }
}

impl BuiltIn {
    pub fn all() -> &'static [Self] {
        BUILT_IN
    }

    pub fn with_signature(signature: ImageFormat) -> Option<&'static Self> {
        let has_it = |format: &&Self| format.signature == Some(signature);
        BUILT_IN.iter().find(has_it)
    }

    pub fn is_picture(&self) -> bool {
        self.signature.is_some()
    }

    pub fn codec(&self) -> Result<Codec> {
        self.codec.map_err(|feature| {
            let cause = format!("this build cannot read .{} files", self.extensions[0]);
            Error::new(ErrorKind::Unsupported, cause)
                .with_help(format!("turn on the Cargo feature \"{feature}\""))
        })
    }

    /// The format that a file with this extension and these contents really has. Scraped photos
    /// are often saved under another picture format's name, and every viewer opens them.
    pub fn corrected_by(&'static self, bytes: &[u8]) -> Result<&'static Self> {
        if !self.is_picture() {
            return Ok(self);
        }
        let Ok(signature) = image::guess_format(bytes) else {
            // The photos of many phones are in this container, which `image` does not know.
            let is_heif = bytes.get(4..8) == Some(b"ftyp");
            return if is_heif {
                Err(other_picture("HEIF"))
            } else {
                Ok(self)
            };
        };
        let format = Self::with_signature(signature);
        format.ok_or_else(|| other_picture(&format!("{signature:?}").to_uppercase()))
    }
}

fn other_picture(name: &str) -> Error {
    let cause = format!("despite its name, this is a picture in the format {name}");
    Error::new(ErrorKind::Unsupported, cause).with_help("convert it to PNG")
}
