//! How one task's predictions are stored: a format, and the keys that read it.
//!
//! The files are made by the task that those keys describe, so they always fit the manifest.

use serde_json::{Value, json};

use crate::array::{Array, Dtype};
use crate::dataset::{Dataset, SampleReader, TaskId};
use crate::error::{Error, ErrorKind, Result};
use crate::evaluate::class_scores::to_label;
use crate::geometry::Axes;
use crate::io::format;
use crate::reader::manifest::Registry;
use crate::task::kinds::Disparity;
use crate::task::values::labels::{LabelRules, NO_LABEL};
use crate::task::values::{IGNORED, Values};
use crate::task::{
    Codebook, Encoder, Follows, ID, Layout, PaletteLabels, Representation, Rounding, StoredForm,
    Task, TaskSpec,
};

/// The steps of KITTI's PNGs, in true units.
const DEPTH_STEP: f64 = 1.0 / 256.0;
const FLOW_STEP: f64 = 1.0 / 64.0;

const BLACK: [u8; 3] = [0; 3];

/// A format for [`Writer::format`](super::Writer::format).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileFormat {
    /// As `numpy.save` writes it.
    Npy,
    /// As `numpy.savez_compressed` writes it.
    Npz,
    /// PNG with 8 bits for each of one to four channels.
    Png8,
    /// PNG with 16 bits for each of one to four channels.
    Png16,
    /// Middlebury's format for optical flow.
    Flo,
    /// A portable float map, of one to three channels.
    Pfm,
}

impl FileFormat {
    pub(super) fn extension(self) -> &'static str {
        match self {
            Self::Npy => "npy",
            Self::Npz => "npz",
            Self::Png8 | Self::Png16 => "png",
            Self::Flo => "flo",
            Self::Pfm => "pfm",
        }
    }

    /// The only dtype that it holds, unless it holds any.
    fn dtype(self) -> Option<Dtype> {
        match self {
            Self::Npy | Self::Npz => None,
            Self::Png8 => Some(Dtype::U8),
            Self::Png16 => Some(Dtype::U16),
            Self::Flo | Self::Pfm => Some(Dtype::F32),
        }
    }

    fn is_png(self) -> bool {
        matches!(self, Self::Png8 | Self::Png16)
    }

    /// The PNG that holds this dtype, or else npy.
    fn png_or_npy(dtype: Dtype) -> Self {
        match dtype {
            Dtype::Bool | Dtype::U8 => Self::Png8,
            Dtype::U16 => Self::Png16,
            _ => Self::Npy,
        }
    }

    /// The contents of a file. An npz has the array under `key`.
    fn contents(self, array: &Array, key: Option<&str>) -> Result<Vec<u8>> {
        let deflate = true;
        match self {
            Self::Npy => format::write("prediction.npy", array, key, deflate),
            Self::Npz => format::write("prediction.npz", array, key, deflate),
            Self::Png8 | Self::Png16 => format::write_png(array),
            Self::Flo => format::write_flo(array),
            Self::Pfm => format::write_pfm(array),
        }
    }
}

pub(super) struct Encoding {
    pub format: FileFormat,
    /// The task's entry in the manifest.
    pub keys: Value,
    /// The task that those keys describe.
    saved: Task,
    codebook: Codebook,
    /// How far a value may be moved, unless it may be clamped.
    tolerance: Option<f64>,
}

/// An encoding before it is checked.
struct Choice {
    format: FileFormat,
    /// The kind and its keys, to which `spec` is added.
    keys: Value,
    spec: TaskSpec,
    form: StoredForm,
    tolerance: Option<f64>,
}

impl Choice {
    /// Values in true units or class indices, which may be clamped to `dtype`.
    fn plain(task: &Task, format: FileFormat, dtype: Dtype) -> Self {
        Self {
            format,
            keys: plain_keys(task),
            spec: TaskSpec::default(),
            form: StoredForm::of_dtype(dtype),
            tolerance: None,
        }
    }
}

/// One of the dataset's own files of a task.
struct Example {
    array: Array,
    /// The nearest format that can be written.
    format: FileFormat,
}

