//! Columns of CSV, TSV, JSON Lines and Parquet files. Nothing here knows of tasks.

mod cell;
pub(crate) mod delimited;
mod json_lines;
#[cfg(feature = "parquet")]
mod parquet;

use std::fmt;
use std::sync::Arc;

use cell::CellStore;
pub(crate) use cell::{Cell, DecimalMarks, is_unknown, parse_number};
pub(crate) use json_lines::cell_in_json;
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};
use crate::io::format::refuse_lfs_pointer;
use crate::io::source::{FileTree, RangedFile, TreeFile, extension_start};
use crate::io::text;
use crate::limits::Limits;
use crate::runtime::cache::BoundedCache;
use crate::wording;

/// A column of a [table](crate::Task::with_table). It is made from a title or from an index.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "give a column's title, or its index from 0")]
#[non_exhaustive]
pub enum Column {
    /// Counted from 0.
    Index(usize),
    /// In any letter case. In JSON Lines and Parquet, `a.b` is the field `b` inside `a`.
    Title(String),
}

impl From<usize> for Column {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

impl From<&str> for Column {
    fn from(title: &str) -> Self {
        Self::Title(title.to_owned())
    }
}

impl From<String> for Column {
    fn from(title: String) -> Self {
        Self::Title(title)
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => write!(f, "column {index}"),
            Self::Title(title) => write!(f, "column {title:?}"),
        }
    }
}

impl Column {
    /// Its position among the columns with these titles.
    fn among(&self, titles: &[impl AsRef<str>]) -> Result<usize> {
        let titles = titles.iter().map(AsRef::as_ref);
        let title = match self {
            Self::Index(index) if *index < titles.len() => return Ok(*index),
            Self::Index(index) => {
                let count = wording::counted(titles.len(), "column");
                let cause = format!("there is no column {index}: the table has {count}");
                return Err(Error::config(cause).with_help("count the columns from 0"));
            }
            Self::Title(title) => title,
        };
        let lower = title.trim().to_lowercase();
        let is_alike = |other: &str| other.trim().to_lowercase() == lower;
        for fits in [
            &(|other: &str| other == title) as &dyn Fn(&str) -> bool,
            &is_alike,
        ] {
            let mut found = titles.clone().enumerate().filter(|(_, other)| fits(other));
            match (found.next(), found.next()) {
                (Some((index, _)), None) => return Ok(index),
                (Some((first, _)), Some((second, _))) => {
                    let cause = format!("columns {first} and {second} have the title {title:?}");
                    return Err(Error::config(cause).with_help("rename one, or give its index"));
                }
                (None, _) => {}
            }
        }
        Err(wording::unknown(ErrorKind::Config, "column", title, titles))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TableFormat {
    /// With commas, semicolons or tabs.
    Csv,
    /// With spaces between its columns.
    Spaced,
    JsonLines,
    Parquet,
}

impl TableFormat {
    pub fn of(path: &str) -> Option<Self> {
        Some(match &*path[extension_start(path)..].to_lowercase() {
            ".csv" | ".tsv" => Self::Csv,
            ".txt" => Self::Spaced,
            ".jsonl" | ".ndjson" => Self::JsonLines,
            ".parquet" | ".pq" => Self::Parquet,
            _ => return None,
        })
    }
}

/// The decoded pages of all tables of one task, by their column and their place in its file.
pub(crate) type PageCache = BoundedCache<(u64, u64), Arc<[Cell]>>;

/// What is wanted of a table.
#[derive(Clone, Copy)]
pub(crate) struct TableRequest<'a> {
    /// Without any, all are wanted that a task could read.
    pub columns: &'a [Column],
    /// Whether text has a line of titles.
    pub has_titles: bool,
    pub limits: &'a Limits,
    #[cfg_attr(not(feature = "parquet"), allow(dead_code))]
    pub pages: &'a Arc<PageCache>,
}

impl TableRequest<'_> {
    /// The position of each wanted column among those with these titles.
    fn positions(&self, titles: &[impl AsRef<str>]) -> Result<Vec<usize>> {
        if self.columns.is_empty() {
            return Ok((0..titles.len()).collect());
        }
        self.columns.iter().map(|it| it.among(titles)).collect()
    }
}

/// Some columns of one table, in the order in which they were asked for.
#[derive(Default)]
pub(crate) struct Table {
    pub titles: Vec<String>,
    columns: Vec<Cells>,
    pub rows: usize,
    /// The line on which each row starts, counted from 1. Parquet has none.
    lines: Vec<u32>,
    /// Whether something other than commas parts the cells.
    pub allows_decimal_commas: bool,
    /// What Hugging Face's `datasets` has noted of each column.
    features: serde_json::Value,
    pub stamp: u64,
}

