//! One file of a zip: finding its bytes, and inflating them.

use bytes::Bytes;
use rawzip::{CompressionMethod, ReaderAt, ZipFileHeaderRecord};

use super::refusal::{damaged, damaged_by};
use crate::error::Result;
use crate::io::deflate;
use crate::io::source::OpenFile;
use crate::limits::Bound;

/// An entry starts with a header of this length, and then has its name and extras.
const LOCAL_HEADER_BYTES: usize = 30;
pub(super) const LOCAL_HEADER_SIGNATURE: &[u8] = b"PK\x03\x04";

/// One file, as the zip's directory describes it.
pub(super) struct ZipEntry {
    header_start: u64,
    stored_len: u64,
    len: u64,
    checksum: u32,
    method: CompressionMethod,
}

/// A member as it lies in the archive.
pub(super) enum Stored {
    Plain(OpenFile),
    Deflated(Deflated),
}

impl ZipEntry {
    /// `record` is that of a file that is stored or deflated.
    pub fn new(record: &ZipFileHeaderRecord<'_>) -> Self {
        Self {
            header_start: record.local_header_offset(),
            stored_len: record.compressed_size_hint(),
            len: record.uncompressed_size_hint(),
            checksum: record.crc32(),
            method: record.compression_method(),
        }
    }

    pub fn checksum(&self) -> u32 {
        self.checksum
    }

    pub fn stored_in(&self, archive: &OpenFile, path: &str) -> Result<Stored> {
        let start = self.data_start(archive)?;
        let stored = archive.part(start..start.saturating_add(self.stored_len))?;
        if self.method != CompressionMethod::STORE {
            return Ok(Stored::Deflated(Deflated {
                stored,
                len: self.len,
                checksum: self.checksum,
                is_deflate64: self.method == CompressionMethod::DEFLATE64,
            }));
        }
        if self.stored_len != self.len {
            return Err(damaged("a stored file has two different lengths"));
        }
        // An npz is a zip too, and decoding it verifies the same bytes by its own checksum.
        if path.ends_with(".npz") {
            return Ok(Stored::Plain(stored));
        }
        Ok(Stored::Plain(stored.with_checksum(self.checksum)))
    }

    /// The extras in the entry's own header may be of another length than those in the directory.
    fn data_start(&self, archive: &OpenFile) -> Result<u64> {
        let end = self.header_start.saturating_add(LOCAL_HEADER_BYTES as u64);
        let mut header = [0; LOCAL_HEADER_BYTES];
        archive
            .part(self.header_start..end)?
            .read_exact_at(&mut header, 0)?;
        if !header.starts_with(LOCAL_HEADER_SIGNATURE) {
            return Err(damaged("a file is not where the directory says"));
        }
        let [.., name_low, name_high, extras_low, extras_high] = header;
        let name_len = u16::from_le_bytes([name_low, name_high]);
        let extras_len = u16::from_le_bytes([extras_low, extras_high]);
        Ok(end + u64::from(name_len) + u64::from(extras_len))
    }
}

pub(super) struct Deflated {
    stored: OpenFile,
    len: u64,
    checksum: u32,
    is_deflate64: bool,
}

impl Deflated {
    /// The length once it is inflated.
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn inflate(&self, bound: Bound) -> Result<Bytes> {
        let best_ratio = if self.is_deflate64 {
            deflate::BEST_DEFLATE64_RATIO
        } else {
            deflate::BEST_RATIO
        };
        if self.len / best_ratio as u64 > self.stored.len() {
            return Err(damaged("a file declares more than it can hold"));
        }
        let len = bound.admit(self.len, "the file")?;
        let stored = self.stored.read_whole(bound)?;
        let contents = if self.is_deflate64 {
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