impl Encoding {
    /// True units or class indices, in `format` or else in the default of the task's kind.
    pub fn plain(dataset: &Dataset, id: TaskId, format: Option<FileFormat>) -> Result<Self> {
        let task = dataset.task(id);
        let format = format.unwrap_or_else(|| default_format(task));
        let choice = if !task.is_image() {
            if format.dtype().is_some() {
                return Err(Error::config("a label is no picture").with_help("choose npy"));
            }
            Choice::plain(task, format, Dtype::I64)
        } else if task.is_classification() {
            indices(task, format)
        } else if task.has_labels() {
            ids(task, format)?
        } else if let Some(dtype) = format.dtype().filter(|_| format.is_png()) {
            numbers_in_png(dataset, id, format, dtype)?
        } else {
            Choice::plain(task, format, Dtype::F32)
        };
        Self::new(task, choice)
    }

    /// That of the dataset's own files, in `format` or else in theirs.
    pub fn of_dataset(dataset: &Dataset, id: TaskId, format: Option<FileFormat>) -> Result<Self> {
        let task = dataset.task(id);
        if task.is_derived() || !task.is_image() {
            return Self::plain(dataset, id, format);
        }
        if task.representation().has_ids() {
            let error = Error::new(
                ErrorKind::Unsupported,
                "ids are not written in the dataset's encoding",
            );
            return Err(error.with_help("write this task with a writer of its own, without it"));
        }
        let example = Example::of(dataset, id)?.ok_or_else(no_example)?;
        let format = format.unwrap_or(example.format);
        let mut form = form_of(task, &example.array);
        // Floats have no step that would say how to round them.
        if format.is_png() && form.dtype.is_float() && !task.is_classification() {
            return Self::plain(dataset, id, Some(format));
        }
        // Its steps would stay the same, so most values would be clamped.
        if format == FileFormat::Png8 && form.dtype.size() > 1 && !task.is_classification() {
            let cause = format!("its encoding is {}, which 8 bits cannot hold", form.dtype);
            return Err(Error::config(cause).with_help("choose 16 bits, or npy"));
        }
        form.dtype = format.dtype().unwrap_or(form.dtype);
        let choice = Choice {
            format,
            keys: encoding_keys(task, form),
            spec: encoding_spec(task.spec(), format),
            form,
            tolerance: None,
        };
        let encoding = Self::new(task, choice)?;
        encoding.check_reads_alike(task, example.array)?;
        Ok(encoding)
    }

    fn new(task: &Task, mut choice: Choice) -> Result<Self> {
        let name = task.name();
        let extension = choice.format.extension();
        choice.spec.files = Some(vec![format!("{name}/{ID}.{extension}")]);
        let keys = choice.spec.to_entry(choice.keys);
        let saved = Registry::new().task(name, keys.clone())?;
        let saved = saved.for_predictions().with_limits(task.storage().limits);
        saved.validate()?;
        Ok(Self {
            format: choice.format,
            keys,
            codebook: Codebook::new(saved.decoder(), choice.form)?,
            saved,
            tolerance: choice.tolerance,
        })
    }

