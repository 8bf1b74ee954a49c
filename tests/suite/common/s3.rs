//! The local S3 server that `.ci/s3-server.sh` starts, and a proxy in front of it.
#![allow(dead_code)]

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use candle_multitask::{MultiTaskReader, ReaderBuilder};
use futures_util::{StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};

const BUCKET: &str = "datasets";

pub fn server() -> SocketAddr {
    let port = std::env::var("MULTITASK_TEST_S3_PORT")
        .expect("source .ci/s3-server.sh and start the server first");
    ([127, 0, 0, 1], port.parse().unwrap()).into()
}

/// With an endpoint and keys, the client never looks for either anywhere else.
fn settings(address: SocketAddr) -> [(&'static str, String); 5] {
    let fixed = |name, value: &str| (name, value.to_owned());
    [
        ("aws_endpoint", format!("http://{address}")),
        fixed("aws_access_key_id", "tester"),
        fixed("aws_secret_access_key", "only-for-tests"),
        fixed("aws_region", "us-east-1"),
        fixed("aws_allow_http", "true"),
    ]
}

pub fn builder(address: SocketAddr, prefix: &str) -> ReaderBuilder {
    let builder = MultiTaskReader::builder(format!("s3://{BUCKET}/{prefix}"))
        .manifest()
        .no_cache();
    settings(address)
        .into_iter()
        .fold(builder, |builder, (key, value)| {
            builder.storage_option(key, value)
        })
}

fn with_store<T>(work: impl AsyncFnOnce(AmazonS3) -> object_store::Result<T>) -> T {
    let store = settings(server())
        .into_iter()
        .fold(AmazonS3Builder::new(), |store, (key, value)| {
            store.with_config(key.parse().unwrap(), value)
        });
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime
        .block_on(work(store.with_bucket_name(BUCKET).build().unwrap()))
        .unwrap()
}

pub fn upload(folder: &Path, prefix: &str) {
    let files = walkdir::WalkDir::new(folder)
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.is_file());
    with_store(async |store| {
        let put = async |path: std::path::PathBuf| {
            let key = object_store::path::Path::parse(format!(
                "{prefix}/{}",
                path.strip_prefix(folder).unwrap().display()
            ))?;
            store
                .put(&key, std::fs::read(&path).unwrap().into())
                .await
                .map(drop)
        };
        futures_util::stream::iter(files)
            .map(put)
            .buffer_unordered(8)
            .try_collect::<()>()
            .await
    });
}

pub fn remove(key: &str) {
    with_store(async |store| store.delete(&key.into()).await);
}

/// Forwards to the server, delays each request, counts, and can act as if the server were gone.
#[derive(Default)]
pub struct Proxy {
    pub requests: AtomicUsize,
    pub downloaded: AtomicUsize,
    pub is_down: AtomicBool,
}

impl Proxy {
    pub fn start(delay: Duration) -> (Arc<Self>, SocketAddr) {
        let (proxy, listener) = (
            Arc::new(Self::default()),
            TcpListener::bind("127.0.0.1:0").unwrap(),
        );
        let (address, shared) = (listener.local_addr().unwrap(), proxy.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let upstream = TcpStream::connect(server()).unwrap();
                for (from, to, delay) in [
                    (&client, &upstream, Some(delay)),
                    (&upstream, &client, None),
                ] {
                    let (proxy, from, to) = (
                        shared.clone(),
                        from.try_clone().unwrap(),
                        to.try_clone().unwrap(),
                    );
                    thread::spawn(move || proxy.pump(from, to, delay));
                }
            }
        });
        (proxy, address)
    }

    /// Requests have a `delay`, and each arrives in one piece as it has no body.
    fn pump(&self, mut from: TcpStream, mut to: TcpStream, delay: Option<Duration>) {
        let (mut buffer, _) = (vec![0; 1 << 18], to.set_nodelay(true));
        while let Ok(len @ 1..) = from.read(&mut buffer) {
            if let Some(delay) = delay {
                self.requests.fetch_add(1, SeqCst);
                thread::sleep(delay);
            } else {
                self.downloaded.fetch_add(len, SeqCst);
            }
            if self.is_down.load(SeqCst) || to.write_all(&buffer[..len]).is_err() {
                break;
            }
        }
        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    }
}
