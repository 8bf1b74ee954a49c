//! A checked list of steps, and what it does to a task in every sample alike.

use std::sync::Arc;

use super::step::{Op, Step};
use super::{Interpolation, Motion, Resize, refusals};
use crate::error::{Error, ErrorKind, Result};
use crate::geometry::Direction;
use crate::task::{ChannelOrder, Scaling, Task};
use crate::wording;

/// Steps in order. Normalization and layout come after all of them.
///
/// A reader builds its own. Build one yourself for
/// [`Sample::transformed`](crate::Sample::transformed).
#[doc(alias = "Compose")]
#[derive(Clone, Debug, Default)]
pub struct Pipeline {
    steps: Arc<[Step]>,
    /// The index of the first step whose size is that of the batch.
    first_of_batch: Option<usize>,
}

impl Pipeline {
    /// Checks each step's settings, and that only `normalize` follows `permute`.
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Result<Self> {
        let steps: Arc<[Step]> = steps.into_iter().map(Step::handed_down).collect();
        let mut is_permuted = false;
        for (index, step) in steps.iter().enumerate() {
            let checked = match &step.op {
                Op::Normalize(_) => step.validate(),
                _ if is_permuted => Err(Error::config("only `normalize` may follow `permute`")
                    .with_help("move `permute` to the end")),
                _ => step.validate(),
            };
            checked.map_err(step.blame(index))?;
            is_permuted |= matches!(step.op, Op::Permute(_));
        }
        let first_of_batch = steps.iter().position(Step::takes_batch_shape);
        Ok(Self {
            steps,
            first_of_batch,
        })
    }

    pub(crate) fn takes_batch_shape(&self) -> bool {
        self.first_of_batch.is_some()
    }

    /// The steps of a batch that has drawn `shape`.
    pub(crate) fn in_shape(&self, shape: [usize; 2]) -> Self {
        Self {
            steps: self.steps.iter().map(|step| step.in_shape(shape)).collect(),
            first_of_batch: None,
        }
    }

    /// The steps of each batch that may be drawn from `shapes`.
    pub(crate) fn in_each_shape(&self, shapes: &[[usize; 2]]) -> Vec<Self> {
        match self.takes_batch_shape() && !shapes.is_empty() {
            true => shapes.iter().map(|&shape| self.in_shape(shape)).collect(),
            false => vec![self.clone()],
        }
    }

    /// Refuses steps that still wait for the shape of a batch.
    pub(crate) fn check_has_shape(&self) -> Result<()> {
        let Some(index) = self.first_of_batch else {
            return Ok(());
        };
        let error =
            Error::config("its \"size\" is \"batch\", but there are no \"shapes\" to draw from")
                .with_help("list some, such as \"shapes\": [[518, 518], [392, 518]]");
        Err(self.steps[index].blame(index)(error))
    }

    pub(crate) fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The steps on the way to one, by its index here and then in each `one_of` that it lies in.
    pub(super) fn steps_along(&self, path: &[usize]) -> Vec<&Step> {
        let mut list = self.steps();
        let mut descend = |&index: &usize| {
            let step = &list[index];
            list = step.choices();
            step
        };
        path.iter().map(&mut descend).collect()
    }

    /// All steps that hold no others, also those inside a `one_of`.
    pub(super) fn leaves(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().flat_map(Step::leaves)
    }

    /// The names of the tasks that steps look at.
    pub(crate) fn read_tasks(&self) -> impl Iterator<Item = &str> {
        self.leaves().flat_map(Step::reads).map(String::as_str)
    }

    /// Refuses steps that name no task, do not fit theirs, or would leave one wrong.
    pub(crate) fn check(&self, tasks: &[Task]) -> Result<()> {
        let leaves: Vec<&Step> = self.leaves().collect();
        check_steps(&self.steps, &leaves, tasks)?;
        for task in tasks {
            self.normalization(task)?;
        }
        Ok(())
    }

