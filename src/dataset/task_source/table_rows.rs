//! A row of a table for each sample: which sample a row is for, and what its cells hold.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

use super::file_memo::FileMemo;
use super::{IdRank, SourceWarning, StoredPart, TaskSource};
use crate::array::{Array, ImagePart, PartRequest};
use crate::dataset::SampleId;
use crate::dataset::index::{Entries, EntryId, Ids, Listing, natural_order};
use crate::dataset::sample_names::{SampleNames, tidied};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::{self, Probed};
use crate::io::source::{self, FileTree, Glob, TreeFile};
use crate::io::table::{Cell, Column, DecimalMarks, Table, TableFormat, TableRequest};
use crate::runtime::digest::Digest;
use crate::runtime::threads::Workers;
use crate::task::{TableColumns, Task};
use crate::wording;

/// An entry is a row, counted through all tables.
pub(in crate::dataset) struct TableRows {
    tree: Arc<dyn FileTree>,
    task: Task,
    columns: TableColumns,
    /// All tasks of the dataset, by whose patterns a path can name a sample.
    all_tasks: Vec<Task>,
    tables: Vec<TableFile>,
    /// Whether text holds the names of classes.
    are_names: bool,
    /// It is there between listing the ids and assigning them.
    listing: Option<Listing>,
    /// The row of each sample, whether or not its cell is filled.
    row_of_sample: Vec<Option<EntryId>>,
    /// How many rows are for no sample, and the first of them.
    unmatched: Option<(usize, String)>,
    memo: FileMemo,
}

struct TableFile {
    path: String,
    /// What the ids of its rows start with, if no column has them.
    name: String,
    first_entry: usize,
    /// The task's columns, and after them that of the ids.
    table: Table,
    stamp: u64,
}

#[derive(Clone, Copy)]
struct Row<'a> {
    file: &'a TableFile,
    index: usize,
}

enum Contents {
    Array(Array),
    /// A name that tells its format, and its bytes.
    File(String, Bytes),
}

impl TableRows {
    /// Reads the tables, apart from the files in them. It is `None` if there are none.
    pub fn open(
        tree: &Arc<dyn FileTree>,
        task: &Task,
        columns: &TableColumns,
        all_tasks: &[Task],
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let glob = Glob::new(&columns.table)?;
        let mut found = glob.find(&**tree, |path| TableFormat::of(path).is_some())?;
        found.sort_by(|a, b| natural_order(&a.path, &b.path));
        let wanted = columns.values.iter().chain(&columns.id).cloned();
        let request = TableRequest {
            columns: &Vec::from_iter(wanted),
            has_titles: columns.has_titles,
            limits: task.decoder().limits(),
            pages: &Arc::default(),
        };
        let read = |index: usize| Table::read(tree, found[index].in_tree(), request);
        let mut source = Self {
            tree: tree.clone(),
            task: task.clone(),
            columns: columns.clone(),
            all_tasks: all_tasks.to_vec(),
            tables: Vec::new(),
            are_names: false,
            listing: None,
            row_of_sample: Vec::new(),
            unmatched: None,
            memo: FileMemo::default(),
        };
        workers.run("tables", found.len(), read, |index, table| {
            let path = &found[index].path;
            let digest = Digest::default().text(path).text(&columns.to_string());
            source.tables.push(TableFile {
                path: path.clone(),
                name: glob.name_of(path).to_owned(),
                first_entry: source.count(),
                stamp: digest.number(table.stamp).finish(),
                table,
            });
            Ok(())
        })?;
        if source.count() >= u32::MAX as usize {
            let cause = format!("its tables have {} rows, over the limit", source.count());
            return Err(Error::new(ErrorKind::Limit, cause).with_help("take fewer tables"));
        }
        source.look_at_whole_columns()?;
        Ok((!found.is_empty()).then_some(source))
    }

