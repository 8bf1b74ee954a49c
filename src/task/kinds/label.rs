//! The kind `label`.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::FromKeys;
use crate::array::{Array, Dtype, Overflow};
use crate::error::{Error, ErrorKind, Result};
use crate::io::keys::Keys;
use crate::io::table::{Cell, is_unknown};
use crate::task::values::Values;
use crate::task::values::labels::{LabelRules, NO_LABEL};
use crate::task::{CellReader, Classes, Fingerprint, Geometry, LabelFormat, Representation, draw};
use crate::wording;

/// A class for each sample, delivered as its index. With [`multiple`](Self::multiple), a sample has
/// any number of classes.
///
/// It is stored as a name or an index, in a table's cell or in a small file. An index of −1 is
/// ignored.
///
/// ```
/// use candle_multitask::{Label, Task};
///
/// let species = Task::new(Label::new("species", ["cat", "dog"]))
///     .with_table("labels.csv")
///     .with_id_column("file")
///     .with_column("species");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Label {
    name: String,
    classes: Classes,
    ignore: Vec<i64>,
    ignore_names: Vec<String>,
    separator: Option<String>,
    /// By each name, and by its lower case. It is `None` where several classes have that.
    class_of_name: HashMap<String, Option<usize>>,
    /// Whether a class is named by a number that is not its index.
    has_numerals: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(untagged, expecting = "give whole numbers or names")]
enum NumberOrName {
    Number(i64),
    Name(String),
}

impl Label {
    /// A task with a count of classes or a list of their names.
    pub fn new(name: impl Into<String>, classes: impl Into<Classes>) -> Self {
        let classes = classes.into().with_format(LabelFormat::Indices);
        let by = |key: fn(&str) -> String| {
            let mut classes_by_key = HashMap::new();
            for (class, name) in classes.names().iter().enumerate() {
                let entry = classes_by_key.entry(key(name));
                entry.and_modify(|it| *it = None).or_insert(Some(class));
            }
            classes_by_key
        };
        let mut class_of_name = by(|name| name.trim().to_lowercase());
        class_of_name.extend(by(|name| name.trim().to_owned()));
        let is_numeral = |(class, name): (usize, &String)| {
            whole_number(name).is_some_and(|number| number != class as i64)
        };
        Self {
            name: name.into(),
            ignore: Vec::new(),
            ignore_names: Vec::new(),
            separator: None,
            has_numerals: classes.names().iter().enumerate().any(is_numeral),
            class_of_name,
            classes,
        }
    }

    /// Stored numbers that are outside the loss.
    pub fn ignore(mut self, labels: impl IntoIterator<Item = i64>) -> Self {
        self.ignore.extend(labels);
        self
    }

