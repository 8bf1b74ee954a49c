//! Bringing a prediction into the size and form of its truth.

use super::predictions::Predicted;
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::evaluate::resized::resized;
use crate::geometry::Size;
use crate::task::Task;
use crate::task::values::{IGNORED, Values};

/// A prediction with the size of `truth`, and as class indices if the task has classes.
pub(super) fn fitted(predicted: Predicted, truth: &Values, task: &Task) -> Result<Values> {
    let size = truth.image_size()?;
    let mut values = task.decoder().conform(predicted.values)?;
    if values.image_size()? != size {
        values = resized(task, values, size)?;
    }
    if let Some(stored) = &predicted.float_labels {
        check_finite(stored, truth)?;
    }
    without_scores(values, task)
}

/// The same values, with class scores reduced to the highest.
pub(super) fn without_scores(values: Values, task: &Task) -> Result<Values> {
    if !task.is_classification() {
        return Ok(values);
    }
    let values = task.decoder().conform(values)?;
    if values.are_labels() {
        return Ok(values);
    }
    let labels = Array::new(values.to_labels()?, values.size()?)?;
    Ok(Values::labels(labels, task.channels()))
}

/// Refuses stored labels or scores that are not finite at a pixel that has a true label.
fn check_finite(stored: &Array, truth: &Values) -> Result<()> {
    let numbers = stored.to_vec::<f32>()?;
    let are_finite = |numbers: &[f32]| numbers.iter().all(|number| number.is_finite());
    if are_finite(&numbers) {
        return Ok(());
    }
    let Some(own) = Size::of_shape(stored.shape()) else {
        return Ok(());
    };
    let channels = numbers.len() / (own.height * own.width);
    let size = truth.image_size()?;
    for (pixel, label) in truth.to_labels()?.into_iter().enumerate() {
        let row = nearest(pixel / size.width, size.height, own.height);
        let column = nearest(pixel % size.width, size.width, own.width);
        let start = (row * own.width + column) * channels;
        if label != IGNORED && !are_finite(&numbers[start..start + channels]) {
            let cause = format!("the prediction is not finite at row {row}, column {column}");
            return Err(Error::new(ErrorKind::Label, cause)
                .with_help("predict every pixel that has a true label"));
        }
    }
    Ok(())
}

/// Which of `to` pixels lies under the centre of pixel `index` of `from`.
fn nearest(index: usize, from: usize, to: usize) -> usize {
    (2 * index + 1) * to / (2 * from)
}
