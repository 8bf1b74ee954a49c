//! The bytes of files, from a folder, an archive, an object store or a user's source.
//! Nothing here knows what they hold.

mod archive;
mod folder;
mod glob;
mod open_file;
mod own;
mod ranged;
#[cfg(feature = "s3")]
mod s3;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use archive::{is_archive, with_archives};
use bytes::Bytes;
pub(crate) use glob::{Glob, extension_start, with_stars};
pub(crate) use open_file::{FileVersion, OpenFile};
pub use own::DataSource;
pub(crate) use own::OwnSource;
pub(crate) use ranged::RangedFile;

use crate::error::{Error, ErrorKind, Result};
use crate::limits::Bound;

/// A file below a tree's root.
#[derive(Clone, Copy)]
pub(crate) struct TreeFile<'a> {
    /// Relative to the root, with `/` between its parts.
    pub path: &'a str,
    /// A number that changes with the contents, if one is known without asking.
    pub stamp: Option<u64>,
}

impl<'a> TreeFile<'a> {
    pub fn at(path: &'a str) -> Self {
        Self { path, stamp: None }
    }
}

/// A read-only tree of files. Its errors name the file.
pub(crate) trait FileTree: Send + Sync {
    /// The same for every way to spell the root.
    fn identity(&self) -> &str;

    /// The path or URL of a file, for messages.
    fn locate(&self, path: &str) -> String;

    /// Shows `visit` every file below `folder`, or what is wrong with it. Hidden files are left
    /// out, and a folder that is not there is empty.
    fn list(&self, folder: &str, visit: &mut dyn FnMut(Result<TreeFile<'_>>)) -> Result<()>;

    /// The whole file, unless it is larger than `bound`.
    fn read(&self, file: TreeFile<'_>, bound: Bound) -> Result<Bytes>;

    /// Exactly these bytes. A file that ends before them is corrupt.
    fn read_range(&self, file: TreeFile<'_>, range: Range<u64>) -> Result<Bytes>;

    /// As `read_range`, in one request, which fails if the file no longer has its stamp.
    fn read_unchanged(&self, file: TreeFile<'_>, range: Range<u64>) -> Result<Bytes> {
        self.read_range(file, range)
    }

    /// The length of a file.
    fn size(&self, path: &str) -> Result<u64>;

    /// The paths of the archives that it shows as folders.
    fn archives(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Opens a file that is within `bound`, to read several parts of it. A tree that is not
    /// local gives `None`, because each part would cost a round trip.
    fn open_local(&self, _file: TreeFile<'_>, _bound: Bound) -> Result<Option<OpenFile>> {
        Ok(None)
    }

    /// The version that the file would have if it were opened by `open_local` now.
    fn version(&self, _path: &str) -> Option<FileVersion> {
        None
    }

    /// A number that changes whenever the file is written or replaced.
    fn stamp(&self, path: &str) -> Result<u64>;

    /// Where its files lie, so that no output replaces one of them.
    fn on_disk(&self) -> OnDisk<'_>;

    /// Whether it answers without a round trip over a network.
    fn is_local(&self) -> bool {
        matches!(self.on_disk(), OnDisk::Folder | OnDisk::Archive(_))
    }
}

/// How a tree lies on this machine's disks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnDisk<'a> {
    /// Each file is at the path that [`FileTree::locate`] gives.
    Folder,
    /// All files are inside this one.
    Archive(&'a Path),
    /// It is on another machine.
    #[cfg_attr(not(feature = "s3"), allow(dead_code))]
    No,
    /// It is a user's source, which does not tell.
    Unknown,
}

/// Settings for an object store.
#[derive(Clone, Default)]
#[cfg_attr(not(feature = "s3"), allow(dead_code))]
pub(crate) struct Remote {
    pub options: Vec<(String, String)>,
    /// A folder for downloads, and the most bytes that it may hold.
    pub cache: Option<(PathBuf, u64)>,
}

/// Opens a folder, an archive, or an address such as `s3://bucket/prefix`.
#[cfg_attr(not(feature = "s3"), allow(unused_variables))]
pub(crate) fn open(root: &Path, remote: &Remote) -> Result<Arc<dyn FileTree>> {
    let Some((scheme, place)) = root.to_str().and_then(|root| root.split_once("://")) else {
        return open_on_disk(root).map_err(|error| error.in_file(root.display()));
    };
    #[cfg(feature = "s3")]
    if scheme.eq_ignore_ascii_case("s3") {
        return Ok(Arc::new(s3::Bucket::open(place, remote)?));
    }
    let cause = format!("this build cannot read {scheme}:// addresses");
    Err(Error::new(ErrorKind::Unsupported, cause)
        .in_file(root.display())
        .with_help("use a folder, or s3:// in a build with `--features s3`"))
}

fn open_on_disk(root: &Path) -> Result<Arc<dyn FileTree>> {
    if std::fs::metadata(root)?.is_dir() {
        Ok(Arc::new(folder::FolderTree::open(root)?))
    } else {
        Ok(Arc::new(archive::Archive::open(root)?))
    }
}

/// A file that may not be there.
pub(crate) fn optional(read: Result<Bytes>) -> Result<Option<Bytes>> {
    match read {
        Err(error) if error.kind() == ErrorKind::Missing => Ok(None),
        other => other.map(Some),
    }
}

/// A path from a manifest, with `/` between its parts, unless it leaves the root.
pub(crate) fn below_root(path: &str) -> Result<String> {
    let parts: Vec<&str> = path
        .split(['/', '\\'])
        .filter(|part| !matches!(*part, "" | "."))
        .collect();
    let has_drive = parts.first().is_some_and(|first| first.ends_with(':'));
    let is_absolute = path.starts_with(['/', '\\']) || has_drive;
    if is_absolute || parts.is_empty() || parts.contains(&"..") {
        return Err(
            Error::config(format!("{path:?} is not a path below the dataset's root"))
                .with_help("write it relative to the root, and link to files that lie elsewhere"),
        );
    }
    Ok(parts.join("/"))
}

/// The path below the root that `written` stands for in the file at `path`, unless it leaves the
/// root.
pub(crate) fn beside(path: &str, written: &str) -> Option<String> {
    let first = written.split(['/', '\\']).next()?;
    if first.is_empty() || first.ends_with(':') {
        return None;
    }
    let mut parts: Vec<&str> = path.split('/').collect();
    parts.pop();
    for part in written.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            name => parts.push(name),
        }
    }
    (!parts.is_empty()).then(|| parts.join("/"))
}

/// Whether a name is hidden, or is one that file managers and archivers leave behind.
pub(crate) fn is_ignored_name(name: &str) -> bool {
    name.starts_with('.') || name == "__MACOSX" || name.eq_ignore_ascii_case("Thumbs.db")
}

/// Whether any part of a path has such a name.
pub(crate) fn is_ignored_file(path: &str) -> bool {
    path.split('/').any(is_ignored_name)
}

pub(crate) fn is_below(folder: &str, path: &str) -> bool {
    path.strip_prefix(folder)
        .is_some_and(|rest| rest.starts_with('/'))
}

fn name_is_not_utf8() -> Error {
    Error::new(ErrorKind::Unsupported, "the name is not UTF-8").with_help("rename the file")
}

fn changed() -> Error {
    Error::new(ErrorKind::Io, "the file has changed since it was opened")
        .with_help("open the dataset again")
}

fn cut_short(needed: u64) -> Error {
    Error::corrupt(format!(
        "the file is cut short: it should have at least {needed} bytes"
    ))
}
