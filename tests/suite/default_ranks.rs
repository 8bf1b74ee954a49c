//! What ranks, joins, losses and casts give without any option.

use candle_core::{Device, Tensor, Var};
use candle_multitask::convert::{Conversion, Value};
use candle_multitask::loss::*;
use candle_multitask::{Dtype, MultiTaskReader, Rank, Result};
use serde_json::json;

use crate::common::*;

#[test]
fn only_the_samples_that_fill_a_ranks_last_batch_are_repeats() -> TestResult {
    for (samples, size, batch_size, padded) in
        [(5, 2, 1, 1), (5, 2, 2, 1), (6, 2, 2, 0), (2, 5, 3, 3)]
    {
        let data = Data::counting(samples);
        let builder = data.open().loader().batch_size(batch_size).shuffle(1);
        let (mut new, mut repeats) = (Vec::new(), 0);
        for index in 0..size {
            let loader = builder.clone().rank(Rank::new(index, size)?).build()?;
            for batch in loader.epoch(0) {
                let batch = batch?;
                assert_eq!(batch.repeats().len(), batch.len());
                for (id, &is_repeat) in batch.ids().iter().zip(batch.repeats()) {
                    if is_repeat {
                        repeats += 1;
                    } else {
                        new.push(id.clone());
                    }
                }
            }
        }
        new.sort();
        assert_eq!((new, repeats), (data.ids(), padded));
    }
    Ok(())
}

#[test]
fn samples_that_are_drawn_again_on_purpose_are_no_repeats() -> TestResult {
    let data = Data::counting(1);
    let batch = first_batch(data.open().loader().weighted([1.], 3).batch_size(3))?;
    assert_eq!(batch.repeats(), [false; 3]);
    assert_eq!(data.open().batch([0, 0], 0)?.repeats(), [false; 2]);
    Ok(())
}

fn standardized_depths(metres: [f32; 2]) -> Data {
    let data = Data::new();
    data.put("depth/0.npy", [1, 2], metres);
    let tasks = json!({"depth": {"kind": "depth"}});
    data.describe(json!({"tasks": tasks, "normalization": "standardization"}));
    data
}

#[test]
fn a_join_pools_its_statistics_and_hands_them_to_a_reader_for_evaluation() -> TestResult {
    let (near, far) = (
        standardized_depths([1., 3.]),
        standardized_depths([10., 30.]),
    );
    let joined = near.open().loader().join(&far.open()).batch_size(2);
    // (m − m.mean()) / m.std() for m = [1, 3, 10, 30]
    let expected = [-10., -8., -1., 19.].map(|metres: f64| metres / 131.5f64.sqrt());
    assert_values(&first_batch(joined.clone())?["depth"], &expected);

    let pooled = joined.clone().build()?.statistics()?;
    let alone = far.builder().statistics(pooled).build()?;
    assert_values(&alone.get(0)?["depth"], &expected[2..]);

    let apart = first_batch(joined.pool_statistics(false))?;
    assert_values(&apart["depth"], &[-1., 1., -1., 1.]);
    Ok(())
}

#[test]
fn photos_of_8_and_16_bits_are_joined_only_in_one_range() -> TestResult {
    let (narrow, wide) = (Data::new(), Data::new());
    narrow.put("rgb/0.npy", [1, 2, 3], [0u8, 0, 0, 255, 255, 255]);
    wide.put("rgb/0.npy", [1, 2, 3], [0u16, 0, 0, 65535, 65535, 65535]);
    let join = |normalization: &str, scale: f64| {
        let open = |data: &Data, scale: f64| {
            let tasks = json!({"rgb": {"kind": "rgb", "scale": scale}});
            data.describe(json!({"tasks": tasks, "normalization": normalization}))
                .open()
        };
        open(&narrow, 1.)
            .loader()
            .join(&open(&wide, scale))
            .batch_size(2)
    };
    let unnormalized = join("none", 1.).pool_statistics(false);
    for refused in [join("min_max", 1.), join("none", 1.), unnormalized] {
        let error = refused.build().unwrap_err();
        assert_says(
            &error,
            &[
                "\"rgb\"",
                "0 to 255 in dataset 0",
                "0 to 65535 in dataset 1",
            ],
        );
    }
    let apart = join("min_max", 1.).pool_statistics(false);
    for accepted in [join("min_max", 1. / 257.), apart] {
        assert_values(
            &first_batch(accepted)?["rgb"],
            &[0., 0., 0., 1., 1., 1.].repeat(2),
        );
    }
    Ok(())
}

/// Numbers from 1 to 10 that follow no pattern.
fn noise(shape: &[usize], seed: u64) -> Tensor {
    let mut random = random(seed);
    let values = (0..shape.iter().product()).map(|_: usize| 1. + random(900) as f32 / 100.);
    Tensor::from_vec(values.collect(), shape, &Device::Cpu).unwrap()
}

#[test]
fn the_cosine_loss_of_three_frames_of_normals_with_themselves_is_zero() -> TestResult {
    // Every normal points along z, so that taken across the frames, two of three would be 0.
    let normal = Tensor::new(&[0f32, 0., 1.], &Device::Cpu)?.reshape((3, 1, 1))?;
    let normals = normal.broadcast_as((1, 3, 3, 2, 4))?;
    let valid = Tensor::full(1u8, (1, 3, 2, 4), &Device::Cpu)?;
    assert_values(&masked_cosine(&normals, &normals, &valid)?, &[0.]);
    Ok(())
}