    /// Stored names that are outside the loss, such as `unknown`.
    pub fn ignore_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.ignore_names.extend(names.into_iter().map(Into::into));
        self
    }

    /// Delivers a 0 or a 1 for each class. They are stored as a list of classes, as text that names
    /// them, or as such numbers in an array or in a column for each class.
    pub fn multiple(self) -> Self {
        Self {
            classes: self.classes.with_format(LabelFormat::Soft),
            ..self
        }
    }

    /// What parts [multiple](Self::multiple) classes in text. Default: spaces.
    pub fn separator(self, separator: impl Into<String>) -> Self {
        Self {
            separator: Some(separator.into()),
            ..self
        }
    }

    fn is_multiple(&self) -> bool {
        self.classes.format() == LabelFormat::Soft
    }

    /// The labels in a cell.
    fn items(&self, cell: Cell) -> Vec<Cell> {
        let text = match cell {
            Cell::Text(text) if self.is_multiple() => text,
            Cell::List(items) => return items,
            one => return vec![one],
        };
        let words: Vec<&str> = match &self.separator {
            Some(separator) => text.lines().flat_map(|it| it.split(separator)).collect(),
            None => text.split_whitespace().collect(),
        };
        let words = words.into_iter().filter(|word| !word.trim().is_empty());
        words.map(|word| Cell::Text(word.to_owned())).collect()
    }

    /// `Some(None)` if several classes have the name.
    fn class_named(&self, word: &str) -> Option<Option<usize>> {
        let find = |name: &str| self.class_of_name.get(name).copied();
        // pandas writes a column of whole numbers with a gap as 1.0, 2.0 and so on.
        let as_numeral = || {
            find(
                &whole_number(word)
                    .filter(|_| word.contains('.'))?
                    .to_string(),
            )
        };
        find(word.trim())
            .or_else(|| find(&word.trim().to_lowercase()))
            .or_else(as_numeral)
    }

    fn is_ignored(&self, word: &str) -> bool {
        let is_it = |name: &String| name.trim().to_lowercase() == word.trim().to_lowercase();
        let is_marked = |number: i64| {
            self.ignore.contains(&number) || number == NO_LABEL && self.class_named(word).is_none()
        };
        self.ignore_names.iter().any(is_it) || whole_number(word).is_some_and(is_marked)
    }

    /// The class of one label, or `None` if it is ignored.
    fn class_of(&self, item: &Cell, are_names: Option<bool>) -> Result<Option<usize>> {
        let number = match item {
            Cell::Text(word) if self.is_ignored(word) => return Ok(None),
            Cell::Text(word) => match (self.class_named(word), are_names) {
                (Some(Some(class)), Some(true) | None) => return Ok(Some(class)),
                (Some(None), Some(true) | None) => {
                    let cause = format!("several classes have the name {item}");
                    let help = "give them different names, or store their indices";
                    return Err(Error::new(ErrorKind::Label, cause).with_help(help));
                }
                (None, _) if are_names.unwrap_or(self.has_numerals) => None,
                _ => item.number(true).filter(|number| !number.is_nan()),
            },
            _ => item.number(false),
        };
        let index = number.filter(|number| number.fract() == 0.0);
        match index.map(|index| index as i64) {
            Some(index) if index == NO_LABEL || self.ignore.contains(&index) => Ok(None),
            Some(index) if (0..self.channels() as i64).contains(&index) => Ok(Some(index as usize)),
            _ => Err(self.no_class(item, are_names == Some(true))),
        }
    }

    fn no_class(&self, item: &Cell, are_names: bool) -> Error {
        let count = self.channels();
        let cause = match are_names {
            true => format!("the other labels are names of classes, but {item} is none"),
            false => format!("{item} is neither a name nor an index of the {count} classes"),
        };
        let names = self.classes.names().iter().map(String::as_str);
        let nearest = match item {
            Cell::Text(word) if whole_number(word).is_none() => wording::nearest(word, names),
            _ => None,
        };
        let mut help = "add it to \"classes\", or to \"ignore\" if it marks no class".to_owned();
        if let Some(name) = nearest {
            help = format!("did you mean {name:?}? If not, {help}");
        }
        Error::new(ErrorKind::Label, cause).with_help(help)
    }

    fn multi_hot(&self, classes: impl Iterator<Item = Result<usize>>) -> Result<Array> {
        let mut flags = vec![0_u8; self.channels()];
        for class in classes {
            let class = class?;
            if std::mem::replace(&mut flags[class], 1) == 1 {
                let cause = format!("it lists the class {:?} twice", self.classes.names()[class]);
                let help =
                    "list each class once; give a 0 or 1 for each class in a column of its own";
                return Err(Error::new(ErrorKind::Label, cause).with_help(help));
            }
        }
        Array::new(flags, [self.channels()])?.cast(Dtype::Bool, Overflow::Wrap)
    }
}

fn several(labels: usize) -> Error {
    Error::new(ErrorKind::Label, format!("it has {labels} labels"))
        .with_help("if a sample can have several classes, set \"multiple\": true")
}

fn whole_number(word: &str) -> Option<i64> {
    let number: f64 = word.trim().parse().ok()?;
    (number.fract() == 0.0).then_some(number as i64)
}

impl CellReader for Label {
    fn is_missing(&self, cell: &Cell) -> bool {
        match cell {
            Cell::Text(text) if text.trim().is_empty() => !self.is_multiple(),
            Cell::Text(text) => {
                let is_mark = is_unknown(text) || text.eq_ignore_ascii_case("nan");
                is_mark && self.class_named(text).is_none() && !self.is_ignored(text)
            }
            Cell::Float(number) => number.is_nan(),
            other => other.is_empty(),
        }
    }

    /// One word among them shows that they were meant as names. The error then names the right
    /// cell.
    fn are_names(&self, cells: &mut dyn Iterator<Item = Cell>) -> bool {
        let (mut has_names, mut has_others) = (false, false);
        let cells = cells.filter(|cell| !self.is_missing(cell));
        for item in cells.flat_map(|cell| self.items(cell)) {
            match item {
                Cell::Text(word) if self.is_ignored(&word) => {}
                Cell::Text(word) if self.class_named(&word).is_none() => has_others = true,
                Cell::Text(word) if whole_number(&word).is_none() => return true,
                Cell::Text(_) => has_names = true,
                _ => {}
            }
        }
        has_names && !has_others
    }

