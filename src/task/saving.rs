//! A task as the keys of a manifest.

use serde_json::{Value, json};

use super::StoredForm;
use crate::array::{Array, Dtype};
use crate::geometry::Axes;
use crate::task::kinds::{Disparity, Flow};
use crate::task::values::labels::LabelRules;
use crate::task::{Follows, Layout, PaletteLabels, Representation, Task};

const BLACK: [u8; 3] = [0; 3];

impl Task {
    /// The keys of the built-in kind that holds this image's true values, or its class indices.
    /// They go by its geometry, so that derived tasks and users' kinds have them too.
    pub(crate) fn plain_keys(&self) -> Value {
        if let Some(classes) = self.classes() {
            return json!({
                "kind": "classification",
                "classes": classes.names(),
                "colors": classes.colors(),
            });
        }
        if self.representation().has_ids() {
            return json!({"kind": "ids"});
        }
        let geometry = self.representation().geometry();
        match self.channels() {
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

    /// The form of `example`, which is one of this task's stored arrays.
    pub(crate) fn form_of(&self, example: &Array) -> StoredForm {
        let mut form = StoredForm::of_dtype(example.dtype());
        form.channels = example.shape().get(2).copied();
        let decoder = self.decoder();
        let Some(rules) = decoder.label_rules() else {
            return form;
        };
        if self.storage().channel_key().is_some() {
            return form;
        }
        let could_be_colors = form.dtype == Dtype::U8 && matches!(form.channels, Some(3 | 4));
        let goes_by_color = rules.palette == Some(PaletteLabels::Colors);
        form.has_colors = goes_by_color || could_be_colors && !rules.colors.is_empty();
        if !form.has_colors && form.channels.is_some_and(|channels| channels > 1) {
            // Scores are written as indices, which the same keys read.
            return StoredForm::of_dtype(self.dtype_of_indices());
        }
        form
    }

    /// The smallest dtype that holds every class and a mark for ignored pixels.
    pub(crate) fn dtype_of_indices(&self) -> Dtype {
        match self.channels() {
            classes if classes <= u8::MAX.into() => Dtype::U8,
            classes if classes <= u16::MAX.into() => Dtype::U16,
            _ => Dtype::U32,
        }
    }

    /// As [`plain_keys`](Self::plain_keys), with all that says how its own files are encoded.
    pub(crate) fn encoding_keys(&self, form: StoredForm) -> Value {
        let mut keys = self.plain_keys();
        let storage = self.storage();
        if let Some(selection) = &storage.selection {
            keys["select"] = json!(selection.0);
        }
        if let Some(combination) = &storage.combination {
            keys["combine"] = json!(combination.0);
        }
        if let Some(threshold) = storage.threshold {
            keys["threshold"] = json!(threshold.0);
        }
        if let Some(encoding) = Flow::encoding_of(self.representation()) {
            keys["encoding"] = encoding;
        }
        if let Some(axes) = self.stored_axes()
            && keys.get("axes").is_some()
        {
            keys["axes"] = json!(axes.to_string());
        }
        if let Some(rules) = self.decoder().label_rules() {
            add_label_keys(rules, self.channels(), form, &mut keys);
        }
        self.add_unit_keys(&mut keys);
        keys
    }

    /// Adds where the array is in an npy or npz file.
    pub(crate) fn add_array_keys(&self, keys: &mut Value) {
        let storage = self.storage();
        if storage.layout != Layout::default() {
            keys["layout"] = json!(storage.layout);
        }
        if let Some(key) = &storage.key {
            keys["key"] = json!(key);
        }
    }

    fn add_unit_keys(&self, keys: &mut Value) {
        let units = &self.storage().units;
        // JSON has no infinity, and a number that is not finite is a hole without any mark.
        let mut marks = units.invalid.clone();
        marks.retain(|mark| mark.is_finite());
        let lists = [
            ("invalid", &marks),
            ("scale", &units.scale),
            ("offset", &units.offset),
        ];
        for (key, numbers) in lists {
            if !numbers.is_empty() {
                keys[key] = json!(numbers);
            }
        }
        for (key, range) in [("valid_range", units.valid_range), ("clip", units.clip)] {
            if let Some(range) = range {
                keys[key] = json!(range.map(|end| end.clamp(f64::MIN, f64::MAX)));
            }
        }
    }
}

fn add_label_keys(rules: &LabelRules, classes: usize, form: StoredForm, keys: &mut Value) {
    if let Some(map) = &rules.map {
        keys["map"] = json!(map);
    }
    if rules.offset != 0 {
        keys["offset"] = json!(rules.offset);
    }
    let mut ignored: Vec<Value> = rules.ignore.iter().map(|label| json!(label)).collect();
    ignored.extend(rules.ignore_colors.iter().map(|color| json!(color)));
    ignored.extend(spare_mark(rules, classes, form));
    if !ignored.is_empty() {
        keys["ignore"] = ignored.into();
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
