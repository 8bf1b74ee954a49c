//! Tables with a row for each frame: which row a sample gets.

use crate::array::Array;
use crate::error::{Error, Result};
use crate::io::format::Standing;
use crate::task::Decoder;
use crate::wording;

/// A table, with the ids that it is for, whether or not they have a row in it.
pub(crate) struct Table<'a> {
    pub path: &'a str,
    pub rows: Array,
    pub ids: Vec<&'a str>,
}

impl Table<'_> {
    pub fn row_count(&self) -> usize {
        self.rows.shape()[0]
    }
}

/// The last number in an id. One that is too large for any table gives `usize::MAX`.
pub(crate) fn row_of(id: &str) -> Option<usize> {
    let mut runs = id.rsplit(|character: char| !character.is_ascii_digit());
    let digits = runs.find(|run| !run.is_empty())?;
    Some(digits.parse().unwrap_or(usize::MAX))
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
    let is_text = decoder.formats().standing(path) == Some(Standing::Numbers);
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
