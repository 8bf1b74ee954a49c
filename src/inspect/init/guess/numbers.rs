//! Guessing the keys of arrays that have no pixels: cameras, poses and plain vectors.

use super::files::Files;
use super::matrices::{Meaning, Recognized, recognize};
use super::{Guess, titles};
use crate::array::Array;
use crate::inspect::init::hint::{self, Hint};

/// A centre below this is a share of the image's size, and not in pixels.
const LOWEST_CENTRE_IN_PIXELS: f64 = 1.0;

/// `arrays` are from some of `files`, and there is at least one.
pub(super) fn guess(files: Files<'_>, arrays: &[Array]) -> Guess {
    let recognize = |array| recognize(array, files.hint);
    let recognized: Vec<Recognized> = arrays.iter().filter_map(recognize).collect();
    // A pose that was lost is often stored as zeros or infinities, so not all have to fit.
    let Some(first) = recognized.first() else {
        return vector(files.hint);
    };
    if recognized.len() * 2 < arrays.len() {
        return vector(files.hint);
    }
    let mut guess = match first.meaning {
        Meaning::Camera | Meaning::CameraList => intrinsics(first),
        _ => pose(files, first.meaning),
    };
    let Some(rows) = first.rows else {
        return guess;
    };
    if first.meaning == Meaning::TimedPoseList {
        guess = guess.with_doubt("the times in its first column are not matched to the frames");
    }
    guess.table_rows = Some(rows);
    guess.with("rows", true).with_doubt(format!(
        "each sample gets the row, of {rows}, that the last number in its id counts from 0"
    ))
}

fn vector(hint: Option<Hint>) -> Guess {
    let guess =
        Guess::new("vector").with_doubt("it is taken for numbers that no transform changes");
    match hint {
        Some(Hint::Camera) => guess.with_doubt("it is no camera matrix that is stored by rows"),
        Some(Hint::Pose) => guess.with_doubt("it is no rotation and translation in a known order"),
        Some(_) => guess.with_doubt("its name suggests an image, but it is not shaped like one"),
        None => guess,
    }
}

fn intrinsics(camera: &Recognized) -> Guess {
    let mut guess = Guess::new("intrinsics");
    if camera.meaning == Meaning::CameraList {
        guess = guess.with_doubt("its four numbers are taken for fx fy cx cy");
    }
    if matches!(camera.numbers.len(), 12 | 16) {
        guess = guess.with_doubt("only the left 3×3 of its matrix is used");
    }
    // Every form has cx as its third number.
    if camera.numbers[2].abs() < LOWEST_CENTRE_IN_PIXELS {
        guess = guess.with_doubt("it must be in pixels, but seems to be a share of the image");
    }
    guess
}

fn pose(files: Files<'_>, meaning: Meaning) -> Guess {
    let mut guess = Guess::new("pose");
    let convention = if hint::names_world_to_camera(files.name) {
        guess = guess.with("convention", "world_to_camera");
        "from the world to the camera"
    } else {
        "from the camera to the world"
    };
    if meaning == Meaning::TimedPoseList {
        guess = guess.with("select", [1, 2, 3, 4, 5, 6, 7]);
    }
    guess = guess.with_doubt(format!(
        "files cannot tell its \"convention\" and \"axes\": it is taken to map {convention}, \
         with x right, y down and z forward; `multitask check` tests that against depth"
    ));
    if meaning == Meaning::PoseMatrix {
        return guess;
    }
    let first_column = usize::from(meaning == Meaning::TimedPoseList);
    titles::with_order(guess, files, first_column)
}
