//! Boxes, masks and keypoints: beside the scene's labels, on their way back, and in bad files.

use std::fs;

use candle_core::{DType, Tensor};
use candle_multitask::evaluate::{Detections, MetricOptions, Metrics, Scorer, Writer};
use candle_multitask::transform::{Canvas, Random, Transform};
use candle_multitask::{Batch, ErrorKind, MultiTaskReader};
use serde_json::{Value, json};

use crate::common::*;

/// The scene's labels before this one are no things.
const FIRST_THING: f64 = 3.0;

fn scene_with(things: Value, more: Value) -> TestResult<MultiTaskReader> {
    let things = with(json!({"kind": "objects", "coco": "objects/*.json"}), things);
    let tasks = json!({
        "rgb": {"kind": "rgb"},
        "semantic": classes(12),
        "camera": {"kind": "intrinsics", "files": "camera/{id}.json", "key": "intrinsics"},
        "things": things,
    });
    let scratch = Data::new();
    scratch.describe(with(json!({"tasks": tasks}), more));
    let builder = MultiTaskReader::builder("data/scene").no_cache();
    Ok(builder
        .manifest_file(scratch.path("multitask.json"))
        .build()?)
}

fn random_steps(seed: u64) -> Value {
    let steps = [
        json!({"op": "random_horizontal_flip"}),
        json!({"op": "random_vertical_flip"}),
        json!({"op": "random_rotate90"}),
        json!({"op": "random_affine", "degrees": 180, "shear": 9, "scale": [0.7, 1.4]}),
        json!({"op": "rotate_camera", "yaw": 25, "pitch": 15, "roll": 30}),
        json!({"op": "random_resize", "scale": [0.7, 1.5]}),
        json!({"op": "resize", "size": [101, 131], "interpolation": "cubic"}),
        json!({"op": "random_resized_crop", "size": [90, 110], "area": [0.4, 1]}),
        json!({"op": "pad", "multiple_of": 50}),
    ];
    let mut random = random(seed + 1);
    let last = [
        json!({"op": "pad", "size": 112}),
        json!({"op": "random_crop", "size": 112}),
    ];
    let chosen = (0..4).map(|_| steps[random(steps.len())].clone());
    json!({"transforms": Vec::from_iter(chosen.chain(last))})
}

/// One tensor of a sample's objects, without its padding.
fn own(batch: &Batch, sample: usize, key: &str) -> TestResult<Tensor> {
    let count = flat(&batch["things.valid"].get(sample)?)
        .iter()
        .sum::<f64>() as usize;
    Ok(batch[&*format!("things.{key}")]
        .get(sample)?
        .narrow(0, 0, count)?)
}

fn as_detections(batch: &Batch) -> TestResult<Vec<Detections>> {
    let of = |sample| {
        let (boxes, classes) = (own(batch, sample, "boxes")?, own(batch, sample, "classes")?);
        let found = Detections::new(&boxes, &classes, &classes.to_dtype(DType::F32)?)?;
        let found = found.with_masks(&own(batch, sample, "masks")?)?;
        Ok(found.with_keypoints(&own(batch, sample, "keypoints")?)?)
    };
    (0..batch.len()).map(of).collect()
}

#[test]
fn masks_add_up_to_the_labels_and_boxes_hold_them_after_random_steps() -> TestResult {
    for seed in 0..40 {
        let batch = scene_with(json!({"masks": true}), random_steps(seed))?.batch([3], seed)?;
        let labels = flat(&batch["semantic"]);
        let is_thing = |label: f64| (FIRST_THING..IGNORED).contains(&label);
        let mut painted = vec![0.0; labels.len()];
        let masks = flat(&own(&batch, 0, "masks")?);
        for (mask, class) in masks
            .chunks(labels.len())
            .zip(flat(&own(&batch, 0, "classes")?))
        {
            for (label, is_set) in painted.iter_mut().zip(mask) {
                *label += is_set * (class + FIRST_THING);
            }
        }
        let things = labels.iter().map(|&it| if is_thing(it) { it } else { 0.0 });
        assert!(things.eq(painted), "seed {seed}");

        let batch = scene_with(json!({}), random_steps(seed))?.batch([3], seed)?;
        let (boxes, classes) = (flat(&batch["things.boxes"]), flat(&batch["things.classes"]));
        let is_held = |&(pixel, &label): &(usize, &f64)| {
            let (x, y) = ((pixel % 112) as f64 + 0.5, (pixel / 112) as f64 + 0.5);
            boxes.chunks(4).zip(&classes).any(|(it, class)| {
                let outside = (it[0] - x).max(x - it[2]).max(it[1] - y).max(y - it[3]);
                class + FIRST_THING == label && outside < 2.0
            })
        };
        // What is under a pixel wide has no box.
        let loose = labels
            .iter()
            .enumerate()
            .filter(|it| is_thing(*it.1) && !is_held(it));
        assert!(loose.count() < 12, "seed {seed}");
    }
    Ok(())
}

