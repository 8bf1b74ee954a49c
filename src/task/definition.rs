//! The public [`Task`]: what it holds, and the calls that it hands on.

use std::fmt;
use std::sync::Arc;

use candle_core::Tensor;

use super::normalizer::Normalizer;
use super::plotter::Plotter;
use super::storage::Storage;
use super::{
    ChannelOrder, Classes, Decoder, Frames, Geometry, Holes, LabelFormat, Location, Normalization,
    PlotOptions, Representation, Scaling, Space, TaskSpec, TaskStatistics,
};
use crate::array::Dtype;
use crate::error::{Error, Result};
use crate::geometry::{Axes, Convention};
use crate::io::format::Formats;
use crate::limits::Limits;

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
/// let statistics = TaskStatistics::from_mean_std([6.0], [3.0]);
/// depth.set_normalization(Normalization::Standardization, statistics)?;
/// let picture = depth.plot_fn(&depth.standardize(&metres)?)?;
/// assert_eq!(picture.dims()[2], 3);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Task {
    representation: Arc<dyn Representation>,
    spec: TaskSpec,
    /// It follows `spec`, so that reading a sample fills in no defaults.
    storage: Storage,
    statistics: Option<TaskStatistics>,
    /// The pipeline's `normalize` steps, which replace its normalization. In the stored order of
    /// the channels.
    scaling_of_steps: Option<Scaling>,
    /// What the pipeline's `permute` step makes of it.
    channel_order: ChannelOrder,
    /// Whether its true values are handed out untouched, whatever is not finite included.
    is_raw: bool,
    /// Whether its distances are along each pixel's ray, as a task derived from it says.
    is_along_rays: bool,
    /// Whether it has lost a normalization, after which f32 would have been precise enough.
    was_normalized: bool,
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
            spec: TaskSpec::default(),
            storage: Storage::default(),
            statistics: None,
            scaling_of_steps: None,
            channel_order: ChannelOrder::Last,
            is_raw: false,
            is_along_rays: false,
            was_normalized: false,
        }
    }
}

impl Task {
    /// A task whose files are in the folder with its name.
    pub fn new(representation: impl Representation) -> Self {
        Self::from(Arc::new(representation) as Arc<dyn Representation>)
    }

    /// Whether it is in samples and batches.
    pub fn is_delivered(&self) -> bool {
        self.spec.deliver.unwrap_or(true)
    }

    /// The frames that it is delivered for, if any have been asked for.
    pub fn frames(&self) -> Option<&Frames> {
        self.spec.frames.as_ref()
    }

