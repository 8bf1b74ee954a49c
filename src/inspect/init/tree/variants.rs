//! Telling apart the tasks that share one folder, such as `0042_color.png` and `0042_depth.png`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::MOST_TASKS_IN_FOLDER;
use super::file::File;
use super::words::{self, SEPARATORS};
use crate::inspect::init::hint::Hint;
use crate::io::format::Standing;

/// The files of one task in a folder.
pub struct Variant<'a> {
    pub name: String,
    pub files: Vec<File<'a>>,
    /// Whether they are the files that a task without a pattern gets from this folder.
    pub is_default: bool,
}

/// A stem, cut around the part that may name the task.
struct StemParts<'a> {
    mark: &'a str,
    /// What comes before and after the mark, and names the sample.
    sample: [&'a str; 2],
}

/// A way to cut stems.
type Rule = fn(&str) -> StemParts<'_>;

/// The likeliest comes first.
const RULES: [Rule; 6] = [
    after_last_number,
    after_last_word_with_digit,
    after_first_number,
    before_first_digit,
    last_word_if_task,
    first_word_if_task,
];

/// What the files of one variant have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Signature<'a> {
    mark: &'a str,
    extension: &'a str,
}

/// The files of a folder as one rule sorts them.
struct Sorting<'a> {
    variants: BTreeMap<Signature<'a>, Vec<File<'a>>>,
    /// How many files share their sample with another.
    paired: usize,
}

/// The tasks in the folder `folder_name`. `is_alone` says that it has to hold every task.
pub fn find<'a>(folder_name: &str, files: &[File<'a>], is_alone: bool) -> Vec<Variant<'a>> {
    let mut best: Option<Sorting<'a>> = None;
    for (rank, rule) in RULES.into_iter().enumerate() {
        let Some(sorting) = Sorting::new(files, rule) else {
            continue;
        };
        let pairs_most = 2 * sorting.paired > files.len();
        // `cat_1` and `dog_1` are two samples, so a less usual rule needs more evidence.
        let is_believable = rank == 0 || sorting.names_tasks() || (is_alone && pairs_most);
        if is_believable
            && best
                .as_ref()
                .is_none_or(|best| sorting.paired > best.paired)
        {
            best = Some(sorting);
            if pairs_most {
                break;
            }
        }
    }
    match best {
        Some(sorting) => sorting.into_variants(folder_name, is_alone),
        None => text_apart(folder_name, files),
    }
}

/// The files as one task, and any text among them as another.
fn text_apart<'a>(folder_name: &str, files: &[File<'a>]) -> Vec<Variant<'a>> {
    let (text, others): (Vec<File<'a>>, Vec<File<'a>>) =
        files.iter().partition(|file| file.is_text());
    let has_one_standing = others
        .iter()
        .all(|file| file.standing == others[0].standing);
    let text = Variant {
        name: folder_name.to_owned(),
        is_default: others.is_empty(),
        files: text,
    };
    let others = Variant {
        name: folder_name.to_owned(),
        is_default: has_one_standing,
        files: others,
    };
    let mut variants = vec![others, text];
    variants.retain(|variant| !variant.files.is_empty());
    variants
}

/// A task for each name, if the outer folders are samples that all hold the same few names.
pub fn by_file_name<'a>(files: &[File<'a>]) -> Option<Vec<Variant<'a>>> {
    let mut variants = BTreeMap::<_, Vec<_>>::new();
    for &file in files {
        let signature = Signature {
            mark: file.stem(),
            extension: file.extension,
        };
        variants.entry(signature).or_default().push(file);
        if variants.len() > 4 * MOST_TASKS_IN_FOLDER {
            return None;
        }
    }
    // `im0` and `im1` may be a pair, but more of one name are frames.
    let mut counts = HashMap::<_, usize>::new();
    for Signature { mark, extension } in variants.keys() {
        *counts
            .entry((words::without_digits(mark), extension))
            .or_default() += 1;
    }
    let are_frames = counts.values().any(|&count| count > 2);
    let is_numbered = |signature: &Signature<'_>| words::numbers(signature.mark).next().is_some();
    let are_numbered = 2 * variants.keys().copied().filter(is_numbered).count() >= variants.len();
    let repeats = variants.values().any(|files| files.len() > 1);
    if are_frames || are_numbered || !repeats || counts.len() < 2 {
        return None;
    }
    let name_of = |signature: &Signature<'_>| {
        let namesakes = variants.keys().filter(|other| other.mark == signature.mark);
        let extension = if namesakes.count() > 1 {
            signature.extension
        } else {
            ""
        };
        words::join_name([signature.mark, extension])
    };
    let variant = |(signature, files): (&Signature<'_>, &Vec<File<'a>>)| Variant {
        name: name_of(signature),
        files: files.clone(),
        is_default: false,
    };
    Some(variants.iter().map(variant).collect())
}

