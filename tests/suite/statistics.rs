//! Statistics, their cache, and normalization.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use candle_core::{Device, Tensor};
use candle_multitask::*;
use serde_json::json;

use crate::common::*;

/// Compares with two passes in f64, as NumPy takes them.
#[track_caller]
fn assert_statistics(found: &TaskStatistics, values: &[f64]) {
    let channels = found.count().len();
    for channel in 0..channels {
        let finite: Vec<f64> = values
            .iter()
            .skip(channel)
            .step_by(channels)
            .copied()
            .filter(|value| value.is_finite())
            .collect();
        let mean = finite[0]
            + finite.iter().map(|value| value - finite[0]).sum::<f64>() / finite.len() as f64;
        let std = (finite
            .iter()
            .map(|value| (value - mean).powi(2))
            .sum::<f64>()
            / finite.len() as f64)
            .sqrt();
        let [min, max] =
            [f64::min, f64::max].map(|pick| finite.iter().copied().reduce(pick).unwrap());
        assert_eq!(found.count()[channel], finite.len() as u64);
        assert_near(
            &[found.min(), found.max(), found.mean(), found.std()].map(|list| list[channel]),
            &[min, max, mean, std],
            1e-7 * std,
        );
    }
}

fn of_x(builder: ReaderBuilder) -> TaskStatistics {
    builder
        .build()
        .unwrap()
        .statistics()
        .unwrap()
        .task("x")
        .unwrap()
        .clone()
}

#[test]
fn statistics_skip_holes_and_weigh_pixels_in_any_dtype_and_channel_count() {
    let mut random = random(3);
    for (dtype, channels) in [
        Dtype::U8,
        Dtype::I16,
        Dtype::F16,
        Dtype::F32,
        Dtype::I64,
        Dtype::F64,
    ]
    .into_iter()
    .flat_map(|dtype| [1, 2, 3, 5, 8, 12].map(|channels| (dtype, channels)))
    {
        let (data, mut values) = (Data::new(), Vec::new());
        for (id, width) in [9001, 1, 50].into_iter().enumerate() {
            // The first file has holes at its start and in one later stretch.
            let is_hole = |at: usize| {
                dtype.is_float() && id == 0 && (at < 4200 || (8000..8100).contains(&at))
            };
            let file: Vec<f64> = (0..width * channels)
                .map(|at| {
                    if is_hole(at) {
                        [NAN, f64::INFINITY][at % 2]
                    } else {
                        random(250) as f64
                    }
                })
                .collect();
            Array::new(file.clone(), [1, width, channels])
                .unwrap()
                .cast(dtype, Overflow::Wrap)
                .unwrap()
                .save(data.path(&format!("x/{id}.npy")))
                .unwrap();
            values.extend(file);
        }
        assert_statistics(&of_x(data.bare().task(Npz::new("x", channels))), &values);
    }
}

#[test]
fn statistics_keep_their_precision_and_their_bits_at_any_thread_count() {
    for dtype in [Dtype::F32, Dtype::F64] {
        let (data, mut random, mut values) = (Data::new(), random(4), Vec::new());
        for id in 0..8 {
            let file = Array::new(
                (0..40_000)
                    .map(|_| 1e6 + random(1000) as f64 * 3e-4)
                    .collect(),
                [200, 200],
            )
            .unwrap()
            .cast(dtype, Overflow::Wrap)
            .unwrap();
            file.save(data.path(&format!("x/{id}.npy"))).unwrap();
            values.extend(file.to_vec::<f64>().unwrap());
        }
        let builder = data.bare().task(Npz::new("x", 1)).no_cache();
        assert_statistics(&of_x(builder.clone().threads(1)), &values);
        assert_eq!(
            of_x(builder.clone().threads(1)),
            of_x(builder.clone().threads(3))
        );
        let standardized = flat(
            &all(&builder
                .normalization(Normalization::Standardization)
                .build()
                .unwrap())["x"],
        );
        assert!((standardized.iter().sum::<f64>() / standardized.len() as f64).abs() < 0.01);
    }
}

