//! The work that has been planned on one image's pixels.

use std::borrow::Cow;

use super::UnreadImage;
use super::kernel::{Band, Interpolation, Lines, Pass};
use crate::error::Result;
use crate::geometry::{Direction, Point, Size};
use crate::runtime::memory::zeroed;
use crate::runtime::simd::vectorized;
use crate::task::values::{ColorRange, Values};
use crate::task::{Geometry, Scaling, Task};

/// A pixel's factors are repeated this often, so that multiplying a row is one flat loop.
const PIXELS_PER_TILE: usize = 64;

/// The image before any step.
pub(super) enum Original<'a> {
    Unread(Box<dyn UnreadImage + 'a>),
    Values(Values),
}

pub(super) struct ImagePlan<'a> {
    task: &'a Task,
    geometry: Geometry,
    original: Original<'a>,
    color_range: Option<ColorRange>,
    /// The result of the passes that have run, if a step has needed that.
    computed: Option<Values>,
    /// Applied in f64 while the pass reads its source.
    scaling_on_read: Option<Scaling>,
    pass: Pass,
    /// How the result of the pass differs from true values. A user's step after `normalize` sees
    /// scaled values, and a built-in one after that needs true values again.
    scaled_by: Option<Scaling>,
    was_padded: bool,
    /// Whether the values differ from the stored ones in more than place and sign.
    is_altered: bool,
}

/// An image's plan once no step is left.
pub(super) struct FinalPass {
    /// The source of the pass, unless that is still to be read.
    pub source: Option<Values>,
    pub scaling_on_read: Option<Scaling>,
    pub pass: Pass,
    pub scaled_by: Option<Scaling>,
    pub was_padded: bool,
    pub is_altered: bool,
}

impl<'a> ImagePlan<'a> {
    pub fn new(task: &'a Task, original: Original<'a>, size: Size) -> Self {
        Self {
            task,
            geometry: task.geometry(),
            original,
            color_range: None,
            computed: None,
            scaling_on_read: None,
            pass: Pass::new(size),
            scaled_by: None,
            was_padded: false,
            is_altered: false,
        }
    }

    pub fn crop(&mut self, corner: Point, size: Size) {
        self.pass.crop(corner, size);
    }

    pub fn pad(&mut self, size: Size) {
        self.pass.pad(size);
        self.was_padded |= self.pass.is_padded();
    }

    pub fn flip(&mut self, direction: Direction) {
        self.pass.flip(direction);
        if let Some(channel) = self.geometry.signed_channel(direction) {
            self.scale_to(None);
            let was_altered = self.is_altered;
            self.multiply(&[(channel, -1.0)]);
            self.is_altered = was_altered;
        }
    }

    pub fn resize(&mut self, size: Size, interpolation: Interpolation) -> Result<()> {
        let before = self.pass.size();
        let is_nearest = self.geometry.is_nearest() || self.task.is_classification();
        let interpolation = if is_nearest || size == before {
            Interpolation::Nearest
        } else {
            interpolation
        };
        if !self.pass.can_resize(interpolation) {
            self.keep_precision()?;
            self.run()?;
        }
        let has_holes = self.geometry.has_holes() || self.was_padded;
        self.pass.resize(size, interpolation, has_holes);
        self.is_altered |= self.pass.blends();

        let (x_channel, y_channel) = self.geometry.pixel_channels();
        let zoom_x = (size.width as f64 / before.width as f64) as f32;
        let zoom_y = (size.height as f64 / before.height as f64) as f32;
        let mut factors = Vec::new();
        factors.extend(y_channel.map(|channel| (channel, zoom_y)));
        factors.extend(x_channel.map(|channel| (channel, zoom_x)));
        self.multiply(&factors);
        if self.geometry.is_unit_length() {
            self.restore_unit_length();
        }
        Ok(())
    }

    /// Changes the values as if the camera had come `zoom` times as close.
    pub fn come_closer(&mut self, zoom: f64) {
        let channels = self.task.channels();
        if self.geometry.is_distance() {
            let shrink = |channel| (channel, (1.0 / zoom) as f32);
            self.multiply(&(0..channels).map(shrink).collect::<Vec<_>>());
        }
        // The scene is flattened along the optical axis, which turns its normals towards that axis.
        if let Some(forward) = self.geometry.forward_channel(channels) {
            self.multiply(&[(forward, zoom as f32)]);
            self.restore_unit_length();
        }
    }

    /// Multiplies the true values of some channels, each by its factor.
    fn multiply(&mut self, factors: &[(usize, f32)]) {
        if factors.iter().all(|&(_, factor)| factor == 1.0) {
            return;
        }
        let mut pixel = vec![1.0; self.task.channels()];
        for &(channel, factor) in factors {
            pixel[channel] *= factor;
        }
        let tile = pixel.repeat(PIXELS_PER_TILE);
        self.change_pixels(None, move |row| multiply_by_tile(row, &tile));
    }

    fn restore_unit_length(&mut self) {
        let channels = self.task.channels();
        self.change_pixels(None, move |row| to_unit_length(row, channels));
    }

    /// Adds a change that sees the values as `scaling` gives them, or true values without one.
    pub fn change_pixels(
        &mut self,
        scaling: Option<&Scaling>,
        change: impl Fn(&mut [f32]) + Send + Sync + 'static,
    ) {
        self.scale_to(scaling);
        self.pass.change_pixels(change);
        self.is_altered = true;
    }

