//! Which ids a split has.

use super::Ids;
use crate::dataset::SampleId;
use crate::error::{Error, ErrorKind, Result};
use crate::io::source::{self, File, Source};
use crate::io::text;
use crate::limits::Limits;
use crate::wording;

#[derive(Clone, Debug)]
pub(crate) enum Selection {
    Prefix(String),
    Ids(Vec<String>),
    /// A text file below the root, with an id on each line.
    File(String),
}

impl Selection {
    /// The samples among `ids` that are selected, in order.
    pub fn resolve(
        &self,
        ids: &Ids,
        source: &dyn Source,
        limits: &Limits,
    ) -> Result<Vec<SampleId>> {
        match self {
            Self::Prefix(prefix) => {
                let selected = (0..ids.len()).filter(|&index| ids.get(index).starts_with(prefix));
                Ok(selected.map(SampleId::new).collect())
            }
            Self::Ids(listed) => find_all(ids, listed.iter().map(String::as_str)),
            Self::File(path) => {
                let path = source::below_root(path)?;
                let read = || {
                    let bytes = source.read(File::at(&path), limits.array())?;
                    find_all(ids, text::lines(&text::decode(&bytes)?))
                };
                read().map_err(|error| error.in_file(source.locate(&path)))
            }
        }
    }
}

fn find_all<'a>(ids: &Ids, listed: impl Iterator<Item = &'a str>) -> Result<Vec<SampleId>> {
    let mut found = Vec::new();
    let mut unknown = Vec::new();
    for id in listed {
        match ids.find(id) {
            Some(index) => found.push(SampleId::new(index)),
            None => unknown.push(id),
        }
    }
    if let Some(first) = unknown.first() {
        let quoted = wording::list(unknown.iter().map(|id| format!("{id:?}")));
        let example = wording::nearest(first, ids.iter()).or(ids.iter().next());
        let help = format!(
            "list one id per line, such as {:?}, and remove those that are gone",
            example.unwrap_or_default()
        );
        let cause = format!("no task has a file for {quoted}");
        return Err(Error::new(ErrorKind::Missing, cause).with_help(help));
    }
    found.sort_unstable();
    found.dedup();
    Ok(found)
}
