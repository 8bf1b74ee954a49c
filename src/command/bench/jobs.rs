//! The fixed jobs, and running epochs against the clock.
//!
//! `benches/library.rs` includes this file, so it uses only the public API.

use std::time::Instant;

use candle_core::Device;
use candle_multitask::transform::{Permute, RandomCrop, RandomFlip, Resize};
use candle_multitask::{Epoch, Normalization, ReaderBuilder, Result};

/// This epoch fills the caches, and does not count.
pub const WARM_UP_EPOCH: u64 = 0;

/// The fixed jobs, as `benches/baseline.py` defines them.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum BenchJob {
    /// Statistics of every task, with no cache
    Stats,
    /// Shuffled, standardized batches
    Epoch,
    /// As epoch, after a resize to 360×640, a random crop of 256 and a random flip, channels first
    Train,
}

impl BenchJob {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stats => "stats",
            Self::Epoch => "epoch",
            Self::Train => "train",
        }
    }

    /// Puts the job's normalization and steps in place of the manifest's.
    pub fn configure(self, builder: ReaderBuilder) -> ReaderBuilder {
        let standardized = builder
            .normalization(Normalization::Standardization)
            .transforms([]);
        match self {
            Self::Stats => standardized.no_cache(),
            Self::Epoch => standardized,
            Self::Train => standardized
                .transform(Resize::new([360, 640]))
                .transform(RandomCrop::new(256))
                .transform(RandomFlip::horizontal())
                .transform(Permute::new()),
        }
    }
}

pub struct Speed {
    /// The median of the epochs.
    pub samples_per_second: f64,
    /// Of all threads, where the system tells.
    pub processor_ms_per_sample: Option<f64>,
}

/// The speed of `epochs` epochs, after one that warms up.
pub fn speed(
    samples: usize,
    epochs: u64,
    mut run_epoch: impl FnMut(u64) -> Result<()>,
) -> Result<Speed> {
    run_epoch(WARM_UP_EPOCH)?;
    let mut rates = Vec::new();
    let before = processor_ms();
    for epoch in 1..=epochs {
        let start = Instant::now();
        run_epoch(epoch)?;
        rates.push(samples as f64 / start.elapsed().as_secs_f64());
    }
    let spent = processor_ms()
        .zip(before)
        .map(|(after, before)| after - before);
    Ok(Speed {
        samples_per_second: median(rates),
        processor_ms_per_sample: spent.map(|it| it as f64 / (samples as f64 * epochs as f64)),
    })
}

/// What this process has used so far.
fn processor_ms() -> Option<u64> {
    let own = sysinfo::get_current_pid().ok()?;
    let mut system = sysinfo::System::new();
    let wanted = sysinfo::ProcessRefreshKind::nothing().with_cpu();
    system.refresh_processes_specifics(sysinfo::ProcessesToUpdate::Some(&[own]), false, wanted);
    Some(system.process(own)?.accumulated_cpu_time())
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
