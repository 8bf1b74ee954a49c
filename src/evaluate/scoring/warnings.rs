//! Signs that predictions were saved in another form than the one that was scored.
//!
//! They go by the totals alone, so that merged parts give the warnings of one process.

use crate::evaluate::{MetricOptions, Metrics};
use crate::task::Task;

/// A model rarely leaves this share of the labelled pixels without a label.
const NOTABLE_SHARE: f64 = 0.01;

/// Even a constant depth of the right order has a higher `delta3`.
const LEAST_DELTA3: f64 = 0.05;

/// Random normals are off by 90 degrees on average.
const LARGEST_MEAN_ANGLE: f64 = 100.0;

/// The warnings about one task's figures.
pub(super) fn of(task: &Task, metrics: &Metrics, options: &MetricOptions) -> Vec<String> {
    let warnings = [
        metrics.warning(),
        ignored_labels(metrics),
        depth_in_other_units(metrics, options),
        normals_in_other_axes(task, metrics),
    ];
    let name = task.name();
    let warnings = warnings.into_iter().flatten();
    warnings.map(|it| format!("task {name:?}: {it}")).collect()
}

fn ignored_labels(metrics: &Metrics) -> Option<String> {
    let rows = metrics.class_rows();
    let valid: f64 = rows.iter().map(|row| row.pixels as f64).sum();
    let predicted: f64 = rows.iter().map(|row| row.predicted_pixels as f64).sum();
    let share = (valid - predicted) / valid.max(1.0);
    if share < NOTABLE_SHARE {
        return None;
    }
    Some(format!(
        "{:.1}% of the pixels with a true label are predicted as ignored (such as 255, or scores \
         that are all zero), which counts as wrong",
        100.0 * share
    ))
}

fn depth_in_other_units(metrics: &Metrics, options: &MetricOptions) -> Option<String> {
    let delta3 = metrics.get("delta3")?;
    (delta3 < LEAST_DELTA3 && !options.aligns()).then(|| {
        format!(
            "only {:.1}% of the predicted depths are within a factor of 1.95 of the truth; check \
             that they are positive and in the truth's units, or use --align for relative depth",
            100.0 * delta3
        )
    })
}

fn normals_in_other_axes(task: &Task, metrics: &Metrics) -> Option<String> {
    let mean = metrics.get("mean")?;
    (task.geometry().is_unit_length() && mean > LARGEST_MEAN_ANGLE).then(|| {
        format!(
            "the normals are off by {mean:.0}° on average, which is worse than chance; check that \
             they have the truth's axes and signs"
        )
    })
}
