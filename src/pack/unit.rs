//! Reading some consecutive samples and writing them as shards, and the receipt that says so.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::resizing::{ResizeFilters, Resizing};
use super::shard_writer::{ShardWriter, ShardedArray};
use crate::dataset::pack::catalog::{UsedColors, WrittenShard};
use crate::dataset::pack::hash_of_fitting;
use crate::dataset::statistics::{Summary, summary_keys};
use crate::dataset::{Dataset, SampleId, SampleReader, TaskId};
use crate::error::Result;
use crate::geometry::Size;
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::output::UNFINISHED_WORK;
use crate::io::parts::{PartOrigin, Parts};
use crate::io::version::StoredFormat;
use crate::runtime::digest::Digest;
use crate::runtime::rank::Rank;
use crate::task::{Encoder, Rounding, used_indices};

const SHARD_BYTES: usize = 64 << 20;
const SHARD_SAMPLES: usize = 4096;
const RECEIPT: StoredFormat = StoredFormat {
    name: "pack-receipt",
    version: 2,
};

/// How the samples are stored. All ranks and the merge must agree on it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PackOptions {
    pub store_derived: bool,
    pub compress: bool,
    pub resize: Option<Size>,
    /// Whether consecutive ids are read as frames, so that flow points from one into the next.
    pub has_clips: bool,
}

/// About one shard's worth of samples.
#[derive(Clone, Copy)]
pub(super) struct WorkUnit<'a> {
    dataset: &'a Dataset,
    folder: &'a Path,
    options: PackOptions,
    filters: &'a ResizeFilters,
    /// Which of how many units it is.
    number: Rank,
    /// The position of its first sample in the pack.
    first: usize,
    pub samples: &'a [SampleId],
}

#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    pub shards: Vec<WrittenShard>,
    /// One for each task, in dependency order.
    pub colors: Vec<UsedColors>,
    /// The words of a summary for each sample and each task that it has, in dependency order.
    #[serde(skip)]
    pub summaries: Vec<u64>,
}

impl<'a> WorkUnit<'a> {
    /// Cuts `samples` into units that fill a shard if all samples are like the first.
    pub fn all(
        dataset: &'a Dataset,
        samples: &'a [SampleId],
        folder: &'a Path,
        options: PackOptions,
        filters: &'a ResizeFilters,
    ) -> Result<Vec<Self>> {
        let sample_bytes = plain_bytes(dataset, samples[0], options)?;
        let len = (SHARD_BYTES / sample_bytes.max(1)).clamp(1, SHARD_SAMPLES);
        let count = samples.len().div_ceil(len);
        let unit_of = |(index, samples)| {
            Ok(Self {
                dataset,
                folder,
                options,
                filters,
                number: Rank::new(index, count)?,
                first: index * len,
                samples,
            })
        };
        samples.chunks(len).enumerate().map(unit_of).collect()
    }

    /// Writes the unit, unless an earlier run has done that and nothing has changed since.
    pub fn write_unless_done(&self) -> Result<()> {
        // Only fingerprints can tell that the code which wrote a receipt is still the same.
        let lineages = &self.dataset.lineages;
        let trusts_receipts =
            lineages.iter().all(|lineage| lineage.is_complete) && self.fingerprint().is_some();
        let origin = self.origin()?;
        if trusts_receipts && self.receipt_with(origin).is_some() {
            return Ok(());
        }
        self.write(origin)
    }

    /// The unit's receipt, if it is for these files and its shards are there.
    pub fn receipt(&self) -> Result<Option<Receipt>> {
        Ok(self.receipt_with(self.origin()?))
    }

    fn receipt_with(&self, origin: PartOrigin) -> Option<Receipt> {
        let work = self.folder.join(UNFINISHED_WORK);
        let file = receipts(&work).read(self.number, origin).ok()?;
        let mut receipt: Receipt = file.get_json("receipt").ok()?;
        receipt.summaries = file.get("summaries").ok()?;
        let has_shards = receipt.shards.iter().all(|shard| shard.is_in(self.folder));
        has_shards.then_some(receipt)
    }

    /// A hash of the user's formats, and of the steps if they matter.
    fn fingerprint(&self) -> Option<u64> {
        let task = self.dataset.graph.tasks.first()?;
        let mut digest = Digest::default().number(task.storage().formats.fingerprint()?);
        if self.options.resize.is_some() {
            digest = digest.number(self.filters.fingerprint(self.samples)?);
        }
        Some(digest.finish())
    }

    fn origin(&self) -> Result<PartOrigin> {
        let mut settings = Digest::default()
            .number(self.first as u64)
            .numbers(self.fingerprint())
            .number(self.options.store_derived.into())
            .number(self.options.compress.into());
        if let Some(size) = self.options.resize {
            let graph = &self.dataset.graph;
            settings = settings
                .numbers([size.height as u64, size.width as u64])
                .number(self.options.has_clips.into())
                .numbers(graph.tasks.ids().map(|task| hash_of_fitting(graph, task)));
        }
        let mut files = Digest::default();
        for &sample in self.samples {
            let keys = summary_keys(self.dataset, &self.dataset.graph.order, sample)?;
            files = files.numbers(keys.iter().map(|key| key.contents));
        }
        Ok(PartOrigin {
            settings: settings.finish(),
            files: files.finish(),
        })
    }