    fn encoder(&self) -> Encoder<'_> {
        Encoder::new(self.saved.decoder(), Rounding::Nearest(&self.codebook))
    }

    /// Refuses a user's kind whose `decode` does something that no key says.
    fn check_reads_alike(&self, task: &Task, example: Array) -> Result<()> {
        let wanted = task.decoder().decode(example.clone())?;
        let encoder = self.encoder();
        let are_scores = task.is_classification() && !wanted.are_labels();
        if are_scores || matches!(encoder.first_mismatch(&example, &wanted, 0.0), Ok(None)) {
            return Ok(());
        }
        let cause = "its kind decodes files in a way that a manifest cannot describe";
        let help = "write true units, as the writer does by default, or use `Task::save_to_disk`";
        Err(Error::new(ErrorKind::Unsupported, cause).with_help(help))
    }

    /// The contents of the file for `values`.
    pub fn contents(&self, values: &Values) -> Result<Vec<u8>> {
        if !self.saved.is_image() {
            let label = to_label(&self.saved, values.clone())?.to_labels()?[0];
            let index = if label == IGNORED {
                NO_LABEL
            } else {
                label.into()
            };
            return self.format.contents(&Array::new(vec![index], [])?, None);
        }
        let help = "give (H, W, channels) in true units, or (H, W) class indices with `IGNORED` \
                    where there is no class";
        let values = self.saved.decoder().conform(values.clone());
        let values = values.map_err(|error| error.with_help(help))?;
        let array = self.encoder().encode(&values)?;
        self.check_fits(&array, &values)?;
        let array = self.encoder().in_file_layout(array)?;
        self.format
            .contents(&array, self.saved.spec().key.as_deref())
    }

    fn check_fits(&self, array: &Array, values: &Values) -> Result<()> {
        let dtype = array.dtype();
        if self.format.dtype().is_some_and(|only| only != dtype) {
            let cause = format!("its encoding is {dtype}, which {:?} is not", self.format);
            let help = "leave the format to the writer, or do without the dataset's encoding";
            return Err(Error::config(cause).with_help(help));
        }
        let Some(tolerance) = self.tolerance else {
            return Ok(());
        };
        let encoder = self.encoder();
        let Some(mismatch) = encoder.first_mismatch(array, values, tolerance as f32)? else {
            return Ok(());
        };
        let cause = format!("a PNG cannot hold these values: {mismatch}");
        let help = "write npy, or clamp the values to what the PNG holds";
        Err(Error::new(ErrorKind::Unsupported, cause).with_help(help))
    }
}

impl Example {
    /// The first in the whole dataset, so that all splits and ranks agree.
    fn of(dataset: &Dataset, task: TaskId) -> Result<Option<Self>> {
        for sample in dataset.samples() {
            let Some(file) = dataset.file(task, sample).filter(|file| !file.is_derived()) else {
                continue;
            };
            let Some(array) = SampleReader::new(dataset, sample).stored(task)? else {
                continue;
            };
            let definition = dataset.task(task);
            let path = file.locate();
            let format = match definition.storage().formats.split(&path) {
                Some((_, "npy")) => FileFormat::Npy,
                Some((_, "npz")) => FileFormat::Npz,
                Some((_, "flo")) => FileFormat::Flo,
                Some((_, "pfm")) => FileFormat::Pfm,
                _ if dataset.has_pictures(task) => {
                    FileFormat::png_or_npy(form_of(definition, &array).dtype)
                }
                _ => FileFormat::Npy,
            };
            return Ok(Some(Self { array, format }));
        }
        Ok(None)
    }
}

fn no_example() -> Error {
    let cause = "the dataset has no file of it, which would show its encoding";
    let help = "make the writer from a reader of the training data; it writes any ids";
    Error::new(ErrorKind::Missing, cause).with_help(help)
}

fn default_format(task: &Task) -> FileFormat {
    if task.is_classification() && task.is_image() {
        FileFormat::png_or_npy(dtype_of_indices(task))
    } else if task.geometry().is_flow() && task.channels() == 2 {
        FileFormat::Flo
    } else {
        FileFormat::Npy
    }
}

fn indices(task: &Task, format: FileFormat) -> Choice {
    let dtype = dtype_of_indices(task);
    let mut choice = Choice::plain(task, format, format.dtype().unwrap_or(dtype));
    choice.keys["ignore"] = json!(dtype.bounds().1 as u32);
    choice
}

/// A PNG gives up its highest number to mark the pixels without an id.
fn ids(task: &Task, format: FileFormat) -> Result<Choice> {
    let dtype = format.dtype().unwrap_or(Dtype::U32);
    if dtype.is_float() {
        return Err(Error::config("floats would round large ids").with_help("choose npy or PNG"));
    }
    let mut choice = Choice::plain(task, format, dtype);
    choice.keys["ignore"] = json!(dtype.bounds().1 as u32);
    choice.tolerance = Some(0.0);
    Ok(choice)
}

