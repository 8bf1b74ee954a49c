//! Right by default: drafts.
