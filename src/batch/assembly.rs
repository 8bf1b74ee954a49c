//! One batch while threads write its samples, each straight into its slot.
//!
//! The first sample to be planned decides each buffer's form. What the batch then is does not depend on which that
//! was: forms are compared in the order of the samples, and a batch whose buffers guessed wrong is written again.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use candle_core::Device;

use super::batch::{Batch, different_shapes};
use super::buffers::Buffers;
use super::mask_key;
use super::recipe::{Recipe, Rendered};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::threads::{Workers, guarded};
use crate::transform::{Form, Run};

/// What all batches of a loader share.
pub(crate) struct Collator {
    /// One per joined dataset, all with the same outputs.
    pub recipes: Vec<Arc<Recipe>>,
    pub device: Device,
    pub seed: u64,
    pub skip_corrupt: bool,
    /// For each output, whether to finish it on the device. It is given up if the samples of a batch disagree on how.
    stage: Vec<AtomicBool>,
}

/// One sample's turn in an epoch.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub dataset: usize,
    pub sample: u32,
    pub occurrence: u32,
}

impl Collator {
    pub fn new(
        recipes: Vec<Arc<Recipe>>,
        device: Device,
        stage: bool,
        seed: u64,
        skip_corrupt: bool,
    ) -> Arc<Self> {
        let stage = recipes[0]
            .outputs
            .iter()
            .map(|_| AtomicBool::new(stage))
            .collect();
        Arc::new(Self {
            recipes,
            device,
            seed,
            skip_corrupt,
            stage,
        })
    }

    /// Makes a batch here and now.
    pub fn collate(self: Arc<Self>, entries: Vec<Entry>, workers: &Workers) -> Result<Batch> {
        if entries.is_empty() {
            return Err(Error::new(
                ErrorKind::Missing,
                "a batch needs at least one sample",
            ));
        }
        let assembly = Assembly::new(self, 0, entries);
        let write = |slot| {
            assembly.write(slot);
            assembly.outcome(slot).map(drop)
        };
        workers.run("samples", assembly.len(), write, |_, ()| Ok(()))?;
        assembly.finish()
    }
}

pub(crate) struct Assembly {
    collator: Arc<Collator>,
    epoch: u64,
    entries: Vec<Entry>,
    stage: Vec<bool>,
    buffers: Vec<OnceLock<Result<Buffers>>>,
    outcomes: Vec<OnceLock<Result<Rendered>>>,
}

fn unset<T>(count: usize) -> Vec<OnceLock<T>> {
    (0..count).map(|_| OnceLock::new()).collect()
}

