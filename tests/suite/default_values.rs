//! Right by default: values.
