//! A camera belongs to one image, and stays true to it whatever happens to the other tasks.

use candle_multitask::transform::*;
use candle_multitask::*;
use serde_json::{Value, json};

use crate::common::*;

fn camera() -> Value {
    json!({"kind": "intrinsics", "value": [[100, 0, 31.5], [0, 100, 23.5], [0, 0, 1]]})
}

/// The matrix of a camera with square pixels.
fn matrix(focal: f64, cx: f64, cy: f64) -> [f64; 9] {
    [focal, 0., cx, 0., focal, cy, 0., 0., 1.]
}

fn put_photo(data: &Data, id: usize, [height, width]: [usize; 2]) {
    let pixels = vec![0u8; height * width * 3];
    data.put(&format!("rgb/{id}.npy"), [height, width, 3], pixels);
}

/// Depth of the plane z = 1 + x / 2, as the camera sees it in an image of this size.
fn put_slope(data: &Data, id: usize, [height, width]: [usize; 2]) {
    let focal = 100. * width as f64 / 64.;
    let depth_at = |x: usize| 1. / (1. - 0.5 * (x as f64 - (width - 1) as f64 / 2.) / focal);
    let depth = (0..height * width).map(|pixel| depth_at(pixel % width));
    data.put(&format!("depth/{id}.npy"), [height, width], depth);
}

/// One sample with a photo and depth of 48×64.
fn one_sample(steps: Value) -> Data {
    let data = Data::new();
    put_photo(&data, 0, [48, 64]);
    put_slope(&data, 0, [48, 64]);
    let tasks = json!({"depth": {"kind": "depth"}, "k": camera(), "rgb": {"kind": "rgb"}});
    data.describe(json!({"tasks": tasks, "transforms": steps}));
    data
}

#[test]
fn a_camera_follows_a_step_that_names_only_its_image() -> TestResult {
    let data = one_sample(json!([
        {"op": "resize", "size": [24, 32], "keys": "rgb"},
        {"op": "crop", "pos": [4, 2], "size": 20, "keys": "rgb"},
        {"op": "pad", "size": 30, "keys": "rgb"},
        {"op": "random_horizontal_flip", "prob": 1, "keys": "rgb"},
        {"op": "resize", "size": [5, 5], "keys": "depth"},
    ]));
    // cx goes from 31.5 to 15.5, to 11.5, and then to 29 − 11.5.
    let moved = matrix(50., 17.5, 9.5);
    assert_values(&data.batch()["k"], &moved);
    assert_values(&all(&data.open().with_tasks(["k"])?)["k"], &moved);
    Ok(())
}

#[test]
fn a_step_that_names_only_the_camera_still_moves_it() {
    let data = one_sample(json!([{"op": "resize", "size": [24, 32], "keys": "k"}]));
    let batch = data.batch();
    assert_eq!(batch["rgb"].dims(), [1, 48, 64, 3]);
    assert_values(&batch["k"], &matrix(50., 15.5, 11.5));
}

