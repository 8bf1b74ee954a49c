//! Shared files that are tables with a row for each frame, and which row a sample gets.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::nearest::{Timeline, none_is_near, time_of};
use super::shared_files::probe_by_reading;
use super::{IdRank, SharedFiles, TaskSource};
use crate::array::Array;
use crate::dataset::index::{Entries, EntryId, Ids, Listing, natural_order};
use crate::dataset::sequences::{folder_and_name, frame_digits, without_camera_numbers};
use crate::error::{Error, ErrorKind, Result};
use crate::io::format::{self, Header, Precedence, Probed, Stack};
use crate::io::source::RangedFile;
use crate::runtime::digest::Digest;
use crate::task::{Decoder, Task};
use crate::wording;

/// A larger file of vectors is read row by row, as images always are, if its format allows that.
const LARGEST_KEPT_BYTES: u64 = 64 << 20;

/// An entry is a whole table. The sample's id tells the row.
pub(in crate::dataset) struct SharedRows {
    files: SharedFiles,
    ids: Arc<Ids>,
    /// For each file, the positions of the ids that it is for.
    samples: Vec<Vec<u32>>,
    /// For each file, why it does not fit them. That is found when a row is first read.
    misfits: Vec<OnceLock<Option<Error>>>,
    /// For each file, its array if that is read one row at a time.
    stacks: Vec<OnceLock<Option<Stack>>>,
    /// The ids of the rows, if those are the samples.
    listing: Option<Listing>,
    /// With `nearest`, the times in each file.
    timelines: Vec<Timeline>,
}

impl TaskSource for SharedRows {
    fn id_rank(&self) -> Option<IdRank> {
        self.within().is_none().then_some(IdRank::Rows)
    }

    fn list_ids(&mut self, report: &mut dyn FnMut(Error)) -> Option<&Listing> {
        let mut ids = Ids::default();
        for file in (0..self.files.count()).map(EntryId::new) {
            let limits = self.files.task.decoder().limits();
            let count = self.count_rows(file).and_then(|count| {
                let what = format!("the index of {count} rows");
                limits
                    .array()
                    .admit((count as u64).saturating_mul(16), what)?;
                Ok(count)
            });
            let count = count.map_err(|error| report(error.in_file(self.files.locate(file))));
            let folder = self.files.folder(file);
            let slash = if folder.is_empty() { "" } else { "/" };
            for row in 0..count.unwrap_or(0) {
                let frame = row.saturating_add(self.first_row());
                ids.push(&format!("{folder}{slash}{frame}"));
            }
        }
        let mut sorted: Vec<&str> = ids.iter().collect();
        sorted.sort_by(|a, b| natural_order(a, b));
        Some(self.listing.insert(Listing {
            entries: vec![Some(EntryId::new(0)); sorted.len()],
            ids: Arc::new(sorted.into_iter().collect()),
        }))
    }

    fn assign(&mut self, ids: &Arc<Ids>, report: &mut dyn FnMut(Error)) -> Entries {
        if self.listing.take().is_some() {
            // Ids that were made from the rows cannot be numbered otherwise.
            self.misfits.fill(OnceLock::from(None));
        }
        let mut assigned = self.files.assign(ids, report);
        if let Entries::PerSample(entries) = &mut assigned {
            self.ids = ids.clone();
            for (sample, file) in (0..).zip(entries.iter()) {
                if let Some(file) = file {
                    self.samples[file.index()].push(sample);
                }
            }
            match self.within() {
                Some(within) => self
                    .keep_those_near_rows(entries, within)
                    .unwrap_or_else(report),
                None => self.keep_those_with_rows(entries, report),
            }
        }
        assigned
    }

    fn path(&self, file: EntryId, id: &str) -> Option<String> {
        self.files.path(file, id)
    }

