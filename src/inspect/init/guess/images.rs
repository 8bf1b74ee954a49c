//! Guessing the kind of images from their name and appearance, and the keys of all but labels.

use std::collections::BTreeSet;

use super::files::{Outliers, TaskFiles};
use super::image_stats::{Appearance, ImageStats, most};
use super::labels;
use super::outcome::{Guess, Kind};
use crate::array::Dtype;
use crate::error::Result;
use crate::inspect::init::names::{self, Hint};
use crate::inspect::sentinels::SentinelDetector;
use crate::task::Layout;
use crate::wording;

/// Up to this many whole values are labels, even if the name does not say so.
const MOST_UNNAMED_CLASSES: usize = 64;
/// A smaller picture has few colours even if it is a photo.
const FEWEST_TELLING_PIXELS: usize = 256;
/// Photos that are no brighter than this use 12 or 14 of their 16 bits.
const DIM_SIXTEEN_BITS: f64 = 16383.0;

/// `images` are alike, and there is at least one. Further files that differ go to `outliers`.
pub(super) fn guess(
    files: TaskFiles<'_>,
    images: &[ImageStats],
    outliers: &mut Outliers,
) -> Result<Guess> {
    let guess = if are_masks_of_measurements(files, images) {
        labels::guess(files, images, outliers)?.with_caveat(
            "it has only two values, so it is taken for a mask and for no measurement; \
             if it says where another task has data, name it in that task's \"valid_from\"",
        )
    } else if let Some(guess) = measurements(files, images) {
        guess
    } else if are_labels(files.hint, images) {
        labels::guess(files, images, outliers)?
    } else if let Some(guess) = many_ids(files, images) {
        guess
    } else {
        photos_or_plain(files.hint, images)
    };
    let guess = with_sentinel_noted(guess, images);
    Ok(if most(images, |image| image.is_channels_first) {
        guess.with_keys(|spec| spec.layout = Some(Layout::Chw))
    } else {
        guess
    })
}

/// Whether files with a name such as `depth_valid` hold only 0 and 1, or only 0 and 255.
fn are_masks_of_measurements(files: TaskFiles<'_>, images: &[ImageStats]) -> bool {
    if !files.hint.is_some_and(Hint::is_measured) {
        return false;
    }
    let mut values = BTreeSet::new();
    for image in images {
        match &image.histogram {
            Some(histogram) if image.is_grey() => {
                values.extend(histogram.counts.keys().map(|it| it[0]))
            }
            _ => return false,
        }
    }
    match Vec::from_iter(values)[..] {
        [0, 1 | 255] => true,
        // Without a hole, only the name tells a mask from a flat wall.
        [1 | 255] => names::suggests_validity(files.name),
        _ => false,
    }
}

/// For instance maps with so many objects that they do not look like masks.
fn many_ids(files: TaskFiles<'_>, images: &[ImageStats]) -> Option<Guess> {
    let may_be_ids = matches!(files.hint, None | Some(Hint::Labels)) && files.suggests_instances();
    let are_numbers =
        images[0].appearance() == Appearance::Other && most(images, ImageStats::is_grey);
    labels::ids(images).filter(|_| may_be_ids && are_numbers)
}

/// Names a far value such as -9999 in measurements, unless the guess has one already.
fn with_sentinel_noted(guess: Guess, images: &[ImageStats]) -> Guess {
    let is_measured = !matches!(
        guess.kind,
        Kind::Classification(_) | Kind::Ids { .. } | Kind::Rgb
    );
    if !is_measured || guess.spec.invalid.is_some() {
        return guess;
    }
    let pixels = images.iter().flat_map(|image| &image.pixels);
    let Some(far) = SentinelDetector::of(pixels.flatten().copied()).find() else {
        return guess;
    };
    guess.with_caveat(format!(
        "{:?} lies far from its other values: if it marks no data, give it as \"invalid\"",
        far.highest
    ))
}

fn are_labels(hint: Option<Hint>, images: &[ImageStats]) -> bool {
    let first = &images[0];
    let are_masks = first.appearance() == Appearance::Mask;
    let are_grey = most(images, ImageStats::is_grey);
    let are_large = most(images, |image| image.pixel_count >= FEWEST_TELLING_PIXELS);
    let has_few_values = |image: &ImageStats| {
        let histogram = image.histogram.as_ref();
        histogram.is_some_and(|histogram| histogram.len() <= MOST_UNNAMED_CLASSES)
    };
    let have_few_values = images.iter().all(has_few_values);
    let have_shapes = !images.iter().all(ImageStats::has_one_color);
    match hint {
        Some(Hint::Labels) => {
            let are_scores = !first.is_picture && !are_grey;
            are_masks || are_scores || most(images, |image| image.alpha.is_some())
        }
        Some(hint) if hint.is_measured() => false,
        _ if !are_masks || first.dtype.is_float() => false,
        _ if images.iter().any(ImageStats::lies_in_alpha) => true,
        Some(Hint::Photo) => {
            are_large && are_grey && have_few_values && have_shapes && !first.is_lossy
        }
        _ if are_grey && !first.is_lossy && have_few_values => true,
        _ => are_large && have_shapes && first.is_picture,
    }
}

