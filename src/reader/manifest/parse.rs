//! Reading a manifest. `docs/manifest.md` lists its keys.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

use super::optional::with;
use super::{Description, Registry, Split};
use crate::dataset::ClipSettings;
use crate::dataset::pack::{INDEX, MANIFEST};
use crate::dataset::statistics::Statistics;
use crate::error::{Error, ErrorKind, Result};
use crate::io::keys::Keys;
use crate::io::source::{self, File, Source};
use crate::io::text;
use crate::io::version::StoredFormat;
use crate::limits::Limits;
use crate::transform::{Pipeline, Step};

const FORMAT: StoredFormat = StoredFormat {
    name: "manifest",
    version: 1,
};

pub(in crate::reader) struct Parser<'a> {
    /// The dataset's root, which the paths in a manifest are relative to.
    pub source: &'a dyn Source,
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
        let read = self.source.read(File::at(MANIFEST), self.limits.manifest());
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
        let bytes = self.source.read(File::at(path), self.limits.manifest())?;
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
        Ok(with(split, self.transforms(keys)?, Split::transforms))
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
    })
}
