//! What a step draws for a sample, and what it may look at for that.

use std::any::{Any, type_name};
use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::ClipFrame;
use crate::error::{Error, Result};
use crate::task::Task;
use crate::task::values::Values;

/// What [`Transform::make_params`](super::Transform::make_params) has drawn: a value of any type
/// that serde can write, so that a [`Plan`](super::Plan) can show it.
#[derive(Clone)]
pub struct Params(Option<Arc<dyn AnyParams>>);

trait AnyParams: Any + Send + Sync {
    fn to_json(&self) -> Value;
}

impl<T: Serialize + Any + Send + Sync> AnyParams for T {
    fn to_json(&self) -> Value {
        serde_json::to_value(self).unwrap_or_else(|error| error.to_string().into())
    }
}

impl Params {
    /// Those of a step that has only `apply`.
    pub(super) const NONE: Self = Self(None);

    /// Holds a number, a tuple, a struct of your own or the like.
    pub fn new(params: impl Serialize + Any + Send + Sync) -> Self {
        Self(Some(Arc::new(params)))
    }

    /// The value that [`new`](Self::new) was given. It is an error if that has another type.
    pub fn get<T: Any>(&self) -> Result<&T> {
        let params = self
            .0
            .as_deref()
            .and_then(|it| (it as &dyn Any).downcast_ref());
        params.ok_or_else(|| {
            Error::config(format!("its parameters are no `{}`", type_name::<T>()))
                .with_help("ask `Params::get` for the type that `make_params` gives")
        })
    }

    pub(super) fn is_none(&self) -> bool {
        self.0.is_none()
    }

    pub(super) fn to_json(&self) -> Value {
        self.0.as_deref().map_or(Value::Null, AnyParams::to_json)
    }
}

impl fmt::Debug for Params {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Params({})", self.to_json())
    }
}

/// What a step can know of a sample while it draws its [`Params`].
pub struct StepInputs<'a> {
    size: [usize; 2],
    /// What every crop and size has to be a multiple of, for the sake of a `downscale`.
    pub(super) grid: usize,
    frame: ClipFrame,
    read: Option<&'a ReadValues>,
    has_shown_size: Cell<bool>,
}

impl<'a> StepInputs<'a> {
    pub(super) fn new(
        size: [usize; 2],
        grid: usize,
        frame: ClipFrame,
        read: Option<&'a ReadValues>,
    ) -> Self {
        Self {
            size,
            grid,
            frame,
            read,
            has_shown_size: Cell::new(false),
        }
    }

    /// The height and width of the images, after the earlier steps.
    pub fn size(&self) -> [usize; 2] {
        self.has_shown_size.set(true);
        self.size
    }

    /// The true values of a task that the step [`reads`](super::Transform::reads), after the
    /// earlier steps. They are those of frame 0, unless the step draws for each frame.
    ///
    /// It is `None` if the sample lacks the task, or where only sizes are followed.
    pub fn values_of(&self, task: &str) -> Option<&'a Values> {
        self.read?.shared(task, self.frame)
    }

    /// The `downscale` of a task that the step reads.
    pub(super) fn downscale_of(&self, task: &str) -> usize {
        let mut known = self.read.iter().flat_map(|read| &read.downscales);
        known
            .find(|(name, _)| name == task)
            .map_or(1, |&(_, factor)| factor)
    }

    /// The one size that the draw holds for, if the step has asked for it.
    pub(super) fn shown_size(&self) -> Option<[usize; 2]> {
        self.has_shown_size.get().then_some(self.size)
    }
}

/// The values of the tasks that one step reads.
pub(super) struct ReadValues {
    frames: Vec<(String, ClipFrame, Values)>,
    downscales: Vec<(String, usize)>,
    /// Whether the step draws for each frame on its own.
    is_per_frame: bool,
}

impl ReadValues {
    pub fn new(is_per_frame: bool) -> Self {
        Self {
            frames: Vec::new(),
            downscales: Vec::new(),
            is_per_frame,
        }
    }

    pub fn push(&mut self, task: &Task, frame: ClipFrame, values: Values) {
        if task.downscale() > 1 {
            self.downscales
                .push((task.name().to_owned(), task.downscale()));
        }
        self.frames.push((task.name().to_owned(), frame, values));
    }

    pub fn in_frame(&self, task: &str, frame: ClipFrame) -> Option<&Values> {
        let mut frames = self.frames.iter();
        let (.., values) = frames.find(|(name, at, _)| name == task && *at == frame)?;
        Some(values)
    }

    /// The values that all who share a draw with `frame` get.
    fn shared(&self, task: &str, frame: ClipFrame) -> Option<&Values> {
        if self.is_per_frame {
            return self.in_frame(task, frame);
        }
        let (.., first) = self.frames.iter().find(|(name, ..)| name == task)?;
        self.in_frame(task, ClipFrame::OWN).or(Some(first))
    }
}