fn photos_or_plain(hint: Option<Hint>, images: &[ImageStats]) -> Guess {
    let first = &images[0];
    let has_photo_channels = matches!(first.channels, 1 | 3 | 4) || first.is_picture;
    let are_photos = match first.appearance() {
        _ if first.channels > 4 || first.has_two_bands => false,
        _ if hint == Some(Hint::Photo) => has_photo_channels,
        Appearance::Photo => first.is_picture || first.channels == 3,
        Appearance::Mask => first.dtype == Dtype::U8 && (first.is_picture || first.channels == 3),
        Appearance::Other => false,
    };
    let guess = if are_photos {
        photos(images)
    } else {
        Guess::new(Kind::Npz {
            channels: first.channels,
        })
        .with_caveat(
            "it is taken for plain numbers; \
             depth, normals and flow need their own kinds to be transformed correctly",
        )
    };
    match hint.and_then(Hint::expectation) {
        Some(expected) => guess.with_caveat(format!(
            "its name suggests {expected}, but its files do not look like that"
        )),
        None => guess,
    }
}

/// The number of channels, if the last is in the place of alpha but may hold data.
fn channels_with_last_band(image: &ImageStats) -> Option<usize> {
    let differ = |pair: &[Vec<f64>]| pair[0].last() != pair[1].last();
    let varies = image.alpha.is_some() || image.pixels.windows(2).any(differ);
    let may_hold_data = varies || !image.is_picture;
    (matches!(image.channels, 2 | 4) && may_hold_data).then_some(image.channels)
}