    /// Settles what one cell cannot tell: whether it is a name, and what a comma in it means.
    fn look_at_whole_columns(&mut self) -> Result<()> {
        let reader = self.task.representation().cell_reader();
        if let Some(reader) = reader.filter(|_| self.columns.values.len() == 1) {
            let rows = self.rows().filter(|row| !row.holds_file());
            // A cell that cannot be read is reported when the rows are assigned.
            let are_names = reader.are_names(&mut rows.filter_map(|row| row.cell(0).ok()));
            self.are_names = are_names;
            return self.check_declared_classes();
        }
        for file in &self.tables {
            let may_have_commas = file.table.allows_decimal_commas && !self.task.is_image();
            for column in (0..self.columns.values.len()).filter(|_| may_have_commas) {
                let mut marks = DecimalMarks::default();
                for row in file.rows() {
                    let noted = marks.note(&row.cell(column)?.into_text()?, row.line());
                    noted.map_err(|error| error.in_file(self.tree.locate(&file.path)))?;
                }
            }
        }
        Ok(())
    }

    /// Refuses tables that note another index for a class than the task or an earlier table has.
    fn check_declared_classes(&self) -> Result<()> {
        let (Some(classes), Column::Title(title)) = (self.task.classes(), &self.columns.values[0])
        else {
            return Ok(());
        };
        let mut places = HashMap::new();
        // Names may repeat, as ImageNet's `crane` does.
        let mut known: Vec<&str> = classes.names().iter().map(String::as_str).collect();
        for file in &self.tables {
            let Some((names, _)) = file.table.declared_classes(title) else {
                continue;
            };
            places.extend(known.iter().copied().zip(0_usize..));
            let is_numeral = |name: &str| name.parse::<u64>().is_ok();
            for (index, &name) in names.iter().enumerate() {
                let other = places.get(name).filter(|_| known.get(index) != Some(&name));
                if let Some(other) = other.filter(|_| !is_numeral(name)) {
                    let cause = format!(
                        "it notes {name:?} as class {index}, but that is class {other} in \
                         \"classes\" or in an earlier table"
                    );
                    let help = "list the classes in the order that the tables note, and save \
                                all tables with one order";
                    let error = Error::new(ErrorKind::Label, cause).with_help(help);
                    return Err(error.in_file(self.tree.locate(&file.path)));
                }
            }
            known = names;
        }
        Ok(())
    }

