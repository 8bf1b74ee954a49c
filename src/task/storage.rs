//! From a file to a task's values, and back.

use std::path::Path;

use bytes::Bytes;
use candle_core::{Device, Tensor};

use super::settings::{Layout, Task};
use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format;
use crate::io::source::{self, File};
use crate::runtime::memory::zeroed;
use crate::task::values::labels::{self, Rules};
use crate::task::values::{Units, Values};
use crate::task::{Domain, LabelFormat};
use crate::wording;

impl Task {
    /// The values in a file, channels last and not normalized, on the CPU.
    ///
    /// Floats become f32. Integers keep their values, as u8, u32 or i64, unless a scale, range or invalid value makes
    /// them f32. Labels come as a reader delivers them.
    pub fn load_from_disk(&self, path: impl AsRef<Path>) -> Result<Tensor> {
        let path = path.as_ref();
        let load = || {
            self.validate()?;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let folder = path
                .parent()
                .filter(|folder| !folder.as_os_str().is_empty())
                .unwrap_or(Path::new("."));
            let bytes = source::open(folder, &Default::default())?
                .read(File::at(&name), self.limits.array())?;
            let values = self.decode(self.read(&name, bytes)?)?;
            let stored = values.stored();
            match (
                self.classes().map(|classes| classes.format()),
                stored.dtype(),
            ) {
                (Some(LabelFormat::OneHot | LabelFormat::Soft), _) => self.class_scores(&values)?,
                (_, Dtype::I16 | Dtype::I32) if values.is_plain() => {
                    stored.cast(Dtype::I64, Overflow::Wrap)?
                }
                (_, dtype) if values.is_plain() && !dtype.is_float() => stored.clone(),
                _ => values.to_array()?,
            }
            .to_tensor(&Device::Cpu)
        };
        load().map_err(|error| error.in_file(path.display()).in_task(self.name()))
    }

    /// Writes values, as [`load_from_disk`](Self::load_from_disk) gives them, to an npy or npz file, whole or not at all.
    ///
    /// The scale, label map and the like are inverted. Values that would not be read back equal are refused.
    pub fn save_to_disk(&self, values: &Tensor, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let save = || {
            self.validate()?;
            let mut stored = self.encode(&self.conform(Array::from_tensor(values)?.into())?)?;
            if self.is_chw(&stored) {
                stored = stored.transposed(&[2, 0, 1])?;
            }
            format::save(path, &stored, self.key.as_deref(), true)
        };
        save().map_err(|error| error.in_file(path.display()).in_task(self.name()))
    }

    fn is_chw(&self, array: &Array) -> bool {
        self.layout == Layout::Chw && self.is_image() && array.shape().len() == 3
    }

    /// The stored array in the file called `path`, channels last.
    pub(crate) fn read(&self, path: &str, bytes: Bytes) -> Result<Array> {
        let options = format::Options {
            key: self.key.as_deref(),
            exif: self.exif,
            pixels: self.representation.pixels(),
            limits: &self.limits,
        };
        let array = format::read(path, bytes, &options)?;
        if self.is_chw(&array) {
            array.transposed(&[1, 2, 0])
        } else {
            Ok(array)
        }
    }

    pub(crate) fn decode(&self, stored: Array) -> Result<Values> {
        refuse_empty(stored.shape())?;
        self.in_units(self.representation.decode(stored)?, &self.units)
    }

    pub(crate) fn derive(&self, inputs: &[Values]) -> Result<Values> {
        self.in_units(self.representation.derive(inputs)?, &self.units.ranges())
    }

    pub(crate) fn in_units(&self, values: Values, units: &Units) -> Result<Values> {
        let values = self.conform(values)?;
        if self.is_classification() {
            Ok(values)
        } else {
            values.in_units(self.channels(), units, self.representation.geometry().unit)
        }
    }

