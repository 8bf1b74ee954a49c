//! How `init` decides a task's kind and keys from its files.

use image::{GrayImage, ImageBuffer, Luma, Rgb};
use serde_json::{Value, json};

use crate::common::*;

pub const SIDE: usize = 32;
const PIXELS: usize = SIDE * SIDE;

/// The pixels of a square image, from each one's column and row.
pub fn drawn<T, const CHANNELS: usize>(pixel: impl Fn(usize, usize) -> [T; CHANNELS]) -> Vec<T> {
    let pixels = (0..PIXELS).flat_map(|index| pixel(index % SIDE, index / SIDE));
    pixels.collect()
}

/// Upright stripes of equal width.
pub fn stripes<T: Copy, const CHANNELS: usize>(values: &[[T; CHANNELS]]) -> Vec<T> {
    drawn(|x, _| values[x * values.len() / SIDE])
}

pub fn photo() -> Vec<u8> {
    drawn(|x, y| [x * 8, y * 8, x + y].map(|part| part as u8))
}

pub fn put_picture(data: &Data, path: &str, pixels: &[u8]) {
    data.png(path, [SIDE, SIDE, pixels.len() / PIXELS], pixels);
}

pub fn put_grey_jpeg(data: &Data, path: &str, greys: Vec<u8>) {
    let image = GrayImage::from_raw(SIDE as u32, SIDE as u32, greys).unwrap();
    image.save(data.path(path)).unwrap();
}

pub fn put_sixteen_bits(data: &Data, path: &str, numbers: Vec<u16>) {
    let side = SIDE as u32;
    let path = data.path(path);
    let saved = if numbers.len() == PIXELS {
        let image = ImageBuffer::<Luma<u16>, _>::from_raw(side, side, numbers);
        image.unwrap().save(path)
    } else {
        let image = ImageBuffer::<Rgb<u16>, _>::from_raw(side, side, numbers);
        image.unwrap().save(path)
    };
    saved.unwrap();
}

/// A PNG whose left half has the index 0, and whose right half has 1.
pub fn put_palette(data: &Data, path: &str, colors: [[u8; 3]; 2]) {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, SIDE as u32, SIDE as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(colors.concat());
    let mut writer = encoder.write_header().unwrap();
    writer.write_image_data(&stripes(&[[0], [1]])).unwrap();
    writer.finish().unwrap();
    data.write(path, bytes);
}

/// Three photos, to put other tasks beside.
pub fn photos() -> Data {
    let data = Data::new();
    for id in 0..3 {
        put_picture(&data, &format!("rgb/{id}.png"), &photo());
    }
    data
}

/// The keys of a drafted task, and its note.
struct Drafted {
    keys: Value,
    note: String,
}

fn drafted(data: &Data, task: &str) -> Drafted {
    let draft = data.bare().draft_manifest().unwrap();
    data.write("multitask.json", draft.to_string());
    let mut keys = draft.manifest()["tasks"][task].clone();
    let Some(object) = keys.as_object_mut() else {
        panic!("{task} is not in {draft}: {:?}", draft.notes());
    };
    object.remove("files");
    let is_about_task = |note: &&String| note.starts_with(&format!("{task}:"));
    let note = draft.notes().iter().find(is_about_task).unwrap().clone();
    Drafted { keys, note }
}

/// The draft of a task whose three files `put` writes. All of them must be read with it.
fn drafted_from(task: &str, extension: &str, put: impl Fn(&Data, &str, usize)) -> Drafted {
    let data = photos();
    for id in 0..3 {
        put(&data, &format!("{task}/{id}.{extension}"), id);
    }
    let drafted = drafted(&data, task);
    data.open().statistics().unwrap();
    drafted
}

fn drafted_from_png(task: &str, pixels: &[u8]) -> Drafted {
    drafted_from(task, "png", |data, path, _| put_picture(data, path, pixels))
}

fn thresholded() -> Value {
    with(classes(2), json!({"threshold": 128}))
}