    fn count(&self) -> usize {
        let last = self.tables.last();
        last.map_or(0, |file| file.first_entry + file.table.rows)
    }

    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.tables.iter().flat_map(TableFile::rows)
    }

    fn row(&self, entry: EntryId) -> Row<'_> {
        let after = (self.tables).partition_point(|file| file.first_entry <= entry.index());
        let file = &self.tables[after - 1];
        let index = entry.index() - file.first_entry;
        Row { file, index }
    }

    fn locate(&self, row: Row<'_>) -> String {
        let place = row.file.table.place(row.index);
        format!("{}, {place}", self.tree.locate(&row.file.path))
    }

    /// The text that names a row's sample.
    fn id_cell(&self, row: Row<'_>) -> Result<String> {
        let text = match row.cell(self.columns.values.len()) {
            Ok(Cell::File(_)) => Err(Error::config("\"id_column\" holds files")
                .with_help("name a column of text or whole numbers")),
            cell => cell.and_then(Cell::into_text),
        };
        text.map_err(|error| error.in_file(self.locate(row)))
    }

    /// Each row's own id, if it makes the samples.
    fn own_ids(&self, report: &mut dyn FnMut(Error)) -> Result<Listing> {
        let mut ids = Ids::default();
        for row in self.rows() {
            if self.columns.id.is_none() {
                ids.push(&format!("{}/{}", row.file.name, row.index));
                continue;
            }
            let name = tidied(&self.id_cell(row)?);
            let split = self.task.decoder().formats().split(&name);
            ids.push(split.map_or(&name, |(stem, _)| stem));
        }
        let id_of = |entry: &EntryId| ids.get(entry.index());
        let mut entries: Vec<_> = (0..ids.len()).map(EntryId::new).collect();
        if let Some(nameless) = entries.iter().find(|entry| id_of(entry).is_empty()) {
            let error = Error::config("its \"id_column\" is empty").with_help("name its sample");
            report(error.in_file(self.locate(self.row(*nameless))));
            entries.retain(|entry| !id_of(entry).is_empty());
        }
        entries.sort_by(|a, b| natural_order(id_of(a), id_of(b)));
        if let Some(pair) = entries.windows(2).find(|it| id_of(&it[0]) == id_of(&it[1])) {
            report(self.two_rows(id_of(&pair[0]), pair[0], pair[1]));
        }
        entries.dedup_by_key(|entry| id_of(entry));
        Ok(Listing {
            ids: Arc::new(entries.iter().map(id_of).collect()),
            entries: entries.into_iter().map(Some).collect(),
        })
    }

    /// The row that names each of `ids`.
    fn matched_to(&mut self, ids: &Ids) -> Result<Vec<Option<EntryId>>> {
        let names = SampleNames::new(&self.all_tasks, ids);
        let mut entries = vec![None; ids.len()];
        let mut unmatched = None;
        for (entry, row) in (0..).map(EntryId::new).zip(self.rows()) {
            let name = self.id_cell(row)?;
            let Some(sample) = names.find_from(&row.file.path, &name) else {
                let first = || (0, format!("{name:?} in {}", self.locate(row)));
                unmatched.get_or_insert_with(first).0 += 1;
                continue;
            };
            if let Some(first) = entries[sample.index()].replace(entry) {
                return Err(self.two_rows(ids.get(sample.index()), first, entry));
            }
        }
        if let Some((_, first)) = unmatched.as_ref().filter(|it| it.0 == self.count())
            && ids.len() > 0
        {
            let cause = format!("no row names a sample: the first has {first}");
            let help = format!(
                "let \"id_column\" hold ids, such as {:?}, or paths from the table's folder or \
                 from \
                 the root; the ids follow from the other tasks' \"files\"",
                ids.get(0)
            );
            return Err(Error::new(ErrorKind::Missing, cause).with_help(help));
        }
        self.unmatched = unmatched;
        Ok(entries)
    }

    fn two_rows(&self, id: &str, first: EntryId, second: EntryId) -> Error {
        let other = self.locate(self.row(second));
        Error::config(format!(
            "this row and {other} are both for the sample {id:?}"
        ))
        .in_file(self.locate(self.row(first)))
        .with_help("keep one; a label that is \"multiple\" takes all its classes from one row")
    }

    /// Whether a row has the task. A cell that would fail later fails now, unless it is a file.
    fn is_filled(&self, row: Row<'_>) -> Result<bool> {
        if row.holds_file() {
            return Ok(true);
        }
        let cells = row.cells(self.columns.values.len())?;
        let allows_comma = row.file.table.allows_decimal_commas;
        let is_missing = |cell: &Cell| match self.task.representation().cell_reader() {
            Some(reader) if cells.len() == 1 => reader.is_missing(cell),
            _ => cell.is_empty() || cell.number(allows_comma).is_some_and(f64::is_nan),
        };
        if cells.iter().any(is_missing) {
            return Ok(false);
        }
        match &cells[..] {
            [Cell::File(_)] => {}
            [Cell::Text(path)] if self.task.is_image() => drop(candidates(row, path)?),
            _ => drop(self.array_in(row, cells)?),
        }
        Ok(true)
    }

    fn array_in(&self, row: Row<'_>, mut cells: Vec<Cell>) -> Result<Array> {
        let decoder = self.task.decoder();
        let allows_comma = row.file.table.allows_decimal_commas;
        let in_column = |column: &Column| {
            let column = column.clone();
            move |error: Error| error.within(column)
        };
        if let [column] = &self.columns.values[..] {
            let array = match self.task.representation().cell_reader() {
                Some(reader) => reader.stored(cells.remove(0), Some(self.are_names)),
                None => decoder.numbers_in(&cells[0], allows_comma),
            };
            return array.map_err(in_column(column));
        }
        let mut numbers = Vec::new();
        for (cell, column) in cells.iter().zip(&self.columns.values) {
            let array = decoder.numbers_in(cell, allows_comma);
            numbers.extend(array.map_err(in_column(column))?.to_vec::<f64>()?);
        }
        let len = numbers.len();
        Array::new(numbers, [len])
    }

    /// The path below the root of the file that a row names, if it does, and that file's stamp.
    fn named_file(&self, row: Row<'_>) -> Result<Option<(String, u64)>> {
        if !self.task.is_image() || row.holds_file() {
            return Ok(None);
        }
        let Cell::Text(written) = row.cell(0)? else {
            return Ok(None);
        };
        for path in candidates(row, &written)? {
            match self.tree.stamp(&path) {
                Err(error) if error.kind() == ErrorKind::Missing => {}
                stamp => return Ok(Some((path, stamp?))),
            }
        }
        let cause = format!("there is no file {written:?} beside the table or below the root");
        let help = "correct the path, or give the task \"files\" in place of a \"table\"";
        Err(Error::new(ErrorKind::Missing, cause).with_help(help))
    }

    fn contents(&self, entry: EntryId, fetched: Option<Bytes>) -> Result<Contents> {
        let (row, decoder) = (self.row(entry), self.task.decoder());
        let path = self.named_file(row)?.map(|(path, _)| path);
        let bytes = match (fetched, &path) {
            (Some(bytes), _) => bytes,
            (None, Some(path)) => (self.tree).read(TreeFile::at(path), decoder.limits().array())?,
            (None, None) => {
                let cells = row.cells(self.columns.values.len())?;
                let [Cell::File(bytes)] = &cells[..] else {
                    return self.array_in(row, cells).map(Contents::Array);
                };
                bytes.clone()
            }
        };
        let name = match (decoder.name_for(&bytes), path) {
            (_, Some(path)) if decoder.formats().is_own(&path) => path,
            (Err(_), Some(path)) => path,
            (name, _) => name?,
        };
        Ok(Contents::File(name, bytes))
    }
}

