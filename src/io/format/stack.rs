//! An npy or HDF5 array with the samples along its first axis, which is read one row at a time.

use super::{DecodeOptions, Formats, Header, npy};
use crate::array::Array;
use crate::error::{ErrorKind, Result};
use crate::io::source::RangedFile;
use crate::limits::Limits;

pub(crate) struct Stack {
    pub count: usize,
    /// That of one row.
    pub row: Header,
    elements: Elements,
}

enum Elements {
    /// They lie in the file as in memory, from this byte on.
    Plain(RangedFile, u64),
    #[cfg(feature = "hdf5")]
    Hdf5(Box<super::hdf5::StoredArray>),
}

impl Stack {
    /// Whether the file called `path` has a format of which single rows can be read.
    pub fn may_be_in(formats: &Formats, path: &str) -> bool {
        let format = formats.find(path).filter(|(it, _)| it.is_built_in);
        format.is_some_and(|(_, extension)| matches!(extension, "npy" | "h5" | "hdf5"))
    }

    /// `None` if the file has to be read whole. The limit on arrays applies to one row.
    pub fn open(file: RangedFile, options: &DecodeOptions<'_>) -> Result<Option<Self>> {
        match Self::find(file, options) {
            // A zip may have compressed the file.
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
            Ok(Some((header, elements))) if !header.shape.is_empty() => {
                let row = Header::new(header.dtype, &header.shape[1..]);
                row.byte_len(options.limits)?;
                let count = header.shape[0];
                Ok(Some(Self {
                    count,
                    row,
                    elements,
                }))
            }
            other => other.map(|_| None),
        }
    }

    fn find(file: RangedFile, options: &DecodeOptions<'_>) -> Result<Option<(Header, Elements)>> {
        let start = file.read(0..file.len().min(npy::PROBED_BYTES as u64))?;
        if file.in_tree().path.to_lowercase().ends_with(".npy") {
            let limits = &options.limits.array_bytes(u64::MAX);
            let view = npy::plain_elements_after(&start, file.len(), limits);
            return Ok(view.map(|(header, start)| (header, Elements::Plain(file, start))));
        }
        #[cfg(feature = "hdf5")]
        return super::hdf5::in_parts(file, options)
            .map(|it| Some((it.header.clone(), Elements::Hdf5(Box::new(it)))));
        #[cfg(not(feature = "hdf5"))]
        Ok(None)
    }

    pub fn read(&self, row: usize, limits: &Limits) -> Result<Array> {
        let len = self.row.byte_len(limits)? as u64;
        match &self.elements {
            Elements::Plain(file, start) => {
                let start = start + row as u64 * len;
                self.row.clone().into_array(file.read(start..start + len)?)
            }
            #[cfg(feature = "hdf5")]
            Elements::Hdf5(stored) => stored.read_row(row),
        }
    }
}
