//! The values of other tasks that a step has asked to see.

use crate::task::values::Values;
use crate::transform::ClipFrame;

pub(in crate::transform) struct ReadValues {
    entries: Vec<Entry>,
    /// Whether the step draws for each frame on its own.
    is_per_frame: bool,
}

struct Entry {
    task: String,
    frame: ClipFrame,
    values: Values,
}

impl ReadValues {
    pub fn new(is_per_frame: bool) -> Self {
        Self {
            entries: Vec::new(),
            is_per_frame,
        }
    }

    pub fn push(&mut self, task: &str, frame: ClipFrame, values: Values) {
        let task = task.to_owned();
        self.entries.push(Entry {
            task,
            frame,
            values,
        });
    }

    pub fn in_frame(&self, task: &str, frame: ClipFrame) -> Option<&Values> {
        let mut entries = self.entries.iter();
        let entry = entries.find(|entry| entry.task == task && entry.frame == frame)?;
        Some(&entry.values)
    }

    /// The values that all who share a draw with `frame` get.
    pub fn shared(&self, task: &str, frame: ClipFrame) -> Option<&Values> {
        if self.is_per_frame {
            return self.in_frame(task, frame);
        }
        let first = self.entries.iter().find(|entry| entry.task == task)?;
        self.in_frame(task, ClipFrame::OWN).or(Some(&first.values))
    }
}