#[test]
fn classes_are_counted_and_a_channel_without_values_has_nulls() {
    let data = Data::new();
    data.put("x/0.npy", [1, 1, 2], [f32::NAN, 3.]);
    data.put(
        "y/0.npy",
        [1, 40],
        (0..40u8).map(|at| {
            if at < 33 {
                2
            } else {
                [0, 255][usize::from(at) % 2]
            }
        }),
    );
    let statistics = data
        .describe(json!({"tasks": {"x": plain(2), "y": with(classes(3), json!({"ignore": 255}))}}))
        .open()
        .statistics()
        .unwrap();
    let x = json!({"count": [0, 1], "min": [null, 3.0], "max": [null, 3.0], "mean": [null, 3.0], "std": [null, 0.0]});
    assert_eq!(
        statistics.to_json(),
        json!({"version": 1, "tasks": {"x": x, "y": {"class_counts": [3, 0, 33], "ignored": 4}}})
    );
}

/// The dataset with a task that counts how often it is derived, which is how often its input is read.
fn counted(data: &Data, fingerprint: bool) -> (Statistics, usize) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let copy = Derived::new("copy", 1, ["x"], move |inputs| {
        counter.fetch_add(1, Relaxed);
        Ok(inputs[0].clone())
    });
    let reader = data
        .builder()
        .task(if fingerprint {
            copy.with_fingerprint("1")
        } else {
            copy
        })
        .build()
        .unwrap();
    (reader.statistics().unwrap(), calls.load(Relaxed))
}

#[test]
fn only_new_and_changed_files_are_read_again() {
    let data = Data::counting(5);
    assert_eq!([counted(&data, true).1, counted(&data, true).1], [5, 0]);
    data.put("x/9.npy", [1, 1], [9f32]);
    data.put("x/0.npy", [1, 2], [5f32, 6.]);
    fs::remove_file(data.path("x/4.npy")).unwrap();
    let (statistics, read) = counted(&data, true);
    assert_eq!(read, 2);
    assert_statistics(statistics.task("copy").unwrap(), &[5., 6., 1., 2., 3., 9.]);
    assert_eq!(
        *statistics.task("x").unwrap(),
        of_x(data.builder().no_cache())
    );
}

#[test]
fn changed_settings_and_closures_are_never_served_from_the_cache() {
    let data = Data::counting(3);
    assert_eq!(
        [
            counted(&data, false).1,
            counted(&data, false).1,
            counted(&data, true).1
        ],
        [3; 3]
    );
    data.describe(json!({"tasks": {"x": with(plain(1), json!({"scale": 2}))}}));
    assert_eq!(counted(&data, true).0.task("copy").unwrap().mean(), [2.0]);
}

