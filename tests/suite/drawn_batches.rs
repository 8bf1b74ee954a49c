//! Frames and shapes that are drawn for each batch, and the world of a clip's first camera.

use std::collections::BTreeSet;

use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::*;

/// So far from 0 that f32 cannot tell the cameras apart.
const FAR: f64 = 5e7;

/// Two scenes of eight frames. Frame n has the depth n + 1, and stands n / 10 along x.
fn scenes(keys: Value) -> Data {
    let data = Data::new();
    for scene in ["train", "val"] {
        for n in 0..8 {
            let x = FAR + n as f64 / 10.0;
            data.put(
                &format!("depth/{scene}/{n}.npy"),
                [12, 16],
                [n as f32 + 1.0; 192],
            );
            data.put(
                &format!("pose/{scene}/{n}.npy"),
                [7],
                [x, 0., 0., 0., 0., 0., 1.],
            );
        }
    }
    let manifest = json!({"tasks": {
        "depth": {"kind": "depth"},
        "camera": {"kind": "intrinsics", "value": [10, 10, 0, 0]},
        "pose": {"kind": "pose", "origin": "first"},
        "world": {"kind": "points", "from": ["depth", "camera", "pose"]},
    }});
    data.describe(with(manifest, keys));
    data
}

fn drawn() -> Value {
    json!({
        "frames": {"count": [2, 4], "within": 3},
        "shapes": [[8, 8], [4, 8]],
        "transforms": [
            {"op": "resize", "size": "batch", "cover": true},
            {"op": "random_crop", "size": "batch"},
        ],
    })
}

#[test]
fn each_batch_has_one_count_and_shape_and_about_as_many_images() -> TestResult {
    let data = scenes(drawn());
    let loader = data
        .open()
        .loader()
        .images_per_batch(9)
        .shuffle(1)
        .build()?;
    let mut seen = BTreeSet::new();
    for epoch in 0..12 {
        let batches: Vec<Batch> = loader.epoch(epoch).collect::<Result<_>>()?;
        let ids = BTreeSet::from_iter(batches.iter().flat_map(Batch::ids));
        assert_eq!(ids.len(), 16);
        assert_eq!(batches.iter().map(Batch::len).sum::<usize>(), 16);
        for batch in &batches[..batches.len() - 1] {
            let &[samples, frames, height, 8, 1] = batch["depth"].dims() else {
                panic!("{:?}", batch["depth"]);
            };
            assert_eq!(samples, 9 / frames);
            seen.insert((frames, height));
            let depths = flat(&batch["depth"]);
            for (id, clip) in batch.ids().iter().zip(depths.chunks(frames * height * 8)) {
                let numbers = clip
                    .iter()
                    .step_by(height * 8)
                    .map(|it| it.round() as i64 - 1);
                let numbers = Vec::from_iter(numbers);
                assert!(id.ends_with(&numbers[0].to_string()));
                assert!(numbers.iter().all(|it| (it - numbers[0]).abs() <= 3));
                assert_eq!(BTreeSet::from_iter(numbers).len(), frames);
            }
        }
    }
    assert_eq!(seen.len(), 6);
    Ok(())
}

#[test]
fn unused_shapes_and_a_budget_that_may_leave_an_epoch_empty_are_refused() {
    let data = scenes(drawn());
    for seed in 0..6 {
        let loader = data.open().loader().images_per_batch(36).drop_last(true);
        let error = loader.shuffle(seed).build().map(drop).unwrap_err();
        assert_says(&error, &["one of 18", "images_per_batch"]);
    }
    let error = scenes(json!({"shapes": [[8, 8]]})).refusal();
    assert_says(&error, &["no step", "\"batch\""]);
}

#[test]
fn a_held_out_split_inherits_neither_drawn_frames_nor_shapes() {
    let splits = json!({"train": {"prefix": "train/"}, "val": {"prefix": "val/"}});
    let resize = json!([{"op": "resize", "size": "batch"}]);
    for (keys, named) in [
        (json!({"frames": {"count": [2, 2]}}), "frames"),
        (
            json!({"shapes": [[8, 8], [4, 8]], "transforms": resize}),
            "shapes",
        ),
    ] {
        let data = scenes(with(keys, json!({"splits": splits})));
        let load = |split| data.builder().split(split).build()?.batch([0], 0);
        assert!(load("train").is_ok());
        assert_says(&load("val").unwrap_err(), &["val", named]);
    }
}

#[test]
fn a_far_world_is_exact_around_the_first_camera_and_is_restored() -> TestResult {
    let data = scenes(json!({"frames": [0, 2]}));
    let reader = data.open();
    let batch = reader.batch(["val/3"], 0)?;
    let poses = flat(&batch["pose"]);
    assert_near(&[poses[3], poses[16 + 3]], &[0.0, 0.2], 1e-6);
    // The second pixel of frame 5 is a tenth of its depth to the right of that camera.
    assert_near(
        &flat(&batch["world"])[192 * 3 + 3..][..3],
        &[0.8, 0.0, 6.0],
        1e-5,
    );

    let restored = reader.restore("world", &batch, &batch["world"])?;
    let point = &restored[1].values().to_f64()?[3..6];
    assert_near(point, &[FAR + 1.1, 0.0, 6.0], 4.0);
    Ok(())
}

#[test]
fn a_downscaled_image_shows_its_region_and_gives_the_way_back_for_the_full_one() -> TestResult {
    let data = Data::new();
    data.put("full/0.npy", [24, 30], (0..720).map(|it| it as f32));
    // Each pixel is the mean of 3×3.
    data.put(
        "small/0.npy",
        [8, 10],
        (0..80).map(|it| (it / 10 * 90 + it % 10 * 3 + 31) as f32),
    );
    let reader = data.describe(json!({
        "tasks": {"small": with(plain(1), json!({"downscale": 3})), "full": plain(1)},
        "transforms": [
            {"op": "random_crop", "size": 12},
            {"op": "random_horizontal_flip"},
            {"op": "random_rotate90"},
        ],
    }));
    let reader = reader.open();
    let inputs = reader.with_tasks(["small"])?;
    for seed in 0..12 {
        let (both, input) = (reader.batch([0], seed)?, inputs.batch([0], seed)?);
        let means = both["full"].reshape((4, 3, 4, 3))?.mean((1, 3))?;
        assert_near(&flat(&input["small"]), &flat(&means), 1e-3);

        let restored = inputs.restore("full", &input, &both["full"])?;
        let restored = restored[0].values().to_f64()?;
        let in_place = (0..720).filter(|&pixel| restored[pixel] == pixel as f64);
        assert_eq!(in_place.count(), 144);
    }
    Ok(())
}
