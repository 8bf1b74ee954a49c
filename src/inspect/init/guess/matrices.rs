//! Recognizing cameras and poses by their numbers.

use super::evidence::{SHORT_AXIS, without_leading_ones};
use crate::array::Array;
use crate::inspect::init::hint::Hint;
use crate::task::Representation;
use crate::task::kinds::Pose;

/// Up to this many rows of a table are tested.
const TESTED_ROWS: usize = 64;
/// No camera or pose has more numbers than a 4×4 matrix.
const MOST_NUMBERS: usize = 16;

/// What a few numbers stand for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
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
pub(super) struct Recognized {
    pub meaning: Meaning,
    /// The numbers of the first.
    pub numbers: Vec<f64>,
    /// How many there are, if the file is a table.
    pub rows: Option<usize>,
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

/// The array as one camera or pose, or else as a table of them.
pub(super) fn recognize(array: &Array, hint: Option<Hint>) -> Option<Recognized> {
    let mut shape = array.shape().to_vec();
    shape.retain(|&side| side != 1);
    let (rows, length) = match *shape {
        [length] => (None, length),
        [3, 3] | [3 | 4, 4] => (None, array.len()),
        [rows, length] => (Some(rows), length),
        [rows, height @ (3 | 4), width @ (3 | 4)] => (Some(rows), height * width),
        _ => return None,
    };
    if length > MOST_NUMBERS {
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
