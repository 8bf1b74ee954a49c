//! Where a member's bytes lie in its archive, and reading them.

use std::ops::Range;

use bytes::Bytes;
use rawzip::ReaderAt;

use super::members::{damaged, damaged_by};
use crate::error::{Error, ErrorKind, Result};
use crate::io::deflate;
use crate::io::source::{OpenFile, cut_short};
use crate::limits::Bound;
use crate::runtime::digest::Digest;

/// An entry of a zip starts with a header of this length, and then has its name and extras.
const LOCAL_HEADER_BYTES: usize = 30;

pub(super) const LOCAL_HEADER_SIGNATURE: &[u8] = b"PK\x03\x04";

/// The usual tools write fewer extras than this before an entry's data.
const USUAL_EXTRAS_BYTES: u64 = 512;

#[derive(Clone, Copy)]
pub(super) struct MemberContents {
    /// That of the data in a tar, and that of the entry's own header in a zip.
    pub start: u64,
    pub stored_len: u64,
    pub len: u64,
    pub checksum: u32,
    pub method: Method,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
    /// As it is, with no header and no checksum.
    Plain,
    /// As it is, in a zip.
    Zipped,
    Deflate,
    Deflate64,
}

/// A member as it lies in the archive.
pub(super) enum StoredMember {
    Plain(OpenFile),
    Deflated(OpenFile, MemberContents),
}

impl MemberContents {
    pub fn to_words(self) -> [u64; 4] {
        let last = u64::from(self.checksum) << 32 | self.method as u64;
        [self.start, self.stored_len, self.len, last]
    }

    pub fn from_words([start, stored_len, len, last]: [u64; 4]) -> Option<Self> {
        use Method::*;
        Some(Self {
            start,
            stored_len,
            len,
            checksum: (last >> 32) as u32,
            method: *[Plain, Zipped, Deflate, Deflate64].get(last as u8 as usize)?,
        })
    }

    /// A member's stamp, given that of its archive.
    pub fn stamp(self, archive: u64) -> u64 {
        let own = Digest::default().numbers(self.to_words());
        own.number(archive).finish()
    }

    /// How many bytes one request must fetch from its start, so that no second is needed.
    pub fn span(self, path: &str) -> u64 {
        if self.method == Method::Plain {
            return 0;
        }
        let header = (LOCAL_HEADER_BYTES + path.len()) as u64 + USUAL_EXTRAS_BYTES;
        self.stored_len.saturating_add(header)
    }

    pub fn stored_in(self, archive: &OpenFile, path: &str) -> Result<StoredMember> {
        let start = self.data_start(archive)?;
        let stored = archive.part(start..start.saturating_add(self.stored_len))?;
        Ok(match self.method {
            Method::Deflate | Method::Deflate64 => StoredMember::Deflated(stored, self),
            _ if self.stored_len != self.len => {
                return Err(damaged("a stored file has two different lengths"));
            }
            // An npz is a zip too, and decoding it verifies the same bytes by its own checksum.
            Method::Zipped if !path.ends_with(".npz") => {
                StoredMember::Plain(stored.with_checksum(self.checksum))
            }
            _ => StoredMember::Plain(stored),
        })
    }

    /// The extras in the entry's own header may be of another length than those in the directory.
    fn data_start(self, archive: &OpenFile) -> Result<u64> {
        if self.method == Method::Plain {
            return Ok(self.start);
        }
        let end = self.start.saturating_add(LOCAL_HEADER_BYTES as u64);
        let mut header = [0; LOCAL_HEADER_BYTES];
        let place = archive.part(self.start..end)?;
        place.read_exact_at(&mut header, 0)?;
        if !header.starts_with(LOCAL_HEADER_SIGNATURE) {
            return Err(damaged("a file is not where the directory says"));
        }
        let [.., name_low, name_high, extras_low, extras_high] = header;
        let name_len = u16::from_le_bytes([name_low, name_high]);
        let extras_len = u16::from_le_bytes([extras_low, extras_high]);
        Ok(end + u64::from(name_len) + u64::from(extras_len))
    }

    fn inflate(self, stored: &OpenFile, bound: Bound) -> Result<Bytes> {
        let is_deflate64 = self.method == Method::Deflate64;
        let best_ratio = if is_deflate64 {
            deflate::BEST_DEFLATE64_RATIO
        } else {
            deflate::BEST_RATIO
        };
        if self.len / best_ratio as u64 > stored.len() {
            return Err(damaged("a file declares more than it can hold"));
        }
        let len = bound.admit(self.len, "the file")?;
        let stored = stored.read_whole(bound)?;
        let contents = if is_deflate64 {
            deflate::inflate64(&stored, len)?
        } else {
            deflate::inflate(&stored, len, damaged_by)?
        };
        if contents.len() != len || crc32fast::hash(&contents) != self.checksum {
            return Err(damaged("the checksum of this file does not match"));
        }
        Ok(contents)
    }
}

/// The methods of these names in a `FileTree`.
impl StoredMember {
    pub fn read(self, bound: Bound) -> Result<Bytes> {
        match self {
            Self::Plain(open) => open.read_whole(bound),
            Self::Deflated(stored, contents) => contents.inflate(&stored, bound),
        }
    }

    pub fn read_range(self, range: Range<u64>) -> Result<Bytes> {
        match self {
            Self::Plain(open) => open.read(range),
            Self::Deflated(_, contents) if range.end > contents.len => Err(cut_short(range.end)),
            Self::Deflated(..) => {
                let cause = "this file is read in parts, but the zip has compressed it";
                Err(Error::new(ErrorKind::Unsupported, cause)
                    .with_help("unpack the zip, or make it with `zip -0`"))
            }
        }
    }

    pub fn open_local(self, bound: Bound) -> Result<Option<OpenFile>> {
        let Self::Plain(open) = self else {
            return Ok(None);
        };
        bound.admit(open.len(), "the file")?;
        Ok(Some(open))
    }
}
