//! What `info` and `stats` print.

use candle_multitask::{Classes, MultiTaskReader, Result, Space, Statistics, Task, TaskStatistics};
use comfy_table::{CellAlignment, Table, presets};
use heck::ToSnakeCase;
use serde_json::{Value, json};

use super::terminal::escape_line;

/// How many ids are named before the rest are left out.
const SHOWN_IDS: usize = 3;

type TableRow = Vec<String>;

/// A table whose columns of text come first, and whose columns of numbers are aligned right.
pub fn table(text_columns: &[&str], number_columns: &[&str], rows: Vec<TableRow>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.set_header([text_columns, number_columns].concat());
    for row in rows {
        table.add_row(row.iter().map(escape_line));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    for column in table.column_iter_mut().skip(text_columns.len()) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}

pub fn info_json(reader: &MultiTaskReader) -> Result<Value> {
    let mut tasks = json!({});
    for described in reader.described_tasks() {
        let task = described.representation();
        tasks[task.name()] = json!({
            "kind": task.kind().to_snake_case(),
            "channels": task.channels(),
            "shape": reader.shape(task.name())?,
            "classes": task.classes().map(Classes::names),
            "from": task.dependencies(),
            "missing": reader.missing_ids(task.name())?,
            "frames": described.frames(),
            "view": described.view(),
            "deliver": described.is_delivered(),
        });
    }
    Ok(json!({
        "samples": reader.len(),
        "ids": reader.ids().collect::<Value>(),
        "splits": reader.splits().collect::<Value>(),
        "tasks": tasks,
        "frame_stride": reader.frame_stride(),
        "compressed": reader.is_compressed(),
        "resized": reader.resized_to(),
    }))
}

pub fn info(reader: &MultiTaskReader) -> Result<String> {
    let ids = escape_line(first_few(reader.ids()));
    let mut text = format!(
        "{}: {ids}\n",
        crate::wording::counted(reader.len(), "sample")
    );
    for (name, samples) in reader.splits() {
        text += &format!("split {}: {samples}\n", escape_line(name));
    }
    if reader.frame_stride() != [1, 1] {
        text += &format!("frame stride: {:?}\n", reader.frame_stride());
    }
    if let Some([height, width]) = reader.resized_to() {
        text += &format!("pack: resized to {height}×{width}\n");
    }
    if reader.is_compressed() {
        text += "pack: compressed\n";
    }

    let tasks: Vec<_> = reader.described_tasks().collect();
    let mut columns = vec!["task", "kind", "first shape", "classes", "from", "missing"];
    let mut rows = Vec::new();
    for task in &tasks {
        rows.push(task_row(reader, task)?);
    }
    let mut add_unless_empty = |column, cell_of: fn(&Task) -> String| {
        if tasks.iter().any(|task| !cell_of(task).is_empty()) {
            columns.push(column);
            for (row, task) in rows.iter_mut().zip(&tasks) {
                row.push(cell_of(task));
            }
        }
    };
    add_unless_empty("view", view_cell);
    add_unless_empty("frames", frames_cell);
    Ok(format!("{text}\n{}", table(&columns, &[], rows)))
}

fn view_cell(task: &Task) -> String {
    task.view().unwrap_or_default().to_owned()
}

fn frames_cell(task: &Task) -> String {
    match task.frames() {
        _ if !task.is_delivered() => "not delivered".to_owned(),
        Some(frames) if frames.draw().is_some() => json!(frames).to_string(),
        Some(frames) if frames.has_axis() => format!("{:?}", frames.offsets()),
        Some(frames) => frames.offsets()[0].to_string(),
        None => String::new(),
    }
}

fn task_row(reader: &MultiTaskReader, task: &Task) -> Result<TableRow> {
    let task = task.representation();
    let missing_ids = reader.missing_ids(task.name())?;
    let missing = match missing_ids.len() {
        0 => String::new(),
        count => format!("{count}: {}", first_few(missing_ids.into_iter())),
    };
    let shape = reader.shape(task.name())?.map(|shape| format!("{shape:?}"));
    let classes = task.classes().map(|classes| classes.len().to_string());
    Ok(vec![
        task.name().to_owned(),
        task.kind().to_snake_case(),
        shape.unwrap_or_default(),
        classes.unwrap_or_default(),
        task.dependencies().join(", "),
        missing,
    ])
}

fn first_few<'a>(ids: impl Iterator<Item = &'a str>) -> String {
    let mut shown: Vec<&str> = ids.take(SHOWN_IDS + 1).collect();
    if let Some(one_too_many) = shown.get_mut(SHOWN_IDS) {
        *one_too_many = "…";
    }
    shown.join(", ")
}

