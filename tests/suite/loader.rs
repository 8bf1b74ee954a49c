//! Order, resuming, ranks, joins and failures of the loader.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use candle_multitask::transform::{Permute, RandomCrop};
use candle_multitask::*;

use crate::common::{IGNORED, *};

/// The numbers that are the ids of each batch.
fn batches(epoch: impl Iterator<Item = Result<Batch>>) -> Vec<Vec<usize>> {
    epoch
        .map(|batch| {
            batch
                .unwrap()
                .ids()
                .iter()
                .map(|id| id.parse().unwrap())
                .collect()
        })
        .collect()
}

fn first_epoch(builder: LoaderBuilder) -> Vec<Vec<usize>> {
    batches(builder.build().unwrap().epoch(0))
}

fn ranks(size: usize) -> impl Iterator<Item = Rank> {
    (0..size).map(move |index| Rank::new(index, size).unwrap())
}

fn sorted(mut ids: Vec<usize>) -> Vec<usize> {
    ids.sort_unstable();
    ids
}

#[test]
fn batches_come_in_order_with_or_without_the_last() {
    let data = Data::counting(5);
    let builder = data.open().loader().batch_size(2);
    assert_eq!(
        first_epoch(builder.clone()),
        [vec![0, 1], vec![2, 3], vec![4]]
    );
    assert_eq!(
        first_epoch(builder.clone().drop_last(true)),
        [[0, 1], [2, 3]]
    );
    assert_eq!(
        builder.batch_size(0).build().unwrap_err().kind(),
        ErrorKind::Config
    );
}

#[test]
fn the_shuffle_and_the_draws_are_fixed_algorithms() {
    let (data, expected) = (Data::new(), expected());
    (0..20).for_each(|id| data.put(&format!("x/{id}.npy"), [1, 100], 0..100u8));
    let reader = data
        .bare()
        .task(Npz::new("x", 1))
        .transform(RandomCrop::new(1))
        .build()
        .unwrap();
    let order: Vec<f64> = batches(reader.loader().shuffle(42).build().unwrap().epoch(3))
        .concat()
        .iter()
        .map(|&id| id as f64)
        .collect();
    assert_eq!(order, numbers(&expected["order_42_3"]));
    assert_values(
        &reader
            .loader()
            .batch_size(20)
            .seed(42)
            .build()
            .unwrap()
            .epoch(3)
            .next()
            .unwrap()
            .unwrap()["x"],
        &numbers(&expected["crops_42_3"]),
    );
}

#[test]
fn the_stream_never_depends_on_threads_prefetch_batch_size_or_rank() {
    let reader = scene().split("train").build().unwrap();
    let stream = |builder: LoaderBuilder| -> Vec<_> {
        let samples = |batch: Batch| {
            (0..batch.len())
                .map(move |at| contents(&Batch::collate(&[batch.sample(at).unwrap()]).unwrap()))
        };
        builder
            .shuffle(9)
            .build()
            .unwrap()
            .epoch(1)
            .flat_map(|batch| samples(batch.unwrap()))
            .collect()
    };
    let plain = stream(reader.loader().threads(1).prefetch(1));
    assert!(stream(reader.loader().threads(5).prefetch(7).batch_size(3)) == plain);
    assert!(
        stream(reader.loader().batch_size(2).rank(Rank::new(1, 2).unwrap()))
            .iter()
            .eq(plain.iter().skip(1).step_by(2))
    );
}

#[test]
fn every_position_resumes_with_what_is_left_and_the_next_epoch_is_whole() {
    let data = Data::counting(128);
    let builder = data.open().loader().batch_size(2).shuffle(1);
    let (loader, other) = (
        builder.clone().prefetch(8).build().unwrap(),
        builder.threads(3).build().unwrap(),
    );
    let (all, mut epoch) = (batches(loader.epoch(4)), loader.epoch(4));
    assert_eq!(all.len(), 64);
    for consumed in 0..=64 {
        let state: LoaderState = epoch.state().to_string().parse().unwrap();
        assert_eq!((state.epoch(), state.position()), (4, 2 * consumed as u64));
        assert_eq!(batches(other.resume(&state).unwrap()), all[consumed..]);
        epoch.next();
    }
    assert_eq!(batches(other.epoch(5)).len(), 64);
}

