//! Where a task's files are looked for, and which of those that lie there count. None is opened.

mod candidates;
pub(crate) mod layout;
mod passed_over;
mod pattern;

pub(super) use candidates::{FoundFiles, SampleFile};
pub(crate) use passed_over::passed_over;
pub(crate) use pattern::{FOLDER, FOLDERS, Origin, Pattern};

use super::SampleId;
use crate::error::Result;
use crate::io::cameras::colmap;
use crate::io::format::{BUILT_IN_FORMATS, Precedence};
use crate::io::source;
use crate::task::{Location, Task};

/// Where one task's files are looked for.
pub(crate) enum Search {
    /// All of this folder is the task's.
    Folder(String),
    /// A file belongs to the first that matches it.
    Patterns(Vec<Pattern>),
}

impl Search {
    /// Only a task with files of its own has one, and not if it is absent.
    pub fn of(task: &Task) -> Result<Option<Self>> {
        let storage = task.storage();
        let search = match &storage.location {
            _ if task.is_absent() => return Ok(None),
            Location::Constant(_) | Location::Table(_) | Location::IdFolder => return Ok(None),
            Location::Folder if task.objects().is_some_and(|it| !it.is_yolo()) => return Ok(None),
            Location::Root => Self::Patterns(vec![Pattern::in_root(&storage.formats)?]),
            Location::Folder => Self::Folder(source::below_root(task.name())?),
            Location::Patterns(patterns) => {
                let parse = |pattern: &String| Pattern::new(pattern, &storage.formats);
                Self::Patterns(patterns.iter().map(parse).collect::<Result<_>>()?)
            }
        };
        Ok(Some(search))
    }

    /// The folders that it starts from.
    pub fn folders(&self) -> Vec<&str> {
        match self {
            Self::Folder(folder) => vec![folder],
            Self::Patterns(patterns) => patterns.iter().map(Pattern::folder).collect(),
        }
    }

    /// Whether `task` could take a new file at `path` for one of its own.
    pub fn could_take(&self, path: &str, task: &Task) -> bool {
        let counts = Extensions::All.include(path, task);
        let takes = |it: &Pattern| it.find(path).is_some() && (counts || !it.is_open());
        let is_found = match self {
            Self::Folder(folder) => counts && source::is_below(folder, path),
            Self::Patterns(patterns) => patterns.iter().any(takes),
        };
        is_found && !source::is_ignored_file(path)
    }

    /// Whether `task` looks for files in the folder at `path`, which is not the root.
    pub fn looks_in(&self, path: &str, task: &Task) -> bool {
        let is_reached = match self {
            _ if matches!(task.storage().location, Location::Root) => false,
            Self::Folder(folder) => path == folder || source::is_below(folder, path),
            Self::Patterns(patterns) => patterns.iter().any(|it| it.could_lie_in(path)),
        };
        is_reached && !source::is_ignored_file(path)
    }

    /// The sample that a file at `path` would belong to. The file need not exist.
    pub fn sample_at(
        &self,
        path: &str,
        find: impl Fn(&str) -> Option<SampleId>,
    ) -> Option<SampleId> {
        match self {
            Self::Folder(folder) => {
                let inside = path.strip_prefix(folder.as_str())?.strip_prefix('/')?;
                let (stem, _) = inside.rsplit_once('.')?;
                let with_parts = find(&layout::id_of(stem, true));
                with_parts.or_else(|| find(&layout::id_of(stem, false)))
            }
            Self::Patterns(patterns) => {
                let mut matches = patterns.iter().filter_map(|pattern| pattern.find(path));
                matches.find_map(|found| find(&found.id()))
            }
        }
    }
}

/// Which extensions count where a task leaves them open.
#[derive(Clone, Copy, PartialEq)]
enum Extensions {
    /// The commonest ones, beside which other files are mostly previews or side files.
    Primary,
    /// Those, and the [other formats of photos](is_other_photo).
    WithPhotos,
    All,
}

impl Extensions {
    pub fn include(self, path: &str, task: &Task) -> bool {
        if matches!(task.storage().location, Location::Root) {
            return task.storage().formats.is_picture(path);
        }
        if task.spec().cameras.is_some() {
            return colmap::is_binary(path) || path.ends_with(".txt");
        }
        match (task.storage().formats.precedence(path), self) {
            // Most logs hold no poses, so one counts only where a pattern names its extension.
            (Some(Precedence::Text), _) if path.ends_with(".log") => false,
            (precedence, _)
                if task.geometry().is_text() || task.objects().is_some_and(|it| it.is_yolo()) =>
            {
                precedence == Some(Precedence::Text)
            }
            (Some(Precedence::Primary), _) | (Some(Precedence::Fallback), Self::All) => true,
            (Some(Precedence::Fallback), Self::WithPhotos) => is_other_photo(path, task),
            (Some(Precedence::Text), Self::All) => !task.is_image(),
            _ => false,
        }
    }
}

/// Whether a file is a picture other than a PNG or JPEG that may well be a sample among those.
/// A GIF is mostly a preview of the frames around it.
fn is_other_photo(path: &str, task: &Task) -> bool {
    let is_gif = |(_, extension)| extension == "gif";
    BUILT_IN_FORMATS.is_picture(path)
        && task.storage().formats.precedence(path) == Some(Precedence::Fallback)
        && !BUILT_IN_FORMATS.split(path).is_some_and(is_gif)
}
