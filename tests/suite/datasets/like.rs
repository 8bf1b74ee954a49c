//! `init --like`: finding a known dataset, and fitting its manifest to a part of it.

use candle_multitask::{Draft, ErrorKind, Result};

use super::*;
use crate::common::assert_says;

impl Tree {
    fn draft_like(&self, dataset: &str) -> Result<Draft> {
        MultiTaskReader::builder(self.0.path()).draft_manifest_like(dataset)
    }

    /// Saves the draft for a known dataset, and opens the tree with it.
    pub(super) fn open_like(&self, dataset: &str) -> TestResult<MultiTaskReader> {
        self.file("multitask.json", self.draft_like(dataset)?.to_string())?;
        let builder = MultiTaskReader::builder(self.0.path());
        Ok(builder.manifest().no_cache().build()?)
    }
}

fn names<'a>(draft: &'a Draft, section: &str) -> Vec<&'a str> {
    match draft.manifest()[section].as_object() {
        Some(entries) => entries.keys().map(String::as_str).collect(),
        None => Vec::new(),
    }
}

/// One validation frame of Cityscapes, with its photo and labels only.
fn part_of_cityscapes() -> TestResult<Tree> {
    let tree = Tree::new()?;
    tree.photo("leftImg8bit/val/ulm/ulm_1_2_leftImg8bit.png", 2, 9)?;
    let labels = "gtFine/val/ulm/ulm_1_2_gtFine_labelIds.png";
    tree.png8(labels, Grayscale, &[7, 26])?;
    Ok(tree)
}

#[test]
fn tasks_and_splits_without_files_are_left_out_with_a_note() -> TestResult {
    let tree = part_of_cityscapes()?;
    let draft = tree.draft_like("cityscapes")?;
    assert_eq!(names(&draft, "tasks"), ["rgb", "semantic"]);
    assert_eq!(names(&draft, "splits"), ["val"]);
    let notes = [
        "disparity: left out, since there are no files at disparity/{id}_disparity.png",
        "depth: left out, since it needs disparity",
        "split train: left out: it has no files",
    ];
    assert_says(&draft.notes().join("\n"), &notes);

    let reader = tree.open_like("cityscapes")?.split("val")?;
    assert_eq!(integers(&reader.get(0)?, "semantic")?, [0, 13]);
    Ok(())
}

#[test]
fn a_split_whose_list_is_gone_or_names_absent_files_is_left_out() -> TestResult {
    let tree = Tree::new()?;
    tree.photo("JPEGImages/a.jpg", 1, 9)?;
    tree.file("ImageSets/Segmentation/train.txt", "a\nb\n")?;
    let draft = tree.draft_like("voc")?;
    assert!(draft.manifest().get("splits").is_none());
    let notes = ["split train: left out", "\"b\"", "split val: left out"];
    assert_says(&draft.notes().join("\n"), &notes);
    assert_eq!(ids(&tree.open_like("voc")?), ["a"]);
    Ok(())
}

#[test]
fn cameras_and_flow_go_with_the_images_of_their_view() -> TestResult {
    let tree = Tree::new()?;
    tree.photo("image_2/000000_10.png", 1, 9)?;
    tree.png16("flow_occ/000000_10.png", Rgb, &[0, 0, 0])?;
    tree.file("calib_cam_to_cam/000000.txt", "")?;
    let draft = tree.draft_like("kitti")?;
    assert_eq!(names(&draft, "tasks"), ["rgb", "camera"]);
    let notes = [
        "camera_right: left out, since its camera has no image",
        "flow: left out, since the view that it points into has no image",
    ];
    assert_says(&draft.notes().join("\n"), &notes);
    Ok(())
}

#[test]
fn a_name_may_have_any_case_and_an_unknown_one_lists_the_known() -> TestResult {
    let tree = part_of_cityscapes()?;
    let usual = tree.draft_like("cityscapes")?;
    assert_eq!(tree.draft_like("City-Scapes")?.manifest(), usual.manifest());

    let error = tree.draft_like("cityscape").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
    let help = error.help().unwrap_or_default();
    assert_says(&help, &["did you mean \"cityscapes\"", "7scenes", "voc"]);
    Ok(())
}

#[test]
fn a_root_with_another_layout_is_told_what_each_dataset_expects() -> TestResult {
    let tree = Tree::new()?;
    tree.photo("holiday/beach.png", 1, 9)?;
    for dataset in Draft::known_datasets() {
        let error = tree.draft_like(dataset).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Missing, "{error}");
        assert_says(&error.help().unwrap_or_default(), &["{id}"]);
    }
    let error = tree.draft_like("voc").unwrap_err();
    assert_says(&error.help().unwrap_or_default(), &["JPEGImages/{id}.jpg"]);
    Ok(())
}

#[cfg(feature = "cli")]
#[test]
fn the_command_prints_the_manifest_and_its_notes_apart() -> TestResult {
    let tree = part_of_cityscapes()?;
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_multitask"))
        .arg("init")
        .arg(tree.0.path())
        .args(["--like", "Cityscapes"])
        .output()?;
    let printed: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    assert_eq!(&printed, tree.draft_like("cityscapes")?.manifest());
    let notes = String::from_utf8(output.stderr)?;
    assert_says(&notes, &["note: depth: left out"]);
    Ok(())
}
