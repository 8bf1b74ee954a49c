//! The forms in which a task can be delivered: its frames, its holes, the space of a depth, and
//! the order of its axes.

use candle_core::{DType, Tensor};

use super::values::Values;
use crate::error::{Error, Result};

/// Opening a dataset looks up every frame of every clip. This bounds that work.
const MAX_FRAMES: usize = 4096;

/// The frames of a clip, as offsets from the sample's own frame.
///
/// A list delivers a task on a new axis after the batch's. One number gives that frame without it.
///
/// ```
/// use candle_multitask::{Flow, Rgb, Task};
///
/// let pair = Task::new(Rgb::new("rgb")).with_frames([0, 1]);
/// let flow = Task::new(Flow::new("flow")).with_frames(0);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(from = "OneOrList", into = "OneOrList")]
pub struct Frames {
    offsets: Vec<i32>,
    has_axis: bool,
}

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(
    untagged,
    expecting = "give one whole number, or a list such as [-1, 0, 1]"
)]
enum OneOrList {
    One(i32),
    List(Vec<i32>),
}

impl Frames {
    /// The offset of each frame. An offset may repeat.
    pub fn offsets(&self) -> &[i32] {
        &self.offsets
    }

    /// Whether the frames lie along an axis of their own.
    pub fn has_axis(&self) -> bool {
        self.has_axis
    }

    pub(crate) fn validate(&self) -> Result<()> {
        match self.offsets.len() {
            0 => Err(Error::config("\"frames\" is empty")
                .with_help("list at least one offset, such as [0, 1], or remove the key")),
            1..=MAX_FRAMES => Ok(()),
            count => {
                let cause =
                    format!("\"frames\" has {count} offsets, over the limit of {MAX_FRAMES}");
                Err(Error::config(cause).with_help("take shorter clips"))
            }
        }
    }
}

/// Only the sample's own frame.
impl Default for Frames {
    fn default() -> Self {
        Self::from(0)
    }
}

impl From<i32> for Frames {
    fn from(offset: i32) -> Self {
        Self {
            offsets: vec![offset],
            has_axis: false,
        }
    }
}

impl From<Vec<i32>> for Frames {
    fn from(offsets: Vec<i32>) -> Self {
        Self {
            offsets,
            has_axis: true,
        }
    }
}

impl<const N: usize> From<[i32; N]> for Frames {
    fn from(offsets: [i32; N]) -> Self {
        offsets.to_vec().into()
    }
}

impl From<OneOrList> for Frames {
    fn from(written: OneOrList) -> Self {
        match written {
            OneOrList::One(offset) => offset.into(),
            OneOrList::List(offsets) => offsets.into(),
        }
    }
}

impl From<Frames> for OneOrList {
    fn from(frames: Frames) -> Self {
        match frames.offsets[..] {
            [offset] if !frames.has_axis => Self::One(offset),
            _ => Self::List(frames.offsets),
        }
    }
}

/// What the holes of a task with a mask hold, in samples and batches.
///
/// The holes of a normalized task are always 0, and those of labels are ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Holes {
    /// 0 in all channels, so that a loss times the mask stays finite. A camera or a pose is the
    /// identity.
    #[default]
    Zero,
    /// NaN in all channels.
    Nan,
}

impl Holes {
    pub(crate) fn value(self) -> f32 {
        match self {
            Self::Zero => 0.0,
            Self::Nan => f32::NAN,
        }
    }
}

/// What is delivered for a depth. It is applied after the steps and before normalization.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Space {
    /// The depth itself.
    #[default]
    Linear,
    /// Its natural logarithm. Depth that is not positive becomes a hole.
    Log,
    /// 1 / depth. Depth that is not positive becomes a hole.
    Inverse,
}

impl Space {
    /// Takes depths into this space.
    pub(crate) fn apply(self, depths: &mut [f32]) {
        let convert = match self {
            Self::Linear => return,
            Self::Log => f32::ln,
            Self::Inverse => f32::recip,
        };
        for depth in depths {
            let is_known = *depth > 0.0 && depth.is_finite();
            *depth = if is_known { convert(*depth) } else { f32::NAN };
        }
    }

    /// Linear depths in this space, as statistics see them.
    pub(crate) fn of_values(self, depths: &Values) -> Result<Values> {
        if self == Self::Linear {
            return Ok(depths.clone());
        }
        let mut numbers = depths.to_f32()?;
        self.apply(&mut numbers);
        Values::new(numbers, depths.shape())
    }

    /// As [`apply`](Self::apply), on any device.
    pub(super) fn apply_to_tensor(self, depths: &Tensor) -> Result<Tensor> {
        let convert = match self {
            Self::Linear => return Ok(depths.clone()),
            Self::Log => Tensor::log,
            Self::Inverse => Tensor::recip,
        };
        let depths = depths.to_dtype(DType::F32)?;
        let is_known = depths.gt(0f32)?.mul(&depths.le(f32::MAX)?)?;
        let holes = Tensor::full(f32::NAN, depths.shape(), depths.device())?;
        Ok(is_known.where_cond(&convert(&depths)?, &holes)?)
    }

    /// The linear depths of values in this space.
    pub(super) fn undo_on_tensor(self, values: &Tensor) -> Result<Tensor> {
        let convert = match self {
            Self::Linear => return Ok(values.clone()),
            Self::Log => Tensor::exp,
            Self::Inverse => Tensor::recip,
        };
        Ok(convert(&values.to_dtype(DType::F32)?)?)
    }

    /// Its name in a manifest. Packs hold hashes of it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Linear => "linear",
            Self::Log => "log",
            Self::Inverse => "inverse",
        }
    }
}

/// What a pipeline's `permute` step has made of an image's axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ChannelOrder {
    #[default]
    Last,
    First,
    /// First, and from the last channel to the first, as in BGR.
    FirstReversed,
}
