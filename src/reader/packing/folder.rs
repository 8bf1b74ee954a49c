//! The pack's folder: claiming it, and completing it with a description and the index.

use std::fs;

use serde_json::{Value, json};

use super::Packer;
use crate::dataset::pack::{self, INDEX, PackIndex, UNFINISHED_WORK};
use crate::dataset::statistics::Statistics;
use crate::error::{Error, Result};
use crate::io::output;
use crate::reader::manifest::FILE_NAME;

const NORMALIZATION: &str = "normalization.json";

impl Packer<'_> {
    /// Marks the folder as a pack in the making, unless it holds anything else.
    pub(super) fn claim_folder(&self) -> Result<()> {
        let refuse = |cause: &str| {
            Err(Error::config(cause)
                .in_file(self.folder.display())
                .with_help("choose a new or empty folder"))
        };
        if self.folder.to_string_lossy().contains("://") {
            return refuse("a pack is written to a local folder, and uploaded afterwards");
        }
        if fs::canonicalize(&self.folder).is_ok_and(|folder| {
            folder.display().to_string() == self.reader.settings.source.identity()
        }) {
            return refuse("this is the dataset itself");
        }
        // Emptiness comes first: another rank may be starting too, and makes the work folder before any file.
        let (is_empty, work) = (
            fs::read_dir(&self.folder).map_or(true, |mut entries| entries.next().is_none()),
            self.folder.join(UNFINISHED_WORK),
        );
        if !is_empty && !work.is_dir() && !PackIndex::is_in(&self.folder) {
            return refuse("the folder is not empty, and is not a pack");
        }
        output::create_folder(&work)?;
        output::write(
            &work.join("README.txt"),
            b"This pack is unfinished. Run `multitask pack` again to finish it.\n",
        )
    }

    /// The splits that the pack has: all, or only the one that is packed.
    pub(super) fn kept_splits(&self) -> impl Iterator<Item = (&str, &[u32])> {
        let splits = self
            .reader
            .opened
            .splits
            .iter()
            .map(|(name, samples)| (name.as_str(), &**samples));
        splits.filter(|(name, _)| {
            self.reader
                .split
                .as_deref()
                .is_none_or(|packed| packed == *name)
        })
    }

    /// The manifest and the files that it names, made to fit what is packed.
    fn description_files(&self) -> Result<Vec<(String, String)>> {
        let (reader, dataset, mut files) = (self.reader, self.reader.dataset(), Vec::new());
        let Some(mut manifest) = reader.opened.description.document.clone() else {
            return Ok(files);
        };
        manifest["tasks"]
            .as_object_mut()
            .into_iter()
            .for_each(|tasks| tasks.retain(|name, _| dataset.graph.find(name).is_ok()));
        let description = &reader.opened.description;
        description
            .normalization
            .into_iter()
            .for_each(|normalization| manifest["normalization"] = json!(normalization));
        description
            .missing
            .into_iter()
            .for_each(|missing| manifest["missing"] = json!(missing));
        for task in &description.tasks {
            if let (Some(keys), Some(normalization)) =
                (manifest["tasks"].get_mut(task.name()), task.normalization)
            {
                keys["normalization"] = json!(normalization);
            }
        }
        // A pack of one split gives what that split gives, whether or not it is asked for by name.
        if let Some(steps) = reader
            .split
            .as_ref()
            .and_then(|name| manifest["splits"][name].get("transforms"))
            .filter(|steps| !steps.is_null())
        {
            manifest["transforms"] = steps.clone();
        }
        let mut splits = json!({});
        for (number, (name, samples)) in self.kept_splits().enumerate() {
            let mut split = Some(manifest["splits"][name].take())
                .filter(Value::is_object)
                .unwrap_or(json!({}));
            if !split["prefix"].is_string() {
                split["ids"] = format!("split-{number}.txt").into();
                files.push((
                    format!("split-{number}.txt"),
                    samples
                        .iter()
                        .flat_map(|&sample| [dataset.id(sample), "\n"])
                        .collect(),
                ));
            }
            splits[name] = split;
        }
        manifest["splits"] = splits;
        // Without the samples that normalization goes by, the pack has to carry their statistics.
        let mut pinned = reader.opened.description.statistics.clone();
        if pinned.is_none()
            && reader.split.is_some()
            && reader.samples != *reader.normalizing_samples()
        {
            let names = dataset
                .graph
                .order
                .iter()
                .map(|&task| dataset.graph.tasks[task].name());
            pinned = Some(
                names
                    .zip(
                        reader
                            .measure(false)
                            .totals(&dataset.graph.order, reader.normalizing_samples())?,
                    )
                    .collect(),
            );
        }
        if let Some(statistics) = pinned {
            manifest["statistics"] = NORMALIZATION.into();
            files.push((
                NORMALIZATION.to_owned(),
                format!("{:#}\n", statistics.to_json()),
            ));
        }
        files.push((FILE_NAME.to_owned(), format!("{manifest:#}\n")));
        Ok(files)
    }

    /// Replaces any older pack's index and description, then removes what no index names.
    pub(super) fn publish(&self, index: PackIndex, statistics: Statistics) -> Result<()> {
        let (folder, files) = (&self.folder, self.description_files()?);
        let failed = |error: std::io::Error| Error::from(error).in_file(folder.display());
        let names = || {
            fs::read_dir(folder)?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
                .collect::<std::io::Result<Vec<_>>>()
        };
        let remove = |unwanted: &dyn Fn(&str) -> bool| {
            names()?
                .iter()
                .filter(|name| unwanted(name))
                .try_for_each(|name| fs::remove_file(folder.join(name)))
        };

        remove(&|name| name == INDEX)
            .and_then(|()| remove(&|name| [FILE_NAME, NORMALIZATION].contains(&name)))
            .map_err(failed)?;
        files
            .iter()
            .try_for_each(|(name, text)| output::write(&folder.join(name), text.as_bytes()))?;
        statistics.save(folder.join("statistics.json"))?;
        let shards: std::collections::HashSet<String> =
            index.shard_names().map(str::to_owned).collect();
        index.write(self.reader.ids().collect(), folder)?;
        remove(&|name| {
            name.starts_with(output::UNFINISHED)
                || pack::is_shard_name(name) && !shards.contains(name)
        })
        .map_err(failed)?;
        fs::remove_dir_all(folder.join(UNFINISHED_WORK)).map_err(failed)
    }
}
