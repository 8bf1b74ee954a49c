//! What opening a draft on its files shows.
//!
//! Two things correct it: tables that do not fit the ids, and EXIF tags. The rest are notes on
//! gaps, sizes, sequences and faults, and warnings that the layout may have been guessed wrongly.

use std::collections::HashSet;

use serde_json::Value;

use super::guess::Kind;
use super::names::{self, SEPARATORS, SplitWord};
use super::tasks::DraftTasks;
use super::unmatched::{GIVE_PATTERNS, UnmatchedFiles};
use crate::dataset::{Dataset, RowTable, SampleId, SampleReader, TaskId};
use crate::error::{Error, Result};
use crate::geometry::Size;
use crate::io::format::{Formats, Precedence};
use crate::runtime::threads::{Workers, guarded};
use crate::wording;

/// `check` lists the faults after these.
const MOST_FAULTS: usize = 8;
/// This many samples are read.
const TRIED_SAMPLES: usize = 16;
/// The EXIF tags of this many samples are read.
const EXIF_SAMPLES: usize = 256;

/// What tells the first image of a stereo pair from the second, in any path.
const SIDES: [[&str; 2]; 7] = [
    ["left", "right"],
    ["Left", "Right"],
    ["LEFT", "RIGHT"],
    ["cam0", "cam1"],
    ["cam_0", "cam_1"],
    ["camera_0", "camera_1"],
    ["Camera_0", "Camera_1"],
];
/// The same, as whole words only.
const SHORT_SIDES: [[&str; 2]; 2] = [["l", "r"], ["L", "R"]];

/// Takes out the tables whose rows the ids do not count.
///
/// `dataset` is the opened draft of `tasks`. Returns whether a task was taken out.
pub(super) fn leave_out_unfit_tables(dataset: &Dataset, tasks: &mut DraftTasks) -> bool {
    let count = tasks.entries.len();
    for (task, definition) in dataset.graph.tasks.entries() {
        for table in dataset.tables(task) {
            if let Some(cause) = objection(&table) {
                let note = format!(
                    "left out: the task {:?}, since \"rows\" goes by the last number in an id, \
                     which does not fit {}: {cause}",
                    definition.name(),
                    table.path
                );
                tasks.withdraw(definition.name(), note);
                break;
            }
        }
    }
    tasks.entries.len() < count
}

fn objection(table: &RowTable<'_>) -> Option<String> {
    let Some(error) = table.misfit() else {
        return id_without_row(table);
    };
    let help = error.help().unwrap_or_default();
    Some(format!("{}; {help}", error.cause()))
}

fn id_without_row(table: &RowTable<'_>) -> Option<String> {
    let count = table.row_count();
    // A table of motions has no row for the last frame.
    let mut rows: Vec<_> = table.ids.iter().map(|id| table.row_of(id)).collect();
    rows.sort_unstable();
    if rows.into_iter().eq((0..=count).map(Some)) {
        return None;
    }
    let has_no_row = |id: &&&str| table.row_of(id).is_none_or(|row| row >= count);
    let id = table.ids.iter().find(has_no_row)?;
    Some(format!("the id {id:?} names none of its {count} rows"))
}

/// Tells from sizes whether the other images go with photos as EXIF turns them, and sets `exif` in
/// each task of photos whose quarter turns all tell the same.
///
/// `dataset` is the opened draft of `tasks`. Returns whether that has changed.
pub(super) fn settle_exif(
    dataset: &Dataset,
    tasks: &mut DraftTasks,
    workers: &Workers,
) -> Result<bool> {
    let graph = &dataset.graph;
    let (photos, others): (Vec<TaskId>, Vec<TaskId>) =
        (graph.images.iter()).partition(|&&image| graph.tasks[image].geometry().is_color());
    let Some(&other) = others.first() else {
        return Ok(false);
    };
    let samples = spread(dataset, EXIF_SAMPLES);
    let mut has_changed = false;
    for photo in photos {
        let vote = |index: usize| {
            let vote = guarded(|| Ok(fits_when_turned(dataset, samples[index], photo, other)));
            Ok(vote.unwrap_or(None))
        };
        let votes = workers.map("reading EXIF", samples.len(), vote)?;
        let mut votes = votes.into_iter().flatten();
        let name = graph.name(photo);
        if let Some(first) = votes.next()
            && votes.all(|vote| vote == first)
            && let Some(guess) = tasks.entries.get_mut(name)
        {
            guess.spec.exif = Some(first);
            let how = if first {
                "as EXIF turns it"
            } else {
                "as it is stored"
            };
            let other = graph.name(other);
            let note = format!("{other:?} has the shape of {name:?} {how}, so \"exif\" is {first}");
            tasks.notes.push(note);
            has_changed = true;
        }
    }
    Ok(has_changed)
}

