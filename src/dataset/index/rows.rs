//! Tables with a row for each frame: which row a sample gets.

use std::collections::{HashMap, HashSet};

use super::frame_number::{frame_digits, without_camera_numbers};
use crate::array::Array;
use crate::error::{Error, Result};
use crate::io::format::Precedence;
use crate::task::{Decoder, Task};
use crate::wording;

/// A table, with the ids that it is for, whether or not they have a row in it.
pub(crate) struct RowTable<'a> {
    pub path: &'a str,
    pub rows: Array,
    pub ids: Vec<&'a str>,
    pub(super) usage: Usage,
}

/// What a task makes of its rows.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    /// A vector, such as a steering angle, may hold for all cameras. A pose is of one.
    is_for_all_cameras: bool,
    /// Whether the task is known to take the first column for data.
    reads_first_column: bool,
}

impl Usage {
    pub fn of(task: &Task) -> Self {
        let is_matrix = task.decoder().is_matrix();
        Self {
            is_for_all_cameras: !is_matrix && !task.is_image(),
            reads_first_column: match &task.storage().selection {
                Some(selection) => selection.0.contains(&0),
                None => is_matrix || task.is_image(),
            },
        }
    }
}

impl RowTable<'_> {
    pub fn row_count(&self) -> usize {
        self.rows.shape()[0]
    }

    /// Why samples would get the rows of others, if anything shows that.
    pub fn misfit(&self) -> Option<Error> {
        let numbers: HashSet<usize> = self.ids.iter().filter_map(|id| row_of(id)).collect();
        self.shared_row()
            .or_else(|| self.other_numbering(&numbers))
            .or_else(|| self.counted_from_one(&numbers))
            .or_else(|| self.numbered_titles(&numbers))
    }

    fn shared_row(&self) -> Option<Error> {
        let mut owners = HashMap::new();
        for &id in &self.ids {
            if let Some(row) = row_of(id).filter(|&row| row < self.row_count())
                && let Some(owner) = owners.insert(row, id)
                && !(self.usage.is_for_all_cameras
                    && without_camera_numbers(owner) == without_camera_numbers(id))
            {
                let cause = format!("the ids {owner:?} and {id:?} would both get row {row}");
                let help = "a sample gets the row of the last number in its id; give each \
                            sequence a table of its own, as with \"{folder}/poses.txt\", or give \
                            each camera its own tasks, so that an id names only a frame";
                return Some(Error::config(cause).with_help(help));
            }
        }
        None
    }

    /// The first column, if it could number the rows.
    fn whole_first_column(&self) -> Option<Vec<usize>> {
        let &[count, columns @ (2..)] = self.rows.shape() else {
            return None;
        };
        let whole = |row| {
            let mut first = [0.0_f64];
            self.rows.read(row * columns, &mut first);
            (first[0] >= 0.0 && first[0].fract() == 0.0).then_some(first[0] as usize)
        };
        (0..count).map(whole).collect()
    }

    fn other_numbering(&self, numbers: &HashSet<usize>) -> Option<Error> {
        if self.usage.reads_first_column || numbers.len() < 2 {
            return None;
        }
        let column = self.whole_first_column()?;
        let listed: HashSet<usize> = column.iter().copied().collect();
        // A table that has lost a frame lists only some of the samples, but each of them once.
        let lists_some = listed.len() == column.len() && listed.is_subset(numbers);
        if !lists_some && !numbers.is_subset(&listed) {
            return None;
        }
        let is_astray = |&(_, number): &(usize, &usize)| {
            numbers.contains(number) && column.get(*number) != Some(number)
        };
        let (row, number) = column.iter().enumerate().find(is_astray)?;
        let cause = format!(
            "its first column numbers the samples in another order: row {row} starts with \
             {number}, but sample {number} would get row {number}"
        );
        let help = "sort the rows by that column, with a row of nan for each number from 0 that it \
                    lacks; if the column is data, list it in \"select\"";
        Some(Error::config(cause).with_help(help))
    }

    fn counted_from_one(&self, numbers: &HashSet<usize>) -> Option<Error> {
        let count = self.row_count();
        if numbers.len() != count || !(1..=count).all(|number| numbers.contains(&number)) {
            return None;
        }
        let cause = format!("the ids run from 1 to {count}, but its {count} rows count from 0");
        let help = "put a row of nan before the first, or number the files from 0";
        Some(Error::config(cause).with_help(help))
    }

    /// pandas gives columns without names the titles 0, 1, 2 and so on.
    fn numbered_titles(&self, numbers: &HashSet<usize>) -> Option<Error> {
        let &[count, columns @ (2..)] = self.rows.shape() else {
            return None;
        };
        let is_csv = self.path.to_ascii_lowercase().ends_with(".csv");
        if !is_csv || numbers.iter().max()?.checked_add(2) != Some(count) {
            return None;
        }
        let mut first = vec![0.0_f64; columns];
        self.rows.read(0, &mut first);
        let counts_up = first.iter().zip(0..).all(|(&a, b)| a == f64::from(b));
        let cause = "it has one row too many, and its first, 0, 1 and so on, looks like titles";
        let help = "put # before the titles; if they are a row, remove the spare one at the end";
        counts_up.then(|| Error::config(cause).with_help(help))
    }
}

/// The number of an id's frame. One that is too large for any table gives `usize::MAX`.
pub(crate) fn row_of(id: &str) -> Option<usize> {
    Some(id[frame_digits(id)?].parse().unwrap_or(usize::MAX))
}

pub(super) fn ids_without_numbers(ids: &[&str]) -> Error {
    let quoted = wording::list(ids.iter().map(|id| format!("{id:?}")));
    let cause = format!("\"rows\" needs a number in each id, and there is none in {quoted}");
    let help = "a sample gets the row whose index is the last number in its id; \
                let the \"files\" of the other tasks match only numbered frames";
    Error::config(cause).with_help(help)
}

/// The shape of a file's array as a table, with its rows along the first axis.
pub(super) fn table_shape(path: &str, shape: &[usize], decoder: Decoder<'_>) -> Result<Vec<usize>> {
    let is_text = decoder.formats().precedence(path) == Some(Precedence::Text);
    match *shape {
        [] => Err(Error::shape("it holds one number, and no rows").with_help("remove \"rows\"")),
        // Text of one line has one axis, and so has what NumPy saves of it. Otherwise, each number
        // of such an array is a row.
        [columns] if is_text || decoder.is_matrix() => Ok(vec![1, columns]),
        _ => Ok(shape.to_vec()),
    }
}

/// The row that a sample gets.
pub(super) fn row_in(table: &Array, id: &str) -> Result<Array> {
    let count = table.shape()[0];
    let Some(row) = row_of(id).filter(|&row| row < count) else {
        let cause = format!("the table has changed since it was opened, and has {count} rows");
        return Err(Error::shape(cause).with_help("open the dataset again"));
    };
    table.rows(row..row + 1).reshape(&table.shape()[1..])
}
