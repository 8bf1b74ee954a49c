//! The ways in which a line of a list or a cell of a table can name a sample.
//!
//! Paths are told by the tasks' patterns and not by their files, so a list names the same samples
//! in a pack.

use std::collections::HashMap;

use super::SampleId;
use super::index::Ids;
use super::search::Search;
use crate::io::format::Formats;
use crate::io::source::{self, extension_start};
use crate::task::Task;

pub(crate) struct SampleNames<'a> {
    /// A search among a million ids in natural order would take longer than reading their table.
    positions: HashMap<&'a str, u32>,
    formats: Formats,
    searches: Vec<Search>,
}

impl<'a> SampleNames<'a> {
    pub fn new(tasks: &[Task], ids: &'a Ids) -> Self {
        let mut formats = Formats::default();
        let mut searches = Vec::new();
        for task in tasks {
            formats = task.storage().formats.clone();
            // A pack opens without the user's format that its patterns end in.
            if !task.storage().is_shared()
                && let Ok(Some(search)) = Search::of(task)
            {
                searches.push(search);
            }
        }
        let mut positions = HashMap::with_capacity(ids.len());
        positions.extend(ids.iter().zip(0..));
        Self {
            positions,
            formats,
            searches,
        }
    }

    /// The sample of a line, or else of its first column.
    pub fn find_line(&self, line: &str) -> Option<SampleId> {
        if let Some(sample) = self.find_id(line) {
            return Some(sample);
        }
        // A name may have spaces in it where something else separates the columns.
        let wide_column = first_column(line, separates_cells);
        let column = first_column(line, separates_columns);
        // A line of two paths ends in the second, but it stands for the first.
        let is_a_file = |name: &str| self.formats.split(name).is_some();
        let readings = [line, wide_column, column];
        for name in readings {
            let starts_with_a_file = |start: &&str| start.len() < name.len() && is_a_file(start);
            let mut found = self.find_whole(name);
            if found.is_none() && !readings.iter().any(starts_with_a_file) {
                found = self.find_by_end(name);
            }
            if found.is_some() {
                return found;
            }
        }
        None
    }

    /// The sample that the file at `path` calls `name`.
    pub fn find_from(&self, path: &str, name: &str) -> Option<SampleId> {
        let beside = source::beside(path, name).filter(|beside| beside != name);
        (beside.and_then(|beside| self.find_whole(&beside)))
            .or_else(|| self.find_whole(name))
            .or_else(|| self.find_by_end(name))
            // Kaggle's `train.csv` is about the folder `train`.
            .or_else(|| self.find_whole(&format!("{}/{name}", &path[..extension_start(path)])))
    }

    fn find_id(&self, id: &str) -> Option<SampleId> {
        Some(SampleId::new(*self.positions.get(id)? as usize))
    }

    /// The sample of an id, an id with an extension, or a path below the root.
    pub(super) fn find_whole(&self, name: &str) -> Option<SampleId> {
        let path = tidied(name);
        if let Some(sample) = self.find_id(name).or_else(|| self.find_id(&path)) {
            return Some(sample);
        }
        let (stem, _) = self.formats.split(&path)?;
        self.find_id(stem).or_else(|| self.find_path(&path))
    }

    /// The sample of the longest path below the root that `name` ends in.
    fn find_by_end(&self, name: &str) -> Option<SampleId> {
        let path = tidied(name);
        self.formats.split(&path)?;
        let mut ends = path.match_indices('/').map(|(slash, _)| &path[slash + 1..]);
        ends.find_map(|end| self.find_path(end))
    }

    fn find_path(&self, path: &str) -> Option<SampleId> {
        let mut searches = self.searches.iter();
        searches.find_map(|search| search.sample_at(path, |id| self.find_id(id)))
    }
}

/// Whether a spreadsheet puts this between its cells.
fn separates_cells(character: char) -> bool {
    matches!(character, ',' | ';' | '\t')
}

pub(super) fn separates_columns(character: char) -> bool {
    separates_cells(character) || character.is_whitespace()
}

/// The start of a line, up to a separator or between the quotes that spreadsheets write.
fn first_column(line: &str, is_separator: fn(char) -> bool) -> &str {
    if let Some((quoted, _)) = line.strip_prefix('"').and_then(|rest| rest.split_once('"')) {
        return quoted;
    }
    line.split(is_separator).next().unwrap_or(line).trim_end()
}

/// A path with single slashes between its parts, and no `./`.
pub(super) fn tidied(path: &str) -> String {
    let parts = path.split(['/', '\\']);
    let named: Vec<&str> = parts.filter(|part| !matches!(*part, "" | ".")).collect();
    named.join("/")
}
