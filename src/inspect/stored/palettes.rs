//! Palette labels whose indices and colours tell different stories.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::inspect::findings::Notebook;
use crate::io::format::{self, PictureFacts, Pixels};
use crate::task::Task;

/// The colour of each index that a picture uses.
type Colors = BTreeMap<u8, [u8; 3]>;

/// How the palette of one file of labels is read.
pub(super) enum UsedColors {
    /// The indices are the labels, and have these colours.
    ByIndex(Colors),
    /// The colours are the labels, and the indices would give other classes.
    UnlikeIndices,
}

impl UsedColors {
    /// `None` if the file holds no palette labels, or if the task's keys say how to read them.
    pub fn of(task: &Task, facts: &PictureFacts, path: &str, bytes: Bytes) -> Option<Self> {
        let palette = facts.palette.as_ref()?;
        let decoder = task.decoder();
        let options = decoder.options();
        let gets_indices = matches!(options.pixels, Pixels::Indices | Pixels::IndicesOrColors);
        if !gets_indices || decoder.palette_labels().is_some() {
            return None;
        }
        if decoder.palette_changes_classes(path, bytes.clone()).ok()? {
            return Some(Self::UnlikeIndices);
        }
        let mut is_used = [false; 256];
        let indices = format::read(decoder.formats(), path, bytes, &options).ok()?;
        for &index in indices.bytes() {
            is_used[usize::from(index)] = true;
        }
        let mut colors = Colors::new();
        for (index, &color) in (0..=u8::MAX).zip(&palette.colors) {
            if is_used[usize::from(index)] {
                colors.insert(index, color);
            }
        }
        Some(Self::ByIndex(colors))
    }
}

/// An index's colour, and the file in which it was first seen.
struct FirstUse {
    color: [u8; 3],
    location: String,
}

/// The palettes of the files of one task that are read by index.
#[derive(Default)]
pub(super) struct Palettes {
    first_uses: BTreeMap<u8, FirstUse>,
    /// The first two files that disagree, in words.
    disagreement: Option<String>,
}

impl Palettes {
    pub fn add(&mut self, colors: &Colors, location: &str) {
        for (&index, &color) in colors {
            let first = self.first_uses.entry(index).or_insert_with(|| FirstUse {
                color,
                location: location.to_owned(),
            });
            if first.color != color && self.disagreement.is_none() {
                self.disagreement = Some(format!(
                    "the index {index} is {:?} in {}, but {color:?} in {location}",
                    first.color, first.location
                ));
            }
        }
    }

    pub fn warn(&self, task: &Task, notes: &mut Notebook) {
        let Some(disagreement) = &self.disagreement else {
            return;
        };
        let help = "if the colours stand for the classes, list them in \"colors\" and set \
                    \"palette\": \"colors\"; if the indices do, set \"palette\": \"indices\"";
        let item = format!("task {:?}: {disagreement}", task.name());
        notes.warn("palettes that differ within a task", help, item);
    }
}
