//! The layouts that `init` finds tasks, ids, shared files and splits in.

use serde_json::{Value, json};

use crate::common::*;

const HEIGHT: usize = 24;
const WIDTH: usize = 32;
const CAMERA: &str = "50 0 16\n0 50 12\n0 0 1\n";

/// A dataset, and what `init` says of it.
struct Drafted {
    data: Data,
    manifest: Value,
    notes: String,
}

/// Each path stands for three files, with `#` as 0, 1 and 2.
fn numbered(paths: &[&str]) -> Vec<String> {
    let three = |path: &&str| ["0", "1", "2"].map(|number| path.replace('#', number));
    paths.iter().flat_map(three).collect()
}

fn tree(photos: &[&str], masks: &[&str]) -> Data {
    let pixels = 0..HEIGHT * WIDTH;
    let color = |pixel: usize| [pixel % WIDTH * 7, pixel / WIDTH * 9, pixel % 251];
    let photo: Vec<u8> = pixels.clone().flat_map(color).map(|it| it as u8).collect();
    let mask: Vec<u8> = pixels.map(|pixel| (pixel % WIDTH / 12) as u8).collect();
    let data = Data::new();
    for path in numbered(photos) {
        data.png(&path, [HEIGHT, WIDTH, 3], &photo);
    }
    for path in numbered(masks) {
        data.png(&path, [HEIGHT, WIDTH, 1], &mask);
    }
    data
}

/// The draft becomes the dataset's manifest, with which every file must be read.
fn draft(data: Data) -> Drafted {
    let draft = data.bare().draft_manifest().unwrap();
    data.write("multitask.json", draft.to_string());
    data.open().statistics().unwrap();
    Drafted {
        data,
        manifest: draft.manifest().clone(),
        notes: draft.notes().join("\n"),
    }
}

impl Drafted {
    fn files(&self, task: &str) -> &Value {
        &self.manifest["tasks"][task]["files"]
    }

    fn assert_ids(&self, expected: &[&str]) {
        assert_eq!(self.data.ids(), numbered(expected), "{}", self.notes);
    }

    fn assert_kinds(&self, expected: &[&str]) {
        let tasks = self.manifest["tasks"].as_object().unwrap();
        let kinds: Vec<_> = tasks.values().map(|task| task["kind"].clone()).collect();
        assert_eq!(kinds, expected, "{}", self.notes);
    }
}

#[test]
fn splits_may_be_part_of_the_names_of_folders() {
    let masks = ["trainannot/#.png", "valannot/#.png"];
    let drafted = draft(tree(&["train/#.png", "val/#.png"], &masks));
    drafted.assert_ids(&["train/#", "val/#"]);
    let photos = json!(["{folder=train}/{id}.png", "{folder=val}/{id}.png"]);
    assert_eq!(drafted.files("image"), &photos);
    assert_eq!(drafted.files("annot"), "{folder}annot/{id}.png");
    assert_eq!(drafted.manifest["splits"]["val"], json!({"prefix": "val/"}));
}

#[test]
fn a_split_may_come_again_in_the_names_below_it() {
    let photos = [
        "X-TE/X-TE-Image/#_test.png",
        "X-TR/X-TR-Image/#_training.png",
    ];
    let masks = ["X-TE/X-TE-Mask/#.png", "X-TR/X-TR-Mask/#.png"];
    let drafted = draft(tree(&photos, &masks));
    drafted.assert_ids(&["X-TE/#", "X-TR/#"]);
    assert_eq!(drafted.files("Image"), "{folder}/*-Image/{id}_*.png");
    assert_eq!(drafted.manifest["splits"]["train"]["prefix"], "X-TR/");
}

#[test]
fn splits_below_scenes_get_a_prefix_for_each_scene() {
    let photos = ["a/train/rgb/#.png", "a/val/rgb/#.png", "b/train/rgb/#.png"];
    let masks = ["a/train/seg/#.png", "a/val/seg/#.png", "b/train/seg/#.png"];
    let drafted = draft(tree(&photos, &masks));
    assert_eq!(drafted.files("seg"), "{folders}/seg/{id}.png");
    let train = json!({"prefix": ["a/train/", "b/train/"]});
    assert_eq!(drafted.manifest["splits"]["train"], train);
}

#[test]
fn a_video_of_a_train_is_no_split() {
    let photos = ["rgb/bear/#.png", "rgb/bus/#.png", "rgb/train/#.png"];
    let drafted = draft(tree(&photos, &["seg/bear/#.png", "seg/bus/#.png"]));
    drafted.assert_ids(&["bear/#", "bus/#", "train/#"]);
    assert_eq!(drafted.manifest.get("splits"), None);
}

#[test]
fn photos_without_labels_join_the_other_photos() {
    let drafted = draft(tree(&["images/#.png", "test/#.png"], &["masks/#.png"]));
    drafted.assert_kinds(&["rgb", "classification"]);
    drafted.assert_ids(&["#", "test/#"]);
    let gap = r#""masks" has no file for 3 of the 6 ids, such as "test/0""#;
    assert_says(&drafted.notes, &[gap]);
}

