//! A prefix in an S3 bucket, read through blocking calls.

mod client;
mod downloads;

use std::ops::Range;
use std::sync::mpsc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt};

use self::client::{CHECK_SETTINGS, Client, explain};
use self::downloads::Downloads;
use super::{FileTree, OnDisk, Remote, TreeFile, changed, cut_short, is_ignored_file};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Bound;
use crate::runtime::digest::Digest;
use crate::runtime::memory::Scratch;

/// Ranges are cached in aligned blocks, since no two random crops ask for the same range.
const BLOCK_BYTES: u64 = 1 << 20;

/// The number of the block that stands for a whole object in the cache.
const WHOLE_OBJECT: u64 = u64::MAX;

pub(super) struct Bucket {
    store: AmazonS3,
    url: String,
    /// Empty, or with a `/` at its end.
    prefix: String,
    identity: String,
    downloads: Option<Downloads>,
}

impl Bucket {
    /// Opens `bucket/prefix`.
    pub fn open(place: &str, remote: &Remote) -> Result<Self> {
        let place = place.trim_end_matches('/');
        let url = format!("s3://{place}");
        let (bucket, prefix) = match place.split_once('/') {
            Some((bucket, prefix)) => (bucket, format!("{prefix}/")),
            None => (place, String::new()),
        };
        let client =
            Client::connect(bucket, &remote.options).map_err(|error| error.in_file(&url))?;
        let cache = remote.cache.as_ref();
        Ok(Self {
            store: client.store,
            identity: format!("{} {url}", client.endpoint),
            url,
            prefix,
            downloads: cache.map(|(folder, limit)| Downloads::open(folder, *limit)),
        })
    }

    fn key(&self, path: &str) -> Result<Path> {
        Path::parse(format!("{}{path}", self.prefix)).map_err(Error::config_from)
    }

    /// Sends a request about one object, and waits for the answer.
    fn request<T, F>(&self, path: &str, send: impl FnOnce(AmazonS3, Path) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.key(path)
            .and_then(|key| client::wait_for(send(self.store.clone(), key)))
            .map_err(|error| error.in_file(self.locate(path)))
    }

    fn download_whole(&self, path: &str, bound: Bound) -> Result<Bytes> {
        self.request(path, |store, key| async move {
            let response = store.get(&key).await.map_err(explain)?;
            let len = bound.admit(response.meta.size, "the object")?;
            receive(response, Scratch::new(len)?).await
        })
    }

    /// The bytes of `range`, or as many of them as the object has. It must have `stamp`, if that is
    /// given.
    fn download_range(&self, path: &str, range: Range<u64>, stamp: Option<u64>) -> Result<Bytes> {
        let buffer = Scratch::new((range.end - range.start) as usize)?;
        let options = GetOptions::new().with_range(Some(range));
        self.request(path, |store, key| async move {
            match store.get_opts(&key, options).await {
                Ok(response) if stamp.is_some_and(|it| it != stamp_of(&response.meta)) => {
                    Err(changed())
                }
                Ok(response) => receive(response, buffer).await,
                Err(error) if client::is_past_the_end(&error) => Ok(Bytes::new()),
                Err(error) => Err(explain(error)),
            }
        })
    }

    /// As [`download_range`](Self::download_range), from the cached blocks that cover `range`.
    fn range_from_blocks(&self, file: TreeFile<'_>, range: Range<u64>) -> Result<Bytes> {
        let mut buffer = Scratch::new((range.end - range.start) as usize)?;
        let mut filled = 0;
        for block in range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES) {
            let block_start = block * BLOCK_BYTES;
            let download =
                || self.download_range(file.path, block_start..block_start + BLOCK_BYTES, None);
            let bytes = self.cached(file, &[block], BLOCK_BYTES, download)?;

            let start = range.start.saturating_sub(block_start) as usize;
            let end = (range.end - block_start).min(BLOCK_BYTES) as usize;
            let Some(part) = bytes.get(start..end) else {
                break;
            };
            buffer[filled..filled + part.len()].copy_from_slice(part);
            filled += part.len();
        }
        Ok(buffer.freeze().slice(..filled))
    }

    /// Looks in the cache first. A file without a stamp is not cached, as it might go stale.
    fn cached(
        &self,
        file: TreeFile<'_>,
        part: &[u64],
        longest: u64,
        download: impl FnOnce() -> Result<Bytes>,
    ) -> Result<Bytes> {
        let (Some(downloads), Some(stamp)) = (&self.downloads, file.stamp) else {
            return download();
        };
        let key = Digest::default()
            .text(&self.identity)
            .text(file.path)
            .number(stamp)
            .numbers(part.iter().copied());
        downloads.get(&key, longest, download)
    }

    fn list_objects(&self, folder: &str, mut visit: impl FnMut(&ObjectMeta)) -> Result<()> {
        let mut listing = self.store.list(Some(&self.key(folder)?));
        let (sender, receiver) = mpsc::channel();
        client::start(async move {
            while let Some(object) = listing.next().await {
                if sender.send(Some(object)).is_err() {
                    return;
                }
            }
            // The end is announced, so that a listing that broke off is not taken for a shorter
            // dataset.
            let _ = sender.send(None);
        })?;
        for message in receiver {
            match message {
                Some(object) => visit(&object.map_err(explain)?),
                None => return Ok(()),
            }
        }
        Err(Error::new(ErrorKind::Io, "the listing broke off").with_help(CHECK_SETTINGS))
    }
}

