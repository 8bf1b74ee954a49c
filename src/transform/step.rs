//! A transform with its place in a pipeline: the tasks and frames that it is for, and its chance.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::steps::{
    Normalize, Permute, RandomFlip, RandomRotate90, check_probability, is_uncertain,
};
use super::{ClipFrame, Motion, Transform};
use crate::error::{Error, Result};
use crate::geometry::Direction;
use crate::task::Task;

#[derive(Clone)]
pub(super) enum Op {
    Transform(Arc<dyn Transform>),
    OneOf(Choices),
    Normalize(Normalize),
    Permute(Permute),
}

/// Steps of which one is drawn, each by its weight.
#[derive(Clone)]
pub(super) struct Choices {
    pub steps: Vec<Step>,
    pub weights: Vec<f64>,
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
    pub(super) probability: f64,
    pub(super) per_frame: bool,
    pub(super) frames: Option<Vec<i32>>,
    /// Its object in a manifest, unless it was made in code.
    written: Option<Arc<Value>>,
}

impl Step {
    fn new(op: Op) -> Self {
        Self {
            op,
            keys: None,
            paired: true,
            probability: 1.0,
            per_frame: false,
            frames: None,
            written: None,
        }
    }

    /// Runs one of `steps`, each as often as any other.
    #[doc(alias("OneOf", "RandomChoice"))]
    pub fn one_of(steps: impl IntoIterator<Item = Self>) -> Self {
        Self::one_of_weighted(steps.into_iter().map(|step| (step, 1.0)))
    }

    /// Runs one of `steps`, each with its weight's share of their sum.
    ///
    /// ```
    /// use candle_multitask::transform::{ColorJitter, Step};
    ///
    /// // In a fifth of the samples, each frame is jittered on its own.
    /// let jitter = Step::from(ColorJitter::new().brightness(0.4));
    /// let step = Step::one_of_weighted([(jitter.clone().per_frame(true), 1.0), (jitter, 4.0)]);
    /// ```
    pub fn one_of_weighted(steps: impl IntoIterator<Item = (Self, f64)>) -> Self {
        let (steps, weights) = steps.into_iter().unzip();
        Self::new(Op::OneOf(Choices { steps, weights }))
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

    /// The chance that it runs. Default: 0.5 for a flip, and 1 for the rest.
    pub fn probability(self, probability: f64) -> Self {
        if let Some(flip) = self.built_in::<RandomFlip>() {
            // A flip draws for itself, and the two chances must not multiply.
            let op = Op::Transform(Arc::new(flip.clone().probability(probability)));
            return Self { op, ..self };
        }
        Self {
            probability,
            ..self
        }
    }

    /// Whether each frame of each view draws on its own. By default they share one draw.
    pub fn per_frame(self, per_frame: bool) -> Self {
        Self { per_frame, ..self }
    }

    /// Limits a step that moves no pixel to the frames with these offsets.
    pub fn frames(self, offsets: impl IntoIterator<Item = i32>) -> Self {
        Self {
            frames: Some(offsets.into_iter().collect()),
            ..self
        }
    }

    /// The same step, knowing the object that it was read from.
    pub(crate) fn with_written(self, object: Value) -> Self {
        let written = Some(Arc::new(object));
        Self { written, ..self }
    }

    pub(crate) fn written(&self) -> Option<&Value> {
        self.written.as_deref()
    }

    /// Whether what it does to a sample depends on the seed and the epoch.
    pub(crate) fn is_random(&self) -> bool {
        let draws = match &self.op {
            Op::Transform(transform) => transform.is_random(),
            Op::OneOf(choices) => choices.is_random(),
            Op::Normalize(_) | Op::Permute(_) => false,
        };
        self.probability > 0.0 && (draws || is_uncertain(self.probability))
    }

    /// Whether a step that holds no others may leave pixels without data.
    pub(super) fn can_pad(&self) -> bool {
        matches!(&self.op, Op::Transform(transform) if transform.can_pad())
    }

    /// Whether a built-in step may reverse the order of the columns, or of the rows.
    pub(super) fn may_reverse(&self, direction: Direction) -> bool {
        let (flip, turn) = (self.built_in::<RandomFlip>(), self.built_in());
        flip.is_some_and(|flip| flip.may_reverse(direction))
            || turn.is_some_and(RandomRotate90::may_turn_by_half)
    }

    pub(super) fn built_in<T: Transform>(&self) -> Option<&T> {
        match &self.op {
            Op::Transform(transform) => (&**transform as &dyn Any).downcast_ref(),
            _ => None,
        }
    }

    /// The same step, in which the choices of a `one_of` know the limits that it puts on them.
    pub(super) fn handed_down(mut self) -> Self {
        if let Op::OneOf(choices) = &mut self.op {
            for inner in &mut choices.steps {
                inner.paired &= self.paired;
                inner.per_frame |= self.per_frame;
                inner.keys = in_both(&inner.keys, &self.keys);
                inner.frames = in_both(&inner.frames, &self.frames);
                *inner = inner.clone().handed_down();
            }
        }
        self
    }

    /// The same step, with `shape` wherever the size is that of the batch.
    pub(super) fn in_shape(&self, shape: [usize; 2]) -> Self {
        let mut step = self.clone();
        if let Op::OneOf(choices) = &mut step.op {
            choices
                .steps
                .iter_mut()
                .for_each(|it| *it = it.in_shape(shape));
        } else if let Some(transform) = super::steps::in_shape(self, shape) {
            step.op = Op::Transform(transform);
        }
        step
    }

    pub(crate) fn takes_batch_shape(&self) -> bool {
        self.leaves()
            .iter()
            .any(|it| super::steps::in_shape(it, [1, 1]).is_some())
    }

    /// The steps that it chooses from. Any other step than `one_of` has none.
    pub(super) fn choices(&self) -> &[Self] {
        match &self.op {
            Op::OneOf(choices) => &choices.steps,
            _ => &[],
        }
    }

    /// Itself or, for a `one_of`, all the steps that it may end up running.
    pub(super) fn leaves(&self) -> Vec<&Self> {
        match &self.op {
            Op::OneOf(choices) => choices.steps.iter().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }

    /// How a step that holds no others moves pixels.
    pub(super) fn motion(&self) -> Motion {
        match &self.op {
            Op::Transform(transform) => transform.motion(),
            Op::OneOf(_) => Motion::Unknown,
            Op::Normalize(_) | Op::Permute(_) => Motion::None,
        }
    }

    /// The tasks that a step which holds no others looks at.
    pub(super) fn reads(&self) -> &[String] {
        match &self.op {
            Op::Transform(transform) => transform.reads(),
            _ => &[],
        }
    }

    /// Refuses settings that cannot work with any task.
    pub(super) fn validate(&self) -> Result<()> {
        check_probability(self.probability)?;
        if let Some(frames) = &self.frames {
            if frames.is_empty() {
                return Err(Error::config("its \"frames\" are empty")
                    .with_help("list the offsets that it is for, or leave the key out"));
            }
            if !matches!(self.motion(), Motion::None | Motion::Unknown) {
                return Err(frames_on_moving_step());
            }
        }
        let may_differ = self.probability != 1.0 || self.per_frame || self.frames.is_some();
        match &self.op {
            Op::Transform(transform) => transform.validate(),
            Op::OneOf(choices) => choices.validate(),
            Op::Normalize(_) | Op::Permute(_) if may_differ => Err(always_alike()),
            Op::Normalize(normalize) => normalize.validate(),
            Op::Permute(_) => Ok(()),
        }
    }

    pub(super) fn applies_in(&self, frame: ClipFrame) -> bool {
        let frames = self.frames.as_ref();
        frames.is_none_or(|offsets| offsets.contains(&frame.offset))
    }

    pub(crate) fn name(&self) -> &str {
        match &self.op {
            Op::Transform(transform) => transform.name(),
            Op::OneOf(_) => "one_of",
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
            Op::OneOf(choices) => choices.steps.iter().any(|step| step.applies_to(task)),
            Op::Normalize(_) => is_listed.unwrap_or(task.geometry().is_color()),
            Op::Permute(_) => is_listed.unwrap_or(true) && task.is_image(),
        }
    }

    /// What messages call it at `index` of a list, such as "step 2 (random_crop)".
    pub(crate) fn named(&self, index: usize) -> NamedStep<'_> {
        NamedStep { index, step: self }
    }

    /// Puts the step's number and name on an error.
    pub(super) fn blame(&self, index: usize) -> impl Fn(Error) -> Error {
        move |error| error.within(self.named(index).to_string())
    }
}

/// A step in a message.
pub(crate) struct NamedStep<'a> {
    index: usize,
    step: &'a Step,
}

