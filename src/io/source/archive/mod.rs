//! Zip and tar files, read in place: one as a dataset's root, or many as `folders` below it.
//!
//! Their paths are only ever looked up in a table, so none of them reaches the file system.

mod contents;
mod folders;
mod members;
#[cfg(feature = "tar")]
mod tar;
mod zip;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use contents::{LOCAL_HEADER_SIGNATURE, StoredMember};
pub(crate) use folders::with_archives;
use members::Members;
#[cfg(feature = "tar")]
use tar::members as tar_members;

use super::{FileTree, FileVersion, OnDisk, OpenFile, TreeFile, extension_start};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Bound;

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
        let members = members_of(&file, &path.to_string_lossy())?;
        Ok(Self {
            path: path.to_owned(),
            identity: fs::canonicalize(path)?.display().to_string(),
            file,
            stamp,
            size_and_time,
            members: members.inside_top_folder(),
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

    fn contents_of(&self, path: &str) -> Result<contents::MemberContents> {
        let contents = self.members.contents_of(path);
        contents.map_err(|error| error.in_file(self.locate(path)))
    }

    fn stored(&self, path: &str) -> Result<StoredMember> {
        self.members.contents_of(path)?.stored_in(&self.file, path)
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
                Err(fault) => visit(Err(fault.clone().in_file(self.locate(path)))),
            }
        }
        Ok(())
    }

    fn read(&self, file: TreeFile<'_>, bound: Bound) -> Result<Bytes> {
        self.with_member(file.path, |stored| stored.read(bound))
    }

    fn read_range(&self, file: TreeFile<'_>, range: Range<u64>) -> Result<Bytes> {
        self.with_member(file.path, |stored| stored.read_range(range))
    }

    fn size(&self, path: &str) -> Result<u64> {
        Ok(self.contents_of(path)?.len)
    }

    fn open_local(&self, file: TreeFile<'_>, bound: Bound) -> Result<Option<OpenFile>> {
        self.with_member(file.path, |stored| stored.open_local(bound))
    }

    fn version(&self, _: &str) -> Option<FileVersion> {
        self.file.version()
    }

    fn stamp(&self, path: &str) -> Result<u64> {
        // Nothing is read from an archive that has changed, so the disk need not be asked again.
        Ok(self.contents_of(path)?.stamp(self.stamp))
    }

    fn on_disk(&self) -> OnDisk<'_> {
        OnDisk::Archive(&self.path)
    }
}

fn extension_of(path: &str) -> String {
    let extension = path[extension_start(path)..].trim_start_matches('.');
    extension.to_lowercase()
}

/// Whether a file is named as an archive is, even as one that cannot be read in place.
pub(crate) fn is_archive(path: &str) -> bool {
    let extension = extension_of(path);
    matches!(&*extension, "tar" | "zip") || STREAMED_EXTENSIONS.contains(&&*extension)
}

/// The table of contents of the archive called `path`.
fn members_of(file: &OpenFile, path: &str) -> Result<Members> {
    let start = file.read(0..file.len().min(SIGNATURE_BYTES))?;
    Ok(Members::new(match &*extension_of(path) {
        "zip" | "tar" if is_compressed(&start) => return Err(no_random_access()),
        "zip" => zip::members(file)?,
        "tar" if start.starts_with(LOCAL_HEADER_SIGNATURE) => zip::members(file)?,
        "tar" => tar_members(file)?,
        other if STREAMED_EXTENSIONS.contains(&other) => return Err(no_random_access()),
        _ => return Err(no_archive()),
    }))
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
    Error::new(ErrorKind::Unsupported, cause).with_help(
        "unpack it to a folder or a plain .tar, as with `tar -xf FILE` or \
         `gunzip -c FILE > OUT.tar`",
    )
}

fn no_archive() -> Error {
    let cause = "a dataset's root is a folder, a .zip or a .tar, and this is another file";
    Error::config(cause).with_help(
        "give the folder that holds the tasks; a manifest elsewhere goes after --manifest",
    )
}
