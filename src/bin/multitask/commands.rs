//! Each subcommand as a few calls to the library.

use std::process::ExitCode;

use candle_multitask::{MultiTaskReader, Result};
use serde_json::json;

use crate::arguments::{Command, Share};
use crate::terminal::{note, print, print_json};
use crate::{bench, tables};

const PLOTTED_SAMPLES: usize = 4;

/// The ids given, or else `count` of the reader's, evenly spaced.
fn chosen<'a>(reader: &'a MultiTaskReader, given: &'a [String], count: usize) -> Vec<&'a str> {
    let all: Vec<&str> = reader.ids().collect();
    let count = count.min(all.len());
    let as_typed = |id: &'a String| {
        if all.contains(&id.as_str()) {
            id.as_str()
        } else {
            id.trim()
        }
    };
    if given.is_empty() {
        (0..count).map(|at| all[at * all.len() / count]).collect()
    } else {
        given.iter().map(as_typed).collect()
    }
}

pub fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Init { dataset } => {
            let draft = dataset.builder().draft_manifest()?;
            print(&draft)?;
            draft
                .notes()
                .iter()
                .for_each(|text| note(format_args!("note: {text}")));
        }
        Command::Info {
            dataset,
            json: true,
        } => print_json(&tables::info_json(&dataset.builder().build()?)?)?,
        Command::Info {
            dataset,
            json: false,
        } => print(tables::info(&dataset.builder().build()?)?)?,
        Command::Check { dataset, json } => {
            let findings = dataset.builder().check()?;
            if json {
                print_json(&findings.to_json())
            } else {
                print(&findings)
            }?;
            return Ok(ExitCode::from(u8::from(findings.faults() > 0)));
        }
        Command::Stats {
            dataset,
            json,
            no_cache,
            output,
            share,
            parts,
        } => {
            let reader = if no_cache {
                dataset.builder().no_cache()
            } else {
                dataset.builder()
            }
            .build()?;
            let statistics = match (parts, share.rank) {
                (Some(parts), Some(rank)) => {
                    return reader
                        .write_statistics_part(rank, parts)
                        .map(|()| ExitCode::SUCCESS);
                }
                (Some(parts), None) => reader.merge_statistics(parts)?,
                (None, _) => reader.statistics()?,
            };
            if json {
                print_json(&statistics.to_json())
            } else {
                print(tables::statistics(&reader, &statistics))
            }?;
            output.map_or(Ok(()), |path| statistics.save(path))?;
        }
        Command::Export {
            dataset,
            output,
            ids,
            seed,
            device,
        } => {
            let reader = dataset.builder().device(&device.open()?).build()?;
            let batch = reader.batch(chosen(&reader, &ids, reader.len()), seed)?;
            batch.save(&output)?;
            note(format_args!("wrote {}", output.display()));
            batch.iter().for_each(|(key, tensor)| {
                note(format_args!(
                    "  {key}: {} {:?}",
                    tensor.dtype().as_str(),
                    tensor.dims()
                ))
            });
        }
        Command::Plot {
            dataset,
            output,
            ids,
            seed,
        } => {
            let reader = dataset.builder().build()?;
            reader
                .sheet(chosen(&reader, &ids, PLOTTED_SAMPLES), seed)?
                .save(&output)?;
            note(format_args!("wrote {}", output.display()));
        }
        Command::Report { dataset, output } => {
            let findings = dataset.builder().report(&output)?;
            note(format_args!(
                "wrote {} (faults: {}, warnings: {})",
                output.display(),
                findings.faults(),
                findings.warnings()
            ));
        }
        Command::Pack {
            dataset,
            output,
            derived,
            share: Share { rank, merge },
        } => {
            let reader = dataset.builder().build()?;
            let packer = reader.packer(&output).store_derived(derived);
            match rank {
                Some(rank) => packer.write_part(rank).map(|()| {
                    note(format_args!(
                        "rank {} is done; after the last, run this with --merge",
                        rank.index()
                    ))
                }),
                None => if merge {
                    packer.merge()
                } else {
                    packer.write()
                }
                .map(|()| {
                    note(format_args!(
                        "packed {} samples into {}",
                        reader.len(),
                        output.display()
                    ))
                }),
            }?;
        }
        Command::Bench {
            dataset,
            job,
            epochs,
            json,
            device,
            plain_upload,
        } => {
            let (builder, device) = (dataset.builder(), device.open()?);
            let (builder, upload) = if plain_upload {
                (builder, Some(&device))
            } else {
                (builder.device(&device), None)
            };
            let (rate, job) = (
                bench::samples_per_second(builder, job, epochs, upload)?,
                format!("{job:?}").to_lowercase(),
            );
            if json {
                print_json(&json!({"job": job, "samples_per_s": rate}))
            } else {
                print(format_args!("{job}: {rate:.1} samples/s"))
            }?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
