//! A transform, and its place in a pipeline.

use std::fmt;
use std::sync::Arc;

use super::canvas::Canvas;
use super::steps::{Normalize, Permute};
use crate::error::{Error, Result};
use crate::runtime::random::Random;
use crate::task::{Representation, Task};

/// One kind of augmentation. It is called once for each task of a sample, each time with the same
/// random numbers.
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
/// let reader = builder.transform(RandomInvert).build()?;
/// # reader.get(0)?;
/// # Ok::<(), candle_multitask::Error>(())
/// ```
pub trait Transform: Send + Sync + 'static {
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

    /// Refuses settings that cannot work, when the pipeline is built.
    fn validate(&self) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone)]
pub(super) enum Op {
    Transform(Arc<dyn Transform>),
    Normalize(Normalize),
    Permute(Permute),
}

/// A transform with the tasks that it is limited to. Any transform converts into a step for all
/// tasks.
///
/// ```
/// use candle_multitask::transform::{ColorJitter, Step};
///
/// let step = Step::from(ColorJitter::new().brightness(0.2)).keys(["left", "right"]).paired(false);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Step {
    pub(super) op: Op,
    pub(super) keys: Option<Vec<String>>,
    pub(super) paired: bool,
}

impl Step {
    pub(super) fn new(op: Op) -> Self {
        Self {
            op,
            keys: None,
            paired: true,
        }
    }

    /// Limits it to these tasks. A camera follows its image, whether it is named or not.
    pub fn keys(self, tasks: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            keys: Some(tasks.into_iter().map(Into::into).collect()),
            ..self
        }
    }

    /// Whether all tasks share one draw, as by default, or each draws on its own. A camera draws as
    /// its image does.
    pub fn paired(self, paired: bool) -> Self {
        Self { paired, ..self }
    }

    pub(super) fn name(&self) -> &str {
        match &self.op {
            Op::Transform(transform) => transform.name(),
            Op::Normalize(_) => "normalize",
            Op::Permute(_) => "permute",
        }
    }

    pub(super) fn applies_to(&self, task: &Task) -> bool {
        let is_named = |keys: &Vec<String>| keys.iter().any(|key| key == task.name());
        let is_listed = self.keys.as_ref().map(is_named);
        match &self.op {
            Op::Transform(transform) => {
                is_listed.unwrap_or(true) && transform.applies_to(task.representation())
            }
            Op::Normalize(_) => is_listed.unwrap_or(task.geometry().is_color()),
            Op::Permute(_) => is_listed.unwrap_or(true) && task.is_image(),
        }
    }

    /// Puts the step's number and name on an error. `index` counts from 0, and people from 1.
    pub(super) fn blame(&self, index: usize) -> impl Fn(Error) -> Error {
        move |error| error.within(format!("step {} ({})", index + 1, self.name()))
    }
}

impl<T: Transform> From<T> for Step {
    fn from(transform: T) -> Self {
        Self::new(Op::Transform(Arc::new(transform)))
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct(self.name())
            .field("keys", &self.keys)
            .field("paired", &self.paired)
            .finish()
    }
}
