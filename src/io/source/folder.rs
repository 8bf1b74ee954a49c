//! A folder on a local or mounted disk.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use bytes::Bytes;
use walkdir::{DirEntry, WalkDir};

use super::open_file::stamp_of;
use super::{FileTree, FileVersion, OnDisk, OpenFile, TreeFile, is_ignored_name, name_is_not_utf8};
use crate::error::{Error, ErrorKind, Result};
use crate::io::output::{COMMITTED, UNFINISHED_WORK};
use crate::limits::Bound;

pub(super) struct FolderTree {
    /// As it was given, for messages.
    root: PathBuf,
    /// It stays the same folder if the working directory, or a link to the root, changes.
    absolute: PathBuf,
    /// Where files wait that have taken the place of the root's, if a pack is being written here.
    committed: Option<PathBuf>,
    identity: String,
    /// A disk that is unmounted leaves an empty folder behind, and this tells it from one that was
    /// always empty.
    had_files: bool,
}

impl FolderTree {
    pub fn open(root: &Path) -> Result<Self> {
        let absolute = fs::canonicalize(root)?;
        let work = absolute.join(UNFINISHED_WORK);
        Ok(Self {
            root: root.to_owned(),
            committed: work.is_dir().then(|| work.join(COMMITTED)),
            identity: absolute.display().to_string(),
            absolute,
            had_files: has_entries(root).unwrap_or(false),
        })
    }

    /// Opens a file for `work`, and names it in any error.
    fn with_file<T>(&self, path: &str, work: impl FnOnce(OpenFile) -> Result<T>) -> Result<T> {
        self.open_file(path)
            .and_then(work)
            .map_err(|error| self.blame_root_if_gone(error).in_file(self.locate(path)))
    }

    fn open_file(&self, path: &str) -> Result<OpenFile> {
        let in_place = || OpenFile::open(&self.absolute.join(path));
        let Some(committed) = &self.committed else {
            return in_place();
        };
        let either = || OpenFile::open(&committed.join(path)).or_else(|_| in_place());
        // The switch may begin between the two tries.
        either().or_else(|_| either())
    }

    /// A path of a walk, below the root as that was given.
    fn as_given(&self, path: &Path) -> PathBuf {
        let relative = path.strip_prefix(&self.absolute).unwrap_or(path);
        self.root.join(relative)
    }

    /// A disk that has gone away is no fault of one sample, which a loader might skip.
    fn blame_root_if_gone(&self, error: Error) -> Error {
        if error.kind() == ErrorKind::Missing && self.is_gone() {
            return Error::new(ErrorKind::Io, "the dataset's root is gone")
                .with_help("mount or restore it")
                .with_source(error);
        }
        error
    }

    fn is_gone(&self) -> bool {
        match has_entries(&self.absolute) {
            Ok(has_files) => self.had_files && !has_files,
            Err(_) => true,
        }
    }

    /// A path below the root, with `/` between its parts.
    fn relative(&self, path: &Path) -> Result<String> {
        // `Path::strip_prefix` would parse the root again for each file.
        let quick = path.to_str().zip(self.absolute.to_str());
        let quick = quick.and_then(|(path, root)| path.strip_prefix(root)?.strip_prefix('/'));
        let parsed = || path.strip_prefix(&self.absolute).unwrap_or(path).to_str();
        let Some(relative) = quick
            .filter(|it| !it.starts_with(['/', '.']))
            .or_else(parsed)
        else {
            return Err(name_is_not_utf8().in_file(self.as_given(path).display()));
        };
        Ok(relative.replace(std::path::MAIN_SEPARATOR, "/"))
    }
}

impl FileTree for FolderTree {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn locate(&self, path: &str) -> String {
        if path.is_empty() {
            self.root.display().to_string()
        } else {
            self.root.join(path).display().to_string()
        }
    }

    fn list(&self, folder: &str, visit: &mut dyn FnMut(Result<TreeFile<'_>>)) -> Result<()> {
        let is_wanted = |entry: &DirEntry| {
            entry.depth() == 0 || !is_ignored_name(&entry.file_name().to_string_lossy())
        };
        let walk = WalkDir::new(self.absolute.join(folder)).follow_links(true);
        for entry in walk.into_iter().filter_entry(is_wanted) {
            match entry {
                Ok(entry) if entry.depth() > 0 && entry.file_type().is_file() => {
                    match self.relative(entry.path()) {
                        Ok(path) => visit(Ok(TreeFile::at(&path))),
                        Err(error) => visit(Err(error)),
                    }
                }
                Ok(_) => {}
                Err(error) => {
                    if let Some((path, fault)) = fault_of_walk(error) {
                        visit(Err(fault.in_file(self.as_given(&path).display())));
                    }
                }
            }
        }
        Ok(())
    }

    fn read(&self, file: TreeFile<'_>, bound: Bound) -> Result<Bytes> {
        self.with_file(file.path, |open| open.read_whole(bound))
    }

    fn read_range(&self, file: TreeFile<'_>, range: Range<u64>) -> Result<Bytes> {
        self.with_file(file.path, |open| open.read(range))
    }

    fn size(&self, path: &str) -> Result<u64> {
        self.with_file(path, |open| Ok(open.len()))
    }

    fn open_local(&self, file: TreeFile<'_>, bound: Bound) -> Result<Option<OpenFile>> {
        self.with_file(file.path, |open| {
            bound.admit(open.len(), "the file")?;
            Ok(Some(open))
        })
    }

    fn version(&self, path: &str) -> Option<FileVersion> {
        FileVersion::of(&fs::metadata(self.absolute.join(path)).ok()?)
    }

    fn stamp(&self, path: &str) -> Result<u64> {
        let stamp = || stamp_of(&fs::metadata(self.absolute.join(path))?);
        stamp().map_err(|error| error.in_file(self.locate(path)))
    }

    fn on_disk(&self) -> OnDisk<'_> {
        OnDisk::Folder
    }
}

fn has_entries(folder: &Path) -> io::Result<bool> {
    Ok(fs::read_dir(folder)?.next().is_some())
}

/// What a failed step of a walk means for the dataset, if anything, and where it failed.
fn fault_of_walk(error: walkdir::Error) -> Option<(PathBuf, Error)> {
    let is_start = error.depth() == 0;
    // Only a loop of links has no path or no cause, and its files are listed once already.
    let path = error.path()?.to_owned();
    let cause = error.into_io_error()?;

    let name = path.file_name().unwrap_or_default();
    if !is_start && is_ignored_name(&name.to_string_lossy()) {
        return None;
    }
    if let Ok(target) = fs::read_link(&path)
        && !path.exists()
    {
        let message = format!("the link to {} leads nowhere", target.display());
        let error = Error::new(ErrorKind::Missing, message)
            .with_help("restore its target, or remove the link");
        return Some((path, error.with_source(cause)));
    }
    let is_absent = matches!(
        cause.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    );
    if is_start && is_absent {
        return None;
    }
    Some((path, Error::from(cause)))
}
