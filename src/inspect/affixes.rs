//! Matching ids across tasks by stripping what all names in a group share.

use std::collections::HashSet;

use super::groups::{Group, SEPARATORS};

/// What comes before and after the id in each stem of a group.
#[derive(Clone, Copy, Default)]
pub(super) struct Affixes<'a> {
    pub prefix: &'a str,
    pub suffix: &'a str,
}

impl Affixes<'_> {
    pub fn id<'s>(&self, stem: &'s str) -> Option<&'s str> {
        stem.strip_prefix(self.prefix)?
            .strip_suffix(self.suffix)
            .filter(|id| !id.is_empty())
    }
}

/// Every way to strip whole shared words, the best first: least from the front, and from the back all but numbers.
fn options(group: &Group) -> Vec<Affixes<'_>> {
    let first = &group.stems[0];
    // A word ends at a separator, or where letters meet digits.
    let is_cut = |&at: &usize| {
        let (before, after) = (first[..at].chars().next_back(), first[at..].chars().next());
        before.zip(after).is_some_and(|(a, b)| {
            SEPARATORS.contains(&a)
                || SEPARATORS.contains(&b)
                || a.is_ascii_digit() != b.is_ascii_digit()
        })
    };
    let cuts: Vec<usize> = first
        .char_indices()
        .map(|(at, _)| at)
        .filter(is_cut)
        .filter(|_| !group.is_settled)
        .collect();
    let shared = |affixes: Affixes<'_>| group.stems.iter().all(|stem| affixes.id(stem).is_some());
    let prefixes = cuts.iter().map(|&at| &first[..at]).filter(|&prefix| {
        !first[prefix.len()..].starts_with(SEPARATORS) && shared(Affixes { prefix, suffix: "" })
    });
    let suffixes = cuts.iter().map(|&at| &first[at..]).filter(|&suffix| {
        !first[..first.len() - suffix.len()].ends_with(SEPARATORS)
            && shared(Affixes { prefix: "", suffix })
    });
    let mut suffixes: Vec<_> = suffixes.chain([""]).collect();
    let is_words = |suffix: &str| {
        suffix.is_empty()
            || suffix.starts_with(SEPARATORS)
                && suffix
                    .split(SEPARATORS)
                    .all(|word| word.parse::<u64>().is_err())
    };
    suffixes.sort_by_key(|suffix| {
        if is_words(suffix) {
            (0, usize::MAX - suffix.len())
        } else {
            (1, suffix.len())
        }
    });
    let all = [""].into_iter().chain(prefixes).flat_map(|prefix| {
        suffixes
            .iter()
            .map(move |&suffix| Affixes { prefix, suffix })
    });
    all.filter(|affixes| affixes.id(first).is_some())
        .take(256)
        .collect()
}

/// The first of the items with the highest score.
fn best<T>(scored: impl Iterator<Item = (usize, T)>) -> Option<(usize, T)> {
    scored.reduce(|best, next| if next.0 > best.0 { next } else { best })
}

/// For each group, the affixes under which most of its ids are among those of the first group; `None` if none are.
pub(super) fn matching(groups: &[Group]) -> Vec<Option<Affixes<'_>>> {
    let [anchor, others @ ..] = groups else {
        return Vec::new();
    };
    let (stems, choices): (HashSet<&str>, Vec<_>) = (
        anchor.stems.iter().map(String::as_str).collect(),
        others.iter().map(options).collect(),
    );
    let fit = |own: Affixes<'_>, group: usize| {
        let some = others[group]
            .stems
            .iter()
            .step_by(others[group].stems.len().div_ceil(64));
        let is_known = |id: &&str| stems.contains(&*[own.prefix, id, own.suffix].concat());
        best(choices[group].iter().map(|&theirs| {
            (
                some.clone()
                    .filter_map(|stem| theirs.id(stem))
                    .filter(is_known)
                    .count(),
                theirs,
            )
        }))
        .filter(|fit| fit.0 > 0)
    };
    let score = |own| {
        (0..others.len())
            .filter_map(|group| fit(own, group))
            .map(|fit| fit.0)
            .sum()
    };
    let own = best(options(anchor).into_iter().map(|own| (score(own), own)))
        .filter(|own| own.0 > 0)
        .map(|own| own.1)
        .unwrap_or_default();
    [Some(own)]
        .into_iter()
        .chain((0..others.len()).map(|group| fit(own, group).map(|fit| fit.1)))
        .collect()
}
