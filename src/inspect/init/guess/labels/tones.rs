//! Telling black and white masks from the files among them that are stored in another way.

use crate::inspect::init::guess::evidence::Evidence;
use crate::inspect::init::guess::tally::{Color, Tally};

const BLACK: Color = [0; 3];
const ONE: Color = [1; 3];
const WHITE: Color = [255; 3];
/// Compression leaves no area of a black and white mask with such a grey.
const MIDDLE_GREYS: std::ops::Range<i64> = 32..224;

/// A task's masks, sorted by their values. An empty mask fits all, and is in no list.
#[derive(Default)]
pub(super) struct Tones {
    /// The files that are black and white, or nearly so.
    pub white: Vec<String>,
    /// The files that have 1, and nothing else but 0.
    pub ones: Vec<String>,
    /// The files with areas of other values.
    pub others: Vec<String>,
    /// Whether some file has both 1 and 255.
    pub has_one_beside_white: bool,
    /// Whether some black and white file has other greys along its edges.
    pub has_blends: bool,
}

impl Tones {
    pub fn add(&mut self, path: &str, image: &Evidence, tally: &Tally) {
        let has = |color| tally.counts.contains_key(&color);
        let is_only = |color| has(color) && tally.len() == 1 + usize::from(has(BLACK));
        self.has_one_beside_white |= has(ONE) && has(WHITE);
        if is_only(WHITE) || tally.is_nearly_black_and_white(image.is_lossy) {
            self.white.push(path.to_owned());
            self.has_blends |= tally.len() > 2;
        } else if is_only(ONE) && !image.is_lossy {
            self.ones.push(path.to_owned());
        } else if has_other_areas(tally, image.is_lossy) {
            self.others.push(path.to_owned());
        }
    }

    /// The files that are not black and white, if most are.
    pub fn odd_files(&self) -> Vec<&String> {
        let odd: Vec<&String> = self.ones.iter().chain(&self.others).collect();
        if odd.len() < self.white.len() {
            odd
        } else {
            Vec::new()
        }
    }

    /// Whether some files have 1 for their foreground and the others 255. `tally` is of all.
    pub fn mixes_one_and_white(&self, tally: &Tally) -> bool {
        let is_known = |color| [BLACK, ONE, WHITE].contains(color);
        let has_both_ways = !self.ones.is_empty() && !self.white.is_empty();
        has_both_ways && !self.has_one_beside_white && tally.counts.keys().all(is_known)
    }
}

fn has_other_areas(tally: &Tally, is_lossy: bool) -> bool {
    let is_other = |color: &Color| {
        if is_lossy {
            color.iter().any(|part| MIDDLE_GREYS.contains(part))
        } else {
            ![BLACK, WHITE].contains(color)
        }
    };
    let mut counts = tally.counts.iter();
    counts.any(|(color, count)| is_other(color) && count.fills_areas())
}
