//! The keys that every kind of task takes: how they are read from a manifest, set in code, and
//! written again.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::{Frames, Holes, Layout, Lens, Normalization, Outliers, Space, Task};
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::io::format;
use crate::io::keys::Keys;
use crate::io::table::Column;

/// A task's keys, apart from those of its kind. `None` is a key that was not given.
///
/// The `with_` method of each key says what it means. Code that must account for every key takes
/// this apart without `..`, so that the compiler names it when a key is added.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct TaskSpec {
    // Where its arrays are.
    #[serde(serialize_with = "one_or_list")]
    pub files: Option<Vec<String>>,
    #[serde(serialize_with = "nested_lists")]
    pub value: Option<Array>,
    pub rows: Option<bool>,
    pub first_row: Option<usize>,
    pub nearest: Option<f64>,
    pub table: Option<String>,
    #[serde(serialize_with = "one_or_list")]
    pub column: Option<Vec<Column>>,
    pub id_column: Option<Column>,
    pub titles: Option<bool>,
    pub from_folder: Option<bool>,
    pub cameras: Option<String>,
    pub key: Option<String>,

    // How they become values.
    pub exif: Option<bool>,
    pub layout: Option<Layout>,
    pub select: Option<Vec<usize>>,
    pub combine: Option<Vec<f64>>,
    pub threshold: Option<f64>,
    #[serde(serialize_with = "one_or_list")]
    pub invalid: Option<Vec<f64>>,
    #[serde(serialize_with = "one_or_list")]
    pub scale: Option<Vec<f64>>,
    #[serde(serialize_with = "one_or_list")]
    pub offset: Option<Vec<f64>>,
    pub valid_range: Option<[f64; 2]>,
    pub clip: Option<[f64; 2]>,
    pub valid_from: Option<String>,
    pub white: Option<f64>,
    pub black: Option<f64>,

    // Which camera it belongs to.
    pub view: Option<String>,
    pub to: Option<String>,
    pub lens: Option<Lens>,
    pub origin: Option<WorldOrigin>,
    pub downscale: Option<usize>,

    // How it is delivered.
    pub normalization: Option<Normalization>,
    pub outliers: Option<Outliers>,
    pub mask: Option<bool>,
    pub holes: Option<Holes>,
    pub deliver: Option<bool>,
    pub space: Option<Space>,
    pub frames: Option<Frames>,
    pub normalize_as: Option<String>,
    #[serde(serialize_with = "dtype_name")]
    pub dtype: Option<Dtype>,
}

/// Where the world of poses and points is, for [`Task::with_origin`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WorldOrigin {
    /// At the task's first camera along the axis of frames, after the steps.
    First,
}

impl TaskSpec {
    /// Takes these keys from a manifest's entry, of which the kind has taken its own.
    pub fn from_keys(keys: &mut Keys) -> Result<Self> {
        let rows = keys.optional("rows")?;
        let files = keys.list("files")?;
        let value = keys.optional::<Value>("value")?;
        let table = keys.optional("table")?;
        let from_folder = keys.optional("from_folder")?;
        let cameras = keys.optional("cameras")?;
        let places = [
            cameras.as_ref().map(|_| "\"cameras\""),
            files.as_ref().map(|_| "\"files\""),
            value.as_ref().map(|_| "a \"value\""),
            table.as_ref().map(|_| "a \"table\""),
            from_folder.filter(|&it| it).map(|_| "\"from_folder\""),
        ];
        if let [first, second, ..] = Vec::from_iter(places.into_iter().flatten())[..] {
            return Err(Error::config(format!("it has both {first} and {second}"))
                .with_help("keep one of the two"));
        }
        let value = value.as_ref().map(format::json::array).transpose();
        Ok(Self {
            files,
            value: value.map_err(|error| error.within("\"value\""))?,
            rows,
            first_row: keys.optional("first_row")?,
            nearest: keys.optional("nearest")?,
            table,
            column: keys.list("column")?,
            id_column: keys.optional("id_column")?,
            titles: keys.optional("titles")?,
            from_folder,
            cameras,
            lens: keys.optional("lens")?,
            key: keys.optional("key")?,
            exif: keys.optional("exif")?,
            layout: keys.optional("layout")?,
            select: keys.list("select")?,
            combine: keys.list("combine")?,
            threshold: keys.optional("threshold")?,
            invalid: keys.list("invalid")?,
            scale: keys.list("scale")?,
            offset: keys.list("offset")?,
            valid_range: keys.optional("valid_range")?,
            clip: keys.optional("clip")?,
            valid_from: keys.optional("valid_from")?,
            white: keys.optional("white")?,
            black: keys.optional("black")?,
            view: keys.optional("view")?,
            to: keys.optional("to")?,
            origin: keys.optional("origin")?,
            downscale: keys.optional("downscale")?,
            normalization: keys.optional("normalization")?,
            outliers: keys.optional("outliers")?,
            mask: keys.optional("mask")?,
            holes: keys.optional("holes")?,
            deliver: keys.optional("deliver")?,
            space: keys.optional("space")?,
            frames: keys.optional("frames")?,
            normalize_as: keys.optional("normalize_as")?,
            dtype: (keys.optional::<String>("dtype")?.map(|name| name.parse())).transpose()?,
        })
    }

