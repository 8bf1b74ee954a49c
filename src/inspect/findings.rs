//! What a check has found, and the keys that it advises.

use std::fmt::{self, Display};

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use crate::error::{Error, ErrorKind};
use crate::task::{Task, TaskSpec};
use crate::wording::counted;

/// How many cases of one title are printed.
const PRINTED_ITEMS: usize = 10;

/// Faults or warnings of one kind that have one fix.
#[derive(Clone, Debug)]
pub struct Finding {
    heading: Heading,
    items: Vec<String>,
}

/// What all cases of one finding have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Heading {
    severity: Severity,
    title: &'static str,
    help: String,
}

/// Faults sort before warnings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Severity {
    Fault,
    Warning,
}

impl Finding {
    /// Whether it is a fault, and not only a warning.
    pub fn is_fault(&self) -> bool {
        self.heading.severity == Severity::Fault
    }

    /// What they are, such as "corrupt files". Titles stay the same in every release.
    pub fn title(&self) -> &str {
        self.heading.title
    }

    /// What to do about them.
    pub fn help(&self) -> &str {
        &self.heading.help
    }

    /// Each case, with its file or sample and its task.
    pub fn items(&self) -> &[String] {
        &self.items
    }

    /// "fault" or "warning".
    pub(super) fn severity(&self) -> &'static str {
        match self.heading.severity {
            Severity::Fault => "fault",
            Severity::Warning => "warning",
        }
    }

    fn to_json(&self) -> Value {
        json!({"title": self.title(), "help": self.help(), "items": self.items})
    }
}

/// All that [`ReaderBuilder::check`](crate::ReaderBuilder::check) has found, faults first.
///
/// It prints each title once, with the number of its cases and the first ten of them.
#[derive(Clone, Debug)]
pub struct Findings {
    samples: usize,
    findings: Vec<Finding>,
}

impl Findings {
    /// Each group of faults or warnings.
    pub fn iter(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter()
    }

    /// The number of faults.
    pub fn faults(&self) -> usize {
        self.count(Severity::Fault)
    }

    /// The number of warnings.
    pub fn warnings(&self) -> usize {
        self.count(Severity::Warning)
    }

    /// `{"samples": N, "faults": […], "warnings": […]}`.
    ///
    /// Each entry of the lists has a `title`, a `help` and its `items`.
    pub fn to_json(&self) -> Value {
        let list = |severity| -> Value { self.of(severity).map(Finding::to_json).collect() };
        json!({
            "samples": self.samples,
            "faults": list(Severity::Fault),
            "warnings": list(Severity::Warning),
        })
    }

    /// Such as "25 samples: 1 fault, 0 warnings".
    pub(super) fn tally(&self) -> String {
        format!(
            "{}: {}, {}",
            counted(self.samples, "sample"),
            counted(self.faults(), "fault"),
            counted(self.warnings(), "warning")
        )
    }

    fn of(&self, severity: Severity) -> impl Iterator<Item = &Finding> {
        self.iter()
            .filter(move |finding| finding.heading.severity == severity)
    }

    fn count(&self, severity: Severity) -> usize {
        self.of(severity).map(|finding| finding.items.len()).sum()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let have_one_title =
            |a: &Finding, b: &Finding| (a.severity(), a.title()) == (b.severity(), b.title());
        for findings in self.findings.chunk_by(have_one_title) {
            write_title(f, findings)?;
        }
        f.write_str(&self.tally())
    }
}

/// Writes the findings of one title. They share the lines, so that one fix does not hide the rest.
fn write_title(f: &mut fmt::Formatter<'_>, findings: &[Finding]) -> fmt::Result {
    // A line break in a file's name would look like another case.
    let one_line = |text: &str| text.replace('\n', "\\n");
    let count: usize = findings.iter().map(|finding| finding.items.len()).sum();
    let first = &findings[0];
    writeln!(f, "{}: {} ({count})", first.severity(), first.title())?;

    let shown = &findings[..findings.len().min(PRINTED_ITEMS)];
    let mut printed = 0;
    for (index, finding) in shown.iter().enumerate() {
        let later_findings = shown.len() - 1 - index;
        let room = PRINTED_ITEMS - printed - later_findings;
        for item in finding.items.iter().take(room) {
            writeln!(f, "  {}", one_line(item))?;
            printed += 1;
        }
        if later_findings == 0 && printed < count {
            writeln!(f, "  and {} more, which --json lists", count - printed)?;
        }
        writeln!(f, "  help: {}", one_line(finding.help()))?;
    }
    writeln!(f)
}

