//! Joins with a fixed number of samples from each dataset, and with pooled statistics.

use std::collections::HashSet;

use candle_multitask::transform::RandomCrop;
use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::*;

/// Readers of datasets with these numbers of samples. Each sample is one pixel, whose value tells
/// where among 60,000 its crop was drawn.
fn random_crops<const N: usize>(lengths: [usize; N]) -> [(Data, MultiTaskReader); N] {
    lengths.map(|samples| {
        let data = Data::new();
        for id in 0..samples {
            data.put(&format!("x/{id}.npy"), [1, 60_000], 0..60_000u16);
        }
        let builder = data.bare().task(Npz::new("x", 1));
        let reader = builder.transform(RandomCrop::new(1)).build().unwrap();
        (data, reader)
    })
}

fn join(parts: &[(Data, MultiTaskReader)]) -> LoaderBuilder {
    let mut builder = parts[0].1.loader();
    for (_, reader) in &parts[1..] {
        builder = builder.join(reader);
    }
    builder
}

/// One appearance of a sample.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Seen {
    dataset: usize,
    id: usize,
    crop: u32,
}

fn seen_in(batch: Result<Batch>) -> Vec<Seen> {
    let batch = batch.unwrap();
    let crops = flat(&batch["x"]);
    let seen_at = |slot: usize| Seen {
        dataset: batch.datasets()[slot],
        id: batch.ids()[slot].parse().unwrap(),
        crop: crops[slot] as u32,
    };
    (0..batch.len()).map(seen_at).collect()
}

fn epoch_of(builder: &LoaderBuilder, epoch: u64) -> Vec<Vec<Seen>> {
    let loader = builder.clone().build().unwrap();
    loader.epoch(epoch).map(seen_in).collect()
}

/// The ids that one dataset has given, in order.
fn ids_from(dataset: usize, batches: &[Vec<Seen>]) -> Vec<usize> {
    let own = batches.iter().flatten().filter(|x| x.dataset == dataset);
    own.map(|seen| seen.id).collect()
}

/// The batches of all ranks, step by step.
fn on_ranks(size: usize, batches_of: impl Fn(Rank) -> Vec<Vec<Seen>>) -> Vec<Vec<Seen>> {
    let ranks = (0..size).map(|index| batches_of(Rank::new(index, size).unwrap()));
    let ranks: Vec<_> = ranks.collect();
    assert!(ranks.iter().all(|own| own.len() == ranks[0].len()));
    let steps = (0..ranks[0].len()).flat_map(|step| ranks.iter().map(move |own| &own[step]));
    steps.cloned().collect()
}

#[track_caller]
fn assert_whole_passes(ids: &[usize], samples: usize) {
    for pass in ids.chunks(samples) {
        let distinct: HashSet<_> = pass.iter().collect();
        assert_eq!(distinct.len(), pass.len(), "{ids:?}");
    }
}

#[test]
fn an_epoch_lasts_until_every_sample_has_come() {
    let parts = random_crops([7, 3]);
    let builder = join(&parts).samples_per_batch([2, 1]);
    let batches = epoch_of(&builder, 0);
    assert_eq!(ids_from(0, &batches), [0, 1, 2, 3, 4, 5, 6, 0]);
    assert_eq!(ids_from(1, &batches), [0, 1, 2, 0]);

    let without_last = epoch_of(&builder.drop_last(true), 0);
    assert_eq!(without_last, batches[..3]);

    // The length follows the dataset that needs the most batches, which may be the smaller one.
    let batches = epoch_of(&join(&parts).samples_per_batch([9, 1]), 0);
    assert_eq!(ids_from(1, &batches), [0, 1, 2]);
    assert_eq!(ids_from(0, &batches).len(), 27);
}

#[test]
fn a_smaller_dataset_repeats_in_whole_passes_with_new_orders_and_draws() {
    let parts = random_crops([20, 6]);
    let builder = join(&parts).samples_per_batch([1, 2]).shuffle(3);
    let batches = epoch_of(&builder, 0);
    assert_eq!(batches.len(), 20);
    assert_whole_passes(&ids_from(0, &batches), 20);
    let small = ids_from(1, &batches);
    assert_whole_passes(&small, 6);
    assert_ne!(small[..6], small[6..12]);
    let distinct: HashSet<_> = batches.iter().flatten().collect();
    assert_eq!(distinct.len(), 60);

    assert_eq!(epoch_of(&builder.clone().threads(3), 0), batches);
    assert_ne!(ids_from(1, &epoch_of(&builder, 1)), small);
    assert_ne!(ids_from(1, &epoch_of(&builder.shuffle(4), 0)), small);
}

