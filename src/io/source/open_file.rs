//! A local file that is open for reading.
//!
//! Files are read, never mapped: a mapped file that shrinks would end the process with a bus error.

use std::ops::Range;
use std::path::Path;
use std::{fs, io};

use bytes::Bytes;
use rawzip::{FileReader, ReaderAt};

use super::cut_short;
use crate::error::{Error, Result};
use crate::runtime::memory::Scratch;

/// Its errors do not name the file.
pub(crate) struct OpenFile {
    reader: FileReader,
    len: u64,
}

impl OpenFile {
    pub(super) fn open(path: &Path) -> Result<Self> {
        // Opening a named pipe would wait for a writer for ever.
        if !fs::metadata(path)?.is_file() {
            return Err(Error::corrupt("it is not a plain file"));
        }
        let file = fs::File::open(path)?;
        // The length is asked for again, as another file may have taken the name in between.
        let len = file.metadata()?.len();
        Ok(Self {
            reader: file.into(),
            len,
        })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Exactly these bytes. A file that ends before them is corrupt.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.end > self.len {
            return Err(cut_short(range.end));
        }
        let mut buffer = Scratch::for_file((range.end - range.start) as usize, range.start)?;
        match self.read_exact_at(&mut buffer, range.start) {
            Ok(()) => Ok(buffer.freeze()),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(cut_short(range.end)),
            Err(error) => Err(error.into()),
        }
    }
}

impl ReaderAt for OpenFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        loop {
            match self.reader.read_at(buffer, offset) {
                // A signal may interrupt a read from a network disk, which is no fault of the file.
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }
}
