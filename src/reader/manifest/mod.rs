//! A dataset's description, from `multitask.json` or from a builder.

mod coverage;
mod description;
mod optional;
mod parse;
mod registry;
mod step_keys;

pub(crate) use coverage::Coverage;
pub(super) use description::Description;
pub use description::Split;
pub(super) use parse::Parser;
pub use registry::Registry;
