//! The manifest of a known dataset, pruned to what has been downloaded of it.

use std::collections::HashSet;

use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::{Draft, dry_run};
use crate::error::{Error, ErrorKind, Result};
use crate::io::text;
use crate::limits::Limits;
use crate::reader::ReaderBuilder;
use crate::reader::manifest::Coverage;
use crate::task::Task;
use crate::wording;

/// A file in `docs/manifests`, which also has a line in [`KNOWN`] and a section in the manual.
struct KnownDataset {
    name: &'static str,
    manifest: &'static str,
    /// What the manifest only approximates, which `check` might not notice.
    caveat: Option<&'static str>,
}

impl KnownDataset {
    const fn with_caveat(self, caveat: &'static str) -> Self {
        Self {
            caveat: Some(caveat),
            ..self
        }
    }
}

/// A dataset with this name, whose manifest is this file of `docs/manifests`.
macro_rules! known {
    ($name:literal, $file:literal) => {
        KnownDataset {
            name: $name,
            manifest: include_str!(concat!("../../../docs/manifests/", $file)),
            caveat: None,
        }
    };
}

const KNOWN: &[KnownDataset] = &[
    known!("7scenes", "7scenes.json").with_caveat(UNCALIBRATED_PHOTOS),
    known!("ade20k", "ade20k.json"),
    known!("camvid", "camvid.json"),
    known!("cityscapes", "cityscapes.json"),
    known!("dronescapes", "dronescapes.json"),
    known!("hypersim", "hypersim.json").with_caveat(ALONG_RAYS),
    known!("kitti", "kitti_cameras.json").with_caveat(NOMINAL_BASELINE),
    known!("nyud", "nyud.json"),
    known!("nyud-invpt", "nyud_invpt.json"),
    known!("scannet", "scannet.json"),
    known!("sintel", "sintel_cameras.json").with_caveat(FAR_DEPTH),
    known!("tartanair", "tartanair.json"),
    known!("taskonomy", "taskonomy.json"),
    known!("vkitti2", "vkitti2.json"),
    known!("voc", "voc.json"),
];

const UNCALIBRATED_PHOTOS: &str =
    "the camera is that of the depth sensor, and the photos are not aligned with it";
const ALONG_RAYS: &str =
    "distance is along each pixel's ray; depth needs each scene's camera, which the download lacks";
const NOMINAL_BASELINE: &str =
    "depth uses the nominal baseline of 0.54 m, which may be 1 or 2% above a scene's own";
const FAR_DEPTH: &str =
    "depth beyond 70 counts as sky, as in evaluations; raise \"valid_range\" to keep more";

impl Draft {
    /// The names that [`ReaderBuilder::draft_manifest_like`] takes.
    pub fn known_datasets() -> impl Iterator<Item = &'static str> + Clone {
        KNOWN.iter().map(|known| known.name)
    }
}

impl ReaderBuilder {
    /// The built-in manifest of one of the [known datasets](Draft::known_datasets), without the
    /// tasks and splits that have no files under the root, and without what depends on those.
    ///
    /// The name's letter case and punctuation do not matter. No sample is read.
    ///
    /// ```no_run
    /// use candle_multitask::MultiTaskReader;
    ///
    /// let draft = MultiTaskReader::builder("/data/cityscapes").draft_manifest_like("cityscapes")?;
    /// std::fs::write("/data/cityscapes/multitask.json", draft.to_string())?;
    /// let reader = MultiTaskReader::open("/data/cityscapes")?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn draft_manifest_like(self, dataset: &str) -> Result<Draft> {
        let known = find(dataset)?;
        // The user's limits are for the user's files.
        let manifest = text::json(known.manifest.as_bytes(), &Limits::default())?;
        let (source, workers, limits) = self.connect()?;
        let coverage = Coverage::of(&manifest, &source, &workers, limits)?;
        if coverage.ids == 0 {
            return Err(nothing_matches(known, &coverage.tasks).in_file(source.locate("")));
        }