#[test]
fn a_resume_on_other_ranks_covers_exactly_what_is_left() {
    let data = Data::counting(23);
    let builder = data.open().loader().shuffle(1);
    for steps in 0..=4 {
        let mut epochs: Vec<_> = ranks(3)
            .map(|rank| {
                builder
                    .clone()
                    .batch_size(2)
                    .rank(rank)
                    .build()
                    .unwrap()
                    .epoch(0)
            })
            .collect();
        let mut seen = epochs
            .iter_mut()
            .flat_map(|epoch| batches(epoch.take(steps)))
            .collect::<Vec<_>>()
            .concat();
        assert!(
            epochs
                .iter()
                .all(|epoch| epoch.state() == epochs[0].state())
        );
        for rank in ranks(2) {
            seen.extend(
                batches(
                    builder
                        .clone()
                        .batch_size(3)
                        .evaluation_rank(rank)
                        .build()
                        .unwrap()
                        .resume(&epochs[0].state())
                        .unwrap(),
                )
                .concat(),
            );
        }
        assert_eq!(sorted(seen), (0..23).collect::<Vec<_>>());
    }
}

#[test]
fn state_of_another_dataset_seed_or_order_is_refused() {
    let (data, longer, changed) = (Data::counting(4), Data::counting(5), Data::counting(4));
    changed.put("x/0.npy", [1, 1], [77f32]);
    let state = data
        .open()
        .loader()
        .shuffle(1)
        .build()
        .unwrap()
        .epoch(0)
        .state();
    for (builder, says) in [
        (longer.open().loader().shuffle(1), "another dataset"),
        (changed.open().loader().shuffle(1), "another dataset"),
        (data.open().loader().shuffle(2), "seed"),
        (data.open().loader().seed(1), "another order"),
    ] {
        assert_says(
            &builder.build().unwrap().resume(&state).unwrap_err(),
            &[says],
        );
    }
    let loader = Data::counting(4).open().loader().shuffle(1).build();
    assert!(loader.as_ref().unwrap().resume(&state).is_ok());
    assert!(
        loader
            .unwrap()
            .resume(
                &state
                    .to_string()
                    .replace("\"position\":0", "\"position\":5")
                    .parse()
                    .unwrap()
            )
            .is_err()
    );
    assert_says(
        &state
            .to_string()
            .replace("\"version\":1", "\"version\":2")
            .parse::<LoaderState>()
            .unwrap_err(),
        &["upgrade"],
    );
}

#[test]
fn ranks_keep_step_in_training_and_share_exactly_in_evaluation() {
    for (samples, size, batch_size) in [
        (10, 3, 1),
        (10, 3, 2),
        (10, 3, 3),
        (3, 7, 1),
        (3, 7, 2),
        (12, 2, 3),
        (1, 2, 4),
    ] {
        let data = Data::counting(samples);
        let builder = data.open().loader().batch_size(batch_size).shuffle(3);
        let training: Vec<_> = ranks(size)
            .map(|rank| first_epoch(builder.clone().rank(rank)))
            .collect();
        assert!(
            training
                .iter()
                .all(|batches| batches.len() == samples.div_ceil(size * batch_size))
        );
        let mut seen = sorted(training.concat().concat());
        seen.dedup();
        let evaluation: Vec<_> = ranks(size)
            .map(|rank| first_epoch(builder.clone().evaluation_rank(rank)).concat())
            .collect();
        assert_eq!(
            [seen, sorted(evaluation.concat())],
            [0; 2].map(|_| (0..samples).collect::<Vec<_>>())
        );
        assert!(samples != 10 || evaluation.iter().map(Vec::len).eq([4, 3, 3]));
        assert!(ranks(size).all(|rank| {
            first_epoch(builder.clone().rank(rank).drop_last(true))
                .concat()
                .len()
                == samples / (size * batch_size) * batch_size
        }));
    }
}

