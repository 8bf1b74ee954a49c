//! From the cells of a table to a task's stored array.

use super::Decoder;
use crate::array::Array;
use crate::error::{Error, Result};
use crate::io::format::{self, Precedence};
use crate::io::table::{Cell, cell_in_json};
use crate::io::text;

/// How a kind reads cells that are no plain numbers. A small text or JSON file is one such cell.
pub(crate) trait CellReader {
    /// Whether a sample with this cell lacks the task.
    fn is_missing(&self, cell: &Cell) -> bool {
        cell.is_empty()
    }

    /// Whether the text in a whole column holds names, and no numbers.
    fn are_names(&self, _cells: &mut dyn Iterator<Item = Cell>) -> bool {
        false
    }

    /// `are_names` is unknown for a cell that stands alone.
    fn stored(&self, cell: Cell, are_names: Option<bool>) -> Result<Array>;
}

impl Decoder<'_> {
    /// The stored array in a text or JSON file, if the kind reads that as a cell.
    pub(super) fn read_as_cell(&self, path: &str, bytes: &[u8]) -> Result<Option<Array>> {
        let Some(reader) = self.representation.cell_reader() else {
            return Ok(None);
        };
        let (formats, key) = (self.formats(), self.storage.key.as_deref());
        let cell = match formats.split(path) {
            _ if formats.is_own(path) => return Ok(None),
            Some((_, "json")) => cell_in_json(bytes, key, self.limits())?,
            _ if key.is_none() && formats.precedence(path) == Some(Precedence::Text) => {
                let text = text::decode(bytes)?;
                let text = text.strip_suffix('\n').unwrap_or(&text);
                Cell::Text(text.strip_suffix('\r').unwrap_or(text).to_owned())
            }
            _ => return Ok(None),
        };
        reader.stored(cell, None).map(Some)
    }

    /// A name whose extension tells the format of a file that has no name.
    pub fn name_for(&self, contents: &[u8]) -> Result<String> {
        let reads_text = self.representation.cell_reader().is_some();
        match format::name_for(contents) {
            Ok(name) if !reads_text || name.ends_with(".npy") => Ok(name),
            Err(error) if !reads_text => Err(error),
            _ => Ok("file.txt".to_owned()),
        }
    }

    /// The array of a number, which has the shape (1), or of lists of them.
    pub fn numbers_in(&self, cell: &Cell, allows_decimal_comma: bool) -> Result<Array> {
        let mut shape = Vec::new();
        let mut first = Some(cell);
        while let Some(Cell::List(items)) = first {
            shape.push(items.len());
            first = items.first();
        }
        let mut numbers = Vec::new();
        flatten(cell, &shape, allows_decimal_comma, &mut numbers)?;
        if shape.is_empty() {
            shape.push(1);
        }
        self.arrange(Array::new(numbers, shape)?)
    }
}

fn flatten(cell: &Cell, shape: &[usize], allows_comma: bool, out: &mut Vec<f64>) -> Result<()> {
    match (cell, shape) {
        (Cell::List(items), [len, inner @ ..]) if items.len() == *len => {
            let mut items = items.iter();
            return items.try_for_each(|item| flatten(item, inner, allows_comma, out));
        }
        (Cell::List(_), _) | (_, [_, ..]) => {
            return Err(Error::shape("its lists differ in length").with_help("fill them up"));
        }
        _ => {}
    }
    let Some(number) = cell.number(allows_comma) else {
        let help = "correct or empty the cell; names and words need the kind \"label\" or \"text\"";
        return Err(Error::corrupt(format!("{cell} is no number")).with_help(help));
    };
    out.push(number);
    Ok(())
}
