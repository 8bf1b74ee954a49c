//! A pack's manifest and the files that it names, made to fit what is packed.

use serde_json::{Value, json};

use super::resizing::ResizeFilters;
use super::unit::{PackOptions, PackedSample};
use crate::dataset::SplitSelection;
use crate::dataset::pack::{MANIFEST, NORMALIZATION};
use crate::dataset::statistics::{Statistics, Summary};
use crate::dataset::{SampleId, SampleReader};
use crate::error::{Error, Result};
use crate::io::text;
use crate::reader::manifest::{write_clip_settings, write_defaults, written_steps};
use crate::reader::normalization::{are_from_pack, from_given, with_default};
use crate::reader::{BadFiles, View, is_held_out};
use crate::task::{Task, TaskStatistics};
use crate::transform::{Pipeline, Step};

pub(super) struct TextFile {
    pub name: String,
    pub text: String,
}

impl TextFile {
    pub fn json(name: &str, document: &Value) -> Self {
        Self {
            name: name.to_owned(),
            text: format!("{document:#}\n"),
        }
    }
}

/// The splits that the pack has, with their frames: all, or only the one that is packed.
pub(super) fn packed_splits(view: &View) -> impl Iterator<Item = (&str, &[SampleId])> {
    let splits = view.open.splits.iter();
    let packed = splits.filter(|(name, _)| view.split().is_none_or(|packed| packed == *name));
    packed.map(|(name, clips)| (name.as_str(), &**clips.frames()))
}

/// The frames that the pack has, in order. A split's own clips may use a frame that the whole
/// dataset drops.
pub(super) fn packed_frames(view: &View) -> Vec<SampleId> {
    let mut frames = view.frames().to_vec();
    for (_, of_split) in packed_splits(view) {
        frames.extend(of_split.iter().filter(|&&frame| !view.contains(frame)));
    }
    frames.sort_unstable();
    frames.dedup();
    frames
}

/// Refuses a view that its pack would deliver otherwise, before anything is written.
pub(super) fn check(view: &View) -> Result<()> {
    if view.is_part() || view.open.training_part.is_some() {
        let cause = "a pack cannot hold a subset, a random split, a fold or a reader's own frames \
                    or shapes";
        return Err(Error::config(cause).with_help("pack the dataset, and take that from the pack"));
    }
    let has_manifest = manifest(view, &mut Vec::new())?.is_some();
    if view.split().is_none() {
        return Ok(());
    }
    let dataset = view.dataset();
    for (id, task) in dataset.graph.tasks.entries() {
        // Only here can the photos be held to those of the other splits.
        let first = view.frames().iter().find(|&&frame| dataset.has(id, frame));
        if let Some(&frame) = first.filter(|_| task.geometry().is_color()) {
            SampleReader::new(dataset, frame).values(id)?;
        }
        let normalized = with_default(task.clone(), &view.open);
        let is_measured =
            !view.has_given_statistics() && normalized.normalizer().needs_statistics();
        if is_measured && !has_manifest && !has_training_samples(view) {
            let cause = "it is normalized by samples outside the split, and a pack without a \
                         manifest cannot carry their statistics";
            let help = "pack all splits, or give `ReaderBuilder::statistics` the reader's \
                        `training_statistics`, here and when you open the pack";
            return Err(Error::config(cause).in_task(task.name()).with_help(help));
        }
    }
    Ok(())
}

/// Refuses flow that points into a frame which is not among the packed `frames`, if a step needs
/// that frame's camera. The flow's own would stand in for it.
pub(super) fn check_next_cameras(view: &View, frames: &[SampleId]) -> Result<()> {
    let mut turns_cameras = view.pipeline().turns_cameras();
    for (name, _) in packed_splits(view) {
        let steps = view.open.description.steps_of(Some(name));
        turns_cameras |= Pipeline::new(steps.iter().cloned())?.turns_cameras();
    }
    let dataset = view.dataset();
    let tasks = &dataset.graph.tasks;
    let points_ahead = |task: &Task| task.geometry().is_flow() && task.target_view().is_none();
    let Some(flow) = tasks
        .ids()
        .find(|&id| turns_cameras && points_ahead(&tasks[id]))
    else {
        return Ok(());
    };
    for &frame in frames.iter().filter(|&&frame| dataset.has(flow, frame)) {
        let next = dataset.neighbour(frame, 1);
        let Some(next) = next.filter(|next| frames.binary_search(next).is_err()) else {
            continue;
        };
        for camera in tasks.ids().filter(|&id| tasks[id].geometry().is_camera()) {
            let of = |frame| SampleReader::new(dataset, frame).values(camera)?.to_f32();
            let both_have_it = dataset.has(camera, frame) && dataset.has(camera, next);
            if both_have_it && of(frame)? != of(next)? {
                let cause = format!(
                    "it points into {:?}, which has another camera and would not be packed",
                    dataset.id(next)
                );
                let help = "pack all splits, with a \"missing\" that drops no frame";
                return Err(dataset.blame(flow, frame)(
                    Error::config(cause).with_help(help),
                ));
            }
        }
    }
    Ok(())
}

