//! Right by default: splits.
