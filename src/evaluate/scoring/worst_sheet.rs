//! The rows of a sheet that show one task's worst samples.

use candle_core::{Device, Tensor};

use super::comparison::{ComparedPair, Comparison, ScoredTask};
use super::totals::{RankedSample, Ranking};
use crate::array::Array;
use crate::dataset::{SampleId, SampleReader};
use crate::error::{Error, ErrorKind, Result};
use crate::evaluate::Metrics;
use crate::evaluate::metrics::with_unit_length;
use crate::task::Task;
use crate::task::draw::{self, CELL_SIDE, ClassCounts, Sheet};
use crate::task::values::Values;

pub(super) const COLUMNS: [&str; 4] = ["image", "truth", "prediction", "error"];

/// The share of pixels whose errors may lie beyond the brightest colour.
const OUTLIER_SHARE: f64 = 0.02;

pub(super) struct TaskRows<'a> {
    pub comparison: &'a Comparison,
    pub task: &'a ScoredTask,
    pub metrics: &'a Metrics,
}

impl TaskRows<'_> {
    /// Adds a row for each of the `count` worst samples, and a legend if the task has classes.
    pub fn draw(&self, ranking: &Ranking, count: usize, sheet: &mut Sheet) -> Result<()> {
        let task = &self.task.task;
        let mut class_counts = task.classes().map(ClassCounts::new);
        for ranked in ranking.worst(count) {
            let pair = self.draw_row(ranked, sheet)?;
            if let Some(counts) = &mut class_counts {
                counts.add(&pair.truth.to_labels()?);
                counts.add(&pair.prediction.to_labels()?);
            }
        }
        if let Some(legend) = class_counts.and_then(|counts| counts.legend(task.name())) {
            sheet.add_legend(legend);
        }
        Ok(())
    }

    /// Returns what it has drawn.
    fn draw_row(&self, ranked: &RankedSample, sheet: &mut Sheet) -> Result<ComparedPair> {
        let task = &self.task.task;
        let id = &ranked.id;
        let reader = SampleReader::new(self.comparison.dataset(), self.sample(id)?);
        let pair = self.comparison.read(self.task, &reader)?;
        let errors = self.metrics.error_map(id, &pair.prediction, &pair.truth)?;
        let errors = draw::thin_values(&errors, CELL_SIDE)?;

        let mut caption = format!(
            "{}, {id}: {} {:.4}",
            task.name(),
            self.metrics.error_name(),
            ranked.error
        );
        let brightest = if task.is_classification() {
            1.0
        } else {
            let brightest = brightest_error(&errors)?;
            caption += &format!(" (errors from blue at 0 to yellow at {brightest:.3})");
            brightest
        };
        let [truth, prediction] = self.draw_pair(&pair)?;
        let errors = to_tensor(draw::color_map(&errors, [0.0, brightest])?)?;
        let image = draw_photo(&reader, task)?;
        sheet.add_row(
            caption,
            [image, Some(truth), Some(prediction), Some(errors)],
        )?;
        Ok(pair)
    }

    fn sample(&self, id: &str) -> Result<SampleId> {
        let index = self.comparison.dataset().index.ids.find(id);
        let unknown = || Error::new(ErrorKind::Missing, "it is not in the dataset").in_sample(id);
        index.map(SampleId::new).ok_or_else(unknown)
    }

    /// The truth and the prediction, in which equal values have equal colours.
    fn draw_pair(&self, pair: &ComparedPair) -> Result<[Tensor; 2]> {
        let task = &self.task.task;
        let truth = thinned(&pair.truth, task)?;
        let mut prediction = thinned(&pair.prediction, task)?;
        if task.geometry().is_unit_length() {
            prediction = with_unit_length(&prediction)?;
        }
        let range = task.representation().draw_range(&truth)?;
        // Depth that is aligned before it is scored has a scale of its own.
        let has_own_scale = task.geometry().is_distance() && self.comparison.options().aligns();
        let predicted_range = (!has_own_scale).then_some(range);
        Ok([
            to_tensor(task.plotter().draw(&truth, Some(range))?)?,
            to_tensor(task.plotter().draw(&prediction, predicted_range)?)?,
        ])
    }
}

/// The sample's first colour image, if possible one from the view of `scored`.
fn draw_photo(reader: &SampleReader<'_>, scored: &Task) -> Result<Option<Tensor>> {
    let dataset = reader.dataset();
    let images = dataset.graph.images.iter().copied();
    let photos = images.filter(|&image| {
        dataset.task(image).geometry().is_color() && dataset.has(image, reader.id())
    });
    let is_other_view = |&photo: &_| dataset.task(photo).view() != scored.view();
    let Some(photo) = photos.min_by_key(is_other_view) else {
        return Ok(None);
    };
    let task = dataset.task(photo);
    let values = thinned(&reader.values(photo)?, task)?;
    to_tensor(task.plotter().draw(&values, None)?).map(Some)
}

fn thinned(values: &Values, task: &Task) -> Result<Values> {
    task.decoder()
        .conform(draw::thin_values(values, CELL_SIDE)?)
}

fn brightest_error(errors: &Values) -> Result<f32> {
    let numbers = errors.to_f32()?;
    let [_, most] = draw::percentiles(numbers.iter().copied(), OUTLIER_SHARE);
    if most > 0.0 {
        return Ok(most);
    }
    // Nearly all pixels are right, and the few others should still show.
    let largest = numbers.into_iter().fold(0.0, f32::max);
    Ok(if largest > 0.0 { largest } else { 1.0 })
}

fn to_tensor(picture: Array) -> Result<Tensor> {
    picture.to_tensor(&Device::Cpu)
}
