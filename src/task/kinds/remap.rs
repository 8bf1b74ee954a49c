use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;

use super::{classes_of, format_from};
use crate::error::{Error, ErrorKind, Result};
use crate::io::keys::Keys;
use crate::task::values::{IGNORED, Values};
use crate::task::{Classes, LabelFormat, Representation};
use crate::wording;

/// Coarser labels from finer ones. Classes are numbered in the order given, and what none of them lists is ignored.
///
/// ```
/// use candle_multitask::Remap;
///
/// let vehicle = Remap::new("vehicle", "semantic", [("other", vec!["road", "sky"]), ("vehicle", vec!["car"])]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Remap {
    name: String,
    from: [String; 1],
    classes: Classes,
    members: Vec<Vec<String>>,
    /// The class of each of the input's classes, once bound.
    table: Vec<u32>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "give each class a list of the input's class names"
)]
enum Member {
    Name(String),
    Index(usize),
}

impl Remap {
    /// Each new class with the names, or else the indices as text, of the classes of `from` that it gathers.
    pub fn new<Members: IntoIterator<Item: Into<String>>>(
        name: impl Into<String>,
        from: impl Into<String>,
        classes: impl IntoIterator<Item = (impl Into<String>, Members)>,
    ) -> Self {
        let (names, members): (Vec<String>, _) = classes
            .into_iter()
            .map(|(class, members)| (class.into(), members.into_iter().map(Into::into).collect()))
            .unzip();
        Self {
            name: name.into(),
            from: [from.into()],
            classes: names.into(),
            members,
            table: Vec::new(),
        }
    }

    /// A colour per class, to draw labels in.
    pub fn colors(self, colors: impl Into<Vec<[u8; 3]>>) -> Self {
        Self {
            classes: self.classes.with_colors(colors),
            ..self
        }
    }

    /// Delivers one-hot labels in place of indices.
    pub fn format(self, format: LabelFormat) -> Self {
        Self {
            classes: self.classes.with_format(format),
            ..self
        }
    }

    pub(super) fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        let [from] = super::inputs(keys, ["the labels"])?;
        let text = |member| match member {
            Member::Name(name) => name,
            Member::Index(index) => index.to_string(),
        };
        let classes = keys.required::<IndexMap<String, Vec<Member>>>("classes")?;
        let task = Self::new(
            name,
            from,
            classes
                .into_iter()
                .map(|(class, members)| (class, members.into_iter().map(text))),
        );
        let colors = keys
            .optional("colors")?
            .unwrap_or_else(|| task.classes.colors().to_vec());
        Ok(task.colors(colors).format(format_from(keys)?))
    }
}

impl Representation for Remap {
    super::built_in!();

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
        let names = classes_of(inputs[0])?.names();
        let mut table = vec![IGNORED; names.len()];
        for (class, member) in self
            .members
            .iter()
            .enumerate()
            .flat_map(|(class, members)| members.iter().map(move |member| (class, member)))
        {
            let index = names
                .iter()
                .position(|name| name == member)
                .or_else(|| member.parse().ok().filter(|&index| index < names.len()));
            let unknown = || {
                wording::unknown(
                    ErrorKind::Config,
                    "class",
                    member,
                    names.iter().map(String::as_str),
                )
            };
            if ![IGNORED, class as u32].contains(&std::mem::replace(
                &mut table[index.ok_or_else(unknown)?],
                class as u32,
            )) {
                return Err(Error::config(format!(
                    "the class {member:?} is listed under two classes"
                ))
                .with_help("keep one of them"));
            }
        }
        Ok(Some(Arc::new(Self {
            table,
            ..self.clone()
        })))
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let mut labels = inputs[0].to_labels()?;
        labels
            .iter_mut()
            .for_each(|label| *label = self.table.get(*label as usize).copied().unwrap_or(IGNORED));
        Values::new(labels, inputs[0].size()?)
    }
}
