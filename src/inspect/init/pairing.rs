//! Choosing the groups that become tasks: those that can be read, and share ids with the photos.
//!
//! Ids are matched by stripping what all names in a group share. For `rgb/0042.png` and
//! `depth/gt_0042_raw.png`, the second group has the prefix `gt_` and the suffix `_raw`.

use std::cmp::Reverse;

use super::guess::{FileAccess, Guess, Kind, Outcome, guess};
use super::names::{self, Hint, SEPARATORS, SplitWord};
use super::regroup::OddFiles;
use super::tree::{FileGroup, GroupFile};
use super::unmatched::UnmatchedFiles;
use crate::error::Result;
use crate::io::format::Precedence;

/// So many of the largest groups of photos are tried as the one that says what a sample is.
const TRIED_ANCHORS: usize = 4;
/// The most pairs of a prefix and a suffix that are tried for one group.
const MOST_CANDIDATES: usize = 64;
/// About how many files of a group are looked up to judge a candidate.
const TRIED_FILES: usize = 64;
/// The affixes of the anchor are chosen to suit this many of the other groups.
const TRIED_GROUPS: usize = 32;

/// A task: its guess, and its files in one or more places.
pub(super) struct PairedTask<'a> {
    pub guess: Guess,
    pub parts: Vec<PairedGroup<'a>>,
}

/// A group, and what is stripped from its stems to get the ids.
pub(super) struct PairedGroup<'a> {
    pub group: FileGroup<'a>,
    pub affixes: Affixes,
}

struct Candidate<'a> {
    group: FileGroup<'a>,
    guess: Guess,
    matcher: Matcher,
}

/// The tasks. The first is the anchor, which says what a sample is.
pub(super) fn pair<'a>(
    groups: Vec<FileGroup<'a>>,
    odd_files: &OddFiles<'a>,
    access: &FileAccess<'_>,
    unmatched: &mut UnmatchedFiles<'a>,
) -> Result<Vec<PairedTask<'a>>> {
    let mut others = guess_all(groups, odd_files, access, unmatched)?;
    if others.is_empty() {
        return Ok(Vec::new());
    }
    let first = others.remove(position_of_anchor(&others));
    let matchers: Vec<_> = others.iter().map(|other| &other.matcher).collect();
    let anchor = Anchor::new(&first.group, &matchers);

    let mut tasks = Vec::new();
    let mut more_photos: Vec<PairedGroup<'a>> = Vec::new();
    for Candidate {
        group,
        guess,
        matcher,
    } in others
    {
        // One picture among many samples is a preview, even if its name has a number in it.
        let is_preview = group.is_loose && group.files.len() == 1 && first.group.files.len() > 2;
        let are_photos = guess.kind == Kind::Rgb && guess.to_entry() == first.guess.to_entry();
        let is_apart = is_in_other_splits(&group, &first.group)
            && more_photos
                .iter()
                .all(|part| is_in_other_splits(&group, &part.group));
        if let Some(affixes) = anchor.fit(&matcher).filter(|_| !is_preview) {
            let parts = vec![PairedGroup { group, affixes }];
            tasks.push(PairedTask { guess, parts });
        } else if are_photos && is_apart {
            let affixes = anchor.affixes_for(&group);
            more_photos.push(PairedGroup { group, affixes });
        } else {
            let example = first.group.files[0].path;
            unmatched.leave_out(
                &group,
                format!("no name there pairs with one like {example}"),
            );
        }
    }
    let affixes = anchor.affixes;
    let mut parts = vec![PairedGroup {
        group: first.group,
        affixes,
    }];
    parts.extend(more_photos);
    let guess = first.guess;
    tasks.insert(0, PairedTask { guess, parts });
    Ok(tasks)
}

