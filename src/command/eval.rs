//! `multitask eval`: its arguments, and its tables.

use std::path::PathBuf;

use candle_multitask::Result;
use candle_multitask::evaluate::{Align, Average, Crop, MetricOptions, Scorer, Scores};
use clap::builder::RangedU64ValueParser;
use clap::{ArgGroup, Args, ValueEnum};
use serde_json::Value;

use super::options::{DatasetOptions, RankOptions};
use super::tables;
use super::terminal::{note, print, print_json};

#[derive(Args)]
#[command(after_help = "Examples:
  multitask eval my-data --split val --predictions out
  multitask eval kitti --predictions out --crop garg --range 0.001,80 --align median --json
  multitask eval my-data --split val --predictions out --worst 8 -o worst.png
  mpirun -n 3 multitask eval my-data --predictions out --rank env --parts parts
  multitask eval my-data --predictions out --merge --parts parts")]
#[command(group(ArgGroup::new("shared").args(["rank", "merge"]).requires("parts")))]
pub struct Eval {
    #[command(flatten)]
    dataset: DatasetOptions,
    /// A dataset with a multitask.json, or else DIR/<task>/<id>.* in true units
    #[arg(long, value_name = "DIR")]
    predictions: PathBuf,
    /// Only these samples [default: all]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    ids: Vec<String>,
    /// Only these tasks [default: each image or label that has predictions]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    tasks: Vec<String>,
    /// Print JSON
    #[arg(long, conflicts_with = "rank")]
    json: bool,
    /// Draw this many samples of each task, those with the largest errors
    #[arg(long, value_name = "N", requires = "output", conflicts_with = "rank")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::from(1..=Scores::MAX_WORST as u64))]
    worst: Option<usize>,
    /// The PNG file to draw them into
    #[arg(
        short,
        long,
        value_name = "FILE",
        requires = "worst",
        conflicts_with = "rank"
    )]
    output: Option<PathBuf>,
    #[command(flatten)]
    protocol: Protocol,
    #[command(flatten)]
    ranks: RankOptions,
    /// The folder for the parts of --rank and --merge
    #[arg(long, value_name = "DIR", help_heading = "Many machines")]
    #[arg(requires = "shared")]
    parts: Option<PathBuf>,
}

#[derive(Args)]
struct Protocol {
    /// Pool all pixels, or take the mean over images [default: image for depth, else pixel]
    #[arg(long, help_heading = "Metrics")]
    average: Option<AverageName>,
    /// Score only this part of each depth map
    #[arg(long, help_heading = "Metrics")]
    crop: Option<CropName>,
    /// Score only true depths and disparities strictly between these, and clamp depth to them
    #[arg(long, value_name = "LOW,HIGH", help_heading = "Metrics")]
    #[arg(value_parser = low_and_high)]
    range: Option<[f64; 2]>,
    /// Fit each predicted depth map to its truth first
    #[arg(long, help_heading = "Metrics")]
    align: Option<AlignName>,
}

#[derive(Clone, Copy, ValueEnum)]
enum AverageName {
    Pixel,
    Image,
}

#[derive(Clone, Copy, ValueEnum)]
enum CropName {
    Garg,
    Eigen,
    Nyu,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum AlignName {
    Median,
    #[value(alias = "scale-shift")]
    ScaleShift,
    #[value(alias = "inverse-scale-shift")]
    InverseScaleShift,
}

fn low_and_high(text: &str) -> Result<[f64; 2], &'static str> {
    if let Some((low, high)) = text.split_once(',')
        && let Ok(low) = low.trim().parse()
        && let Ok(high) = high.trim().parse()
        && (0.0..high).contains(&low)
    {
        return Ok([low, high]);
    }
    Err("give two numbers with 0 <= LOW < HIGH, such as 0.001,80")
}

impl Protocol {
    fn options(&self) -> MetricOptions {
        let mut options = MetricOptions::new();
        if let Some(average) = self.average {
            options = options.average(match average {
                AverageName::Pixel => Average::Pixel,
                AverageName::Image => Average::Image,
            });
        }
        if let Some(crop) = self.crop {
            options = options.crop(match crop {
                CropName::Garg => Crop::Garg,
                CropName::Eigen => Crop::Eigen,
                CropName::Nyu => Crop::Nyu,
            });
        }
        if let Some([low, high]) = self.range {
            options = options.range(low, high);
        }
        if let Some(align) = self.align {
            options = options.align(match align {
                AlignName::Median => Align::Median,
                AlignName::ScaleShift => Align::ScaleShift,
                AlignName::InverseScaleShift => Align::InverseScaleShift,
            });
        }
        options
    }
}

pub fn run(arguments: &Eval) -> Result<()> {
    let scorer = scorer(arguments)?;
    if let Some(output) = &arguments.output {
        scorer.check_output(output)?;
    }
    let scores = match (&arguments.parts, arguments.ranks.rank) {
        (Some(parts), Some(rank)) => return scorer.write_part(rank, parts),
        (Some(parts), None) => scorer.merge_parts(parts)?,
        (None, _) => scorer.score()?,
    };
    for warning in scores.warnings() {
        note(format_args!("warning: {warning}"));
    }
    if arguments.json {
        print_json(scores.to_json())?;
    } else {
        print(text_of(&scores))?;
    }
    if let Some(count) = arguments.worst
        && let Some(output) = &arguments.output
    {
        scores.worst_sheet(count)?.save(output)?;
        note(format_args!("wrote {}", output.display()));
    }
    Ok(())
}

fn scorer(arguments: &Eval) -> Result<Scorer> {
    let truth = arguments.dataset.builder().build()?;
    let options = arguments.protocol.options();
    let mut scorer = Scorer::new(&truth, &arguments.predictions).options(options);
    if !arguments.ids.is_empty() {
        scorer = scorer.ids(&arguments.ids);
    }
    if !arguments.tasks.is_empty() {
        scorer = scorer.tasks(&arguments.tasks);
    }
    Ok(scorer)
}

/// A table of each task's metrics, and one of its classes.
fn text_of(scores: &Scores) -> String {
    let mut blocks = Vec::new();
    for (task, metrics) in scores.iter() {
        let figures = metrics.to_json();
        let mut columns = vec!["samples"];
        let mut row = vec![task.to_owned(), metrics.samples().to_string()];
        for (name, figure) in figures.as_object().into_iter().flatten() {
            // A list has an entry for each class, and those get rows of their own.
            if !figure.is_array() {
                columns.push(name);
                row.push(number(figure));
            }
        }
        let heading = match metrics.average() {
            _ if metrics.counts_samples() => "Over all samples",
            Average::Image => "Averaged by image",
            Average::Pixel => "Pooled over all pixels",
        };
        let table = tables::table(&["task"], &columns, vec![row]);
        blocks.push(format!("{heading}\n{table}"));

        let classes: Vec<_> = scores.classes(task).iter().map(class_row).collect();
        if !classes.is_empty() {
            let unit = if metrics.counts_samples() {
                "samples"
            } else {
                "pixels"
            };
            let columns = ["iou", "accuracy", unit];
            blocks.push(tables::table(&["class"], &columns, classes));
        }
    }
    blocks.join("\n\n")
}

fn class_row(class: &Value) -> Vec<String> {
    vec![
        class["name"].as_str().unwrap_or_default().to_owned(),
        number(&class["iou"]),
        number(&class["accuracy"]),
        class["pixels"].to_string(),
    ]
}

fn number(figure: &Value) -> String {
    tables::number(figure.as_f64().unwrap_or(f64::NAN))
}
