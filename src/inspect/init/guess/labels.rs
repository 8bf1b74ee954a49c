//! Guessing how a task's labels are stored: as a binary mask, as greys, as colours or as ids.

use std::collections::{BTreeMap, BTreeSet};

use glam::DVec3;

use super::census::{LabelCensus, LabelChannels};
use super::files::{Outliers, TaskFiles};
use super::image_stats::{Appearance, Bin, Color, Histogram, ImageStats, most};
use super::outcome::{Guess, Ignored, Kind};
use crate::array::Dtype;
use crate::error::Result;
use crate::task::PaletteLabels;
use crate::wording;

/// Halfway between black and white.
const THRESHOLD: f64 = 128.0;

/// Higher values than this are measurements or instances, and not classes.
const MOST_CLASSES: i64 = 1000;
/// The values that mean "unlabelled" in the wider dtypes.
const VOID_LABELS: [i64; 4] = [-100, -1, u16::MAX as i64, u32::MAX as i64];
/// Greys that were chosen to be told apart by eye are at least this far from each other.
const VISIBLE_STEP: i64 = 10;
/// Numbers below this are indices, however far apart they are.
const LOWEST_VISIBLE_GREY: i64 = 32;

/// More colours than this are instances or blends, and not classes.
const MOST_COLORS: usize = 256;
/// How far rounding moves a blend off the line between its two colours.
const BLEND_TOLERANCE: f64 = 2.0;

/// What red, green and blue are worth in an id, as in COCO's panoptic pictures.
const WEIGHTS_OF_COLORS: [f64; 3] = [1.0, 256.0, 65536.0];

/// `images` are some of `files`. Further files that differ from them go to `outliers`.
pub(super) fn guess(
    files: TaskFiles<'_>,
    images: &[ImageStats],
    outliers: &mut Outliers,
) -> Result<Guess> {
    let first = &images[0];
    if are_scores(images) {
        let caveat = "its channels are taken for class scores";
        return Ok(Guess::classification(first.channels).with_caveat(caveat));
    }
    if let Some(channel) = alpha_with_labels(images) {
        let census = LabelCensus::take(files, LabelChannels::Alpha, outliers)?;
        let guess = in_alpha(&census).unwrap_or_else(|| no_classes(1, &census));
        let caveat = "the mask is taken from the alpha channel";
        return Ok(guess.with_select([channel]).with_caveat(caveat));
    }

    let census = LabelCensus::take(files, LabelChannels::Colors, outliers)?;
    let classes = by_most_files(&census, first);
    let class_keys = classes.as_ref().and_then(|guess| guess.kind.class_keys());
    // Black and white masks of single objects are two classes, whatever their name.
    let are_ids = class_keys.is_none_or(|keys| {
        files.suggests_instances() && keys.classes != 2 && !census.palettes_differ()
    });
    if are_ids
        && !census.has_lossy_files
        && let Some(mut ids) = ids(images)
    {
        // What stands for unlabelled among indices does so among ids.
        let of_indices = class_keys.filter(|keys| keys.colors.is_none());
        if let Some(ignore) = of_indices.and_then(|keys| keys.ignore.clone()) {
            ids.kind = Kind::Ids {
                ignore: Some(ignore),
            };
        }
        return Ok(ids);
    }
    let guess = match classes {
        Some(guess) => guess,
        None if first.is_picture && first.channels == 2 => no_classes(1, &census),
        None => no_classes(first.channels, &census),
    };
    if files.suggests_instances() || census.looks_like_instances() {
        return Ok(guess.with_caveat(
            "it may be an instance map, whose numbers tell objects apart and are no classes; \
             then write \"kind\": \"ids\", without \"classes\"",
        ));
    }
    Ok(guess)
}

/// Whether arrays have a channel for each class. Bytes above 1 in three or four are colours.
fn are_scores(images: &[ImageStats]) -> bool {
    let first = &images[0];
    let has_colors = |image: &ImageStats| {
        image.dtype == Dtype::U8 && matches!(image.channels, 3 | 4) && image.highest > 1.0
    };
    let are_masks = first.appearance() == Appearance::Mask;
    let are_colors = are_masks && images.iter().any(has_colors);
    !first.is_picture && !are_colors && !images.iter().all(ImageStats::is_grey)
}

