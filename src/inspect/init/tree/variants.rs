//! Telling apart the tasks that share one folder, such as `0042_color.png` and `0042_depth.png`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::group::{FILES_PER_OUTLIER, MOST_TASKS_IN_FOLDER, NamedFile};
use crate::inspect::init::names::{self, Hint, SEPARATORS};
use crate::io::format::Precedence;

/// Folders of samples hold no more different names than this.
const MOST_NAMES_IN_SAMPLES: usize = 4 * MOST_TASKS_IN_FOLDER;

/// The files of one task in a folder.
pub(super) struct Variant<'a> {
    pub name: String,
    pub files: Vec<NamedFile<'a>>,
    /// Whether they are the files that a task without a pattern gets from this folder.
    pub is_default: bool,
}

/// A stem, cut around the part that may name the task.
struct StemParts<'a> {
    tag: &'a str,
    /// What comes before and after the tag, and names the sample.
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
    tag: &'a str,
    extension: &'a str,
}

/// The files of a folder as one rule sorts them.
struct Sorting<'a> {
    variants: BTreeMap<Signature<'a>, Vec<NamedFile<'a>>>,
    /// How many files share their sample with another.
    paired: usize,
    samples: usize,
}

/// The tasks in the folder `folder_name`. `is_alone` says that it has to hold every task.
pub(super) fn find<'a>(
    folder_name: &str,
    files: &[NamedFile<'a>],
    is_alone: bool,
) -> Vec<Variant<'a>> {
    let mut best: Option<Sorting<'a>> = None;
    for (rank, rule) in RULES.into_iter().enumerate() {
        let Some(sorting) = Sorting::new(files, rule) else {
            continue;
        };
        let pairs_most = 2 * sorting.paired > files.len();
        let pairs_nearly_all = 10 * sorting.paired >= 9 * files.len();
        let is_all_there_is = is_alone && files[0].outer_folder().is_empty();
        let has_to_be_several = is_all_there_is || (is_alone && sorting.has_several_formats());
        // `cat_1` and `dog_1` are two samples, so a less usual rule needs more evidence.
        let is_believable = rank == 0 || sorting.names_tasks() || (has_to_be_several && pairs_most);
        let beats = |other: &Sorting<'a>| sorting.is_better_than(other);
        if is_believable && best.as_ref().is_none_or(beats) {
            // Tags that few samples have may hold a part of the sample's name, such as a hash.
            let is_full = 2 * sorting.samples * sorting.variants.len() <= 3 * files.len();
            best = Some(sorting);
            if pairs_nearly_all && is_full {
                break;
            }
        }
    }
    match best {
        Some(sorting) => sorting.into_variants(folder_name, is_alone),
        None => by_format(folder_name, files),
    }
}

/// The files as one task. Any text and any JSON among them describe them, and are set apart.
fn by_format<'a>(folder_name: &str, files: &[NamedFile<'a>]) -> Vec<Variant<'a>> {
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for &file in files {
        let sort = (file.is_text(), file.extension == "json");
        parts.entry(sort).or_default().push(file);
    }
    // The default layout takes the files of the first precedence that there is.
    let precedences = [Precedence::Primary, Precedence::Fallback, Precedence::Text];
    let count_of = |precedence| {
        files
            .iter()
            .filter(|file| file.precedence == precedence)
            .count()
    };
    let first_precedence = precedences
        .into_iter()
        .find(|&precedence| count_of(precedence) > 0);
    let variant = |files: Vec<NamedFile<'a>>| Variant {
        name: folder_name.to_owned(),
        is_default: first_precedence.is_some_and(|first| {
            files.len() == count_of(first) && files.iter().all(|file| file.precedence == first)
        }),
        files,
    };
    parts.into_values().map(variant).collect()
}

