//! A pack's manifest and the files that it names, made to fit what is packed.

use serde_json::{Value, json};

use super::sample::{Options, PackedSample};
use crate::dataset::pack::{MANIFEST, NORMALIZATION};
use crate::dataset::statistics::{Statistics, Summary};
use crate::dataset::{ClipSettings, SampleId};
use crate::error::Result;
use crate::io::text;
use crate::reader::normalization::{are_from_pack, from_given};
use crate::reader::{BadFiles, View};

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

/// The manifest and the files that it names. There are none if no manifest describes the tasks.
pub(super) fn files(view: &View, options: Options) -> Result<Vec<TextFile>> {
    let mut files = Vec::new();
    let Some(mut manifest) = view.open.description.document.clone() else {
        return Ok(files);
    };
    apply_changes_from_code(view, &mut manifest);
    manifest["splits"] = splits(view, &manifest["splits"], &mut files);
    // A pack of one split gives what that split gives, whether or not it is asked for by name.
    if let Some(split) = view.split() {
        for key in ["transforms", "frames", "frame_stride"] {
            if let Some(value) = manifest["splits"][split].get(key)
                && !value.is_null()
            {
                manifest[key] = value.clone();
            }
        }
        // The stride may have been meant only for other splits.
        if !view.clips().shape().has_frames()
            && let Some(keys) = manifest.as_object_mut()
        {
            keys.shift_remove("frame_stride");
        }
    }
    if let Some(statistics) = normalization(view, options)? {
        manifest["statistics"] = NORMALIZATION.into();
        files.push(TextFile::json(NORMALIZATION, &statistics.to_json()));
    }
    files.push(TextFile::json(MANIFEST, &manifest));
    Ok(files)
}

/// Writes into the manifest what the builder or the reader has changed since it was read.
fn apply_changes_from_code(view: &View, manifest: &mut Value) {
    let description = &view.open.description;
    if let Some(tasks) = manifest["tasks"].as_object_mut() {
        tasks.retain(|name, _| view.dataset().graph.find(name).is_ok());
        for task in &description.tasks {
            if let Some(keys) = tasks.get_mut(task.name())
                && let Some(method) = task.normalizer().own_method()
            {
                keys["normalization"] = json!(method);
            }
        }
    }
    if let Some(normalization) = description.normalization {
        manifest["normalization"] = json!(normalization);
    }
    if let Some(missing) = description.missing {
        manifest["missing"] = json!(missing);
    }
    write_clip_settings(&description.clips, manifest);
}

/// Sets `frames` and `frame_stride` in a manifest or in one of its splits.
fn write_clip_settings(settings: &ClipSettings, keys: &mut Value) {
    if let Some(frames) = &settings.frames {
        keys["frames"] = json!(frames);
    }
    if let Some(stride) = settings.stride {
        keys["frame_stride"] = json!(stride);
    }
}

/// The pack's `splits`, given the manifest's. Lists of ids are added to `files`.
fn splits(view: &View, written: &Value, files: &mut Vec<TextFile>) -> Value {
    let mut splits = json!({});
    for (number, (name, samples)) in packed_splits(view).enumerate() {
        let mut split = match &written[name] {
            object @ Value::Object(_) => object.clone(),
            _ => json!({}),
        };
        if let Some(keys) = split.as_object_mut() {
            // Code may have replaced the split with one that has neither.
            keys.shift_remove("frames");
            keys.shift_remove("frame_stride");
        }
        write_clip_settings(&view.open.description.splits[name].clips, &mut split);
        if split["prefix"].is_null() {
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
    splits
}

/// Whether a text file gives these ids. It loses spaces around them, and line breaks in them.
fn reads_back_as(list: &str, ids: &[&str]) -> bool {
    text::decode(list.as_bytes()).is_ok_and(|list| text::lines(&list).eq(ids.iter().copied()))
}

/// Whether the statistics in the pack's `normalization.json` come from the user.
pub(super) fn has_given_normalization(view: &View) -> bool {
    view.has_given_statistics() && !are_from_pack(&view.open)
}

/// The statistics that the pack has to carry: given ones, or those of samples that it lacks.
fn normalization(view: &View, options: Options) -> Result<Option<Statistics>> {
    let open = &view.open;
    let graph = &open.dataset.graph;
    if let Some(given) = &open.description.statistics {
        if has_given_normalization(view) {
            return Ok(Some(given.clone()));
        }
        // From one pack to the next, only those go along that still fit their tasks.
        let if_it_fits = |task| Some((graph.name(task), from_given(open, given, task).ok()?));
        return Ok(Some(graph.tasks.ids().filter_map(if_it_fits).collect()));
    }
    let samples = open.normalizing_samples();
    if view.split().is_none() || view.frames() == samples {
        return Ok(None);
    }
    if options.resize.is_some() {
        return statistics_as_packed(view, samples, options).map(Some);
    }
    let summarizer = view.summarizer(BadFiles::Refuse);
    let totals = summarizer.totals(&graph.order, samples)?;
    let names = graph.order.iter().map(|&task| graph.name(task));
    Ok(Some(names.zip(totals).collect()))
}

/// The statistics that `samples` would have in a pack with these options.
fn statistics_as_packed(view: &View, samples: &[SampleId], options: Options) -> Result<Statistics> {
    let dataset = view.dataset();
    let options = Options {
        store_derived: false,
        ..options
    };
    let mut totals = dataset.graph.tasks.map(Summary::empty);
    let read = |index: usize| Ok(PackedSample::read(dataset, samples[index], options)?.summaries);
    view.workers()
        .run("statistics", samples.len(), read, |_, summaries| {
            for (task, summary) in summaries {
                totals[task].merge(&summary);
            }
            Ok(())
        })?;
    let named = |&task| (dataset.graph.name(task), totals[task].to_statistics());
    Ok(dataset.graph.order.iter().map(named).collect())
}
