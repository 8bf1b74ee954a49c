//! What a check has found.

use std::fmt;

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use crate::error::{Error, ErrorKind};

/// Faults or warnings of one kind that have one fix.
#[derive(Clone, Debug)]
pub struct Finding {
    is_fault: bool,
    title: &'static str,
    help: String,
    items: Vec<String>,
}

impl Finding {
    /// Whether it is a fault, and not only a warning.
    pub fn is_fault(&self) -> bool {
        self.is_fault
    }

    /// What they are, such as "corrupt files". Titles stay the same in every release.
    pub fn title(&self) -> &str {
        self.title
    }

    /// What to do about them.
    pub fn help(&self) -> &str {
        &self.help
    }

    /// Each case, with its file or sample and its task.
    pub fn items(&self) -> &[String] {
        &self.items
    }

    /// "fault" or "warning".
    pub(super) fn severity(&self) -> &'static str {
        if self.is_fault { "fault" } else { "warning" }
    }
}

/// All that [`ReaderBuilder::check`](crate::ReaderBuilder::check) has found, faults first. It prints as a list.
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
        self.count(true)
    }

    /// The number of warnings.
    pub fn warnings(&self) -> usize {
        self.count(false)
    }

    fn count(&self, faults: bool) -> usize {
        self.iter()
            .filter(|finding| finding.is_fault == faults)
            .map(|finding| finding.items.len())
            .sum()
    }

    /// `{"samples": N, "faults": […], "warnings": […]}`, where each entry has a `title`, a `help` and its `items`.
    pub fn to_json(&self) -> Value {
        let list = |faults: bool| -> Value {
            let chosen = self.iter().filter(|finding| finding.is_fault == faults);
            chosen
                .map(|finding| json!({"title": finding.title, "help": finding.help, "items": finding.items}))
                .collect()
        };
        json!({"samples": self.samples, "faults": list(true), "warnings": list(false)})
    }

    pub(super) fn tally(&self) -> String {
        let counted = |count: usize, what: &str| {
            format!("{count} {what}{}", if count == 1 { "" } else { "s" })
        };
        format!(
            "{}: {}, {}",
            counted(self.samples, "sample"),
            counted(self.faults(), "fault"),
            counted(self.warnings(), "warning")
        )
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in self.iter() {
            writeln!(
                f,
                "{}: {} ({})",
                if finding.is_fault { "fault" } else { "warning" },
                finding.title,
                finding.items.len()
            )?;
            finding
                .items
                .iter()
                .try_for_each(|item| writeln!(f, "  {item}"))?;
            writeln!(f, "  help: {}\n", finding.help)?;
        }
        f.write_str(&self.tally())
    }
}

/// Findings as they come in. One that is met twice, such as a bad file that two tasks are derived from, counts once.
#[derive(Default)]
pub(super) struct Notebook(IndexMap<(bool, &'static str, String), IndexSet<String>>);

impl Notebook {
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
        self.fault(
            title,
            error.help().unwrap_or("correct or remove them"),
            error.headline(),
        );
    }

    pub fn fault(&mut self, title: &'static str, help: &str, item: String) {
        self.0
            .entry((true, title, help.to_owned()))
            .or_default()
            .insert(item);
    }

    pub fn warn(&mut self, title: &'static str, help: &str, item: String) {
        self.0
            .entry((false, title, help.to_owned()))
            .or_default()
            .insert(item);
    }

    pub fn absorb(&mut self, other: Self) {
        other
            .0
            .into_iter()
            .for_each(|(group, items)| self.0.entry(group).or_default().extend(items));
    }

    pub fn close(mut self, samples: usize) -> Findings {
        self.0
            .sort_by_key(|&(is_fault, title, _), _| (!is_fault, title));
        let finding = |((is_fault, title, help), items): (_, IndexSet<_>)| Finding {
            is_fault,
            title,
            help,
            items: items.into_iter().collect(),
        };
        Findings {
            samples,
            findings: self.0.into_iter().map(finding).collect(),
        }
    }
}