/// A task for each name, if the outer folders are samples that all hold the same few names.
pub(super) fn by_file_name<'a>(files: &[NamedFile<'a>]) -> Option<Vec<Variant<'a>>> {
    let mut variants = BTreeMap::<_, Vec<_>>::new();
    for &file in files {
        let signature = Signature {
            tag: file.stem(),
            extension: file.extension,
        };
        variants.entry(signature).or_default().push(file);
        if variants.len() > MOST_NAMES_IN_SAMPLES {
            return None;
        }
    }
    let is_numbered = |signature: &Signature<'_>| names::numbers(signature.tag).next().is_some();
    let are_numbered = 2 * variants.keys().copied().filter(is_numbered).count() >= variants.len();
    let repeats = variants.values().any(|files| files.len() > 1);
    let names: BTreeSet<_> = variants.keys().map(Signature::without_digits).collect();
    if are_frames(variants.keys()) || are_numbered || !repeats || names.len() < 2 {
        return None;
    }
    let name_of = |signature: &Signature<'_>| {
        let namesakes = variants.keys().filter(|other| other.tag == signature.tag);
        let extension = if namesakes.count() > 1 {
            signature.extension
        } else {
            ""
        };
        names::join_name([signature.tag, extension])
    };
    let variant = |(signature, files): (&Signature<'_>, &Vec<NamedFile<'a>>)| Variant {
        name: name_of(signature),
        files: files.clone(),
        is_default: false,
    };
    Some(variants.iter().map(variant).collect())
}

/// `im0` and `im1` may be a pair, but more tags that differ only in a number are frames.
fn are_frames<'s, 'a: 's>(signatures: impl Iterator<Item = &'s Signature<'a>>) -> bool {
    let mut counts = HashMap::<_, usize>::new();
    for signature in signatures {
        *counts.entry(signature.without_digits()).or_default() += 1;
    }
    counts.into_values().any(|count| count > 2)
}

impl Signature<'_> {
    fn without_digits(&self) -> String {
        format!("{}.{}", names::without_digits(self.tag), self.extension)
    }
}

impl<'a> Sorting<'a> {
    /// `None` unless most files have one of a few signatures, and some sample has several files.
    fn new(files: &[NamedFile<'a>], rule: Rule) -> Option<Self> {
        let mut variants = BTreeMap::<_, Vec<_>>::new();
        for &file in files {
            let tag = rule(file.stem()).tag;
            let extension = file.extension;
            variants
                .entry(Signature { tag, extension })
                .or_default()
                .push(file);
        }
        if variants.len() < 2 {
            return None;
        }
        let mut largest_first: Vec<_> = variants.into_iter().collect();
        largest_first.sort_by_key(|(_, files)| Reverse(files.len()));
        let outliers = largest_first.split_off(largest_first.len().min(MOST_TASKS_IN_FOLDER));
        let outlier_count: usize = outliers.iter().map(|(_, files)| files.len()).sum();
        if FILES_PER_OUTLIER * outlier_count > files.len() {
            return None;
        }

        let mut counts = HashMap::<_, usize>::new();
        for file in largest_first.iter().flat_map(|(_, files)| files) {
            let sample = (file.outer_folder(), rule(file.stem()).sample);
            *counts.entry(sample).or_default() += 1;
        }
        // With one sample in each folder, tags such as `_img1` to `_img9` are the samples.
        let folders: BTreeSet<_> = counts.keys().map(|&(folder, _)| folder).collect();
        let signatures = largest_first.iter().map(|(signature, _)| signature);
        if counts.len() == folders.len() && are_frames(signatures) {
            return None;
        }
        let samples = counts.len();
        let paired = counts.into_values().filter(|&count| count > 1).sum();
        let variants = largest_first.into_iter().collect();
        (paired > 0).then_some(Self {
            variants,
            paired,
            samples,
        })
    }

    /// More paired files are better, and then fewer tasks.
    fn is_better_than(&self, other: &Self) -> bool {
        let is_simpler = self.variants.len() < other.variants.len();
        self.paired > other.paired || (self.paired == other.paired && is_simpler)
    }

    fn has_several_formats(&self) -> bool {
        let extensions: BTreeSet<_> = self.variants.keys().map(|key| key.extension).collect();
        extensions.len() > 1
    }

    /// Whether the tags are named after different tasks.
    fn names_tasks(&self) -> bool {
        let hints: Vec<_> = self.variants.keys().map(|key| Hint::of(key.tag)).collect();
        let hinted = hints.iter().flatten().count();
        2 * hinted >= hints.len() && hints.iter().any(|hint| *hint != hints[0])
    }

    fn into_variants(self, folder_name: &str, is_alone: bool) -> Vec<Variant<'a>> {
        let is_primary = |files: &[NamedFile<'_>]| files[0].precedence == Precedence::Primary;
        let signatures: BTreeSet<_> = self.variants.keys().copied().collect();
        let mut primary = signatures.clone();
        primary.retain(|signature| is_primary(&self.variants[signature]));

        let mut variants = Vec::new();
        for (Signature { tag, extension }, files) in self.variants {
            // Files of other formats beside them do not change what primary ones are called.
            let rivals = if is_primary(&files) {
                &primary
            } else {
                &signatures
            };
            let is_default = rivals.len() == 1;
            let mut parts = Vec::new();
            if !is_alone || tag.is_empty() {
                parts.push(folder_name);
            }
            parts.extend(tag.split(SEPARATORS).filter(|&word| word != folder_name));
            if rivals.iter().filter(|other| other.tag == tag).count() > 1 {
                parts.push(extension);
            }
            let name = if is_default && !folder_name.is_empty() {
                folder_name.to_owned()
            } else {
                names::join_name(parts)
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
        tag: &stem[start..end],
        sample: [&stem[..start], &stem[end..]],
    }
}

/// The stem with all from `start` on as its tag, or with no tag.
fn tag_from(stem: &str, start: Option<usize>) -> StemParts<'_> {
    cut(stem, start.unwrap_or(stem.len()), stem.len())
}

/// The stem with its file's name up to `end` as its tag, or with no tag.
fn tag_until(stem: &str, end: Option<usize>) -> StemParts<'_> {
    let start = stem.len() - names::file_name(stem).len();
    cut(stem, start, end.unwrap_or(start))
}

/// `ulm_01_19_gtFine_color` has the tag `_gtFine_color`.
fn after_last_number(stem: &str) -> StemParts<'_> {
    tag_from(stem, names::numbers(stem).last().map(|number| number.end))
}

