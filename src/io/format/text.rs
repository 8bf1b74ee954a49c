//! Rows of numbers in `.txt` and `.csv` files, as cameras and poses are often stored, and in
//! WebDataset's `.cls`.

use bytes::Bytes;

use super::interface::{FileView, required_methods};
use super::{DecodeOptions, Format, Header};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::io::table::delimited::Records;
use crate::io::table::{DecimalMarks, is_unknown, parse_number};
use crate::io::text;
use crate::limits::Limits;
use crate::wording;

/// A message quotes no more than this of a word.
const QUOTED_CHARACTERS: usize = 40;

/// No more lines than this are taken for a heading and titles.
const MOST_HEADING_LINES: usize = 8;

/// A line without its comment, and without the spaces around it.
#[derive(Clone, Copy)]
struct TextLine<'a> {
    /// Counted from 1, as editors do.
    number: usize,
    text: &'a str,
    /// Whether it is an empty row of a spreadsheet, which has only separators.
    is_empty_row: bool,
}

pub(super) struct TextFormat;

impl Format for TextFormat {
    required_methods!(&["txt", "csv", "cls"]);

    /// Only decoding can tell.
    fn read_header(&self, _: &FileView<'_>, _: &DecodeOptions<'_>) -> Option<Header> {
        None
    }

    /// The numbers as f64. One row has the shape (columns), and several have (rows, columns).
    fn read_array(&self, bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
        let text = text::decode(&bytes)?;
        if let Some(key) = options.key {
            let line = line_with_key(&text, key)?;
            return parse_rows(std::iter::once(line), options);
        }
        let mut rows = lines(&text).peekable();
        // Empty rows above the titles take no row's place.
        let filled = lines(&text).filter(|line| !line.is_blank() && !line.is_empty_row);
        let heading = filled.take(MOST_HEADING_LINES);
        let titles = heading.take_while(|line| holds_titles(line.text)).last();
        if let Some(titles) = titles {
            while rows.next_if(|line| line.number <= titles.number).is_some() {}
            refuse_one_column_of_commas(titles, rows.clone())?;
        }
        parse_rows(rows, options)
    }

    fn read_keys(&self, bytes: Bytes, _: &DecodeOptions<'_>) -> Result<Vec<String>> {
        let text = text::decode(&bytes)?;
        let keys = lines(&text).filter_map(TextLine::key);
        Ok(keys.map(str::to_owned).collect())
    }
}

/// All lines but those that are only a comment.
fn lines(text: &str) -> impl Iterator<Item = TextLine<'_>> + Clone {
    // `str::lines` does not know the lone carriage return that Excel writes on a Mac.
    let all = text
        .lines()
        .flat_map(|line| line.trim_end_matches('\r').split('\r'));
    (1..).zip(all).filter_map(|(number, whole)| {
        let text = without_comment(whole).trim();
        let is_separator = |it: char| matches!(it, ',' | ';' | '"') || it.is_whitespace();
        let is_empty_row = whole.chars().all(is_separator) && whole.contains([',', ';', '"', '\t']);
        let is_comment = text.is_empty() && !whole.trim().is_empty();
        (!is_comment).then_some(TextLine {
            number,
            text,
            is_empty_row,
        })
    })
}

/// A comment starts a word. Old Windows programs write infinity as `1.#INF`, which is not 1.
fn without_comment(line: &str) -> &str {
    for (position, _) in line.match_indices('#') {
        let (before, rest) = line.split_at(position);
        let starts_a_word = before.is_empty() || before.ends_with(char::is_whitespace);
        if starts_a_word && !words(rest).next().is_some_and(is_spreadsheet_error) {
            return before;
        }
    }
    line
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    let words = line.split(|it: char| matches!(it, ',' | ';' | '"') || it.is_whitespace());
    words.filter(|word| !word.is_empty())
}

/// Whether a word is like `#N/A`, `#DIV/0!` or `#NAME?`. Other languages have other letters, and
/// German has `#NV`.
fn is_spreadsheet_error(word: &str) -> bool {
    let Some(name) = word.strip_prefix('#') else {
        return false;
    };
    let has_the_form = name.ends_with(['!', '?']) || name.starts_with("N/") || name == "NV";
    is_unknown(word) || has_the_form && !name.contains(char::is_lowercase) && name.len() > 1
}