        let mut pruned = PrunedManifest::new(manifest, &coverage.tasks);
        pruned.remove_tasks(&coverage.absent_tasks);
        for (split, reason) in &coverage.absent_splits {
            pruned.remove_split(split, &reason.headline());
        }

        let mut draft = pruned.finish();
        draft
            .notes
            .extend(coverage.faults.iter().map(dry_run::fault_note));
        draft.notes.extend(known.caveat.map(str::to_owned));
        draft.notes.push(ADVICE.to_owned());
        Ok(draft)
    }
}

const ADVICE: &str = "only the names of the files were looked at, so run `check` and `plot`; \
                      for training, add \"normalization\": \"standardization\"";

fn find(name: &str) -> Result<&'static KnownDataset> {
    let wanted = letters_and_digits(name);
    for known in KNOWN {
        if letters_and_digits(known.name) == wanted {
            return Ok(known);
        }
    }
    let names: Vec<&str> = Draft::known_datasets().collect();
    let mut help = format!("the known datasets are {}", names.join(", "));
    if let Some(nearest) = wording::nearest(name, names) {
        help = format!("did you mean {nearest:?}? {help}");
    }
    Err(Error::config(format!("unknown dataset {name:?}")).with_help(help))
}

/// A name in one spelling, so that `7-Scenes` is `7scenes`.
fn letters_and_digits(name: &str) -> String {
    let kept = name.chars().filter(|letter| letter.is_alphanumeric());
    kept.flat_map(char::to_lowercase).collect()
}

fn nothing_matches(known: &KnownDataset, tasks: &[Task]) -> Error {
    let stored = tasks.iter().filter(|task| task.needs_files());
    let patterns: IndexSet<_> = stored.flat_map(patterns_of).collect();
    let cause = format!("no file lies where {:?} has its files", known.name);
    let help = format!(
        "give the folder below which they lie at {}; for another layout, leave out --like",
        wording::list(patterns)
    );
    Error::new(ErrorKind::Missing, cause).with_help(help)
}

/// A manifest, and a note for each part that has been taken out of it.
struct PrunedManifest<'a> {
    manifest: Value,
    /// Those of its tasks that are left.
    tasks: Vec<&'a Task>,
    notes: Vec<String>,
}

impl<'a> PrunedManifest<'a> {
    /// `tasks` are those that `manifest` describes.
    fn new(manifest: Value, tasks: &'a [Task]) -> Self {
        Self {
            manifest,
            tasks: tasks.iter().collect(),
            notes: Vec::new(),
        }
    }

    /// Removes the tasks that have no files, and then each task that needs a removed one.
    fn remove_tasks(&mut self, without_files: &HashSet<String>) {
        while let Some((index, reason)) = self.next_removal(without_files) {
            let name = self.tasks.remove(index).name();
            if let Some(Value::Object(entries)) = self.manifest.get_mut("tasks") {
                entries.shift_remove(name);
            }
            self.notes.push(format!("{name}: left out, since {reason}"));
        }
    }

    fn remove_split(&mut self, name: &str, reason: &str) {
        if let Some(Value::Object(splits)) = self.manifest.get_mut("splits") {
            splits.shift_remove(name);
            self.notes.push(format!("split {name}: left out: {reason}"));
        }
    }

    fn finish(mut self) -> Draft {
        prune_steps(self.manifest.get_mut("transforms"), &self.tasks);
        if let Some(Value::Object(splits)) = self.manifest.get_mut("splits") {
            for split in splits.values_mut() {
                prune_steps(split.get_mut("transforms"), &self.tasks);
            }
        }
        if let Value::Object(keys) = &mut self.manifest {
            keys.retain(|_, value| !value.as_object().is_some_and(Map::is_empty));
        }
        Draft {
            manifest: self.manifest,
            notes: self.notes,
        }
    }

    /// The index of the first task that cannot stay, and why.
    fn next_removal(&self, without_files: &HashSet<String>) -> Option<(usize, String)> {
        self.tasks.iter().enumerate().find_map(|(index, task)| {
            let reason = if without_files.contains(task.name()) {
                format!("there are no files at {}", patterns_of(task).join(" or "))
            } else {
                self.unmet_need(task)?
            };
            Some((index, reason))
        })
    }

