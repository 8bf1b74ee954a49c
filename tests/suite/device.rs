//! Batches that are finished on a device, and the losses and pictures made from them.
//!
//! Each check runs on the CPU, and on CUDA when that is asked for. Finishing on the device uses the
//! same candle operations on both, so the CPU tests cover the code that a GPU runs.

use candle_core::{DType, Device, Tensor, Var};
use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::{IGNORED, *};

fn put_f16(data: &Data, name: &str, shape: [usize; 3], values: &[f32]) -> TestResult {
    let halves = Array::new(values.to_vec(), shape)?.cast(Dtype::F16, Overflow::Wrap)?;
    Ok(halves.save(data.path(name))?)
}

/// One sample of three pixels, which is small enough to finish by hand, finished on `device`.
fn three_pixels(device: &Device, outliers: &str, steps: Value) -> TestResult<Batch> {
    let data = Data::new();
    let rgb = [0u8, 40, 50, 50, 140, 150, 20, 0, 250];
    let flow = [11., 8., f32::NAN, 10., 30., 9.];
    data.put("rgb/0.npy", [1, 3, 3], rgb);
    data.put("y/0.npy", [1, 3], [2u8, 3, 0]);
    put_f16(&data, "flow/0.npy", [1, 3, 2], &flow)?;
    put_f16(&data, "depth/0.npy", [1, 3, 1], &[1.5, f32::NAN, 4.])?;
    data.describe(json!({
        "tasks": {
            "rgb": {"kind": "rgb", "normalization": "standardization", "dtype": "bf16"},
            "flow": {"kind": "flow", "normalization": "standardization", "outliers": outliers},
            "depth": {"kind": "depth"},
            "y": with(classes(3), json!({"ignore": 3, "mask": true})),
        },
        "transforms": steps,
    }));
    let of_rgb = TaskStatistics::from_mean_std([10., 20., 50.], [20., 40., 100.]);
    let of_flow = TaskStatistics::from_mean_std([10.; 2], [1.; 2]);
    let statistics = Statistics::from_iter([("rgb", of_rgb), ("flow", of_flow)]);
    let reader = data.builder().statistics(statistics).build()?;
    first_batch(reader.loader().device(device).finish_on_device(true))
}

fn check_known_values(device: &Device) -> TestResult {
    let batch = three_pixels(device, "zero", json!([]))?;
    assert_eq!(batch["rgb"].dims(), [1, 1, 3, 3]);
    assert_eq!(batch["rgb"].dtype(), DType::BF16);
    assert_values(&batch["rgb"], &[-0.5, 0.5, 0., 2., 3., 1., 0.5, -0.5, 2.]);
    assert_masked(&batch, "depth", &[1.5, NAN, 4.]);
    assert_values(&batch["depth.valid"], &[1., 0., 1.]);
    assert_eq!(batch["y"].dtype(), DType::U32);
    assert_values(&batch["y"], &[2., IGNORED, 0.]);
    assert_values(&batch["y.valid"], &[1., 0., 1.]);

    // The last pixel's flow lies 20 standard deviations from the mean.
    for (outliers, value, valid) in [("zero", 0., 0.), ("clamp", 10., 1.), ("keep", 20., 1.)] {
        let batch = three_pixels(device, outliers, json!([]))?;
        assert_values(&batch["flow"], &[1., -2., 0., 0., value, -valid]);
        assert_values(&batch["flow.valid"], &[1., 0., valid]);
    }

    let planar = three_pixels(device, "keep", json!([{"op": "permute", "bgr": true}]))?;
    assert_eq!(planar["rgb"].dims(), [1, 3, 1, 3]);
    assert_values(&planar["rgb"], &[0., 1., 2., 0.5, 3., -0.5, -0.5, 2., 0.5]);
    assert_values(&planar["flow"], &[1., 0., 20., -2., 0., -1.]);
    Ok(())
}

