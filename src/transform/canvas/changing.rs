//! What a step can see of the values of a canvas, and do to them.

use super::{Canvas, Content, checked};
use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::task::values::{ColorRange, Values};
use crate::task::{Scaling, Task};
use crate::transform::PixelRun;
use crate::transform::image_plan::ImagePlan;
use crate::transform::kernel::ColorChange;
use crate::transform::moves::Move;

impl Canvas<'_> {
    /// Changes each pixel on its own, inside the one pass.
    ///
    /// `change` gets runs of whole pixels with their channels last, after any `normalize` steps so
    /// far. Labels, cameras and vectors have no such pixels and are left alone.
    pub fn map_pixels(
        &mut self,
        change: impl Fn(&mut [f32]) + Send + Sync + 'static,
    ) -> Result<()> {
        if let Some(image) = self.content.image_of_numbers(self.task) {
            image.change_pixels(self.normalization.as_ref(), change);
        }
        Ok(())
    }

    /// As [`map_pixels`](Self::map_pixels), but on true values, whatever `normalize` steps came
    /// before. The built-in steps work this way.
    pub fn map_true_pixels(&mut self, change: impl Fn(&mut [f32]) + Send + Sync + 'static) {
        if let Some(image) = self.content.image_of_numbers(self.task) {
            image.change_pixels(None, change);
        }
    }

    /// As [`map_true_pixels`](Self::map_true_pixels), for a change that depends on where the pixels
    /// are in the image as it stands now.
    pub fn map_true_pixels_at(
        &mut self,
        change: impl Fn(&mut [f32], PixelRun) + Send + Sync + 'static,
    ) {
        if let Some(image) = self.content.image_of_numbers(self.task) {
            image.change_pixels_at(change);
        }
    }

    /// As [`map_true_pixels`](Self::map_true_pixels) for a colour image, in a form that runs
    /// faster. `change` must leave NaN as it is.
    pub(in crate::transform) fn map_colors(&mut self, change: impl ColorChange) {
        if let Some(image) = self.content.image_of_numbers(self.task) {
            image.change_colors(change);
        }
    }

    /// The mean brightness of a colour image as it is by now, without its padding. It is NaN where
    /// there are no pixels to change.
    pub(in crate::transform) fn mean_grey(&mut self) -> Result<f32> {
        match self.content.image_of_numbers(self.task) {
            Some(image) => image.mean_grey(),
            None => Ok(f32::NAN),
        }
    }

    /// Runs the plan so far and gives its true values, for a step that depends on them.
    ///
    /// It is `None` where only the size is followed, as for a task that the sample lacks.
    pub fn true_values(&mut self) -> Result<Option<Values>> {
        self.content.values(&self.moves, None)
    }

    /// The true values that another task had in this frame before this step.
    ///
    /// The step has to name the task in [`Transform::reads`](crate::transform::Transform::reads).
    /// It is `None` if the frame lacks the task, or where only sizes are followed.
    pub fn values_of(&self, task: &str) -> Option<&Values> {
        self.read.as_ref()?.in_frame(task, self.frame())
    }

    /// As [`values_of`](Self::values_of), but the same for all frames that share this draw: those
    /// of frame 0, unless the step draws for each frame. Decide by these where pixels go.
    pub fn shared_values_of(&self, task: &str) -> Option<&Values> {
        self.read.as_ref()?.shared(task, self.frame())
    }

    /// Runs the plan so far and replaces the values by anything of the same height and width.
    ///
    /// `change` sees them after any `normalize` steps so far.
    pub fn map(&mut self, change: impl FnOnce(Values) -> Result<Values>) -> Result<()> {
        let scaling = self.normalization.clone();
        self.replace_values(self.size, scaling.as_ref(), change)
    }

    /// As [`map`](Self::map), but on true values, whatever `normalize` steps came before.
    pub fn map_true(&mut self, change: impl FnOnce(Values) -> Result<Values>) -> Result<()> {
        self.replace_values(self.size, None, change)
    }

    /// As [`map`](Self::map), for a change that moves pixels or gives images of another `size`.
    ///
    /// Moving the camera is up to `change`, and the image's warp is unknown afterwards. Prefer
    /// [`warp`](Self::warp) where that can do it.
    pub fn map_to(
        &mut self,
        size: [usize; 2],
        change: impl FnOnce(Values) -> Result<Values>,
    ) -> Result<()> {
        let size = checked(size.into())?;
        let scaling = self.normalization.clone();
        self.replace_values(size, scaling.as_ref(), change)?;
        if size != self.size && self.task.is_image() {
            self.moves.push(Move::Unknown);
        }
        self.is_warp_known = false;
        self.size = size;
        Ok(())
    }

    /// `change` sees the values as `scaling` gives them, and must give images of `size`.
    fn replace_values(
        &mut self,
        size: Size,
        scaling: Option<&Scaling>,
        change: impl FnOnce(Values) -> Result<Values>,
    ) -> Result<()> {
        let Some(values) = self.content.values(&self.moves, scaling)? else {
            return Ok(());
        };
        let changed = self.task.decoder().conform(change(values)?)?;
        let expected: [usize; 2] = size.into();
        if self.task.is_image() && changed.size()? != expected {
            let found = changed.size()?;
            let cause = format!("the step gave the size {found:?}, not {expected:?}");
            return Err(Error::shape(cause).with_help("declare the size with Canvas::map_to"));
        }
        match &mut self.content {
            Content::Image(image) => image.replace(changed, size),
            Content::Array(array) => array.replace(changed),
            Content::Blank => {}
        }
        Ok(())
    }

    /// Where black and white lie in the true values of a colour image. For others, 0 and 255.
    pub fn color_range(&mut self) -> Result<ColorRange> {
        match &mut self.content {
            Content::Image(image) if self.task.geometry().is_color() => image.color_range(),
            _ => Ok(ColorRange::BYTES),
        }
    }

    /// The value of full brightness in the first channel of a colour image.
    /// [`color_range`](Self::color_range) also tells black, which need not be 0.
    pub fn white(&mut self) -> Result<f32> {
        Ok(self.color_range()?.white()[0])
    }
}

impl<'a> Content<'a> {
    /// The plan of its pixels, unless it has none or they are the labels of `task`.
    fn image_of_numbers(&mut self, task: &Task) -> Option<&mut ImagePlan<'a>> {
        match self {
            Self::Image(image) if !task.has_labels() => Some(image),
            _ => None,
        }
    }

    fn values(&mut self, moves: &[Move], scaling: Option<&Scaling>) -> Result<Option<Values>> {
        match self {
            Self::Image(image) => image.values(scaling).map(Some),
            Self::Array(array) => array.values(moves, scaling).map(Some),
            Self::Blank => Ok(None),
        }
    }
}
