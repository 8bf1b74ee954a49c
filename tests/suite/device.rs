//! Finishing on a device gives what the fused pass gives. The same code runs on the CPU and on CUDA.

use candle_core::{DType, Device, Tensor, Var};
use candle_multitask::*;
use serde_json::json;

use crate::common::*;

fn check_parity(device: &Device) {
    let data = Data::new();
    for id in 0..6u8 {
        let ramp = |len: u8| (0..len).map(move |at| at.wrapping_mul(37).wrapping_add(id));
        let halves = |values: Vec<f32>, shape: [usize; 3]| {
            Array::new(values, shape)
                .unwrap()
                .cast(Dtype::F16, Overflow::Wrap)
                .unwrap()
        };
        let flow = ramp(48)
            .map(|x| {
                if x % 11 == 0 {
                    f32::NAN
                } else {
                    f32::from(x) / 7.0
                }
            })
            .collect();
        data.put(&format!("rgb/{id}.npy"), [4, 6, 3], ramp(72));
        data.put(
            &format!("y/{id}.npy"),
            [4, 6],
            ramp(24).map(|label| label % 4),
        );
        halves(flow, [4, 6, 2])
            .save(data.path(&format!("flow/{id}.npy")))
            .unwrap();
        // One file in another dtype, and one that is missing.
        match id {
            1 => data.put("mixed/1.npy", [4, 6], ramp(24).map(f32::from)),
            4 => {}
            _ => data.put(&format!("mixed/{id}.npy"), [4, 6], ramp(24)),
        }
    }
    let narrow = TaskStatistics::from_mean_std([10.0; 2], [1.0; 2]);
    let (crop, flip) = (
        json!({"op": "random_crop", "size": 3}),
        json!({"op": "random_horizontal_flip"}),
    );
    let pipelines = [
        json!([]),
        json!([crop, flip, {"op": "permute", "bgr": true}]),
        json!([{"op": "pad", "size": 7}, {"op": "permute"}]),
        json!([{"op": "resize", "size": 5}]),
    ];
    for (steps, (normalization, outliers, dtype)) in pipelines.iter().flat_map(|steps| {
        [
            ("none", Outliers::Zero, "f32"),
            ("standardization", Outliers::Zero, "f32"),
            ("min_max", Outliers::Clamp, "bf16"),
        ]
        .map(|settings| (steps, settings))
    }) {
        let tasks = json!({"rgb": {"kind": "rgb", "dtype": dtype}, "y": with(classes(3), json!({"ignore": 3})), "mixed": plain(1)});
        data.describe(
            json!({"tasks": tasks, "transforms": steps, "normalization": normalization, "missing": "fill_zero"}),
        );
        let mut flow = Task::new(Flow::new("flow")).with_outliers(outliers);
        if normalization != "none" {
            flow.set_normalization(Normalization::Standardization, narrow.clone())
                .unwrap();
        }
        let builder = data
            .builder()
            .task(flow)
            .build()
            .unwrap()
            .loader()
            .batch_size(2);
        let staged = builder
            .clone()
            .device(device)
            .finish_on_device(true)
            .build()
            .unwrap();
        for (found, fused) in staged.epoch(0).zip(builder.build().unwrap().epoch(0)) {
            let (found, fused) = (found.unwrap(), fused.unwrap());
            assert_eq!(found.iter().count(), 8);
            for (key, tensor) in fused.iter() {
                assert!(found[key].device().same_device(device) && found[key].is_contiguous());
                assert_eq!(
                    (found[key].dtype(), found[key].dims()),
                    (tensor.dtype(), tensor.dims()),
                    "{key}"
                );
                assert_near(&flat(&found[key]), &flat(tensor), 0.0);
            }
        }
    }
}

fn check_losses_and_pictures(device: &Device) {
    let [here, there] =
        [&Device::Cpu, device].map(|device| scene().split("val").device(device).build().unwrap());
    let results = |reader: &MultiTaskReader| {
        let (batch, zeros) = (all(reader), |channels: usize| {
            Tensor::zeros((5, channels, 120, 160), DType::F32, reader.device()).unwrap()
        });
        let entropy = loss::cross_entropy(&zeros(12), &batch["semantic"]).unwrap();
        assert_near(&flat(&entropy), &[12f64.ln()], 1e-2);
        let depth = loss::masked_l1(&zeros(1), &batch["depth"], &batch["depth.valid"]).unwrap();
        [
            flat(&depth),
            flat(
                &reader
                    .task("rgb")
                    .unwrap()
                    .plot_fn(&batch["rgb"].get(0).unwrap())
                    .unwrap(),
            ),
        ]
        .concat()
    };
    assert_near(&results(&there), &results(&here), 1e-3);
}

