//! The arrays of shared files, kept so that each file is parsed once.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::array::Array;
use crate::error::Result;

/// One task keeps this many bytes, or one array if that is larger.
const KEPT_BYTES: usize = 256 << 20;

pub(super) struct Parsed {
    /// One for each file. It is locked while the file is parsed, so that other threads wait.
    arrays: Vec<Mutex<Option<Array>>>,
    queue: Mutex<Queue>,
}

/// The arrays that are kept, from the oldest on.
#[derive(Default)]
struct Queue {
    kept: VecDeque<Kept>,
    bytes: usize,
}

struct Kept {
    file: usize,
    bytes: usize,
}

impl Parsed {
    pub fn new(files: usize) -> Self {
        Self {
            arrays: (0..files).map(|_| Mutex::default()).collect(),
            queue: Mutex::default(),
        }
    }

    /// The array of a file, from `parse` unless it is kept.
    pub fn get(&self, file: usize, parse: impl FnOnce() -> Result<Array>) -> Result<Array> {
        let mut slot = lock(&self.arrays[file]);
        if let Some(array) = &*slot {
            return Ok(array.clone());
        }
        // The array may be a small part of a large buffer, which it must not keep alive.
        let array = parse()?.detached();
        *slot = Some(array.clone());
        // No thread holds two locks at once, so none can wait for another for ever.
        drop(slot);

        let bytes = array.bytes().len();
        let oldest = lock(&self.queue).make_room_for(Kept { file, bytes });
        for file in oldest {
            *lock(&self.arrays[file]) = None;
        }
        Ok(array)
    }
}

impl Queue {
    /// Adds an array, and gives the files whose arrays have to go.
    fn make_room_for(&mut self, new: Kept) -> Vec<usize> {
        let mut dropped = Vec::new();
        self.bytes += new.bytes;
        while self.bytes > KEPT_BYTES
            && let Some(oldest) = self.kept.pop_front()
        {
            self.bytes -= oldest.bytes;
            dropped.push(oldest.file);
        }
        self.kept.push_back(new);
        dropped
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_arrays_go_and_the_newest_stays_at_any_size() {
        let mut queue = Queue::default();
        let mut add = |file, bytes| queue.make_room_for(Kept { file, bytes });
        assert!(add(0, KEPT_BYTES / 2).is_empty());
        assert!(add(1, KEPT_BYTES / 2).is_empty());
        assert_eq!(add(2, 1), [0]);
        assert_eq!(add(3, 2 * KEPT_BYTES), [1, 2]);
        assert_eq!(add(0, 1), [3]);
    }
}
