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

/// The samples per second of the `train` job, when each request is delayed.
fn rate(prefix: &str, delay: Duration) -> Result<f64> {
    let (_, proxy_address) = s3::Proxy::start(delay);
    let reader = s3::builder(proxy_address, prefix)
        .normalization(Normalization::None)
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
    for batch in loader.epoch(0) {
        batch?;
    }
    Ok(DRAWS as f64 / start.elapsed().as_secs_f64())
}

fn main() -> Result<()> {
    // `cargo bench` adds an argument of its own.
    let arguments = std::env::args().skip(1);
    let roots = arguments.filter(|argument| argument != "--bench");
    for (number, root) in roots.enumerate() {
        let prefix = format!("bench-{number}");
        s3::upload(root.as_ref(), &prefix);
        // The first run only warms the server's caches.
        rate(&prefix, Duration::ZERO)?;
        let near = rate(&prefix, Duration::ZERO)?;
        let far = rate(&prefix, Duration::from_millis(20))?;
        let percent = 100.0 * far / near;
        println!("{root}: {near:.0} samples/s, and {far:.0} with 20 ms ({percent:.0}%)");
    }
    Ok(())
}