    /// The name of the camera that it belongs to, if that has one.
    pub fn view(&self) -> Option<&str> {
        self.spec.view.as_deref()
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

    /// Its normalization.
    pub fn normalization(&self) -> Normalization {
        self.normalizer().method()
    }

    /// The statistics that it is normalized by.
    pub fn statistics(&self) -> Option<&TaskStatistics> {
        self.statistics.as_ref()
    }

    /// Sets the normalization and its statistics, if they fit the task.
    pub fn set_normalization(
        &mut self,
        normalization: Normalization,
        statistics: TaskStatistics,
    ) -> Result<()> {
        let mut changed = self.clone().with_normalization(normalization);
        changed.statistics = Some(statistics);
        changed.validate().map_err(self.blame())?;
        changed.normalizer().scaling_by(normalization)?;
        *self = changed;
        Ok(())
    }

    /// (x − min) / (max − min), as f32.
    ///
    /// This and the methods below take a sample or a batch, either in the layout that the task is
    /// delivered in or with the channels last. They go between true units and what a reader
    /// delivers, so they also apply or undo a depth's [`Space`].
    pub fn normalize(&self, values: &Tensor) -> Result<Tensor> {
        self.normalizer().apply(Normalization::MinMax, values)
    }

    /// (x − mean) / std, as f32, with the task's rule for outliers.
    pub fn standardize(&self, values: &Tensor) -> Result<Tensor> {
        self.normalizer()
            .apply(Normalization::Standardization, values)
    }

    /// The inverse of [`normalize`](Self::normalize).
    pub fn unnormalize(&self, values: &Tensor) -> Result<Tensor> {
        self.normalizer().undo(Normalization::MinMax, values)
    }

    /// The inverse of [`standardize`](Self::standardize).
    pub fn unstandardize(&self, values: &Tensor) -> Result<Tensor> {
        self.normalizer()
            .undo(Normalization::Standardization, values)
    }

    /// Undoes whichever normalization a reader delivers the task with, `normalize` steps included.
    ///
    /// The result is in true units: a depth is linear, whatever its [`Space`].
    pub fn restore(&self, values: &Tensor) -> Result<Tensor> {
        self.normalizer().restore(values)
    }

    /// An `(H, W, 3)` u8 picture, on the CPU, of one sample's tensor as a reader delivers it or a
    /// model predicts it.
    ///
    /// Normalization is undone first, holes are black, and of class scores the highest is shown.
    /// Depth and disparity span their 2nd to 98th percentile, flow is on the Middlebury wheel, and
    /// a normal n has the colour (n + 1) / 2.
    ///
    /// Plain numbers are RGB if there are three channels, and otherwise the first is grey. They are
    /// on the scale 0–1 or 0–255 if they lie within it and reach its upper half. Any other range is
    /// stretched from black to white. Except on the scale 0–1, the lowest and highest 2% are
    /// clamped if the rest spans less than a tenth of the range. So two pictures can be compared
    /// only if [`PlotOptions::range`] gives them one range.
    pub fn plot_fn(&self, values: &Tensor) -> Result<Tensor> {
        self.plot_with(values, &PlotOptions::new())
    }

    /// [`plot_fn`](Self::plot_fn) with a mask or a given range.
    pub fn plot_with(&self, values: &Tensor, options: &PlotOptions) -> Result<Tensor> {
        self.plotter().plot(values, options).map_err(self.blame())
    }

    /// The range that [`plot_with`](Self::plot_with) would choose, so that a prediction can be
    /// drawn in that of its truth.
    pub fn plot_range(&self, values: &Tensor, options: &PlotOptions) -> Result<[f32; 2]> {
        self.plotter().range(values, options).map_err(self.blame())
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

    /// Takes the pictures that lie directly in the root, in place of its `files`.
    pub(crate) fn with_files_in_root(mut self) -> Self {
        self.spec.forget_location();
        self.storage.location = Location::Root;
        self
    }

    /// Whether it is only described, and its files are not looked for.
    pub(crate) fn with_absence(mut self, is_absent: bool) -> Self {
        self.storage.is_absent = is_absent;
        self
    }

    /// The same task, with the keys that `change` sets.
    pub(crate) fn with_keys(mut self, change: impl FnOnce(&mut TaskSpec)) -> Self {
        change(&mut self.spec);
        self.storage = self.storage.with_spec(&self.spec);
        self
    }

    /// The keys that it was given.
    pub(crate) fn spec(&self) -> &TaskSpec {
        &self.spec
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    pub(crate) fn decoder(&self) -> Decoder<'_> {
        Decoder {
            representation: self.representation(),
            storage: &self.storage,
        }
    }

    pub(crate) fn normalizer(&self) -> Normalizer<'_> {
        Normalizer {
            representation: self.representation(),
            spec: &self.spec,
            statistics: self.statistics.as_ref(),
            from_steps: self.scaling_of_steps.as_ref(),
            channel_order: self.channel_order(),
        }
    }

    pub(crate) fn plotter(&self) -> Plotter<'_> {
        Plotter {
            decoder: self.decoder(),
            normalizer: self.normalizer(),
            has_holes: self.needs_mask_for_holes() && self.is_masked(false),
        }
    }

