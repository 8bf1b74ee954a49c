//! The trait that every kind of task implements, and the text that stands for a kind in hashes.

use std::any::Any;
use std::fmt::{self, Write};
use std::sync::Arc;

use super::{CellReader, Classes, Geometry};
use crate::array::Array;
use crate::error::{Error, Result};
use crate::geometry::{Axes, Warp};
use crate::io::format::Pixels;
use crate::task::draw;
use crate::task::values::Values;
use crate::task::values::labels::LabelRules;

/// What one task's data means. Folders, packs, object stores and the fused kernel all go through
/// these hooks.
///
/// Only `name` and `channels` are required. A kind of your own then gets statistics, normalization,
/// transforms, collation, packing and plots.
///
/// ```
/// use candle_multitask::{Geometry, MultiTaskReader, Representation, Result, Values};
///
/// struct InverseDepth([String; 1]);
///
/// impl Representation for InverseDepth {
///     fn name(&self) -> &str { "inverse_depth" }
///     fn channels(&self) -> usize { 1 }
///     fn dependencies(&self) -> &[String] { &self.0 }
///     fn geometry(&self) -> Geometry { Geometry::image().with_holes() }
///
///     fn derive(&self, inputs: &[Values]) -> Result<Values> {
///         let inverse = inputs[0].to_f32()?.iter().map(|depth| 1.0 / depth).collect();
///         Values::new(inverse, inputs[0].shape())
///     }
/// }
///
/// let mut reader = MultiTaskReader::open("data/scene")?;
/// reader.add_task(InverseDepth(["depth".into()]))?;
/// assert_eq!(reader.task("inverse_depth")?.to_string(), "InverseDepth(inverse_depth[1])");
/// # Ok::<(), candle_multitask::Error>(())
/// ```
pub trait Representation: Any + Send + Sync + 'static {
    /// The task's name: its key in a sample and, by default, its folder.
    fn name(&self) -> &str;

    /// Values per pixel. For labels, the number of classes.
    fn channels(&self) -> usize;

    /// The name of the kind, for printing. By default, that of the type.
    fn kind(&self) -> &str {
        let path = std::any::type_name::<Self>()
            .split('<')
            .next()
            .unwrap_or_default();
        path.rsplit("::").next().unwrap_or(path)
    }

    /// The tasks that [`derive`](Self::derive) computes this one from.
    fn dependencies(&self) -> &[String] {
        &[]
    }

    /// The classes, if the values are labels.
    fn classes(&self) -> Option<&Classes> {
        None
    }

    /// Whether the values are ids: labels of one channel that have no list of classes.
    #[doc(hidden)]
    fn has_ids(&self) -> bool {
        false
    }

    /// How the values behave when the pixels of the image move.
    fn geometry(&self) -> Geometry {
        Geometry::image()
    }

    /// The true values after the pixels have moved by `warp`, if the geometry is
    /// [`with_warp_hook`](Geometry::with_warp_hook). An image has been resampled already.
    ///
    /// `warp` holds all steps since the last call. It is called after the last step, and before any
    /// step that looks at the whole values. Restoring a prediction calls it with the inverse warp.
    fn follow_warp(&self, values: Values, warp: &Warp) -> Result<Values> {
        let _ = warp;
        Ok(values)
    }

    /// Where the stored x, y and z point, if that is known.
    ///
    /// The task turns an image's three channels into `rdf`, after `invalid`, `scale` and `offset`.
    /// Anything else has to be turned by [`decode`](Self::decode).
    fn stored_axes(&self) -> Option<Axes> {
        None
    }

    /// What the pixels of a PNG or JPEG stand for.
    fn pixels(&self) -> Pixels {
        match (self.classes(), self.channels()) {
            (Some(_), _) => Pixels::Indices,
            (None, 3..) => Pixels::Colors,
            (None, _) => Pixels::Stored,
        }
    }

    /// The values of a stored array. The task then checks their shape and applies `invalid`,
    /// `scale` and the like.
    fn decode(&self, stored: Array) -> Result<Values> {
        Ok(stored.into())
    }

    /// Whether the values have the height and width of the stored array or, if they are derived,
    /// of the first image among the dependencies. Colours must keep their dtype too.
    ///
    /// If so, transforms are planned from the files' headers, and nothing is decoded until then.
    fn keeps_size(&self) -> bool {
        false
    }

    /// Whether [`decode`](Self::decode) of some rows of an array gives the same rows of its values.
    /// If so, a crop reads only those rows, where the file or pack allows that.
    fn decodes_rows_alone(&self) -> bool {
        false
    }

    /// Whether that holds for any rectangle of an array too. If so, a crop may also leave out
    /// columns. It counts only together with [`decodes_rows_alone`](Self::decodes_rows_alone).
    fn decodes_pixels_alone(&self) -> bool {
        false
    }

    /// The inverse of [`decode`](Self::decode), for saving. The task refuses a result that does not
    /// decode to `values`.
    fn encode(&self, values: &Values) -> Result<Array> {
        LabelRules::default().encode(values)
    }

    /// Refuses settings that cannot work, before any data is read.
    fn validate(&self) -> Result<()> {
        Ok(())
    }

    /// Checks the kinds of the dependencies when a reader is built, and may return a version of
    /// `self` fitted to them.
    fn bind(&self, inputs: &[&dyn Representation]) -> Result<Option<Arc<dyn Representation>>> {
        let _ = inputs;
        Ok(None)
    }

    /// The values for a sample that has no file of this task, from those of the dependencies, in
    /// their order.
    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let _ = inputs;
        Err(
            Error::config("it has dependencies but no way to be derived")
                .with_help("implement Representation::derive"),
        )
    }

    /// The range of values that [`draw`](Self::draw) spreads its colours over, unless the caller
    /// gives one.
    fn draw_range(&self, values: &Values) -> Result<[f32; 2]> {
        draw::natural_range(values)
    }

    /// An `(H, W, 3)` u8 picture of the values.
    ///
    /// For an image of one channel or of flow, sheets and reports call it once more, with a small
    /// image of made-up values, to paint a scale. That is shown if each pixel's colour depends only
    /// on its value and on `range`.
    fn draw(&self, values: &Values, range: [f32; 2]) -> Result<Array> {
        match self.classes() {
            Some(classes) => draw::labels(values, classes.colors()),
            None if self.geometry().is_image() => draw::channels(values, range),
            None if self.geometry().is_list() => draw::lettering::list(values),
            None => draw::lettering::numbers(values),
        }
    }

    /// Text that changes whenever `decode` or `derive` would give other values.
    ///
    /// Without one, statistics are not cached, and what a pack has stored of the task is derived
    /// again.
    fn fingerprint(&self) -> Option<String> {
        None
    }

    /// The JSON object from which a [`Registry`](crate::Registry) builds this again: `kind`, and
    /// the keys that are the kind's own. A key that is `null` counts as left out.
    ///
    /// Without one, the task cannot be written into a manifest.
    fn to_keys(&self) -> Option<serde_json::Value> {
        None
    }

    // The hooks below are for the built-in kinds, and are no part of the API.

    /// How stored labels become classes, if that is all that `decode` does.
    #[doc(hidden)]
    #[allow(private_interfaces)]
    fn label_rules(&self) -> Option<&LabelRules> {
        None
    }

    /// How it reads cells that are no plain numbers.
    #[doc(hidden)]
    #[allow(private_interfaces)]
    fn cell_reader(&self) -> Option<&dyn CellReader> {
        None
    }

    /// Itself, if it is objects.
    #[doc(hidden)]
    fn as_objects(&self) -> Option<&super::kinds::Objects> {
        None
    }

    /// The values as a person would say them, if they are better read than drawn.
    #[doc(hidden)]
    fn in_words(&self, _values: &Values) -> Option<String> {
        None
    }

    /// Whether `encode` rounds to integers itself, and has its own way to mark holes.
    #[doc(hidden)]
    fn quantizes(&self) -> bool {
        false
    }

    /// The dependency that is a distance along each pixel's ray. Turning the camera changes no
    /// such distance.
    #[doc(hidden)]
    fn distance_along_rays(&self) -> Option<&str> {
        None
    }

    /// Whether `derive` goes by the lens of a camera among its inputs.
    #[doc(hidden)]
    fn knows_lenses(&self) -> bool {
        false
    }

    /// Refuses settings under which the dataset can be listed, but its values would be wrong.
    #[doc(hidden)]
    fn check_loading(&self) -> Result<()> {
        Ok(())
    }
}

