//! Files that appear whole or not at all.

use std::io::Write;
use std::path::Path;
use std::{fs, io};

use crate::error::{Error, Result};

/// The start of the name of a file that is still being written.
pub(crate) const UNFINISHED: &str = ".multitask-";

/// Writes `bytes` to `path` through a temporary file, and waits until they are on disk.
pub(crate) fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_with(path, |file| {
        file.write_all(bytes).and_then(|()| file.sync_all())
    })
}

/// Lets `fill` write a temporary file, which then replaces `path`.
pub(crate) fn write_with(
    path: &Path,
    fill: impl FnOnce(&mut fs::File) -> io::Result<()>,
) -> Result<()> {
    let attempt = || {
        // Renaming over a link or a device, such as /dev/null, would replace it instead of writing to it.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        if fs::metadata(&path).is_ok_and(|existing| !existing.is_file()) {
            return Err(io::Error::other("it exists and is not a plain file"));
        }
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."));
        let create = |path: &Path| fs::File::create_new(path);
        let mut file = tempfile::Builder::new()
            .prefix(UNFINISHED)
            .make_in(folder, create)?;
        fill(file.as_file_mut())?;
        file.persist(&path)?;
        Ok(())
    };
    attempt().map_err(|error| {
        Error::from(error)
            .within("cannot write")
            .in_file(path.display())
    })
}

pub(crate) fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|error| {
        Error::from(error)
            .within("cannot create the folder")
            .in_file(path.display())
    })
}
