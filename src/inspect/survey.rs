//! Reading everything once, for `check` and `report`, and noting all that is wrong with it.

use std::collections::HashMap;

use super::checks::conventions;
use super::checks::steps::{check_pairing, check_sizes};
use super::checks::storage::{SeenFile, StorageCheck};
use super::checks::values::{check_derived, check_total, check_values};
use super::findings::{Findings, FindingsBuilder};
use crate::dataset::statistics::Summary;
use crate::dataset::{Missing, POLICY_HELP, SampleId, SampleReader, TaskId, gaps};
use crate::error::{Error, ErrorKind, Result};
use crate::reader::{ReaderBuilder, View, is_for_training, is_only_for_training};
use crate::runtime::digest;
use crate::runtime::threads::guarded;
use crate::task::Task;
use crate::task::values::Values;

const AMBIGUOUS_FILES: &str = "files that would be misread";
const REFUSED_SETTINGS: &str = "settings that loading refuses";

impl ReaderBuilder {
    /// Reads every file and lists every fault and warning. Only a bad description is an error.
    ///
    /// It also tests poses, normals and flow against the other tasks on a few samples. If another
    /// convention fits clearly better, the warning's help names the keys to set.
    ///
    /// ```
    /// use candle_multitask::MultiTaskReader;
    ///
    /// let findings = MultiTaskReader::builder("data/scene").manifest().check()?;
    /// assert_eq!(findings.faults(), 0, "{findings}");
    /// # Ok::<(), candle_multitask::Error>(())
    /// ```
    pub fn check(self) -> Result<Findings> {
        Survey::open(self)?.run(|_, _, _| Ok(()), |_, _, _, ()| {})
    }
}

pub(super) struct Survey {
    view: View,
    /// Those of the chosen split, or else all, with those that `drop` hides.
    samples: Vec<SampleId>,
    /// The splits that are checked.
    splits: Vec<View>,
    listing_faults: Vec<Error>,
    /// What was found before any sample was read.
    findings: FindingsBuilder,
}

/// What one sample has shown.
struct SeenSample<T> {
    findings: FindingsBuilder,
    tasks: Vec<SeenTask<T>>,
    files: Vec<SeenFile>,
    /// A hash of its main image.
    image: Option<u64>,
}

struct SeenTask<T> {
    task: TaskId,
    summary: Summary,
    /// What the caller has made of its values.
    extract: T,
}

/// For each image's hash, the split and the sample in which it was first seen.
type FirstSeen<'a> = HashMap<u64, (&'a str, SampleId)>;

