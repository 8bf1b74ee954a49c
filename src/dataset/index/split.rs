//! Which ids a split has.

use super::Ids;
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
    /// The places in `ids` of those selected, in order.
    pub fn resolve(&self, ids: &Ids, source: &dyn Source, limits: &Limits) -> Result<Vec<u32>> {
        match self {
            Self::Prefix(prefix) => Ok((0..ids.len() as u32)
                .filter(|&at| ids.get(at).starts_with(prefix))
                .collect()),
            Self::Ids(listed) => find_all(ids, listed.iter().map(String::as_str)),
            Self::File(path) => {
                let path = source::below_root(path)?;
                let read = |bytes: bytes::Bytes| find_all(ids, text::lines(&text::decode(&bytes)?));
                source
                    .read(File::at(&path), limits.array())
                    .and_then(read)
                    .map_err(|error| error.in_file(source.locate(&path)))
            }
        }
    }
}

fn find_all<'a>(ids: &Ids, listed: impl Iterator<Item = &'a str>) -> Result<Vec<u32>> {
    let (mut found, mut unknown) = (Vec::new(), Vec::new());
    listed.for_each(|id| {
        ids.find(id)
            .map_or_else(|| unknown.push(id), |at| found.push(at))
    });
    if let Some(first) = unknown.first() {
        let example = wording::nearest(first, ids.iter())
            .or(ids.iter().next())
            .unwrap_or_default();
        return Err(Error::new(
            ErrorKind::Missing,
            format!(
                "no task has a file for {}",
                wording::list(unknown.iter().map(|id| format!("{id:?}")))
            ),
        )
        .with_help(format!(
            "list one id per line, such as {example:?}, and remove those that are gone"
        )));
    }
    found.sort_unstable();
    found.dedup();
    Ok(found)
}
