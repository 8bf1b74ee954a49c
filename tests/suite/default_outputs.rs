//! Right by default: outputs.