/// The alpha channel, if the colours beside it are plain or those of a photo.
fn alpha_with_labels(images: &[ImageStats]) -> Option<usize> {
    let with_alpha = images.iter().find(|image| image.alpha.is_some())?;
    let are_cut_outs = with_alpha.appearance() != Appearance::Mask;
    let is_in_alpha = are_cut_outs || most(images, ImageStats::has_one_color);
    let has_shape_in_both = !are_cut_outs && !with_alpha.lies_in_alpha();
    (is_in_alpha && !has_shape_in_both).then_some(with_alpha.channels - 1)
}

fn in_alpha(census: &LabelCensus) -> Option<Guess> {
    let histogram = census.histogram.as_ref()?;
    if histogram.is_nearly_black_and_white(false) {
        return Some(thresholded(histogram.len() > 2));
    }
    from_greys(&histogram.numbers(|color| color[0]))
}

/// The guess for labels in colours, which a few odd files among black and white ones cannot spoil.
fn by_most_files(census: &LabelCensus, example: &ImageStats) -> Option<Guess> {
    let binary_masks = &census.binary_masks;
    if census.palette_indices().is_some() && !binary_masks.has_blends {
        return in_colors(census, example);
    }
    let is_mixed = |histogram| binary_masks.mixes_one_and_white(histogram);
    let is_one_channel = example.is_picture || example.channels == 1;
    if is_one_channel
        && census.palette.is_empty()
        && census.histogram.as_ref().is_some_and(is_mixed)
    {
        return Some(one_or_white(&binary_masks.ones, &binary_masks.white));
    }
    let odd_files = binary_masks.odd_files();
    if odd_files.is_empty() {
        return in_colors(census, example);
    }
    let odd_files = wording::list(odd_files);
    if !binary_masks.has_blends && census.histogram.as_ref().is_some_and(may_have_rare_classes) {
        return Some(in_colors(census, example)?.with_caveat(format!(
            "most files are black and white, and the other classes come from {odd_files}"
        )));
    }
    Some(thresholded(binary_masks.has_blends).with_caveat(format!(
        "most files are black and white, but the threshold may misread these: {odd_files}"
    )))
}

/// Whether the values can be told apart by eye, so that white stays a class among them.
fn may_have_rare_classes(histogram: &Histogram) -> bool {
    let greys: Vec<i64> = histogram.numbers(|color| color[0]).into_keys().collect();
    !histogram.is_grey() || are_spread(&greys)
}

/// For masks of 0 and 1 among masks of 0 and 255, given the paths of each.
fn one_or_white(ones: &[String], white: &[String]) -> Guess {
    let fewer = if ones.len() <= white.len() {
        format!("1 is in {}", wording::list(ones))
    } else {
        format!("255 is in {}", wording::list(white))
    };
    let map = BTreeMap::from([(0, 0), (1, 1), (255, 1)]);
    let guess = Guess::classification(2).with_class_keys(|keys| keys.map = Some(map));
    guess.with_caveat(format!(
        "no file has both 1 and 255, so both are taken for the foreground ({fewer}); \
         if 255 means unlabelled, leave it out of \"map\""
    ))
}

fn in_colors(census: &LabelCensus, example: &ImageStats) -> Option<Guess> {
    let histogram = census.histogram.as_ref()?;
    if needs_threshold(census, histogram) {
        return Some(thresholded(histogram.len() > 2));
    }
    if census.has_lossy_files {
        return None;
    }
    if let Some(indices) = census.palette_indices() {
        let guess = from_indices(&indices)?;
        // They differ only where it does not matter, since each index in use has one colour.
        return Some(if census.whole_palettes.len() > 1 {
            guess.with_class_keys(|keys| keys.palette = Some(PaletteLabels::Indices))
        } else {
            guess
        });
    }
    let first_channel = histogram.numbers(|color| color[0]);
    if census.palettes_differ() {
        return Some(by_palette_colors(from_colors(histogram)?).with_caveat(
            "the palettes of its files differ, so their colours are read and not their indices",
        ));
    }
    if histogram.is_grey() {
        let guess = from_greys(&first_channel)?;
        // Only a picture is read as one channel without being told so.
        let needs_selection = !example.is_picture && example.channels > 1;
        return Some(if needs_selection {
            guess.with_select([0])
        } else {
            guess
        });
    }
    if example.dtype == Dtype::U8 {
        let guess = from_colors(histogram)?;
        return Some(if census.palette.is_empty() {
            guess
        } else {
            by_palette_colors(guess)
        });
    }
    Some(from_greys(&first_channel)?.with_select([0]).with_caveat(
        "its channels differ, and only the first is taken for the class: check \"select\"",
    ))
}

