//! A task's finished plan: the pixels that it needs, its shape, and how it is written.

use std::sync::Arc;

use super::image_plan::{FinalPass, scaled_on_read};
use super::kernel::{Band, OutputFormat, RowWriter};
use super::{MovedObjects, PlannedImage};
use crate::array::{Dtype, PartRequest};
use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::runtime::memory::Slot;
use crate::runtime::simd::vectorized;
use crate::task::kinds::Objects;
use crate::task::values::Values;
use crate::task::{ChannelOrder, Holes, Scaling, Task};

/// What one sample of a task looks like in a batch.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OutputShape {
    pub values: Vec<usize>,
    /// The height and width of an image, or the rows of a list. That of any other array is one
    /// number.
    pub mask: Vec<usize>,
}

impl OutputShape {
    /// The shape of an image of `size`, if that is within the task's limits.
    pub fn of_image(task: &Task, size: Size) -> Result<Self> {
        let Size { height, width } = size;
        let values = match task.channel_order() {
            _ if task.has_indices() => vec![height, width],
            ChannelOrder::Last => vec![height, width, task.channels()],
            _ => vec![task.channels(), height, width],
        };
        let limits = task.decoder().limits();
        limits.array_size(&values, task.dtype().size())?;
        let mask = vec![height, width];
        Ok(Self { values, mask })
    }

    pub fn of_list(rows: usize, channels: usize) -> Self {
        Self {
            values: vec![rows, channels],
            mask: vec![rows],
        }
    }

    pub fn of_array(shape: &[usize]) -> Self {
        Self {
            values: shape.to_vec(),
            mask: Vec::new(),
        }
    }

    /// What one sample takes in a batch.
    pub fn bytes(&self, dtype: Dtype, is_masked: bool) -> usize {
        let values = self.values.iter().product::<usize>() * dtype.size();
        let mask: usize = self.mask.iter().product();
        if is_masked { values + mask } else { values }
    }

    /// The shape by which people know a sample: an image's size, or else all of it.
    pub fn for_messages(&self) -> &[usize] {
        if self.mask.is_empty() {
            &self.values
        } else {
            &self.mask
        }
    }
}

/// What a batch's buffer on the host holds for each sample.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BufferFormat {
    /// The shape that is delivered.
    pub shape: OutputShape,
    pub dtype: Dtype,
    /// What is left to do on the device. If anything is, the buffer has its channels last.
    pub left_to_device: Option<OutputFormat>,
}

impl BufferFormat {
    /// Values that are delivered as they are in the buffer.
    pub fn finished(shape: OutputShape, dtype: Dtype) -> Self {
        Self {
            shape,
            dtype,
            left_to_device: None,
        }
    }

    /// The shape of one sample in the buffer.
    pub fn shape_in_buffer(&self) -> Vec<usize> {
        let mut shape = self.shape.values.clone();
        if let Some(format) = &self.left_to_device
            && format.order != ChannelOrder::Last
        {
            shape.rotate_left(1);
        }
        shape
    }
}

/// How one frame of one task is written. It refers to neither the dataset nor the steps.
pub(crate) struct TaskPlan {
    pub shape: OutputShape,
    /// Only an image has one.
    pub record: Option<PlannedImage>,
    format: OutputFormat,
    /// The elements that are written for each pixel.
    channels: usize,
    work: Work,
}

enum Work {
    Image(Box<FinalPass>),
    /// A camera or a vector, which is written as one pixel.
    Array {
        values: Values,
        /// What is delivered in its place if it is masked.
        identity: Option<Vec<f32>>,
    },
    /// It is written as one row of pixels.
    List(Values),
    /// They have several tensors, which the batch writes itself.
    Objects(Arc<MovedObjects>),
}

