//! The kind `ids`.

use serde_json::{Value, json};

use super::FromKeys;
use crate::array::Array;
use crate::error::Result;
use crate::io::format::Pixels;
use crate::io::keys::Keys;
use crate::task::classes::class_color;
use crate::task::values::labels::LabelRules;
use crate::task::values::{IGNORED, Values};
use crate::task::{Fingerprint, Geometry, Representation, draw};

/// A whole number for each pixel that names its segment or instance: `(H, W)`, as labels are.
///
/// Ids are never blended or normalized, and need no list of classes.
///
/// ```
/// use candle_multitask::{Ids, Task};
///
/// let panoptic = Task::new(Ids::new("segments").ignore([0])).with_combine([1.0, 256.0, 65536.0]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Ids {
    name: String,
    rules: LabelRules,
}

impl Ids {
    /// A task of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            rules: LabelRules::default(),
        }
    }

    /// Stored numbers that are delivered as [`IGNORED`].
    pub fn ignore(mut self, ids: impl IntoIterator<Item = i64>) -> Self {
        self.rules.ignore.extend(ids);
        self
    }
}

impl FromKeys for Ids {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        Ok(Self::new(name).ignore(keys.list("ignore")?.unwrap_or_default()))
    }
}

impl Representation for Ids {
    super::common_hooks!();

    fn channels(&self) -> usize {
        1
    }

    fn has_ids(&self) -> bool {
        true
    }

    fn geometry(&self) -> Geometry {
        Geometry::image().nearest()
    }

    fn pixels(&self) -> Pixels {
        Pixels::Indices
    }

    fn decode(&self, stored: Array) -> Result<Values> {
        self.rules.decode_ids(stored)
    }

    fn decodes_rows_alone(&self) -> bool {
        true
    }

    fn encode(&self, values: &Values) -> Result<Array> {
        self.rules.encode(values)
    }

    fn draw(&self, values: &Values, _: [f32; 2]) -> Result<Array> {
        let [height, width] = values.size()?;
        let color = |id: u32| match id {
            IGNORED => draw::NO_DATA,
            _ => class_color(id as usize),
        };
        let ids = values.to_labels()?.into_iter();
        Array::new(ids.flat_map(color).collect(), [height, width, 3])
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Ids")
            .with("name", &self.name)
            .with("ignore", &self.rules.ignore)
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        let ignored = &self.rules.ignore;
        Some(json!({"kind": "ids", "ignore": (!ignored.is_empty()).then_some(ignored)}))
    }
}
