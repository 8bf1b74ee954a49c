//! Choosing the groups that become tasks: those that can be read, and share ids with the photos.

use std::cmp::Reverse;

use super::guess::{FileAccess, Guess, Outcome, guess};
use super::hint::Hint;
use super::leftovers::Leftovers;
use super::odd_names::OddFiles;
use super::tree::Group;
use super::tree::affixes::{Affixes, Anchor, Matcher};
use super::tree::words::SplitWord;
use crate::error::Result;
use crate::io::format::Precedence;

/// So many of the largest groups of photos are tried as the one that says what a sample is.
const TRIED_ANCHORS: usize = 4;

/// A task: its guess, and its files in one or more places.
pub(super) struct Paired<'a> {
    pub guess: Guess,
    pub parts: Vec<Part<'a>>,
}

pub(super) struct Part<'a> {
    pub group: Group<'a>,
    pub affixes: Affixes,
}

struct Candidate<'a> {
    group: Group<'a>,
    guess: Guess,
    matcher: Matcher,
}

/// The tasks. The first is the anchor, which says what a sample is.
pub(super) fn pair<'a>(
    groups: Vec<Group<'a>>,
    odd_files: &OddFiles<'a>,
    access: &FileAccess<'_>,
    leftovers: &mut Leftovers<'a>,
) -> Result<Vec<Paired<'a>>> {
    let mut others = guess_all(groups, odd_files, access, leftovers)?;
    if others.is_empty() {
        return Ok(Vec::new());
    }
    let first = others.remove(position_of_anchor(&others));
    let matchers: Vec<_> = others.iter().map(|other| &other.matcher).collect();
    let anchor = Anchor::new(&first.group, &matchers);

    let mut tasks = Vec::new();
    let mut more_photos: Vec<Part<'a>> = Vec::new();
    for Candidate {
        group,
        guess,
        matcher,
    } in others
    {
        // One picture among many samples is a preview, even if its name has a number in it.
        let is_stray = group.is_loose && group.files.len() == 1 && first.group.files.len() > 2;
        let are_photos = guess.kind() == "rgb" && guess.keys == first.guess.keys;
        let is_apart = is_in_other_splits(&group, &first.group)
            && more_photos
                .iter()
                .all(|part| is_in_other_splits(&group, &part.group));
        if let Some(affixes) = anchor.fit(&matcher).filter(|_| !is_stray) {
            let parts = vec![Part { group, affixes }];
            tasks.push(Paired { guess, parts });
        } else if are_photos && is_apart {
            let affixes = anchor.affixes_for(&group);
            more_photos.push(Part { group, affixes });
        } else {
            let example = first.group.files[0].path;
            leftovers.leave_out(
                &group,
                format!("no name there pairs with one like {example}"),
            );
        }
    }
    let affixes = anchor.affixes;
    let mut parts = vec![Part {
        group: first.group,
        affixes,
    }];
    parts.extend(more_photos);
    let guess = first.guess;
    tasks.insert(0, Paired { guess, parts });
    Ok(tasks)
}

/// The groups that can be read. Photos come first, and larger groups before smaller ones.
fn guess_all<'a>(
    groups: Vec<Group<'a>>,
    odd_files: &OddFiles<'a>,
    access: &FileAccess<'_>,
    leftovers: &mut Leftovers<'a>,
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
            Outcome::Guessed(guess) if guess.table_rows.is_some() => {}
            Outcome::Guessed(guess)
                if is_text && !matches!(guess.kind(), "intrinsics" | "pose") => {}
            Outcome::Unreadable(_) if is_text => {}
            Outcome::Guessed(guess) => candidates.push(Candidate {
                matcher: Matcher::new(&group),
                group,
                guess,
            }),
            Outcome::Unreadable(error) => {
                let mut cause = error.headline();
                if let Some(help) = error.help() {
                    cause += &format!("; {help}");
                }
                leftovers.leave_out(&group, cause);
            }
        }
    }
    candidates.sort_by_key(|Candidate { group, guess, .. }| {
        let is_named_photo = Hint::of(&group.name) == Some(Hint::Photo);
        Reverse((guess.kind() == "rgb", group.files.len(), is_named_photo))
    });
    Ok(candidates)
}

/// The first of the largest groups that pairs with something other than photos, or else the first.
///
/// So photos for testing do not push out those that have labels, and nor does a lone preview.
fn position_of_anchor(candidates: &[Candidate<'_>]) -> usize {
    let is_photo = |candidate: &Candidate<'_>| candidate.guess.kind() == "rgb";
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
fn is_in_other_splits(group: &Group<'_>, other: &Group<'_>) -> bool {
    let folders = group.outer_folders();
    let are_splits = folders
        .iter()
        .all(|folder| SplitWord::find(folder).is_some());
    are_splits && folders.is_disjoint(&other.outer_folders())
}
