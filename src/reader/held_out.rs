//! Keeping training data apart from validation data.

use std::sync::Arc;

use super::manifest::Description;
use super::open_dataset::OpenDataset;
use crate::dataset::{ClipSettings, SampleId};
use crate::error::{Error, ErrorKind, Result};
use crate::transform::Step;
use crate::wording;

pub(super) const TRAIN: &str = "train";

/// What the statistics of a held-out part give as their split, so that they normalize nothing.
pub(super) const HELD_OUT_PART: &str = "validation part";

const HELD_OUT_WORDS: [&str; 11] = [
    "val",
    "valid",
    "validation",
    "valset",
    "minival",
    "dev",
    "test",
    "testing",
    "testset",
    "eval",
    "evaluation",
];

/// Whether a split's name says that it is not for training.
pub(crate) fn is_held_out(split: &str) -> bool {
    let is_listed = |word: &str| HELD_OUT_WORDS.contains(&&*word.to_lowercase());
    !is_for_training(split) && words(split).into_iter().any(is_listed)
}

pub(crate) fn is_for_training(split: &str) -> bool {
    split.to_lowercase().contains("train")
}

/// A name such as `trainval` or `train_test` says that the split has held-out samples too.
pub(crate) fn is_only_for_training(split: &str) -> bool {
    is_for_training(split) && !is_held_out(&split.to_lowercase().replace("train", " "))
}

/// A word ends at anything but a letter, and before a capital that follows a small letter.
fn words(name: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for letters in name.split(|character: char| !character.is_alphabetic()) {
        let mut start = 0;
        for (before, (at, letter)) in letters.chars().zip(letters.char_indices().skip(1)) {
            if before.is_lowercase() && letter.is_uppercase() {
                words.push(&letters[start..at]);
                start = at;
            }
        }
        words.push(&letters[start..]);
    }
    words
}

/// The splits that may give the statistics. It is an error if there are several and any are needed.
fn training_splits(description: &Description) -> Vec<&str> {
    if let Some(name) = &description.statistics_from {
        return vec![name];
    }
    if description.splits.contains_key(TRAIN) {
        return vec![TRAIN];
    }
    let names = description.splits.keys().map(String::as_str);
    names.filter(|name| is_for_training(name)).collect()
}

/// Refuses a `statistics_from` that names no split. Given statistics may be of one that is absent.
pub(super) fn check_statistics_from(description: &Description) -> Result<()> {
    match &description.statistics_from {
        Some(name)
            if !description.splits.contains_key(name) && description.statistics.is_none() =>
        {
            let known = description.splits.keys().map(String::as_str);
            let error = wording::unknown(ErrorKind::Config, "split", name, known);
            Err(error.within("\"statistics_from\""))
        }
        _ => Ok(()),
    }
}

/// Refuses a held-out split that would inherit a random step.
pub(super) fn check_inherited_steps(description: &Description, split: &str) -> Result<()> {
    if !is_held_out(split) || description.own_steps_of(split).is_some() {
        return Ok(());
    }
    let steps = description.steps_of(None);
    let Some(index) = steps.iter().position(|step| step.is_random()) else {
        return Ok(());
    };
    let step = steps[index].named(index);
    let cause = format!("the split {split:?} is held out, but would inherit the random {step}");
    let help = "give the split \"transforms\" of its own, even an empty list";
    Err(Error::config(cause).with_help(help))
}

/// Refuses a held-out part that would keep a random step of the reader that was divided.
pub(super) fn check_steps_of_part(steps: &[Step]) -> Result<()> {
    let Some(index) = steps.iter().position(Step::is_random) else {
        return Ok(());
    };
    let step = steps[index].named(index);
    let cause = format!("this part is held out, but would inherit the random {step}");
    let help = "give it steps of its own with `with_transforms`, even an empty list";
    Err(Error::config(cause).with_help(help))
}

