//! Computes the statistics of one split, saves them, and normalizes another reader by them.

use candle_core::Device;
use candle_multitask::loss::{Weighting, class_weights};
use candle_multitask::{MultiTaskReader, Result, Statistics};

fn main() -> Result<()> {
    let train = MultiTaskReader::open("data/scene")?.split("train")?;
    let statistics = train.statistics()?;
    let depth = statistics.task("depth")?;
    println!(
        "depth: {:.2} to {:.2} m over {} valid pixels",
        depth.min()[0],
        depth.max()[0],
        depth.count()[0]
    );
    let labels = statistics.task("semantic")?;
    let weights = class_weights(labels, Weighting::MedianFrequency, &Device::Cpu)?;
    println!("class weights: {weights}");

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("train.json");
    statistics.save(&path)?;
    let val = MultiTaskReader::builder("data/scene")
        .manifest()
        .split("val")
        .statistics(Statistics::load(&path)?)
        .build()?;
    let mean = val.get(0)?["rgb"].mean_all()?;
    println!("mean of a standardized validation image: {mean}");
    Ok(())
}
