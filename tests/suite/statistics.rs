//! Statistics, their cache, and normalization.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use candle_core::{Device, Tensor};
use candle_multitask::*;
use serde_json::json;

use crate::common::*;

/// The mean and the population standard deviation, from two passes in f64 as NumPy takes them.
fn mean_and_std(values: &[f64]) -> [f64; 2] {
    let count = values.len() as f64;
    let first = values[0];
    let mean = first + values.iter().map(|value| value - first).sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    [mean, (squares / count).sqrt()]
}

#[track_caller]
fn assert_statistics(found: &TaskStatistics, channels: usize, values: &[f64]) {
    assert_eq!(found.count().len(), channels);
    for channel in 0..channels {
        let of_channel = values[channel..].iter().step_by(channels).copied();
        let finite: Vec<f64> = of_channel.filter(|value| value.is_finite()).collect();
        let min = finite.iter().copied().fold(f64::INFINITY, f64::min);
        let max = finite.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let [mean, std] = mean_and_std(&finite);

        assert_eq!(found.count()[channel], finite.len() as u64);
        let lists = [found.min(), found.max(), found.mean(), found.std()];
        let figures = lists.map(|list| list[channel]);
        assert_near(&figures, &[min, max, mean, std], 1e-7 * std);
    }
}

fn statistics_of_x(builder: ReaderBuilder) -> Result<TaskStatistics> {
    builder.build()?.statistics()?.task("x").cloned()
}

#[test]
fn statistics_skip_holes_and_weigh_pixels_in_any_dtype_and_channel_count() -> TestResult {
    use Dtype::*;
    let mut random = random(3);
    for dtype in [U8, I16, F16, F32, I64, F64] {
        for channels in [1, 2, 3, 5, 8, 12] {
            let data = Data::new();
            let mut values = Vec::new();
            for (id, width) in [9001, 1, 50].into_iter().enumerate() {
                let len = width * channels;
                let mut file: Vec<f64> = (0..len).map(|_| random(250) as f64).collect();
                // The first file has holes at its start and in one later stretch.
                if dtype.is_float() && id == 0 {
                    for index in (0..4200).chain(8000..8100) {
                        file[index] = [NAN, f64::INFINITY][index % 2];
                    }
                }
                values.extend(&file);
                let stored = Array::new(file, [1, width, channels])?.cast(dtype, Overflow::Wrap)?;
                stored.save(data.path(&format!("x/{id}.npy")))?;
            }
            let found = statistics_of_x(data.bare().task(Npz::new("x", channels)))?;
            assert_statistics(&found, channels, &values);
        }
    }
    Ok(())
}

#[test]
fn statistics_keep_their_precision_and_their_bits_at_any_thread_count() -> TestResult {
    for dtype in [Dtype::F32, Dtype::F64] {
        let data = Data::new();
        let mut random = random(4);
        let mut values = Vec::new();
        for id in 0..8 {
            let near_a_million = (0..40_000).map(|_| 1e6 + random(1000) as f64 * 3e-4);
            let file = Array::new(near_a_million.collect(), [200, 200])?;
            let file = file.cast(dtype, Overflow::Wrap)?;
            file.save(data.path(&format!("x/{id}.npy")))?;
            values.extend(file.to_vec::<f64>()?);
        }
        let builder = data.bare().task(Npz::new("x", 1)).no_cache();
        let on_one_thread = statistics_of_x(builder.clone().threads(1))?;
        assert_statistics(&on_one_thread, 1, &values);
        assert_eq!(statistics_of_x(builder.clone().threads(3))?, on_one_thread);

        let standardized = builder.normalization(Normalization::Standardization);
        let [mean, std] = mean_and_std(&flat(&all(&standardized.build()?)["x"]));
        assert_near(&[mean], &[0.], 0.01);
        assert_near(&[std], &[1.], 0.05);
    }
    Ok(())
}

#[test]
fn huge_and_tiny_values_keep_their_std_across_files_the_cache_and_a_merge() -> TestResult {
    for scale in [1e-200, 1e200, -1e307] {
        // Together these have a mean of 5 and a std of 2.
        let data = Data::counting(0);
        data.put("x/0.npy", [1, 3], [2., 4., 4.].map(|x| x * scale));
        data.put("x/1.npy", [1, 5], [4., 5., 5., 7., 9.].map(|x| x * scale));
        let measured = statistics_of_x(data.builder())?;
        let cached = statistics_of_x(data.builder())?;
        let doubled = measured.merge(&measured)?;
        for found in [measured, cached, doubled] {
            let figures = [found.mean()[0] / scale, found.std()[0] / f64::abs(scale)];
            assert_near(&figures, &[5., 2.], 1e-12);
        }
    }
    Ok(())
}

