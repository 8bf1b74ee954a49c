//! JSON Lines: an object, or else a list, on each line.

use indexmap::IndexSet;
use serde_json::Value;

use super::{Cell, CellStore, Column, Table, TableRequest};
use crate::error::{Error, ErrorKind, Result};
use crate::io::text;
use crate::limits::Limits;
use crate::wording;

pub(super) fn read(contents: &str, request: TableRequest<'_>) -> Result<Table> {
    let mut wanted = request.columns.to_vec();
    let mut columns: Vec<CellStore> = Vec::new();
    let mut was_found = Vec::new();
    let mut first_keys = IndexSet::new();
    let mut lines = Vec::new();
    let line_end = if contents.contains('\n') { '\n' } else { '\r' };
    for (line, written) in (1..).zip(contents.split(line_end)) {
        if written.trim().is_empty() {
            continue;
        }
        let at_line = |error: Error| error.within(format!("line {line}"));
        let row = parse_row(written, request.limits).map_err(at_line)?;
        if lines.is_empty() {
            first_keys.extend(
                row.as_object()
                    .into_iter()
                    .flat_map(|it| it.keys().cloned()),
            );
            wanted = by_key(&wanted, &first_keys)?;
            columns.resize_with(wanted.len(), CellStore::default);
            was_found.resize(wanted.len(), false);
        }
        for ((column, cells), was_found) in wanted.iter().zip(&mut columns).zip(&mut was_found) {
            let value = field(&row, column);
            *was_found |= value.is_some();
            let cell = match value.map_or(Ok(Cell::Null), cell_of) {
                Err(_) if request.columns.is_empty() => Cell::Null,
                cell => cell.map_err(|error| at_line(error.within(column)))?,
            };
            cells.push(&cell, request.limits)?;
        }
        lines.push(line);
    }
    if lines.is_empty() {
        return Err(Error::corrupt("the table has no rows"));
    }
    if let Some(lacking) = was_found.iter().position(|&was_found| !was_found) {
        wanted[lacking].among(&Vec::from_iter(&first_keys))?;
    }
    let title = |column| match column {
        Column::Title(title) => title,
        Column::Index(index) => index.to_string(),
    };
    let titles = wanted.into_iter().map(title).collect();
    Ok(Table::of_lines(titles, columns, lines))
}

fn parse_row(line: &str, limits: &Limits) -> Result<Value> {
    let help = "write one whole JSON object on each line, with null in place of NaN";
    match text::json(line.as_bytes(), limits) {
        Ok(row) if row.is_object() || row.is_array() => Ok(row),
        Ok(_) => Err(Error::corrupt("it is no JSON object").with_help(help)),
        Err(error) if error.kind() == ErrorKind::Corrupt => {
            // The parser has seen only this line, and would call it the first.
            let cause = error.cause().replace("at line 1 column", "at character");
            Err(Error::corrupt(cause).with_help(help))
        }
        Err(error) => Err(error),
    }
}

/// The keys of objects may come in any order, so an index means a key of the first row.
fn by_key(columns: &[Column], keys: &IndexSet<String>) -> Result<Vec<Column>> {
    let keys = Vec::from_iter(keys);
    if columns.is_empty() {
        return Ok(keys.iter().map(|key| key.as_str().into()).collect());
    }
    let resolved = |column: &Column| match column {
        Column::Index(_) if !keys.is_empty() => Ok(keys[column.among(&keys)?].as_str().into()),
        _ => Ok(column.clone()),
    };
    columns.iter().map(resolved).collect()
}

fn field<'a>(row: &'a Value, column: &Column) -> Option<&'a Value> {
    match column {
        Column::Index(index) => row.get(index),
        Column::Title(title) => nested_field(row, title),
    }
}

fn nested_field<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let own = |key: &str| match value {
        Value::Array(items) => items.get(key.parse::<usize>().ok()?),
        _ => value.get(key).or_else(|| {
            let mut fields = value.as_object()?.iter();
            fields.find_map(|(other, it)| other.trim().eq_ignore_ascii_case(key).then_some(it))
        }),
    };
    own(path).or_else(|| {
        let (outer, inner) = path.split_once('.')?;
        nested_field(own(outer)?, inner)
    })
}

/// The cell that a JSON file is, or that `key` names in it.
pub(crate) fn cell_in_json(bytes: &[u8], key: Option<&str>, limits: &Limits) -> Result<Cell> {
    let document = text::json(bytes, limits)?;
    let Some(key) = key else {
        return cell_of(&document);
    };
    let Some(value) = nested_field(&document, &key.replace('/', ".")) else {
        let keys = document.as_object().into_iter().flat_map(|it| it.keys());
        let keys: Vec<&str> = keys.map(String::as_str).collect();
        return Err(wording::unknown(ErrorKind::Missing, "key", key, keys));
    };
    cell_of(value)
}

fn cell_of(value: &Value) -> Result<Cell> {
    Ok(match value {
        Value::Null => Cell::Null,
        Value::Bool(truth) => Cell::Integer(i64::from(*truth)),
        Value::String(text) => Cell::Text(text.clone()),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(integer), _) => Cell::Integer(integer),
            // A float would change the last digits of such an id.
            (None, Some(large)) => Cell::Text(large.to_string()),
            (None, None) => Cell::Float(number.as_f64().unwrap_or(f64::NAN)),
        },
        Value::Array(items) => Cell::List(items.iter().map(cell_of).collect::<Result<_>>()?),
        // Hugging Face's form of an image.
        Value::Object(fields) if fields.contains_key("path") && value["bytes"].is_null() => {
            cell_of(&value["path"])?
        }
        Value::Object(fields) => {
            let keys = wording::quoted_list(fields.keys());
            return Err(
                Error::config(format!("it holds an object with the keys {keys}"))
                    .with_help("name one of them after the column's title and a dot"),
            );
        }
    })
}
