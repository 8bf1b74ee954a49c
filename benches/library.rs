//! The jobs of `multitask bench` with the system allocator, and the speed of merely reading files.
//!
//! `cargo bench --bench library -- ROOT`

#[path = "../src/command/bench/jobs.rs"]
mod jobs;

use std::hint::black_box;
use std::io::Read;
use std::path::PathBuf;
use std::time::Instant;
use std::{fs, thread};

use candle_multitask::{MultiTaskReader, Result};
use jobs::{BenchJob, Speed, consume, speed};
use walkdir::WalkDir;

const BATCH_SIZE: usize = 8;
const EPOCHS: u64 = 9;
/// How many times each file is read.
const ROUNDS: usize = 10;
const BUFFER_BYTES: usize = 16 << 20;
const CACHE_LINE: usize = 64;

/// Reads the files into one buffer that starts on a cache line, as the library does.
fn read_files<'a>(files: impl Iterator<Item = &'a PathBuf>, checksum: bool) {
    let mut buffer = vec![0; BUFFER_BYTES];
    let start = buffer.as_ptr().align_offset(CACHE_LINE);
    let buffer = &mut buffer[start..];
    for path in files {
        let mut file = fs::File::open(path).unwrap();
        while let len @ 1.. = file.read(buffer).unwrap() {
            if checksum {
                black_box(crc32fast::hash(&buffer[..len]));
            }
        }
    }
}

/// The seconds that all cores take to read every file once, as the mean of [`ROUNDS`] rounds.
fn seconds_to_read(files: &[PathBuf], checksum: bool) -> Result<f64> {
    let threads = thread::available_parallelism()?.get();
    let start = Instant::now();
    thread::scope(|scope| {
        for first in 0..threads {
            let all_rounds = files.iter().cycle().take(ROUNDS * files.len());
            let share = all_rounds.skip(first).step_by(threads);
            scope.spawn(move || read_files(share, checksum));
        }
    });
    Ok(start.elapsed().as_secs_f64() / ROUNDS as f64)
}

fn speed_of(root: &str, job: BenchJob) -> Result<Speed> {
    let builder = MultiTaskReader::builder(root).manifest();
    let reader = job.configure(builder).build()?;
    if job == BenchJob::Stats {
        return speed(reader.len(), EPOCHS, |_| reader.statistics().map(drop));
    }
    let loader = reader.loader().batch_size(BATCH_SIZE).shuffle(0).build()?;
    speed(reader.len(), EPOCHS, |epoch| {
        consume(&mut loader.epoch(epoch), None)
    })
}

fn main() -> Result<()> {
    // `cargo bench` adds an argument of its own.
    let mut arguments = std::env::args().skip(1);
    let Some(root) = arguments.find(|argument| argument != "--bench") else {
        return Ok(());
    };
    for job in [BenchJob::Stats, BenchJob::Epoch, BenchJob::Train] {
        let speed = speed_of(&root, job)?;
        let (rate, cost) = (speed.samples_per_second, speed.processor_ms_per_sample);
        let cost = cost.map(|it| format!(", {it:.2} ms of processor time each"));
        println!(
            "{}: {rate:.0} samples/s{}",
            job.name(),
            cost.unwrap_or_default()
        );
    }

    let samples = MultiTaskReader::open(&root)?.len();
    let files: Vec<PathBuf> = WalkDir::new(&root)
        .into_iter()
        .flatten()
        .map(|entry| entry.into_path())
        .filter(|path| path.is_file())
        .collect();
    for (name, checksum) in [("Reading", false), ("Reading and CRC-32", true)] {
        let rate = samples as f64 / seconds_to_read(&files, checksum)?;
        println!("{name}: {rate:.0} samples/s");
    }
    Ok(())
}
