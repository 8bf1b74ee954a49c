//! The trait that every step implements.

use std::any::Any;

use super::{Canvas, Params, StepInputs};
use crate::error::{Error, Result};
use crate::runtime::random::Random;
use crate::task::Representation;

/// One kind of augmentation.
///
/// As in torchvision, a random step has two halves. [`make_params`](Self::make_params) draws once
/// for a sample, and [`transform`](Self::transform) then plans the work on each task and frame. A
/// step that draws nothing needs only [`apply`](Self::apply).
///
/// ```
/// use candle_multitask::transform::{Canvas, Params, Random, StepInputs, Transform};
/// use candle_multitask::{MultiTaskReader, Representation, Result};
///
/// struct RandomInvert;
///
/// impl Transform for RandomInvert {
///     fn name(&self) -> &str { "random_invert" }
///     fn applies_to(&self, task: &dyn Representation) -> bool { task.geometry().is_color() }
///
///     fn make_params(&self, _: &StepInputs, random: &mut Random) -> Result<Params> {
///         Ok(Params::new(random.chance(0.5)))
///     }
///
///     fn transform(&self, canvas: &mut Canvas, params: &Params) -> Result<()> {
///         let range = canvas.color_range()?;
///         let sum = range.black()[0] + range.white()[0];
///         if *params.get::<bool>()? {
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

    /// Draws what [`transform`](Self::transform) needs, once for all tasks and frames of a sample.
    ///
    /// A step that is not `paired`, or is `per_frame`, draws once for each task or frame. If it
    /// asks for [`StepInputs::size`] and the images differ in size, it draws once for each size,
    /// from the same random numbers.
    #[doc(alias = "get_params")]
    fn make_params(&self, inputs: &StepInputs<'_>, random: &mut Random) -> Result<Params> {
        let _ = (inputs, random);
        Ok(Params::NONE)
    }

    /// Plans its work on one task in one frame, by what [`make_params`](Self::make_params) drew.
    fn transform(&self, canvas: &mut Canvas<'_>, params: &Params) -> Result<()> {
        let _ = (canvas, params);
        Err(Error::config("it does not say what it does").with_help(
            "implement Transform::apply, or both Transform::make_params and Transform::transform",
        ))
    }

    /// Draws and plans its work on one task. By default it calls the two methods above.
    ///
    /// For a step without `make_params`, a reader calls this for each task and frame, each time
    /// with the same random numbers. To keep tasks aligned, draw them in the same order for each.
    fn apply(&self, canvas: &mut Canvas<'_>, random: &mut Random) -> Result<()> {
        let params = self.make_params(&canvas.step_inputs(), random)?;
        self.transform(canvas, &params)
    }

    /// Whether it is called for this task. By default it is for images and cameras.
    fn applies_to(&self, task: &dyn Representation) -> bool {
        task.geometry().is_image() || task.geometry().is_camera()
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

    /// The tasks that it looks at through [`StepInputs::values_of`] or [`Canvas::values_of`],
    /// whether they are delivered or not.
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