fn check_bytes(device: &Device) -> TestResult {
    let data = Data::new();
    data.put("rgb/0.npy", [1, 2, 3], [0u8, 40, 50, 9, 140, 255]);
    let mut manifest = json!({
        "tasks": {"rgb": {"kind": "rgb", "dtype": "u8"}},
        "transforms": [
            {"op": "resize", "size": [1, 4]},
            {"op": "pad", "size": [1, 5]},
            {"op": "normalize", "mean": [10, 20, 50], "std": [2, 4, 10]},
            {"op": "permute", "bgr": true},
        ],
    });
    let reader = data.describe(manifest.clone()).open();
    let bytes = all(&reader);
    assert_eq!(bytes["rgb"].dtype(), DType::U8);
    let planes = [
        [50., 101., 204., 255., 0.],
        [40., 65., 115., 140., 0.],
        [0., 2., 7., 9., 0.],
    ];
    assert_values(&bytes["rgb"], planes.as_flattened());
    assert_values(
        &reader.task("rgb")?.restore(&bytes["rgb"])?,
        planes.as_flattened(),
    );

    let finished = first_batch(reader.loader().device(device))?;
    let normalized = [
        [0., 5.1, 15.4, 20.5, 0.],
        [5., 11.25, 23.75, 30., 0.],
        [-5., -4., -1.5, -0.5, 0.],
    ];
    assert_values(&finished["rgb"], normalized.as_flattened());
    assert_values(&finished["rgb.valid"], &[1., 1., 1., 1., 0.]);

    manifest["tasks"]["rgb"]["mask"] = json!(false);
    assert_says(
        &data.describe(manifest.clone()).refusal(),
        &["mask", "padding"],
    );
    manifest["transforms"] = json!([]);
    manifest["tasks"]["rgb"]["white"] = json!(255);
    data.put("rgb/0.npy", [1, 1, 3], [0u16, 900, 60000]);
    assert_says(&data.describe(manifest).refusal(), &["0 to 255", "u8"]);
    Ok(())
}

/// Six samples with holes and ignored labels. The task `mixed` has two dtypes and a missing file.
fn varied_samples() -> TestResult<Data> {
    let data = Data::new();
    for id in 0..6u8 {
        let ramp = |len: u8| (0..len).map(move |index| index.wrapping_mul(37).wrapping_add(id));
        let flow: Vec<f32> = ramp(48)
            .map(|x| match x % 11 {
                0 => f32::NAN,
                _ => f32::from(x) / 7.0,
            })
            .collect();
        put_f16(&data, &format!("flow/{id}.npy"), [4, 6, 2], &flow)?;
        data.put(&format!("rgb/{id}.npy"), [4, 6, 3], ramp(72));
        data.put(&format!("y/{id}.npy"), [4, 6], ramp(24).map(|x| x % 4));
        match id {
            1 => data.put("mixed/1.npy", [4, 6], ramp(24).map(f32::from)),
            4 => {}
            _ => data.put(&format!("mixed/{id}.npy"), [4, 6], ramp(24)),
        }
    }
    Ok(data)
}

/// Holds batches from `device` to those that the host's pass over rows gives, bit for bit.
fn assert_same_as_on_host(found: &[Batch], on_host: Vec<Batch>, device: &Device) {
    assert_eq!(found.len(), on_host.len());
    for (found, on_host) in found.iter().zip(on_host) {
        assert_eq!(found.iter().count(), on_host.iter().count());
        for (key, expected) in on_host.iter() {
            let tensor = &found[key];
            assert!(tensor.device().same_device(device), "{key}");
            assert!(tensor.is_contiguous(), "{key}");
            assert_eq!(tensor.dtype(), expected.dtype(), "{key}");
            assert_eq!(tensor.dims(), expected.dims(), "{key}");
            assert_near(&flat(tensor), &flat(expected), 0.0);
        }
    }
}

fn batches_of_epochs(builder: LoaderBuilder, epochs: u64) -> Result<Vec<Batch>> {
    let loader = builder.build()?;
    (0..epochs).flat_map(|epoch| loader.epoch(epoch)).collect()
}

