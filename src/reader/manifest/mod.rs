//! A dataset's description, from `multitask.json` or from a builder.

mod description;
mod parse;
mod registry;

pub(super) use description::Description;
pub use description::Split;
pub(super) use parse::Parser;
pub use registry::Registry;
