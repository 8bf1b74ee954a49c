//! A checked list of steps, and one run of it over the tasks of a sample.

use std::sync::Arc;

use super::canvas::Canvas;
use super::step::{Op, Step};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::digest::Digest;
use crate::runtime::random::Random;
use crate::task::{Delivery, Scaling, Task};
use crate::wording;

/// Steps in order. Normalization and layout come after all of them.
///
/// A reader builds its own. Build one yourself for [`Sample::transformed`](crate::Sample::transformed).
#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    steps: Arc<[Step]>,
}

fn at_step(number: usize, step: &Step) -> impl Fn(Error) -> Error {
    move |error| error.within(format!("step {} ({})", number + 1, step.name()))
}

impl Pipeline {
    /// Checks each step's settings, and that only `normalize` follows `permute`.
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Result<Self> {
        let (steps, mut permuted): (Arc<[Step]>, _) = (steps.into_iter().collect(), false);
        for (number, step) in steps.iter().enumerate() {
            match &step.op {
                Op::Normalize(normalize) => normalize.validate(),
                _ if permuted => Err(Error::config("only `normalize` may follow `permute`")
                    .with_help("move `permute` to the end")),
                Op::Transform(transform) => transform.validate(),
                Op::Permute(_) => Ok(()),
            }
            .map_err(at_step(number, step))?;
            permuted |= matches!(step.op, Op::Permute(_));
        }
        Ok(Self { steps })
    }

    /// Refuses `keys` that name no task, and `normalize` steps that do not fit theirs.
    pub(crate) fn check(&self, tasks: &[Task]) -> Result<()> {
        for (number, step) in self.steps.iter().enumerate() {
            if let Some(key) = step
                .keys
                .iter()
                .flatten()
                .find(|key| tasks.iter().all(|task| task.name() != *key))
            {
                return Err(at_step(number, step)(wording::unknown(
                    ErrorKind::Config,
                    "task",
                    key,
                    tasks.iter().map(Task::name),
                )));
            }
        }
        let is_idle = |(_, step): &(usize, &Step)| {
            step.keys.is_some()
                && !tasks
                    .iter()
                    .any(|task| step.applies_to(task.representation()))
        };
        if let Some((number, step)) = self.steps.iter().enumerate().find(is_idle) {
            return Err(at_step(number, step)(
                Error::config("it applies to none of its \"keys\"")
                    .with_help("name tasks of a kind that it changes"),
            ));
        }
        tasks
            .iter()
            .try_for_each(|task| self.delivery(task).map(drop))
    }

    /// `task`, knowing the layout and the fixed normalization that this pipeline delivers it with.
    pub(crate) fn delivering(&self, task: &Task) -> Result<Task> {
        Ok(Task {
            delivery: self.delivery(task)?,
            ..task.clone()
        })
    }

    fn delivery(&self, task: &Task) -> Result<Delivery> {
        let mut delivery = Delivery::default();
        for (number, step) in self.steps_for(task) {
            match &step.op {
                Op::Transform(_) => {}
                Op::Permute(permute) => {
                    (delivery.channels_first, delivery.reversed) = (true, permute.reverses(task))
                }
                Op::Normalize(_) => {
                    let next = self
                        .scaling_at(number, task)
                        .map_err(at_step(number, step))
                        .map_err(task.blame())?;
                    delivery.fixed = Some(
                        delivery
                            .fixed
                            .map_or_else(|| next.clone(), |earlier| earlier.then(&next)),
                    );
                }
            }
        }
        Ok(delivery)
    }

    fn steps_for(&self, task: &Task) -> impl Iterator<Item = (usize, &Step)> {
        self.steps
            .iter()
            .enumerate()
            .filter(|(_, step)| step.applies_to(task.representation()))
    }

    /// What the `normalize` step at `number` does, in the stored order of channels.
    fn scaling_at(&self, number: usize, task: &Task) -> Result<Scaling> {
        let Op::Normalize(normalize) = &self.steps[number].op else {
            unreachable!("only asked of normalize steps")
        };
        let reverses = |(before, step): (usize, &Step)| {
            before < number && matches!(&step.op, Op::Permute(permute) if permute.reverses(task))
        };
        let scaling = normalize.scaling(task)?;
        Ok(if self.steps_for(task).any(reverses) {
            scaling.reversed()
        } else {
            scaling
        })
    }

    /// Whether a step may move this task's pixels or camera.
    pub(crate) fn moves(&self, task: &Task) -> bool {
        self.steps_for(task)
            .any(|(_, step)| matches!(step.op, Op::Transform(_)))
    }

    /// Starts on one sample. `dataset` is its number in a join, and `occurrence` counts its repeats within the epoch.
    pub(crate) fn start(
        &self,
        seed: u64,
        epoch: u64,
        id: &str,
        dataset: usize,
        occurrence: u32,
    ) -> Run<'_> {
        let key = Digest::default()
            .text("transform")
            .numbers([seed, epoch])
            .text(id)
            .numbers([dataset as u64, occurrence.into()]);
        Run {
            pipeline: self,
            key,
            first_sizes: vec![None; self.steps.len()],
        }
    }
}

/// Takes a sample's tasks through the pipeline one after the other, so that each stays in the cache from read to write.
pub(crate) struct Run<'a> {
    pipeline: &'a Pipeline,
    key: Digest,
    /// For each shared step, the first task that met it and its size then.
    first_sizes: Vec<Option<(String, [usize; 2])>>,
}

impl Run<'_> {
    /// Plans every step on `canvas`. In unpaired steps it draws as the task `draws_as`.
    pub fn plan(&mut self, canvas: &mut Canvas<'_>, draws_as: &str) -> Result<()> {
        let (pipeline, task) = (self.pipeline, canvas.task);
        for (number, step) in pipeline.steps_for(task) {
            match &step.op {
                Op::Transform(transform) => {
                    if step.paired
                        && transform.needs_equal_sizes()
                        && !task.representation.geometry().is_fixed()
                    {
                        self.align(number, task.name(), canvas.size())
                            .map_err(at_step(number, step))?;
                    }
                    let key = self.key.clone().number(number as u64).text(if step.paired {
                        ""
                    } else {
                        draws_as
                    });
                    transform
                        .apply(canvas, &mut Random::new(&key))
                        .map_err(at_step(number, step))?;
                }
                Op::Normalize(_) => canvas.normalize(&pipeline.scaling_at(number, task)?),
                Op::Permute(_) => {}
            }
        }
        Ok(())
    }

    fn align(&mut self, step: usize, task: &str, size: [usize; 2]) -> Result<()> {
        match self.first_sizes[step].get_or_insert_with(|| (task.to_owned(), size)) {
            (_, first) if *first == size => Ok(()),
            (other, [height, width]) => Err(Error::shape(format!(
                "it is {}×{}, but {other:?} is {height}×{width}",
                size[0], size[1]
            ))
            .with_help("start the transforms with a `resize` to [height, width]")),
        }
    }
}
