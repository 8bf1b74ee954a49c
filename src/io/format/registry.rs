//! Which format reads a file: the list of the built-in ones, those that a user adds, and what a
//! file's first bytes say against its extension.

use std::fmt;
use std::sync::Arc;

use image::ImageFormat;

use super::{Format, Header, cam, jpeg, json, middlebury, npy, npz, pfm, png, text};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::digest::Digest;
use crate::runtime::threads;

/// A format that is compiled only with a Cargo feature, or else what stands in for it.
macro_rules! optional {
    ($feature:literal, $module:ident::$format:ident, $extensions:ident) => {{
        #[cfg(feature = $feature)]
        let format = &super::$module::$format;
        #[cfg(not(feature = $feature))]
        let format = &LeftOutFormat {
            feature: $feature,
            extensions: extensions::$extensions,
        };
        format
    }};
}

#[rustfmt::skip]
const BUILT_IN: &[Registered<'static>] = {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, Pnm, Tiff, WebP};
    use Precedence::{Fallback, Primary, Text};
    &[
        arrays(Primary, &npz::NpzFormat),
        arrays(Primary, &npy::NpyFormat),
        picture(Png, Primary, &png::PngFormat),
        picture(Jpeg, Primary, &jpeg::JpegFormat),
        arrays(Primary, &middlebury::FloFormat),
        arrays(Primary, &middlebury::DptFormat),
        arrays(Primary, &pfm::PfmFormat),
        arrays(Primary, &json::JsonFormat),
        picture(WebP, Fallback, optional!("pictures", webp::WebPFormat, WEBP)),
        picture(Bmp, Fallback, optional!("pictures", bmp::BmpFormat, BMP)),
        picture(Gif, Fallback, optional!("pictures", gif::GifFormat, GIF)),
        picture(Pnm, Fallback, optional!("pictures", pnm::PnmFormat, PNM)),
        picture(Tiff, Fallback, optional!("tiff", tiff::TiffFormat, TIFF)),
        arrays(Fallback, optional!("exr", exr::ExrFormat, EXR)),
        arrays(Fallback, optional!("hdf5", hdf5::Hdf5Format, HDF5)),
        arrays(Fallback, optional!("matlab", matlab::MatlabFormat, MATLAB)),
        arrays(Text, &text::TextFormat),
        arrays(Text, &cam::CamFormat),
        arrays(Text, &super::redwood::RedwoodFormat),
    ]
};

/// The extensions of the optional formats. They are known without their features, so that a
/// dataset has the same ids in every build.
pub(super) mod extensions {
    pub const WEBP: &[&str] = &["webp"];
    pub const BMP: &[&str] = &["bmp"];
    pub const GIF: &[&str] = &["gif"];
    pub const PNM: &[&str] = &["pbm", "pgm", "ppm", "pnm"];
    pub const TIFF: &[&str] = &["tif", "tiff"];
    pub const EXR: &[&str] = &["exr"];
    pub const HDF5: &[&str] = &["h5", "hdf5", "flo5", "dsp5"];
    pub const MATLAB: &[&str] = &["mat"];
}

/// Refuses the files of a format whose feature this build lacks.
#[allow(dead_code, reason = "a build may have every feature")]
struct LeftOutFormat {
    feature: &'static str,
    extensions: &'static [&'static str],
}

#[allow(dead_code, reason = "a build may have every feature")]
impl LeftOutFormat {
    fn refusal(&self) -> Error {
        let cause = format!("this build cannot read .{} files", self.extensions[0]);
        Error::new(ErrorKind::Unsupported, cause)
            .with_help(format!("turn on the Cargo feature \"{}\"", self.feature))
    }
}

impl Format for LeftOutFormat {
    fn extensions(&self) -> &[&str] {
        self.extensions
    }

    fn probe(&self, _: &[u8], _: Option<&str>) -> Result<Header> {
        Err(self.refusal())
    }

    fn decode(&self, _: &[u8], _: Option<&str>) -> Result<Array> {
        Err(self.refusal())
    }
}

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

/// The built-in formats, and those that a user has added.
#[derive(Clone, Default)]
pub(crate) struct Formats {
    /// The newest is first, so that it replaces any other of its extension.
    added: Vec<Arc<dyn Format>>,
}

/// The built-in formats alone.
pub(crate) static BUILT_IN_FORMATS: Formats = Formats { added: Vec::new() };

