//! A folder of downloads with a size limit. Whatever goes wrong with it, the data is downloaded again.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use bytes::Bytes;

use crate::error::Result;
use crate::io::output;
use crate::runtime::digest::Digest;

/// Only files with this extension are counted or removed, as the folder may hold others.
const EXTENSION: &str = "download-v1";

pub(super) struct Downloads {
    folder: PathBuf,
    limit: u64,
    /// How much more this process may write before it looks at the folder again, which others may share.
    allowance: Mutex<u64>,
}

impl Downloads {
    pub fn open(folder: &Path, limit: u64) -> Self {
        Self {
            folder: folder.to_owned(),
            limit,
            allowance: Mutex::new(0),
        }
    }

    /// The bytes kept under `key`, or else those of `download`, which are then kept with a checksum after them.
    pub fn get(&self, key: &Digest, download: impl FnOnce() -> Result<Bytes>) -> Result<Bytes> {
        let path = self
            .folder
            .join(format!("{:032x}.{EXTENSION}", key.finish_wide()));
        if let Ok(kept) = fs::read(&path)
            && let Some((bytes, checksum)) = kept.split_last_chunk()
            && crc32fast::hash(bytes) == u32::from_le_bytes(*checksum)
            && !bytes.is_empty()
        {
            let len = bytes.len();
            return Ok(Bytes::from(kept).slice(..len));
        }
        let bytes = download()?;
        let (size, checksum) = (
            bytes.len() as u64 + 4,
            crc32fast::hash(&bytes).to_le_bytes(),
        );
        let mut allowance = self
            .allowance
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if size <= self.limit {
            if *allowance < size {
                *allowance = size.max(self.limit / 16);
                self.shrink_to(self.limit - *allowance);
            }
            *allowance -= size;
            let _ = output::write_with(&path, |file| {
                file.write_all(&bytes)
                    .and_then(|()| file.write_all(&checksum))
            });
        }
        Ok(bytes)
    }

    /// Removes the oldest downloads until the rest fit.
    fn shrink_to(&self, target: u64) {
        let _ = fs::create_dir_all(&self.folder);
        let describe = |entry: fs::DirEntry| -> Option<(SystemTime, u64, PathBuf)> {
            let (path, file) = (entry.path(), entry.metadata().ok()?);
            (path.extension()? == EXTENSION).then_some((file.modified().ok()?, file.len(), path))
        };
        let mut files: Vec<_> = fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(describe)
            .collect();
        files.sort_unstable();
        let mut kept = 0;
        for (_, size, path) in files.into_iter().rev() {
            kept += size;
            if kept > target {
                let _ = fs::remove_file(path);
            }
        }
    }
}