/// A table of the channels of all tasks, and one of their classes.
pub fn statistics(reader: &MultiTaskReader, statistics: &Statistics) -> String {
    let mut channels = Vec::new();
    let mut classes = [Vec::new(), Vec::new(), Vec::new()];
    for (task, (name, figures)) in reader.representations().zip(statistics.iter()) {
        let described = reader.described_tasks().find(|task| task.name() == name);
        let measured = match described.map(|task| task.space()) {
            Some(Space::Log) => format!("ln({name})"),
            Some(Space::Inverse) => format!("1 / {name}"),
            _ => name.to_owned(),
        };
        channels.extend(with_task_column(&measured, channel_rows(figures)));
        if let Some(task_classes) = task.classes() {
            let is_image = task.geometry().is_image();
            let rows = with_task_column(name, class_rows(task_classes, figures, is_image));
            classes[usize::from(!is_image) + usize::from(task.geometry().is_objects())]
                .extend(rows);
        }
    }
    let mut tables = Vec::new();
    if !channels.is_empty() {
        let numbers = ["channel", "count", "min", "max", "mean", "std"];
        tables.push(table(&["task"], &numbers, channels));
    }
    for (rows, unit) in classes.into_iter().zip(["pixels", "samples", "objects"]) {
        if !rows.is_empty() {
            tables.push(table(&["task", "class"], &[unit, "share"], rows));
        }
    }
    tables.join("\n\n")
}

/// Puts a column in front of a task's rows, which names the task in the first of them.
fn with_task_column(name: &str, mut rows: Vec<TableRow>) -> Vec<TableRow> {
    for (index, row) in rows.iter_mut().enumerate() {
        let cell = if index == 0 { name } else { "" };
        row.insert(0, cell.to_owned());
    }
    rows
}

fn channel_rows(figures: &TaskStatistics) -> Vec<TableRow> {
    let mut rows = Vec::new();
    for (channel, count) in figures.count().iter().enumerate() {
        rows.push(vec![
            channel.to_string(),
            count.to_string(),
            number(figures.min()[channel]),
            number(figures.max()[channel]),
            number(figures.mean()[channel]),
            number(figures.std()[channel]),
        ]);
    }
    rows
}

fn class_rows(classes: &Classes, figures: &TaskStatistics, is_image: bool) -> Vec<TableRow> {
    let labelled: u64 = figures.class_counts().iter().sum();
    let samples = figures.image_pixels().first().filter(|_| !is_image);
    let total = samples
        .copied()
        .unwrap_or(labelled + figures.ignored())
        .max(1) as f64;
    let row = |name: &str, count: u64| {
        let share = format!("{:.2}%", 100.0 * count as f64 / total);
        vec![name.to_owned(), count.to_string(), share]
    };
    let mut rows = Vec::new();
    for (name, &count) in classes.names().iter().zip(figures.class_counts()) {
        rows.push(row(name, count));
    }
    rows.push(row("(ignored)", figures.ignored()));
    rows
}

pub fn number(value: f64) -> String {
    if value.is_nan() {
        return "-".to_owned();
    }
    match value.abs() {
        // Zero may have a sign, which says nothing.
        0.0 => format!("{:.4}", 0.0),
        1e-3..1e9 => format!("{value:.4}"),
        _ => format!("{value:.2e}"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn zero_has_no_sign() {
        assert_eq!(super::number(-0.0), "0.0000");
    }
}
