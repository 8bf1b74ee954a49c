//! The kind `labels_from_objects`.

use std::cmp::Reverse;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{FromKeys, input_names};
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::runtime::memory::zeroed;
use crate::task::values::{IGNORED, Values};
use crate::task::{Classes, Fingerprint, LabelFormat, Representation};

/// A label image from the masks of [`Objects`](crate::Objects), crowds included.
///
/// Class 0 is `background`, and theirs follow. Where objects overlap, the one with fewer pixels
/// wins, and then the later one. Panoptic segments have no background, and their void is ignored.
#[derive(Clone, Debug)]
#[must_use]
pub struct LabelsFromObjects {
    name: String,
    from: [String; 1],
    classes: Classes,
    has_background: bool,
}

impl LabelsFromObjects {
    /// A task of this name, from the task `objects`.
    pub fn new(name: impl Into<String>, objects: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            from: [objects.into()],
            classes: Classes::from(0),
            has_background: true,
        }
    }

    /// Delivers one-hot labels in place of indices.
    pub fn format(self, format: LabelFormat) -> Self {
        Self {
            classes: self.classes.with_format(format),
            ..self
        }
    }
}

impl FromKeys for LabelsFromObjects {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        let [from] = input_names(keys, ["the objects"])?;
        Ok(Self::new(name, from).format(LabelFormat::from_keys(keys)?))
    }
}

impl Representation for LabelsFromObjects {
    fn name(&self) -> &str {
        &self.name
    }

    fn channels(&self) -> usize {
        self.classes.len()
    }

    fn dependencies(&self) -> &[String] {
        &self.from
    }

    fn classes(&self) -> Option<&Classes> {
        Some(&self.classes)
    }

    fn decodes_rows_alone(&self) -> bool {
        true
    }

    fn bind(&self, inputs: &[&dyn Representation]) -> Result<Option<Arc<dyn Representation>>> {
        let (Some(objects), Some(classes)) = (inputs[0].as_objects(), inputs[0].classes()) else {
            let cause = format!("it needs objects, but depends on {}", inputs[0]);
            return Err(Error::config(cause).with_help("check \"from\""));
        };
        let has_background = !objects.categories().is_panoptic;
        let names = classes.names().iter().map(String::as_str);
        let names = has_background
            .then_some("background")
            .into_iter()
            .chain(names);
        let classes = Classes::from_iter(names).with_format(self.classes.format());
        Ok(Some(Arc::new(Self {
            classes,
            has_background,
            ..self.clone()
        })))
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let list = inputs[0].to_object_list()?;
        let mut masks = Vec::new();
        for (object, number) in list.objects.iter().zip(1..) {
            let Some(segmentation) = &object.segmentation else {
                let cause = format!("object {number} of {:?} has no segmentation", self.from[0]);
                return Err(Error::corrupt(cause).with_help("give it a polygon or runs"));
            };
            masks.push((segmentation.rows(list.size)?, object.class));
        }
        masks.sort_by_cached_key(|(rows, _)| Reverse(rows.area()));
        let mut labels = zeroed(list.size.pixels())?;
        if !self.has_background {
            labels.fill(IGNORED);
        }
        for (rows, class) in masks {
            rows.paint(
                &mut labels,
                list.size.width,
                class + u32::from(self.has_background),
            );
        }
        Values::new(labels, [list.size.height, list.size.width])
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("LabelsFromObjects")
            .with("classes", self.classes.fingerprint())
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        let keys = json!({"kind": "labels_from_objects", "from": self.from});
        Some(self.classes.format().added_to(keys))
    }
}
