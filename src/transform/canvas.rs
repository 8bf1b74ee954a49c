//! One task of one sample while steps plan their work on it.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::runtime::memory::zeroed;
use crate::runtime::simd::vectorized;
use crate::task::values::camera::{self, Motion};
use crate::task::values::{Input, Values};
use crate::task::{Domain, Geometry, Representation, Scaling, Task};
use crate::transform::kernel::{Band, Interpolation, Lines, Pass};

/// Planning takes memory for each position along an axis, however thin the image.
const LONGEST_SIDE: usize = 1 << 20;

/// One task of one sample, as a [`Transform`](super::Transform) sees it.
///
/// Crops, flips, padding, resizes and [`map_pixels`](Self::map_pixels) only add to a plan, which later runs as one pass.
/// Each does what the task's [`Geometry`] asks for: flow is scaled, cameras follow, labels are never blended.
pub struct Canvas<'a> {
    pub(super) task: &'a Task,
    pub(super) input: Input<'a>,
    pub(super) pass: Pass,
    /// `normalize` steps wait for the end, so that flips and resizes see true values.
    pub(super) scaling: Option<Scaling>,
    pub(super) was_padded: bool,
    /// Whether the values differ from the input's in more than place and sign.
    pub(super) is_altered: bool,
    pub(super) geometry: Geometry,
    motion: [Motion; 2],
    /// The input, while it is needed to tell full brightness.
    original: Option<Values>,
    white: Option<f32>,
}

impl<'a> Canvas<'a> {
    /// `size` is that of the image, or of the one that a camera or a blank follows.
    pub(crate) fn new(task: &'a Task, input: Input<'a>, size: [usize; 2]) -> Self {
        let geometry = task.representation.geometry();
        let (original, white) = match &input {
            Input::Values(values) => (geometry.color.then(|| values.clone()), None),
            Input::Rows(rows) => (None, task.units.white(rows.dtype)),
            Input::Blank => (None, None),
        };
        let pass = Pass::new(size);
        Self {
            task,
            input,
            pass,
            scaling: None,
            was_padded: false,
            is_altered: false,
            geometry,
            motion: [Motion::STILL; 2],
            original,
            white,
        }
    }

    /// What the task's data means.
    pub fn representation(&self) -> &dyn Representation {
        self.task.representation()
    }

    /// The height and width so far. For a camera, those of its image.
    pub fn size(&self) -> [usize; 2] {
        self.pass.size()
    }

    /// Keeps the part of `size` whose top left corner is at `[x, y]`. It must lie inside the image.
    pub fn crop(&mut self, [x, y]: [usize; 2], size: [usize; 2]) -> Result<()> {
        if self.geometry.is_fixed() {
            return Ok(());
        }
        let ([height, width], [kept_height, kept_width]) = (self.size(), size);
        if size.contains(&0)
            || y.saturating_add(kept_height) > height
            || x.saturating_add(kept_width) > width
        {
            return Err(Error::shape(format!(
                "a crop of {kept_height}×{kept_width} at [{x}, {y}] does not fit an image of {height}×{width}"
            ))
            .with_help("add a `pad` or `resize` step before it, or crop less"));
        }
        for (axis, start) in [y, x].into_iter().enumerate() {
            self.pass.axes[axis].crop(start..start + size[axis]);
            self.motion[axis] = self.motion[axis].cropped(start);
        }
        Ok(())
    }

    /// Grows to at least `size`, with pixels that have no data on the right and at the bottom.
    pub fn pad(&mut self, size: [usize; 2]) -> Result<()> {
        self.admit([0, 1].map(|axis| size[axis].max(self.size()[axis])))?;
        self.pass
            .axes
            .iter_mut()
            .zip(size)
            .for_each(|(axis, len)| axis.pad(len));
        self.was_padded |= self.pass.is_padded();
        Ok(())
    }

    /// Mirrors left and right.
    pub fn flip_horizontally(&mut self) {
        self.flip(1);
    }

    /// Mirrors top and bottom.
    pub fn flip_vertically(&mut self) {
        self.flip(0);
    }

    fn flip(&mut self, axis: usize) {
        self.pass.axes[axis].flip();
        self.motion[axis] = self.motion[axis].flipped(self.size()[axis]);
        let was_altered = self.is_altered;
        self.multiply([(self.geometry.signed[axis], -1.0)]);
        self.is_altered = was_altered;
    }

