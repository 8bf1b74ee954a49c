//! What a pack stores of one sample, and the statistics of that.

use super::filters::Filters;
use super::resizing::Resizing;
use crate::dataset::pack::{ShardedArray, UsedColors};
use crate::dataset::statistics::Summary;
use crate::dataset::{Dataset, SampleId, SampleReader, TaskId};
use crate::error::Result;
use crate::geometry::Size;
use crate::task::{Encoder, Rounding, used_indices};

/// How the samples are stored. All ranks and the merge must agree on it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Options {
    pub store_derived: bool,
    pub compress: bool,
    pub resize: Option<Size>,
    /// Whether consecutive ids are read as frames, so that flow points from one into the next.
    pub has_clips: bool,
}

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
        options: Options,
        filters: &Filters,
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
            let is_constant = task.storage().constant().is_some();
            if dataset.has(id, sample) {
                let values = reader.decode(id, array.clone())?;
                if let Some(resizing) = &resizing {
                    resizing.check_mask(id, &values)?;
                }
                packed.summaries.push((id, Summary::of(task, &values)?));
                if array.is_none() && !is_constant && options.store_derived {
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
