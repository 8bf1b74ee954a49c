//! Scores that many processes share out: each writes a part, and one merges the parts.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::comparison::Comparison;
use super::totals::Totals;
use crate::dataset::SampleId;
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::output;
use crate::io::version::StoredFormat;
use crate::runtime::rank::Rank;

const FORMAT: StoredFormat = StoredFormat {
    name: "scores-part",
    version: 1,
};
const EXTENSION: &str = ".safetensors";
const ORIGIN: &str = "origin";

/// Hashes of what a part was made from.
#[derive(Serialize, Deserialize)]
struct Origin {
    settings: u64,
    files: u64,
}

impl Origin {
    fn of(comparison: &Comparison, rank: Rank) -> Result<Self> {
        Ok(Self {
            settings: comparison.hash_settings(),
            files: comparison.hash_files(share(comparison, rank))?,
        })
    }
}

pub(super) fn write(comparison: &Comparison, rank: Rank, folder: &Path) -> Result<()> {
    let mut file = ChecksummedFile::default();
    file.put_json(ORIGIN, &Origin::of(comparison, rank)?)?;
    let totals = Totals::of_samples(comparison, share(comparison, rank))?;
    for (index, total) in totals.tasks.iter().enumerate() {
        total.metrics.store(&mut file, &metrics_section(index))?;
        file.put_json(&worst_section(index), &total.worst)?;
        file.put_json(&transposed_section(index), &total.transposed)?;
    }
    output::create_folder(folder)?;
    file.write(&path_of(rank, folder), FORMAT)
}

pub(super) fn merge(comparison: &Comparison, folder: &Path) -> Result<Totals> {
    let newest = newest_rank(folder).map_err(|error| Error::from(error).in_file(folder.display()));
    let Some(newest) = newest? else {
        return Err(Error::new(ErrorKind::Missing, "there are no parts")
            .in_file(folder.display())
            .with_help("score each rank's share into this folder before merging"));
    };
    let mut totals = Totals::empty(comparison)?;
    for index in 0..newest.size() {
        let rank = Rank::new(index, newest.size())?;
        let path = path_of(rank, folder);
        let added = add_part(comparison, rank, &path, &mut totals);
        added.map_err(|error| error.in_file(path.display()))?;
    }
    Ok(totals)
}

fn add_part(comparison: &Comparison, rank: Rank, path: &Path, totals: &mut Totals) -> Result<()> {
    if !path.exists() {
        let cause = format!("rank {} of {} has no part", rank.index(), rank.size());
        let help = "let every rank finish before merging";
        return Err(Error::new(ErrorKind::Missing, cause).with_help(help));
    }
    let file = ChecksummedFile::read(path, FORMAT)?;
    check_origin(&file.get_json(ORIGIN)?, &Origin::of(comparison, rank)?)?;
    for (index, total) in totals.tasks.iter_mut().enumerate() {
        total.metrics.merge_stored(&file, &metrics_section(index))?;
        total.worst.merge(&file.get_json(&worst_section(index))?);
        let transposed: u64 = file.get_json(&transposed_section(index))?;
        total.transposed = total.transposed.saturating_add(transposed);
    }
    Ok(())
}

fn check_origin(found: &Origin, expected: &Origin) -> Result<()> {
    let cause = if found.settings != expected.settings {
        "this part was scored with other tasks, samples or options"
    } else if found.files != expected.files {
        "the predictions, the truth or a manifest have changed since this part was scored"
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::State, cause)
        .with_help("give the merge the arguments of the ranks, or run this rank again"))
}

fn share(comparison: &Comparison, rank: Rank) -> &[SampleId] {
    let samples = comparison.samples();
    &samples[rank.share(samples.len())]
}

fn metrics_section(task: usize) -> String {
    format!("{task}.metrics")
}

fn worst_section(task: usize) -> String {
    format!("{task}.worst")
}

fn transposed_section(task: usize) -> String {
    format!("{task}.transposed")
}

fn path_of(rank: Rank, folder: &Path) -> PathBuf {
    let name = FORMAT.name;
    folder.join(format!(
        "{name}-{}-of-{}{EXTENSION}",
        rank.index(),
        rank.size()
    ))
}

/// The rank whose part has this file name.
fn rank_of(name: &str) -> Option<Rank> {
    let numbers = name.strip_prefix(FORMAT.name)?.strip_suffix(EXTENSION)?;
    let (index, size) = numbers.strip_prefix('-')?.split_once("-of-")?;
    Rank::new(index.parse().ok()?, size.parse().ok()?).ok()
}

/// The newest part tells the number of ranks, since an earlier run may have had another.
fn newest_rank(folder: &Path) -> io::Result<Option<Rank>> {
    let mut parts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if let Some(rank) = rank_of(&entry.file_name().to_string_lossy()) {
            parts.push((entry.metadata()?.modified()?, rank));
        }
    }
    let newest = parts.into_iter().max_by_key(|&(time, _)| time);
    Ok(newest.map(|(_, rank)| rank))
}
