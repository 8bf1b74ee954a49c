//! The subcommand `bench`: how fast a dataset loads, where the time goes, and what would help.

mod advice;
mod breakdown;
pub mod job;
mod timing;

use candle_multitask::{Error, ErrorKind, MultiTaskReader, Result};
use serde_json::json;

use crate::batch::OutputKind;
use crate::command::arguments::Bench;
use crate::command::terminal::{print, print_json};
use advice::Advice;
use breakdown::Breakdown;
use job::Job;
use timing::{WARM_UP_EPOCH, consume, median_rate};

/// What a benchmark has found.
struct Figures {
    samples_per_second: f64,
    /// Statistics have no stages.
    breakdown: Option<Breakdown>,
    advice: Option<Advice>,
}

pub fn run(arguments: &Bench, kind: OutputKind) -> Result<()> {
    let figures = measure(arguments, kind)?;
    let job = arguments.job.map_or("manifest", Job::name);
    let rate = figures.samples_per_second;
    if arguments.json {
        return print_json(json!({
            "job": job,
            "samples_per_s": rate,
            "ms_per_sample": figures.breakdown.as_ref().map(Breakdown::to_json),
            "pack": figures.advice.as_ref().map(Advice::to_json),
        }));
    }
    let mut paragraphs = vec![format!("{job}: {rate:.1} samples/s")];
    // Scripts read a fixed job's output as this one line.
    if arguments.job.is_none() {
        paragraphs.extend(figures.breakdown.as_ref().map(Breakdown::to_text));
        paragraphs.extend(figures.advice.as_ref().map(Advice::to_text));
    }
    print(paragraphs.join("\n\n"))
}

fn measure(arguments: &Bench, kind: OutputKind) -> Result<Figures> {
    let device = arguments.device.open()?;
    let mut builder = arguments.dataset.builder();
    if !arguments.plain_upload {
        builder = builder.device(&device);
    }
    if let Some(job) = arguments.job {
        builder = job.configure(builder);
    }
    let reader = builder.build()?;
    if arguments.job == Some(Job::Stats) {
        return measure_statistics(&reader, arguments.epochs);
    }

    let loader = reader.loader().batch_size(arguments.batch_size as usize);
    let loader = loader.shuffle(0).time_stages(true).build_for(kind)?;
    let upload = arguments.plain_upload.then_some(&device);
    let mut times = Vec::new();
    let run_epoch = |number| {
        let mut epoch = loader.epoch(number);
        consume(&mut epoch, upload)?;
        if number != WARM_UP_EPOCH {
            times.extend(epoch.times());
        }
        Ok(())
    };
    let samples_per_second = median_rate(reader.len(), arguments.epochs, run_epoch)
        .map_err(|error| explain_mixed_sizes(error, arguments.job))?;

    let breakdown = Breakdown::new(&reader, &times);
    // A fixed job does not run the user's steps, so it says nothing about what they need.
    let advice = match arguments.job {
        Some(_) => None,
        None => Advice::new(&reader, &breakdown, arguments.dataset.is_on_s3())?,
    };
    Ok(Figures {
        samples_per_second,
        breakdown: Some(breakdown),
        advice,
    })
}

fn measure_statistics(reader: &MultiTaskReader, epochs: u64) -> Result<Figures> {
    let samples_per_second = median_rate(reader.len(), epochs, |_| reader.statistics().map(drop))?;
    Ok(Figures {
        samples_per_second,
        breakdown: None,
        advice: None,
    })
}

/// The library's help for this error names an option that the command does not have.
fn explain_mixed_sizes(error: Error, job: Option<Job>) -> Error {
    if error.kind() != ErrorKind::Shape || !error.cause().contains("cannot share a batch") {
        return error;
    }
    error.with_help(match job {
        Some(_) => "time single samples with --batch-size 1",
        None => {
            "add a `resize`, `pad` or crop to the transforms, choose a --split that has one, or \
             time single samples with --batch-size 1"
        }
    })
}
