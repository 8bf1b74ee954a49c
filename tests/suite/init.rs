//! Drafting a manifest from a folder.

use candle_multitask::{Array, Dtype, Format, Header, Registry, Result};
use serde_json::{Value, json};

use crate::common::*;

/// A dataset of these files, each with contents that suit its name.
fn tree(paths: &[impl AsRef<str>]) -> Data {
    let data = Data::new();
    for (number, path) in paths.iter().enumerate() {
        let path = path.as_ref();
        if path.ends_with(".json") {
            let camera = json!({"intrinsic": {"fx": 5, "fy": 5, "u0": 1, "v0": 1}});
            data.write(path, camera.to_string());
        } else if path.contains("depth") {
            data.put(path, [1, 3], [0u16, 900, 7000]);
        } else if path.contains("label") || path.contains("Class") {
            data.png(path, [1, 3, 1], &[0, number as u8, 255]);
        } else if path.contains("occlusion") {
            data.png(path, [1, 3, 1], &[0, 255, 255]);
        } else if path.contains("flow") {
            data.put(path, [1, 3, 2], [0.5f32; 6]);
        } else {
            data.png(path, [1, 3, 3], &[200, 30, 90].repeat(3));
        }
    }
    data
}

/// The draft for `data`. It becomes the dataset's manifest, with which every file must be read.
fn adopt_draft(data: &Data) -> Value {
    let draft = data.bare().draft_manifest().unwrap();
    data.write("multitask.json", draft.to_string());
    data.open().statistics().unwrap();
    draft.manifest().clone()
}

fn drafted_ids(paths: &[&str]) -> Vec<String> {
    let data = tree(paths);
    adopt_draft(&data);
    data.ids()
}

#[test]
fn ids_are_matched_across_prefixes_and_gaps_are_noticed() {
    let data = tree(&[
        "rgb/000433.png",
        "rgb/000464.png",
        "depth/depth_gt_000433.npy",
        "labels/segm_000433.png",
        "labels/segm_000464.png",
    ]);
    let expected = json!({
        "tasks": {
            "rgb": {"kind": "rgb"},
            "labels": with(classes(5), json!({"files": "labels/segm_{id}.png", "ignore": 255})),
            "depth": {"kind": "depth", "files": "depth/depth_gt_{id}.npy", "invalid": 0},
        },
        "missing": "fill_none",
    });
    assert_eq!(adopt_draft(&data), expected);
    assert_eq!(data.ids(), ["000433", "000464"]);
}

#[test]
fn tasks_that_share_a_folder_are_told_apart_by_the_ends_of_their_names() {
    let ids = ["train/ulm/ulm_000001_000019", "val/bonn/bonn_000002_000019"];
    let mut paths = Vec::new();
    for id in ids {
        paths.push(format!("leftImg8bit/{id}_leftImg8bit.png"));
        paths.push(format!("gtFine/{id}_gtFine_labelIds.png"));
        paths.push(format!("gtFine/{id}_gtFine_depth.npy"));
        paths.push(format!("camera/{id}_camera.json"));
    }
    let data = tree(&paths);
    let manifest = adopt_draft(&data);
    assert_eq!(data.ids(), ids);
    let labels = &manifest["tasks"]["gtFine_labelIds"];
    assert_eq!(labels["files"], "gtFine/{id}_gtFine_labelIds.png");
    assert_eq!(manifest["tasks"]["camera"]["kind"], "intrinsics");
    let splits = json!({"train": {"prefix": "train/"}, "val": {"prefix": "val/"}});
    assert_eq!(manifest["splits"], splits);
}

#[test]
fn the_name_of_a_task_is_no_part_of_an_id() {
    let at_the_end = [
        "rgb/point_0_view_0_domain_rgb.png",
        "depth_zbuffer/point_0_view_0_domain_depth_zbuffer.npy",
    ];
    assert_eq!(drafted_ids(&at_the_end), ["point_0_view_0"]);
    let in_the_middle = [
        "0001-img_0.png",
        "0001-flow_01.npy",
        "0002-img_0.png",
        "0002-flow_01.npy",
    ];
    assert_eq!(drafted_ids(&in_the_middle), ["0001", "0002"]);
    let at_the_start = ["rgb_1.png", "rgb_2.png", "depth_1.npy", "depth_2.npy"];
    assert_eq!(drafted_ids(&at_the_start), ["1", "2"]);
}