    /// A manifest's entry: the object `kind`, with the keys that were given added or replaced.
    ///
    /// It reads as a person would write it, with no `null`, and with whole numbers as integers.
    pub fn to_entry(&self, kind: Value) -> Value {
        let objects = [kind, json!(self)].into_iter();
        let keys = objects.flat_map(|object| match object {
            Value::Object(keys) => keys,
            _ => serde_json::Map::new(),
        });
        let given = keys.filter(|(_, value)| !value.is_null());
        given.map(|(key, it)| (key, with_integers(it))).collect()
    }

    /// The keys that [`forget_location`](Self::forget_location) clears.
    pub const LOCATION_KEYS: [&str; 8] = [
        "cameras",
        "files",
        "value",
        "table",
        "column",
        "id_column",
        "titles",
        "from_folder",
    ];

    /// Clears the keys that say where its arrays are.
    pub fn forget_location(&mut self) {
        self.cameras = None;
        (self.files, self.value, self.from_folder) = (None, None, None);
        (self.table, self.column, self.id_column, self.titles) = (None, None, None, None);
    }

    /// Whether JSON holds these keys exactly. It has no infinity, and only arrays of f64.
    fn reads_back(&self) -> bool {
        let read = Keys::read(self.to_entry(json!({})), Self::from_keys);
        read.is_ok_and(|spec| spec == *self)
    }
}

fn one_or_list<T: Serialize, S: Serializer>(
    items: &Option<Vec<T>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match items.as_deref() {
        Some([only]) => only.serialize(serializer),
        _ => items.serialize(serializer),
    }
}

fn nested_lists<S: Serializer>(array: &Option<Array>, serializer: S) -> Result<S::Ok, S::Error> {
    fn nest(numbers: &[f64], shape: &[usize]) -> Value {
        let Some((&rows, inner)) = shape.split_first() else {
            return json!(numbers[0]);
        };
        let stride: usize = inner.iter().product();
        let row = |index: usize| nest(&numbers[index * stride..], inner);
        (0..rows).map(row).collect()
    }
    let lists = |array: &Array| Some(nest(&array.to_vec().ok()?, array.shape()));
    array.as_ref().and_then(lists).serialize(serializer)
}

fn dtype_name<S: Serializer>(dtype: &Option<Dtype>, serializer: S) -> Result<S::Ok, S::Error> {
    dtype.map(|dtype| dtype.to_string()).serialize(serializer)
}

/// `value` with 255 in place of 255.0, wherever that reads back as the same bits.
fn with_integers(value: Value) -> Value {
    match (value.as_f64().filter(|_| value.is_f64()), value) {
        (Some(float), _) if (float as i64 as f64).to_bits() == float.to_bits() => {
            json!(float as i64)
        }
        (_, Value::Array(items)) => items.into_iter().map(with_integers).collect(),
        (_, other) => other,
    }
}

