//! One rank's batches in what is left of an epoch.
//!
//! In each step the ranks take the next units of the order, dealt out like cards.

use std::ops::Range;

use super::order::{Order, OrderSettings, Pick};
use crate::batch::BatchKey;
use crate::runtime::rank::Rank;

/// How the ranks share an epoch.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sharing {
    pub rank: Rank,
    /// Whether ranks may have different numbers of batches, so that no sample has to repeat.
    pub each_sample_once: bool,
}

pub(super) struct Schedule {
    order: Order,
    epoch: u64,
    /// The first unit of each step that the ranks take together, and then the end of the last.
    starts: Vec<usize>,
    rank: Rank,
    /// The number of steps in which this rank has a batch.
    batches: usize,
}

impl Schedule {
    /// This rank's batches from `position` of the epoch's order on, if a batch can start there.
    pub fn new(
        settings: &OrderSettings,
        sharing: Sharing,
        epoch: u64,
        position: usize,
    ) -> Option<Self> {
        let rank = sharing.rank;
        let order = settings.order(epoch);
        let mut start = order.unit_at(position)?;
        let mut starts = vec![start];
        while start < order.unit_count() {
            let key = BatchKey {
                epoch,
                position: order.start_of(start),
            };
            let wanted = settings.units_per_batch(key).saturating_mul(rank.size());
            let left = order.unit_count() - start;
            if settings.drop_last && left < wanted {
                break;
            }
            start += wanted.min(left);
            starts.push(start);
        }
        let is_left_out = |[start, end]: &[usize; 2]| end - start <= rank.index();
        let lacks_last = sharing.each_sample_once && starts.last_chunk().is_some_and(is_left_out);
        Some(Self {
            batches: starts.len() - 1 - usize::from(lacks_last),
            order,
            epoch,
            starts,
            rank,
        })
    }

    pub fn key(&self, step: usize) -> BatchKey {
        BatchKey {
            epoch: self.epoch,
            position: self.position_after(step),
        }
    }

    /// The number of this rank's batches.
    pub fn len(&self) -> usize {
        self.batches
    }

    /// How much of the order all ranks have consumed after this many steps.
    pub fn position_after(&self, steps: usize) -> usize {
        self.order
            .start_of(self.starts[steps.min(self.starts.len() - 1)])
    }

    /// The same once the whole epoch is over.
    pub fn final_position(&self) -> usize {
        self.position_after(usize::MAX)
    }

    /// This rank's batch in a step.
    pub fn batch(&self, step: usize) -> Vec<Pick> {
        let units = self.units_from_own(step);
        if units.is_empty() {
            return self.order.picks_after_end(units.start);
        }
        let own_units = units.step_by(self.rank.size());
        let picks = own_units.flat_map(|unit| self.order.picks_of(unit));
        picks.copied().collect()
    }

    /// Whether the order has nothing left for this rank in a step, so that its batch repeats.
    pub fn is_padding(&self, step: usize) -> bool {
        self.units_from_own(step).is_empty()
    }

    /// The units of a step, from this rank's first on.
    fn units_from_own(&self, step: usize) -> Range<usize> {
        self.starts[step] + self.rank.index()..self.starts[step + 1]
    }
}