    fn stored(&self, cell: Cell, are_names: Option<bool>) -> Result<Array> {
        let items = self.items(cell);
        let class_of = |item| self.class_of(item, are_names);
        match &items[..] {
            _ if self.is_multiple() => {
                self.multi_hot(items.iter().filter_map(|it| class_of(it).transpose()))
            }
            [only] => match class_of(only)? {
                // `decode` would take this index for the number that is to be ignored.
                Some(class) if self.has_numerals && self.ignore.contains(&(class as i64)) => {
                    self.multi_hot([Ok(class)].into_iter())
                }
                class => Array::new(vec![class.map_or(NO_LABEL, |it| it as i64)], []),
            },
            _ => Err(several(items.len())),
        }
    }
}

impl FromKeys for Label {
    fn from_keys(name: &str, keys: &mut Keys) -> Result<Self> {
        let mut task = Self::new(name, Classes::from_keys(keys)?);
        if keys.optional("multiple")?.unwrap_or(false) {
            task = task.multiple();
        }
        task.separator = keys.optional("separator")?;
        for ignored in keys.list("ignore")?.unwrap_or_default() {
            task = match ignored {
                NumberOrName::Number(label) => task.ignore([label]),
                NumberOrName::Name(name) => task.ignore_names([name]),
            };
        }
        Ok(task)
    }
}

impl Representation for Label {
    super::common_hooks!();

    fn channels(&self) -> usize {
        self.classes.len()
    }

    fn classes(&self) -> Option<&Classes> {
        Some(&self.classes)
    }

    fn geometry(&self) -> Geometry {
        Geometry::fixed()
    }

    fn decode(&self, stored: Array) -> Result<Values> {
        if !self.is_multiple() && stored.len() == self.channels() {
            let numbers = stored.to_vec::<f64>()?;
            let ones = numbers.iter().filter(|&&number| number == 1.0).count();
            if ones > 1 && numbers.iter().all(|&it| it == 0.0 || it == 1.0) {
                return Err(several(ones));
            }
        }
        let rules = LabelRules {
            ignore: self.ignore.clone(),
            ..LabelRules::default()
        };
        rules.decode_of_sample(&stored, &self.classes)
    }

    fn validate(&self) -> Result<()> {
        match &self.separator {
            Some(separator) if separator.is_empty() || !self.is_multiple() => {
                let help = "give one character or more, together with \"multiple\": true";
                Err(Error::config(format!("\"separator\" cannot be {separator:?}")).with_help(help))
            }
            _ => Ok(()),
        }
    }

    fn draw(&self, values: &Values, _: [f32; 2]) -> Result<Array> {
        draw::lettering::paragraph(&self.in_words(values).unwrap_or_default())
    }

    fn in_words(&self, values: &Values) -> Option<String> {
        let numbers = values.to_f32().ok()?;
        let has = |class: usize| match values.are_labels() {
            true => numbers[0] == class as f32,
            false => numbers[class] == 1.0,
        };
        let names = self.classes.names().iter().enumerate();
        let names = names.filter(|&(class, _)| has(class));
        Some(match Vec::from_iter(names.map(|(_, name)| name.as_str())) {
            names if !names.is_empty() => names.join(", "),
            _ if self.is_multiple() => "(no class)".to_owned(),
            _ => "(ignored)".to_owned(),
        })
    }

    #[allow(private_interfaces)]
    fn cell_reader(&self) -> Option<&dyn CellReader> {
        Some(self)
    }

    fn fingerprint(&self) -> Option<String> {
        Fingerprint::of("Label")
            .with("classes", self.classes.fingerprint())
            .with("ignore", &self.ignore)
            .with("ignore_names", &self.ignore_names)
            .with("separator", &self.separator)
            .finish()
    }

    fn to_keys(&self) -> Option<Value> {
        let numbers = self.ignore.iter().copied().map(NumberOrName::Number);
        let names = self.ignore_names.iter().cloned().map(NumberOrName::Name);
        let ignored: Vec<_> = numbers.chain(names).collect();
        Some(json!({
            "kind": "label",
            "classes": self.classes.to_json(),
            "multiple": self.is_multiple().then_some(true),
            "separator": self.separator,
            "ignore": (!ignored.is_empty()).then_some(ignored),
        }))
    }
}
