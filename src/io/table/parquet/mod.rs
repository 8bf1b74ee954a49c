//! Parquet, without Arrow's arrays: its footer and schema here, where each row lies in `leaf`, and
//! the cells of pages in `pages`.

mod leaf;
mod pages;
mod thrift;

use std::fmt::Display;

use leaf::Leaf;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::{Cell, CellStore, Cells, Column, Table, TableRequest};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::refuse_lfs_pointer;
use crate::io::source::RangedFile;
use crate::io::text;
use crate::limits::Limits;
use crate::runtime::threads;
use crate::wording;

/// Most footers fit into one request of this size.
const FOOTER_REQUEST_BYTES: u64 = 256 << 10;

/// The index of a dataset takes at least this for each row.
const BYTES_PER_ROW: u64 = 16;

/// A column with no more bytes for each row is kept in memory.
const MOST_KEPT_BYTES: u64 = 128;

/// What writers call the levels inside a list. Users leave them out of a column's title.
const LIST_LEVELS: [&str; 5] = ["list", "element", "item", "array", "bag"];

/// A column whose cells are read when they are needed.
pub(super) struct PagedColumn {
    values: Leaf,
    /// Hugging Face's images have a path where they have no bytes.
    paths: Option<Leaf>,
}

impl PagedColumn {
    pub fn get(&self, row: usize) -> Result<Cell> {
        match (self.values.get(row)?, &self.paths) {
            (Cell::Null, Some(paths)) => paths.get(row),
            (cell, _) => Ok(cell),
        }
    }

    pub fn holds_file(&self, row: usize) -> bool {
        self.values.holds_files() && !self.values.may_be_null(row)
    }

    pub fn is_compressed(&self) -> bool {
        self.values.is_compressed()
    }
}

pub(super) fn read(file: &RangedFile, request: TableRequest<'_>) -> Result<Table> {
    let metadata = footer(file, request.limits)?;
    let mut rows = 0_u64;
    for group in metadata.row_groups() {
        rows = rows.saturating_add(u64::try_from(group.num_rows()).map_err(damaged)?);
    }
    let what = format!("the index of {rows} rows");
    (request.limits.array()).admit(rows.saturating_mul(BYTES_PER_ROW), what)?;

    let schema = metadata.file_metadata().schema_descr();
    let fields = schema.root_schema().get_fields();
    let fields: Vec<&str> = fields.iter().map(|field| field.name()).collect();
    let leaf_names = schema.columns().iter().map(|leaf| {
        let parts = leaf.path().parts().iter().enumerate();
        let named = parts.filter(|(depth, it)| *depth == 0 || !LIST_LEVELS.contains(&it.as_str()));
        Vec::from_iter(named.map(|(_, part)| part.as_str())).join(".")
    });
    let leaf_names: Vec<String> = leaf_names.collect();

    let mut table = Table {
        rows: rows as usize,
        features: features(&metadata, request.limits),
        ..Table::default()
    };
    let all: Vec<Column> = (0..fields.len()).map(Column::Index).collect();
    let wants_all = request.columns.is_empty();
    for column in if wants_all { &all } else { request.columns } {
        let (title, leaves) = match (column.among(&fields), column.among(&leaf_names)) {
            (Ok(field), _) => {
                let leaves = 0..leaf_names.len();
                let own = leaves.filter(|&leaf| schema.get_column_root_idx(leaf) == field);
                (fields[field], own.collect())
            }
            (_, Ok(leaf)) if matches!(column, Column::Title(_)) => (&*leaf_names[leaf], vec![leaf]),
            (Err(error), _) => return Err(error),
        };
        let open = |leaf| Leaf::new(file, &metadata, leaf, request);
        let named = |name| (leaves.iter()).find(|&&it| leaf_names[it] == format!("{title}.{name}"));
        let (values, paths) = match (&leaves[..], named("bytes"), named("path")) {
            (&[only], ..) => (open(only)?, None),
            ([_, _], Some(&bytes), Some(&path)) => (open(bytes)?, Some(open(path)?)),
            _ if wants_all => continue,
            _ => {
                let parts = wording::quoted_list(leaves.iter().map(|&leaf| &leaf_names[leaf]));
                let cause = format!("{column} has the parts {parts}");
                return Err(Error::config(cause).with_help("name one of them, or list several"));
            }
        };
        let is_small = !values.holds_files() && values.plain_bytes() <= rows * MOST_KEPT_BYTES;
        table.titles.push(title.to_owned());
        table.columns.push(if is_small && paths.is_none() {
            let mut cells = CellStore::default();
            let kept = values.for_each(|cell| cells.push(cell, request.limits));
            kept.map_err(|error| error.within(column))?;
            Cells::Kept(cells.finish())
        } else {
            Cells::Paged(Box::new(PagedColumn { values, paths }))
        });
    }
    Ok(table)
}

fn footer(file: &RangedFile, limits: &Limits) -> Result<ParquetMetaData> {
    let tail = file.read(file.len().saturating_sub(FOOTER_REQUEST_BYTES)..file.len())?;
    refuse_lfs_pointer(&tail)?;
    let Some((rest, &[a, b, c, d, b'P', b'A', b'R', b'1'])) = tail.split_last_chunk() else {
        return Err(damaged("it does not end as Parquet does"));
    };
    let len = u32::from_le_bytes([a, b, c, d]);
    let end = file.len() - 8;
    let Some(start) = end.checked_sub(len.into()) else {
        return Err(damaged("its footer would be longer than the file"));
    };
    let len = limits.array().admit(len.into(), "the footer")?;
    let footer = match rest.len().checked_sub(len) {
        Some(start) => tail.slice(start..rest.len()),
        None => file.read(start..end)?,
    };
    match thrift::schema_depth(&footer) {
        None => Err(damaged("its footer cannot be read")),
        Some(depth) if depth > limits.max_nesting() => {
            let cause = format!("its columns are nested {depth} levels deep");
            let help = "if that is right, raise --max-nesting (in Rust, Limits::nesting)";
            Err(Error::new(ErrorKind::Limit, cause).with_help(help))
        }
        Some(_) => guarded(|| ParquetMetaDataReader::decode_metadata(&footer).map_err(damaged)),
    }
}

fn features(metadata: &ParquetMetaData, limits: &Limits) -> serde_json::Value {
    let notes = metadata.file_metadata().key_value_metadata();
    let note = notes
        .into_iter()
        .flatten()
        .find(|it| it.key == "huggingface");
    let json = note.and_then(|note| text::json(note.value.as_ref()?.as_bytes(), limits).ok());
    json.unwrap_or_default()["info"]["features"].clone()
}

/// Calls the crate, which may panic on damage that it did not foresee.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    threads::catching(work).unwrap_or_else(|message| Err(damaged(message)))
}

fn damaged(cause: impl Display) -> Error {
    Error::corrupt(format!(
        "the Parquet file is cut short or damaged ({cause})"
    ))
}
