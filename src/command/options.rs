//! The options that several subcommands share.

use std::path::PathBuf;

use candle_core::Device;
use candle_multitask::{Limits, MultiTaskReader, Rank, ReaderBuilder, Result};
use clap::{Args, ValueEnum, value_parser};

use super::terminal;
use crate::limits::GivenLimits;

const GIB: u64 = 1 << 30;

#[derive(Args)]
pub struct DatasetOptions {
    /// A folder, a .zip or .tar, a pack or an s3:// URL
    root: PathBuf,
    /// The manifest [default: ROOT/multitask.json]
    #[arg(long, value_name = "FILE", help_heading = "Dataset")]
    manifest: Option<PathBuf>,
    /// Only this split [default: all samples]
    #[arg(long, value_name = "NAME", help_heading = "Dataset")]
    split: Option<String>,
    /// Worker threads [default: one per core, or 64 for s3://]
    #[arg(long, value_name = "N", help_heading = "Dataset")]
    #[arg(value_parser = value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// Keep downloads from s3:// in this folder
    #[arg(long, value_name = "DIR", help_heading = "Dataset")]
    download_cache: Option<PathBuf>,
    /// The most that it may hold
    #[arg(long, value_name = "N", help_heading = "Dataset")]
    #[arg(default_value_t = 10 * GIB, requires = "download_cache")]
    download_cache_bytes: u64,
    /// The largest file or array [default: 1 GiB]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_array_bytes: Option<u64>,
    /// The largest COCO file [default: 4 GiB]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_annotation_bytes: Option<u64>,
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

impl DatasetOptions {
    /// A builder for the dataset. Nothing has been read yet.
    pub fn builder(&self) -> ReaderBuilder {
        let mut builder = MultiTaskReader::builder(&self.root)
            .manifest()
            .limits(self.limits())
            .progress(terminal::progress);
        if let Some(path) = &self.manifest {
            builder = builder.manifest_file(path);
        }
        if let Some(split) = &self.split {
            builder = builder.split(split);
        }
        if let Some(threads) = self.threads {
            builder = builder.threads(threads.into());
        }
        if let Some(folder) = &self.download_cache {
            builder = builder.download_cache(folder, self.download_cache_bytes);
        }
        builder
    }

    /// Whether an option was given that means something only with a manifest.
    pub fn needs_manifest(&self) -> bool {
        self.manifest.is_some() || self.split.is_some()
    }

    pub fn is_on_s3(&self) -> bool {
        self.root.to_string_lossy().starts_with("s3://")
    }

    fn limits(&self) -> Limits {
        let given = GivenLimits {
            array_bytes: self.max_array_bytes,
            annotation_bytes: self.max_annotation_bytes,
            header_bytes: self.max_header_bytes,
            manifest_bytes: self.max_manifest_bytes,
            nesting: self.max_nesting,
        };
        given.or_defaults()
    }
}

#[derive(Args)]
pub struct RankOptions {
    /// Do only this rank's share: INDEX/SIZE, or `env` to ask torchrun, Open MPI, MPICH or Slurm
    #[arg(long, value_parser = parse_rank, help_heading = "Many machines")]
    pub rank: Option<Rank>,
    /// Put all ranks' shares together
    #[arg(long, conflicts_with = "rank", help_heading = "Many machines")]
    pub merge: bool,
}

fn parse_rank(text: &str) -> Result<Rank> {
    if text == "env" {
        Rank::from_env()
    } else {
        text.parse()
    }
}

#[derive(Args)]
pub struct DeviceOptions {
    /// Where tensors are delivered; under a launcher, the local rank picks the GPU
    #[arg(long, default_value = "cpu")]
    device: DeviceKind,
}

#[derive(Clone, Copy, ValueEnum)]
enum DeviceKind {
    Cpu,
    Cuda,
}

impl DeviceOptions {
    pub fn open(&self) -> Result<Device> {
        match self.device {
            DeviceKind::Cpu => Ok(Device::Cpu),
            DeviceKind::Cuda => open_gpu(),
        }
    }
}

/// On the CPU no device is given, so that colours in u8 stay bytes.
pub fn on_device(builder: ReaderBuilder, device: &Device) -> ReaderBuilder {
    match device {
        Device::Cpu => builder,
        _ => builder.device(device),
    }
}

fn open_gpu() -> Result<Device> {
    // Without a launcher this is the only process, and it gets the first GPU.
    let rank = Rank::from_env().unwrap_or_default();
    let help = if cfg!(feature = "cuda") {
        "see what `nvidia-smi` says, or use --device cpu"
    } else {
        "install it with `--features cuda`, or use --device cpu"
    };
    rank.cuda_device().map_err(|error| error.with_help(help))
}