#[test]
fn a_mask_with_blended_edges_gets_a_threshold() {
    assert_eq!(drafted_from_png("masks", &soft_edge()).keys, thresholded());
}

fn soft_edge() -> Vec<u8> {
    drawn(|x, _| [(x.saturating_sub(14) * 85).min(255) as u8])
}

/// The draft of three masks, of which the second is `odd`.
fn drafted_with_odd_mask(usual: &[u8], odd: &[u8]) -> Drafted {
    drafted_from("masks", "png", |data, path, id| {
        put_picture(data, path, if id == 1 { odd } else { usual });
    })
}

#[test]
fn masks_of_one_and_masks_of_white_both_keep_their_foreground() {
    let ones = stripes(&[[0], [1]]);
    let white = stripes(&[[0], [255]]);
    let map = json!({"map": {"0": 0, "1": 1, "255": 1}});
    for (usual, odd) in [(&ones, &white), (&white, &ones)] {
        let drafted = drafted_with_odd_mask(usual, odd);
        assert_eq!(drafted.keys, with(classes(2), map.clone()));
        assert_says(&drafted.note, &["masks/1.png"]);
    }
    let with_void = drafted_with_odd_mask(&ones, &stripes(&[[0], [1], [255]]));
    assert_eq!(with_void.keys, with(classes(2), json!({"ignore": 255})));
}

#[test]
fn an_odd_mask_among_black_and_white_ones_is_named() {
    let greys = stripes(&[[0], [128], [255]]);
    for odd in [&greys, &stripes(&[[0], [1]])] {
        let drafted = drafted_with_odd_mask(&soft_edge(), odd);
        assert_eq!(drafted.keys, thresholded());
        assert_says(&drafted.note, &["masks/1.png"]);
    }
    let rare_class = drafted_with_odd_mask(&stripes(&[[0], [255]]), &greys);
    assert_eq!(rare_class.keys["classes"], 3);
    assert_says(&rare_class.note, &["masks/1.png"]);
}

#[test]
fn the_note_of_a_matte_says_how_to_keep_its_soft_values() {
    let note = drafted_from_png("alpha", &soft_edge()).note;
    assert_says(&note, &["soft values", "\"npz\""]);
}

#[test]
fn a_fourth_band_gets_a_note_unless_it_is_constant() {
    let note = |fourth: fn(usize) -> usize| {
        let pixels = drawn(|x, y| [x * 8, y * 8, x + y, fourth(x)].map(|part| part as u8));
        drafted_from_png("images", &pixels).note
    };
    assert_says(&note(|x| x * 3), &["fourth channel", "[0, 1, 2, 3]"]);
    assert!(!note(|_| 255).contains("fourth"));
}

#[cfg(feature = "tiff")]
#[test]
fn a_tiff_with_two_bands_is_plain_numbers() {
    let drafted = drafted_from("images", "tif", |data, path, _| {
        data.write(
            path,
            std::fs::read(fixture("guessing/two_bands.tif")).unwrap(),
        );
    });
    assert_eq!(drafted.keys, plain(2));
}

#[test]
fn a_far_value_in_plain_numbers_gets_a_note() {
    let drafted = drafted_from("heights", "npy", |data, path, _| {
        let heights = drawn(|x, y| [if x < 3 { -9999.0 } else { y as f32 + 0.5 }]);
        data.put(path, [SIDE, SIDE], heights);
    });
    assert_says(&drafted.note, &["-9999", "\"invalid\""]);
}

#[test]
fn a_key_that_names_instances_gets_a_note() {
    let drafted = drafted_from("labels", "npz", |data, path, _| {
        data.write(
            path,
            std::fs::read(fixture("guessing/instances.npz")).unwrap(),
        );
    });
    assert_eq!(drafted.keys["key"], "inst_map");
    assert_says(&drafted.note, &["instance map"]);
}

