//! Each subcommand as a few calls to the library.

use std::process::ExitCode;

use candle_multitask::{Error, ErrorKind, MultiTaskReader, Result};

use super::arguments::{Check, Command, Export, Info, Init, Pack, Plot, Report, Stats};
use super::bench;
use super::eval;
use super::tables;
use super::terminal::{escape_line, note, print, print_json};
use crate::batch::{Batch, OutputKind};
use crate::io::output;
use crate::wording::counted;

/// How many samples `plot` draws without `--ids`.
const PLOTTED_SAMPLES: usize = 4;

pub fn run(command: Command, kind: OutputKind) -> Result<ExitCode> {
    match command {
        Command::Init(arguments) => init(arguments)?,
        Command::Info(arguments) => info(arguments)?,
        Command::Check(arguments) => return check(arguments),
        Command::Stats(arguments) => stats(arguments)?,
        Command::Export(arguments) => export(arguments)?,
        Command::Plot(arguments) => plot(arguments)?,
        Command::Report(arguments) => report(arguments)?,
        Command::Pack(arguments) => pack(arguments)?,
        Command::Bench(arguments) => bench::run(&arguments, kind)?,
        Command::Eval(arguments) => eval::run(&arguments)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn init(arguments: Init) -> Result<()> {
    if arguments.dataset.needs_manifest() {
        note("note: `init` looks at all files, so --manifest and --split have no effect");
    }
    let builder = arguments.dataset.builder();
    if let Some(path) = &arguments.output {
        builder.check_manifest_output(path, arguments.force)?;
    }
    let draft = match &arguments.like {
        Some(name) => builder.draft_manifest_like(name)?,
        None if arguments.task.is_empty() => builder.draft_manifest()?,
        None => builder.draft_manifest_of(arguments.task)?,
    };
    match &arguments.output {
        Some(path) if arguments.force => output::write(path, format!("{draft}\n").as_bytes())?,
        Some(path) => output::write_new(path, format!("{draft}\n").as_bytes())?,
        None => print_json(&draft)?,
    }
    for text in draft.notes() {
        note(format_args!("note: {text}"));
    }
    if let Some(path) = &arguments.output {
        note(format_args!("wrote {}", path.display()));
    }
    Ok(())
}

fn info(arguments: Info) -> Result<()> {
    let reader = arguments.dataset.builder().build()?;
    if arguments.json {
        print_json(tables::info_json(&reader)?)
    } else {
        print(tables::info(&reader)?)
    }
}

fn check(arguments: Check) -> Result<ExitCode> {
    let findings = arguments.dataset.builder().check()?;
    if arguments.json {
        print_json(findings.to_json())?;
    } else {
        print(&findings)?;
    }
    Ok(match findings.faults() {
        0 => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    })
}

fn stats(arguments: Stats) -> Result<()> {
    let mut builder = arguments.dataset.builder();
    if arguments.no_cache {
        builder = builder.no_cache();
    }
    let reader = builder.build()?;
    if let Some(output) = &arguments.output {
        reader.check_statistics_output(output)?;
    }
    let merged = match (arguments.parts, arguments.ranks.rank) {
        (Some(parts), Some(rank)) => return reader.write_statistics_part(rank, parts),
        (Some(parts), None) => Some(reader.merge_statistics(parts)?),
        (None, _) => None,
    };
    // A saved file is for normalizing, so it must not have seen validation data.
    let is_for_training = arguments.output.is_some() && reader.view().split().is_none();
    let statistics = match merged {
        _ if is_for_training => reader.training_statistics()?,
        Some(merged) => merged,
        None => reader.statistics()?,
    };
    if is_for_training && reader.view().splits().next().is_some() {
        let samples = match statistics.split() {
            Some(split) => format!("the split {split:?}"),
            None => "all samples outside the held-out splits".to_owned(),
        };
        note(format_args!(
            "note: these are the statistics that normalize, of {samples}"
        ));
    }
    if arguments.json {
        print_json(statistics.to_json())?;
    } else {
        print(tables::statistics(&reader, &statistics))?;
    }
    if let Some(output) = arguments.output {
        statistics.save(output)?;
    }
    Ok(())
}

fn export(arguments: Export) -> Result<()> {
    let builder = arguments.dataset.builder();
    let reader = super::options::on_device(builder, &arguments.device.open()?).build()?;
    reader.check_output(&arguments.output)?;
    let ids = if arguments.ids.is_empty() {
        reader.ids().collect()
    } else {
        given_ids(&reader, &arguments.ids)
    };
    let mut batch = reader
        .batch(ids, arguments.seed)
        .map_err(suggest_fewer_samples)?;
    if arguments.warps {
        batch = batch.with_warps()?;
    }
    batch
        .save(&arguments.output)
        .map_err(suggest_fewer_samples)?;

    note(format_args!("wrote {}", arguments.output.display()));
    for (key, tensor) in batch.iter() {
        let dtype = tensor.dtype().as_str();
        note(format_args!("  {key}: {dtype} {:?}", tensor.dims()));
    }
    Ok(())
}

fn suggest_fewer_samples(error: Error) -> Error {
    if error.kind() == ErrorKind::Memory {
        error.with_help("choose fewer samples with --ids, or use `multitask pack` to keep them all")
    } else {
        error
    }
}

fn plot(arguments: Plot) -> Result<()> {
    let reader = arguments.dataset.builder().build()?;
    reader.check_output(&arguments.output)?;
    let ids = if arguments.ids.is_empty() {
        evenly_spaced_ids(&reader, PLOTTED_SAMPLES)
    } else {
        given_ids(&reader, &arguments.ids)
    };
    let explain = |batch: &Batch| match arguments.explain {
        true => print(explanation(batch)?),
        false => Ok(()),
    };
    let sheet = reader.sheet_with(ids, arguments.seed, explain)?;
    sheet.save(&arguments.output)?;
    note(format_args!("wrote {}", arguments.output.display()));
    Ok(())
}

/// The id of a batch's first sample, and below it the lines of its plan.
fn explanation(batch: &Batch) -> Result<String> {
    let mut text = escape_line(&batch.ids()[0]);
    for line in batch.plan(0)?.lines() {
        text += &format!("\n  {}", escape_line(line));
    }
    Ok(text)
}

fn report(arguments: Report) -> Result<()> {
    let builder = arguments.dataset.builder();
    let findings = builder.report(&arguments.output)?;
    note(format_args!(
        "wrote {} (faults: {}, warnings: {})",
        arguments.output.display(),
        findings.faults(),
        findings.warnings()
    ));
    Ok(())
}

fn pack(arguments: Pack) -> Result<()> {
    let reader = arguments.dataset.builder().build()?;
    let mut packer = reader
        .packer(&arguments.output)
        .store_derived(arguments.derived)
        .compress(arguments.compress)
        .force(arguments.force);
    if let Some(size) = arguments.resize {
        packer = packer.resize(size);
    }
    if let Some(rank) = arguments.ranks.rank {
        packer.write_part(rank)?;
        note(format_args!(
            "rank {} is done; after the last, run this with --merge",
            rank.index()
        ));
        return Ok(());
    }
    if arguments.ranks.merge {
        packer.merge()?;
    } else {
        packer.write()?;
    }
    note(format_args!(
        "packed {} into {}",
        counted(reader.len(), "sample"),
        arguments.output.display()
    ));
    Ok(())
}

/// The ids of `--ids`. Spaces around one are dropped, unless a sample's id has them too.
fn given_ids<'a>(reader: &MultiTaskReader, given: &'a [String]) -> Vec<&'a str> {
    let is_known = |id: &str| reader.ids().any(|known| known == id);
    given
        .iter()
        .map(|id| if is_known(id) { id } else { id.trim() })
        .collect()
}

fn evenly_spaced_ids(reader: &MultiTaskReader, most: usize) -> Vec<&str> {
    let ids: Vec<&str> = reader.ids().collect();
    let count = most.min(ids.len());
    (0..count).map(|row| ids[row * ids.len() / count]).collect()
}
