//! The jobs of `multitask bench` with the system allocator, and how fast merely reading the files is.
//!
//! `cargo bench --bench library -- ROOT`

#[path = "../src/bin/multitask/bench.rs"]
mod bench;

use std::io::Read;
use std::{fs, path::PathBuf, thread, time::Instant};

use bench::Job;
use candle_multitask::{MultiTaskReader, Result};

/// Reads the files into one buffer that starts on a cache line, as the library does.
fn read_all<'a>(files: impl Iterator<Item = &'a PathBuf>, checksum: bool) {
    let mut buffer = vec![0; 16 << 20];
    let start = buffer.as_ptr().align_offset(64);
    for mut file in files.map(|path| fs::File::open(path).unwrap()) {
        while let len @ 1.. = file.read(&mut buffer[start..]).unwrap() {
            std::hint::black_box(checksum.then(|| crc32fast::hash(&buffer[start..][..len])));
        }
    }
}

fn main() -> Result<()> {
    let Some(root) = std::env::args()
        .skip(1)
        .find(|argument| argument != "--bench")
    else {
        return Ok(());
    };
    for job in [Job::Stats, Job::Epoch, Job::Train] {
        println!(
            "{job:?}: {:.0} samples/s",
            bench::samples_per_second(MultiTaskReader::builder(&root).manifest(), job, 9, None)?
        );
    }
    let files: Vec<_> = walkdir::WalkDir::new(&root)
        .into_iter()
        .flatten()
        .map(|entry| entry.into_path())
        .filter(|path| path.is_file())
        .collect();
    let (threads, samples, rounds) = (
        thread::available_parallelism()?.get(),
        MultiTaskReader::open(&root)?.len(),
        10,
    );
    for (checksum, name) in [(false, "Reading"), (true, "Reading and CRC-32")] {
        let start = Instant::now();
        thread::scope(|scope| {
            for share in (0..threads).map(|first| {
                files
                    .iter()
                    .cycle()
                    .take(rounds * files.len())
                    .skip(first)
                    .step_by(threads)
            }) {
                scope.spawn(move || read_all(share, checksum));
            }
        });
        println!(
            "{name}: {:.0} samples/s",
            (rounds * samples) as f64 / start.elapsed().as_secs_f64()
        );
    }
    Ok(())
}
