//! Labels that have a colour for each class.

use serde_json::json;

use crate::inspect::init::guess::Guess;
use crate::inspect::init::guess::tally::{Color, Tally};

/// More colours than this are instances or blends, and not classes.
const MOST_COLORS: usize = 256;
/// How far rounding moves a blend off the line between its two colours.
const BLEND_TOLERANCE: f64 = 2.0;

/// The guess, unless there are too many colours.
pub(super) fn guess(tally: &Tally) -> Option<Guess> {
    let (classes, blends) = classes_and_blends(tally)?;
    let guess = Guess::classification(classes.len())
        .with("colors", json!(classes))
        .with_doubt("each colour is taken for a class, and files cannot tell their names or order");
    let count = blends.len();
    Some(match count {
        0 => guess,
        1..=MOST_COLORS => guess.with("ignore", json!(blends)).with_doubt(format!(
            "the {count} colours in \"ignore\" lie only along edges, and are taken for blends"
        )),
        _ => guess.with_doubt(format!(
            "{count} more colours are blends along edges, and files that have them cannot be \
             read: export the labels again without antialiasing"
        )),
    })
}

fn classes_and_blends(tally: &Tally) -> Option<(Vec<Color>, Vec<Color>)> {
    let mut areas = Vec::new();
    let mut thin = Vec::new();
    for (&color, count) in &tally.counts {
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
        let pixels = |color: &Color| tally.counts[color].pixels;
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
    let away = |end: Color| [0, 1, 2].map(|channel| (end[channel] - from[channel]) as f64);
    let dot = |a: [f64; 3], b: [f64; 3]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
    let line = away(to);
    let point = away(color);
    let share = dot(point, line) / dot(line, line);
    let is_on_line = |channel: usize| {
        let distance = point[channel] - share * line[channel];
        distance.abs() <= BLEND_TOLERANCE
    };
    (0.0..=1.0).contains(&share) && (0..3).all(is_on_line)
}
