//! The methods that set a task's keys.

use super::Task;
use crate::array::{Array, Dtype};
use crate::io::format::Formats;
use crate::limits::Limits;
use crate::task::storage::{Combination, Selection, Threshold};
use crate::task::{Frames, Holes, Layout, Location, Normalization, Outliers, Space};

impl Task {
    /// Its files, as a pattern under the root.
    ///
    /// `{id}` may span folders, and `*` matches any text within a name. `{folder}`, `{folders}` or
    /// `{folder=test}` puts a folder at the start of the id.
    ///
    /// A pattern without `{id}` names a shared file: one for all samples or, with a `{folder}`, one
    /// for the ids inside that folder.
    pub fn with_files(self, pattern: impl Into<String>) -> Self {
        self.with_file_patterns([pattern])
    }

    /// Its `files` as a list of patterns. A file belongs to the first that matches it.
    pub fn with_file_patterns(
        mut self,
        patterns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let patterns = patterns.into_iter().map(Into::into).collect();
        self.storage.location = Location::Patterns(patterns);
        self
    }

    /// Takes the pictures that lie directly in the root, in place of its `files`.
    pub(crate) fn with_files_in_root(mut self) -> Self {
        self.storage.location = Location::Root;
        self
    }

    /// Whether it is only described, and its files are not looked for.
    pub(crate) fn with_absence(mut self, is_absent: bool) -> Self {
        self.storage.is_absent = is_absent;
        self
    }

    /// Whether its shared file is a table. A sample then gets the row whose index, from 0, is the
    /// last number in its id, and lacks the task if there is no such row. Default: false.
    ///
    /// ```
    /// use candle_multitask::{Pose, Task};
    ///
    /// let pose = Task::new(Pose::new("pose"))
    ///     .with_files("{folders}/pose_left.txt")
    ///     .with_rows(true);
    /// ```
    pub fn with_rows(mut self, rows: bool) -> Self {
        self.storage.rows = rows;
        self
    }

    /// One array for every sample, in place of files.
    pub fn with_value(mut self, value: Array) -> Self {
        self.storage.location = Location::Constant(value);
        self
    }

    /// Which array to read from a file that holds several, such as an npz, JSON or HDF5 file.
    pub fn with_key(mut self, key: impl Into<String>) -> Self {
        self.storage.key = Some(key.into());
        self
    }

    /// Whether a photo is turned as its EXIF data says.
    ///
    /// By default it is, but a reader refuses one that this may part from the other images of its
    /// view.
    pub fn with_exif(mut self, exif: bool) -> Self {
        self.storage.is_exif_given = true;
        self.storage.exif = exif;
        self
    }

    /// Where the channels are in the files.
    pub fn with_layout(mut self, layout: Layout) -> Self {
        self.storage.layout = layout;
        self
    }

    /// The stored channels to keep, by index and in order. Everything else applies to those.
    ///
    /// A picture's alpha can be selected, and a palette is looked up first. The channels of an
    /// array that is no image lie along its last axis.
    pub fn with_select(mut self, channels: impl Into<Vec<usize>>) -> Self {
        self.storage.selection = Some(Selection(channels.into()));
        self
    }

    /// One weight for each stored or selected channel. Their sum becomes the only channel.
    ///
    /// It is exact for integers that are packed into colours, as by `[1.0, 256.0, 65536.0]`. The
    /// task must have one channel, or labels.
    pub fn with_combine(mut self, weights: impl Into<Vec<f64>>) -> Self {
        self.storage.combination = Some(Combination(weights.into()));
        self
    }

    /// For two classes: the label is 1 where the stored value, or the mean of red, green and blue,
    /// is at least `lowest`, and 0 elsewhere.
    ///
    /// A palette is looked up first, and greys of under 8 bits are stretched to 0–255.
    pub fn with_threshold(mut self, lowest: f64) -> Self {
        self.storage.threshold = Some(Threshold(lowest));
        self
    }

    /// value = stored × scale + offset, with one number or one per channel.
    pub fn with_scale(mut self, scale: impl Into<Vec<f64>>) -> Self {
        self.storage.units.scale = scale.into();
        self
    }

    /// See [`with_scale`](Self::with_scale).
    pub fn with_offset(mut self, offset: impl Into<Vec<f64>>) -> Self {
        self.storage.units.offset = offset.into();
        self
    }

    /// The stored number that means no data. A pixel is read as NaN if all its channels equal it.
    pub fn with_invalid(self, stored: f64) -> Self {
        self.with_invalid_any([stored])
    }

