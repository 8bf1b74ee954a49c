//! The way back from where the steps have moved the pixels of a canvas.

use super::Canvas;
use crate::error::Result;
use crate::task::Task;
use crate::transform::WayBack;
use crate::transform::following::{Lag, check_can_come_closer, check_can_turn};
use crate::transform::moves::Move;

impl Canvas<'_> {
    /// From now on, it notes what [`way_back`](Self::way_back) needs.
    pub(in crate::transform) fn note_legs(&mut self) {
        self.legs = Some(Vec::new());
    }

    /// The way back for values of `task` that have moved as this canvas has.
    /// If they are flow, they point into `target`.
    pub(in crate::transform) fn way_back(&self, task: &Task, target: &Self) -> Result<WayBack> {
        let mut lag = Lag::NONE;
        for (index, next) in self.moves.iter().enumerate() {
            let Some(warp) = next.warp() else {
                continue;
            };
            if !warp.keeps_rows() {
                check_can_turn(task)?;
            }
            if let Move::Closer(..) = next {
                check_can_come_closer(task)?;
            }
            lag.add(next, self.camera_for(task, &self.moves[..index], &warp)?);
        }
        for warp in target.moves.iter().filter_map(Move::warp) {
            lag.add_to_target(&warp);
        }
        Ok(WayBack {
            placement: self.placement(),
            delivered_size: self.size,
            legs: self.legs.clone().unwrap_or_default(),
            lag,
            has_pose: self.place.has_pose(),
        })
    }
}
