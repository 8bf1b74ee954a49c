//! How much input is accepted. All size arithmetic on untrusted numbers goes through here.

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
    header_bytes: u64,
    manifest_bytes: u64,
    nesting: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            array_bytes: 1 << 30,
            header_bytes: 64 << 10,
            manifest_bytes: 16 << 20,
            nesting: 32,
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
    /// The largest data file, id list, decoded array or transformed array of one sample. Default: 1 GiB.
    pub fn array_bytes(self, array_bytes: u64) -> Self {
        Self {
            array_bytes,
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
        let product = |floor| {
            shape.iter().fold(size as u64, |n, &side| {
                n.saturating_mul(side.max(floor) as u64)
            })
        };
        // An empty axis must not excuse the others, from which strides are computed.
        self.array().admit(
            product(1),
            format_args!("an array of shape {}", wording::shape(shape)),
        )?;
        Ok(product(0) as usize)
    }
}

impl Bound {
    /// `bytes` as a length that may be allocated.
    pub fn admit(self, bytes: u64, what: impl std::fmt::Display) -> Result<usize> {
        if bytes <= self.bytes.min(isize::MAX as u64) {
            return Ok(bytes as usize);
        }
        let (name, limit) = (self.name, self.bytes);
        let needs = if bytes == u64::MAX {
            "more than 2^64".to_owned()
        } else {
            bytes.to_string()
        };
        Err(Error::new(
            ErrorKind::Limit,
            format!("{what} takes {needs} bytes, over the limit of {limit}"),
        )
        .with_help(format!(
            "if that size is right, raise --max-{name}-bytes (in Rust, Limits::{name}_bytes)"
        )))
    }
}
