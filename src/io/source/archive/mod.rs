//! A zip or tar file as a dataset's root, read in place.
//!
//! Its paths are only ever looked up in a table, so none of them reaches the file system.

mod members;
#[cfg(feature = "tar")]
mod tar;
mod zip;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use members::{MemberContents, Members};
#[cfg(feature = "tar")]
use tar::members as tar_members;
use zip::{LOCAL_HEADER_SIGNATURE, StoredMember};

use super::{FileTree, FileVersion, OnDisk, OpenFile, TreeFile, cut_short};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Bound;
use crate::runtime::digest::Digest;

/// Archives that can only be read from their start.
const STREAMED_EXTENSIONS: [&str; 8] = ["7z", "bz2", "gz", "rar", "tbz2", "tgz", "xz", "zst"];

/// How gzip, xz, Zstandard, 7-Zip and RAR start. Browsers often save their files as `.tar`.
const STREAMED_SIGNATURES: [&[u8]; 5] = [
    b"\x1f\x8b",
    b"\xfd7zXZ",
    b"\x28\xb5\x2f\xfd",
    b"7z\xbc\xaf",
    b"Rar!\x1a",
];

/// How much of an archive's start tells what it is.
const SIGNATURE_BYTES: u64 = 16;

pub(super) struct Archive {
    path: PathBuf,
    identity: String,
    file: OpenFile,
    /// The stamp that `file` had when `members` were read from it.
    stamp: u64,
    /// Its size and time then. A new link or owner must not stop a reader.
    size_and_time: u64,
    members: Members,
}

impl Archive {
    /// Reads the table of contents.
    pub fn open(path: &Path) -> Result<Self> {
        let file = OpenFile::open(path)?;
        let stamp = file.stamp()?;
        let size_and_time = file.size_and_time()?;
        let extension = path.extension().unwrap_or_default();
        let start = file.read(0..file.len().min(SIGNATURE_BYTES))?;
        let members = match extension.to_string_lossy().to_lowercase().as_str() {
            "zip" | "tar" if is_compressed(&start) => return Err(no_random_access()),
            "zip" => zip::members(&file)?,
            "tar" if start.starts_with(LOCAL_HEADER_SIGNATURE) => zip::members(&file)?,
            "tar" => tar_members(&file)?,
            other if STREAMED_EXTENSIONS.contains(&other) => return Err(no_random_access()),
            _ => return Err(no_archive()),
        };
        Ok(Self {
            path: path.to_owned(),
            identity: fs::canonicalize(path)?.display().to_string(),
            file,
            stamp,
            size_and_time,
            members: Members::new(members),
        })
    }

    /// Gives `work` a member's bytes as they lie in the archive, and names it in any error.
    fn with_member<T>(
        &self,
        path: &str,
        work: impl FnOnce(StoredMember) -> Result<T>,
    ) -> Result<T> {
        let result = self.stored(path).and_then(work);
        // This comes last, so that it also notices a change during the read. Such a change
        // explains any other error.
        self.check_is_unchanged()
            .and(result)
            .map_err(|error| error.in_file(self.locate(path)))
    }

    /// A tar has no checksums, so another one in its place would be misread.
    fn check_is_unchanged(&self) -> Result<()> {
        if self.file.size_and_time()? == self.size_and_time {
            return Ok(());
        }
        let cause = "the archive has changed since it was opened";
        Err(Error::new(ErrorKind::Io, cause).with_help("open the dataset again"))
    }

    fn stored(&self, path: &str) -> Result<StoredMember> {
        match self.members.contents_of(path)? {
            MemberContents::Plain(range) => self.file.part(range.clone()).map(StoredMember::Plain),
            MemberContents::Zipped(entry) => entry.stored_in(&self.file, path),
        }
    }
}

impl FileTree for Archive {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn locate(&self, path: &str) -> String {
        match self.members.full_path(path).as_str() {
            "" => self.path.display().to_string(),
            inside => format!("{}/{inside}", self.path.display()),
        }
    }

    fn list(&self, folder: &str, visit: &mut dyn FnMut(Result<TreeFile<'_>>)) -> Result<()> {
        for (path, contents) in self.members.below(folder) {
            match contents {
                Ok(_) => visit(Ok(TreeFile::at(path))),
                Err(fault) => visit(Err(fault.in_file(self.locate(path)))),
            }
        }
        Ok(())
    }

    fn read(&self, file: TreeFile<'_>, bound: Bound) -> Result<Bytes> {
        self.with_member(file.path, |stored| match stored {
            StoredMember::Plain(open) => open.read_whole(bound),
            StoredMember::Deflated(deflated) => deflated.inflate(bound),
        })
    }

    fn read_range(&self, file: TreeFile<'_>, range: Range<u64>) -> Result<Bytes> {
        self.with_member(file.path, |stored| match stored {
            StoredMember::Plain(open) => open.read(range),
            StoredMember::Deflated(deflated) if range.end > deflated.len() => {
                Err(cut_short(range.end))
            }
            StoredMember::Deflated(_) => {
                let cause = "this file is read in parts, but the zip has compressed it";
                Err(Error::new(ErrorKind::Unsupported, cause)
                    .with_help("unpack the zip, or make it with `zip -0`"))
            }
        })
    }

    fn open_local(&self, file: TreeFile<'_>, bound: Bound) -> Result<Option<OpenFile>> {
        self.with_member(file.path, |stored| match stored {
            StoredMember::Plain(open) => {
                bound.admit(open.len(), "the file")?;
                Ok(Some(open))
            }
            StoredMember::Deflated(_) => Ok(None),
        })
    }

    fn version(&self, _: &str) -> Option<FileVersion> {
        self.file.version()
    }

    fn stamp(&self, path: &str) -> Result<u64> {
        let contents = self.members.contents_of(path);
        let digest = match contents.map_err(|error| error.in_file(self.locate(path)))? {
            MemberContents::Plain(range) => Digest::default().numbers([range.start, range.end]),
            MemberContents::Zipped(entry) => Digest::default().number(entry.checksum().into()),
        };
        // Nothing is read from an archive that has changed, so the disk need not be asked again.
        Ok(digest.number(self.stamp).finish())
    }

    fn on_disk(&self) -> OnDisk<'_> {
        OnDisk::Archive(&self.path)
    }
}

fn is_compressed(start: &[u8]) -> bool {
    // A tar starts with a name, which could be `BZh`. So the mark of bzip2's first block counts
    // too. It follows the digit that gives the size of the blocks.
    let is_bzip2 = start.starts_with(b"BZh") && start.get(4..10) == Some(b"1AY&SY");
    let mut signatures = STREAMED_SIGNATURES.iter();
    is_bzip2 || signatures.any(|signature| start.starts_with(signature))
}

#[cfg(not(feature = "tar"))]
fn tar_members(_: &OpenFile) -> Result<Vec<members::ArchiveMember>> {
    Err(
        Error::new(ErrorKind::Unsupported, "this build cannot read tar files")
            .with_help("turn on the Cargo feature \"tar\""),
    )
}

fn no_random_access() -> Error {
    let cause = "this archive is compressed as a whole, so its files cannot be read in any order";
    Error::new(ErrorKind::Unsupported, cause).with_help("unpack it to a folder or a plain .tar")
}

fn no_archive() -> Error {
    let cause = "a dataset's root is a folder, a .zip or a .tar, and this is another file";
    Error::config(cause).with_help(
        "give the folder that holds the tasks; a manifest elsewhere goes after --manifest",
    )
}
