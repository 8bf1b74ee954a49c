//! HDF5, which also hides behind Spring's `.flo5` and `.dsp5`.
//!
//! The crate is given bytes and no way to open files, so it cannot follow a link out of the file.

mod element;
mod lzf;
mod old_layout;
mod refusal;
mod stored;

use std::collections::HashSet;

use bytes::Bytes;
use hdf5_reader::error::Error as Hdf5Error;
use hdf5_reader::{Hdf5File, OpenOptions};
use refusal::{explain, root_cause};
pub(super) use stored::StoredArray;

use super::codec::{Codec, Probe};
use super::expansion::check_expansion;
use super::{DecodeOptions, Header};
use crate::array::Array;
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Limits;
use crate::wording;

/// Datasets are listed down to this many groups. Deeper ones can still be named by a key.
const DEEPEST_LISTING: usize = 32;

pub(super) const CODEC: Codec = Codec::new(read, Probe::Whole(probe)).with_keys(keys);

fn read(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Array> {
    chosen(bytes, options)?.read()
}

fn keys(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<Vec<String>> {
    Container::open(bytes, options.limits)?.paths()
}

fn probe(bytes: &[u8], options: &DecodeOptions<'_>) -> Option<Header> {
    // The crate cannot borrow its input.
    let stored = chosen(Bytes::copy_from_slice(bytes), options).ok()?;
    Some(stored.header)
}

fn chosen(bytes: Bytes, options: &DecodeOptions<'_>) -> Result<StoredArray> {
    let container = Container::open(bytes, options.limits)?;
    let path = match options.key {
        Some(key) => key.to_owned(),
        None => only_one(container.paths()?)?,
    };
    match container.find(&path, options.limits)? {
        Some(stored) => Ok(stored),
        None => Err(no_such_dataset(&path, &container.paths()?)),
    }
}

/// An open HDF5 file.
pub(super) struct Container {
    file: Hdf5File,
    file_len: u64,
}

impl Container {
    pub fn open(bytes: Bytes, limits: &Limits) -> Result<Self> {
        let file_len = bytes.len() as u64;
        let largest_array = limits.array().bytes.try_into().unwrap_or(usize::MAX);
        // Each chunk is read once, so a cache would only hold memory.
        let options = OpenOptions::default()
            .with_chunk_cache_bytes(0)
            .with_filter_registry(lzf::filters_with_lzf(largest_array))
            .with_max_chunk_bytes(largest_array)
            .with_max_object_header_bytes(bytes.len());
        let file = Hdf5File::from_owner(bytes, options).map_err(explain)?;
        let declared_len = file.superblock().eof_address;
        if declared_len > file_len {
            return Err(Error::corrupt(format!(
                "the HDF5 file is cut short: it has {file_len} of its {declared_len} bytes"
            )));
        }
        Ok(Self { file, file_len })
    }

    /// The paths of all datasets, in alphabetical order.
    pub fn paths(&self) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        // A link may lead back to a group that it is in.
        let mut visited = HashSet::new();
        let mut waiting = vec![(String::new(), self.file.root_group().map_err(explain)?)];
        while let Some((prefix, group)) = waiting.pop() {
            if !visited.insert(group.address()) {
                continue;
            }
            if prefix.matches('/').count() > DEEPEST_LISTING {
                let cause = "the HDF5 file's groups are nested too deeply to be searched";
                return Err(Error::new(ErrorKind::Unsupported, cause)
                    .with_help("give the dataset's whole path as the task's \"key\""));
            }
            let (groups, datasets) = group.member_names().map_err(explain)?;
            for name in datasets {
                paths.push(format!("{prefix}{name}"));
            }
            for name in groups {
                let inner = group.group(&name).map_err(explain)?;
                waiting.push((format!("{prefix}{name}/"), inner));
            }
        }
        paths.sort();
        Ok(paths)
    }

    /// The dataset at `path`, if there is one. It is an error if it cannot be read.
    pub fn find(&self, path: &str, limits: &Limits) -> Result<Option<StoredArray>> {
        match self.file.dataset(path) {
            Ok(dataset) => {
                let stored = StoredArray::new(&self.file, dataset, limits)?;
                // Chunks that were never written take no room.
                check_expansion(stored.header.shape.iter().product(), self.file_len, limits)?;
                Ok(Some(stored))
            }
            Err(error) => match root_cause(&error) {
                Hdf5Error::DatasetNotFound(_) | Hdf5Error::GroupNotFound(_) => Ok(None),
                _ => Err(explain(error)),
            },
        }
    }
}

fn only_one(mut paths: Vec<String>) -> Result<String> {
    if paths.len() > 1 {
        let cause = format!(
            "the HDF5 file has the datasets {}",
            wording::quoted_list(&paths)
        );
        return Err(Error::new(ErrorKind::Missing, cause)
            .with_help("name one of them with the task's \"key\""));
    }
    paths.pop().ok_or_else(no_datasets)
}

fn no_such_dataset(path: &str, paths: &[String]) -> Error {
    if paths.is_empty() {
        return no_datasets();
    }
    let known = wording::quoted_list(paths);
    let cause = format!("the HDF5 file has no dataset {path:?}, but {known}");
    Error::new(ErrorKind::Missing, cause).with_help(
        "name one of them with the task's \"key\"; links to other files are never followed",
    )
}

fn no_datasets() -> Error {
    Error::new(ErrorKind::Missing, "the HDF5 file holds no dataset")
        .with_help("save one in the file itself; links to other files are never followed")
}
