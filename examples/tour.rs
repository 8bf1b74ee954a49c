//! Prints a dataset's statistics and draws a sheet of its samples.
//!
//! `cargo run --release --example tour [-- ROOT [SHEET.png]]`

use candle_multitask::{MultiTaskReader, Result};

const DRAWN_SAMPLES: usize = 4;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let root = arguments.next().unwrap_or("data/scene".into());
    let sheet_path = arguments.next().unwrap_or("sheet.png".into());

    let reader = MultiTaskReader::open(root)?;
    println!("{} samples", reader.len());
    let statistics = reader.statistics()?;
    for (task, (name, figures)) in reader.representations().zip(statistics.iter()) {
        if let Some(classes) = task.classes() {
            println!("{name}: pixels per class");
            for (class, count) in classes.names().iter().zip(figures.class_counts()) {
                println!("  {class:12} {count:8}");
            }
        } else {
            println!("{name}:");
            println!("  mean {:.3?}", figures.mean());
            println!("  std  {:.3?}", figures.std());
        }
    }

    let evenly_spaced = (0..reader.len()).step_by(reader.len().div_ceil(DRAWN_SAMPLES));
    reader.sheet(evenly_spaced, 0)?.save(&sheet_path)?;
    println!("drew {sheet_path}");
    Ok(())
}
