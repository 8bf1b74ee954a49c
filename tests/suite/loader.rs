//! Order, resuming, ranks, joins and failures of the loader.

use std::collections::HashSet;
use std::sync::mpsc::{self, RecvTimeoutError, TryRecvError};
use std::time::Duration;

use candle_core::{Storage, Tensor};
use candle_multitask::transform::{Permute, RandomCrop};
use candle_multitask::*;

use crate::common::{IGNORED, *};

/// The ids of each batch, as numbers.
fn batch_ids(batches: impl Iterator<Item = Result<Batch>>) -> Vec<Vec<usize>> {
    let ids_of = |batch: Batch| batch.ids().iter().map(|id| id.parse().unwrap()).collect();
    batches.map(Result::unwrap).map(ids_of).collect()
}

fn first_epoch(builder: LoaderBuilder) -> Vec<Vec<usize>> {
    batch_ids(builder.build().unwrap().epoch(0))
}

fn ranks(size: usize) -> impl Iterator<Item = Rank> {
    (0..size).map(move |index| Rank::new(index, size).unwrap())
}

fn sorted(mut ids: Vec<usize>) -> Vec<usize> {
    ids.sort_unstable();
    ids
}

/// A reader whose every sample is one pixel from 0 to 99, which tells where its crop was drawn.
fn random_crops(data: &Data, samples: usize) -> Result<MultiTaskReader> {
    for id in 0..samples {
        data.put(&format!("x/{id}.npy"), [1, 100], 0..100u8);
    }
    let builder = data.bare().task(Npz::new("x", 1));
    builder.transform(RandomCrop::new(1)).build()
}

#[test]
fn batches_come_in_order_with_or_without_the_last() {
    let data = Data::counting(5);
    let builder = data.open().loader().batch_size(2);
    let with_last = first_epoch(builder.clone());
    assert_eq!(with_last, [vec![0, 1], vec![2, 3], vec![4]]);
    let without_last = first_epoch(builder.clone().drop_last(true));
    assert_eq!(without_last, [[0, 1], [2, 3]]);
    let error = builder.batch_size(0).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
}

#[test]
fn the_shuffle_and_the_draws_are_fixed_algorithms() -> TestResult {
    let data = Data::new();
    let reader = random_crops(&data, 20)?;
    let expected = expected();

    let order = batch_ids(reader.loader().shuffle(42).build()?.epoch(3)).concat();
    let order: Vec<f64> = order.into_iter().map(|id| id as f64).collect();
    assert_eq!(order, numbers(&expected["order_42_3"]));

    let loader = reader.loader().batch_size(20).seed(42).build()?;
    let crops = loader.epoch(3).next().unwrap()?;
    assert_values(&crops["x"], &numbers(&expected["crops_42_3"]));
    Ok(())
}

/// The contents of each sample of a shuffled epoch, whatever batches they came in.
fn sample_stream(builder: LoaderBuilder) -> Result<Vec<Vec<(String, Array)>>> {
    let mut stream = Vec::new();
    for batch in builder.shuffle(9).build()?.epoch(1) {
        let batch = batch?;
        for index in 0..batch.len() {
            stream.push(contents(&Batch::collate(&[batch.sample(index)?])?));
        }
    }
    Ok(stream)
}

#[test]
fn the_stream_never_depends_on_threads_prefetch_batch_size_or_rank() -> TestResult {
    let reader = scene().split("train").build()?;
    let one_by_one = sample_stream(reader.loader().threads(1).prefetch(1))?;
    assert_eq!(one_by_one.len(), 20);

    let parallel = sample_stream(reader.loader().threads(5).prefetch(7).batch_size(3))?;
    assert!(parallel == one_by_one);
    let second_rank = sample_stream(reader.loader().batch_size(2).rank(Rank::new(1, 2)?))?;
    assert!(second_rank.iter().eq(one_by_one.iter().skip(1).step_by(2)));
    Ok(())
}

#[test]
fn every_position_resumes_with_what_is_left_and_the_next_epoch_is_whole() -> TestResult {
    let data = Data::counting(128);
    let builder = data.open().loader().batch_size(2).shuffle(1);
    let loader = builder.clone().prefetch(8).build()?;
    let other = builder.threads(3).build()?;
    let whole = batch_ids(loader.epoch(4));
    assert_eq!(whole.len(), 64);

    let mut epoch = loader.epoch(4);
    for consumed in 0..=64 {
        let state: LoaderState = epoch.state().to_string().parse()?;
        assert_eq!(state.epoch(), 4);
        assert_eq!(state.position(), 2 * consumed as u64);
        assert_eq!(batch_ids(other.resume(&state)?), whole[consumed..]);
        epoch.next();
    }
    assert_eq!(batch_ids(other.epoch(5)).len(), 64);
    Ok(())
}

