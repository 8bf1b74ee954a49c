//! Sample ids in natural order, in one allocation.

use std::cmp::Ordering;

/// `2` before `10`. Ids that differ only in leading zeros fall back on their bytes, so that the order is total.
pub(crate) fn natural_order(a: &str, b: &str) -> Ordering {
    /// The digits at the start without their leading zeros, and the rest.
    fn number(text: &[u8]) -> (&[u8], &[u8]) {
        let (digits, rest) = text.split_at(
            text.iter()
                .position(|byte| !byte.is_ascii_digit())
                .unwrap_or(text.len()),
        );
        (
            &digits[digits
                .iter()
                .position(|&digit| digit != b'0')
                .unwrap_or(digits.len())..],
            rest,
        )
    }
    let (mut left, mut right) = (a.as_bytes(), b.as_bytes());
    while let ([x, left_rest @ ..], [y, right_rest @ ..]) = (left, right) {
        let order;
        (order, left, right) = if x.is_ascii_digit() && y.is_ascii_digit() {
            let ((x, left_rest), (y, right_rest)) = (number(left), number(right));
            ((x.len(), x).cmp(&(y.len(), y)), left_rest, right_rest)
        } else {
            (x.cmp(y), left_rest, right_rest)
        };
        if order.is_ne() {
            return order;
        }
    }
    left.len().cmp(&right.len()).then_with(|| a.cmp(b))
}

/// Ids, kept end to end. Those of an index are in natural order.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct Ids {
    text: String,
    ends: Vec<u64>,
}

impl Ids {
    /// The ids that end at these places in `text`, if they are places in it.
    pub fn from_parts(text: String, ends: Vec<u64>) -> Option<Self> {
        let valid = ends.is_sorted()
            && ends.iter().all(|&end| text.is_char_boundary(end as usize))
            && ends.len() < u32::MAX as usize;
        valid.then_some(Self { text, ends })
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

    pub fn get(&self, at: u32) -> &str {
        let start = at
            .checked_sub(1)
            .map_or(0, |before| self.ends[before as usize]);
        &self.text[start as usize..self.ends[at as usize] as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        (0..self.len() as u32).map(|at| self.get(at))
    }

    pub fn find(&self, id: &str) -> Option<u32> {
        let (mut low, mut high) = (0, self.len() as u32);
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

    /// These and `others`, which are in order too.
    pub fn union<'a>(&'a self, others: impl Iterator<Item = &'a str>) -> Self {
        let mut others = others.peekable();
        let mut ours = self.iter().peekable();
        let next = || match (ours.peek(), others.peek()) {
            (Some(a), Some(b)) if a == b => others.next().and(ours.next()),
            (Some(a), Some(b)) if natural_order(a, b).is_gt() => others.next(),
            _ => ours.next().or_else(|| others.next()),
        };
        std::iter::from_fn(next).collect()
    }
}

impl<'a> FromIterator<&'a str> for Ids {
    fn from_iter<I: IntoIterator<Item = &'a str>>(all: I) -> Self {
        let mut ids = Self::default();
        all.into_iter().for_each(|id| ids.push(id));
        ids.text.shrink_to_fit();
        ids.ends.shrink_to_fit();
        ids
    }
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
