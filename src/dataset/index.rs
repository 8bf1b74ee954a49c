//! A dataset's ids, and for each task which entry of its source a sample has.

use std::cmp::Ordering;
use std::num::NonZeroU32;
use std::sync::Arc;

use super::{PerTask, SampleId, TaskId};

pub(crate) struct Index {
    /// The ids that any task's source has added, in natural order.
    pub ids: Arc<Ids>,
    entries: PerTask<Entries>,
}

impl Index {
    pub fn new(ids: Arc<Ids>, entries: PerTask<Entries>) -> Self {
        Self { ids, entries }
    }

    pub fn entry(&self, task: TaskId, sample: SampleId) -> Option<EntryId> {
        match &self.entries[task] {
            Entries::NotFound => None,
            Entries::Same(entry) => Some(*entry),
            Entries::PerSample(entries) => entries[sample.index()],
        }
    }

    /// Whether anything of a task was found, even if no sample has it.
    pub fn was_found(&self, task: TaskId) -> bool {
        !matches!(self.entries[task], Entries::NotFound)
    }
}

/// Which entry of one task's source each sample has.
pub(crate) enum Entries {
    /// The source holds nothing.
    NotFound,
    /// All samples have this one.
    Same(EntryId),
    /// One for each id. Several may be the same.
    PerSample(Vec<Option<EntryId>>),
}

/// An entry's position in its source. An `Option` of it takes four bytes too.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct EntryId(NonZeroU32);

impl EntryId {
    pub fn new(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// The entries of a source that knows their ids by itself.
#[derive(Default)]
pub(crate) struct Listing {
    /// In natural order.
    pub ids: Arc<Ids>,
    /// One for each id.
    pub entries: Vec<Option<EntryId>>,
}

impl Listing {
    /// The ids that have an entry, each with that entry.
    fn found(&self) -> impl Iterator<Item = (&str, EntryId)> {
        let entries = self.ids.iter().zip(&self.entries);
        entries.filter_map(|(id, &entry)| Some((id, entry?)))
    }

    /// `others`, and the ids that have an entry here.
    pub fn added_to(&self, others: Arc<Ids>) -> Arc<Ids> {
        // Mostly all tasks have the same ids, which are then shared and not copied.
        if others.len() == 0 && !self.entries.contains(&None) {
            self.ids.clone()
        } else if others == self.ids {
            others
        } else {
            Arc::new(others.union(self.found().map(|(id, _)| id)))
        }
    }

    /// The entry of each of `ids`.
    pub fn into_entries(self, ids: &Arc<Ids>) -> Entries {
        let entries = if *ids == self.ids {
            self.entries
        } else {
            let mut found = self.found().peekable();
            let entry_of = |id| {
                // A source that has added no ids may know some that the dataset lacks.
                let is_before = |&(own, _): &(&str, _)| own != id && natural_order(own, id).is_lt();
                while found.next_if(is_before).is_some() {}
                let (_, entry) = found.next_if(|&(own, _)| own == id)?;
                Some(entry)
            };
            ids.iter().map(entry_of).collect()
        };
        if entries.iter().all(Option::is_none) {
            return Entries::NotFound;
        }
        Entries::PerSample(entries)
    }
}

/// Ids, kept end to end. Those of an index are in natural order.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct Ids {
    text: String,
    /// The byte of `text` at which each id ends.
    ends: Vec<u64>,
}

impl Ids {
    /// The ids that end at these bytes of `text`, if it can be cut there.
    pub fn from_parts(text: String, ends: Vec<u64>) -> Option<Self> {
        let is_valid = ends.is_sorted()
            && ends.iter().all(|&end| text.is_char_boundary(end as usize))
            && ends.len() < u32::MAX as usize;
        is_valid.then_some(Self { text, ends })
    }

    pub fn into_parts(self) -> (String, Vec<u64>) {
        (self.text, self.ends)
    }

    pub fn push(&mut self, id: &str) {
        self.text.push_str(id);
        self.ends.push(self.text.len() as u64);
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, index: usize) -> &str {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        &self.text[start as usize..self.ends[index] as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The index of an id, by binary search.
    pub fn find(&self, id: &str) -> Option<usize> {
        let mut low = 0usize;
        let mut high = self.len();
        while low < high {
            let middle = low.midpoint(high);
            match natural_order(self.get(middle), id) {
                Ordering::Less => low = middle + 1,
                Ordering::Greater => high = middle,
                Ordering::Equal => return Some(middle),
            }
        }
        None
    }

    /// These and `others`, which are in natural order too.
    pub fn union<'a>(&'a self, others: impl Iterator<Item = &'a str>) -> Self {
        let mut ours = self.iter().peekable();
        let mut others = others.peekable();
        let next_in_order = || match (ours.peek(), others.peek()) {
            (Some(our), Some(other)) if our == other => {
                others.next();
                ours.next()
            }
            (Some(our), Some(other)) if natural_order(our, other).is_lt() => ours.next(),
            (_, Some(_)) => others.next(),
            (_, None) => ours.next(),
        };
        std::iter::from_fn(next_in_order).collect()
    }
}

impl<'a> FromIterator<&'a str> for Ids {
    fn from_iter<I: IntoIterator<Item = &'a str>>(all: I) -> Self {
        let mut ids = Self::default();
        for id in all {
            ids.push(id);
        }
        ids.text.shrink_to_fit();
        ids.ends.shrink_to_fit();
        ids
    }
}

/// `2` before `10`. Ids that differ only in leading zeros go by their bytes, so the order is total.
pub(crate) fn natural_order(a: &str, b: &str) -> Ordering {
    let mut left = a.as_bytes();
    let mut right = b.as_bytes();
    while let (Some(&left_byte), Some(&right_byte)) = (left.first(), right.first()) {
        let order = if left_byte.is_ascii_digit() && right_byte.is_ascii_digit() {
            let left_number = take_number(&mut left);
            let right_number = take_number(&mut right);
            let by_length = left_number.len().cmp(&right_number.len());
            by_length.then_with(|| left_number.cmp(right_number))
        } else {
            left = &left[1..];
            right = &right[1..];
            left_byte.cmp(&right_byte)
        };
        if order.is_ne() {
            return order;
        }
    }
    left.len().cmp(&right.len()).then_with(|| a.cmp(b))
}

/// Removes the digits at the start of `text`, and gives them without their leading zeros.
fn take_number<'a>(text: &mut &'a [u8]) -> &'a [u8] {
    let length = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let (digits, rest) = text.split_at(length);
    *text = rest;
    let zeros = digits.iter().take_while(|&&digit| digit == b'0').count();
    &digits[zeros..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_sort_by_value_at_any_length() {
        let sorted = [
            "01",
            "1",
            "1a",
            "2",
            "10",
            "99999999999999999999999",
            "a",
            "a/2",
            "a/10",
            "a2",
            "a10",
            "b",
        ];
        for (i, a) in sorted.iter().enumerate() {
            for (j, b) in sorted.iter().enumerate() {
                assert_eq!(natural_order(a, b), i.cmp(&j), "{a} {b}");
            }
        }
    }
}