    fn write(&self, origin: PartOrigin) -> Result<()> {
        let mut receipt = Receipt {
            shards: Vec::new(),
            colors: vec![UsedColors::default(); self.dataset.graph.order.len()],
            summaries: Vec::new(),
        };
        let mut shard = ShardWriter::new(self.options.compress);
        let mut shard_start = self.first;
        for (index, &sample) in self.samples.iter().enumerate() {
            let packed = PackedSample::read(self.dataset, sample, self.options, self.filters)?;
            for (all, own) in receipt.colors.iter_mut().zip(&packed.colors) {
                all.merge(own)?;
            }
            for (_, summary) in &packed.summaries {
                receipt.summaries.extend(summary.to_words());
            }
            shard.push(self.dataset.id(sample), packed.arrays)?;
            let is_last = index + 1 == self.samples.len();
            if shard.bytes() > SHARD_BYTES || is_last {
                receipt.shards.push(shard.write(self.folder, shard_start)?);
                shard = ShardWriter::new(self.options.compress);
                shard_start = self.first + index + 1;
            }
        }
        let mut file = ChecksummedFile::default();
        file.put_json("receipt", &receipt)?;
        file.put("summaries", receipt.summaries)?;
        receipts(&self.folder.join(UNFINISHED_WORK)).write(self.number, origin, file)
    }
}

fn receipts(folder: &Path) -> Parts<'_> {
    let format = RECEIPT;
    Parts { folder, format }
}

/// About the bytes of a sample's arrays before they are compressed.
fn plain_bytes(dataset: &Dataset, sample: SampleId, options: PackOptions) -> Result<usize> {
    let reader = SampleReader::new(dataset, sample);
    let mut total: usize = 0;
    for (id, task) in dataset.graph.tasks.entries() {
        let Some(array) = reader.stored(id)? else {
            continue;
        };
        let mut bytes = array.bytes().len();
        if let Some(size) = options.resize.filter(|_| task.is_image())
            && let Some(stored_size) = Size::of_shape(array.shape())
        {
            bytes = (bytes / stored_size.pixels().max(1)).saturating_mul(size.pixels());
        }
        total = total.saturating_add(bytes);
    }
    Ok(total)
}

/// What a pack stores of one sample, and the statistics of that.
pub(super) struct PackedSample<'a> {
    /// One for each task, in dependency order.
    pub arrays: Vec<ShardedArray<'a>>,
    /// One for each task that the sample has, in the same order.
    pub summaries: Vec<(TaskId, Summary)>,
    /// One for each task, in the same order.
    pub colors: Vec<UsedColors>,
}

impl<'a> PackedSample<'a> {
    pub fn read(
        dataset: &'a Dataset,
        sample: SampleId,
        options: PackOptions,
        filters: &ResizeFilters,
    ) -> Result<Self> {
        let resizing = |size| Resizing::new(dataset, sample, size, options.has_clips, filters);
        let resizing = options.resize.map(resizing);
        // This reader decodes the arrays that are stored, so it sees what the pack's reader will.
        let reader = match options.resize {
            Some(size) => SampleReader::of_resized(dataset, sample, size),
            None => SampleReader::new(dataset, sample),
        };
        let mut packed = Self {
            arrays: Vec::new(),
            summaries: Vec::new(),
            colors: Vec::new(),
        };
        for &id in &dataset.graph.order {
            let task = dataset.task(id);
            let file = dataset.file(id, sample);
            let source = resizing.as_ref().map_or(&reader, Resizing::source);
            let facts = match file.filter(|_| task.decoder().assumes_indices()) {
                Some(file) => source.picture_facts(id, file)?,
                None => None,
            };
            let mut array = match &resizing {
                Some(resizing) => resizing.array(id)?,
                None => reader.stored(id)?,
            };
            let palette = facts.and_then(|facts| facts.palette);
            packed.colors.push(match (&palette, &array) {
                (Some(palette), Some(array)) => UsedColors::of(palette, &used_indices(array)),
                _ => UsedColors::default(),
            });
            let is_constant = task.storage().is_in_description();
            if dataset.has(id, sample) {
                let values = reader.decode(id, array.clone())?;
                if let Some(resizing) = &resizing {
                    resizing.check_mask(id, &values)?;
                }
                packed.summaries.push((id, Summary::of(task, &values)?));
                if array.is_none() && task.objects().is_some() {
                    array = options.store_derived.then(|| values.stored().clone());
                } else if array.is_none() && !is_constant && options.store_derived {
                    let encoded = Encoder::new(task.decoder(), Rounding::Exact).encode(&values);
                    array = Some(encoded.map_err(dataset.blame(id, sample))?);
                }
            }
            packed.arrays.push(ShardedArray {
                task: task.name(),
                array,
                is_derived: !is_constant && file.is_none_or(|file| file.is_derived()),
            });
        }
        Ok(packed)
    }
}
