//! The subcommands and their arguments. The comments on them are the text of `--help`.

use std::ffi::OsString;
use std::path::PathBuf;

use candle_multitask::Draft;
use clap::{ArgGroup, Args, Parser, Subcommand, value_parser};

use super::bench::BenchJob;
use super::eval::Eval;
use super::options::{DatasetOptions, DeviceOptions, RankOptions};
use super::terminal::escape_line;

/// The subcommand on the command line. For bad usage or `--help`, this prints and exits.
pub fn parse(arguments: &[OsString]) -> Command {
    let error = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => return arguments.command,
        Err(error) => error,
    };
    // clap quotes arguments as they are, and a shell's `*` can make one of any file's name.
    // Escaped arguments give the same error with harmless quotes.
    let escaped = arguments
        .iter()
        .map(|argument| escape_line(argument.display()));
    let escaped_error = Arguments::try_parse_from(escaped).err();
    escaped_error.unwrap_or(error).exit()
}

/// Folders of per-task files as normalized, augmented, collated tensors
#[derive(Parser)]
#[command(name = "multitask", version)]
#[command(after_help = "Examples:
  multitask init my-data -o my-data/multitask.json  Draft a manifest, then read its notes
  multitask check my-data                           List every fault, with its fix
  multitask stats my-data --split train             Statistics per channel and class
  multitask plot my-data -o sheet.png               Look at some samples
  multitask pack my-data -o my-data.pack            Rewrite it for speed
  multitask eval my-data --predictions out          Score a model's predictions

Exit status: 0, 1 for bad data or a bad manifest, 2 for bad usage.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Guess a manifest from a folder, or take that of a known dataset
    Init(Init),
    /// Show the tasks, shapes, dependencies and missing files
    Info(Info),
    /// Read everything and list every fault; the status is 1 if there is one
    Check(Check),
    /// Compute statistics per channel, and class counts
    Stats(Stats),
    /// Write one collated batch, exactly as the loader delivers it
    Export(Export),
    /// Draw a sheet with a row per sample and a column per task and frame, after the transforms
    Plot(Plot),
    /// Write one page of findings, pictures, statistics and histograms, split by split
    Report(Report),
    /// Rewrite the dataset as shards that are quick to read; run it again to finish an
    /// interrupted one
    Pack(Pack),
    /// Measure samples per second and where the time goes, and say whether a pack would help
    Bench(Bench),
    /// Score stored predictions against the dataset, with the metrics of each kind of task
    Eval(Eval),
}

#[derive(Args)]
#[command(after_help = "Examples:
  multitask init my-data -o my-data/multitask.json
  multitask init CamVid --like camvid -o CamVid/multitask.json
  multitask init stereo --task 'left=left/{id}.png' --task 'disparity=gt/{id}.pfm'")]
pub struct Init {
    #[command(flatten)]
    pub dataset: DatasetOptions,
    /// The manifest to write [default: print it]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Replace that file if it exists, unless it is one of the dataset's other files
    #[arg(long, requires = "output")]
    pub force: bool,
    /// A task and the pattern of its files, so that only its kind is guessed; may be repeated
    #[arg(long, value_name = "NAME=PATTERN", value_parser = name_and_pattern)]
    pub task: Vec<(String, String)>,
    #[arg(long, value_name = "NAME", help = help_of_like(), conflicts_with = "task")]
    pub like: Option<String>,
}

fn name_and_pattern(text: &str) -> Result<(String, String), &'static str> {
    // A pattern without a name may have a `=` of its own, in `{folder=test}`.
    let is_whole = |(name, pattern): &(&str, &str)| {
        !name.is_empty() && !name.contains('{') && !pattern.is_empty()
    };
    let parts = text.split_once('=').filter(is_whole);
    let (name, pattern) = parts.ok_or("give a name and a pattern, such as 'depth=gt/{id}.png'")?;
    Ok((name.to_owned(), pattern.to_owned()))
}

fn help_of_like() -> String {
    let names: Vec<&str> = Draft::known_datasets().collect();
    format!(
        "Take the manifest of a known dataset, less what has no files: {}",
        names.join(", ")
    )
}

