//! The kind `vote`.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{FromKeys, classes_of};
use crate::error::{Error, Result};
use crate::io::keys::Keys;
use crate::task::values::{IGNORED, Values};
use crate::task::{Classes, Fingerprint, LabelFormat, Representation};

/// The majority of several label tasks at each pixel, and the lowest class on a tie. Ignored pixels
/// do not vote.
#[derive(Clone, Debug)]
#[must_use]
pub struct Vote {
    name: String,
    from: Vec<String>,
    /// Those of the first voter, once bound.
    classes: Classes,
    /// How two voters number one class differently, if any do.
    conflict: Option<String>,
}

impl Vote {
    /// A vote among tasks with the same classes, in the same order.
    pub fn new(name: impl Into<String>, from: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            name: name.into(),
            from: from.into_iter().map(Into::into).collect(),
            classes: 0.into(),
            conflict: None,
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

/// A class that two voters name alike and number differently, in words.
fn conflict(voters: &[&dyn Representation]) -> Result<Option<String>> {
    let mut first_seen = HashMap::new();
    for &voter in voters {
        for (index, name) in classes_of(voter)?.names().iter().enumerate() {
            let own = (voter.name(), index);
            let (other, theirs) = *first_seen.entry(name.to_lowercase()).or_insert(own);
            let is_repeated = || {
                voter
                    .classes()
                    .is_some_and(|it| it.names()[theirs] == *name)
            };
            if theirs != index && !is_repeated() {
                return Ok(Some(format!(
                    "the class {name:?} is number {theirs} in {other:?}, but {index} in {:?}",
                    voter.name()
                )));
            }
        }
    }
    Ok(None)
}

impl FromKeys for Vote {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        Ok(Self::new(name, keys.required_list::<String>("from")?)
            .format(LabelFormat::from_keys(keys)?))
    }
}

impl Representation for Vote {
    super::common_hooks!();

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
        let Some(&first) = inputs.first() else {
            return Err(Error::config("nobody votes").with_help("name label tasks in \"from\""));
        };
        let classes = classes_of(first)?;
        for &input in inputs {
            if classes_of(input)?.len() != classes.len() {
                let cause = format!("the voters {first} and {input} have different classes");
                return Err(Error::config(cause).with_help("remap them to the same"));
            }
        }
        let classes = classes.clone().with_format(self.classes.format());
        Ok(Some(Arc::new(Self {
            classes,
            conflict: conflict(inputs)?,
            ..self.clone()
        })))
    }

    fn check_loading(&self) -> Result<()> {
        let Some(conflict) = &self.conflict else {
            return Ok(());
        };
        let help = "put their classes in one order with a `remap` task, and let that vote";
        Err(Error::config(conflict).in_task(&self.name).with_help(help))
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let size = inputs[0].size()?;
        let mut voters = Vec::new();
        for (name, input) in self.from.iter().zip(inputs) {
            let own_size = input.size()?;
            if own_size != size {
                let first = &self.from[0];
                let cause =
                    format!("{first:?} has the size {size:?}, but {name:?} has {own_size:?}");
                return Err(Error::shape(cause).with_help("voters must be stored at one size"));
            }
            voters.push(input.to_labels()?);
        }
        let pixels = 0..voters[0].len();
        let winners = pixels.map(|pixel| winner(voters.iter().map(|labels| labels[pixel])));
        Values::new(winners.collect(), size)
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Vote")
            .with("name", &self.name)
            .with("from", &self.from)
            .with("classes", self.classes.fingerprint())
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        let keys = json!({"kind": "vote", "from": self.from});
        Some(self.classes.format().added_to(keys))
    }
}

/// The class with the most votes, and the lowest of those that have as many.
fn winner(labels: impl Iterator<Item = u32> + Clone) -> u32 {
    let votes = labels.filter(|&label| label != IGNORED);
    let count = |class: u32| votes.clone().filter(|&vote| vote == class).count();
    let best = votes
        .clone()
        .max_by_key(|&class| (count(class), Reverse(class)));
    best.unwrap_or(IGNORED)
}
