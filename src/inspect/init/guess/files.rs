//! Reading files from all over a group, and setting aside those that differ from most.
//!
//! An array may be an image or a few numbers. Its shape and name tell, or else whether its numbers
//! are those of a camera or a pose.

use indexmap::{IndexMap, IndexSet};

use super::image_stats::{Appearance, FileFacts, ImageStats, SHORT_AXIS, without_leading_ones};
use super::outcome::Guess;
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::inspect::init::names::{self, Hint};
use crate::io::format::{self, DecodeOptions, Formats, PictureFacts, Pixels, Precedence};
use crate::io::source::{FileTree, TreeFile};
use crate::limits::Limits;
use crate::runtime::digest;
use crate::runtime::threads::{Workers, guarded};
use crate::task::Representation;
use crate::task::kinds::Pose;
use crate::wording;

/// How many files of a group decide its kind.
const JUDGED_FILES: usize = 16;
/// Up to this many rows of a table are tested.
const TESTED_ROWS: usize = 64;
/// No camera or pose has more numbers than a 4×4 matrix.
const MOST_NUMBERS: usize = 16;

/// What reading a dataset's files takes, before there is a manifest.
pub(in crate::inspect::init) struct FileAccess<'a> {
    pub source: &'a dyn FileTree,
    pub workers: &'a Workers,
    pub limits: &'a Limits,
    pub formats: &'a Formats,
}

/// The files of a group, or one array in each of them.
#[derive(Clone, Copy)]
pub(super) struct TaskFiles<'a> {
    pub access: &'a FileAccess<'a>,
    pub name: &'a str,
    pub hint: Option<Hint>,
    pub paths: &'a [&'a str],
    pub key: Option<&'a str>,
}

/// What one file holds.
pub(super) enum FileContents {
    Image(Box<ImageStats>),
    /// An array that has no pixels, such as a camera.
    Numbers(Array),
}

/// The judged files that are like most of them. Either `images` or `numbers` is empty.
#[derive(Default)]
pub(super) struct Majority {
    pub images: Vec<ImageStats>,
    pub numbers: Vec<Array>,
    pub outliers: Outliers,
    /// Why the first of the unreadable files cannot be read.
    pub first_error: Option<Error>,
}

impl Majority {
    /// Whether no file could be read.
    pub fn is_empty(&self) -> bool {
        self.images.is_empty() && self.numbers.is_empty()
    }
}

/// The files that a guess does not go by.
#[derive(Default)]
pub(super) struct Outliers {
    pub different: IndexSet<String>,
    pub unreadable: IndexSet<String>,
}

/// What the files of one task must have in common.
#[derive(PartialEq, Eq, Hash)]
enum FileFamily {
    /// Labels may be stored in any dtype, and as greys, colours or a palette.
    Masks,
    /// Grey and colour photos go together.
    Photos(Dtype),
    Measurements {
        are_floats: bool,
        channels: usize,
    },
    /// Tables may differ in their number of rows.
    Numbers {
        columns: Option<usize>,
    },
}

