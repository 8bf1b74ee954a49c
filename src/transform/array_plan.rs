//! A camera, a pose, a list or another array without pixels on its way through the steps.

use super::following::PendingMoves;
use super::moves::{Move, camera_after};
use crate::error::Result;
use crate::geometry::Warp;
use crate::task::values::Values;
use crate::task::{Follows, Scaling, Task};

/// It has no pixels to save work on, so it is simply kept up to date.
pub(super) struct ArrayPlan<'a> {
    task: &'a Task,
    values: Values,
    /// How `values` differ from true values.
    scaled_by: Option<Scaling>,
    /// How many of its canvas's moves a camera has followed.
    moves_done: usize,
    /// What any other array has not followed yet.
    pub pending: PendingMoves,
}

impl<'a> ArrayPlan<'a> {
    pub fn new(task: &'a Task, values: Values) -> Self {
        Self {
            task,
            values,
            scaled_by: None,
            moves_done: 0,
            pending: PendingMoves::NONE,
        }
    }

    /// The array after `moves`, as `scaling` gives it, or in true values without one.
    pub fn values(&mut self, moves: &[Move], scaling: Option<&Scaling>) -> Result<Values> {
        let new_moves = &moves[self.moves_done..];
        self.moves_done = moves.len();
        if self.task.geometry().follows_an_image() && !new_moves.is_empty() {
            self.scale_to(None);
            self.values = self.after(new_moves)?;
            self.pending = PendingMoves::NONE;
        }
        self.scale_to(scaling);
        Ok(self.values.clone())
    }

    fn after(&self, moves: &[Move]) -> Result<Values> {
        let geometry = self.task.geometry();
        if geometry.is_camera() {
            return self
                .values
                .with_camera(|camera| camera_after(camera, moves));
        }
        let moved = match geometry.follows() {
            Follows::Pose => {
                let mut pose = self.values.to_f64()?;
                self.pending.move_pose(&mut pose);
                Values::new(pose, self.values.shape())?
            }
            Follows::Hook if self.pending.warp != Warp::IDENTITY => {
                let kind = self.task.representation();
                kind.follow_warp(self.values.clone(), &self.pending.warp)?
            }
            _ => return Ok(self.values.clone()),
        };
        self.task.decoder().conform(moved)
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
