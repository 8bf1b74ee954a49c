//! A file that is open for reading, or a part of one, and telling that it has not changed.
//!
//! Files are read, never mapped: a mapped file that shrinks would end the process with a bus error.

use std::fs::Metadata;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, io};

use bytes::Bytes;
use rawzip::ReaderAt;

use super::cut_short;
use super::ranged::ReadAhead;
use crate::error::{Error, Result};
use crate::limits::Bound;
use crate::runtime::digest::Digest;
use crate::runtime::memory::Scratch;

/// Its errors do not name the file.
pub(crate) struct OpenFile {
    file: Backing,
    /// Where this part starts in the file.
    start: u64,
    len: u64,
    /// The CRC-32 that all of it must have, if an archive gives one.
    checksum: Option<u32>,
}

#[derive(Clone)]
enum Backing {
    Disk(Arc<fs::File>),
    Requests(Arc<ReadAhead>),
}

impl Backing {
    fn metadata(&self) -> io::Result<Metadata> {
        match self {
            Self::Disk(file) => file.metadata(),
            Self::Requests(_) => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}

impl OpenFile {
    /// A file of `len` bytes that lies on no disk of this machine.
    pub(super) fn of_requests(requests: Arc<ReadAhead>, len: u64) -> Self {
        Self {
            file: Backing::Requests(requests),
            start: 0,
            len,
            checksum: None,
        }
    }

    pub(super) fn open(path: &Path) -> Result<Self> {
        // Opening a named pipe would wait for a writer for ever. A plain file ignores this flag.
        let mut options = fs::File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
        let file = match options.read(true).open(path) {
            // Only a plain file gives this, while a file server has a lease on it.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => fs::File::open(path),
            opened => opened,
        }?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(Error::corrupt("it is not a plain file"));
        }
        let len = metadata.len();
        Ok(Self {
            file: Backing::Disk(Arc::new(file)),
            start: 0,
            len,
            checksum: None,
        })
    }

    /// These bytes, as a file of their own.
    pub(super) fn part(&self, range: Range<u64>) -> Result<Self> {
        if range.end > self.len {
            return Err(cut_short(range.end));
        }
        Ok(Self {
            file: self.file.clone(),
            start: self.start + range.start,
            len: range.end - range.start,
            checksum: None,
        })
    }

    pub(super) fn with_checksum(self, checksum: u32) -> Self {
        Self {
            checksum: Some(checksum),
            ..self
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// A number that changes whenever the file on the disk is written or replaced.
    pub fn stamp(&self) -> Result<u64> {
        stamp_of(&self.file.metadata()?)
    }

    /// Unlike the stamp, it stays the same when the file gets another name, link or owner.
    pub fn size_and_time(&self) -> Result<u64> {
        Ok(size_and_time(&self.file.metadata()?)?.finish())
    }

    /// The present version of the file on the disk, if it has one.
    pub fn version(&self) -> Option<FileVersion> {
        FileVersion::of(&self.file.metadata().ok()?)
    }

    /// Whether [`read_whole`](Self::read_whole) verifies it by an archive's checksum.
    pub fn has_checksum(&self) -> bool {
        self.checksum.is_some()
    }

    /// All of it, unless it is larger than `bound`.
    pub fn read_whole(&self, bound: Bound) -> Result<Bytes> {
        bound.admit(self.len, "the file")?;
        let bytes = self.read(0..self.len)?;
        match self.checksum {
            Some(checksum) if crc32fast::hash(&bytes) != checksum => Err(Error::corrupt(
                "the archive is damaged: the checksum of this file does not match",
            )),
            _ => Ok(bytes),
        }
    }

    /// Exactly these bytes. A file that ends before them is corrupt.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.end > self.len {
            return Err(cut_short(range.end));
        }
        if let Backing::Requests(requests) = &self.file {
            return requests.read(self.start + range.start..self.start + range.end);
        }
        let len = (range.end - range.start) as usize;
        let mut buffer = Scratch::for_file(len, self.start + range.start)?;
        match self.read_exact_at(&mut buffer, range.start) {
            Ok(()) => Ok(buffer.freeze()),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(cut_short(range.end)),
            Err(error) => Err(error.into()),
        }
    }
}

impl ReaderAt for OpenFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        #[cfg(unix)]
        use std::os::unix::fs::FileExt;
        #[cfg(windows)]
        use std::os::windows::fs::FileExt;