    /// The same settings around the representation that `bind` has returned.
    pub(crate) fn with_representation(mut self, representation: Arc<dyn Representation>) -> Self {
        self.representation = representation;
        self
    }

    /// The same task as a pipeline's `permute` and `normalize` steps deliver it.
    pub(crate) fn with_final_steps(mut self, order: ChannelOrder, steps: Option<Scaling>) -> Self {
        self.channel_order = order;
        self.scaling_of_steps = steps;
        self
    }

    /// The geometry of its kind, with holes if `valid_from` makes any.
    pub(crate) fn geometry(&self) -> Geometry {
        let geometry = self.representation.geometry();
        match self.valid_from() {
            Some(_) => geometry.with_holes(),
            None => geometry,
        }
    }

    pub(crate) fn valid_from(&self) -> Option<&str> {
        self.spec.valid_from.as_deref()
    }

    /// Its key `axes`. For a pose, that has a default.
    pub(crate) fn stored_axes(&self) -> Option<Axes> {
        self.representation.stored_axes()
    }

    /// Its key `convention`, if its kind has one.
    pub(crate) fn convention(&self) -> Option<Convention> {
        let mut keys = self.representation.to_keys()?;
        serde_json::from_value(keys.get_mut("convention")?.take()).ok()
    }

    /// Its key `scale`: no number, one number, or one for each stored channel.
    pub(crate) fn scale(&self) -> &[f64] {
        &self.storage.units.scale
    }

    /// Whether a depth is delivered and measured as it is, as its logarithm or as its inverse.
    pub fn space(&self) -> Space {
        self.spec.space.unwrap_or_default()
    }

    pub(crate) fn normalized_as(&self) -> Option<&str> {
        self.spec.normalize_as.as_deref()
    }

    /// Its key `downscale`.
    pub(crate) fn downscale(&self) -> usize {
        self.spec.downscale.unwrap_or(1)
    }

    pub(crate) fn target_view(&self) -> Option<&str> {
        self.spec.to.as_deref()
    }

    pub(crate) fn is_along_rays(&self) -> bool {
        self.is_along_rays
    }

    /// The same task, knowing that its distances are along each pixel's ray.
    pub(crate) fn along_rays(mut self) -> Self {
        self.is_along_rays = true;
        self
    }

    pub(crate) fn is_image(&self) -> bool {
        self.geometry().is_image()
    }

    pub(crate) fn objects(&self) -> Option<&super::kinds::Objects> {
        self.representation.as_objects()
    }

    /// Whether it is only described, in a reader of a model's inputs.
    pub(crate) fn is_absent(&self) -> bool {
        self.storage.is_absent
    }

    pub(crate) fn is_derived(&self) -> bool {
        !self.representation.dependencies().is_empty()
    }

    /// Whether its values can only come from files, since it is neither derived nor a constant.
    pub(crate) fn needs_files(&self) -> bool {
        !self.is_derived() && !self.storage.is_in_description()
    }

    /// Whether it has one channel, or labels.
    pub(crate) fn has_one_number_per_pixel(&self) -> bool {
        self.channels() == 1 || self.is_classification()
    }

    /// Whether its numbers are names, of classes or of segments, and measure nothing.
    pub(crate) fn has_labels(&self) -> bool {
        self.is_classification() || self.representation.has_ids()
    }

    /// Whether it is delivered as class indices or ids.
    pub(crate) fn has_indices(&self) -> bool {
        match self.classes() {
            Some(classes) => classes.format() == LabelFormat::Indices,
            None => self.representation.has_ids(),
        }
    }

    /// The normalization that is left to a device, if these are colours that are delivered as u8.
    pub(crate) fn scaling_of_bytes(&self) -> Result<Option<Scaling>> {
        match self.dtype() {
            Dtype::U8 => self.normalizer().scaling(),
            _ => Ok(None),
        }
    }

