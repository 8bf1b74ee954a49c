//! Per-file summaries in the user's cache folder. Whatever goes wrong with it, they are computed again.

use std::path::PathBuf;

use super::Dataset;
use crate::dataset::statistics::Summary;
use crate::dataset::statistics::records::Records;
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::output;
use crate::runtime::digest::Digest;
use crate::task::Location;

const PURPOSE: &str = "statistics-cache";

#[derive(Clone)]
pub(crate) struct Cache(pub PathBuf);

impl Cache {
    /// The cache of this user, if the system has a place for one.
    pub fn of_user() -> Option<Self> {
        let given = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .filter(|folder| folder.is_absolute());
        given
            .or_else(dirs::cache_dir)
            .map(|folder| Self(folder.join("candle-multitask")))
    }

    fn path(&self, dataset: &Dataset, task: usize) -> PathBuf {
        let pattern = if let Location::Pattern(pattern) = &dataset.graph.tasks[task].location {
            pattern
        } else {
            ""
        };
        // Another release may round differently, and cached statistics must have the bits of fresh ones.
        let key = Digest::default()
            .text(env!("CARGO_PKG_VERSION"))
            .text(dataset.source.identity())
            .text(pattern)
            .number(dataset.graph.lineages[task]);
        self.0
            .join(format!("{:032x}.safetensors", key.finish_wide()))
    }

    pub(super) fn load(&self, dataset: &Dataset, task: usize) -> Records {
        let mut records = Records::new(Summary::empty(dataset.graph.tasks[task].representation()));
        let _ = ChecksummedFile::read(&self.path(dataset, task), PURPOSE)
            .and_then(|file| records.load(&file, "records"));
        records
    }

    /// Replaces the file in one step, so processes that share it see one or another's records, never a mixture.
    pub(super) fn store(&self, dataset: &Dataset, task: usize, records: Records) {
        let mut file = ChecksummedFile::default();
        let stored = records
            .store(&mut file, "records")
            .and_then(|()| output::create_folder(&self.0));
        let _ = stored.and_then(|()| file.write(&self.path(dataset, task), PURPOSE));
    }
}
