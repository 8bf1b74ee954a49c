//! The directory of a zip, whose entries are stored or deflated.

use rawzip::{CompressionMethod, ZipFileHeaderRecord, ZipLocator};

use super::contents::{MemberContents, Method, StoredMember};
use super::members::{ArchiveMember, MemberKind, damaged, damaged_by};
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::OpenFile;

/// It holds any record of the directory, whose name, extras and comment take up to 64 KiB each.
const DIRECTORY_BUFFER_BYTES: usize = 256 << 10;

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
    let method = match method {
        CompressionMethod::STORE => Method::Zipped,
        CompressionMethod::DEFLATE => Method::Deflate,
        // Windows uses it for large zips.
        CompressionMethod::DEFLATE64 => Method::Deflate64,
        _ => {
            let cause = format!("the zip has compressed this file by method {method}");
            return Ok(unsupported(cause));
        }
    };
    let entry = MemberContents {
        start: record.local_header_offset(),
        stored_len: record.compressed_size_hint(),
        len: record.uncompressed_size_hint(),
        checksum: record.crc32(),
        method,
    };
    if !record.mode().is_symlink() {
        return Ok(MemberKind::File(entry));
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
