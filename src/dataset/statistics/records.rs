//! One task's per-file summaries, as the cache and the parts of a split job keep them.

use std::collections::HashMap;

use super::Summary;
use crate::error::{Error, Result};
use crate::io::format::checksummed::ChecksummedFile;

/// What a summary is of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Key {
    /// A hash of the sample's id.
    pub sample: u64,
    /// A hash of all that the values depend on, so that a stale summary is never found.
    pub contents: u64,
}

/// Rows of equal length: the two words of a key, then those of a summary.
pub(crate) struct Records {
    empty: Summary,
    width: usize,
    words: Vec<u64>,
    starts: HashMap<u64, usize>,
}

impl Records {
    /// No records, of the task whose empty summary this is.
    pub fn new(empty: Summary) -> Self {
        Self {
            width: 2 + empty.to_words().len(),
            empty,
            words: Vec::new(),
            starts: HashMap::new(),
        }
    }

    pub fn get(&self, key: Key) -> Option<Summary> {
        let row = &self.words[*self.starts.get(&key.sample)?..][..self.width];
        self.empty
            .with_words(&row[2..])
            .filter(|_| row[1] == key.contents)
    }

    /// Replaces any record of the same sample.
    pub fn insert(&mut self, key: Key, summary: &Summary) {
        self.insert_row(&[&[key.sample, key.contents], &*summary.to_words()].concat());
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// These, with those of `newer` added or in their place.
    pub fn with(mut self, newer: Self) -> Self {
        if self.is_empty() {
            return newer;
        }
        newer
            .words
            .chunks_exact(newer.width)
            .for_each(|row| self.insert_row(row));
        self
    }

    fn insert_row(&mut self, row: &[u64]) {
        let start = *self.starts.entry(row[0]).or_insert(self.words.len());
        self.words.splice(
            start..self.words.len().min(start + self.width),
            row.iter().copied(),
        );
    }

    /// Adds the records that `file` keeps under `name`.
    pub fn load(&mut self, file: &ChecksummedFile, name: &str) -> Result<()> {
        let words = file.get::<u64>(name)?;
        if !words.len().is_multiple_of(self.width) {
            return Err(Error::corrupt("its records are those of another task"));
        }
        words
            .chunks_exact(self.width)
            .for_each(|row| self.insert_row(row));
        Ok(())
    }

    pub fn store(self, file: &mut ChecksummedFile, name: &str) -> Result<()> {
        file.put(name, self.words)
    }
}
