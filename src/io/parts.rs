//! Work that ranks share out: each part is written whole into one folder, and a merge reads all.
//!
//! Statistics, scores and the receipts of a pack all go this way. A part's name says which of how
//! many it is, and the part itself says what it was made from.

use std::path::{Path, PathBuf};
use std::{fs, io};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::format::checksummed::ChecksummedFile;
use super::output;
use super::version::StoredFormat;
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::rank::Rank;

const EXTENSION: &str = ".safetensors";
const ORIGIN: &str = "origin";

/// Hashes of what a part was made from.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct PartOrigin {
    pub settings: u64,
    pub files: u64,
}

/// The parts of one format in a folder.
#[derive(Clone, Copy)]
pub(crate) struct Parts<'a> {
    pub folder: &'a Path,
    pub format: StoredFormat,
}

impl Parts<'_> {
    /// `origin` must have been found before the files were read, so that a change meanwhile is
    /// noticed.
    pub fn write(&self, rank: Rank, origin: PartOrigin, mut part: ChecksummedFile) -> Result<()> {
        part.put_json(ORIGIN, &origin)?;
        output::create_folder(self.folder)?;
        part.write(&self.path(rank), self.format)
    }

    /// A part, unless it is missing or was made from something else.
    pub fn read(&self, rank: Rank, origin: PartOrigin) -> Result<ChecksummedFile> {
        let path = self.path(rank);
        let read = || {
            if !path.is_file() {
                let cause = format!("rank {} of {} has no part", rank.index(), rank.size());
                let help = "let every rank finish before merging";
                return Err(Error::new(ErrorKind::Missing, cause).with_help(help));
            }
            let part = ChecksummedFile::read(&path, self.format);
            let part = part.map_err(|error| error.with_help("run this rank again"))?;
            check_origin(part.get_json(ORIGIN)?, origin)?;
            Ok(part)
        };
        read().map_err(|error| error.in_file(path.display()))
    }

    /// What `merge` makes of the parts of all ranks, which it [reads](Self::read).
    ///
    /// Earlier runs and stray files may suggest other numbers of ranks. Each number is tried, the
    /// newest first, and the error is that of the newest real part.
    pub fn merge<T>(&self, merge: impl Fn(Ranks) -> Result<T>) -> Result<T> {
        let runs = self.runs();
        let runs = runs.map_err(|error| Error::from(error).in_file(self.folder.display()))?;
        let mut failures = Vec::new();
        for (size, newest) in runs {
            match merge(Ranks { next: 0, size }) {
                Ok(merged) => return Ok(merged),
                Err(error) => failures.push((newest, error)),
            }
        }
        let is_real = |rank| ChecksummedFile::read(&self.path(rank), self.format).is_ok();
        let telling = failures.iter().find(|&&(newest, _)| is_real(newest));
        Err(match telling.or(failures.first()) {
            Some((_, error)) => error.clone(),
            None => Error::new(ErrorKind::Missing, "there are no parts")
                .in_file(self.folder.display())
                .with_help("let every rank write its part into this folder before merging"),
        })
    }

    pub fn path(&self, rank: Rank) -> PathBuf {
        let (name, index, size) = (self.format.name, rank.index(), rank.size());
        self.folder
            .join(format!("{name}-{index}-of-{size}{EXTENSION}"))
    }

    /// The rank whose part has this file name.
    fn rank_of(&self, name: &str) -> Option<Rank> {
        let numbers = name.strip_prefix(self.format.name)?;
        let numbers = numbers.strip_prefix('-')?.strip_suffix(EXTENSION)?;
        let (index, size) = numbers.split_once("-of-")?;
        // A larger number of ranks could overflow when their shares are worked out.
        let size: u32 = size.parse().ok()?;
        Rank::new(index.parse().ok()?, size as usize).ok()
    }

    /// Each number of ranks in the folder's names with its newest part, the newest first.
    fn runs(&self) -> io::Result<IndexMap<usize, Rank>> {
        let mut parts = Vec::new();
        for entry in fs::read_dir(self.folder)? {
            let entry = entry?;
            if let Some(rank) = self.rank_of(&entry.file_name().to_string_lossy()) {
                parts.push((entry.metadata()?.modified()?, rank));
            }
        }
        parts.sort_by_key(|&(time, rank)| (time, rank.size(), rank.index()));
        let mut runs = IndexMap::new();
        for (_, rank) in parts.into_iter().rev() {
            runs.entry(rank.size()).or_insert(rank);
        }
        Ok(runs)
    }
}

/// All ranks of a run, in order.
pub(crate) struct Ranks {
    next: usize,
    size: usize,
}

impl Iterator for Ranks {
    type Item = Rank;

    fn next(&mut self) -> Option<Rank> {
        let rank = Rank::new(self.next, self.size).ok()?;
        self.next += 1;
        Some(rank)
    }
}

fn check_origin(found: PartOrigin, expected: PartOrigin) -> Result<()> {
    let cause = if found.settings != expected.settings {
        "this part was made with other tasks, samples or options"
    } else if found.files != expected.files {
        "the files that this part was made from have changed since"
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::State, cause)
        .with_help("give the merge the arguments of the ranks, or run this rank again"))
}
