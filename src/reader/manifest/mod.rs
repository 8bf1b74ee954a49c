//! Reading a manifest, and comparing it with the files under a root.
//!
//! The [`Parser`] makes a `Description`, as a builder does too, of the tasks and steps that the
//! [`Registry`] can name.

mod description;
mod registry;
mod writing;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

pub(crate) use description::Description;
pub use description::Split;
pub use registry::Registry;
pub(crate) use writing::{write_clip_settings, write_defaults, written_steps};

use crate::dataset::pack::{INDEX, MANIFEST};
use crate::dataset::statistics::Statistics;
use crate::dataset::{ClipSettings, Dataset};
use crate::error::{Error, ErrorKind, Result};
use crate::io::keys::Keys;
use crate::io::source::{self, FileTree, TreeFile};
use crate::io::text;
use crate::io::version::StoredFormat;
use crate::limits::Limits;
use crate::runtime::threads::Workers;
use crate::task::Task;
use crate::transform::{Pipeline, Step};

const FORMAT: StoredFormat = StoredFormat {
    name: "manifest",
    version: 1,
};

pub(super) struct Parser<'a> {
    /// The dataset's root, which the paths in a manifest are relative to.
    pub source: &'a dyn FileTree,
    pub registry: &'a Registry,
    pub limits: &'a Limits,
}

#[derive(serde::Deserialize)]
#[serde(untagged, expecting = "give the path of a text file, or a list of ids")]
enum ListedIds {
    File(String),
    Inline(Vec<String>),
}

impl Parser<'_> {
    /// The name of the manifest at `path`, or else of the one in the root, for messages.
    pub fn locate(&self, path: Option<&Path>) -> String {
        match path {
            Some(path) => path.display().to_string(),
            None => self.source.locate(MANIFEST),
        }
    }

    /// Reads the manifest at `path`, or else the one in the root.
    pub fn read(&self, path: Option<&Path>) -> Result<Description> {
        let read = || -> Result<Description> {
            let document = self.document(path)?;
            let mut description = self.describe(&document)?;
            description.document = Some(document);
            description.manifest_file = path.map(Path::to_owned);
            Ok(description)
        };
        read().map_err(|error| error.in_file(self.locate(path)))
    }

    /// Reads a manifest that is in no file.
    pub fn read_text(&self, json: &str) -> Result<Description> {
        let document = text::json(json.as_bytes(), self.limits)?;
        let mut description = self.describe(&document)?;
        description.document = Some(document);
        Ok(description)
    }

    /// As [`read`](Self::read), without the statistics that it names.
    pub fn read_without_statistics(&self, path: Option<&Path>) -> Result<Description> {
        let read = || -> Result<Description> {
            let mut document = self.document(path)?;
            if let Some(keys) = document.as_object_mut() {
                keys.shift_remove("statistics");
            }
            let mut description = self.describe(&document)?;
            description.manifest_file = path.map(Path::to_owned);
            Ok(description)
        };
        read().map_err(|error| error.in_file(self.locate(path)))
    }

    /// What a manifest says.
    pub fn describe(&self, document: &Value) -> Result<Description> {
        Keys::read(document.clone(), |keys| self.top_level(keys))
    }

    fn document(&self, path: Option<&Path>) -> Result<Value> {
        if let Some(path) = path {
            return text::json_file(path, self.limits);
        }
        let read = self
            .source
            .read(TreeFile::at(MANIFEST), self.limits.manifest());
        if let Some(bytes) = source::optional(read)? {
            return text::json(&bytes, self.limits);
        }
        if self.source.stamp(INDEX).is_ok() {
            let help = "open it with the builder that described its dataset, or use --manifest";
            return Err(Error::new(ErrorKind::Missing, "this pack has no manifest").with_help(help));
        }
        let help = "draft one with `multitask init ROOT -o ROOT/multitask.json`, or name one with \
                    --manifest";
        Err(Error::new(ErrorKind::Missing, "there is no manifest").with_help(help))
    }

    fn top_level(&self, keys: &mut Keys) -> Result<Description> {
        keys.check_version(FORMAT)?;
        let mut description = Description::default();
        for (name, object) in keys.required::<IndexMap<String, Value>>("tasks")? {
            let task = self.registry.task(&name, object);
            let task = task.map_err(|error| error.in_task(&name))?;
            description.tasks.push(task);
        }
        description.archives = keys.list("archives")?;
        description.sequence = keys.optional("sequence")?;
        description.normalization = keys.optional("normalization")?;
        description.statistics_from = keys.optional("statistics_from")?;
        description.holes = keys.optional("holes")?;
        description.missing = keys.optional("missing")?;
        description.clips = read_clip_settings(keys)?;
        description.transforms = self.transforms(keys)?;
        let splits: Option<IndexMap<String, Value>> = keys.optional("splits")?;
        for (name, object) in splits.unwrap_or_default() {
            let split = Keys::read(object, |keys| self.split(keys));
            let split = split.map_err(|error| error.within(format!("split {name:?}")))?;
            description.splits.insert(name, split);
        }
        if let Some(path) = keys.optional::<String>("statistics")? {
            let path = source::below_root(&path)?;
            let statistics = self.statistics(&path);
            let statistics =
                statistics.map_err(|error| error.in_file(self.source.locate(&path)))?;
            description.statistics = Some(statistics);
            description.statistics_file = Some(path);
        }
        Ok(description)
    }

    fn statistics(&self, path: &str) -> Result<Statistics> {
        let bytes = self
            .source
            .read(TreeFile::at(path), self.limits.manifest())?;
        Statistics::from_json(text::json(&bytes, self.limits)?)
    }

    fn split(&self, keys: &mut Keys) -> Result<Split> {
        let ids = keys.optional("ids")?;
        let prefix = keys.list::<String>("prefix")?;
        let mut split = match (ids, prefix) {
            (Some(ListedIds::File(path)), None) => Split::file(path),
            (Some(ListedIds::Inline(ids)), None) => Split::ids(ids),
            (None, Some(prefixes)) => Split::prefixes(prefixes),
            _ => {
                return Err(Error::config("it needs either \"ids\" or a \"prefix\"")
                    .with_help("name a text file of ids, or what its ids start with"));
            }
        };
        split.clips = read_clip_settings(keys)?;
        if let Some(steps) = self.transforms(keys)? {
            split = split.transforms(steps);
        }
        Ok(split)
    }

    fn transforms(&self, keys: &mut Keys) -> Result<Option<Vec<Step>>> {
        let Some(objects) = keys.optional::<Vec<Value>>("transforms")? else {
            return Ok(None);
        };
        let steps = self.registry.steps(objects)?;
        // Building a pipeline checks the steps, while the error can still name their split.
        Pipeline::new(steps.clone())?;
        Ok(Some(steps))
    }
}