impl Assembly {
    pub fn new(collator: Arc<Collator>, epoch: u64, entries: Vec<Entry>) -> Self {
        // Fills come after normalization, so a batch that has any is finished here.
        let all_have = |output| {
            entries
                .iter()
                .all(|entry| collator.recipes[entry.dataset].has(output, entry.sample))
        };
        let stage: Vec<bool> = collator
            .stage
            .iter()
            .enumerate()
            .map(|(output, stage)| stage.load(Relaxed) && all_have(output))
            .collect();
        Self {
            buffers: unset(stage.len()),
            outcomes: unset(entries.len()),
            collator,
            epoch,
            entries,
            stage,
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    fn recipe(&self, slot: usize) -> &Recipe {
        &self.collator.recipes[self.entries[slot].dataset]
    }

    fn id(&self, slot: usize) -> &str {
        self.recipe(slot).dataset.id(self.entries[slot].sample)
    }

    fn run(&self, slot: usize) -> Run<'_> {
        let Entry {
            dataset,
            occurrence,
            ..
        } = self.entries[slot];
        self.recipe(slot).pipeline.start(
            self.collator.seed,
            self.epoch,
            self.id(slot),
            dataset,
            occurrence,
        )
    }

    /// Reads, transforms and writes one sample. Any thread may, once for each slot.
    pub fn write(&self, slot: usize) {
        let recipe = self.recipe(slot);
        let render = || {
            recipe.render(
                self.entries[slot].sample,
                self.run(slot),
                &self.stage,
                |output, ready| match self.buffers[output].get_or_init(|| {
                    Buffers::new(
                        ready.form.clone(),
                        self.len(),
                        recipe.outputs[output].masked,
                    )
                }) {
                    Ok(buffers) if buffers.form == ready.form => buffers.write(slot, ready),
                    _ => Ok(()),
                },
            )
        };
        self.outcomes[slot]
            .get_or_init(|| guarded(render).map_err(|error| error.in_sample(self.id(slot))));
    }

    /// What became of a sample: `None` if it is corrupt and skipped.
    fn outcome(&self, slot: usize) -> Result<Option<&Rendered>> {
        match self.outcomes[slot]
            .get()
            .expect("every slot is written first")
        {
            Ok(rendered) => Ok(Some(rendered)),
            Err(error) if self.collator.skip_corrupt && error.is_bad_data() => Ok(None),
            Err(error) => Err(error.clone()),
        }
    }

    /// The form of an output in each slot that has it.
    fn forms(&self, output: usize) -> impl Iterator<Item = (usize, &Form)> {
        (0..self.len())
            .filter_map(move |slot| Some((slot, self.outcome(slot).ok()??.forms[output].as_ref()?)))
    }

    /// Whether an output's buffers hold every sample that has it, in a form that fills can join.
    fn is_settled(&self, output: usize) -> bool {
        let Some(Ok(buffers)) = self.buffers[output].get() else {
            return true;
        };
        if self
            .forms(output)
            .any(|(_, form)| form.staged != buffers.form.staged || form.dtype != buffers.form.dtype)
        {
            self.collator.stage[output].store(false, Relaxed);
        }
        self.forms(output).all(|(_, form)| *form == buffers.form)
            && (buffers.form.staged.is_none() || self.forms(output).count() == self.len())
    }

    /// The batch, on its device and with every upload complete.
    pub fn finish(mut self) -> Result<Batch> {
        (0..self.len()).try_for_each(|slot| self.outcome(slot).map(drop))?;
        let outputs = self.collator.recipes[0].clone();
        let outputs = &outputs.outputs;
        if !(0..outputs.len()).all(|output| self.is_settled(output)) {
            self.write_again()?;
        }
        let mut batch = Batch::empty();
        for slot in 0..self.len() {
            batch.ids.push(self.id(slot).to_owned());
            batch.datasets.push(self.entries[slot].dataset);
            batch.skipped.extend(
                self.outcomes[slot]
                    .get()
                    .and_then(|outcome| outcome.as_ref().err())
                    .cloned(),
            );
        }
        for (output, settings) in outputs.iter().enumerate() {
            let (buffers, present) = self.completed(output).map_err(settings.task.blame())?;
            let (name, (values, mask)) = (
                settings.task.name(),
                buffers.into_tensors(&self.collator.device)?,
            );
            batch.tensors.insert(name.to_owned(), values);
            batch
                .tensors
                .extend(mask.map(|mask| (mask_key(name), mask)));
            batch.present.insert(name.to_owned(), present);
        }
        // CUDA streams belong to threads, and the batch is about to leave this one.
        self.collator.device.synchronize()?;
        Ok(batch)
    }

    /// Writes the good samples anew and in order, with nothing left to the device, unless their shapes differ.
    fn write_again(&mut self) -> Result<()> {
        (0..self.stage.len()).try_for_each(|output| self.check_shapes(output))?;
        (self.buffers, self.stage) = (unset(self.stage.len()), vec![false; self.stage.len()]);
        for slot in 0..self.len() {
            if self.outcome(slot)?.is_some() {
                self.outcomes[slot] = OnceLock::new();
                self.write(slot);
                self.outcome(slot)?;
            }
        }
        // Only a file that is replaced between the two readings can fail this.
        match (0..self.stage.len()).all(|output| self.is_settled(output)) {
            true => Ok(()),
            false => Err(
                Error::new(ErrorKind::Io, "files changed while they were being read")
                    .with_help("try again"),
            ),
        }
    }

    fn check_shapes(&self, output: usize) -> Result<()> {
        let mut forms = self.forms(output);
        let Some((first, expected)) = forms.next() else {
            return Ok(());
        };
        let image = !expected.size.is_empty();
        let extent = |form: &Form| {
            if image {
                form.size.clone()
            } else {
                form.shape.clone()
            }
        };
        match forms.find(|(_, form)| extent(form) != extent(expected)) {
            Some((other, form)) => Err(different_shapes(
                self.recipe(first).outputs[output].task.name(),
                (self.id(first), &extent(expected)),
                (self.id(other), &extent(form)),
            )),
            None => Ok(()),
        }
    }

    /// An output's buffers with the other slots filled, and which samples have it.
    fn completed(&mut self, output: usize) -> Result<(Buffers, Vec<bool>)> {
        let mut present = vec![false; self.len()];
        self.forms(output)
            .for_each(|(slot, _)| present[slot] = true);
        let buffers = match self.buffers[output]
            .take()
            .filter(|_| present.contains(&true))
        {
            Some(buffers) => buffers?,
            None => {
                let (slot, size) = (0..self.len())
                    .find_map(|slot| Some((slot, self.outcome(slot).ok()??.size)))
                    .unwrap_or((0, None));
                let recipe = self.recipe(slot);
                let form = recipe
                    .blank_form(output, size, self.run(slot))
                    .map_err(|error| error.in_sample(self.id(slot)))?;
                Buffers::new(form, self.len(), recipe.outputs[output].masked)?
            }
        };
        for slot in (0..self.len()).filter(|&slot| !present[slot]) {
            // NaN in a skipped sample's input would reach the weights through any mask.
            let zero = self.outcome(slot)?.is_none()
                || self.recipe(slot).outputs[output].task.is_classification();
            buffers.fill(
                slot,
                if zero {
                    0.0
                } else {
                    self.recipe(slot).missing.fill_value()
                },
            )?;
        }
        Ok((buffers, present))
    }
}
