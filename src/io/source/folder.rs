//! A folder on a local or mounted disk.
//!
//! Files are read, never mapped: a mapped file that shrinks would end the process with a bus error.

use std::fs;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use walkdir::WalkDir;

use super::{File, Source, cut_short, is_litter};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Bound;
use crate::runtime::digest::Digest;
use crate::runtime::memory::Scratch;

pub(super) struct Folder {
    root: PathBuf,
    identity: String,
    had_files: bool,
}

impl Folder {
    pub fn open(root: &Path) -> Result<Self> {
        let absolute =
            fs::canonicalize(root).map_err(|error| Error::from(error).in_file(root.display()))?;
        if !absolute.is_dir() {
            return Err(Error::config("a dataset's root is a folder, and this is a file")
                .in_file(root.display())
                .with_help("give the folder that holds the tasks; a manifest elsewhere goes after --manifest"));
        }
        let had_files = fs::read_dir(root).is_ok_and(|mut entries| entries.next().is_some());
        Ok(Self {
            root: root.to_owned(),
            identity: absolute.display().to_string(),
            had_files,
        })
    }

    /// Reads the part of a file that `choose` picks, given its length.
    fn read_part(
        &self,
        path: &str,
        choose: impl FnOnce(u64) -> Result<Range<u64>>,
    ) -> Result<Bytes> {
        let attempt = || {
            let path = self.root.join(path);
            // Opening a named pipe would wait for a writer for ever.
            if !fs::metadata(&path)?.is_file() {
                return Err(Error::corrupt("it is not a plain file"));
            }
            let mut file = fs::File::open(path)?;
            let range = choose(file.metadata()?.len())?;
            let mut buffer = Scratch::for_file((range.end - range.start) as usize, range.start)?;
            if range.start > 0 {
                file.seek(io::SeekFrom::Start(range.start))?;
            }
            match file.read_exact(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    Err(cut_short(range.end))
                }
                result => Ok(result.map(|()| buffer.freeze())?),
            }
        };
        // A disk that has gone away is no fault of one sample, which a loader might skip.
        let is_gone = |error: &Error| {
            error.kind() == ErrorKind::Missing
                && fs::read_dir(&self.root).map_or(true, |mut entries| {
                    self.had_files && entries.next().is_none()
                })
        };
        let gone = || {
            Error::new(ErrorKind::Io, "the dataset's root is gone").with_help("mount or restore it")
        };
        attempt().map_err(|error| {
            if is_gone(&error) { gone() } else { error }.in_file(self.locate(path))
        })
    }

    fn relative(&self, path: &Path) -> Result<String> {
        let relative = path
            .strip_prefix(&self.root)
            .unwrap_or(path)
            .to_str()
            .ok_or_else(|| {
                Error::new(ErrorKind::Unsupported, "the name is not UTF-8")
                    .in_file(path.display())
                    .with_help("rename the file")
            })?;
        Ok(relative.replace(std::path::MAIN_SEPARATOR, "/"))
    }
}

/// What a failed step of a walk means for the dataset, if anything.
fn fault(error: walkdir::Error) -> Option<Error> {
    // Only a loop of links has no path or no cause, and its files are listed once already.
    let (path, depth) = (error.path()?.to_owned(), error.depth());
    let cause = error.into_io_error()?;
    if depth > 0
        && path
            .file_name()
            .is_some_and(|name| is_litter(&name.to_string_lossy()))
    {
        return None;
    }
    let error = match fs::read_link(&path) {
        Ok(target) if !path.exists() => Error::new(
            ErrorKind::Missing,
            format!("the link to {} leads nowhere", target.display()),
        )
        .with_help("restore its target, or remove the link"),
        _ if depth == 0
            && matches!(
                cause.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            return None;
        }
        _ => cause.into(),
    };
    Some(error.in_file(path.display()))
}

impl Source for Folder {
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

    fn list(&self, folder: &str, visit: &mut dyn FnMut(Result<File<'_>>)) -> Result<()> {
        let walk = WalkDir::new(self.root.join(folder))
            .follow_links(true)
            .into_iter();
        for entry in walk.filter_entry(|entry| {
            entry.depth() == 0 || !is_litter(&entry.file_name().to_string_lossy())
        }) {
            match entry {
                Ok(entry) if entry.depth() > 0 && entry.file_type().is_file() => {
                    match self.relative(entry.path()) {
                        Ok(path) => visit(Ok(File::at(&path))),
                        Err(error) => visit(Err(error)),
                    }
                }
                Ok(_) => {}
                Err(error) => fault(error).into_iter().for_each(|error| visit(Err(error))),
            }
        }
        Ok(())
    }

    fn read(&self, file: File<'_>, bound: Bound) -> Result<Bytes> {
        self.read_part(file.path, |len| {
            bound.admit(len, "the file").map(|_| 0..len)
        })
    }

    fn read_range(&self, file: File<'_>, range: Range<u64>) -> Result<Bytes> {
        self.read_part(file.path, |len| {
            if range.end <= len {
                Ok(range)
            } else {
                Err(cut_short(range.end))
            }
        })
    }

    fn stamp(&self, path: &str) -> Result<u64> {
        let found =
            fs::metadata(self.root.join(path)).and_then(|file| Ok((file.len(), file.modified()?)));
        let (len, modified) =
            found.map_err(|error| Error::from(error).in_file(self.locate(path)))?;
        let age = modified
            .duration_since(UNIX_EPOCH)
            .unwrap_or_else(|before| before.duration());
        Ok(Digest::default()
            .numbers([len, age.as_secs(), age.subsec_nanos().into()])
            .finish())
    }

    fn is_local(&self) -> bool {
        true
    }
}