#[test]
fn a_resume_on_other_ranks_covers_exactly_what_is_left() -> TestResult {
    let data = Data::counting(23);
    let builder = data.open().loader().shuffle(1);
    for steps in 0..=4 {
        let mut seen = Vec::new();
        let mut states = Vec::new();
        for rank in ranks(3) {
            let mut epoch = builder.clone().batch_size(2).rank(rank).build()?.epoch(0);
            seen.extend(batch_ids(epoch.by_ref().take(steps)).concat());
            states.push(epoch.state());
        }
        assert!(states.iter().all(|state| *state == states[0]));

        for rank in ranks(2) {
            let resumed = builder.clone().batch_size(3).evaluation_rank(rank);
            seen.extend(batch_ids(resumed.build()?.resume(&states[0])?).concat());
        }
        assert_eq!(sorted(seen), Vec::from_iter(0..23));
    }
    Ok(())
}

#[test]
fn state_of_another_dataset_seed_or_order_is_refused() -> TestResult {
    let data = Data::counting(4);
    let longer = Data::counting(5);
    let changed = Data::counting(4);
    changed.put("x/0.npy", [1, 1], [77f32]);
    let state = data.open().loader().shuffle(1).build()?.epoch(0).state();
    for (builder, reason) in [
        (longer.open().loader().shuffle(1), "another dataset"),
        (changed.open().loader().shuffle(1), "another dataset"),
        (data.open().loader().shuffle(2), "seed"),
        (data.open().loader().seed(1), "another order"),
    ] {
        assert_says(&builder.build()?.resume(&state).unwrap_err(), &[reason]);
    }

    let copy = Data::counting(4);
    let loader = copy.open().loader().shuffle(1).build()?;
    assert_eq!(batch_ids(loader.resume(&state)?).len(), 4);

    let edited = |from, to| state.to_string().replace(from, to).parse::<LoaderState>();
    let past_the_end = edited("\"position\":0", "\"position\":5")?;
    assert!(loader.resume(&past_the_end).is_err());
    let newer = edited("\"version\":1", "\"version\":2");
    assert_says(&newer.unwrap_err(), &["upgrade"]);
    Ok(())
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
        let per_step = size * batch_size;
        let mut trained = Vec::new();
        let mut evaluated = Vec::new();
        for rank in ranks(size) {
            let batches = first_epoch(builder.clone().rank(rank));
            assert_eq!(batches.len(), samples.div_ceil(per_step));
            trained.extend(batches.concat());

            let dropping = builder.clone().rank(rank).drop_last(true);
            if samples < per_step {
                assert_says(&dropping.build().unwrap_err(), &["leaves no batch"]);
            } else {
                let full = first_epoch(dropping);
                assert_eq!(full.concat().len(), samples / per_step * batch_size);
            }

            let share = first_epoch(builder.clone().evaluation_rank(rank)).concat();
            if samples == 10 {
                assert_eq!(share.len(), [4, 3, 3][rank.index()]);
            }
            evaluated.extend(share);
        }
        let mut trained = sorted(trained);
        trained.dedup();
        assert_eq!(trained, Vec::from_iter(0..samples));
        assert_eq!(sorted(evaluated), Vec::from_iter(0..samples));
    }
}

#[test]
fn weights_set_the_frequencies_and_each_repeat_is_drawn_anew() -> TestResult {
    let data = Data::new();
    let builder = random_crops(&data, 3)?.loader().batch_size(2000);
    let batch = first_batch(builder.clone().weighted([1., 0., 3.], 2000))?;
    let count = |id: &str| batch.ids().iter().filter(|drawn| *drawn == id).count();
    // The standard deviation of the first count is 19.
    assert!(count("0").abs_diff(500) < 80);
    assert_eq!(count("1"), 0);
    let crops = flat(&batch["x"]);
    assert!((0..100).all(|crop| crops.contains(&f64::from(crop))));

    for weights in [&[1., 1.][..], &[0.; 3], &[1., -1., 1.], &[1., NAN, 1.]] {
        let loader = builder.clone().weighted(weights, 5).build();
        assert!(loader.is_err(), "{weights:?}");
    }
    Ok(())
}