    /// The key `invalid` as a list of alternatives, such as `[0.0, 65535.0]`.
    ///
    /// A pixel is read as NaN if all its channels equal the same one of them.
    pub fn with_invalid_any(mut self, stored: impl Into<Vec<f64>>) -> Self {
        self.storage.units.invalid = stored.into();
        self
    }

    /// Values outside this range are read as NaN. Its two ends are inside it.
    pub fn with_valid_range(mut self, range: [f64; 2]) -> Self {
        self.storage.units.valid_range = Some(range);
        self
    }

    /// Values are clamped to this range.
    pub fn with_clip(mut self, range: [f64; 2]) -> Self {
        self.storage.units.clip = Some(range);
        self
    }

    /// Another task of the same size, with one channel or with labels. Where that is 0, NaN,
    /// ignored or missing, this image has no data.
    ///
    /// A reader applies it. [`load_from_disk`](Self::load_from_disk) sees only one file, and gives
    /// that file's own values.
    pub fn with_valid_from(mut self, task: impl Into<String>) -> Self {
        self.storage.valid_from = Some(task.into());
        self
    }

    /// Full brightness of a colour image, after `scale` and `offset`, such as 4095 for 12 bits.
    ///
    /// Colour steps, derived tasks and pictures go by it. By default it is found as
    /// [`ColorRange`](crate::ColorRange) describes.
    pub fn with_white(mut self, white: f64) -> Self {
        self.storage.white = Some(white);
        self
    }

    /// Black, beside [`with_white`](Self::with_white) and in its units. Default: a stored 0.
    pub fn with_black(mut self, black: f64) -> Self {
        self.storage.black = Some(black);
        self
    }

    /// The limits for [`load_from_disk`](Self::load_from_disk). A reader applies its own.
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.storage.limits = limits;
        self
    }

    pub(crate) fn with_formats(mut self, formats: Formats) -> Self {
        self.storage.formats = formats;
        self
    }

    /// Its normalization, in place of the reader's default.
    pub fn with_normalization(mut self, normalization: Normalization) -> Self {
        self.normalizer.method = Some(normalization);
        self
    }

    /// What becomes of a standardized value beyond ±10. By default it stays.
    pub fn with_outliers(mut self, outliers: Outliers) -> Self {
        self.normalizer.outliers = outliers;
        self
    }

    /// Whether `<name>.valid` is delivered.
    ///
    /// By default it is for kinds with holes, for poses, with `valid_from`, under a fill policy,
    /// and in a join. Any task but colours and labels also has one with `invalid` or `valid_range`,
    /// if it is derived from a task with holes, or if a step can pad it.
    pub fn with_mask(mut self, mask: bool) -> Self {
        self.output.mask = Some(mask);
        self
    }

    /// What its holes hold, if it has a mask and is not normalized. Default: the reader's choice.
    pub fn with_holes(mut self, holes: Holes) -> Self {
        self.output.holes = Some(holes);
        self
    }

    /// Delivers f16 or bf16 in place of f32.
    ///
    /// A value that is too large for it is masked, and is an error if the task has no mask.
    pub fn with_dtype(mut self, dtype: Dtype) -> Self {
        self.output.dtype = dtype;
        self
    }

    /// Whether it is in samples and batches, and goes through the steps. Default: true.
    ///
    /// Others can be derived from it either way.
    pub fn with_deliver(mut self, deliver: bool) -> Self {
        self.output.is_delivered = deliver;
        self
    }

    /// The space that a depth is delivered in. Its statistics are in that space too.
    pub fn with_space(mut self, space: Space) -> Self {
        self.output.space = space;
        self
    }

    /// The frames that it is delivered for, in place of those of the split or the dataset.
    pub fn with_frames(mut self, frames: impl Into<Frames>) -> Self {
        self.output.frames = Some(frames.into());
        self
    }

    /// Normalizes it by the statistics of another task, so that the two are scaled alike.
    pub fn with_normalize_as(mut self, task: impl Into<String>) -> Self {
        self.output.normalized_as = Some(task.into());
        self
    }

    /// The name of the camera that it belongs to.
    ///
    /// Stored tasks without one share a camera, and a derived task has that of its first image.
    pub fn with_view(mut self, view: impl Into<String>) -> Self {
        self.camera.view = Some(view.into());
        self
    }

    /// The view that flow points into. Default: the next frame of its own view.
    pub fn with_to(mut self, view: impl Into<String>) -> Self {
        self.camera.target_view = Some(view.into());
        self
    }
}