/// The groups that can be read. Photos come first, and larger groups before smaller ones.
fn guess_all<'a>(
    groups: Vec<FileGroup<'a>>,
    odd_files: &OddFiles<'a>,
    access: &FileAccess<'_>,
    unmatched: &mut UnmatchedFiles<'a>,
) -> Result<Vec<Candidate<'a>>> {
    let mut candidates = Vec::new();
    for group in groups {
        let is_text = access.formats.precedence(group.files[0].path) == Some(Precedence::Text);
        // A file with an odd name may hold a class that no other has.
        let mut paths = group.paths();
        for (odd, peer) in odd_files {
            if paths.contains(peer) {
                paths.push(odd);
            }
        }
        match guess(access, &group.name, &paths)? {
            // Tables are shared files. Other text is mostly lists, boxes and notes.
            Outcome::Guessed(guess) if guess.is_table() => {}
            Outcome::Guessed(guess) if is_text && !guess.kind.is_camera_or_pose() => {}
            Outcome::Unreadable(_) if is_text => {}
            Outcome::Guessed(guess) => candidates.push(Candidate {
                matcher: Matcher::new(&group),
                group,
                guess: *guess,
            }),
            Outcome::Unreadable(error) => {
                let mut cause = error.headline();
                if let Some(help) = error.help() {
                    cause += &format!("; {help}");
                }
                unmatched.leave_out(&group, cause);
            }
        }
    }
    candidates.sort_by_key(|Candidate { group, guess, .. }| {
        let is_named_photo = Hint::of(&group.name) == Some(Hint::Photo);
        Reverse((guess.kind == Kind::Rgb, group.files.len(), is_named_photo))
    });
    Ok(candidates)
}

/// The first of the largest groups that pairs with something other than photos, or else the first.
///
/// So photos for testing do not push out those that have labels, and nor does a lone preview.
fn position_of_anchor(candidates: &[Candidate<'_>]) -> usize {
    let is_photo = |candidate: &Candidate<'_>| candidate.guess.kind == Kind::Rgb;
    let photo_count = candidates.iter().take_while(|it| is_photo(it)).count();
    let (photos, others) = candidates.split_at(photo_count);
    let is_preview = |photo: &Candidate<'_>| photo.group.is_loose && photo.group.files.len() == 1;
    if others.is_empty() || (photos.len() < 2 && !photos.iter().any(is_preview)) {
        return 0;
    }
    let matchers: Vec<_> = others.iter().map(|other| &other.matcher).collect();
    let has_partner = |photo: &Candidate<'_>| {
        let anchor = Anchor::new(&photo.group, &matchers);
        matchers.iter().any(|matcher| anchor.fit(matcher).is_some())
    };
    match photos.iter().take(TRIED_ANCHORS).position(has_partner) {
        Some(position) => position,
        None if photos.iter().all(is_preview) => photo_count,
        None => 0,
    }
}

/// Whether all of `group` lies in folders of splits in which `other` has no files.
fn is_in_other_splits(group: &FileGroup<'_>, other: &FileGroup<'_>) -> bool {
    let folders = group.outer_folders();
    let are_splits = folders
        .iter()
        .all(|folder| SplitWord::find(folder).is_some());
    are_splits && folders.is_disjoint(&other.outer_folders())
}

/// What comes before and after the id in each stem of a group.
#[derive(Clone, Default)]
pub(super) struct Affixes {
    prefix: String,
    /// The separator before a word that comes between the id and the suffix, and differs from file
    /// to file. That is a split in `21_training`, and the next frame in `0007_0008_flow`.
    before_other_word: Option<char>,
    suffix: String,
}

impl Affixes {
    pub fn is_empty(&self) -> bool {
        self.prefix.is_empty() && self.suffix.is_empty() && self.before_other_word.is_none()
    }

    pub fn has_prefix(&self) -> bool {
        !self.prefix.is_empty()
    }

    /// The part of a pattern that matches the stems.
    pub fn pattern(&self) -> String {
        let Self { prefix, suffix, .. } = self;
        match self.before_other_word {
            Some(separator) => format!("{prefix}{{id}}{separator}*{suffix}"),
            None => format!("{prefix}{{id}}{suffix}"),
        }
    }

