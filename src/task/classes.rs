//! The classes of a labelled task, and the forms that its labels take.

use serde::{Deserialize, Serialize};

use super::{Fingerprint, MAX_CHANNELS};
use crate::error::{Error, Result};
use crate::io::keys::Keys;

/// Steps of this size round a circle never come back near a recent one.
const GOLDEN_RATIO_STEP: f64 = 0.618_033_988_75;

/// How a reader delivers labels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LabelFormat {
    /// `(H, W)` u32, with [`IGNORED`](crate::IGNORED).
    #[default]
    Indices,
    /// `(H, W, classes)` floats, all zero where ignored.
    OneHot,
    /// The stored scores, or one-hot where indices are stored. All zero where ignored.
    Soft,
}

impl LabelFormat {
    /// What the keys `one_hot` and `soft` ask for.
    pub(super) fn from_keys(keys: &mut Keys) -> Result<Self> {
        let one_hot = keys.optional("one_hot")?.unwrap_or(false);
        let soft = keys.optional("soft")?.unwrap_or(false);
        match (one_hot, soft) {
            (false, false) => Ok(Self::Indices),
            (true, false) => Ok(Self::OneHot),
            (false, true) => Ok(Self::Soft),
            (true, true) => Err(
                Error::config("labels cannot be both \"one_hot\" and \"soft\"")
                    .with_help("keep one of the two"),
            ),
        }
    }

    /// A kind's keys, with the one that asks for this.
    pub(super) fn added_to(self, mut keys: serde_json::Value) -> serde_json::Value {
        match self {
            Self::Indices => {}
            Self::OneHot => keys["one_hot"] = true.into(),
            Self::Soft => keys["soft"] = true.into(),
        }
        keys
    }
}

/// What tells the class of a pixel in a picture with a palette.
///
/// Until this is set, a reader refuses a file whose indices and colours give different classes, or
/// whose palette differs from that of another file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PaletteLabels {
    /// Its index, whatever colour that has.
    Indices,
    /// Its colour, which must be one of the task's or be ignored.
    Colors,
}

/// Class names with their colours, from a count or from a list of names.
///
/// ```
/// use candle_multitask::Classes;
///
/// assert_eq!(Classes::from(2).names(), ["0", "1"]);
/// assert_eq!(Classes::from(["road", "car"]).len(), 2);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Classes {
    names: Vec<String>,
    colors: Vec<[u8; 3]>,
    /// Whether labels may be stored in those colours.
    are_colors_given: bool,
    format: LabelFormat,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "give a count or a list of names")]
enum CountOrNames {
    Count(usize),
    Names(Vec<String>),
}

impl Classes {
    /// What the key `classes` gives.
    pub(super) fn from_keys(keys: &mut Keys) -> Result<Self> {
        keys.required::<CountOrNames>("classes").map(Self::from_key)
    }

    pub(super) fn from_optional_key(keys: &mut Keys) -> Result<Option<Self>> {
        Ok(keys.optional("classes")?.map(Self::from_key))
    }

    fn from_key(key: CountOrNames) -> Self {
        match key {
            CountOrNames::Count(count) => count.into(),
            CountOrNames::Names(names) => names.into(),
        }
    }

    /// The value of that key.
    pub(crate) fn to_json(&self) -> serde_json::Value {
        match self.has_names() {
            true => self.names.clone().into(),
            false => self.len().into(),
        }
    }

    /// Classes that are given by their count are named by their indices.
    pub(crate) fn has_names(&self) -> bool {
        (self.names.iter().enumerate()).any(|(class, name)| *name != class.to_string())
    }

    /// The same classes in these colours, one for each. Colour-coded labels are read by them.
    pub fn with_colors(self, colors: impl Into<Vec<[u8; 3]>>) -> Self {
        Self {
            colors: colors.into(),
            are_colors_given: true,
            ..self
        }
    }

    /// The same classes, delivered in another way.
    pub fn with_format(self, format: LabelFormat) -> Self {
        Self { format, ..self }
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Whether there are none, which no task allows.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The name of each class.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The colour that each class is drawn in.
    pub fn colors(&self) -> &[[u8; 3]] {
        &self.colors
    }

    /// How labels are delivered.
    pub fn format(&self) -> LabelFormat {
        self.format
    }

    /// The colours, unless they were made up.
    pub(super) fn given_colors(&self) -> &[[u8; 3]] {
        if self.are_colors_given {
            &self.colors
        } else {
            &[]
        }
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        let format = match self.format {
            LabelFormat::Indices => "Indices",
            LabelFormat::OneHot => "OneHot",
            LabelFormat::Soft => "Soft",
        };
        Fingerprint::of("Classes")
            .with("names", &self.names)
            .with("colors", &self.colors)
            .with("format", Fingerprint::word(format))
    }
}

impl<S: Into<String>> FromIterator<S> for Classes {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        // One too many is enough for the task to refuse them.
        let names: Vec<String> = names
            .into_iter()
            .take(MAX_CHANNELS + 1)
            .map(Into::into)
            .collect();
        Self {
            colors: (0..names.len()).map(class_color).collect(),
            are_colors_given: false,
            names,
            format: LabelFormat::Indices,
        }
    }
}

impl From<usize> for Classes {
    fn from(count: usize) -> Self {
        (0..count).map(|class| class.to_string()).collect()
    }
}

impl<S: Into<String>, const N: usize> From<[S; N]> for Classes {
    fn from(names: [S; N]) -> Self {
        names.into_iter().collect()
    }
}

impl<S: Into<String>> From<Vec<S>> for Classes {
    fn from(names: Vec<S>) -> Self {
        names.into_iter().collect()
    }
}

/// A colour for a class that was given none.
///
/// The first ten are a well-known palette. Later ones differ from their neighbours in both hue
/// and shade.
pub(super) fn class_color(class: usize) -> [u8; 3] {
    if let Some(color) = colorous::TABLEAU10.get(class) {
        return color.as_array();
    }
    let hue = colorous::SINEBOW.eval_continuous((class as f64 * GOLDEN_RATIO_STEP).fract());
    let vivid = |channel: f32| channel * 0.9;
    let pale = |channel: f32| channel * 0.55 + 100.0;
    let dark = |channel: f32| channel * 0.55 + 20.0;
    let shade = [vivid, pale, dark][class % 3];
    hue.as_array().map(|channel| shade(channel.into()) as u8)
}
