//! The warnings of `check` about how files are stored.

use serde_json::{Value, json};

use crate::common::*;
use crate::guessing::{
    SIDE, drawn, photo, photos, put_grey_jpeg, put_palette, put_picture, put_sixteen_bits, stripes,
};

const GREEN: [u8; 3] = [0, 200, 0];
const RED: [u8; 3] = [200, 0, 0];

/// The items of the warning with this title, one to a line.
fn warning(data: &Data, tasks: Value, title: &str) -> String {
    data.describe(json!({"tasks": tasks}));
    let findings = data.builder().check().unwrap();
    let with_title = findings.iter().filter(|finding| finding.title() == title);
    let items: Vec<String> = with_title.flat_map(|it| it.items().to_vec()).collect();
    items.join("\n")
}

#[test]
fn jpeg_labels_are_reported_until_they_have_a_threshold() {
    let data = Data::new();
    put_grey_jpeg(&data, "masks/0.jpg", stripes(&[[0], [255]]));
    let title = "labels stored as JPEG";
    let found = |keys| warning(&data, json!({"masks": with(classes(2), keys)}), title);
    assert_says(&found(json!({"map": {"0": 0, "255": 1}})), &["0.jpg"]);
    assert_eq!(found(json!({"threshold": 128})), "");
}

#[test]
fn palettes_that_differ_are_reported_until_the_task_says_how_to_read_them() {
    let data = Data::new();
    put_palette(&data, "masks/0.png", [GREEN, RED]);
    put_palette(&data, "masks/1.png", [RED, GREEN]);
    let found = |keys, title| warning(&data, json!({"masks": with(classes(2), keys)}), title);

    let differ = "palettes that differ within a task";
    assert_says(&found(json!({}), differ), &["0.png", "1.png"]);
    assert_eq!(found(json!({"palette": "indices"}), differ), "");
    assert_eq!(found(json!({"colors": [GREEN, RED]}), differ), "");

    let by_color = "palette labels that are read by colour";
    let changed = found(json!({"colors": [GREEN, RED]}), by_color);
    assert!(changed.ends_with("1.png") && !changed.contains("files"));
    let chosen = json!({"colors": [GREEN, RED], "palette": "colors"});
    assert_eq!(found(chosen, by_color), "");
}

#[test]
fn photos_of_two_bit_depths_are_reported() {
    let data = photos();
    let tasks = json!({"rgb": {"kind": "rgb"}});
    let title = "bit depths that differ within a task";
    assert_eq!(warning(&data, tasks.clone(), title), "");
    put_sixteen_bits(&data, "rgb/1.png", stripes(&[[9, 900, 60000]]));
    let found = warning(&data, tasks, title);
    assert_says(&found, &["8 bits in 2 files", "16 bits in", "1.png"]);
}

#[test]
fn a_half_turn_of_the_photo_alone_is_reported() {
    // Big-endian TIFF with one entry: the orientation (0x0112), one short, 3.
    const HALF_TURN: &[u8] = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x03\0\0\0\0\0\0";
    let mut info = png::Info::with_size(SIDE as u32, SIDE as u32);
    info.color_type = png::ColorType::Rgb;
    info.exif_metadata = Some(HALF_TURN.into());
    let mut bytes = Vec::new();
    let encoder = png::Encoder::with_info(&mut bytes, info).unwrap();
    let mut writer = encoder.write_header().unwrap();
    writer.write_image_data(&photo()).unwrap();
    writer.finish().unwrap();

    let data = Data::new();
    data.write("rgb/0.png", bytes);
    put_picture(&data, "masks/0.png", &stripes(&[[0], [1]]));
    let found = |tasks| warning(&data, tasks, "photos turned by EXIF whose labels are not");
    let turned = json!({"rgb": {"kind": "rgb"}, "masks": classes(2)});
    assert_says(&found(turned), &["0.png"]);
    let as_stored = json!({"rgb": {"kind": "rgb", "exif": false}, "masks": classes(2)});
    assert_eq!(found(as_stored), "");
    assert_eq!(found(json!({"rgb": {"kind": "rgb"}})), "");
}

#[test]
fn a_file_that_no_task_reads_is_reported() {
    let data = photos();
    data.write("rgb/3.heic", "a photo");
    let tasks = json!({"rgb": {"kind": "rgb"}});
    let found = warning(&data, tasks, "files that are passed over");
    assert_says(&found, &["3.heic"]);
}

#[test]
fn far_values_are_reported_until_they_are_invalid() {
    let data = Data::new();
    let found = |keys| {
        let depth = with(json!({"kind": "depth", "scale": 0.001}), keys);
        let title = "far values that look like a mark";
        warning(&data, json!({"depth": depth}), title)
    };
    let room = drawn(|x, y| [(1000 + x + 90 * y) as u16]);
    put_sixteen_bits(&data, "depth/0.png", room.clone());
    assert_eq!(found(json!({})), "");

    let mut with_holes = room;
    with_holes[..2 * SIDE].fill(u16::MAX);
    put_sixteen_bits(&data, "depth/1.png", with_holes);
    assert_says(&found(json!({})), &["65.535", "65535"]);
    assert_eq!(found(json!({"invalid": 65535})), "");
}

#[test]
fn a_sky_at_the_end_of_a_long_road_is_reported() {
    let data = Data::new();
    // The road's depth has no gap: it runs from 2 to 50, and the sky is at 60.
    let depth = drawn(|_, y| [if y < 7 { 60.0 } else { 50.0 / (y - 6) as f32 }]);
    data.put("depth/0.npy", [SIDE, SIDE], depth);
    let tasks = json!({"depth": {"kind": "depth"}});
    let found = warning(&data, tasks, "far values that look like a mark");
    assert_says(&found, &["are 60"]);
}

#[test]
fn a_mark_in_plain_numbers_is_reported_until_it_is_invalid() {
    let data = Data::new();
    let found = |keys| {
        let tasks = json!({"heights": with(plain(1), keys)});
        warning(&data, tasks, "far values that look like a mark")
    };
    for mark in [-9999.0, 32767.0] {
        let heights = drawn(|x, y| [if x < 3 { mark } else { y as f32 * 90.0 - 20.0 }]);
        data.put("heights/0.npy", [SIDE, SIDE], heights);
        assert_says(&found(json!({})), &[&format!("are {mark}")]);
        assert_eq!(found(json!({"invalid": mark})), "");
    }
}

#[test]
fn figures_for_colours_from_0_to_1_are_warned_of_only_for_other_colours() {
    for (scale, mean, std, warnings) in
        [(1., 0.5, 0.2, 1), (1., 120., 60., 0), (0.004, 0.5, 0.2, 0)]
    {
        let data = Data::new();
        data.png("rgb/0.png", [1, 2, 3], &[10, 20, 30, 200, 210, 220]);
        data.describe(json!({
            "tasks": {"rgb": {"kind": "rgb", "scale": scale}},
            "transforms": [{"op": "normalize", "mean": mean, "std": std}]
        }));
        let findings = data.builder().check().unwrap();
        assert_eq!(findings.warnings(), warnings, "{findings}");
        assert_eq!(findings.to_string().contains("such as 255"), warnings == 1);
    }
}