impl TaskPlan {
    pub(super) fn of_image(task: &Task, image: FinalPass, record: PlannedImage) -> Result<Self> {
        let shape = OutputShape::of_image(task, image.pass.size())?;
        let mut format = OutputFormat::plain(task.dtype());
        let mut channels = 1;
        if !task.has_indices() {
            channels = task.channels();
            format.order = task.channel_order();
            if format.dtype != Dtype::U8 {
                format.scaling = scaling_left(task, image.scaled_by.as_ref())?;
            }
            format.holes = task.holes();
            // Ignored class scores and missing colours are 0, as after any normalization.
            let has_marks = task.storage().units.makes_holes() && format.holes == Some(Holes::Zero);
            let lacks_colors = task.geometry().is_color() && (image.was_padded || has_marks);
            if task.is_classification() || lacks_colors {
                format.scaling.get_or_insert(Scaling::identity(channels));
            }
        }
        Ok(Self {
            shape,
            record: Some(record),
            format,
            channels,
            work: Work::Image(Box::new(image)),
        })
    }

    pub(super) fn of_array(task: &Task, mut values: Values) -> Result<Self> {
        let scaling = task.normalizer().scaling()?;
        match (&scaling, task.dtype()) {
            (Some(_), Dtype::F64) => {
                return Err(Error::config("a task that is normalized needs no f64")
                    .with_help("remove its \"dtype\" or its normalization"));
            }
            (None, Dtype::F32) if task.must_stay_exact() => refuse_rounding(&values)?,
            _ => {}
        }
        let in_f64 = scaling.and_then(|scaling| scaling.part_in_f64());
        if let Some(first) = &in_f64 {
            values = values.scaled(first);
        }
        let format = OutputFormat {
            scaling: scaling_left(task, in_f64.as_ref())?,
            holes: task.holes(),
            ..OutputFormat::plain(task.dtype())
        };
        let (shape, channels, work) = if task.geometry().is_list() {
            let shape = OutputShape::of_list(values.shape()[0], task.channels());
            (shape, task.channels(), Work::List(values))
        } else {
            let shape = OutputShape::of_array(values.shape());
            let channels = values.stored().len();
            let identity = task.identity_for_holes();
            (shape, channels, Work::Array { values, identity })
        };
        Ok(Self {
            shape,
            record: None,
            format,
            channels,
            work,
        })
    }

    /// Its shape is that of one mask, if it has masks.
    pub(super) fn of_objects(kind: &Objects, moved: MovedObjects) -> Self {
        let size: [usize; 2] = moved.size.into();
        Self {
            shape: OutputShape::of_array(if kind.has_masks { &size } else { &[] }),
            record: None,
            format: OutputFormat::plain(Dtype::U8),
            channels: 1,
            work: Work::Objects(Arc::new(moved)),
        }
    }

    /// If there are any, it has no `source` and is not written.
    pub fn objects(&self) -> Option<&Arc<MovedObjects>> {
        match &self.work {
            Work::Objects(moved) => Some(moved),
            _ => None,
        }
    }

    /// The number of rows, if this is a list.
    pub fn list_len(&self) -> Option<usize> {
        matches!(self.work, Work::List(_)).then(|| self.shape.values[0])
    }

    /// Lets a list end in rows without data, until it has as many as `rows`.
    pub fn pad_list(&mut self, rows: usize) {
        self.shape = OutputShape::of_list(rows, self.channels);
    }

    /// The values to write from. `read` is asked only if planning has not needed them.
    pub fn source(&self, read: impl FnOnce(PartRequest) -> Result<Band>) -> Result<Band> {
        match &self.work {
            Work::Array { values, .. } | Work::List(values) => Ok(Band::whole(values.clone())),
            Work::Objects(_) => Err(no_tensor()),
            Work::Image(image) => match &image.source {
                Some(source) => Ok(source.clone()),
                None => read(image.pass.request()),
            },
        }
    }

    /// The buffer for values that a device widens and normalizes, if that saves bytes on the bus.
    pub fn device_format(&self, source: &Band, is_masked: bool) -> Option<BufferFormat> {
        // Only the host can refuse a value that is too large.
        let may_refuse = !is_masked && self.format.can_overflow() && self.format.scaling.is_some();
        if may_refuse {
            return None;
        }
        Some(BufferFormat {
            shape: self.shape.clone(),
            dtype: self.narrow_dtype(&source.values)?,
            left_to_device: Some(self.format.clone()),
        })
    }

