//! Choosing the kind of images, from their name and their looks.

use std::collections::BTreeSet;

use super::evidence::{Evidence, Look, most};
use super::files::{Files, Strays};
use super::{Guess, labels, measurements};
use crate::array::Dtype;
use crate::error::Result;
use crate::inspect::init::hint::{self, Hint};
use crate::inspect::marks::Extremes;

/// Up to this many whole values are labels, even if the name does not say so.
const MOST_UNNAMED_CLASSES: usize = 64;
/// A smaller picture has few colours even if it is a photo.
const FEWEST_TELLING_PIXELS: usize = 256;
/// Photos that are no brighter than this use 12 or 14 of their 16 bits.
const DIM_SIXTEEN_BITS: f64 = 16383.0;

/// `images` are alike, and there is at least one. Further files that differ go to `strays`.
pub(super) fn guess(files: Files<'_>, images: &[Evidence], strays: &mut Strays) -> Result<Guess> {
    let guess = if are_masks_of_measurements(files, images) {
        labels::guess(files, images, strays)?.with_doubt(
            "it has only two values, so it is taken for a mask and for no measurement; \
             if it says where another task has data, name it in that task's \"valid_from\"",
        )
    } else if let Some(guess) = measurements::guess(files, images) {
        guess
    } else if are_labels(files.hint, images) {
        labels::guess(files, images, strays)?
    } else if let Some(guess) = many_ids(files, images) {
        guess
    } else {
        photos_or_plain(files.hint, images)
    };
    let guess = with_mark_noted(guess, images);
    Ok(if most(images, |image| image.is_channels_first) {
        guess.with("layout", "chw")
    } else {
        guess
    })
}

/// Whether files with a name such as `depth_valid` hold only 0 and 1, or only 0 and 255.
fn are_masks_of_measurements(files: Files<'_>, images: &[Evidence]) -> bool {
    if !files.hint.is_some_and(Hint::is_measured) {
        return false;
    }
    let mut values = BTreeSet::new();
    for image in images {
        match &image.tally {
            Some(tally) if image.is_grey() => values.extend(tally.counts.keys().map(|it| it[0])),
            _ => return false,
        }
    }
    match Vec::from_iter(values)[..] {
        [0, 1 | 255] => true,
        // Without a hole, only the name tells a mask from a flat wall.
        [1 | 255] => hint::names_validity(files.name),
        _ => false,
    }
}

/// For instance maps with so many objects that they do not look like masks.
fn many_ids(files: Files<'_>, images: &[Evidence]) -> Option<Guess> {
    let may_be_ids = matches!(files.hint, None | Some(Hint::Labels)) && files.names_instances();
    let are_numbers = images[0].look() == Look::Other && most(images, Evidence::is_grey);
    labels::ids::guess(images).filter(|_| may_be_ids && are_numbers)
}

/// Names a far value such as -9999 in measurements, unless the guess has a mark already.
fn with_mark_noted(guess: Guess, images: &[Evidence]) -> Guess {
    if matches!(guess.kind(), "classification" | "ids" | "rgb")
        || guess.keys.contains_key("invalid")
    {
        return guess;
    }
    let pixels = images.iter().flat_map(|image| &image.pixels);
    let Some(mark) = Extremes::of(pixels.flatten().copied()).mark() else {
        return guess;
    };
    guess.with_doubt(format!(
        "{:?} lies far from its other values: if it marks no data, give it as \"invalid\"",
        mark.value
    ))
}

fn are_labels(hint: Option<Hint>, images: &[Evidence]) -> bool {
    let first = &images[0];
    let are_masks = first.look() == Look::Mask;
    let are_grey = most(images, Evidence::is_grey);
    let are_large = most(images, |image| image.pixel_count >= FEWEST_TELLING_PIXELS);
    let has_few_values = |image: &Evidence| {
        let tally = image.tally.as_ref();
        tally.is_some_and(|tally| tally.len() <= MOST_UNNAMED_CLASSES)
    };
    let have_few_values = images.iter().all(has_few_values);
    let have_shapes = !images.iter().all(Evidence::has_one_color);
    match hint {
        Some(Hint::Labels) => {
            let are_scores = !first.is_picture && !are_grey;
            are_masks || are_scores || most(images, |image| image.alpha.is_some())
        }
        Some(hint) if hint.is_measured() => false,
        _ if !are_masks || first.dtype.is_float() => false,
        _ if images.iter().any(Evidence::lies_in_alpha) => true,
        Some(Hint::Photo) => {
            are_large && are_grey && have_few_values && have_shapes && !first.is_lossy
        }
        _ if are_grey && !first.is_lossy && have_few_values => true,
        _ => are_large && have_shapes && first.is_picture,
    }
}

fn photos_or_plain(hint: Option<Hint>, images: &[Evidence]) -> Guess {
    let first = &images[0];
    let has_photo_channels = matches!(first.channels, 1 | 3 | 4) || first.is_picture;
    let are_photos = match first.look() {
        _ if first.channels > 4 || first.has_two_bands => false,
        _ if hint == Some(Hint::Photo) => has_photo_channels,
        Look::Photo => first.is_picture || first.channels == 3,
        Look::Mask => first.dtype == Dtype::U8 && (first.is_picture || first.channels == 3),
        Look::Other => false,
    };
    let guess = if are_photos {
        photos(images)
    } else {
        Guess::plain(first.channels).with_doubt(
            "it is taken for plain numbers; \
             depth, normals and flow need their own kinds to be transformed correctly",
        )
    };
    match hint.and_then(Hint::expectation) {
        Some(expected) => guess.with_doubt(format!(
            "its name suggests {expected}, but its files do not look like that"
        )),
        None => guess,
    }
}

/// The number of channels, if the last is in the place of alpha but may hold data.
fn channels_with_last_band(image: &Evidence) -> Option<usize> {
    let differ = |pair: &[Vec<f64>]| pair[0].last() != pair[1].last();
    let varies = image.alpha.is_some() || image.pixels.windows(2).any(differ);
    let may_hold_data = varies || !image.is_picture;
    (matches!(image.channels, 2 | 4) && may_hold_data).then_some(image.channels)
}

fn photos(images: &[Evidence]) -> Guess {
    let first = &images[0];
    let brightest = images.iter().map(|it| it.highest).fold(0.0, f64::max);
    let mut guess = Guess::new("rgb");
    if first.look() == Look::Mask && first.pixel_count >= FEWEST_TELLING_PIXELS {
        guess = guess.with_doubt("its files have as few colours as labels do");
    }
    if let Some(channels) = images.iter().find_map(channels_with_last_band) {
        let ordinal = if channels == 4 { "fourth" } else { "second" };
        let all: Vec<usize> = (0..channels).collect();
        guess = guess.with_doubt(format!(
            "its {ordinal} channel is taken for alpha, and dropped: to keep it, as for infrared, \
             use \"kind\": \"npz\", \"channels\": {channels} and \"select\": {all:?}"
        ));
    }
    let is_white_known = match first.dtype {
        Dtype::U8 => true,
        Dtype::U16 => brightest > DIM_SIXTEEN_BITS,
        _ => brightest <= 1.0,
    };
    if is_white_known {
        return guess;
    }
    guess.with_doubt(format!(
        "files cannot tell full brightness: give it as \"white\" \
         (the brightest value seen is {brightest})"
    ))
}