fn check_parity(device: &Device) -> TestResult {
    let data = varied_samples()?;
    let pipelines = [
        json!([]),
        json!([
            {"op": "random_crop", "size": 3},
            {"op": "random_horizontal_flip"},
            {"op": "permute", "bgr": true},
        ]),
        json!([{"op": "pad", "size": 7}, {"op": "permute"}]),
        json!([{"op": "resize", "size": 5}]),
    ];
    let settings = [
        ("none", Outliers::Zero, "f32"),
        ("standardization", Outliers::Zero, "f32"),
        ("min_max", Outliers::Clamp, "bf16"),
    ];
    for steps in pipelines {
        for (normalization, outliers, dtype) in settings {
            data.describe(json!({
                "tasks": {
                    "rgb": {"kind": "rgb", "dtype": dtype},
                    "y": with(classes(3), json!({"ignore": 3})),
                    "mixed": plain(1),
                },
                "transforms": steps,
                "normalization": normalization,
                "missing": "fill_zero",
            }));
            let mut flow = Task::new(Flow::new("flow")).with_outliers(outliers);
            if normalization != "none" {
                // So small a std makes outliers of many values.
                let statistics = TaskStatistics::from_mean_std([10.0; 2], [1.0; 2]);
                flow.set_normalization(Normalization::Standardization, statistics)?;
            }
            let host = data.builder().task(flow).build()?.loader().batch_size(2);
            let found = batches_of_epochs(host.clone().device(device).finish_on_device(true), 1)?;
            assert_eq!(found.len(), 3);
            assert!(found.iter().all(|batch| batch.iter().count() == 8));
            assert_same_as_on_host(&found, batches_of_epochs(host, 1)?, device);
        }
    }
    Ok(())
}

/// Holds two epochs of batches, whose host buffers are freed and used again in the meantime.
fn check_held_batches(device: &Device) -> TestResult {
    let mut whole = scene().build()?;
    let train = whole.split("train")?;
    whole.set_transforms([])?;
    for reader in [train, whole] {
        let host = reader.loader().batch_size(7).shuffle(3).threads(4);
        let held = batches_of_epochs(host.clone().device(device).finish_on_device(true), 2)?;
        assert_eq!(held.len(), 2 * reader.len().div_ceil(7));
        assert_same_as_on_host(&held, batches_of_epochs(host, 2)?, device);
    }
    Ok(())
}

fn check_losses(device: &Device) -> TestResult {
    let batch = three_pixels(device, "keep", json!([{"op": "permute"}]))?;

    // Every pixel gives the classes chances of 1/8, 2/8 and 5/8, and the labels are 2 and 0.
    let logits = [1f32, 1., 1., 2., 2., 2., 5., 5., 5.].map(f32::ln);
    let logits = Tensor::from_slice(&logits, (1, 3, 1, 3), device)?;
    let entropy = loss::cross_entropy(&logits, &batch["y"])?;
    assert_values(&entropy, &[(f64::ln(8. / 5.) + f64::ln(8.)) / 2.]);

    // The depths with data are 1.5 and 4.
    let depth = Tensor::from_slice(&[2f32, 9., 1.], (1, 1, 1, 3), device)?;
    let l1 = loss::masked_l1(&depth, &batch["depth"], &batch["depth.valid"])?;
    assert_values(&l1, &[(0.5 + 3.) / 2.]);
    Ok(())
}

/// Sums over a whole batch, and draws a photo that was standardized and permuted.
fn check_scene(device: &Device) -> TestResult {
    let reader = scene().split("val").device(device).build()?;
    let batch = all(&reader);
    let zeros = |channels: usize| Tensor::zeros((5, channels, 120, 160), DType::F32, device);

    let entropy = loss::cross_entropy(&zeros(12)?, &batch["semantic"])?;
    assert_near(&flat(&entropy), &[f64::ln(12.)], 1e-2);

    let valid = flat(&batch["depth.valid"]);
    let depths = flat(&batch["depth"]);
    let distances = depths.iter().zip(&valid).map(|(x, valid)| x.abs() * valid);
    let mean_distance = distances.sum::<f64>() / valid.iter().sum::<f64>();
    let l1 = loss::masked_l1(&zeros(1)?, &batch["depth"], &batch["depth.valid"])?;
    assert_near(&flat(&l1), &[mean_distance], 1e-3);

    let picture = reader.task("rgb")?.plot_fn(&batch["rgb"].get(0)?)?;
    let photo = image::open("data/scene/rgb/val/0.png")?.into_rgb8();
    assert!(picture.flatten_all()?.to_vec1::<u8>()? == photo.into_raw());
    Ok(())
}

