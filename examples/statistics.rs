//! Computes the statistics of one split, saves them, and normalizes another reader by them.

use candle_core::Device;
use candle_multitask::loss::{Weighting, class_weights};
use candle_multitask::{MultiTaskReader, Result, Statistics};

fn main() -> Result<()> {
    let statistics = MultiTaskReader::open("data/scene")?
        .split("train")?
        .statistics()?;
    let depth = statistics.task("depth")?;
    println!(
        "depth: {:.2} to {:.2} m over {} valid pixels",
        depth.min()[0],
        depth.max()[0],
        depth.count()[0]
    );
    println!(
        "class weights: {}",
        class_weights(
            statistics.task("semantic")?,
            Weighting::MedianFrequency,
            &Device::Cpu
        )?
    );

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("train.json");
    statistics.save(&path)?;
    let val = MultiTaskReader::builder("data/scene")
        .manifest()
        .split("val")
        .statistics(Statistics::load(&path)?)
        .build()?;
    println!(
        "mean of a standardized validation image: {}",
        val.get(0)?["rgb"].mean_all()?
    );
    Ok(())
}
