//! A prefix in an S3 bucket, behind a synchronous face.

use std::ops::Range;
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{
    BackoffConfig, GetOptions, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
};
use tokio::runtime::{Builder, Runtime};

use super::downloads::Downloads;
use super::{File, Remote, Source, cut_short, is_litter};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Bound;
use crate::runtime::digest::Digest;
use crate::runtime::memory::Scratch;
use crate::runtime::threads;

/// Ranges are cached in aligned blocks, since no two random crops ask for the same one.
const CACHED_BLOCK: u64 = 1 << 20;

/// One for the process and never dropped, so that a reader may be used and dropped inside another runtime.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(threads::cores().min(8))
        .enable_all()
        .build()
});

pub(super) struct Bucket {
    store: Arc<AmazonS3>,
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
        let (bucket, prefix) = place
            .split_once('/')
            .map_or((place, String::new()), |(bucket, prefix)| {
                (bucket, format!("{prefix}/"))
            });
        let url = format!("s3://{place}");
        let backoff = BackoffConfig {
            init_backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(2),
            base: 2.0,
        };
        let retry = RetryConfig {
            backoff,
            max_retries: 5,
            retry_timeout: Duration::from_secs(60),
        };
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(bucket)
            .with_retry(retry);
        for (key, value) in &remote.options {
            builder =
                builder.with_config(key.to_lowercase().parse().map_err(Error::config)?, value);
        }
        let endpoint = builder
            .get_config_value(&AmazonS3ConfigKey::Endpoint)
            .unwrap_or_default();
        let store = Arc::new(
            builder
                .build()
                .map_err(|error| Error::config(error).in_file(&url).with_help(CHECK_SETTINGS))?,
        );
        let downloads = remote
            .cache
            .as_ref()
            .map(|(folder, bytes)| Downloads::open(folder, *bytes));
        Ok(Self {
            store,
            identity: format!("{endpoint} {url}"),
            url,
            prefix,
            downloads,
        })
    }

    /// Starts `request` on the runtime.
    fn start<F>(&self, path: &str, request: impl FnOnce(Arc<AmazonS3>, Path) -> F) -> Result<()>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let runtime = RUNTIME
            .as_ref()
            .map_err(|error| Error::new(ErrorKind::Io, error))?;
        let key = Path::parse(format!("{}{path}", self.prefix)).map_err(Error::config)?;
        runtime.spawn(request(self.store.clone(), key));
        Ok(())
    }

    /// Runs `request` and waits for its answer.
    fn ask<T: Send + 'static, F>(
        &self,
        path: &str,
        request: impl FnOnce(Arc<AmazonS3>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (sender, answer) = mpsc::channel();
        let started = self.start(path, |store, key| {
            let request = request(store, key);
            async move { drop(sender.send(request.await)) }
        });
        let lost = |_| {
            Error::new(ErrorKind::Io, "the request could not be sent").with_help(CHECK_SETTINGS)
        };
        started
            .and_then(|()| answer.recv().map_err(lost)?)
            .map_err(|error| error.in_file(self.locate(path)))
    }

    /// The bytes of `range` that the object has.
    fn download_range(&self, path: &str, range: Range<u64>) -> Result<Bytes> {
        let buffer = Scratch::new((range.end - range.start) as usize)?;
        self.ask(path, |store, key| async move {
            match store
                .get_opts(&key, GetOptions::new().with_range(Some(range.clone())))
                .await
            {
                Ok(response) => receive(response, buffer).await,
                Err(error) if error.to_string().contains("416 Range Not Satisfiable") => {
                    Ok(Bytes::new())
                }
                Err(error) => Err(failure(error)),
            }
        })
    }

    fn cached(
        &self,
        file: File<'_>,
        block: u64,
        download: impl FnOnce() -> Result<Bytes>,
    ) -> Result<Bytes> {
        let (Some(downloads), Some(stamp)) = (&self.downloads, file.stamp) else {
            return download();
        };
        downloads.get(
            &Digest::default()
                .text(&self.identity)
                .text(file.path)
                .numbers([stamp, block]),
            download,
        )
    }
}

const CHECK_SETTINGS: &str = "check the server, AWS_ENDPOINT_URL and AWS_REGION; an http:// endpoint needs AWS_ALLOW_HTTP=true";

