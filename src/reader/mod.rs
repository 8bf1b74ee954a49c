//! The reader: a dataset, opened once, with the samples, tasks and transforms that a user has chosen.

mod builder;
mod edit;
pub(crate) mod manifest;
mod packing;
mod samples;
mod statistics;
mod view;

pub use builder::ReaderBuilder;
pub use packing::Packer;
pub use samples::SampleKey;
pub use view::MultiTaskReader;
