//! Scores that many processes share out: each writes a part, and one merges the parts.

use std::path::Path;

use super::comparison::Comparison;
use super::totals::Totals;
use crate::dataset::SampleId;
use crate::error::Result;
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::parts::{Origin, Parts};
use crate::io::version::StoredFormat;
use crate::runtime::rank::Rank;

const FORMAT: StoredFormat = StoredFormat {
    name: "scores-part",
    version: 1,
};

fn parts(folder: &Path) -> Parts<'_> {
    let format = FORMAT;
    Parts { folder, format }
}

fn origin(comparison: &Comparison, rank: Rank) -> Result<Origin> {
    Ok(Origin {
        settings: comparison.hash_settings(),
        files: comparison.hash_files(share(comparison, rank))?,
    })
}

pub(super) fn write(comparison: &Comparison, rank: Rank, folder: &Path) -> Result<()> {
    let mut file = ChecksummedFile::default();
    let origin = origin(comparison, rank)?;
    let totals = Totals::of_samples(comparison, share(comparison, rank))?;
    for (index, total) in totals.tasks.iter().enumerate() {
        total.metrics.store(&mut file, &metrics_section(index))?;
        file.put_json(&worst_section(index), &total.worst)?;
    }
    parts(folder).write(rank, origin, file)
}

pub(super) fn merge(comparison: &Comparison, folder: &Path) -> Result<Totals> {
    let parts = parts(folder);
    parts.merge(|ranks| {
        let mut totals = Totals::empty(comparison)?;
        for rank in ranks {
            let file = parts.read(rank, origin(comparison, rank)?)?;
            let added = add_part(&file, &mut totals);
            added.map_err(|error| error.in_file(parts.path(rank).display()))?;
        }
        Ok(totals)
    })
}

fn add_part(file: &ChecksummedFile, totals: &mut Totals) -> Result<()> {
    for (index, total) in totals.tasks.iter_mut().enumerate() {
        total.metrics.merge_stored(file, &metrics_section(index))?;
        total.worst.merge(&file.get_json(&worst_section(index))?);
    }
    Ok(())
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
