//! Datasets and packs on a real S3 server, and faults that a mock server acts out.

#[path = "common/s3.rs"]
mod local_s3;

use std::error::Error as _;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use candle_multitask::ErrorKind;
use candle_multitask::transform::Crop;
use local_s3::{Proxy, builder, server, upload};

use crate::common::*;
use crate::tables;

fn files_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

#[test]
#[ignore = "needs a local S3 server"]
fn more_than_a_page_of_objects_equals_the_folder() {
    let data = Data::counting(1100);
    data.put("x/a b+c%20&ü.npy", [1, 1], [0.5f32]);
    data.write("x/.hidden.npy", "junk");
    data.write("xx/0.npy", "another task's");
    upload(&data.root, "paged");

    let remote = builder(server(), "paged/").build().unwrap();
    let local = data.open();
    assert_eq!(remote.len(), 1101);
    assert_eq!(remote.statistics().unwrap(), local.statistics().unwrap());
    assert!(remote.ids().eq(local.ids()));
    assert!(contents(&all(&remote)) == contents(&all(&local)));
}

#[test]
#[ignore = "needs a local S3 server"]
fn a_crop_of_a_pack_downloads_only_its_rows_and_a_cut_shard_is_named() {
    let data = Data::counting(0);
    let row_numbers = (0..1_000_000).map(|index| (index / 1000) as f32);
    data.put("x/0.npy", [1000, 1000], row_numbers);
    let pack = Data::new();
    data.open().packer(&pack.root).write().unwrap();
    upload(&pack.root, "ranged");

    let (proxy, address) = Proxy::start(Duration::ZERO);
    let cropped = builder(address, "ranged").transform(Crop::new([0, 700], [2, 1]));
    let sample = cropped.clone().build().unwrap().get(0).unwrap();
    assert_values(&sample["x"], &[700., 701.]);
    assert!(proxy.downloaded.load(SeqCst) < 100_000);

    let cache = data.beside("downloads");
    let cached = builder(address, "ranged")
        .download_cache(cache, 1 << 30)
        .build()
        .unwrap();
    for _ in 0..2 {
        assert!(contents(&all(&cached)) == contents(&data.batch()));
    }
    assert!(proxy.downloaded.load(SeqCst) < 4_200_000);

    let name_of = |path: &Path| path.file_name().unwrap().to_str().unwrap().to_owned();
    let files = files_in(&pack.root);
    let shard = files
        .iter()
        .find(|path| name_of(path).starts_with("shard-"))
        .unwrap();
    fs::write(shard, &fs::read(shard).unwrap()[..1000]).unwrap();
    upload(&pack.root, "ranged");
    let cropped_and_cached = cropped
        .clone()
        .download_cache(data.beside("other"), 1 << 30);
    for reader in [cropped, cropped_and_cached] {
        let error = reader.build().unwrap().get(0).unwrap_err();
        assert_says(&error, &[&name_of(shard), "cut short"]);
    }
}

#[test]
#[ignore = "needs a local S3 server"]
fn tables_stacks_and_archives_equal_the_folder() {
    for form in tables::FORMS {
        upload(&tables::stored_as(form).root, &format!("form-{form}"));
        let remote = builder(server(), &format!("form-{form}")).build().unwrap();
        assert_eq!(tables::samples_in(&all(&remote)), Vec::from_iter(0..12));
    }
    let data = tables::parquet(&fs::read(fixture("tables/plain.parquet")).unwrap());
    upload(&data.root, "parquet");
    let remote = builder(server(), "parquet").build().unwrap();
    assert!(contents(&all(&remote)) == contents(&data.batch()));
}

#[test]
#[ignore = "needs a local S3 server"]
fn a_member_of_an_archive_downloads_only_itself_once_the_index_is_cached() {
    let data = tables::stored_as("tar");
    upload(&data.root, "members");
    let (proxy, address) = Proxy::start(Duration::ZERO);
    let cached = builder(address, "members").cache_dir(data.beside("indices"));
    cached.clone().build().unwrap();
    let indexing = proxy.downloaded.swap(0, SeqCst);
    let reader = cached.build().unwrap();
    let tars = 3 * fs::metadata(data.path("tars/p0.tar")).unwrap().len();
    assert!((indexing - proxy.downloaded.swap(0, SeqCst)) as u64 >= tars);
    assert_eq!(tables::samples_in(&reader.batch(["p1/2"], 0).unwrap()), [6]);
    assert!(proxy.downloaded.load(SeqCst) < 3000);
}

