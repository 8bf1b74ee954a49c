//! Writing some consecutive samples as shards, and the receipt that says so.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::sample::{Options, PackedSample};
use crate::dataset::pack::{ShardWriter, UNFINISHED_WORK, WrittenShard, hash_of_fitting};
use crate::dataset::statistics::summary_keys;
use crate::dataset::{Dataset, SampleId, SampleReader};
use crate::error::Result;
use crate::geometry::Size;
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::version::StoredFormat;
use crate::runtime::digest::Digest;

const SHARD_BYTES: usize = 64 << 20;
const SHARD_SAMPLES: usize = 4096;
const RECEIPT: StoredFormat = StoredFormat {
    name: "pack-receipt",
    version: 1,
};

/// About one shard's worth of samples.
#[derive(Clone, Copy)]
pub(super) struct Unit<'a> {
    dataset: &'a Dataset,
    folder: &'a Path,
    options: Options,
    /// The position of its first sample in the pack.
    first: usize,
    pub samples: &'a [SampleId],
}

#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    /// A hash of the unit's samples, files and settings.
    digest: u64,
    pub shards: Vec<WrittenShard>,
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
    ) -> Result<Vec<Self>> {
        let sample_bytes = plain_bytes(dataset, samples[0], options)?;
        let len = (SHARD_BYTES / sample_bytes.max(1)).clamp(1, SHARD_SAMPLES);
        let unit_of = |(index, samples)| Self {
            dataset,
            folder,
            options,
            first: index * len,
            samples,
        };
        Ok(samples.chunks(len).enumerate().map(unit_of).collect())
    }

    /// Writes the unit, unless an earlier run has done that and nothing has changed since.
    pub fn write_unless_done(&self) -> Result<()> {
        // Only fingerprints can tell that the code which wrote a receipt is still the same.
        let lineages = &self.dataset.lineages;
        let trusts_receipts = lineages.iter().all(|lineage| lineage.is_complete);
        // Files are stamped before they are read, so one that changes meanwhile is noticed.
        let digest = self.digest()?;
        if trusts_receipts && self.receipt_with(digest).is_some() {
            return Ok(());
        }
        self.write(digest)
    }

    /// The unit's receipt, if it is for these files and its shards are there.
    pub fn receipt(&self) -> Result<Option<Receipt>> {
        Ok(self.receipt_with(self.digest()?))
    }

    fn receipt_with(&self, digest: u64) -> Option<Receipt> {
        let file = ChecksummedFile::read(&self.receipt_path(), RECEIPT).ok()?;
        let mut receipt: Receipt = file.get_json("receipt").ok()?;
        receipt.summaries = file.get("summaries").ok()?;
        let has_shards = receipt.shards.iter().all(|shard| shard.is_in(self.folder));
        (receipt.digest == digest && has_shards).then_some(receipt)
    }

    fn receipt_path(&self) -> PathBuf {
        let name = format!("{}.receipt", self.first);
        self.folder.join(UNFINISHED_WORK).join(name)
    }

    fn digest(&self) -> Result<u64> {
        let mut digest = Digest::default()
            .number(self.options.store_derived.into())
            .number(self.options.compress.into());
        if let Some(size) = self.options.resize {
            let graph = &self.dataset.graph;
            digest = digest
                .numbers([size.height as u64, size.width as u64])
                .number(self.options.has_clips.into())
                .numbers(graph.tasks.ids().map(|task| hash_of_fitting(graph, task)));
        }
        for &sample in self.samples {
            let keys = summary_keys(self.dataset, &self.dataset.graph.order, sample)?;
            digest = digest.numbers(keys.iter().map(|key| key.contents));
        }
        Ok(digest.finish())
    }

    fn write(&self, digest: u64) -> Result<()> {
        let mut receipt = Receipt {
            digest,
            shards: Vec::new(),
            summaries: Vec::new(),
        };
        let mut shard = ShardWriter::new(self.options.compress);
        let mut shard_start = self.first;
        for (index, &sample) in self.samples.iter().enumerate() {
            let packed = PackedSample::read(self.dataset, sample, self.options)?;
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
        file.write(&self.receipt_path(), RECEIPT)
    }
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
