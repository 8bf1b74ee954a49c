//! Which samples a batch is made of, and how they were drawn.

use std::fmt;
use std::sync::Arc;

use super::{BatchEntry, Collator, Recipe};
use crate::dataset::{Clip, SampleId};
use crate::transform::SampleRng;

/// All that decides the samples of a batch. A finished batch keeps it, so that its files and its
/// moves can be worked out later, and cost nothing until then.
#[derive(Clone)]
pub(super) struct Origins {
    pub collator: Arc<Collator>,
    pub epoch: u64,
    pub entries: Vec<BatchEntry>,
}

impl Origins {
    pub fn recipe(&self, sample: usize) -> &Recipe {
        &self.collator.recipes[self.entries[sample].dataset]
    }

    pub fn id(&self, sample: usize) -> &str {
        self.recipe(sample).dataset.id(self.entries[sample].sample)
    }

    pub fn clip(&self, sample: usize) -> Clip {
        let random = || self.rng(sample).for_purpose("frame_stride");
        let clips = &self.recipe(sample).clips;
        clips.draw(self.entries[sample].sample, random)
    }

    /// The frame of a sample at an offset, if its dataset has that id.
    pub fn frame(&self, sample: usize, offset: i32) -> Option<SampleId> {
        let dataset = &self.recipe(sample).dataset;
        self.clip(sample).frame(dataset, offset)
    }

    pub fn rng(&self, sample: usize) -> SampleRng {
        let BatchEntry {
            dataset, repeat, ..
        } = self.entries[sample];
        let seed = self.collator.seed;
        SampleRng::new(seed, self.epoch, self.id(sample), dataset, repeat)
    }
}

impl fmt::Debug for Origins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Origins")
            .field("seed", &self.collator.seed)
            .field("epoch", &self.epoch)
            .finish_non_exhaustive()
    }
}