#[test]
#[ignore = "needs a local S3 server"]
fn wrong_keys_and_missing_objects_are_named() {
    upload(&Data::counting(2).root, "faults");
    let wrong_key = builder(server(), "faults").storage_option("AWS_SECRET_ACCESS_KEY", "wrong");
    assert_says(
        &wrong_key.build().unwrap_err(),
        &[
            "s3://datasets/faults",
            "SignatureDoesNotMatch",
            "AWS_ACCESS_KEY_ID",
        ],
    );
    let empty = builder(server(), "nothing");
    assert_says(&empty.build().unwrap_err(), &["no manifest"]);

    let reader = builder(server(), "faults").build().unwrap();
    local_s3::remove("faults/x/1.npy");
    let error = reader.get(1).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Missing);
    assert_eq!(error.file(), Some("s3://datasets/faults/x/1.npy"));
}

#[test]
#[ignore = "needs a local S3 server"]
fn a_server_that_goes_away_mid_epoch_is_an_error_and_the_epoch_resumes_after_it() {
    upload(&Data::counting(12).root, "outage");
    let (proxy, address) = Proxy::start(Duration::ZERO);
    let reader = builder(address, "outage")
        .storage_option("retry_seconds", "0.5")
        .build()
        .unwrap();
    let loader = reader
        .loader()
        .batch_size(2)
        .prefetch(1)
        .skip_corrupt(true)
        .build()
        .unwrap();
    let mut epoch = loader.epoch(0);
    epoch.next().unwrap().unwrap();

    proxy.is_down.store(true, SeqCst);
    let error = epoch.find_map(Result::err).unwrap();
    assert_eq!(error.kind(), ErrorKind::Io, "{error}");

    proxy.is_down.store(false, SeqCst);
    let mut rest = Vec::new();
    for batch in loader.resume(&epoch.state()).unwrap() {
        rest.extend(flat(&batch.unwrap()["x"]));
    }
    assert_eq!(rest[0].to_string(), error.sample().unwrap());
    assert_eq!(rest.last(), Some(&11.));
}

#[test]
#[ignore = "needs a local S3 server"]
fn the_download_cache_saves_requests_stays_fresh_and_keeps_to_its_limit() {
    let data = Data::counting(40);
    upload(&data.root, "cached");
    let (proxy, address) = Proxy::start(Duration::ZERO);
    let open = |folder: &Path, limit| {
        builder(address, "cached")
            .download_cache(folder, limit)
            .build()
            .unwrap()
    };

    let large = data.beside("large");
    let reader = open(&large, 1 << 20);
    all(&reader);
    fs::write(&files_in(&large)[0], "damaged").unwrap();
    let requests_before = proxy.requests.load(SeqCst);
    assert!(contents(&all(&reader)) == contents(&data.batch()));
    assert_eq!(proxy.requests.load(SeqCst) - requests_before, 1);

    data.put("x/0.npy", [1, 1], [77f32]);
    upload(&data.root, "cached");
    assert_values(&open(&large, 1 << 20).get(0).unwrap()["x"], &[77.]);

    let small = data.beside("small");
    all(&open(&small, 1000));
    let kept: u64 = files_in(&small)
        .iter()
        .map(|path| path.metadata().unwrap().len())
        .sum();
    assert!((1..=1000).contains(&kept));
}

/// Starts a server on this machine. `answer` is told how many requests came before, and gives the
/// status and the body.
fn mock(answer: fn(usize) -> (&'static str, &'static str)) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for (earlier_requests, mut client) in listener.incoming().flatten().enumerate() {
            // A request ends with an empty line.
            let mut lines = BufReader::new(&client).lines().map_while(Result::ok);
            lines.find(String::is_empty);
            let (status, body) = answer(earlier_requests);
            let headers = format!("Content-Length: {}\r\nConnection: close\r\n", body.len());
            let _ = write!(client, "HTTP/1.1 {status}\r\n{headers}\r\n{body}");
        }
    });
    address
}

const BUSY: (&str, &str) = ("503 Service Unavailable", "");

const EXPIRED: (&str, &str) = (
    "403 Forbidden",
    "<Error><Code>ExpiredToken</Code><Message>It&apos;s too old.</Message>\
     <Token-0>secret</Token-0></Error>",
);