fn by_palette_colors(guess: Guess) -> Guess {
    guess.with_class_keys(|keys| keys.palette = Some(PaletteLabels::Colors))
}

/// Greys of exactly 0 and 255 need only a `map`.
fn needs_threshold(census: &LabelCensus, histogram: &Histogram) -> bool {
    let is_exact = histogram.counts.keys().eq(&[[0; 3], [255; 3]]);
    let is_plain = census.palette.is_empty() && !census.has_lossy_files;
    !(is_exact && is_plain) && histogram.is_nearly_black_and_white(census.has_lossy_files)
}

fn thresholded(has_soft_values: bool) -> Guess {
    let guess = Guess::classification(2).with_keys(|spec| spec.threshold = Some(THRESHOLD));
    let caveat = "it is taken for a mask of two classes, with the bright one as the foreground";
    let guess = guess.with_caveat(caveat);
    if !has_soft_values {
        return guess;
    }
    guess.with_caveat(
        "its soft values between black and white are lost: to keep them, as for a matte, use \
         \"kind\": \"npz\" and \"channels\": 1 in place of \"classes\" and \"threshold\"",
    )
}

fn no_classes(channels: usize, census: &LabelCensus) -> Guess {
    let caveat = if census.has_lossy_files {
        "JPEG and lossy WebP blur labels, so it is taken for plain numbers; \
         export it again as PNG from its source to get classes"
    } else {
        "it looks like labels, but its values fit neither classes nor ids, \
         so it is taken for plain numbers, which a resize blends"
    };
    Guess::new(Kind::Npz { channels }).with_caveat(caveat)
}

/// The guess for one number for each class, unless the numbers cannot be classes.
fn from_greys(counts: &BTreeMap<i64, Bin>) -> Option<Guess> {
    let all: Vec<i64> = counts.keys().copied().collect();
    let mut areas = all.clone();
    areas.retain(|grey| counts[grey].fills_areas());
    if all == [0, 255] {
        return Some(mapped(&all).with_caveat("255 is taken for the foreground"));
    }
    if are_spread(&all) {
        return Some(spread(&all));
    }
    let is_mostly_edges = !areas.is_empty() && all.len() > areas.len() * 4;
    if is_mostly_edges && are_spread(&areas) {
        let caveat = "other greys lie only along edges, and are ignored as blends";
        return Some(spread(&areas).with_caveat(caveat));
    }
    let guess = from_indices(&all.into_iter().collect())?;
    Some(if is_mostly_edges {
        guess.with_caveat("most values lie only along edges, so they may be blends and no classes")
    } else {
        guess
    })
}

/// Whether these ascending numbers are greys to look at, and not indices.
fn are_spread(greys: &[i64]) -> bool {
    let are_bytes = greys.iter().all(|grey| (0..=255).contains(grey));
    let is_visible = |grey: &i64| (LOWEST_VISIBLE_GREY..255).contains(grey);
    let is_apart = |pair: &[i64]| pair[1] - pair[0] >= VISIBLE_STEP;
    are_bytes && greys.len() > 1 && greys.iter().any(is_visible) && greys.windows(2).all(is_apart)
}

fn spread(greys: &[i64]) -> Guess {
    let greys_in_words = wording::list(greys);
    mapped(greys).with_caveat(format!(
        "the greys {greys_in_words} are taken for one class each; \
         if one of them means unlabelled, leave it out of \"map\""
    ))
}

fn mapped(greys: &[i64]) -> Guess {
    let map = greys.iter().copied().zip(0..).collect();
    Guess::classification(greys.len()).with_class_keys(|keys| keys.map = Some(map))
}

