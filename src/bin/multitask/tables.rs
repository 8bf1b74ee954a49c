//! What `info` and `stats` print.

use candle_multitask::{MultiTaskReader, Result, Statistics};
use comfy_table::{CellAlignment, Table, presets};
use heck::ToSnakeCase;
use serde_json::{Value, json};

/// The first `words` columns are text, and the rest numbers.
fn table(head: &[&str], words: usize, rows: Vec<Vec<String>>) -> String {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_header(head)
        .add_rows(rows);
    for (at, column) in table.column_iter_mut().enumerate() {
        column
            .set_padding((0, 2))
            .set_cell_alignment(if at < words {
                CellAlignment::Left
            } else {
                CellAlignment::Right
            });
    }
    table.trim_fmt()
}

pub fn info_json(reader: &MultiTaskReader) -> Result<Value> {
    let mut tasks = json!({});
    for task in reader.representations() {
        tasks[task.name()] = json!({
            "kind": task.kind().to_snake_case(),
            "channels": task.channels(),
            "shape": reader.shape(task.name())?,
            "classes": task.classes().map(|classes| classes.names()),
            "from": task.dependencies(),
            "missing": reader.missing_ids(task.name())?,
        });
    }
    let splits: Value = reader.splits().collect();
    Ok(
        json!({"samples": reader.len(), "ids": reader.ids().collect::<Vec<_>>(), "splits": splits, "tasks": tasks}),
    )
}

fn first_few<'a>(ids: impl ExactSizeIterator<Item = &'a str>) -> String {
    let more = if ids.len() > 3 { ", …" } else { "" };
    format!("{}{more}", ids.take(3).collect::<Vec<_>>().join(", "))
}

pub fn info(reader: &MultiTaskReader) -> Result<String> {
    let mut rows = Vec::new();
    for task in reader.representations() {
        let missing = reader.missing_ids(task.name())?;
        rows.push(vec![
            task.name().to_owned(),
            task.kind().to_snake_case(),
            reader
                .shape(task.name())?
                .map_or(String::new(), |shape| format!("{shape:?}")),
            task.classes()
                .map_or(String::new(), |classes| classes.len().to_string()),
            task.dependencies().join(", "),
            if missing.is_empty() {
                String::new()
            } else {
                format!("{}: {}", missing.len(), first_few(missing.into_iter()))
            },
        ]);
    }
    let splits: String = reader
        .splits()
        .map(|(name, len)| format!("split {name}: {len}\n"))
        .collect();
    let tasks = table(
        &["task", "kind", "first shape", "classes", "from", "missing"],
        6,
        rows,
    );
    Ok(format!(
        "{} samples: {}\n{splits}\n{tasks}",
        reader.len(),
        first_few(reader.ids())
    ))
}

fn figure(value: f64) -> String {
    match value.abs() {
        _ if value.is_nan() => "-".to_owned(),
        0.0 | 1e-3..1e9 => format!("{value:.4}"),
        _ => format!("{value:.2e}"),
    }
}

pub fn statistics(reader: &MultiTaskReader, statistics: &Statistics) -> String {
    let (mut channels, mut classes) = (Vec::new(), Vec::new());
    for (task, (name, found)) in reader.representations().zip(statistics.iter()) {
        let once = |row: usize| {
            if row == 0 {
                name.to_owned()
            } else {
                String::new()
            }
        };
        for (channel, count) in found.count().iter().enumerate() {
            let figures = [found.min(), found.max(), found.mean(), found.std()]
                .map(|list| figure(list[channel]));
            channels.push(
                [once(channel), channel.to_string(), count.to_string()]
                    .into_iter()
                    .chain(figures)
                    .collect(),
            );
        }
        let Some(names) = task.classes().map(|classes| classes.names()) else {
            continue;
        };
        let counts = [found.class_counts(), &[found.ignored()]].concat();
        let all = counts.iter().sum::<u64>().max(1) as f64;
        for (row, (class, count)) in names
            .iter()
            .map(String::as_str)
            .chain(["(ignored)"])
            .zip(counts)
            .enumerate()
        {
            classes.push(vec![
                once(row),
                class.to_owned(),
                count.to_string(),
                format!("{:.2}%", 100.0 * count as f64 / all),
            ]);
        }
    }
    let channels = (!channels.is_empty()).then(|| {
        table(
            &["task", "channel", "count", "min", "max", "mean", "std"],
            1,
            channels,
        )
    });
    let classes =
        (!classes.is_empty()).then(|| table(&["task", "class", "pixels", "share"], 2, classes));
    channels
        .into_iter()
        .chain(classes)
        .collect::<Vec<_>>()
        .join("\n\n")
}
