//! A folder of downloads with a size limit.
//!
//! Whatever goes wrong with it, the data is downloaded again, so its errors are not reported.

use std::cmp::Reverse;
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

/// Room is made for this part of the limit at a time, so that the folder is seldom listed.
const PARTS_OF_LIMIT: u64 = 16;

pub(super) struct Downloads {
    folder: PathBuf,
    limit: u64,
    /// How much more this process may write before it looks at the folder again, which other
    /// processes may share.
    allowance: Mutex<u64>,
}

impl Downloads {
    pub fn open(folder: &Path, limit: u64) -> Self {
        Self {
            folder: std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned()),
            limit,
            allowance: Mutex::new(0),
        }
    }

    /// The bytes kept under `key`, or else those of `download`, which are then kept.
    ///
    /// More than `longest` bytes are not read, so that `download` can refuse them.
    pub fn get(
        &self,
        key: &Digest,
        longest: u64,
        download: impl FnOnce() -> Result<Bytes>,
    ) -> Result<Bytes> {
        let name = format!("{:032x}.{EXTENSION}", key.finish_wide());
        let path = self.folder.join(name);
        if let Some(bytes) = read_intact(&path, longest) {
            return Ok(bytes);
        }
        let bytes = download()?;
        self.keep(&path, &bytes);
        Ok(bytes)
    }

    /// Writes `bytes` with their checksum after them.
    fn keep(&self, path: &Path, bytes: &[u8]) {
        let checksum = crc32fast::hash(bytes).to_le_bytes();
        let size = (bytes.len() + checksum.len()) as u64;
        if size > self.limit {
            return;
        }
        // The lock is held until the file is written, so that another thread counts it.
        let mut allowance = self
            .allowance
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if *allowance < size {
            *allowance = size.max(self.limit / PARTS_OF_LIMIT);
            let _ = fs::create_dir_all(&self.folder);
            self.shrink_to(self.limit - *allowance);
        }
        *allowance -= size;
        let _ = output::write_with(path, |file| {
            file.write_all(bytes)?;
            file.write_all(&checksum)
        });
    }

    /// Removes the oldest downloads until the rest take at most `target` bytes.
    fn shrink_to(&self, target: u64) {
        let Ok(entries) = fs::read_dir(&self.folder) else {
            return;
        };
        let mut downloads: Vec<Download> = entries.flatten().filter_map(Download::of).collect();
        downloads.sort_unstable_by_key(|download| Reverse(download.modified));
        let mut total = 0;
        for download in downloads {
            total += download.size;
            if total > target {
                let _ = fs::remove_file(download.path);
            }
        }
    }
}

/// A file in the folder.
struct Download {
    path: PathBuf,
    size: u64,
    modified: SystemTime,
}

impl Download {
    fn of(entry: fs::DirEntry) -> Option<Self> {
        let path = entry.path();
        if path.extension()? != EXTENSION {
            return None;
        }
        let metadata = entry.metadata().ok()?;
        Some(Self {
            path,
            size: metadata.len(),
            modified: metadata.modified().ok()?,
        })
    }
}

/// The bytes of a download, if it is there and its checksum matches.
fn read_intact(path: &Path, longest: u64) -> Option<Bytes> {
    let checksum_len = size_of::<u32>() as u64;
    if fs::metadata(path).ok()?.len() > longest.saturating_add(checksum_len) {
        return None;
    }
    let mut contents = fs::read(path).ok()?;
    let (bytes, checksum) = contents.split_last_chunk()?;
    // The checksum of nothing is 0, so four zeros that a crash left would pass for a download.
    if bytes.is_empty() || crc32fast::hash(bytes) != u32::from_le_bytes(*checksum) {
        return None;
    }
    contents.truncate(bytes.len());
    Some(contents.into())
}
