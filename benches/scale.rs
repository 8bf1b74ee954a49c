//! Opening, the first batch, a resume and the index's memory, for many tiny samples of five tasks.
//! One row of each size opens the pack with clips of three frames and a drawn stride. The rows for
//! a table and for tars have two tasks.
//!
//! `cargo bench --bench scale -- 10000 100000 1000000`

use std::alloc::System;
use std::fs;
use std::path::Path;
use std::time::Instant;

use candle_multitask::{
    Array, Label, Loader, LoaderState, MultiTaskReader, Npz, ReaderBuilder, Result, Task,
};

#[global_allocator]
static ALLOCATOR: cap::Cap<System> = cap::Cap::new(System, usize::MAX);

const BATCH_SIZE: usize = 8;
/// How many samples are hard links to one file. File systems limit that number.
const LINKS_PER_FILE: usize = 1000;
const SAMPLES_PER_TAR: usize = 1000;

fn write_samples(root: &Path, samples: usize) -> Result<()> {
    let path = |id: usize| root.join(format!("x/{id:07}.npy"));
    fs::create_dir(root.join("x"))?;
    for id in 0..samples {
        let original = id - id % LINKS_PER_FILE;
        if id == original {
            Array::new(vec![id as f32; 4], [2, 2])?.save(path(id))?;
        } else {
            fs::hard_link(path(original), path(id))?;
        }
    }
    Ok(())
}

/// The five tasks each list the one folder, which saves writing five times the files.
fn five_tasks(root: &Path) -> ReaderBuilder {
    let mut builder = MultiTaskReader::builder(root).no_cache();
    for name in ["a", "b", "c", "d", "e"] {
        builder = builder.task(Task::new(Npz::new(name, 1)).with_files("x/{id}.npy"));
    }
    builder
}

/// A table that names the samples of the folder in another order, and tars of as many samples.
fn write_table_and_tars(root: &Path, samples: usize) -> Result<()> {
    let rows =
        (0..samples).map(|row| format!("x/{:07}.npy,{}\n", row * 7919 % samples, row % 1000));
    fs::write(root.join("labels.csv"), String::from_iter(rows))?;
    let array = fs::read(root.join("x/0000000.npy"))?;
    fs::create_dir(root.join("shards"))?;
    for first in (0..samples).step_by(SAMPLES_PER_TAR) {
        let file =
            fs::File::create(root.join(format!("shards/{:04}.tar", first / SAMPLES_PER_TAR)))?;
        let mut tar = tar::Builder::new(std::io::BufWriter::new(file));
        for id in first..samples.min(first + SAMPLES_PER_TAR) {
            for (extension, contents) in [("npy", &array[..]), ("cls", b"7")] {
                let mut header = tar::Header::new_ustar();
                header.set_size(contents.len() as u64);
                tar.append_data(&mut header, format!("{id:07}.{extension}"), contents)?;
            }
        }
        tar.finish()?;
    }
    Ok(())
}

fn measure_table_and_tars(root: &Path) -> Result<()> {
    let builder = || MultiTaskReader::builder(root).cache_dir(root.join("cache"));
    let array = |files: &str| Task::new(Npz::new("x", 1)).with_files(files);
    let label = || Task::new(Label::new("label", 1000));
    let in_table = label().with_table("labels.csv").with_column(1);
    let beside = builder()
        .task(array("x/{id}.npy"))
        .task(in_table.clone().with_id_column(0));
    measure(beside, "folder and CSV", None)?;
    let paths = array("").with_table("labels.csv").with_column(0);
    measure(builder().task(paths).task(in_table), "CSV of paths", None)?;
    let tars = builder()
        .archives(["shards/*.tar"])
        .task(array("shards/{id}.npy"));
    let tars = tars.task(label().with_files("shards/{id}.cls"));
    // The index of a file that was written a moment ago is not cached.
    std::thread::sleep(std::time::Duration::from_secs(3));
    measure(tars.clone(), "tars", None)?;
    measure(tars, "tars, cached", None)
}

fn loader(reader: &MultiTaskReader) -> Result<Loader> {
    reader.loader().batch_size(BATCH_SIZE).shuffle(1).build()
}

fn state_after_first_batch(reader: &MultiTaskReader) -> Result<LoaderState> {
    let mut epoch = loader(reader)?.epoch(0);
    epoch.next().transpose()?;
    Ok(epoch.state())
}

fn moved_to(state: &LoaderState, position: usize) -> Result<LoaderState> {
    let old = format!("\"position\":{}", state.position());
    let new = format!("\"position\":{position}");
    state.to_string().replace(&old, &new).parse()
}

/// The result of `work`, and the milliseconds that it took.
fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    let result = work()?;
    Ok((result, start.elapsed().as_secs_f64() * 1e3))
}

/// Prints one row of the table.
fn measure(builder: ReaderBuilder, store: &str, pack_into: Option<&Path>) -> Result<()> {
    let (reader, open_ms) = timed(|| builder.build())?;
    let samples = reader.len();
    let (state, first_ms) = timed(|| state_after_first_batch(&reader))?;
    let near_the_end = moved_to(&state, samples - 3 * BATCH_SIZE)?;
    let (_, resume_ms) = timed(|| loader(&reader)?.resume(&near_the_end)?.next().transpose())?;
    if let Some(folder) = pack_into {
        reader.packer(folder).write()?;
    }

    let bytes_with_reader = ALLOCATOR.allocated();
    drop(reader);
    let bytes = (bytes_with_reader - ALLOCATOR.allocated()) / samples;
    println!("| {samples} | {store} | {open_ms:.0} | {first_ms:.1} | {resume_ms:.1} | {bytes} |");
    Ok(())
}

fn main() -> Result<()> {
    println!("| Samples | Store | Open, ms | First batch, ms | Resume, ms | Bytes per sample |");
    println!("|--:|---|--:|--:|--:|--:|");
    for samples in std::env::args().filter_map(|argument| argument.parse().ok()) {
        let scratch = tempfile::tempdir()?;
        let pack = scratch.path().join("pack");
        write_samples(scratch.path(), samples)?;
        measure(five_tasks(scratch.path()), "folder", Some(&pack))?;
        measure(five_tasks(&pack), "pack", None)?;
        let clips = five_tasks(&pack).frames([-1, 0, 1]).frame_stride([1, 4]);
        measure(clips, "pack, clips", None)?;
        write_table_and_tars(scratch.path(), samples)?;
        measure_table_and_tars(scratch.path())?;
    }
    Ok(())
}
