//! Sample ids in natural order, in one allocation.

use std::cmp::Ordering;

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
