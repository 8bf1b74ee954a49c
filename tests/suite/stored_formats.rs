//! What version 1 of each format stored must open in every later release. Never write these fixtures again.

use candle_multitask::{MultiTaskReader, Statistics};

use crate::common::*;

fn open(name: &str) -> MultiTaskReader {
    MultiTaskReader::builder(fixture("v1").join(name))
        .manifest()
        .no_cache()
        .build()
        .unwrap()
}

#[test]
fn a_version_1_manifest_and_pack_open_whole() {
    for reader in [open("dataset"), open("pack")] {
        assert_eq!(reader.ids().collect::<Vec<_>>(), ["a", "b", "c"]);
        let raw = reader.get_raw("b").unwrap();
        assert_values(&raw["rgb"], &(10..28).map(f64::from).collect::<Vec<_>>());
        assert_values(&raw["depth"], &[NAN, 1., 2., 3., 4., 6.]);
        let flipped = reader.split("train").unwrap().get("a").unwrap();
        assert_values(&flipped["vehicle"], &[1., 1., 0., 1., 0., IGNORED]);
        assert_values(&flipped["camera"], &[2., 0., 1., 0., 2., 0.5, 0., 0., 1.]);
        // Red runs from 0 to 25 in the training samples.
        assert_near(&flat(&flipped["rgb"])[..3], &[0.24, 0.12, 0.], 1e-6);
        assert!(!reader.split("val").unwrap().get(0).unwrap().has("depth"));
    }
}

#[test]
fn version_1_statistics_open_whole() {
    for name in ["v1/statistics.json", "v1/pack/statistics.json"] {
        let statistics = Statistics::load(fixture(name)).unwrap();
        let (depth, label) = (
            statistics.task("depth").unwrap(),
            statistics.task("label").unwrap(),
        );
        assert_near(
            &[
                depth.count()[0] as f64,
                depth.min()[0],
                depth.max()[0],
                depth.mean()[0],
                depth.std()[0],
            ],
            &[10., 1., 6., 3.1, 2.49f64.sqrt()],
            1e-12,
        );
        assert_eq!(
            (
                label.class_counts(),
                label.ignored(),
                statistics.iter().count()
            ),
            (&[4, 7, 4][..], 3, 5)
        );
    }
}

#[test]
fn a_version_1_loader_state_resumes() {
    let state = std::fs::read_to_string(fixture("v1/loader-state.json"))
        .unwrap()
        .parse()
        .unwrap();
    let wanted: Vec<_> = numbers(&expected()["order_7_2"])[1..]
        .iter()
        .map(|&at| ["a", "b", "c"][at as usize])
        .collect();
    for reader in [open("dataset"), open("pack")] {
        let rest = reader
            .loader()
            .batch_size(2)
            .shuffle(7)
            .build()
            .unwrap()
            .resume(&state)
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        assert_eq!(rest.ids(), wanted);
    }
}
