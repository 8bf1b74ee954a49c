//! Which digits of an id number its frame. Sequences and the rows of tables both go by them.

use std::ops::Range;

const CAMERA_WORDS: [&str; 3] = ["cam", "camera", "view"];

/// The last run of digits that is not a camera's number, or else the last of all.
pub(crate) fn frame_digits(id: &str) -> Option<Range<usize>> {
    let mut runs = runs_from_the_end(id);
    let last = runs.next()?;
    if !numbers_a_camera(id, &last) {
        return Some(last);
    }
    runs.find(|run| !numbers_a_camera(id, run)).or(Some(last))
}

/// What the ids of one frame have in common, whichever camera took them.
pub(super) fn without_camera_numbers(id: &str) -> String {
    let mut rest = id.to_owned();
    for run in runs_from_the_end(id).filter(|run| numbers_a_camera(id, run)) {
        rest.replace_range(run, "");
    }
    rest
}

fn runs_from_the_end(id: &str) -> impl Iterator<Item = Range<usize>> {
    let mut rest = id.as_bytes();
    std::iter::from_fn(move || {
        let end = rest.iter().rposition(u8::is_ascii_digit)? + 1;
        let last_other = rest[..end].iter().rposition(|byte| !byte.is_ascii_digit());
        let start = last_other.map_or(0, |index| index + 1);
        rest = &rest[..start];
        Some(start..end)
    })
}

/// Whether the digits directly follow a whole word for a camera, as in `f_cam0` and `leftCam0`, but
/// not in `preview0`.
fn numbers_a_camera(id: &str, digits: &Range<usize>) -> bool {
    let before = &id[..digits.start];
    CAMERA_WORDS.iter().any(|word| {
        let start = before.len().saturating_sub(word.len());
        let Some((earlier, found)) = before.split_at_checked(start) else {
            return false;
        };
        let ends_a_word = |last: char| {
            !last.is_alphabetic() || last.is_lowercase() && found.starts_with(char::is_uppercase)
        };
        found.eq_ignore_ascii_case(word) && earlier.chars().next_back().is_none_or(ends_a_word)
    })
}
