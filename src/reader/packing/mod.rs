//! Rewriting a dataset as a pack, in units that are each written whole, by any rank, in any order.
//!
//! A finished unit leaves a receipt. A later run skips the units whose receipts still fit their files, and the
//! merge turns all receipts into the index.

mod folder;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::MultiTaskReader;
use crate::dataset::Loading;
use crate::dataset::pack::{PackIndex, ShardWriter, UNFINISHED_WORK, WrittenShard};
use crate::dataset::statistics::{Summary, TaskStatistics};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::checksummed::ChecksummedFile;
use crate::runtime::digest::Digest;
use crate::runtime::rank::Rank;
use crate::runtime::threads::{self, Workers};
use crate::task::Location;

const SHARD_BYTES: usize = 64 << 20;
const SHARD_SAMPLES: usize = 4096;
const RECEIPT: &str = "pack-receipt";

/// Writes a reader's samples as a pack: plain safetensors shards that need no decompression.
///
/// The pack opens as any root does and gives bit-identical results. A run that is killed leaves nothing that opens as
/// a new pack, and running it again finishes the job. A folder that holds anything but a pack is refused.
///
/// The pack carries the manifest and its transforms. If the reader had no manifest, or code replaced one of its tasks,
/// it has none and is opened with the same builder.
///
/// ```
/// use candle_multitask::MultiTaskReader;
///
/// # let folder = tempfile::tempdir()?;
/// # let pack = folder.path().join("scene.pack");
/// let reader = MultiTaskReader::open("data/scene")?;
/// reader.packer(&pack).write()?;
/// assert_eq!(MultiTaskReader::open(&pack)?.statistics()?, reader.statistics()?);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Packer<'a> {
    reader: &'a MultiTaskReader,
    folder: PathBuf,
    store_derived: bool,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    /// A hash of the unit's samples, files and settings.
    digest: u64,
    shards: Vec<WrittenShard>,
    /// For each sample and each task that it has, in that order, the words of its summary.
    #[serde(skip)]
    summaries: Vec<u64>,
}

impl MultiTaskReader {
    /// Prepares to pack this reader's samples, with all the dataset's tasks, into `folder`.
    pub fn packer(&self, folder: impl AsRef<Path>) -> Packer<'_> {
        Packer {
            reader: self,
            folder: folder.as_ref().to_owned(),
            store_derived: false,
        }
    }
}

