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
#[serde(from = "Written", into = "Written")]
pub struct Frames {
    offsets: Vec<i32>,
    has_axis: bool,
    draw: Option<FrameDraw>,
}

/// The `{"count", "within"}` of drawn frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct FrameDraw {
    pub count: [usize; 2],
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<u32>,
}

/// The offset that stands for the first frame drawn beside a sample's own. The others follow it.
const FIRST_DRAWN: i32 = 1 << 30;

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(
    untagged,
    expecting = "give one whole number, a list such as [-1, 0, 1], or {\"count\": [low, high]} \
                with an optional \"within\""
)]
enum Written {
    One(i32),
    List(Vec<i32>),
    Drawn(FrameDraw),
}

impl Frames {
    /// The sample's own frame, and then others of its sequence that are drawn without repeats.
    ///
    /// Each batch draws how many there are in all from `[low, high]`. A sample exists if `low`
    /// fit, and where a batch has more than fit, the last ones are filled in and masked. They are
    /// for a dataset or a split, and not for one task.
    ///
    /// ```
    /// use candle_multitask::Frames;
    ///
    /// let views = Frames::drawn([2, 12]).within(30);
    /// ```
    pub fn drawn(count: [usize; 2]) -> Self {
        let others = (FIRST_DRAWN..).take(count[1].clamp(1, MAX_FRAMES) - 1);
        Self {
            offsets: [0].into_iter().chain(others).collect(),
            has_axis: true,
            draw: Some(FrameDraw {
                count,
                within: None,
            }),
        }
    }

    /// Lets [drawn](Self::drawn) frames be at most this many frames from the sample's own.
    #[must_use]
    pub fn within(mut self, frames: u32) -> Self {
        if let Some(draw) = &mut self.draw {
            draw.within = Some(frames);
        }
        self
    }

    pub(crate) fn draw(&self) -> Option<FrameDraw> {
        self.draw
    }

    /// Those of a batch that has drawn this count. Others than drawn ones stay as they are.
    pub(crate) fn with_count(&self, count: usize) -> Self {
        let mut frames = self.clone();
        if self.draw.is_some() {
            frames.offsets.truncate(count);
        }
        frames
    }

    /// Which of the frames drawn beside a sample's own an offset stands for, if any.
    pub(crate) fn drawn_index(offset: i32) -> Option<usize> {
        usize::try_from(offset.checked_sub(FIRST_DRAWN)?).ok()
    }

    /// An offset, as people are told it.
    pub(crate) fn offset_in_words(offset: i32) -> String {
        Self::drawn_index(offset).map_or(offset.to_string(), |it| format!("drawn {}", it + 1))
    }

    /// The offset of each frame. An offset may repeat. Drawn frames have placeholders, and
    /// [`Batch::frame_ids`](crate::Batch::frame_ids) tells which they are.
    pub fn offsets(&self) -> &[i32] {
        &self.offsets
    }

    /// Whether the frames lie along an axis of their own.
    pub fn has_axis(&self) -> bool {
        self.has_axis
    }

    pub(crate) fn validate(&self) -> Result<()> {
        if let Some(FrameDraw {
            count: [low, high], ..
        }) = self.draw
            && !(1 <= low && low <= high && high <= MAX_FRAMES)
        {
            return Err(Error::config(format!(
                "the \"count\" of frames cannot be [{low}, {high}]"
            ))
            .with_help(format!(
                "give [low, high], with 1 ≤ low ≤ high ≤ {MAX_FRAMES}"
            )));
        }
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
            draw: None,
        }
    }
}

impl From<Vec<i32>> for Frames {
    fn from(offsets: Vec<i32>) -> Self {
        Self {
            offsets,
            has_axis: true,
            draw: None,
        }
    }
}

impl<const N: usize> From<[i32; N]> for Frames {
    fn from(offsets: [i32; N]) -> Self {
        offsets.to_vec().into()
    }
}

impl From<Written> for Frames {
    fn from(written: Written) -> Self {
        match written {
            Written::One(offset) => offset.into(),
            Written::List(offsets) => offsets.into(),
            Written::Drawn(draw) => Self {
                draw: Some(draw),
                ..Self::drawn(draw.count)
            },
        }
    }
}

impl From<Frames> for Written {
    fn from(frames: Frames) -> Self {
        if let Some(draw) = frames.draw {
            return Self::Drawn(draw);
        }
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