#[test]
fn classes_are_counted_and_a_channel_without_values_has_nulls() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 1, 2], [f32::NAN, 3.]);
    let labels = [&[2u8; 33][..], &[255, 0, 255, 0, 255, 0, 255]].concat();
    data.put("y/0.npy", [1, 40], labels);
    let labelled = with(classes(3), json!({"ignore": 255}));
    data.describe(json!({"tasks": {"x": plain(2), "y": labelled}}));
    let expected = json!({
        "version": 2,
        "split": null,
        "tasks": {
            "x": {
                "count": [0, 1],
                "min": [null, 3.0],
                "max": [null, 3.0],
                "mean": [null, 3.0],
                "std": [null, 0.0],
                "units": {},
            },
            "y": {"class_counts": [3, 0, 33], "image_pixels": [40, 0, 40], "ignored": 4},
        },
    });
    assert_eq!(data.open().statistics()?.to_json(), expected);
    Ok(())
}

/// The statistics of a dataset and of a task `copy` that repeats its `x`.
struct Measured {
    statistics: Statistics,
    /// How often the copy was derived, which is how often its input was read.
    reads: usize,
}

fn measure_with_copy(data: &Data, fingerprint: Option<&str>) -> Result<Measured> {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let mut copy = Derived::new("copy", 1, ["x"], move |inputs| {
        counter.fetch_add(1, Relaxed);
        Ok(inputs[0].clone())
    });
    if let Some(fingerprint) = fingerprint {
        copy = copy.with_fingerprint(fingerprint);
    }
    let statistics = data.builder().task(copy).build()?.statistics()?;
    let reads = calls.load(Relaxed);
    Ok(Measured { statistics, reads })
}

#[test]
fn only_new_and_changed_files_are_read_again() -> TestResult {
    let data = Data::counting(5);
    assert_eq!(measure_with_copy(&data, Some("1"))?.reads, 5);
    assert_eq!(measure_with_copy(&data, Some("1"))?.reads, 0);

    data.put("x/9.npy", [1, 1], [9f32]);
    data.put("x/0.npy", [1, 2], [5f32, 6.]);
    fs::remove_file(data.path("x/4.npy"))?;
    let Measured { statistics, reads } = measure_with_copy(&data, Some("1"))?;
    assert_eq!(reads, 2);
    assert_statistics(statistics.task("copy")?, 1, &[5., 6., 1., 2., 3., 9.]);
    let uncached = statistics_of_x(data.builder().no_cache())?;
    assert_eq!(*statistics.task("x")?, uncached);
    Ok(())
}

#[test]
fn a_pass_that_ends_early_caches_only_whole_files_and_writes_no_part() -> TestResult {
    let data = Data::counting(5);
    data.write("x/3.npy", "junk");
    assert!(measure_with_copy(&data, Some("1")).is_err());
    let parts = data.beside("parts");
    let written = data.open().write_statistics_part(Rank::default(), &parts);
    assert!(written.is_err() && !parts.exists());

    data.put("x/3.npy", [1, 1], [3f32]);
    let Measured { statistics, reads } = measure_with_copy(&data, Some("1"))?;
    assert_eq!(reads, 2);
    assert_statistics(statistics.task("copy")?, 1, &[0., 1., 2., 3., 4.]);
    Ok(())
}

#[test]
fn changed_settings_and_closures_are_never_served_from_the_cache() -> TestResult {
    let data = Data::counting(3);
    for fingerprint in [None, None, Some("1")] {
        assert_eq!(measure_with_copy(&data, fingerprint)?.reads, 3);
    }
    data.describe(json!({"tasks": {"x": with(plain(1), json!({"scale": 2}))}}));
    let scaled = measure_with_copy(&data, Some("1"))?.statistics;
    assert_eq!(scaled.task("copy")?.mean(), [2.0]);
    Ok(())
}

#[test]
fn a_damaged_or_unwritable_cache_only_costs_time() -> TestResult {
    let data = Data::counting(3);
    measure_with_copy(&data, Some("1"))?;
    for entry in fs::read_dir(data.beside("cache"))? {
        let file = entry?.path();
        let mut bytes = fs::read(&file)?;
        let near_the_end = bytes.len() - 10;
        bytes[near_the_end] ^= 0x10;
        fs::write(file, bytes)?;
    }
    let Measured { statistics, reads } = measure_with_copy(&data, Some("1"))?;
    assert_eq!(statistics.task("copy")?.mean(), [1.0]);
    assert_eq!(reads, 3);

    let not_a_folder = data.path("multitask.json");
    let found = statistics_of_x(data.builder().cache_dir(not_a_folder))?;
    assert_eq!(found.mean(), [1.0]);
    Ok(())
}

#[test]
fn parts_merge_to_the_bits_of_one_process_and_a_missing_part_is_noticed() -> TestResult {
    let parts = tempfile::tempdir()?;
    let reader = scene().build()?;
    reader.write_statistics_part(Rank::new(0, 3)?, parts.path())?;
    reader.write_statistics_part(Rank::new(1, 3)?, parts.path())?;
    let error = reader.merge_statistics(parts.path()).unwrap_err();
    assert_says(&error, &["rank 2 of 3", "every rank"]);

    reader.write_statistics_part(Rank::new(2, 3)?, parts.path())?;
    assert_eq!(reader.merge_statistics(parts.path())?, reader.statistics()?);
    Ok(())
}