#[test]
fn restoring_gives_back_the_stored_keypoints_and_masks() -> TestResult {
    let keys = json!({"masks": true, "keypoints": true});
    let stored = scene_with(keys.clone(), json!({}))?.batch([3], 0)?;
    let (points, labels) = (flat(&stored["things.keypoints"]), flat(&stored["semantic"]));
    let (mut seen, mut right, mut pixels) = (0, 0.0, 0.0);
    for seed in 0..30 {
        let reader = scene_with(keys.clone(), random_steps(seed))?;
        let batch = reader.batch([3], seed)?;
        let restored = reader.restore_objects("things", &batch, &as_detections(&batch)?)?;
        for object in restored[0].values().to_objects()? {
            for (index, point) in object
                .keypoints()
                .iter()
                .enumerate()
                .filter(|it| it.1[2] > 0.0)
            {
                let is_it = |it: &[f64]| (it[0] - point[0]).hypot(it[1] - point[1]) < 1e-3;
                assert!(
                    points.chunks(3).skip(index).step_by(3).any(is_it),
                    "seed {seed}"
                );
                seen += 1;
            }
            let mask = object.mask([120, 160])?.unwrap().to_vec::<f64>()?;
            for (is_set, label) in mask.into_iter().zip(&labels) {
                right += is_set * f64::from(*label == object.class() as f64 + FIRST_THING);
                pixels += is_set;
            }
        }
    }
    assert!(
        seen > 300 && right > 0.96 * pixels,
        "{seen}, {right} of {pixels}"
    );
    Ok(())
}

#[test]
fn two_ranks_write_one_list_that_scores_as_their_metrics_do() -> TestResult {
    let keys = json!({"masks": true, "keypoints": true, "sigmas": [0.1, 0.1, 0.1]});
    let steps = json!({"transforms": [{"op": "random_affine", "degrees": 20}]});
    let (reader, scratch) = (scene_with(keys, steps)?, Data::new());
    let mut all = Metrics::new(reader.task("things")?, &MetricOptions::new())?;
    let (empty, out) = (all.clone(), scratch.beside("out"));
    let writers = [Writer::new(&reader, &out)?, Writer::new(&reader, &out)?];
    for (writer, samples) in writers.into_iter().zip([12..25, 0..12]) {
        let (batch, mut metrics) = (reader.batch(samples, 1)?, empty.clone());
        for prediction in reader.restore_objects("things", &batch, &as_detections(&batch)?)? {
            writer.write(&prediction)?;
            metrics.add_prediction(&reader, &prediction)?;
        }
        writer.finish()?;
        metrics.save(scratch.beside("metrics.json"))?;
        all.merge_file(scratch.beside("metrics.json"))?;
    }
    assert!((0.5..1.0).contains(&all.get("mask_ap").unwrap()));
    assert_eq!(
        Scorer::new(&reader, &out).score()?.to_json()["tasks"]["things"],
        all.to_json()
    );
    Ok(())
}

#[test]
fn samples_collate_and_join_with_padding() -> TestResult {
    let reader = scene_with(json!({"masks": true}), json!({}))?;
    let samples: Vec<_> = (0..25)
        .map(|index| reader.get(index))
        .collect::<Result<_, _>>()?;
    assert!(
        samples
            .iter()
            .any(|it| it["things.valid"].dims() != samples[0]["things.valid"].dims())
    );
    let collated = Batch::collate(&samples)?;
    assert!(contents(&collated) == contents(&all(&reader)));
    assert_eq!(collated.present("things"), Some(&[true; 25][..]));

    let without_masks = scene_with(json!({}), json!({}))?;
    let error = reader.loader().join(&without_masks).build().unwrap_err();
    assert_says(&error, &["things", "masks"]);
    Ok(())
}