    /// From here on, the pass holds the values as `wanted` gives them, or true values without it.
    fn scale_to(&mut self, wanted: Option<&Scaling>) {
        let Some(change) = Scaling::between(self.scaled_by.as_ref(), wanted) else {
            return;
        };
        if self.can_scale_on_read() && change.part_in_f64().is_some() {
            self.scaling_on_read = Some(change);
        } else {
            let lines = Lines::new(&change.lines().collect::<Vec<_>>());
            self.pass
                .change_pixels(move |row| lines.apply(row, |value| value));
        }
        self.scaled_by = wanted.cloned();
        self.is_altered = true;
    }

    /// Scaling can be moved ahead of crops, flips and blends, but not of changes to pixels.
    fn can_scale_on_read(&self) -> bool {
        self.scaled_by.is_none() && !self.pass.changes_pixels() && !self.geometry.is_unit_length()
    }

    /// Normalizes first, in f64, if rounding the values to f32 would spoil their normalization.
    fn keep_precision(&mut self) -> Result<()> {
        let scaling = self.task.normalizer().scaling()?;
        if let Some(first) = scaling.and_then(|scaling| scaling.part_in_f64())
            && self.can_scale_on_read()
        {
            self.scale_to(Some(&first));
        }
        Ok(())
    }

    /// Where black and white lie in the original image.
    pub fn color_range(&mut self) -> Result<ColorRange> {
        let range = match (self.color_range, &self.original) {
            (Some(known), _) => known,
            (None, Original::Values(values)) => values.color_range()?,
            (None, Original::Unread(image)) => match image.color_range() {
                Some(range) => range,
                None => image.read(0..image.size().height)?.values.color_range()?,
            },
        };
        self.color_range = Some(range);
        Ok(range)
    }

    /// The image so far, as `scaling` gives it, or in true values without one.
    pub fn values(&mut self, scaling: Option<&Scaling>) -> Result<Values> {
        self.scale_to(scaling);
        self.run()
    }

    /// Goes on from other values, which are scaled as the last that [`values`](Self::values) gave.
    pub fn replace(&mut self, values: Values, size: Size) {
        self.computed = Some(values);
        self.pass = Pass::new(size);
        self.is_altered = true;
    }

    /// Runs the pass, and starts a new one on its result.
    fn run(&mut self) -> Result<Values> {
        let source = match (&self.computed, &self.original) {
            (Some(values), _) | (None, Original::Values(values)) => Band::whole(values.clone()),
            (None, Original::Unread(image)) => image.read(self.pass.source_rows())?,
        };
        let source = scaled_on_read(&source, self.scaling_on_read.as_ref());
        let size = self.pass.size();
        let shape = [size.height, size.width, source.values.channels()];
        let decoder = self.task.decoder();
        decoder.limits().array_size(&shape, size_of::<f32>())?;

        let values = if source.values.are_labels() {
            let labels = collect(size.pixels(), |emit| self.pass.labels(&source, emit))?;
            Values::new(labels, &shape[..2])?
        } else {
            let len = shape.iter().product();
            let numbers = collect(len, |emit| self.pass.numbers(&source, emit))?;
            Values::new(numbers, shape)?
        };
        let values = decoder.conform(values)?;
        self.scaling_on_read = None;
        self.replace(values.clone(), size);
        Ok(values)
    }

    pub fn finish(mut self) -> Result<FinalPass> {
        self.keep_precision()?;
        let original = match self.original {
            Original::Values(values) => Some(values),
            Original::Unread(_) => None,
        };
        Ok(FinalPass {
            source: self.computed.or(original),
            scaling_on_read: self.scaling_on_read,
            pass: self.pass,
            scaled_by: self.scaled_by,
            was_padded: self.was_padded,
            is_altered: self.is_altered,
        })
    }
}

/// The same rows, to be scaled while they are read.
pub(super) fn scaled_on_read<'a>(source: &'a Band, scaling: Option<&Scaling>) -> Cow<'a, Band> {
    match scaling {
        None => Cow::Borrowed(source),
        Some(scaling) => Cow::Owned(Band {
            values: source.values.clone().scaled(scaling),
            first_row: source.first_row,
        }),
    }
}

/// The `len` elements of the rows that `produce` emits, one row after the other.
fn collect<T: bytemuck::Pod>(
    len: usize,
    produce: impl FnOnce(&mut dyn FnMut(&mut [T])) -> Result<()>,
) -> Result<Vec<T>> {
    let mut all = zeroed(len)?;
    let mut filled = 0;
    produce(&mut |row| {
        all[filled..][..row.len()].copy_from_slice(row);
        filled += row.len();
    })?;
    Ok(all)
}

/// Opposite directions blend to nothing, which becomes NaN.
fn to_unit_length(row: &mut [f32], channels: usize) {
    vectorized!(channels => for pixel in row.chunks_exact_mut(channels) {
        let squares = pixel.iter().fold(0.0, |sum, part| sum + part * part);
        let inverse_length = 1.0 / squares.sqrt();
        for part in pixel {
            *part *= inverse_length;
        }
    });
}

fn multiply_by_tile(row: &mut [f32], tile: &[f32]) {
    vectorized!(for chunk in row.chunks_mut(tile.len()) {
        for (value, factor) in chunk.iter_mut().zip(tile) {
            *value *= factor;
        }
    });
}
