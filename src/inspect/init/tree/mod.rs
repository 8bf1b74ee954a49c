//! What the paths of an unknown dataset tell, before any file is read.

pub(super) mod affixes;
mod file;
mod group;
mod level;
mod nested;
mod search;
mod variants;
pub(super) mod words;

pub(super) use group::{Group, GroupFile};
pub(super) use search::find_groups;

/// More kinds of name than this in one folder are samples, and not tasks.
pub(super) const MOST_TASKS_IN_FOLDER: usize = 16;
/// One file in this many may fit none of the tasks of its folder.
pub(super) const FILES_PER_STRAY: usize = 20;