impl Formats {
    pub fn add(&mut self, format: Arc<dyn Format>) {
        self.added.insert(0, format);
    }

    /// A path's stem and its extension as the format spells it, if that is a known one.
    pub fn split<'p>(&self, path: &'p str) -> Option<(&'p str, &str)> {
        let (stem, _) = path.rsplit_once('.')?;
        let (_, extension) = self.find(path)?;
        Some((stem, extension))
    }

    pub fn precedence(&self, path: &str) -> Option<Precedence> {
        let (registered, _) = self.find(path)?;
        // A user's format takes the precedence of the one that it replaces. But one for text need
        // not be one for a few numbers.
        if !registered.is_built_in
            && let Some((replaced, _)) = BUILT_IN_FORMATS.find(path)
            && replaced.precedence != Precedence::Text
        {
            return Some(replaced.precedence);
        }
        Some(registered.precedence)
    }

    /// Whether a user's format reads this file.
    pub fn is_own(&self, path: &str) -> bool {
        self.find(path).is_some_and(|(it, _)| !it.is_built_in)
    }

    pub fn is_picture(&self, path: &str) -> bool {
        self.find(path).is_some_and(|(it, _)| it.is_picture())
    }

    /// The known extensions, for messages.
    pub fn extensions(&self) -> String {
        let all = BUILT_IN.iter().copied().chain(self.added());
        let extensions = all.flat_map(|registered| registered.format.extensions());
        extensions.copied().collect::<Vec<_>>().join(", ")
    }

    /// A hash of the user's formats, unless one has no fingerprint and so may have changed unseen.
    pub fn fingerprint(&self) -> Option<u64> {
        let mut digest = Digest::default();
        for format in &self.added {
            let text = Some(format.fingerprint()).filter(|text| !text.is_empty())?;
            digest = digest.text(&format.extensions().join(" ")).text(&text);
        }
        Some(digest.finish())
    }

    /// The format that a path's extension names, and its own spelling of that.
    pub(super) fn find(&self, path: &str) -> Option<(Registered<'_>, &str)> {
        let (_, extension) = path.rsplit_once('.')?;
        let mut all = self.added().chain(BUILT_IN.iter().copied());
        all.find_map(|registered| {
            let spelling = spelling_among(registered.format.extensions(), extension)?;
            Some((registered, spelling))
        })
    }

    fn added(&self) -> impl Iterator<Item = Registered<'_>> {
        self.added.iter().map(|format| Registered {
            is_built_in: false,
            ..arrays(Precedence::Fallback, &**format)
        })
    }
}

fn spelling_among<'a>(known: &[&'a str], extension: &str) -> Option<&'a str> {
    let mut spellings = known.iter().map(|known| known.trim_start_matches('.'));
    spellings.find(|spelling| spelling.eq_ignore_ascii_case(extension))
}

impl fmt::Debug for Formats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extensions = self.added.iter().flat_map(|format| format.extensions());
        f.debug_list().entries(extensions).finish()
    }
}

/// A format, and what the registry knows of it.
#[derive(Clone, Copy)]
pub(super) struct Registered<'a> {
    pub format: &'a dyn Format,
    pub is_built_in: bool,
    precedence: Precedence,
    /// How a picture's first bytes identify it.
    signature: Option<ImageFormat>,
}

const fn arrays(precedence: Precedence, format: &dyn Format) -> Registered<'_> {
    Registered {
        format,
        is_built_in: true,
        precedence,
        signature: None,
    }
}

const fn picture(
    signature: ImageFormat,
    precedence: Precedence,
    format: &dyn Format,
) -> Registered<'_> {
    Registered {
        signature: Some(signature),
        ..arrays(precedence, format)
    }
}

