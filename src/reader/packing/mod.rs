//! Rewriting a dataset as a pack, in units that are each written whole, by any rank, in any order.
//!
//! A finished unit leaves a receipt. A later run skips the units whose receipts still fit their
//! files, and the merge turns all receipts into the index.

mod description;
mod filters;
mod folder;
mod packer;
mod resizing;
mod sample;
mod unit;

pub use packer::Packer;
