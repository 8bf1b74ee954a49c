//! The warnings of `check` about how files are stored.

use serde_json::{Value, json};

use crate::common::*;
use crate::guessing::{SIDE, drawn, photos, put_picture, put_sixteen_bits, stripes};

/// The items of the warning with this title, one to a line.
fn warning(data: &Data, tasks: Value, title: &str) -> String {
    data.describe(json!({"tasks": tasks}));
    let findings = data.builder().check().unwrap();
    let with_title = findings.iter().filter(|finding| finding.title() == title);
    let items: Vec<String> = with_title.flat_map(|it| it.items().to_vec()).collect();
    items.join("\n")
}

#[test]
fn depth_of_two_bit_depths_is_reported() {
    let data = Data::new();
    for id in 0..2 {
        put_picture(&data, &format!("depth/{id}.png"), &stripes(&[[9], [90]]));
    }
    let tasks = json!({"depth": {"kind": "depth"}});
    let title = "bit depths that differ within a task";
    assert_eq!(warning(&data, tasks.clone(), title), "");
    put_sixteen_bits(&data, "depth/2.png", stripes(&[[900], [9000]]));
    let found = warning(&data, tasks, title);
    assert_says(&found, &["8 bits in 2 files", "16 bits in", "2.png"]);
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