/// Findings as they come in.
///
/// A case that is met twice, such as a bad file that two tasks are derived from, counts once.
#[derive(Default)]
pub(super) struct FindingsBuilder {
    cases: IndexMap<Heading, IndexSet<String>>,
}

impl FindingsBuilder {
    /// Notes an error as a fault, under the title of its kind.
    pub fn error(&mut self, error: &Error) {
        let title = match error.kind() {
            ErrorKind::Corrupt => "corrupt files",
            ErrorKind::Unsupported => "files that cannot be read",
            ErrorKind::Limit => "files over a limit",
            ErrorKind::Shape => "wrong shapes",
            ErrorKind::Label => "unknown labels",
            ErrorKind::Missing => "missing files",
            ErrorKind::Io => "failed reads",
            _ => "other faults",
        };
        self.refusal(title, error);
    }

    /// Notes an error as a fault with this title.
    pub fn refusal(&mut self, title: &'static str, error: &Error) {
        let help = error.help().unwrap_or("correct or remove them");
        self.fault(title, help, error.headline());
    }

    pub fn has_faults(&self) -> bool {
        self.faults().next().is_some()
    }

    /// Whether a fault has been noted that is this error, or that has its fix.
    pub fn has_fault_like(&self, error: &Error) -> bool {
        let item = error.headline();
        let mut faults = self.faults();
        faults.any(|(heading, items)| items.contains(&item) || error.help() == Some(&heading.help))
    }

    fn faults(&self) -> impl Iterator<Item = (&Heading, &IndexSet<String>)> {
        let cases = self.cases.iter();
        cases.filter(|(heading, _)| heading.severity == Severity::Fault)
    }

    pub fn fault(&mut self, title: &'static str, help: &str, item: String) {
        self.add(Severity::Fault, title, help, item);
    }

    pub fn warn(&mut self, title: &'static str, help: &str, item: String) {
        self.add(Severity::Warning, title, help, item);
    }

    fn add(&mut self, severity: Severity, title: &'static str, help: &str, item: String) {
        let heading = Heading {
            severity,
            title,
            help: help.to_owned(),
        };
        self.cases.entry(heading).or_default().insert(item);
    }

    /// Adds the cases of another builder after its own.
    pub fn extend(&mut self, other: Self) {
        for (heading, items) in other.cases {
            self.cases.entry(heading).or_default().extend(items);
        }
    }

    /// The findings of a check of this many samples.
    pub fn build(self, samples: usize) -> Findings {
        let mut findings = Vec::new();
        for (heading, items) in self.cases {
            let items = items.into_iter().collect();
            findings.push(Finding { heading, items });
        }
        findings.sort_by_key(|finding| (finding.heading.severity, finding.heading.title));
        Findings { samples, findings }
    }
}

/// For some tasks, by name, the keys to set with their values.
#[derive(Default)]
pub(super) struct Advice {
    keys: IndexMap<String, Vec<String>>,
}

impl Advice {
    /// Adds the keys that are given in `spec`.
    pub fn set(&mut self, task: &Task, spec: &TaskSpec) {
        if let Value::Object(keys) = spec.to_entry(json!({})) {
            for (key, value) in &keys {
                self.push(task, key, value);
            }
        }
    }

    /// Adds a key that is the kind's own, and whose value is a word.
    pub fn set_own_key(&mut self, task: &Task, key: &str, word: impl Display) {
        self.push(task, key, &word.to_string().into());
    }

    fn push(&mut self, task: &Task, key: &str, value: &Value) {
        let keys = self.keys.entry(task.name().to_owned()).or_default();
        keys.push(format!("{key:?}: {}", spelt(value)));
    }
}

/// Such as `in the task "pose", set "axes": "rub"; in the task "depth", set "scale": 0.001`.
impl Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        for (task, keys) in &self.keys {
            parts.push(format!("in the task {task:?}, set {}", keys.join(", ")));
        }
        f.write_str(&parts.join("; "))
    }
}

/// JSON without the last digits that arithmetic leaves in a number, as in 0.0010000000000000002.
fn spelt(value: &Value) -> String {
    if let Value::Array(items) = value {
        let items: Vec<_> = items.iter().map(spelt).collect();
        return format!("[{}]", items.join(", "));
    }
    let Some(number) = value.as_f64() else {
        return value.to_string();
    };
    if number == 0.0 {
        // A negated 0 would be written as -0.
        return "0".to_owned();
    }
    let rounded: f64 = format!("{number:.12e}").parse().unwrap_or(number);
    rounded.to_string()
}
