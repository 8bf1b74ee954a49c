//! Taking the tables out of a draft whose rows the ids do not count.

use std::collections::HashMap;

use super::tasks::Tasks;
use crate::dataset::Dataset;
use crate::dataset::index::{Table, row_of};
use crate::inspect::tables::{ids_count_from, misfit};

/// A time or a frame's number, a translation and a quaternion.
const TIMED_POSE_COLUMNS: usize = 8;

/// `dataset` is the opened draft of `tasks`.
pub(super) fn leave_out(dataset: &Dataset, tasks: &mut Tasks) {
    for (task, definition) in dataset.graph.tasks.entries() {
        for table in dataset.index.tables(task, definition.decoder()) {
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
}

fn objection(table: &Table<'_>) -> Option<String> {
    misfit(table)
        .or_else(|| id_without_row(table))
        .or_else(|| other_numbering(table))
}

fn id_without_row(table: &Table<'_>) -> Option<String> {
    let count = table.row_count();
    // A table of motions has no row for the last frame.
    if table.ids.len() == count + 1 && ids_count_from(table, 0) {
        return None;
    }
    let has_no_row = |id: &&&str| row_of(id).is_none_or(|row| row >= count);
    let id = table.ids.iter().find(has_no_row)?;
    Some(format!("the id {id:?} names none of its {count} rows"))
}

/// An objection if the first column numbers the frames, and has an id's number in another row.
fn other_numbering(table: &Table<'_>) -> Option<String> {
    let &[count, TIMED_POSE_COLUMNS] = table.rows.shape() else {
        return None;
    };
    if table.ids.len() == count && ids_count_from(table, 0) {
        return None;
    }
    let mut row_of_frame = HashMap::new();
    for row in 0..count {
        let mut first = [0.0_f64];
        table.rows.read(row * TIMED_POSE_COLUMNS, &mut first);
        if first[0].fract() != 0.0 {
            return None;
        }
        row_of_frame.insert(first[0] as usize, row);
    }
    for id in &table.ids {
        let frame = row_of(id)?;
        if let Some(&row) = row_of_frame.get(&frame)
            && row != frame
        {
            return Some(format!(
                "its first column has {frame} in row {row}, but the id {id:?} gets row {frame}"
            ));
        }
    }
    None
}
