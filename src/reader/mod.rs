//! The reader: a dataset, opened once, with the samples, tasks and steps that a user has chosen.
//!
//! A [`ReaderBuilder`] and a manifest describe an `OpenDataset`. A [`View`] is one choice from it,
//! and the public [`MultiTaskReader`] hands its calls to a view.

mod builder;
mod held_out;
pub(crate) mod manifest;
mod multi_task_reader;
pub(crate) mod normalization;
mod open_dataset;
mod output_guard;
mod parts;
mod unlabelled;
mod view;

pub use builder::ReaderBuilder;
pub(crate) use held_out::{is_for_training, is_held_out, is_only_for_training};
pub use multi_task_reader::{MultiTaskReader, SampleKey};
pub(crate) use view::{BadFiles, View};