/// `Kind(name[channels])`.
impl fmt::Display for dyn Representation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({}[{}])", self.kind(), self.name(), self.channels())
    }
}

impl fmt::Debug for dyn Representation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The text that stands for settings in stored hashes: `Name { field: value, … }`.
///
/// Packs hold hashes of it, so **it must never change for settings that were released**. That is
/// why each type spells out its fields, and does not use a derived `Debug`. Add a new setting to
/// the text only where it differs from its default.
pub(crate) struct Fingerprint {
    name: &'static str,
    fields: String,
}

impl Fingerprint {
    pub fn of(name: &'static str) -> Self {
        let fields = String::new();
        Self { name, fields }
    }

    /// Adds a field. `value` must be made of the standard library's types and of fingerprints.
    pub fn with(mut self, field: &str, value: impl fmt::Debug) -> Self {
        let comma = if self.fields.is_empty() { "" } else { ", " };
        write!(self.fields, "{comma}{field}: {value:?}").expect("a String takes any text");
        self
    }

    /// Only a name, as for the variant of an enum.
    pub fn word(word: &'static str) -> Self {
        Self::of(word)
    }

    /// The answer to [`Representation::fingerprint`].
    pub fn finish(self) -> Option<String> {
        Some(format!("{self:?}"))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.fields.is_empty() {
            f.write_str(self.name)
        } else {
            write!(f, "{} {{ {} }}", self.name, self.fields)
        }
    }
}
