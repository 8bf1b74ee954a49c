//! Masks through a pass. Each ends with the pixels that a label image of it would have, but only
//! its runs, or under a warp the rows of its box, are ever touched.

use std::ops::Range;

use super::axis::Axis;
use crate::geometry::runs::Runs;

/// The source position that each position of an axis shows, apart from padding.
struct Picks<'a> {
    first: usize,
    sources: &'a [usize],
    is_reversed: bool,
}

impl<'a> Picks<'a> {
    fn of(axis: &'a Axis) -> Self {
        let (first, sources) = axis.nearest_picks();
        Self {
            first,
            sources,
            is_reversed: sources.first() > sources.last(),
        }
    }

    /// The positions that show any of these `sources`.
    fn showing(&self, sources: Range<usize>) -> Range<usize> {
        let end_of = |bound: usize| {
            self.first
                + self
                    .sources
                    .partition_point(|&it| (it < bound) != self.is_reversed)
        };
        let [start, end] = [sources.start, sources.end].map(end_of);
        start.min(end)..start.max(end)
    }
}

/// The rows of `masks`, after steps that treat rows and columns each on their own.
pub(super) fn along_axes(rows: &Axis, columns: &Axis, masks: &mut [Runs]) {
    let (rows, columns) = (Picks::of(rows), Picks::of(columns));
    let mut shown = Vec::new();
    for mask in masks {
        let mut moved = Runs::default();
        let mut lines = mask.lines();
        while let Some(runs) = if rows.is_reversed {
            lines.next_back()
        } else {
            lines.next()
        } {
            shown.clear();
            shown.extend(runs.iter().map(|run| columns.showing(run.range())));
            if columns.is_reversed {
                shown.reverse();
            }
            let line = runs[0].line as usize;
            for y in rows.showing(line..line + 1) {
                shown
                    .iter()
                    .for_each(|pixels| moved.push(y, pixels.clone()));
            }
        }
        drop(lines);
        *mask = moved;
    }
}
