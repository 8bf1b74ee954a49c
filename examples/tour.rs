//! Prints a dataset's statistics and draws a sheet of its samples.
//!
//! `cargo run --release --example tour [-- ROOT [SHEET.png]]`

use candle_multitask::{MultiTaskReader, Result};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let reader = MultiTaskReader::open(arguments.next().unwrap_or("data/scene".into()))?;
    let sheet = arguments.next().unwrap_or("sheet.png".into());

    println!("{} samples", reader.len());
    for (task, (name, statistics)) in reader.representations().zip(reader.statistics()?.iter()) {
        match task.classes() {
            Some(classes) => {
                println!("{name}: pixels per class");
                classes
                    .names()
                    .iter()
                    .zip(statistics.class_counts())
                    .for_each(|(class, count)| println!("  {class:12} {count:8}"));
            }
            None => println!(
                "{name}:\n  mean {:.3?}\n  std  {:.3?}",
                statistics.mean(),
                statistics.std()
            ),
        }
    }

    reader
        .sheet((0..reader.len()).step_by(reader.len().div_ceil(4)), 0)?
        .save(&sheet)?;
    println!("drew {sheet}");
    Ok(())
}
