//! Opening a root that has only a model's inputs, with the description of its training data.

use std::sync::Arc;

use super::View;
use super::held_out::{check_inherited_draws, check_inherited_steps, is_held_out};
use super::manifest::Description;
use super::open_dataset::Settings;
use crate::dataset::Graph;
use crate::error::{Error, ErrorKind, Result};
use crate::task::Task;
use crate::wording;

/// Opens only `inputs`, with the steps and frames of `split`. The other tasks stay described.
///
/// If `may_lie_in_root`, a single input whose files are not found is looked for in the root itself.
pub(super) fn open(
    settings: Arc<Settings>,
    training: Description,
    split: Option<&str>,
    inputs: &[String],
    may_lie_in_root: bool,
) -> Result<View> {
    let description = describe(&settings, training, split, inputs, may_lie_in_root)?;
    let view = View::open(settings, description, None)?.with_tasks(inputs)?;
    for name in inputs {
        view.check_delivered(name)?;
    }
    // Nothing is measured here, so statistics that are missing can be reported at once.
    view.recipe(super::BadFiles::Refuse)?;
    Ok(view)
}

/// The description that [`open`] opens. It has no splits.
pub(super) fn describe(
    settings: &Arc<Settings>,
    training: Description,
    split: Option<&str>,
    inputs: &[String],
    may_lie_in_root: bool,
) -> Result<Description> {
    let mut description = without_splits(training, split)?;
    leave_out_other_files(&mut description.tasks, inputs)?;
    if may_lie_in_root && settings.pack.is_none() {
        fall_back_to_root(settings, &mut description)?;
    }
    keep_files_of_lenses(settings, &mut description)?;
    Ok(description)
}

/// The description of one split, as that of a whole dataset which is never measured.
fn without_splits(mut description: Description, split: Option<&str>) -> Result<Description> {
    if let Some(name) = split {
        let Some(chosen) = description.splits.get(name) else {
            let known = description.splits.keys().map(String::as_str);
            return Err(wording::unknown(ErrorKind::Missing, "split", name, known));
        };
        if is_held_out(name) {
            let inherited = description.clips.without(&chosen.clips);
            let is_drawn = inherited
                .frames
                .as_ref()
                .is_some_and(|it| it.draw().is_some());
            let what = format!("the split {name:?}");
            check_inherited_draws(&what, &inherited, is_drawn, description.steps_of(split))?;
        }
        description.clips = chosen.clips.or(&description.clips);
        check_inherited_steps(&description, name)?;
    }
    let has_own_frames = description.tasks.iter().any(|task| task.frames().is_some());
    if description.clips.frames.is_none() && !has_own_frames {
        // The stride may have been meant only for other splits.
        description.clips.stride = None;
    }
    description.transforms = Some(description.steps_of(split).to_vec());
    description.splits.clear();
    description.statistics.get_or_insert_default();
    description.is_unlabelled = true;
    description.document = None;
    Ok(description)
}

/// Marks the tasks that the inputs do not need as having no files.
fn leave_out_other_files(tasks: &mut [Task], inputs: &[String]) -> Result<()> {
    if inputs.is_empty() {
        return Err(Error::config("there are no inputs")
            .with_help("name the tasks that the model takes, such as \"rgb\""));
    }
    let graph = Graph::new(tasks.iter().cloned().collect())?;
    let inputs = inputs.iter().map(|name| graph.find(name));
    let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
    // A model that has learnt from undistorted images must get such.
    for (id, task) in graph.tasks.entries() {
        let has_lens = task.spec().lens.is_some() && task.may_have_lens();
        if has_lens
            && inputs
                .iter()
                .any(|&input| graph.tasks[input].view() == task.view())
        {
            inputs.push(id);
        }
    }
    let needed = graph.with_dependencies(&inputs, |_| true);
    for (id, task) in graph.tasks.ids().zip(tasks) {
        *task = task.clone().with_absence(!needed.contains(&id));
    }
    Ok(())
}

/// Reads the inputs' files of cameras too, for their lenses, if the root has them.
fn keep_files_of_lenses(settings: &Arc<Settings>, description: &mut Description) -> Result<()> {
    for (index, task) in description.tasks.clone().into_iter().enumerate() {
        let is_beside = |it: &Task| !it.is_absent() && it.is_image() && it.view() == task.view();
        if !(task.is_absent() && task.may_have_lens() && description.tasks.iter().any(is_beside)) {
            continue;
        }
        let mut with_camera = description.clone();
        with_camera.tasks[index] = task.clone().with_absence(false).with_deliver(false);
        let trial =
            View::open_with_faults(settings.clone(), with_camera.clone(), None, &mut vec![])?;
        let dataset = trial.dataset();
        let camera = dataset.graph.find(task.name())?;
        if dataset.samples().any(|sample| dataset.has(camera, sample)) {
            *description = with_camera;
        }
    }
    Ok(())
}

/// Takes the pictures in the root for the only stored input, if it has no files in its own place.
fn fall_back_to_root(settings: &Arc<Settings>, description: &mut Description) -> Result<()> {
    let mut stored = Vec::new();
    for (index, task) in description.tasks.iter().enumerate() {
        if !task.is_absent() && task.needs_files() {
            stored.push(index);
        }
    }
    let [index] = stored[..] else {
        return Ok(());
    };
    let task = description.tasks[index].clone();
    if !task.is_image() {
        return Ok(());
    }
    // Whatever else is amiss is reported when the dataset is opened for good.
    let trial = View::open_with_faults(settings.clone(), description.clone(), None, &mut vec![])?;
    if trial.dataset().samples().next().is_none() {
        description.tasks[index] = task.with_files_in_root();
    }
    Ok(())
}
