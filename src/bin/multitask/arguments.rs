//! What the command line can say.

use std::path::PathBuf;

use candle_core::Device;
use candle_multitask::{Error, ErrorKind, Limits, MultiTaskReader, Rank, ReaderBuilder, Result};
use clap::{Args, Parser, Subcommand};

use crate::bench::Job;
use crate::terminal;

/// Folders of per-task files as normalized, augmented, collated tensors
#[derive(Parser)]
#[command(
    name = "multitask",
    version,
    after_help = "Examples:
  multitask init my-data > my-data/multitask.json   Draft a manifest, then read its notes
  multitask check my-data                           List every fault, with its fix
  multitask stats my-data --split train             Statistics per channel and class
  multitask plot my-data -o sheet.png               Look at some samples
  multitask pack my-data -o my-data.pack            Rewrite it for speed

Exit status: 0, 1 for bad data or a bad manifest, 2 for bad usage."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Guess a manifest from a folder and print it
    #[command(after_help = "Example:\n  multitask init my-data > my-data/multitask.json")]
    Init {
        #[command(flatten)]
        dataset: Dataset,
    },
    /// Show the tasks, shapes, dependencies and missing files
    #[command(after_help = "Example:\n  multitask info data/scene --split val --json")]
    Info {
        #[command(flatten)]
        dataset: Dataset,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Read everything and list every fault; the status is 1 if there is one
    #[command(after_help = "Example:\n  multitask check data/scene")]
    Check {
        #[command(flatten)]
        dataset: Dataset,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Compute statistics per channel, and class counts
    #[command(after_help = "Examples:
  multitask stats data/scene --split train -o train.json
  mpirun -n 3 multitask stats data/scene --rank env --parts parts
  multitask stats data/scene --merge --parts parts")]
    #[command(group(clap::ArgGroup::new("shared").args(["rank", "merge"]).requires("parts")))]
    Stats {
        #[command(flatten)]
        dataset: Dataset,
        /// Print JSON
        #[arg(long, conflicts_with = "rank")]
        json: bool,
        /// Read every file, and neither use nor fill the cache
        #[arg(long)]
        no_cache: bool,
        /// Also write them as JSON, for a manifest's "statistics"
        #[arg(short, long, value_name = "FILE", conflicts_with = "rank")]
        output: Option<PathBuf>,
        #[command(flatten)]
        share: Share,
        /// The folder for the parts of --rank and --merge
        #[arg(
            long,
            value_name = "DIR",
            requires = "shared",
            help_heading = "Many machines"
        )]
        parts: Option<PathBuf>,
    },
    /// Write one collated batch, exactly as the loader delivers it
    #[command(
        after_help = "Example:\n  multitask export data/scene -o batch.safetensors --split train --ids train/0,train/7 --seed 1"
    )]
    Export {
        #[command(flatten)]
        dataset: Dataset,
        /// The safetensors file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        /// The samples, in this order [default: all]
        #[arg(long, value_delimiter = ',', value_name = "A,B")]
        ids: Vec<String>,
        /// The seed of the transforms
        #[arg(long, default_value_t = 0)]
        seed: u64,
        #[command(flatten)]
        device: On,
    },
    /// Draw a sheet with a row per sample and a column per task, after the transforms
    #[command(
        after_help = "Example:\n  multitask plot data/scene -o sheet.png --split train --seed 3"
    )]
    Plot {
        #[command(flatten)]
        dataset: Dataset,
        /// The PNG file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        /// The samples, in this order [default: four, evenly spaced]
        #[arg(long, value_delimiter = ',', value_name = "A,B")]
        ids: Vec<String>,
        /// The seed of the transforms
        #[arg(long, default_value_t = 0)]
        seed: u64,
    },
    /// Write one page of statistics, histograms, findings and pictures
    #[command(after_help = "Example:\n  multitask report data/scene -o report.html")]
    Report {
        #[command(flatten)]
        dataset: Dataset,
        /// The HTML file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Rewrite the dataset as shards that need no decompression; run it again to finish an interrupted one
    #[command(after_help = "Examples:
  multitask pack data/scene -o scene.pack
  mpirun -n 3 multitask pack data/scene -o scene.pack --rank env
  multitask pack data/scene -o scene.pack --merge")]
    Pack {
        #[command(flatten)]
        dataset: Dataset,
        /// A new or empty folder, or a pack to replace
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        /// Store derived tasks too
        #[arg(long)]
        derived: bool,
        #[command(flatten)]
        share: Share,
    },
    /// Measure samples per second, as the median of the epochs after the first
    #[command(after_help = "Example:\n  multitask bench my-data --job train")]
    Bench {
        #[command(flatten)]
        dataset: Dataset,
        /// What to measure
        #[arg(long)]
        job: Job,
        /// How many epochs count
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
        epochs: u64,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        device: On,
        /// Make f32 batches on the CPU and move each with Tensor::to_device, for comparison
        #[arg(long)]
        plain_upload: bool,
    },
}

