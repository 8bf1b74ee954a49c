//! Reading the order of a pose's numbers from the titles above them.

use super::Guess;
use super::files::Files;
use crate::io::format::Precedence;
use crate::io::text;

/// The order in which the kind `pose` takes seven numbers.
const POSE_ORDER: [&str; 7] = ["tx", "ty", "tz", "qx", "qy", "qz", "qw"];

/// Says in which order the numbers are read. The pose starts at `first_column` of each row.
pub(super) fn with_order(guess: Guess, files: Files<'_>, first_column: usize) -> Guess {
    let paths = files.judged_paths();
    let mut all_titles = paths.iter().filter_map(|path| titles_in(files, path));
    let Some(titles) = all_titles.next() else {
        return guess.with_doubt("its numbers are taken for tx ty tz qx qy qz qw");
    };
    let shown = titles.join(" ");
    let column_of = |name: &&str| Some(first_column + titles.iter().position(|it| it == name)?);
    let columns: Option<Vec<usize>> = POSE_ORDER.iter().map(column_of).collect();
    let mut guess = match columns {
        Some(columns) if titles.len() == POSE_ORDER.len() => {
            let guess = guess.with_doubt(format!("by its titles, its numbers are {shown}"));
            if columns.is_sorted() {
                guess
            } else {
                guess.with("select", columns)
            }
        }
        _ => guess.with_doubt(format!(
            "its numbers are taken for tx ty tz qx qy qz qw, but its titles have {shown}; \
             \"select\" reorders them"
        )),
    };
    if all_titles.any(|other| other != titles) {
        guess = guess.with_doubt("the titles of its files differ, and the first are followed");
    }
    guess
}

/// The parts of a pose that are named in the last line about a quaternion above the numbers.
fn titles_in(files: Files<'_>, path: &str) -> Option<Vec<String>> {
    if files.access.formats.precedence(path) != Some(Precedence::Text) {
        return None;
    }
    let bytes = files.bytes(path).ok()?;
    let contents = text::decode(&bytes).ok()?;
    let is_row = |line: &str| line.starts_with(|it: char| it.is_ascii_digit() || it == '-');
    let heading = text::lines(&contents).take_while(|line| !is_row(line.trim_start()));
    let about_quaternions = |titles: &Vec<String>| titles.iter().any(|title| title == "qw");
    heading.map(titles_of).filter(about_quaternions).last()
}

fn titles_of(line: &str) -> Vec<String> {
    let line = line.to_lowercase();
    let words = line.split(|it: char| !it.is_ascii_alphanumeric() && !matches!(it, '_' | '.'));
    words.filter_map(part_of_pose).collect()
}

/// The name in [`POSE_ORDER`] of a title such as `x`, `pos_x`, `qw` or `orientation.w`.
fn part_of_pose(title: &str) -> Option<String> {
    let prefix = title.strip_suffix(['x', 'y', 'z', 'w'])?;
    let axis = &title[prefix.len()..];
    // Words such as "index" only happen to end in the letter of an axis.
    if prefix.len() > 1 && !prefix.ends_with(['_', '.']) {
        return None;
    }
    let is_rotation = prefix.starts_with(['q', 'r']) || prefix.contains("orient") || axis == "w";
    let part = if is_rotation { 'q' } else { 't' };
    Some(format!("{part}{axis}"))
}
