//! What a stored array stands for: numbers in their units, or classes.
//!
//! [`Values`] keep the stored dtype. Whoever reads them widens one row at a time.

pub(crate) mod color;
pub(crate) mod labels;
mod units;

use std::sync::Arc;

pub use color::ColorRange;
use color::{Colors, no_usual_range};
use labels::best_class;
pub(crate) use units::{Float, Units, rounded};
use units::{SimpleUnits, turn_into_rdf};

use crate::array::{Array, Dtype, Element, cast_into};
use crate::error::{Error, Result};
use crate::geometry::{Axes, Camera, Distortion, Pose, Rays, Size};
use crate::io::annotations::{Object, ObjectList};
use crate::runtime::memory::zeroed;
use crate::runtime::simd::{LANES, vectorized};
use crate::task::Scaling;
use crate::wording;

/// The label of a pixel that is outside the loss. candle's `gather` skips it.
#[doc(alias = "ignore_index")]
pub const IGNORED: u32 = u32::MAX;

/// A direction shorter than this is a mark for no data.
pub(crate) const SHORTEST_DIRECTION: f32 = 0.5;

/// About this many elements stay in the first-level cache while they are worked on.
const CHUNK_ELEMENTS: usize = 4096;

/// One task's data for one sample, in its true units and before normalization.
///
/// An image is `(H, W, channels)` with NaN for no data, and labels are `(H, W)` with [`IGNORED`].
/// A list is `(N, channels)`, where N may be 0. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Values {
    array: Array,
    interpretation: Interpretation,
}

#[derive(Clone, Debug)]
enum Interpretation {
    Numbers(Numbers),
    /// u8, where anything from `classes` up is ignored, or u32 with [`IGNORED`].
    Labels {
        classes: u32,
    },
    /// f32 with a channel per class, all NaN where ignored.
    Scores,
}

/// What is done to stored numbers when they are read, in this order.
#[derive(Clone, Debug, Default)]
struct Numbers {
    channels: usize,
    units: Option<Arc<Units>>,
    scaling: Option<Arc<Scaling>>,
    quantity: Quantity,
    /// Where black and white lie, if that is not to be told from the numbers.
    colors: Option<Colors>,
    /// That of a camera.
    lens: Option<Arc<Distortion>>,
}

/// Which values cannot have been measured, and so stand for no data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Quantity {
    #[default]
    Any,
    /// It has no data if it is too short.
    Direction,
    /// It has no data unless it is positive.
    Depth,
}

impl Numbers {
    fn are_converted(&self) -> bool {
        self.units.is_some() || self.scaling.is_some()
    }

    /// The units, if they are simple and are the whole conversion.
    fn only_simple_units(&self) -> Option<SimpleUnits> {
        let units = self.units.as_ref()?.as_simple(self.channels);
        units.filter(|_| self.scaling.is_none())
    }

    /// The stored axes, if turning them is the whole conversion.
    fn only_axes(&self) -> Option<Axes> {
        let axes = self.units.as_ref()?.only_axes();
        axes.filter(|_| self.scaling.is_none())
    }
}

/// The elements as they are, which keep their dtype until they are read.
impl From<Array> for Values {
    fn from(array: Array) -> Self {
        let channels = match *array.shape() {
            [_, _, channels] => channels,
            _ => 1,
        };
        let interpretation = Interpretation::Numbers(Numbers {
            channels,
            ..Numbers::default()
        });
        Self {
            array,
            interpretation,
        }
    }
}

impl Values {
    /// Numbers, or the class indices of a task that has classes, in row-major order.
    pub fn new<T: Element>(elements: Vec<T>, shape: impl Into<Vec<usize>>) -> Result<Self> {
        Array::new(elements, shape).map(Self::from)
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.array.shape()
    }

    /// The height and width, or an error if there are not two axes.
    pub fn size(&self) -> Result<[usize; 2]> {
        self.image_size().map(Into::into)
    }

    /// The elements in each pixel: 1 for class indices.
    pub fn channels(&self) -> usize {
        match &self.interpretation {
            Interpretation::Numbers(numbers) => numbers.channels.max(1),
            Interpretation::Labels { .. } => 1,
            Interpretation::Scores => self.shape()[self.shape().len() - 1],
        }
    }

    /// The values in row-major order. Ignored labels are NaN.
    pub fn to_f32(&self) -> Result<Vec<f32>> {
        self.to_floats()
    }

    /// As [`to_f32`](Self::to_f32), for values that f32 would round, such as times.
    pub fn to_f64(&self) -> Result<Vec<f64>> {
        self.to_floats()
    }

