//! Labels that have one number for each class.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::inspect::init::guess::Guess;
use crate::inspect::init::guess::tally::Count;
use crate::wording;

/// Higher values than this are measurements or instances, and not classes.
const MOST_CLASSES: i64 = 1000;
/// The values that mean "unlabelled" in the wider dtypes.
pub(super) const VOID_LABELS: [i64; 4] = [-100, -1, u16::MAX as i64, u32::MAX as i64];
/// Greys that were chosen to be told apart by eye are at least this far from each other.
const VISIBLE_STEP: i64 = 10;
/// Numbers below this are indices, however far apart they are.
const LOWEST_VISIBLE_GREY: i64 = 32;

/// The guess, unless the numbers cannot be classes.
pub(super) fn guess(counts: &BTreeMap<i64, Count>) -> Option<Guess> {
    let all: Vec<i64> = counts.keys().copied().collect();
    let mut areas = all.clone();
    areas.retain(|grey| counts[grey].fills_areas());
    if all == [0, 255] {
        return Some(mapped(&all).with_doubt("255 is taken for the foreground"));
    }
    if are_spread(&all) {
        return Some(spread(&all));
    }
    let is_mostly_edges = !areas.is_empty() && all.len() > areas.len() * 4;
    if is_mostly_edges && are_spread(&areas) {
        let doubt = "other greys lie only along edges, and are ignored as blends";
        return Some(spread(&areas).with_doubt(doubt));
    }
    let guess = indices(&all.into_iter().collect())?;
    Some(if is_mostly_edges {
        guess.with_doubt("most values lie only along edges, so they may be blends and no classes")
    } else {
        guess
    })
}

/// Whether these ascending numbers are greys to look at, and not indices.
pub(super) fn are_spread(greys: &[i64]) -> bool {
    let are_bytes = greys.iter().all(|grey| (0..=255).contains(grey));
    let is_visible = |grey: &i64| (LOWEST_VISIBLE_GREY..255).contains(grey);
    let is_apart = |pair: &[i64]| pair[1] - pair[0] >= VISIBLE_STEP;
    are_bytes && greys.len() > 1 && greys.iter().any(is_visible) && greys.windows(2).all(is_apart)
}

fn spread(greys: &[i64]) -> Guess {
    let greys_in_words = wording::list(greys);
    mapped(greys).with_doubt(format!(
        "the greys {greys_in_words} are taken for one class each; \
         if one of them means unlabelled, leave it out of \"map\""
    ))
}

fn mapped(greys: &[i64]) -> Guess {
    let mut map = Map::new();
    for (class, grey) in greys.iter().enumerate() {
        map.insert(grey.to_string(), Value::from(class));
    }
    Guess::classification(greys.len()).with("map", map)
}

/// The guess for labels that are their own classes, unless some are too high or negative.
pub(super) fn indices(labels: &BTreeSet<i64>) -> Option<Guess> {
    // Where the classes run up to 254, 255 is one of them.
    let is_void =
        |label: &i64| VOID_LABELS.contains(label) || (*label == 255 && !labels.contains(&254));
    let (ignored, classes): (Vec<i64>, Vec<i64>) = labels.iter().copied().partition(is_void);
    if !classes.iter().all(|it| (0..MOST_CLASSES).contains(it)) {
        return None;
    }
    let highest = classes.last().copied().unwrap_or(0);
    let about_void = if ignored.is_empty() {
        "if one of them means unlabelled, give it as \"ignore\"".to_owned()
    } else {
        format!("{} is taken for unlabelled", wording::list(&ignored))
    };
    let guess = Guess::classification(highest as usize + 1).with_any("ignore", &ignored);
    Some(guess.with_doubt(format!(
        "the classes are counted up to the highest label found, \
         and files cannot tell their names; {about_void}"
    )))
}
