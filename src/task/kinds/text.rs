//! The kind `text`.

use serde_json::{Value, json};

use super::FromKeys;
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::io::table::Cell;
use crate::task::values::Values;
use crate::task::{CellReader, Fingerprint, Geometry, Representation, draw};

/// A string for each sample, such as a caption. [`Batch::texts`](crate::Batch::texts) gives it.
///
/// It is stored in a table's cell, in a text file, which loses only its final line end, or under a
/// [key](crate::Task::with_key) of a JSON file. Its [`Values`] are the bytes of its UTF-8.
#[derive(Clone, Debug)]
pub struct Text {
    name: String,
}

impl Text {
    /// A task of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into() }
    }
}

impl FromKeys for Text {
    fn from_keys(name: &str, _: &mut Keys) -> Result<Self> {
        Ok(Self::new(name))
    }
}

impl CellReader for Text {
    fn stored(&self, cell: Cell, _: Option<bool>) -> Result<Array> {
        let bytes = cell.into_text()?.into_bytes();
        let len = bytes.len();
        Array::new(bytes, [len])
    }
}

impl Representation for Text {
    super::common_hooks!(channels: 1);

    fn geometry(&self) -> Geometry {
        Geometry::text()
    }

    fn decode(&self, stored: Array) -> Result<Values> {
        let is_a_row_of_bytes = stored.dtype() == Dtype::U8 && stored.shape().len() == 1;
        if is_a_row_of_bytes && str::from_utf8(stored.bytes()).is_ok() {
            return Ok(stored.into());
        }
        Err(Error::shape(format!("an {stored:?} is no text"))
            .with_help("give a .txt or .json file, or one column of a table"))
    }

    fn encode(&self, values: &Values) -> Result<Array> {
        Ok(values.stored().clone())
    }

    fn draw_range(&self, _: &Values) -> Result<[f32; 2]> {
        Ok([0.0, 1.0])
    }

    fn draw(&self, values: &Values, _: [f32; 2]) -> Result<Array> {
        draw::lettering::paragraph(&self.in_words(values).unwrap_or_default())
    }

    fn in_words(&self, values: &Values) -> Option<String> {
        Some(String::from_utf8_lossy(values.stored().bytes()).into_owned())
    }

    #[allow(private_interfaces)]
    fn cell_reader(&self) -> Option<&dyn CellReader> {
        Some(self)
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::word("Text").finish()
    }

    fn to_keys(&self) -> Option<Value> {
        Some(json!({"kind": "text"}))
    }
}
