//! What is delivered where a task has no data.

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
