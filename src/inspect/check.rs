//! Reading everything once, and noting all that is wrong with it.

use std::collections::HashMap;
use std::sync::Arc;

use super::findings::{Findings, Notebook};
use crate::dataset::statistics::Summary;
use crate::dataset::{Loading, Missing, POLICY_HELP};
use crate::error::Result;
use crate::reader::{MultiTaskReader, ReaderBuilder};
use crate::runtime::digest;
use crate::runtime::threads::guarded;
use crate::task::Task;
use crate::task::values::{Input, Values};
use crate::transform::{Canvas, Pipeline};
use crate::wording;

/// Normals stored in 8 bits are off by up to 1%.
const UNIT_TOLERANCE: f32 = 0.05;

impl ReaderBuilder {
    /// Reads every file once and lists every fault and warning. Only a bad description is an error.
    ///
    /// ```
    /// let findings = candle_multitask::MultiTaskReader::builder("data/scene").manifest().check()?;
    /// assert_eq!(findings.faults(), 0, "{findings}");
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn check(self) -> Result<Findings> {
        Survey::open(self)?
            .run(|_, _, _| Ok(()), |_, _, _, ()| {})
            .map(|(findings, _)| findings)
    }
}

pub(super) struct Survey {
    pub reader: MultiTaskReader,
    /// The split's, or else all, with those that `drop` hides.
    pub samples: Arc<[u32]>,
    faults: Notebook,
    /// The splits that are checked, each with its samples and transforms.
    splits: Vec<(String, Arc<[u32]>, Pipeline)>,
}

/// What one sample has shown.
struct Seen<T> {
    notes: Notebook,
    tasks: Vec<(usize, Summary, T)>,
    /// A hash of its reference image.
    image: Option<u64>,
}

impl Survey {
    pub fn open(builder: ReaderBuilder) -> Result<Self> {
        let (mut errors, mut faults) = (Vec::new(), Notebook::default());
        let reader = builder.open(Some(&mut errors))?;
        errors.iter().for_each(|error| faults.error(error));
        let mut splits = Vec::new();
        for (name, len) in reader
            .splits()
            .filter(|(name, _)| reader.split.as_deref().is_none_or(|chosen| chosen == *name))
        {
            if len == 0 {
                faults.fault(
                    "empty splits",
                    "correct the split's \"ids\" or \"prefix\"",
                    format!("split {name:?}"),
                );
            }
            let view = reader.selecting(Some(name.to_owned()))?;
            splits.push((name.to_owned(), view.samples, view.pipeline));
        }
        let everything = reader.split.is_none();
        let samples = if everything {
            (0..reader.dataset().index.ids.len() as u32).collect()
        } else {
            reader.samples.clone()
        };
        for (task, ids) in reader
            .dataset()
            .gaps(&samples)
            .filter(|_| !reader.missing().fills())
        {
            for item in ids
                .into_iter()
                .map(|id| format!("sample {id:?}: task {task:?}"))
            {
                if reader.missing() == Missing::Drop && !reader.is_empty() {
                    faults.warn(
                        "samples that are dropped for a missing file",
                        "add the files, or choose a fill policy",
                        item,
                    );
                } else {
                    faults.fault("missing files", POLICY_HELP, item);
                }
            }
        }
        // With statistics given, this reads nothing and only sees whether they fit.
        if let Some(Err(error)) = reader
            .opened
            .description
            .statistics
            .as_ref()
            .map(|_| reader.recipe(false))
        {
            faults.error(&error);
        }
        Ok(Self {
            reader,
            samples,
            faults,
            splits,
        })
    }

    /// Gives the findings and each task's total. `look` sees each task's values, and `keep` gets what it returns, in order.
    pub fn run<T: Send>(
        &mut self,
        look: impl Fn(u32, &Task, &Values) -> Result<T> + Sync,
        mut keep: impl FnMut(u32, usize, &Summary, T),
    ) -> Result<(Findings, Vec<Summary>)> {
        let mut notes = std::mem::take(&mut self.faults);
        let (dataset, mut images) = (self.reader.dataset(), HashMap::new());
        let mut totals: Vec<_> = (0..dataset.graph.tasks.len())
            .map(|task| dataset.empty_summary(task))
            .collect();
        self.reader.settings.workers.run(
            "checking",
            self.samples.len(),
            |at| self.read(self.samples[at], &look),
            |at, seen| {
                let sample = self.samples[at];
                notes.absorb(seen.notes);
                for (task, summary, looked) in seen.tasks {
                    totals[task].merge(&summary);
                    keep(sample, task, &summary, looked);
                }
                for ((split, ..), image) in self
                    .splits_of(sample)
                    .flat_map(|split| Some(split).zip(seen.image))
                {
                    let (first_split, first) = *images.entry(image).or_insert((split, sample));
                    if first_split != split {
                        let item = format!(
                            "{:?} in {first_split:?} and {:?} in {split:?}",
                            dataset.id(first),
                            dataset.id(sample)
                        );
                        notes.warn(
                            "identical images in two splits",
                            "keep each in one split, or evaluation sees what training saw",
                            item,
                        );
                    }
                }
                Ok(())
            },
        )?;
        dataset
            .graph
            .tasks
            .iter()
            .zip(&totals)
            .for_each(|(task, total)| note_totals(task, total, &mut notes));
        Ok((notes.close(self.samples.len()), totals))
    }

