//! Telling that a file on a disk has not changed, without reading it.

use std::fs::Metadata;
use std::time::{Duration, SystemTime};

use crate::runtime::digest::Digest;

/// A file's times move in ticks, which are two seconds long on FAT. A second write within one tick
/// leaves them as they are.
const LONGEST_TICK: Duration = Duration::from_secs(2);

/// A hash of a file's size, times and inode. Any later write gives the file another one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileVersion(u64);

impl FileVersion {
    /// A file has none while it is so new that another write might go unnoticed.
    pub(super) fn of(metadata: &Metadata) -> Option<Self> {
        let change = Change::of(metadata)?;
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
pub(super) fn time_of_change(metadata: &Metadata) -> Option<u64> {
    Some(nanoseconds(Change::of(metadata)?.time))
}

/// The last change to an inode. Programs can set the modification time, but not this one.
struct Change {
    device: u64,
    inode: u64,
    time: SystemTime,
}

impl Change {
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
