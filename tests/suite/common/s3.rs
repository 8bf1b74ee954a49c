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
use object_store::path::Path as Key;

const BUCKET: &str = "datasets";

pub fn server() -> SocketAddr {
    let port = std::env::var("MULTITASK_TEST_S3_PORT")
        .expect("source .ci/s3-server.sh and start the server first");
    ([127, 0, 0, 1], port.parse().unwrap()).into()
}

/// With an endpoint and keys, the client never looks for either anywhere else.
fn settings(address: SocketAddr) -> [(&'static str, String); 5] {
    [
        ("aws_endpoint", format!("http://{address}")),
        ("aws_access_key_id", "tester".to_owned()),
        ("aws_secret_access_key", "only-for-tests".to_owned()),
        ("aws_region", "us-east-1".to_owned()),
        ("aws_allow_http", "true".to_owned()),
    ]
}

pub fn builder(address: SocketAddr, prefix: &str) -> ReaderBuilder {
    let mut builder = MultiTaskReader::builder(format!("s3://{BUCKET}/{prefix}"))
        .manifest()
        .no_cache();
    for (key, value) in settings(address) {
        builder = builder.storage_option(key, value);
    }
    builder
}

fn with_store<T>(work: impl AsyncFnOnce(AmazonS3) -> object_store::Result<T>) -> T {
    let mut builder = AmazonS3Builder::new().with_bucket_name(BUCKET);
    for (key, value) in settings(server()) {
        builder = builder.with_config(key.parse().unwrap(), value);
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(work(builder.build().unwrap())).unwrap()
}

pub fn upload(folder: &Path, prefix: &str) {
    let files = walkdir::WalkDir::new(folder)
        .into_iter()
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.is_file());
    with_store(async |store| {
        let put = async |path: std::path::PathBuf| {
            let relative = path.strip_prefix(folder).unwrap();
            let key = Key::parse(format!("{prefix}/{}", relative.display()))?;
            store
                .put(&key, std::fs::read(&path).unwrap().into())
                .await?;
            Ok(())
        };
        let uploads = futures_util::stream::iter(files).map(put);
        uploads.buffer_unordered(8).try_collect::<()>().await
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

#[derive(Clone, Copy)]
enum Direction {
    Requests { delay: Duration },
    Responses,
}

impl Proxy {
    pub fn start(delay: Duration) -> (Arc<Self>, SocketAddr) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let proxy = Arc::new(Self::default());
        let shared = proxy.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let upstream = TcpStream::connect(server()).unwrap();
                shared.start_forwarding(&client, &upstream, Direction::Requests { delay });
                shared.start_forwarding(&upstream, &client, Direction::Responses);
            }
        });
        (proxy, address)
    }

    fn start_forwarding(self: &Arc<Self>, from: &TcpStream, to: &TcpStream, direction: Direction) {
        let proxy = self.clone();
        let from = from.try_clone().unwrap();
        let to = to.try_clone().unwrap();
        thread::spawn(move || proxy.forward(from, to, direction));
    }

    fn forward(&self, mut from: TcpStream, mut to: TcpStream, direction: Direction) {
        let _ = to.set_nodelay(true);
        let mut buffer = vec![0; 1 << 18];
        while let Ok(len @ 1..) = from.read(&mut buffer) {
            match direction {
                // A request has no body, so each arrives in one piece.
                Direction::Requests { delay } => {
                    self.requests.fetch_add(1, SeqCst);
                    thread::sleep(delay);
                }
                Direction::Responses => {
                    self.downloaded.fetch_add(len, SeqCst);
                }
            }
            if self.is_down.load(SeqCst) || to.write_all(&buffer[..len]).is_err() {
                break;
            }
        }
        let _ = from.shutdown(Shutdown::Both);
        let _ = to.shutdown(Shutdown::Both);
    }
}
