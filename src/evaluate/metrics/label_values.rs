//! What the pixels of an image of labels stand for, in whichever form it comes.

use crate::array::{Array, Dtype};
use crate::error::Result;
use crate::task::values::labels::best_class;
use crate::task::values::{IGNORED, Values};

/// The codes of pixels that have no index. No task has this many classes.
const NOT_FINITE: u32 = IGNORED - 1;
const NO_INDEX: u32 = IGNORED - 2;

/// What files of bytes hold for [`IGNORED`], unless it is a class.
pub(in crate::evaluate) const IGNORED_BYTE: u32 = 255;

pub(in crate::evaluate) fn has_ignored_byte(indices: &Array) -> Result<bool> {
    if indices.dtype() == Dtype::U8 {
        return Ok(indices.bytes().contains(&u8::MAX));
    }
    Ok(indices.to_vec::<f32>()?.contains(&f32::from(u8::MAX)))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Label {
    Class(usize),
    Ignored,
    NotFinite,
    Unknown,
}

impl Label {
    pub fn is_fault(self) -> bool {
        matches!(self, Self::NotFinite | Self::Unknown)
    }
}

/// Labels that a task has decoded, or plain numbers that are indices or scores.
pub(super) struct LabelImage<'a> {
    values: &'a Values,
    classes: usize,
    /// Decoded labels are ignored from the number of their classes up.
    first_ignored: u32,
}

impl<'a> LabelImage<'a> {
    pub fn new(values: &'a Values, classes: usize) -> Self {
        let first_ignored = values.classes().map_or(IGNORED, |count| count as u32);
        Self {
            values,
            classes,
            first_ignored,
        }
    }

    /// The code of each pixel, if they are stored as one byte each.
    pub fn bytes(&self) -> Option<&'a [u8]> {
        let values = self.values;
        let are_indices = values.are_labels() || values.is_plain() && values.channels() == 1;
        let stored = values.stored();
        (are_indices && stored.dtype() == Dtype::U8).then(|| stored.bytes())
    }

    /// As [`bytes`](Self::bytes), if every byte is known to be a class or ignored.
    pub fn checked_bytes(&self) -> Option<&'a [u8]> {
        self.bytes()
            .filter(|_| self.values.are_labels_of(self.classes))
    }

    /// The code of each pixel, for [`meaning`](Self::meaning).
    pub fn codes(&self) -> Result<Vec<u32>> {
        let values = self.values;
        if !values.are_numbers() {
            return values.to_labels();
        }
        match *values.shape() {
            [_, _] | [_, _, 1] => Ok(values.to_f64()?.into_iter().map(code_of_index).collect()),
            _ => Ok(self.codes_of_scores()),
        }
    }

    /// It widens a row at a time, since the scores of many classes are large.
    fn codes_of_scores(&self) -> Vec<u32> {
        let shape = self.values.shape();
        let mut scores = vec![0.0f32; shape[1] * self.classes];
        let mut codes = Vec::with_capacity(shape[0] * shape[1]);
        for row in 0..shape[0] {
            self.values.read(row * scores.len(), &mut scores);
            codes.extend(scores.chunks_exact(self.classes).map(code_of_scores));
        }
        codes
    }

    #[inline]
    pub fn meaning(&self, code: u32) -> Label {
        if code >= self.first_ignored {
            return Label::Ignored;
        }
        if (code as usize) < self.classes {
            return Label::Class(code as usize);
        }
        match code {
            IGNORED_BYTE => Label::Ignored,
            NOT_FINITE => Label::NotFinite,
            _ => Label::Unknown,
        }
    }

    /// The index that a pixel holds, for a message.
    pub fn stored_at(&self, pixel: usize) -> f64 {
        let mut index = [0.0];
        self.values.read(pixel, &mut index);
        index[0]
    }
}

fn code_of_index(index: f64) -> u32 {
    let code = index as u32;
    if !index.is_finite() {
        NOT_FINITE
    } else if f64::from(code) == index && code != NOT_FINITE {
        code
    } else {
        NO_INDEX
    }
}

fn code_of_scores(scores: &[f32]) -> u32 {
    let best = best_class(scores);
    if best == IGNORED && scores.iter().any(|score| !score.is_finite()) {
        return NOT_FINITE;
    }
    best
}
