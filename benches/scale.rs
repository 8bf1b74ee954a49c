//! Opening, the first batch, a resume and the index's memory, for many tiny samples of five tasks.
//!
//! `cargo bench --bench scale -- 10000 100000 1000000`

use std::alloc::System;
use std::{fs, path::Path, time::Instant};

use candle_multitask::{Array, MultiTaskReader, Npz, ReaderBuilder, Result, Task};

#[global_allocator]
static ALLOCATOR: cap::Cap<System> = cap::Cap::new(System, usize::MAX);

/// The five tasks each list the one folder, which saves writing five times the files.
fn builder(root: &Path) -> ReaderBuilder {
    let tasks =
        ["a", "b", "c", "d", "e"].map(|name| Task::new(Npz::new(name, 1)).with_files("x/{id}.npy"));
    tasks.into_iter().fold(
        MultiTaskReader::builder(root).no_cache(),
        ReaderBuilder::task,
    )
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64() * 1e3))
}

fn measure(root: &Path, store: &str, pack_into: Option<&Path>) -> Result<()> {
    let (reader, open) = timed(|| builder(root).build())?;
    let loader = || reader.loader().batch_size(8).shuffle(1).build();
    let (state, first) = timed(|| {
        let mut epoch = loader()?.epoch(0);
        epoch.next().transpose().map(|_| epoch.state())
    })?;
    let late = state
        .to_string()
        .replace(
            "\"position\":8",
            &format!("\"position\":{}", reader.len() - 24),
        )
        .parse()?;
    let (_, resume) = timed(|| loader()?.resume(&late)?.next().transpose())?;
    pack_into.map_or(Ok(()), |folder| reader.packer(folder).write())?;
    let (samples, with_reader) = (reader.len(), ALLOCATOR.allocated());
    drop(reader);
    let bytes = (with_reader - ALLOCATOR.allocated()) / samples;
    println!("| {samples} | {store} | {open:.0} | {first:.1} | {resume:.1} | {bytes} |");
    Ok(())
}

fn main() -> Result<()> {
    println!(
        "| Samples | Store | Open, ms | First batch, ms | Resume, ms | Bytes per sample |\n|--:|---|--:|--:|--:|--:|"
    );
    for samples in std::env::args().filter_map(|argument| argument.parse::<usize>().ok()) {
        let scratch = tempfile::tempdir()?;
        let (folder, pack, path) = (
            scratch.path().join("x"),
            scratch.path().join("pack"),
            |id| scratch.path().join(format!("x/{id:07}.npy")),
        );
        fs::create_dir(folder)?;
        for id in 0..samples {
            match id % 1000 {
                0 => Array::new(vec![id as f32; 4], [2, 2])?.save(path(id))?,
                since => fs::hard_link(path(id - since), path(id))?,
            }
        }
        measure(scratch.path(), "folder", Some(&pack))?;
        measure(&pack, "pack", None)?;
    }
    Ok(())
}
