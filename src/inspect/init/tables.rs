//! Tasks from the columns of tables: those that name the photos beside them, and Parquet files that
//! hold the images themselves.

use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::json;

use super::guess::{self, FileAccess, Guess, Kind, Outcome};
use super::names;
use super::tasks::DraftTasks;
use crate::dataset::index::natural_order;
use crate::dataset::{Dataset, SampleNames};
use crate::error::Result;
use crate::io::format;
use crate::io::memory_source::MemorySource;
use crate::io::source::{FileTree, Glob, OwnSource, TreeFile, extension_start};
use crate::io::table::{Cell, Column, Table, TableFormat, TableRequest};
use crate::task::MAX_CHANNELS;
use crate::wording;

/// A column is judged by this many of its rows, and a column of files by no more than these bytes.
const JUDGED_ROWS: usize = 256;
const JUDGED_BYTES: usize = 256 << 20;
/// No more tables than this are searched for a column of ids.
const TRIED_TABLES: usize = 64;

const LABEL_WORDS: [&str; 7] = [
    "label", "class", "categor", "target", "species", "breed", "tags",
];
const TEXT_WORDS: [&str; 5] = ["caption", "text", "prompt", "description", "sentence"];
const ID_WORDS: [&str; 7] = ["file", "image", "img", "photo", "path", "name", "id"];

pub(super) struct TableSearch<'a> {
    pub source: &'a Arc<dyn FileTree>,
    pub access: &'a FileAccess<'a>,
    /// All files under the root.
    pub paths: &'a [String],
}

/// Tables with the same titles.
struct TableGroup<'a> {
    paths: Vec<&'a str>,
    first: Table,
    id_column: Option<usize>,
}

