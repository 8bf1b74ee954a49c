//! Tables of text, whose cells are parted by commas, semicolons, tabs or spaces.
//!
//! The `csv` crate's parser is driven one cell at a time. Its own reader would keep the quotes of a
//! cell that has a space before it, and would let an open quote take in all later lines.

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::{Cell, CellStore, Column, Table, TableRequest};
use crate::error::{Error, Result};
use crate::wording;

/// Where several fit, the earlier is meant: a comma may also be a decimal mark.
const SEPARATORS: [u8; 3] = [b'\t', b';', b','];

/// It stands for any run of spaces and tabs.
const SPACES: u8 = b' ';

/// The separator and the titles are looked for among this many rows.
const PROBED_ROWS: usize = 64;

/// One row, or a heading.
pub(crate) struct Record {
    /// Counted from 1.
    line: usize,
    pub cells: Vec<String>,
}

/// The records of a text that are not blank.
pub(crate) struct Records<'a> {
    rest: &'a str,
    line: usize,
    /// The byte that lines are counted by.
    line_end: u8,
    separator: u8,
    parser: csv_core::Reader,
    buffer: Vec<u8>,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, separator: u8) -> Self {
        Self {
            rest: text,
            line: 1,
            line_end: if text.contains('\n') { b'\n' } else { b'\r' },
            separator,
            parser: ReaderBuilder::new().delimiter(separator).build(),
            buffer: vec![0; 256],
        }
    }

    /// Goes on with another text.
    pub fn restart(&mut self, text: &'a str, line: usize) {
        self.parser.reset();
        (self.rest, self.line) = (text, line);
    }

    fn advance(&mut self, bytes: usize) -> &'a str {
        let (passed, rest) = self.rest.split_at(bytes);
        self.line += passed.bytes().filter(|&byte| byte == self.line_end).count();
        self.rest = rest;
        passed
    }

    fn is_padding(&self, byte: u8) -> bool {
        byte == b' ' || byte == b'\t' && self.separator != b'\t'
    }

    fn skip(&mut self, is_skipped: impl Fn(&Self, u8) -> bool) {
        let bytes = self.rest.bytes();
        self.advance(bytes.take_while(|&byte| is_skipped(self, byte)).count());
    }

    /// The next cell, and whether it ends its record.
    fn cell(&mut self) -> (Result<String>, bool) {
        self.skip(Self::is_padding);
        let (mut read, mut written) = (0, 0);
        let is_last = loop {
            let input = &self.rest.as_bytes()[read..];
            let (result, more_read, more_written) =
                self.parser.read_field(input, &mut self.buffer[written..]);
            read += more_read;
            written += more_written;
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull => self.buffer.resize(2 * self.buffer.len(), 0),
                ReadFieldResult::Field { record_end } => break record_end,
                ReadFieldResult::End => break true,
            }
        };
        let line = self.line;
        let raw = self.advance(read);
        let text = String::from_utf8_lossy(&self.buffer[..written]);
        let Some(inside) = raw.strip_prefix('"') else {
            return (Ok(text.trim().to_owned()), is_last);
        };
        let mut quotes = inside.match_indices('"').map(|(place, _)| place).peekable();
        let mut closing = None;
        while let Some(place) = quotes.next().filter(|_| closing.is_none()) {
            closing = quotes.next_if_eq(&(place + 1)).is_none().then_some(place);
        }
        let after = closing.map(|place| &inside[place + 1..]);
        let after = after.map(|it| it.trim_end_matches(['\r', '\n', char::from(self.separator)]));
        match after.filter(|after| after.trim().is_empty()) {
            Some(spaces) => (Ok(text[..text.len() - spaces.len()].to_owned()), is_last),
            None => {
                let cause =
                    format!("line {line} opens a quote that does not close at its cell's end");
                let help = "put the whole cell between quotes, and double each quote inside it";
                (Err(Error::corrupt(cause).with_help(help)), is_last)
            }
        }
    }

    /// The words of the next line, up to one that starts a comment.
    fn words(&mut self) -> Vec<String> {
        let line = self.advance(self.rest.find(['\r', '\n']).unwrap_or(self.rest.len()));
        let words = line
            .split_whitespace()
            .take_while(|it| !it.starts_with('#'));
        words.map(str::to_owned).collect()
    }

    fn cells(&mut self) -> Result<Vec<String>> {
        let mut cells = Vec::new();
        loop {
            let (cell, is_last) = self.cell();
            cells.push(cell);
            if is_last {
                return cells.into_iter().collect();
            }
        }
    }

    /// The next record, even if all its cells are empty.
    pub fn next_with_blanks(&mut self) -> Option<Result<Record>> {
        self.skip(|it, byte| it.is_padding(byte) || byte == b'\r' || byte == b'\n');
        if self.rest.is_empty() {
            return None;
        }
        let line = self.line;
        let cells = match self.separator {
            SPACES => Ok(self.words()),
            _ => self.cells(),
        };
        Some(cells.map(|cells| Record { line, cells }))
    }
}

