//! Describes a dataset in code, and loops over augmented batches.

use candle_multitask::transform::{Permute, RandomCrop, RandomFlip};
use candle_multitask::{
    BatchAllocator, Classification, Depth, MultiTaskReader, Normalization, Result, Rgb, Task,
};

#[global_allocator]
static ALLOCATOR: BatchAllocator = BatchAllocator::new();

fn main() -> Result<()> {
    // The depth files hold half millimetres, with 0 for the sky.
    let depth = Task::new(Depth::new("depth"))
        .with_scale([0.0005])
        .with_invalid(0.0);
    let reader = MultiTaskReader::builder("data/scene")
        .task(Rgb::new("rgb"))
        .task(depth)
        .task(Classification::new("semantic", 12))
        .normalization(Normalization::Standardization)
        .transform(RandomCrop::new(96))
        .transform(RandomFlip::horizontal())
        .transform(Permute::new())
        .build()?;

    let loader = reader
        .loader()
        .batch_size(8)
        .shuffle(42)
        .drop_last(true)
        .build()?;
    for number in 0..2 {
        let mut epoch = loader.epoch(number);
        for batch in &mut epoch {
            let batch = batch?;
            let rgb = &batch["rgb"];
            let has_depth = &batch["depth.valid"];
            println!("{rgb:?} {has_depth:?} {:?}", batch.ids());
        }
        println!("waited {:?} for epoch {number}", epoch.waited());
    }
    Ok(())
}