impl Packer<'_> {
    /// Whether derived tasks are stored too, and not computed again at each read. Default: false.
    pub fn store_derived(self, store_derived: bool) -> Self {
        Self {
            store_derived,
            ..self
        }
    }

    /// Writes the whole pack.
    pub fn write(&self) -> Result<()> {
        self.write_part(Rank::default())?;
        self.merge()
    }

    /// Writes this rank's share of the shards. When all ranks are done, one of them calls [`merge`](Self::merge).
    pub fn write_part(&self, rank: Rank) -> Result<()> {
        let units = self.units()?;
        self.claim_folder()?;
        let share = rank.share(units.len());
        // Only fingerprints can tell that the code which wrote a receipt is still the same.
        let resumes = self
            .reader
            .dataset()
            .graph
            .is_cacheable
            .iter()
            .all(|&cacheable| cacheable);
        let write = |at: usize| {
            let (first, samples) = units[share.start + at];
            let digest = self.digest(samples)?;
            if resumes && self.receipt(first, digest).is_ok() {
                Ok(())
            } else {
                self.write_unit(first, samples, digest)
            }
        };
        self.workers()
            .run("packing", share.len(), write, |_, ()| Ok(()))
    }

    /// Checks that every share is written and still fits the files, and completes the pack.
    pub fn merge(&self) -> Result<()> {
        let (reader, dataset, units) = (self.reader, self.reader.dataset(), self.units()?);
        let (tasks, order) = (&dataset.graph.tasks, &dataset.graph.order);
        let mut index = PackIndex::new(order.iter().map(|&task| {
            let has_pictures = dataset.index.columns[task]
                .as_ref()
                .is_some_and(|column| column.files.has_pictures());
            (
                tasks[task].name().to_owned(),
                tasks[task].reading(has_pictures),
                dataset.graph.lineages[task],
            )
        }));
        let selections: Vec<&[u32]> = [&*reader.samples]
            .into_iter()
            .chain(self.kept_splits().map(|(_, samples)| samples))
            .collect();
        let empty: Vec<Summary> = (0..tasks.len())
            .map(|task| dataset.empty_summary(task))
            .collect();
        let (widths, mut totals): (Vec<usize>, _) = (
            empty
                .iter()
                .map(|summary| summary.to_words().len())
                .collect(),
            vec![empty.clone(); selections.len()],
        );

        // A few at a time, since each holds its samples' summaries.
        for units in units.chunks(64) {
            let read = |at: usize| self.receipt(units[at].0, self.digest(units[at].1)?);
            Workers {
                progress: None,
                ..self.workers()
            }
            .run("merging", units.len(), read, |at, receipt| {
                let mut words = &receipt.summaries[..];
                for (sample, task) in units[at]
                    .1
                    .iter()
                    .flat_map(|&sample| order.iter().map(move |&task| (sample, task)))
                    .filter(|&(sample, task)| dataset.has(task, sample))
                {
                    let summary = words
                        .split_off(..widths[task])
                        .and_then(|words| empty[task].with_words(words))
                        .ok_or_else(|| self.unfinished())?;
                    let within = selections
                        .iter()
                        .zip(&mut totals)
                        .filter(|(selection, _)| selection.binary_search(&sample).is_ok());
                    within.for_each(|(_, totals)| totals[task].merge(&summary));
                }
                receipt
                    .shards
                    .into_iter()
                    .for_each(|shard| index.push(shard));
                Ok(())
            })?;
        }
        for (selection, totals) in selections.iter().zip(&totals) {
            let samples = dataset.digest_of(selection);
            index.statistics.extend(
                totals
                    .iter()
                    .enumerate()
                    .map(|(task, total)| (dataset.total_key(task, samples), total.to_words())),
            );
        }
        self.publish(
            index,
            tasks
                .iter()
                .zip(&totals[0])
                .map(|(task, total)| (task.name(), TaskStatistics::of(total)))
                .collect(),
        )
    }

    /// Each worker holds a shard in memory, so an object store's many threads would be too many.
    fn workers(&self) -> Workers {
        let workers = self.reader.settings.workers.clone();
        Workers {
            threads: workers.threads.min(4 * threads::cores()),
            ..workers
        }
    }

    /// Each unit's first place and its samples: about a shard's worth, if they are all like the first.
    fn units(&self) -> Result<Vec<(usize, &[u32])>> {
        let (dataset, samples) = (self.reader.dataset(), &self.reader.samples);
        let loading = Loading::new(dataset, samples[0]);
        let sizes = (0..dataset.graph.tasks.len())
            .map(|task| Ok(loading.stored(task)?.map_or(0, |array| array.bytes().len())));
        let len = (SHARD_BYTES / sizes.sum::<Result<usize>>()?.max(1)).clamp(1, SHARD_SAMPLES);
        Ok((0..).step_by(len).zip(samples.chunks(len)).collect())
    }

    fn digest(&self, samples: &[u32]) -> Result<u64> {
        let dataset = self.reader.dataset();
        let add = |digest: Digest, &sample: &u32| {
            Ok(digest.numbers(
                dataset
                    .keys(&dataset.graph.order, sample)?
                    .iter()
                    .map(|key| key.contents),
            ))
        };
        samples
            .iter()
            .try_fold(Digest::default().number(self.store_derived.into()), add)
            .map(|digest| digest.finish())
    }

    fn receipt_path(&self, first: usize) -> PathBuf {
        self.folder
            .join(UNFINISHED_WORK)
            .join(format!("{first}.receipt"))
    }

    fn unfinished(&self) -> Error {
        Error::new(
            ErrorKind::Missing,
            "some samples are not packed yet, or their files have changed since",
        )
        .in_file(self.folder.display())
        .with_help("let every rank finish, with the same files and options, before merging")
    }

    /// The receipt of a unit, if it is for these files and its shards are there.
    fn receipt(&self, first: usize, digest: u64) -> Result<Receipt> {
        let read = |file: ChecksummedFile| {
            Ok(Receipt {
                summaries: file.get("summaries")?,
                ..file.get_json("receipt")?
            })
        };
        let receipt = ChecksummedFile::read(&self.receipt_path(first), RECEIPT)
            .and_then(read)
            .ok();
        receipt
            .filter(|receipt| {
                receipt.digest == digest
                    && receipt.shards.iter().all(|shard| shard.is_in(&self.folder))
            })
            .ok_or_else(|| self.unfinished())
    }

    fn write_unit(&self, first: usize, samples: &[u32], digest: u64) -> Result<()> {
        let (dataset, mut receipt) = (
            self.reader.dataset(),
            Receipt {
                digest,
                shards: Vec::new(),
                summaries: Vec::new(),
            },
        );
        let (mut shard, mut shard_start) = (ShardWriter::default(), first);
        for (next, &sample) in (first + 1..).zip(samples) {
            let (mut loading, mut arrays) = (Loading::new(dataset, sample), Vec::new());
            for &place in &dataset.graph.order {
                let (task, mut stored) = (&dataset.graph.tasks[place], loading.stored(place)?);
                if dataset.has(place, sample) {
                    let values = loading.decode(place, stored.clone())?;
                    receipt
                        .summaries
                        .extend(Summary::of(task.representation(), &values)?.to_words());
                    if stored.is_none()
                        && self.store_derived
                        && !matches!(task.location, Location::Constant(_))
                    {
                        stored = Some(task.encode(&values).map_err(loading.blame(place))?);
                    }
                }
                let derived = dataset
                    .index
                    .file(place, sample)
                    .is_none_or(|(files, row)| files.is_derived(row));
                arrays.push((task.name(), stored, derived));
            }
            shard.push(dataset.id(sample), arrays);
            if shard.bytes() > SHARD_BYTES || next == first + samples.len() {
                receipt.shards.push(
                    std::mem::take(&mut shard)
                        .write(&self.folder, std::mem::replace(&mut shard_start, next))?,
                );
            }
        }
        let mut file = ChecksummedFile::default();
        file.put_json("receipt", &receipt)?;
        file.put("summaries", receipt.summaries)?;
        file.write(&self.receipt_path(first), RECEIPT)
    }
}
