//! Files: where their bytes come from, which arrays they hold, and how they are written.

pub(crate) mod annotations;
pub(crate) mod cameras;
pub(crate) mod deflate;
pub(crate) mod format;
pub(crate) mod keys;
pub(crate) mod memory_source;
pub(crate) mod output;
pub(crate) mod parts;
pub(crate) mod source;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod version;
