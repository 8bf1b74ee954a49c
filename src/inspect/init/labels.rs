//! Guessing the classes of a task, from the values or colours in all of its files.

use std::collections::BTreeSet;

use serde_json::json;

use super::groups::Group;
use super::guess::{Guess, Guesser};
use crate::array::{Array, Dtype};
use crate::error::Result;
use crate::wording;

/// More values than this, or higher ones, are measurements or instances and not classes.
const MOST_CLASSES: usize = 1000;
/// A picture with more colours than this is a photo.
const MOST_COLORS: usize = 256;
/// The values that mean "unlabelled" in the wider dtypes.
const VOID_LABELS: [i64; 3] = [-1, u16::MAX as i64, u32::MAX as i64];

/// The different items in some files, or `None` if they cannot be classes.
type Distinct<T> = Option<BTreeSet<T>>;

/// The guess for files whose values are class indices.
pub(super) fn guess_from_values(guesser: &Guesser<'_>, group: &Group) -> Result<Guess> {
    let Some(labels) = in_all_files(guesser, group, distinct_values)? else {
        return Ok(Guess::plain(1));
    };
    if labels == BTreeSet::from([0, 255]) {
        return Ok(Guess::classification(2)
            .with("map", json!({"0": 0, "255": 1}))
            .with_doubt("255 is taken for the foreground"));
    }

    // Where the classes run up to 254, 255 is one of them.
    let is_void =
        |label: &i64| VOID_LABELS.contains(label) || (*label == 255 && !labels.contains(&254));
    let (ignored, classes): (Vec<i64>, Vec<i64>) = labels.iter().copied().partition(is_void);
    let possible_classes = 0..MOST_CLASSES as i64;
    if !classes.iter().all(|class| possible_classes.contains(class)) {
        return Ok(Guess::plain(1));
    }

    let highest = classes.last().copied().unwrap_or(0);
    let guess = Guess::classification(highest as usize + 1);
    let guess = match ignored[..] {
        [] => guess,
        [only] => guess.with("ignore", only),
        _ => guess.with("ignore", ignored.clone()),
    };
    let about_void = if ignored.is_empty() {
        "if one of them means unlabelled, give it as \"ignore\"".to_owned()
    } else {
        format!("{} is taken for unlabelled", wording::list(ignored))
    };
    Ok(guess.with_doubt(format!(
        "the classes are counted up to the highest label found, \
         and files cannot tell their names; {about_void}"
    )))
}

/// The guess for pictures that have a colour for each class.
pub(super) fn guess_from_colors(guesser: &Guesser<'_>, group: &Group) -> Result<Guess> {
    let Some(colors) = in_all_files(guesser, group, |array| Ok(distinct_colors(array)))? else {
        return Ok(Guess::new("rgb"));
    };
    let is_grey = |&[red, green, blue]: &[u8; 3]| red == green && green == blue;
    if colors.iter().all(is_grey) {
        return guess_from_values(guesser, group);
    }
    Ok(Guess::classification(colors.len())
        .with("colors", json!(colors))
        .with_doubt("each colour is taken for a class, and files cannot tell their names or order"))
}

/// All that `find` finds in a group's files. One that cannot be read is left for `check` to name.
fn in_all_files<T: Ord + Send>(
    guesser: &Guesser<'_>,
    group: &Group,
    find: impl Fn(&Array) -> Result<Distinct<T>> + Sync,
) -> Result<Distinct<T>> {
    let find_in_file = |index: usize| match guesser.read(&group.files[index].path) {
        Ok(array) => find(&array),
        Err(_) => Ok(Some(BTreeSet::new())),
    };
    let mut all = Some(BTreeSet::new());
    let collect = |_, found| {
        all = union(all.take(), found);
        Ok(())
    };
    let workers = guesser.workers;
    workers.run(&group.name, group.files.len(), find_in_file, collect)?;
    Ok(all)
}

fn union<T: Ord>(known: Distinct<T>, found: Distinct<T>) -> Distinct<T> {
    let mut all = known?;
    all.extend(found?);
    (all.len() <= MOST_CLASSES).then_some(all)
}

/// The values of the first channel, if they are few and whole. NaN does not count.
pub(super) fn distinct_values(array: &Array) -> Result<Distinct<i64>> {
    let channels = match *array.shape() {
        [_, _, channels @ 2..=4] => channels,
        _ => 1,
    };
    let all_channels = array.to_vec::<f64>()?;
    let first_channel = all_channels.iter().step_by(channels);
    let values = first_channel.filter(|value| !value.is_nan());
    if !values.clone().all(|value| value.fract() == 0.0) {
        return Ok(None);
    }
    Ok(distinct(values.map(|&value| value as i64), MOST_CLASSES))
}

/// Whether an array of three or four channels is a picture of few enough colours to be labels.
pub(super) fn has_few_colors(array: &Array) -> bool {
    array.dtype() == Dtype::U8 && distinct_colors(array).is_some()
}

/// The colours of a picture, without alpha. An array that is no picture in colour has none.
fn distinct_colors(array: &Array) -> Distinct<[u8; 3]> {
    let (Dtype::U8, &[_, _, channels @ (3 | 4)]) = (array.dtype(), array.shape()) else {
        return Some(BTreeSet::new());
    };
    let pixels = array.bytes().chunks_exact(channels);
    let colors = pixels.map(|pixel| [pixel[0], pixel[1], pixel[2]]);
    distinct(colors, MOST_COLORS)
}

/// The different items, unless there are more than `most`.
fn distinct<T: Ord + Copy>(items: impl Iterator<Item = T>, most: usize) -> Distinct<T> {
    let mut all = BTreeSet::new();
    let mut previous = None;
    for item in items {
        // Neighbouring pixels mostly agree, and comparing is far cheaper than inserting.
        if previous == Some(item) {
            continue;
        }
        previous = Some(item);
        all.insert(item);
        if all.len() > most {
            return None;
        }
    }
    Some(all)
}
