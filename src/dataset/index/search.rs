//! Where a task's files are looked for, and which extensions count there.

use super::pattern::Pattern;
use super::{Ids, layout};
use crate::dataset::SampleId;
use crate::error::Result;
use crate::io::format::Standing;
use crate::io::source;
use crate::task::{Location, Task};

/// Where one task's files are looked for.
pub(super) enum Search {
    /// All of this folder is the task's.
    Folder(String),
    /// A file belongs to the first that matches it.
    Patterns(Vec<Pattern>),
}

impl Search {
    /// A constant has none, and neither has a task that is absent.
    pub fn of(task: &Task) -> Result<Option<Self>> {
        let storage = task.storage();
        let search = match &storage.location {
            _ if task.is_absent() => return Ok(None),
            Location::Constant(_) => return Ok(None),
            Location::Root => Self::Patterns(vec![Pattern::in_root(&storage.formats)?]),
            Location::Folder => Self::Folder(source::below_root(task.name())?),
            Location::Patterns(patterns) => {
                let parse = |pattern: &String| Pattern::new(pattern, &storage.formats);
                Self::Patterns(patterns.iter().map(parse).collect::<Result<_>>()?)
            }
        };
        Ok(Some(search))
    }

    /// The sample that a file at `path` would belong to. The file need not exist.
    pub fn sample_at(&self, path: &str, ids: &Ids) -> Option<SampleId> {
        let index = match self {
            Self::Folder(folder) => {
                let inside = path.strip_prefix(folder.as_str())?.strip_prefix('/')?;
                let (stem, _) = inside.rsplit_once('.')?;
                let with_parts = ids.find(&layout::id_of(stem, true));
                with_parts.or_else(|| ids.find(&layout::id_of(stem, false)))
            }
            Self::Patterns(patterns) => {
                let mut matches = patterns.iter().filter_map(|pattern| pattern.find(path));
                matches.find_map(|found| ids.find(&found.id()))
            }
        };
        index.map(SampleId::new)
    }
}

/// Which extensions count where a task leaves them open.
#[derive(Clone, Copy)]
pub(super) enum Extensions {
    /// Those of the first release. A folder that it could open keeps its ids.
    Released,
    All,
}

impl Extensions {
    pub fn include(self, path: &str, task: &Task) -> bool {
        if matches!(task.storage().location, Location::Root) {
            return task.storage().formats.is_picture(path);
        }
        match (task.storage().formats.standing(path), self) {
            (Some(Standing::Released), _) | (Some(Standing::Added), Self::All) => true,
            (Some(Standing::Numbers), Self::All) => !task.is_image(),
            (Some(_), Self::Released) | (None, _) => false,
        }
    }
}
