//! Right by default: scores.