#[derive(Args)]
#[command(after_help = "Example:\n  multitask info data/scene --split val --json")]
pub struct Info {
    #[command(flatten)]
    pub dataset: DatasetOptions,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  multitask check data/scene")]
pub struct Check {
    #[command(flatten)]
    pub dataset: DatasetOptions,
    /// Print JSON, with every case of each finding
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(after_help = "Examples:
  multitask stats data/scene --split train -o train.json
  mpirun -n 3 multitask stats data/scene --rank env --parts parts
  multitask stats data/scene --merge --parts parts")]
#[command(group(ArgGroup::new("shared").args(["rank", "merge"]).requires("parts")))]
pub struct Stats {
    #[command(flatten)]
    pub dataset: DatasetOptions,
    /// Print JSON
    #[arg(long, conflicts_with = "rank")]
    pub json: bool,
    /// Read every file, and neither use nor fill the cache
    #[arg(long)]
    pub no_cache: bool,
    /// Also write them as JSON, for a manifest's "statistics"; without --split, those that
    /// normalize
    #[arg(short, long, value_name = "FILE", conflicts_with = "rank")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub ranks: RankOptions,
    /// The folder for the parts of --rank and --merge
    #[arg(long, value_name = "DIR", help_heading = "Many machines")]
    #[arg(requires = "shared")]
    pub parts: Option<PathBuf>,
}

#[derive(Args)]
#[command(after_help = "Example:
  multitask export data/scene -o batch.safetensors --split train --ids train/0,train/7 --seed 1")]
pub struct Export {
    #[command(flatten)]
    pub dataset: DatasetOptions,
    /// The safetensors file to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// The samples, in this order; together they must fit in memory [default: all]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub ids: Vec<String>,
    /// The seed of the transforms
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Add <task>.warp for each image: the matrix from its stored pixels to its delivered ones
    #[arg(long)]
    pub warps: bool,
    #[command(flatten)]
    pub device: DeviceOptions,
}

#[derive(Args)]
#[command(after_help = "Examples:
  multitask plot data/scene -o sheet.png --split train --seed 3
  multitask plot data/scene -o sheet.png --split train --ids train/7 --explain")]
pub struct Plot {
    #[command(flatten)]
    pub dataset: DatasetOptions,
    /// The PNG file to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// The samples, in this order [default: four, evenly spaced]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub ids: Vec<String>,
    /// The seed of the transforms
    #[arg(long, default_value_t = 0)]
    pub seed: u64,
    /// Print the steps that each drawn sample got, with their random numbers
    #[arg(long)]
    pub explain: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  multitask report data/scene -o report.html")]
pub struct Report {
    #[command(flatten)]
    pub dataset: DatasetOptions,
    /// The HTML file to write
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
}

#[derive(Args)]
#[command(after_help = "Examples:
  multitask pack data/scene -o scene.pack
  multitask pack data/scene -o small.pack --compress --resize 60,80
  mpirun -n 3 multitask pack data/scene -o scene.pack --rank env
  multitask pack data/scene -o scene.pack --merge")]
pub struct Pack {
    #[command(flatten)]
    pub dataset: DatasetOptions,
    /// A new or empty folder, or a pack to replace
    #[arg(short, long, value_name = "DIR")]
    pub output: PathBuf,
    /// Store derived tasks too
    #[arg(long)]
    pub derived: bool,
    /// Compress the images, without loss
    #[arg(long)]
    pub compress: bool,
    /// Store all images at this height and width, with flow, disparity and cameras made to fit
    #[arg(long, value_name = "H,W", value_parser = height_and_width)]
    pub resize: Option<[usize; 2]>,
    /// Replace a pack of another dataset, or one whose manifest was edited
    #[arg(long)]
    pub force: bool,
    #[command(flatten)]
    pub ranks: RankOptions,
}

fn height_and_width(text: &str) -> Result<[usize; 2], &'static str> {
    let side = |text: &str| text.trim().parse().ok();
    let sides = text.split(',').map(side).collect::<Option<Vec<usize>>>();
    let size = sides.and_then(|sides| sides.try_into().ok());
    let size: [usize; 2] = size.ok_or("give the height and the width, such as 480,640")?;
    if size.contains(&0) {
        return Err("a side cannot be 0; give at least 1 for the height and the width");
    }
    Ok(size)
}

#[derive(Args)]
#[command(after_help = "Examples:
  multitask bench my-data --split train --batch-size 16
  multitask bench my-data --job stats")]
pub struct Bench {
    #[command(flatten)]
    pub dataset: DatasetOptions,
    /// A fixed job to measure [default: the manifest's own pipeline]
    #[arg(long)]
    pub job: Option<BenchJob>,
    /// The samples in each batch
    #[arg(long, value_name = "N", default_value_t = 8)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub batch_size: u32,
    /// How many epochs count, after one that warms up; the rate is their median
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u64).range(1..))]
    pub epochs: u64,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub device: DeviceOptions,
    /// Make f32 batches on the CPU and move each with Tensor::to_device, for comparison
    #[arg(long)]
    pub plain_upload: bool,
}
