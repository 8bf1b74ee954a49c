//! Batches whose samples each go through a user's function before they are collated.

use std::sync::{Arc, OnceLock};

use super::collated::different_shapes;
use super::collator::Origins;
use super::objects::padded;
use super::{
    Batch, BatchInProgress, FinishedBatch, SharedTimes, SlotId, Texts, WritableArray, task_of_key,
};
use crate::array::Array;
use crate::error::{Error, Result};
use crate::runtime::threads::guarded;
use crate::wording;

/// A sample's arrays and its texts, each by its key.
pub type SampleContents<A> = (Vec<(String, A)>, Vec<(String, Texts)>);

/// From what a finished sample has, and a seed that no step gets, to anything else.
pub type SampleMap =
    Arc<dyn Fn(SampleContents<WritableArray>, u64) -> Result<SampleContents<Array>> + Send + Sync>;

/// Each sample is first a batch of its own, since only the function may give all one shape.
pub(super) struct MappedSamples {
    map: SampleMap,
    samples: Vec<OnceLock<Result<MappedSample>>>,
}

struct MappedSample {
    batch: Batch,
    arrays: Vec<(String, Array)>,
}

impl MappedSamples {
    pub fn new(map: SampleMap, count: usize) -> Self {
        let samples = (0..count).map(|_| OnceLock::new()).collect();
        Self { map, samples }
    }

    pub fn write(&self, origins: &Origins, slot: SlotId, times: Option<Arc<SharedTimes>>) {
        let index = slot.index();
        let make = || {
            let entries = vec![origins.entries[index]];
            let alone = BatchInProgress::new(origins.collator.clone(), origins.key, entries);
            let alone = alone.with_times(times);
            alone.write(SlotId::new(0));
            let FinishedBatch { mut batch, arrays } = alone.finish()?;
            let arrays = arrays.into_iter();
            let arrays = arrays.map(|(key, array)| (key, array.with_leading_axes(&[])));
            let seed = origins.rng(index).for_purpose("map").bits();
            let texts = batch.texts.drain(..).collect();
            let (arrays, texts) = (self.map)((arrays.collect(), texts), seed)?;
            batch.texts.extend(texts);
            Ok(MappedSample { batch, arrays })
        };
        let sample = guarded(make).map_err(|error| error.in_sample(origins.id(index)));
        self.samples[index].get_or_init(|| sample);
    }

    /// Every sample must be written.
    pub fn finish(self, origins: Origins) -> Result<FinishedBatch> {
        let samples = self.samples.into_iter().filter_map(OnceLock::into_inner);
        let samples = samples.collect::<Result<Vec<_>>>()?;
        if let Some(other) = samples.iter().find(|it| it.keys() != samples[0].keys()) {
            let keys = [other, &samples[0]].map(|it| wording::quoted_list(it.keys()));
            let ([own, others], first) = (keys, samples[0].id());
            let cause = format!("`map` gave the keys {own}, but {others} for {first:?}");
            let help = "give the same keys for every sample";
            return Err(Error::config(cause).in_sample(other.id()).with_help(help));
        }
        if let Some(other) = samples
            .iter()
            .find(|it| it.arrays.len() != samples[0].arrays.len())
        {
            let error =
                Error::config("`map` gave text under a key that has arrays in other samples");
            return Err(error
                .in_sample(other.id())
                .with_help("give the same for every sample"));
        }
        let mut arrays = Vec::new();
        for (key, _) in &samples[0].arrays {
            let output = task_of_key(key).and_then(|task| origins.recipe(0).output(task));
            let of_objects = output.filter(|output| output.task.objects().is_some());
            let axis = of_objects.map(|output| usize::from(output.frame_axis().is_some()));
            let stacked = stacked(&samples, key, axis).map_err(|error| error.in_task(key))?;
            arrays.push((key.clone(), stacked));
        }
        let mut texts = samples[0].batch.texts.clone();
        for (key, all) in &mut texts {
            let help = "give one string for every sample, or lists of one length";
            let unlike = || {
                Error::shape("`map` gave unlike texts")
                    .in_task(key)
                    .with_help(help)
            };
            *all = Texts::joined(samples.iter().map(|it| it.batch.texts.get(key)))
                .ok_or_else(unlike)?;
        }
        let mut batch = Batch::concatenated(samples.into_iter().map(|it| it.batch), origins);
        batch.texts = texts;
        Ok(FinishedBatch { batch, arrays })
    }
}

impl MappedSample {
    fn id(&self) -> &str {
        &self.batch.ids()[0]
    }

    /// In the order of the alphabet.
    fn keys(&self) -> Vec<&str> {
        let mut keys: Vec<_> = self.arrays.iter().map(|(key, _)| key.as_str()).collect();
        keys.extend(self.batch.texts.keys().map(String::as_str));
        keys.sort_unstable();
        keys
    }

    fn array(&self, key: &str) -> &Array {
        let found = self.arrays.iter().find(|(own, _)| own == key);
        &found.expect("all samples have the same keys").1
    }
}

/// The arrays are padded along any `axis_of_objects`.
fn stacked(
    samples: &[MappedSample],
    key: &str,
    axis_of_objects: Option<usize>,
) -> Result<WritableArray> {
    let mut arrays: Vec<_> = samples.iter().map(|sample| sample.array(key)).collect();
    let padded = axis_of_objects
        .map(|axis| padded(key, &arrays, axis))
        .transpose()?;
    if let Some(padded) = &padded {
        arrays = padded.iter().collect();
    }
    let (first, expected) = (samples[0].id(), arrays[0]);
    for (id, array) in samples.iter().map(MappedSample::id).zip(&arrays) {
        if array.shape() != expected.shape() {
            let error = different_shapes((first, expected.shape()), (id, array.shape()));
            return Err(error.with_help("let `map` or the steps give all samples one size"));
        }
        if array.dtype() != expected.dtype() {
            let (own, others) = (array.dtype(), expected.dtype());
            let cause = format!("`map` gave {own}, but {others} for {first:?}");
            let help = "give the same dtype for every sample";
            return Err(Error::config(cause).in_sample(id).with_help(help));
        }
    }
    WritableArray::stacked(&arrays)
}
