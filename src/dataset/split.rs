//! Which ids a split has.

use super::index::Ids;
use super::search::Search;
use super::{Dataset, SampleId};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::Formats;
use crate::io::source::{self, TreeFile};
use crate::io::text;
use crate::limits::Limits;
use crate::wording;

#[derive(Clone, Debug)]
pub(crate) enum SplitSelection {
    /// The ids that start with any of these.
    Prefixes(Vec<String>),
    /// Each names a sample, as a line of a list does.
    Ids(Vec<String>),
    /// A text file below the root, with a sample on each line.
    File(String),
}

impl SplitSelection {
    /// The samples that are selected, in order.
    pub fn resolve(&self, dataset: &Dataset, limits: &Limits) -> Result<Vec<SampleId>> {
        match self {
            Self::Prefixes(prefixes) => {
                let is_selected = |&sample: &SampleId| {
                    let id = dataset.id(sample);
                    prefixes.iter().any(|prefix| id.starts_with(prefix))
                };
                Ok(dataset.samples().filter(is_selected).collect())
            }
            Self::Ids(listed) => {
                SampleNames::of(dataset).find_all(listed.iter().map(String::as_str))
            }
            Self::File(path) => {
                let path = source::below_root(path)?;
                let read = || {
                    let bytes = dataset.tree.read(TreeFile::at(&path), limits.array())?;
                    SampleNames::of(dataset).find_all(text::lines(&text::decode(&bytes)?))
                };
                read().map_err(|error| error.in_file(dataset.tree.locate(&path)))
            }
        }
    }
}

/// The ways in which a line can name a sample. Paths are told by the tasks' patterns and not by
/// their files, so a list names the same samples in a pack.
struct SampleNames<'a> {
    ids: &'a Ids,
    formats: Formats,
    searches: Vec<Search>,
}

impl<'a> SampleNames<'a> {
    fn of(dataset: &'a Dataset) -> Self {
        let mut formats = Formats::default();
        let mut searches = Vec::new();
        for task in dataset.graph.tasks.iter() {
            formats = task.storage().formats.clone();
            // A pack opens without the user's format that its patterns end in.
            if !task.storage().is_shared()
                && let Ok(Some(search)) = Search::of(task)
            {
                searches.push(search);
            }
        }
        Self {
            ids: &dataset.index.ids,
            formats,
            searches,
        }
    }

    fn find_all<'l>(&self, lines: impl Iterator<Item = &'l str>) -> Result<Vec<SampleId>> {
        let mut found = Vec::new();
        let mut unknown = Vec::new();
        for line in lines {
            match self.find_line(line) {
                Some(sample) => found.push(sample),
                // A spreadsheet writes an empty row as its separators.
                None if line.chars().all(separates_columns) => {}
                None => unknown.push(line),
            }
        }
        if !unknown.is_empty() {
            return Err(self.not_found(&unknown));
        }
        found.sort_unstable();
        found.dedup();
        Ok(found)
    }

    fn find_line(&self, line: &str) -> Option<SampleId> {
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

    fn find_id(&self, id: &str) -> Option<SampleId> {
        self.ids.find(id).map(SampleId::new)
    }

    /// The sample of an id, an id with an extension, or a path below the root.
    fn find_whole(&self, name: &str) -> Option<SampleId> {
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
        searches.find_map(|search| search.sample_at(path, self.ids))
    }

    fn not_found(&self, lines: &[&str]) -> Error {
        let quoted = wording::list(lines.iter().map(|line| format!("{line:?}")));
        let example = wording::nearest(lines[0], self.ids.iter()).or(self.ids.iter().next());
        let help = format!(
            "list one id per line, such as {:?}, or the path of one of its files; \
             remove any titles, and the samples that are gone",
            example.unwrap_or_default()
        );
        let cause = format!("no task has a file for {quoted}");
        Error::new(ErrorKind::Missing, cause).with_help(help)
    }
}

/// Whether a spreadsheet puts this between its cells.
fn separates_cells(character: char) -> bool {
    matches!(character, ',' | ';' | '\t')
}

fn separates_columns(character: char) -> bool {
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
fn tidied(path: &str) -> String {
    let parts = path.split(['/', '\\']);
    let named: Vec<&str> = parts.filter(|part| !matches!(*part, "" | ".")).collect();
    named.join("/")
}