#[test]
fn a_folder_around_everything_is_no_task_and_a_binary_mask_has_two_classes() {
    let data = tree(&[
        "training/clean/alley/frame_1.png",
        "training/occlusions/alley/frame_1.png",
    ]);
    let manifest = adopt_draft(&data);
    assert_eq!(data.ids(), ["alley/frame_1"]);
    let occlusions = &manifest["tasks"]["occlusions"];
    assert_eq!(occlusions["map"], json!({"0": 0, "255": 1}));
}

#[test]
fn previews_beside_a_folder_of_arrays_are_no_samples() {
    let paths = ["depth/npz/0.npz", "depth/png/0.npz", "flow/npz/0.npz"];
    assert_eq!(drafted_ids(&paths), ["0"]);
}

#[test]
fn a_list_of_ids_becomes_a_split() {
    let data = tree(&[
        "Images/2011_3.png",
        "Images/2011_6.png",
        "Class/2011_3.png",
        "Class/2011_6.png",
    ]);
    data.write("Sets/val.txt", "2011_6\r\n");
    let manifest = adopt_draft(&data);
    assert_eq!(manifest["splits"], json!({"val": {"ids": "Sets/val.txt"}}));
    assert_eq!(data.ids(), ["2011_3", "2011_6"]);
}

#[test]
fn tasks_are_found_inside_folders_of_splits() {
    let data = tree(&[
        "training/images/1.png",
        "training/labels/1.png",
        "validation/images/1.png",
        "validation/labels/1.png",
    ]);
    let splits = json!({"train": {"prefix": "training/"}, "val": {"prefix": "validation/"}});
    assert_eq!(adopt_draft(&data)["splits"], splits);
    assert_eq!(data.ids(), ["training/1", "validation/1"]);
}

#[test]
fn tasks_are_found_inside_folders_of_scenes() {
    let data = tree(&[
        "scene0/color/1.png",
        "scene0/depth/1.npy",
        "scene1/color/1.png",
        "scene1/depth/1.npy",
    ]);
    let depth = &adopt_draft(&data)["tasks"]["depth"];
    assert_eq!(depth["files"], "{folder}/depth/{id}.npy");
    assert_eq!(data.ids(), ["scene0/1", "scene1/1"]);
}

#[test]
fn tasks_are_found_inside_folders_of_samples() {
    let data = tree(&[
        "s_0/image.png",
        "s_0/label.png",
        "s_1/image.png",
        "s_1/label.png",
    ]);
    let label = &adopt_draft(&data)["tasks"]["label"];
    assert_eq!(label["files"], "{id}/label.png");
    assert_eq!(data.ids(), ["s_0", "s_1"]);
}

/// A format of one row of pixels, which panics on an empty file.
struct Fragile;

impl Format for Fragile {
    fn extensions(&self) -> &[&str] {
        &["row"]
    }

    fn probe(&self, file: &[u8], _: Option<&str>) -> Result<Header> {
        Ok(Header::new(Dtype::U8, [1, file.len()]))
    }

    fn decode(&self, file: &[u8], _: Option<&str>) -> Result<Array> {
        assert!(!file.is_empty());
        Array::new(file.to_vec(), [1, file.len()])
    }
}

#[test]
fn a_file_that_makes_its_format_panic_is_named_and_the_others_are_judged() -> TestResult {
    let data = tree(&["rgb/0.png", "rgb/1.png", "rgb/2.png"]);
    data.write("labels/0.row", [0, 1, 2]);
    data.write("labels/1.row", [2, 1, 0]);
    data.write("labels/2.row", []);
    let builder = data.bare().registry(Registry::new().format(Fragile));
    let draft = builder.draft_manifest()?;
    assert_eq!(draft.manifest()["tasks"]["labels"]["classes"], 3);
    assert_says(&draft.notes().join("\n"), &["cannot read labels/2.row"]);
    Ok(())
}

#[test]
#[cfg(feature = "cli")]
fn the_notes_name_a_flag_without_effect_and_the_axes_of_normals() {
    let data = Data::new();
    data.put(
        "normals/0.npy",
        [1, 2, 3],
        [0.6f32, 0.0, 0.8, 0.0, 1.0, 0.0],
    );
    let outcome = crate::command::run(data.command("init", &[&"--split", &"train"]));
    assert_eq!(outcome.status, Some(0));
    let expected = ["--split have no effect", "from 1 file;", "set its \"axes\""];
    assert_says(&outcome.stderr, &expected);
}