impl Task {
    /// Its entry in a manifest, unless JSON cannot say its kind or one of its keys.
    pub(crate) fn to_manifest(&self) -> Option<Value> {
        let kind = self.representation().to_keys()?;
        self.spec().reads_back().then(|| self.spec().to_entry(kind))
    }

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
    pub fn with_file_patterns(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let patterns = patterns.into_iter().map(Into::into).collect();
        self.with_keys(|spec| {
            spec.forget_location();
            spec.files = Some(patterns);
        })
    }

    /// Whether its shared file is a table. A sample then gets the row whose index, from 0, is the
    /// last number in its id, and lacks the task if there is no such row. Default: false.
    ///
    /// If no task has a file for each sample, the rows are the samples. Of a large npy or HDF5
    /// array, only the needed row is read.
    ///
    /// ```
    /// use candle_multitask::{Pose, Task};
    ///
    /// let pose = Task::new(Pose::new("pose"))
    ///     .with_files("{folders}/pose_left.txt")
    ///     .with_rows(true);
    /// ```
    pub fn with_rows(self, rows: bool) -> Self {
        self.with_keys(|spec| spec.rows = Some(rows))
    }

    /// With [`rows`](Self::with_rows), the number of the frame that has the first row. Default: 0.
    pub fn with_first_row(self, frame: usize) -> Self {
        self.with_keys(|spec| spec.first_row = Some(frame))
    }

    /// Gives each sample the file of its folder whose name is the time nearest to its own, if that
    /// is at most `distance` away. With [`rows`](Self::with_rows), the first column has the times.
    /// The task then adds no ids.
    pub fn with_nearest(self, distance: f64) -> Self {
        self.with_keys(|spec| spec.nearest = Some(distance))
    }

    /// For intrinsics or a pose: the folder of a COLMAP model, or a `transforms.json`, in place of
    /// files. It is a pattern as for a [shared file](Self::with_files).
    ///
    /// ```
    /// use candle_multitask::{Pose, Task};
    ///
    /// let pose = Task::new(Pose::new("pose")).with_cameras("{folder}/sparse/0");
    /// ```
    pub fn with_cameras(self, pattern: impl Into<String>) -> Self {
        self.with_keys(|spec| {
            spec.forget_location();
            spec.cameras = Some(pattern.into());
        })
    }

    /// For intrinsics: the lens, in place of any that their [`cameras`](Self::with_cameras) give.
    ///
    /// All images of the view are delivered as a pinhole camera with the same matrix would see
    /// them. What the lens did not see is padding.
    pub fn with_lens(self, lens: Lens) -> Self {
        self.with_keys(|spec| spec.lens = Some(lens))
    }

    /// For a pose: which of its cameras is the world, for the poses of all views and for points
    /// and normals in the world's frame. Default: the world is as stored.
    pub fn with_origin(self, origin: WorldOrigin) -> Self {
        self.with_keys(|spec| spec.origin = Some(origin))
    }

    /// For an image that is stored, and delivered, at 1/`factor` of its view's main image.
    ///
    /// Steps give their sizes in the main image's pixels, and crop at multiples of `factor`.
    pub fn with_downscale(self, factor: usize) -> Self {
        self.with_keys(|spec| spec.downscale = Some(factor))
    }

    /// One array for every sample, in place of files.
    pub fn with_value(self, value: Array) -> Self {
        self.with_keys(|spec| {
            spec.forget_location();
            spec.value = Some(value);
        })
    }

    /// A CSV, TSV, JSON Lines or Parquet file with a row for each sample, in place of files. In a
    /// `.txt`, spaces part the columns. With `*`, it is all matching files in natural order.
    ///
    /// For an image, a cell holds a file or its path. Without an
    /// [`id_column`](Self::with_id_column), the rows are the samples.
    pub fn with_table(self, pattern: impl Into<String>) -> Self {
        self.with_keys(|spec| {
            (spec.files, spec.value, spec.from_folder) = (None, None, None);
            spec.cameras = None;
            spec.table = Some(pattern.into());
        })
    }