    /// Values that are in their true units already, checked and in the shape that the task has.
    pub(crate) fn conform(&self, values: Values) -> Result<Values> {
        refuse_empty(values.shape())?;
        let (channels, found) = (self.channels(), wording::shape(values.shape()));
        let wrong = |expected: &str, help: &str| {
            Err(Error::shape(format!("the shape is {found}, not {expected}")).with_help(help))
        };
        if let Some(classes) = self.classes() {
            if values.are_labels_of(channels) {
                return Ok(values);
            }
            let array = if values.is_plain() {
                values.stored().clone()
            } else {
                values.to_array()?
            };
            return Rules::default().decode(array, channels, classes.format() == LabelFormat::Soft);
        }
        let values = match (self.representation.geometry().domain, values.shape()) {
            (Domain::Image, &[height, width]) if channels == 1 => {
                values.reshape([height, width, 1])?
            }
            (Domain::Image, &[_, _, last]) if last == channels => values,
            (Domain::Image, &[first, _, _]) if first == channels && self.layout == Layout::Hwc => {
                return wrong(
                    &format!("(H, W, {channels})"),
                    "if the channels are stored first, add \"layout\": \"chw\" to the task",
                );
            }
            (Domain::Image, _) => {
                return wrong(
                    &format!("(H, W, {channels})"),
                    "correct the file, or use the kind \"npz\" with its number of \"channels\"",
                );
            }
            (Domain::Camera, [3, 3]) => values,
            (Domain::Camera, _) => {
                return wrong(
                    "(3, 3)",
                    "store a camera as a 3×3 matrix, or in JSON as fx, fy, cx and cy",
                );
            }
            (Domain::Fixed, _) if values.stored().len().is_multiple_of(channels) => values,
            (Domain::Fixed, _) => {
                return wrong(
                    &format!("a multiple of {channels} elements"),
                    "correct \"channels\"",
                );
            }
        };
        if values.are_numbers() && values.channels() == channels {
            Ok(values)
        } else {
            values.in_units(channels, &Units::default(), false)
        }
    }

    /// A stored array that decodes to exactly these values.
    pub(crate) fn encode(&self, values: &Values) -> Result<Array> {
        let whole_numbers = values.is_plain() && !values.stored().dtype().is_float();
        let encoded = self.representation.encode(values)?;
        // f32 would round integers beyond 2^24, so they are tried as they are first.
        let candidates = whole_numbers
            .then(|| Ok(values.stored().clone()))
            .into_iter()
            .chain([self.units.invert(encoded, self.channels())]);
        let wanted = values.to_f32()?;
        for stored in candidates {
            let stored = stored?;
            if let Ok(found) = self.decode(stored.clone())
                && found.shape() == values.shape()
                && found
                    .to_f32()?
                    .iter()
                    .zip(&wanted)
                    .all(|(a, b)| a == b || a.is_nan() && b.is_nan())
            {
                return Ok(stored);
            }
        }
        Err(Error::new(ErrorKind::Unsupported, "these values would not be read back as they are")
            .with_help("they lie outside the task's range, encoding or label map, or equal its invalid value; save them through a plainer task"))
    }

    /// `(H, W, classes)` f32, all zero where ignored.
    fn class_scores(&self, values: &Values) -> Result<Array> {
        let ([height, width], classes) = (values.size()?, self.channels());
        self.limits.array_size(&[height, width, classes], 4)?;
        let mut scores = zeroed(height * width * classes)?;
        if values.are_labels() {
            labels::one_hot(&values.to_labels()?, &mut scores);
        } else {
            values.read(0, &mut scores);
        }
        scores
            .iter_mut()
            .filter(|score| score.is_nan())
            .for_each(|score| *score = 0.0);
        Array::new::<f32>(scores, [height, width, classes])
    }
}

fn refuse_empty(shape: &[usize]) -> Result<()> {
    if shape.contains(&0) {
        return Err(Error::shape(format!(
            "the array is empty: its shape is {}",
            wording::shape(shape)
        ))
        .with_help("export it again, or remove the file"));
    }
    Ok(())
}
