//! Storing any values of an image as nearly as a task's encoding allows.
//!
//! `keys` describes a task for a manifest. A [`NearestEncoder`] makes the arrays that such a task
//! reads, from `numbers` or from `labels`.

mod form;
mod keys;
mod labels;
mod numbers;

use super::Task;
use super::values::Values;
use crate::array::{Array, Dtype, Overflow};
use crate::error::Result;
pub(crate) use form::StoredForm;
use labels::LabelTable;

/// Rounds and clamps values to what a task of a built-in kind can store.
pub(crate) struct NearestEncoder {
    task: Task,
    form: StoredForm,
    labels: Option<LabelTable>,
}

impl NearestEncoder {
    pub fn new(task: Task, form: StoredForm) -> Result<Self> {
        task.validate()?;
        let labels = LabelTable::new(task.decoder(), form)?;
        Ok(Self { task, form, labels })
    }

    /// The task that reads the arrays.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// The stored array, with its channels last, for values that have the task's shape.
    pub fn encode(&self, values: &Values) -> Result<Array> {
        let kind = self.task.representation();
        if kind.has_ids() {
            return kind.encode(values)?.cast(self.form.dtype, Overflow::Clamp);
        }
        let mut array = match &self.labels {
            Some(table) => table.encode(values)?,
            None => numbers::encode(self.task.decoder(), self.form.dtype, values)?,
        };
        if self.task.storage().selection.is_some() {
            array = self.with_unselected_channels(array)?;
        }
        match *array.shape() {
            [height, width, 1] if self.form.channels.is_none() => array.reshape([height, width]),
            _ => Ok(array),
        }
    }

    /// Adds the channels that the dataset's files have after the last one that is selected.
    fn with_unselected_channels(&self, array: Array) -> Result<Array> {
        const ALPHA: usize = 3;
        let count = array.shape()[2];
        let Some(wanted) = self.form.channels.filter(|&wanted| wanted > count) else {
            return Ok(array);
        };
        let dtype = array.dtype();
        let (_, opaque) = dtype.bounds();
        let is_picture = matches!(dtype, Dtype::U8 | Dtype::U16);
        let mut numbers = Vec::new();
        for pixel in array.to_vec::<f64>()?.chunks_exact(count) {
            numbers.extend_from_slice(pixel);
            for channel in count..wanted {
                let is_alpha = is_picture && channel == ALPHA;
                numbers.push(if is_alpha { opaque } else { pixel[0] });
            }
        }
        let shape = [array.shape()[0], array.shape()[1], wanted];
        numbers::nearest_in(dtype, numbers, &shape)
    }
}