    /// A file's id, with its outer folder.
    pub fn id(&self, file: &GroupFile<'_>) -> Option<String> {
        let inner = self.strip(&file.stem)?;
        Some(match file.outer_folder {
            "" => inner.to_owned(),
            outer_folder => format!("{outer_folder}/{inner}"),
        })
    }

    /// What lies between the affixes, if the stem has them and that is not empty.
    fn strip<'s>(&self, stem: &'s str) -> Option<&'s str> {
        let mut inner = stem
            .strip_prefix(&self.prefix)?
            .strip_suffix(&self.suffix)?;
        if let Some(separator) = self.before_other_word {
            (inner, _) = inner.rsplit_once(separator)?;
        }
        (!inner.is_empty()).then_some(inner)
    }

    fn fit_all(&self, group: &FileGroup<'_>) -> bool {
        group.stems().all(|stem| self.strip(stem).is_some())
    }
}

/// The group that says what a sample is, and to which the others are matched.
struct Anchor<'a> {
    /// The outer folder and the stem of each file, sorted.
    files: Vec<(&'a str, &'a str)>,
    affixes: Affixes,
}

impl<'a> Anchor<'a> {
    /// `group` with the affixes under which most ids of `others` are among its own.
    fn new(group: &'a FileGroup<'_>, others: &[&Matcher]) -> Self {
        let files = group.files.iter();
        let mut files: Vec<_> = files.map(|file| (file.outer_folder, &*file.stem)).collect();
        files.sort_unstable();
        let mut anchor = Self {
            files,
            affixes: Affixes::default(),
        };
        let candidates = candidates(group);
        let matches_in_all = |affixes: &Affixes| {
            let others = others.iter().take(TRIED_GROUPS);
            let fits = others.filter_map(|other| anchor.best_fit(affixes, other));
            fits.map(|fit| fit.matches).sum()
        };
        let fits = candidates.iter().map(|affixes| AffixScore {
            affixes,
            matches: matches_in_all(affixes),
        });
        if let Some(fit) = best(fits) {
            anchor.affixes = fit.affixes.clone();
        }
        anchor
    }

    /// The affixes under which most ids of another group are the anchor's, unless none is.
    fn fit(&self, other: &Matcher) -> Option<Affixes> {
        Some(self.best_fit(&self.affixes, other)?.affixes.clone())
    }

    /// The affixes for more files of the anchor's task: its own, if they fit.
    fn affixes_for(&self, more: &FileGroup<'_>) -> Affixes {
        if self.affixes.fit_all(more) {
            self.affixes.clone()
        } else {
            Affixes::default()
        }
    }

    fn best_fit<'m>(&self, own: &Affixes, other: &'m Matcher) -> Option<AffixScore<'m>> {
        best(other.candidates.iter().map(|(affixes, ids)| AffixScore {
            affixes,
            matches: ids.iter().filter(|id| self.has(own, id)).count(),
        }))
    }

    /// Whether a file has this id. Any of its folders may be the end of the outer folder.
    fn has(&self, affixes: &Affixes, id: &str) -> bool {
        if self.files[0].0.is_empty() {
            return self.has_inside(affixes, "", id);
        }
        let mut slashes = id.rmatch_indices('/');
        slashes.any(|(slash, _)| self.has_inside(affixes, &id[..slash], &id[slash + 1..]))
    }

    fn has_inside(&self, affixes: &Affixes, outer_folder: &str, inner: &str) -> bool {
        let mut start = format!("{}{inner}", affixes.prefix);
        match affixes.before_other_word {
            Some(separator) => start.push(separator),
            None => start += &affixes.suffix,
        }
        let position = self
            .files
            .partition_point(|&file| file < (outer_folder, &*start));
        self.files
            .get(position)
            .is_some_and(|&(found_folder, stem)| {
                found_folder == outer_folder && affixes.strip(stem) == Some(inner)
            })
    }
}

/// Affixes, and how many ids match under them.
struct AffixScore<'a> {
    affixes: &'a Affixes,
    matches: usize,
}

