//! Applying a key that a manifest may leave out.

/// `set(target, value)` if the key was given, and otherwise `target` as it is.
pub(super) fn with<T, V>(target: T, value: Option<V>, set: impl FnOnce(T, V) -> T) -> T {
    match value {
        Some(value) => set(target, value),
        None => target,
    }
}
