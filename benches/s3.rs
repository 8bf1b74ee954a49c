//! Throughput from a local S3 server, through a proxy that adds 0 or 20 ms to each request.
//!
//! Start the server with `.ci/s3-server.sh`, then `cargo bench --features s3 --bench s3 -- ROOT…`

#[path = "../tests/suite/common/s3.rs"]
mod s3;

use std::time::{Duration, Instant};

use candle_multitask::transform::{Permute, RandomCrop, RandomFlip, Resize};
use candle_multitask::{BatchAllocator, Normalization, Result};

#[global_allocator]
static ALLOCATOR: BatchAllocator = BatchAllocator::new();

/// One long epoch, so that a small dataset measures the steady state and not its start.
const DRAWS: usize = 480;

fn rate(prefix: &str, milliseconds: u64) -> Result<f64> {
    let builder = s3::builder(
        s3::Proxy::start(Duration::from_millis(milliseconds)).1,
        prefix,
    )
    .normalization(Normalization::None);
    let reader = builder
        .transform(Resize::new([360, 640]))
        .transform(RandomCrop::new(256))
        .transform(RandomFlip::horizontal())
        .transform(Permute::new())
        .build()?;
    let loader = reader
        .loader()
        .batch_size(8)
        .weighted(vec![1.0; reader.len()], DRAWS)
        .build()?;
    let start = Instant::now();
    loader.epoch(0).try_for_each(|batch| batch.map(drop))?;
    Ok(DRAWS as f64 / start.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    for (number, root) in std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .enumerate()
    {
        let prefix = format!("bench-{number}");
        s3::upload(root.as_ref(), &prefix);
        let [_warm_up, near, far] = [rate(&prefix, 0)?, rate(&prefix, 0)?, rate(&prefix, 20)?];
        println!(
            "{root}: {near:.0} samples/s, and {far:.0} with 20 ms ({:.0}%)",
            100.0 * far / near
        );
    }
    Ok(())
}