/// The manifest and the files that it names. There are none if no manifest describes the tasks.
pub(super) fn files(
    view: &View,
    options: PackOptions,
    filters: &ResizeFilters,
) -> Result<Vec<TextFile>> {
    let mut files = Vec::new();
    let Some(mut manifest) = manifest(view, &mut files)? else {
        return Ok(files);
    };
    if let Some(statistics) = normalization(view, options, filters)? {
        manifest["statistics"] = NORMALIZATION.into();
        files.push(TextFile::json(NORMALIZATION, &statistics.to_json()));
    }
    files.push(TextFile::json(MANIFEST, &manifest));
    Ok(files)
}

/// The manifest without its statistics. The lists of its splits are added to `files`.
fn manifest(view: &View, files: &mut Vec<TextFile>) -> Result<Option<Value>> {
    let Some(mut manifest) = view.open.description.document.clone() else {
        return Ok(None);
    };
    apply_changes_from_code(view, &mut manifest);
    manifest["splits"] = splits(view, &manifest["splits"], files);
    write_steps(view, &mut manifest)?;
    // A pack of one split gives what that split gives, whether or not it is asked for by name.
    if let Some(split) = view.own_split() {
        // It takes the split's steps by itself, and an edit of others would do nothing.
        if manifest["splits"][split].get("transforms").is_some() {
            set(&mut manifest, "transforms", None);
        }
        for key in ["frames", "frame_stride", "shapes"] {
            if let Some(value) = manifest["splits"][split].get(key)
                && !value.is_null()
            {
                manifest[key] = value.clone();
            }
        }
        // The stride may have been meant only for other splits.
        if !view.clips().shape().has_frames() {
            set(&mut manifest, "frame_stride", None);
        }
    }
    Ok(Some(manifest))
}

fn set(object: &mut Value, key: &str, value: Option<Value>) {
    if let Some(value) = value {
        object[key] = value;
    } else if let Some(keys) = object.as_object_mut() {
        keys.shift_remove(key);
    }
}

/// Gives the manifest and its splits the view's steps, since code may have replaced theirs.
fn write_steps(view: &View, manifest: &mut Value) -> Result<()> {
    let description = &view.open.description;
    let in_use = as_written(view.pipeline().steps())?;
    let split = view.own_split();
    let was_replaced = as_written(description.steps_of(split)).ok() != Some(in_use.clone());
    for (name, _) in packed_splits(view) {
        let own = match description.own_steps_of(name) {
            _ if was_replaced && split == Some(name) => Some(view.pipeline().steps()),
            None if was_replaced => Some(description.steps_of(None)),
            own => own,
        };
        let own = own.map(as_written).transpose()?;
        set(&mut manifest["splits"][name], "transforms", own);
    }
    let is_needed = description.transforms.is_some() || was_replaced;
    set(manifest, "transforms", is_needed.then_some(in_use));
    Ok(())
}

fn as_written(steps: &[Step]) -> Result<Value> {
    written_steps(steps).ok_or_else(|| {
        let cause = "the reader has steps that were made in code, which a pack cannot hold";
        let help = "write them into the manifest, or pack a reader without them and give them to \
                    the one that opens the pack";
        Error::config(cause).with_help(help)
    })
}

/// Writes into the manifest what the builder or the reader has changed since it was read.
fn apply_changes_from_code(view: &View, manifest: &mut Value) {
    let description = &view.open.description;
    if let Some(tasks) = manifest["tasks"].as_object_mut() {
        tasks.retain(|name, _| view.dataset().graph.find(name).is_ok());
        for task in &description.tasks {
            if let Some(entry) = tasks.get_mut(task.name()) {
                // The kind's own keys stay as they were written.
                *entry = task.spec().to_entry(entry.take());
            }
        }
    }
    write_defaults(description, manifest);
}

