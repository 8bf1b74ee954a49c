//! This crate's own binary files: named arrays in a safetensors file, with the name and version of
//! their format, and a checksum.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;

use bytes::Bytes;
use safetensors::SafeTensors;
use safetensors::tensor::Metadata;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::tensors::TensorFile;
use crate::array::{Array, Dtype, Element};
use crate::error::{Error, Result};
use crate::io::version::StoredFormat;

/// The metadata key whose value is `<name of the format> <version> <CRC-32>`.
const NOTE_KEY: &str = "multitask";

/// The sections of a file, by name.
#[derive(Default)]
pub(crate) struct ChecksummedFile {
    sections: BTreeMap<String, Array>,
    version: u64,
}

impl ChecksummedFile {
    pub fn put<T: Element>(&mut self, name: &str, elements: Vec<T>) -> Result<()> {
        let len = elements.len();
        self.sections
            .insert(name.to_owned(), Array::new(elements, [len])?);
        Ok(())
    }

    pub fn put_json(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        self.put(name, serde_json::to_vec(value).map_err(Error::config_from)?)
    }

    pub fn get<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        self.section(name)?.to_vec()
    }

    pub fn get_json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_slice(self.section(name)?.bytes())
            .map_err(|error| Error::corrupt(&error).with_source(error))
    }

    /// The version of the file that was read, or 0 if this one was made in memory.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn write(self, path: &Path, format: StoredFormat) -> Result<()> {
        let note = format!("{} {} {}", format.name, format.version, self.checksum());
        let sections: Vec<(String, Array)> = self.sections.into_iter().collect();
        TensorFile::new(&sections, Some((NOTE_KEY, note)))?.write(path)
    }

    pub fn read(path: &Path, format: StoredFormat) -> Result<Self> {
        std::fs::read(path)
            .map_err(Error::from)
            .and_then(|bytes| Self::parse(bytes.into(), format))
            .map_err(|error| error.in_file(path.display()))
    }

    pub fn parse(bytes: Bytes, format: StoredFormat) -> Result<Self> {
        let (json_len, metadata) = SafeTensors::read_metadata(&bytes)
            .map_err(|error| damaged(format, &error).with_source(error))?;
        let note = Note::find(&metadata, format)?;
        format.check(note.version)?;

        let data = bytes.slice(size_of::<u64>() + json_len..);
        let mut sections = BTreeMap::new();
        for (name, info) in metadata.tensors() {
            let Ok(dtype) = info.dtype.to_string().parse::<Dtype>() else {
                return Err(damaged(format, "a dtype is unknown"));
            };
            let (start, end) = info.data_offsets;
            let array = Array::from_bytes(dtype, info.shape.clone(), data.slice(start..end))?;
            sections.insert(name, array);
        }
        let file = Self {
            sections,
            version: note.version,
        };
        if file.checksum() != note.checksum {
            return Err(damaged(format, "its checksum does not match"));
        }
        Ok(file)
    }

    fn section(&self, name: &str) -> Result<&Array> {
        self.sections
            .get(name)
            .ok_or_else(|| Error::corrupt(format!("the section {name:?} is missing")))
    }

    /// The CRC-32, in hexadecimal, of each section's name, dtype and bytes, in order of name.
    fn checksum(&self) -> String {
        let mut hasher = crc32fast::Hasher::new();
        for (name, array) in &self.sections {
            hasher.update(format!("{name} {} ", array.dtype()).as_bytes());
            hasher.update(array.bytes());
        }
        format!("{:08x}", hasher.finalize())
    }
}

/// What a file says under [`NOTE_KEY`].
struct Note<'a> {
    version: u64,
    checksum: &'a str,
}

impl<'a> Note<'a> {
    fn find(metadata: &'a Metadata, format: StoredFormat) -> Result<Self> {
        if let Some(notes) = metadata.metadata()
            && let Some(text) = notes.get(NOTE_KEY)
            && let Some(after_name) = text.strip_prefix(format.name)
            && let Some((version, checksum)) = after_name.trim_start().split_once(' ')
        {
            let version = version.parse().map_err(|error| damaged(format, error))?;
            return Ok(Self { version, checksum });
        }
        Err(damaged(format, "it does not say what it is"))
    }
}

fn damaged(format: StoredFormat, cause: impl Display) -> Error {
    let name = format.name;
    Error::corrupt(format!("the {name} file is cut short or damaged ({cause})"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[test]
    fn a_file_keeps_its_version_and_only_a_release_that_knows_it_reads_it() -> Result<()> {
        let format = |version| StoredFormat {
            name: "test",
            version,
        };
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("file");
        let mut file = ChecksummedFile::default();
        file.put("numbers", vec![4u32, 5])?;
        file.write(&path, format(2))?;

        let read = ChecksummedFile::read(&path, format(3))?;
        assert_eq!(read.version(), 2);
        assert_eq!(read.get::<u32>("numbers")?, [4, 5]);
        let refusal = ChecksummedFile::read(&path, format(1)).err();
        assert_eq!(
            refusal.map(|error| error.kind()),
            Some(ErrorKind::Unsupported)
        );
        Ok(())
    }
}
