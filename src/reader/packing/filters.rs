//! The filter that a pack resizes with: that of the step whose work it does.

use std::sync::Arc;

use crate::dataset::{Clips, SampleId};
use crate::error::Result;
use crate::geometry::Size;
use crate::reader::View;
use crate::runtime::digest::Digest;
use crate::task::Task;
use crate::transform::{Interpolation, Pipeline};

/// The lists of steps that a pack's samples may go through.
pub(super) struct Filters {
    /// Those of the view that is packed come first. Each has the samples that it is for.
    pipelines: Vec<(Arc<Clips>, Pipeline)>,
}

impl Filters {
    pub fn of(view: &View) -> Result<Self> {
        let open = &view.open;
        let mut pipelines = Vec::new();
        for (name, clips) in &open.splits {
            if view.split() == Some(name) {
                pipelines.insert(0, (clips.clone(), view.pipeline().clone()));
            } else {
                let steps = open.description.steps_of(Some(name));
                pipelines.push((clips.clone(), Pipeline::new(steps.iter().cloned())?));
            }
        }
        if view.split().is_none() {
            pipelines.push((open.all.clone(), view.pipeline().clone()));
        }
        Ok(Self { pipelines })
    }

    /// The sample's own steps come first. One whose steps do not begin with the resize still gets
    /// the filter of the others, so that training and validation see the same.
    fn in_order_for(&self, sample: SampleId) -> impl Iterator<Item = &Pipeline> {
        let all = self.pipelines.iter();
        let own = all.clone().filter(move |(it, _)| it.has_frame(sample));
        own.chain(all).map(|(_, pipeline)| pipeline)
    }

    pub fn filter(&self, task: &Task, sample: SampleId, from: Size, to: Size) -> Interpolation {
        self.in_order_for(sample)
            .find_map(|pipeline| pipeline.first_resize(task, from.into(), to.into()))
            .unwrap_or(Interpolation::AntialiasedLinear)
    }

    /// A hash of the steps, unless some were made in code, and so may have changed unseen.
    pub fn fingerprint(&self, samples: &[SampleId]) -> Option<u64> {
        let mut digest = Digest::default();
        for (clips, pipeline) in &self.pipelines {
            for step in pipeline.steps() {
                digest = digest.text(&step.written()?.to_string());
            }
            digest = digest.numbers(samples.iter().map(|&it| clips.has_frame(it).into()));
        }
        Some(digest.finish())
    }
}
