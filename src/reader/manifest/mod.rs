//! A dataset's description, from `multitask.json` or from a builder.

mod description;
mod parse;
mod registry;
mod step_keys;
mod task_keys;

pub(super) use description::Description;
pub use description::Split;
pub(super) use parse::Parser;
pub use registry::Registry;