impl<'a> TableSearch<'a> {
    /// Adds a task for each column of the Parquet files whose rows are the samples. It gives the
    /// files that it has used.
    pub fn add_parquet(&self, tasks: &mut DraftTasks) -> Result<Vec<&'a str>> {
        let all = self.paths.iter().map(String::as_str);
        let mut paths: Vec<_> = all
            .filter(|it| TableFormat::of(it) == Some(TableFormat::Parquet))
            .collect();
        let Some(&path) = paths.first() else {
            return Ok(paths);
        };
        let first = self.read(path, &[])?;
        // Another folder may hold another of the hub's configurations.
        let mut last = (names::folder_of(path), true);
        paths.retain(|&path| {
            if last.0 != names::folder_of(path) {
                let is_alike = self
                    .read(path, &[])
                    .is_ok_and(|it| it.titles == first.titles);
                last = (names::folder_of(path), is_alike);
            }
            last.1
        });
        let id_column = None;
        self.add_columns(
            TableGroup {
                paths,
                first,
                id_column,
            },
            tasks,
        )
    }

    /// As that, for those of the `unused` tables that name the samples of `dataset`.
    pub fn add_beside(
        &self,
        dataset: &Dataset,
        unused: Vec<&'a str>,
        tasks: &mut DraftTasks,
    ) -> Result<Vec<&'a str>> {
        let is_table = |path: &&str| {
            // The example of an answer in a competition has the titles of the labels.
            let is_example = path.to_lowercase().contains("submission");
            TableFormat::of(path).is_some_and(|it| it != TableFormat::Spaced) && !is_example
        };
        let mut tables = unused
            .into_iter()
            .filter(is_table)
            .take(TRIED_TABLES)
            .peekable();
        if tables.peek().is_none() {
            return Ok(Vec::new());
        }
        let samples = SampleNames::new(&dataset.graph.tasks, &dataset.index.ids);
        let mut groups = IndexMap::<Vec<String>, TableGroup<'_>>::new();
        for path in tables {
            if let Ok(first) = self.read(path, &[])
                && let id_column @ Some(_) = id_column(&first, path, &samples)
            {
                let group = groups.entry(first.titles.clone());
                let paths = Vec::new();
                group
                    .or_insert(TableGroup {
                        paths,
                        first,
                        id_column,
                    })
                    .paths
                    .push(path);
            }
        }
        let mut used = Vec::new();
        for group in groups.into_values() {
            used.extend(self.add_columns(group, tasks)?);
        }
        Ok(used)
    }

    fn read(&self, path: &str, columns: &[Column]) -> Result<Table> {
        let request = TableRequest {
            columns,
            has_titles: true,
            limits: self.access.limits,
            pages: &Arc::default(),
        };
        Table::read(self.source, TreeFile::at(path), request)
    }

    fn add_columns(
        &self,
        mut group: TableGroup<'a>,
        tasks: &mut DraftTasks,
    ) -> Result<Vec<&'a str>> {
        let pattern = self.pattern_for(&mut group.paths);
        let titles = &group.first.titles;
        let mut left_out = Vec::new();
        let count = tasks.entries.len();
        for (column, title) in titles.iter().enumerate() {
            if Some(column) == group.id_column || title.is_empty() {
                continue;
            }
            let Some(mut guess) = self.guess_column(&group, column)? else {
                left_out.push(title);
                continue;
            };
            guess.spec.table = Some(pattern.clone());
            guess.spec.column = Some(vec![title.as_str().into()]);
            guess.spec.id_column = group.id_column.map(|it| titles[it].as_str().into());
            tasks.add_from(
                title.trim(),
                guess,
                &format!("the column {title:?} of {pattern}"),
            );
        }
        if tasks.entries.len() == count {
            return Ok(Vec::new());
        }
        if !left_out.is_empty() {
            let others = wording::quoted_list(left_out);
            tasks.notes.push(format!(
                "other tasks could take a \"column\" of {pattern}: {others}"
            ));
        }
        Ok(group.paths)
    }

    /// A pattern for these files and no others. If there is none, only the first file is kept.
    fn pattern_for(&self, paths: &mut Vec<&'a str>) -> String {
        let (stem, extension) = paths[0].split_at(extension_start(paths[0]));
        let mut parts: Vec<&str> = stem.split('/').collect();
        paths.retain(|path| path.split('/').count() == parts.len() && path.ends_with(extension));
        for path in &*paths {
            for (part, own) in parts
                .iter_mut()
                .zip(path[..extension_start(path)].split('/'))
            {
                *part = if *part == own { own } else { "*" };
            }
        }
        let pattern = parts.join("/") + extension;
        let count = |glob: Glob| self.paths.iter().filter(|path| glob.matches(path)).count();
        if Glob::new(&pattern).is_ok_and(|glob| count(glob) == paths.len()) {
            return pattern;
        }
        paths.truncate(1);
        paths[0].to_owned()
    }

    fn guess_column(&self, group: &TableGroup<'_>, column: usize) -> Result<Option<Guess>> {
        let table = &group.first;
        let title = &table.titles[column];
        if let Some(label) = declared_label(table, title) {
            return Ok(Some(Guess::new(label)));
        }
        let cells = judged_cells(table, column)?;
        let number = |cell: &Cell| cell.number(table.allows_decimal_commas);
        let are_numbers = cells.iter().all(|cell| number(cell).is_some());
        let has_fractions = cells
            .iter()
            .filter_map(number)
            .any(|it| it.fract().abs() > 0.0);
        let is_prose = |cell: &&Cell| matches!(cell, Cell::Text(it) if it.split(' ').count() > 3);
        let distinct = BTreeSet::from_iter(cells.iter().map(Cell::to_string)).len();
        let repeats_names = !are_numbers && 3 * distinct <= cells.len();
        Ok(match cells.first() {
            None => None,
            Some(Cell::File(_)) => self.guess_files(title, cells)?,
            _ if are_numbers && has_fractions => Some(Guess::new(Kind::Vector)),
            Some(Cell::Text(_)) if has_word(title, &TEXT_WORDS) => Some(Guess::new(Kind::Text)),
            _ if has_word(title, &LABEL_WORDS) => self.guess_label(group, title)?,
            _ if 2 * cells.iter().filter(is_prose).count() > cells.len() => {
                Some(Guess::new(Kind::Text))
            }
            // A column that says which rows are held out is no class.
            _ if cells
                .iter()
                .any(|it| matches!(it, Cell::Text(it) if names::split_named(it).is_some())) =>
            {
                None
            }
            Some(Cell::Text(_)) if repeats_names => self.guess_label(group, title)?,
            _ => None,
        })
    }

    fn guess_files(&self, title: &str, cells: Vec<Cell>) -> Result<Option<Guess>> {
        let mut files = MemorySource::new();
        let mut paths = Vec::new();
        for (row, cell) in cells.into_iter().enumerate() {
            if let Cell::File(bytes) = cell
                && let Ok(name) = format::name_for(&bytes)
            {
                paths.push(format!("{row}/{name}"));
                files.add_file(format!("{row}/{name}"), bytes.to_vec());
            }
        }
        if paths.is_empty() {
            return Ok(None);
        }
        let source = &OwnSource::open(Arc::new(files))?;
        let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
        let access = FileAccess {
            source,
            ..*self.access
        };
        let Outcome::Guessed(mut guess) = guess::guess(&access, title, &paths)? else {
            return Ok(None);
        };
        if matches!(guess.kind, Kind::Classification(_)) {
            guess.add_caveat(format!("its classes are those of {} rows", paths.len()));
        }
        Ok(Some(*guess))
    }

    /// It reads the column in all tables, since the last may have a class of its own.
    fn guess_label(&self, group: &TableGroup<'_>, title: &str) -> Result<Option<Guess>> {
        let mut labels = LabelCensus::default();
        for path in &group.paths {
            let table = self.read(path, &[title.into()])?;
            for row in 0..table.rows {
                labels.add(table.cell(0, row)?);
            }
        }
        Ok(labels.guess())
    }
}

