//! Writing some consecutive samples as shards, and the receipt that says so.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::filters::Filters;
use super::sample::{Options, PackedSample};
use crate::dataset::pack::{ShardWriter, UsedColors, WrittenShard, hash_of_fitting};
use crate::dataset::statistics::summary_keys;
use crate::dataset::{Dataset, SampleId, SampleReader};
use crate::error::Result;
use crate::geometry::Size;
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::output::UNFINISHED_WORK;
use crate::io::parts::{Origin, Parts};
use crate::io::version::StoredFormat;
use crate::runtime::digest::Digest;
use crate::runtime::rank::Rank;

const SHARD_BYTES: usize = 64 << 20;
const SHARD_SAMPLES: usize = 4096;
const RECEIPT: StoredFormat = StoredFormat {
    name: "pack-receipt",
    version: 2,
};

/// About one shard's worth of samples.
#[derive(Clone, Copy)]
pub(super) struct Unit<'a> {
    dataset: &'a Dataset,
    folder: &'a Path,
    options: Options,
    filters: &'a Filters,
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

impl<'a> Unit<'a> {
    /// Cuts `samples` into units that fill a shard if all samples are like the first.
    pub fn all(
        dataset: &'a Dataset,
        samples: &'a [SampleId],
        folder: &'a Path,
        options: Options,
        filters: &'a Filters,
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

    fn receipt_with(&self, origin: Origin) -> Option<Receipt> {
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

    fn origin(&self) -> Result<Origin> {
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
        Ok(Origin {
            settings: settings.finish(),
            files: files.finish(),
        })
    }

    fn write(&self, origin: Origin) -> Result<()> {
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
fn plain_bytes(dataset: &Dataset, sample: SampleId, options: Options) -> Result<usize> {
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