    /// The class of each pixel in row-major order, or [`IGNORED`].
    /// Of scores, it is the first highest.
    pub fn to_labels(&self) -> Result<Vec<u32>> {
        match self.interpretation {
            Interpretation::Labels { .. } => {
                let mut labels = zeroed(self.array.len())?;
                self.read_labels(0, &mut labels);
                Ok(labels)
            }
            Interpretation::Scores => {
                let scores = self.to_f32()?;
                let pixels = scores.chunks_exact(self.channels());
                Ok(pixels.map(best_class).collect())
            }
            Interpretation::Numbers(_) => {
                let label = |number: f32| {
                    if number >= 0.0 {
                        number as u32
                    } else {
                        IGNORED
                    }
                };
                Ok(self.to_f32()?.into_iter().map(label).collect())
            }
        }
    }

    /// The objects, if these are the values of [`Objects`](crate::Objects) or a prediction of them.
    pub fn to_objects(&self) -> Result<Vec<Object>> {
        Ok(self.to_object_list()?.objects)
    }

    pub(crate) fn to_object_list(&self) -> Result<ObjectList> {
        ObjectList::from_array(&self.array)
    }

    /// Where black and white lie, if these are the values of a colour image.
    ///
    /// It is an error if neither the task's keys nor the dtype tell, and no usual range fits.
    pub fn color_range(&self) -> Result<ColorRange> {
        let range = match self.known_colors() {
            Some(Colors::Exactly(range)) => Some(range),
            Some(Colors::Usually(Some(range))) => range.holds(self)?.then_some(range),
            Some(Colors::Usually(None)) => None,
            None => ColorRange::usual_for([self.clone()], &self.units())?,
        };
        range.ok_or_else(no_usual_range)
    }

    /// What the task or the dtype says of black and white.
    pub(crate) fn known_colors(&self) -> Option<Colors> {
        let of_dtype = || ColorRange::of_dtype(self.array.dtype(), &self.units());
        let of_task = self.numbers().and_then(|numbers| numbers.colors);
        of_task.or_else(|| of_dtype().map(Colors::Exactly))
    }

    fn units(&self) -> Arc<Units> {
        let units = self.numbers().and_then(|numbers| numbers.units.clone());
        units.unwrap_or_default()
    }

    /// The same values, with black and white where `colors` says.
    pub(crate) fn with_colors(mut self, colors: Option<Colors>) -> Self {
        if let Interpretation::Numbers(numbers) = &mut self.interpretation {
            numbers.colors = colors;
        }
        self
    }

    pub(crate) fn labels(array: Array, classes: usize) -> Self {
        let interpretation = Interpretation::Labels {
            classes: classes as u32,
        };
        Self {
            array,
            interpretation,
        }
    }

    fn scores(array: Array) -> Self {
        let interpretation = Interpretation::Scores;
        Self {
            array,
            interpretation,
        }
    }

    /// The same numbers, to be read through `units`.
    pub(crate) fn in_units(
        self,
        channels: usize,
        units: &Units,
        quantity: Quantity,
    ) -> Result<Self> {
        let array = if self.is_plain() {
            self.array
        } else if self.are_labels() || self.are_exact_in_f32() {
            self.to_array()?
        } else {
            Array::new(self.to_f64()?, self.shape())?
        };
        let units = if units.is_plain() {
            None
        } else {
            let mut units = units.for_dtype(array.dtype())?;
            // `clip` would lift a hole to its lower end.
            if quantity == Quantity::Depth && units.clip.is_some() {
                let [low, high] = units.valid_range.unwrap_or([0.0, f64::MAX]);
                units.valid_range = Some([low.max(f64::MIN_POSITIVE), high]);
            }
            Some(Arc::new(units))
        };
        let interpretation = Interpretation::Numbers(Numbers {
            channels,
            units,
            scaling: None,
            quantity,
            colors: None,
            lens: None,
        });
        Ok(Self {
            array,
            interpretation,
        })
    }

    /// The same numbers, to be scaled in f64 when they are read. They must not be directions,
    /// whose length only means something in true units.
    pub(crate) fn scaled(mut self, scaling: &Scaling) -> Self {
        if let Interpretation::Numbers(numbers) = &mut self.interpretation {
            let both = match &numbers.scaling {
                Some(earlier) => earlier.then(scaling),
                None => scaling.clone(),
            };
            numbers.scaling = Some(Arc::new(both));
        }
        self
    }

    /// The same values, in which a short direction and a depth below 0 count as data.
    pub(crate) fn with_short_directions(mut self) -> Self {
        if let Interpretation::Numbers(numbers) = &mut self.interpretation {
            numbers.quantity = Quantity::Any;
        }
        self
    }