impl Registered<'_> {
    pub fn with_signature(signature: ImageFormat) -> Option<Self> {
        let has_it = |registered: &Self| registered.signature == Some(signature);
        BUILT_IN.iter().copied().find(has_it)
    }

    fn is_picture(self) -> bool {
        self.signature.is_some()
    }

    /// Whether a file of no bytes can be a list without rows. An npy, say, would have a header.
    pub fn may_have_empty_files(self) -> bool {
        self.precedence == Precedence::Text || !self.is_built_in
    }

    /// Runs some of the format's methods. The crates behind the built-in ones may panic on damage
    /// that they did not foresee, whereas a panic in a user's format is a bug to be shown.
    pub fn run<T>(self, methods: impl FnOnce(&dyn Format) -> Result<T>) -> Result<T> {
        if !self.is_built_in {
            return methods(self.format);
        }
        threads::catching(|| methods(self.format)).unwrap_or_else(|message| {
            let cause =
                format!("the file is damaged in a way that stopped its decoder ({message})");
            Err(Error::corrupt(cause))
        })
    }

    /// The format that a file with this extension and these contents really has. Scraped photos
    /// are often saved under another picture format's name, and every viewer opens them.
    pub fn corrected_by(self, bytes: &[u8]) -> Result<Self> {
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

    /// The error for a file that this format takes for damaged, if it starts as another format
    /// does. A user's format may well start like one of those.
    pub fn misnamed(self, bytes: &[u8]) -> Option<Error> {
        if !self.is_built_in {
            return None;
        }
        let mut signatures = SIGNATURES.iter();
        let &(_, what, extension) = signatures.find(|(start, ..)| bytes.starts_with(start))?;
        let help = match extension {
            Some(extension) if self.format.extensions().contains(&extension) => return None,
            Some(extension) => format!("give it the extension .{extension}"),
            None => "convert it to PNG or npy".to_owned(),
        };
        let cause = format!("despite its name, this is {what}");
        Some(Error::new(ErrorKind::Unsupported, cause).with_help(help))
    }
}

/// A name for a file that has none, whose extension is that of these contents.
pub(crate) fn name_for(contents: &[u8]) -> Result<String> {
    let Some(extension) = extension_of(contents) else {
        let bytes = crate::wording::counted(contents.len(), "byte");
        let cause = format!("its {bytes} do not start as a file of any known format does");
        return Err(Error::new(ErrorKind::Unsupported, cause).with_help("give a PNG, JPEG or npy"));
    };
    Ok(format!("file.{extension}"))
}

/// The extension of a file that starts with these bytes, if they tell its format.
fn extension_of(bytes: &[u8]) -> Option<&'static str> {
    let mut signatures = SIGNATURES.iter();
    match signatures.find(|(start, ..)| bytes.starts_with(start)) {
        Some(&(.., extension)) => extension,
        None if bytes.starts_with(b"PIEH") => Some("flo"),
        None => image::guess_format(bytes)
            .ok()?
            .extensions_str()
            .first()
            .copied(),
    }
}

fn other_picture(name: &str) -> Error {
    let cause = format!("despite its name, this is a picture in the format {name}");
    Error::new(ErrorKind::Unsupported, cause).with_help("convert it to PNG")
}

/// How a file starts, what it then is, and the extension under which that is read, if any.
const SIGNATURES: &[(&[u8], &str, Option<&str>)] = &[
    (b"\x93NUMPY", "an npy file", Some("npy")),
    (b"PK\x03\x04", "a zip, such as an npz", Some("npz")),
    (b"\x89HDF\r\n", "an HDF5 file", Some("h5")),
    (b"MATLAB ", "a MATLAB file", Some("mat")),
    (b"v/1\x01", "an OpenEXR file", Some("exr")),
    (b"\x89PNG\r\n", "a PNG", Some("png")),
    (b"\xff\xd8\xff", "a JPEG", Some("jpg")),
    (b"II*\0", "a TIFF", Some("tif")),
    (b"MM\0*", "a TIFF", Some("tif")),
    (b"PF4", "a PFM of four channels", None),
    (b"PF", "a PFM", Some("pfm")),
    (b"Pf", "a PFM", Some("pfm")),
    (b"PH\n", "a PFM of half floats", None),
    (b"Ph\n", "a PFM of half floats", None),
    (b"\0\0\0\x0cjP  ", "a picture in JPEG 2000", None),
    (b"\xff\x4f\xff\x51", "a picture in JPEG 2000", None),
    (b"\0\0\0\x0cJXL ", "a picture in JPEG XL", None),
    (b"\xff\x0a", "a picture in JPEG XL", None),
    (b"\x1f\x8b\x08", "compressed with gzip", None),
    (b"\x80\x02", "a pickle, which is never loaded", None),
    (b"\x80\x03", "a pickle, which is never loaded", None),
    (b"\x80\x04", "a pickle, which is never loaded", None),
    (b"\x80\x05", "a pickle, which is never loaded", None),
];