    fn stamp(&self, file: EntryId, id: &str) -> Result<Option<u64>> {
        let stamp = self.files.stamp(file, id)?;
        if self.first_row() == 0 && self.within().is_none() {
            return Ok(stamp);
        }
        let row = self.row(file, id).map(|row| row as u64);
        Ok(Some(Digest::default().numbers(stamp).numbers(row).finish()))
    }

    fn probe(&self, file: EntryId, id: &str) -> Result<Probed> {
        let Some(Stack { row, .. }) = self.stack(file)? else {
            return Ok(probe_by_reading(self, file, id));
        };
        let shape = self.files.task.decoder().shape_when_read(&row.shape);
        Ok(Probed {
            header: Some(Header::new(row.dtype, shape)),
            ..Probed::default()
        })
    }

    fn read(&self, file: EntryId, id: &str, _: Option<Bytes>) -> Result<Array> {
        let rows = self.rows(file, None)?;
        let misfit = || self.table(file, rows.clone()).misfit();
        if self.within().is_none()
            && let Some(error) = self.misfits[file.index()].get_or_init(misfit)
        {
            return Err(error.clone());
        }
        let decoder = self.files.task.decoder();
        decoder.arrange(match self.stack(file)?.zip(self.row(file, id)) {
            Some((stack, row)) => stack.read(row, decoder.limits())?,
            None => row_in(&rows, self.row(file, id))?,
        })
    }

    fn has_pictures(&self) -> bool {
        self.files.has_pictures()
    }

    fn tables(&self) -> Vec<RowTable<'_>> {
        let is_by_number =
            |&file: &usize| !self.samples[file].is_empty() && self.within().is_none();
        let in_use = (0..self.files.count()).filter(is_by_number);
        let table_of = |file| Some(self.table(file, self.rows(file, None).ok()?));
        in_use.map(EntryId::new).filter_map(table_of).collect()
    }
}

impl SharedRows {
    pub fn new(files: SharedFiles) -> Self {
        Self {
            ids: Arc::default(),
            samples: vec![Vec::new(); files.count()],
            misfits: vec![OnceLock::new(); files.count()],
            stacks: (0..files.count()).map(|_| OnceLock::new()).collect(),
            listing: None,
            timelines: Vec::new(),
            files,
        }
    }

    fn first_row(&self) -> usize {
        self.files.task.spec().first_row.unwrap_or(0)
    }

    fn within(&self) -> Option<f64> {
        self.files.task.spec().nearest
    }

    /// The row that a sample gets in its file, which may be past the end.
    fn row(&self, file: EntryId, id: &str) -> Option<usize> {
        match self.within() {
            Some(within) => self
                .timelines
                .get(file.index())?
                .nearest(time_of(id).ok()?, within),
            None => frame_of(id)?.checked_sub(self.first_row()),
        }
    }

    /// Takes the file from each sample that has no row near its time. The times decide which
    /// samples there are, so a damaged table is an error at once.
    fn keep_those_near_rows(&mut self, entries: &mut [Option<EntryId>], within: f64) -> Result<()> {
        for file in (0..self.files.count()).map(EntryId::new) {
            let timeline = match self.samples[file.index()].is_empty() {
                true => Ok(Timeline::default()),
                false => self.rows(file, None).and_then(|rows| times_in(&rows)),
            };
            self.timelines
                .push(timeline.map_err(|error| error.in_file(self.files.locate(file)))?);
        }
        let has_files = entries.iter().any(Option::is_some);
        for (id, entry) in self
            .ids
            .iter()
            .zip(&mut *entries)
            .filter(|(_, it)| it.is_some())
        {
            time_of(id)?;
            entry.take_if(|file| self.row(*file, id).is_none());
        }
        if has_files && entries.iter().all(Option::is_none) {
            return Err(none_is_near(within));
        }
        Ok(())
    }