    /// The dtype that it is delivered in.
    pub(crate) fn dtype(&self) -> Dtype {
        if self.has_indices() {
            Dtype::U32
        } else {
            self.spec.dtype.unwrap_or(Dtype::F32)
        }
    }

    pub(crate) fn channel_order(&self) -> ChannelOrder {
        self.channel_order
    }

    /// Whether a tensor of this shape has the task's channels first, as it is delivered.
    pub(crate) fn has_channels_first(&self, shape: &[usize]) -> bool {
        self.normalizer().has_channels_first(shape)
    }

    /// Whether it delivers a mask, given whether whole samples of it may be fills.
    pub(crate) fn is_masked(&self, may_be_filled: bool) -> bool {
        let geometry = self.geometry();
        let has_marks = self.storage.units.makes_holes() && !geometry.is_color();
        let by_default = may_be_filled || has_marks || geometry.has_holes() || geometry.is_pose();
        geometry.is_list() || !geometry.is_text() && self.spec.mask.unwrap_or(by_default)
    }

    /// Whether its kind or its keys give some pixels no data.
    pub(crate) fn can_have_holes(&self) -> bool {
        self.geometry().has_holes() || self.is_image() && self.storage.units.makes_holes()
    }

    /// Whether only a mask can tell its holes and its padding. Those of colours are black, and
    /// those of labels are ignored.
    pub(crate) fn needs_mask_for_holes(&self) -> bool {
        self.is_image() && !self.geometry().is_color() && !self.has_labels()
    }

    /// What its holes are delivered as, unless they stay as they are.
    pub(crate) fn holes(&self) -> Option<Holes> {
        (!self.is_raw).then(|| self.spec.holes.unwrap_or_default())
    }

    /// The same task, with a reader's choice for its holes if it has none of its own.
    pub(crate) fn with_default_holes(mut self, holes: Option<Holes>) -> Self {
        self.spec.holes = self.spec.holes.or(holes);
        self
    }

    /// The same task, delivered as its true values in f32 or f64.
    pub(crate) fn raw(mut self) -> Self {
        self.is_raw = true;
        let dtype = self.spec.dtype.filter(|&dtype| dtype == Dtype::F64);
        self.without_normalization()
            .with_space(Space::Linear)
            .with_dtype(dtype.unwrap_or(Dtype::F32))
    }

    /// The same task, for a look at its values that needs no statistics.
    pub(crate) fn without_normalization(mut self) -> Self {
        self.was_normalized =
            self.normalization() != Normalization::None || self.normalized_as().is_some();
        self.with_normalization(Normalization::None)
    }

    /// Whether it has large numbers from a table, such as times, that f32 must not round.
    pub(crate) fn must_stay_exact(&self) -> bool {
        self.storage.table().is_some() && !self.was_normalized
    }

    /// Whether its values are the class or the classes of a whole sample.
    pub(crate) fn is_label_of_sample(&self) -> bool {
        self.is_classification() && self.geometry().is_fixed()
    }

    /// The identity, if this is a camera or a pose whose holes are delivered as that.
    pub(crate) fn identity_for_holes(&self) -> Option<Vec<f32>> {
        let geometry = self.geometry();
        let side = match self.holes()? {
            Holes::Zero if geometry.is_camera() => 3,
            Holes::Zero if geometry.is_pose() => 4,
            _ => return None,
        };
        let entry = |index: usize| f32::from(index / side == index % side);
        Some((0..side * side).map(entry).collect())
    }

    /// The same task for a model's output, in which a depth that is not positive is an error of
    /// the model and no hole.
    pub(crate) fn for_predictions(mut self) -> Self {
        self.storage.holds_predictions = true;
        self
    }

    /// Puts the task's name on an error.
    pub(crate) fn blame(&self) -> impl Fn(Error) -> Error {
        |error| error.in_task(self.name())
    }
}

/// `Kind(name[channels])`.
impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.representation, f)
    }
}