#[test]
fn batches_grouped_by_size_collate_resume_and_keep_ranks_in_step() -> TestResult {
    let data = Data::counting(0);
    let width = |id: usize| 1 + id % 3;
    for id in 0..20 {
        data.put(&format!("x/{id}.npy"), [1, width(id)], vec![0u8; width(id)]);
    }
    let builder = data.open().loader().batch_size(3).shuffle(2);
    let builder = builder.group_by_size(true);
    let whole = first_epoch(builder.clone());
    for ids in &whole {
        assert!(ids.iter().all(|&id| width(id) == width(ids[0])), "{ids:?}");
    }
    assert_eq!(whole.len(), 3 + 3 + 2);
    assert_eq!(sorted(whole.concat()), Vec::from_iter(0..20));

    let loader = builder.clone().build()?;
    let mut epoch = loader.epoch(0);
    for consumed in 0..=whole.len() {
        assert_eq!(batch_ids(loader.resume(&epoch.state())?), whole[consumed..]);
        epoch.next();
    }
    for rank in ranks(3) {
        assert_eq!(first_epoch(builder.clone().rank(rank)).len(), 3);
    }
    Ok(())
}

#[test]
fn a_join_has_all_tasks_and_masks_what_a_sample_lacks() -> TestResult {
    let first = Data::counting(2);
    let second = Data::counting(1);
    second.put("y/0.npy", [1, 1], [1u8]);
    let labelled = second.builder().task(Classification::new("y", 2)).build()?;
    let joined = first.open().loader().join(&labelled);

    let batch = first_batch(joined.clone().batch_size(3))?;
    assert_eq!(batch.datasets(), [0, 0, 1]);
    assert_eq!(batch.present("y").unwrap(), [false, false, true]);
    assert_values(&batch["x"], &[0., 1., 0.]);
    assert_values(&batch["x.valid"], &[1., 1., 1.]);
    assert_values(&batch["y"], &[IGNORED, IGNORED, 1.]);
    assert_values(&batch["y.valid"], &[0., 0., 1.]);

    let without_labels = first_batch(joined)?;
    assert_eq!(without_labels.iter().count(), 4);

    let permuted = second.builder().transform(Permute::new()).build()?;
    let error = first.open().loader().join(&permuted).build().unwrap_err();
    assert_says(&error, &["channels last", "channels first"]);
    Ok(())
}