#[test]
fn weights_set_the_frequencies_and_each_repeat_is_drawn_anew() {
    let data = Data::new();
    (0..3).for_each(|id| data.put(&format!("x/{id}.npy"), [1, 100], 0..100u8));
    let builder = data
        .bare()
        .task(Npz::new("x", 1))
        .transform(RandomCrop::new(1))
        .build()
        .unwrap()
        .loader()
        .batch_size(2000);
    let batch = builder
        .clone()
        .weighted([1., 0., 3.], 2000)
        .build()
        .unwrap()
        .epoch(0)
        .next()
        .unwrap()
        .unwrap();
    let count = |id: &str| batch.ids().iter().filter(|drawn| *drawn == id).count();
    // The standard deviation of the first count is 19.
    assert!(count("0").abs_diff(500) < 80 && count("1") == 0);
    assert!((0..100).all(|crop| flat(&batch["x"]).contains(&f64::from(crop))));
    for weights in [&[1., 1.][..], &[0.; 3], &[1., -1., 1.], &[1., NAN, 1.]] {
        assert!(builder.clone().weighted(weights, 5).build().is_err());
    }
}

#[test]
fn batches_grouped_by_size_collate_resume_and_keep_ranks_in_step() {
    let data = Data::counting(0);
    (0..20).for_each(|id| {
        data.put(
            &format!("x/{id}.npy"),
            [1, 1 + id % 3],
            vec![0u8; 1 + id % 3],
        )
    });
    let builder = data
        .open()
        .loader()
        .batch_size(3)
        .shuffle(2)
        .group_by_size(true);
    let (all, loader) = (
        first_epoch(builder.clone()),
        builder.clone().build().unwrap(),
    );
    assert!(
        all.iter()
            .all(|ids| ids.iter().all(|id| id % 3 == ids[0] % 3))
    );
    assert_eq!(
        (all.len(), sorted(all.concat())),
        (3 + 3 + 2, (0..20).collect())
    );
    let mut epoch = loader.epoch(0);
    for consumed in 0..=all.len() {
        assert_eq!(
            batches(loader.resume(&epoch.state()).unwrap()),
            all[consumed..]
        );
        epoch.next();
    }
    assert!(ranks(3).all(|rank| first_epoch(builder.clone().rank(rank)).len() == 3));
}

#[test]
fn a_join_has_all_tasks_and_masks_what_a_sample_lacks() {
    let (first, second) = (Data::counting(2), Data::counting(1));
    second.put("y/0.npy", [1, 1], [1u8]);
    let labelled = second
        .builder()
        .task(Classification::new("y", 2))
        .build()
        .unwrap();
    let batch = first
        .open()
        .loader()
        .join(&labelled)
        .batch_size(3)
        .build()
        .unwrap()
        .epoch(0)
        .next()
        .unwrap()
        .unwrap();
    assert_eq!(
        (batch.datasets(), batch.present("y").unwrap()),
        (&[0, 0, 1][..], &[false, false, true][..])
    );
    for (key, values) in [
        ("x", [0., 1., 0.]),
        ("x.valid", [1.; 3]),
        ("y", [IGNORED, IGNORED, 1.]),
        ("y.valid", [0., 0., 1.]),
    ] {
        assert_values(&batch[key], &values);
    }
    assert_eq!(
        first
            .open()
            .loader()
            .join(&labelled)
            .build()
            .unwrap()
            .epoch(0)
            .next()
            .unwrap()
            .unwrap()
            .iter()
            .count(),
        4
    );
    let permuted = second.builder().transform(Permute::new()).build().unwrap();
    assert_says(
        &first.open().loader().join(&permuted).build().unwrap_err(),
        &["channels last", "channels first"],
    );
}