#[test]
fn a_damaged_or_unwritable_cache_only_costs_time() {
    let data = Data::counting(3);
    counted(&data, true);
    for file in fs::read_dir(data.beside("cache"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let mut bytes = fs::read(&file).unwrap();
        let at = bytes.len() - 10;
        bytes[at] ^= 0x10;
        fs::write(file, bytes).unwrap();
    }
    let (statistics, read) = counted(&data, true);
    assert_eq!(
        (statistics.task("copy").unwrap().mean(), read),
        (&[1.0][..], 3)
    );
    assert_eq!(
        of_x(data.builder().cache_dir(data.path("multitask.json"))).mean(),
        [1.0]
    );
}

#[test]
fn parts_merge_to_the_bits_of_one_process_and_a_missing_part_is_noticed() {
    let (data, reader) = (Data::new(), scene().build().unwrap());
    (0..2).for_each(|rank| {
        reader
            .write_statistics_part(Rank::new(rank, 3).unwrap(), &data.root)
            .unwrap()
    });
    assert_says(
        &reader.merge_statistics(&data.root).unwrap_err(),
        &["train/16", "every rank"],
    );
    reader
        .write_statistics_part(Rank::new(2, 3).unwrap(), &data.root)
        .unwrap();
    assert_eq!(
        reader.merge_statistics(&data.root).unwrap(),
        reader.statistics().unwrap()
    );
}

#[test]
fn every_split_is_normalized_by_the_training_statistics_or_by_given_ones() {
    let data = Data::new();
    data.put("x/train/a.npy", [1, 2], [0u8, 4]);
    data.put("x/val/b.npy", [1, 2], [2u8, 8]);
    let manifest = json!({"tasks": {"x": plain(1)}, "normalization": "standardization", "splits": {"train": {"prefix": "train/"}, "val": {"prefix": "val/"}}});
    let reader = data.describe(manifest.clone()).open();
    let [train, val] = ["train", "val"].map(|name| reader.split(name).unwrap());
    assert_values(&all(&val)["x"], &[0., 3.]);
    assert_values(&val.get_raw(0).unwrap()["x"], &[2., 8.]);
    assert_statistics(
        &train
            .statistics()
            .unwrap()
            .task("x")
            .unwrap()
            .merge(val.statistics().unwrap().task("x").unwrap())
            .unwrap(),
        &[0., 4., 2., 8.],
    );

    val.statistics()
        .unwrap()
        .save(data.path("val.json"))
        .unwrap();
    assert_values(
        &data
            .describe(with(manifest, json!({"statistics": "val.json"})))
            .batch()["x"],
        &[-5. / 3., -1. / 3., -1., 1.],
    );
    data.write("val.json", r#"{"tasks": {"x": {"min": [0], "max": [1]}}}"#);
    assert_eq!(data.refusal().kind(), ErrorKind::Statistics);
}

#[test]
fn holes_and_constant_channels_normalize_to_zero() {
    let data = Data::new();
    data.put("x/0.npz", [1, 3, 2], [2., 7., 6., 7., f32::NAN, 7.]);
    for (mode, wanted) in [
        ("min_max", [0., 0., 1., 0., 0., 0.]),
        ("standardization", [-1., 0., 1., 0., 0., 0.]),
    ] {
        let batch = data
            .describe(json!({"tasks": {"x": with(plain(2), json!({"mask": true}))}, "normalization": mode}))
            .batch();
        assert_values(&batch["x"], &wanted);
        assert_values(&batch["x.valid"], &[1., 1., 0.]);
    }
}

#[test]
fn an_outlier_is_zeroed_and_masked_clamped_or_kept() {
    let data = Data::new();
    data.put("x/0.npz", [1, 401], (0..401).map(|at| f32::from(at == 400)));
    // One 1 among 400 zeros lies √400 standard deviations from their mean.
    for (outliers, value, valid) in [("zero", 0., 0.), ("clamp", 10., 1.), ("keep", 20., 1.)] {
        let batch = data.describe(json!({"tasks": {"x": with(plain(1), json!({"mask": true, "outliers": outliers}))}, "normalization": "standardization"})).batch();
        assert_near(
            &[
                flat(&batch["x"])[0],
                flat(&batch["x"])[400],
                flat(&batch["x.valid"])[400],
            ],
            &[-0.05, value, valid],
            1e-5,
        );
    }
}

#[test]
fn a_task_normalizes_and_undoes_it_without_a_reader() {
    let (mut task, values) = (
        Task::new(Npz::new("x", 2)),
        Tensor::new(&[[[3f32, 10.], [5., f32::NAN]]], &Device::Cpu).unwrap(),
    );
    assert_eq!(
        task.normalize(&values).unwrap_err().kind(),
        ErrorKind::Statistics
    );
    assert!(
        task.set_normalization(
            Normalization::MinMax,
            TaskStatistics::from_min_max([0.], [1.])
        )
        .is_err()
    );
    task.set_normalization(
        Normalization::MinMax,
        TaskStatistics::from_min_max([1., 0.], [5., 40.]),
    )
    .unwrap();
    assert_values(&task.normalize(&values).unwrap(), &[0.5, 0.25, 1., 0.]);
    assert_values(
        &task.unnormalize(&task.normalize(&values).unwrap()).unwrap(),
        &[3., 10., 5., 0.],
    );
    task.set_normalization(
        Normalization::Standardization,
        TaskStatistics::from_mean_std([4., 2.], [2., 4.]),
    )
    .unwrap();
    assert_values(&task.standardize(&values).unwrap(), &[-0.5, 2., 0.5, 0.]);
    assert_values(
        &task
            .unstandardize(&task.standardize(&values).unwrap())
            .unwrap(),
        &[3., 10., 5., 2.],
    );
}

#[test]
fn a_readers_task_restores_true_units_and_their_range() {
    let data = Data::new();
    data.put("x/0.npy", [1, 2, 2], [-10f32, 300., 30., 500.]);
    data.describe(
        json!({"tasks": {"x": plain(2)}, "normalization": "standardization", "transforms": [{"op": "permute"}]}),
    );
    let reader = data.open();
    let (task, sample) = (reader.task("x").unwrap(), reader.get(0).unwrap());
    assert_values(&sample["x"], &[-1., 1., -1., 1.]);
    assert_values(
        &task.restore(&sample["x"]).unwrap(),
        &[-10., 30., 300., 500.],
    );
    // Two channels are drawn as the first.
    assert_near(
        &task
            .plot_range(&sample["x"], &PlotOptions::new())
            .unwrap()
            .map(f64::from),
        &[-10., 30.],
        1e-4,
    );
}
