//! Reading files from all over a group, and setting aside those that differ from most.

use indexmap::{IndexMap, IndexSet};

use super::evidence::{Evidence, FileFacts, Look};
use super::{FileAccess, Guess, matrices};
use crate::array::{Array, Dtype};
use crate::error::{Error, Result};
use crate::inspect::init::hint::{self, Hint};
use crate::io::format::{self, DecodeOptions, PictureFacts, Pixels, Precedence};
use crate::io::source::File;
use crate::runtime::digest;
use crate::runtime::threads::guarded;
use crate::wording;

/// How many files of a group decide its kind.
const JUDGED_FILES: usize = 16;

/// The files of a group, or one array in each of them.
#[derive(Clone, Copy)]
pub(super) struct Files<'a> {
    pub access: &'a FileAccess<'a>,
    pub name: &'a str,
    pub hint: Option<Hint>,
    pub paths: &'a [&'a str],
    pub key: Option<&'a str>,
}

/// What one file holds.
pub(super) enum Contents {
    Image(Box<Evidence>),
    /// An array that has no pixels, such as a camera.
    Numbers(Array),
}

/// The judged files that are like most of them. Either `images` or `numbers` is empty.
#[derive(Default)]
pub(super) struct Majority {
    pub images: Vec<Evidence>,
    pub numbers: Vec<Array>,
    pub strays: Strays,
    /// Why the first of the unreadable files cannot be read.
    pub first_error: Option<Error>,
}

impl Majority {
    /// Whether no file could be read.
    pub fn is_empty(&self) -> bool {
        self.images.is_empty() && self.numbers.is_empty()
    }
}

/// The files that a guess does not go by.
#[derive(Default)]
pub(super) struct Strays {
    pub different: IndexSet<String>,
    pub unreadable: IndexSet<String>,
}

/// What the files of one task must have in common.
#[derive(PartialEq, Eq, Hash)]
enum Family {
    /// Labels may be stored in any dtype, and as greys, colours or a palette.
    Masks,
    /// Grey and colour photos go together.
    Photos(Dtype),
    Measurements {
        are_floats: bool,
        channels: usize,
    },
    /// Tables may differ in their number of rows.
    Numbers {
        columns: Option<usize>,
    },
}

