//! Checks of a task's values: in one sample, over all samples, and against their derivation.

use crate::dataset::statistics::Summary;
use crate::dataset::{SampleReader, TaskId};
use crate::error::Result;
use crate::geometry::vector;
use crate::inspect::findings::FindingsBuilder;
use crate::runtime::threads::guarded;
use crate::task::Task;
use crate::task::values::Values;
use crate::wording;

/// Normals stored in 8 bits are off by up to 1%.
const UNIT_TOLERANCE: f64 = 0.05;

/// Rounding to bf16, the coarsest float, moves a number by up to this share of its size.
const RELATIVE_TOLERANCE: f32 = 1.0 / 256.0;
/// Near 0, another program's arithmetic is off by more than a share of the value.
const ABSOLUTE_TOLERANCE: f32 = 1e-4;
/// Rounding may tip a few values over a threshold, such as that for a hole.
const TOLERATED_SHARE: f64 = 0.001;

/// Checks one task of the sample `id`.
pub(in crate::inspect) fn check_values(
    id: &str,
    task: &Task,
    values: &Values,
    summary: &Summary,
    findings: &mut FindingsBuilder,
) -> Result<()> {
    let item = || format!("sample {id:?}: task {:?}", task.name());
    if task.objects().is_some() {
        return check_boxes(values, &item(), findings);
    }
    // A list without rows is a sample with nothing in it, and lacks no data.
    let has_no_measure = task.geometry().is_text() || task.is_label_of_sample();
    if summary.valid_share() == 0.0 && !values.stored().is_empty() && !has_no_measure {
        let help = "check \"invalid\", \"valid_range\" and \"ignore\", or remove them";
        findings.warn("samples with no valid value", help, item());
    }
    if task.geometry().is_unit_length() && !are_unit_length(values)? {
        let help = "check \"scale\" and \"offset\": stored as 0–1, they need 2 and -1";
        findings.warn("normals that are not unit length", help, item());
    }
    Ok(())
}

fn check_boxes(values: &Values, place: &str, findings: &mut FindingsBuilder) -> Result<()> {
    let list = values.to_object_list()?;
    let (width, height) = (list.size.width as f64, list.size.height as f64);
    for (object, number) in list.objects.iter().zip(1..) {
        let [left, top, right, bottom] = object.corners().unwrap_or_default();
        let item = format!("{place}: object {number}");
        if right <= left || bottom <= top {
            findings.warn("empty boxes", "correct or remove them", item);
        } else if left.min(top) < -1.0 || right > width + 1.0 || bottom > height + 1.0 {
            let help =
                "check that COCO's are x, y, width and height, and YOLO's start at the centre";
            findings.warn("boxes outside their image", help, item);
        }
    }
    Ok(())
}

/// Whether all but 1% of the directions are.
fn are_unit_length(values: &Values) -> Result<bool> {
    let mut all = 0usize;
    let mut off = 0usize;
    for pixel in values.to_f32()?.chunks_exact(values.channels()) {
        let length = vector::norm(pixel.iter().copied().map(f64::from));
        if length.is_finite() {
            all += 1;
            off += usize::from((length - 1.0).abs() > UNIT_TOLERANCE);
        }
    }
    Ok(off * 100 <= all)
}

/// Checks a task's total over all samples.
pub(in crate::inspect) fn check_total(
    task: &Task,
    total: &Summary,
    findings: &mut FindingsBuilder,
) {
    let name = task.name();
    for (channel, moments) in total.moments.iter().enumerate() {
        if task.is_image() && moments.count > 1 && moments.min == moments.max {
            let help = "check the export: they teach nothing, and normalize to 0";
            let item = format!("task {name:?}: channel {channel} is always {}", moments.min);
            findings.warn("constant channels", help, item);
        }
    }

    if task.geometry().pixel_channels() == (Some(0), None) {
        check_sign_of_disparity(task, total, findings);
    }

    let Some(classes) = task.classes() else {
        return;
    };
    let mut absent = Vec::new();
    for (class, &count) in classes.names().iter().zip(&total.counts) {
        if count == 0 {
            absent.push(class);
        }
    }
    let has_pixels = total.counts.iter().any(|&count| count > 0);
    if has_pixels && !absent.is_empty() {
        let help = "check \"classes\", \"offset\" and \"map\", or expect them not to be learnt";
        let item = format!("task {name:?}: {}", wording::list(absent));
        findings.warn("classes that never occur", help, item);
    }
}

/// Some datasets store the shift into the right image, which is the negated disparity.
fn check_sign_of_disparity(task: &Task, total: &Summary, findings: &mut FindingsBuilder) {
    let Some(moments) = total.moments.first() else {
        return;
    };
    // A disparity of 0 is a point at infinity, or a hole that nothing marks.
    if moments.min < 0.0 && moments.max <= 0.0 {
        let name = task.name();
        let negated = -task.scale().first().unwrap_or(&1.0);
        let help =
            format!("if it is stored negated, set \"scale\": {negated} in the task {name:?}");
        let item = format!("task {name:?}: from {} to {}", moments.min, moments.max);
        findings.warn("disparity that is negative everywhere", &help, item);
    }
}

/// Derives a task again and compares it with the `stored` values of its file.
pub(in crate::inspect) fn check_derived(
    sample: &SampleReader<'_>,
    task: TaskId,
    stored: &Values,
    findings: &mut FindingsBuilder,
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
        let help = "remove them, so that the task is derived again; if they are meant to differ, \
                    give them a task of a stored kind";
        findings.warn("stored files that differ from their derivation", help, item);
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
