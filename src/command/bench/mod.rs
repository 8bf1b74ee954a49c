//! The subcommand `bench`: how fast a dataset loads, where the time goes, and what would help.

mod jobs;

use std::time::Duration;

use candle_multitask::{Error, ErrorKind, MultiTaskReader, Result, Stage, StageTimes};
use serde_json::{Value, json};

use super::arguments::Bench;
use super::tables::table;
use super::terminal::{print, print_json};
use crate::batch::OutputKind;
use crate::geometry::Size;
pub use jobs::BenchJob;
use jobs::{Speed, WARM_UP_EPOCH, consume, speed};

const MILLISECONDS_PER_SECOND: f64 = 1000.0;

/// A pack is read too, so it gains little unless reading takes at least this share of the time.
const LEAST_SHARE_OF_READING: f64 = 0.5;

/// A resized pack is worth its changed values if it has at most this share of an image's pixels.
const MOST_SHARE_OF_PIXELS: f64 = 0.5;

/// Steps count as having a fixed scale if this many seeds all give the same one.
const TRIED_SEEDS: u64 = 8;

/// A warp is a 3×3 matrix.
const WARP_LEN: usize = 9;

/// What a benchmark has found.
struct BenchResult {
    speed: Speed,
    forgoes_draft: bool,
    /// Statistics have no stages.
    breakdown: Option<Breakdown>,
    advice: Option<PackAdvice>,
}

pub fn run(arguments: &Bench, kind: OutputKind) -> Result<()> {
    let figures = measure(arguments, kind)?;
    let job = arguments.job.map_or("manifest", BenchJob::name);
    let rate = figures.speed.samples_per_second;
    let processor_ms = figures.speed.processor_ms_per_sample;
    if arguments.json {
        return print_json(json!({
            "job": job,
            "samples_per_s": rate,
            "processor_ms_per_sample": processor_ms,
            "draft": figures.forgoes_draft,
            "ms_per_sample": figures.breakdown.as_ref().map(Breakdown::to_json),
            "pack": figures.advice.as_ref().map(PackAdvice::to_json),
        }));
    }
    let mut paragraphs = vec![format!("{job}: {rate:.1} samples/s")];
    // Scripts read a fixed job's output as this one line.
    if arguments.job.is_none() {
        paragraphs.extend(figures.breakdown.as_ref().map(Breakdown::to_text));
        paragraphs.extend(processor_ms.map(|it| format!("Processor time: {it:.3} ms per sample")));
        if figures.forgoes_draft {
            let advice = "A step shrinks JPEGs to half or less. With \"draft\": true they are \
                        shrunk while \
                          they are decoded,\nwhich is faster, but changes values.";
            paragraphs.push(advice.to_owned());
        }
        paragraphs.extend(figures.advice.as_ref().map(PackAdvice::to_text));
    }
    print(paragraphs.join("\n\n"))
}

