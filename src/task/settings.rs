//! What a task is made of.

use std::fmt;
use std::sync::Arc;

use super::normalization::{Delivery, Normalization};
use crate::array::{Array, Dtype};
use crate::dataset::statistics::TaskStatistics;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::runtime::digest::Digest;
use crate::task::values::Units;
use crate::task::{Classes, LabelFormat, MAX_CHANNELS, Outliers, Representation};

/// Where the channels of a stored array are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Layout {
    /// `(H, W, channels)`.
    #[default]
    Hwc,
    /// `(channels, H, W)`.
    Chw,
}

#[derive(Clone, Debug)]
pub(crate) enum Location {
    /// The folder with the task's name.
    Folder,
    Pattern(String),
    Constant(Array),
}

/// A [`Representation`] with its files, units and normalization. It works with or without a reader.
///
/// Each `with_` method is the key of that name in a manifest.
///
/// ```
/// use candle_multitask::{Depth, Normalization, Task, TaskStatistics};
///
/// let mut depth = Task::new(Depth::new("depth")).with_scale([0.0005]).with_invalid(0.0);
/// let metres = depth.load_from_disk("data/scene/depth/train/0.png")?;
///
/// depth.set_normalization(Normalization::Standardization, TaskStatistics::from_mean_std([6.0], [3.0]))?;
/// let picture = depth.plot_fn(&depth.standardize(&metres)?)?;
/// assert_eq!(picture.dims()[2], 3);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Task {
    pub(crate) representation: Arc<dyn Representation>,
    pub(crate) location: Location,
    pub(crate) key: Option<String>,
    pub(crate) exif: bool,
    pub(crate) layout: Layout,
    pub(crate) units: Units,
    pub(crate) limits: Limits,
    /// `None` leaves it to the reader, as for `mask`.
    pub(crate) normalization: Option<Normalization>,
    pub(crate) statistics: Option<TaskStatistics>,
    pub(crate) outliers: Outliers,
    pub(crate) mask: Option<bool>,
    pub(crate) dtype: Dtype,
    pub(crate) delivery: Delivery,
}

impl<R: Representation> From<R> for Task {
    fn from(representation: R) -> Self {
        Self::new(representation)
    }
}

impl From<Arc<dyn Representation>> for Task {
    fn from(representation: Arc<dyn Representation>) -> Self {
        Self {
            representation,
            location: Location::Folder,
            key: None,
            exif: true,
            layout: Layout::Hwc,
            units: Units::default(),
            limits: Limits::default(),
            normalization: None,
            statistics: None,
            outliers: Outliers::Zero,
            mask: None,
            dtype: Dtype::F32,
            delivery: Delivery::default(),
        }
    }
}

impl Task {
    /// A task whose files are in the folder with its name.
    pub fn new(representation: impl Representation) -> Self {
        Self::from(Arc::new(representation) as Arc<dyn Representation>)
    }

    /// Its files, as a pattern under the root. `{id}` may span folders, and `*` matches any text within a name.
    pub fn with_files(self, pattern: impl Into<String>) -> Self {
        Self {
            location: Location::Pattern(pattern.into()),
            ..self
        }
    }

    /// One array for every sample, in place of files.
    pub fn with_value(self, value: Array) -> Self {
        Self {
            location: Location::Constant(value),
            ..self
        }
    }

    /// The array inside an npz, or a dotted path inside a JSON file.
    pub fn with_key(self, key: impl Into<String>) -> Self {
        Self {
            key: Some(key.into()),
            ..self
        }
    }

    /// Whether a photo is turned as its EXIF data says. Default: true.
    pub fn with_exif(self, exif: bool) -> Self {
        Self { exif, ..self }
    }

    /// Where the channels are in the files.
    pub fn with_layout(self, layout: Layout) -> Self {
        Self { layout, ..self }
    }

    /// value = stored × scale + offset, with one number or one per channel.
    pub fn with_scale(mut self, scale: impl Into<Vec<f64>>) -> Self {
        self.units.scale = scale.into();
        self
    }

    /// See [`with_scale`](Self::with_scale).
    pub fn with_offset(mut self, offset: impl Into<Vec<f64>>) -> Self {
        self.units.offset = offset.into();
        self
    }

    /// The stored number that means no data. A pixel is read as NaN if all its channels equal it.
    pub fn with_invalid(mut self, stored: f64) -> Self {
        self.units.invalid = Some(stored);
        self
    }

    /// Values outside this range are read as NaN.
    pub fn with_valid_range(mut self, range: [f64; 2]) -> Self {
        self.units.valid_range = Some(range);
        self
    }

    /// Values are clamped to this range.
    pub fn with_clip(mut self, range: [f64; 2]) -> Self {
        self.units.clip = Some(range);
        self
    }

