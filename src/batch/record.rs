//! What a batch or a sample knows of one task, beside its tensors.

use candle_core::{Device, Tensor};

use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Warp;
use crate::transform::Placement;

#[derive(Clone, Debug)]
pub(super) struct TaskRecord {
    /// For each sample, whether any of its frames has values and not only a fill.
    pub present: Vec<bool>,
    /// `None` for a task that is no image, and for a user's own tensors.
    pub placements: Option<Placements>,
}

/// Where the pixels of one image task went.
#[derive(Clone, Debug)]
pub(super) struct Placements {
    /// The length of the axis of frames, if there is one.
    pub frame_axis: Option<usize>,
    /// Those of each sample's frames, one sample after the other. A fill has none.
    pub each: Vec<Option<Placement>>,
}

impl Placements {
    fn per_sample(&self) -> usize {
        self.frame_axis.unwrap_or(1)
    }

    pub fn of_sample(&self, index: usize) -> Self {
        let start = index * self.per_sample();
        Self {
            frame_axis: self.frame_axis,
            each: self.each[start..][..self.per_sample()].to_vec(),
        }
    }

    /// Those of several samples together, if each has them and all have the same frames.
    pub fn joined<'a>(mut samples: impl Iterator<Item = Option<&'a Self>>) -> Option<Self> {
        let mut all = samples.next()??.clone();
        for sample in samples {
            let sample = sample.filter(|sample| sample.frame_axis == all.frame_axis)?;
            all.each.extend_from_slice(&sample.each);
        }
        Some(all)
    }

    /// The warps of the samples with these ids, as `(B, [T,] 3, 3)`.
    pub fn to_tensor(&self, ids: &[String]) -> Result<Tensor> {
        let mut entries = Vec::new();
        for (id, frames) in ids.iter().zip(self.each.chunks(self.per_sample())) {
            for placement in frames {
                let warp = match placement {
                    Some(placement) => placement.warp(),
                    None => Ok(Warp::IDENTITY),
                };
                let warp = warp.map_err(|error: Error| error.in_sample(id))?;
                entries.extend_from_slice(warp.rows().as_flattened());
            }
        }
        let mut shape = vec![ids.len()];
        shape.extend(self.frame_axis);
        shape.extend([3, 3]);
        Ok(Tensor::from_vec(entries, shape, &Device::Cpu)?)
    }
}

/// The error for asking where the pixels of a task went, if nothing has noted that.
pub(super) fn no_placements(task: &str) -> Error {
    Error::new(ErrorKind::Missing, "it has no warp")
        .in_task(task)
        .with_help("ask for an image that a reader or a loader has delivered")
}
