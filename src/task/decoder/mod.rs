//! From a stored array to a task's values, and back.

mod masking;
pub(super) mod mismatch;
mod palette;
pub(super) mod rounding;

use std::borrow::Cow;

use bytes::Bytes;
use candle_core::Tensor;

pub(crate) use masking::as_mask;
pub(crate) use palette::used_indices;

use super::storage::{Layout, PictureOptions, ReadOptions, Storage};
use super::values::color::Colors;
use super::values::labels::LabelRules;
use super::values::{Quantity, Units, Values};
use super::{Classes, Domain, Representation, pose_units};
use crate::array::{Area, Array, Part};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Axes;
use crate::io::format::{self, DecodeOptions, Formats, Pixels};
use crate::limits::Limits;
use crate::wording;

/// Applies a task's storage settings around the hooks of its representation.
#[derive(Clone, Copy)]
pub(crate) struct Decoder<'a> {
    pub(super) representation: &'a dyn Representation,
    pub(super) storage: &'a Storage,
}

impl<'a> Decoder<'a> {
    pub fn limits(&self) -> &'a Limits {
        &self.storage.limits
    }

    pub fn formats(&self) -> &'a Formats {
        &self.storage.formats
    }

    /// How the file formats are to read this task's files.
    pub fn options(&self) -> DecodeOptions<'a> {
        DecodeOptions {
            key: self.storage.key.as_deref(),
            exif: self.storage.exif,
            pixels: self.pixels(),
            allows_empty: self.representation.geometry().is_list(),
            limits: &self.storage.limits,
        }
    }

    fn pixels(&self) -> Pixels {
        if self.storage.selection.is_some() || self.storage.combination.is_some() {
            Pixels::Channels
        } else if self.storage.threshold.is_some() {
            Pixels::Mask
        } else {
            self.representation.pixels()
        }
    }

    /// The settings that matter to its files, as a pack records them.
    pub fn read_options(&self, has_pictures: bool) -> ReadOptions {
        let pictures = PictureOptions {
            exif: self.storage.exif,
            pixels: match self.pixels() {
                // Packs hold this name for tasks of one channel. Both give the same array for
                // every file that such a task could read under it.
                Pixels::Gray => Pixels::Stored,
                // And this one for tasks with a threshold.
                Pixels::Mask => Pixels::Colors,
                other => other,
            },
            palette: self.palette_labels(),
            palette_colors: self.hash_of_palette_colors(),
        };
        ReadOptions {
            key: self.storage.key.clone(),
            layout: self.storage.layout,
            pictures: has_pictures.then_some(pictures),
        }
    }

    /// Whether a file's array of this shape has its channels first.
    pub fn is_stored_channels_first(&self, shape: &[usize]) -> bool {
        self.storage.layout == Layout::Chw && self.is_image() && shape.len() == 3
    }

    /// The shape that [`read`](Self::read) gives for a file's array of this shape.
    pub fn shape_when_read(&self, shape: &[usize]) -> Vec<usize> {
        let mut shape = self.without_spare_axes(shape).to_vec();
        if self.is_stored_channels_first(&shape) {
            shape.rotate_left(1);
        }
        shape
    }

    /// An image that was saved as a batch of one has leading axes of length 1.
    fn without_spare_axes<'s>(&self, mut shape: &'s [usize]) -> &'s [usize] {
        // A kind that changes the size may be one that decodes four axes itself.
        if self.is_image() && self.representation.keeps_size() {
            while let [1, rest @ ..] = shape
                && rest.len() >= 3
            {
                shape = rest;
            }
        }
        shape
    }

    /// The stored array in the file called `path`, with its channels last.
    pub fn read(&self, path: &str, bytes: Bytes) -> Result<Array> {
        let palette = self.deciding_palette(path, &bytes);
        let mut array = format::read(self.formats(), path, bytes, &self.options())?;
        if let Some(palette) = palette {
            array = self.labels_by_color(array, &palette)?;
        }
        self.arrange(array)
    }

    /// As [`read`](Self::read), but perhaps with no more of an image than `area`.
    pub fn read_part(&self, path: &str, bytes: Bytes, area: &Area) -> Result<Part> {
        if self.storage.layout == Layout::Chw || self.deciding_palette(path, &bytes).is_some() {
            return self.read(path, bytes).map(Part::whole);
        }
        let part = format::read_part(self.formats(), path, bytes, area, &self.options())?;
        match part.place {
            Some(_) => Ok(part),
            None => self.arrange(part.array).map(Part::whole),
        }
    }

    /// The array of a file, or of one row of a table, with its channels last.
    pub fn arrange(&self, mut array: Array) -> Result<Array> {
        let shape = self.without_spare_axes(array.shape());
        if shape != array.shape() {
            let shape = shape.to_vec();
            array = array.reshape(shape)?;
        }
        if self.is_stored_channels_first(array.shape()) {
            array.transposed(&[1, 2, 0])
        } else {
            Ok(array)
        }
    }

    /// The true values of a stored array.
    pub fn decode(&self, stored: Array) -> Result<Values> {
        if self.representation.geometry().is_list() && stored.len() == 0 {
            return self.conform(stored.into());
        }
        refuse_empty(stored.shape())?;
        let stored = self.apply_channel_keys(stored)?;
        if self.is_pose() {
            return self.decode_pose(stored);
        }
        // The kind adds entries to a camera of four numbers, which then no longer equal the mark.
        let is_camera = self.representation.geometry().is_camera();
        if is_camera && self.storage.units.marks_whole(&stored)? {
            return self.conform(Values::new(vec![f64::NAN; 9], [3, 3])?);
        }
        let values = self.representation.decode(stored)?;
        self.in_units(values, &self.units())
    }

    pub(super) fn apply_channel_keys(&self, mut stored: Array) -> Result<Array> {
        if let Some(selection) = &self.storage.selection {
            stored = selection.apply(stored, self.is_image(), self.limits())?;
        }
        if let Some(combination) = &self.storage.combination {
            stored = combination.apply(&stored, self.is_image(), self.limits())?;
        }
        if let Some(threshold) = self.storage.threshold {
            stored = threshold.apply(&stored, self.limits())?;
        }
        Ok(stored)
    }

    pub(super) fn invert_channel_keys(&self, mut stored: Array) -> Result<Array> {
        if let Some(threshold) = self.storage.threshold {
            stored = threshold.invert(&stored)?;
        }
        if let Some(combination) = &self.storage.combination {
            stored = combination.invert(&stored, self.is_image(), self.limits())?;
        }
        if let Some(selection) = &self.storage.selection {
            stored = selection.invert(stored, self.is_image(), self.limits())?;
        }
        Ok(stored)
    }

    pub(super) fn is_image(&self) -> bool {
        self.representation.geometry().is_image()
    }

    /// Whether it is a camera or a pose.
    pub fn is_matrix(&self) -> bool {
        self.is_pose() || self.representation.geometry().is_camera()
    }

    fn is_pose(&self) -> bool {
        self.representation.geometry().is_pose()
    }

    fn decode_pose(&self, stored: Array) -> Result<Values> {
        let units = &self.storage.units;
        if units.marks_whole(&stored)? {
            return self.conform(Values::new(vec![f64::NAN; 16], [4, 4])?);
        }
        let pose = self.conform(self.representation.decode(stored)?)?;
        self.conform(pose_units::scaled(&pose, pose_units::scale(units))?)
    }

    /// The stored axes, unless they are unknown or those that are delivered.
    pub fn axes_to_turn(&self) -> Option<Axes> {
        let axes = self.representation.stored_axes();
        axes.filter(|&axes| axes != Axes::OPENCV)
    }

    /// The task's units, with the axes that its kind stores an image in.
    pub(super) fn units(&self) -> Cow<'a, Units> {
        let units = &self.storage.units;
        match self.axes_to_turn() {
            Some(axes) if self.is_image() => Cow::Owned(Units {
                axes: Some(axes),
                ..units.clone()
            }),
            _ => Cow::Borrowed(units),
        }
    }

    /// The true values of a derived task, from those of its dependencies.
    pub fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let values = self.representation.derive(inputs)?;
        self.in_units(values, &self.storage.units.ranges_only())
    }

    /// The values of a user's tensor, which is in true units already.
    pub fn adopt(&self, tensor: &Tensor) -> Result<Values> {
        self.in_units(Array::from_tensor(tensor)?.into(), &Units::default())
    }

    fn in_units(&self, values: Values, units: &Units) -> Result<Values> {
        let values = self.conform(values)?;
        if !values.are_numbers() {
            return Ok(values);
        }
        let geometry = self.representation.geometry();
        let quantity = if geometry.is_unit_length() {
            Quantity::Direction
        } else if geometry.is_distance() && !self.storage.holds_predictions {
            Quantity::Depth
        } else {
            Quantity::Any
        };
        let values = values.in_units(self.representation.channels(), units, quantity)?;
        Ok(values.with_colors(self.storage.given_color_range().map(Colors::Exactly)))
    }

    /// Checks values that are in true units already, and gives them the task's shape.
    pub fn conform(&self, values: Values) -> Result<Values> {
        if !self.representation.geometry().is_list() {
            refuse_empty(values.shape())?;
        }
        let channels = self.representation.channels();
        if let Some(classes) = self.representation.classes() {
            return conform_labels(values, classes);
        }
        if self.representation.has_ids() {
            return match values.classes() {
                Some(_) => Ok(values),
                None => LabelRules::default().decode_ids(as_stored(&values)?),
            };
        }
        let values = match self.representation.geometry().domain() {
            Domain::Image => self.conform_image(values)?,
            Domain::List => conform_list(values, channels)?,
            Domain::Camera if values.shape() != [3, 3] => {
                let help = "store a camera as a 3×3 matrix, or in JSON as fx, fy, cx and cy";
                return Err(wrong_shape(&values, "(3, 3)").with_help(help));
            }
            Domain::Fixed if self.is_pose() && values.shape() != [4, 4] => {
                let help = "give a pose as a 4×4 matrix";
                return Err(wrong_shape(&values, "(4, 4)").with_help(help));
            }
            Domain::Fixed if !values.stored().len().is_multiple_of(channels) => {
                let expected = format!("a multiple of {channels} elements");
                return Err(wrong_shape(&values, &expected).with_help("correct \"channels\""));
            }
            Domain::Camera | Domain::Fixed => values,
        };
        if values.are_numbers() && values.channels() == channels {
            Ok(values)
        } else {
            values.in_units(channels, &Units::default(), Quantity::Any)
        }
    }

    fn conform_image(&self, values: Values) -> Result<Values> {
        let channels = self.representation.channels();
        let help = match *values.shape() {
            [height, width] if channels == 1 => return values.reshape([height, width, 1]),
            [_, _, last] if last == channels => return Ok(values),
            [first, _, _] if first == channels && self.storage.layout == Layout::Hwc => {
                "if the channels are stored first, add \"layout\": \"chw\" to the task"
            }
            _ => "correct the file, or use the kind \"npz\" with its number of \"channels\"",
        };
        Err(wrong_shape(&values, &format!("(H, W, {channels})")).with_help(help))
    }

    /// A stored array that decodes to exactly these values.
    pub fn encode(&self, values: &Values) -> Result<Array> {
        let stored = self.invert_channel_keys(self.in_stored_units(values)?)?;
        // f32 would round integers beyond 2^24, so they are tried as they are first.
        let are_integers = values.is_plain() && !values.stored().dtype().is_float();
        if are_integers && self.decodes_to(values.stored(), values)? {
            return Ok(values.stored().clone());
        }
        if are_integers && self.storage.combination.is_some() {
            let exact = self.invert_channel_keys(values.stored().clone())?;
            if self.decodes_to(&exact, values)? {
                return Ok(exact);
            }
        }
        if self.decodes_to(&stored, values)? {
            return Ok(stored);
        }
        let mut cause = "these values would not be read back as they are".to_owned();
        if let Ok(Some(mismatch)) = self.first_mismatch(&stored, values, 0.0) {
            cause = format!("{cause}: {mismatch}");
        }
        let help = "they lie outside the task's range, encoding or label map, or equal its \
                    invalid value; save them through a plainer task, or save predictions with \
                    `evaluate::Writer`";
        Err(Error::new(ErrorKind::Unsupported, cause).with_help(help))
    }

    fn in_stored_units(&self, values: &Values) -> Result<Array> {
        if self.is_pose() {
            let factor = pose_units::scale(&self.storage.units).recip();
            return self
                .representation
                .encode(&pose_units::scaled(values, factor)?);
        }
        let encoded = self.representation.encode(values)?;
        self.units().invert(encoded, self.representation.channels())
    }

    /// The first pixel of `wanted` that `stored` misses by more than `tolerance`, in words.
    pub fn first_mismatch(
        &self,
        stored: &Array,
        wanted: &Values,
        tolerance: f32,
    ) -> Result<Option<String>> {
        let found = self.decode(stored.clone())?;
        mismatch::describe_first(&found, wanted, self.is_image(), tolerance)
    }

    pub(super) fn decodes_to(&self, stored: &Array, wanted: &Values) -> Result<bool> {
        let Ok(found) = self.decode(stored.clone()) else {
            return Ok(false);
        };
        let numbers = wanted.to_f32()?;
        let tolerance = if self.is_pose() {
            pose_units::tolerance(&numbers)
        } else {
            0.0
        };
        let mut pairs = found.to_f32()?.into_iter().zip(numbers);
        Ok(found.shape() == wanted.shape()
            && pairs.all(|(a, b)| mismatch::are_near(a, b, tolerance)))
    }
}