    /// Refuses steps that would be wrong for the tasks that are `delivered` together. It waits
    /// until samples are loaded, since a reader may yet leave some of `all_tasks` out.
    pub(crate) fn check_loading(&self, all_tasks: &[Task], delivered: &[&Task]) -> Result<()> {
        for (index, step) in self.steps.iter().enumerate() {
            for leaf in step.leaves() {
                let directions = [Direction::Horizontal, Direction::Vertical].into_iter();
                for direction in directions.filter(|&direction| leaf.may_reverse(direction)) {
                    for task in delivered.iter().filter(|task| leaf.applies_to(task)) {
                        refusals::check_mirroring(task, direction, all_tasks, delivered)
                            .map_err(step.blame(index))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Refuses a step that is limited to a frame which is not among `offsets`, and so never runs.
    pub(crate) fn check_frames(&self, offsets: &[i32]) -> Result<()> {
        for (index, step) in self.steps.iter().enumerate() {
            let leaves = step.leaves();
            let mut named = leaves.iter().flat_map(|leaf| leaf.frames.iter().flatten());
            if let Some(offset) = named.find(|offset| !offsets.contains(offset)) {
                let error = Error::config(format!("it is for frame {offset}, which no task has"))
                    .with_help(
                        "name offsets from the \"frames\" of a task, a split or the manifest",
                    );
                return Err(step.blame(index)(error));
            }
        }
        Ok(())
    }

    /// `task`, knowing the layout and the `normalize` steps that this pipeline delivers it with.
    pub(crate) fn delivering(&self, task: &Task) -> Result<Task> {
        let order = self.channel_order_before(self.steps.len(), task);
        let normalization = self.normalization(task)?;
        Ok(task.clone().with_final_steps(order, normalization))
    }

    /// Whether any step may move this task's pixels or camera.
    pub(crate) fn may_move(&self, task: &Task) -> bool {
        let mut steps = self.leaves();
        steps.any(|step| step.motion() != Motion::None && step.applies_to(task))
    }

    /// Whether any step moves pixels by their camera.
    pub(crate) fn turns_cameras(&self) -> bool {
        let mut steps = self.leaves();
        steps.any(|step| step.motion() == Motion::CameraTurn)
    }

    /// Whether two frames of one size may be moved differently.
    pub(super) fn may_move_frames_apart(&self) -> bool {
        let draws_per_frame = |step: &Step| step.per_frame && step.motion() != Motion::None;
        self.turns_cameras() || self.leaves().any(draws_per_frame)
    }

    /// Whether any step may give this image pixels without data.
    pub(crate) fn can_pad(&self, task: &Task) -> bool {
        let mut steps = self.leaves();
        task.is_image() && steps.any(|step| step.can_pad() && step.applies_to(task))
    }

    /// The filter of the first step that moves `task`, if that always resizes `from` to `to`.
    pub(crate) fn first_resize(
        &self,
        task: &Task,
        from: [usize; 2],
        to: [usize; 2],
    ) -> Option<Interpolation> {
        let moves = |leaf: &Step| leaf.motion() != Motion::None && leaf.applies_to(task);
        let first = self
            .steps
            .iter()
            .find(|step| step.leaves().into_iter().any(moves))?;
        let resize = first.built_in::<Resize>()?;
        let does_it = first.probability == 1.0 && resize.new_size(from) == to;
        resize.filter().ok().filter(|_| does_it)
    }

    /// Whether `keys` or `"paired": false` may let a step move two images differently.
    pub(super) fn may_part(&self, first: &Task, second: &Task) -> bool {
        let parts = |step: &Step| {
            let applies = [first, second].map(|image| step.applies_to(image));
            applies[0] != applies[1] || applies[0] && !step.paired
        };
        let mut moving = self.leaves().filter(|step| step.motion() != Motion::None);
        first.name() != second.name() && moving.any(parts)
    }

    /// Where the task's channels are when the step at `index` is reached.
    fn channel_order_before(&self, index: usize, task: &Task) -> ChannelOrder {
        for step in &self.steps[..index] {
            if let Op::Permute(permute) = &step.op
                && step.applies_to(task)
            {
                return permute.order_of(task);
            }
        }
        ChannelOrder::Last
    }

    /// All `normalize` steps of a task as one.
    fn normalization(&self, task: &Task) -> Result<Option<Scaling>> {
        let mut all: Option<Scaling> = None;
        for (index, step) in self.steps.iter().enumerate() {
            let scaling = self.normalization_at(index, task);
            if let Some(next) = scaling.map_err(step.blame(index))? {
                all = Some(match all {
                    Some(earlier) => earlier.then(&next),
                    None => next,
                });
            }
        }
        Ok(all)
    }

    /// What the step at `index` does to a task, in the stored order of channels, if it normalizes.
    pub(super) fn normalization_at(&self, index: usize, task: &Task) -> Result<Option<Scaling>> {
        let step = &self.steps[index];
        let Op::Normalize(normalize) = &step.op else {
            return Ok(None);
        };
        if !step.applies_to(task) {
            return Ok(None);
        }
        let scaling = normalize.scaling(task).map_err(task.blame())?;
        Ok(Some(match self.channel_order_before(index, task) {
            ChannelOrder::FirstReversed => scaling.reversed(),
            _ => scaling,
        }))
    }
}

/// `leaves` are those of the whole pipeline.
fn check_steps(steps: &[Step], leaves: &[&Step], tasks: &[Task]) -> Result<()> {
    for (index, step) in steps.iter().enumerate() {
        check_step(step, leaves, tasks).map_err(step.blame(index))?;
    }
    Ok(())
}

fn check_step(step: &Step, leaves: &[&Step], tasks: &[Task]) -> Result<()> {
    check_names(step, tasks)?;
    check_reads(step, tasks)?;
    refusals::check_step_fits(step, leaves, tasks)?;
    check_steps(step.choices(), leaves, tasks)
}

fn check_reads(step: &Step, tasks: &[Task]) -> Result<()> {
    let Op::Transform(transform) = &step.op else {
        return Ok(());
    };
    for task in tasks {
        if transform.reads().iter().any(|name| name == task.name()) {
            transform.validate_read(task.representation())?;
        }
    }
    Ok(())
}

fn check_names(step: &Step, tasks: &[Task]) -> Result<()> {
    let names = tasks.iter().map(Task::name);
    for key in step.keys.iter().flatten().chain(step.reads()) {
        if !names.clone().any(|name| name == key) {
            return Err(wording::unknown(ErrorKind::Config, "task", key, names));
        }
    }
    if step.keys.is_some() && !tasks.iter().any(|task| step.applies_to(task)) {
        return Err(Error::config("it applies to none of its \"keys\"")
            .with_help("name tasks of a kind that it changes"));
    }
    Ok(())
}
