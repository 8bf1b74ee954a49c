//! Guessing how a task's classes are stored.

mod census;
mod colors;
mod greys;
pub(super) mod ids;
mod tones;

use serde_json::json;

use self::census::{Census, Place};
use super::Guess;
use super::evidence::{Evidence, Look, most};
use super::files::{Files, Strays};
use super::tally::Tally;
use crate::array::Dtype;
use crate::error::Result;
use crate::wording;

/// Halfway between black and white.
const THRESHOLD: u8 = 128;

/// `images` are some of `files`. Further files that differ from them go to `strays`.
pub(super) fn guess(files: Files<'_>, images: &[Evidence], strays: &mut Strays) -> Result<Guess> {
    let first = &images[0];
    if are_scores(images) {
        let doubt = "its channels are taken for class scores";
        return Ok(Guess::classification(first.channels).with_doubt(doubt));
    }
    if let Some(channel) = alpha_with_labels(images) {
        let census = Census::take(files, Place::Alpha, strays)?;
        let guess = in_alpha(&census).unwrap_or_else(|| no_classes(1, &census));
        let doubt = "the mask is taken from the alpha channel";
        return Ok(guess.with("select", [channel]).with_doubt(doubt));
    }

    let census = Census::take(files, Place::Colors, strays)?;
    let classes = by_most_files(&census, first);
    // Black and white masks of single objects are two classes, whatever their name.
    let is_binary = |guess: &Guess| guess.keys["classes"] == 2;
    let are_ids = classes.as_ref().is_none_or(|classes| {
        files.names_instances() && !is_binary(classes) && !census.palettes_differ()
    });
    if are_ids
        && !census.has_lossy_files
        && let Some(ids) = ids::guess(images)
    {
        // What stands for unlabelled among indices does so among ids.
        let classes = classes.filter(|classes| !classes.keys.contains_key("colors"));
        return Ok(
            match classes.and_then(|mut it| it.keys.shift_remove("ignore")) {
                Some(ignored) => ids.with("ignore", ignored),
                None => ids,
            },
        );
    }
    let guess = match classes {
        Some(guess) => guess,
        None if first.is_picture && first.channels == 2 => no_classes(1, &census),
        None => no_classes(first.channels, &census),
    };
    if files.names_instances() || census.looks_like_instances() {
        return Ok(guess.with_doubt(
            "it may be an instance map, whose numbers tell objects apart and are no classes; \
             then write \"kind\": \"ids\", without \"classes\"",
        ));
    }
    Ok(guess)
}

/// Whether arrays have a channel for each class. Bytes above 1 in three or four are colours.
fn are_scores(images: &[Evidence]) -> bool {
    let first = &images[0];
    let has_colors = |image: &Evidence| {
        image.dtype == Dtype::U8 && matches!(image.channels, 3 | 4) && image.highest > 1.0
    };
    let are_masks = first.look() == Look::Mask;
    let are_colors = are_masks && images.iter().any(has_colors);
    !first.is_picture && !are_colors && !images.iter().all(Evidence::is_grey)
}

/// The alpha channel, if the colours beside it are plain or those of a photo.
fn alpha_with_labels(images: &[Evidence]) -> Option<usize> {
    let with_alpha = images.iter().find(|image| image.alpha.is_some())?;
    let are_cut_outs = with_alpha.look() != Look::Mask;
    let is_in_alpha = are_cut_outs || most(images, Evidence::has_one_color);
    let has_shape_in_both = !are_cut_outs && !with_alpha.lies_in_alpha();
    (is_in_alpha && !has_shape_in_both).then_some(with_alpha.channels - 1)
}

fn in_alpha(census: &Census) -> Option<Guess> {
    let tally = census.tally.as_ref()?;
    if tally.is_nearly_black_and_white(false) {
        return Some(thresholded(tally.len() > 2));
    }
    greys::guess(&tally.numbers(|color| color[0]))
}

