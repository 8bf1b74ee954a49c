//! A pack's manifest and the files that it names, made to fit what is packed.

use serde_json::{Value, json};

use crate::dataset::SampleId;
use crate::dataset::pack::{MANIFEST, NORMALIZATION};
use crate::dataset::statistics::Statistics;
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

/// The splits that the pack has: all, or only the one that is packed.
pub(super) fn packed_splits(view: &View) -> impl Iterator<Item = (&str, &[SampleId])> {
    let is_packed = |name: &str| view.split().is_none_or(|packed| packed == name);
    view.splits().filter(move |(name, _)| is_packed(name))
}

/// The manifest and the files that it names. There are none if no manifest describes the tasks.
pub(super) fn files(view: &View) -> Result<Vec<TextFile>> {
    let mut files = Vec::new();
    let Some(mut manifest) = view.open.description.document.clone() else {
        return Ok(files);
    };
    apply_changes_from_code(view, &mut manifest);
    // A pack of one split gives what that split gives, whether or not it is asked for by name.
    if let Some(split) = view.split() {
        let steps = manifest["splits"][split]["transforms"].clone();
        if !steps.is_null() {
            manifest["transforms"] = steps;
        }
    }
    manifest["splits"] = splits(view, &manifest["splits"], &mut files);
    if let Some(statistics) = normalization(view)? {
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
}

/// The pack's `splits`, given the manifest's. Lists of ids are added to `files`.
fn splits(view: &View, written: &Value, files: &mut Vec<TextFile>) -> Value {
    let mut splits = json!({});
    for (number, (name, samples)) in packed_splits(view).enumerate() {
        let mut split = match &written[name] {
            object @ Value::Object(_) => object.clone(),
            _ => json!({}),
        };
        if !split["prefix"].is_string() {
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
fn normalization(view: &View) -> Result<Option<Statistics>> {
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
    if view.split().is_none() || view.samples() == samples {
        return Ok(None);
    }
    let summarizer = view.summarizer(BadFiles::Refuse);
    let totals = summarizer.totals(&graph.order, samples)?;
    let names = graph.order.iter().map(|&task| graph.name(task));
    Ok(Some(names.zip(totals).collect()))
}
