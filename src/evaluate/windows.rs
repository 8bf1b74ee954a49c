//! Running a model over overlapping windows of a large image.

use candle_core::{DType, Tensor};

use super::channel_axis::is_fraction_of;
use super::model_tensors::{HeadSums, ModelSignature, TaskTensor, upsampled};
use super::restore::check_lengths_are_clear;
use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::task::Task;
use crate::task::values::IGNORED;

/// Runs a model over windows of one size, and averages its predictions where they overlap.
///
/// The last window of each row and column is moved back to end with the image. An image that is
/// smaller than the window is padded below and on the right, and the prediction is cropped again.
/// The padding is 0 after normalization, or ignored labels.
///
/// It takes and averages tensors as [`Flips`](super::Flips) does, so one can run inside the other.
///
/// ```
/// use candle_multitask::MultiTaskReader;
/// use candle_multitask::evaluate::SlidingWindows;
///
/// let reader = MultiTaskReader::open("data/scene")?.split("val")?;
/// let batch = reader.batch(0..1, 0)?;
/// let windows = SlidingWindows::new(&[reader.task("rgb")?], &[reader.task("depth")?], [64, 64]);
/// let heads = windows.run(&[batch["rgb"].clone()], |inputs| {
///     // Your model, on (B, 3, 64, 64).
///     Ok(vec![inputs[0].mean_keepdim(1)?])
/// })?;
/// assert_eq!(heads[0].dims(), batch["depth"].dims());
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SlidingWindows {
    signature: ModelSignature,
    size: Size,
    stride: Size,
}

impl SlidingWindows {
    /// Windows of `[height, width]`, for a model that takes `inputs` and predicts `heads`.
    ///
    /// The tasks are those of [`MultiTaskReader::task`](crate::MultiTaskReader::task), which know
    /// their layout and normalization.
    pub fn new(inputs: &[&Task], heads: &[&Task], size: [usize; 2]) -> Self {
        Self {
            signature: ModelSignature::new(inputs, heads),
            size: size.into(),
            stride: size.map(|side| side - side / 3).into(),
        }
    }

    /// The step between windows, as `[down, across]`. Default: two thirds of the window.
    pub fn stride(self, stride: [usize; 2]) -> Self {
        Self {
            stride: stride.into(),
            ..self
        }
    }

    /// Calls `model` for each window of a batch, and gives each head at the size of the batch.
    ///
    /// All tensors are in the delivered layout and normalization, one for each task and in their
    /// order. The model returns class scores for labels. A head has the window's size or, except
    /// for flow and disparity, that size divided by a whole number, and is then enlarged linearly.
    ///
    /// The results are f32 and have no gradients. Directions have unit length.
    pub fn run(
        &self,
        inputs: &[Tensor],
        mut model: impl FnMut(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        let inputs = self.signature.inputs(inputs)?;
        self.check_settings(&inputs[0])?;
        let image = common_size(&inputs)?;
        let rows = spans(image.height, self.size.height, self.stride.height);
        let columns = spans(image.width, self.size.width, self.stride.width);

        // Adding up one strip at a time saves a tensor of the whole image for every window.
        let mut whole = HeadSums::default();
        for &row in &rows {
            let mut strip = HeadSums::default();
            for &column in &columns {
                let cut = |input| self.cut_out(input, row, column);
                let windows = inputs.iter().map(cut).collect::<Result<Vec<_>>>()?;
                let heads = self.signature.heads(&model(&windows)?)?;
                let place = |head| self.place_in_strip(head, column);
                strip.add(heads.into_iter().map(place).collect::<Result<_>>()?)?;
            }
            for head in &mut strip.heads {
                head.tensor = row.place(&head.tensor, head.row_axis)?;
            }
            whole.add(strip.heads)?;
        }
        let average = |sum| average(sum, &rows, &columns);
        whole.heads.iter().map(average).collect()
    }

    fn check_settings(&self, input: &TaskTensor<'_>) -> Result<()> {
        let size = <[usize; 2]>::from(self.size);
        let stride = <[usize; 2]>::from(self.stride);
        if size.contains(&0) {
            return Err(Error::config(format!("a window cannot be {size:?}"))
                .with_help("give the height and width that the model takes"));
        }
        if stride.contains(&0) || stride[0] > size[0] || stride[1] > size[1] {
            let cause = format!("windows of {size:?} cannot have a stride of {stride:?}");
            let help = "give a stride from 1 to the window's size, so that no pixel is left out";
            return Err(Error::config(cause).with_help(help));
        }
        let limits = &input.task.storage().limits;
        let shape = [size[0], size[1], input.task.channels()];
        let bytes = limits.array_size(&shape, size_of::<f32>());
        bytes.map_err(|error| error.within("the window"))?;
        Ok(())
    }

    /// One window of an input, padded to the full size.
    fn cut_out(&self, input: &TaskTensor<'_>, row: Span, column: Span) -> Result<Tensor> {
        let rows = input.tensor.narrow(input.row_axis, row.start, row.len)?;
        let window = rows.narrow(input.column_axis(), column.start, column.len)?;
        let window = padded(window, input.row_axis, self.size.height)?;
        Ok(padded(window, input.column_axis(), self.size.width)?.contiguous()?)
    }

    /// A window's prediction at its place in a strip that is as wide as the image.
    fn place_in_strip<'a>(&self, mut head: TaskTensor<'a>, column: Span) -> Result<TaskTensor<'a>> {
        if !is_fraction_of(head.size(), self.size) {
            let found = <[usize; 2]>::from(head.size());
            let window = <[usize; 2]>::from(self.size);
            let cause = format!("the model gave {found:?} pixels for a window of {window:?}");
            let help = "give the window's size, or both its sides divided by one whole number";
            return Err(Error::shape(cause)
                .in_task(head.task.name())
                .with_help(help));
        }
        if head.size() != self.size {
            let checked = check_lengths_are_clear(head.task, head.size(), self.size);
            checked.map_err(head.task.blame())?;
            head.tensor = upsampled(&head.tensor, head.row_axis, self.size)?;
        }
        let head = head.with_unit_length()?;
        Ok(head.with(column.place(&head.tensor, head.column_axis())?))
    }
}

