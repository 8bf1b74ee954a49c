//! Right by default: formats.
