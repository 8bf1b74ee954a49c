//! The dtype and channels that predictions are stored with.

use crate::array::Dtype;

/// What a task's keys leave open about its stored arrays.
#[derive(Clone, Copy)]
pub(crate) struct StoredForm {
    pub dtype: Dtype,
    /// The length of the third axis, if a dataset's files have one.
    pub channels: Option<usize>,
    /// Whether labels are stored as their colours.
    pub has_colors: bool,
}

impl StoredForm {
    /// Arrays of this dtype, with no more channels than the task needs.
    pub fn of_dtype(dtype: Dtype) -> Self {
        Self {
            dtype,
            channels: None,
            has_colors: false,
        }
    }
}
