//! Trains a small model to predict every image task from `rgb`, and exits with 1 unless each head beats the best
//! constant guess on held-out samples. Flow is no target, since it takes two frames.
//!
//! `cargo run --release --example train [-- ROOT] [--steps N] [--out DIR] [--resume] [--device cuda]`

mod model;
mod targets;

use std::collections::HashMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, process::ExitCode};

use candle_core::{DType, Device, Tensor};
use candle_multitask::transform::{
    ColorJitter, Permute, RandomCrop, RandomFlip, RandomResize, Resize, Step,
};
use candle_multitask::{
    BatchAllocator, LoaderState, MultiTaskReader, Normalization, PlotOptions, Representation,
    Sheet, Split, Task,
};
use candle_nn::{AdamW, Optimizer, VarBuilder, VarMap};
use clap::Parser;
use model::Model;

#[global_allocator]
static ALLOCATOR: BatchAllocator = BatchAllocator::new();

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SIZE: [usize; 2] = [12 * model::STRIDE, 16 * model::STRIDE];
const CROP: [usize; 2] = [10 * model::STRIDE, 12 * model::STRIDE];
const LEARNING_RATE: f64 = 8e-3;
const SAVE_EVERY: usize = 100;
const DRAWN_SAMPLES: usize = 5;

#[derive(Parser)]
struct Arguments {
    /// A dataset with a manifest and a task called rgb
    #[arg(default_value = "data/scene")]
    root: PathBuf,
    /// How many steps this run takes
    #[arg(long, default_value_t = 800)]
    steps: usize,
    /// The folder for the checkpoint and the sheet of predictions
    #[arg(long, default_value = "target/train")]
    out: PathBuf,
    /// Go on from the checkpoint there
    #[arg(long)]
    resume: bool,
    #[arg(long, default_value = "cpu", value_parser = ["cpu", "cuda"])]
    device: String,
}

/// The samples to train on and those held out, with `rgb` as their first task and the targets after it.
fn open(root: &Path, device: &Device) -> Result<(MultiTaskReader, MultiTaskReader)> {
    let builder = MultiTaskReader::builder(root)
        .manifest()
        .normalization(Normalization::Standardization)
        .device(device);
    let whole = builder.clone().build()?;
    let has_split = |name: &&str| whole.splits().any(|(split, _)| split == *name);
    let (reader, held_out) = match ["val", "validation", "test"]
        .into_iter()
        .find(has_split)
        .filter(|_| has_split(&"train"))
    {
        Some(held_out) => (whole.clone(), held_out),
        None => {
            let every_fifth = |held_out: bool| {
                Split::ids(
                    whole
                        .ids()
                        .enumerate()
                        .filter(|(at, _)| (at % 5 == 4) == held_out)
                        .map(|(_, id)| id),
                )
            };
            (
                builder
                    .define_split("train", every_fifth(false))
                    .define_split("val", every_fifth(true))
                    .build()?,
                "val",
            )
        }
    };
    let is_target = |task: &&dyn Representation| {
        task.geometry().is_image() && !task.geometry().is_color() && task.kind() != "Flow"
    };
    let targets = reader
        .representations()
        .filter(is_target)
        .map(|task| task.name())
        .filter(|name| *name != "rgb");
    let reader = reader.with_tasks(["rgb"].into_iter().chain(targets))?;

    let (mut train, mut held_out) = (reader.split("train")?, reader.split(held_out)?);
    train.set_transforms([
        Resize::new(SIZE).into(),
        RandomResize::new([0.9, 1.2]).into(),
        RandomCrop::new(CROP).into(),
        RandomFlip::horizontal().into(),
        ColorJitter::new().brightness(0.2).saturation(0.1).into(),
        Permute::new().into(),
    ])?;
    held_out.set_transforms([Step::from(Resize::new(SIZE)), Permute::new().into()])?;
    Ok((train, held_out))
}

/// Writes the weights with the loader's state beside them, in one file that is replaced in one step.
fn save(weights: &VarMap, state: &LoaderState, path: &Path) -> Result<()> {
    let tensors: Vec<_> = weights
        .data()
        .lock()
        .map_err(|_| "poisoned")?
        .iter()
        .map(|(name, var)| (name.clone(), var.as_tensor().clone()))
        .collect();
    let unfinished = path.with_extension("unfinished");
    safetensors::serialize_to_file(
        tensors,
        Some(HashMap::from([("loader".to_owned(), state.to_string())])),
        &unfinished,
    )?;
    Ok(fs::rename(unfinished, path)?)
}

fn load(weights: &mut VarMap, path: &Path) -> Result<LoaderState> {
    let bytes = fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let notes = safetensors::SafeTensors::read_metadata(&bytes)?
        .1
        .metadata()
        .clone()
        .unwrap_or_default();
    weights.load(path)?;
    Ok(notes
        .get("loader")
        .ok_or("the checkpoint has no loader state")?
        .parse()?)
}