/// Later titles may be numbers, as in Virtual KITTI's `frame cameraID r1,1 … 0 0 0 1`. But one
/// word before numbers is the name of a row, and skipping that row would lose data.
fn holds_titles(line: &str) -> bool {
    let first_two: Vec<&str> = words(line).take(2).collect();
    let could_be_a_cell =
        |word: &&str| looks_like_a_number(word) || is_unknown(word) || is_spreadsheet_error(word);
    // No two columns have one title, but a row that was lost has one mark in all.
    let is_one_mark = first_two.len() == 2 && words(line).all(|word| word == first_two[0]);
    !first_two.iter().any(could_be_a_cell) && !is_one_mark
}

/// A mistyped number counts too, so that it is reported and not skipped as a title.
fn looks_like_a_number(word: &str) -> bool {
    let unsigned = word.trim_start_matches(['+', '-', '−', '.', '[', '(']);
    unsigned.starts_with(|first: char| first.is_ascii_digit()) || word.parse::<f64>().is_ok()
}

/// Under a single title, `1,5` is as likely one number as two.
fn refuse_one_column_of_commas<'a>(
    titles: TextLine<'_>,
    rows: impl Iterator<Item = TextLine<'a>>,
) -> Result<()> {
    let is_one_number = |line: TextLine<'_>| {
        !line.text.contains('.') && parse_number(line.text, true).is_some() || line.is_blank()
    };
    let (mut has_commas, mut rows) = (false, rows);
    let are_single = rows.all(|line| {
        has_commas |= line.text.contains(',');
        is_one_number(line)
    });
    if !(are_single && has_commas) || titles.text.contains(',') {
        return Ok(());
    }
    let cause = "its commas may be decimal marks, or may part two columns under one title";
    Err(Error::corrupt(cause).with_help("write 1.5 for 1,5, or give each column a title"))
}

/// What parts the cells of all rows, if commas may be decimal marks.
fn separator_beside_commas<'a>(mut rows: impl Iterator<Item = TextLine<'a>>) -> Option<u8> {
    rows.find_map(|line| {
        let pads_commas = line.text.contains(",\t") || line.text.contains("\t,");
        let has_tabs = line.text.contains('\t') && line.text.contains(',') && !pads_commas;
        (line.text.contains(';').then_some(b';')).or(has_tabs.then_some(b'\t'))
    })
}

/// What follows `key:` on the one line that starts with it.
fn line_with_key<'a>(text: &'a str, key: &str) -> Result<TextLine<'a>> {
    let mut matching = lines(text).filter_map(|line| line.after_key(key));
    let Some(line) = matching.next() else {
        let keys: Vec<&str> = lines(text).filter_map(TextLine::key).collect();
        return Err(wording::unknown(ErrorKind::Missing, "key", key, keys));
    };
    if let Some(other) = matching.next() {
        let cause = format!(
            "lines {} and {} both have the key {key:?}",
            line.number, other.number
        );
        return Err(Error::corrupt(cause).with_help("keep only the line that is right"));
    }
    Ok(line)
}

fn parse_rows<'a>(
    lines: impl Iterator<Item = TextLine<'a>> + Clone,
    options: &DecodeOptions<'_>,
) -> Result<Array> {
    let separator = separator_beside_commas(lines.clone().filter(|line| !line.is_empty_row));
    let mut parser = RowParser {
        separator,
        records: None,
        marks: Vec::new(),
    };
    let mut numbers = Vec::new();
    let mut rows = 0;
    let mut columns = 0;
    let mut gap = None;
    for line in lines {
        if line.is_blank() || line.is_empty_row {
            // In a single column, a blank line is how an empty cell is written.
            if line.is_empty_row || columns == 1 {
                gap = gap.or(Some(line));
            }
            continue;
        }
        if let Some(gap) = gap {
            let cause = format!("line {} is an empty row, and rows follow it", gap.number);
            let help = "write nan in its cells to keep its place, or delete it if it is no row";
            return Err(Error::corrupt(cause).with_help(help));
        }
        let count = parser.parse_into(line, &mut numbers, options.limits)?;
        if rows > 0 && count != columns {
            let cause = format!(
                "line {} has {count} numbers, but the rows before it have {columns}",
                line.number
            );
            return Err(Error::shape(cause)
                .with_help("write every row in full, and put # before a line that is no row"));
        }
        columns = count;
        rows += 1;
    }
    match rows {
        0 if options.allows_empty => Array::new(numbers, [0]),
        0 => Err(Error::corrupt("the file holds no numbers")
            .with_help("write rows of numbers, parted by spaces or commas")),
        1 => Array::new(numbers, [columns]),
        _ => Array::new(numbers, [rows, columns]),
    }
}

