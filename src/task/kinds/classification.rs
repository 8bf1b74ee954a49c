//! The kind `classification`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::FromKeys;
use crate::array::Array;
use crate::error::{Error, Result};
use crate::io::format::Pixels;
use crate::io::keys::Keys;
use crate::task::values::Values;
use crate::task::values::labels::LabelRules;
use crate::task::{Classes, Fingerprint, LabelFormat, PaletteLabels, Representation};

/// A class for each pixel, stored as indices, scores, a palette image or colours.
///
/// ```
/// use candle_multitask::Classification;
///
/// let voc = Classification::new("semantic", 21).ignore([255]);
/// let coarse = Classification::new("coarse", ["road", "car"]).map([(7, 0), (26, 1)]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Classification {
    name: String,
    classes: Classes,
    rules: LabelRules,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "give a whole number, or a list of whole numbers and [r, g, b] colours"
)]
enum LabelOrColor {
    Label(i64),
    Color([u8; 3]),
}

impl Classification {
    /// A task with a count of classes or a list of their names.
    pub fn new(name: impl Into<String>, classes: impl Into<Classes>) -> Self {
        let classes = classes.into();
        Self {
            name: name.into(),
            rules: LabelRules::of(&classes),
            classes,
        }
    }

    /// Stored labels that are outside the loss.
    pub fn ignore(mut self, labels: impl IntoIterator<Item = i64>) -> Self {
        self.rules.ignore.extend(labels);
        self
    }

    /// Stored colours that are outside the loss.
    pub fn ignore_colors(mut self, colors: impl IntoIterator<Item = [u8; 3]>) -> Self {
        self.rules.ignore_colors.extend(colors);
        self
    }

    /// Added to each stored label that is not ignored.
    pub fn offset(mut self, offset: i64) -> Self {
        self.rules.offset = offset;
        self
    }

    /// The class of each stored label. All others are ignored.
    pub fn map(mut self, classes: impl IntoIterator<Item = (i64, u32)>) -> Self {
        self.rules.map = Some(classes.into_iter().collect());
        self
    }

    /// A colour per class, to draw labels in and to read colour-coded ones by.
    pub fn colors(mut self, colors: impl Into<Vec<[u8; 3]>>) -> Self {
        self.rules.colors = colors.into();
        Self {
            classes: self.classes.with_colors(&*self.rules.colors),
            ..self
        }
    }

    /// Whether the labels of a picture with a palette are its indices or its colours.
    pub fn palette(mut self, labels: PaletteLabels) -> Self {
        self.rules.palette = Some(labels);
        self
    }

    /// Delivers one-hot or soft labels in place of indices.
    pub fn format(self, format: LabelFormat) -> Self {
        Self {
            classes: self.classes.with_format(format),
            ..self
        }
    }

    pub(crate) fn with_rules(self, rules: LabelRules) -> Self {
        Self { rules, ..self }
    }

    fn validate_palette(&self) -> Result<()> {
        if self.rules.palette != Some(PaletteLabels::Colors) {
            return Ok(());
        }
        if self.rules.colors.is_empty() {
            return Err(Error::config("\"palette\": \"colors\" needs \"colors\"")
                .with_help("give one [r, g, b] per class"));
        }
        if self.rules.renumbers() {
            let cause = "\"map\" and \"offset\" need indices, but \"palette\" is \"colors\"";
            let help = "remove them, and regroup the classes with a `remap` task";
            return Err(Error::config(cause).with_help(help));
        }
        Ok(())
    }
}

impl FromKeys for Classification {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        let mut task = Self::new(name, Classes::from_keys(keys)?)
            .offset(keys.optional("offset")?.unwrap_or(0))
            .format(LabelFormat::from_keys(keys)?);
        for ignored in keys.list("ignore")?.unwrap_or_default() {
            task = match ignored {
                LabelOrColor::Label(label) => task.ignore([label]),
                LabelOrColor::Color(color) => task.ignore_colors([color]),
            };
        }
        if let Some(map) = keys.optional::<BTreeMap<i64, u32>>("map")? {
            task = task.map(map);
        }
        if let Some(colors) = keys.optional::<Vec<[u8; 3]>>("colors")? {
            task = task.colors(colors);
        }
        if let Some(labels) = keys.optional("palette")? {
            task = task.palette(labels);
        }
        Ok(task)
    }
}

impl Representation for Classification {
    super::common_hooks!();

    fn channels(&self) -> usize {
        self.classes.len()
    }

    fn classes(&self) -> Option<&Classes> {
        Some(&self.classes)
    }

    fn pixels(&self) -> Pixels {
        if self.rules.colors.is_empty() {
            Pixels::Indices
        } else {
            Pixels::IndicesOrColors
        }
    }

    fn decode(&self, stored: Array) -> Result<Values> {
        self.rules
            .decode(stored, self.classes.len(), self.classes.format())
    }

    #[allow(private_interfaces)]
    fn label_rules(&self) -> Option<&LabelRules> {
        Some(&self.rules)
    }

    fn decodes_rows_alone(&self) -> bool {
        !self.rules.is_ambiguous(self.classes.len())
    }

    fn encode(&self, values: &Values) -> Result<Array> {
        self.rules.encode(values)
    }

    fn validate(&self) -> Result<()> {
        self.validate_palette()?;
        let Some(map) = &self.rules.map else {
            return Ok(());
        };
        let count = self.classes.len();
        for (label, &class) in map {
            if class as usize >= count {
                let cause =
                    format!("\"map\" sends {label} to {class}, but there are only {count} classes");
                let help = "leave out the labels to ignore, and count classes from 0";
                return Err(Error::config(cause).with_help(help));
            }
        }
        if self.rules.offset != 0 {
            return Err(Error::config("\"offset\" has no effect beside \"map\"")
                .with_help("write the stored labels in \"map\""));
        }
        Ok(())
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Classification")
            .with("name", &self.name)
            .with("classes", self.classes.fingerprint())
            .with("rules", self.rules.fingerprint())
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        let LabelRules {
            ignore,
            ignore_colors,
            offset,
            map,
            colors,
            palette,
        } = &self.rules;
        let mut ignored: Vec<Value> = ignore.iter().map(|label| json!(label)).collect();
        ignored.extend(ignore_colors.iter().map(|color| json!(color)));
        let keys = json!({
            "kind": "classification",
            "classes": self.classes.to_json(),
            "colors": (!colors.is_empty()).then_some(colors),
            "palette": palette,
            "map": map,
            "offset": (*offset != 0).then_some(offset),
            "ignore": (!ignored.is_empty()).then_some(ignored),
        });
        Some(self.classes.format().added_to(keys))
    }
}
