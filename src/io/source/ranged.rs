//! A large file of any tree, which is read in parts long after it was first looked at.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::{FileTree, OpenFile, TreeFile, changed};
use crate::error::{Error, Result};
use crate::limits::Bound;
use crate::runtime::cache::lock;

/// It keeps no file open, so there may be thousands. Once the file has changed, reading it fails,
/// since what is known of it would lead to other bytes.
#[derive(Clone)]
pub(crate) struct RangedFile {
    tree: Arc<dyn FileTree>,
    path: Arc<str>,
    len: u64,
    stamp: u64,
    /// Only a local file has these. Unlike the stamp, they stay when it gets a new link or owner.
    size_and_time: Option<u64>,
}

impl RangedFile {
    /// None of its bytes is read.
    pub fn open(tree: &Arc<dyn FileTree>, file: TreeFile<'_>) -> Result<Self> {
        let stamp = file.stamp.map_or_else(|| tree.stamp(file.path), Ok)?;
        let (len, size_and_time) = match tree.open_local(file, Bound::NONE)? {
            Some(open) => (open.len(), Some(open.size_and_time()?)),
            None => (tree.size(file.path)?, None),
        };
        Ok(Self {
            tree: tree.clone(),
            path: file.path.into(),
            len,
            stamp,
            size_and_time,
        })
    }

    pub fn in_tree(&self) -> TreeFile<'_> {
        TreeFile {
            path: &self.path,
            stamp: Some(self.stamp),
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn stamp(&self) -> u64 {
        self.stamp
    }

    pub fn is_local(&self) -> bool {
        self.size_and_time.is_some()
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.with_open(0, |open| open.read(range))
    }

    /// Opens it for `work`. If it is not local, each request fetches at least `ahead` bytes, which
    /// later reads may then use.
    pub fn with_open<T>(&self, ahead: u64, work: impl FnOnce(&OpenFile) -> Result<T>) -> Result<T> {
        let Some(size_and_time) = self.size_and_time else {
            let requests = Arc::new(ReadAhead {
                file: self.clone(),
                ahead,
                last: Mutex::default(),
                failure: Mutex::default(),
            });
            let result = work(&OpenFile::of_requests(requests.clone(), self.len));
            return result.map_err(|error| lock(&requests.failure).take().unwrap_or(error));
        };
        let open = self.tree.open_local(self.in_tree(), Bound::NONE)?;
        let open = open.ok_or_else(changed)?;
        let result = work(&open);
        // This comes last, so that it also notices a change during the read. Such a change
        // explains any other error.
        if open.size_and_time()? != size_and_time {
            return Err(changed().in_file(self.tree.locate(&self.path)));
        }
        result
    }
}

/// Serves many small reads from few requests.
pub(super) struct ReadAhead {
    file: RangedFile,
    ahead: u64,
    /// Where the last request started, and what it gave.
    last: Mutex<(u64, Bytes)>,
    /// A parser would take a failed request for damage in the file.
    failure: Mutex<Option<Error>>,
}

impl ReadAhead {
    /// `range` lies within the file.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let mut last = lock(&self.last);
        if range.start < last.0 || range.end > last.0 + last.1.len() as u64 {
            let file = &self.file;
            let end = range.start.saturating_add(self.ahead).min(file.len);
            let bytes = (file.tree).read_unchanged(file.in_tree(), range.start..range.end.max(end));
            let bytes = bytes.inspect_err(|error| *lock(&self.failure) = Some(error.clone()))?;
            *last = (range.start, bytes);
        }
        let within = |place: u64| (place - last.0) as usize;
        Ok(last.1.slice(within(range.start)..within(range.end)))
    }
}
