//! Which samples a dataset has, and where each task's file for them is. No sample is opened here.

mod files;
mod ids;
pub(crate) mod layout;
mod listing;
mod paths;
mod pattern;
mod split;
mod table;

pub(crate) use files::{FileId, StoredArray, TaskFiles};
pub(crate) use ids::{Ids, natural_order};
pub(crate) use listing::list_tasks;
pub(crate) use pattern::{FOLDER, are_same_files, files_of};
pub(crate) use split::Selection;
pub(crate) use table::{Column, Index, Listing};