fn read_clip_settings(keys: &mut Keys) -> Result<ClipSettings> {
    Ok(ClipSettings {
        frames: keys.optional("frames")?,
        stride: keys.optional("frame_stride")?,
        shapes: keys.optional::<Vec<_>>("shapes")?.map(Into::into),
    })
}

/// What a root holds of a manifest. Files are only listed, and no sample is read.
pub(crate) struct Coverage {
    /// How many ids the tasks have together.
    pub ids: usize,
    /// The tasks as the manifest describes them.
    pub tasks: Vec<Task>,
    /// The names of the tasks that are stored in files, and have none.
    pub absent_tasks: HashSet<String>,
    /// Each split that cannot be used, and why.
    pub absent_splits: IndexMap<String, Error>,
    /// What is wrong with single files, such as a link that leads nowhere.
    pub faults: Vec<Error>,
}

impl Coverage {
    /// Compares a manifest of built-in kinds and formats with the files of `source`.
    pub fn of(
        manifest: &Value,
        source: &Arc<dyn FileTree>,
        workers: &Workers,
        limits: Limits,
    ) -> Result<Self> {
        let registry = Registry::new();
        let parser = Parser {
            source: &**source,
            registry: &registry,
            limits: &limits,
        };
        let description = parser.describe(manifest)?;
        let mut faults = Vec::new();
        let dataset = Dataset::open(
            description.root_in(source, workers, None)?,
            &description.tasks,
            limits,
            registry.formats(),
            &mut faults,
        )?;

        let absent_tasks = absent_tasks(&dataset);
        faults.retain(|fault| !fault.task().is_some_and(|task| absent_tasks.contains(task)));

        let mut absent_splits = IndexMap::new();
        for (name, split) in description.splits {
            let reason = match split.selection.resolve(&dataset, &limits) {
                Ok(samples) if samples.is_empty() => {
                    Error::new(ErrorKind::Missing, "it has no files")
                }
                Ok(_) => continue,
                Err(error) => error,
            };
            absent_splits.insert(name, reason);
        }
        Ok(Self {
            ids: dataset.index.ids.len(),
            tasks: description.tasks,
            absent_tasks,
            absent_splits,
            faults,
        })
    }
}

