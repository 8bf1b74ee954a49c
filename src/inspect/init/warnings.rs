//! The signs that a draft has taken the wrong files for a task or a sample.

use serde_json::Value;

use super::leftovers::Leftovers;
use super::tasks::Tasks;
use super::tree::words::SEPARATORS;
use crate::dataset::Dataset;
use crate::io::format::{Formats, Precedence};
use crate::wording;

/// The way out, wherever the guess of the layout may be wrong.
pub(super) const GIVE_PATTERNS: &str =
    "name each task's files with --task NAME=PATTERN, as in --task 'depth=gt/{id}.png'";

/// What tells the first image of a stereo pair from the second, in any path.
const SIDES: [[&str; 2]; 7] = [
    ["left", "right"],
    ["Left", "Right"],
    ["LEFT", "RIGHT"],
    ["cam0", "cam1"],
    ["cam_0", "cam_1"],
    ["camera_0", "camera_1"],
    ["Camera_0", "Camera_1"],
];
/// The same, as whole words only.
const SHORT_SIDES: [[&str; 2]; 2] = [["l", "r"], ["L", "R"]];

pub(super) fn not_sure(sign: &str) -> String {
    format!("not sure: {sign}; if that is not meant, {GIVE_PATTERNS}")
}

pub(super) fn unlike_files(tasks: &Tasks) -> Option<String> {
    let is_drafted = |name: &&String| tasks.entries.contains_key(*name);
    let names = wording::quoted_list(tasks.with_unlike_files.iter().filter(is_drafted));
    (!names.is_empty()).then(|| not_sure(&format!("unlike files are put together in {names}")))
}

/// A warning if files of no concern are samples. `drop` hides them only where they lack a task.
pub(super) fn intruders(tasks: &Tasks, manifest: &Value) -> Option<String> {
    let are_samples = tasks.has_intruders && manifest["missing"] != "drop";
    are_samples.then(|| not_sure("a pattern also matches files that are not the task's"))
}

/// A warning if a third of the pictures and arrays are in no task, as when one of two is lost.
pub(super) fn unused_files(
    paths: &[String],
    leftovers: &Leftovers<'_>,
    formats: &Formats,
) -> Option<String> {
    let is_data = |path: &&str| {
        let precedence = formats.precedence(path);
        precedence.is_some_and(|it| it != Precedence::Text) && !path.ends_with(".json")
    };
    let all = paths.iter().map(String::as_str).filter(is_data).count();
    let unused = leftovers.unused().into_iter().filter(is_data).count();
    let sign = format!("{unused} of the {all} pictures and arrays are in no task");
    (unused > 1 && 3 * unused >= all).then(|| not_sure(&sign))
}

/// A warning if most samples are one side of a stereo pair, whose other side is a sample too.
pub(super) fn stereo_pairs(dataset: &Dataset) -> Option<String> {
    let ids = &dataset.index.ids;
    let mut pairs = ids.iter().filter_map(|id| {
        let mut others = other_sides(id).into_iter();
        Some((id, others.find(|other| ids.find(other).is_some())?))
    });
    let (left, right) = pairs.next()?;
    let sign = format!(
        "ids such as {left:?} and {right:?} look like the sides of a stereo pair, \
         but each is a sample of its own"
    );
    (4 * (1 + pairs.count()) > ids.len()).then(|| not_sure(&sign))
}

/// The ids that the second image would have, if `id` is that of a first.
fn other_sides(id: &str) -> Vec<String> {
    let named = SIDES.iter().filter(|[first, _]| id.contains(first));
    let mut others: Vec<_> = named.map(|[from, to]| id.replace(from, to)).collect();
    for [first, second] in SHORT_SIDES {
        for (start, _) in id.match_indices(first) {
            let (before, after) = (&id[..start], &id[start + first.len()..]);
            let ends_word = after.is_empty() || after.starts_with(SEPARATORS);
            if ends_word && !before.ends_with(char::is_alphabetic) {
                others.push([before, second, after].concat());
            }
        }
    }
    others
}