/// Refuses `inherited` frames and shapes that a held-out split or part would draw.
pub(super) fn check_inherited_draws(
    what: &str,
    inherited: &ClipSettings,
    draws_frames: bool,
    steps: &[Step],
) -> Result<()> {
    let has_shapes = inherited
        .shapes
        .as_ref()
        .is_some_and(|it| it.iter().any(|shape| *shape != it[0]));
    let key = if draws_frames && inherited.frames.is_some() {
        "frames"
    } else if has_shapes && steps.iter().any(Step::takes_batch_shape) {
        "shapes"
    } else {
        return Ok(());
    };
    Err(Error::config(format!(
        "{what} is held out, but would inherit drawn {key:?}"
    ))
    .with_help(format!(
        "give it {key:?} of its own, in its split or with `with_{key}`"
    )))
}

/// Refuses given statistics that were measured on a held-out split.
pub(super) fn check_given_statistics(description: &Description) -> Result<()> {
    let split = description.statistics.as_ref().and_then(|it| it.split());
    let is_meant = split == description.statistics_from.as_deref();
    let Some(split) = split.filter(|split| is_held_out(split) && !is_meant) else {
        return Ok(());
    };
    let cause = format!("the given statistics are those of the held-out split {split:?}");
    let help = format!(
        "save those of the training data with `multitask stats -o`, or set \"statistics_from\": \
         {split:?}"
    );
    Err(Error::new(ErrorKind::Statistics, cause).with_help(help))
}

impl OpenDataset {
    /// The split whose statistics normalize every split, if there is one.
    pub fn training_split(&self) -> Result<Option<&str>> {
        match training_splits(&self.description)[..] {
            _ if self.training_part.is_some() => Ok(None),
            [] => Ok(None),
            [only] => Ok(Some(only)),
            ref several => {
                let names = wording::quoted_list(several);
                let cause = format!("any of the splits {names} could give the statistics");
                let help = "name one in the manifest's \"statistics_from\"";
                Err(Error::new(ErrorKind::Statistics, cause).with_help(help))
            }
        }
    }

    /// The frames whose statistics normalize every split.
    pub fn training_frames(&self) -> Result<Arc<[SampleId]>> {
        if let Some(frames) = &self.training_part {
            return Ok(frames.clone());
        }
        if let Some(name) = self.training_split()? {
            return Ok(self.split(name)?.frames().clone());
        }
        let mut frames = self.all.frames().to_vec();
        for name in self.description.splits.keys() {
            if is_held_out(name) {
                let held_out = self.split(name)?;
                frames.retain(|&frame| !held_out.has_frame(frame));
            }
        }
        if frames.is_empty() {
            let cause = "all samples are in held-out splits, so none can give the statistics";
            let help = "run `multitask stats -o` on the training data, and name that file in \
                        \"statistics\"; or name a split in \"statistics_from\" if that is meant";
            return Err(Error::new(ErrorKind::Statistics, cause).with_help(help));
        }
        Ok(frames.into())
    }

    /// Whether a split gives the statistics, or its name says that it is only for training.
    pub fn trains_on(&self, split: &str) -> bool {
        is_only_for_training(split) || training_splits(&self.description) == [split]
    }

    /// Refuses a split for training that shares a sample with another, held-out one.
    pub fn check_apart(&self, split: &str) -> Result<()> {
        if !self.trains_on(split) {
            return Ok(());
        }
        let frames = self.split(split)?.frames();
        for (other, held_out) in &self.splits {
            if other == split || !is_held_out(other) {
                continue;
            }
            let shared = frames.iter().filter(|&&frame| held_out.has_frame(frame));
            let ids: Vec<_> = shared.map(|&frame| self.dataset.id(frame)).collect();
            if !ids.is_empty() {
                let cause = format!(
                    "the split {split:?} shares {} with the held-out split {other:?}: {}",
                    wording::counted(ids.len(), "sample"),
                    wording::list(ids)
                );
                let help = format!(
                    "take them out of one of the two; if this is meant, rename {other:?} to \
                     something like \"demo\""
                );
                return Err(Error::config(cause).with_help(help));
            }
        }
        Ok(())
    }
}
