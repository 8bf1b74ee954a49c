//! One task's summaries of many files, as the cache and the parts of a shared job keep them.

use std::collections::HashMap;

use super::Summary;
use super::keys::SummaryKey;
use crate::error::Result;
use crate::io::format::checksummed::ChecksummedFile;
use crate::task::Task;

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