/// The paths that a cell may stand for: from its table's folder, and from the root.
fn candidates(row: Row<'_>, written: &str) -> Result<Vec<String>> {
    let from = |file| source::beside(file, written);
    let mut paths = Vec::from_iter([&*row.file.path, ""].into_iter().filter_map(from));
    paths.dedup();
    if paths.is_empty() {
        source::below_root(written)?;
    }
    Ok(paths)
}

impl TableFile {
    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..self.table.rows).map(|index| Row { file: self, index })
    }
}

impl Row<'_> {
    fn cell(self, column: usize) -> Result<Cell> {
        self.file.table.cell(column, self.index)
    }

    fn cells(self, count: usize) -> Result<Vec<Cell>> {
        (0..count).map(|column| self.cell(column)).collect()
    }

    fn holds_file(self) -> bool {
        self.file.table.holds_file(0, self.index)
    }

    fn line(self) -> usize {
        self.file.table.line(self.index)
    }
}

impl TaskSource for TableRows {
    fn id_rank(&self) -> Option<IdRank> {
        Some(match self.columns.id {
            Some(_) => IdRank::Column,
            None => IdRank::Own,
        })
    }

    fn list_ids(&mut self, report: &mut dyn FnMut(Error)) -> Option<&Listing> {
        let listing = self.own_ids(report).map_err(report);
        Some(self.listing.insert(listing.unwrap_or_default()))
    }

