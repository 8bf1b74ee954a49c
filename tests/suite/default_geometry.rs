//! Right by default: geometry.
