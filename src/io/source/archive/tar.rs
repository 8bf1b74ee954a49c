//! Uncompressed tar files. They have no directory, so opening one reads the header of each file.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};

use rawzip::ReaderAt;
use tar::{Entry, EntryType};

use super::contents::{MemberContents, Method};
use super::members::{ArchiveMember, MemberKind, damaged, damaged_by, resolve_path};
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::OpenFile;

const BLOCK_BYTES: u64 = 512;

/// The `tar` crate reads a long name or other extras whole, however long they claim to be.
const LONGEST_HEADERS: usize = 1 << 20;

/// Archivers pad a tar with zeros, usually to 10 KiB. More of them stand for files that were lost,
/// as in a download that had reserved its space.
const MOST_PADDING_BYTES: u64 = 1 << 20;

/// Where a header says that it is one.
const MAGIC_AT: usize = 257;

const COPY_AGAIN: &str = "copy or download it again";

pub(super) fn members(file: &OpenFile) -> Result<Vec<ArchiveMember>> {
    let allowance = Cell::new(LONGEST_HEADERS);
    let mut archive = tar::Archive::new(HeaderReader {
        file,
        position: 0,
        allowance: &allowance,
    });
    let mut members = Vec::new();
    let mut end = 0;
    for entry in archive.entries_with_seek().map_err(damaged_by)? {
        let mut entry = entry.map_err(damaged_by)?;
        allowance.set(LONGEST_HEADERS);
        let stored_len = match entry.header().entry_type() {
            EntryType::GNUSparse => entry.header().entry_size().map_err(damaged_by)?,
            _ => entry.size(),
        };
        end = entry.raw_file_position().saturating_add(stored_len);
        members.extend(member_of(&mut entry)?);
    }
    check_end(file, end)?;
    Ok(members)
}

/// Checks what follows the last member. A tar ends at its first block of zeros, so the files after
/// damage or a cut would otherwise just be missing.
fn check_end(file: &OpenFile, end: u64) -> Result<()> {
    if end > file.len() || end.next_multiple_of(BLOCK_BYTES) + BLOCK_BYTES > file.len() {
        return Err(damaged("the mark for its end is missing"));
    }
    let start = end.next_multiple_of(BLOCK_BYTES);
    let padding = file.read(start..file.len().min(start + MOST_PADDING_BYTES))?;
    let Some(zeros) = padding.iter().position(|&byte| byte != 0) else {
        if file.len() - start > MOST_PADDING_BYTES {
            return Err(damaged("over 1 MiB of zeros follow its last file").with_help(COPY_AGAIN));
        }
        return Ok(());
    };
    let magic = padding.get(zeros + MAGIC_AT..).unwrap_or_default();
    if zeros as u64 >= 2 * BLOCK_BYTES && magic.starts_with(b"ustar") {
        let cause = "more files follow the zeros that end this tar, as if several tars were joined";
        let help = "if they were, unpack it with `tar --ignore-zeros`; if not, copy it again";
        return Err(Error::new(ErrorKind::Unsupported, cause).with_help(help));
    }
    Err(damaged("it has zeros in place of a header, and data after them").with_help(COPY_AGAIN))
}

/// `None` for folders, devices and the like.
fn member_of(entry: &mut Entry<'_, HeaderReader<'_>>) -> Result<Option<ArchiveMember>> {
    let entry_type = entry.header().entry_type();
    let is_file = entry_type.is_file() || entry_type.is_contiguous();
    let is_sparse = entry_type.is_gnu_sparse() || is_file && has_sparse_extras(entry)?;
    let is_link = entry_type.is_symlink() || entry_type.is_hard_link();
    let name = entry.path_bytes();
    if !(is_file || is_sparse || is_link) || name.ends_with(b"/") {
        return Ok(None);
    }
    let target = entry.link_name_bytes().unwrap_or_default();
    let start = entry.raw_file_position();
    let kind_at = |path: &str| {
        Ok(match entry_type {
            EntryType::Symlink => MemberKind::symbolic_link(path, &target),
            EntryType::Link => {
                MemberKind::Link(resolve_path("", &String::from_utf8_lossy(&target)))
            }
            _ if is_sparse => MemberKind::Faulty(
                Error::new(
                    ErrorKind::Unsupported,
                    "the tar stores this file with holes",
                )
                .with_help("unpack the tar, or make it without --sparse"),
            ),
            _ => MemberKind::File(MemberContents {
                start,
                stored_len: entry.size(),
                len: entry.size(),
                checksum: 0,
                method: Method::Plain,
            }),
        })
    };
    ArchiveMember::new(&name, kind_at).map(Some)
}

/// In the POSIX format, only extras tell a file with holes from a plain one.
fn has_sparse_extras(entry: &mut Entry<'_, HeaderReader<'_>>) -> Result<bool> {
    let Some(extras) = entry.pax_extensions().map_err(damaged_by)? else {
        return Ok(false);
    };
    let mut readable = extras.map_while(Result::ok);
    Ok(readable.any(|extra| extra.key_bytes().starts_with(b"GNU.sparse.")))
}

/// Reads a file from start to end, but no more than `allowance` until that is renewed.
struct HeaderReader<'a> {
    file: &'a OpenFile,
    position: u64,
    allowance: &'a Cell<usize>,
}

impl Read for HeaderReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read_at(buffer, self.position)?;
        let Some(left) = self.allowance.get().checked_sub(len) else {
            return Err(io::Error::other("a header is longer than 1 MiB"));
        };
        self.allowance.set(left);
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for HeaderReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.file.len().checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