fn train(
    model: &Model,
    weights: &mut VarMap,
    reader: &MultiTaskReader,
    arguments: &Arguments,
) -> Result<()> {
    let (targets, checkpoint): (Vec<&Task>, _) = (
        reader.tasks()?.skip(1).collect(),
        arguments.out.join("checkpoint.safetensors"),
    );
    let loader = reader
        .loader()
        .batch_size(4)
        .shuffle(42)
        .threads(1)
        .build()?;
    let mut epoch = if arguments.resume {
        loader.resume(&load(weights, &checkpoint)?)?
    } else {
        loader.epoch(0)
    };
    println!(
        "starting in epoch {}, at position {}",
        epoch.state().epoch(),
        epoch.state().position()
    );

    let (mut optimizer, start, mut waited) = (
        AdamW::new_lr(weights.all_vars(), LEARNING_RATE)?,
        Instant::now(),
        Duration::ZERO,
    );
    for step in 1..=arguments.steps {
        if epoch.len() == 0 {
            waited += epoch.waited();
            epoch = loader.epoch(epoch.state().epoch() + 1);
        }
        let batch = epoch.next().ok_or("the epoch is empty")??;
        let predictions = model.forward(&batch["rgb"].to_dtype(DType::F32)?)?;
        let losses = targets
            .iter()
            .zip(&predictions)
            .map(|(task, prediction)| targets::loss(task, prediction, &batch));
        let losses = Tensor::stack(&losses.collect::<candle_core::Result<Vec<_>>>()?, 0)?;
        // A short warm-up, which also rebuilds the optimizer's averages after a resume, then a linear decay.
        optimizer.set_learning_rate(
            LEARNING_RATE * (step as f64 / 20.0).min(1.02 - step as f64 / arguments.steps as f64),
        );
        optimizer.backward_step(&losses.sum_all()?)?;
        if step % SAVE_EVERY == 0 || step == arguments.steps {
            println!(
                "step {step:4}, {:3} s, losses {:.3?}",
                start.elapsed().as_secs(),
                losses.to_vec1::<f32>()?
            );
            save(weights, &epoch.state(), &checkpoint)?;
        }
    }
    println!(
        "waited {:.1?} for the loader; saved {}",
        waited + epoch.waited(),
        checkpoint.display()
    );
    Ok(())
}

/// Prints each head's error and draws its predictions. True if all beat their constants.
fn evaluate(model: &Model, reader: &MultiTaskReader, path: &Path) -> Result<bool> {
    let targets: Vec<&Task> = reader.tasks()?.skip(1).collect();
    let columns = targets.iter().flat_map(|task| {
        [
            task.name().to_owned(),
            format!("{}, predicted", task.name()),
        ]
    });
    let mut sheet = Sheet::new(
        "Held-out samples",
        ["rgb".to_owned()].into_iter().chain(columns),
    );
    let mut pixels: Vec<_> = targets.iter().map(|_| targets::Pixels::default()).collect();
    for (number, batch) in reader.loader().build()?.epoch(0).enumerate() {
        let batch = batch?;
        let (sample, predictions) = (
            batch.sample(0)?,
            model.forward(&batch["rgb"].to_dtype(DType::F32)?)?,
        );
        let mut pictures = vec![reader.task("rgb")?.plot_fn(&sample["rgb"])?];
        for ((task, prediction), pixels) in targets.iter().zip(&predictions).zip(&mut pixels) {
            pixels.add(task, prediction, &batch)?;
            let (truth, masked) = (
                &sample[task.name()],
                PlotOptions::new().mask(sample.mask(task.name())),
            );
            let shared = masked.clone().range(task.plot_range(truth, &masked)?);
            pictures.extend([
                task.plot_with(truth, &shared)?,
                task.plot_with(&prediction.get(0)?, &shared)?,
            ]);
        }
        if number < DRAWN_SAMPLES {
            sheet.add_row(sample.id(), pictures.into_iter().map(Some))?;
        }
    }
    sheet.save(path)?;
    println!(
        "drew {}\n\n{:12} {:22} {:>8} {:>14}",
        path.display(),
        "task",
        "error",
        "model",
        "best constant"
    );
    let mut all_beat = true;
    for (task, pixels) in targets.iter().zip(&pixels) {
        let (name, ours, constant) = pixels.errors(task);
        println!(
            "{:12} {name:22} {ours:8.3} {constant:14.3}{}",
            task.name(),
            if ours < constant { "" } else { "  NOT BEATEN" }
        );
        all_beat &= ours < constant;
    }
    Ok(all_beat)
}

fn run(arguments: &Arguments) -> Result<bool> {
    let no_gpu = |error| {
        format!(
            "no GPU to use: {error}\n  help: build with `--features cuda` on a machine that has one"
        )
    };
    let device = if arguments.device == "cuda" {
        Device::new_cuda(0).map_err(no_gpu)?
    } else {
        Device::Cpu
    };
    let (training, held_out) = open(&arguments.root, &device)?;
    if training.representations().count() == 1 {
        return Err(
            "there is nothing to predict: the dataset needs an image task besides colours and flow"
                .into(),
        );
    }
    let mut weights = VarMap::new();
    let heads = training
        .representations()
        .skip(1)
        .map(|task| (task.name(), task.channels()));
    let model = Model::new(
        heads,
        VarBuilder::from_varmap(&weights, DType::F32, &device),
    )?;
    fs::create_dir_all(&arguments.out)?;
    train(&model, &mut weights, &training, arguments)?;
    evaluate(&model, &held_out, &arguments.out.join("predictions.png"))
}

fn main() -> ExitCode {
    let passed = run(&Arguments::parse()).inspect_err(|error| eprintln!("error: {error}"));
    if matches!(passed, Ok(true)) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