fn photos(images: &[ImageStats]) -> Guess {
    let first = &images[0];
    let brightest = images.iter().map(|it| it.highest).fold(0.0, f64::max);
    let mut guess = Guess::new(Kind::Rgb);
    if first.appearance() == Appearance::Mask && first.pixel_count >= FEWEST_TELLING_PIXELS {
        guess.add_caveat("its files have as few colours as labels do");
    }
    if let Some(channels) = images.iter().find_map(channels_with_last_band) {
        let ordinal = if channels == 4 { "fourth" } else { "second" };
        let all: Vec<usize> = (0..channels).collect();
        guess.add_caveat(format!(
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
    guess.with_caveat(format!(
        "files cannot tell full brightness: give it as \"white\" \
         (the brightest value seen is {brightest})"
    ))
}

/// The guess, if the images are measurements of a known kind.
fn measurements(files: TaskFiles<'_>, images: &[ImageStats]) -> Option<Guess> {
    let hint = match files.extension() {
        "dpt" => Some(Hint::Depth),
        "dsp5" => Some(Hint::Disparity),
        "flo" | "flo5" => return Some(Guess::new(Kind::Flow { encoding: None })),
        _ => files.hint,
    };
    match hint {
        Some(Hint::Depth) => distances(Kind::Depth, "metres", images),
        Some(Hint::Disparity) => distances(Kind::Disparity, "pixels", images),
        Some(Hint::Normals) => normals(images),
        Some(Hint::Flow) => flow(images),
        _ => by_appearance(files, images),
    }
}

/// For images whose name tells of no measurement.
fn by_appearance(files: TaskFiles<'_>, images: &[ImageStats]) -> Option<Guess> {
    let first = &images[0];
    if first.appearance() != Appearance::Other || files.hint == Some(Hint::Photo) {
        return None;
    }
    if most(images, ImageStats::is_encoded_flow) {
        return flow(images);
    }
    if most(images, ImageStats::is_normals) {
        let caveat = "it is taken for normals because its pixels have the length 1";
        return Some(normals(images)?.with_caveat(caveat));
    }
    let is_wide_grey = first.is_picture && first.dtype == Dtype::U16 && first.is_grey();
    if !is_wide_grey || files.suggests_instances() {
        return None;
    }
    Some(distances(Kind::Depth, "metres", images)?.with_caveat(
        "it is taken for depth because it has 16 bits and hundreds of values, \
         but disparity, instance maps and grey photos have those too",
    ))
}

/// Depth or disparity.
fn distances(kind: Kind, unit: &str, images: &[ImageStats]) -> Option<Guess> {
    let first = &images[0];
    if !most(images, ImageStats::is_grey) {
        return packed_distances(&kind.name(), first);
    }
    let mut guess = Guess::new(kind);
    if first.channels > 1 {
        guess = guess.with_select([0]);
    }
    let about_unit = format!("files cannot tell its unit: set \"scale\" to get {unit}");
    guess.add_caveat(about_unit);
    if first.dtype.is_float() {
        return Some(guess.with_caveat("if a number marks holes, give it as \"invalid\""));
    }
    if first.dtype == Dtype::U8 {
        guess.add_caveat("with only 8 bits, it may be a preview that has no unit at all");
    }
    Some(with_holes(guess, images))
}

/// Integers cannot be NaN, so the ends of their range mark the holes.
fn with_holes(guess: Guess, images: &[ImageStats]) -> Guess {
    let far_sentinel = f64::from(u16::MAX);
    let has_far_sentinel = images.iter().any(|it| it.highest == far_sentinel);
    let has_zero = images.iter().any(|image| image.has_black);
    let mut sentinels = Vec::new();
    if has_zero || !has_far_sentinel {
        sentinels.push(0.0);
    }
    if has_far_sentinel {
        sentinels.push(far_sentinel);
    }
    let caveat = format!(
        "no data is taken to be marked by {}",
        wording::list(&sentinels)
    );
    guess
        .with_keys(|spec| spec.invalid = Some(sentinels))
        .with_caveat(caveat)
}

/// Colours under the name of a distance, which only the dataset's documentation can decode.
fn packed_distances(kind: &str, image: &ImageStats) -> Option<Guess> {
    let has_colors = image.dtype == Dtype::U8 && matches!(image.channels, 3 | 4);
    has_colors.then(|| {
        let plain = Guess::new(Kind::Npz { channels: 3 }).with_select([0, 1, 2]);
        plain.with_caveat(format!(
            "its name suggests {kind}, but it has colours, so it is taken for plain numbers; \
             if a number is packed into them, use the kind \"{kind}\" with a weight for each \
             channel, such as \"combine\": [1, 256, 65536]"
        ))
    })
}

fn normals(images: &[ImageStats]) -> Option<Guess> {
    let first = &images[0];
    let are_unit_length = most(images, ImageStats::is_normals);
    let have_colors = first.has_one_color() || !most(images, ImageStats::is_grey);
    // A folder called "normal" may as well hold the photos of a class.
    if !matches!(first.channels, 3 | 4) || !have_colors || first.is_lossy && !are_unit_length {
        return None;
    }
    let mut guess = Guess::new(Kind::Normals).with_caveat(
        "files cannot tell its frame: it is taken to be the camera's, \
         or else set \"frame\": \"world\"; to rotate it, set its \"axes\"",
    );
    if first.channels == 4 {
        guess = guess.with_select([0, 1, 2]);
    }
    let are_all_shifted = images.iter().all(|image| image.shifted_one().is_some());
    if let Some(one) = first.shifted_one().filter(|_| are_all_shifted) {
        guess.spec.scale = Some(vec![2.0 / one]);
        guess.spec.offset = Some(vec![-1.0]);
        // Black would be read as (-1, -1, -1), which is no direction.
        if images.iter().any(|image| image.has_black) {
            guess.spec.invalid = Some(vec![0.0]);
            guess.add_caveat("black is taken for no data");
        }
    }
    if !are_unit_length {
        guess.add_caveat("its pixels do not have the length 1, so check its encoding");
    }
    Some(guess)
}

fn flow(images: &[ImageStats]) -> Option<Guess> {
    let first = &images[0];
    if first.dtype == Dtype::U16 && first.channels == 3 {
        return Some(encoded_flow(images));
    }
    let is_signed = first.dtype.bounds().0 < 0.0;
    if !is_signed || !matches!(first.channels, 2..=4) {
        return None;
    }
    let guess = Guess::new(Kind::Flow { encoding: None }).with_caveat(
        "it is taken to be in pixels, x first; if it is a share of the image, set \"scale\"",
    );
    if first.channels == 2 {
        return Some(guess);
    }
    // PFM cannot hold two channels, so flow is stored there with a third that is zero.
    let is_padded = |image: &ImageStats| image.pixels.iter().all(|pixel| pixel[2..] == [0.0]);
    if first.dtype == Dtype::F32 && images.iter().all(is_padded) {
        return Some(guess);
    }
    let caveat = "only its first two channels are used; another may tell where it has data";
    Some(guess.with_select([0, 1]).with_caveat(caveat))
}

/// KITTI marks a pixel that has data with 1 in the third channel, and Virtual KITTI with more.
fn encoded_flow(images: &[ImageStats]) -> Guess {
    let has_high_flags = |image: &ImageStats| image.pixels.iter().any(|pixel| pixel[2] > 1.0);
    let encoding = if most(images, has_high_flags) {
        "vkitti"
    } else {
        "kitti"
    };
    Guess::new(Kind::Flow {
        encoding: Some(encoding),
    })
    .with_caveat(
        "files cannot tell the \"encoding\" of 16-bit flow: \"kitti\" counts 1/64 pixels, \
         \"vkitti\" spans the image, and other datasets differ again",
    )
}