/// `None` unless the photo has a quarter turn, which makes landscape of portrait or the reverse.
fn fits_when_turned(
    dataset: &Dataset,
    sample: SampleId,
    photo: TaskId,
    other: TaskId,
) -> Option<bool> {
    let reader = SampleReader::unchecked(dataset, sample);
    let facts = reader.picture_facts(photo, dataset.file(photo, sample)?);
    if !facts.ok()??.orientation.swaps_axes || !dataset.has(other, sample) {
        return None;
    }
    let is_landscape = |task| {
        let size = reader.size(task).ok()?;
        (size.width != size.height).then_some(size.width > size.height)
    };
    Some(is_landscape(photo)? == is_landscape(other)?)
}

/// The note for a fault that keeps a draft from opening, or a sample from loading.
pub(super) fn fault_note(fault: &Error) -> String {
    let help = fault.help().map(|help| format!("; {help}"));
    let help = help.unwrap_or_default();
    format!("mend this first: {}{help}", fault.headline())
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

pub(super) fn note_faults(faults: &[Error], notes: &mut Vec<String>) {
    for note in faults.iter().take(MOST_FAULTS).map(fault_note) {
        if !notes.contains(&note) {
            notes.push(note);
        }
    }
}

/// The manifest's `missing` if some sample lacks some task, with notes that say which.
pub(super) fn policy_for_gaps(
    dataset: &Dataset,
    tasks: &DraftTasks,
    notes: &mut Vec<String>,
) -> Option<&'static str> {
    let total = dataset.samples().count();
    let mut has_gaps = false;
    let mut lacks_only_cameras = true;
    for (task, definition) in dataset.graph.tasks.entries() {
        let mut lacking = dataset
            .samples()
            .filter(|&sample| !dataset.has(task, sample));
        if let Some(first) = lacking.next() {
            has_gaps = true;
            lacks_only_cameras &= definition.spec().cameras.is_some();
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
    if lacks_only_cameras {
        notes.push("\"missing\" is \"drop\", which leaves out the photos without a camera".into());
        return Some("drop");
    }
    if tasks.has_false_matches {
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
            let largest = images.iter().map(|it| it.1).max_by_key(|it| it.pixels())?;
            let factor_of = |&(name, size): &(&str, Size)| {
                let factor = largest.width / size.width.max(1);
                (factor > 1 && size.rescaled(1, factor) == largest)
                    .then(|| format!("{name:?} \"downscale\": {factor}"))
            };
            let factors = Vec::from_iter(images.iter().filter_map(factor_of));
            let offer = match factors.is_empty() {
                true => String::new(),
                false => format!(
                    "; to deliver each at its own size, as in super-resolution, give {}",
                    factors.join(", and ")
                ),
            };
            return Some(format!(
                "sizes differ in the sample {:?}: {}; if they show the same view, start the \
                 transforms with a `resize` to [height, width], or else give each its \
                 \"view\"{offer}",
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
pub(super) fn note_on_sequences(dataset: &Dataset, tasks: &DraftTasks) -> Option<String> {
    let first = dataset.id(dataset.samples().next()?);
    let mut kinds = tasks.entries.values().map(|guess| &guess.kind);
    let has_motion = kinds.any(|kind| matches!(kind, Kind::Pose { .. } | Kind::Flow { .. }));
    let is_scene = |folder: &String| SplitWord::find(folder).is_none();
    let is_numbered = names::is_number(names::file_name(first));
    let has_scenes = is_numbered && tasks.folders_of_ids.iter().any(is_scene);
    let has_label = tasks
        .entries
        .values()
        .any(|it| matches!(it.kind, Kind::Label { .. }));
    let has_scenes = has_scenes && !has_label;
    if !has_motion && !has_scenes && !first.to_lowercase().contains("frame") {
        return None;
    }
    if tasks.entries.values().any(|it| it.spec.cameras.is_some()) {
        let note = "to draw several views of a scene, add \"sequence\": \"folder\" and \
                    \"frames\": {\"count\": [2, 8]}";
        return Some(note.to_owned());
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

/// The signs that the draft has taken the wrong files for a task or a sample.
pub(super) fn warnings(dataset: &Dataset, tasks: &DraftTasks, manifest: &Value) -> Vec<String> {
    let warnings = [
        unlike_files(tasks),
        false_matches(tasks, manifest),
        stereo_pairs(dataset),
        unpaired_tasks(dataset),
    ];
    warnings.into_iter().flatten().collect()
}

fn not_sure(sign: &str) -> String {
    format!("not sure: {sign}; if that is not meant, {GIVE_PATTERNS}")
}

fn unlike_files(tasks: &DraftTasks) -> Option<String> {
    let with_unlike_files = tasks.entries.iter().filter(|(_, it)| it.has_unlike_files);
    let names = wording::quoted_list(with_unlike_files.map(|(name, _)| name));
    (!names.is_empty()).then(|| not_sure(&format!("unlike files are put together in {names}")))
}

/// A warning if files of no concern are samples. `drop` hides them only where they lack a task.
fn false_matches(tasks: &DraftTasks, manifest: &Value) -> Option<String> {
    let are_samples = tasks.has_false_matches && manifest["missing"] != "drop";
    are_samples.then(|| not_sure("a pattern also matches files that are not the task's"))
}

/// A warning if some task has no sample in common with the first.
fn unpaired_tasks(dataset: &Dataset) -> Option<String> {
    let graph = &dataset.graph;
    let first = graph.tasks.ids().next()?;
    let is_unpaired = |&task: &TaskId| {
        let has_both = |sample| dataset.has(first, sample) && dataset.has(task, sample);
        !dataset.samples().any(has_both)
    };
    let other = graph.tasks.ids().skip(1).find(is_unpaired)?;
    let [first, other] = [first, other].map(|task| graph.name(task));
    let sign = format!("no sample has both {first:?} and {other:?}");
    Some(not_sure(&sign))
}

/// A warning if a third of the pictures and arrays are in no task, as when one of two is lost.
pub(super) fn warning_of_unused_files(
    paths: &[String],
    unmatched: &UnmatchedFiles<'_>,
    formats: &Formats,
) -> Option<String> {
    let is_data = |path: &&str| is_picture_or_array(path, formats);
    let all = paths.iter().map(String::as_str).filter(is_data).count();
    let unused = unmatched.unused().into_iter().filter(is_data).count();
    let sign = format!("{unused} of the {all} pictures and arrays are in no task");
    (unused > 1 && 3 * unused >= all).then(|| not_sure(&sign))
}

pub(super) fn is_picture_or_array(path: &str, formats: &Formats) -> bool {
    let precedence = formats.precedence(path);
    precedence.is_some_and(|it| it != Precedence::Text) && !path.ends_with(".json")
}

/// A warning if most samples are one side of a stereo pair, whose other side is a sample too.
fn stereo_pairs(dataset: &Dataset) -> Option<String> {
    let ids = &dataset.index.ids;
    let mut pairs = ids.iter().filter_map(|id| {
        let mut others = other_sides(id).into_iter();
        Some((id, others.find(|other| ids.find(other).is_some())?))
    });
    let (left, right) = pairs.next()?;
    let sign = format!(
        "ids such as {left:?} and {right:?} look like the sides of a stereo pair, \
         but each is a sample of its own"
    );
    (4 * (1 + pairs.count()) > ids.len()).then(|| not_sure(&sign))
}

/// The ids that the second image would have, if `id` is that of a first.
fn other_sides(id: &str) -> Vec<String> {
    let named = SIDES.iter().filter(|[first, _]| id.contains(first));
    let mut others: Vec<_> = named.map(|[from, to]| id.replace(from, to)).collect();
    for [first, second] in SHORT_SIDES {
        for (start, _) in id.match_indices(first) {
            let (before, after) = (&id[..start], &id[start + first.len()..]);
            let ends_word = after.is_empty() || after.starts_with(SEPARATORS);
            if ends_word && !before.ends_with(char::is_alphabetic) {
                others.push([before, second, after].concat());
            }
        }
    }
    others
}

/// Up to `most` samples from all over the dataset.
fn spread(dataset: &Dataset, most: usize) -> Vec<SampleId> {
    let step = dataset.samples().count().div_ceil(most).max(1);
    dataset.samples().step_by(step).collect()
}
