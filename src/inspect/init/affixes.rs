//! Matching ids across tasks, by stripping what all names in a group share.
//!
//! For `rgb/0042.png` and `depth/gt_0042_raw.png`, the second group has the prefix `gt_` and the
//! suffix `_raw`.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::groups::{Group, SEPARATORS};

/// The most pairs of a prefix and a suffix that are tried for one group.
const MOST_CANDIDATES: usize = 256;
/// About how many files of a group are looked up to judge a candidate.
const TRIED_FILES: usize = 64;

/// What comes before and after the id in each stem of a group.
#[derive(Clone, Copy, Default)]
pub(super) struct Affixes<'a> {
    pub prefix: &'a str,
    pub suffix: &'a str,
}

impl Affixes<'_> {
    pub fn is_empty(&self) -> bool {
        self.prefix.is_empty() && self.suffix.is_empty()
    }

    /// What lies between the affixes, if the stem has both and that is not empty.
    pub fn id<'s>(&self, stem: &'s str) -> Option<&'s str> {
        let id = stem.strip_prefix(self.prefix)?.strip_suffix(self.suffix)?;
        (!id.is_empty()).then_some(id)
    }

    fn stem(&self, id: &str) -> String {
        [self.prefix, id, self.suffix].concat()
    }
}

/// For each group, the affixes under which most of its ids are among those of the first group,
/// which is called the anchor. It is `None` for a group that has no id in common with the anchor.
pub(super) fn matching(groups: &[Group]) -> Vec<Option<Affixes<'_>>> {
    let [anchor, others @ ..] = groups else {
        return Vec::new();
    };
    let anchor_stems: HashSet<&str> = anchor.stems().collect();
    let others: Vec<Matcher<'_>> = others.iter().map(Matcher::new).collect();

    let matches_in_all = |anchor_affixes| {
        let fits = others
            .iter()
            .filter_map(|other| other.best_fit(&anchor_stems, anchor_affixes));
        fits.map(|fit| fit.matches).sum()
    };
    let anchor_fit = best_fit(&candidates(anchor), matches_in_all);
    let anchor_affixes = anchor_fit.map(|fit| fit.affixes).unwrap_or_default();

    let mut found = vec![Some(anchor_affixes)];
    for other in &others {
        let fit = other.best_fit(&anchor_stems, anchor_affixes);
        found.push(fit.map(|fit| fit.affixes));
    }
    found
}

/// Affixes, and how many ids match under them.
struct Fit<'a> {
    affixes: Affixes<'a>,
    matches: usize,
}

/// The first of the candidates with the most matches, unless none has any.
fn best_fit<'a>(
    candidates: &[Affixes<'a>],
    count_matches: impl Fn(Affixes<'a>) -> usize,
) -> Option<Fit<'a>> {
    let fits = candidates.iter().map(|&affixes| Fit {
        affixes,
        matches: count_matches(affixes),
    });
    // Of equal items, `min_by_key` gives the first and `max_by_key` the last.
    fits.filter(|fit| fit.matches > 0)
        .min_by_key(|fit| Reverse(fit.matches))
}

/// A group that is to be matched to the anchor.
struct Matcher<'a> {
    candidates: Vec<Affixes<'a>>,
    /// Some of its stems, evenly spaced.
    tried_stems: Vec<&'a str>,
}

impl<'a> Matcher<'a> {
    fn new(group: &'a Group) -> Self {
        let step = group.files.len().div_ceil(TRIED_FILES);
        Self {
            candidates: candidates(group),
            tried_stems: group.stems().step_by(step).collect(),
        }
    }

    fn best_fit(&self, anchor_stems: &HashSet<&str>, anchor: Affixes<'_>) -> Option<Fit<'a>> {
        best_fit(&self.candidates, |affixes| {
            let ids = self.tried_stems.iter().filter_map(|stem| affixes.id(stem));
            ids.filter(|id| anchor_stems.contains(anchor.stem(id).as_str()))
                .count()
        })
    }
}

/// Every way to strip whole words that all stems of a group share, the likeliest first.
///
/// That is as little as possible from the front, and from the back all words but numbers.
fn candidates(group: &Group) -> Vec<Affixes<'_>> {
    let first = group.files[0].stem.as_str();
    let boundaries = if group.stems_are_ids {
        Vec::new()
    } else {
        word_boundaries(first)
    };
    let is_shared = |prefix, suffix| {
        let affixes = Affixes { prefix, suffix };
        group.stems().all(|stem| affixes.id(stem).is_some())
    };

    let mut prefixes = vec![""];
    let mut suffixes = vec![""];
    for boundary in boundaries {
        // An id neither starts nor ends with a separator.
        let (before, after) = first.split_at(boundary);
        if !after.starts_with(SEPARATORS) && is_shared(before, "") {
            prefixes.push(before);
        }
        if !before.ends_with(SEPARATORS) && is_shared("", after) {
            suffixes.push(after);
        }
    }
    let suffixes = likeliest_first(suffixes);

    let mut candidates = Vec::new();
    for prefix in prefixes {
        candidates.extend(suffixes.iter().map(|&suffix| Affixes { prefix, suffix }));
    }
    candidates.retain(|affixes| affixes.id(first).is_some());
    candidates.truncate(MOST_CANDIDATES);
    candidates
}

/// The offsets inside `stem` that are next to a separator, or where a number starts or ends.
fn word_boundaries(stem: &str) -> Vec<usize> {
    let mut boundaries = Vec::new();
    for (before, (offset, after)) in stem.chars().zip(stem.char_indices().skip(1)) {
        let at_separator = SEPARATORS.contains(&before) || SEPARATORS.contains(&after);
        if at_separator || before.is_ascii_digit() != after.is_ascii_digit() {
            boundaries.push(offset);
        }
    }
    boundaries
}

/// The suffixes that are only words, longest first, and then the others, shortest first.
fn likeliest_first(suffixes: Vec<&str>) -> Vec<&str> {
    let (mut words, mut others): (Vec<_>, Vec<_>) = suffixes
        .into_iter()
        .partition(|suffix| is_only_words(suffix));
    words.sort_by_key(|suffix| Reverse(suffix.len()));
    others.sort_by_key(|suffix| suffix.len());
    [words, others].concat()
}

/// Whether a suffix is empty, or whole words of which none is a number, such as `_gtFine_color`.
fn is_only_words(suffix: &str) -> bool {
    let has_number = suffix
        .split(SEPARATORS)
        .any(|word| word.parse::<u64>().is_ok());
    suffix.is_empty() || (suffix.starts_with(SEPARATORS) && !has_number)
}