#[test]
fn every_rank_gets_the_same_counts_in_every_batch() {
    let parts = random_crops([9, 4, 1]);
    let builder = join(&parts).samples_per_batch([2, 3, 1]).shuffle(1);
    let alone = epoch_of(&builder, 0);
    assert_eq!(alone.len(), 5);
    for size in [2, 3, 5, 12] {
        let batches = on_ranks(size, |rank| epoch_of(&builder.clone().rank(rank), 0));
        assert_eq!(batches.len(), 5usize.next_multiple_of(size));
        assert_eq!(batches[..5], alone);
        for batch in &batches {
            let datasets: Vec<_> = batch.iter().map(|seen| seen.dataset).collect();
            assert_eq!(datasets, [0, 0, 1, 1, 1, 2]);
        }
        // The batches that keep ranks in step go on with each dataset's pass.
        assert_whole_passes(&ids_from(0, &batches), 9);
        assert_whole_passes(&ids_from(1, &batches), 4);
        let distinct: HashSet<_> = batches.iter().flatten().collect();
        assert_eq!(distinct.len(), 6 * batches.len());
    }
    let dropping = builder.drop_last(true);
    for size in [2, 3] {
        let batches = on_ranks(size, |rank| epoch_of(&dropping.clone().rank(rank), 0));
        assert_eq!(batches, alone[..4 / size * size]);
    }
}

#[test]
fn a_mixture_resumes_at_every_batch_on_any_number_of_ranks() -> TestResult {
    let parts = random_crops([11, 3]);
    let builder = join(&parts).samples_per_batch([2, 2]).shuffle(8);
    let whole = epoch_of(&builder, 2);
    let loader = builder.clone().build()?;
    for done in 0..=whole.len() {
        let mut epoch = loader.epoch(2);
        epoch.by_ref().take(done).for_each(drop);
        let state: LoaderState = epoch.state().to_string().parse()?;
        assert_eq!(state.position(), 4 * done as u64);
        for size in [1, 2] {
            let rest = on_ranks(size, |rank| {
                let loader = builder.clone().rank(rank).build().unwrap();
                loader.resume(&state).unwrap().map(seen_in).collect()
            });
            let left = whole.len() - done;
            assert_eq!(rest.len(), left.next_multiple_of(size));
            assert_eq!(rest[..left], whole[done..]);
        }
    }
    Ok(())
}

#[test]
fn a_state_of_another_mixture_is_refused() -> TestResult {
    let parts = random_crops([4, 3]);
    let loader = join(&parts).samples_per_batch([2, 1]).build()?;
    let state = loader.epoch(0).state();
    let others = [
        join(&parts).samples_per_batch([1, 2]),
        join(&parts).samples_per_batch([2, 1]).shuffle(0),
        join(&parts).batch_size(3),
    ];
    for other in others {
        let error = other.build()?.resume(&state).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::State);
        assert_says(&error, &["samples per batch"]);
    }

    let mut inside_a_batch = serde_json::to_value(&state)?;
    inside_a_batch["position"] = json!(4);
    let error = loader.resume(&serde_json::from_value(inside_a_batch)?);
    assert_says(&error.unwrap_err(), &["no batch starts at position 4"]);
    Ok(())
}

#[test]
fn options_that_contradict_a_mixture_are_refused() -> TestResult {
    let parts = random_crops([2, 2]);
    let mixed = || join(&parts).samples_per_batch([2, 1]);
    assert_eq!(first_batch(mixed().batch_size(3))?.len(), 3);
    let cases = [
        (mixed().batch_size(4), "add up to 3"),
        (mixed().weighted([1.0; 4], 4), "`weighted`"),
        (mixed().group_by_size(true), "`group_by_size`"),
        (
            mixed().evaluation_rank(Rank::default()),
            "`evaluation_rank`",
        ),
        (mixed().samples_per_batch([2]), "number of datasets is 2"),
        (mixed().samples_per_batch([]), "number of datasets is 2"),
        (mixed().samples_per_batch([2, 0]), "from dataset 1"),
        (mixed().samples_per_batch([usize::MAX, 1]), "too long"),
    ];
    for (builder, cause) in cases {
        let error = builder.build().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert_says(&error, &[cause]);
        assert!(error.help().is_some());
    }
    Ok(())
}

