//! The formats that need no registering.

use bytes::Bytes;
use image::ImageFormat;

use super::probe::Probe;
use super::{DecodeOptions, Standing, jpeg, json, middlebury, npy, npz, pfm, png};
use super::{cam, text};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};

type Read = fn(Bytes, &DecodeOptions<'_>) -> Result<Array>;

/// A format's two functions.
#[derive(Clone, Copy)]
pub(super) struct Codec {
    pub read: Read,
    pub probe: Probe,
}

/// A codec, or the name of the Cargo feature that this build lacks for it.
type MaybeCodec = std::result::Result<Codec, &'static str>;

const fn codec(read: Read, probe: Probe) -> MaybeCodec {
    Ok(Codec { read, probe })
}

/// A codec that is compiled only with a Cargo feature. Its extensions are known without it, so
/// that a dataset has the same ids in every build.
#[allow(unused_macros)]
macro_rules! optional {
    ($feature:literal, $read:expr, $probe:expr) => {{
        #[cfg(feature = $feature)]
        let codec = codec($read, $probe);
        #[cfg(not(feature = $feature))]
        let codec = Err($feature);
        codec
    }};
}

#[rustfmt::skip]
const BUILT_IN: &[BuiltIn] = {
    use Probe::{Impossible, Parts, Whole};
    use Standing::{Added, Numbers, Released};
    &[
        arrays(&["npz"], Released, codec(npz::read, Parts(npz::probe))),
        arrays(&["npy"], Released, codec(npy::read, Parts(npy::probe))),
        picture(ImageFormat::Png, &["png"], Released, codec(png::read, Whole(png::probe))),
        picture(ImageFormat::Jpeg, &["jpg", "jpeg"], Released,
            codec(jpeg::read, Whole(jpeg::probe))),
        arrays(&["flo"], Released, codec(middlebury::read_flow, Parts(middlebury::probe_flow))),
        arrays(&["dpt"], Released, codec(middlebury::read_depth, Parts(middlebury::probe_depth))),
        arrays(&["pfm"], Released, codec(pfm::read, Parts(pfm::probe))),
        arrays(&["json"], Released, codec(json::read, Impossible)),

        picture(ImageFormat::WebP, &["webp"], Added,
            optional!("pictures", super::webp::read, Whole(super::webp::probe))),
        picture(ImageFormat::Bmp, &["bmp"], Added,
            optional!("pictures", super::bmp::read, Whole(super::bmp::probe))),
        picture(ImageFormat::Gif, &["gif"], Added,
            optional!("pictures", super::gif::read, Whole(super::gif::probe))),
        picture(ImageFormat::Pnm, &["pbm", "pgm", "ppm", "pnm"], Added,
            optional!("pictures", super::pnm::read, Whole(super::pnm::probe))),

        picture(ImageFormat::Tiff, &["tif", "tiff"], Added,
            optional!("tiff", super::tiff::read, Parts(super::tiff::probe))),
        arrays(&["exr"], Added, optional!("exr", super::exr::read, Parts(super::exr::probe))),

        arrays(&["h5", "hdf5", "flo5", "dsp5"], Added,
            optional!("hdf5", super::hdf5::read, Whole(super::hdf5::probe))),
        arrays(&["mat"], Added,
            optional!("matlab", super::matlab::read, Whole(super::matlab::probe))),
        arrays(&["txt", "csv"], Numbers, codec(text::read, Impossible)),
        arrays(&["cam"], Numbers, codec(cam::read, Impossible)),
    ]
};

pub(super) struct BuiltIn {
    /// In lower case.
    pub extensions: &'static [&'static str],
    pub standing: Standing,
    /// How a picture's first bytes identify it.
    signature: Option<ImageFormat>,
    codec: MaybeCodec,
}

const fn arrays(
    extensions: &'static [&'static str],
    standing: Standing,
    codec: MaybeCodec,
) -> BuiltIn {
    BuiltIn {
        extensions,
        standing,
        signature: None,
        codec,
    }
}

const fn picture(
    signature: ImageFormat,
    extensions: &'static [&'static str],
    standing: Standing,
    codec: MaybeCodec,
) -> BuiltIn {
    BuiltIn {
        extensions,
        standing,
        signature: Some(signature),
        codec,
    }
}

impl BuiltIn {
    pub fn all() -> &'static [Self] {
        BUILT_IN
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
        let has_signature = |format: &&Self| format.signature == Some(signature);
        let format = BUILT_IN.iter().find(has_signature);
        format.ok_or_else(|| other_picture(&format!("{signature:?}").to_uppercase()))
    }
}

fn other_picture(name: &str) -> Error {
    let cause = format!("despite its name, this is a picture in the format {name}");
    Error::new(ErrorKind::Unsupported, cause).with_help("convert it to PNG")
}