fn failure(error: object_store::Error) -> Error {
    use object_store::Error::*;
    let mut cause = error.to_string();
    if let Some(deepest) =
        std::iter::successors(std::error::Error::source(&error), |error| error.source()).last()
        && !cause.contains(&deepest.to_string())
    {
        cause = format!("{cause}: {deepest}");
    }
    match error {
        NotFound { .. } => {
            Error::new(ErrorKind::Missing, "there is no such object").with_help("check the bucket and the prefix")
        }
        _ if matches!(error, PermissionDenied { .. } | Unauthenticated { .. }) || cause.contains("403 Forbidden") => {
            Error::new(ErrorKind::Io, "the server denied access").with_help(
                "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that they may list and read the bucket",
            )
        }
        _ => Error::new(ErrorKind::Io, cause).with_help(CHECK_SETTINGS),
    }
}

/// The body of a response, which must fit `buffer`.
async fn receive(response: GetResult, mut buffer: Scratch) -> Result<Bytes> {
    let (mut chunks, mut len) = (response.into_stream(), 0);
    while let Some(chunk) = chunks.try_next().await.map_err(failure)? {
        let room = buffer.get_mut(len..len + chunk.len());
        room.ok_or_else(|| Error::new(ErrorKind::Io, "the server sent more than it announced"))?
            .copy_from_slice(&chunk);
        len += chunk.len();
    }
    Ok(buffer.freeze().slice(..len))
}

fn stamp_of(object: &ObjectMeta) -> u64 {
    let tag = object
        .e_tag
        .as_deref()
        .unwrap_or_default()
        .trim_matches('"');
    Digest::default()
        .text(tag)
        .numbers([object.size, object.last_modified.timestamp() as u64])
        .finish()
}

impl Source for Bucket {
    fn identity(&self) -> &str {
        &self.identity
    }

    fn locate(&self, path: &str) -> String {
        format!("{}/{path}", self.url)
    }

    fn list(&self, folder: &str, visit: &mut dyn FnMut(Result<File<'_>>)) -> Result<()> {
        let (sender, objects) = mpsc::channel();
        self.start(folder, |store, key| async move {
            let mut pages = store.list(Some(&key));
            while let Some(object) = pages.next().await
                && sender.send(Some(object)).is_ok()
            {}
            drop(sender.send(None));
        })?;
        // The end is announced, so that a listing that broke off is not taken for a shorter dataset.
        let broken = |_| {
            Error::new(ErrorKind::Io, "the listing broke off")
                .in_file(self.locate(folder))
                .with_help(CHECK_SETTINGS)
        };
        while let Some(object) = objects.recv().map_err(broken)? {
            let object = object.map_err(|error| failure(error).in_file(self.locate(folder)))?;
            if let Some(path) = object.location.as_ref().strip_prefix(&self.prefix)
                && path
                    .strip_prefix(folder)
                    .is_some_and(|below| !below.split('/').any(is_litter))
            {
                visit(Ok(File {
                    path,
                    stamp: Some(stamp_of(&object)),
                }));
            }
        }
        Ok(())
    }

    fn read(&self, file: File<'_>, bound: Bound) -> Result<Bytes> {
        self.cached(file, u64::MAX, || {
            self.ask(file.path, |store, key| async move {
                let response = store.get(&key).await.map_err(failure)?;
                let buffer = Scratch::new(bound.admit(response.meta.size, "the object")?)?;
                receive(response, buffer).await
            })
        })
    }

    fn read_range(&self, file: File<'_>, range: Range<u64>) -> Result<Bytes> {
        let too_short = || cut_short(range.end).in_file(self.locate(file.path));
        let len = (range.end - range.start) as usize;
        if len == 0 {
            return Ok(Bytes::new());
        }
        if self.downloads.is_none() {
            return Some(self.download_range(file.path, range.clone())?)
                .filter(|bytes| bytes.len() == len)
                .ok_or_else(too_short);
        }
        let mut out = Scratch::new(len)?;
        for block in range.start / CACHED_BLOCK..range.end.div_ceil(CACHED_BLOCK) {
            let whole = block * CACHED_BLOCK..(block + 1) * CACHED_BLOCK;
            let bytes = self.cached(file, block, || {
                self.download_range(file.path, whole.clone())
            })?;
            let (start, end) = (range.start.max(whole.start), range.end.min(whole.end));
            let part = bytes
                .get((start - whole.start) as usize..(end - whole.start) as usize)
                .ok_or_else(too_short)?;
            out[(start - range.start) as usize..][..part.len()].copy_from_slice(part);
        }
        Ok(out.freeze())
    }

    fn stamp(&self, path: &str) -> Result<u64> {
        self.ask(path, |store, key| async move {
            Ok(stamp_of(&store.head(&key).await.map_err(failure)?))
        })
    }

    fn is_local(&self) -> bool {
        false
    }
}
