//! What opening the draft shows: files that do not pair up, sequences and faults.

use super::tasks::Tasks;
use super::tree::words::{self, SplitWord};
use crate::dataset::Dataset;
use crate::error::Error;

/// `check` lists the faults after these.
const MOST_FAULTS: usize = 8;

pub(super) fn mend(fault: &Error) -> String {
    format!("mend this first: {}", fault.headline())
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
