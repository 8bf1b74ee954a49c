//! A camera or a vector on its way through the steps.

use crate::error::Result;
use crate::geometry::{Camera, Warp};
use crate::task::values::Values;
use crate::task::{Scaling, Task};

/// What a step has done to the pixels of an image.
#[derive(Clone, Copy)]
pub(super) enum Move {
    Warp(Warp),
    /// A resize that stands for the same camera coming closer.
    Closer(Warp),
    /// A user's step has made an image of another size, and has not said how.
    Unknown,
}

impl Move {
    fn apply(&self, camera: Camera) -> Camera {
        match self {
            Self::Warp(warp) => camera.after(warp),
            Self::Closer(warp) => camera.with_same_lens_after(warp),
            Self::Unknown => camera,
        }
    }
}

/// A small array. It has no pixels to save work on, so it is simply kept up to date.
pub(super) struct ArrayPlan<'a> {
    task: &'a Task,
    values: Values,
    /// How `values` differ from true values.
    scaled_by: Option<Scaling>,
    /// How many of its canvas's moves `values` have followed.
    moves_done: usize,
}

impl<'a> ArrayPlan<'a> {
    pub fn new(task: &'a Task, values: Values) -> Self {
        Self {
            task,
            values,
            scaled_by: None,
            moves_done: 0,
        }
    }

    /// The array after `moves`, as `scaling` gives it, or in true values without one.
    pub fn values(&mut self, moves: &[Move], scaling: Option<&Scaling>) -> Result<Values> {
        let new_moves = &moves[self.moves_done..];
        self.moves_done = moves.len();
        if self.task.geometry().is_camera() && !new_moves.is_empty() {
            self.scale_to(None);
            let follow = |camera| {
                new_moves
                    .iter()
                    .fold(camera, |camera, next| next.apply(camera))
            };
            self.values = self.values.with_camera(follow)?;
        }
        self.scale_to(scaling);
        Ok(self.values.clone())
    }

    /// Goes on from other values, which are scaled as the last that [`values`](Self::values) gave.
    pub fn replace(&mut self, values: Values) {
        self.values = values;
    }

    fn scale_to(&mut self, wanted: Option<&Scaling>) {
        if let Some(change) = Scaling::between(self.scaled_by.as_ref(), wanted) {
            self.values = self.values.clone().scaled(&change);
            self.scaled_by = wanted.cloned();
        }
    }
}
