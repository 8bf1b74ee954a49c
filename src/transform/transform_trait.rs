//! The trait that every step implements.

use std::any::Any;

use super::canvas::Canvas;
use crate::error::Result;
use crate::runtime::random::Random;
use crate::task::Representation;

/// One kind of augmentation. It is called once for each task and frame of a sample, each time with
/// the same random numbers.
///
/// ```
/// use candle_multitask::transform::{Canvas, Random, Transform};
/// use candle_multitask::{MultiTaskReader, Representation, Result};
///
/// struct RandomInvert;
///
/// impl Transform for RandomInvert {
///     fn name(&self) -> &str { "random_invert" }
///     fn applies_to(&self, task: &dyn Representation) -> bool { task.geometry().is_color() }
///
///     fn apply(&self, canvas: &mut Canvas, random: &mut Random) -> Result<()> {
///         let range = canvas.color_range()?;
///         let sum = range.black()[0] + range.white()[0];
///         if random.chance(0.5) {
///             canvas.map_true_pixels(move |row| row.iter_mut().for_each(|x| *x = sum - *x));
///         }
///         Ok(())
///     }
/// }
///
/// let builder = MultiTaskReader::builder("data/scene").manifest();
/// let reader = builder.transforms([RandomInvert.into()]).build()?;
/// # reader.get(0)?;
/// # Ok::<(), candle_multitask::Error>(())
/// ```
pub trait Transform: Any + Send + Sync + 'static {
    /// Its name in messages.
    fn name(&self) -> &str;

    /// Plans its work on one task. To keep tasks aligned, draw the same numbers in the same order
    /// for each.
    fn apply(&self, canvas: &mut Canvas<'_>, random: &mut Random) -> Result<()>;

    /// Whether it is called for this task. By default it is for images and cameras.
    fn applies_to(&self, task: &dyn Representation) -> bool {
        !task.geometry().is_fixed()
    }

    /// Whether tasks of different sizes are an error when they share it. By default they are.
    fn needs_equal_sizes(&self) -> bool {
        true
    }

    /// How it may move pixels. A reader then refuses tasks that cannot follow when it is built, and
    /// not only once a sample is made.
    fn motion(&self) -> Motion {
        Motion::Unknown
    }

    /// Whether its result depends on the numbers that it draws. By default it does. A held-out
    /// split does not inherit such a step.
    fn is_random(&self) -> bool {
        true
    }

    /// Whether it may leave pixels without data, so that its tasks need masks. By default it may,
    /// unless it declares [`Motion::None`].
    fn can_pad(&self) -> bool {
        self.motion() != Motion::None
    }

    /// The tasks that it looks at through [`Canvas::values_of`], whether they are delivered or not.
    fn reads(&self) -> &[String] {
        &[]
    }

    /// Refuses a task that it [`reads`](Self::reads) but cannot use, when a reader is built.
    fn validate_read(&self, task: &dyn Representation) -> Result<()> {
        let _ = task;
        Ok(())
    }

    /// Refuses settings that cannot work, when the pipeline is built.
    fn validate(&self) -> Result<()> {
        Ok(())
    }
}

/// The most that a [`Transform`] does to where pixels are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Motion {
    /// It has not said.
    Unknown,
    /// It only changes values. Moving a pixel, or changing the size, is then an error.
    None,
    /// Rows stay rows: it crops, pads, resizes, shifts or shears.
    AlongRows,
    /// It mirrors the image.
    Flip,
    /// It calls [`Canvas::come_closer`].
    Closer,
    /// It may turn rows, by a warp that does not depend on the camera.
    Turn,
    /// Its warp depends on [`Canvas::intrinsics`].
    CameraTurn,
}
