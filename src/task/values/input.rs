//! Values that may not have been read yet.

use std::ops::Range;

use super::Values;
use crate::array::Dtype;
use crate::error::Result;

/// What a task's transforms start from.
pub(crate) enum Input<'a> {
    Values(Values),
    Rows(Rows<'a>),
    /// A task that the sample lacks, of which only the size is followed.
    Blank,
}

/// An image whose rows are read once the plan says which.
pub(crate) struct Rows<'a> {
    pub size: [usize; 2],
    pub dtype: Dtype,
    pub read: Box<dyn Fn(Range<usize>) -> Result<Values> + 'a>,
}
