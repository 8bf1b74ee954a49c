//! A loader of arrays, and its epochs, for a caller that must never wait for long.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::threads::{Call, Running, check_not_forked};
use crate::batch::{
    Batch, BatchEntry, BatchInProgress, BatchKey, FinishedBatch, OutputKind, SampleMap, SlotId,
};
use crate::dataset::SampleId;
use crate::dataset::statistics::Statistics;
use crate::error::{Error, ErrorKind, Result};
use crate::loader::{Epoch, Loader, LoaderBuilder};
use crate::runtime::rank::Rank;
use crate::task::{ChannelOrder, Task};

/// How long the threads go on past the prefetch depth while Python is on its way back.
///
/// A caller that has waited needs the GIL again, which a busy Python thread gives up only after
/// 5 ms. Several batches can be made in that time.
const LONGEST_RUN_AHEAD: Duration = Duration::from_millis(20);

/// How long closing an epoch waits for the samples that its threads are in the middle of.
const LONGEST_CLOSE: Duration = Duration::from_millis(300);

/// The rank that a launcher has set. Without a launcher, this is the only process.
pub fn rank_of_launcher() -> Result<Rank> {
    Rank::from_env_or_alone()
}

/// A [`Loader`] whose batches are arrays. Its states are the JSON of a
/// [`LoaderState`](crate::LoaderState).
#[derive(Clone)]
pub struct ArrayLoader {
    loader: Loader,
    /// A depth that the user has chosen is a bound, and is kept.
    may_run_ahead: bool,
}

impl ArrayLoader {
    /// As [`LoaderBuilder::build`], with a [`prefetch`](LoaderBuilder::prefetch) if there is one.
    pub fn build(mut builder: LoaderBuilder, prefetch: Option<usize>) -> Result<Self> {
        if let Some(batches) = prefetch {
            builder = builder.prefetch(batches);
        }
        Ok(Self {
            loader: builder.build_for(OutputKind::arrays())?,
            may_run_ahead: prefetch.is_none(),
        })
    }

    /// The same loader for another rank.
    pub fn on_rank(&self, rank: Rank) -> Result<Self> {
        Ok(Self {
            loader: self.loader.on_rank(rank)?,
            may_run_ahead: self.may_run_ahead,
        })
    }

    /// As [`Loader::statistics`].
    pub fn statistics(&self) -> Result<Statistics> {
        self.loader.statistics()
    }

    /// As [`Loader::task`].
    pub fn task(&self, name: &str) -> Result<&Task> {
        self.loader.task(name)
    }

    /// The number of this rank's batches in an epoch.
    pub fn batch_count(&self, epoch: u64) -> usize {
        self.loader.batch_count(epoch)
    }

    /// The state before the first batch of an epoch.
    pub fn first_state(&self, epoch: u64) -> String {
        self.loader.first_state(epoch).to_string()
    }

    /// Refuses what [`resume`](Self::resume) would.
    pub fn check_state(&self, state: &str) -> Result<()> {
        self.loader.check_state(&state.parse()?)
    }

    /// The state after this rank has had some batches of an epoch.
    pub fn state_after(&self, epoch: u64, batches: usize) -> String {
        self.loader.state_after(epoch, batches).to_string()
    }

    /// Each task's name, whether its channels come before its rows, and its number of classes if
    /// it is delivered as their indices.
    pub fn layouts(&self) -> Vec<(&str, bool, Option<usize>)> {
        let mut layouts = Vec::new();
        for output in &self.loader.collator().recipes[0].outputs {
            let task = &output.task;
            let are_first = task.is_image() && task.channel_order() != ChannelOrder::Last;
            let has_classes = task.has_indices() && task.is_classification();
            layouts.push((task.name(), are_first, has_classes.then(|| task.channels())));
        }
        layouts
    }

    /// Each task of u8 that a device is to normalize, with the shift, gain and bias of each channel
    /// in the order in which they are delivered.
    pub fn scalings_of_bytes(&self) -> Result<Vec<(String, Vec<[f32; 3]>)>> {
        let mut all = Vec::new();
        for output in &self.loader.collator().recipes[0].outputs {
            if let Some(scaling) = output.task.scaling_of_bytes()? {
                let scaling = scaling.in_order(output.task.channel_order());
                let lines = scaling.lines().map(|it| [it.shift, it.gain, it.bias]);
                all.push((output.task.name().to_owned(), lines.collect()));
            }
        }
        Ok(all)
    }

