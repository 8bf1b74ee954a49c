//! One rank's batches in what is left of an epoch.
//!
//! In each step the ranks take the next units of the order, dealt out like cards.

use std::ops::Range;

use super::order::{Order, OrderSettings, Pick};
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
    first_unit: usize,
    /// The units that all ranks take in one step.
    units_per_step: usize,
    rank: Rank,
    /// The number of steps that the ranks take together.
    steps: usize,
    /// The number of those in which this rank has a batch.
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
        let first_unit = order.unit_at(position)?;
        let units_left = order.unit_count() - first_unit;
        let units_per_step = settings.units_per_batch().saturating_mul(rank.size());
        let steps = if settings.drop_last {
            units_left / units_per_step
        } else {
            units_left.div_ceil(units_per_step)
        };

        let mut batches = steps;
        if sharing.each_sample_once && steps > 0 {
            let units_in_last_step = units_left - (steps - 1) * units_per_step;
            if units_in_last_step <= rank.index() {
                batches -= 1;
            }
        }
        Some(Self {
            order,
            first_unit,
            units_per_step,
            rank,
            steps,
            batches,
        })
    }

    /// The number of this rank's batches.
    pub fn len(&self) -> usize {
        self.batches
    }

    /// How much of the order all ranks have consumed after this many steps.
    pub fn position_after(&self, steps: usize) -> usize {
        let unit = self.first_unit_of(steps.min(self.steps));
        self.order.start_of(unit)
    }

    /// The same once the whole epoch is over.
    pub fn final_position(&self) -> usize {
        self.position_after(self.steps)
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
        self.first_unit_of(step) + self.rank.index()..self.first_unit_of(step + 1)
    }

    fn first_unit_of(&self, step: usize) -> usize {
        let taken = step.saturating_mul(self.units_per_step);
        let unit = self.first_unit.saturating_add(taken);
        unit.min(self.order.unit_count())
    }
}
