//! Reading small parts of a file, to find its header.

use rawzip::ReaderAt;

use crate::io::source::OpenFile;

/// A file of which any part can be read, whether it is in memory or open on a disk.
pub(super) struct Contents<'a> {
    pub reader: &'a dyn ReaderAt,
    pub len: u64,
}

impl<'a> Contents<'a> {
    pub fn in_memory(bytes: &'a &[u8]) -> Self {
        Self {
            reader: bytes,
            len: bytes.len() as u64,
        }
    }

    pub fn on_disk(file: &'a OpenFile) -> Self {
        Self {
            reader: file,
            len: file.len(),
        }
    }

    /// Fills `buffer` from `offset` on, as far as the file goes, and returns the filled part.
    pub fn read_at<'b>(&self, offset: u64, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        let len = self.len.checked_sub(offset)?.min(buffer.len() as u64);
        let filled = &mut buffer[..len as usize];
        self.reader.read_exact_at(filled, offset).ok()?;
        Some(filled)
    }
}
