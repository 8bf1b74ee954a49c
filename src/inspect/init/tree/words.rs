//! The words of a path, and those among them that name splits.

use std::ops::Range;

use crate::inspect::init::hint::Hint;

/// What separates the words of a path.
pub(crate) const SEPARATORS: [char; 5] = ['_', '-', '.', ' ', '/'];

/// The spellings of each split. One that starts with another comes before it.
const SPLIT_WORDS: [(&str, &str); 18] = [
    ("trainval", "trainval"),
    ("training", "train"),
    ("trainset", "train"),
    ("train", "train"),
    ("validation", "val"),
    ("valid", "val"),
    ("valset", "val"),
    ("val", "val"),
    ("minival", "val"),
    ("evaluation", "val"),
    ("eval", "val"),
    ("dev", "val"),
    ("testing", "test"),
    ("testset", "test"),
    ("test", "test"),
    ("tr", "train"),
    ("te", "test"),
    ("ts", "test"),
];
/// A spelling this short counts only with a capital, as in `DUTS-TR` and `imagesTs`.
const ABBREVIATION: usize = 2;

/// The part of a name that names a split.
pub(crate) struct SplitWord {
    /// Its place in the name, with any year or `_set` after it.
    pub range: Range<usize>,
    /// `train`, `val`, `test` or `trainval`.
    pub usual: &'static str,
}

impl SplitWord {
    /// The first one in a name such as `Training_set`, `val2017`, `masks_test` or `trainannot`.
    pub fn find(name: &str) -> Option<Self> {
        let mut starts = (0..name.len()).filter(|&start| starts_word(name, start));
        starts.find_map(|start| Self::at(name, start))
    }

    fn at(name: &str, start: usize) -> Option<Self> {
        for (spelling, usual) in SPLIT_WORDS {
            let end = start + spelling.len();
            let Some(word) = name.get(start..end) else {
                continue;
            };
            if !word.eq_ignore_ascii_case(spelling) {
                continue;
            }
            let rest = &name[end..];
            let counts = if spelling.len() == ABBREVIATION {
                word.starts_with('T') && !rest.starts_with(char::is_alphanumeric)
            } else {
                !rest.starts_with(char::is_lowercase) || Hint::of(rest).is_some()
            };
            if counts {
                let rest = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
                let rest = if rest.eq_ignore_ascii_case("_set") {
                    ""
                } else {
                    rest
                };
                let range = start..name.len() - rest.len();
                return Some(Self { range, usual });
            }
        }
        None
    }
}

/// The split that a name stands for, if it says nothing else.
pub(crate) fn split_named(name: &str) -> Option<&'static str> {
    let word = SplitWord::at(name, 0)?;
    (word.range.end == name.len()).then_some(word.usual)
}

fn starts_word(name: &str, offset: usize) -> bool {
    let Some((before, after)) = name.split_at_checked(offset) else {
        return false;
    };
    let is_capital = before.ends_with(char::is_lowercase) && after.starts_with(char::is_uppercase);
    before.is_empty() || before.ends_with(SEPARATORS) || is_capital
}

/// The offsets in `path` of each word of its last name.
pub(crate) fn words(path: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = path.len() - file_name(path).len();
    path[start..].split(SEPARATORS).map(move |word| {
        let range = start..start + word.len();
        // Every separator is one byte long.
        start = range.end + 1;
        range
    })
}

/// The offsets in `path` of each word of its last name that is all digits.
pub(crate) fn numbers(path: &str) -> impl Iterator<Item = Range<usize>> {
    words(path).filter(|word| is_number(&path[word.clone()]))
}

pub(crate) fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

pub(crate) fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

pub(crate) fn without_digits(text: &str) -> String {
    text.replace(|letter: char| letter.is_ascii_digit(), "")
}

/// What comes after the last `/`.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// What comes before the last `/`, or nothing.
pub(crate) fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// A task's name from its parts, of which some may be empty.
pub(crate) fn join_name<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    let is_filler = |letter| letter == '*' || SEPARATORS.contains(&letter);
    let trimmed = parts.into_iter().map(|part| part.trim_matches(is_filler));
    let parts: Vec<&str> = trimmed.filter(|part| !part.is_empty()).collect();
    parts.join("_")
}
