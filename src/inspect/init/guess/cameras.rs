//! Guessing the keys of cameras and poses. Other arrays without pixels are plain vectors.

use super::files::{MatrixForm, Recognized, TaskFiles, recognize};
use super::outcome::{Guess, Kind};
use crate::array::Array;
use crate::geometry::Convention;
use crate::inspect::init::names::{self, Hint};
use crate::io::format::Precedence;
use crate::io::text;

/// A centre below this is a share of the image's size, and not in pixels.
const LOWEST_CENTRE_IN_PIXELS: f64 = 1.0;
/// The order in which the kind `pose` takes seven numbers.
const POSE_ORDER: [&str; 7] = ["tx", "ty", "tz", "qx", "qy", "qz", "qw"];

/// `arrays` are from some of `files`, and there is at least one.
pub(super) fn guess(files: TaskFiles<'_>, arrays: &[Array]) -> Guess {
    let recognize = |array| recognize(array, files.hint);
    let recognized: Vec<Recognized> = arrays.iter().filter_map(recognize).collect();
    // A pose that was lost is often stored as zeros or infinities, so not all have to fit.
    let Some(first) = recognized.first() else {
        return vector(files.hint);
    };
    if recognized.len() * 2 < arrays.len() {
        return vector(files.hint);
    }
    let mut guess = match first.form {
        MatrixForm::Camera | MatrixForm::CameraList => intrinsics(first),
        _ => pose(files, first.form),
    };
    let Some(rows) = first.rows else {
        return guess;
    };
    if first.form == MatrixForm::TimedPoseList {
        guess.add_caveat("the times in its first column are not matched to the frames");
    }
    guess.spec.rows = Some(true);
    guess.with_caveat(format!(
        "each sample gets the row, of {rows}, that the last number in its id counts from 0"
    ))
}

fn vector(hint: Option<Hint>) -> Guess {
    let guess =
        Guess::new(Kind::Vector).with_caveat("it is taken for numbers that no transform changes");
    match hint {
        Some(Hint::Camera) => guess.with_caveat("it is no camera matrix that is stored by rows"),
        Some(Hint::Pose) => guess.with_caveat("it is no rotation and translation in a known order"),
        Some(_) => guess.with_caveat("its name suggests an image, but it is not shaped like one"),
        None => guess,
    }
}

fn intrinsics(camera: &Recognized) -> Guess {
    let mut guess = Guess::new(Kind::Intrinsics);
    if camera.form == MatrixForm::CameraList {
        guess.add_caveat("its four numbers are taken for fx fy cx cy");
    }
    if matches!(camera.numbers.len(), 12 | 16) {
        guess.add_caveat("only the left 3×3 of its matrix is used");
    }
    // Every form has cx as its third number.
    if camera.numbers[2].abs() < LOWEST_CENTRE_IN_PIXELS {
        guess.add_caveat("it must be in pixels, but seems to be a share of the image");
    }
    guess
}

fn pose(files: TaskFiles<'_>, form: MatrixForm) -> Guess {
    let is_from_world = names::suggests_world_to_camera(files.name);
    let mut guess = Guess::new(Kind::Pose {
        convention: is_from_world.then(|| Convention::WorldToCamera.to_string()),
    });
    let convention = if is_from_world {
        "from the world to the camera"
    } else {
        "from the camera to the world"
    };
    if form == MatrixForm::TimedPoseList {
        guess = guess.with_select([1, 2, 3, 4, 5, 6, 7]);
    }
    guess.add_caveat(format!(
        "files cannot tell its \"convention\" and \"axes\": it is taken to map {convention}, \
         with x right, y down and z forward; `multitask check` tests that against depth"
    ));
    if form == MatrixForm::PoseMatrix {
        return guess;
    }
    let first_column = usize::from(form == MatrixForm::TimedPoseList);
    with_order(guess, files, first_column)
}

/// Says in which order the numbers are read. The pose starts at `first_column` of each row.
fn with_order(guess: Guess, files: TaskFiles<'_>, first_column: usize) -> Guess {
    let paths = files.judged_paths();
    let mut all_titles = paths.iter().filter_map(|path| titles_in(files, path));
    let Some(titles) = all_titles.next() else {
        return guess.with_caveat("its numbers are taken for tx ty tz qx qy qz qw");
    };
    let shown = titles.join(" ");
    let column_of = |name: &&str| Some(first_column + titles.iter().position(|it| it == name)?);
    let columns: Option<Vec<usize>> = POSE_ORDER.iter().map(column_of).collect();
    let mut guess = match columns {
        Some(columns) if titles.len() == POSE_ORDER.len() => {
            let guess = guess.with_caveat(format!("by its titles, its numbers are {shown}"));
            if columns.is_sorted() {
                guess
            } else {
                guess.with_select(columns)
            }
        }
        _ => guess.with_caveat(format!(
            "its numbers are taken for tx ty tz qx qy qz qw, but its titles have {shown}; \
             \"select\" reorders them"
        )),
    };
    if all_titles.any(|other| other != titles) {
        guess.add_caveat("the titles of its files differ, and the first are followed");
    }
    guess
}

/// The parts of a pose that are named in the last line about a quaternion above the numbers.
fn titles_in(files: TaskFiles<'_>, path: &str) -> Option<Vec<String>> {
    if files.access.formats.precedence(path) != Some(Precedence::Text) {
        return None;
    }
    let bytes = files.bytes(path).ok()?;
    let contents = text::decode(&bytes).ok()?;
    let is_row = |line: &str| line.starts_with(|it: char| it.is_ascii_digit() || it == '-');
    let heading = text::lines(&contents).take_while(|line| !is_row(line.trim_start()));
    let about_quaternions = |titles: &Vec<String>| titles.iter().any(|title| title == "qw");
    heading.map(titles_of).filter(about_quaternions).last()
}

fn titles_of(line: &str) -> Vec<String> {
    let line = line.to_lowercase();
    let words = line.split(|it: char| !it.is_ascii_alphanumeric() && !matches!(it, '_' | '.'));
    words.filter_map(part_of_pose).collect()
}

/// The name in [`POSE_ORDER`] of a title such as `x`, `pos_x`, `qw` or `orientation.w`.
fn part_of_pose(title: &str) -> Option<String> {
    let prefix = title.strip_suffix(['x', 'y', 'z', 'w'])?;
    let axis = &title[prefix.len()..];
    // Words such as "index" only happen to end in the letter of an axis.
    if prefix.len() > 1 && !prefix.ends_with(['_', '.']) {
        return None;
    }
    let is_rotation = prefix.starts_with(['q', 'r']) || prefix.contains("orient") || axis == "w";
    let part = if is_rotation { 'q' } else { 't' };
    Some(format!("{part}{axis}"))
}