    /// Takes the file from each sample that has no row in it.
    fn keep_those_with_rows(&self, entries: &mut [Option<EntryId>], report: &mut dyn FnMut(Error)) {
        let mut counts = vec![None; self.files.count()];
        let mut unnumbered = Vec::new();
        for (id, entry) in self.ids.iter().zip(entries) {
            let Some(file) = *entry else {
                continue;
            };
            let count =
                *counts[file.index()].get_or_insert_with(|| self.rows_to_expect(file, report));
            let row = self.row(file, id);
            if frame_of(id).is_none() {
                unnumbered.push(id);
            }
            if row.is_none_or(|row| row >= count) {
                *entry = None;
            }
        }
        if !unnumbered.is_empty() {
            report(ids_without_numbers(&unnumbered));
        }
    }

    /// A damaged table is taken to have every row. Like any damaged file, it then fails only the
    /// samples that read it.
    fn rows_to_expect(&self, file: EntryId, report: &mut dyn FnMut(Error)) -> usize {
        let error = match self.count_rows(file) {
            Ok(count) => return count,
            Err(error) => error,
        };
        // These may pass, and two ranks must not come to different samples because of that.
        if matches!(error.kind(), ErrorKind::Io | ErrorKind::Memory) {
            report(error.in_file(self.files.locate(file)));
        }
        usize::MAX
    }

    fn stack(&self, file: EntryId) -> Result<Option<&Stack>> {
        let known = &self.stacks[file.index()];
        if let Some(stack) = known.get() {
            return Ok(stack.as_ref());
        }
        let (task, in_tree) = (&self.files.task, self.files.in_tree(file));
        let decoder = task.decoder();
        let mut stack = None;
        if Stack::may_be_in(decoder.formats(), in_tree.path) {
            let ranged = RangedFile::open(&self.files.tree, in_tree)?;
            let is_large = ranged.len() > LARGEST_KEPT_BYTES.min(decoder.limits().array().bytes);
            if task.is_image() || is_large {
                stack = Stack::open(ranged, &decoder.options())?;
            }
        }
        Ok(known.get_or_init(|| stack).as_ref())
    }

    fn count_rows(&self, file: EntryId) -> Result<usize> {
        if let Some(stack) = self.stack(file)? {
            return Ok(stack.count);
        }
        let decoder = self.files.task.decoder();
        let in_tree = self.files.in_tree(file);
        let options = decoder.options();
        let probed = format::probe(decoder.formats(), &*self.files.tree, in_tree, &options)?;
        Ok(match probed.header {
            Some(header) => table_shape(in_tree.path, &header.shape, decoder)?[0],
            None => self.rows(file, probed.bytes)?.shape()[0],
        })
    }

    /// A file's array, with its rows along the first axis. Those of a stack are left empty.
    fn rows(&self, file: EntryId, fetched: Option<Bytes>) -> Result<Array> {
        if let Some(stack) = self.stack(file)? {
            return Array::new(Vec::<u8>::new(), [stack.count, 0]);
        }
        let decoder = self.files.task.decoder();
        self.files.parsed(file, fetched, |path, bytes| {
            let table = format::read(decoder.formats(), path, bytes, &decoder.options())?;
            let shape = table_shape(path, table.shape(), decoder)?;
            table.reshape(shape)
        })
    }

    fn table(&self, file: EntryId, rows: Array) -> RowTable<'_> {
        let id_of = |&sample: &u32| self.ids.get(sample as usize);
        RowTable {
            path: self.files.in_tree(file).path,
            rows,
            ids: self.samples[file.index()].iter().map(id_of).collect(),
            usage: RowUsage::of(&self.files.task),
            first_row: self.first_row(),
        }
    }
}

/// A table, with the ids that it is for, whether or not they have a row in it.
pub(crate) struct RowTable<'a> {
    pub path: &'a str,
    pub rows: Array,
    pub ids: Vec<&'a str>,
    usage: RowUsage,
    /// The number of the frame that has it.
    first_row: usize,
}