enum Cells {
    Kept(CellStore),
    #[cfg(feature = "parquet")]
    Paged(Box<parquet::PagedColumn>),
}

impl Table {
    /// The names that Hugging Face's `datasets` has noted for the indices in a column, and whether
    /// its cells are lists of them.
    pub fn declared_classes(&self, title: &str) -> Option<(Vec<&str>, bool)> {
        let feature = &self.features[title];
        let in_list = feature.get("feature").or(feature.get(0));
        let names = in_list.unwrap_or(feature).get("names")?.as_array()?;
        let names = names.iter().map(|name| name.as_str());
        Some((names.collect::<Option<_>>()?, in_list.is_some()))
    }

    /// Its errors name the file.
    pub fn read(
        tree: &Arc<dyn FileTree>,
        file: TreeFile<'_>,
        request: TableRequest<'_>,
    ) -> Result<Self> {
        let read = || {
            let Some(format) = TableFormat::of(file.path) else {
                return Err(Error::config("this is not named as a table is")
                    .with_help("give a .csv, .tsv, .txt, .jsonl or .parquet file"));
            };
            let file = RangedFile::open(tree, file)?;
            let mut table = match format {
                TableFormat::Parquet => read_parquet(&file, request)?,
                _ => {
                    let bytes = tree.read(file.in_tree(), request.limits.array())?;
                    Self::parse(&bytes, format, request)?
                }
            };
            table.stamp = file.stamp();
            Ok(table)
        };
        read().map_err(|error: Error| error.in_file(tree.locate(file.path)))
    }

    fn parse(bytes: &[u8], format: TableFormat, request: TableRequest<'_>) -> Result<Self> {
        refuse_lfs_pointer(bytes)?;
        let text = text::decode(bytes)?;
        match format {
            TableFormat::JsonLines => json_lines::read(&text, request),
            _ => delimited::read(&text, format == TableFormat::Spaced, request),
        }
    }

    /// A table of text, given the line of each of its rows.
    fn of_lines(titles: Vec<String>, columns: Vec<CellStore>, mut lines: Vec<u32>) -> Self {
        lines.shrink_to_fit();
        Self {
            titles,
            columns: columns
                .into_iter()
                .map(|it| Cells::Kept(it.finish()))
                .collect(),
            rows: lines.len(),
            lines,
            ..Self::default()
        }
    }

    pub fn cell(&self, column: usize, row: usize) -> Result<Cell> {
        match &self.columns[column] {
            Cells::Kept(cells) => Ok(cells.get(row)),
            #[cfg(feature = "parquet")]
            Cells::Paged(cells) => cells.get(row),
        }
    }

    /// Whether a cell is known to hold a file without being read.
    #[cfg_attr(not(feature = "parquet"), allow(unused_variables))]
    pub fn holds_file(&self, column: usize, row: usize) -> bool {
        match &self.columns[column] {
            Cells::Kept(_) => false,
            #[cfg(feature = "parquet")]
            Cells::Paged(cells) => cells.holds_file(row),
        }
    }

    /// Whether reading one of its cells may take decompressing many.
    pub fn has_costly_rows(&self) -> bool {
        self.columns.iter().any(|cells| match cells {
            Cells::Kept(_) => false,
            #[cfg(feature = "parquet")]
            Cells::Paged(cells) => cells.is_compressed(),
        })
    }

    /// Frees the columns after the first `count`.
    pub fn keep_columns(&mut self, count: usize) {
        self.columns.truncate(count);
    }

    /// A row's line if the table is text, and otherwise its index.
    pub fn line(&self, row: usize) -> usize {
        self.lines.get(row).map_or(row, |&line| line as usize)
    }

    /// Such as "line 7" or "row 6".
    pub fn place(&self, row: usize) -> String {
        let unit = if self.lines.is_empty() { "row" } else { "line" };
        format!("{unit} {}", self.line(row))
    }
}

#[cfg(feature = "parquet")]
use parquet::read as read_parquet;

#[cfg(not(feature = "parquet"))]
fn read_parquet(_: &RangedFile, _: TableRequest<'_>) -> Result<Table> {
    let cause = "this build cannot read Parquet files";
    Err(Error::new(ErrorKind::Unsupported, cause)
        .with_help("turn on the Cargo feature \"parquet\""))
}
