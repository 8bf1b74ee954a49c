//! An epoch's global order, and each rank's batches in it. Both are pure functions of their settings.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::runtime::digest::Digest;
use crate::runtime::random::Random;
use crate::runtime::rank::Rank;

/// One turn of an item, which is a sample's place in all joined datasets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Turn {
    pub item: u32,
    /// How often it came before in this epoch, so that a repeat is augmented anew.
    pub occurrence: u32,
}

pub(super) enum Sampling {
    InOrder,
    Shuffled,
    /// With replacement, by the running sums of the weights.
    Weighted {
        sums: Vec<f64>,
        draws: usize,
    },
}

pub(super) struct Ordering {
    pub items: usize,
    pub sampling: Sampling,
    pub seed: u64,
    /// Each item's size, if batches are grouped by it.
    pub sizes: Option<Vec<[u64; 2]>>,
    pub batch_size: usize,
    pub drop_last: bool,
    pub rank: Rank,
    /// Whether ranks may have different numbers of batches, so that no sample has to repeat.
    pub each_once: bool,
}

/// What is left of an epoch for one rank.
pub(super) struct Schedule {
    turns: Vec<Turn>,
    /// The order is dealt to the ranks in shares: single turns, or whole groups, which end here.
    group_ends: Option<Vec<usize>>,
    first_share: usize,
    shares_per_batch: usize,
    rank: Rank,
    /// The number of steps that the ranks take together.
    steps: usize,
    /// The number of those in which this rank has a batch.
    pub len: usize,
}

impl Ordering {
    /// A hash of all that decides the global order, besides the seed and the samples.
    pub fn digest(&self) -> u64 {
        let digest = match &self.sampling {
            Sampling::InOrder => Digest::default().text("in order"),
            Sampling::Shuffled => Digest::default().text("shuffled"),
            Sampling::Weighted { sums, draws } => Digest::default()
                .text("weighted")
                .number(*draws as u64)
                .numbers(sums.iter().map(|sum| sum.to_bits())),
        };
        match &self.sizes {
            Some(sizes) => digest
                .numbers([self.batch_size as u64, self.drop_last.into()])
                .numbers(sizes.iter().flatten().copied())
                .finish(),
            None => digest.finish(),
        }
    }

    fn turns(&self, epoch: u64) -> Vec<Turn> {
        // Hashed together: `seed + epoch` would give neighbouring seeds the same orders.
        let mut random = Random::new(&Digest::default().text("order").numbers([self.seed, epoch]));
        let once = || {
            (0..self.items as u32)
                .map(|item| Turn {
                    item,
                    occurrence: 0,
                })
                .collect::<Vec<_>>()
        };
        match &self.sampling {
            Sampling::InOrder => once(),
            Sampling::Shuffled => {
                let mut turns = once();
                random.shuffle(&mut turns);
                turns
            }
            Sampling::Weighted { sums, draws } => {
                let (total, mut seen) = (sums[sums.len() - 1], HashMap::new());
                let draw = |_| {
                    let point = random.uniform(0.0, total).min(total.next_down());
                    let item = sums.partition_point(|&sum| sum <= point) as u32;
                    Turn {
                        item,
                        occurrence: *seen
                            .entry(item)
                            .and_modify(|count| *count += 1)
                            .or_insert(0),
                    }
                };
                (0..*draws).map(draw).collect()
            }
        }
    }

    /// The turns in groups of one size, each as soon as it is full, and where the groups end.
    fn grouped(&self, turns: Vec<Turn>, sizes: &[[u64; 2]]) -> (Vec<Turn>, Vec<usize>) {
        let (mut waiting, mut grouped, mut ends) =
            (IndexMap::<_, Vec<Turn>>::new(), Vec::new(), Vec::new());
        let mut close = |group: &mut Vec<Turn>| {
            grouped.append(group);
            ends.push(grouped.len());
        };
        for turn in turns {
            let group = waiting.entry(sizes[turn.item as usize]).or_default();
            group.push(turn);
            if group.len() == self.batch_size {
                close(group);
            }
        }
        waiting
            .values_mut()
            .filter(|group| !group.is_empty() && !self.drop_last)
            .for_each(close);
        (grouped, ends)
    }

    /// This rank's batches from `position` of the global order on, if a batch can start there.
    pub fn schedule(&self, epoch: u64, position: usize) -> Option<Schedule> {
        let turns = self.turns(epoch);
        let (turns, group_ends, first_share, shares_per_batch) = match &self.sizes {
            None => (turns, None, position, self.batch_size),
            Some(sizes) => {
                let (turns, ends) = self.grouped(turns, sizes);
                let first = if position == 0 {
                    0
                } else {
                    ends.binary_search(&position).ok()? + 1
                };
                (turns, Some(ends), first, 1)
            }
        };
        let left = group_ends
            .as_ref()
            .map_or(turns.len(), Vec::len)
            .checked_sub(first_share)?;
        let per_step = shares_per_batch.saturating_mul(self.rank.size());
        let steps = if self.drop_last {
            left / per_step
        } else {
            left.div_ceil(per_step)
        };
        let sits_out =
            self.each_once && steps > 0 && left - (steps - 1) * per_step <= self.rank.index();
        Some(Schedule {
            turns,
            group_ends,
            first_share,
            shares_per_batch,
            rank: self.rank,
            steps,
            len: steps - usize::from(sits_out),
        })
    }
}

impl Schedule {
    fn shares(&self) -> usize {
        self.group_ends.as_ref().map_or(self.turns.len(), Vec::len)
    }

    /// The position in the global order where a share starts.
    fn start_of(&self, share: usize) -> usize {
        self.group_ends.as_ref().map_or(share, |ends| {
            share.checked_sub(1).map_or(0, |before| ends[before])
        })
    }

    fn first_share_of(&self, step: usize) -> usize {
        step.saturating_mul(self.shares_per_batch)
            .saturating_mul(self.rank.size())
            .saturating_add(self.first_share)
            .min(self.shares())
    }

    /// How much of the global order all ranks have consumed after this many steps.
    pub fn position_after(&self, steps: usize) -> usize {
        self.start_of(self.first_share_of(steps.min(self.steps)))
    }

    pub fn batch(&self, step: usize) -> Vec<Turn> {
        let turns_of = |share: usize| &self.turns[self.start_of(share)..self.start_of(share + 1)];
        let own = self.first_share_of(step) + self.rank.index()..self.first_share_of(step + 1);
        if !own.is_empty() {
            return own
                .step_by(self.rank.size())
                .flat_map(turns_of)
                .copied()
                .collect();
        }
        // Nothing is left for this rank, but it has to keep step with the others: the order starts over.
        let lap = (own.start / self.shares()) as u32;
        turns_of(own.start % self.shares())
            .iter()
            .map(|turn| Turn {
                occurrence: turn.occurrence.wrapping_sub(lap << 16),
                ..*turn
            })
            .collect()
    }
}
