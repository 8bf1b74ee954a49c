//! From a file to a task's stored array, and from that to its values.
//!
//! [`Decoder::read`] gives the stored array, which is what a pack holds. [`Decoder::decode`] takes
//! it through the channel keys, the kind's `decode` and the units. The `Encoder` goes back.

use std::borrow::Cow;
use std::collections::HashSet;

use bytes::Bytes;
use candle_core::Tensor;

use super::storage::{Layout, PictureOptions, ReadOptions, Storage};
use super::values::color::Colors;
use super::values::labels::{LabelRules, occurring_bytes, unknown_color};
use super::values::{IGNORED, Quantity, Units, Values};
use super::{Classes, Domain, PaletteLabels, Representation};
use crate::array::{Area, Array, Dtype, ImagePart};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Axes;
use crate::io::format::{self, DecodeOptions, Formats, Palette, PictureFacts, Pixels};
use crate::limits::Limits;
use crate::runtime::digest::{self, Digest};
use crate::runtime::memory::zeroed;
use crate::wording;

/// Applies a task's storage settings around the hooks of its representation.
#[derive(Clone, Copy)]
pub(crate) struct Decoder<'a> {
    pub(super) representation: &'a dyn Representation,
    pub(super) storage: &'a Storage,
}

/// What the task is.
impl<'a> Decoder<'a> {
    pub fn limits(&self) -> &'a Limits {
        &self.storage.limits
    }

    pub fn formats(&self) -> &'a Formats {
        &self.storage.formats
    }

    pub(super) fn is_image(&self) -> bool {
        self.representation.geometry().is_image()
    }

    pub(super) fn is_list(&self) -> bool {
        self.representation.geometry().is_list()
    }

    pub(super) fn is_pose(&self) -> bool {
        self.representation.geometry().is_pose()
    }

    /// Whether it is a camera or a pose.
    pub fn is_matrix(&self) -> bool {
        self.is_pose() || self.representation.geometry().is_camera()
    }

    pub fn label_rules(&self) -> Option<&LabelRules> {
        self.representation.label_rules()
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
}

/// From a file to its stored array.
impl<'a> Decoder<'a> {
    /// The stored array in the file called `path`, with its channels last.
    pub fn read(&self, path: &str, bytes: Bytes) -> Result<Array> {
        if let Some(objects) = self.representation.as_objects().filter(|it| it.is_yolo()) {
            return objects.read_yolo(&bytes);
        }
        if let Some(array) = self.read_as_cell(path, &bytes)? {
            return Ok(array);
        }
        let palette = self.deciding_palette(path, &bytes);
        let mut array = format::read(self.formats(), path, bytes, &self.options())?;
        if let Some(palette) = palette {
            array = self.labels_by_color(array, &palette)?;
        }
        self.arrange(array)
    }