    fn assign(&mut self, ids: &Arc<Ids>, report: &mut dyn FnMut(Error)) -> Entries {
        let entries = match self.listing.take().map(|it| it.into_entries(ids)) {
            Some(Entries::PerSample(entries)) => Ok(entries),
            Some(_) => Ok(vec![None; ids.len()]),
            None => self.matched_to(ids),
        };
        let mut entries = entries.unwrap_or_else(|error| {
            report(error);
            vec![None; ids.len()]
        });
        self.row_of_sample = entries.clone();
        // In the order of the rows, so that each page is decoded once.
        let mut is_wanted = vec![false; self.count()];
        for entry in entries.iter().flatten() {
            is_wanted[entry.index()] = true;
        }
        let mut fault = None;
        for (row, is_wanted) in self.rows().zip(&mut is_wanted).filter(|(_, it)| **it) {
            match self.is_filled(row) {
                Ok(is_filled) => *is_wanted = is_filled,
                Err(error) => drop(fault.get_or_insert_with(|| error.in_file(self.locate(row)))),
            }
        }
        fault.into_iter().for_each(report);
        for entry in &mut entries {
            entry.take_if(|entry| !is_wanted[entry.index()]);
        }
        for file in &mut self.tables {
            file.table.keep_columns(self.columns.values.len());
        }
        self.all_tasks = Vec::new();
        Entries::PerSample(entries)
    }

    fn path(&self, entry: EntryId, _: &str) -> Option<String> {
        let row = self.row(entry);
        Some(match self.named_file(row) {
            Ok(Some((path, _))) => self.tree.locate(&path),
            _ => self.locate(row),
        })
    }

    fn file_name(&self, _: EntryId, _: &str) -> Option<String> {
        None
    }

    fn stamp(&self, entry: EntryId, _: &str) -> Result<Option<u64>> {
        let row = self.row(entry);
        let digest = Digest::default()
            .numbers([row.file.stamp, row.index as u64, self.are_names.into()])
            .numbers(self.named_file(row)?.map(|(_, stamp)| stamp));
        Ok(Some(digest.finish()))
    }

    fn probe(&self, entry: EntryId, _: &str) -> Result<Probed> {
        let decoder = self.task.decoder();
        let mut probed = Probed::default();
        if let Contents::File(name, bytes) = self.contents(entry, None)? {
            probed.header = format::header_in(decoder.formats(), &name, &bytes, &decoder.options());
            if let Some(header) = &mut probed.header {
                header.shape = decoder.shape_when_read(&header.shape);
            }
            probed.bytes = Some(bytes);
        }
        Ok(probed)
    }

    fn read(&self, entry: EntryId, _: &str, fetched: Option<Bytes>) -> Result<Array> {
        match self.contents(entry, fetched)? {
            Contents::Array(array) => Ok(array),
            Contents::File(name, bytes) => self.task.decoder().read(&name, bytes),
        }
    }

    fn read_part(
        &self,
        entry: EntryId,
        _: &str,
        fetched: Option<Bytes>,
        wanted: &PartRequest,
    ) -> Result<StoredPart<'_>> {
        let part = match self.contents(entry, fetched)? {
            Contents::Array(array) => ImagePart::whole(array),
            Contents::File(name, bytes) => {
                let (decoder, count) = (self.task.decoder(), self.count());
                (self.memo).read_part(decoder, (entry, count), &name, bytes, wanted)?
            }
        };
        Ok(part.into())
    }

    fn has_pictures(&self) -> bool {
        self.task.is_image()
    }

    fn index_files(&self) -> Vec<&str> {
        self.tables.iter().map(|file| &*file.path).collect()
    }

    fn samples_listed_in(&self, path: &str) -> Option<Vec<SampleId>> {
        let file = self.tables.iter().find(|file| file.path == path)?;
        let own = file.first_entry..file.first_entry + file.table.rows;
        let rows = self.row_of_sample.iter().enumerate();
        let listed = rows.filter(|(_, row)| row.is_some_and(|row| own.contains(&row.index())));
        Some(listed.map(|(sample, _)| SampleId::new(sample)).collect())
    }

    fn warnings(&self) -> Vec<SourceWarning> {
        let warning = |(count, first): &(usize, String)| SourceWarning {
            title: "rows for no sample",
            help: "add their files, or correct the \"id_column\"",
            item: format!("{}, such as {first}", wording::counted(*count, "row")),
        };
        self.unmatched.iter().map(warning).collect()
    }

    fn has_costly_rows(&self) -> bool {
        self.tables.iter().any(|file| file.table.has_costly_rows())
    }
}