/// The usual way to put a kind into a PNG. It rounds, but a value beyond its range is refused.
fn numbers_in_png(
    dataset: &Dataset,
    id: TaskId,
    format: FileFormat,
    dtype: Dtype,
) -> Result<Choice> {
    let task = dataset.task(id);
    let mut choice = Choice::plain(task, format, dtype);
    let Choice { keys, spec, .. } = &mut choice;
    let (_, highest) = dtype.bounds();
    let kind = keys["kind"].as_str().unwrap_or_default().to_owned();
    choice.tolerance = match kind.as_str() {
        "depth" | "disparity" | "flow" if dtype == Dtype::U8 => {
            let cause = format!("a PNG of 8 bits is too coarse for {kind}");
            let help = "choose 16 bits, or ask for the dataset's encoding";
            return Err(Error::config(cause).with_help(help));
        }
        "depth" | "disparity" => {
            spec.scale = Some(vec![DEPTH_STEP]);
            spec.invalid = Some(vec![0.0]);
            Some(DEPTH_STEP)
        }
        "flow" => {
            keys["encoding"] = json!("kitti");
            Some(FLOW_STEP)
        }
        "normals" => {
            spec.scale = Some(vec![2.0 / highest]);
            spec.offset = Some(vec![-1.0]);
            spec.invalid = Some(vec![0.0]);
            None
        }
        _ => {
            let example = Example::of(dataset, id)?;
            Some(add_own_steps(task, example, highest, spec))
        }
    };
    Ok(choice)
}

/// Adds the steps of the dataset's integers, or else spreads the PNG over 0 to 1. It returns the
/// largest step.
fn add_own_steps(task: &Task, example: Option<Example>, highest: f64, spec: &mut TaskSpec) -> f64 {
    if example.is_none_or(|example| example.array.dtype().is_float()) {
        spec.scale = Some(vec![1.0 / highest]);
        return 1.0 / highest;
    }
    spec.scale.clone_from(&task.spec().scale);
    spec.offset.clone_from(&task.spec().offset);
    let steps = spec.scale.iter().flatten().map(|scale| scale.abs());
    steps.reduce(f64::max).unwrap_or(1.0)
}

/// The keys of the built-in kind that holds an image's true values, or its class indices.
/// They go by its geometry, so that derived tasks and users' kinds have them too.
fn plain_keys(task: &Task) -> Value {
    if let Some(classes) = task.classes() {
        if !task.is_image() {
            return json!({"kind": "label", "classes": classes.to_json()});
        }
        return json!({
            "kind": "classification",
            "classes": classes.names(),
            "colors": classes.colors(),
        });
    }
    if task.representation().has_ids() {
        return json!({"kind": "ids"});
    }
    let geometry = task.representation().geometry();
    match task.channels() {
        1 if geometry.is_distance() => json!({"kind": "depth"}),
        1 if geometry == Disparity::new("").geometry() => json!({"kind": "disparity"}),
        2 if geometry.is_flow() => json!({"kind": "flow"}),
        3 if geometry.is_color() => json!({"kind": "rgb"}),
        3 if geometry.is_unit_length() => match geometry.follows() {
            Follows::CameraFrame => {
                json!({"kind": "normals", "axes": Axes::OPENCV.to_string()})
            }
            Follows::WorldFrame => json!({"kind": "normals", "frame": "world"}),
            _ => json!({"kind": "normals"}),
        },
        channels => json!({"kind": "npz", "channels": channels}),
    }
}

/// The form of `example`, which is one of the task's stored arrays.
fn form_of(task: &Task, example: &Array) -> StoredForm {
    let mut form = StoredForm::of_dtype(example.dtype());
    form.channels = example.shape().get(2).copied();
    let decoder = task.decoder();
    let Some(rules) = decoder.label_rules() else {
        return form;
    };
    if task.storage().channel_key().is_some() {
        return form;
    }
    let could_be_colors = form.dtype == Dtype::U8 && matches!(form.channels, Some(3 | 4));
    let goes_by_color = rules.palette == Some(PaletteLabels::Colors);
    form.has_colors = goes_by_color || could_be_colors && !rules.colors.is_empty();
    if !form.has_colors && form.channels.is_some_and(|channels| channels > 1) {
        // Scores are written as indices, which the same keys read.
        return StoredForm::of_dtype(dtype_of_indices(task));
    }
    form
}

