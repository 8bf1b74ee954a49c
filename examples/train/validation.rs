//! Scores each head on held-out samples at their stored size, and saves what it predicts.

use std::fs;
use std::path::Path;

use candle_multitask::evaluate::{MetricOptions, Metrics, Writer};
use candle_multitask::{MultiTaskReader, Task};
use serde_json::json;
use shlex::try_quote;

use crate::input::Input;
use crate::model::Model;
use crate::{Result, constant, data};

/// Saves the predictions and their figures in `out`. Returns whether each head beats its constant.
pub fn validate(model: &Model, reader: &MultiTaskReader, root: &Path, out: &Path) -> Result<bool> {
    let folder = out.join("predictions");
    let scores = predict(model, reader, &folder)?;

    let mut figures = json!({"samples": reader.len(), "tasks": {}});
    let mut all_beat = true;
    println!("task         metric              model  best constant");
    for (task, metrics) in data::targets(reader)?.into_iter().zip(&scores) {
        figures["tasks"][task.name()] = metrics.to_json();
        all_beat &= constant::compare(task, metrics, reader)?;
    }
    let path = out.join("metrics.json");
    fs::write(&path, format!("{figures:#}\n"))?;
    println!("\nsaved {}; this gives the same figures:", path.display());
    println!("{}", eval_command(root, reader, &folder)?);
    Ok(all_beat)
}

/// Writes each head's predictions into `folder`, and returns their metrics.
fn predict(model: &Model, reader: &MultiTaskReader, folder: &Path) -> Result<Vec<Metrics>> {
    let targets = data::targets(reader)?;
    let mut scores = Vec::new();
    for task in &targets {
        scores.push(Metrics::new(task, &MetricOptions::new())?);
    }

    let writer = Writer::new(reader, folder)?;
    for warning in writer.warnings() {
        eprintln!("warning: {warning}");
    }
    for batch in reader.loader().build()?.epoch(0) {
        let batch = batch?;
        let outputs = model.forward(&Input::of(&batch)?)?;
        for (head, task) in targets.iter().enumerate() {
            for prediction in reader.restore(task.name(), &batch, &outputs[head])? {
                scores[head].add_prediction(reader, &prediction)?;
                writer.write(&prediction)?;
            }
        }
    }
    writer.finish()?;
    Ok(scores)
}

/// The shell command that gives the same figures from the files in `folder`.
fn eval_command(root: &Path, reader: &MultiTaskReader, folder: &Path) -> Result<String> {
    let tasks: Vec<&str> = data::targets(reader)?.into_iter().map(Task::name).collect();
    let ids: Vec<&str> = reader.ids().collect();
    Ok(format!(
        "multitask eval {} --predictions={} --tasks={} --ids={}",
        try_quote(&root.to_string_lossy())?,
        try_quote(&folder.to_string_lossy())?,
        try_quote(&tasks.join(","))?,
        try_quote(&ids.join(","))?,
    ))
}