/// The guess for labels that are their own classes, unless some are too high or negative.
fn from_indices(labels: &BTreeSet<i64>) -> Option<Guess> {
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
    let guess = Guess::classification(highest as usize + 1)
        .with_class_keys(|keys| keys.ignore = Ignored::labels(ignored));
    Some(guess.with_caveat(format!(
        "the classes are counted up to the highest label found, \
         and files cannot tell their names; {about_void}"
    )))
}

/// The guess for a colour for each class, unless there are too many.
fn from_colors(histogram: &Histogram) -> Option<Guess> {
    let (classes, blends) = classes_and_blends(histogram)?;
    let guess = Guess::classification(classes.len())
        .with_class_keys(|keys| keys.colors = Some(classes))
        .with_caveat(
            "each colour is taken for a class, and files cannot tell their names or order",
        );
    let count = blends.len();
    Some(match count {
        0 => guess,
        1..=MOST_COLORS => guess
            .with_class_keys(|keys| keys.ignore = Some(Ignored::Colors(blends)))
            .with_caveat(format!(
                "the {count} colours in \"ignore\" lie only along edges, and are taken for blends"
            )),
        _ => guess.with_caveat(format!(
            "{count} more colours are blends along edges, and files that have them cannot be \
             read: export the labels again without antialiasing"
        )),
    })
}

fn classes_and_blends(histogram: &Histogram) -> Option<(Vec<Color>, Vec<Color>)> {
    let mut areas = Vec::new();
    let mut thin = Vec::new();
    for (&color, count) in &histogram.counts {
        if count.fills_areas() {
            areas.push(color);
        } else {
            thin.push(color);
        }
    }
    if areas.len() > MOST_COLORS {
        return None;
    }
    let (mut blends, mut others): (Vec<Color>, Vec<Color>) =
        thin.into_iter().partition(|&color| is_blend(color, &areas));
    // Where three areas meet, a blend lies on no line. It is as rare as the other blends.
    if blends.len() > areas.len() {
        let pixels = |color: &Color| histogram.counts[color].pixels;
        let commonest_blend = blends.iter().map(pixels).max().unwrap_or(0);
        blends.extend(others.extract_if(.., |color| pixels(color) <= commonest_blend));
    }
    let mut classes = areas;
    classes.append(&mut others);
    classes.sort_unstable();
    (classes.len() <= MOST_COLORS).then_some((classes, blends))
}

fn is_blend(color: Color, areas: &[Color]) -> bool {
    areas.iter().enumerate().any(|(index, &from)| {
        let mut later = areas[index + 1..].iter();
        later.any(|&to| lies_between(color, from, to))
    })
}

fn lies_between(color: Color, from: Color, to: Color) -> bool {
    let away = |end: Color| DVec3::from([0, 1, 2].map(|part| (end[part] - from[part]) as f64));
    let line = away(to);
    let point = away(color);
    let share = point.dot(line) / line.dot(line);
    (0.0..=1.0).contains(&share) && point.abs_diff_eq(share * line, BLEND_TOLERANCE)
}

/// The guess for labels that number segments or instances, unless the images cannot hold ids.
pub(super) fn ids(images: &[ImageStats]) -> Option<Guess> {
    let first = &images[0];
    let is_whole = |image: &ImageStats| !image.dtype.is_float() || image.histogram.is_some();
    if !images
        .iter()
        .all(|image| is_whole(image) && !image.is_lossy)
    {
        return None;
    }
    let lowest = images.iter().map(|it| it.lowest).fold(0.0, f64::min) as i64;
    if lowest < 0 && !VOID_LABELS.contains(&lowest) {
        return None;
    }
    let is_one_number = first.channels == 1 || !first.palette.is_empty();
    let ignore = (is_one_number && lowest < 0).then_some(Ignored::Label(lowest));
    let guess = Guess::new(Kind::Ids { ignore }).with_caveat(
        "it is taken for an instance map, whose numbers tell objects apart and are no classes; \
         if one of them means unlabelled, give it as \"ignore\"",
    );
    if is_one_number {
        return Some(guess);
    }
    if images.iter().all(ImageStats::is_grey) {
        return Some(guess.with_select([0]));
    }
    let has_colors = first.dtype == Dtype::U8 && matches!(first.channels, 3 | 4);
    has_colors.then(|| {
        let guess = guess.with_select([0, 1, 2]);
        guess.with_keys(|spec| spec.combine = Some(WEIGHTS_OF_COLORS.into()))
    })
}
