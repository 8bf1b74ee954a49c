//! The folder of predictions: claiming it, the paths in it, and its manifest.
//!
//! A hidden folder marks it as the writer's, and holds one record for each task with that task's
//! keys. The manifest is put together from these, so ranks need no lock and may write other tasks.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};
use walkdir::WalkDir;

use super::record::Record;
use crate::dataset::Dataset;
use crate::dataset::pack::MANIFEST;
use crate::error::{Error, ErrorKind, Result};
use crate::evaluate::guard::{self, refusal};
use crate::io::output;
use crate::io::source::has_litter;
use crate::runtime::digest;

const RECORDS: &str = ".predictions";

pub(super) struct Folder {
    /// It is absolute and has no links.
    path: PathBuf,
}

impl Folder {
    /// Makes the folder and marks it, unless it holds anything but predictions.
    pub fn claim(path: &Path, dataset: &Dataset) -> Result<Self> {
        if path.to_string_lossy().contains("://") {
            return Err(Error::config("predictions are written to a local folder")
                .with_help("write them to one, and upload it afterwards"));
        }
        let path = guard::resolved(path)?;
        if path.exists() && !path.is_dir() {
            return Err(refusal("this is a file, not a folder"));
        }
        guard::keep_apart(&path, dataset)?;
        // Emptiness comes first: another rank may be starting too, and marks the folder before it
        // writes any file.
        if has_visible_entries(&path)? && !path.join(RECORDS).is_dir() {
            let cause = "the folder is not empty, and was not made for predictions";
            return Err(refusal(cause));
        }
        let folder = Self { path };
        output::create_folder(&folder.inside(RECORDS)?)?;
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path of a prediction.
    pub fn file(&self, task: &str, id: &str, extension: &str) -> Result<PathBuf> {
        if !is_plain_path(id) {
            let cause = format!("the id {id:?} cannot be the name of a dataset's file");
            let help = "use names with / between them, none of which is empty or starts with a dot";
            return Err(Error::config(cause).with_help(help));
        }
        self.inside(&format!("{task}/{id}.{extension}"))
    }

    /// A path below the folder. A link on the way could lead to the truth, and is refused.
    fn inside(&self, relative: &str) -> Result<PathBuf> {
        let mut path = self.path.clone();
        for part in relative.split('/') {
            path.push(part);
            if path.is_symlink() {
                return Err(
                    Error::config("this is a link, which could lead to other data")
                        .in_file(path.display())
                        .with_help("remove the link, or write to another folder"),
                );
            }
        }
        Ok(path)
    }

    /// Notes how a task is stored, unless that would give earlier files another meaning.
    pub fn begin(&self, record: &Record) -> Result<()> {
        let name = digest::of_bytes(record.task.as_bytes());
        let path = self.inside(&format!("{RECORDS}/{name:016x}.json"))?;
        // Another rank notes the same record before it writes a file, so the files come first.
        let has_files = self.has_files(record);
        match Record::read(&path) {
            Ok(noted) if noted == *record => return Ok(()),
            // The record of a later release is never replaced.
            Err(error) if error.kind() == ErrorKind::Unsupported => return Err(error),
            _ => {}
        }
        if has_files {
            let cause = "the folder holds earlier predictions that were encoded in another way";
            return Err(Error::config(cause)
                .in_file(self.path.join(&record.task).display())
                .with_help("write to another folder, or move these files away"));
        }
        record.write(&path)
    }

    fn has_files(&self, record: &Record) -> bool {
        let has_extension = |path: &Path| path.extension() == Some(record.extension.as_ref());
        let mut entries = WalkDir::new(self.path.join(&record.task))
            .into_iter()
            .flatten();
        entries.any(|entry| entry.file_type().is_file() && has_extension(entry.path()))
    }

    /// Writes the manifest of all tasks that have files.
    pub fn publish(&self) -> Result<()> {
        let path = self.inside(MANIFEST)?;
        let mut published = BTreeMap::new();
        // This may replace a newer manifest of another rank, and so looks again after each write.
        loop {
            let tasks = self.tasks()?;
            if tasks == published {
                return Ok(());
            }
            // The tasks need not all have been predicted for the same samples.
            let manifest = json!({"tasks": tasks, "missing": "fill_none"});
            output::write(&path, format!("{manifest:#}\n").as_bytes())?;
            published = tasks;
        }
    }

    /// The keys of each task that has files.
    fn tasks(&self) -> Result<BTreeMap<String, Value>> {
        let records = self.path.join(RECORDS);
        let blame = |error| Error::from(error).in_file(records.display());
        let mut tasks = BTreeMap::new();
        for entry in fs::read_dir(&records).map_err(blame)? {
            let entry = entry.map_err(blame)?;
            // A file that is still being written is hidden.
            if has_litter(&entry.file_name().to_string_lossy()) {
                continue;
            }
            let record = Record::read(&entry.path())?;
            if self.has_files(&record) {
                tasks.insert(record.task, record.keys);
            }
        }
        Ok(tasks)
    }
}

fn has_visible_entries(folder: &Path) -> Result<bool> {
    if !folder.exists() {
        return Ok(false);
    }
    for entry in fs::read_dir(folder)? {
        if !has_litter(&entry?.file_name().to_string_lossy()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether text is a path that stays below a folder, and that listing the folder gives back.
pub(super) fn is_plain_path(text: &str) -> bool {
    let is_name = |part: &str| {
        let mut components = Path::new(part).components();
        components.next() == Some(Component::Normal(part.as_ref())) && !part.contains('\0')
    };
    text.split('/').all(is_name) && !has_litter(text)
}