/// The rows or the columns of the image that a window covers.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    len: usize,
    /// The length of the image.
    total: usize,
}

impl Span {
    /// A window's values without their padding, and with zeros for the rest of the image.
    fn place(self, values: &Tensor, axis: usize) -> Result<Tensor> {
        let inside = values.narrow(axis, 0, self.len)?;
        let after = self.total - self.start - self.len;
        Ok(inside.pad_with_zeros(axis, self.start, after)?)
    }
}

fn spans(total: usize, window: usize, stride: usize) -> Vec<Span> {
    let len = window.min(total);
    let last = total - len;
    let starts = (0..last).step_by(stride).chain([last]);
    starts.map(|start| Span { start, len, total }).collect()
}

/// How many of the spans cover each pixel.
fn coverage(spans: &[Span]) -> Vec<f64> {
    let mut counts = vec![0.0; spans[0].total];
    for span in spans {
        for count in &mut counts[span.start..][..span.len] {
            *count += 1.0;
        }
    }
    counts
}

fn average(sum: &TaskTensor<'_>, rows: &[Span], columns: &[Span]) -> Result<Tensor> {
    let down = sum.along(sum.row_axis, &coverage(rows))?;
    let across = sum.along(sum.column_axis(), &coverage(columns))?;
    let mean = sum.tensor.broadcast_div(&down.broadcast_mul(&across)?)?;
    Ok(sum.with(mean).with_unit_length()?.tensor)
}

/// Lengthens an axis to `len` with zeros, or with ignored labels.
fn padded(values: Tensor, axis: usize, len: usize) -> Result<Tensor> {
    let mut shape = values.dims().to_vec();
    shape[axis] = len - shape[axis];
    if shape[axis] == 0 {
        return Ok(values);
    }
    let padding = match values.dtype() {
        DType::U32 => Tensor::full(IGNORED, shape, values.device())?,
        dtype => Tensor::zeros(shape, dtype, values.device())?,
    };
    Ok(Tensor::cat(&[values, padding], axis)?)
}

fn common_size(inputs: &[TaskTensor<'_>]) -> Result<Size> {
    let first = &inputs[0];
    let Some(other) = inputs.iter().find(|input| input.size() != first.size()) else {
        return Ok(first.size());
    };
    let own = <[usize; 2]>::from(other.size());
    let expected = <[usize; 2]>::from(first.size());
    let name = first.task.name();
    let cause = format!("it has {own:?} pixels, but {name:?} has {expected:?}");
    Err(Error::shape(cause)
        .in_task(other.task.name())
        .with_help("resize all inputs to one size"))
}
