//! Which samples a dataset has, and where each task's file for them is. No sample is opened here,
//! but the rows of tables are counted.

mod columns;
mod files;
mod frame_number;
mod ids;
mod known;
pub(crate) mod layout;
mod listing;
mod origin;
mod parsed;
mod passed_over;
mod paths;
mod pattern;
mod rows;
mod search;
mod shared;
mod split;
mod walk;

pub(crate) use columns::{Column, Index, Listing};
pub(crate) use files::{DecodedPart, FileId, StoredArray, TaskFiles};
pub(crate) use frame_number::frame_digits;
pub(crate) use ids::{Ids, natural_order};
pub(crate) use listing::list_tasks;
pub(crate) use origin::Origin;
pub(crate) use passed_over::passed_over;
pub(crate) use pattern::{FOLDER, FOLDERS, Pattern};
pub(crate) use rows::{RowTable, row_of};
pub(crate) use search::Search;
pub(crate) use split::Selection;