    fn splits_of(&self, sample: u32) -> impl Iterator<Item = &(String, Arc<[u32]>, Pipeline)> {
        self.splits
            .iter()
            .filter(move |split| split.1.binary_search(&sample).is_ok())
    }

    fn read<T>(
        &self,
        sample: u32,
        look: impl Fn(u32, &Task, &Values) -> Result<T>,
    ) -> Result<Seen<T>> {
        let (dataset, mut seen) = (
            self.reader.dataset(),
            Seen {
                notes: Notebook::default(),
                tasks: Vec::new(),
                image: None,
            },
        );
        let (id, mut loading, mut sizes) = (
            dataset.id(sample),
            Loading::new(dataset, sample),
            Vec::new(),
        );
        for (place, task) in dataset
            .graph
            .tasks
            .iter()
            .enumerate()
            .filter(|&(place, _)| dataset.has(place, sample))
        {
            let Ok(values) = guarded(|| loading.values(place))
                .map_err(loading.blame(place))
                .map_err(|error| seen.notes.error(&error))
            else {
                continue;
            };
            let (summary, item) = (
                Summary::of(task.representation(), &values)?,
                format!("sample {id:?}: task {:?}", task.name()),
            );
            if summary.valid_share() == 0.0 {
                seen.notes.warn(
                    "samples with no valid value",
                    "check \"invalid\", \"valid_range\" and \"ignore\", or remove them",
                    item.clone(),
                );
            }
            if task.representation().geometry().unit && !are_unit_length(&values)? {
                seen.notes.warn(
                    "normals that are not unit length",
                    "check \"scale\" and \"offset\": stored as 0–1, they need 2 and -1",
                    item,
                );
            }
            if dataset.reference(sample) == Some(place) {
                seen.image = Some(digest::of_bytes(values.stored().bytes()));
            }
            sizes.extend(task.is_image().then_some(task).zip(values.size().ok()));
            seen.tasks
                .push((place, summary, look(sample, task, &values)?));
        }
        let pipelines: Vec<_> = self.splits_of(sample).map(|split| &split.2).collect();
        for pipeline in if pipelines.is_empty() {
            vec![&self.reader.pipeline]
        } else {
            pipelines
        } {
            note_sizes(id, &sizes, pipeline, &mut seen.notes);
        }
        Ok(seen)
    }
}

/// Whether all but 1% of the directions are.
fn are_unit_length(values: &Values) -> Result<bool> {
    let numbers = values.to_f32()?;
    let lengths = numbers
        .chunks_exact(values.channels())
        .map(|pixel| pixel.iter().map(|x| x * x).sum::<f32>().sqrt())
        .filter(|length| length.is_finite());
    let (all, off) = lengths.fold((0usize, 0usize), |(all, off), length| {
        (
            all + 1,
            off + usize::from((length - 1.0).abs() > UNIT_TOLERANCE),
        )
    });
    Ok(off * 100 <= all)
}

/// Follows the images' sizes through the pipeline, which takes no pixels.
fn note_sizes(id: &str, images: &[(&Task, [usize; 2])], pipeline: &Pipeline, notes: &mut Notebook) {
    let mut run = pipeline.start(0, 0, id, 0, 0);
    let follow = |&(task, size): &(&Task, _)| {
        let mut canvas = Canvas::new(task, Input::Blank, size);
        run.plan(&mut canvas, task.name())
            .map(|()| canvas.size())
            .map_err(|error| error.in_task(task.name()).in_sample(id))
    };
    let after: Result<Vec<_>> = images.iter().map(follow).collect();
    let agree_after = after
        .as_ref()
        .is_ok_and(|sizes| sizes.iter().all(|size| *size == sizes[0]));
    if !agree_after && images.iter().any(|image| image.1 != images[0].1) {
        let sizes: Vec<_> = images
            .iter()
            .map(|(task, [height, width])| format!("{} is {height}×{width}", task.name()))
            .collect();
        let help =
            "export them at one size, or start the transforms with a `resize` to [height, width]";
        notes.fault(
            "sizes that disagree within a sample",
            help,
            format!("sample {id:?}: {}", sizes.join(", ")),
        );
    } else if let Err(error) = after {
        notes.fault(
            "samples that do not fit the transforms",
            error.help().unwrap_or("correct the step"),
            error.headline(),
        );
    }
}

fn note_totals(task: &Task, total: &Summary, notes: &mut Notebook) {
    for (channel, moments) in
        total.moments.iter().enumerate().filter(|(_, moments)| {
            task.is_image() && moments.count > 1 && moments.min == moments.max
        })
    {
        let item = format!(
            "task {:?}: channel {channel} is always {}",
            task.name(),
            moments.min
        );
        notes.warn(
            "constant channels",
            "check the export: they teach nothing, and normalize to 0",
            item,
        );
    }
    let names = task.classes().map_or(&[][..], |classes| classes.names());
    let absent: Vec<_> = names
        .iter()
        .zip(&total.counts)
        .filter(|class| *class.1 == 0)
        .map(|class| class.0)
        .collect();
    if !absent.is_empty() && total.counts.iter().any(|&count| count > 0) {
        let item = format!("task {:?}: {}", task.name(), wording::list(absent));
        notes.warn(
            "classes that never occur",
            "check \"classes\", \"offset\" and \"map\", or expect them not to be learnt",
            item,
        );
    }
}
