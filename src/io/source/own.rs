//! Sources that users supply.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::{FileTree, OnDisk, TreeFile, cut_short, is_below, is_ignored_file};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Bound;
use crate::runtime::digest::Digest;

/// A read-only tree of files of your own, such as rows of a database. Open it with
/// [`ReaderBuilder::from_source`](crate::ReaderBuilder::from_source).
/// [`MemorySource`](crate::MemorySource) is one for arrays in memory.
///
/// The files must not change while a reader is open. Many threads read at once.
///
/// A reader adds the file to your errors. Give [`ErrorKind::Io`] to a failure of the source
/// itself, such as a lost connection. A loader that skips bad samples stops at that, whereas it
/// takes [`ErrorKind::Missing`] and [`ErrorKind::Corrupt`] for faults of one sample.
pub trait DataSource: Send + Sync + 'static {
    /// What messages call the root.
    fn name(&self) -> &str;

    /// The path of each file below the root, such as `rgb/0.png`, and its length in bytes. No path
    /// may be listed twice. It is called once, when a reader is built.
    fn files(&self) -> Result<Vec<(String, u64)>>;

    /// Exactly these bytes of a file that `files` has listed. The range lies within its length.
    fn read(&self, path: &str, range: Range<u64>) -> Result<Vec<u8>>;

    /// Text that changes whenever any file does. Statistics are cached under it and the name.
    /// Default: `None`, and they are not cached.
    fn version(&self) -> Option<String> {
        None
    }
}

/// A user's source, with what every source has to offer around it.
pub(crate) struct OwnSource {
    source: Arc<dyn DataSource>,
    lengths: BTreeMap<String, u64>,
    version: String,
}

impl OwnSource {
    pub fn open(source: Arc<dyn DataSource>) -> Result<Self> {
        let mut lengths = BTreeMap::new();
        for (path, len) in source.files()? {
            if super::below_root(&path)? != path {
                let cause = format!("the source lists a file as {path:?}");
                return Err(Error::config(cause)
                    .with_help("write paths such as \"rgb/0.png\", with one / between parts"));
            }
            if lengths.contains_key(&path) {
                let cause = format!("the source lists the file {path:?} twice");
                return Err(Error::config(cause).with_help("give each file a path of its own"));
            }
            lengths.insert(path, len);
        }
        // Without a version, nothing that was stored for other contents may ever seem to fit.
        let unique = || RandomState::new().hash_one(()).to_string();
        Ok(Self {
            version: source.version().unwrap_or_else(unique),
            source,
            lengths,
        })
    }

    fn fetch(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        if range.end > self.size(path)? {
            return Err(cut_short(range.end));
        }
        let wanted = range.end - range.start;
        let bytes = self.source.read(path, range)?;
        if bytes.len() as u64 != wanted {
            let cause = format!("the source gave {} bytes in place of {wanted}", bytes.len());
            return Err(Error::new(ErrorKind::Io, cause)
                .with_help("make its `read` return exactly the range that it is asked for"));
        }
        Ok(bytes.into())
    }
}

impl FileTree for OwnSource {
    fn identity(&self) -> &str {
        self.source.name()
    }

    fn locate(&self, path: &str) -> String {
        match path {
            "" => self.source.name().to_owned(),
            _ => format!("{}/{path}", self.source.name()),
        }
    }

    fn list(&self, folder: &str, visit: &mut dyn FnMut(Result<TreeFile<'_>>)) -> Result<()> {
        for path in self.lengths.keys() {
            let is_inside = folder.is_empty() || is_below(folder, path);
            if is_inside && !is_ignored_file(&path[folder.len()..]) {
                visit(Ok(TreeFile::at(path)));
            }
        }
        Ok(())
    }

    fn read(&self, file: TreeFile<'_>, bound: Bound) -> Result<Bytes> {
        let len = self.size(file.path)?;
        let admitted = bound.admit(len, "the file");
        admitted.map_err(|error| error.in_file(self.locate(file.path)))?;
        self.read_range(file, 0..len)
    }

    fn read_range(&self, file: TreeFile<'_>, range: Range<u64>) -> Result<Bytes> {
        self.fetch(file.path, range)
            .map_err(|error| error.in_file(self.locate(file.path)))
    }

    fn size(&self, path: &str) -> Result<u64> {
        self.lengths.get(path).copied().ok_or_else(|| {
            Error::new(ErrorKind::Missing, "the source has no such file")
                .in_file(self.locate(path))
                .with_help("check the path")
        })
    }

    fn stamp(&self, path: &str) -> Result<u64> {
        let len = self.size(path)?;
        Ok(Digest::default().text(&self.version).number(len).finish())
    }

    fn on_disk(&self) -> OnDisk<'_> {
        OnDisk::Unknown
    }
}
