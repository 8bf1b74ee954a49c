//! Whether the stored file of a derived task is still what its inputs give.

use crate::dataset::{SampleReader, TaskId};
use crate::inspect::findings::FindingsBuilder;
use crate::runtime::threads::guarded;
use crate::task::Task;
use crate::task::values::Values;
use crate::wording;

const TITLE: &str = "stored files that differ from their derivation";
const HELP: &str = "remove them, so that the task is derived again; if they are meant to differ, \
                    give them a task of a stored kind";

/// Rounding to bf16, the coarsest float, moves a number by up to this share of its size.
const RELATIVE_TOLERANCE: f32 = 1.0 / 256.0;
/// Near 0, another program's arithmetic is off by more than a share of the value.
const ABSOLUTE_TOLERANCE: f32 = 1e-4;
/// Rounding may tip a few values over a threshold, such as that for a hole.
const TOLERATED_SHARE: f64 = 0.001;

/// Derives a task again and compares it with the `stored` values of its file.
pub(in crate::inspect) fn check(
    sample: &SampleReader<'_>,
    task: TaskId,
    stored: &Values,
    notes: &mut FindingsBuilder,
) {
    let dataset = sample.dataset();
    let Some(file) = dataset.file(task, sample.id()) else {
        return;
    };
    let inputs = &dataset.graph.inputs[task];
    if !inputs.iter().all(|&input| dataset.has(input, sample.id())) {
        return;
    }
    // An input that cannot be read is reported as a fault of its own.
    let Ok(derived) = guarded(|| sample.derived(task)) else {
        return;
    };
    let task = dataset.task(task);
    if let Some(difference) = difference(task, stored, &derived) {
        let item = format!("{}: task {:?}: {difference}", file.locate(), task.name());
        notes.warn(TITLE, HELP, item);
    }
}

/// How the two differ, if that is more than storing explains.
fn difference(task: &Task, stored: &Values, derived: &Values) -> Option<String> {
    if stored.shape() != derived.shape() {
        let stored = wording::shape(stored.shape());
        let derived = wording::shape(derived.shape());
        return Some(format!("the shape is {stored}, and {derived} when derived"));
    }
    let count = stored.stored().len();
    let differing = count_differing(stored, derived, rounding_step(task, stored));
    let tolerated_share = if stored.are_labels() {
        0.0
    } else {
        TOLERATED_SHARE
    };
    let is_stale = differing as f64 > tolerated_share * count as f64;
    is_stale.then(|| format!("{differing} of {count} values differ"))
}

/// The distance between the values that a file of whole numbers can hold, or else 0.
fn rounding_step(task: &Task, stored: &Values) -> f32 {
    if stored.stored().dtype().is_float() {
        return 0.0;
    }
    let scales = task.scale().iter().map(|scale| scale.abs());
    scales.reduce(f64::max).unwrap_or(1.0) as f32
}

fn count_differing(stored: &Values, derived: &Values, step: f32) -> usize {
    let are_labels = stored.are_labels();
    let are_alike = |a: f32, b: f32| {
        let distance = (a - b).abs();
        let tolerance = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * b.abs();
        let is_rounded = !are_labels && (distance < step || distance <= tolerance);
        a == b || is_rounded || !a.is_finite() && !b.is_finite()
    };

    let count = stored.stored().len();
    let chunk_len = stored.run();
    let mut stored_chunk = vec![0.0f32; chunk_len];
    let mut derived_chunk = vec![0.0f32; chunk_len];
    let mut differing = 0;
    for start in (0..count).step_by(chunk_len) {
        let len = chunk_len.min(count - start);
        stored.read(start, &mut stored_chunk[..len]);
        derived.read(start, &mut derived_chunk[..len]);
        let pairs = stored_chunk[..len].iter().zip(&derived_chunk);
        differing += pairs.filter(|&(&a, &b)| !are_alike(a, b)).count();
    }
    differing
}