#[test]
fn a_jpeg_mask_gets_a_threshold_whatever_its_name() {
    let triangle = drawn(|x, y| [if x > y { 255 } else { 0 }]);
    let put = |data: &Data, path: &str, _| put_grey_jpeg(data, path, triangle.clone());
    assert_eq!(drafted_from("polyps", "jpg", put).keys, thresholded());
}

#[test]
fn a_palette_of_nearly_black_and_nearly_white_gets_a_threshold() {
    let put = |data: &Data, path: &str, _| put_palette(data, path, [[250, 252, 250], [4, 2, 4]]);
    assert_eq!(drafted_from("vessels", "png", put).keys, thresholded());
}

#[test]
fn spread_greys_are_classes_and_low_numbers_are_indices() {
    let trimap = drafted_from_png("masks", &stripes(&[[0], [128], [255]]));
    let map = json!({"map": {"0": 0, "128": 1, "255": 2}});
    assert_eq!(trimap.keys, with(classes(3), map));
    let indices = drafted_from_png("masks", &stripes(&[[0], [15], [255]]));
    assert_eq!(indices.keys, with(classes(16), json!({"ignore": 255})));
}

#[test]
fn a_mask_is_found_in_alpha() {
    let drafted = drafted_from_png("masks", &stripes(&[[0, 0, 0, 0], [0, 0, 0, 255]]));
    assert_eq!(drafted.keys, with(thresholded(), json!({"select": [3]})));
}

#[test]
fn blended_colours_are_ignored_but_a_thin_class_is_not() {
    let pixels = drawn(|x, _| match x {
        3 => [0, 0, 200],
        ..16 => [0, 0, 0],
        16 => [100, 0, 0],
        _ => [200, 0, 0],
    });
    let keys = json!({"colors": [[0, 0, 0], [0, 0, 200], [200, 0, 0]], "ignore": [[100, 0, 0]]});
    let drafted = drafted_from_png("masks", &pixels);
    assert_eq!(drafted.keys, with(classes(3), keys));
}

#[test]
fn palettes_are_read_by_index_unless_they_differ() {
    let [green, red] = [[0, 200, 0], [200, 0, 0]];
    let alike = drafted_from("masks", "png", |data, path, _| {
        put_palette(data, path, [red, green]);
    });
    assert_eq!(alike.keys, classes(2));
    let different = drafted_from("masks", "png", |data, path, id| {
        let colors = if id == 1 { [green, red] } else { [red, green] };
        put_palette(data, path, colors);
    });
    let keys = json!({"colors": [green, red], "palette": "colors"});
    assert_eq!(different.keys, with(classes(2), keys));
}

#[test]
fn a_first_file_that_differs_is_named_and_outvoted() {
    let data = photos();
    put_picture(&data, "masks/0.png", &photo());
    put_picture(&data, "masks/1.png", &stripes(&[[0], [1]]));
    put_picture(&data, "masks/2.png", &stripes(&[[0], [2]]));
    let drafted = drafted(&data, "masks");
    assert_eq!(drafted.keys, classes(3));
    assert_says(&drafted.note, &["unlike the other files", "masks/0.png"]);
}

#[test]
fn a_class_is_found_in_a_file_that_does_not_decide_the_kind() {
    let data = Data::new();
    for id in 0..40 {
        let label = if id == 1 { 6 } else { 1 };
        put_picture(&data, &format!("rgb/{id}.png"), &photo());
        put_picture(&data, &format!("masks/{id}.png"), &stripes(&[[0], [label]]));
    }
    assert_eq!(drafted(&data, "masks").keys, classes(7));
}

#[test]
fn labels_that_count_objects_get_a_note() {
    let drafted = drafted_from("masks", "png", |data, path, id| {
        let objects: Vec<[u8; 1]> = (0..3 + 2 * id as u8).map(|object| [object]).collect();
        put_picture(data, path, &stripes(&objects));
    });
    assert_says(&drafted.note, &["instance"]);
}

