//! Taking tasks and splits out of a manifest, with all that would then refer to nothing.

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::inspect::init::Draft;

/// The keys of a task that name other tasks.
const REFERENCES: [&str; 3] = ["from", "valid_from", "normalize_as"];

/// The kinds that follow the image of their view.
const CAMERA_KINDS: [&str; 2] = ["intrinsics", "pose"];

/// A manifest, and a note for each part that has been taken out of it.
pub(super) struct Fitting {
    manifest: Value,
    tasks: Map<String, Value>,
    images: HashSet<String>,
    notes: Vec<String>,
}

impl Fitting {
    pub fn new(manifest: Value) -> Self {
        Self {
            tasks: manifest["tasks"].as_object().cloned().unwrap_or_default(),
            manifest,
            images: HashSet::new(),
            notes: Vec::new(),
        }
    }

    /// Says that a task is an image, which the cameras of its view can follow.
    pub fn mark_as_image(&mut self, task: &str) {
        self.images.insert(task.to_owned());
    }

    /// Removes the tasks that have no files, and then each task that needs a removed one.
    pub fn remove_tasks(&mut self, without_files: &HashSet<String>) {
        while let Some(removal) = self.next_removal(without_files) {
            let Removal { task, reason } = removal;
            self.tasks.shift_remove(&task);
            self.notes.push(format!("{task}: left out, since {reason}"));
        }
    }

    pub fn remove_split(&mut self, name: &str, reason: &str) {
        if let Some(Value::Object(splits)) = self.manifest.get_mut("splits") {
            splits.shift_remove(name);
            self.notes.push(format!("split {name}: left out: {reason}"));
        }
    }

    pub fn finish(mut self) -> Draft {
        fit_steps(self.manifest.get_mut("transforms"), &self.tasks);
        if let Some(Value::Object(splits)) = self.manifest.get_mut("splits") {
            for split in splits.values_mut() {
                fit_steps(split.get_mut("transforms"), &self.tasks);
            }
        }
        self.manifest["tasks"] = self.tasks.into();
        if let Value::Object(keys) = &mut self.manifest {
            keys.retain(|_, value| !value.as_object().is_some_and(Map::is_empty));
        }
        Draft {
            manifest: self.manifest,
            notes: self.notes,
        }
    }

    fn next_removal(&self, without_files: &HashSet<String>) -> Option<Removal> {
        for (name, keys) in &self.tasks {
            let reason = if without_files.contains(name) {
                let paths = paths_of(name, keys).join(" or ");
                Some(format!("there are no files at {paths}"))
            } else {
                self.unmet_need(keys)
            };
            if let Some(reason) = reason {
                let task = name.clone();
                return Some(Removal { task, reason });
            }
        }
        None
    }

    /// Why the task with these keys cannot stay, if that is so.
    fn unmet_need(&self, keys: &Value) -> Option<String> {
        for key in REFERENCES {
            for other in texts(&keys[key]) {
                if !self.tasks.contains_key(other) {
                    return Some(format!("it needs {other}"));
                }
            }
        }
        let is_camera = CAMERA_KINDS.iter().any(|&kind| keys["kind"] == kind);
        if is_camera && !self.has_image(&keys["view"]) {
            return Some("its camera has no image".to_owned());
        }
        if keys["to"].is_string() && !self.has_image(&keys["to"]) {
            return Some("the view that it points into has no image".to_owned());
        }
        None
    }

    /// Whether a stored image is left in a view. `null` is the view of tasks that name none.
    fn has_image(&self, view: &Value) -> bool {
        self.tasks.iter().any(|(name, keys)| {
            self.images.contains(name) && keys["from"].is_null() && keys["view"] == *view
        })
    }
}

struct Removal {
    task: String,
    reason: String,
}

/// Where the stored tasks of a manifest have their files.
pub(super) fn expected_paths(manifest: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    let Some(tasks) = manifest["tasks"].as_object() else {
        return paths;
    };
    for (name, keys) in tasks {
        let is_stored = keys["from"].is_null() && keys["value"].is_null();
        for path in paths_of(name, keys) {
            if is_stored && !paths.contains(&path) {
                paths.push(path);
            }
        }
    }
    paths
}

fn paths_of(name: &str, keys: &Value) -> Vec<String> {
    let patterns = texts(&keys["files"]);
    if patterns.is_empty() {
        return vec![format!("{name}/{{id}}.*")];
    }
    patterns.into_iter().map(str::to_owned).collect()
}

/// The text that a key holds, or each text of its list.
fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        _ => Vec::new(),
    }
}

/// Takes the tasks that are gone out of a list of steps.
fn fit_steps(steps: Option<&mut Value>, tasks: &Map<String, Value>) {
    if let Some(Value::Array(steps)) = steps {
        steps.retain_mut(|step| fit_step(step, tasks));
    }
}

/// Takes the tasks that are gone out of a step, and tells whether it has any left to work on.
fn fit_step(step: &mut Value, tasks: &Map<String, Value>) -> bool {
    let is_kept = |name: &Value| name.as_str().is_some_and(|name| tasks.contains_key(name));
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

    fn without(manifest: Value, task: &str) -> Value {
        let mut fitting = Fitting::new(manifest);
        fitting.remove_tasks(&HashSet::from([task.to_owned()]));
        fitting.finish().manifest
    }

    #[test]
    fn a_task_goes_with_its_mask_and_takes_its_derived_tasks_along() {
        let manifest = json!({"tasks": {
            "normals": {"from": ["depth"]},
            "depth": {"valid_from": "mask"},
            "mask": {},
            "rgb": {},
        }});
        assert_eq!(without(manifest, "mask"), json!({"tasks": {"rgb": {}}}));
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
        let fitted = without(manifest, "labels");
        let expected = json!([{"op": "resize", "keys": ["rgb"]}, {"op": "random_crop"}]);
        assert_eq!(fitted["transforms"], expected);
        assert_eq!(fitted["splits"]["train"]["transforms"], expected);
    }
}
