//! Each file's summary in the user's cache folder. If the cache fails, they are computed again.

use std::path::PathBuf;

use super::records::Records;
use crate::dataset::{Dataset, TaskId};
use crate::error::Result;
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::output;
use crate::io::version::StoredFormat;
use crate::runtime::digest::Digest;

const FORMAT: StoredFormat = StoredFormat {
    name: "statistics-cache",
    version: 1,
};
const SECTION: &str = "records";

/// A folder with one file for each task of each dataset.
#[derive(Clone)]
pub(crate) struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn new(folder: PathBuf) -> Self {
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        Self { folder }
    }

    /// The cache of this user, if the system has a place for one.
    pub fn of_user() -> Option<Self> {
        let given = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let given = given.filter(|folder| folder.is_absolute());
        let folder = given.or_else(dirs::cache_dir)?;
        Some(Self::new(folder.join("candle-multitask")))
    }

    /// A task has no file if nothing tells whether a user's format is still the same.
    fn path(&self, dataset: &Dataset, task: TaskId) -> Option<PathBuf> {
        let patterns = dataset.task(task).storage().patterns();
        // Another release may round differently, and cached figures must equal fresh ones.
        let key = Digest::default()
            .text(env!("CARGO_PKG_VERSION"))
            .text(dataset.source.identity())
            .text(&patterns.unwrap_or_default().join("\n"))
            .number(dataset.lineages[task].hash)
            .number(dataset.task(task).storage().formats.fingerprint()?);
        let name = format!("{:032x}.safetensors", key.finish_wide());
        Some(self.folder.join(name))
    }

    pub(super) fn load(&self, dataset: &Dataset, task: TaskId) -> Records {
        let mut records = Records::new(dataset.task(task));
        if let Some(path) = self.path(dataset, task)
            && let Ok(file) = ChecksummedFile::read(&path, FORMAT)
        {
            records.load(&file, SECTION);
        }
        records
    }

    /// Replaces the file in one step. Processes that share it see one's records or another's, and
    /// never a mixture.
    pub(super) fn store(&self, dataset: &Dataset, task: TaskId, records: Records) {
        let Some(path) = self.path(dataset, task) else {
            return;
        };
        let write = || -> Result<()> {
            let mut file = ChecksummedFile::default();
            records.store(&mut file, SECTION)?;
            output::create_folder(&self.folder)?;
            file.write(&path, FORMAT)
        };
        // A cache that cannot be written only costs time.
        let _ = write();
    }
}
