//! Files that appear whole or not at all.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use tempfile::{NamedTempFile, PersistError};

use crate::error::{Error, Result};
use crate::runtime::threads::interrupted;

/// The start of the name of a file that is still being written.
pub(crate) const UNFINISHED: &str = ".multitask-";

/// The folder that holds what is done so far while a pack is being written.
pub(crate) const UNFINISHED_WORK: &str = "pack-unfinished";
/// The folder in it whose files count in place of the pack's own, until they have been moved there.
/// One rename of this folder thus replaces them all.
pub(crate) const COMMITTED: &str = "committed";

static UNFINISHED_FILES: UnfinishedFiles = UnfinishedFiles::new();

/// Deletes the temporary files that this crate is writing, and makes every later write fail.
///
/// Each file is written under a temporary name and renamed once it is whole. An interrupt ends the
/// process without running destructors, which would leave those files behind. Call this when your
/// program is interrupted, just before it exits. It takes a lock, so call it from an ordinary
/// thread, as the `ctrlc` crate runs its handlers, and not from a raw signal handler.
pub fn remove_unfinished_files() {
    UNFINISHED_FILES.remove_all();
}

/// Writes `bytes` to `path` through a temporary file, and waits until they are on disk.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_with(path, |file| {
        file.write_all(bytes)?;
        file.sync_all()
    })
}

/// As [`write`], but it is an error if `path` exists, even if it appears meanwhile.
#[cfg(feature = "cli")]
pub(crate) fn write_new(path: &Path, bytes: &[u8]) -> Result<()> {
    let fill = |file: &mut fs::File| Ok(file.write_all(bytes).and_then(|()| file.sync_all())?);
    UNFINISHED_FILES
        .finish(path, fill, NamedTempFile::persist_noclobber)
        .map_err(|error| error.within("cannot write").in_file(path.display()))
}

/// Lets `fill` write a temporary file, which then replaces `path`.
pub(crate) fn write_with(
    path: &Path,
    fill: impl FnOnce(&mut fs::File) -> io::Result<()>,
) -> Result<()> {
    produce(path, |file| Ok(fill(file)?))
}

/// As [`write_with`], for contents that are made while they are written, which may itself fail.
pub(crate) fn produce(path: &Path, fill: impl FnOnce(&mut fs::File) -> Result<()>) -> Result<()> {
    UNFINISHED_FILES
        .replace(path, fill)
        .map_err(|error| error.within("cannot write").in_file(path.display()))
}

pub(crate) fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|error| {
        Error::from(error)
            .within("cannot create the folder")
            .in_file(path.display())
    })
}

/// The temporary files that are being written.
struct UnfinishedFiles(Mutex<State>);

struct State {
    paths: Vec<PathBuf>,
    interrupted: bool,
}

impl UnfinishedFiles {
    const fn new() -> Self {
        Self(Mutex::new(State {
            paths: Vec::new(),
            interrupted: false,
        }))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn replace(&self, path: &Path, fill: impl FnOnce(&mut fs::File) -> Result<()>) -> Result<()> {
        self.finish(path, fill, NamedTempFile::persist)
    }

    fn finish(
        &self,
        path: &Path,
        fill: impl FnOnce(&mut fs::File) -> Result<()>,
        persist: fn(NamedTempFile, PathBuf) -> Result<fs::File, PersistError>,
    ) -> Result<()> {
        // Renaming over a link or a device, such as /dev/null, would replace it instead of writing
        // to it.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        if fs::metadata(&path).is_ok_and(|existing| !existing.is_file()) {
            return Err(io::Error::other("it exists and is not a plain file").into());
        }
        let mut file = self.create_in(folder_of(&path))?;
        let temporary = file.path().to_owned();
        let written = fill(file.as_file_mut()).and_then(|()| {
            persist(file, path).map_err(io::Error::from)?;
            Ok(())
        });

        let mut state = self.lock();
        state.paths.retain(|path| *path != temporary);
        if written.is_err() && state.interrupted {
            return Err(interrupted());
        }
        written
    }

    fn create_in(&self, folder: &Path) -> Result<NamedTempFile> {
        // The lock is held while the file is made, so that `remove_all` cannot miss it.
        let mut state = self.lock();
        if state.interrupted {
            return Err(interrupted());
        }
        // `create_new` gives the usual permissions, where tempfile's own files are private.
        let file = tempfile::Builder::new()
            .prefix(UNFINISHED)
            .make_in(folder, |path| fs::File::create_new(path))?;
        state.paths.push(file.path().to_owned());
        Ok(file)
    }

    fn remove_all(&self) {
        let mut state = self.lock();
        state.interrupted = true;
        for path in state.paths.drain(..) {
            // A file that has just been finished is no longer there.
            let _ = fs::remove_file(path);
        }
    }
}

fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interrupt_removes_what_is_being_written_and_stops_later_writes() {
        let folder = tempfile::tempdir().unwrap();
        let count_files = || fs::read_dir(folder.path()).unwrap().count();
        let path = folder.path().join("result");
        let files = UnfinishedFiles::new();
        files
            .replace(&path, |file| Ok(file.write_all(b"old")?))
            .unwrap();

        let interrupted = files.replace(&path, |file| {
            assert_eq!(count_files(), 2);
            files.remove_all();
            assert_eq!(count_files(), 1);
            Ok(file.write_all(b"new")?)
        });
        assert_eq!(
            interrupted.unwrap_err().cause(),
            "the program was interrupted"
        );

        let later = files.replace(&path, |_| panic!("no file may be made"));
        assert_eq!(later.unwrap_err().cause(), "the program was interrupted");
        assert_eq!(count_files(), 1);
        assert_eq!(fs::read(&path).unwrap(), b"old");
    }
}
