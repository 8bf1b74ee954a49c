//! COCO's files with their runs and polygons, and YOLO's lines.
#![no_main]

use candle_multitask::{Array, LabelsFromObjects, Objects, Rgb, Task};
use candle_multitask_fuzz::{bare_builder, exercise, put};

const BEFORE: &[u8] = br#"{"images": [{"id": 1, "file_name": "0.npy"}],
    "categories": [{"id": 1, "name": "a"}],
    "annotations": [{"image_id": 1, "category_id": 1, "segmentation": "#;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let coco = Objects::coco("things", "things.json");
    let yolo = Objects::yolo("things", 2);
    let (name, contents, objects) = match bytes {
        [b'{', ..] => ("things.json", bytes.to_vec(), coco),
        [b'[', ..] => ("things.json", [BEFORE, bytes, b"}]}"].concat(), coco),
        [b'"', ..] => {
            let runs = br#"{"size": [4, 5], "counts": "#;
            (
                "things.json",
                [BEFORE, runs, bytes, b"\"}}]}"].concat(),
                coco,
            )
        }
        [b'k', rest @ ..] => ("things/0.txt", rest.to_vec(), yolo.keypoint_count(2)),
        _ => ("things/0.txt", bytes.to_vec(), yolo),
    };
    let root = put("objects/0.npy", &[]).with_file_name("");
    Array::new(vec![0_u8; 60], [4, 5, 3])
        .unwrap()
        .save(root.join("0.npy"))
        .unwrap();
    put(&format!("objects/{name}"), &contents);
    let builder = || bare_builder(&root).task(Task::new(Rgb::new("rgb")).with_files("{id}.npy"));
    exercise(builder().task(objects.clone()));
    exercise(
        builder()
            .task(objects.masks())
            .task(LabelsFromObjects::new("labels", "things")),
    );
});