impl Survey {
    pub fn open(builder: ReaderBuilder) -> Result<Self> {
        let mut errors = Vec::new();
        let view = builder.open_with_faults(&mut errors)?;
        let mut findings = FindingsBuilder::default();
        for error in &errors {
            findings.error(error);
        }
        for link in &view.dataset().broken_links {
            let help = "if one led to a folder of samples, restore its target; otherwise leave it";
            findings.warn("broken links", help, link.headline());
        }

        for (task, definition) in view.dataset().graph.tasks.entries() {
            let source = view.dataset().task_source(task);
            for warning in source.into_iter().flat_map(|source| source.warnings()) {
                let item = format!("task {:?}: {}", definition.name(), warning.item);
                findings.warn(warning.title, warning.help, item);
            }
        }
        let mut splits = Vec::new();
        for (name, _) in view.splits() {
            if view.split().is_some_and(|chosen| chosen != name) {
                continue;
            }
            let split = view.with_split(Some(name))?;
            note_emptiness(&split, &mut findings);
            splits.push(split);
        }
        if splits.is_empty() {
            note_emptiness(&view, &mut findings);
        }

        let samples = match view.split() {
            Some(_) => view.frames().to_vec(),
            None => view.dataset().samples().collect(),
        };
        note_gaps(&view, &samples, &mut findings);
        // A split with frames of its own may ask for other files.
        for split in &splits {
            note_gaps(split, split.frames(), &mut findings);
        }
        Ok(Self {
            view,
            samples,
            splits,
            listing_faults: errors,
            findings,
        })
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    /// The splits that are checked.
    pub fn splits(&self) -> &[View] {
        &self.splits
    }

    /// Reads every file. `extract` sees each task's values on some thread. `keep` then gets the
    /// results in order, also those of samples that a reader would not deliver.
    pub fn run<T: Send>(
        mut self,
        extract: impl Fn(SampleId, &Task, &Values) -> Result<T> + Sync,
        mut keep: impl FnMut(SampleId, TaskId, &Summary, T),
    ) -> Result<Findings> {
        let mut findings = std::mem::take(&mut self.findings);
        let tasks = &self.view.dataset().graph.tasks;
        let mut totals = tasks.map(Summary::empty);
        let mut sound = Vec::new();
        let mut first_seen = FirstSeen::new();
        let mut example_sizes = tasks.map(|_| None);
        let mut storage = StorageCheck::new(self.view.dataset());

        let read = |index: usize| self.read(self.samples[index], &extract);
        let collect = |index: usize, seen: SeenSample<T>| {
            let sample = self.samples[index];
            if !seen.findings.has_faults() && self.view.dataset().has_delivered_tasks(sample) {
                sound.push(sample);
            }
            findings.extend(seen.findings);
            storage.add(&seen.files);
            if let Some(image) = seen.image {
                self.note_duplicates(sample, image, &mut first_seen, &mut findings);
            }
            let is_delivered = self.view.contains(sample);
            for one in seen.tasks {
                if is_delivered {
                    example_sizes[one.task].get_or_insert(one.summary.size);
                    totals[one.task].merge(&one.summary);
                }
                keep(sample, one.task, &one.summary, one.extract);
            }
            Ok(())
        };
        let count = self.samples.len();
        self.view.workers().run("checking", count, read, collect)?;

        storage.finish(&self.listing_faults, &mut findings)?;
        for (id, task) in tasks.entries() {
            check_total(task, &totals[id], &mut findings);
        }
        for split in self.splits_and_whole() {
            note_refusal(split, &sound, &mut findings);
            check_pairing(split, &example_sizes, &mut findings);
        }
        conventions::check(&self.view, &self.samples, &mut findings)?;
        Ok(findings.build(count))
    }

    /// The splits that are checked, and the whole dataset unless one of them was chosen.
    fn splits_and_whole(&self) -> impl Iterator<Item = &View> {
        let whole = self.view.split().is_none().then_some(&self.view);
        self.splits.iter().chain(whole)
    }

    fn splits_of(&self, sample: SampleId) -> impl Iterator<Item = &View> {
        let splits = self.splits.iter();
        splits.filter(move |split| split.contains(sample))
    }

    fn read<T>(
        &self,
        sample: SampleId,
        extract: impl Fn(SampleId, &Task, &Values) -> Result<T>,
    ) -> Result<SeenSample<T>> {
        let dataset = self.view.dataset();
        let id = dataset.id(sample);
        let reader = SampleReader::new(dataset, sample);
        let mut seen = SeenSample {
            findings: FindingsBuilder::default(),
            tasks: Vec::new(),
            files: Vec::new(),
            image: None,
        };
        for task in dataset.graph.tasks.ids() {
            let file = guarded(|| Ok(SeenFile::of(&reader, task)));
            seen.files.extend(file.unwrap_or(None));
        }
        for (task, definition) in dataset.graph.tasks.entries() {
            if !dataset.has(task, sample) {
                continue;
            }
            let values = match guarded(|| reader.values(task)) {
                Ok(values) => values,
                Err(error) => {
                    let error = dataset.blame(task, sample)(error);
                    match error.kind() {
                        ErrorKind::Config => seen.findings.refusal(AMBIGUOUS_FILES, &error),
                        _ => seen.findings.error(&error),
                    }
                    continue;
                }
            };
            let summary = Summary::of(definition, &values)?;
            check_values(id, definition, &values, &summary, &mut seen.findings)?;
            if let Some(file) = seen.files.iter_mut().find(|file| file.task == task) {
                file.add_values(definition, &values);
            }
            if dataset.main_image(sample) == Some(task) {
                seen.image = Some(digest::of_bytes(values.stored().bytes()));
            }
            if definition.is_derived() {
                check_derived(&reader, task, &values, &mut seen.findings);
            }
            seen.tasks.push(SeenTask {
                task,
                summary,
                extract: extract(sample, definition, &values)?,
            });
        }

        self.note_sizes(sample, &seen.tasks, &mut seen.findings);
        Ok(seen)
    }

    /// Checks the sizes of a sample's images against each other, and against the steps.
    fn note_sizes<T>(
        &self,
        sample: SampleId,
        seen: &[SeenTask<T>],
        findings: &mut FindingsBuilder,
    ) {
        let dataset = self.view.dataset();
        let mut images = Vec::new();
        for one in seen {
            let task = dataset.task(one.task);
            if task.is_image() {
                images.push((task, one.summary.size));
            }
        }
        let mut splits: Vec<&View> = self.splits_of(sample).collect();
        if splits.is_empty() {
            splits.push(&self.view);
        }
        for split in splits {
            for pipeline in split
                .pipeline()
                .in_each_shape(split.clips().shape().shapes())
            {
                check_sizes(dataset.id(sample), &images, &pipeline, findings);
            }
        }
    }

    /// Warns if an earlier sample of another split has the same `image`.
    fn note_duplicates<'a>(
        &'a self,
        sample: SampleId,
        image: u64,
        first_seen: &mut FirstSeen<'a>,
        findings: &mut FindingsBuilder,
    ) {
        let dataset = self.view.dataset();
        for split in self.splits_of(sample).filter_map(View::split) {
            // One such as `trainval` is meant to repeat the others.
            if is_for_training(split) && !is_only_for_training(split) {
                continue;
            }
            let (first_split, first) = *first_seen.entry(image).or_insert((split, sample));
            if first_split != split && !(is_for_training(first_split) && is_for_training(split)) {
                let first_id = dataset.id(first);
                let id = dataset.id(sample);
                let item = format!("{first_id:?} in {first_split:?} and {id:?} in {split:?}");
                let help = "keep each in one split, or evaluation sees what training saw";
                findings.warn("identical images in two splits", help, item);
            }
        }
    }
}

