//! This crate's own binary files: named arrays in a safetensors file, with a purpose, a version and a checksum.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use safetensors::SafeTensors;

use super::tensors::TensorFile;
use crate::array::{Array, Dtype, Element};
use crate::error::{Error, Result};
use crate::io::keys::check_version;

/// The metadata key whose value is `<purpose> <version> <CRC-32>`.
const SEAL: &str = "multitask";

/// The sections of a file, by name.
#[derive(Default)]
pub(crate) struct ChecksummedFile(BTreeMap<String, Array>);

impl ChecksummedFile {
    pub fn put<T: Element>(&mut self, name: &str, elements: Vec<T>) -> Result<()> {
        let len = elements.len();
        self.0.insert(name.to_owned(), Array::new(elements, [len])?);
        Ok(())
    }

    pub fn put_json(&mut self, name: &str, value: &impl serde::Serialize) -> Result<()> {
        self.put(name, serde_json::to_vec(value).map_err(Error::config)?)
    }

    fn section(&self, name: &str) -> Result<&Array> {
        self.0
            .get(name)
            .ok_or_else(|| Error::corrupt(format!("the section {name:?} is missing")))
    }

    pub fn get<T: Element>(&self, name: &str) -> Result<Vec<T>> {
        self.section(name)?.to_vec()
    }

    pub fn get_json<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_json::from_slice(self.section(name)?.bytes()).map_err(Error::corrupt)
    }

    /// Over each section's name, dtype and bytes, in the order of the names.
    fn checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for (name, array) in &self.0 {
            hasher.update(format!("{name} {} ", array.dtype()).as_bytes());
            hasher.update(array.bytes());
        }
        hasher.finalize()
    }

    pub fn write(self, path: &Path, purpose: &str) -> Result<()> {
        let seal = format!("{purpose} 1 {:08x}", self.checksum());
        TensorFile::new(&self.0.into_iter().collect::<Vec<_>>(), Some((SEAL, seal)))?.write(path)
    }

    pub fn read(path: &Path, purpose: &str) -> Result<Self> {
        let parsed = std::fs::read(path)
            .map_err(Error::from)
            .and_then(|bytes| Self::parse(bytes.into(), purpose));
        parsed.map_err(|error| error.in_file(path.display()))
    }

    pub fn parse(bytes: Bytes, purpose: &str) -> Result<Self> {
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::corrupt(format!(
                "the {purpose} file is cut short or damaged ({cause})"
            ))
        };
        let (header_len, metadata) =
            SafeTensors::read_metadata(&bytes).map_err(|error| damaged(&error))?;
        let seal = metadata.metadata().as_ref().and_then(|notes| {
            notes
                .get(SEAL)?
                .strip_prefix(purpose)?
                .trim_start()
                .split_once(' ')
        });
        let (version, checksum) = seal.ok_or_else(|| damaged(&"it has no seal"))?;
        check_version(version.parse().map_err(|error| damaged(&error))?)?;

        let (data, mut sealed) = (bytes.slice(8 + header_len..), Self::default());
        for (name, info) in metadata.tensors() {
            let dtype: Dtype = info
                .dtype
                .to_string()
                .parse()
                .map_err(|_| damaged(&"a dtype is unknown"))?;
            sealed.0.insert(
                name,
                Array::from_bytes(
                    dtype,
                    info.shape.clone(),
                    data.slice(info.data_offsets.0..info.data_offsets.1),
                )?,
            );
        }
        if format!("{:08x}", sealed.checksum()) != checksum {
            return Err(damaged(&"its checksum does not match"));
        }
        Ok(sealed)
    }
}