impl FileTree for Bucket {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn locate(&self, path: &str) -> String {
        format!("{}/{path}", self.url)
    }

    fn list(&self, folder: &str, visit: &mut dyn FnMut(Result<TreeFile<'_>>)) -> Result<()> {
        let listed = self.list_objects(folder, |object| {
            if let Some(path) = object.location.as_ref().strip_prefix(&self.prefix)
                && let Some(below_folder) = path.strip_prefix(folder)
                && !is_ignored_file(below_folder)
            {
                visit(Ok(TreeFile {
                    path,
                    stamp: Some(stamp_of(object)),
                }));
            }
        });
        listed.map_err(|error| error.in_file(self.locate(folder)))
    }

    fn read(&self, file: TreeFile<'_>, bound: Bound) -> Result<Bytes> {
        let download = || self.download_whole(file.path, bound);
        self.cached(file, &[WHOLE_OBJECT], bound.bytes, download)
    }

    fn read_range(&self, file: TreeFile<'_>, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let bytes = match self.downloads {
            Some(_) => self.range_from_blocks(file, range.clone())?,
            None => self.download_range(file.path, range.clone(), None)?,
        };
        if bytes.len() as u64 != range.end - range.start {
            return Err(cut_short(range.end).in_file(self.locate(file.path)));
        }
        Ok(bytes)
    }

    fn read_unchanged(&self, file: TreeFile<'_>, range: Range<u64>) -> Result<Bytes> {
        let len = range.end - range.start;
        self.cached(file, &[range.start, range.end], len, || {
            let bytes = self.download_range(file.path, range.clone(), file.stamp)?;
            if bytes.len() as u64 != len {
                return Err(changed().in_file(self.locate(file.path)));
            }
            Ok(bytes)
        })
    }

    fn size(&self, path: &str) -> Result<u64> {
        self.request(path, |store, key| async move {
            Ok(store.head(&key).await.map_err(explain)?.size)
        })
    }

    fn stamp(&self, path: &str) -> Result<u64> {
        self.request(path, |store, key| async move {
            let object = store.head(&key).await.map_err(explain)?;
            Ok(stamp_of(&object))
        })
    }

    fn on_disk(&self) -> OnDisk<'_> {
        OnDisk::No
    }
}

/// The body of a response, which must fit `buffer`.
async fn receive(response: GetResult, mut buffer: Scratch) -> Result<Bytes> {
    let mut chunks = response.into_stream();
    let mut filled = 0;
    while let Some(chunk) = chunks.try_next().await.map_err(explain)? {
        let Some(room) = buffer.get_mut(filled..filled + chunk.len()) else {
            return Err(Error::new(
                ErrorKind::Io,
                "the server sent more than it announced",
            ));
        };
        room.copy_from_slice(&chunk);
        filled += chunk.len();
    }
    Ok(buffer.freeze().slice(..filled))
}

fn stamp_of(object: &ObjectMeta) -> u64 {
    let tag = object
        .e_tag
        .as_deref()
        .unwrap_or_default()
        .trim_matches('"');
    // A listing and a download may round the time differently, so it counts only without a tag.
    let modified = tag
        .is_empty()
        .then(|| object.last_modified.timestamp() as u64);
    Digest::default()
        .text(tag)
        .number(object.size)
        .numbers(modified)
        .finish()
}