/// The pack's `splits`, given the manifest's. Lists of ids are added to `files`.
fn splits(view: &View, written: &Value, files: &mut Vec<TextFile>) -> Value {
    let mut splits = json!({});
    for (number, (name, samples)) in packed_splits(view).enumerate() {
        let mut split = match &written[name] {
            object @ Value::Object(_) => object.clone(),
            _ => json!({}),
        };
        // Code may have replaced the split with another.
        for key in ["prefix", "ids", "frames", "frame_stride", "shapes"] {
            set(&mut split, key, None);
        }
        let described = &view.open.description.splits[name];
        write_clip_settings(&described.clips, &mut split);
        if let SplitSelection::Prefixes(prefixes) = &described.selection {
            split["prefix"] = match &prefixes[..] {
                [only] => json!(only),
                several => json!(several),
            };
        } else {
            let ids: Vec<&str> = samples.iter().map(|&id| view.dataset().id(id)).collect();
            let text: String = ids.iter().flat_map(|id| [id, "\n"]).collect();
            split["ids"] = if reads_back_as(&text, &ids) {
                let name = format!("split-{number}.txt");
                let reference = json!(name);
                files.push(TextFile { name, text });
                reference
            } else {
                json!(ids)
            };
        }
        splits[name] = split;
    }
    for (name, shared) in leaks(view) {
        splits[name] = json!({"ids": shared});
    }
    splits
}

/// The ids that a split for training shares with each held-out one. Its pack keeps those, so that
/// loading it is refused as loading the split is.
fn leaks(view: &View) -> Vec<(&str, Vec<&str>)> {
    let mut leaks = Vec::new();
    let Some(packed) = view.split().filter(|split| view.open.trains_on(split)) else {
        return leaks;
    };
    for (name, clips) in &view.open.splits {
        if name != packed && is_held_out(name) {
            let shared = clips.frames().iter().filter(|&&frame| view.contains(frame));
            let ids: Vec<&str> = shared.map(|&frame| view.dataset().id(frame)).collect();
            leaks.extend((!ids.is_empty()).then_some((name.as_str(), ids)));
        }
    }
    leaks
}

/// Whether a text file gives these ids. It loses spaces around them, and line breaks in them.
fn reads_back_as(list: &str, ids: &[&str]) -> bool {
    text::decode(list.as_bytes()).is_ok_and(|list| text::lines(&list).eq(ids.iter().copied()))
}

/// Whether the statistics in the pack's `normalization.json` come from the user.
pub(super) fn has_given_normalization(view: &View) -> bool {
    view.has_given_statistics() && !are_from_pack(&view.open)
}

/// Whether the pack, with only its own splits, would find the same samples to be normalized by.
fn has_training_samples(view: &View) -> bool {
    match (view.split(), view.open.training_split()) {
        (None, _) => true,
        (Some(packed), Ok(Some(training))) => packed == training,
        (Some(_), Ok(None)) => view
            .open
            .training_frames()
            .is_ok_and(|it| it == *view.frames()),
        (Some(_), Err(_)) => false,
    }
}

/// The statistics that the pack has to carry: given ones, or those of samples that it lacks.
fn normalization(
    view: &View,
    options: PackOptions,
    filters: &ResizeFilters,
) -> Result<Option<Statistics>> {
    let open = &view.open;
    let graph = &open.dataset.graph;
    if let Some(given) = &open.description.statistics {
        if has_given_normalization(view) {
            return Ok(Some(given.clone()));
        }
        // From one pack to the next, only those go along that still fit their tasks.
        let if_it_fits = |task| Some((task, from_given(open, given, task).ok()?));
        let fitting = graph.tasks.ids().filter_map(if_it_fits);
        return Ok(Some(Statistics::measured(graph, given.split(), fitting)));
    }
    if has_training_samples(view) {
        return Ok(None);
    }
    let Ok(samples) = open.training_frames() else {
        // The dataset cannot be normalized, and its pack must not fall back on its own samples.
        return Ok(Some(Statistics::default()));
    };
    let totals = if options.resize.is_some() {
        statistics_as_packed(view, &samples, options, filters)?
    } else {
        let summarizer = view.summarizer(BadFiles::Refuse);
        summarizer.totals(&graph.order, &samples)?
    };
    let totals = graph.order.iter().copied().zip(totals);
    let split = open.training_split()?;
    Ok(Some(Statistics::measured(graph, split, totals)))
}

/// The statistics that `samples` would have in a pack with these options, in dependency order.
fn statistics_as_packed(
    view: &View,
    samples: &[SampleId],
    options: PackOptions,
    filters: &ResizeFilters,
) -> Result<Vec<TaskStatistics>> {
    let dataset = view.dataset();
    let options = PackOptions {
        store_derived: false,
        ..options
    };
    let mut totals = dataset.graph.tasks.map(Summary::empty);
    let read =
        |index: usize| Ok(PackedSample::read(dataset, samples[index], options, filters)?.summaries);
    view.workers()
        .run("statistics", samples.len(), read, |_, summaries| {
            for (task, summary) in summaries {
                totals[task].merge(&summary);
            }
            Ok(())
        })?;
    let order = dataset.graph.order.iter();
    Ok(order.map(|&task| totals[task].to_statistics()).collect())
}