fn measure(arguments: &Bench, kind: OutputKind) -> Result<BenchResult> {
    let device = arguments.device.open()?;
    let mut builder = arguments.dataset.builder();
    if !arguments.plain_upload {
        builder = super::options::on_device(builder, &device);
    }
    if let Some(job) = arguments.job {
        builder = job.configure(builder);
    }
    let reader = builder.build()?;
    if arguments.job == Some(BenchJob::Stats) {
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
    let speed = speed(reader.len(), arguments.epochs, run_epoch)
        .map_err(|error| explain_mixed_sizes(error, arguments.job))?;

    let breakdown = Breakdown::new(&reader, &times);
    // A fixed job does not run the user's steps, so it says nothing about what they need.
    let advice = match arguments.job {
        Some(_) => None,
        None => PackAdvice::new(&reader, &breakdown, arguments.dataset.is_on_s3())?,
    };
    let forgoes_draft = |seed| reader.batch(0..1, seed).is_ok_and(|it| it.forgoes_draft());
    Ok(BenchResult {
        speed,
        forgoes_draft: arguments.job.is_none() && (0..TRIED_SEEDS).any(forgoes_draft),
        breakdown: Some(breakdown),
        advice,
    })
}

fn measure_statistics(reader: &MultiTaskReader, epochs: u64) -> Result<BenchResult> {
    let speed = speed(reader.len(), epochs, |_| reader.statistics().map(drop))?;
    Ok(BenchResult {
        speed,
        forgoes_draft: false,
        breakdown: None,
        advice: None,
    })
}

/// The library's help for this error names an option that the command does not have.
fn explain_mixed_sizes(error: Error, job: Option<BenchJob>) -> Error {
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

/// The milliseconds that a mean sample takes in each stage.
struct StageCosts {
    probe: f64,
    plan: f64,
    read: f64,
    write: f64,
}

impl StageCosts {
    fn new(cost_of: impl Fn(Stage) -> f64) -> Self {
        Self {
            probe: cost_of(Stage::Probe),
            plan: cost_of(Stage::Plan),
            read: cost_of(Stage::Read),
            write: cost_of(Stage::Write),
        }
    }

    fn total(&self) -> f64 {
        self.probe + self.plan + self.read + self.write
    }
}

struct TaskCosts {
    name: String,
    costs: StageCosts,
}

/// Where the workers' time goes, by task and by stage.
struct Breakdown {
    tasks: Vec<TaskCosts>,
    all_tasks: StageCosts,
}

impl Breakdown {
    /// The means of whole epochs of a reader's samples.
    fn new(reader: &MultiTaskReader, epochs: &[StageTimes]) -> Self {
        let samples = (reader.len() * epochs.len()) as f64;
        let mean = |time_of: &dyn Fn(&StageTimes) -> Duration| {
            let time: Duration = epochs.iter().map(time_of).sum();
            MILLISECONDS_PER_SECOND * time.as_secs_f64() / samples
        };
        let mut tasks = Vec::new();
        for task in reader.representations() {
            let name = task.name().to_owned();
            let costs = StageCosts::new(|stage| mean(&|times| times.of_task(&name, stage)));
            tasks.push(TaskCosts { name, costs });
        }
        let all_tasks = StageCosts::new(|stage| mean(&|times| times.of_stage(stage)));
        Self { tasks, all_tasks }
    }

    /// The share of the time that goes to files. Probing may fetch a whole file, so it counts too.
    fn share_of_reading(&self) -> f64 {
        self.share(self.all_tasks.probe + self.all_tasks.read)
    }

    fn to_json(&self) -> Value {
        let mut tasks = json!({});
        for TaskCosts { name, costs } in &self.tasks {
            tasks[name] = json!({"probe": costs.probe, "read": costs.read, "write": costs.write});
        }
        let all = &self.all_tasks;
        json!({
            "stages": {"probe": all.probe, "plan": all.plan, "read": all.read, "write": all.write},
            "tasks": tasks,
        })
    }

    fn to_text(&self) -> String {
        let mut rows = Vec::new();
        for TaskCosts { name, costs } in &self.tasks {
            // Tasks are planned together.
            rows.push(self.row(name, costs, "-".to_owned()));
        }
        let all = &self.all_tasks;
        rows.push(self.row("(all)", all, milliseconds(all.plan)));
        let mut shares = vec!["(share)".to_owned()];
        shares.extend([all.probe, all.plan, all.read, all.write].map(|cost| self.percent(cost)));
        rows.push(shares);

        let columns = ["probe", "plan", "read", "write", "total", "share"];
        let table = table(&["task"], &columns, rows);
        format!("Milliseconds per sample, on one worker:\n{table}")
    }

    fn row(&self, name: &str, costs: &StageCosts, plan_cell: String) -> Vec<String> {
        vec![
            name.to_owned(),
            milliseconds(costs.probe),
            plan_cell,
            milliseconds(costs.read),
            milliseconds(costs.write),
            milliseconds(costs.total()),
            self.percent(costs.total()),
        ]
    }

    fn share(&self, cost: f64) -> f64 {
        // A coarse clock may not have moved at all.
        cost / self.all_tasks.total().max(f64::MIN_POSITIVE)
    }

    fn percent(&self, cost: f64) -> String {
        format!("{:.0}%", 100.0 * self.share(cost))
    }
}

fn milliseconds(cost: f64) -> String {
    format!("{cost:.2}")
}

/// A pack that would load faster. At least one of the two reasons is there.
struct PackAdvice {
    /// The share of the time that reading takes, if that is much and the dataset is no pack yet.
    share_of_reading: Option<f64>,
    has_costly_rows: bool,
    resize: Option<Size>,
    is_on_s3: bool,
}

impl PackAdvice {
    fn new(
        reader: &MultiTaskReader,
        breakdown: &Breakdown,
        is_on_s3: bool,
    ) -> Result<Option<Self>> {
        let share = breakdown.share_of_reading();
        let has_costly_rows = reader.has_costly_rows();
        let is_slow_to_read =
            has_costly_rows || share >= LEAST_SHARE_OF_READING && !reader.is_pack();
        let resize = shrunk_size(reader)?;
        let advice = Self {
            share_of_reading: is_slow_to_read.then_some(share),
            has_costly_rows,
            resize,
            is_on_s3,
        };
        Ok((is_slow_to_read || resize.is_some()).then_some(advice))
    }

    fn to_json(&self) -> Value {
        json!({
            "compress": self.is_on_s3,
            "resize": self.resize.map(|size| [size.height, size.width]),
        })
    }

    fn to_text(&self) -> String {
        let mut command = "multitask pack ROOT -o DIR".to_owned();
        if self.is_on_s3 {
            command += " --compress";
        }
        let mut lines = Vec::new();
        if self.has_costly_rows {
            lines.push("Its images lie in compressed pages, so one row costs a whole page.".into());
        }
        if let Some(share) = self.share_of_reading {
            let percent = 100.0 * share;
            lines.push(format!(
                "Reading files takes {percent:.0}% of the time, so a pack would help:"
            ));
            lines.push(format!("  {command}"));
        }
        if let Some(Size { height, width }) = self.resize {
            lines.push(format!(
                "The steps shrink images to {height}×{width}. If they begin with that `resize`, \
                 a pack can do it once,\nand rounds the result to the stored dtype:"
            ));
            lines.push(format!("  {command} --resize {height},{width}"));
        }
        if !self.is_on_s3 {
            lines.push("Add --compress if the pack would outgrow memory or lie on S3.".to_owned());
        }
        lines.join("\n")
    }
}

/// The one size that the steps scale all images of the first sample to, if that is much smaller
/// than one of them.
fn shrunk_size(reader: &MultiTaskReader) -> Result<Option<Size>> {
    let images = stored_images(reader)?;
    let mut sizes = Vec::new();
    for seed in 0..TRIED_SEEDS {
        // Advice is optional, and draws that no epoch made may not fit the sample.
        let Ok(batch) = reader.batch(0..1, seed) else {
            return Ok(None);
        };
        for image in &images {
            // A step may have moved pixels in a way that no matrix describes.
            let Ok(warps) = batch.warps(&image.task) else {
                return Ok(None);
            };
            let warps = warps.flatten_all()?.to_vec1::<f64>()?;
            let frames = warps.chunks_exact(WARP_LEN);
            sizes.extend(frames.map(|warp| scaled_by(image.size, warp)));
        }
        sizes.dedup();
        if sizes.len() != 1 {
            return Ok(None);
        }
    }
    let size = sizes[0];
    let area = |size: Size| size.height as f64 * size.width as f64;
    let shrinks = |image: &StoredImage| area(size) <= MOST_SHARE_OF_PIXELS * area(image.size);
    let is_worth_it = !size.is_empty() && images.iter().any(shrinks);
    Ok(is_worth_it.then_some(size))
}

struct StoredImage {
    task: String,
    size: Size,
}

/// The images that a reader delivers, with their sizes in the first sample that has them.
fn stored_images(reader: &MultiTaskReader) -> Result<Vec<StoredImage>> {
    let mut images = Vec::new();
    for task in reader.tasks()? {
        if task.representation().geometry().is_image()
            && let Some(shape) = reader.shape(task.name())?
            && let [height, width, ..] = shape[..]
        {
            images.push(StoredImage {
                task: task.name().to_owned(),
                size: Size { height, width },
            });
        }
    }
    Ok(images)
}

/// The size that a whole image would have at the scale of a warp, however that turns it.
fn scaled_by(size: Size, warp: &[f64]) -> Size {
    let scale_of_x = warp[0].hypot(warp[3]);
    let scale_of_y = warp[1].hypot(warp[4]);
    Size {
        height: (size.height as f64 * scale_of_y).round() as usize,
        width: (size.width as f64 * scale_of_x).round() as usize,
    }
}