#[test]
fn a_corrupt_sample_is_an_error_or_on_request_a_masked_slot() {
    let data = Data::counting(4);
    (0..4).for_each(|id| data.put(&format!("y/{id}.npy"), [1, 1], [1u8]));
    // The first sample's first task is readable and of another size, so its buffers start out wrong.
    data.put("x/0.npy", [1, 2], [9f32; 2]);
    data.write("y/0.npy", "junk");
    data.write("x/3.npy", "junk");
    let reader = data
        .builder()
        .task(Classification::new("y", 2))
        .build()
        .unwrap();
    let mut strict = reader.loader().batch_size(3).build().unwrap().epoch(0);
    assert_says(&strict.next().unwrap().unwrap_err(), &["y/0.npy"]);
    assert_eq!(strict.state().position(), 0);

    let mut epoch = reader
        .loader()
        .batch_size(3)
        .threads(1)
        .skip_corrupt(true)
        .build()
        .unwrap()
        .epoch(0);
    let (first, last) = (
        epoch.next().unwrap().unwrap(),
        epoch.next().unwrap().unwrap(),
    );
    for (key, values) in [
        ("x", [0., 1., 2.]),
        ("x.valid", [0., 1., 1.]),
        ("y", [IGNORED, 1., 1.]),
    ] {
        assert_values(&first[key], &values);
    }
    assert_eq!(
        (
            last.skipped()[0].sample(),
            flat(&last["y.valid"]),
            epoch.skipped()
        ),
        (Some("3"), vec![0.], 2)
    );
    let normalized = data
        .builder()
        .normalization(Normalization::MinMax)
        .build()
        .unwrap();
    assert_values(
        &normalized
            .loader()
            .skip_corrupt(true)
            .build()
            .unwrap()
            .epoch(0)
            .nth(1)
            .unwrap()
            .unwrap()["x"],
        &[0.],
    );
}

/// A reader that calls `hook` with each sample's number as a worker reaches it.
fn hooked(data: &Data, hook: impl Fn(usize) + Send + Sync + 'static) -> MultiTaskReader {
    let task = Derived::new("hook", 1, ["x"], move |inputs| {
        hook(inputs[0].to_f32()?[0] as usize);
        Ok(inputs[0].clone())
    });
    data.builder().task(task).build().unwrap()
}

#[test]
fn a_workers_panic_reaches_the_caller_as_an_error() {
    let data = Data::counting(3);
    let reader = hooked(&data, |sample| assert!(sample != 1, "the hook gave up"));
    let results: Vec<_> = reader
        .loader()
        .skip_corrupt(true)
        .build()
        .unwrap()
        .epoch(0)
        .collect();
    assert!(results[0].is_ok() && results[2].is_ok());
    assert_says(
        results[1].as_ref().unwrap_err(),
        &["sample \"1\"", "the hook gave up"],
    );
    assert_eq!(reader.statistics().unwrap_err().kind(), ErrorKind::Panic);
}

#[test]
fn prefetching_is_bounded_and_dropping_the_epoch_stops_the_threads() {
    let (data, (sender, reached)) = (Data::counting(100), mpsc::channel());
    let mut epoch = hooked(&data, move |sample| sender.send(sample).unwrap())
        .loader()
        .batch_size(2)
        .threads(4)
        .prefetch(3)
        .build()
        .unwrap()
        .epoch(0);
    assert_eq!(epoch.waited(), Duration::ZERO);
    epoch.next().unwrap().unwrap();
    assert!(epoch.waited() > Duration::ZERO);
    assert_eq!(
        sorted(reached.iter().take(8).collect()),
        (0..8).collect::<Vec<_>>()
    );
    assert_eq!(
        reached.recv_timeout(Duration::from_millis(100)),
        Err(RecvTimeoutError::Timeout)
    );
    drop(epoch);
    // The hook is gone only if every thread has ended.
    assert_eq!(reached.try_recv(), Err(mpsc::TryRecvError::Disconnected));
}

#[test]
fn a_held_batch_never_changes() {
    let loader = scene()
        .split("train")
        .build()
        .unwrap()
        .loader()
        .batch_size(5)
        .build()
        .unwrap();
    let held = loader.epoch(0).next().unwrap().unwrap();
    let before = contents(&held);
    (1..3)
        .flat_map(|epoch| loader.epoch(epoch))
        .for_each(|batch| drop(batch.unwrap()));
    assert!(contents(&held) == before);
}