/// The guess for labels in colours, which a few odd files among black and white ones cannot spoil.
fn by_most_files(census: &Census, example: &Evidence) -> Option<Guess> {
    let tones = &census.tones;
    if census.palette_indices().is_some() && !tones.has_blends {
        return in_colors(census, example);
    }
    let is_mixed = |tally| tones.mixes_one_and_white(tally);
    let is_one_channel = example.is_picture || example.channels == 1;
    if is_one_channel && census.palette.is_empty() && census.tally.as_ref().is_some_and(is_mixed) {
        return Some(one_or_white(&tones.ones, &tones.white));
    }
    let odd_files = tones.odd_files();
    if odd_files.is_empty() {
        return in_colors(census, example);
    }
    let odd_files = wording::list(odd_files);
    if !tones.has_blends && census.tally.as_ref().is_some_and(may_have_rare_classes) {
        return Some(in_colors(census, example)?.with_doubt(format!(
            "most files are black and white, and the other classes come from {odd_files}"
        )));
    }
    Some(thresholded(tones.has_blends).with_doubt(format!(
        "most files are black and white, but the threshold may misread these: {odd_files}"
    )))
}

/// Whether the values can be told apart by eye, so that white stays a class among them.
fn may_have_rare_classes(tally: &Tally) -> bool {
    let greys: Vec<i64> = tally.numbers(|color| color[0]).into_keys().collect();
    !tally.is_grey() || greys::are_spread(&greys)
}

/// For masks of 0 and 1 among masks of 0 and 255, given the paths of each.
fn one_or_white(ones: &[String], white: &[String]) -> Guess {
    let fewer = if ones.len() <= white.len() {
        format!("1 is in {}", wording::list(ones))
    } else {
        format!("255 is in {}", wording::list(white))
    };
    let guess = Guess::classification(2).with("map", json!({"0": 0, "1": 1, "255": 1}));
    guess.with_doubt(format!(
        "no file has both 1 and 255, so both are taken for the foreground ({fewer}); \
         if 255 means unlabelled, leave it out of \"map\""
    ))
}

fn in_colors(census: &Census, example: &Evidence) -> Option<Guess> {
    let tally = census.tally.as_ref()?;
    if needs_threshold(census, tally) {
        return Some(thresholded(tally.len() > 2));
    }
    if census.has_lossy_files {
        return None;
    }
    if let Some(indices) = census.palette_indices() {
        let guess = greys::indices(&indices)?;
        // They differ only where it does not matter, since each index in use has one colour.
        return Some(if census.whole_palettes.len() > 1 {
            guess.with("palette", "indices")
        } else {
            guess
        });
    }
    let first_channel = tally.numbers(|color| color[0]);
    if census.palettes_differ() {
        return Some(colors::guess(tally)?.with("palette", "colors").with_doubt(
            "the palettes of its files differ, so their colours are read and not their indices",
        ));
    }
    if tally.is_grey() {
        let guess = greys::guess(&first_channel)?;
        // Only a picture is read as one channel without being told so.
        let needs_selection = !example.is_picture && example.channels > 1;
        return Some(if needs_selection {
            guess.with("select", [0])
        } else {
            guess
        });
    }
    if example.dtype == Dtype::U8 {
        let guess = colors::guess(tally)?;
        return Some(if census.palette.is_empty() {
            guess
        } else {
            guess.with("palette", "colors")
        });
    }
    Some(
        greys::guess(&first_channel)?
            .with("select", [0])
            .with_doubt(
                "its channels differ, and only the first is taken for the class: check \"select\"",
            ),
    )
}

/// Greys of exactly 0 and 255 need only a `map`.
fn needs_threshold(census: &Census, tally: &Tally) -> bool {
    let is_exact = tally.counts.keys().eq(&[[0; 3], [255; 3]]);
    let is_plain = census.palette.is_empty() && !census.has_lossy_files;
    !(is_exact && is_plain) && tally.is_nearly_black_and_white(census.has_lossy_files)
}

fn thresholded(has_soft_values: bool) -> Guess {
    let guess = Guess::classification(2).with("threshold", THRESHOLD);
    let doubt = "it is taken for a mask of two classes, with the bright one as the foreground";
    let guess = guess.with_doubt(doubt);
    if !has_soft_values {
        return guess;
    }
    guess.with_doubt(
        "its soft values between black and white are lost: to keep them, as for a matte, use \
         \"kind\": \"npz\" and \"channels\": 1 in place of \"classes\" and \"threshold\"",
    )
}

fn no_classes(channels: usize, census: &Census) -> Guess {
    let doubt = if census.has_lossy_files {
        "JPEG and lossy WebP blur labels, so it is taken for plain numbers; \
         export it again as PNG from its source to get classes"
    } else {
        "it looks like labels, but its values fit neither classes nor ids, \
         so it is taken for plain numbers, which a resize blends"
    };
    Guess::plain(channels).with_doubt(doubt)
}