/// The first of those with the most matches, unless none has any.
fn best<'a>(fits: impl Iterator<Item = AffixScore<'a>>) -> Option<AffixScore<'a>> {
    // Of equal items, `min_by_key` gives the first and `max_by_key` the last.
    fits.filter(|fit| fit.matches > 0)
        .min_by_key(|fit| Reverse(fit.matches))
}

/// A group that is to be matched to the anchor.
struct Matcher {
    /// Each with the ids that it gives to some evenly spaced files.
    candidates: Vec<(Affixes, Vec<String>)>,
}

impl Matcher {
    fn new(group: &FileGroup<'_>) -> Self {
        let step = group.files.len().div_ceil(TRIED_FILES);
        let with_ids = |affixes: Affixes| {
            let tried = group.files.iter().step_by(step);
            let ids = tried.filter_map(|file| affixes.id(file)).collect();
            (affixes, ids)
        };
        let candidates = candidates(group).into_iter().map(with_ids).collect();
        Self { candidates }
    }
}

/// Every way to strip whole words that all stems of a group share, the likeliest first.
///
/// That is as little as possible from the front, and from the back all words but numbers.
fn candidates(group: &FileGroup<'_>) -> Vec<Affixes> {
    if group.stems_are_ids {
        return vec![Affixes::default()];
    }
    let first = &*group.files[0].stem;
    let mut prefixes = vec![""];
    let mut suffixes = vec![""];
    for boundary in word_boundaries(first) {
        // An id neither starts nor ends with a separator.
        let (before, after) = first.split_at(boundary);
        let is_prefix = |stem: &str| stem.len() > before.len() && stem.starts_with(before);
        if !after.starts_with(SEPARATORS) && group.stems().all(is_prefix) {
            prefixes.push(before);
        }
        let is_suffix = |stem: &str| stem.len() > after.len() && stem.ends_with(after);
        if !before.ends_with(SEPARATORS) && group.stems().all(is_suffix) {
            suffixes.push(after);
        }
    }
    let mut endings: Vec<_> = likeliest_first(suffixes)
        .into_iter()
        .map(|end| (None, end))
        .collect();
    for (_, suffix) in endings.clone() {
        if let Some(separator) = before_other_word(group, suffix) {
            endings.push((Some(separator), suffix));
        }
    }

    let shortest = group.stems().map(str::len).min().unwrap_or(0);
    let mut candidates = Vec::new();
    for prefix in prefixes {
        for &(before_other_word, suffix) in &endings {
            let affixes = Affixes {
                prefix: prefix.to_owned(),
                before_other_word,
                suffix: suffix.to_owned(),
            };
            let leaves_an_id = prefix.len() + suffix.len() < shortest;
            if leaves_an_id && (before_other_word.is_none() || affixes.fit_all(group)) {
                candidates.push(affixes);
            }
        }
    }
    candidates.truncate(MOST_CANDIDATES);
    candidates
}

/// The separator before the last word of each stem less `suffix`, if ids can do without that word.
fn before_other_word(group: &FileGroup<'_>, suffix: &str) -> Option<char> {
    let first = group.files[0].stem.strip_suffix(suffix)?;
    let separator = first.chars().rfind(|letter| SEPARATORS.contains(letter))?;
    let mut previous = None;
    for file in &group.files {
        let (inner, word) = file.stem.strip_suffix(suffix)?.rsplit_once(separator)?;
        let is_spare = names::split_named(word).is_some() || is_other_frame(inner, word);
        let id = Some((file.outer_folder, inner));
        if separator == '/' || !is_spare || id == previous {
            return None;
        }
        previous = id;
    }
    Some(separator)
}

/// Whether `word` is the number of the frame before or after the one that `inner` ends in.
fn is_other_frame(inner: &str, word: &str) -> bool {
    let own = inner.rsplit(|letter: char| !letter.is_ascii_digit()).next();
    match (own.map(str::parse::<u64>), word.parse::<u64>()) {
        (Some(Ok(own)), Ok(other)) => own.abs_diff(other) == 1,
        _ => false,
    }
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
