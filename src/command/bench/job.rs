//! The fixed jobs, as `benches/baseline.py` defines them.

use candle_multitask::transform::{Permute, RandomCrop, RandomFlip, Resize};
use candle_multitask::{Normalization, ReaderBuilder};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Job {
    /// Statistics of every task, with no cache
    Stats,
    /// Shuffled, standardized batches
    Epoch,
    /// As epoch, after a resize to 360×640, a random crop of 256 and a random flip, channels first
    Train,
}

impl Job {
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