/// Notes why a view would not load even the samples whose files are `sound`, which are in order.
fn note_refusal(view: &View, sound: &[SampleId], findings: &mut FindingsBuilder) {
    let is_sound = |sample: &&SampleId| sound.binary_search(sample).is_ok();
    let load = || {
        view.check_loading()?;
        let example = view.samples().iter().find(is_sound);
        example.map_or(Ok(()), |&sample| view.try_sample(sample))
    };
    let Err(error) = guarded(load) else {
        return;
    };
    // A bad file may be met again here, as another frame of the clip or as an example of its task.
    let is_of_a_sample = error.file().is_some() || error.sample().is_some();
    if !(is_of_a_sample && findings.has_fault_like(&error)) {
        findings.refusal(REFUSED_SETTINGS, &error);
    }
}

/// Notes a split that has no samples, or a split or a dataset in which no clip fits.
fn note_emptiness(view: &View, findings: &mut FindingsBuilder) {
    if !view.samples().is_empty() {
        return;
    }
    match (view.clips().why_empty(), view.split()) {
        (Some(error), Some(name)) => {
            let help = error.help().unwrap_or_default();
            let item = format!("split {name:?}: {}", error.headline());
            findings.fault("empty splits", help, item);
        }
        (Some(error), None) => findings.error(&error),
        (None, Some(name)) => {
            let help = "correct the split's \"ids\" or \"prefix\"";
            findings.fault("empty splits", help, format!("split {name:?}"));
        }
        (None, None) => {}
    }
}

/// Notes the samples that lack a task, unless the missing-data policy fills them.
fn note_gaps(view: &View, samples: &[SampleId], findings: &mut FindingsBuilder) {
    if view.missing().fills() {
        return;
    }
    let are_dropped = view.missing() == Missing::Drop && !view.samples().is_empty();
    for gap in gaps(view.clips(), samples) {
        for id in gap.ids {
            let item = format!("sample {id:?}: task {:?}", gap.task);
            if are_dropped {
                let title = "samples that are dropped for a missing file";
                findings.warn(title, "add the files, or choose a fill policy", item);
            } else {
                findings.fault("missing files", POLICY_HELP, item);
            }
        }
    }
}
