//! COLMAP's models, binary and text, and `transforms.json`.
#![no_main]

use candle_multitask::{Array, Intrinsics, Pose, Rgb, Task};
use candle_multitask_fuzz::{bare_builder, exercise, put};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A model is its form, the length of its cameras, those, and then its images.
    let place = match bytes {
        [form @ (b'b' | b't'), length, rest @ ..] => {
            let extension = if *form == b'b' { "bin" } else { "txt" };
            let (cameras, images) = rest.split_at(rest.len().min((*length).into()));
            put(&format!("cameras/{extension}/cameras.{extension}"), cameras);
            put(&format!("cameras/{extension}/images.{extension}"), images);
            extension
        }
        _ => {
            put("cameras/transforms.json", bytes);
            "transforms.json"
        }
    };
    let photo = put("cameras/0.npy", &[]);
    Array::new(vec![0_u8; 60], [4, 5, 3])
        .unwrap()
        .save(&photo)
        .unwrap();
    exercise(
        bare_builder(&photo.with_file_name(""))
            .task(Task::new(Rgb::new("rgb")).with_files("{id}.npy"))
            .task(Task::new(Intrinsics::new("camera")).with_cameras(place))
            .task(Task::new(Pose::new("pose")).with_cameras(place)),
    );
});
