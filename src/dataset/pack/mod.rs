//! The pack format: stored arrays in plain safetensors shards, with an index and checksums. `docs/packs.md` specifies it.

mod blocks;
mod catalog;
mod reading;
mod shard;

pub(crate) use catalog::{INDEX, PackIndex, UNFINISHED_WORK};
pub(crate) use reading::Pack;
pub(crate) use shard::{ShardWriter, WrittenShard, is_shard_name};