/// Batches large enough for page-locked memory, in sizes that vary, all held while their memory is used again.
fn check_held_batches(device: &Device) {
    let scene = scene().build().unwrap();
    let mut whole = scene.clone();
    whole.set_transforms([]).unwrap();
    for reader in [scene.split("train").unwrap(), whole] {
        let builder = reader.loader().batch_size(7).shuffle(3).threads(4);
        let [here, there] = [
            builder.clone(),
            builder.device(device).finish_on_device(true),
        ]
        .map(|builder| {
            let loader = builder.build().unwrap();
            (0..2)
                .flat_map(|epoch| loader.epoch(epoch))
                .map(Result::unwrap)
                .collect::<Vec<_>>()
        });
        assert_eq!(there.len(), 2 * reader.len().div_ceil(7));
        for ((key, found), (_, fused)) in there
            .iter()
            .flat_map(Batch::iter)
            .zip(here.iter().flat_map(Batch::iter))
        {
            let same = |(a, b): (f64, f64)| a == b || a.is_nan() && b.is_nan();
            assert!(
                found.dims() == fused.dims() && flat(found).into_iter().zip(flat(fused)).all(same),
                "{key}"
            );
        }
    }
}

/// One pixel counts. NaN is under the mask of the other.
fn check_gradients(device: &Device) {
    let gradient = |prediction: [f32; 4], loss: &dyn Fn(&Tensor) -> Result<Tensor>| {
        let prediction = Var::from_slice(&prediction, (1, 2, 1, 2), device).unwrap();
        flat(
            loss(&prediction)
                .unwrap()
                .backward()
                .unwrap()
                .get(&prediction)
                .unwrap(),
        )
    };
    let labels = Tensor::new(&[[[1, u32::MAX]]], device).unwrap();
    let target = Tensor::from_slice(&[0., f32::NAN, 1., f32::NAN], (1, 2, 1, 2), device).unwrap();
    let valid = Tensor::new(&[[[1u8, 0]]], device).unwrap();
    assert_near(
        &gradient([0.; 4], &|x| loss::cross_entropy(x, &labels)),
        &[0.5, 0., -0.5, 0.],
        1e-6,
    );
    assert_near(
        &gradient([1., 1., 0., 0.], &|x| loss::masked_l1(x, &target, &valid)),
        &[0.5, 0., -0.5, 0.],
        1e-6,
    );
    assert_near(
        &gradient([1., 1., 0., 0.], &|x| {
            loss::masked_cosine(x, &target, &valid)
        }),
        &[0., 0., -1., 0.],
        1e-5,
    );
}

fn check_conversions(device: &Device) {
    let numbers = Tensor::new(&[256i64, -12], device).unwrap().into();
    for (dtype, safe, expected) in [
        (Dtype::U8, false, [0., 244.]),
        (Dtype::U8, true, [255., 0.]),
        (Dtype::I16, false, [256., -12.]),
    ] {
        let cast = convert::Conversion::new()
            .dtype(dtype)
            .safe(safe)
            .to_tensors(&numbers)
            .unwrap();
        assert!(cast.as_tensor().unwrap().device().same_device(device));
        assert_values(cast.as_tensor().unwrap(), &expected);
    }
}

/// Each check as a test on each device.
macro_rules! on_devices {
    ($($module:ident $(#[$attribute:meta])* = $device:expr;)*) => {$(
        mod $module {
            use super::*;

            #[test] $(#[$attribute])*
            fn finishing_there_equals_the_fused_pass() {
                check_parity(&$device);
            }

            #[test] $(#[$attribute])*
            fn held_batches_stay_as_they_were() {
                check_held_batches(&$device);
            }

            #[test] $(#[$attribute])*
            fn losses_pictures_and_conversions_are_the_same() {
                let device = $device;
                check_losses_and_pictures(&device);
                check_gradients(&device);
                check_conversions(&device);
            }
        }
    )*};
}

on_devices!(cpu = Device::Cpu;);

#[cfg(feature = "cuda")]
on_devices! {
    cuda #[ignore = "needs an NVIDIA GPU"] = Device::new_cuda(0).unwrap();
    cuda_on_one_stream #[ignore = "needs an NVIDIA GPU"] = Device::new_cuda_with_stream(0).unwrap();
}