impl<'a> Sorting<'a> {
    /// `None` unless most files have one of a few signatures, and some sample has several files.
    fn new(files: &[File<'a>], rule: Rule) -> Option<Self> {
        let mut variants = BTreeMap::<_, Vec<_>>::new();
        for &file in files {
            let mark = rule(file.stem()).mark;
            let extension = file.extension;
            variants
                .entry(Signature { mark, extension })
                .or_default()
                .push(file);
        }
        if variants.len() < 2 {
            return None;
        }
        let mut largest_first: Vec<_> = variants.into_iter().collect();
        largest_first.sort_by_key(|(_, files)| Reverse(files.len()));
        let strays = largest_first.split_off(largest_first.len().min(MOST_TASKS_IN_FOLDER));
        let stray_count: usize = strays.iter().map(|(_, files)| files.len()).sum();
        if 20 * stray_count > files.len() {
            return None;
        }

        let mut counts = HashMap::<_, usize>::new();
        for file in largest_first.iter().flat_map(|(_, files)| files) {
            let sample = (file.outer_folder(), rule(file.stem()).sample);
            *counts.entry(sample).or_default() += 1;
        }
        let paired = counts.into_values().filter(|&count| count > 1).sum();
        let variants = largest_first.into_iter().collect();
        (paired > 0).then_some(Self { variants, paired })
    }

    /// Whether the marks are named after different tasks.
    fn names_tasks(&self) -> bool {
        let hints: Vec<_> = self.variants.keys().map(|key| Hint::of(key.mark)).collect();
        let hinted = hints.iter().flatten().count();
        2 * hinted >= hints.len() && hints.iter().any(|hint| *hint != hints[0])
    }

    fn into_variants(self, folder_name: &str, is_alone: bool) -> Vec<Variant<'a>> {
        let is_released = |files: &[File<'_>]| files[0].standing == Standing::Released;
        let signatures: BTreeSet<_> = self.variants.keys().copied().collect();
        let mut released = signatures.clone();
        released.retain(|signature| is_released(&self.variants[signature]));

        let mut variants = Vec::new();
        for (Signature { mark, extension }, files) in self.variants {
            // Files of later formats beside them do not change what released ones are called.
            let rivals = if is_released(&files) {
                &released
            } else {
                &signatures
            };
            let is_default = rivals.len() == 1;
            let mut parts = Vec::new();
            if !is_alone || mark.is_empty() {
                parts.push(folder_name);
            }
            parts.extend(mark.split(SEPARATORS).filter(|&word| word != folder_name));
            if rivals.iter().filter(|other| other.mark == mark).count() > 1 {
                parts.push(extension);
            }
            let name = if is_default && !folder_name.is_empty() {
                folder_name.to_owned()
            } else {
                words::join_name(parts)
            };
            variants.push(Variant {
                name,
                files,
                is_default,
            });
        }
        variants
    }
}

fn cut(stem: &str, start: usize, end: usize) -> StemParts<'_> {
    StemParts {
        mark: &stem[start..end],
        sample: [&stem[..start], &stem[end..]],
    }
}

/// The stem with all from `start` on as its mark, or with no mark.
fn mark_from(stem: &str, start: Option<usize>) -> StemParts<'_> {
    cut(stem, start.unwrap_or(stem.len()), stem.len())
}

/// The stem with its file's name up to `end` as its mark, or with no mark.
fn mark_until(stem: &str, end: Option<usize>) -> StemParts<'_> {
    let start = stem.len() - words::file_name(stem).len();
    cut(stem, start, end.unwrap_or(start))
}

/// `ulm_01_19_gtFine_color` has the mark `_gtFine_color`.
fn after_last_number(stem: &str) -> StemParts<'_> {
    mark_from(stem, words::numbers(stem).last().map(|number| number.end))
}

/// `frame_01.9f3a_mask` has the mark `_mask`.
fn after_last_word_with_digit(stem: &str) -> StemParts<'_> {
    let with_digit = words::words(stem).filter(|word| words::has_digit(&stem[word.clone()]));
    mark_from(stem, with_digit.last().map(|word| word.end))
}

/// `0001-flow_01` has the mark `-flow_01`. A mark must have a letter.
fn after_first_number(stem: &str) -> StemParts<'_> {
    let start = words::numbers(stem).next().map(|number| number.end);
    mark_from(
        stem,
        start.filter(|&start| stem[start..].contains(char::is_alphabetic)),
    )
}

/// `depth_0001` has the mark `depth_`.
fn before_first_digit(stem: &str) -> StemParts<'_> {
    let name = words::file_name(stem);
    let digit = name.find(|letter: char| letter.is_ascii_digit());
    mark_until(stem, digit.map(|digit| stem.len() - name.len() + digit))
}

/// `tabby_mask` has the mark `_mask`, and `tabby_cat` has none.
fn last_word_if_task(stem: &str) -> StemParts<'_> {
    let last = words::words(stem).skip(1).last();
    let task = last.filter(|word| Hint::of(&stem[word.clone()]).is_some());
    mark_from(stem, task.map(|word| word.start - 1))
}

/// `mask_tabby` has the mark `mask_`.
fn first_word_if_task(stem: &str) -> StemParts<'_> {
    let first = words::words(stem)
        .next()
        .filter(|word| word.end < stem.len());
    let task = first.filter(|word| Hint::of(&stem[word.clone()]).is_some());
    mark_until(stem, task.map(|word| word.end + 1))
}
