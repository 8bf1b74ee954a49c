//! Draws a few held-out samples, with each head's prediction beside its truth.

use std::path::Path;

use candle_multitask::{MultiTaskReader, PlotOptions, Sheet};

use crate::Result;
use crate::data;
use crate::input::{INPUT, Input};
use crate::model::Model;

const DRAWN_SAMPLES: usize = 5;

pub fn draw(model: &Model, reader: &MultiTaskReader, path: &Path) -> Result<()> {
    let targets = data::targets(reader)?;
    let mut columns = vec![INPUT.to_owned()];
    for task in &targets {
        columns.push(task.name().to_owned());
        columns.push(format!("{}, predicted", task.name()));
    }
    let mut sheet = Sheet::new("Held-out samples", columns);
    for id in reader.ids().take(DRAWN_SAMPLES) {
        let batch = reader.batch([id], 0)?;
        let sample = batch.sample(0)?;
        let input = Input::of(&batch)?;
        let mut pictures = vec![reader.task(INPUT)?.plot_fn(&input.first.get(0)?)?];
        for (task, output) in targets.iter().zip(model.forward(&input)?) {
            let truth = &sample[task.name()];
            let masked = PlotOptions::new().mask(sample.mask(task.name()));
            // Both pictures get the truth's range, so that a colour means the same in each.
            let range = task.plot_range(truth, &masked)?;
            let options = masked.range(range);
            pictures.push(task.plot_with(truth, &options)?);
            pictures.push(task.plot_with(&output.get(0)?, &options)?);
        }
        sheet.add_row(id, pictures.into_iter().map(Some))?;
    }
    sheet.save(path)?;
    println!("drew {}\n", path.display());
    Ok(())
}