impl TaskFiles<'_> {
    /// A few paths, evenly spread from the first to the last.
    pub fn judged_paths(&self) -> Vec<&str> {
        let count = self.paths.len().min(JUDGED_FILES);
        let last = self.paths.len() - 1;
        let steps = (count - 1).max(1);
        let spread = (0..count).map(|step| self.paths[step * last / steps]);
        spread.collect()
    }

    /// The extension that the first file has, in lower case.
    pub fn extension(&self) -> &str {
        let split = self.access.formats.split(self.paths[0]);
        split.map_or("", |(_, extension)| extension)
    }

    /// Whether their name or their key tells of labels that number the objects in an image.
    pub fn suggests_instances(&self) -> bool {
        let mut names = [self.name].into_iter().chain(self.key);
        names.any(names::suggests_instances)
    }

    /// Reads the judged files.
    pub fn majority(&self) -> Result<Majority> {
        let mut majority = Majority::default();
        let mut families = IndexMap::<_, Vec<_>>::new();
        self.read_each(&self.judged_paths(), |path, read| match read {
            Ok(contents) => {
                let members = families.entry(self.family(&contents)).or_default();
                members.push((path.to_owned(), contents));
            }
            Err(error) => {
                majority.outliers.unreadable.insert(path.to_owned());
                majority.first_error.get_or_insert(error);
            }
        })?;

        // On a tie, the name decides.
        families.sort_by_cached_key(|family, members| {
            let fits_name = (*family == FileFamily::Masks) == (self.hint == Some(Hint::Labels));
            std::cmp::Reverse((members.len(), fits_name))
        });
        let mut families = families.into_values();
        let largest = families.next().unwrap_or_default();
        for (_, contents) in largest {
            match contents {
                FileContents::Image(image) => majority.images.push(*image),
                FileContents::Numbers(array) => majority.numbers.push(array),
            }
        }
        let other_paths = families.flatten().map(|(path, _)| path);
        majority.outliers.different.extend(other_paths);
        Ok(majority)
    }

    /// Reads `paths` on all threads, and shows `visit` each result in order.
    pub fn read_each(
        &self,
        paths: &[&str],
        mut visit: impl FnMut(&str, Result<FileContents>),
    ) -> Result<()> {
        let read = |index: usize| Ok(self.read(paths[index]));
        let collect = |index: usize, contents| {
            visit(paths[index], contents);
            Ok(())
        };
        let workers = self.access.workers;
        workers.run(self.name, paths.len(), read, collect)
    }

    pub fn read(&self, path: &str) -> Result<FileContents> {
        let contents = guarded(|| self.decode(path));
        contents.map_err(|error| error.in_file(self.access.source.locate(path)))
    }

    pub fn bytes(&self, path: &str) -> Result<bytes::Bytes> {
        let access = self.access;
        access
            .source
            .read(TreeFile::at(path), access.limits.array())
    }

    pub fn options(&self, pixels: Pixels) -> DecodeOptions<'_> {
        DecodeOptions {
            key: self.key,
            pixels,
            ..DecodeOptions::plain(self.access.limits)
        }
    }

    fn decode(&self, path: &str) -> Result<FileContents> {
        let bytes = self.bytes(path)?;
        let formats = self.access.formats;
        let array = format::read(
            formats,
            path,
            bytes.clone(),
            &self.options(Pixels::Channels),
        )?;
        if array.is_empty() {
            return Err(Error::shape("the array is empty"));
        }
        let is_picture = formats.is_picture(path);
        if !is_picture && (self.is_text(path) || !could_be_image(&array, self.hint)) {
            return Ok(FileContents::Numbers(array));
        }

        let mut file = FileFacts {
            is_picture,
            is_lossy: false,
            has_alpha: false,
            indices: None,
            palette_hash: None,
        };
        if let Some(facts) = PictureFacts::of(&bytes) {
            file.is_lossy = facts.is_lossy;
            file.has_alpha = facts.has_alpha;
            let colors = facts.palette.as_ref().map(|it| it.colors.as_flattened());
            file.palette_hash = colors.map(digest::of_bytes);
            if facts.palette.is_some() || facts.bits < 8 {
                let options = self.options(Pixels::Stored);
                file.indices = Some(format::read(formats, path, bytes, &options)?);
            }
        }
        Ok(FileContents::Image(Box::new(ImageStats::of(array, file)?)))
    }

    fn is_text(&self, path: &str) -> bool {
        let formats = self.access.formats;
        let is_json = matches!(formats.split(path), Some((_, "json")));
        is_json || formats.precedence(path) == Some(Precedence::Text)
    }

    fn family(&self, contents: &FileContents) -> FileFamily {
        let image = match contents {
            FileContents::Image(image) => image,
            FileContents::Numbers(array) => {
                let columns = array.shape().last().copied();
                return FileFamily::Numbers { columns };
            }
        };
        // A flat wall has as few depths as a mask has labels.
        let is_measured = self.hint.is_some_and(Hint::is_measured);
        match image.appearance() {
            Appearance::Mask if !is_measured => FileFamily::Masks,
            Appearance::Photo if !is_measured => FileFamily::Photos(image.dtype),
            _ => FileFamily::Measurements {
                are_floats: image.dtype.is_float(),
                channels: image.channels,
            },
        }
    }
}

impl Outliers {
    /// Names these files among the caveats of a guess.
    pub fn note_in(&self, guess: &mut Guess) {
        if !self.different.is_empty() {
            guess.has_unlike_files = true;
            let paths = wording::list(&self.different);
            guess.add_caveat(format!("unlike the other files, and not judged: {paths}"));
        }
        if !self.unreadable.is_empty() {
            let paths = wording::list(&self.unreadable);
            guess.add_caveat(format!("`multitask check` says why it cannot read {paths}"));
        }
    }
}

/// What a few numbers stand for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum MatrixForm {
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
    pub form: MatrixForm,
    /// The numbers of the first.
    pub numbers: Vec<f64>,
    /// How many there are, if the file is a table.
    pub rows: Option<usize>,
}

/// Whether an array of a format that can hold anything is to be judged as an image.
fn could_be_image(array: &Array, hint: Option<Hint>) -> bool {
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
    let form = form_of(first, hint)?;
    let are_alike = finite_rows.all(|row| form_of(row, hint) == Some(form));
    are_alike.then(|| Recognized {
        form,
        numbers: first.to_vec(),
        rows,
    })
}

fn form_of(numbers: &[f64], hint: Option<Hint>) -> Option<MatrixForm> {
    let is_named_camera = hint == Some(Hint::Camera);
    match numbers.len() {
        4 if is_named_camera && numbers.iter().all(|&it| it > 0.0) => Some(MatrixForm::CameraList),
        7 if is_pose(numbers) => Some(MatrixForm::PoseList),
        8 if is_pose(&numbers[1..]) => Some(MatrixForm::TimedPoseList),
        9 if is_camera(numbers, 3) => Some(MatrixForm::Camera),
        12 | 16 if is_pose(numbers) => Some(MatrixForm::PoseMatrix),
        12 | 16 if is_camera(numbers, 4) => Some(MatrixForm::Camera),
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