    /// As [`read`](Self::read), but perhaps with no more of an image than `area`.
    pub fn read_part(
        &self,
        path: &str,
        bytes: Bytes,
        area: &Area,
        options: &DecodeOptions<'_>,
    ) -> Result<ImagePart> {
        if self.storage.layout == Layout::Chw || self.deciding_palette(path, &bytes).is_some() {
            return self.read(path, bytes).map(ImagePart::whole);
        }
        let part = format::read_part(self.formats(), path, bytes, area, options)?;
        match part.place {
            Some(_) => Ok(part),
            None => self.arrange(part.array).map(ImagePart::whole),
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

    /// How the file formats are to read this task's files.
    pub fn options(&self) -> DecodeOptions<'a> {
        DecodeOptions {
            key: self.storage.key.as_deref(),
            exif: self.storage.exif,
            pixels: self.pixels(),
            allows_empty: self.is_list(),
            needs_full_range: self.representation.geometry().is_color()
                && self.storage.white.is_none(),
            ..DecodeOptions::plain(&self.storage.limits)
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
        let kind = self.representation;
        let reading = match kind.as_objects() {
            Some(objects) => Some(objects.reading()),
            None => kind.cell_reader().and_then(|_| kind.fingerprint()),
        };
        ReadOptions {
            key: self.storage.key.clone(),
            layout: self.storage.layout,
            pictures: has_pictures.then_some(pictures),
            cells: reading.map(|text| digest::of_bytes(text.as_bytes())),
        }
    }

    /// How a file is stored, if it is a picture.
    pub fn picture_facts(&self, path: &str, bytes: &[u8]) -> Option<PictureFacts> {
        // What a user's format makes of a picture need not be its pixels.
        if self.storage.formats.is_own(path) {
            return None;
        }
        PictureFacts::of(bytes)
    }
}

/// From a stored array to values.
impl Decoder<'_> {
    /// The true values of a stored array.
    pub fn decode(&self, stored: Array) -> Result<Values> {
        if matches!(
            self.representation.geometry().domain(),
            Domain::Text | Domain::Objects
        ) {
            return self.representation.decode(stored);
        }
        if self.is_list() && stored.is_empty() {
            return self.conform(stored.into());
        }
        refuse_empty(stored.shape())?;
        let stored = self.apply_channel_keys(stored)?;
        if self.is_pose() {
            return self.decode_pose(stored);
        }
        if self.representation.geometry().is_camera() {
            return self.decode_camera(stored);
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

    fn decode_camera(&self, stored: Array) -> Result<Values> {
        let (stored, listed) = match self.storage.lists_cameras {
            true => super::split_lens(stored)?,
            false => (stored, None),
        };
        // The kind adds entries to a camera of four numbers, which then no longer equal the mark.
        if self.storage.units.marks_whole(&stored)? {
            return self.conform(Values::new(vec![f64::NAN; 9], [3, 3])?);
        }
        let values = self.in_units(self.representation.decode(stored)?, &self.units())?;
        Ok(values.with_lens(self.storage.lens.unwrap_or(listed)))
    }

    fn decode_pose(&self, stored: Array) -> Result<Values> {
        let units = &self.storage.units;
        if units.marks_whole(&stored)? {
            return self.conform(Values::new(vec![f64::NAN; 16], [4, 4])?);
        }
        let pose = self.conform(self.representation.decode(stored)?)?;
        self.conform(pose.with_translation_scaled(units.translation_scale())?)
    }

    /// The true values of a derived task, from those of its dependencies.
    pub fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let lens = inputs.iter().find_map(Values::lens);
        if lens.is_some() && !self.representation.knows_lenses() {
            let cause = "it is derived from a camera with a lens, of which it sees only the matrix";
            let help = "derive it from `points`, which use the true rays; if the images are \
                        undistorted or rectified already, give the intrinsics \"lens\": \"ignore\"";
            return Err(Error::config(cause).with_help(help));
        }
        let values = self.representation.derive(inputs)?;
        let values = self.in_units(values, &self.storage.units.ranges_only())?;
        Ok(values.with_lens(self.storage.lens.flatten()))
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
        if self.representation.geometry().is_objects() {
            return values.to_object_list().map(|_| values);
        }
        if !self.is_list() && !self.representation.geometry().is_text() {
            refuse_empty(values.shape())?;
        }
        let channels = self.representation.channels();
        if let Some(classes) = self.representation.classes() {
            return conform_labels(values, classes, self.is_image());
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
            Domain::Camera | Domain::Fixed | Domain::Text | Domain::Objects => values,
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
}

fn conform_list(values: Values, channels: usize) -> Result<Values> {
    match *values.shape() {
        _ if values.shape().contains(&0) => Values::new(Vec::<f32>::new(), [0, channels]),
        [] if channels == 1 => values.reshape([1, 1]),
        [rows] if channels == 1 => values.reshape([rows, 1]),
        // A text file of one line has one axis.
        [columns] if columns == channels => values.reshape([1, channels]),
        [_, columns] if columns == channels => Ok(values),
        _ => Err(wrong_shape(&values, &format!("(N, {channels})"))
            .with_help("give a row for each item of the list, or correct its channels")),
    }
}

fn conform_labels(values: Values, classes: &Classes, is_image: bool) -> Result<Values> {
    if values.are_labels_of(classes.len()) {
        return Ok(values);
    }
    if !is_image {
        return LabelRules::default().decode_of_sample(&as_stored(&values)?, classes);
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

/// Taking the data out of some pixels or rows, as a mask or the key `valid_from` says.
impl Decoder<'_> {
    /// The values of an image or a list, with no data in the pixels or rows where `mask` is 0.
    pub fn masked(&self, values: Values, mask: Option<&Tensor>) -> Result<Values> {
        let (mask, size) = match mask {
            Some(mask) if self.is_image() => (mask, values.size()?.to_vec()),
            Some(mask) if self.is_list() => (mask, values.shape()[..1].to_vec()),
            _ => return Ok(values),
        };
        if mask.dims() != size {
            return Err(Error::shape(format!(
                "the mask has the shape {}, not {}",
                wording::shape(mask.dims()),
                wording::shape(&size)
            )));
        }
        self.blank(&values, &Array::from_tensor(mask)?.to_vec()?)
    }

    /// An image's values, with no data where those of the task in its `valid_from` are 0, NaN or
    /// ignored. If the sample lacks that task, there is no data anywhere.
    pub fn valid_where(&self, values: &Values, other: Option<&Values>) -> Result<Values> {
        let size = values.image_size()?;
        let mask = match other {
            Some(other) if other.image_size()? != size => {
                let name = self.storage.valid_from.as_deref().unwrap_or_default();
                let theirs = other.image_size()?;
                let cause = format!("it is {size}, but its \"valid_from\" {name:?} is {theirs}");
                return Err(Error::shape(cause).with_help("name a task of the same size"));
            }
            Some(other) => as_mask(other)?,
            None => zeroed(size.pixels())?,
        };
        let blanked = self.blank(values, &mask)?;
        if !self.representation.geometry().is_color() {
            return Ok(blanked);
        }
        // The colours are floats now, whose dtype no longer tells where white is.
        Ok(blanked.with_colors(values.known_colors()))
    }

    /// `mask` has an entry for each pixel or row, which is 0 where there is to be no data.
    pub(super) fn blank(&self, values: &Values, mask: &[f32]) -> Result<Values> {
        if mask.is_empty() {
            return Ok(values.clone());
        }
        let shape = values.shape();
        let masked = if values.are_labels() {
            Values::new(blanked(values.to_labels()?, mask, IGNORED), shape)
        } else if values.are_exact_in_f32() {
            Values::new(blanked(values.to_f32()?, mask, f32::NAN), shape)
        } else {
            Values::new(blanked(values.to_f64()?, mask, f64::NAN), shape)
        };
        self.conform(masked?)
    }
}

/// An entry for each pixel of one channel or of labels, which is 0 where that is 0 or has no data.
pub(crate) fn as_mask(values: &Values) -> Result<Vec<f32>> {
    if !values.are_numbers() {
        let entry = |label: u32| f32::from(label != 0 && label != IGNORED);
        return Ok(values.to_labels()?.into_iter().map(entry).collect());
    }
    let entry = |number: f32| if number.is_nan() { 0.0 } else { number };
    Ok(values.to_f32()?.into_iter().map(entry).collect())
}

/// `elements` with `no_data` in every pixel whose entry in `mask` is 0.
fn blanked<T: Copy>(mut elements: Vec<T>, mask: &[f32], no_data: T) -> Vec<T> {
    let channels = elements.len() / mask.len();
    for (pixel, &valid) in elements.chunks_exact_mut(channels).zip(mask) {
        if valid == 0.0 {
            pixel.fill(no_data);
        }
    }
    elements
}

/// The key `palette`: whether the labels of a palette picture are its indices or its colours.
impl Decoder<'_> {
    /// The task's key `palette`, if it has been given.
    pub fn palette_labels(&self) -> Option<PaletteLabels> {
        self.label_rules()?.palette
    }

    /// What `"palette": "colors"` goes by, if the task has that key.
    fn hash_of_palette_colors(&self) -> Option<u64> {
        let rules = self.label_rules()?;
        let colors = [
            rules.colors.as_flattened(),
            rules.ignore_colors.as_flattened(),
        ];
        let digest = Digest::default().numbers(colors.map(digest::of_bytes));
        (rules.palette == Some(PaletteLabels::Colors)).then(|| digest.finish())
    }

    pub fn validate_palette(&self) -> Result<()> {
        if self.gets_indices() || self.palette_labels() != Some(PaletteLabels::Indices) {
            return Ok(());
        }
        let cause = "\"select\", \"combine\" and \"threshold\" see a palette's colours, but \
                     \"palette\" is \"indices\"";
        Err(Error::config(cause).with_help("remove one of the two keys"))
    }

    /// Whether a palette picture is read as its indices, and not as the colours that they have.
    fn gets_indices(&self) -> bool {
        matches!(self.pixels(), Pixels::Indices | Pixels::IndicesOrColors)
    }

    /// Whether a palette's colours can decide the task's classes, or be at odds with them.
    pub fn reads_palette_colors(&self) -> bool {
        self.color_rules().is_some()
    }

    /// Whether the task takes a palette's indices for its classes without having been told to.
    pub fn assumes_indices(&self) -> bool {
        let has_classes = self.representation.classes().is_some();
        has_classes && self.gets_indices() && self.palette_labels().is_none()
    }

    /// Refuses a picture in which an index that it uses has the colour of another class.
    pub fn check_palette(&self, used: &[u8], palette: &Palette) -> Result<()> {
        let rules = self.label_rules().filter(|rules| !rules.renumbers());
        let Some(rules) = rules.filter(|_| self.assumes_indices()) else {
            return Ok(());
        };
        for &index in used {
            // Several classes may share this colour.
            let listed = rules.colors.get(usize::from(index));
            if listed.is_some() && listed == palette.colors.get(usize::from(index)) {
                continue;
            }
            let meaning = match label_of(index.into(), palette, rules) {
                Ok(IGNORED) => "is ignored".to_owned(),
                Ok(class) if class != u32::from(index) => format!("is that of the class {class}"),
                _ => continue,
            };
            let color = palette.colors[usize::from(index)];
            let cause = format!("its palette gives the index {index} {color:?}, which {meaning}");
            let help = "set \"palette\" to \"colors\" if the colours stand for the classes, or to \
                        \"indices\" if the indices do";
            return Err(Error::config(cause).with_help(help));
        }
        Ok(())
    }

    /// A file's palette, if it has one and the task goes by its colours.
    fn deciding_palette(&self, path: &str, bytes: &[u8]) -> Option<Palette> {
        self.color_rules()?.palette?;
        self.picture_facts(path, bytes)?.palette
    }

    /// The labels that the colours of a picture's indices stand for.
    fn labels_by_color(&self, indices: Array, palette: &Palette) -> Result<Array> {
        let Some(rules) = self.color_rules() else {
            return Ok(indices);
        };
        let mut labels = [0; 256];
        let mut changes_a_label = false;
        for index in used_indices(&indices).into_iter().map(usize::from) {
            labels[index] = label_of(index, palette, rules)?;
            changes_a_label |= labels[index] as usize != index;
        }
        if changes_a_label {
            look_up(&indices, &labels)
        } else {
            Ok(indices)
        }
    }

    /// The task's rules, if they may go by a palette's colours.
    fn color_rules(&self) -> Option<&LabelRules> {
        let rules = self.label_rules()?;
        let goes_by_color = match rules.palette {
            Some(choice) => choice == PaletteLabels::Colors,
            None => !rules.renumbers() && all_differ(&rules.colors),
        };
        let gets_indices = self.options().pixels == Pixels::IndicesOrColors;
        (goes_by_color && gets_indices).then_some(rules)
    }
}

/// The indices that a palette picture uses, in order.
pub(crate) fn used_indices(indices: &Array) -> Vec<u8> {
    if indices.dtype() != Dtype::U8 {
        return Vec::new();
    }
    let occurs = occurring_bytes(indices.bytes());
    let all = 0..=u8::MAX;
    all.filter(|&index| occurs[usize::from(index)]).collect()
}

fn all_differ(colors: &[[u8; 3]]) -> bool {
    colors.iter().collect::<HashSet<_>>().len() == colors.len()
}

/// The stored label that the colour of an index stands for.
fn label_of(index: usize, palette: &Palette, rules: &LabelRules) -> Result<u32> {
    let is_ignored = rules.ignore.contains(&(index as i64));
    // A mark such as 255 often has no colour of its own, but the black that pads the palette.
    if is_ignored && index >= rules.colors.len() {
        return Ok(index as u32);
    }
    let Some(color) = palette.colors.get(index) else {
        let cause = format!("the index {index} has no colour in the palette");
        let help = "if the indices are the labels, set \"palette\" to \"indices\"";
        return Err(Error::new(ErrorKind::Label, cause).with_help(help));
    };
    if rules.ignore_colors.contains(color) {
        return Ok(if is_ignored { index as u32 } else { IGNORED });
    }
    match rules.colors.iter().position(|listed| listed == color) {
        Some(class) => Ok(class as u32),
        None => Err(unknown_color(*color)),
    }
}

/// The label of each index, as bytes where they fit.
fn look_up(indices: &Array, labels: &[u32; 256]) -> Result<Array> {
    let label_of = |&index: &u8| labels[usize::from(index)];
    let looked_up = indices.bytes().iter().map(label_of);
    if labels.iter().all(|&label| u8::try_from(label).is_ok()) {
        let bytes: Vec<u8> = looked_up.map(|label| label as u8).collect();
        Array::new(bytes, indices.shape())
    } else {
        Array::new(looked_up.collect(), indices.shape())
    }
}
