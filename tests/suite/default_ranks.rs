//! Right by default: ranks.
