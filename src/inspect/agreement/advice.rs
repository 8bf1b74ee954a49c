//! Keys to set, spelt as in a manifest.

use std::fmt::{self, Display};

use indexmap::IndexMap;

use crate::task::Task;

/// For some tasks, by name, the keys to set with their values.
#[derive(Default)]
pub(super) struct Advice {
    keys: IndexMap<String, Vec<String>>,
}

impl Advice {
    pub fn set_word(&mut self, task: &Task, key: &str, word: impl Display) {
        self.set(task, key, format!("\"{word}\""));
    }

    pub fn set_number(&mut self, task: &Task, key: &str, number: f64) {
        self.set(task, key, spelt(number));
    }

    pub fn set_list(&mut self, task: &Task, key: &str, numbers: &[f64]) {
        let numbers: Vec<_> = numbers.iter().copied().map(spelt).collect();
        self.set(task, key, format!("[{}]", numbers.join(", ")));
    }

    /// Sets one number if all channels have the same, and otherwise the list.
    pub fn set_per_channel(&mut self, task: &Task, key: &str, numbers: &[f64]) {
        if numbers.iter().all(|&number| number == numbers[0]) {
            self.set_number(task, key, numbers[0]);
        } else {
            self.set_list(task, key, numbers);
        }
    }

    fn set(&mut self, task: &Task, key: &str, value: String) {
        let keys = self.keys.entry(task.name().to_owned()).or_default();
        keys.push(format!("{key:?}: {value}"));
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

/// A number without the last digits that arithmetic leaves, as in 0.0010000000000000002.
fn spelt(number: f64) -> String {
    if number == 0.0 {
        // A negated 0 would be written as -0.
        return "0".to_owned();
    }
    let rounded: f64 = format!("{number:.12e}").parse().unwrap_or(number);
    rounded.to_string()
}
