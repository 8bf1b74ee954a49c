//! Recognizing depth, disparity, normals and flow, and guessing their keys.

use super::Guess;
use super::evidence::{Evidence, Look, most};
use super::files::Files;
use crate::array::Dtype;
use crate::inspect::init::hint::Hint;
use crate::wording;

/// The guess, if the images are measurements of a known kind.
pub(super) fn guess(files: Files<'_>, images: &[Evidence]) -> Option<Guess> {
    let hint = match files.extension() {
        "dpt" => Some(Hint::Depth),
        "dsp5" => Some(Hint::Disparity),
        "flo" | "flo5" => return Some(Guess::new("flow")),
        _ => files.hint,
    };
    match hint {
        Some(Hint::Depth) => distances("depth", "metres", images),
        Some(Hint::Disparity) => distances("disparity", "pixels", images),
        Some(Hint::Normals) => normals(images),
        Some(Hint::Flow) => flow(images),
        _ => by_looks(files, images),
    }
}

/// For images whose name tells of no measurement.
fn by_looks(files: Files<'_>, images: &[Evidence]) -> Option<Guess> {
    let first = &images[0];
    if first.look() != Look::Other || files.hint == Some(Hint::Photo) {
        return None;
    }
    if most(images, Evidence::is_encoded_flow) {
        return flow(images);
    }
    if most(images, Evidence::is_normals) {
        let doubt = "it is taken for normals because its pixels have the length 1";
        return Some(normals(images)?.with_doubt(doubt));
    }
    let is_wide_grey = first.is_picture && first.dtype == Dtype::U16 && first.is_grey();
    if !is_wide_grey || files.names_instances() {
        return None;
    }
    Some(distances("depth", "metres", images)?.with_doubt(
        "it is taken for depth because it has 16 bits and hundreds of values, \
         but disparity, instance maps and grey photos have those too",
    ))
}

/// Depth or disparity.
fn distances(kind: &str, unit: &str, images: &[Evidence]) -> Option<Guess> {
    let first = &images[0];
    if !most(images, Evidence::is_grey) {
        return packed_distances(kind, first);
    }
    let mut guess = Guess::new(kind);
    if first.channels > 1 {
        guess = guess.with("select", [0]);
    }
    let about_unit = format!("files cannot tell its unit: set \"scale\" to get {unit}");
    guess = guess.with_doubt(about_unit);
    if first.dtype.is_float() {
        return Some(guess.with_doubt("if a number marks holes, give it as \"invalid\""));
    }
    if first.dtype == Dtype::U8 {
        guess = guess.with_doubt("with only 8 bits, it may be a preview that has no unit at all");
    }
    Some(with_holes(guess, images))
}

/// Integers cannot be NaN, so the ends of their range mark the holes.
fn with_holes(guess: Guess, images: &[Evidence]) -> Guess {
    let far_mark = u16::MAX;
    let has_far_mark = images.iter().any(|it| it.highest == f64::from(far_mark));
    let has_zero = images.iter().any(|image| image.has_black);
    let mut marks = Vec::new();
    if has_zero || !has_far_mark {
        marks.push(0);
    }
    if has_far_mark {
        marks.push(i64::from(far_mark));
    }
    let doubt = format!("no data is taken to be marked by {}", wording::list(&marks));
    guess.with_any("invalid", &marks).with_doubt(doubt)
}

/// Colours under the name of a distance, which only the dataset's documentation can decode.
fn packed_distances(kind: &str, image: &Evidence) -> Option<Guess> {
    let has_colors = image.dtype == Dtype::U8 && matches!(image.channels, 3 | 4);
    has_colors.then(|| {
        let plain = Guess::plain(3).with("select", [0, 1, 2]);
        plain.with_doubt(format!(
            "its name suggests {kind}, but it has colours, so it is taken for plain numbers; \
             if a number is packed into them, use the kind \"{kind}\" with a weight for each \
             channel, such as \"combine\": [1, 256, 65536]"
        ))
    })
}

fn normals(images: &[Evidence]) -> Option<Guess> {
    let first = &images[0];
    let are_unit_length = most(images, Evidence::is_normals);
    let have_colors = first.has_one_color() || !most(images, Evidence::is_grey);
    // A folder called "normal" may as well hold the photos of a class.
    if !matches!(first.channels, 3 | 4) || !have_colors || first.is_lossy && !are_unit_length {
        return None;
    }
    let mut guess = Guess::new("normals").with_doubt(
        "files cannot tell its frame: it is taken to be the camera's, \
         or else set \"frame\": \"world\"; to rotate it, set its \"axes\"",
    );
    if first.channels == 4 {
        guess = guess.with("select", [0, 1, 2]);
    }
    let are_all_shifted = images.iter().all(|image| image.shifted_one().is_some());
    if let Some(one) = first.shifted_one().filter(|_| are_all_shifted) {
        guess = guess.with("scale", 2.0 / one).with("offset", -1);
        // Black would be read as (-1, -1, -1), which is no direction.
        if images.iter().any(|image| image.has_black) {
            let doubt = "black is taken for no data";
            guess = guess.with("invalid", 0).with_doubt(doubt);
        }
    }
    if !are_unit_length {
        guess = guess.with_doubt("its pixels do not have the length 1, so check its encoding");
    }
    Some(guess)
}

fn flow(images: &[Evidence]) -> Option<Guess> {
    let first = &images[0];
    if first.dtype == Dtype::U16 && first.channels == 3 {
        return Some(encoded_flow(images));
    }
    let is_signed = first.dtype.bounds().0 < 0.0;
    if !is_signed || !matches!(first.channels, 2..=4) {
        return None;
    }
    let guess = Guess::new("flow").with_doubt(
        "it is taken to be in pixels, x first; if it is a share of the image, set \"scale\"",
    );
    if first.channels == 2 {
        return Some(guess);
    }
    // PFM cannot hold two channels, so flow is stored there with a third that is zero.
    let is_padded = |image: &Evidence| image.pixels.iter().all(|pixel| pixel[2..] == [0.0]);
    if first.dtype == Dtype::F32 && images.iter().all(is_padded) {
        return Some(guess);
    }
    let doubt = "only its first two channels are used; another may tell where it has data";
    Some(guess.with("select", [0, 1]).with_doubt(doubt))
}

/// KITTI marks a pixel that has data with 1 in the third channel, and Virtual KITTI with more.
fn encoded_flow(images: &[Evidence]) -> Guess {
    let has_high_flags = |image: &Evidence| image.pixels.iter().any(|pixel| pixel[2] > 1.0);
    let encoding = if most(images, has_high_flags) {
        "vkitti"
    } else {
        "kitti"
    };
    Guess::new("flow").with("encoding", encoding).with_doubt(
        "files cannot tell the \"encoding\" of 16-bit flow: \"kitti\" counts 1/64 pixels, \
         \"vkitti\" spans the image, and other datasets differ again",
    )
}
