//! Running epochs against the clock.

use std::time::Instant;

use candle_core::Device;
use candle_multitask::{Epoch, Result};

/// This epoch fills the caches, and does not count.
pub const WARM_UP_EPOCH: u64 = 0;

/// The median samples per second of `epochs` epochs, after one that warms up.
pub fn median_rate(
    samples: usize,
    epochs: u64,
    mut run_epoch: impl FnMut(u64) -> Result<()>,
) -> Result<f64> {
    run_epoch(WARM_UP_EPOCH)?;
    let mut rates = Vec::new();
    for epoch in 1..=epochs {
        let start = Instant::now();
        run_epoch(epoch)?;
        rates.push(samples as f64 / start.elapsed().as_secs_f64());
    }
    Ok(median(rates))
}

/// Takes every batch of an epoch. With `upload`, it moves each to that device.
pub fn consume(epoch: &mut Epoch, upload: Option<&Device>) -> Result<()> {
    for batch in epoch {
        let batch = batch?;
        if let Some(device) = upload {
            for (_, tensor) in batch.iter() {
                tensor.to_device(device)?;
            }
            device.synchronize()?;
        }
    }
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    let lower_middle = values[(values.len() - 1) / 2];
    let upper_middle = values[values.len() / 2];
    lower_middle.midpoint(upper_middle)
}
