//! Bringing a prediction into the size and form of its truth.

use super::predictions::Predicted;
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::evaluate::resized::resized;
use crate::geometry::{Size, nearest_source};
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
        let row = nearest_source(pixel / size.width, own.height, size.height);
        let column = nearest_source(pixel % size.width, own.width, size.width);
        let start = (row * own.width + column) * channels;
        if label != IGNORED && !are_finite(&numbers[start..start + channels]) {
            let cause = format!("the prediction is not finite at row {row}, column {column}");
            return Err(Error::new(ErrorKind::Label, cause)
                .with_help("predict every pixel that has a true label"));
        }
    }
    Ok(())
}

/// Whether labels ignore whole rows or columns at an edge, in which the truth has a label.
///
/// That is what remains of a prediction for a crop. A file cannot say so in any other way.
pub(super) fn has_unseen_margin(labels: &Values, truth: &Values) -> Result<bool> {
    let Size { height, width } = labels.image_size()?;
    if !labels.are_labels() || height < 2 || width < 2 {
        return Ok(false);
    }
    let is_ignored = |values: &Values, pixel: usize| {
        let mut label = [0];
        values.read_labels(pixel, &mut label);
        label == [IGNORED]
    };
    // The count of the rows or columns, the step between them, and the same within one.
    for (lines, across, len, along) in [(height, width, width, 1), (width, 1, height, width)] {
        let is_blank = |values: &Values, line: usize| {
            (0..len).all(|place| is_ignored(values, line * across + place * along))
        };
        let first = (0..lines).take_while(|&line| is_blank(labels, line));
        let last = (0..lines).rev().take_while(|&line| is_blank(labels, line));
        if first.chain(last).any(|line| !is_blank(truth, line)) {
            return Ok(true);
        }
    }
    Ok(false)
}
