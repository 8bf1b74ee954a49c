//! Drafting a manifest from a folder.

use std::collections::BTreeSet;
use std::fmt;

use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::affixes::{self, Affixes};
use super::groups::{self, Group, split_name};
use super::guess::{Guesser, Hint, hint};
use crate::dataset::index::natural_order;
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::File;
use crate::io::{format, text};
use crate::reader::ReaderBuilder;
use crate::reader::manifest::FILE_NAME;

/// A manifest guessed from a folder. It prints as JSON that opens as it is.
#[derive(Clone, Debug)]
pub struct Draft {
    manifest: Value,
    notes: Vec<String>,
}

impl Draft {
    /// The manifest.
    pub fn manifest(&self) -> &Value {
        &self.manifest
    }

    /// What was guessed, what was left out, and what files cannot tell.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

/// A line for each task, as people write it.
impl fmt::Display for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn entries(object: &Value, gap: &str, show: fn(&Value) -> String) -> String {
            let entry =
                |(key, value): (&String, &Value)| format!("{}: {}", json!(key), show(value));
            object
                .as_object()
                .into_iter()
                .flatten()
                .map(entry)
                .collect::<Vec<_>>()
                .join(gap)
        }
        let line = |object: &Value| format!("{{{}}}", entries(object, ", ", Value::to_string));
        let section = |value: &Value| {
            if value.is_object() {
                format!("{{\n    {}\n  }}", entries(value, ",\n    ", line))
            } else {
                value.to_string()
            }
        };
        let sections = self
            .manifest
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| format!("  {}: {}", json!(key), section(value)));
        write!(f, "{{\n{}\n}}", sections.collect::<Vec<_>>().join(",\n"))
    }
}

impl ReaderBuilder {
    /// Guesses a manifest from the files under the root. It reads one file of each task, and all of those with labels.
    pub fn draft_manifest(self) -> Result<Draft> {
        let ((source, workers, limits), mut paths, mut notes) =
            (self.connect()?, Vec::new(), Vec::new());
        source.list("", &mut |file| match file {
            Ok(file) if file.path != FILE_NAME => paths.push(file.path.to_owned()),
            Ok(_) => {}
            Err(error) => notes.push(format!("mend this first: {}", error.headline())),
        })?;
        paths.sort_unstable_by(|a, b| natural_order(a, b));

        let guesser = Guesser {
            source: &*source,
            workers: &workers,
            limits: &limits,
        };
        let mut guessed = Vec::new();
        for group in groups::find(&paths, |name| hint(name).is_some()) {
            match guesser.guess(&group) {
                Ok(guess) => guessed.push((group, guess)),
                Err(error) => notes.push(format!(
                    "{}: left out: {}",
                    group.name,
                    error.to_string().replace("\n  help:", ";")
                )),
            }
        }
        // The photos say what a sample is, and the rest is matched to them.
        guessed.sort_by_key(|(group, (keys, _))| {
            (
                keys["kind"] != "rgb",
                std::cmp::Reverse(group.stems.len()),
                hint(&group.name) != Some(Hint::Photo),
            )
        });
        let (groups, guesses): (Vec<Group>, Vec<_>) = guessed.into_iter().unzip();

        let (mut tasks, mut ids, mut fewest) = (Map::new(), BTreeSet::new(), usize::MAX);
        for ((group, (mut keys, doubt)), affixes) in
            groups.iter().zip(guesses).zip(affixes::matching(&groups))
        {
            let Some(affixes) = affixes else {
                notes.push(format!(
                    "{}: left out, since no name like {:?} matches one like {:?}",
                    group.name, group.paths[0], groups[0].paths[0]
                ));
                continue;
            };
            let name = (1..)
                .map(|copy| {
                    if copy == 1 {
                        group.name.clone()
                    } else {
                        format!("{}_{copy}", group.name)
                    }
                })
                .find(|name| !tasks.contains_key(name));
            let name = name.unwrap_or_default();
            if let (Some(pattern), Some(keys)) =
                (pattern(group, &name, affixes), keys.as_object_mut())
            {
                keys.shift_insert(1, "files".to_owned(), pattern.into());
            }
            let doubt = doubt.map(|doubt| format!("; {doubt}")).unwrap_or_default();
            notes.push(format!(
                "{name}: {} from {} files{doubt}",
                keys["kind"].as_str().unwrap_or_default(),
                group.paths.len()
            ));
            let whole_id = |(outer, stem): (&String, &String)| {
                affixes.id(stem).map(|id| {
                    if outer.is_empty() {
                        id.to_owned()
                    } else {
                        format!("{outer}/{id}")
                    }
                })
            };
            ids.extend(group.outers.iter().zip(&group.stems).filter_map(whole_id));
            fewest = fewest.min(group.stems.len());
            tasks.insert(name, keys);
        }
        if tasks.is_empty() {
            let notes: String = notes.iter().map(|note| format!("\n  {note}")).collect();
            return Err(Error::new(
                ErrorKind::Missing,
                format!("there are no files that can be read{notes}"),
            )
            .in_file(source.locate(""))
            .with_help(format!("the formats are {}", format::extensions())));
        }

        let mut manifest = json!({"tasks": tasks});
        if fewest < ids.len() {
            manifest["missing"] = "fill_none".into();
            notes.push(format!(
                "some of the {} samples lack a task, so \"missing\" is \"fill_none\"; \"drop\" would leave them out",
                ids.len()
            ));
        }
        let mut splits = Map::new();
        // Only a split called `train` gives the statistics, so each gets its usual name while that is free.
        for folder in ids
            .iter()
            .filter_map(|id| Some(id.split_once('/')?.0))
            .collect::<BTreeSet<_>>()
        {
            if let Some(name) = split_name(folder) {
                let name = if splits.contains_key(name) {
                    folder
                } else {
                    name
                };
                splits.insert(name.to_owned(), json!({"prefix": format!("{folder}/")}));
            }
        }
        for path in &paths {
            let name = path
                .rsplit('/')
                .next()
                .and_then(|name| split_name(name.strip_suffix(".txt")?))
                .filter(|name| !splits.contains_key(*name));
            let lists_known_ids = |bytes: Bytes| {
                text::decode(&bytes).is_ok_and(|text| {
                    text::lines(&text).next().is_some()
                        && text::lines(&text).all(|id| ids.contains(id))
                })
            };
            if let Some(name) = name.filter(|_| {
                source
                    .read(File::at(path), limits.array())
                    .is_ok_and(lists_known_ids)
            }) {
                splits.insert(name.to_owned(), json!({"ids": path}));
            }
        }
        if !splits.is_empty() {
            manifest["splits"] = splits.into();
        }
        notes.push(
            "values stay in their stored units; for training, add \"normalization\": \"standardization\"".to_owned(),
        );
        Ok(Draft { manifest, notes })
    }
}

/// The `files` of a task, unless the default finds them.
fn pattern(group: &Group, name: &str, Affixes { prefix, suffix }: Affixes<'_>) -> Option<String> {
    let is_default =
        group.is_whole_folder && name == group.name && prefix.is_empty() && suffix.is_empty();
    (!is_default).then(|| format!("{}{prefix}{{id}}{suffix}.{}", group.folder, group.extension))
}
