//! Reading a manifest. `docs/manifest.md` lists its keys.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::Value;

use super::{Description, Registry, Split};
use crate::array::Dtype;
use crate::dataset::pack;
use crate::dataset::statistics::Statistics;
use crate::error::{Error, ErrorKind, Result};
use crate::io::keys::Keys;
use crate::io::source::{self, File, Source};
use crate::io::{format, text};
use crate::limits::Limits;
use crate::task::values::Units;
use crate::task::{Location, Task};
use crate::transform::{Pipeline, Step};

pub(crate) const FILE_NAME: &str = "multitask.json";

/// Reads the manifest at `path`, or else the one in the root. Also gives its name, for messages.
pub(crate) fn read(
    source: &dyn Source,
    path: Option<&Path>,
    registry: &Registry,
    limits: &Limits,
) -> Result<(Description, String)> {
    let name = path.map_or_else(
        || source.locate(FILE_NAME),
        |path| path.display().to_string(),
    );
    let document = match path {
        Some(path) => text::json_file(path, limits),
        None => source::optional(source.read(File::at(FILE_NAME), limits.manifest()))?
            .ok_or_else(|| none_there(source))
            .and_then(|bytes| text::json(&bytes, limits)),
    };
    let description = document.and_then(|document| {
        let description = Keys::read(document.clone(), |keys| {
            top_level(keys, source, registry, limits)
        })?;
        Ok(Description {
            document: Some(document),
            ..description
        })
    });
    Ok((description.map_err(|error| error.in_file(&name))?, name))
}

fn none_there(source: &dyn Source) -> Error {
    if source.stamp(pack::INDEX).is_ok() {
        return Error::new(ErrorKind::Missing, "this pack has no manifest")
            .with_help("open it with the builder that described its dataset, or use --manifest");
    }
    Error::new(ErrorKind::Missing, "there is no manifest").with_help(
        "let `multitask init ROOT` draft one and save it there, or name one with --manifest",
    )
}

fn top_level(
    keys: &mut Keys,
    source: &dyn Source,
    registry: &Registry,
    limits: &Limits,
) -> Result<Description> {
    keys.version()?;
    let task = |(name, object): (String, Value)| {
        Keys::read(object, |keys| task(&name, keys, registry)).map_err(|error| error.in_task(&name))
    };
    let split = |(name, object): (String, Value)| {
        Keys::read(object, |keys| split(keys, registry))
            .map_err(|error| error.within(format!("split {name:?}")))
            .map(|split| (name, split))
    };
    let statistics = |path: String| {
        let path = source::below_root(&path)?;
        let document = source
            .read(File::at(&path), limits.manifest())
            .and_then(|bytes| text::json(&bytes, limits));
        document
            .and_then(Statistics::from_json)
            .map_err(|error| error.in_file(source.locate(&path)))
    };
    Ok(Description {
        tasks: keys
            .required::<IndexMap<_, _>>("tasks")?
            .into_iter()
            .map(task)
            .collect::<Result<_>>()?,
        normalization: keys.optional("normalization")?,
        missing: keys.optional("missing")?,
        transforms: transforms(keys, registry)?,
        splits: keys
            .optional::<IndexMap<_, _>>("splits")?
            .into_iter()
            .flatten()
            .map(split)
            .collect::<Result<_>>()?,
        statistics: keys.optional("statistics")?.map(statistics).transpose()?,
        document: None,
    })
}

fn task(name: &str, keys: &mut Keys, registry: &Registry) -> Result<Task> {
    // The kind goes first: labels have an `offset` of their own.
    let task = Task::from(registry.build_kind(name, keys)?);
    let location = match (keys.optional("files")?, keys.optional("value")?) {
        (Some(_), Some(_)) => {
            return Err(Error::config("it has both \"files\" and a \"value\"")
                .with_help("keep one of the two"));
        }
        (Some(pattern), None) => Location::Pattern(pattern),
        (None, Some(value)) => Location::Constant(
            format::json::array(&value).map_err(|error| error.within("\"value\""))?,
        ),
        (None, None) => Location::Folder,
    };
    let dtype = keys
        .optional::<String>("dtype")?
        .map(|name| name.parse::<Dtype>())
        .transpose()?;
    Ok(Task {
        location,
        key: keys.optional("key")?,
        exif: keys.optional("exif")?.unwrap_or(task.exif),
        layout: keys.optional("layout")?.unwrap_or(task.layout),
        units: Units {
            invalid: keys.optional("invalid")?,
            scale: keys.list("scale")?.unwrap_or_default(),
            offset: keys.list("offset")?.unwrap_or_default(),
            valid_range: keys.optional("valid_range")?,
            clip: keys.optional("clip")?,
        },
        normalization: keys.optional("normalization")?,
        outliers: keys.optional("outliers")?.unwrap_or(task.outliers),
        mask: keys.optional("mask")?,
        dtype: dtype.unwrap_or(task.dtype),
        ..task
    })
}

fn split(keys: &mut Keys, registry: &Registry) -> Result<Split> {
    #[derive(serde::Deserialize)]
    #[serde(untagged, expecting = "give the path of a text file, or a list of ids")]
    enum Listed {
        File(String),
        Ids(Vec<String>),
    }
    let split = match (keys.optional("ids")?, keys.optional::<String>("prefix")?) {
        (Some(Listed::File(path)), None) => Split::file(path),
        (Some(Listed::Ids(ids)), None) => Split::ids(ids),
        (None, Some(prefix)) => Split::prefix(prefix),
        _ => {
            return Err(Error::config("it needs either \"ids\" or a \"prefix\"")
                .with_help("name a text file of ids, or what its ids start with"));
        }
    };
    Ok(Split {
        transforms: transforms(keys, registry)?,
        ..split
    })
}

fn transforms(keys: &mut Keys, registry: &Registry) -> Result<Option<Vec<Step>>> {
    let step = |keys: &mut Keys| {
        let step = registry
            .build_step(keys)?
            .paired(keys.optional("paired")?.unwrap_or(true));
        Ok(match keys.list::<String>("keys")? {
            Some(tasks) => step.keys(tasks),
            None => step,
        })
    };
    let Some(objects) = keys.optional::<Vec<Value>>("transforms")? else {
        return Ok(None);
    };
    let numbered = |(number, object)| {
        Keys::read(object, step).map_err(|error| error.within(format!("step {number}")))
    };
    let steps = (1..)
        .zip(objects)
        .map(numbered)
        .collect::<Result<Vec<_>>>()?;
    Pipeline::new(steps.clone())?;
    Ok(Some(steps))
}
