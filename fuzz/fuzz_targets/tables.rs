//! CSV, JSON Lines and Parquet tables, and text with spaces between its columns.
#![no_main]

use candle_multitask::{Label, Rgb, Task, Text, Vector};
use candle_multitask_fuzz::{bare_builder, exercise, put};

/// The `parquet` crate panics on some damaged pages, which the reader turns into errors. One that
/// it does not catch still ends the run.
fn let_parquet_unwind() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic
            .location()
            .is_some_and(|it| it.file().contains("/parquet-"))
        {
            abort(panic);
        }
    }));
}

libfuzzer_sys::fuzz_target!(init: let_parquet_unwind(), |bytes: &[u8]| {
    let name = match bytes.first() {
        Some(b'P') => "table.parquet",
        Some(b'{') => "table.jsonl",
        Some(b'#') => "table.txt",
        _ => "table.csv",
    };
    let path = put(&format!("tables/{name}"), bytes);
    for (column, task) in [
        (0, Task::new(Rgb::new("x"))),
        (1, Task::new(Label::new("x", ["cat", "dog"]).multiple())),
        (2, Task::new(Text::new("x")).with_id_column(1)),
        (3, Task::new(Vector::new("x")).with_titles(true)),
    ] {
        let task = task.with_table(name).with_column(column);
        exercise(bare_builder(path.parent().unwrap()).task(task));
    }
});
