//! A dataset: which samples have which tasks, where their arrays are, and their statistics.
//!
//! The [`Graph`] holds the tasks, and an index holds the ids and files, from a folder or a pack.
//! [`Clips`] says which ids are samples and which frames each needs. A [`SampleReader`] probes and
//! reads one frame, and a [`ClipReader`] has one for each frame of a sample.

mod clip_reader;
mod clip_shape;
mod clips;
mod consistency;
mod contents;
mod examples;
mod graph;
mod handles;
pub(crate) mod index;
mod lineage;
mod missing;
pub(crate) mod pack;
mod sample_reader;
mod sequences;
pub(crate) mod statistics;

pub(crate) use clip_reader::ClipReader;
pub(crate) use clip_shape::{ClipSettings, ClipShape};
pub(crate) use clips::{Clip, Clips};
pub(crate) use consistency::color_range;
pub(crate) use contents::Dataset;
pub(crate) use examples::example_shape;
pub(crate) use graph::Graph;
pub(crate) use handles::{PerTask, SampleId, TaskId};
pub(crate) use index::{RowTable, row_of};
pub(crate) use lineage::Lineage;
pub use missing::Missing;
pub(crate) use missing::{POLICY_HELP, gaps, refuse_gaps};
pub(crate) use sample_reader::SampleReader;
pub(crate) use sequences::{SequenceSteps, Sequences};
