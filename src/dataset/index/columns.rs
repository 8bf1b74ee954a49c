//! A dataset's index: its ids, and for each task a column with the file of each id.

use std::sync::Arc;

use super::{FileId, Ids, RowTable, StoredArray, TaskFiles, natural_order};
use crate::dataset::{PerTask, SampleId, TaskId};
use crate::error::Error;
use crate::task::Decoder;

/// One task's files, with an entry for each of some ids.
pub(crate) struct Column {
    pub entries: Vec<Option<FileId>>,
    pub files: Arc<dyn TaskFiles>,
}

/// What was found for one task.
pub(crate) struct Listing {
    pub ids: Arc<Ids>,
    /// It is false for what was packed from shared files.
    pub adds_ids: bool,
    pub column: Column,
}

impl Listing {
    /// The ids that have a file, each with that file.
    fn found(&self) -> impl Iterator<Item = (&str, FileId)> {
        let entries = self.ids.iter().zip(&self.column.entries);
        entries.filter_map(|(id, &file)| Some((id, file?)))
    }

    /// The column with an entry for each of `ids`.
    fn into_column_for(self, ids: &Arc<Ids>) -> Column {
        if *ids == self.ids {
            return self.column;
        }
        let mut found = self.found().peekable();
        let entry_of = |id| {
            let is_before = |&(found_id, _): &(&str, _)| natural_order(found_id, id).is_lt();
            // What was packed from shared files may have ids that no other task has.
            if !self.adds_ids {
                while found.next_if(is_before).is_some() {}
            }
            let (_, file) = found.next_if(|&(found_id, _)| found_id == id)?;
            Some(file)
        };
        Column {
            entries: ids.iter().map(entry_of).collect(),
            files: self.column.files.clone(),
        }
    }
}

pub(crate) struct Index {
    /// The ids that any task has a file for.
    pub ids: Arc<Ids>,
    /// `None` for a task that cannot have files.
    columns: PerTask<Option<Column>>,
    /// The tasks for which shared files were found, even if no sample has a row in them.
    shared: Vec<TaskId>,
    /// The links that lead nowhere, and that only a wildcard for folders could match. Each may be a
    /// scene on a disk that is not mounted, or have nothing to do with the dataset.
    pub broken_links: Vec<Error>,
}

impl Index {
    pub fn new(listings: PerTask<Option<Listing>>) -> Self {
        let mut ids = Arc::<Ids>::default();
        for listing in listings.iter().flatten().filter(|it| it.adds_ids) {
            let is_complete = !listing.column.entries.contains(&None);
            // Mostly all tasks have the same ids, which are then shared and not copied.
            if is_complete && ids.len() == 0 {
                ids = listing.ids.clone();
            } else if ids != listing.ids {
                ids = Arc::new(ids.union(listing.found().map(|(id, _)| id)));
            }
        }
        let column_of = |listing: Option<Listing>| Some(listing?.into_column_for(&ids));
        let columns = listings.into_iter().map(column_of).collect();
        Self {
            ids,
            columns,
            shared: Vec::new(),
            broken_links: Vec::new(),
        }
    }

    /// Gives a task its shared files, with an entry for each id.
    pub(super) fn add_shared(&mut self, task: TaskId, column: Column) {
        self.columns[task] = Some(column);
        self.shared.push(task);
    }

    pub fn file(&self, task: TaskId, sample: SampleId) -> Option<StoredArray<'_>> {
        let column = self.columns[task].as_ref()?;
        Some(StoredArray {
            files: &*column.files,
            file: column.entries[sample.index()]?,
            id: self.ids.get(sample.index()),
        })
    }

    /// See [`TaskFiles::tables`].
    pub fn tables(&self, task: TaskId, decoder: Decoder<'_>) -> Vec<RowTable<'_>> {
        match &self.columns[task] {
            Some(column) => column.files.tables(decoder),
            None => Vec::new(),
        }
    }

    pub fn has_file(&self, task: TaskId, sample: SampleId) -> bool {
        let column = self.columns[task].as_ref();
        column.is_some_and(|column| column.entries[sample.index()].is_some())
    }

    /// Whether any file of this task was found.
    pub fn has_files(&self, task: TaskId) -> bool {
        let column = self.columns[task].as_ref();
        self.shared.contains(&task)
            || column.is_some_and(|column| column.entries.iter().any(Option::is_some))
    }

    /// Whether any file of this task is, or was packed from, a PNG or JPEG.
    pub fn has_pictures(&self, task: TaskId) -> bool {
        let column = self.columns[task].as_ref();
        column.is_some_and(|column| column.files.has_pictures())
    }
}