fn absent_tasks(dataset: &Dataset) -> HashSet<String> {
    let mut absent = HashSet::new();
    for id in dataset.graph.tasks.ids() {
        let task = &dataset.graph.tasks[id];
        if task.needs_files() && !dataset.has_files(id) {
            absent.insert(task.name().to_owned());
        }
    }
    absent
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::array::Array;
    use crate::dataset::{Graph, Lineage};
    use crate::task::values::Values;
    use crate::task::{TaskSpec, kinds};

    /// Each built-in kind and each key, spelt as they are written.
    fn every_kind_and_key() -> Value {
        let mut tasks = json!({
            "rgb": {"kind": "rgb", "files": ["a/{id}.png", "b/{id}.png"], "exif": false,
                    "white": 4095, "black": 64, "view": "left", "frames": [-1, 0],
                    "normalization": "standardization", "outliers": "clamp", "dtype": "bfloat16"},
            "right": {"kind": "rgb", "view": "right", "normalize_as": "rgb", "frames": 1},
            "bands": {"kind": "npz", "channels": 2, "key": "x", "layout": "chw", "select": [3, 0],
                      "scale": [0.5, 2], "offset": -0.0, "invalid": [0, 65535], "deliver": false},
            "depth": {"kind": "depth", "combine": [1, 256], "scale": 0.001, "view": "left",
                      "valid_range": [0.1, 1e300], "clip": [1, 80], "valid_from": "known",
                      "space": "log", "mask": true, "holes": "nan"},
        });
        let stored = json!({
            "known": {"kind": "classification", "classes": 2, "threshold": 127.5, "soft": true},
            "shifted": {"kind": "classification", "classes": 2, "offset": -1, "one_hot": true},
            "labels": {"kind": "classification", "classes": ["road", "car"], "palette": "indices",
                       "colors": [[1, 2, 3], [4, 5, 6]], "map": {"-1": 0, "26": 1},
                       "ignore": [255, [0, 0, 0]]},
            "ids": {"kind": "ids", "ignore": [0]},
            "disparity": {"kind": "disparity", "view": "left"},
            "normals": {"kind": "normals", "axes": "rub"},
            "upright": {"kind": "normals", "frame": "world", "nearest": 0.02},
            "flow": {"kind": "flow", "encoding": "kitti", "view": "left", "to": "right"},
            "camera": {"kind": "intrinsics", "view": "left",
                       "value": [[9, 0, 4.5], [0, 9, 3], [0, 0, 1]]},
            "pose": {"kind": "pose", "convention": "world_to_camera", "axes": "rub",
                     "files": "poses.txt", "rows": true, "first_row": 1, "view": "left"},
            "action": {"kind": "vector", "channels": 2, "value": [1, null]},
        });
        let rows = json!({
            "listed": {"kind": "intrinsics", "cameras": "sparse/0", "lens": "ignore"},
            "bent": {"kind": "intrinsics", "lens": {"model": "fisheye", "coefficients": [0.5]}},
            "relative": {"kind": "pose", "convention": "camera_to_world", "axes": "rdf",
                "origin": "first"},
            "small": {"kind": "depth", "downscale": 4},
            "timed": {"kind": "vector", "channels": 1, "nearest": 0.02},
            "late": {"kind": "vector", "channels": 1, "files": "t.txt", "rows": true,
                     "first_row": 1},
            "pet": {"kind": "label", "classes": ["cat", "dog"], "from_folder": true},
            "tags": {"kind": "label", "classes": 3, "multiple": true, "separator": "|",
                     "ignore": [9, "n"], "table": "*.csv", "column": [1, 2, 3], "titles": true},
            "caption": {"kind": "text", "table": "a.jsonl", "column": "text", "id_column": 0},
        });
        let objects = json!({
            "things": {"kind": "objects", "format": "yolo", "classes": 2, "masks": true,
                       "crowds": true, "keypoints": 2, "flip_pairs": [[0, 1]], "view": "left",
                       "sigmas": [0.1, 0.2], "min_visible": 0.5, "max_objects": 9},
            "painted": {"kind": "labels_from_objects", "from": ["things"], "one_hot": true},
            "segments": {"kind": "objects_from_ids", "from": ["ids", "labels"]},
        });
        let derived = json!({
            "coarse": {"kind": "remap", "from": ["labels"], "colors": [[9, 9, 9]],
                       "classes": {"any": ["road", "1"]}, "rest": "any", "one_hot": true},
            "vote": {"kind": "vote", "from": ["known", "shifted"], "one_hot": true},
            "hsv": {"kind": "hsv", "from": ["rgb"]},
            "edges": {"kind": "edges", "from": ["rgb"]},
            "slopes": {"kind": "normals_from_depth", "from": ["depth", "camera"]},
            "stereo": {"kind": "depth_from_disparity", "from": ["disparity", "camera"],
                       "baseline": 0.54},
            "planar": {"kind": "depth_from_distance", "from": ["depth", "camera"]},
            "points": {"kind": "points", "from": ["depth", "camera", "pose"]},
        });
        for (name, entry) in [&stored, &rows, &objects, &derived]
            .into_iter()
            .flat_map(entries)
        {
            tasks[name] = entry.clone();
        }
        tasks
    }

    fn entries(object: &Value) -> &serde_json::Map<String, Value> {
        object.as_object().unwrap()
    }

    fn read(tasks: &Value) -> Vec<Task> {
        let registry = Registry::new();
        let task = |(name, entry): (&String, &Value)| registry.task(name, entry.clone()).unwrap();
        entries(tasks).iter().map(task).collect()
    }

    fn write(tasks: &[Task]) -> Value {
        let entry = |task: &Task| (task.name().to_owned(), task.to_manifest().unwrap());
        tasks.iter().map(entry).collect()
    }

    fn lineages(tasks: &[Task]) -> Vec<u64> {
        let graph = Graph::new(tasks.iter().cloned().collect()).unwrap();
        Lineage::of_tasks(&graph).iter().map(|it| it.hash).collect()
    }

    #[test]
    fn every_kind_and_key_is_written_as_it_was_read() {
        let written = every_kind_and_key();
        assert_eq!(write(&read(&written)), written);

        let all = || entries(&written).values();
        for (kind, _) in kinds::BUILT_IN {
            assert!(all().any(|entry| entry["kind"] == *kind), "no {kind}");
        }
        for key in entries(&json!(TaskSpec::default())).keys() {
            assert!(all().any(|entry| entry.get(key).is_some()), "no {key}");
        }
    }

    #[test]
    fn written_tasks_read_back_with_equal_specs_and_lineages() {
        let known = std::fs::read_dir("docs/manifests").unwrap();
        let paths = known.map(|entry| entry.unwrap().path());
        let paths = paths.chain(["data/scene/multitask.json".into()]);
        let tasks_in = |path: std::path::PathBuf| {
            text::json_file(&path, &Limits::default()).unwrap()["tasks"].take()
        };
        for manifest in paths.map(tasks_in).chain([every_kind_and_key()]) {
            let tasks = read(&manifest);
            let text = write(&tasks).to_string();
            let again = read(&serde_json::from_str(&text).unwrap());
            for (task, again) in tasks.iter().zip(&again) {
                assert_eq!(task.spec(), again.spec(), "{text}");
            }
            assert_eq!(lineages(&tasks), lineages(&again), "{text}");
        }
    }

    #[test]
    fn a_task_that_json_cannot_say_is_not_written() {
        let depth = || Task::new(kinds::Depth::new("depth"));
        let copy = |inputs: &[Values]| Ok(inputs[0].clone());
        let tasks = [
            Task::new(kinds::Derived::new("copy", 1, ["depth"], copy)),
            Task::new(kinds::Remap::new(
                "two",
                "labels",
                [("a", ["0"]), ("a", ["1"])],
            )),
            depth().with_valid_range([0.0, f64::INFINITY]),
            depth().with_value(Array::new(vec![1u8], [1, 1]).unwrap()),
        ];
        for task in tasks {
            assert_eq!(task.to_manifest(), None, "{task}");
        }
    }
}
