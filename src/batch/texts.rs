//! The strings of one task of text in a batch or a sample.

use serde_json::{Value, json};

/// One for each frame of the first sample, then for each of the second, and so on.
#[derive(Clone, Debug, PartialEq)]
pub struct Texts {
    /// The length of the axis of frames, if there is one.
    pub frame_axis: Option<usize>,
    /// That of a fill is empty.
    pub each: Vec<String>,
}

impl Texts {
    fn by_sample(&self) -> impl Iterator<Item = &[String]> {
        self.each.chunks(self.frame_axis.unwrap_or(1).max(1))
    }

    pub(super) fn of_sample(&self, index: usize) -> Self {
        Self {
            frame_axis: self.frame_axis,
            each: self.by_sample().nth(index).unwrap_or_default().to_vec(),
        }
    }

    /// Those of several samples together, if each has them and all have the same frames.
    pub(super) fn joined<'a>(mut samples: impl Iterator<Item = Option<&'a Self>>) -> Option<Self> {
        let mut all = samples.next()??.clone();
        for sample in samples {
            let sample = sample.filter(|sample| sample.frame_axis == all.frame_axis)?;
            all.each.extend_from_slice(&sample.each);
        }
        Some(all)
    }

    /// A list with a string for each sample, or with a list of them for a clip.
    pub(super) fn to_json(&self) -> Value {
        match self.frame_axis {
            Some(_) => self.by_sample().map(|frames| json!(frames)).collect(),
            None => json!(self.each),
        }
    }
}