/// The smallest dtype that holds every class and a mark for ignored pixels.
fn dtype_of_indices(task: &Task) -> Dtype {
    match task.channels() {
        classes if classes <= u8::MAX.into() => Dtype::U8,
        classes if classes <= u16::MAX.into() => Dtype::U16,
        _ => Dtype::U32,
    }
}

/// As [`plain_keys`], with the keys of its kind that say how its own files are encoded.
fn encoding_keys(task: &Task, form: StoredForm) -> Value {
    let mut keys = plain_keys(task);
    let kind = task.representation();
    if let Some(own) = kind.to_keys().filter(|own| own["kind"] == keys["kind"]) {
        for key in ["encoding", "map", "offset", "ignore"] {
            keys[key] = own[key].clone();
        }
    }
    if let Some(axes) = task.stored_axes()
        && keys.get("axes").is_some()
    {
        keys["axes"] = json!(axes.to_string());
    }
    if let Some(rules) = kind.label_rules()
        && let Some(mark) = spare_mark(rules, task.channels(), form)
    {
        let ignored = keys["ignore"].as_array().into_iter().flatten();
        keys["ignore"] = ignored.cloned().chain([mark]).collect();
    }
    keys
}

/// Those of a dataset's keys that read predictions in its encoding, from files of `format`.
fn encoding_spec(dataset: &TaskSpec, format: FileFormat) -> TaskSpec {
    let TaskSpec {
        key,
        layout,
        select,
        combine,
        threshold,
        mut invalid,
        scale,
        offset,
        valid_range,
        clip,
        // Predictions have files of their own, which are upright.
        files: _,
        value: _,
        rows: _,
        first_row: _,
        nearest: _,
        cameras: _,
        lens: _,
        table: _,
        column: _,
        id_column: _,
        titles: _,
        from_folder: _,
        exif: _,
        // They name tasks or views that the folder may lack.
        valid_from: _,
        view: _,
        to: _,
        origin: _,
        downscale: _,
        normalize_as: _,
        // They change no value that a file is read as.
        white: _,
        black: _,
        normalization: _,
        outliers: _,
        mask: _,
        holes: _,
        deliver: _,
        space: _,
        frames: _,
        dtype: _,
    } = dataset.clone();
    // JSON has no infinity, and a number that is not finite is a hole without any mark.
    if let Some(marks) = &mut invalid {
        marks.retain(|mark| mark.is_finite());
    }
    let finite = |range: [f64; 2]| range.map(|end| end.clamp(f64::MIN, f64::MAX));
    let unless_empty = |numbers: Option<Vec<f64>>| numbers.filter(|it| !it.is_empty());
    let holds_any_array = format.dtype().is_none();
    TaskSpec {
        key: key.filter(|_| holds_any_array),
        layout: layout.filter(|&layout| holds_any_array && layout != Layout::default()),
        select,
        combine,
        threshold,
        invalid: unless_empty(invalid),
        scale: unless_empty(scale),
        offset: unless_empty(offset),
        valid_range: valid_range.map(finite),
        clip: clip.map(finite),
        ..TaskSpec::default()
    }
}

/// A mark for the pixels that a model did not see, where the dataset has none.
fn spare_mark(rules: &LabelRules, classes: usize, form: StoredForm) -> Option<Value> {
    if form.has_colors {
        let is_needed = rules.ignored_color().is_none();
        return (is_needed && !rules.colors.contains(&BLACK)).then(|| json!(BLACK));
    }
    if !rules.ignore.is_empty() || rules.map.is_some() {
        return None;
    }
    let (_, highest) = form.dtype.bounds();
    let is_free = |label: &i64| {
        let class = label.saturating_add(rules.offset);
        *label as f64 <= highest && !(0..classes as i64).contains(&class)
    };
    let mut usual_marks = [u8::MAX.into(), u16::MAX.into()].into_iter();
    usual_marks.find(is_free).map(|label| json!(label))
}