impl fmt::Display for NamedStep<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // People count from 1.
        write!(f, "step {} ({})", self.index + 1, self.step.name())
    }
}

impl Choices {
    fn is_random(&self) -> bool {
        let weighted = self.steps.iter().zip(&self.weights);
        let mut possible = weighted.filter(|(_, weight)| **weight > 0.0);
        possible.next().is_some_and(|(step, _)| step.is_random()) || possible.next().is_some()
    }

    fn validate(&self) -> Result<()> {
        if self.steps.is_empty() {
            return Err(Error::config("it has no \"steps\"").with_help("list some to choose from"));
        }
        let sum: f64 = self.weights.iter().sum();
        if self.weights.iter().any(|&weight| weight < 0.0) || !sum.is_finite() || sum == 0.0 {
            let cause = format!("\"weights\" cannot be {:?}", self.weights);
            return Err(Error::config(cause).with_help("give numbers from 0 up, not all of them 0"));
        }
        for (index, step) in self.steps.iter().enumerate() {
            let checked = match step.op {
                Op::Normalize(_) | Op::Permute(_) => Err(always_alike()),
                _ => step.validate(),
            };
            checked.map_err(step.blame(index))?;
        }
        Ok(())
    }
}

pub(super) fn frames_on_moving_step() -> Error {
    Error::config("\"frames\" is only for steps that move no pixel")
        .with_help("remove it, or let each frame draw on its own with \"per_frame\"")
}

fn always_alike() -> Error {
    Error::config("it has to run alike for every sample and frame")
        .with_help("give it no \"prob\", \"per_frame\" or \"frames\", and keep it out of `one_of`")
}

/// The items that both lists allow, where no list allows all.
fn in_both<T: Clone + PartialEq>(
    first: &Option<Vec<T>>,
    second: &Option<Vec<T>>,
) -> Option<Vec<T>> {
    let (Some(first), Some(second)) = (first, second) else {
        return first.clone().or(second.clone());
    };
    Some(
        first
            .iter()
            .filter(|item| second.contains(item))
            .cloned()
            .collect(),
    )
}

impl<T: Transform> From<T> for Step {
    fn from(transform: T) -> Self {
        Self::new(Op::Transform(Arc::new(transform)))
    }
}

impl From<Normalize> for Step {
    fn from(normalize: Normalize) -> Self {
        Self::new(Op::Normalize(normalize))
    }
}

impl From<Permute> for Step {
    fn from(permute: Permute) -> Self {
        Self::new(Op::Permute(permute))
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