/// The filled cells of some rows from all over a table.
fn judged_cells(table: &Table, column: usize) -> Result<Vec<Cell>> {
    let mut cells = Vec::new();
    let mut bytes = 0;
    for row in (0..table.rows).step_by(table.rows.div_ceil(JUDGED_ROWS).max(1)) {
        let cell = table.cell(column, row)?;
        if let Cell::File(file) = &cell {
            bytes += file.len();
        }
        cells.extend((!cell.is_empty()).then_some(cell));
        if bytes > JUDGED_BYTES {
            break;
        }
    }
    Ok(cells)
}

fn has_word(title: &str, words: &[&str]) -> bool {
    words.iter().any(|word| title.to_lowercase().contains(word))
}

/// The column in which most rows name a sample. Mere numbers may be anything, so they need a title
/// that says so.
fn id_column(table: &Table, path: &str, samples: &SampleNames<'_>) -> Option<usize> {
    let rank = |column: usize| {
        if table.rows > 0 && table.holds_file(column, 0) {
            return None;
        }
        let cells = judged_cells(table, column).ok()?;
        let are_numbers = cells.iter().all(|cell| cell.number(false).is_some());
        let names = cells
            .iter()
            .filter_map(|cell| cell.clone().into_text().ok());
        let found = BTreeSet::from_iter(names.filter_map(|name| samples.find_from(path, &name)));
        let is_titled = has_word(&table.titles[column], &ID_WORDS);
        let fits = 2 * found.len() > cells.len() && (is_titled || !are_numbers);
        fits.then_some((!are_numbers, found.len(), std::cmp::Reverse(column)))
    };
    let (.., best) = (0..table.titles.len()).filter_map(rank).max()?;
    Some(best.0)
}

/// The label that Hugging Face's `datasets` has noted for a column.
fn declared_label(table: &Table, title: &str) -> Option<Kind> {
    let (names, is_in_list) = table.declared_classes(title)?;
    Some(Kind::Label {
        classes: json!(names),
        multiple: is_in_list.then_some(true),
        separator: None,
        ignore: None,
    })
}

/// The different labels of a task.
#[derive(Default)]
pub(super) struct LabelCensus {
    words: BTreeSet<String>,
    has_lists: bool,
    /// Among names it is a class, as in `none`, `mild` and `severe`. Among numbers it marks a gap.
    none: Option<String>,
}

impl LabelCensus {
    pub fn add(&mut self, cell: Cell) {
        match cell {
            Cell::List(items) => {
                self.has_lists = true;
                items.into_iter().for_each(|item| self.add(item));
            }
            _ if self.words.len() > MAX_CHANNELS => {}
            Cell::Text(word) if word.trim().eq_ignore_ascii_case("none") => self.none = Some(word),
            cell if cell.is_empty() || cell.number(false).is_some_and(f64::is_nan) => {}
            cell => self
                .words
                .extend(cell.into_text().map(|it| it.trim().to_owned())),
        }
    }

    /// What parts the classes in a cell, if there are fewer parts than different cells, and one of
    /// them also stands alone.
    fn separator(&self) -> Option<&'static str> {
        ["|", ";", ",", " "].into_iter().find(|separator| {
            let lists = self.words.iter().filter(|word| word.contains(separator));
            let mut listed = lists.flat_map(|word| word.split(separator));
            listed.any(|part| self.words.contains(part.trim()))
                && self.parts(separator).len() < self.words.len()
        })
    }

    fn parts(&self, separator: &str) -> BTreeSet<String> {
        let parts = self.words.iter().flat_map(|word| word.split(separator));
        let parts = parts.map(str::trim).filter(|part| !part.is_empty());
        parts.map(str::to_owned).collect()
    }

    pub fn guess(mut self) -> Option<Guess> {
        let separator = self.separator().filter(|_| !self.has_lists);
        if let Some(separator) = separator {
            self.words = self.parts(separator);
        }
        let index = |word: &String| {
            let number = word.parse::<f64>().ok().filter(|it| it.fract() == 0.0)?;
            (-1.0..MAX_CHANNELS as f64)
                .contains(&number)
                .then_some(number as i64)
        };
        let indices: Option<Vec<i64>> = self.words.iter().map(index).collect();
        let mut names = Vec::from_iter(self.words);
        names.extend(self.none.filter(|_| indices.is_none()));
        names.sort_by(|a, b| natural_order(a, b));
        let classes = match indices {
            _ if !(2..=MAX_CHANNELS).contains(&names.len()) => return None,
            Some(indices) => json!(indices.into_iter().max()? + 1),
            None => json!(names),
        };
        let multiple = (self.has_lists || separator.is_some()).then_some(true);
        let separator = separator.filter(|it| *it != " ");
        Some(Guess::new(Kind::Label {
            classes,
            multiple,
            separator,
            ignore: None,
        }))
    }
}
