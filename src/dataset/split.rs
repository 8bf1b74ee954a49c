//! Which ids a split has.

use super::index::Ids;
use super::sample_names::{SampleNames, separates_columns};
use super::{Dataset, SampleId};
use crate::error::{Error, ErrorKind, Result};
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
    /// A text file below the root with a sample on each line, or the table of some task.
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
            Self::Ids(listed) => find_all(dataset, listed.iter().map(String::as_str)),
            Self::File(path) => {
                let path = source::below_root(path)?;
                if let Some(samples) = samples_of_table(dataset, &path) {
                    return Ok(samples);
                }
                let read = || {
                    let bytes = dataset.tree.read(TreeFile::at(&path), limits.array())?;
                    find_all(dataset, text::lines(&text::decode(&bytes)?))
                };
                read().map_err(|error| error.in_file(dataset.tree.locate(&path)))
            }
        }
    }
}

/// The samples that have a row in the table at `path`, if some task reads that.
fn samples_of_table(dataset: &Dataset, path: &str) -> Option<Vec<SampleId>> {
    let mut sources = dataset
        .graph
        .tasks
        .ids()
        .filter_map(|task| dataset.task_source(task));
    sources.find_map(|source| source.samples_listed_in(path))
}

fn find_all<'a>(dataset: &Dataset, lines: impl Iterator<Item = &'a str>) -> Result<Vec<SampleId>> {
    let ids = &dataset.index.ids;
    let names = SampleNames::new(&dataset.graph.tasks, ids);
    let mut found = Vec::new();
    let mut unknown = Vec::new();
    for line in lines {
        match names.find_line(line) {
            Some(sample) => found.push(sample),
            // A spreadsheet writes an empty row as its separators.
            None if line.chars().all(separates_columns) => {}
            None => unknown.push(line),
        }
    }
    if !unknown.is_empty() {
        return Err(not_found(&unknown, ids));
    }
    found.sort_unstable();
    found.dedup();
    Ok(found)
}

fn not_found(lines: &[&str], ids: &Ids) -> Error {
    let quoted = wording::list(lines.iter().map(|line| format!("{line:?}")));
    let example = wording::nearest(lines[0], ids.iter()).or(ids.iter().next());
    let help = format!(
        "list one id per line, such as {:?}, or the path of one of its files; \
         remove any titles, and the samples that are gone",
        example.unwrap_or_default()
    );
    let cause = format!("no task has a file for {quoted}");
    Error::new(ErrorKind::Missing, cause).with_help(help)
}
