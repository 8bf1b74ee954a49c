//! Datasets and packs on a real S3 server.

#[path = "common/s3.rs"]
mod s3;

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use candle_multitask::ErrorKind;
use candle_multitask::transform::Crop;
use s3::{Proxy, builder, server, upload};

use crate::common::*;

#[test]
#[ignore = "needs a local S3 server"]
fn more_than_a_page_of_objects_equals_the_folder() {
    let data = Data::counting(1100);
    data.put("x/a b+c%20&ü.npy", [1, 1], [0.5f32]);
    data.write("x/.hidden.npy", "junk");
    data.write("xx/0.npy", "another task's");
    upload(&data.root, "paged");
    let (remote, local) = (builder(server(), "paged/").build().unwrap(), data.open());
    assert_eq!(
        (remote.len(), remote.statistics().unwrap()),
        (1101, local.statistics().unwrap())
    );
    assert!(remote.ids().eq(local.ids()) && contents(&all(&remote)) == contents(&all(&local)));
}

#[test]
#[ignore = "needs a local S3 server"]
fn a_crop_of_a_pack_downloads_only_its_rows_and_a_cut_shard_is_named() {
    let (data, pack, (proxy, address)) =
        (Data::counting(0), Data::new(), Proxy::start(Duration::ZERO));
    data.put(
        "x/0.npy",
        [1000, 1000],
        (0..1_000_000).map(|at| (at / 1000) as f32),
    );
    data.open().packer(&pack.root).write().unwrap();
    upload(&pack.root, "ranged");
    let crop = builder(address, "ranged").transform(Crop::new([0, 700], [2, 1]));
    assert_values(
        &crop.clone().build().unwrap().get(0).unwrap()["x"],
        &[700., 701.],
    );
    assert!(proxy.downloaded.load(SeqCst) < 100_000);
    let cached = builder(address, "ranged")
        .download_cache(data.beside("downloads"), 1 << 30)
        .build()
        .unwrap();
    assert!((0..2).all(|_| contents(&all(&cached)) == contents(&data.batch())));
    assert!(proxy.downloaded.load(SeqCst) < 4_200_000);

    let shard = std::fs::read_dir(&pack.root)
        .unwrap()
        .flatten()
        .find(|entry| entry.file_name().to_string_lossy().starts_with("shard-"))
        .unwrap();
    std::fs::File::options()
        .write(true)
        .open(shard.path())
        .unwrap()
        .set_len(1000)
        .unwrap();
    upload(&pack.root, "ranged");
    assert_says(
        &crop.build().unwrap().get(0).unwrap_err(),
        &[&shard.file_name().to_string_lossy(), "cut short"],
    );
}

#[test]
#[ignore = "needs a local S3 server"]
fn wrong_keys_and_missing_objects_are_named() {
    upload(&Data::counting(2).root, "faults");
    let denied = builder(server(), "faults")
        .storage_option("AWS_SECRET_ACCESS_KEY", "wrong")
        .build()
        .unwrap_err();
    assert_says(&denied, &["s3://datasets/faults", "AWS_ACCESS_KEY_ID"]);
    assert_says(
        &builder(server(), "nothing").build().unwrap_err(),
        &["no manifest"],
    );
    let reader = builder(server(), "faults").build().unwrap();
    s3::remove("faults/x/1.npy");
    let error = reader.get(1).unwrap_err();
    assert_eq!(
        (error.kind(), error.file()),
        (ErrorKind::Missing, Some("s3://datasets/faults/x/1.npy"))
    );
}

#[test]
#[ignore = "needs a local S3 server"]
fn a_server_that_goes_away_mid_epoch_is_an_error_and_the_epoch_resumes_after_it() {
    upload(&Data::counting(12).root, "outage");
    let (proxy, address) = Proxy::start(Duration::ZERO);
    let loader = builder(address, "outage")
        .build()
        .unwrap()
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
    let rest: Vec<f64> = loader
        .resume(&epoch.state())
        .unwrap()
        .flat_map(|batch| flat(&batch.unwrap()["x"]))
        .collect();
    assert_eq!(
        (rest[0].to_string().as_str(), rest.last()),
        (error.sample().unwrap(), Some(&11.))
    );
}

#[test]
#[ignore = "needs a local S3 server"]
fn the_download_cache_saves_requests_stays_fresh_and_keeps_to_its_limit() {
    let (data, (proxy, address)) = (Data::counting(40), Proxy::start(Duration::ZERO));
    upload(&data.root, "cached");
    let open = |folder: &str, bytes| {
        builder(address, "cached")
            .download_cache(data.beside(folder), bytes)
            .build()
            .unwrap()
    };
    let files = |folder: &str| {
        std::fs::read_dir(data.beside(folder))
            .unwrap()
            .map(|entry| entry.unwrap())
    };
    let reader = open("large", 1 << 20);
    all(&reader);
    std::fs::write(files("large").next().unwrap().path(), "damaged").unwrap();
    let before = proxy.requests.load(SeqCst);
    assert!(contents(&all(&reader)) == contents(&data.batch()));
    assert_eq!(proxy.requests.load(SeqCst) - before, 1);

    data.put("x/0.npy", [1, 1], [77f32]);
    upload(&data.root, "cached");
    assert_values(&open("large", 1 << 20).get(0).unwrap()["x"], &[77.]);
    all(&open("small", 1000));
    assert!(
        (1..=1000).contains(
            &files("small")
                .map(|entry| entry.metadata().unwrap().len())
                .sum::<u64>()
        )
    );
}