    /// Its column of the table, by title or by index from 0.
    pub fn with_column(self, column: impl Into<Column>) -> Self {
        self.with_columns([column])
    }

    /// The key `column` as a list, whose numbers make one vector, pose or camera.
    pub fn with_columns(self, columns: impl IntoIterator<Item = impl Into<Column>>) -> Self {
        let columns = columns.into_iter().map(Into::into).collect();
        self.with_keys(|spec| spec.column = Some(columns))
    }

    /// The column of the table that names each row's sample, by its id or by one of its files.
    pub fn with_id_column(self, column: impl Into<Column>) -> Self {
        self.with_keys(|spec| spec.id_column = Some(column.into()))
    }

    /// Whether a table of text has a line of titles. Default: if any column is given by its title.
    pub fn with_titles(self, titles: bool) -> Self {
        self.with_keys(|spec| spec.titles = Some(titles))
    }

    /// Whether a [`Label`](crate::Label) is the name of the last folder in the sample's id, in
    /// place of files.
    pub fn with_from_folder(self, from_folder: bool) -> Self {
        self.with_keys(|spec| {
            if from_folder {
                spec.forget_location();
            }
            spec.from_folder = Some(from_folder);
        })
    }

    /// Which array to read from a file that holds several, such as an npz, JSON or HDF5 file.
    pub fn with_key(self, key: impl Into<String>) -> Self {
        self.with_keys(|spec| spec.key = Some(key.into()))
    }

    /// Whether a photo is turned as its EXIF data says.
    ///
    /// By default it is, but a reader refuses one that this may part from the other images of its
    /// view.
    pub fn with_exif(self, exif: bool) -> Self {
        self.with_keys(|spec| spec.exif = Some(exif))
    }

    /// Where the channels are in the files.
    pub fn with_layout(self, layout: Layout) -> Self {
        self.with_keys(|spec| spec.layout = Some(layout))
    }

    /// The stored channels to keep, by index and in order. Everything else applies to those.
    ///
    /// A picture's alpha can be selected, and a palette is looked up first. The channels of an
    /// array that is no image lie along its last axis.
    pub fn with_select(self, channels: impl Into<Vec<usize>>) -> Self {
        self.with_keys(|spec| spec.select = Some(channels.into()))
    }

    /// One weight for each stored or selected channel. Their sum becomes the only channel.
    ///
    /// It is exact for integers that are packed into colours, as by `[1.0, 256.0, 65536.0]`. The
    /// task must have one channel, or labels.
    pub fn with_combine(self, weights: impl Into<Vec<f64>>) -> Self {
        self.with_keys(|spec| spec.combine = Some(weights.into()))
    }

    /// For two classes: the label is 1 where the stored value, or the mean of red, green and blue,
    /// is at least `lowest`, and 0 elsewhere.
    ///
    /// A palette is looked up first, and greys of under 8 bits are stretched to 0–255.
    pub fn with_threshold(self, lowest: f64) -> Self {
        self.with_keys(|spec| spec.threshold = Some(lowest))
    }

    /// value = stored × scale + offset, with one number or one per channel.
    pub fn with_scale(self, scale: impl Into<Vec<f64>>) -> Self {
        self.with_keys(|spec| spec.scale = Some(scale.into()))
    }

    /// See [`with_scale`](Self::with_scale).
    pub fn with_offset(self, offset: impl Into<Vec<f64>>) -> Self {
        self.with_keys(|spec| spec.offset = Some(offset.into()))
    }

    /// The stored number that means no data. A pixel is read as NaN if all its channels equal it.
    pub fn with_invalid(self, stored: f64) -> Self {
        self.with_invalid_any([stored])
    }

    /// The key `invalid` as a list of alternatives, such as `[0.0, 65535.0]`.
    ///
    /// A pixel is read as NaN if all its channels equal the same one of them.
    pub fn with_invalid_any(self, stored: impl Into<Vec<f64>>) -> Self {
        self.with_keys(|spec| spec.invalid = Some(stored.into()))
    }