#[derive(Args)]
pub struct Dataset {
    /// A folder, a pack or an s3:// URL
    root: PathBuf,
    /// The manifest [default: ROOT/multitask.json]
    #[arg(long, value_name = "FILE", help_heading = "Dataset")]
    manifest: Option<PathBuf>,
    /// Only this split [default: all samples]
    #[arg(long, value_name = "NAME", help_heading = "Dataset")]
    split: Option<String>,
    /// Worker threads [default: one per core, or 64 for s3://]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096), help_heading = "Dataset")]
    threads: Option<u16>,
    /// Keep downloads from s3:// in this folder
    #[arg(long, value_name = "DIR", help_heading = "Dataset")]
    download_cache: Option<PathBuf>,
    /// The most that it may hold
    #[arg(long, value_name = "N", default_value_t = 10 << 30, requires = "download_cache", help_heading = "Dataset")]
    download_cache_bytes: u64,
    /// The largest file or array [default: 1 GiB]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_array_bytes: Option<u64>,
    /// The longest npy header [default: 64 KiB]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_header_bytes: Option<u64>,
    /// The largest JSON file [default: 16 MiB]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_manifest_bytes: Option<u64>,
    /// The deepest nesting in JSON [default: 32]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_nesting: Option<usize>,
}

/// `change(target, value)` if there is a value.
fn with<T, V>(target: T, value: Option<V>, change: impl FnMut(T, V) -> T) -> T {
    value.into_iter().fold(target, change)
}

impl Dataset {
    pub fn builder(self) -> ReaderBuilder {
        let mut limits = with(Limits::default(), self.max_array_bytes, Limits::array_bytes);
        limits = with(limits, self.max_header_bytes, Limits::header_bytes);
        limits = with(limits, self.max_manifest_bytes, Limits::manifest_bytes);
        limits = with(limits, self.max_nesting, Limits::nesting);
        let mut builder = MultiTaskReader::builder(self.root)
            .manifest()
            .limits(limits)
            .progress(terminal::progress);
        builder = with(builder, self.manifest, ReaderBuilder::manifest_file);
        builder = with(builder, self.split, ReaderBuilder::split);
        builder = with(
            builder,
            self.threads.map(usize::from),
            ReaderBuilder::threads,
        );
        with(builder, self.download_cache, |builder, folder| {
            builder.download_cache(folder, self.download_cache_bytes)
        })
    }
}

#[derive(Args)]
pub struct Share {
    /// Do only this rank's share: INDEX/SIZE, or `env` to ask torchrun, Open MPI or Slurm
    #[arg(long, value_parser = rank, help_heading = "Many machines")]
    pub rank: Option<Rank>,
    /// Put all ranks' shares together
    #[arg(long, conflicts_with = "rank", help_heading = "Many machines")]
    pub merge: bool,
}

fn rank(text: &str) -> Result<Rank> {
    if text == "env" {
        Rank::from_env()
    } else {
        text.parse()
    }
}

#[derive(Args)]
pub struct On {
    /// Where tensors are delivered
    #[arg(long, default_value = "cpu", value_parser = ["cpu", "cuda"])]
    device: String,
}

impl On {
    pub fn open(&self) -> Result<Device> {
        if self.device == "cpu" {
            return Ok(Device::Cpu);
        }
        let (cause, help) = match cfg!(feature = "cuda").then(|| Device::new_cuda(0)) {
            Some(Ok(device)) => return Ok(device),
            Some(Err(error)) => (
                format!("there is no usable GPU: {error}"),
                "see what `nvidia-smi` says, or use --device cpu",
            ),
            None => (
                "this build has no CUDA support".to_owned(),
                "install it with `--features cuda`, or use --device cpu",
            ),
        };
        Err(Error::new(ErrorKind::Tensor, cause).with_help(help))
    }
}