/// `frame_01.9f3a_mask` has the tag `_mask`.
fn after_last_word_with_digit(stem: &str) -> StemParts<'_> {
    let with_digit = names::words(stem).filter(|word| names::has_digit(&stem[word.clone()]));
    tag_from(stem, with_digit.last().map(|word| word.end))
}

/// `0001-flow_01` has the tag `-flow_01`. A tag must have a letter.
fn after_first_number(stem: &str) -> StemParts<'_> {
    let start = names::numbers(stem).next().map(|number| number.end);
    tag_from(
        stem,
        start.filter(|&start| stem[start..].contains(char::is_alphabetic)),
    )
}

/// `depth_0001` has the tag `depth_`.
fn before_first_digit(stem: &str) -> StemParts<'_> {
    let name = names::file_name(stem);
    let digit = name.find(|letter: char| letter.is_ascii_digit());
    tag_until(stem, digit.map(|digit| stem.len() - name.len() + digit))
}

/// `tabby_mask` has the tag `_mask`, and `tabby_cat` has none.
fn last_word_if_task(stem: &str) -> StemParts<'_> {
    let last = names::words(stem).skip(1).last();
    let task = last.filter(|word| names_a_task(&stem[word.clone()]));
    tag_from(stem, task.map(|word| word.start - 1))
}

/// `mask_tabby` has the tag `mask_`.
fn first_word_if_task(stem: &str) -> StemParts<'_> {
    let first = names::words(stem)
        .next()
        .filter(|word| word.end < stem.len());
    let task = first.filter(|word| names_a_task(&stem[word.clone()]));
    tag_until(stem, task.map(|word| word.end + 1))
}

/// Most words of a large folder have a digit, which saves looking for a hint in them.
fn names_a_task(word: &str) -> bool {
    !names::has_digit(word) && Hint::of(word).is_some()
}