#[test]
fn a_step_that_moves_pixels_unseen_is_refused() -> TestResult {
    struct Unseen;
    impl Transform for Unseen {
        fn name(&self) -> &str {
            "unseen"
        }

        fn apply(&self, canvas: &mut Canvas, _: &mut Random) -> candle_multitask::Result<()> {
            canvas.map_to(canvas.size(), Ok)
        }
    }
    let reader = scene_with(json!({}), json!({}))?.with_transforms([Unseen.into()])?;
    assert_says(&reader.get(0).unwrap_err(), &["things", "map_to"]);
    Ok(())
}

fn photo_with(things: Value) -> Data {
    let data = Data::new();
    data.png("rgb/0.png", [4, 5, 3], &[0; 60]);
    let things = with(json!({"kind": "objects"}), things);
    data.describe(json!({"tasks": {"rgb": {"kind": "rgb"}, "things": things}}));
    data
}

fn coco(annotations: &str) -> Data {
    let data = photo_with(json!({"coco": "a.json", "masks": true}));
    let rest =
        r#""images": [{"id": "1", "file_name": "0.png"}], "categories": [{"id": 7, "name": "a"}]"#;
    data.write(
        "a.json",
        format!("\u{feff}{{\"annotations\": [{annotations}], {rest}}}"),
    );
    data
}

