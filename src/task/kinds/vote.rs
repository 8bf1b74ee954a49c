use std::cmp::Reverse;
use std::sync::Arc;

use super::{classes_of, format_from};
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::task::values::{IGNORED, Values};
use crate::task::{Classes, LabelFormat, Representation};

/// The majority of several label tasks at each pixel, and the lowest class on a tie. Ignored pixels do not vote.
#[derive(Clone, Debug)]
#[must_use]
pub struct Vote {
    name: String,
    from: Vec<String>,
    /// Those of the first voter, once bound.
    classes: Classes,
}

impl Vote {
    /// A vote among tasks with the same number of classes.
    pub fn new(name: impl Into<String>, from: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            name: name.into(),
            from: from.into_iter().map(Into::into).collect(),
            classes: 0.into(),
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
        Ok(Self::new(name, keys.required_list::<String>("from")?).format(format_from(keys)?))
    }
}

impl Representation for Vote {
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
        let first = *inputs.first().ok_or_else(|| {
            Error::config("nobody votes").with_help("name label tasks in \"from\"")
        })?;
        let classes = classes_of(first)?
            .clone()
            .with_format(self.classes.format());
        for &input in inputs {
            if classes_of(input)?.len() != classes.len() {
                return Err(Error::config(format!(
                    "the voters {first} and {input} have different classes"
                ))
                .with_help("remap them to the same"));
            }
        }
        Ok(Some(Arc::new(Self {
            classes,
            ..self.clone()
        })))
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let size = inputs[0].size()?;
        for (name, input) in self.from.iter().zip(inputs) {
            if input.size()? != size {
                return Err(Error::shape(format!(
                    "{:?} has the size {size:?}, but {name:?} has {:?}",
                    self.from[0],
                    input.size()?
                ))
                .with_help("voters must be stored at one size"));
            }
        }
        let voters = inputs
            .iter()
            .map(Values::to_labels)
            .collect::<Result<Vec<_>>>()?;
        let winner = |pixel: usize| {
            let votes = voters
                .iter()
                .map(|labels| labels[pixel])
                .filter(|&label| label != IGNORED);
            votes
                .clone()
                .max_by_key(|&class| {
                    (
                        votes.clone().filter(|&vote| vote == class).count(),
                        Reverse(class),
                    )
                })
                .unwrap_or(IGNORED)
        };
        Values::new((0..size[0] * size[1]).map(winner).collect(), size)
    }
}