#[test]
fn every_loss_of_clips_is_that_of_their_frames_as_a_batch() -> TestResult {
    type Loss = fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>;
    let silog: Loss = |prediction, target, valid| masked_silog(prediction, target, valid, 0.5);
    let as_batch = |clips: &Tensor| clips.flatten_to(1).unwrap();
    for (frames, channels) in [(3, 3), (2, 2), (2, 3), (1, 2), (4, 2)] {
        let shape = [2, frames, channels, 4, 5];
        let (prediction, target) = (noise(&shape, 1), noise(&shape, 2));
        let valid = noise(&[2, frames, 4, 5], 3).gt(4f32)?;
        let last = |clips: &Tensor| clips.permute((0, 1, 3, 4, 2)).unwrap();
        for loss in [masked_l1, masked_cosine, masked_epe, silog] {
            let expected = flat(&loss(
                &as_batch(&prediction),
                &as_batch(&target),
                &as_batch(&valid),
            )?);
            assert_values(&loss(&prediction, &target, &valid)?, &expected);
            assert_values(
                &loss(&last(&prediction), &last(&target), &valid)?,
                &expected,
            );
        }

        let labels = valid.to_dtype(candle_core::DType::U32)?;
        let weights = noise(&[channels], 4);
        let (logits, rows) = (as_batch(&prediction), as_batch(&labels));
        let expected = flat(&cross_entropy(&logits, &rows)?);
        assert_values(&cross_entropy(&prediction, &labels)?, &expected);
        let expected = flat(&weighted_cross_entropy(&logits, &rows, &weights)?);
        assert_values(
            &weighted_cross_entropy(&prediction, &labels, &weights)?,
            &expected,
        );
    }
    Ok(())
}

#[test]
fn the_mask_of_a_clip_of_vectors_is_one_of_frames() -> TestResult {
    let target = Tensor::new(&[[[3f32, 4.], [100., 100.]]], &Device::Cpu)?;
    let valid = Tensor::new(&[[1u8, 0]], &Device::Cpu)?;
    let zeros = target.zeros_like()?;
    assert_values(&masked_l1(&zeros, &target, &valid)?, &[3.5]);
    assert_values(&masked_epe(&zeros, &target, &valid)?, &[5.]);
    Ok(())
}

#[test]
fn a_loss_of_directions_refuses_a_mask_that_leaves_the_channels_open() -> TestResult {
    let flow = noise(&[2, 2, 4, 5], 1);
    for valid in [flow.ones_like()?, Tensor::full(1u8, 2, &Device::Cpu)?] {
        assert_says(&masked_epe(&flow, &flow, &valid).unwrap_err(), &["axis"]);
        assert_says(&masked_cosine(&flow, &flow, &valid).unwrap_err(), &["axis"]);
    }
    Ok(())
}

#[test]
fn the_scale_invariant_loss_refuses_standardized_depth() {
    let batch = standardized_depths([1., 3.]).batch();
    let depth = &batch["depth"];
    let error = masked_silog(depth, depth, &batch["depth.valid"], 0.5).unwrap_err();
    assert_says(&error, &["true units", "Task::restore"]);
}

#[test]
fn a_median_frequency_counts_only_the_images_that_contain_the_class() -> TestResult {
    let data = Data::new();
    data.put("y/0.npy", [1, 4], [0u8, 0, 0, 1]);
    data.put("y/1.npy", [2, 4], [0u8, 0, 0, 2, 2, 2, 2, 9]);
    data.describe(json!({"tasks": {"y": {"kind": "classification", "classes": 4, "ignore": 9}}}));
    data.open().packer(data.beside("pack")).write()?;

    let check = |reader: MultiTaskReader| -> TestResult {
        let statistics = reader.statistics()?;
        let labels = statistics.task("y")?;
        assert_eq!(labels.image_pixels(), [12, 4, 8, 0]);
        assert_eq!(labels.merge(labels)?.image_pixels(), [24, 8, 16, 0]);
        // The frequencies are 6/12, 1/4 and 4/8, whose median is one half.
        let weights = class_weights(labels, Weighting::MedianFrequency, &Device::Cpu)?;
        assert_values(&weights, &[1., 2., 1., 0.]);
        Ok(())
    };
    check(data.open())?;
    // These come from the cache, and from the pack's totals.
    check(data.open())?;
    check(data.pack_as_described()?)
}

#[test]
fn a_safe_cast_clamps_and_keeps_the_gradients_of_the_rest() -> TestResult {
    let values = Var::new(
        &[1e6f32, 2., 65504., f32::NEG_INFINITY, f32::NAN],
        &Device::Cpu,
    )?;
    let safe = Conversion::new().dtype(Dtype::F16).safe(true);
    let cast = safe.to_tensors(&values.as_tensor().clone().into())?;
    let cast = cast.as_tensor().unwrap();
    assert_values(cast, &[65504., 2., 65504., -65504., NAN]);
    let gradients = cast.sum_all()?.backward()?;
    assert_values(gradients.get(&values).unwrap(), &[0., 1., 1., 0., 1.]);
    Ok(())
}

#[test]
fn tensors_that_are_stacked_keep_their_gradients() -> TestResult {
    let values = Var::new(&[1f32, 2.], &Device::Cpu)?;
    let list = Value::List(vec![values.as_tensor().clone().into(), vec![3, 4].into()]);
    let stacked = Conversion::new().wrap_sequence(true).to_tensors(&list)?;
    let stacked = stacked.as_tensor().unwrap();
    assert_values(stacked, &[1., 2., 3., 4.]);
    let gradients = stacked.sqr()?.sum_all()?.backward()?;
    assert_values(gradients.get(&values).unwrap(), &[2., 4.]);
    Ok(())
}