/// A dataset in which each sample of the task `x` is one pixel.
fn pixels(values: &[f32], more_keys: Value) -> Data {
    let data = Data::new();
    for (id, &value) in values.iter().enumerate() {
        data.put(&format!("x/{id}.npy"), [1, 1], [value]);
    }
    let manifest = json!({"tasks": {"x": plain(1)}, "normalization": "standardization"});
    data.describe(with(manifest, more_keys));
    data
}

fn pooled(first: &MultiTaskReader, second: &MultiTaskReader) -> LoaderBuilder {
    first.loader().join(second).batch_size(100)
}

// Together these have a mean of 5 and a std of 2.
const LOW: [f32; 3] = [2.0, 4.0, 4.0];
const HIGH: [f32; 5] = [4.0, 5.0, 5.0, 7.0, 9.0];

#[test]
fn pooled_statistics_are_those_of_all_datasets_together() -> TestResult {
    let low = pixels(&LOW, json!({}));
    let high = pixels(&HIGH, json!({}));
    let reader = low.open();
    let loader = pooled(&reader, &high.open()).build()?;
    let batch = loader.epoch(0).next().unwrap()?;
    assert_values(&batch["x"], &[-1.5, -0.5, -0.5, -0.5, 0., 0., 1., 2.]);

    let task = loader.task("x")?;
    let figures = task.statistics().unwrap();
    assert_eq!(figures.count(), [8]);
    let found = [figures.min(), figures.max(), figures.mean(), figures.std()].concat();
    assert_near(&found, &[2., 9., 5., 2.], 1e-14);
    let restored = task.restore(&batch["x"])?;
    assert_values(&restored, &[2., 4., 4., 4., 5., 5., 7., 9.]);

    assert_eq!(reader.task("x")?.statistics().unwrap().count(), [3]);
    assert_says(&loader.task("y").unwrap_err(), &["unknown task \"y\""]);
    Ok(())
}

#[test]
fn only_training_samples_are_pooled_and_each_dataset_counts_once() -> TestResult {
    let splits = json!({"splits": {"train": {"ids": ["0", "1", "2"]}, "val": {"ids": ["3"]}}});
    let low = pixels(&[2.0, 4.0, 4.0, 11.0], splits);
    let high = pixels(&HIGH, json!({}));
    let builder = pooled(&low.open().split("val")?, &high.open());
    let batch = first_batch(builder.join(&low.open().split("train")?))?;
    assert_values(&batch["x"], &[3., -0.5, 0., 0., 1., 2., -1.5, -0.5, -0.5]);
    Ok(())
}

#[test]
fn a_task_that_is_normalized_as_another_gets_its_pooled_statistics() -> TestResult {
    let next = with(plain(1), json!({"normalize_as": "x"}));
    let low = pixels(&LOW, json!({"tasks": {"x": plain(1), "next": next}}));
    for id in 0..3 {
        low.put(&format!("next/{id}.npy"), [1, 1], [9f32]);
    }
    let high = pixels(&HIGH, json!({}));
    for reader in [low.open(), low.open().with_tasks(["next"])?] {
        let loader = pooled(&reader, &high.open()).build()?;
        let batch = loader.epoch(0).next().unwrap()?;
        assert_values(&batch["next"], &[2., 2., 2., 0., 0., 0., 0., 0.]);
        assert_eq!(loader.tasks()?.len(), 2);
    }
    Ok(())
}

#[test]
fn without_pooling_the_loader_has_no_one_task_to_restore_with() -> TestResult {
    let low = pixels(&LOW, json!({}));
    let high = pixels(&HIGH, json!({}));
    let unpooled = pooled(&low.open(), &high.open()).pool_statistics(false);
    let loader = unpooled.build()?;
    let error = loader.task("x").unwrap_err();
    assert_says(&error, &["\"x\"", "datasets 0 and 1"]);
    assert_says(&error.help().unwrap(), &["pool_statistics"]);

    let alone = high.open().loader().build()?;
    assert_near(alone.task("x")?.statistics().unwrap().mean(), &[6.], 1e-14);
    Ok(())
}

