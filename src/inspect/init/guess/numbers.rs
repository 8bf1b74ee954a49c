//! Recognizing cameras and poses among arrays that have no pixels.

use super::evidence::{SHORT_AXIS, without_leading_ones};
use super::files::Files;
use super::{Guess, titles};
use crate::array::Array;
use crate::inspect::init::hint::{self, Hint};
use crate::task::Representation;
use crate::task::kinds::Pose;

/// Up to this many rows of a table are tested.
const TESTED_ROWS: usize = 64;
/// A centre below this is a share of the image's size, and not in pixels.
const LOWEST_CENTRE_IN_PIXELS: f64 = 1.0;

/// What a few numbers stand for.
#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    /// A 3×3 matrix, perhaps inside a larger one.
    Camera,
    /// `fx fy cx cy`.
    CameraList,
    PoseMatrix,
    /// `tx ty tz qx qy qz qw`.
    PoseList,
    /// The same after a time.
    TimedPoseList,
}

/// The cameras or poses in one file.
struct Recognized {
    meaning: Meaning,
    /// The numbers of the first.
    numbers: Vec<f64>,
    /// How many there are, if the file is a table.
    rows: Option<usize>,
}

/// Whether an array of a format that can hold anything is to be judged as an image.
pub(super) fn could_be_image(array: &Array, hint: Option<Hint>) -> bool {
    let shape = without_leading_ones(array.shape());
    if !matches!(shape.len(), 2 | 3) {
        return false;
    }
    let is_named_numbers = matches!(hint, Some(Hint::Pose | Hint::Camera));
    if is_named_numbers && (shape.len() == 2 || shape.iter().all(|&side| side <= SHORT_AXIS)) {
        return false;
    }
    let is_named_image = hint.is_some() && !is_named_numbers;
    is_named_image || !array.dtype().is_float() || recognize(array, hint).is_none()
}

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

/// The array as one camera or pose, or else as a table of them.
fn recognize(array: &Array, hint: Option<Hint>) -> Option<Recognized> {
    let mut shape = array.shape().to_vec();
    shape.retain(|&side| side != 1);
    let (rows, length) = match *shape {
        [length] => (None, length),
        [3, 3] | [3 | 4, 4] => (None, array.len()),
        [rows, length] => (Some(rows), length),
        [rows, height @ (3 | 4), width @ (3 | 4)] => (Some(rows), height * width),
        _ => return None,
    };
    if length > 16 {
        return None;
    }
    let mut numbers = vec![0.0_f64; array.len().min(TESTED_ROWS * length)];
    array.read(0, &mut numbers);
    let is_finite = |row: &&[f64]| row.iter().all(|number| number.is_finite());
    let mut finite_rows = numbers.chunks_exact(length).filter(is_finite);
    let first = finite_rows.next()?;
    let meaning = meaning_of(first, hint)?;
    let are_alike = finite_rows.all(|row| meaning_of(row, hint) == Some(meaning));
    are_alike.then(|| Recognized {
        meaning,
        numbers: first.to_vec(),
        rows,
    })
}

fn meaning_of(numbers: &[f64], hint: Option<Hint>) -> Option<Meaning> {
    let is_named_camera = hint == Some(Hint::Camera);
    match numbers.len() {
        4 if is_named_camera && numbers.iter().all(|&it| it > 0.0) => Some(Meaning::CameraList),
        7 if is_pose(numbers) => Some(Meaning::PoseList),
        8 if is_pose(&numbers[1..]) => Some(Meaning::TimedPoseList),
        9 if is_camera(numbers, 3) => Some(Meaning::Camera),
        12 | 16 if is_pose(numbers) => Some(Meaning::PoseMatrix),
        12 | 16 if is_camera(numbers, 4) => Some(Meaning::Camera),
        _ => None,
    }
}

/// Whether the kind `pose` accepts these numbers.
fn is_pose(numbers: &[f64]) -> bool {
    let array = Array::new(numbers.to_vec(), [numbers.len()]);
    array.is_ok_and(|array| Pose::new("pose").decode(array).is_ok())
}

/// Whether a matrix of this many columns has focal lengths, and the zeros and the 1 below them.
fn is_camera(matrix: &[f64], columns: usize) -> bool {
    let second_row = &matrix[columns..];
    let third_row = &matrix[2 * columns..];
    let has_focal_lengths = matrix[0] > 0.0 && second_row[1] > 0.0;
    has_focal_lengths && second_row[0] == 0.0 && third_row.starts_with(&[0.0, 0.0, 1.0])
}
