//! Keeping each file's summary: the keys that it is found by, its records, and the user's cache.
//!
//! A stale figure has another key, and is never found. If the cache fails, it is computed again.

use std::collections::HashMap;
use std::path::PathBuf;

use super::Summary;
use crate::dataset::{Dataset, PerTask, SampleId, SampleReader, TaskId};
use crate::error::Result;
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::output;
use crate::io::version::StoredFormat;
use crate::runtime::digest::{self, Digest};
use crate::task::Task;

/// What one file's summary is of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SummaryKey {
    /// A hash of the sample's id.
    pub sample: u64,
    /// A hash of all that the values depend on.
    pub contents: u64,
    /// Whether every entry that they are read from has a stamp. If not, they may change unnoticed.
    pub is_stamped: bool,
}

/// The key of each of `tasks` in one sample. The files are asked for their stamps.
pub(crate) fn summary_keys(
    dataset: &Dataset,
    tasks: &[TaskId],
    sample: SampleId,
) -> Result<Vec<SummaryKey>> {
    let has_no_file = |task| dataset.file(task, sample).is_none();
    let unknown = SummaryKey {
        sample: digest::of_bytes(dataset.id(sample).as_bytes()),
        contents: 0,
        is_stamped: true,
    };
    let mut keys = dataset.graph.tasks.map(|_| unknown);
    for task in dataset.graph.with_dependencies(tasks, has_no_file) {
        keys[task] = key_of(dataset, task, sample, &keys).map_err(dataset.blame(task, sample))?;
    }
    Ok(tasks.iter().map(|&task| keys[task]).collect())
}

/// `known` has the keys of the task's mask and, if it is derived, of its inputs.
fn key_of(
    dataset: &Dataset,
    task: TaskId,
    sample: SampleId,
    known: &PerTask<SummaryKey>,
) -> Result<SummaryKey> {
    let graph = &dataset.graph;
    let mut is_stamped = true;
    let mut digest = Digest::default()
        .number(dataset.lineages[task].hash)
        .text(dataset.id(sample));
    if let Some(mask) = graph.masks[task] {
        is_stamped &= known[mask].is_stamped;
        digest = digest.number(known[mask].contents);
    }
    let mut stamped = dataset.file(task, sample);
    if stamped.is_none() {
        let inputs = graph.inputs[task].iter().map(|&input| known[input]);
        is_stamped &= inputs.clone().all(|input| input.is_stamped);
        digest = digest.numbers(inputs.map(|input| input.contents));
        if let Some(image) = graph.camera_image_for(task)
            && dataset.has(task, sample)
        {
            stamped = dataset.file(image, sample);
            if stamped.is_none() {
                let size = SampleReader::new(dataset, sample).camera_image_size(image)?;
                digest = digest.numbers([size.height as u64, size.width as u64]);
            }
        }
    }
    if let Some(entry) = stamped {
        match entry.stamp()? {
            Some(stamp) => digest = digest.number(stamp),
            None => is_stamped = false,
        }
    }
    Ok(SummaryKey {
        sample: known[task].sample,
        contents: digest.finish(),
        is_stamped,
    })
}

/// What a pack stores a task's total under, given the hash of the samples' ids.
pub(crate) fn total_key(dataset: &Dataset, task: TaskId, ids: u64) -> u64 {
    let lineage = dataset.lineages[task].hash;
    Digest::default().numbers([lineage, ids]).finish()
}

/// A row starts with the two hashes of its key.
const KEY_WORDS: usize = 2;

/// Rows of equal length: the words of a key, then those of a summary.
pub(super) struct Records {
    /// The summary of no data, which gives the others their form.
    empty: Summary,
    row_len: usize,
    words: Vec<u64>,
    /// Where each sample's row starts.
    starts: HashMap<u64, usize>,
}

impl Records {
    /// No records yet.
    pub fn new(task: &Task) -> Self {
        let empty = Summary::empty(task);
        Self {
            row_len: KEY_WORDS + empty.to_words().len(),
            empty,
            words: Vec::new(),
            starts: HashMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    pub fn get(&self, key: SummaryKey) -> Option<Summary> {
        let start = *self.starts.get(&key.sample)?;
        let (stored_key, summary) = self.words[start..][..self.row_len].split_at(KEY_WORDS);
        if stored_key != [key.sample, key.contents] {
            return None;
        }
        self.empty.with_words(summary)
    }

    /// Replaces any record of the same sample.
    pub fn insert(&mut self, key: SummaryKey, summary: &Summary) {
        let mut row = vec![key.sample, key.contents];
        row.extend(summary.to_words());
        self.insert_rows(&row);
    }

    /// These, with those of `newer` added or in their place.
    pub fn updated_by(mut self, newer: Self) -> Self {
        if self.is_empty() {
            return newer;
        }
        self.insert_rows(&newer.words);
        self
    }

    fn insert_rows(&mut self, words: &[u64]) {
        for row in words.chunks_exact(self.row_len) {
            let sample = row[0];
            match self.starts.get(&sample) {
                Some(&start) => self.words[start..][..row.len()].copy_from_slice(row),
                None => {
                    self.starts.insert(sample, self.words.len());
                    self.words.extend(row);
                }
            }
        }
    }

    /// Adds the records that `file` keeps under `section`, if it has any of this form.
    pub fn load(&mut self, file: &ChecksummedFile, section: &str) {
        if let Ok(words) = file.get::<u64>(section)
            && words.len().is_multiple_of(self.row_len)
        {
            self.insert_rows(&words);
        }
    }

    pub fn store(self, file: &mut ChecksummedFile, section: &str) -> Result<()> {
        file.put(section, self.words)
    }
}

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

    pub fn folder(&self) -> &std::path::Path {
        &self.folder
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
        let place = dataset.task(task).storage().place();
        // Another release may round differently, and cached figures must equal fresh ones.
        let key = Digest::default()
            .text(env!("CARGO_PKG_VERSION"))
            .text(dataset.tree.identity())
            .text(&place.join("\n"))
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
