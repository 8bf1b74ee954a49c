//! The benchmark's jobs, as `benches/baseline.py` defines them, through the public API.

use std::time::Instant;

use candle_core::Device;
use candle_multitask::transform::{Permute, RandomCrop, RandomFlip, Resize};
use candle_multitask::{Normalization, ReaderBuilder, Result};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Job {
    /// Statistics of every task, with no cache
    Stats,
    /// Shuffled, standardized batches of 8
    Epoch,
    /// As epoch, after a resize to 360×640, a random crop of 256 and a random flip, channels first
    Train,
}

/// The median rate of `epochs` epochs after one that warms up. With `upload`, the consumer moves each batch there.
pub fn samples_per_second(
    builder: ReaderBuilder,
    job: Job,
    epochs: u64,
    upload: Option<&Device>,
) -> Result<f64> {
    let builder = builder
        .normalization(Normalization::Standardization)
        .transforms([]);
    let reader = match job {
        Job::Stats => builder.no_cache(),
        Job::Epoch => builder,
        Job::Train => builder
            .transform(Resize::new([360, 640]))
            .transform(RandomCrop::new(256))
            .transform(RandomFlip::horizontal())
            .transform(Permute::new()),
    }
    .build()?;
    let loader = (job != Job::Stats)
        .then(|| reader.loader().batch_size(8).shuffle(0).build())
        .transpose()?;
    let rate = |epoch: u64| {
        let start = Instant::now();
        let Some(loader) = &loader else {
            return reader
                .statistics()
                .map(|_| reader.len() as f64 / start.elapsed().as_secs_f64());
        };
        for batch in loader.epoch(epoch) {
            let batch = batch?;
            if let Some(device) = upload {
                batch
                    .iter()
                    .try_for_each(|(_, tensor)| tensor.to_device(device).map(drop))?;
                device.synchronize()?;
            }
        }
        Ok(reader.len() as f64 / start.elapsed().as_secs_f64())
    };
    let mut rates = (0..=epochs)
        .map(rate)
        .collect::<Result<Vec<_>>>()?
        .split_off(1);
    rates.sort_by(f64::total_cmp);
    Ok(rates[(rates.len() - 1) / 2].midpoint(rates[rates.len() / 2]))
}
