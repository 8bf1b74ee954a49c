//! What reading a dataset's files takes, before there is a manifest.

use crate::io::format::Formats;
use crate::io::source::Source;
use crate::limits::Limits;
use crate::runtime::threads::Workers;

pub(in crate::inspect::init) struct FileAccess<'a> {
    pub source: &'a dyn Source,
    pub workers: &'a Workers,
    pub limits: &'a Limits,
    pub formats: &'a Formats,
}
