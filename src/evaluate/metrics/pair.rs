//! A prediction beside its truth, and the walk over the pixels that count.

use super::options::Region;
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Size;
use crate::task::Task;
use crate::task::values::Values;
use crate::wording;

/// Two images of one size, each with the channels of their task.
pub(super) struct Pair {
    pub prediction: Values,
    pub truth: Values,
    pub size: Size,
    pub ignored: IgnoredLabels,
}

/// What is known of the labels that a prediction ignores. With neither, they count as wrong.
#[derive(Clone, Copy, Default)]
pub(crate) struct IgnoredLabels {
    /// Whether they are pixels that the model did not see.
    pub are_gaps: bool,
    /// Whether they were given as 255, which nothing has declared as the mark for no class.
    pub may_be_white: bool,
}

/// One pixel whose truth is valid and whose prediction is finite.
pub(super) struct Pixel<'a> {
    /// Its place in row-major order.
    pub index: usize,
    pub predicted: &'a [f64],
    pub truth: &'a [f64],
}

impl Pair {
    /// Visits, in row-major order, each pixel of `region` whose truth is finite and `is_valid`.
    #[inline(always)]
    pub fn visit(
        &self,
        region: Region,
        channels: usize,
        is_valid: impl Fn(&[f64]) -> bool,
        mut visit: impl FnMut(Pixel<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut predicted_row = vec![0.0; region.columns.len() * channels];
        let mut true_row = predicted_row.clone();
        for row in region.rows {
            let first = row * self.size.width + region.columns.start;
            self.prediction.read(first * channels, &mut predicted_row);
            self.truth.read(first * channels, &mut true_row);
            let predictions = predicted_row.chunks_exact(channels);
            let pixels = predictions.zip(true_row.chunks_exact(channels));
            for (index, (predicted, truth)) in (first..).zip(pixels) {
                if !are_finite(truth) || !is_valid(truth) {
                    continue;
                }
                if !are_finite(predicted) {
                    return Err(self.not_finite(index));
                }
                visit(Pixel {
                    index,
                    predicted,
                    truth,
                })?;
            }
        }
        Ok(())
    }

    /// As [`visit`](Self::visit), for each pixel of the image whose truth is finite.
    pub fn visit_all(
        &self,
        channels: usize,
        visit: impl FnMut(Pixel<'_>) -> Result<()>,
    ) -> Result<()> {
        self.visit(Region::whole(self.size), channels, |_| true, visit)
    }

    pub fn not_finite(&self, pixel: usize) -> Error {
        let place = place(self.size, pixel);
        let cause = format!("the prediction is not finite at {place}, where the truth is valid");
        Error::new(ErrorKind::Corrupt, cause).with_help(
            "predict every pixel that has truth; if the model saw only a crop, use sliding windows",
        )
    }
}

/// Where a pixel is, for a message.
pub(super) fn place(size: Size, pixel: usize) -> String {
    format!("row {}, column {}", pixel / size.width, pixel % size.width)
}

#[inline]
fn are_finite(pixel: &[f64]) -> bool {
    pixel.iter().all(|value| value.is_finite())
}

/// The size of an image, if it has the task's channels. `side` says which image it is.
pub(super) fn checked_size(task: &Task, values: &Values, side: &str) -> Result<Size> {
    let channels = task.channels();
    let has_channels = match *values.shape() {
        [_, _] | [_, _, 1] => task.has_one_number_per_pixel(),
        [_, _, found] => found == channels,
        _ => false,
    };
    if has_channels && !values.shape().contains(&0) {
        return values.image_size();
    }
    let expected = if task.is_classification() {
        format!("(H, W) or (H, W, {channels})")
    } else {
        format!("(H, W, {channels})")
    };
    let shape = wording::shape(values.shape());
    let cause = format!("the {side} has the shape {shape}, not {expected}");
    Err(Error::shape(cause).with_help("give one image, with its channels last"))
}