fn conform_list(values: Values, channels: usize) -> Result<Values> {
    match *values.shape() {
        _ if values.shape().contains(&0) => Values::new(Vec::<f32>::new(), [0, channels]),
        [rows] if channels == 1 => values.reshape([rows, 1]),
        // A text file of one line has one axis.
        [columns] if columns == channels => values.reshape([1, channels]),
        [_, columns] if columns == channels => Ok(values),
        _ => Err(wrong_shape(&values, &format!("(N, {channels})"))
            .with_help("give a row for each item of the list, or correct its channels")),
    }
}

fn conform_labels(values: Values, classes: &Classes) -> Result<Values> {
    if values.are_labels_of(classes.len()) {
        return Ok(values);
    }
    LabelRules::of(classes).decode(as_stored(&values)?, classes.len(), classes.format())
}

fn as_stored(values: &Values) -> Result<Array> {
    if values.is_plain() {
        Ok(values.stored().clone())
    } else {
        values.to_array()
    }
}

fn wrong_shape(values: &Values, expected: &str) -> Error {
    let found = wording::shape(values.shape());
    Error::shape(format!("the shape is {found}, not {expected}"))
}

fn refuse_empty(shape: &[usize]) -> Result<()> {
    if shape.contains(&0) {
        let cause = format!("the array is empty: its shape is {}", wording::shape(shape));
        return Err(Error::shape(cause).with_help("export it again, or remove the file"));
    }
    Ok(())
}
