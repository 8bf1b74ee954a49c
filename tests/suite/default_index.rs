//! Right by default: index.
