//! A dataset that lies in memory.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use super::format;
use super::source::DataSource;
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};

/// Arrays and files in memory, under the paths that they would have in a folder.
///
/// It has no [`version`](DataSource::version), so its statistics are never cached.
///
/// ```
/// use candle_multitask::{Array, Depth, MemorySource, ReaderBuilder};
///
/// let mut source = MemorySource::new();
/// source.add_array("depth/first.npy", &Array::new(vec![1.5f32, 2.5], [1, 2])?)?;
/// let reader = ReaderBuilder::from_source(source).task(Depth::new("depth")).build()?;
/// assert_eq!(reader.get(0)?["depth"].dims(), [1, 2, 1]);
/// # Ok::<(), candle_multitask::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct MemorySource {
    files: BTreeMap<String, Vec<u8>>,
}

impl MemorySource {
    /// A source with no files yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces a file, such as a PNG or `multitask.json`.
    pub fn add_file(&mut self, path: impl Into<String>, contents: impl Into<Vec<u8>>) {
        self.files.insert(path.into(), contents.into());
    }

    /// Adds a copy of an array, under a path that ends in `.npy` or `.npz`.
    pub fn add_array(&mut self, path: impl Into<String>, array: &Array) -> Result<()> {
        let path = path.into();
        let contents = format::write(&path, array, None, false)?;
        self.add_file(path, contents);
        Ok(())
    }
}

impl DataSource for MemorySource {
    fn name(&self) -> &str {
        "memory"
    }

    fn files(&self) -> Result<Vec<(String, u64)>> {
        let files = self.files.iter();
        Ok(files
            .map(|(path, contents)| (path.clone(), contents.len() as u64))
            .collect())
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let range = range.start as usize..range.end as usize;
        let part = self.files.get(path).and_then(|file| file.get(range));
        let missing = || Error::new(ErrorKind::Missing, "the source has no such file or range");
        part.map(<[u8]>::to_vec).ok_or_else(missing)
    }
}

impl fmt::Debug for MemorySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MemorySource({} files)", self.files.len())
    }
}
