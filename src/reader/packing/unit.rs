//! Writing some consecutive samples as shards, and the receipt that says so.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::dataset::pack::{ShardWriter, ShardedArray, UNFINISHED_WORK, WrittenShard};
use crate::dataset::statistics::{Summary, summary_keys};
use crate::dataset::{Dataset, SampleId, SampleReader};
use crate::error::Result;
use crate::io::format::checksummed::ChecksummedFile;
use crate::io::version::StoredFormat;
use crate::runtime::digest::Digest;

const SHARD_BYTES: usize = 64 << 20;
const SHARD_SAMPLES: usize = 4096;
const RECEIPT: StoredFormat = StoredFormat {
    name: "pack-receipt",
    version: 1,
};

/// How the samples are stored. All ranks and the merge must agree on it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Options {
    pub store_derived: bool,
    pub compress: bool,
}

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
        let first_sample = SampleReader::new(dataset, samples[0]);
        let mut sample_bytes = 0;
        for task in dataset.graph.tasks.ids() {
            if let Some(array) = first_sample.stored(task)? {
                sample_bytes += array.bytes().len();
            }
        }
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
            let arrays = self.read_sample(sample, &mut receipt.summaries)?;
            shard.push(self.dataset.id(sample), arrays)?;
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

    /// The arrays to store of one sample. The words of its summaries are added to `summaries`.
    fn read_sample(
        &self,
        sample: SampleId,
        summaries: &mut Vec<u64>,
    ) -> Result<Vec<ShardedArray<'a>>> {
        let dataset = self.dataset;
        let reader = SampleReader::new(dataset, sample);
        let mut arrays = Vec::new();
        for &id in &dataset.graph.order {
            let task = dataset.task(id);
            let mut array = reader.stored(id)?;
            if dataset.has(id, sample) {
                let values = reader.decode(id, array.clone())?;
                summaries.extend(Summary::of(task, &values)?.to_words());
                let was_derived = array.is_none() && task.storage().constant().is_none();
                if was_derived && self.options.store_derived {
                    let encoded = task.decoder().encode(&values);
                    array = Some(encoded.map_err(dataset.blame(id, sample))?);
                }
            }
            arrays.push(ShardedArray {
                task: task.name(),
                array,
                is_derived: dataset
                    .file(id, sample)
                    .is_none_or(|file| file.is_derived()),
            });
        }
        Ok(arrays)
    }
}
