//! The best guess that is the same for every pixel. A head that has learned something beats it.

use candle_multitask::evaluate::{MetricOptions, Metrics, Prediction};
use candle_multitask::{MultiTaskReader, Task, Values, draw};

use crate::Result;

const ACCURACY: &str = "pixel_accuracy";
const RMSE: &str = "rmse";
const END_POINT_ERROR: &str = "epe";

/// Prints a figure of the model beside that of the constant. Returns whether the model's is better.
pub fn compare(task: &Task, model: &Metrics, reader: &MultiTaskReader) -> Result<bool> {
    let name = task.name();
    // Each kind has exactly one of these metrics.
    for metric in [ACCURACY, RMSE, END_POINT_ERROR] {
        let Some(figure) = model.get(metric) else {
            continue;
        };
        let guessed = score_constant(task, metric, reader)?;
        let beats = match metric {
            ACCURACY => figure > guessed,
            _ => figure < guessed,
        };
        let remark = if beats { "" } else { "  NOT BEATEN" };
        println!("{name:12} {metric:16} {figure:8.3} {guessed:14.3}{remark}");
        return Ok(beats);
    }
    Err(format!("no held-out pixel has valid truth for {name:?}").into())
}

fn score_constant(task: &Task, metric: &str, reader: &MultiTaskReader) -> Result<f64> {
    let constant = best_constant(task, metric, reader)?;
    let mut metrics = Metrics::new(task, &MetricOptions::new())?;
    for id in reader.ids() {
        let truth = &reader.get_raw(id)?[task.name()];
        let [height, width] = [truth.dim(0)?, truth.dim(1)?];
        let shape = [height, width, constant.len()];
        let guess = Values::new(constant.repeat(height * width), shape)?;
        metrics.add_prediction(reader, &Prediction::new(task.name(), id, guess))?;
    }
    Ok(metrics.get(metric).unwrap_or(f64::NAN))
}

/// A value for each channel, fitted to the held-out truth itself: the mean for a squared error,
/// and the median for a distance. As scores, the classes' counts choose the commonest one.
fn best_constant(task: &Task, metric: &str, reader: &MultiTaskReader) -> Result<Vec<f32>> {
    if metric == ACCURACY {
        let statistics = reader.statistics()?;
        let counts = statistics.task(task.name())?.class_counts();
        return Ok(counts.iter().map(|&count| count as f32).collect());
    }
    let mut constant = Vec::new();
    for channel in 0..task.channels() {
        let truths = valid_truths(task, channel, reader)?;
        if metric == RMSE {
            let sum: f64 = truths.iter().copied().map(f64::from).sum();
            constant.push((sum / truths.len() as f64) as f32);
        } else {
            let [median, _] = draw::percentiles(truths.into_iter(), 0.5);
            constant.push(median);
        }
    }
    Ok(constant)
}

fn valid_truths(task: &Task, channel: usize, reader: &MultiTaskReader) -> Result<Vec<f32>> {
    let mut truths = Vec::new();
    for id in reader.ids() {
        let sample = reader.get_raw(id)?;
        let mut values = sample[task.name()].get_on_dim(2, channel)?;
        if let Some(mask) = sample.mask(task.name()) {
            values = mask.where_cond(&values, &(&values * f64::NAN)?)?;
        }
        truths.extend(values.flatten_all()?.to_vec1::<f32>()?);
    }
    truths.retain(|truth| truth.is_finite());
    Ok(truths)
}