    /// This camera matrix after `change`.
    pub(crate) fn with_camera(&self, change: impl FnOnce(Camera) -> Camera) -> Result<Self> {
        let mut matrix = self.to_f64()?;
        change(Camera::from_matrix(&matrix)).write_into(&mut matrix);
        let changed = Self::new(matrix, [3, 3])?;
        let changed = changed.in_units(self.channels(), &Units::default(), Quantity::Any)?;
        Ok(changed.with_lens(self.lens()))
    }

    pub(crate) fn lens(&self) -> Option<Distortion> {
        self.numbers()?.lens.as_deref().copied()
    }

    pub(crate) fn with_lens(mut self, lens: Option<Distortion>) -> Self {
        if let Interpretation::Numbers(numbers) = &mut self.interpretation {
            numbers.lens = lens.map(Arc::new);
        }
        self
    }

    /// What the stored pixels of an image of `size` see through this camera.
    pub(crate) fn to_rays(&self, size: Size) -> Result<Rays> {
        Ok(Rays::new(
            Camera::from_matrix(&self.to_f64()?),
            self.lens(),
            size,
        ))
    }

    /// This `(4, 4)` pose with its translation times `factor`.
    pub(crate) fn with_translation_scaled(&self, factor: f64) -> Result<Self> {
        let pose = Pose::from_matrix(&self.to_f64()?).with_translation_scaled(factor);
        Self::new(pose.to_matrix(), [4, 4])
    }

    pub(crate) fn reshape(self, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let array = self.array.reshape(shape)?;
        Ok(Self { array, ..self })
    }

    pub(crate) fn image_size(&self) -> Result<Size> {
        Size::of_shape(self.shape()).ok_or_else(|| {
            let shape = wording::shape(self.shape());
            Error::shape(format!("expected an image, but the shape is {shape}"))
        })
    }

    /// The array as it is stored.
    pub(crate) fn stored(&self) -> &Array {
        &self.array
    }

    /// u32 for labels, and otherwise f32.
    pub(crate) fn to_array(&self) -> Result<Array> {
        if self.are_labels() {
            Array::new(self.to_labels()?, self.shape())
        } else {
            Array::new(self.to_f32()?, self.shape())
        }
    }

    fn numbers(&self) -> Option<&Numbers> {
        match &self.interpretation {
            Interpretation::Numbers(numbers) => Some(numbers),
            _ => None,
        }
    }

    pub(crate) fn are_numbers(&self) -> bool {
        self.numbers().is_some()
    }

    /// Whether these are class indices.
    pub(crate) fn are_labels(&self) -> bool {
        matches!(self.interpretation, Interpretation::Labels { .. })
    }

    /// The number of classes, if these are class indices.
    pub(crate) fn classes(&self) -> Option<usize> {
        match self.interpretation {
            Interpretation::Labels { classes } => Some(classes as usize),
            _ => None,
        }
    }

    /// Whether these are checked labels or scores of this many classes.
    pub(crate) fn are_labels_of(&self, count: usize) -> bool {
        match self.interpretation {
            Interpretation::Numbers(_) => false,
            Interpretation::Labels { classes } => classes as usize == count,
            Interpretation::Scores => self.channels() == count,
        }
    }

    /// Whether the values are the stored numbers, except that impossible ones are NaN.
    pub(crate) fn has_stored_units(&self) -> bool {
        !self.numbers().is_some_and(Numbers::are_converted)
    }

    /// Whether the values are the stored numbers.
    pub(crate) fn is_plain(&self) -> bool {
        self.numbers()
            .is_some_and(|numbers| !numbers.are_converted() && numbers.quantity == Quantity::Any)
    }

    /// Whether reading the values as f32 rounds none of them.
    pub(crate) fn are_exact_in_f32(&self) -> bool {
        self.has_stored_units() && self.array.dtype().fits_f32()
    }

    /// A number of elements that is whole vectors of whole pixels, and stays in the cache.
    pub(crate) fn run(&self) -> usize {
        let pixels = (CHUNK_ELEMENTS / self.channels()).max(1);
        pixels.next_multiple_of(LANES) * self.channels()
    }

    fn to_floats<T: Float>(&self) -> Result<Vec<T>> {
        let mut floats = zeroed(self.array.len())?;
        let chunk_len = self.run();
        for (index, chunk) in floats.chunks_mut(chunk_len).enumerate() {
            self.read(index * chunk_len, chunk);
        }
        Ok(floats)
    }