    /// Resizes to `[height, width]`.
    pub fn resize(&mut self, size: [usize; 2], interpolation: Interpolation) -> Result<()> {
        self.admit(size)?;
        let blends = self.geometry.is_image()
            && !self.geometry.nearest
            && !self.task.is_classification()
            && size != self.size();
        let interpolation = if blends {
            interpolation
        } else {
            Interpolation::Nearest
        };
        if !self.pass.takes(interpolation) {
            self.run()?;
        }
        let zoom = [0, 1].map(|axis| size[axis] as f64 / self.size()[axis] as f64);
        self.motion = [0, 1].map(|axis| self.motion[axis].resized(self.size()[axis], size[axis]));
        self.pass
            .resize(size, interpolation, self.geometry.holes || self.was_padded);
        self.is_altered |= self.pass.blends();

        self.multiply([0, 1].map(|axis| (self.geometry.pixels[axis], zoom[axis] as f32)));
        if self.geometry.unit {
            let channels = self.task.channels();
            self.then(move |row| to_unit_length(row, channels));
        }
        Ok(())
    }

    fn admit(&self, size: [usize; 2]) -> Result<()> {
        if size.iter().any(|side| !(1..=LONGEST_SIDE).contains(side)) {
            return Err(
                Error::shape(format!("the image would be {}×{}", size[0], size[1]))
                    .with_help(format!("keep each side from 1 to {LONGEST_SIDE}")),
            );
        }
        self.task
            .limits
            .array_size(&[size[0], size[1], self.task.elements_per_pixel()], 4)
            .map(drop)
    }

    /// Multiplies each of the channels given by its factor.
    pub(super) fn multiply<const N: usize>(&mut self, factors: [(Option<usize>, f32); N]) {
        let changes = |(channel, factor): (Option<usize>, f32)| {
            channel
                .filter(|_| factor != 1.0)
                .map(|channel| (channel, factor))
        };
        let changed: Vec<_> = factors.into_iter().filter_map(changes).collect();
        if !changed.is_empty() {
            let mut pixel = vec![1.0; self.task.channels()];
            changed
                .into_iter()
                .for_each(|(channel, factor)| pixel[channel] *= factor);
            let tile = pixel.repeat(64);
            self.then(move |row| multiply_by_tile(row, &tile));
        }
    }

    fn then(&mut self, step: impl Fn(&mut [f32]) + Send + Sync + 'static) {
        self.is_altered = true;
        self.pass.then(Arc::new(step));
    }

    /// Changes each pixel on its own, inside the fused pass. `change` gets runs of whole pixels, channels last.
    ///
    /// Labels, cameras and vectors have no such pixels and are left alone.
    pub fn map_pixels(
        &mut self,
        change: impl Fn(&mut [f32]) + Send + Sync + 'static,
    ) -> Result<()> {
        if self.geometry.is_image() && !self.task.is_classification() {
            self.apply_scaling()?;
            self.then(change);
        }
        Ok(())
    }

    /// As `map_pixels`, on true values whatever `normalize` steps came before.
    pub(super) fn map_colors(&mut self, change: impl Fn(&mut [f32]) + Send + Sync + 'static) {
        self.then(change);
    }

    /// Runs the plan so far and replaces the values by anything of the same height and width.
    pub fn map(&mut self, change: impl FnOnce(Values) -> Result<Values>) -> Result<()> {
        self.map_to(self.size(), change)
    }

    /// As [`map`](Self::map), for a change that gives images of another `size`. Moving the camera is up to `change`.
    pub fn map_to(
        &mut self,
        size: [usize; 2],
        change: impl FnOnce(Values) -> Result<Values>,
    ) -> Result<()> {
        self.admit(size)?;
        self.apply_scaling()?;
        if let Some(values) = self.run()? {
            let changed = self.task.conform(change(values)?)?;
            if self.geometry.is_image() && changed.size()? != size {
                return Err(Error::shape(format!(
                    "the step gave the size {:?}, not {size:?}",
                    changed.size()?
                ))
                .with_help("declare the size with Canvas::map_to"));
            }
            (self.input, self.is_altered) = (Input::Values(changed), true);
        }
        self.pass = Pass::new(size);
        Ok(())
    }

