//! Which writers of a folder have not finished. Their files may lie among those of another model.
//!
//! A writer keeps a mark among the records until it finishes. It cannot tell whether another mark
//! is that of a rank beside it or of a run that has died. So when it finishes, it leaves a list of
//! its files for the marks that were there before it began. Such a mark no longer matters to those
//! files, and is removed once all files of the folder are listed for it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::folder::{PredictionFolder, RECORDS};
use crate::error::{Error, ErrorKind, Result};
use crate::io::{output, text};
use crate::limits::Limits;

/// How the names of marks and of lists start. They are hidden, and so are not taken for records.
const MARK: &str = ".unfinished-";
const LIST: &str = ".written-";

/// The ids of each task.
type IdsByTask = BTreeMap<String, BTreeSet<String>>;

/// What a finished writer has written since some marks were made.
#[derive(Serialize, Deserialize)]
struct WrittenList {
    marks: Vec<String>,
    files: IdsByTask,
}

/// One writer's work, from its start until it finishes.
pub(super) struct WriterRun {
    mark: PathBuf,
    /// The marks that were there before it began, and its files if there are any such.
    list: Mutex<WrittenList>,
}

impl WriterRun {
    pub fn begin(folder: &PredictionFolder) -> Result<Self> {
        let records = folder.path().join(RECORDS);
        let list = Mutex::new(WrittenList {
            marks: names_in(&records, MARK)?,
            files: IdsByTask::new(),
        });
        let mark = tempfile::Builder::new()
            .prefix(MARK)
            .rand_bytes(16)
            .make_in(&records, |path| fs::File::create_new(path))
            .and_then(|file| Ok(file.keep()?.1));
        let mark = mark.map_err(blame(&records))?;
        Ok(Self { mark, list })
    }

    /// Puts the mark back, if a whole run has taken this one for dead.
    pub fn go_on(&self) -> Result<()> {
        if self.mark.exists() {
            return Ok(());
        }
        output::write(&self.mark, &[])
    }

    pub fn note(&self, task: &str, id: &str) {
        let mut list = self.list.lock().unwrap_or_else(PoisonError::into_inner);
        if !list.marks.is_empty() {
            let ids = list.files.entry(task.to_owned()).or_default();
            ids.insert(id.to_owned());
        }
    }

    pub fn finish(self, folder: &PredictionFolder) -> Result<()> {
        let records = folder.path().join(RECORDS);
        let list = self.list.into_inner();
        let list = list.unwrap_or_else(PoisonError::into_inner);
        if !list.files.is_empty() {
            let name = self.mark.file_name().unwrap_or_default().to_string_lossy();
            let path = records.join(name.replacen(MARK, LIST, 1));
            output::write(&path, json!(list).to_string().as_bytes())?;
        }
        remove(&self.mark)?;

        let unfinished = Unfinished::in_folder(folder.path())?;
        for mark in &unfinished.marks {
            let has_lists = unfinished.lists_for(mark).next().is_some();
            if has_lists && folder.all_files(|task, id| unfinished.is_replaced(mark, task, id))? {
                remove(&records.join(mark))?;
            }
        }
        for (name, list) in &unfinished.lists {
            if !list.marks.iter().any(|mark| records.join(mark).exists()) {
                remove(&records.join(name))?;
            }
        }
        Ok(())
    }
}

/// The marks in a folder of predictions, and what has been written since.
#[derive(Default)]
pub(in crate::evaluate) struct Unfinished {
    records: PathBuf,
    marks: Vec<String>,
    lists: BTreeMap<String, WrittenList>,
}

impl Unfinished {
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let records = folder.join(RECORDS);
        let mut lists = BTreeMap::new();
        for name in names_in(&records, LIST)? {
            // Another rank may just have removed it. Without a list, its marks only count for more.
            if let Ok(document) = text::json_file(&records.join(&name), &Limits::default())
                && let Ok(list) = serde_json::from_value(document)
            {
                lists.insert(name, list);
            }
        }
        Ok(Self {
            marks: names_in(&records, MARK)?,
            records,
            lists,
        })
    }

    /// Refuses a prediction, unless it was written anew after each unfinished writer had begun.
    pub fn check(&self, task: &str, id: &str) -> Result<()> {
        let mut marks = self.marks.iter();
        let Some(mark) = marks.find(|mark| !self.is_replaced(mark, task, id)) else {
            return Ok(());
        };
        let cause =
            "a writer has not finished, so the folder may mix the predictions of two models";
        let help = "let every rank call `finish`, or write all predictions again; if they are all \
                    of one model, delete this file";
        Err(Error::new(ErrorKind::State, cause)
            .in_file(self.records.join(mark).display())
            .with_help(help))
    }

    fn lists_for(&self, mark: &str) -> impl Iterator<Item = &WrittenList> {
        let is_for_it = move |list: &&WrittenList| list.marks.iter().any(|it| it == mark);
        self.lists.values().filter(is_for_it)
    }

    fn is_replaced(&self, mark: &str, task: &str, id: &str) -> bool {
        let mut tasks = self.lists_for(mark).filter_map(|list| list.files.get(task));
        tasks.any(|ids| ids.contains(id))
    }
}

/// The names in a folder that start with `prefix`, in order. A folder that is not there has none.
fn names_in(folder: &Path, prefix: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    if !folder.is_dir() {
        return Ok(names);
    }
    for entry in fs::read_dir(folder).map_err(blame(folder))? {
        let name = entry.map_err(blame(folder))?.file_name();
        let name = name.to_str().filter(|name| name.starts_with(prefix));
        names.extend(name.map(str::to_owned));
    }
    names.sort_unstable();
    Ok(names)
}

/// Another rank may have removed it already.
fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(blame(path)(error)),
        _ => Ok(()),
    }
}

fn blame(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::from(error).in_file(path.display())
}