impl Iterator for Records<'_> {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        // A table of one column has `""` for an empty cell.
        let is_blank = |record: &Record| record.cells.len() != 1 && record.filled() == 0;
        std::iter::from_fn(|| self.next_with_blanks()).find(|it| !it.as_ref().is_ok_and(is_blank))
    }
}

impl Record {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

/// The first records of a text, if one separator parts their cells.
struct Dialect {
    separator: u8,
    records: Vec<Record>,
}

impl Dialect {
    fn new(text: &str, separator: u8) -> Self {
        let records = Records::new(text, separator).take(PROBED_ROWS);
        let records = records.flatten().collect();
        Self { separator, records }
    }

    /// How many cells most of the rows have, and how many rows have that many.
    fn width(&self) -> (usize, usize) {
        let widths = self.records.iter().map(|record| record.cells.len());
        let counted = widths
            .clone()
            .map(|it| (widths.clone().filter(|&w| w == it).count(), it));
        counted
            .max()
            .map_or((0, 0), |(count, width)| (width, count))
    }

    /// The widest of the first records that have all `titles`.
    fn with_titles(&self, titles: &[&str]) -> Option<&Record> {
        let has_all = |record: &&Record| {
            let cells = record.cells.iter().map(|cell| cell.to_lowercase());
            let has = |title: &&str| cells.clone().any(|it| it == title.trim().to_lowercase());
            titles.iter().all(has)
        };
        let candidates = self.records.iter().filter(has_all).rev();
        candidates.max_by_key(|record| record.filled().min(2))
    }

    /// The first record that is as wide as most, and is no heading with empty cells after it.
    fn likely_titles(&self) -> Option<&Record> {
        let (width, _) = self.width();
        let is_full = |it: &&Record| it.cells.len() == width && it.filled() >= width.min(2);
        self.records.iter().find(is_full)
    }
}

/// The separator, and the record that has the titles or else is the first row.
fn choose<'a>(dialects: &'a [Dialect], request: &TableRequest<'_>) -> Option<(u8, &'a Record)> {
    let titles: Vec<&str> = (request.columns.iter())
        .filter_map(|column| match column {
            Column::Title(title) => Some(title.as_str()),
            Column::Index(_) => None,
        })
        .collect();
    // Of equal ones the last is taken, and so the order is reversed.
    let dialects = dialects.iter().rev();
    let titled = dialects.clone().filter(|_| !titles.is_empty());
    let titled = titled.filter_map(|it| Some((it.separator, it.with_titles(&titles)?)));
    titled.max_by_key(|(_, it)| it.cells.len()).or_else(|| {
        let likeliest = dialects.max_by_key(|dialect| {
            let (width, rows) = dialect.width();
            if width > 1 { rows } else { 0 }
        })?;
        let first = match request.has_titles {
            true => likeliest.likely_titles(),
            false => likeliest.records.first(),
        };
        Some((likeliest.separator, first?))
    })
}

pub(super) fn read(text: &str, is_spaced: bool, request: TableRequest<'_>) -> Result<Table> {
    let separators: &[u8] = if is_spaced { &[SPACES] } else { &SEPARATORS };
    let dialects: Vec<_> = separators
        .iter()
        .map(|&it| Dialect::new(text, it))
        .collect();
    let Some((separator, first)) = choose(&dialects, &request) else {
        Records::new(text, separators[0]).next().transpose()?;
        return Err(Error::corrupt("the table has no rows"));
    };
    let width = first.cells.len();
    let positions = request.positions(&first.cells)?;
    let mut columns: Vec<_> = positions.iter().map(|_| CellStore::default()).collect();
    let mut lines = Vec::new();

    let mut records = Records::new(text, separator);
    if request.has_titles {
        let is_titles = |it: Result<Record>| it.is_ok_and(|record| record.line == first.line);
        records.by_ref().any(is_titles);
    }
    for record in records {
        let Record { line, cells } = record?;
        if cells.len() < width || cells[width..].iter().any(|cell| !cell.is_empty()) {
            let own = wording::counted(cells.len(), "cell");
            let cause = format!("line {line} has {own}, but line {} has {width}", first.line);
            let help = "write every row in full, with quotes around a cell that has a separator";
            return Err(Error::corrupt(cause).with_help(help));
        }
        for (column, &position) in columns.iter_mut().zip(&positions) {
            column.push(&Cell::Text(cells[position].clone()), request.limits)?;
        }
        lines.push(line as u32);
    }
    let titles = positions.iter().map(|&it| first.cells[it].clone());
    Ok(Table {
        allows_decimal_commas: separator != b',' && !is_spaced,
        ..Table::of_lines(titles.collect(), columns, lines)
    })
}