    fn unmet_need(&self, task: &Task) -> Option<String> {
        let spec = task.spec();
        let inputs = task.representation().dependencies().iter();
        let mut needed = inputs.chain(&spec.valid_from).chain(&spec.normalize_as);
        if let Some(other) = needed.find(|name| !has_task(&self.tasks, name)) {
            return Some(format!("it needs {other}"));
        }
        if task.geometry().follows_an_image() && !self.has_image(&spec.view) {
            return Some("its camera has no image".to_owned());
        }
        if spec.to.is_some() && !self.has_image(&spec.to) {
            return Some("the view that it points into has no image".to_owned());
        }
        None
    }

    /// Whether a stored image is left in a view. `None` is the view of tasks that name none.
    fn has_image(&self, view: &Option<String>) -> bool {
        let mut tasks = self.tasks.iter();
        tasks.any(|task| task.is_image() && !task.is_derived() && task.spec().view == *view)
    }
}

fn has_task(tasks: &[&Task], name: &str) -> bool {
    tasks.iter().any(|task| task.name() == name)
}

/// Where a task has its files.
fn patterns_of(task: &Task) -> Vec<String> {
    let default_layout = || vec![format!("{}/{{id}}.*", task.name())];
    task.spec().files.clone().unwrap_or_else(default_layout)
}

/// Takes the tasks that are gone out of a list of steps.
fn prune_steps(steps: Option<&mut Value>, tasks: &[&Task]) {
    if let Some(Value::Array(steps)) = steps {
        steps.retain_mut(|step| prune_step(step, tasks));
    }
}

/// Takes the tasks that are gone out of a step, and tells whether it has any left to work on.
fn prune_step(step: &mut Value, tasks: &[&Task]) -> bool {
    let is_kept = |name: &Value| name.as_str().is_some_and(|name| has_task(tasks, name));
    let Value::Object(step) = step else {
        return true;
    };
    if step.get("by").is_some_and(|labels| !is_kept(labels)) {
        step.shift_remove("by");
        step.shift_remove("max_class_share");
    }
    let Some(Value::Array(names)) = step.get_mut("keys") else {
        return true;
    };
    names.retain(is_kept);
    !names.is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::task::kinds::{Depth, Edges, Npz, Rgb};

    fn without(manifest: Value, tasks: &[Task], task: &str) -> Value {
        let mut pruned = PrunedManifest::new(manifest, tasks);
        pruned.remove_tasks(&HashSet::from([task.to_owned()]));
        pruned.finish().manifest
    }

    #[test]
    fn a_task_goes_with_its_mask_and_takes_its_derived_tasks_along() {
        let manifest = json!({"tasks": {
            "edges": {"from": ["depth"]},
            "depth": {"valid_from": "mask"},
            "mask": {},
            "rgb": {},
        }});
        let tasks = [
            Task::new(Edges::new("edges", "depth")),
            Task::new(Depth::new("depth")).with_valid_from("mask"),
            Task::new(Npz::new("mask", 1)),
            Task::new(Rgb::new("rgb")),
        ];
        assert_eq!(
            without(manifest, &tasks, "mask"),
            json!({"tasks": {"rgb": {}}})
        );
    }

    #[test]
    fn steps_no_longer_name_a_task_that_is_gone() {
        let steps = json!([
            {"op": "resize", "keys": ["rgb", "labels"]},
            {"op": "pad", "keys": ["labels"]},
            {"op": "random_crop", "by": "labels", "max_class_share": 0.75},
        ]);
        let manifest = json!({
            "tasks": {"rgb": {}, "labels": {}},
            "transforms": steps,
            "splits": {"train": {"transforms": steps}},
        });
        let tasks = [Task::new(Rgb::new("rgb")), Task::new(Npz::new("labels", 1))];
        let result = without(manifest, &tasks, "labels");
        let expected = json!([{"op": "resize", "keys": ["rgb"]}, {"op": "random_crop"}]);
        assert_eq!(result["transforms"], expected);
        assert_eq!(result["splits"]["train"]["transforms"], expected);
    }
}