/// A user's step for colour images, which never hears of cameras.
struct OnPhotos(fn(&mut Canvas<'_>) -> Result<()>);

impl Transform for OnPhotos {
    fn name(&self) -> &str {
        "on_photos"
    }

    fn applies_to(&self, task: &dyn Representation) -> bool {
        task.geometry().is_color()
    }

    fn apply(&self, canvas: &mut Canvas<'_>, _: &mut Random) -> Result<()> {
        self.0(canvas)
    }
}

#[test]
fn a_camera_follows_a_users_step_or_says_that_it_cannot() -> TestResult {
    let data = one_sample(json!([]));
    let crop = OnPhotos(|canvas| canvas.crop([10, 3], [8, 8]));
    let cropped = data.builder().transform(crop).build()?.get(0)?;
    assert_values(&cropped["k"], &matrix(100., 21.5, 20.5));

    let shrink = OnPhotos(|canvas| canvas.map_to([1, 1], |_| Values::new(vec![0u8; 3], [1, 1, 3])));
    let error = data
        .builder()
        .transform(shrink)
        .build()?
        .get(0)
        .unwrap_err();
    assert_says(&error, &["on_photos", "\"k\"", "move the camera"]);
    Ok(())
}

/// Depth at a quarter of the photos' size. The second sample lacks its photo.
fn with_a_missing_photo(steps: Value) -> Data {
    let data = Data::new();
    put_photo(&data, 0, [48, 64]);
    put_slope(&data, 0, [12, 16]);
    put_slope(&data, 1, [12, 16]);
    let tasks = json!({
        "rgb": {"kind": "rgb"},
        "depth": {"kind": "depth"},
        "k": camera(),
        "normals": {"kind": "normals_from_depth", "from": ["depth", "k"]},
    });
    data.describe(json!({
        "tasks": tasks,
        "missing": "fill_zero",
        "transforms": steps,
        "splits": {"lacking": {"prefix": "1"}},
    }));
    data
}

#[test]
fn a_camera_keeps_its_pixels_when_its_image_is_missing() -> TestResult {
    let data = with_a_missing_photo(json!([{"op": "resize", "size": [24, 32]}]));
    let lacking = data.open().split("lacking")?;
    lacking.packer(data.beside("pack")).write()?;
    let pack = MultiTaskReader::builder(data.beside("pack"))
        .manifest()
        .no_cache();
    for reader in [lacking, pack.build()?] {
        let sample = reader.get(0)?;
        assert_values(&sample["k"], &matrix(50., 15.5, 11.5));
        let normal = [0.5, 0., -1.].map(|part| part / 1.25f64.sqrt());
        assert_near(&flat(&sample["normals"]), &normal.repeat(24 * 32), 1e-4);
    }
    Ok(())
}

#[test]
fn the_size_of_a_missing_image_is_not_guessed() -> TestResult {
    let data = with_a_missing_photo(json!([{"op": "resize", "size": [24, 32]}]));
    put_slope(&data, 1, [13, 17]);
    assert_says(
        &data.open().get(1).unwrap_err(),
        &["\"rgb\"", "do not tell its size"],
    );

    // Where photos and depth have one size, that of the depth stands in.
    put_slope(&data, 0, [48, 64]);
    put_slope(&data, 1, [96, 128]);
    assert_values(&data.open().get(1)?["k"], &matrix(25., 7.5, 5.5));
    Ok(())
}

#[test]
fn caches_and_packs_know_which_image_a_camera_belongs_to() -> TestResult {
    let data = with_a_missing_photo(json!([]));
    let mean_x = |reader: &MultiTaskReader| -> Result<f64> {
        Ok(reader.statistics()?.task("normals")?.mean()[0])
    };
    let with_photo = data.open();
    assert_near(&[mean_x(&with_photo)?], &[0.5 / 1.25f64.sqrt()], 1e-4);
    with_photo
        .packer(data.beside("pack"))
        .store_derived(true)
        .write()?;

    // Without the photos, the same matrix is in the pixels of the depth, and the surface differs.
    let pack = MultiTaskReader::builder(data.beside("pack")).manifest();
    let mut fresh = data.builder().no_cache().build()?;
    fresh.remove_task("rgb")?;
    assert!((mean_x(&fresh)? - mean_x(&with_photo)?).abs() > 0.1);
    for mut reader in [data.open(), pack.cache_dir(data.beside("cache")).build()?] {
        reader.remove_task("rgb")?;
        assert_eq!(mean_x(&reader)?, mean_x(&fresh)?);
    }
    Ok(())
}

#[test]
fn scale_depth_keeps_the_lens_and_turns_the_normals() {
    let data = Data::new();
    data.put("depth/0.npy", [48, 64], vec![6f32; 48 * 64]);
    data.put(
        "normals/0.npy",
        [48, 64, 3],
        [0.8f32, 0., -0.6].repeat(48 * 64),
    );
    let normals = json!({"kind": "normals", "files": "normals/{id}.npy"});
    data.describe(json!({
        "tasks": {
            "depth": {"kind": "depth"},
            "normals": normals,
            "world": with(normals.clone(), json!({"frame": "world"})),
            "k": camera(),
        },
        "transforms": [{"op": "random_resize", "scale": [2, 2], "scale_depth": true}],
    }));
    let batch = data.batch();
    assert_values(&batch["k"], &matrix(100., 63.5, 47.5));
    assert_near(&flat(&batch["depth"])[..1], &[3.], 1e-6);
    let turned = [0.8, 0., -1.2].map(|part| part / 0.8f64.hypot(1.2));
    assert_near(&flat(&batch["normals"])[..3], &turned, 1e-6);
    assert_near(&flat(&batch["world"])[..3], &[0.8, 0., -0.6], 1e-6);
}
