//! Trains a small model to predict every image task from `rgb`, and flow from pairs of frames. It
//! scores and saves its predictions for held-out samples, and exits with 1 unless each head beats
//! the best constant guess.
//!
//! ```text
//! cargo run --release --example train -- [ROOT] [--steps N] [--out DIR] [--resume] [--device cuda]
//! ```
//!
//! It writes `checkpoint.safetensors`, `predictions/`, `metrics.json` and `predictions.png`, and
//! prints the `multitask eval` command that gives the same figures. A resumed run has the weights
//! and the loader's state, but a new optimizer, since candle cannot save one.

mod checkpoint;
mod constant;
mod data;
mod input;
mod model;
mod motion;
mod sheet;
mod targets;
mod validation;

use std::error::Error;
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use candle_core::{DType, Device, Tensor};
use candle_multitask::{Batch, BatchAllocator, MultiTaskReader, Rank, Task};
use candle_nn::{AdamW, Optimizer, VarBuilder, VarMap};
use clap::Parser;
use input::Input;
use model::Model;

#[global_allocator]
static ALLOCATOR: BatchAllocator = BatchAllocator::new();

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const LEARNING_RATE: f64 = 8e-3;
const WARM_UP_STEPS: f64 = 20.0;
/// The share of the learning rate that is left at the last step.
const LAST_SHARE: f64 = 0.02;
const SAVE_EVERY: usize = 100;

#[derive(Parser)]
struct Arguments {
    /// A dataset with a manifest and a task called rgb
    #[arg(default_value = "data/scene")]
    root: PathBuf,
    /// How many steps this run takes
    #[arg(long, default_value_t = 800)]
    steps: usize,
    /// The folder for the checkpoint, the predictions, their figures and a sheet of them
    #[arg(long, default_value = "target/train")]
    out: PathBuf,
    /// Go on from the checkpoint there
    #[arg(long)]
    resume: bool,
    /// Leave out flow, for a dataset whose ids are not the frames of videos
    #[arg(long)]
    no_flow: bool,
    #[arg(long, default_value = "cpu", value_parser = ["cpu", "cuda"])]
    device: String,
}

/// A short warm-up, which also rebuilds the optimizer's averages after a resume, and then a linear
/// decay to nearly nothing.
fn learning_rate(step: usize, steps: usize) -> f64 {
    let warm_up = step as f64 / WARM_UP_STEPS;
    let decay = 1.0 + LAST_SHARE - step as f64 / steps as f64;
    LEARNING_RATE * warm_up.min(decay)
}

/// A vector with the loss of each target.
fn losses(model: &Model, targets: &[&Task], batch: &Batch) -> Result<Tensor> {
    let predictions = model.forward(&Input::of(batch)?)?;
    let mut losses = Vec::new();
    for (task, prediction) in targets.iter().zip(&predictions) {
        losses.push(targets::loss(task, prediction, batch)?);
    }
    Ok(Tensor::stack(&losses, 0)?)
}

fn train(
    model: &Model,
    weights: &mut VarMap,
    reader: &MultiTaskReader,
    arguments: &Arguments,
) -> Result<()> {
    let targets = data::targets(reader)?;
    let checkpoint_path = arguments.out.join("checkpoint.safetensors");
    let loader = reader
        .loader()
        .batch_size(4)
        .shuffle(42)
        .threads(1)
        .build()?;
    let mut epoch = if arguments.resume {
        loader.resume(&checkpoint::load(weights, &checkpoint_path)?)?
    } else {
        loader.epoch(0)
    };
    println!(
        "starting in epoch {}, at position {}",
        epoch.state().epoch(),
        epoch.state().position()
    );

    let mut optimizer = AdamW::new_lr(weights.all_vars(), LEARNING_RATE)?;
    let start = Instant::now();
    let mut waited = Duration::ZERO;
    for step in 1..=arguments.steps {
        if epoch.len() == 0 {
            waited += epoch.waited();
            epoch = loader.epoch(epoch.state().epoch() + 1);
        }
        let batch = epoch.next().ok_or("the epoch is empty")??;
        let losses = losses(model, &targets, &batch)?;
        optimizer.set_learning_rate(learning_rate(step, arguments.steps));
        optimizer.backward_step(&losses.sum_all()?)?;

        if step % SAVE_EVERY == 0 || step == arguments.steps {
            let seconds = start.elapsed().as_secs();
            let losses = losses.to_vec1::<f32>()?;
            println!("step {step:4}, {seconds:3} s, losses {losses:.3?}");
            checkpoint::save(weights, &epoch.state(), &checkpoint_path)?;
        }
    }
    waited += epoch.waited();
    let saved = checkpoint_path.display();
    println!("waited {waited:.1?} for the loader; saved {saved}");
    Ok(())
}

fn open_device(name: &str) -> Result<Device> {
    if name != "cuda" {
        return Ok(Device::Cpu);
    }
    // Under a launcher such as torchrun or srun, each process takes a GPU of its own.
    Ok(Rank::from_env().unwrap_or_default().cuda_device()?)
}

/// Returns whether every head has beaten its constant.
fn run(arguments: &Arguments) -> Result<bool> {
    let device = open_device(&arguments.device)?;
    let data::Readers { training, held_out } =
        data::open(&arguments.root, !arguments.no_flow, &device)?;
    let targets = data::targets(&training)?;
    if targets.is_empty() {
        let cause = "the dataset needs an image task besides colours";
        return Err(format!("there is nothing to predict: {cause}").into());
    }

    let mut weights = VarMap::new();
    let variables = VarBuilder::from_varmap(&weights, DType::F32, &device);
    let model = Model::new(&targets, variables)?;

    fs::create_dir_all(&arguments.out)?;
    train(&model, &mut weights, &training, arguments)?;
    sheet::draw(&model, &held_out, &arguments.out.join("predictions.png"))?;
    validation::validate(&model, &held_out, &arguments.root, &arguments.out)
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
