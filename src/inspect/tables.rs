//! Whether the ids of a dataset can be the indices of a table's rows.

use std::collections::HashMap;

use super::findings::Notebook;
use crate::dataset::Dataset;
use crate::dataset::index::{Table, row_of};

/// Warns of each table that likely gives samples the rows of others.
pub(super) fn check(dataset: &Dataset, notes: &mut Notebook) {
    for (task, definition) in dataset.graph.tasks.entries() {
        for table in dataset.index.tables(task, definition.decoder()) {
            let Some(cause) = misfit(&table) else {
                continue;
            };
            let help = "a sample gets the row that the last number in its id counts from 0; \
                        if that is not meant, let \"files\" give ids that end in that number";
            let item = format!("task {:?}: {}: {cause}", definition.name(), table.path);
            notes.warn("ids that do not fit the rows of a table", help, item);
        }
    }
}

/// Why samples that have a row likely have the wrong one.
pub(super) fn misfit(table: &Table<'_>) -> Option<String> {
    let count = table.row_count();
    if table.ids.len() == count && ids_count_from(table, 1) {
        return Some(format!(
            "the ids run from 1 to {count}, but its {count} rows count from 0"
        ));
    }
    shared_row(table)
}

/// Whether the last numbers of the ids count up from `first` without a gap.
pub(super) fn ids_count_from(table: &Table<'_>, first: usize) -> bool {
    let mut rows: Vec<_> = table.ids.iter().map(|id| row_of(id)).collect();
    rows.sort_unstable();
    let expected = first..first + rows.len();
    rows.into_iter().eq(expected.map(Some))
}

fn shared_row(table: &Table<'_>) -> Option<String> {
    let count = table.row_count();
    if count < 2 {
        return None;
    }
    let mut owners = HashMap::new();
    for id in &table.ids {
        if let Some(row) = row_of(id)
            && row < count
            && let Some(owner) = owners.insert(row, id)
        {
            return Some(format!(
                "the ids {owner:?} and {id:?} both get row {row} of its {count}"
            ));
        }
    }
    None
}