    /// A dtype that holds the transformed values exactly, is narrower than the delivered one, and
    /// can be widened by candle.
    fn narrow_dtype(&self, values: &Values) -> Option<Dtype> {
        let Work::Image(image) = &self.work else {
            return None;
        };
        if self.format.dtype == Dtype::U32 {
            let classes = values.classes()?;
            return (classes <= usize::from(u8::MAX)).then_some(Dtype::U8);
        }
        let dtype = values.stored().dtype();
        let holds_them = match dtype {
            // Bytes have neither NaN for padding nor a sign to flip.
            Dtype::U8 => {
                values.is_plain() && !image.pass.is_padded() && !image.pass.changes_pixels()
            }
            Dtype::F16 | Dtype::BF16 => values.are_numbers() && values.has_stored_units(),
            _ => false,
        };
        let is_narrower = dtype.size() < self.format.dtype.size();
        (holds_them && is_narrower && !image.is_altered).then_some(dtype)
    }

    /// Runs the last pass into one sample's slots of a buffer of the given format.
    /// `claim_values` is told how many planes fill side by side.
    pub fn write<'a>(
        &self,
        source: &Band,
        buffer: &BufferFormat,
        claim_values: impl FnOnce(usize) -> Slot<'a>,
        mask: Option<Slot<'a>>,
    ) -> Result<()> {
        let plain = OutputFormat::plain(buffer.dtype);
        // Class indices are the only values that a finished buffer may hold in a dtype of its own.
        let is_as_planned = buffer.left_to_device.is_none() && buffer.dtype == self.format.dtype;
        let format = if is_as_planned { &self.format } else { &plain };
        let slot = claim_values(format.planes(self.channels));
        let overflow = match &self.work {
            Work::Image(image) => self.write_image(image, source, format, slot, mask)?,
            Work::Array { values, identity } => {
                self.write_array(values, identity.as_deref(), format, slot, mask)?
            }
            Work::Objects(_) => return Err(no_tensor()),
            Work::List(values) => {
                let rows = self.shape.values[0];
                let mut numbers = values.to_f32()?;
                numbers.resize(rows * self.channels, f32::NAN);
                RowWriter::new(format, rows, self.channels, slot, mask)?.numbers(&mut numbers);
                None
            }
        };
        match overflow {
            Some(value) => Err(too_large(value, format.dtype)),
            None => Ok(()),
        }
    }

    /// Gives a value that the dtype could not hold, if there is one and no mask.
    fn write_image(
        &self,
        image: &FinalPass,
        source: &Band,
        format: &OutputFormat,
        mut slot: Slot<'_>,
        mask: Option<Slot<'_>>,
    ) -> Result<Option<f64>> {
        let source = scaled_on_read(source, image.scaling_on_read.as_ref());
        let values = &source.values;
        if mask.is_none() && !image.pass.follows_another() {
            if let Some(value) = beyond_f32(values)? {
                return Ok(Some(value));
            }
            let is_as_stored = format.leaves_unchanged(values.stored().dtype());
            if values.is_plain()
                && is_as_stored
                && let Some(rows) = image.pass.stored_rows(&source)
            {
                for row in rows {
                    slot.push(0, row);
                }
                return Ok(None);
            }
        }
        let width = image.pass.size().width;
        let mut writer = RowWriter::new(format, width, self.channels, slot, mask)?;
        if values.are_labels() {
            image.pass.labels(&source, |row| writer.labels(row))?;
        } else if writer.takes_planes() {
            image.pass.planes(&source, &mut |row| writer.planes(row))?;
        } else {
            image.pass.numbers(&source, |row| writer.numbers(row))?;
        }
        Ok(writer.overflow().map(f64::from))
    }

    fn write_array(
        &self,
        values: &Values,
        identity: Option<&[f32]>,
        format: &OutputFormat,
        slot: Slot<'_>,
        mask: Option<Slot<'_>>,
    ) -> Result<Option<f64>> {
        if values.are_labels() {
            RowWriter::new(format, 1, 1, slot, mask)?.labels(&values.to_labels()?);
            return Ok(None);
        }
        if format.dtype == Dtype::F64 {
            write_f64(values.to_f64()?, format.holes, slot, mask);
            return Ok(None);
        }
        if mask.is_none()
            && let Some(value) = beyond_f32(values)?
        {
            return Ok(Some(value));
        }
        let mut numbers = values.to_f32()?;
        if let Some(identity) = identity
            && mask.is_some()
            && !numbers.iter().all(|number| number.is_finite())
        {
            // A mask that is not written becomes zero.
            let plain = OutputFormat::plain(format.dtype);
            RowWriter::new(&plain, 1, self.channels, slot, None)?.numbers(&mut identity.to_vec());
            return Ok(None);
        }
        let mut writer = RowWriter::new(format, 1, self.channels, slot, mask)?;
        writer.numbers(&mut numbers);
        Ok(writer.overflow().map(f64::from))
    }
}