/// What a task makes of its rows.
#[derive(Clone, Copy)]
struct RowUsage {
    /// A vector, such as a steering angle, may hold for all cameras. A pose or a list is of one.
    is_for_all_cameras: bool,
    /// Whether the task is known to take the first column for data.
    reads_first_column: bool,
}

impl RowUsage {
    fn of(task: &Task) -> Self {
        let is_matrix = task.decoder().is_matrix();
        Self {
            is_for_all_cameras: !is_matrix && !task.is_image() && !task.geometry().is_list(),
            reads_first_column: match &task.storage().selection {
                Some(selection) => selection.0.contains(&0),
                None => is_matrix || task.is_image(),
            },
        }
    }
}

impl RowTable<'_> {
    pub fn row_count(&self) -> usize {
        self.rows.shape()[0]
    }

    /// The row that an id names, which may be past the end.
    pub fn row_of(&self, id: &str) -> Option<usize> {
        frame_of(id)?.checked_sub(self.first_row)
    }

    /// Why samples would get the rows of others, if anything shows that.
    pub fn misfit(&self) -> Option<Error> {
        let numbers: HashSet<usize> = self.ids.iter().filter_map(|id| self.row_of(id)).collect();
        self.named_by_times()
            .or_else(|| self.shared_row())
            .or_else(|| self.other_numbering(&numbers))
            .or_else(|| self.counted_from_one(&numbers))
            .or_else(|| self.numbered_titles(&numbers))
    }

    /// The fraction of a Unix time would be taken for the number of a frame.
    fn named_by_times(&self) -> Option<Error> {
        let is_time = |id: &&&str| time_of(id).is_ok_and(|time| time >= 1e9);
        let id = self
            .ids
            .iter()
            .filter(|id| folder_and_name(id).1.contains('.'))
            .find(is_time)?;
        let help = "set \"nearest\" to the largest difference from the times in its first column";
        Some(Error::config(format!("the id {id:?} is a time, and numbers no row")).with_help(help))
    }

    fn shared_row(&self) -> Option<Error> {
        let mut owners = HashMap::new();
        for &id in &self.ids {
            if let Some(row) = self.row_of(id).filter(|&row| row < self.row_count())
                && let Some(owner) = owners.insert(row, id)
                && !(self.usage.is_for_all_cameras
                    && without_camera_numbers(owner) == without_camera_numbers(id))
            {
                let cause = format!("the ids {owner:?} and {id:?} would both get row {row}");
                let help = "a sample gets the row of the last number in its id; give each \
                            sequence a table of its own, as with \"{folder}/poses.txt\", or give \
                            each camera its own tasks, so that an id names only a frame";
                return Some(Error::config(cause).with_help(help));
            }
        }
        None
    }

    /// The first column, if it could number the rows.
    fn whole_first_column(&self) -> Option<Vec<usize>> {
        let whole = |first: f64| {
            let frame = (first >= 0.0 && first.fract() == 0.0).then_some(first as usize);
            frame?.checked_sub(self.first_row)
        };
        first_column(&self.rows)?.map(whole).collect()
    }

    fn other_numbering(&self, numbers: &HashSet<usize>) -> Option<Error> {
        if self.usage.reads_first_column || numbers.len() < 2 {
            return None;
        }
        let column = self.whole_first_column()?;
        let listed: HashSet<usize> = column.iter().copied().collect();
        // A table that has lost a frame lists only some of the samples, but each of them once.
        let lists_some = listed.len() == column.len() && listed.is_subset(numbers);
        if !lists_some && !numbers.is_subset(&listed) {
            return None;
        }
        let is_astray = |&(_, number): &(usize, &usize)| {
            numbers.contains(number) && column.get(*number) != Some(number)
        };
        let (row, number) = column.iter().enumerate().find(is_astray)?;
        let (row_of_number, number) = (*number, number + self.first_row);
        let cause = format!(
            "its first column numbers the samples in another order: row {row} starts with \
             {number}, but sample {number} would get row {row_of_number}"
        );
        let help = "sort the rows by that column, with a row of nan for each number from 0 that it \
                    lacks; if the column is data, list it in \"select\"";
        Some(Error::config(cause).with_help(help))
    }

    fn counted_from_one(&self, numbers: &HashSet<usize>) -> Option<Error> {
        let count = self.row_count();
        if numbers.len() != count || !(1..=count).all(|number| numbers.contains(&number)) {
            return None;
        }
        let (first, last) = (self.first_row + 1, self.first_row + count);
        let cause = format!(
            "the ids run from {first} to {last}, but its {count} rows count from {}",
            self.first_row
        );
        let help = format!("set \"first_row\": {first}, or put a row of nan before the first");
        Some(Error::config(cause).with_help(help))
    }

    /// pandas gives columns without names the titles 0, 1, 2 and so on.
    fn numbered_titles(&self, numbers: &HashSet<usize>) -> Option<Error> {
        let &[count, columns @ (2..)] = self.rows.shape() else {
            return None;
        };
        let is_csv = self.path.to_ascii_lowercase().ends_with(".csv");
        if !is_csv || numbers.iter().max()?.checked_add(2) != Some(count) {
            return None;
        }
        let mut first = vec![0.0_f64; columns];
        self.rows.read(0, &mut first);
        let counts_up = first.iter().zip(0..).all(|(&a, b)| a == f64::from(b));
        let cause = "it has one row too many, and its first, 0, 1 and so on, looks like titles";
        let help = "put # before the titles; if they are a row, remove the spare one at the end";
        counts_up.then(|| Error::config(cause).with_help(help))
    }
}

