//! The kind `remap`.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{FromKeys, classes_of, input_names};
use crate::error::{Error, ErrorKind, Result};
use crate::io::keys::Keys;
use crate::task::values::{IGNORED, Values};
use crate::task::{Classes, Fingerprint, LabelFormat, Representation};
use crate::wording;

/// Coarser labels from finer ones. Classes are numbered in the order given, and what none of them
/// lists is ignored, unless there is a class for the [`rest`](Self::rest).
///
/// ```
/// use candle_multitask::Remap;
///
/// let classes = [("other", vec!["road", "sky"]), ("vehicle", vec!["car"])];
/// let vehicle = Remap::new("vehicle", "semantic", classes);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Remap {
    name: String,
    from: [String; 1],
    classes: Classes,
    members: Vec<Vec<String>>,
    rest: Option<String>,
    /// The class of each of the input's classes, once bound.
    table: Vec<u32>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "give each class a list of the input's class names"
)]
enum NameOrIndex {
    Name(String),
    Index(usize),
}

impl NameOrIndex {
    fn into_text(self) -> String {
        match self {
            Self::Name(name) => name,
            Self::Index(index) => index.to_string(),
        }
    }
}

impl Remap {
    /// Each new class with the names, or else the indices as text, of the classes of `from` that it
    /// gathers.
    pub fn new<Members: IntoIterator<Item: Into<String>>>(
        name: impl Into<String>,
        from: impl Into<String>,
        classes: impl IntoIterator<Item = (impl Into<String>, Members)>,
    ) -> Self {
        let mut names: Vec<String> = Vec::new();
        let mut members = Vec::new();
        for (class, gathered) in classes {
            names.push(class.into());
            members.push(gathered.into_iter().map(Into::into).collect());
        }
        Self {
            name: name.into(),
            from: [from.into()],
            classes: names.into(),
            members,
            rest: None,
            table: Vec::new(),
        }
    }

    /// The new class that gathers all classes which none lists. Ignored pixels stay ignored.
    pub fn rest(self, class: impl Into<String>) -> Self {
        let rest = Some(class.into());
        Self { rest, ..self }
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
}

impl FromKeys for Remap {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        let [from] = input_names(keys, ["the labels"])?;
        let classes: IndexMap<String, Vec<NameOrIndex>> = keys.required("classes")?;
        let classes = classes
            .into_iter()
            .map(|(class, members)| (class, members.into_iter().map(NameOrIndex::into_text)));
        let mut task = Self::new(name, from, classes);
        task.rest = keys.optional("rest")?;
        if let Some(colors) = keys.optional::<Vec<[u8; 3]>>("colors")? {
            task = task.colors(colors);
        }
        Ok(task.format(LabelFormat::from_keys(keys)?))
    }
}

impl Representation for Remap {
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
        let names = classes_of(inputs[0])?.names();
        let mut table = vec![IGNORED; names.len()];
        for (class, members) in (0..).zip(&self.members) {
            for member in members {
                let entry = &mut table[find_class(names, member)?];
                if *entry != IGNORED && *entry != class {
                    let cause = format!("the class {member:?} is listed under two classes");
                    return Err(Error::config(cause).with_help("keep one of them"));
                }
                *entry = class;
            }
        }
        if let Some(rest) = &self.rest {
            let rest = find_class(self.classes.names(), rest);
            let rest = rest.map_err(|error| error.within("\"rest\""))? as u32;
            for entry in table.iter_mut().filter(|entry| **entry == IGNORED) {
                *entry = rest;
            }
        }
        Ok(Some(Arc::new(Self {
            table,
            ..self.clone()
        })))
    }

    fn derive(&self, inputs: &[Values]) -> Result<Values> {
        let mut labels = inputs[0].to_labels()?;
        for label in &mut labels {
            *label = self.table.get(*label as usize).copied().unwrap_or(IGNORED);
        }
        Values::new(labels, inputs[0].size()?)
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Remap")
            .with("name", &self.name)
            .with("from", &self.from)
            .with("classes", self.classes.fingerprint())
            .with("members", &self.members)
            .with("table", &self.table)
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        let names = self.classes.names();
        let classes: IndexMap<_, _> = names.iter().zip(&self.members).collect();
        // An object cannot have two classes of one name.
        if classes.len() < names.len() {
            return None;
        }
        let colors = self.classes.given_colors();
        let keys = json!({
            "kind": "remap",
            "from": self.from,
            "classes": classes,
            "rest": self.rest,
            "colors": (!colors.is_empty()).then_some(colors),
        });
        Some(self.classes.format().added_to(keys))
    }
}

/// The index of the class that `member` names, by its name or else by its index.
fn find_class(names: &[String], member: &str) -> Result<usize> {
    let by_name = names.iter().position(|name| name == member);
    let by_index = member.parse().ok().filter(|&index| index < names.len());
    by_name.or(by_index).ok_or_else(|| {
        let known = names.iter().map(String::as_str);
        wording::unknown(ErrorKind::Config, "class", member, known)
    })
}