    /// Its normalization, in place of the reader's default.
    pub fn with_normalization(self, normalization: Normalization) -> Self {
        Self {
            normalization: Some(normalization),
            ..self
        }
    }

    /// What becomes of a standardized value beyond ±10.
    pub fn with_outliers(self, outliers: Outliers) -> Self {
        Self { outliers, ..self }
    }

    /// Whether `<name>.valid` is delivered. By default it is for kinds with holes, under a fill policy, and in a join.
    pub fn with_mask(self, mask: bool) -> Self {
        Self {
            mask: Some(mask),
            ..self
        }
    }

    /// Delivers f16 or bf16 in place of f32.
    pub fn with_dtype(self, dtype: Dtype) -> Self {
        Self { dtype, ..self }
    }

    /// The limits for [`load_from_disk`](Self::load_from_disk). A reader applies its own.
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// What its data means.
    pub fn representation(&self) -> &dyn Representation {
        &*self.representation
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.representation.name()
    }

    /// Its channels, or its number of classes.
    pub fn channels(&self) -> usize {
        self.representation.channels()
    }

    /// Its classes, if it has labels.
    pub fn classes(&self) -> Option<&Classes> {
        self.representation.classes()
    }

    /// Whether it has labels.
    pub fn is_classification(&self) -> bool {
        self.classes().is_some()
    }

    /// The names of the tasks that it is derived from. A stored task's is its own.
    pub fn dep_names(&self) -> Vec<&str> {
        match self.representation.dependencies() {
            [] => vec![self.name()],
            names => names.iter().map(String::as_str).collect(),
        }
    }

    pub(crate) fn is_image(&self) -> bool {
        self.representation.geometry().is_image()
    }

    /// How many elements each delivered pixel has.
    pub(crate) fn elements_per_pixel(&self) -> usize {
        if self.has_indices() || !self.is_image() {
            1
        } else {
            self.channels()
        }
    }

    /// Whether it is delivered as class indices.
    pub(crate) fn has_indices(&self) -> bool {
        self.classes()
            .is_some_and(|classes| classes.format() == LabelFormat::Indices)
    }

    /// Whether it delivers a mask, given whether whole samples of it may be fills.
    pub(crate) fn is_masked(&self, fills: bool) -> bool {
        self.mask
            .unwrap_or(fills || self.representation.geometry().holes)
    }

    /// Puts the task's name on an error.
    pub(crate) fn blame(&self) -> impl Fn(Error) -> Error {
        |error| error.in_task(self.name())
    }

    /// All that decides its values, besides files and dependencies. It is complete if its representation has a fingerprint.
    pub(crate) fn settings_digest(&self) -> Digest {
        let (kind, fingerprint) = (
            &self.representation,
            self.representation.fingerprint().unwrap_or_default(),
        );
        let digest = Digest::default().text(&format!(
            "{kind} {fingerprint} {:?} {:?} {}",
            kind.geometry(),
            self.units,
            self.reading(true)
        ));
        match &self.location {
            Location::Constant(value) => digest
                .text(&format!("{value:?}"))
                .number(crate::runtime::digest::of_bytes(value.bytes())),
            _ => digest,
        }
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let (name, channels) = (self.name(), self.channels());
        let refuse = |cause: String, help: &str| Err(Error::config(cause).with_help(help));
        if name.is_empty() || name.ends_with(".valid") || name == "__metadata__" {
            return refuse(
                "a task cannot have this name".into(),
                "rename it, and find its files with \"files\"",
            );
        }
        if !(1..=MAX_CHANNELS).contains(&channels) {
            return refuse(
                format!("a task has 1 to {MAX_CHANNELS} channels or classes"),
                "correct \"channels\" or \"classes\"",
            );
        }
        if !matches!(self.dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16) {
            return refuse(
                format!("a task cannot be delivered as {}", self.dtype),
                "choose f32, f16 or bf16",
            );
        }
        if let Some(classes) = self.classes() {
            if (classes.len(), classes.colors().len()) != (channels, channels) {
                let counts = format!(
                    "it has {} classes, {} colours and {channels} channels",
                    classes.len(),
                    classes.colors().len()
                );
                return refuse(counts, "give one colour per class");
            }
            if !self.units.is_plain() {
                return refuse(
                    "labels have no scale, range or invalid value".into(),
                    "use \"ignore\", \"offset\" or \"map\"",
                );
            }
            if self.normalization() != Normalization::None {
                return refuse(
                    "labels are never normalized".into(),
                    "remove the task's \"normalization\"",
                );
            }
        }
        self.units.validate(channels)?;
        self.representation
            .geometry()
            .validate(channels, self.is_classification())?;
        self.representation.validate()
    }
}

/// `Kind(name[channels])`.
impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.representation, f)
    }
}
