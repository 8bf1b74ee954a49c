//! Writing a reader's description as a manifest.

use serde_json::{Value, json};

use super::{Description, Split};
use crate::dataset::{ClipSettings, SplitSelection};
use crate::error::{Error, Result};
use crate::reader::MultiTaskReader;
use crate::transform::Step;

/// The split that holds the samples whose statistics normalize a random split or a fold.
const TRAINING_PART: &str = "training_part";

impl MultiTaskReader {
    /// The manifest of its dataset, in which its split has this reader's steps and frames.
    ///
    /// That of a random split or a fold lists the samples whose statistics normalize. It is an
    /// error if a step was made in code, or a task has no [keys](crate::Representation::to_keys).
    pub fn manifest(&self) -> Result<Value> {
        let view = self.view();
        let description = &view.open.description;
        let mut manifest = json!({"tasks": {}});
        for task in &description.tasks {
            let entry = task.to_manifest();
            let entry = entry.ok_or_else(|| made_in_code("it").in_task(task.name()))?;
            manifest["tasks"][task.name()] = entry;
        }
        write_defaults(description, &mut manifest);
        if let Some(path) = &description.statistics_file {
            manifest["statistics"] = json!(path);
        }

        let own_split = view.own_split();
        let steps = |steps: &[Step]| written_steps(steps).ok_or_else(|| made_in_code("a step"));
        for (name, split) in &description.splits {
            let mut keys = split_without_steps(split);
            if let Some(own) = description.own_steps_of(name)
                && own_split != Some(name)
            {
                keys["transforms"] = steps(own)?;
            }
            manifest["splits"][name] = keys;
        }
        if let Some(frames) = &view.open.training_part {
            let ids: Value = frames.iter().map(|&id| view.dataset().id(id)).collect();
            manifest["splits"][TRAINING_PART] = json!({"ids": ids});
            manifest["statistics_from"] = TRAINING_PART.into();
        }
        if let Some(inherited) = description.transforms.as_deref()
            && own_split.is_some()
        {
            manifest["transforms"] = steps(inherited)?;
        }

        let has_own_list = |name| description.own_steps_of(name).is_some();
        let own = match own_split {
            Some(name) => &mut manifest["splits"][name],
            None => &mut manifest,
        };
        // A held-out split that was refused for inheriting random steps must stay refused.
        if own_split.is_none_or(|name| view.has_own_steps() || has_own_list(name)) {
            own["transforms"] = steps(view.pipeline().steps())?;
        }
        write_clip_settings(&view.part.own, own);
        Ok(manifest)
    }
}

fn made_in_code(what: &str) -> Error {
    Error::config(format!("{what} was made in code, which JSON cannot say"))
        .with_help("take the manifest of a reader without it")
}

fn split_without_steps(split: &Split) -> Value {
    let mut keys = match &split.selection {
        SplitSelection::Prefixes(prefixes) => match &prefixes[..] {
            [only] => json!({"prefix": only}),
            several => json!({"prefix": several}),
        },
        SplitSelection::Ids(ids) => json!({"ids": ids}),
        SplitSelection::File(path) => json!({"ids": path}),
    };
    write_clip_settings(&split.clips, &mut keys);
    keys
}

/// The list of steps as a manifest had it, unless one of them was made in code.
pub(crate) fn written_steps(steps: &[Step]) -> Option<Value> {
    steps.iter().map(|step| step.written().cloned()).collect()
}

/// Sets the keys of a manifest that hold for all its tasks and splits, apart from the steps.
pub(crate) fn write_defaults(description: &Description, manifest: &mut Value) {
    match description.archives.as_deref() {
        Some([only]) => manifest["archives"] = json!(only),
        Some(several) => manifest["archives"] = json!(several),
        None => {}
    }
    if let Some(sequence) = description.sequence {
        manifest["sequence"] = json!(sequence);
    }
    if let Some(normalization) = description.normalization {
        manifest["normalization"] = json!(normalization);
    }
    if let Some(missing) = description.missing {
        manifest["missing"] = json!(missing);
    }
    if let Some(holes) = description.holes {
        manifest["holes"] = json!(holes);
    }
    if let Some(split) = &description.statistics_from {
        manifest["statistics_from"] = json!(split);
    }
    write_clip_settings(&description.clips, manifest);
}

/// Sets `frames`, `frame_stride` and `shapes` in a manifest or in one of its splits.
pub(crate) fn write_clip_settings(settings: &ClipSettings, keys: &mut Value) {
    if let Some(frames) = &settings.frames {
        keys["frames"] = json!(frames);
    }
    if let Some(shapes) = &settings.shapes {
        keys["shapes"] = json!(**shapes);
    }
    if let Some(stride) = settings.stride {
        keys["frame_stride"] = json!(stride);
    }
}
