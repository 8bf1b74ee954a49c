//! How much input is accepted. All size arithmetic on untrusted numbers goes through here.

use std::fmt::Display;

use crate::error::{Error, ErrorKind, Result};
use crate::wording;

/// Bounds on input, checked before memory is allocated for it.
///
/// ```
/// let limits = candle_multitask::Limits::default().array_bytes(4 << 30);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    array_bytes: u64,
    annotation_bytes: u64,
    header_bytes: u64,
    manifest_bytes: u64,
    nesting: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            array_bytes: 1 << 30,
            annotation_bytes: 4 << 30,
            header_bytes: 64 << 10,
            manifest_bytes: 16 << 20,
            nesting: 32,
        }
    }
}

/// The limits that a user of the command or of Python has given. The others keep their defaults.
#[derive(Clone, Copy, Debug)]
#[allow(
    missing_docs,
    reason = "each field is the method of `Limits` with that name"
)]
pub struct GivenLimits {
    pub array_bytes: Option<u64>,
    pub annotation_bytes: Option<u64>,
    pub header_bytes: Option<u64>,
    pub manifest_bytes: Option<u64>,
    pub nesting: Option<usize>,
}

impl GivenLimits {
    /// All limits.
    pub fn or_defaults(self) -> Limits {
        let default = Limits::default();
        Limits {
            array_bytes: self.array_bytes.unwrap_or(default.array_bytes),
            annotation_bytes: self.annotation_bytes.unwrap_or(default.annotation_bytes),
            header_bytes: self.header_bytes.unwrap_or(default.header_bytes),
            manifest_bytes: self.manifest_bytes.unwrap_or(default.manifest_bytes),
            nesting: self.nesting.unwrap_or(default.nesting),
        }
    }
}

/// One bound on a number of bytes, with the name that raises it.
#[derive(Clone, Copy)]
pub(crate) struct Bound {
    pub bytes: u64,
    name: &'static str,
}

impl Limits {
    /// The largest data file, id list, decoded array or transformed array of one sample.
    /// Default: 1 GiB.
    pub fn array_bytes(self, array_bytes: u64) -> Self {
        Self {
            array_bytes,
            ..self
        }
    }

    /// The largest file of `cameras`, or of COCO's annotations or results. Default: 4 GiB.
    pub fn annotation_bytes(self, annotation_bytes: u64) -> Self {
        Self {
            annotation_bytes,
            ..self
        }
    }

    /// The longest npy header. Default: 64 KiB.
    pub fn header_bytes(self, header_bytes: u64) -> Self {
        Self {
            header_bytes,
            ..self
        }
    }

    /// The largest manifest or other JSON file. Default: 16 MiB.
    pub fn manifest_bytes(self, manifest_bytes: u64) -> Self {
        Self {
            manifest_bytes,
            ..self
        }
    }

    /// The deepest nesting of JSON lists and objects, up to the parser's own 127. Default: 32.
    pub fn nesting(self, nesting: usize) -> Self {
        Self { nesting, ..self }
    }

    pub(crate) fn array(&self) -> Bound {
        Bound {
            bytes: self.array_bytes,
            name: "array",
        }
    }

    pub(crate) fn annotations(&self) -> Bound {
        Bound {
            bytes: self.annotation_bytes,
            name: "annotation",
        }
    }

    pub(crate) fn header(&self) -> Bound {
        Bound {
            bytes: self.header_bytes,
            name: "header",
        }
    }

    pub(crate) fn manifest(&self) -> Bound {
        Bound {
            bytes: self.manifest_bytes,
            name: "manifest",
        }
    }

    pub(crate) fn max_nesting(&self) -> usize {
        self.nesting
    }

    /// The bytes of an array of `shape` with elements of `size` bytes, if that is allowed.
    pub(crate) fn array_size(&self, shape: &[usize], size: usize) -> Result<usize> {
        // An empty axis must not excuse the others, because strides are computed from them.
        let mut bytes = size as u64;
        for &side in shape {
            bytes = bytes.saturating_mul(side.max(1) as u64);
        }
        if !self.array().allows(bytes) {
            let what = format!("an array of shape {}", wording::shape(shape));
            return Err(self.array().refusal(bytes, what));
        }
        Ok(if shape.contains(&0) {
            0
        } else {
            bytes as usize
        })
    }
}

impl Bound {
    /// For a file that is only ever read in parts.
    pub const NONE: Self = Self {
        bytes: u64::MAX,
        name: "array",
    };

    /// `bytes` as a length that may be allocated. `u64::MAX` stands for a size that overflowed.
    pub fn admit(self, bytes: u64, what: impl Display) -> Result<usize> {
        if self.allows(bytes) {
            Ok(bytes as usize)
        } else {
            Err(self.refusal(bytes, what))
        }
    }

    fn allows(self, bytes: u64) -> bool {
        bytes <= self.bytes && bytes <= isize::MAX as u64
    }

    fn refusal(self, bytes: u64, what: impl Display) -> Error {
        let needed = match bytes {
            u64::MAX => "more than 2^64".to_owned(),
            _ => bytes.to_string(),
        };
        let cause = format!(
            "{what} takes {needed} bytes, over the limit of {}",
            self.bytes
        );
        let name = self.name;
        Error::new(ErrorKind::Limit, cause).with_help(format!(
            "if that size is right, raise --max-{name}-bytes (in Rust, Limits::{name}_bytes)"
        ))
    }
}
