//! What opening the draft shows: files that do not pair up, sizes, sequences and faults.

use std::collections::HashSet;

use super::tasks::Tasks;
use super::tree::words::{self, SplitWord};
use super::warnings;
use crate::dataset::{Dataset, SampleId, SampleReader, TaskId};
use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::runtime::threads::{Workers, guarded};

/// `check` lists the faults after these.
const MOST_FAULTS: usize = 8;
/// This many samples are read.
const TRIED_SAMPLES: usize = 16;

/// The note for a fault that keeps a draft from opening, or a sample from loading.
pub(super) fn mend(fault: &Error) -> String {
    let help = fault.help().map(|help| format!("; {help}"));
    let help = help.unwrap_or_default();
    format!("mend this first: {}{help}", fault.headline())
}

/// Up to `most` samples from all over the dataset.
pub(super) fn spread(dataset: &Dataset, most: usize) -> Vec<SampleId> {
    let step = dataset.samples().count().div_ceil(most).max(1);
    dataset.samples().step_by(step).collect()
}

/// For each task, the first error in reading a few samples as the draft says.
pub(super) fn faults_of_samples(dataset: &Dataset, workers: &Workers) -> Result<Vec<Error>> {
    let samples = spread(dataset, TRIED_SAMPLES);
    let read = |index: usize| {
        let sample = samples[index];
        let reader = SampleReader::new(dataset, sample);
        let tasks = dataset.graph.tasks.ids();
        let present = tasks.filter(|&task| dataset.has(task, sample));
        let fault_of = |task| {
            let values = guarded(|| reader.values(task));
            values.err().map(dataset.blame(task, sample))
        };
        Ok(Vec::from_iter(present.filter_map(fault_of)))
    };
    let mut faults = workers
        .map("trying the draft", samples.len(), read)?
        .concat();
    let mut seen_tasks = HashSet::new();
    faults.retain(|fault| seen_tasks.insert(fault.task().map(str::to_owned)));
    Ok(faults)
}

/// A warning if some task has no sample in common with the first.
pub(super) fn warning_of_unpaired_tasks(dataset: &Dataset) -> Option<String> {
    let graph = &dataset.graph;
    let first = graph.tasks.ids().next()?;
    let is_unpaired = |&task: &TaskId| {
        let has_both = |sample| dataset.has(first, sample) && dataset.has(task, sample);
        !dataset.samples().any(has_both)
    };
    let other = graph.tasks.ids().skip(1).find(is_unpaired)?;
    let [first, other] = [first, other].map(|task| graph.name(task));
    let sign = format!("no sample has both {first:?} and {other:?}");
    Some(warnings::not_sure(&sign))
}

pub(super) fn note_faults(faults: &[Error], notes: &mut Vec<String>) {
    for note in faults.iter().take(MOST_FAULTS).map(mend) {
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
}

/// The manifest's `missing` if some sample lacks some task, with notes that say which.
pub(super) fn policy_for_gaps(
    dataset: &Dataset,
    tasks: &Tasks,
    notes: &mut Vec<String>,
) -> Option<&'static str> {
    let total = dataset.samples().count();
    let mut has_gaps = false;
    for (task, definition) in dataset.graph.tasks.entries() {
        let mut lacking = dataset
            .samples()
            .filter(|&sample| !dataset.has(task, sample));
        if let Some(first) = lacking.next() {
            has_gaps = true;
            notes.push(format!(
                "{:?} has no file for {} of the {total} ids, such as {:?}",
                definition.name(),
                1 + lacking.count(),
                dataset.id(first)
            ));
        }
    }
    if !has_gaps {
        return None;
    }
    if tasks.has_intruders {
        let note = "\"missing\" is \"drop\", which keeps only the ids that have every task; \
                    otherwise a pattern that matches too much would add samples";
        notes.push(note.to_owned());
        return Some("drop");
    }
    notes.push(format!(
        "some of the {total} samples lack a task, so \"missing\" is \"fill_none\"; \
         \"drop\" would leave them out"
    ));
    Some("fill_none")
}

/// A note if the images of a sample differ in size, among a few from all over the dataset.
pub(super) fn note_on_sizes(dataset: &Dataset) -> Option<String> {
    for sample in spread(dataset, TRIED_SAMPLES) {
        let mut images = Vec::new();
        for (task, definition) in dataset.graph.tasks.entries() {
            if let Some(size) = stored_size(dataset, task, sample) {
                images.push((definition.name(), size));
            }
        }
        if images.iter().any(|(_, size)| *size != images[0].1) {
            let describe = |(name, size): &(&str, Size)| format!("{name} is {size}");
            let sizes: Vec<_> = images.iter().map(describe).collect();
            return Some(format!(
                "sizes differ in the sample {:?}: {}; if they show the same view, start the \
                 transforms with a `resize` to [height, width], or else give each its \"view\"",
                dataset.id(sample),
                sizes.join(", ")
            ));
        }
    }
    None
}

/// The size of an image, if its header tells it.
fn stored_size(dataset: &Dataset, task: TaskId, sample: SampleId) -> Option<Size> {
    let definition = dataset.task(task);
    if !definition.is_image() {
        return None;
    }
    let header = SampleReader::new(dataset, sample).header(task).ok()??;
    Size::of_shape(&header.shape).filter(|_| header.shape.len() <= 3)
}

/// A note if most ids follow one another, and something more than that speaks for a video.
pub(super) fn note_on_sequences(dataset: &Dataset, tasks: &Tasks) -> Option<String> {
    let first = dataset.id(dataset.samples().next()?);
    let has_motion = tasks.has_kind("pose") || tasks.has_kind("flow");
    let is_scene = |folder: &String| SplitWord::find(folder).is_none();
    let is_numbered = words::is_number(words::file_name(first));
    let has_scenes = is_numbered && tasks.folders_of_ids.iter().any(is_scene);
    if !has_motion && !has_scenes && !first.to_lowercase().contains("frame") {
        return None;
    }
    let with_next = |sample| Some((sample, dataset.neighbour(sample, 1)?));
    let mut links = dataset.samples().filter_map(with_next);
    let (frame, next) = links.next()?;
    if 2 * (1 + links.count()) < dataset.samples().count() {
        return None;
    }
    Some(format!(
        "ids such as {:?} and {:?} look like the frames of a sequence; \
         to get each frame with the next, add \"frames\": [0, 1]",
        dataset.id(frame),
        dataset.id(next)
    ))
}
