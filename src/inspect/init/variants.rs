//! Telling apart the tasks that share one folder, such as `0042_color.png` and `0042_depth.png`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::groups::{File, MOST_TASKS_IN_FOLDER, SEPARATORS};

/// The files of one task in a folder that holds several.
pub(super) struct Variant<'a> {
    pub name: String,
    pub files: Vec<File<'a>>,
}

/// A stem, cut in two.
struct StemParts<'a> {
    /// The part that names the sample.
    sample: &'a str,
    /// The part that may name the task.
    mark: &'a str,
}

/// A way to cut stems.
type Rule = fn(&str) -> StemParts<'_>;

/// What the files of one variant have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Signature<'a> {
    mark: &'a str,
    extension: &'static str,
}

type FilesBySignature<'a> = BTreeMap<Signature<'a>, Vec<File<'a>>>;

/// The tasks in the folder `folder_name`, unless all its files seem to be of one task.
pub(super) fn find<'a>(
    folder_name: &str,
    files: &[File<'a>],
    is_only_folder: bool,
) -> Option<Vec<Variant<'a>>> {
    // Only a folder that has to hold every task is searched for their names in less usual places.
    let some_lack_a_mark = files
        .iter()
        .any(|file| after_last_number(file.stem).mark.is_empty());
    let rules: &[Rule] = if is_only_folder && some_lack_a_mark {
        &[after_last_number, after_first_number, before_first_number]
    } else {
        &[after_last_number]
    };
    let sorted = rules.iter().find_map(|&rule| sort_by_rule(files, rule))?;

    let mut variants = Vec::new();
    for (Signature { mark, extension }, files) in &sorted {
        let mut words = Vec::new();
        if !is_only_folder || mark.is_empty() {
            words.push(folder_name);
        }
        words.extend(mark.split(SEPARATORS).filter(|&word| word != folder_name));
        let with_same_mark = sorted.keys().filter(|other| other.mark == *mark).count();
        if with_same_mark > 1 {
            words.push(extension);
        }
        words.retain(|word| !word.is_empty());
        variants.push(Variant {
            name: words.join("_"),
            files: files.clone(),
        });
    }
    Some(variants)
}

/// The files by their signature, if `rule` finds only a few, and a sample that has several.
fn sort_by_rule<'a>(files: &[File<'a>], rule: Rule) -> Option<FilesBySignature<'a>> {
    let mut sorted = FilesBySignature::new();
    let mut samples = BTreeSet::new();
    for &file in files {
        let StemParts { sample, mark } = rule(file.stem);
        let extension = file.extension;
        let signature = Signature { mark, extension };
        sorted.entry(signature).or_default().push(file);
        samples.insert((file.outer_folder, sample));
    }
    let a_sample_has_several = samples.len() < files.len();
    (sorted.len() <= MOST_TASKS_IN_FOLDER && a_sample_has_several).then_some(sorted)
}

/// `ulm_01_19_gtFine_color` has the mark `_gtFine_color`.
fn after_last_number(stem: &str) -> StemParts<'_> {
    let cut = numbers(stem).last().map_or(stem.len(), |number| number.end);
    let (sample, mark) = stem.split_at(cut);
    StemParts { sample, mark }
}

/// `0001-flow_01` has the mark `-flow_01`. A mark must have a letter.
fn after_first_number(stem: &str) -> StemParts<'_> {
    let cut = match numbers(stem).first() {
        Some(number) if stem[number.end..].contains(char::is_alphabetic) => number.end,
        _ => stem.len(),
    };
    let (sample, mark) = stem.split_at(cut);
    StemParts { sample, mark }
}

/// `depth_0001` has the mark `depth_`. A file in a subfolder has none.
fn before_first_number(stem: &str) -> StemParts<'_> {
    let cut = match numbers(stem).first() {
        Some(number) if !stem.contains('/') => number.start,
        _ => 0,
    };
    let (mark, sample) = stem.split_at(cut);
    StemParts { sample, mark }
}

/// The offsets in `stem` of each word of the file's own name that is all digits.
fn numbers(stem: &str) -> Vec<Range<usize>> {
    let mut numbers = Vec::new();
    let mut start = stem.rfind('/').map_or(0, |slash| slash + 1);
    for word in stem[start..].split(SEPARATORS) {
        let end = start + word.len();
        if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit()) {
            numbers.push(start..end);
        }
        // Every separator is one byte long.
        start = end + 1;
    }
    numbers
}
