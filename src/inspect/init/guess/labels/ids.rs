//! Labels that number segments or instances, and have no list of classes.

use super::greys::VOID_LABELS;
use crate::array::Dtype;
use crate::inspect::init::guess::Guess;
use crate::inspect::init::guess::evidence::Evidence;

/// What red, green and blue are worth in an id, as in COCO's panoptic pictures.
const WEIGHTS_OF_COLORS: [u32; 3] = [1, 256, 65536];

/// The guess, unless the images cannot hold ids.
pub(in crate::inspect::init::guess) fn guess(images: &[Evidence]) -> Option<Guess> {
    let first = &images[0];
    let is_whole = |image: &Evidence| !image.dtype.is_float() || image.tally.is_some();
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
    let guess = Guess::new("ids").with_doubt(
        "it is taken for an instance map, whose numbers tell objects apart and are no classes; \
         if one of them means unlabelled, give it as \"ignore\"",
    );
    if first.channels == 1 || !first.palette.is_empty() {
        let void = (lowest < 0).then_some(lowest);
        return Some(guess.with_any("ignore", void.as_slice()));
    }
    if images.iter().all(Evidence::is_grey) {
        return Some(guess.with("select", [0]));
    }
    let has_colors = first.dtype == Dtype::U8 && matches!(first.channels, 3 | 4);
    has_colors.then(|| {
        let guess = guess.with("select", [0, 1, 2]);
        guess.with("combine", WEIGHTS_OF_COLORS)
    })
}
