//! Drafting a manifest, checking a dataset, and the report.

use candle_multitask::Findings;
use serde_json::{Value, json};

use crate::common::*;

/// The draft for a tree of these files, which must open and read as it is, and its ids.
fn drafted(names: &[&str], more: impl Fn(&Data)) -> (Value, Vec<String>) {
    let data = Data::new();
    for (number, name) in names.iter().enumerate() {
        match *name {
            _ if name.ends_with(".json") => data.write(
                name,
                r#"{"intrinsic": {"fx": 5, "fy": 5, "u0": 1, "v0": 1}}"#,
            ),
            _ if name.contains("depth") => data.put(name, [1, 3], [0u16, 900, 7000]),
            _ if name.contains("label") || name.contains("Class") => {
                data.png(name, [1, 3, 1], &[0, number as u8, 255])
            }
            _ if name.contains("occlusion") => data.png(name, [1, 3, 1], &[0, 255, 255]),
            _ if name.contains("flow") => data.put(name, [1, 3, 2], [0.5f32; 6]),
            _ => data.png(name, [1, 3, 3], &[200, 30, 90].repeat(3)),
        }
    }
    more(&data);
    let draft = data.bare().draft_manifest().unwrap();
    data.write("multitask.json", draft.to_string());
    data.open().statistics().unwrap();
    (draft.manifest().clone(), data.ids())
}

#[test]
fn init_matches_ids_across_prefixes_and_notices_gaps() {
    let names = [
        "rgb/000433.png",
        "rgb/000464.png",
        "depth/depth_gt_000433.npy",
        "labels/segm_000433.png",
        "labels/segm_000464.png",
    ];
    let (manifest, ids) = drafted(&names, |_| {});
    assert_eq!(ids, ["000433", "000464"]);
    let labels = json!({"kind": "classification", "files": "labels/segm_{id}.png", "classes": 5, "ignore": 255});
    let depth = json!({"kind": "depth", "files": "depth/depth_gt_{id}.npy", "invalid": 0});
    assert_eq!(
        manifest,
        json!({"tasks": {"rgb": {"kind": "rgb"}, "labels": labels, "depth": depth}, "missing": "fill_none"})
    );
}

#[test]
fn init_finds_task_names_inside_file_names() {
    let city = ["train/ulm/ulm_000001_000019", "val/bonn/bonn_000002_000019"];
    let ends = [
        ("leftImg8bit", "leftImg8bit.png"),
        ("gtFine", "gtFine_labelIds.png"),
        ("gtFine", "gtFine_depth.npy"),
        ("camera", "camera.json"),
    ];
    let names: Vec<String> = ends
        .iter()
        .flat_map(|(folder, end)| city.map(|id| format!("{folder}/{id}_{end}")))
        .collect();
    let (manifest, ids) = drafted(
        &names.iter().map(String::as_str).collect::<Vec<_>>(),
        |_| {},
    );
    assert_eq!(ids, city);
    assert_eq!(
        manifest["tasks"]["gtFine_labelIds"]["files"],
        "gtFine/{id}_gtFine_labelIds.png"
    );
    assert_eq!(manifest["tasks"]["camera"]["kind"], "intrinsics");
    assert_eq!(
        manifest["splits"],
        json!({"train": {"prefix": "train/"}, "val": {"prefix": "val/"}})
    );

    let taskonomy = [
        "rgb/point_0_view_0_domain_rgb.png",
        "depth_zbuffer/point_0_view_0_domain_depth_zbuffer.npy",
    ];
    assert_eq!(drafted(&taskonomy, |_| {}).1, ["point_0_view_0"]);
    assert_eq!(
        drafted(
            &[
                "0001-img_0.png",
                "0001-flow_01.npy",
                "0002-img_0.png",
                "0002-flow_01.npy"
            ],
            |_| {}
        )
        .1,
        ["0001", "0002"]
    );
    assert_eq!(
        drafted(
            &["rgb_1.png", "rgb_2.png", "depth_1.npy", "depth_2.npy"],
            |_| {}
        )
        .1,
        ["1", "2"]
    );
}

#[test]
fn init_sees_through_outer_folders_and_finds_split_lists() {
    let (manifest, ids) = drafted(
        &[
            "training/clean/alley/frame_1.png",
            "training/occlusions/alley/frame_1.png",
        ],
        |_| {},
    );
    assert_eq!(
        (&manifest["tasks"]["occlusions"]["map"], ids),
        (&json!({"0": 0, "255": 1}), vec!["alley/frame_1".to_owned()])
    );
    assert_eq!(
        drafted(
            &["depth/npz/0.npz", "depth/png/0.npz", "flow/npz/0.npz"],
            |_| {}
        )
        .1,
        ["0"]
    );
    let voc = [
        "Images/2011_3.png",
        "Images/2011_6.png",
        "Class/2011_3.png",
        "Class/2011_6.png",
    ];
    let (manifest, ids) = drafted(&voc, |data| data.write("Sets/val.txt", "2011_6\r\n"));
    assert_eq!(
        (&manifest["splits"], &ids[0][..]),
        (&json!({"val": {"ids": "Sets/val.txt"}}), "2011_3")
    );
}

