//! Scores each head on held-out samples beside the best constant guess, and draws its predictions.

use std::path::Path;

use candle_core::{DType, Tensor};
use candle_multitask::{Batch, IGNORED, MultiTaskReader, PlotOptions, Sample, Sheet, Task};

use crate::data::{self, INPUT, Input};
use crate::model::Model;
use crate::{Result, targets};

const DRAWN_SAMPLES: usize = 5;

/// Prints each head's error and saves a sheet of predictions. True if all beat their constants.
pub fn evaluate(model: &Model, reader: &MultiTaskReader, sheet_path: &Path) -> Result<bool> {
    let targets = data::targets(reader)?;
    let mut columns = vec![INPUT.to_owned()];
    for task in &targets {
        columns.push(task.name().to_owned());
        columns.push(format!("{}, predicted", task.name()));
    }
    let mut sheet = Sheet::new("Held-out samples", columns);
    let mut scores: Vec<Score> = targets.iter().map(|task| Score::new(task)).collect();

    for (number, batch) in reader.loader().build()?.epoch(0).enumerate() {
        let batch = batch?;
        let input = Input::of(&batch)?;
        let predictions = model.forward(&input)?;
        for (score, prediction) in scores.iter_mut().zip(&predictions) {
            score.add(prediction, &batch)?;
        }
        if number < DRAWN_SAMPLES {
            let sample = batch.sample(0)?;
            let mut pictures = vec![reader.task(INPUT)?.plot_fn(&input.first.get(0)?)?];
            for (task, prediction) in targets.iter().zip(&predictions) {
                pictures.extend(truth_and_prediction(task, &sample, &prediction.get(0)?)?);
            }
            sheet.add_row(sample.id(), pictures.into_iter().map(Some))?;
        }
    }
    sheet.save(sheet_path)?;
    println!("drew {}\n", sheet_path.display());
    Ok(print_table(&scores))
}

/// Two pictures in the same colours.
fn truth_and_prediction(task: &Task, sample: &Sample, prediction: &Tensor) -> Result<[Tensor; 2]> {
    let truth = &sample[task.name()];
    let masked = PlotOptions::new().mask(sample.mask(task.name()));
    let range = task.plot_range(truth, &masked)?;
    let options = masked.range(range);
    Ok([
        task.plot_with(truth, &options)?,
        task.plot_with(prediction, &options)?,
    ])
}

/// Returns whether every head beats its constant.
fn print_table(scores: &[Score]) -> bool {
    println!(
        "{:12} {:22} {:>8} {:>14}",
        "task", "error", "model", "best constant"
    );
    let mut all_beat = true;
    for score in scores {
        let task = score.task.name();
        let metric = score.metric.name();
        let model = score.error_of_model();
        let constant = score.error_of_best_constant();
        let beats = model < constant;
        let remark = if beats { "" } else { "  NOT BEATEN" };
        println!("{task:12} {metric:22} {model:8.3} {constant:14.3}{remark}");
        all_beat &= beats;
    }
    all_beat
}

#[derive(Clone, Copy)]
enum Metric {
    WrongPixels,
    Cosine,
    AbsoluteError,
}

impl Metric {
    fn of(task: &Task) -> Self {
        if task.is_classification() {
            Self::WrongPixels
        } else if task.representation().geometry().is_unit_length() {
            Self::Cosine
        } else {
            Self::AbsoluteError
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::WrongPixels => "share of wrong pixels",
            Self::Cosine => "1 - cosine",
            Self::AbsoluteError => "mean absolute error",
        }
    }

    /// The error of one pixel.
    fn error(self, guess: &[f32], truth: &[f32]) -> f32 {
        match self {
            Self::WrongPixels => f32::from(guess != truth),
            Self::Cosine => {
                let lengths = (dot(guess, guess) * dot(truth, truth)).sqrt();
                1.0 - dot(guess, truth) / lengths
            }
            Self::AbsoluteError => {
                let distances = guess.iter().zip(truth).map(|(a, b)| (a - b).abs());
                distances.sum::<f32>() / truth.len() as f32
            }
        }
    }
}

/// The channels of one valid pixel, in the task's true units. A label has one channel.
struct Pixel {
    predicted: Vec<f32>,
    truth: Vec<f32>,
}

/// All the valid pixels of one task.
struct Score<'a> {
    task: &'a Task,
    metric: Metric,
    pixels: Vec<Pixel>,
}

impl<'a> Score<'a> {
    fn new(task: &'a Task) -> Self {
        Self {
            task,
            metric: Metric::of(task),
            pixels: Vec::new(),
        }
    }

    fn add(&mut self, prediction: &Tensor, batch: &Batch) -> Result<()> {
        let task = self.task;
        if task.is_classification() {
            let labels = targets::labels(&batch[task.name()])?;
            let predicted = prediction.argmax_keepdim(1)?;
            self.add_pixels(&predicted, &labels.unsqueeze(1)?, &labels.ne(IGNORED)?)
        } else {
            let predicted = task.restore(prediction)?;
            let truth = task.restore(&batch[task.name()])?;
            self.add_pixels(&predicted, &truth, &targets::valid(task, batch)?)
        }
    }

    fn add_pixels(&mut self, predicted: &Tensor, truth: &Tensor, valid: &Tensor) -> Result<()> {
        let valid = valid.flatten_all()?.to_vec1::<u8>()?;
        let pairs = pixels_of(predicted)?.into_iter().zip(pixels_of(truth)?);
        for ((predicted, truth), valid) in pairs.zip(valid) {
            if valid == 1 {
                self.pixels.push(Pixel { predicted, truth });
            }
        }
        Ok(())
    }

    fn error_of_model(&self) -> f64 {
        self.mean(|pixel| self.metric.error(&pixel.predicted, &pixel.truth))
    }

    fn error_of_best_constant(&self) -> f64 {
        let constant = self.best_constant();
        self.mean(|pixel| self.metric.error(&constant, &pixel.truth))
    }

    fn mean(&self, error: impl Fn(&Pixel) -> f32) -> f64 {
        let sum: f64 = self.pixels.iter().map(error).map(f64::from).sum();
        sum / self.pixels.len() as f64
    }

    /// The one guess that has the least error on these very pixels.
    fn best_constant(&self) -> Vec<f32> {
        let truths = |channel: usize| self.pixels.iter().map(move |pixel| pixel.truth[channel]);
        let channels = 0..self.task.channels();
        match self.metric {
            Metric::WrongPixels => {
                let count = |&class: &usize| truths(0).filter(|&x| x as usize == class).count();
                let commonest_class = channels.max_by_key(count).unwrap_or(0);
                vec![commonest_class as f32]
            }
            Metric::Cosine => channels
                .map(|channel| truths(channel).map(f64::from).sum::<f64>() as f32)
                .collect(),
            Metric::AbsoluteError => channels
                .map(|channel| median(truths(channel).collect()))
                .collect(),
        }
    }
}

/// The channels of each pixel of `(B, C, H, W)` images.
fn pixels_of(images: &Tensor) -> Result<Vec<Vec<f32>>> {
    let channels_last = images.to_dtype(DType::F32)?.permute((0, 2, 3, 1))?;
    Ok(channels_last.flatten_to(2)?.to_vec2()?)
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn median(mut values: Vec<f32>) -> f32 {
    values.sort_by(f32::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f32::NAN)
}
