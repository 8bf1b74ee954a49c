//! The way back from where the steps have moved the pixels of a canvas.

use super::Canvas;
use crate::error::Result;
use crate::task::Task;
use crate::transform::following::{PendingMoves, check_can_come_closer, check_can_turn};
use crate::transform::moves::{self, Move};
use crate::transform::{InverseTransform, mirroring};

impl Canvas<'_> {
    /// From now on, it notes what [`inverse`](Self::inverse) needs.
    pub(in crate::transform) fn prepare_way_back(&mut self) {
        self.sized_warps = Some(Vec::new());
    }

    /// The way back for values of `task` that have moved as this canvas has.
    /// If they are flow, they point into `target`.
    pub(in crate::transform) fn inverse(
        &self,
        task: &Task,
        target: &Self,
    ) -> Result<InverseTransform> {
        for direction in moves::reversed(&self.moves) {
            mirroring::check(task, direction, &[], &[])?;
        }
        let mut followed = PendingMoves::NONE;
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
            followed.add(next, self.camera_for(task, &self.moves[..index], &warp)?);
        }
        for warp in target.moves.iter().filter_map(Move::warp) {
            followed.add_to_target(&warp);
        }
        Ok(InverseTransform {
            placement: self.placement(),
            delivered_size: self.size,
            sized_warps: self.sized_warps.clone().unwrap_or_default(),
            followed,
            has_pose: self.place.has_pose(),
        })
    }
}