#[test]
fn sixteen_bits_with_many_values_are_depth_with_both_marks_for_holes() {
    let drafted = drafted_from("annotations", "png", |data, path, id| {
        let mut depth = drawn(|x, y| [(x + y * SIDE) as u16 * 3]);
        if id == 2 {
            depth[9] = u16::MAX;
        }
        put_sixteen_bits(data, path, depth);
    });
    let keys = json!({"kind": "depth", "invalid": [0, 65535]});
    assert_eq!(drafted.keys, keys);
    assert_says(&drafted.note, &["hundreds of values"]);
}

#[test]
fn colours_under_the_name_of_a_measurement_get_a_note() {
    assert_says(&drafted_from_png("depth", &photo()).note, &["\"combine\""]);
    assert_says(&drafted_from_png("flow", &photo()).note, &["suggests flow"]);
    assert_eq!(drafted_from_png("flowers", &photo()).keys["kind"], "rgb");
}

#[test]
fn black_normals_are_holes() {
    let drafted = drafted_from_png("normals", &stripes(&[[0, 0, 0], [128, 128, 255]]));
    let keys = json!({"kind": "normals", "scale": 2.0 / 255.0, "offset": -1, "invalid": 0});
    assert_eq!(drafted.keys, keys);
}

#[test]
fn the_flags_of_sixteen_bit_flow_choose_its_encoding() {
    for (flag, encoding) in [(1, "kitti"), (u16::MAX, "vkitti")] {
        let drafted = drafted_from("flow", "png", |data, path, _| {
            put_sixteen_bits(data, path, stripes(&[[32800, 32700, flag]]));
        });
        assert_eq!(drafted.keys, json!({"kind": "flow", "encoding": encoding}));
        assert_says(&drafted.note, &["cannot tell"]);
    }
}

#[test]
fn cameras_and_poses_are_recognized_in_text() {
    let from_text =
        |task, text: &str| drafted_from(task, "txt", |data, path, _| data.write(path, text));
    let camera = from_text("calib", "50 0 16\n0 50 16\n0 0 1\n");
    assert_eq!(camera.keys, json!({"kind": "intrinsics"}));
    for text in ["0 -1 0 5\n1 0 0 6\n0 0 1 7\n", "5 6 7 0 0.6 0 0.8"] {
        let pose = from_text("pose", text);
        assert_eq!(pose.keys, json!({"kind": "pose"}));
        assert_says(&pose.note, &["\"convention\""]);
    }
    let projection = from_text("calib", "date: today\nP2: 50 0 16 4 0 50 16 0 0 0 1 0\n");
    assert_eq!(projection.keys, json!({"kind": "intrinsics", "key": "P2"}));
}

#[test]
fn a_matrix_that_is_no_pose_is_a_vector_with_a_note() {
    let drafted = drafted_from("pose", "npy", |data, path, _| {
        data.put(path, [4, 4], [2.0f32; 16]);
    });
    assert_eq!(drafted.keys, json!({"kind": "vector"}));
    assert_says(&drafted.note, &["no rotation"]);
}

#[test]
fn each_array_of_a_container_that_has_a_meaning_becomes_a_task() {
    let data = photos();
    let contents = json!({
        "K": [[50, 0, 16], [0, 50, 16], [0, 0, 1]],
        "w2c": [[1, 0, 0, 5], [0, 1, 0, 6], [0, 0, 1, 7]],
        "exposure": 0.01,
    });
    for id in 0..3 {
        data.write(&format!("camera/{id}.json"), contents.to_string());
    }
    let camera = drafted(&data, "camera");
    assert_eq!(camera.keys, json!({"kind": "intrinsics", "key": "K"}));
    assert_says(&camera.note, &["\"exposure\""]);
    let pose = json!({"kind": "pose", "convention": "world_to_camera", "key": "w2c"});
    assert_eq!(drafted(&data, "w2c").keys, pose);
    data.open().statistics().unwrap();
}