#[test]
fn every_split_is_normalized_by_the_training_statistics_or_by_given_ones() -> TestResult {
    let data = Data::new();
    data.put("x/train/a.npy", [1, 2], [0u8, 4]);
    data.put("x/val/b.npy", [1, 2], [2u8, 8]);
    let manifest = json!({
        "tasks": {"x": plain(1)},
        "normalization": "standardization",
        "splits": {"train": {"prefix": "train/"}, "val": {"prefix": "val/"}},
    });
    let reader = data.describe(manifest.clone()).open();
    let val = reader.split("val")?;
    assert_values(&all(&val)["x"], &[0., 3.]);
    assert_values(&val.get_raw(0)?["x"], &[2., 8.]);

    let of_train = reader.split("train")?.statistics()?;
    let of_val = val.statistics()?;
    let of_both = of_train.task("x")?.merge(of_val.task("x")?)?;
    assert_statistics(&of_both, 1, &[0., 4., 2., 8.]);

    of_val.save(data.path("val.json"))?;
    data.describe(with(
        manifest,
        json!({"statistics": "val.json", "statistics_from": "val"}),
    ));
    assert_values(&data.batch()["x"], &[-5. / 3., -1. / 3., -1., 1.]);

    data.write("val.json", r#"{"tasks": {"x": {"min": [0], "max": [1]}}}"#);
    assert_eq!(data.refusal().kind(), ErrorKind::Statistics);
    Ok(())
}

#[test]
fn holes_and_constant_channels_normalize_to_zero() {
    let data = Data::new();
    data.put("x/0.npz", [1, 3, 2], [2., 7., 6., 7., f32::NAN, 7.]);
    let task = with(plain(2), json!({"mask": true}));
    for (normalization, expected) in [
        ("min_max", [0., 0., 1., 0., 0., 0.]),
        ("standardization", [-1., 0., 1., 0., 0., 0.]),
    ] {
        data.describe(json!({"tasks": {"x": task}, "normalization": normalization}));
        let batch = data.batch();
        assert_values(&batch["x"], &expected);
        assert_values(&batch["x.valid"], &[1., 1., 0.]);
    }
}

#[test]
fn an_outlier_is_zeroed_and_masked_clamped_or_kept() {
    let data = Data::new();
    // One 1 among 400 zeros lies √400 standard deviations from their mean.
    let values = (0..401).map(|index| f32::from(index == 400));
    data.put("x/0.npz", [1, 401], values);
    for (outliers, value, valid) in [("zero", 0., 0.), ("clamp", 10., 1.), ("keep", 20., 1.)] {
        let task = with(plain(1), json!({"mask": true, "outliers": outliers}));
        data.describe(json!({"tasks": {"x": task}, "normalization": "standardization"}));
        let batch = data.batch();
        let found = flat(&batch["x"]);
        assert_near(&[found[0], found[400]], &[-0.05, value], 1e-5);
        assert_eq!(flat(&batch["x.valid"])[400], valid);
    }
}

#[test]
fn a_task_normalizes_and_undoes_it_without_a_reader() -> TestResult {
    let mut task = Task::new(Npz::new("x", 2));
    let values = Tensor::new(&[[[3f32, 10.], [5., f32::NAN]]], &Device::Cpu)?;
    let error = task.normalize(&values).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Statistics);
    let one_channel = TaskStatistics::from_min_max([0.], [1.]);
    let refused = task.set_normalization(Normalization::MinMax, one_channel);
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Statistics);

    let range = TaskStatistics::from_min_max([1., 0.], [5., 40.]);
    task.set_normalization(Normalization::MinMax, range)?;
    let normalized = task.normalize(&values)?;
    assert_values(&normalized, &[0.5, 0.25, 1., 0.]);
    assert_values(&task.unnormalize(&normalized)?, &[3., 10., 5., 0.]);

    let moments = TaskStatistics::from_mean_std([4., 2.], [2., 4.]);
    task.set_normalization(Normalization::Standardization, moments)?;
    let standardized = task.standardize(&values)?;
    assert_values(&standardized, &[-0.5, 2., 0.5, 0.]);
    assert_values(&task.unstandardize(&standardized)?, &[3., 10., 5., 2.]);
    Ok(())
}

#[test]
fn a_readers_task_restores_true_units_and_their_range() -> TestResult {
    let data = Data::new();
    data.put("x/0.npy", [1, 2, 2], [-10f32, 300., 30., 500.]);
    data.describe(json!({
        "tasks": {"x": plain(2)},
        "normalization": "standardization",
        "transforms": [{"op": "permute"}],
    }));
    let reader = data.open();
    let task = reader.task("x")?;
    let sample = reader.get(0)?;
    assert_values(&sample["x"], &[-1., 1., -1., 1.]);
    assert_values(&task.restore(&sample["x"])?, &[-10., 30., 300., 500.]);

    // Of two channels, only the first is drawn.
    let range = task.plot_range(&sample["x"], &PlotOptions::new())?;
    assert_near(&range.map(f64::from), &[-10., 30.], 1e-4);
    Ok(())
}