    /// Makes the batch at a position of an epoch again, without its arrays. Each sample is given by
    /// its dataset, its id, and how often it had come before.
    pub fn remake(
        &self,
        (epoch, position): (u64, usize),
        samples: &[(usize, String, u32)],
        are_repeats: bool,
    ) -> Result<Batch> {
        let collator = self.loader.collator();
        let entry_of = |&(dataset, ref id, repeat): &(usize, String, u32)| {
            let recipe = collator.recipes.get(dataset);
            let sample = recipe.and_then(|recipe| {
                let sample = SampleId::new(recipe.dataset.index.ids.find(id)?);
                recipe.clips.samples().binary_search(&sample).ok()?;
                Some(sample)
            });
            let gone = || Error::new(ErrorKind::State, "the loader lacks it").in_sample(id);
            let sample = sample.ok_or_else(gone)?;
            Ok(BatchEntry {
                dataset,
                sample,
                repeat,
            })
        };
        let entries = samples.iter().map(entry_of).collect::<Result<_>>()?;
        // Only a `map` may have let samples of different sizes share the batch.
        let batch = BatchInProgress::new(collator.clone(), BatchKey { epoch, position }, entries)
            .with_map(Some(Arc::new(|_, _| Ok(Default::default()))));
        SlotId::all(batch.len()).for_each(|slot| batch.write(slot));
        let mut batch = batch.finish()?.batch;
        if are_repeats {
            batch.mark_as_repeats();
        }
        Ok(batch)
    }

    /// As [`Loader::resume`], with each sample taken through `map` if there is one.
    pub fn resume(&self, state: &str, map: Option<SampleMap>) -> Result<ArrayEpoch> {
        let running = Running::begin()?;
        let epoch = self.loader.resume_with(&state.parse()?, map)?;
        if self.may_run_ahead {
            epoch.run_ahead(LONGEST_RUN_AHEAD);
        }
        Ok(ArrayEpoch {
            threads: Some((epoch, running)),
            may_run_ahead: self.may_run_ahead,
        })
    }
}

/// The batches of one epoch.
pub struct ArrayEpoch {
    /// `None` once it is closed.
    threads: Option<(Epoch, Running)>,
    may_run_ahead: bool,
}

impl ArrayEpoch {
    /// Waits until [`take`](Self::take) would not, or for `timeout`. It tells which.
    ///
    /// After a wait, the threads run ahead until the batch is taken.
    pub fn wait(&self, timeout: Duration) -> Result<bool> {
        let Some((epoch, _)) = &self.threads else {
            return Ok(true);
        };
        check_not_forked()?;
        let is_ready = epoch.wait(timeout);
        let may_have_waited = !timeout.is_zero();
        if is_ready && may_have_waited && self.may_run_ahead {
            epoch.run_ahead(LONGEST_RUN_AHEAD);
        }
        Ok(is_ready)
    }

    /// The next batch and the state after it, or `None` after the last.
    pub fn take(&mut self) -> Result<Option<(FinishedBatch, String)>> {
        let Some((epoch, _)) = &mut self.threads else {
            return Ok(None);
        };
        check_not_forked()?;
        let batch = epoch.next_finished();
        let state = epoch.state().to_string();
        if epoch.len() == 0 {
            // The threads have nothing left to do, so this does not wait.
            self.threads = None;
        }
        Ok(batch.transpose()?.map(|batch| (batch, state)))
    }

    /// How many batches are still to come.
    pub fn batches_left(&self) -> usize {
        self.threads.as_ref().map_or(0, |(epoch, _)| epoch.len())
    }

    /// Whether it still has threads.
    pub fn is_open(&self) -> bool {
        self.threads.is_some()
    }

    /// Stops the threads. One that hangs in a read is left to end by itself.
    pub fn close(&mut self) {
        let Some(threads) = self.threads.take() else {
            return;
        };
        if check_not_forked().is_err() {
            // There are no threads here to stop, and their locks may never be free.
            return mem::forget(threads);
        }
        let stop = move || {
            drop(threads);
            Ok(())
        };
        if let Ok(mut stopping) = Call::start(stop) {
            stopping.wait(LONGEST_CLOSE);
        }
    }
}

impl Drop for ArrayEpoch {
    fn drop(&mut self) {
        self.close();
    }
}