    /// Values outside this range are read as NaN. Its two ends are inside it.
    pub fn with_valid_range(self, range: [f64; 2]) -> Self {
        self.with_keys(|spec| spec.valid_range = Some(range))
    }

    /// Values are clamped to this range.
    pub fn with_clip(self, range: [f64; 2]) -> Self {
        self.with_keys(|spec| spec.clip = Some(range))
    }

    /// Another task of the same size, with one channel or with labels. Where that is 0, NaN,
    /// ignored or missing, this image has no data.
    pub fn with_valid_from(self, task: impl Into<String>) -> Self {
        self.with_keys(|spec| spec.valid_from = Some(task.into()))
    }

    /// Full brightness of a colour image, after `scale` and `offset`, such as 4095 for 12 bits.
    ///
    /// Colour steps, derived tasks and pictures go by it. By default it is found as
    /// [`ColorRange`](crate::ColorRange) describes.
    pub fn with_white(self, white: f64) -> Self {
        self.with_keys(|spec| spec.white = Some(white))
    }

    /// Black, beside [`with_white`](Self::with_white) and in its units. Default: a stored 0.
    pub fn with_black(self, black: f64) -> Self {
        self.with_keys(|spec| spec.black = Some(black))
    }

    /// Its normalization, in place of the reader's default.
    pub fn with_normalization(self, normalization: Normalization) -> Self {
        self.with_keys(|spec| spec.normalization = Some(normalization))
    }

    /// What becomes of a standardized value beyond ±10. By default it stays.
    pub fn with_outliers(self, outliers: Outliers) -> Self {
        self.with_keys(|spec| spec.outliers = Some(outliers))
    }

    /// Whether `<name>.valid` is delivered.
    ///
    /// By default it is for kinds with holes, for poses, with `valid_from`, under a fill policy,
    /// and in a join. Any task but colours and labels also has one with `invalid` or `valid_range`,
    /// if it is derived from a task with holes, or if a step can pad it.
    pub fn with_mask(self, mask: bool) -> Self {
        self.with_keys(|spec| spec.mask = Some(mask))
    }

    /// What its holes hold, if it has a mask and is not normalized. Default: the reader's choice.
    pub fn with_holes(self, holes: Holes) -> Self {
        self.with_keys(|spec| spec.holes = Some(holes))
    }

    /// Delivers f16 or bf16 in place of f32. A vector may also be f64, as times need. Colours
    /// may be u8, and are then normalized only on a [device](crate::LoaderBuilder::device).
    ///
    /// A value that is too large for it is masked, and is an error if the task has no mask.
    pub fn with_dtype(self, dtype: Dtype) -> Self {
        self.with_keys(|spec| spec.dtype = Some(dtype))
    }

    /// Whether it is in samples and batches, and goes through the steps. Default: true.
    ///
    /// Others can be derived from it either way.
    pub fn with_deliver(self, deliver: bool) -> Self {
        self.with_keys(|spec| spec.deliver = Some(deliver))
    }

    /// The space that a depth is delivered in. Its statistics are in that space too.
    pub fn with_space(self, space: Space) -> Self {
        self.with_keys(|spec| spec.space = Some(space))
    }

    /// The frames that it is delivered for, in place of those of the split or the dataset.
    pub fn with_frames(self, frames: impl Into<Frames>) -> Self {
        self.with_keys(|spec| spec.frames = Some(frames.into()))
    }

    /// Normalizes it by the statistics of another task, so that the two are scaled alike.
    pub fn with_normalize_as(self, task: impl Into<String>) -> Self {
        self.with_keys(|spec| spec.normalize_as = Some(task.into()))
    }

    /// The name of the camera that it belongs to.
    ///
    /// Stored tasks without one share a camera, and a derived task has that of its first image.
    pub fn with_view(self, view: impl Into<String>) -> Self {
        self.with_keys(|spec| spec.view = Some(view.into()))
    }

    /// The view that flow points into. Default: the next frame of its own view.
    pub fn with_to(self, view: impl Into<String>) -> Self {
        self.with_keys(|spec| spec.to = Some(view.into()))
    }
}