        let len = self.len.saturating_sub(offset).min(buffer.len() as u64) as usize;
        if len == 0 {
            return Ok(0);
        }
        let Backing::Disk(file) = &self.file else {
            let bytes = self.read(offset..offset + len as u64);
            buffer[..len].copy_from_slice(&bytes.map_err(io::Error::other)?);
            return Ok(len);
        };
        loop {
            #[cfg(unix)]
            let read = FileExt::read_at(&**file, &mut buffer[..len], self.start + offset);
            #[cfg(windows)]
            let read = file.seek_read(&mut buffer[..len], self.start + offset);
            match read {
                // A signal may interrupt a read from a network disk, which is no fault of the file.
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }
}

/// `cp -p`, rsync and archivers keep the modification time, but no program can set that of the
/// inode's last change. The inode's number is left out, as mounted buckets give each rank another.
pub(super) fn stamp_of(metadata: &fs::Metadata) -> Result<u64> {
    let digest = size_and_time(metadata)?;
    Ok(digest.numbers(time_of_change(metadata)).finish())
}

fn size_and_time(metadata: &fs::Metadata) -> Result<Digest> {
    let since_1970 = metadata.modified()?.duration_since(UNIX_EPOCH);
    let time = since_1970.unwrap_or_else(|earlier| earlier.duration());
    let fields = [metadata.len(), time.as_secs(), time.subsec_nanos().into()];
    Ok(Digest::default().numbers(fields))
}

/// A file's times move in ticks, which are two seconds long on FAT. A second write within one tick
/// leaves them as they are.
const LONGEST_TICK: Duration = Duration::from_secs(2);

/// A hash of a file's size, times and inode. Any later write gives the file another one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileVersion(u64);

impl FileVersion {
    /// A file has none while it is so new that another write might go unnoticed.
    pub(super) fn of(metadata: &Metadata) -> Option<Self> {
        let change = InodeChange::of(metadata)?;
        let modified = metadata.modified().ok()?;
        let age = SystemTime::now().duration_since(modified.max(change.time));
        if age.ok()? <= LONGEST_TICK {
            return None;
        }
        let digest = Digest::default()
            .numbers([metadata.len(), change.device, change.inode])
            .numbers([nanoseconds(modified), nanoseconds(change.time)]);
        Some(Self(digest.finish()))
    }
}

/// When a file's inode last changed, if the system tells.
fn time_of_change(metadata: &Metadata) -> Option<u64> {
    Some(nanoseconds(InodeChange::of(metadata)?.time))
}

/// The last change to an inode. Programs can set the modification time, but not this one.
struct InodeChange {
    device: u64,
    inode: u64,
    time: SystemTime,
}

impl InodeChange {
    #[cfg(unix)]
    fn of(metadata: &Metadata) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;

        let seconds = Duration::from_secs(metadata.ctime().try_into().ok()?);
        let fraction = Duration::from_nanos(metadata.ctime_nsec().try_into().ok()?);
        Some(Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            time: SystemTime::UNIX_EPOCH.checked_add(seconds.checked_add(fraction)?)?,
        })
    }

    #[cfg(not(unix))]
    fn of(_: &Metadata) -> Option<Self> {
        None
    }
}

/// How far a time is from 1970, in either direction.
fn nanoseconds(time: SystemTime) -> u64 {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH);
    let distance = since_1970.unwrap_or_else(|earlier| earlier.duration());
    distance.as_nanos() as u64
}