#[test]
fn pooling_refuses_datasets_that_would_still_be_scaled_differently() {
    let low = pixels(&LOW, json!({}));
    let step = json!({"op": "normalize", "keys": ["x"], "mean": [1], "std": [2]});
    for keys in [
        json!({"normalization": "min_max"}),
        json!({"normalization": "none"}),
        json!({"transforms": [step]}),
    ] {
        let high = pixels(&HIGH, keys);
        let error = pooled(&low.open(), &high.open()).build().unwrap_err();
        assert_says(&error, &["\"x\"", "normalize it differently"]);
        assert_says(&error.help().unwrap(), &["`pool_statistics` to false"]);
    }
}

#[test]
fn given_statistics_are_pooled_if_they_are_complete_or_all_the_same() -> TestResult {
    let low = pixels(&LOW, json!({}));
    let high = pixels(&HIGH, json!({}));
    let saved = high.beside("statistics.json");
    high.open().statistics()?.save(&saved)?;
    let complete = high
        .builder()
        .statistics(Statistics::load(saved)?)
        .build()?;
    let batch = first_batch(pooled(&complete, &low.open()))?;
    assert_values(&batch["x"], &[-0.5, 0., 0., 1., 2., -1.5, -0.5, -0.5]);

    let partial = Statistics::from_iter([("x", TaskStatistics::from_mean_std([4.], [1.]))]);
    let given = |data: &Data| data.builder().statistics(partial.clone()).build();
    let batch = first_batch(pooled(&given(&low)?, &given(&high)?))?;
    assert_values(&batch["x"], &[-2., 0., 0., 0., 1., 1., 3., 5.]);

    let error = pooled(&given(&low)?, &high.open()).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Statistics);
    assert_says(&error, &["\"x\"", "cannot be pooled"]);
    Ok(())
}

#[test]
fn depth_in_different_spaces_is_not_joined() {
    let in_space = |space| json!({"tasks": {"x": {"kind": "depth", "space": space}}});
    let linear = pixels(&LOW, in_space("linear"));
    let log = pixels(&HIGH, in_space("log"));
    let error = linear.open().loader().join(&log.open()).build();
    assert_says(&error.unwrap_err(), &["\"x\"", "in the space log"]);
}

#[test]
fn clips_are_mixed_if_they_have_one_length() -> TestResult {
    let clips = |frames| json!({"frames": frames, "normalization": "none"});
    let pairs = pixels(&LOW, clips(json!([0, 1])));
    let wider_pairs = pixels(&HIGH, clips(json!([0, 3])));
    let joined = pairs.open().loader().join(&wider_pairs.open());
    let batch = first_batch(joined.samples_per_batch([1, 2]))?;
    assert_values(&batch["x"], &[2., 4., 4., 7., 5., 9.]);

    let single = pixels(&HIGH, json!({}));
    let error = pairs.open().loader().join(&single.open()).build();
    assert_says(&error.unwrap_err(), &["\"x\"", "in clips of length 2"]);
    Ok(())
}

#[test]
fn one_name_for_two_quantities_or_frames_is_refused() {
    let open = |task: &serde_json::Value, channels: usize| {
        let data = Data::new();
        data.put("x/0.npy", [1, 1, channels], vec![1f32; channels]);
        (data.describe(json!({"tasks": {"x": task}})).open(), data)
    };
    let in_world = json!({"kind": "normals", "frame": "world"});
    for (one, other, channels, named) in [
        (
            json!({"kind": "depth"}),
            json!({"kind": "disparity"}),
            1,
            "disparity",
        ),
        (
            json!({"kind": "normals", "axes": "rdf"}),
            in_world,
            3,
            "world's frame",
        ),
    ] {
        let (one, other) = (open(&one, channels), open(&other, channels));
        let joined = one.0.loader().join(&other.0).build();
        assert_says(&joined.map(drop).unwrap_err(), &[named]);
    }
}