impl Files<'_> {
    /// A few paths, evenly spread from the first to the last.
    pub fn judged_paths(&self) -> Vec<&str> {
        let count = self.paths.len().min(JUDGED_FILES);
        let last = self.paths.len() - 1;
        let steps = (count - 1).max(1);
        let spread = (0..count).map(|step| self.paths[step * last / steps]);
        spread.collect()
    }

    /// The extension that the first file has, in lower case.
    pub fn extension(&self) -> &str {
        let split = self.access.formats.split(self.paths[0]);
        split.map_or("", |(_, extension)| extension)
    }

    /// Whether their name or their key tells of labels that number the objects in an image.
    pub fn names_instances(&self) -> bool {
        let mut names = [self.name].into_iter().chain(self.key);
        names.any(hint::names_instances)
    }

    /// Reads the judged files.
    pub fn majority(&self) -> Result<Majority> {
        let mut majority = Majority::default();
        let mut families = IndexMap::<_, Vec<_>>::new();
        self.read_each(&self.judged_paths(), |path, read| match read {
            Ok(contents) => {
                let members = families.entry(self.family(&contents)).or_default();
                members.push((path.to_owned(), contents));
            }
            Err(error) => {
                majority.strays.unreadable.insert(path.to_owned());
                majority.first_error.get_or_insert(error);
            }
        })?;

        // On a tie, the name decides.
        families.sort_by_cached_key(|family, members| {
            let fits_name = (*family == Family::Masks) == (self.hint == Some(Hint::Labels));
            std::cmp::Reverse((members.len(), fits_name))
        });
        let mut families = families.into_values();
        let largest = families.next().unwrap_or_default();
        for (_, contents) in largest {
            match contents {
                Contents::Image(image) => majority.images.push(*image),
                Contents::Numbers(array) => majority.numbers.push(array),
            }
        }
        let other_paths = families.flatten().map(|(path, _)| path);
        majority.strays.different.extend(other_paths);
        Ok(majority)
    }

    /// Reads `paths` on all threads, and shows `visit` each result in order.
    pub fn read_each(
        &self,
        paths: &[&str],
        mut visit: impl FnMut(&str, Result<Contents>),
    ) -> Result<()> {
        let read = |index: usize| Ok(self.read(paths[index]));
        let collect = |index: usize, contents| {
            visit(paths[index], contents);
            Ok(())
        };
        let workers = self.access.workers;
        workers.run(self.name, paths.len(), read, collect)
    }

    pub fn read(&self, path: &str) -> Result<Contents> {
        let contents = guarded(|| self.decode(path));
        contents.map_err(|error| error.in_file(self.access.source.locate(path)))
    }

    pub fn bytes(&self, path: &str) -> Result<bytes::Bytes> {
        let access = self.access;
        access.source.read(File::at(path), access.limits.array())
    }

    pub fn options(&self, pixels: Pixels) -> DecodeOptions<'_> {
        DecodeOptions {
            key: self.key,
            pixels,
            ..DecodeOptions::plain(self.access.limits)
        }
    }

    fn decode(&self, path: &str) -> Result<Contents> {
        let bytes = self.bytes(path)?;
        let formats = self.access.formats;
        let array = format::read(
            formats,
            path,
            bytes.clone(),
            &self.options(Pixels::Channels),
        )?;
        if array.is_empty() {
            return Err(Error::shape("the array is empty"));
        }
        let is_picture = formats.is_picture(path);
        if !is_picture && (self.is_text(path) || !matrices::could_be_image(&array, self.hint)) {
            return Ok(Contents::Numbers(array));
        }

        let mut file = FileFacts {
            is_picture,
            is_lossy: false,
            has_alpha: false,
            indices: None,
            palette_hash: None,
        };
        if let Some(facts) = PictureFacts::of(&bytes) {
            file.is_lossy = facts.is_lossy;
            file.has_alpha = facts.has_alpha;
            let colors = facts.palette.as_ref().map(|it| it.colors.as_flattened());
            file.palette_hash = colors.map(digest::of_bytes);
            if facts.palette.is_some() || facts.bits < 8 {
                let options = self.options(Pixels::Stored);
                file.indices = Some(format::read(formats, path, bytes, &options)?);
            }
        }
        Ok(Contents::Image(Box::new(Evidence::of(array, file)?)))
    }

    fn is_text(&self, path: &str) -> bool {
        let formats = self.access.formats;
        let is_json = matches!(formats.split(path), Some((_, "json")));
        is_json || formats.precedence(path) == Some(Precedence::Text)
    }

    fn family(&self, contents: &Contents) -> Family {
        let image = match contents {
            Contents::Image(image) => image,
            Contents::Numbers(array) => {
                let columns = array.shape().last().copied();
                return Family::Numbers { columns };
            }
        };
        // A flat wall has as few depths as a mask has labels.
        let is_measured = self.hint.is_some_and(Hint::is_measured);
        match image.look() {
            Look::Mask if !is_measured => Family::Masks,
            Look::Photo if !is_measured => Family::Photos(image.dtype),
            _ => Family::Measurements {
                are_floats: image.dtype.is_float(),
                channels: image.channels,
            },
        }
    }
}

impl Strays {
    /// `guess`, with these files named among its doubts.
    pub fn noted_in(&self, mut guess: Guess) -> Guess {
        if !self.different.is_empty() {
            guess.has_unlike_files = true;
            let paths = wording::list(&self.different);
            guess = guess.with_doubt(format!("unlike the other files, and not judged: {paths}"));
        }
        if !self.unreadable.is_empty() {
            let paths = wording::list(&self.unreadable);
            guess = guess.with_doubt(format!("`multitask check` says why it cannot read {paths}"));
        }
        guess
    }
}
