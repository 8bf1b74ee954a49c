//! The folder of predictions: claiming it, the paths in it, and its manifest.
//!
//! A hidden folder marks it as the writer's, and holds one record for each task with that task's
//! keys. The manifest is put together from these, so ranks need no lock and may write other tasks.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, MAIN_SEPARATOR, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::dataset::pack::MANIFEST;
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::is_ignored_file;
use crate::io::version::StoredFormat;
use crate::io::{output, text};
use crate::limits::Limits;
use crate::reader::View;
use crate::runtime::digest;

pub(super) const RECORDS: &str = ".predictions";

const FORMAT: StoredFormat = StoredFormat {
    name: "predictions-record",
    version: 1,
};

pub(super) struct PredictionFolder {
    /// It is absolute and has no links.
    path: PathBuf,
}

impl PredictionFolder {
    /// Makes the folder and marks it, unless it holds anything but predictions.
    pub fn claim(path: &Path, view: &View) -> Result<Self> {
        let path = view.check_folder_for_predictions(path, |it| it.join(RECORDS).is_dir())?;
        let folder = Self { path };
        output::create_folder(&folder.inside(RECORDS)?)?;
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path of a prediction.
    pub fn file(&self, record: &Record, id: &str) -> Result<PathBuf> {
        if !is_plain_path(id) {
            let cause = format!("the id {id:?} cannot be the name of a dataset's file");
            let help = "use names with / between them, none of which is empty or starts with a dot";
            return Err(Error::config(cause).with_help(help));
        }
        self.inside(&format!("{}/{id}.{}", record.folder(), record.extension))
    }

    /// A path below the folder. A link on the way could lead to the truth, and is refused.
    pub fn inside(&self, relative: &str) -> Result<PathBuf> {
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
            Ok(noted) if noted.agrees_with(record) => return Ok(()),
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
        self.ids(record).next().is_some()
    }

    /// The id of each file of a task.
    pub fn ids(&self, record: &Record) -> impl Iterator<Item = String> + use<> {
        let folder = self.path.join(record.folder());
        let extension = format!(".{}", record.extension);
        let entries = WalkDir::new(&folder).into_iter().flatten();
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.filter_map(move |file| {
            let path = file.path().strip_prefix(&folder).ok()?.to_string_lossy();
            Some(path.strip_suffix(&extension)?.replace(MAIN_SEPARATOR, "/"))
        })
    }

    /// Whether `holds` is true of the task and the id of each prediction.
    pub fn all_files(&self, holds: impl Fn(&str, &str) -> bool) -> Result<bool> {
        let holds_for = |record: &Record| self.ids(record).all(|id| holds(&record.task, &id));
        Ok(self.records()?.iter().all(holds_for))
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
        let mut records = self.records()?;
        records.retain(|record| !record.is_of_objects() && self.has_files(record));
        Ok(records.into_iter().map(|it| (it.task, it.keys)).collect())
    }

    pub fn records(&self) -> Result<Vec<Record>> {
        let folder = self.path.join(RECORDS);
        let blame = |error| Error::from(error).in_file(folder.display());
        let mut records = Vec::new();
        for entry in fs::read_dir(&folder).map_err(blame)? {
            let entry = entry.map_err(blame)?;
            // The marks of writers are hidden, and so is a file that is still being written.
            if !is_ignored_file(&entry.file_name().to_string_lossy()) {
                records.push(Record::read(&entry.path())?);
            }
        }
        Ok(records)
    }
}

/// Whether text is a path that stays below a folder, and that listing the folder gives back.
pub(super) fn is_plain_path(text: &str) -> bool {
    let is_name = |part: &str| {
        let mut components = Path::new(part).components();
        components.next() == Some(Component::Normal(part.as_ref())) && !part.contains('\0')
    };
    text.split('/').all(is_name) && !is_ignored_file(text)
}

/// The file that notes how one task is stored. The fields are the keys of the file.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    version: u64,
    task: String,
    extension: String,
    /// The task's entry in the manifest.
    keys: Value,
}

impl Record {
    pub fn new(task: &str, extension: &str, keys: Value) -> Self {
        Self {
            version: FORMAT.version,
            task: task.to_owned(),
            extension: extension.to_owned(),
            keys,
        }
    }

    /// Objects are in no manifest, and so have no keys.
    pub fn of_objects(task: &str) -> Self {
        Self::new(task, "json", Value::Null)
    }

    pub fn is_of_objects(&self) -> bool {
        self.keys.is_null()
    }

    pub fn task(&self) -> &str {
        &self.task
    }

    /// Where the file of each sample is.
    fn folder(&self) -> String {
        match self.is_of_objects() {
            true => format!("{RECORDS}/.objects/{}", self.task),
            false => self.task.clone(),
        }
    }

    fn read(path: &Path) -> Result<Self> {
        let blame = |error: Error| error.in_file(path.display());
        let damaged = |error| blame(error).with_help("write the predictions to a new folder");
        let document = text::json_file(path, &Limits::default()).map_err(damaged)?;
        // A later version may have other fields, and its number is the better thing to report.
        if let Some(version) = document["version"].as_u64() {
            FORMAT.check(version).map_err(blame)?;
        }
        serde_json::from_value(document).map_err(|error| damaged(Error::corrupt(error)))
    }

    /// Whether files that were written under one of the two mean the same under the other.
    fn agrees_with(&self, other: &Self) -> bool {
        (self.version, &self.task, &self.extension)
            == (other.version, &other.task, &other.extension)
            && canonical(&self.keys) == canonical(&other.keys)
    }

    fn write(&self, path: &Path) -> Result<()> {
        output::write(path, format!("{}\n", json!(self)).as_bytes())
    }
}

/// Keys without what a manifest leaves to taste: `[2.0]` and `2` are the same scale.
fn canonical(keys: &Value) -> Value {
    match keys {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) if matches!(items[..], [Value::Number(_)]) => canonical(&items[0]),
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(keys) => keys.iter().map(|(key, it)| (key, canonical(it))).collect(),
        other => other.clone(),
    }
}
