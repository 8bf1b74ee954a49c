//! Taking the tables out of a draft whose rows the ids do not count.

use super::tasks::Tasks;
use crate::dataset::{Dataset, RowTable, row_of};

/// `dataset` is the opened draft of `tasks`. Returns whether a task was taken out.
pub(super) fn leave_out(dataset: &Dataset, tasks: &mut Tasks) -> bool {
    let count = tasks.entries.len();
    for (task, definition) in dataset.graph.tasks.entries() {
        for table in dataset.tables(task) {
            if let Some(cause) = objection(&table) {
                let note = format!(
                    "left out: the task {:?}, since \"rows\" goes by the last number in an id, \
                     which does not fit {}: {cause}",
                    definition.name(),
                    table.path
                );
                tasks.withdraw(definition.name(), note);
                break;
            }
        }
    }
    tasks.entries.len() < count
}

fn objection(table: &RowTable<'_>) -> Option<String> {
    let Some(error) = table.misfit() else {
        return id_without_row(table);
    };
    let help = error.help().unwrap_or_default();
    Some(format!("{}; {help}", error.cause()))
}

fn id_without_row(table: &RowTable<'_>) -> Option<String> {
    let count = table.row_count();
    // A table of motions has no row for the last frame.
    let mut rows: Vec<_> = table.ids.iter().map(|id| row_of(id)).collect();
    rows.sort_unstable();
    if rows.into_iter().eq((0..=count).map(Some)) {
        return None;
    }
    let has_no_row = |id: &&&str| row_of(id).is_none_or(|row| row >= count);
    let id = table.ids.iter().find(has_no_row)?;
    Some(format!("the id {id:?} names none of its {count} rows"))
}
