//! Zips, whose entries are stored or deflated: their directory, and the bytes of each entry.

use bytes::Bytes;
use rawzip::{CompressionMethod, ReaderAt, ZipFileHeaderRecord, ZipLocator};

use super::members::{ArchiveMember, MemberContents, MemberKind, damaged, damaged_by};
use crate::error::{Error, ErrorKind, Result};
use crate::io::deflate;
use crate::io::source::OpenFile;
use crate::limits::Bound;

/// It holds any record of the directory, whose name, extras and comment take up to 64 KiB each.
const DIRECTORY_BUFFER_BYTES: usize = 256 << 10;

/// Windows uses Deflate64 for large zips.
const READABLE_METHODS: [CompressionMethod; 3] = [
    CompressionMethod::STORE,
    CompressionMethod::DEFLATE,
    CompressionMethod::DEFLATE64,
];

/// Linux's limit on the length of a link's target.
const LONGEST_LINK: u64 = 4096;

pub(super) fn members(file: &OpenFile) -> Result<Vec<ArchiveMember>> {
    if is_last_of_several_parts(file)? {
        let cause = "this zip is split into several files";
        return Err(Error::new(ErrorKind::Unsupported, cause)
            .with_help("join them with `zip -s 0 IN.zip --out OUT.zip`, or unpack them"));
    }
    let mut buffer = vec![0; DIRECTORY_BUFFER_BYTES];
    let archive = ZipLocator::new()
        .locate_in_reader(file, &mut buffer, file.len())
        .map_err(|(_, error)| damaged_by(error))?;
    let mut members = Vec::new();
    let mut record_count = 0;
    let mut records = archive.entries(&mut buffer);
    while let Some(record) = records.next_entry().map_err(damaged_by)? {
        record_count += 1;
        let path = record.file_path();
        let name = path.as_bytes();
        if !name.ends_with(b"/") && !name.ends_with(b"\\") {
            members.push(ArchiveMember::new(name, |path| {
                kind_of(&record, path, file)
            })?);
        }
    }
    // Old tools let the count wrap round at 16 bits, so it may be too low but never too high.
    if record_count < archive.entries_hint() {
        return Err(damaged("its directory ends early"));
    }
    Ok(members)
}

/// The record that ends a zip has the number of its part after its signature. One that has a
/// comment after it is not looked for.
fn is_last_of_several_parts(file: &OpenFile) -> Result<bool> {
    const END_RECORD_BYTES: u64 = 22;
    let record = file.read(file.len().saturating_sub(END_RECORD_BYTES)..file.len())?;
    let part = record
        .strip_prefix(b"PK\x05\x06")
        .and_then(<[u8]>::first_chunk);
    // The highest number says only that the zip has 64 bits.
    Ok(part.is_some_and(|&part| !matches!(u16::from_le_bytes(part), 0 | u16::MAX)))
}

fn kind_of(record: &ZipFileHeaderRecord<'_>, path: &str, file: &OpenFile) -> Result<MemberKind> {
    let method = record.compression_method();
    if record.flags().is_encrypted() {
        return Ok(unsupported("the zip has encrypted this file".to_owned()));
    }
    if !READABLE_METHODS.contains(&method) {
        let cause = format!("the zip has compressed this file by method {method}");
        return Ok(unsupported(cause));
    }
    let entry = ZipEntry::new(record);
    if !record.mode().is_symlink() {
        return Ok(MemberKind::File(MemberContents::Zipped(entry)));
    }
    Ok(match entry.stored_in(file, path)? {
        StoredMember::Plain(target) if target.len() <= LONGEST_LINK => {
            MemberKind::symbolic_link(path, &target.read(0..target.len())?)
        }
        _ => MemberKind::Link(None),
    })
}

fn unsupported(cause: String) -> MemberKind {
    MemberKind::Faulty(Error::new(ErrorKind::Unsupported, cause).with_help("unpack the zip"))
}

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
pub(super) enum StoredMember {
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

    pub fn stored_in(&self, archive: &OpenFile, path: &str) -> Result<StoredMember> {
        let start = self.data_start(archive)?;
        let stored = archive.part(start..start.saturating_add(self.stored_len))?;
        if self.method != CompressionMethod::STORE {
            return Ok(StoredMember::Deflated(Deflated {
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
            return Ok(StoredMember::Plain(stored));
        }
        Ok(StoredMember::Plain(stored.with_checksum(self.checksum)))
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