    /// Fills `out` with the values of the whole pixels from element `start` on.
    pub(crate) fn read<T: Float>(&self, start: usize, out: &mut [T]) {
        match &self.interpretation {
            Interpretation::Numbers(numbers) => self.read_numbers(numbers, start, out),
            Interpretation::Scores => self.array.read(start, out),
            Interpretation::Labels { classes } => {
                self.array.read(start, out);
                for label in out {
                    if (*label).into() >= f64::from(*classes) {
                        *label = T::NAN;
                    }
                }
            }
        }
    }

    fn read_numbers<T: Float>(&self, numbers: &Numbers, start: usize, out: &mut [T]) {
        if numbers.quantity == Quantity::Depth && self.read_usual_depths(numbers, start, out) {
            return;
        }
        if let Some(axes) = numbers.only_axes() {
            self.array.read(start, out);
            turn_into_rdf(out, axes);
        } else if let Some(units) = numbers.only_simple_units()
            && self.array.dtype().fits_f32()
        {
            self.array.read(start, out);
            units.apply(out, |value| value);
        } else if numbers.are_converted() {
            // In f64, so that each value is rounded once, and the statistics see the same ranges
            // as the samples.
            let mut exact = vec![0.0; out.len()];
            self.array.read(start, &mut exact);
            if let Some(units) = &numbers.units {
                units.apply(&mut exact, numbers.channels);
            }
            if let Some(scaling) = &numbers.scaling {
                if numbers.quantity == Quantity::Depth {
                    blank_unless_positive(&mut exact);
                }
                scaling.apply_in_f64(&mut exact);
            }
            cast_into(Dtype::F64, bytemuck::cast_slice(&exact), out);
        } else {
            self.array.read(start, out);
        }
        match numbers.quantity {
            Quantity::Direction => blank_short_directions(out, numbers.channels),
            Quantity::Depth if numbers.scaling.is_none() => blank_unless_positive(out),
            _ => {}
        }
    }

    /// Reads depths of the usual forms without another pass for their holes, if these are such.
    fn read_usual_depths<T: Float>(&self, numbers: &Numbers, start: usize, out: &mut [T]) -> bool {
        let dtype = self.array.dtype();
        if !numbers.are_converted() && dtype == Dtype::F32 {
            let stored = &self.array.bytes().as_chunks().0[start..start + out.len()];
            vectorized!(for (out, &bytes) in out.iter_mut().zip(stored) {
                *out = positive(T::nearest(f32::from_ne_bytes(bytes).into()));
            });
        } else if let Some(units) = numbers.only_simple_units().filter(|_| dtype.fits_f32()) {
            self.array.read(start, out);
            units.apply(out, positive);
        } else {
            return false;
        }
        true
    }

    /// Fills `out` with the labels from pixel `start` on.
    pub(crate) fn read_labels(&self, start: usize, out: &mut [u32]) {
        let Interpretation::Labels { classes } = self.interpretation else {
            unreachable!("only labels are read as labels")
        };
        if self.array.dtype() != Dtype::U8 {
            return self.array.read(start, out);
        }
        let stored = &self.array.bytes()[start..start + out.len()];
        vectorized!(for (out, &label) in out.iter_mut().zip(stored) {
            let label = u32::from(label);
            *out = if label < classes { label } else { IGNORED };
        });
    }
}

#[inline(always)]
fn positive<T: Float>(depth: T) -> T {
    if depth > T::nearest(0.0) {
        depth
    } else {
        T::NAN
    }
}

fn blank_unless_positive<T: Float>(row: &mut [T]) {
    vectorized!(for depth in row {
        *depth = positive(*depth);
    });
}

#[inline(always)]
fn is_short<T: Float>(direction: &[T]) -> bool {
    let mut squares = 0.0;
    for part in direction {
        squares += part.single() * part.single();
    }
    squares < SHORTEST_DIRECTION * SHORTEST_DIRECTION
}

fn blank_short_directions<T: Float>(row: &mut [T], channels: usize) {
    // Looking is faster than storing, and many datasets have nothing to store.
    let pixels = &*row;
    let any_short = vectorized!(channels => {
        let mut any_short = 0;
        for pixel in pixels.chunks_exact(channels) {
            any_short |= u32::from(is_short(pixel));
        }
        any_short != 0
    });
    if any_short {
        vectorized!(channels => for pixel in row.chunks_exact_mut(channels) {
            let is_hole = is_short(pixel);
            // Storing every pixel, changed or not, keeps the loop free of branches.
            for part in pixel {
                *part = if is_hole { T::NAN } else { *part };
            }
        });
    }
}
