//! Values that are costly to make, kept within a number of bytes.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::Result;

/// A cache keeps this many bytes, or one value if that is larger.
const KEPT_BYTES: usize = 256 << 20;

/// The oldest values go first.
pub(crate) struct BoundedCache<K, V>(Mutex<KeptValues<K, V>>);

struct KeptValues<K, V> {
    /// A slot is locked while its value is made, so that other threads wait for that.
    slots: HashMap<K, Arc<Mutex<Option<V>>>>,
    /// From the oldest on, each with its bytes.
    queue: VecDeque<(K, usize)>,
    bytes: usize,
}

impl<K, V> Default for BoundedCache<K, V> {
    fn default() -> Self {
        Self(Mutex::new(KeptValues {
            slots: HashMap::new(),
            queue: VecDeque::new(),
            bytes: 0,
        }))
    }
}

impl<K: Copy + Eq + Hash, V: Clone> BoundedCache<K, V> {
    /// The value of `key`. Unless it is kept, `make` gives it, and the bytes that it takes.
    pub fn get(&self, key: K, make: impl FnOnce() -> Result<(V, usize)>) -> Result<V> {
        let slot = lock(&self.0).slots.entry(key).or_default().clone();
        let mut slot = lock(&slot);
        if let Some(value) = &*slot {
            return Ok(value.clone());
        }
        let (value, bytes) = make()?;
        *slot = Some(value.clone());

        let mut kept = lock(&self.0);
        kept.bytes += bytes;
        while kept.bytes > KEPT_BYTES
            && let Some((oldest, bytes)) = kept.queue.pop_front()
        {
            kept.bytes -= bytes;
            kept.slots.remove(&oldest);
        }
        kept.queue.push_back((key, bytes));
        Ok(value)
    }
}

/// Locks what stays sound even if a thread has panicked while it held the lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_values_go_and_the_newest_stays_at_any_size() {
        let cache = BoundedCache::default();
        let is_made = |key: u8, bytes| {
            let mut is_made = false;
            let make = || {
                is_made = true;
                Ok(((), bytes))
            };
            cache.get(key, make).unwrap();
            is_made
        };
        assert!(is_made(0, KEPT_BYTES / 2) && is_made(1, KEPT_BYTES / 2));
        assert!(!is_made(0, 0));
        assert!(is_made(2, 1) && !is_made(1, 0));
        assert!(is_made(3, 2 * KEPT_BYTES) && !is_made(3, 0));
        assert!(is_made(0, 1) && is_made(1, 1) && is_made(2, 1));
    }
}