impl<'a> TextLine<'a> {
    fn is_blank(self) -> bool {
        self.text.is_empty()
    }

    fn key(self) -> Option<&'a str> {
        let (key, _) = self.text.split_once(':')?;
        Some(key.trim_end())
    }

    fn after_key(self, key: &str) -> Option<Self> {
        let rest = self.text.strip_prefix(key)?.trim_start();
        Some(Self {
            text: rest.strip_prefix(':')?.trim_start(),
            ..self
        })
    }

    fn not_a_number(self, field: &str) -> Error {
        let number = self.number;
        if field.is_empty() {
            return Error::corrupt(format!("line {number} lacks a number"))
                .with_help("write nan for a number that is not known");
        }
        let is_separator = |character: char| character == ';' || character.is_whitespace();
        if self.text.contains(',') && field.contains(is_separator) && looks_like_a_number(field) {
            let cause = format!("line {number} has decimal commas, or two kinds of separator");
            return Error::corrupt(cause)
                .with_help("write 1.5 for 1,5, and part the numbers by either spaces or commas");
        }
        let help = if is_spreadsheet_error(field) {
            "correct the cell, or write nan for a number that is not known"
        } else if self.key().is_some() {
            "to read the numbers after a name and a colon, give that name as the task's \"key\""
        } else {
            "write plain numbers such as -1234.5, parted by spaces or commas, and put # before a \
             line that is no row"
        };
        let quoted: String = field.chars().take(QUOTED_CHARACTERS).collect();
        Error::corrupt(format!("line {number} has {quoted:?}, which is no number")).with_help(help)
    }
}

/// The numbers in the rows of one file.
struct RowParser<'a> {
    /// That of all rows, if commas may be decimal marks.
    separator: Option<u8>,
    /// It is made when a row first needs it, which one with only spaces does not.
    records: Option<Records<'a>>,
    marks: Vec<DecimalMarks>,
}

impl<'a> RowParser<'a> {
    /// A line has one kind of separator: `1,5 2,5` is not four numbers.
    fn cells(&mut self, line: TextLine<'a>) -> Result<Vec<String>> {
        let comma = line.text.contains(',').then_some(b',');
        let Some(separator) = self.separator.or(comma) else {
            let words = line.text.split_whitespace();
            let unquoted = |word: &'a str| word.strip_prefix('"')?.strip_suffix('"');
            return Ok(words
                .map(|it| unquoted(it).unwrap_or(it).to_owned())
                .collect());
        };
        let records = (self.records).get_or_insert_with(|| Records::new("", separator));
        records.restart(line.text, line.number);
        let record = records.next_with_blanks().transpose()?;
        let mut cells = record.map(|record| record.cells).unwrap_or_default();
        // Some programs end each row with a separator.
        cells.pop_if(|_| line.text.ends_with(char::from(separator)));
        Ok(cells)
    }

    /// Appends the line's numbers, and tells how many they are.
    fn parse_into(
        &mut self,
        line: TextLine<'a>,
        numbers: &mut Vec<f64>,
        limits: &Limits,
    ) -> Result<usize> {
        let count = match self.separator {
            Some(separator) => line.text.split_terminator(char::from(separator)).count(),
            None => (line.text.split_terminator(',').count()).max(words(line.text).count()),
        };
        limits.array_size(&[numbers.len() + count], size_of::<f64>())?;
        let cells = self.cells(line)?;
        if cells.is_empty() {
            return Err(line.not_a_number(""));
        }
        self.marks.resize(cells.len(), DecimalMarks::default());
        for (cell, marks) in cells.iter().zip(&mut self.marks) {
            let number = parse_number(cell, self.separator.is_some());
            numbers.push(number.ok_or_else(|| line.not_a_number(cell))?);
            marks.note(cell, line.number)?;
        }
        Ok(cells.len())
    }
}