    /// The value of full brightness in a colour image: 255 or 65535 for integers, through any scale; for floats, whichever of 1, 255 and 65535 fits the image.
    pub fn white(&mut self) -> Result<f32> {
        if let (None, Some(original)) = (self.white, &self.original) {
            self.white = Some(original.white()?);
        }
        Ok(self.white.unwrap_or(255.0))
    }

    pub(super) fn normalize(&mut self, scaling: &Scaling) {
        self.scaling = Some(
            self.scaling
                .take()
                .map_or_else(|| scaling.clone(), |earlier| earlier.then(scaling)),
        );
    }

    /// Applies the `normalize` steps so far, for a user's step that comes after them.
    fn apply_scaling(&mut self) -> Result<()> {
        let Some(scaling) = self
            .scaling
            .as_mut()
            .map(|scaling| std::mem::replace(scaling, Scaling::identity(self.task.channels())))
        else {
            return Ok(());
        };
        let lines = Lines::new(&scaling.lines().collect::<Vec<_>>());
        let scale = move |row: &mut [f32]| lines.apply(row, |value| value);
        if self.geometry.is_image() {
            self.then(scale);
        } else if let Some(values) = self.run()? {
            let mut numbers = values.to_f32()?;
            scale(&mut numbers);
            self.input = Input::Values(self.task.conform(Values::new(numbers, values.shape())?)?);
        }
        Ok(())
    }

    /// The rows of the input that the plan reads.
    pub(super) fn band(&self) -> Result<Option<Band>> {
        Ok(match &self.input {
            Input::Values(values) => Some(Band {
                values: values.clone(),
                first_row: 0,
            }),
            Input::Rows(rows) => {
                let needed = self.pass.source_rows();
                Some(Band {
                    first_row: needed.start,
                    values: (rows.read)(needed.start..needed.end.max(needed.start + 1))?,
                })
            }
            Input::Blank => None,
        })
    }

    /// Runs the plan so far and starts a new one on its result, which a blank does not have.
    pub(super) fn run(&mut self) -> Result<Option<Values>> {
        let ([height, width], band) = (self.size(), self.band()?);
        let pass = std::mem::replace(&mut self.pass, Pass::new([height, width]));
        let motion = std::mem::replace(&mut self.motion, [Motion::STILL; 2]);
        let Some(band) = band else { return Ok(None) };
        let values = match self.geometry.domain {
            Domain::Fixed => band.values,
            Domain::Camera => camera::moved(&band.values, motion)?,
            Domain::Image if band.values.are_labels() => Values::new(
                collect(height * width, |emit| pass.labels(&band, emit))?,
                [height, width],
            )?,
            Domain::Image => {
                let shape = [height, width, band.values.channels()];
                Values::new(
                    collect(shape.iter().product(), |emit| pass.numbers(&band, emit))?,
                    shape,
                )?
            }
        };
        let values = self.task.conform(values)?;
        self.is_altered = true;
        self.input = Input::Values(values.clone());
        Ok(Some(values))
    }
}

/// The rows that `produce` emits, one after the other.
fn collect<T: bytemuck::Pod>(
    len: usize,
    produce: impl FnOnce(&mut dyn FnMut(&mut [T])) -> Result<()>,
) -> Result<Vec<T>> {
    let (mut all, mut filled) = (zeroed(len)?, 0);
    produce(&mut |row| {
        all[filled..][..row.len()].copy_from_slice(row);
        filled += row.len();
    })?;
    Ok(all)
}

/// Opposite directions blend to nothing, which becomes NaN.
fn to_unit_length(row: &mut [f32], channels: usize) {
    vectorized!(channels => for pixel in row.chunks_exact_mut(channels) {
        let inverse = 1.0 / pixel.iter().fold(0.0, |sum, x| sum + x * x).sqrt();
        pixel.iter_mut().for_each(|x| *x *= inverse);
    });
}

fn multiply_by_tile(row: &mut [f32], tile: &[f32]) {
    vectorized!(for run in row.chunks_mut(tile.len()) {
        run.iter_mut()
            .zip(tile)
            .for_each(|(x, factor)| *x *= factor);
    });
}