fn no_tensor() -> Error {
    Error::config("objects are no single tensor").with_help("take them from a reader")
}

fn write_f64(
    mut numbers: Vec<f64>,
    holes: Option<Holes>,
    mut slot: Slot<'_>,
    mask: Option<Slot<'_>>,
) {
    if let Some(mut mask) = mask {
        let is_valid = numbers.iter().all(|number| number.is_finite());
        mask.push(0, &[u8::from(is_valid)]);
        if let Some(holes) = holes.filter(|_| !is_valid) {
            numbers.fill(holes.value().into());
        }
    }
    slot.push(0, &numbers);
}

/// Refuses a number from which f32 would take more than its fraction.
fn refuse_rounding(values: &Values) -> Result<()> {
    const LAST_EXACT: f64 = (1 << f32::MANTISSA_DIGITS) as f64;
    let is_changed =
        |number: &f64| number.abs() > LAST_EXACT && f64::from(*number as f32) != *number;
    let Some(number) = values.to_f64()?.into_iter().find(is_changed) else {
        return Ok(());
    };
    let cause = format!("f32 would change {number} to {}", f64::from(number as f32));
    Err(Error::config(cause)
        .with_help("give a vector \"dtype\": \"f64\", an \"offset\" or a normalization"))
}

/// What is left of a task's normalization for values that `done` has scaled already.
fn scaling_left(task: &Task, done: Option<&Scaling>) -> Result<Option<Scaling>> {
    let scaling = task.normalizer().scaling()?;
    Ok(match done {
        Some(done) => scaling.map(|scaling| scaling.left_after(done)),
        None => scaling,
    })
}

/// A finite value that would become infinite when it is read as f32.
fn beyond_f32(values: &Values) -> Result<Option<f64>> {
    let is_beyond = |value: f64| (value.abs() > f32::MAX.into()) & (value.abs() <= f64::MAX);
    let stored = values.stored();
    if stored.dtype() != Dtype::F64 {
        return Ok(None);
    }
    // Looking at the stored numbers is quick, and nearly always enough.
    let numbers = stored.bytes().as_chunks().0;
    let has_large_numbers = vectorized!({
        let mut any = 0;
        for &bytes in numbers {
            any |= u64::from(is_beyond(f64::from_ne_bytes(bytes)));
        }
        any != 0
    });
    if !has_large_numbers {
        return Ok(None);
    }
    Ok(values.to_f64()?.into_iter().find(|&value| is_beyond(value)))
}

fn too_large(value: f64, dtype: Dtype) -> Error {
    let other_way = if dtype == Dtype::F16 && value.abs() <= Dtype::BF16.bounds().1 {
        "set \"dtype\" to \"bf16\""
    } else {
        "bring them into range with \"scale\", \"invalid\" or a normalization"
    };
    Error::config(format!("the value {value:e} is too large for {dtype}")).with_help(format!(
        "set \"mask\": true to mask such values, or {other_way}"
    ))
}
