//! A dataset: which samples have which tasks, where their arrays are, and their statistics.
//!
//! The [`Graph`] holds the tasks. Each has a [`TaskSource`](task_source::TaskSource), which finds
//! and reads its stored arrays, and the index says which entry of that source each id has.
//! [`Clips`] says which ids are samples and which frames each needs. A [`SampleReader`] probes,
//! reads and decodes one frame, and a [`ClipReader`] has one for each frame of a sample.

mod clips;
mod consistency;
mod contents;
mod examples;
mod graph;
mod handles;
pub(crate) mod index;
mod lineage;
mod opening;
pub(crate) mod pack;
mod sample_names;
mod sample_reader;
pub(crate) mod search;
mod sequences;
mod split;
pub(crate) mod statistics;
pub(crate) mod task_source;

pub use clips::Missing;
pub(crate) use clips::{Clip, ClipSettings, ClipShape, Clips, POLICY_HELP, gaps, refuse_gaps};
pub(crate) use consistency::color_range;
pub(crate) use contents::Dataset;
pub(crate) use examples::example_shape;
pub(crate) use graph::Graph;
pub(crate) use handles::{PerTask, SampleId, TaskId};
pub(crate) use lineage::Lineage;
pub(crate) use opening::DatasetRoot;
pub(crate) use sample_names::SampleNames;
pub(crate) use sample_reader::{ClipReader, SampleReader};
pub use sequences::Sequence;
pub(crate) use sequences::{SequenceSteps, Sequences, time_in};
pub(crate) use split::SplitSelection;
pub use task_source::Stored;
pub(crate) use task_source::{MakeSample, RowTable, SampleFunction};