/// Of two pixels, one counts. The other is masked, and its target is NaN.
fn check_gradients(device: &Device) -> TestResult {
    const SHAPE: (usize, usize, usize, usize) = (1, 2, 1, 2);
    let gradient = |at: [f32; 4], loss: &dyn Fn(&Tensor) -> Result<Tensor>| -> TestResult<_> {
        let prediction = Var::from_slice(&at, SHAPE, device)?;
        let gradients = loss(&prediction)?.backward()?;
        Ok(flat(gradients.get(&prediction).ok_or("no gradient")?))
    };
    let labels = Tensor::new(&[[[1, u32::MAX]]], device)?;
    let target = Tensor::from_slice(&[0., f32::NAN, 1., f32::NAN], SHAPE, device)?;
    let valid = Tensor::new(&[[[1u8, 0]]], device)?;
    let prediction = [1., 1., 0., 0.];

    let entropy = gradient([0.; 4], &|x| loss::cross_entropy(x, &labels))?;
    assert_near(&entropy, &[0.5, 0., -0.5, 0.], 1e-6);
    let l1 = gradient(prediction, &|x| loss::masked_l1(x, &target, &valid))?;
    assert_near(&l1, &[0.5, 0., -0.5, 0.], 1e-6);
    let cosine = gradient(prediction, &|x| loss::masked_cosine(x, &target, &valid))?;
    assert_near(&cosine, &[0., 0., -1., 0.], 1e-5);
    Ok(())
}

fn check_conversions(device: &Device) -> TestResult {
    let numbers = Tensor::new(&[256i64, -12], device)?.into();
    for (dtype, safe, expected) in [
        (Dtype::U8, false, [0., 244.]),
        (Dtype::U8, true, [255., 0.]),
        (Dtype::I16, false, [256., -12.]),
    ] {
        let conversion = convert::Conversion::new().dtype(dtype).safe(safe);
        let converted = conversion.to_tensors(&numbers)?;
        let tensor = converted.as_tensor().unwrap();
        assert!(tensor.device().same_device(device));
        assert_values(tensor, &expected);
    }
    Ok(())
}

/// Makes a module for each device, in which each check is a test.
macro_rules! on_devices {
    ($($module:ident $(#[$attribute:meta])* = $device:expr;)*) => {$(
        mod $module {
            use super::*;

            #[test] $(#[$attribute])*
            fn finishing_there_gives_values_worked_out_by_hand() -> TestResult {
                check_known_values(&$device)
            }

            #[test] $(#[$attribute])*
            fn finishing_there_equals_finishing_on_the_host() -> TestResult {
                check_parity(&$device)
            }

            #[test] $(#[$attribute])*
            fn colours_in_bytes_are_rounded_on_the_host_and_normalized_there() -> TestResult {
                check_bytes(&$device)
            }

            #[test] $(#[$attribute])*
            fn held_batches_stay_as_they_were() -> TestResult {
                check_held_batches(&$device)
            }

            #[test] $(#[$attribute])*
            fn losses_pictures_and_conversions_have_known_values() -> TestResult {
                let device = $device;
                check_losses(&device)?;
                check_scene(&device)?;
                check_gradients(&device)?;
                check_conversions(&device)
            }
        }
    )*};
}

on_devices!(cpu = Device::Cpu;);

#[cfg(feature = "cuda")]
on_devices! {
    cuda #[ignore = "needs an NVIDIA GPU"] = Device::new_cuda(0)?;
    cuda_on_one_stream #[ignore = "needs an NVIDIA GPU"] = Device::new_cuda_with_stream(0)?;
}
