//! The pack format: stored arrays in safetensors shards, with an index and checksums.
//! `docs/packs.md` specifies it.

mod arrays;
mod bit_planes;
mod blocks;
mod catalog;
mod fitting;
mod new_task;
mod palette;
mod provenance;
mod reader;
mod settings;
mod shard_reader;
mod shard_writer;
mod tiles;

pub(crate) use catalog::{Catalog, WrittenShard, is_shard_name};
pub(crate) use fitting::{Fitting, hash_of_fitting, values_depend_on_size};
pub(crate) use new_task::new_task;
pub(crate) use palette::UsedColors;
pub(crate) use provenance::Provenance;
pub(crate) use reader::Pack;
pub(crate) use shard_writer::{ShardWriter, ShardedArray};

/// The manifest in the root of a dataset or a pack.
pub(crate) const MANIFEST: &str = "multitask.json";
/// It is put in place last, so a folder that has it is a complete pack.
pub(crate) const INDEX: &str = "pack-index.safetensors";
/// The statistics that a pack is normalized by, if they are not those of its own samples.
pub(crate) const NORMALIZATION: &str = "normalization.json";
/// What `stats -o` would write. Nothing reads it.
pub(crate) const STATISTICS: &str = "statistics.json";
