//! Counting files, with one of them as an example.

use crate::wording::counted;

/// How many files have something in common, and the first of them.
#[derive(Default)]
pub(super) struct Cases {
    pub count: usize,
    first: String,
}

impl Cases {
    pub fn add(&mut self, location: &str) {
        if self.count == 0 {
            self.first = location.to_owned();
        }
        self.count += 1;
    }

    /// Such as "3 files, such as masks/0.jpg".
    pub fn describe(&self) -> String {
        match self.count {
            1 => self.first.clone(),
            count => format!("{}, such as {}", counted(count, "file"), self.first),
        }
    }
}
