//! Which samples a dataset has, and where each task's file for them is. No sample is opened here.

mod ids;
pub(crate) mod layout;
mod listing;
mod pattern;
mod split;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use ids::{Ids, natural_order};
pub(crate) use listing::list_tasks;
pub(crate) use pattern::FOLDER;
pub(crate) use split::Selection;

use crate::array::{Array, Dtype};
use crate::error::Result;
use crate::task::Task;

/// The row of a sample that has no file.
pub(crate) const ABSENT: u32 = u32::MAX;

/// The stored arrays of one task. `id` is that of the sample in `row`, which saves keeping it twice.
pub(crate) trait Files: Send + Sync {
    /// The path or URL, for messages.
    fn locate(&self, row: u32, id: &str) -> String;

    /// A number that changes with the file's path and contents.
    fn stamp(&self, row: u32, id: &str) -> Result<u64>;

    fn read(&self, row: u32, id: &str, task: &Task) -> Result<Array>;

    /// Whether any of them is, or was packed from, a PNG or JPEG.
    fn has_pictures(&self) -> bool;

    /// Whether the array was computed from other tasks, and never was a file.
    fn is_derived(&self, _row: u32) -> bool {
        false
    }

    /// The dtype and shape, where they are known without reading. Then `read_rows` reads no more than it must.
    fn layout(&self, _row: u32) -> Option<(Dtype, &[usize])> {
        None
    }

    fn read_rows(&self, row: u32, id: &str, task: &Task, rows: Range<usize>) -> Result<Array> {
        Ok(self.read(row, id, task)?.rows(rows))
    }
}

/// One task's files, with a row or [`ABSENT`] for each of some ids.
pub(crate) struct Column {
    pub rows: Vec<u32>,
    pub files: Arc<dyn Files>,
}

/// What was found for one task.
pub(crate) struct Listing {
    pub ids: Arc<Ids>,
    pub column: Column,
}

/// The ids that any task has a file for, and each task's column for those ids.
pub(crate) struct Index {
    pub ids: Arc<Ids>,
    pub columns: Vec<Option<Column>>,
}

impl Index {
    pub fn new(listings: Vec<Option<Listing>>) -> Self {
        let mut ids = Arc::<Ids>::default();
        for listing in listings.iter().flatten() {
            let complete = !listing.column.rows.contains(&ABSENT);
            if complete && ids.len() == 0 {
                ids = listing.ids.clone();
            } else if ids != listing.ids {
                ids = Arc::new(ids.union(listing.found().map(|(id, _)| id)));
            }
        }
        let align = |listing: Listing| {
            if ids == listing.ids {
                return listing.column;
            }
            let mut found = listing.found().peekable();
            let rows = ids
                .iter()
                .map(|id| {
                    found
                        .next_if(|found| found.0 == id)
                        .map_or(ABSENT, |found| found.1)
                })
                .collect();
            Column {
                rows,
                files: listing.column.files.clone(),
            }
        };
        let columns = listings
            .into_iter()
            .map(|listing| listing.map(align))
            .collect();
        Self { ids, columns }
    }

    /// The files of a task and the row of a sample in them, if it has one.
    pub fn file(&self, task: usize, sample: u32) -> Option<(&dyn Files, u32)> {
        let column = self.columns[task].as_ref()?;
        Some((&*column.files, column.rows[sample as usize])).filter(|file| file.1 != ABSENT)
    }
}

impl Listing {
    fn found(&self) -> impl Iterator<Item = (&str, u32)> {
        self.ids
            .iter()
            .zip(self.column.rows.iter().copied())
            .filter(|found| found.1 != ABSENT)
    }
}
