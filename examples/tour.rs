//! Prints a dataset's statistics and draws a sheet of augmented clips.
//!
//! `cargo run --release --example tour [-- ROOT [SHEET.png]]`

use std::path::Path;

use candle_multitask::transform::{ColorJitter, RandomAffine, RandomFlip};
use candle_multitask::{MultiTaskReader, Normalization, Result, Sheet};

const ROWS: usize = 3;
/// Another seed gives other flips, turns and colours.
const SEED: u64 = 5;

fn print_statistics(reader: &MultiTaskReader) -> Result<()> {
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
    Ok(())
}

/// The images and objects of a dataset, with two frames of each photo, and steps that every task
/// follows.
fn augmented_clips(root: &str, dataset: &MultiTaskReader) -> Result<MultiTaskReader> {
    let turn = RandomAffine::new().degrees([-25.0, 25.0]).scale([1.0, 1.3]);
    let jitter = ColorJitter::new().brightness(0.12).saturation(0.4).hue(0.1);
    let mut builder = MultiTaskReader::builder(root)
        .manifest()
        .normalization(Normalization::None)
        .transforms([RandomFlip::horizontal().into(), turn.into(), jitter.into()]);

    let mut images = Vec::new();
    for task in dataset.described_tasks() {
        let geometry = task.representation().geometry();
        if geometry.is_image() && task.is_delivered() {
            images.push(task.name().to_owned());
        }
        if geometry.is_color() {
            builder = builder.task(task.with_frames([0, 1]));
        }
    }
    // `data/scene` describes its objects in a second manifest.
    let detection = Path::new(root).join("detection.json");
    if detection.exists() {
        let second = MultiTaskReader::builder(root)
            .manifest_file(detection)
            .build()?;
        for task in second
            .described_tasks()
            .filter(|it| it.representation().geometry().is_objects())
        {
            images.insert(1, task.name().to_owned());
            builder = builder.task(task);
        }
    }
    builder.build()?.with_tasks(images)
}

fn draw(reader: &MultiTaskReader) -> Result<Sheet> {
    let evenly_spaced = (0..reader.len()).step_by(reader.len().div_ceil(ROWS));
    reader.sheet(evenly_spaced, SEED)
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let root = arguments.next().unwrap_or("data/scene".into());
    let sheet_path = arguments.next().unwrap_or("sheet.png".into());

    let dataset = MultiTaskReader::open(&root)?;
    print_statistics(&dataset)?;

    let sheet = match augmented_clips(&root, &dataset) {
        Ok(clips) => draw(&clips)?,
        // Another dataset may have no sequences, or a task that cannot be turned.
        Err(error) => {
            eprintln!("drawing plain samples in place of clips: {error}");
            draw(&dataset)?
        }
    };
    sheet.save(&sheet_path)?;
    println!("drew {sheet_path}");
    Ok(())
}