#[test]
fn a_refusal_quotes_the_reason_of_the_server_and_nothing_else() {
    let error = builder(mock(|_| EXPIRED), "x").build().unwrap_err();
    assert_eq!(
        error.cause(),
        "the server denied access: \"ExpiredToken: It's too old.\""
    );
    assert!(error.source().unwrap().is::<object_store::Error>());

    let firewall = mock(|_| ("403 Forbidden", "Blocked by policy\n"));
    let error = builder(firewall, "x").build().unwrap_err();
    assert_eq!(
        error.cause(),
        "the server denied access: \"Blocked by policy\""
    );
}

#[test]
fn a_request_is_retried_more_than_five_times() {
    let address = mock(|earlier| if earlier < 7 { BUSY } else { EXPIRED });
    assert_says(
        &builder(address, "x").build().unwrap_err(),
        &["ExpiredToken"],
    );
}

#[test]
fn the_time_for_retries_can_be_set() {
    let address = mock(|_| BUSY);
    let error_with = |seconds: &str| {
        builder(address, "x")
            .storage_option("retry_seconds", seconds)
            .build()
            .unwrap_err()
    };
    assert_says(&error_with("0.2"), &["503", "retry_timeout: 200ms"]);
    assert_says(&error_with("-1"), &["retry_seconds cannot be \"-1\""]);
}

/// What the command says when it has only these settings, and every service is an empty mock.
/// It runs in a process of its own, so that it cannot find the credentials of whoever tests it.
#[cfg(feature = "cli")]
fn complaint_with(settings: &[(&str, &str)]) -> String {
    let address = format!("http://{}", mock(|_| ("404 Not Found", "")));
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_multitask"))
        .args(["check", "s3://datasets/x"])
        .env_clear()
        .env("AWS_METADATA_ENDPOINT", &address)
        .env("AWS_ENDPOINT_URL", &address)
        .env("AWS_ALLOW_HTTP", "true")
        .envs(settings.iter().copied())
        .output()
        .unwrap();
    assert!(!output.status.success());
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
#[cfg(feature = "cli")]
fn an_error_about_credentials_says_how_to_give_them_or_do_without() {
    let help = ["AWS_SKIP_SIGNATURE=true", "profiles in ~/.aws are not read"];
    let without_keys = complaint_with(&[]);
    assert_says(
        &without_keys,
        &["s3://datasets/x", "no credentials were found"],
    );
    assert_says(&without_keys, &help);
    assert_says(&complaint_with(&[("AWS_ACCESS_KEY_ID", "tester")]), &help);

    let unsigned = complaint_with(&[("AWS_SKIP_SIGNATURE", "True")]);
    assert!(!unsigned.contains("credentials"), "{unsigned}");
}

#[test]
#[ignore = "needs a local S3 server"]
fn turned_clips_of_a_pack_equal_the_folders_and_download_only_their_rows() -> TestResult {
    let data = Data::new();
    for frame in 0..2 {
        let numbers = (0..1_000_000).map(|index| (index + frame) as f32);
        data.put(&format!("x/{frame}.npy"), [1000, 1000], numbers);
    }
    let steps = serde_json::json!([
        {"op": "random_affine", "degrees": 30, "per_frame": true},
        {"op": "center_crop", "size": 20},
    ]);
    let tasks = serde_json::json!({"x": plain(1)});
    data.describe(serde_json::json!({"tasks": tasks, "frames": [0, 1], "transforms": steps}));
    let pack = Data::new();
    data.open().packer(&pack.root).write()?;
    upload(&pack.root, "turned");

    let (proxy, address) = Proxy::start(Duration::ZERO);
    let batch = all(&builder(address, "turned").build()?);
    assert_eq!(batch["x"].dims(), [1, 2, 20, 20, 1]);
    assert!(contents(&batch) == contents(&data.batch()));
    // Each frame needs about 30 of its 1,000 rows, which take 4,000 bytes each.
    assert!(proxy.downloaded.load(SeqCst) < 500_000);
    Ok(())
}

#[test]
#[ignore = "needs a local S3 server"]
fn the_limit_on_files_holds_for_one_that_is_in_the_download_cache() {
    // The array has 4 bytes, and its file has a header of 128 more.
    let data = Data::counting(1);
    upload(&data.root, "limited");
    let cached = builder(server(), "limited").download_cache(data.beside("downloads"), 1 << 20);
    cached.clone().build().unwrap().get(0).unwrap();

    let limited = cached.limits(candle_multitask::Limits::default().array_bytes(10));
    let error = limited.build().unwrap().get(0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit, "{error}");
}