#[test]
fn init_finds_tasks_inside_folders_of_splits_scenes_or_samples() {
    let (manifest, ids) = drafted(
        &[
            "training/images/1.png",
            "training/labels/1.png",
            "validation/images/1.png",
            "validation/labels/1.png",
        ],
        |_| {},
    );
    assert_eq!(ids, ["training/1", "validation/1"]);
    assert_eq!(
        manifest["splits"],
        json!({"train": {"prefix": "training/"}, "val": {"prefix": "validation/"}})
    );
    let (manifest, ids) = drafted(
        &[
            "scene0/color/1.png",
            "scene0/depth/1.npy",
            "scene1/color/1.png",
            "scene1/depth/1.npy",
        ],
        |_| {},
    );
    assert_eq!(
        (&manifest["tasks"]["depth"]["files"], &ids[1][..]),
        (&json!("{folder}/depth/{id}.npy"), "scene1/1")
    );
    let (manifest, ids) = drafted(
        &[
            "s_0/image.png",
            "s_0/label.png",
            "s_1/image.png",
            "s_1/label.png",
        ],
        |_| {},
    );
    assert_eq!(
        (&manifest["tasks"]["label"]["files"], &ids[1][..]),
        (&json!("{id}/label.png"), "s_1")
    );
}

fn titles(findings: &Findings, faults: bool) -> Vec<(&str, usize)> {
    findings
        .iter()
        .filter(|finding| finding.is_fault() == faults)
        .map(|finding| (finding.title(), finding.items().len()))
        .collect()
}

#[test]
fn check_lists_every_fault_once() {
    let data = Data::counting(7);
    (0..6).for_each(|id| data.put(&format!("y/{id}.npy"), [1, 1], [u8::from(id == 0)]));
    data.write("x/1.npy", "junk");
    data.write("y/1.npy", "junk");
    data.put("x/2.npy", [1, 1, 3], [0u8; 3]);
    data.put("y/3.npy", [1, 1], [9u8]);
    data.put("x/4.npy", [1, 2], [0u8; 2]);
    data.put("x/5.npz", [1, 1], [0u8]);
    let tasks = json!({"x": plain(1), "y": classes(2), "z": {"kind": "remap", "from": ["y"], "classes": {"all": [0, 1]}}});
    let findings = data
        .describe(json!({"tasks": tasks}))
        .builder()
        .check()
        .unwrap();
    let faults = [
        ("corrupt files", 2),
        ("missing files", 1),
        ("other faults", 1),
        ("sizes that disagree within a sample", 1),
        ("unknown labels", 1),
        ("wrong shapes", 1),
    ];
    assert_eq!(
        (titles(&findings, true), findings.warnings()),
        (faults.to_vec(), 0)
    );
    assert_says(
        &findings,
        &[
            "x/1.npy",
            "y/1.npy",
            "5.npz",
            "sample \"6\"",
            "\"ignore\": 9",
            "7 faults",
        ],
    );
}

#[test]
fn check_warns_of_what_spoils_training_in_silence() {
    let data = Data::new();
    for (id, depth) in [("train/0", f32::NAN), ("val/0", 2.)] {
        data.put(&format!("x/{id}.npy"), [1, 2, 2], [1u8, 7, 2, 7]);
        data.put(&format!("depth/{id}.npy"), [1, 2], [depth, depth + 1.]);
        data.put(
            &format!("n/{id}.npy"),
            [1, 2, 3],
            [1f32, 1., 1., 0., 0.6, 0.8],
        );
        data.put(&format!("y/{id}.npy"), [1, 2], [0u8, 2]);
    }
    let tasks = json!({"x": plain(2), "depth": {"kind": "depth"}, "n": {"kind": "normals"}, "y": classes(3)});
    let findings = data
        .describe(json!({"tasks": tasks, "splits": {"train": {"prefix": "train/"}, "val": {"prefix": "val/"}}}))
        .builder()
        .check()
        .unwrap();
    let warnings = [
        ("classes that never occur", 1),
        ("constant channels", 1),
        ("identical images in two splits", 1),
        ("normals that are not unit length", 2),
        ("samples with no valid value", 1),
    ];
    assert_eq!(
        (titles(&findings, false), findings.faults()),
        (warnings.to_vec(), 0)
    );
    assert_eq!(
        scene().check().unwrap().to_string(),
        "25 samples: 0 faults, 0 warnings"
    );
}

#[test]
fn the_report_has_the_percentiles_and_the_odd_sample_and_keeps_names_as_text() {
    let data = Data::new();
    (0..9).for_each(|id| data.put(&format!("x/{id}.npy"), [1, 100], 1..=100u8));
    data.put("x/odd & 'one'.npy", [1, 100], [100u8; 100]);
    let labels =
        json!({"kind": "classification", "classes": ["<script>alert(1)</script>"], "value": [[0]]});
    data.describe(
        json!({"tasks": {"<b>x": with(plain(1), json!({"files": "x/{id}.npy"})), "y": labels}}),
    );
    data.builder().report(data.beside("report.html")).unwrap();
    let page = std::fs::read_to_string(data.beside("report.html")).unwrap();
    assert!(
        !page.contains("<script")
            && !page.contains("<b>x")
            && !page.contains("http:")
            && !page.contains("https:")
    );
    // Of 1,000 values, nine each are 1 to 99: the 10th is 2, the 250th 28, the 500th 56 and the 750th 84.
    assert_says(
        &page,
        &[
            "&lt;script&gt;",
            "<td>1</td><td>2</td><td>28</td><td>56</td><td>84</td><td>100</td>",
        ],
    );
    assert_says(
        &page
            .split("Most unusual")
            .nth(1)
            .unwrap()
            .split("<img")
            .next()
            .unwrap(),
        &["odd &amp; &#x27;one&#x27;"],
    );
}