fn annotation(segmentation: &str) -> String {
    format!(r#"{{ "image_id": 1.0, "category_id": "7", "segmentation": {segmentation}}}"#)
}

#[test]
fn a_polygon_and_both_forms_of_runs_give_the_same_pixels() {
    let rows = [
        [0., 0., 0., 0., 0.],
        [0., 1., 1., 1., 0.],
        [0., 1., 1., 1., 0.],
        [0.; 5],
    ];
    for segmentation in [
        "[[1, 1, 4, 1, 4, 3, 1, 3]]",
        r#"{"size": [4, 5], "counts": "5220003"}"#,
        r#"{"size": [4, 5], "counts": [5, 2, 2, 2, 2, 2, 5]}"#,
    ] {
        let batch = coco(&annotation(segmentation)).batch();
        assert_values(&batch["things.masks"], rows.as_flattened());
        assert_values(&batch["things.boxes"], &[1.0, 1.0, 4.0, 3.0]);
    }
}

#[test]
fn absurd_objects_are_refused_by_their_file() {
    let crowded = vec![annotation("[]"); 70_000].join(",");
    for (annotations, kind, cause) in [
        (
            annotation("[[0, 0, 1e300, 0, 3, 3]]"),
            ErrorKind::Corrupt,
            "1e300",
        ),
        (
            annotation(r#"{"size": [4, 5], "counts": [5, 9]}"#),
            ErrorKind::Corrupt,
            "14 pixels",
        ),
        (annotation("[[0, 0, 1]]"), ErrorKind::Corrupt, "without a y"),
        (crowded, ErrorKind::Limit, "65536 objects"),
    ] {
        let error = coco(&annotations).refusal();
        assert_says(&error, &["a.json", "things", cause]);
        assert_eq!(error.kind(), kind);
    }
}

#[test]
fn yolo_lines_may_be_typed_in_any_way() {
    let data = photo_with(json!({"format": "yolo", "classes": 2}));
    for text in [
        "1 0.5 0.5 0.6 0.5",
        "\u{feff}\r\n1.0\t0,5  0,5 0,6 5e-1 \r\n\r\n",
    ] {
        data.write("things/0.txt", text);
        assert_near(
            &flat(&data.batch()["things.boxes"]),
            &[1.0, 1.0, 4.0, 3.0],
            1e-6,
        );
    }
    data.write("things/0.txt", "\r\n1 0.5 0.5 0.6 0.5 0.9");
    assert_says(&data.refusal(), &["0.txt", "line 2"]);
}

#[test]
fn damaged_files_never_panic() {
    let runs = annotation(r#"{"size": [4, 5], "counts": "5220003"}"#);
    let data = coco(&[runs, annotation("[[1, 1, 4, 1.5, 4, 3, -1, 30]]")].join(","));
    let sound = fs::read(data.path("a.json")).unwrap();
    let mut random = random(5);
    let mut refused = 0;
    for _ in 0..400 {
        let mut bytes = sound.clone();
        bytes[random(sound.len())] = b"0123456789-e.o[]"[random(16)];
        data.write("a.json", bytes);
        if let Err(error) = data.builder().build().and_then(|reader| reader.get(0)) {
            assert_ne!(error.kind(), ErrorKind::Panic, "{error}");
            refused += 1;
        }
    }
    assert!((100..400).contains(&refused));
}

#[test]
fn a_pack_keeps_the_categories_and_refuses_others() -> TestResult {
    let data = coco(&annotation("[[1, 1, 4, 1, 4, 3, 1, 3]]"));
    let error = data
        .open()
        .packer(data.beside("small"))
        .resize([2, 2])
        .write()
        .unwrap_err();
    assert_says(&error, &["things", "own pixels"]);
    data.open().packer(data.beside("pack")).write()?;
    let pack = MultiTaskReader::open(data.beside("pack"))?;
    assert_eq!(pack.task("things")?.classes().unwrap().names(), ["a"]);
    let manifest = data.beside("pack").join("multitask.json");
    fs::write(
        &manifest,
        fs::read_to_string(&manifest)?.replace("a.json", "b.json"),
    )?;
    assert_says(
        &MultiTaskReader::open(data.beside("pack")).unwrap_err(),
        &["packed with other"],
    );
    Ok(())
}

#[test]
fn a_split_without_yolo_files_and_a_point_at_zero_are_not_labelled() {
    let data = photo_with(json!({"format": "yolo", "classes": 1, "keypoints": 2}));
    data.write("things/0.txt", "0 0.5 0.5 1 1 0 0 0.5 0.5");
    assert_values(
        &data.batch()["things.keypoints"],
        &[0., 0., 0., 2., 1.5, 2.],
    );
    data.png("rgb/val/1.png", [4, 5, 3], &[0; 60]);
    assert_says(&data.refusal(), &["val/1", "things"]);
}

#[test]
fn results_of_another_split_are_refused() -> TestResult {
    let (data, pattern) = (Data::new(), "*/a.json");
    for split in ["train", "val"] {
        data.png(&format!("{split}/0.png"), [4, 5, 3], &[0; 60]);
        let sound = coco(&annotation("[[1, 1, 4, 1, 4, 3, 1, 3]]"));
        data.write(&format!("{split}/a.json"), fs::read(sound.path("a.json"))?);
    }
    data.describe(json!({
        "tasks": {
            "rgb": {"kind": "rgb", "files": "{id}.png"},
            "things": {"kind": "objects", "coco": pattern, "masks": true},
        },
        "splits": {"train": {"prefix": "train/"}, "val": {"prefix": "val/"}},
    }));
    let (val, out) = (data.open().split("val")?, data.beside("out"));
    let (batch, writer) = (all(&val), Writer::new(&val, &out)?);
    let classes = own(&batch, 0, "classes")?;
    let found = Detections::new(&own(&batch, 0, "boxes")?, &classes, &classes)?;
    writer.write(&val.restore_objects("things", &batch, &[found])?[0])?;
    writer.finish()?;
    let scores = Scorer::new(&val, &out).score()?.to_json();
    assert_near(
        &[scores["tasks"]["things"]["box_ap"].as_f64().unwrap()],
        &[1.0],
        1e-9,
    );
    let error = Scorer::new(&data.open().split("train")?, &out)
        .score()
        .unwrap_err();
    assert_says(&error, &["things.json", "val/0", "train/0"]);
    Ok(())
}

#[test]
fn new_photos_open_without_the_coco_file() -> TestResult {
    let data = coco(&annotation("[[1, 1, 4, 1, 4, 3]]"));
    fs::remove_file(data.path("a.json"))?;
    let reader = data.builder().inputs(["rgb"]).build()?;
    let zeros = |shape: &[usize]| Tensor::zeros(shape, DType::F32, &candle_core::Device::Cpu);
    let found = Detections::new(&zeros(&[1, 4])?, &zeros(&[1])?, &zeros(&[1])?)?;
    let error = reader
        .restore_objects("things", &all(&reader), &[found])
        .unwrap_err();
    assert_says(&error, &["things", "\"classes\""]);
    Ok(())
}

#[test]
#[cfg(feature = "cli")]
fn the_command_tells_of_objects() {
    use crate::command::stdout_of;
    let data = coco(&annotation("[[1, 1, 4, 1, 4, 3]]"));
    assert_says(
        &stdout_of(data.command("stats", &[])),
        &["things", "objects"],
    );
    assert_says(&stdout_of(data.command("info", &[])), &["[1]"]);
}