#[test]
fn a_corrupt_sample_is_an_error_or_on_request_a_masked_slot() -> TestResult {
    let data = Data::counting(4);
    for id in 0..4 {
        data.put(&format!("y/{id}.npy"), [1, 1], [1u8]);
    }
    // The first sample has a readable task of another size, which must not set the batch's shape.
    data.put("x/0.npy", [1, 2], [9f32; 2]);
    data.write("y/0.npy", "junk");
    data.write("x/3.npy", "junk");
    let reader = data.builder().task(Classification::new("y", 2)).build()?;
    let builder = reader.loader().batch_size(3);

    let mut strict = builder.clone().build()?.epoch(0);
    assert_says(&strict.next().unwrap().unwrap_err(), &["y/0.npy"]);
    assert_eq!(strict.state().position(), 0);

    let mut lenient = builder.threads(1).skip_corrupt(true).build()?.epoch(0);
    let first = lenient.next().unwrap()?;
    assert_values(&first["x"], &[0., 1., 2.]);
    assert_values(&first["x.valid"], &[0., 1., 1.]);
    assert_values(&first["y"], &[IGNORED, 1., 1.]);
    let last = lenient.next().unwrap()?;
    assert_eq!(last.skipped()[0].sample(), Some("3"));
    assert_values(&last["y.valid"], &[0.]);
    assert_eq!(lenient.skipped(), 2);

    // The statistics leave out the corrupt file, and the others range from 1 to 9.
    let scaled = data.builder().normalization(Normalization::MinMax);
    let mut epoch = scaled
        .build()?
        .loader()
        .skip_corrupt(true)
        .build()?
        .epoch(0);
    assert_values(&epoch.nth(1).unwrap()?["x"], &[0.]);
    assert_values(&epoch.next().unwrap()?["x"], &[0.125]);
    Ok(())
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
fn a_workers_panic_reaches_the_caller_as_an_error() -> TestResult {
    let data = Data::counting(3);
    let reader = hooked(&data, |sample| assert!(sample != 1, "the hook gave up"));
    let mut epoch = reader.loader().skip_corrupt(true).build()?.epoch(0);
    assert_eq!(epoch.next().unwrap()?.ids(), ["0"]);
    let error = epoch.next().unwrap().unwrap_err();
    assert_says(&error, &["sample \"1\"", "the hook gave up"]);
    assert_eq!(epoch.next().unwrap()?.ids(), ["2"]);
    assert_eq!(reader.statistics().unwrap_err().kind(), ErrorKind::Panic);
    Ok(())
}

#[test]
fn prefetching_is_bounded_and_dropping_the_epoch_stops_the_threads() -> TestResult {
    let data = Data::counting(100);
    let (sender, reached) = mpsc::channel();
    let builder = hooked(&data, move |sample| sender.send(sample).unwrap()).loader();
    let loader = builder.batch_size(2).threads(4).prefetch(3).build()?;
    let mut epoch = loader.epoch(0);
    drop(loader);
    assert_eq!(epoch.waited(), Duration::ZERO);
    epoch.next().unwrap()?;
    assert!(epoch.waited() > Duration::ZERO);

    // The workers read the batch that was taken and three more, and then stop.
    let samples = reached.iter().take(8).collect();
    assert_eq!(sorted(samples), Vec::from_iter(0..8));
    let one_more = reached.recv_timeout(Duration::from_millis(100));
    assert_eq!(one_more, Err(RecvTimeoutError::Timeout));

    drop(epoch);
    // The hook is gone only if every thread has ended.
    assert_eq!(reached.try_recv(), Err(TryRecvError::Disconnected));
    Ok(())
}

/// Where the memory under an f32 tensor starts.
fn address_of(tensor: &Tensor) -> TestResult<usize> {
    let (storage, _) = tensor.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else {
        return Err("the tensor is not on the CPU".into());
    };
    Ok(storage.as_slice::<f32>()?.as_ptr().addr())
}

/// Whether each sample of `images` is filled with its own number.
fn is_filled_with(images: &Tensor, numbers: &[usize]) -> TestResult<bool> {
    let samples = images.flatten_from(1)?.to_vec2::<f32>()?;
    let is_filled =
        |(sample, &number): (&Vec<f32>, &usize)| sample.iter().all(|&value| value == number as f32);
    Ok(samples.len() == numbers.len() && samples.iter().zip(numbers).all(is_filled))
}

#[test]
fn a_held_batch_never_changes_while_the_memory_of_dropped_ones_is_reused() -> TestResult {
    const SIZE: [usize; 2] = [512, 640];
    const HUGE_PAGE: usize = 2 << 20;
    let data = Data::counting(0);
    for id in 0..8u8 {
        data.put(&format!("x/{id}.npy"), SIZE, vec![id; SIZE[0] * SIZE[1]]);
    }
    let loader = data.open().loader().batch_size(2).prefetch(1).build()?;

    let mut epoch = loader.epoch(0);
    let held_batch = epoch.next().unwrap()?;
    // Of the second batch, only a view of its last sample outlives this statement.
    let held_view = epoch.next().unwrap()?["x"].narrow(0, 1, 1)?;
    drop(epoch);
    let held_addresses = [address_of(&held_batch["x"])?, address_of(&held_view)?];

    let mut addresses = Vec::new();
    for number in 1..5 {
        for (index, batch) in loader.epoch(number).enumerate() {
            let batch = batch?;
            assert!(is_filled_with(&batch["x"], &[2 * index, 2 * index + 1])?);
            addresses.push(address_of(&batch["x"])?);
        }
    }
    // `BatchAllocator` starts blocks of this size on a huge page, and the system's does not.
    let is_installed = addresses.iter().all(|address| address % HUGE_PAGE == 0);
    assert!(is_installed, "{addresses:x?}");
    let blocks: HashSet<usize> = addresses.iter().copied().collect();
    assert!(blocks.len() <= addresses.len() / 2, "{addresses:x?}");

    assert!(!held_addresses.iter().any(|held| blocks.contains(held)));
    assert!(is_filled_with(&held_batch["x"], &[0, 1])?);
    assert!(is_filled_with(&held_view, &[3])?);
    Ok(())
}
