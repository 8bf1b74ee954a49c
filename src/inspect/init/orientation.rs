//! Telling from sizes whether the other images go with photos as EXIF turns them.

use super::tasks::Tasks;
use super::trial::spread;
use crate::dataset::{Dataset, SampleId, SampleReader, TaskId};
use crate::error::Result;
use crate::runtime::threads::{Workers, guarded};

/// The headers of this many samples are read.
const TRIED_SAMPLES: usize = 256;

/// Sets `exif` in each task of photos whose quarter turns all tell the same.
///
/// `dataset` is the opened draft of `tasks`. Returns whether that has changed.
pub(super) fn settle(dataset: &Dataset, tasks: &mut Tasks, workers: &Workers) -> Result<bool> {
    let graph = &dataset.graph;
    let (photos, others): (Vec<TaskId>, Vec<TaskId>) =
        (graph.images.iter()).partition(|&&image| graph.tasks[image].geometry().is_color());
    let Some(&other) = others.first() else {
        return Ok(false);
    };
    let samples = spread(dataset, TRIED_SAMPLES);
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
            && let Some(keys) = tasks.entries.get_mut(name)
        {
            keys["exif"] = first.into();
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
