//! Which neighbours of a sample a task is delivered for.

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
#[serde(from = "AsWritten", into = "AsWritten")]
pub struct Frames {
    offsets: Vec<i32>,
    has_axis: bool,
}

#[derive(serde::Serialize, serde::Deserialize)]
#[serde(
    untagged,
    expecting = "give one whole number, or a list such as [-1, 0, 1]"
)]
enum AsWritten {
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

impl From<AsWritten> for Frames {
    fn from(written: AsWritten) -> Self {
        match written {
            AsWritten::One(offset) => offset.into(),
            AsWritten::List(offsets) => offsets.into(),
        }
    }
}

impl From<Frames> for AsWritten {
    fn from(frames: Frames) -> Self {
        match frames.offsets[..] {
            [offset] if !frames.has_axis => Self::One(offset),
            _ => Self::List(frames.offsets),
        }
    }
}
