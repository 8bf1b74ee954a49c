//! Files of one task whose numbers have different ranges, such as depth of 8 and 16 bits.

use std::fmt;

use indexmap::IndexMap;

use super::cases::Cases;
use crate::array::Dtype;
use crate::inspect::findings::FindingsBuilder;
use crate::io::format::PictureFacts;
use crate::task::Task;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum BitDepth {
    Bits(usize),
    /// Floats of any width mean the same numbers.
    Floats,
    /// A label is the same number in any dtype that has a byte or more.
    WholeBytes,
}

impl BitDepth {
    /// The bit depth of a file, as far as it changes what the task's numbers mean.
    pub fn of(task: &Task, dtype: Dtype, facts: Option<&PictureFacts>) -> Option<Self> {
        let storage = task.storage();
        if task.has_labels() && storage.threshold.is_none() {
            // A palette takes as few bits as its colours need, and `select` stretches greys.
            let greys = facts.filter(|facts| facts.palette.is_none())?;
            let is_packed = greys.bits < 8 && storage.channel_key().is_none();
            return Some(if is_packed {
                Self::Bits(greys.bits.into())
            } else {
                Self::WholeBytes
            });
        }
        // An array of plain numbers is often saved in the narrowest dtype that holds it.
        let has_range = facts.is_some() || task.geometry().has_holes();
        // Colours that differ in this way are refused when they are read.
        if !has_range || task.geometry().is_color() {
            return None;
        }
        Some(if dtype.is_float() {
            Self::Floats
        } else {
            Self::Bits(8 * dtype.size())
        })
    }
}

impl fmt::Display for BitDepth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bits(1) => f.write_str("1 bit"),
            Self::Bits(bits) => write!(f, "{bits} bits"),
            Self::Floats => f.write_str("floats"),
            Self::WholeBytes => f.write_str("8 bits or more"),
        }
    }
}

/// The files of one task, by their bit depth.
#[derive(Default)]
pub(super) struct BitDepths(IndexMap<BitDepth, Cases>);

impl BitDepths {
    pub fn add(&mut self, bit_depth: BitDepth, location: &str) {
        self.0.entry(bit_depth).or_default().add(location);
    }

    pub fn warn(&self, task: &Task, notes: &mut FindingsBuilder) {
        if self.0.len() < 2 {
            return;
        }
        let mut parts = Vec::new();
        for (bit_depth, cases) in &self.0 {
            parts.push(format!("{bit_depth} in {}", cases.describe()));
        }
        let help = if task.has_labels() && task.storage().threshold.is_none() {
            "white is 1 in a picture of 1 bit, and 255 in one of 8: for black and white masks, set \
             \"threshold\": 128 in place of any \"map\" and \"ignore\"; otherwise save them alike"
        } else {
            "stored numbers are never rescaled, so if their units differ, export them alike"
        };
        let item = format!("task {:?}: {}", task.name(), parts.join("; "));
        notes.warn("bit depths that differ within a task", help, item);
    }
}