#[test]
fn tasks_may_lie_at_different_depths() {
    let photos = ["images/10k/train/#.png", "images/10k/val/#.png"];
    let masks = [
        "labels/seg/masks/train/#.png",
        "labels/seg/masks/val/#.png",
        "labels/seg/instances/val/#.png",
    ];
    let drafted = draft(tree(&photos, &masks));
    drafted.assert_ids(&["train/#", "val/#"]);
    assert_eq!(drafted.files("labels_masks"), "labels/seg/masks/{id}.png");
}

#[test]
fn names_may_differ_after_the_folder_of_a_scene() {
    let photos = ["rgb/a/rgb_#.png", "rgb/b/rgb_#.png"];
    let drafted = draft(tree(&photos, &["seg/a/gt/seg_#.png", "seg/b/gt/seg_#.png"]));
    drafted.assert_ids(&["a/#", "b/#"]);
    assert_eq!(drafted.files("seg"), "seg/{folder}/gt/seg_{id}.png");
}

#[test]
fn a_pattern_that_matches_the_masks_too_adds_no_samples() {
    let drafted = draft(tree(&["x.9f#.png"], &["x.9f#_mask.png"]));
    drafted.assert_kinds(&["rgb", "classification"]);
    drafted.assert_ids(&["x.9f#"]);
}

#[test]
fn a_hash_in_the_names_of_a_few_files_is_no_task() {
    let photos = ["train/f_#_x.#a.png", "valid/f_#_x.#b.png"];
    let masks = ["train/f_#_x.#a_mask.png", "valid/f_#_x.#b_mask.png"];
    let drafted = draft(tree(&photos, &masks));
    drafted.assert_kinds(&["rgb", "classification"]);
    drafted.assert_ids(&["train/f_#_x.#a", "valid/f_#_x.#b"]);
}

#[test]
fn numbered_files_in_the_folder_of_a_sample_are_tasks() {
    let drafted = draft(tree(&["s#/im0.png", "s#/im1.png"], &["s#/mask0.png"]));
    drafted.assert_kinds(&["rgb", "rgb", "classification"]);
    drafted.assert_ids(&["s#"]);
}

#[test]
fn photos_and_masks_are_never_one_task() {
    let drafted = draft(tree(&["images/a/#.png"], &["images/b/#.png"]));
    drafted.assert_kinds(&["rgb", "classification"]);
    drafted.assert_ids(&["#"]);
}

#[test]
fn the_masks_in_a_folder_for_each_photo_are_no_samples() {
    let masks = ["rgb/p#/instance_0.png", "rgb/p#/instance_1.png"];
    let drafted = draft(tree(&["rgb/p#.png"], &masks));
    drafted.assert_kinds(&["rgb"]);
    assert_says(&drafted.notes, &["rgb/p0/instance_0.png"]);
}

#[test]
fn flow_that_is_named_after_both_frames_belongs_to_the_first() {
    let data = tree(&["rgb/#.png"], &[]);
    for path in ["flow/0_1.npy", "flow/1_2.npy"] {
        data.put(path, [HEIGHT, WIDTH, 2], [0.5f32; HEIGHT * WIDTH * 2]);
    }
    let drafted = draft(data);
    assert_eq!(drafted.files("flow"), "flow/{id}_*.npy");
    drafted.assert_ids(&["#"]);
    assert_says(&drafted.notes, &[r#"add "frames""#]);
    assert_eq!(drafted.manifest.get("frames"), None);
}

#[test]
fn cameras_and_tables_of_poses_are_shared() {
    let data = tree(&["a/rgb/#.png", "b/rgb/#.png"], &[]);
    data.write("intrinsics.txt", CAMERA);
    for path in ["a/poses.txt", "b/poses.txt"] {
        data.write(path, "0 0 0 0 0 0 1\n1 0 0 0 0 0 1\n2 0 0 0 0 0 1\n");
    }
    let drafted = draft(data);
    drafted.assert_ids(&["a/#", "b/#"]);
    assert_eq!(drafted.files("intrinsics"), "intrinsics.txt");
    assert_eq!(drafted.files("poses"), "{folder}/poses.txt");
    assert_eq!(drafted.manifest["tasks"]["poses"]["rows"], true);
}

#[test]
fn every_file_that_is_not_used_is_named() {
    let data = tree(&["images/#.png", "previews/sheet_a.png"], &[]);
    data.write("boxes/0.xml", "<box/>");
    data.write("train.txt", "images/0.png\nimages/1.png\n");
    data.write("val.txt", "2\n7\n");
    let drafted = draft(data);
    let splits = json!({"train": {"ids": "train.txt"}});
    assert_eq!(drafted.manifest["splits"], splits);
    let unused = ["boxes/0.xml", "val.txt", "previews/sheet_a.png"];
    assert_says(&drafted.notes, &unused);
}