/// The number of an id's frame. One that is too large for any table gives `usize::MAX`.
fn frame_of(id: &str) -> Option<usize> {
    Some(id[frame_digits(id)?].parse().unwrap_or(usize::MAX))
}

/// The first number of each row, if a table has several columns.
fn first_column(table: &Array) -> Option<impl Iterator<Item = f64>> {
    let &[count, columns @ (2..)] = table.shape() else {
        return None;
    };
    Some((0..count).map(move |row| {
        let mut first = [0.0];
        table.read(row * columns, &mut first);
        first[0]
    }))
}

fn times_in(table: &Array) -> Result<Timeline> {
    let Some(times) = first_column(table) else {
        let error = Error::shape("with \"nearest\", each row is a time and then some numbers");
        return Err(error.with_help("put the times in the first column, or remove the key"));
    };
    Ok(Timeline::new(times.zip(0..).collect()))
}

fn ids_without_numbers(ids: &[&str]) -> Error {
    let quoted = wording::list(ids.iter().map(|id| format!("{id:?}")));
    let cause = format!("\"rows\" needs a number in each id, and there is none in {quoted}");
    let help = "a sample gets the row whose index is the last number in its id; \
                let the \"files\" of the other tasks match only numbered frames";
    Error::config(cause).with_help(help)
}

/// The shape of a file's array as a table, with its rows along the first axis.
fn table_shape(path: &str, shape: &[usize], decoder: Decoder<'_>) -> Result<Vec<usize>> {
    let is_text = decoder.formats().precedence(path) == Some(Precedence::Text);
    match *shape {
        [] => Err(Error::shape("it holds one number, and no rows").with_help("remove \"rows\"")),
        // Text of one line has one axis, and so has what NumPy saves of it. Otherwise, each number
        // of such an array is a row.
        [columns] if is_text || decoder.is_matrix() => Ok(vec![1, columns]),
        _ => Ok(shape.to_vec()),
    }
}

/// The row that a sample gets.
fn row_in(table: &Array, row: Option<usize>) -> Result<Array> {
    let count = table.shape()[0];
    let Some(row) = row.filter(|&row| row < count) else {
        let cause = format!("the table has changed since it was opened, and has {count} rows");
        return Err(Error::shape(cause).with_help("open the dataset again"));
    };
    table.rows(row..row + 1).reshape(&table.shape()[1..])
}
