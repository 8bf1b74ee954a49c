//! What `init` and `check` make of tables of poses, and what else a draft must not keep quiet.

use serde_json::{Value, json};

use crate::common::*;

const TITLE: &str = "files that would be misread";

fn photos(ids: &[&str]) -> Data {
    let data = Data::new();
    let pixels: Vec<u8> = (0..24 * 32 * 3).map(|it| (it * 7 % 251) as u8).collect();
    for id in ids {
        data.png(&format!("rgb/{id}.png"), [24, 32, 3], &pixels);
    }
    data
}

/// Each row starts with one of `starts`.
fn with_poses(ids: &[&str], starts: &[&str]) -> Data {
    let data = photos(ids);
    let row = |start: &&str| format!("{start} 5 6 7 0 0 0 1\n");
    data.write("poses.txt", starts.iter().map(row).collect::<String>());
    data
}

fn draft(data: &Data) -> (Value, String) {
    let draft = data.bare().draft_manifest().unwrap();
    (draft.manifest().clone(), draft.notes().join("\n"))
}

#[test]
fn a_table_that_the_ids_cannot_index_is_left_out() {
    let assert_left_out = |ids: &[&str], starts: &[&str], cause: &str| {
        let (manifest, notes) = draft(&with_poses(ids, starts));
        assert_eq!(manifest, json!({"tasks": {"rgb": {"kind": "rgb"}}}));
        assert_says(&notes, &["left out:", "poses.txt", cause]);
        assert!(!notes.contains("pose from"), "{notes}");
    };
    assert_left_out(&["1_0", "2_0"], &[""; 2], "both get row 0");
    assert_left_out(&["1", "2", "3"], &[""; 3], "run from 1 to 3");
    assert_left_out(&["1", "2"], &["1", "2", "3"], "row 0 starts with 1");
    assert_left_out(&["0", "2", "4"], &[""; 3], "\"4\" names none");
    assert_left_out(&["a", "b"], &[""; 2], "\"a\" names none");
}

#[test]
fn a_trajectory_is_paired_by_its_times() {
    let data = with_poses(&["9.17", "9.25"], &["9.168", "9.251"]);
    let poses = flat(&data.describe(draft(&data).0).batch()["pose"]);
    assert_eq!([poses[3], poses[16 + 7]], [5.0, 6.0]);
}

#[test]
fn a_table_that_the_ids_index_is_kept() {
    for data in [
        with_poses(&["0", "2", "4"], &[""; 5]),
        with_poses(&["1", "2"], &["0", "1", "2"]),
        with_poses(&["0", "1"], &["1", "2"]),
        with_poses(&["0", "1", "2"], &[""; 2]),
    ] {
        let (manifest, notes) = draft(&data);
        assert_eq!(manifest["tasks"]["poses"]["rows"], true, "{notes}");
    }
}

#[test]
fn check_lists_a_table_that_does_not_fit_the_ids_once() {
    let fault = |ids: &[&str], rows: usize| {
        let data = with_poses(ids, &vec![""; rows]);
        let pose = json!({"kind": "pose", "files": "poses.txt", "rows": true});
        let tasks = json!({"rgb": {"kind": "rgb"}, "pose": pose});
        data.describe(json!({"tasks": tasks, "missing": "fill_none"}));
        let findings = data.builder().check().unwrap();
        let found = findings.iter().find(|finding| finding.title() == TITLE);
        assert_eq!(findings.faults(), usize::from(found.is_some()));
        found.map(|finding| finding.items().join("\n"))
    };
    let same_row = fault(&["1_0", "2_0"], 2).unwrap();
    assert_says(&same_row, &["poses.txt", "both get row 0"]);
    assert_says(&fault(&["1", "2"], 2).unwrap(), &["from 1 to 2"]);
    assert_eq!(fault(&["1", "2"], 3), None);
    assert_eq!(fault(&["0", "1"], 2), None);
}

#[test]
fn the_titles_of_a_table_give_the_order_of_a_pose() {
    let drafted = |titles: &str, start: &str| {
        let data = photos(&["0", "1"]);
        let rows = format!("{start}5,6,7,1,0,0,0\n").repeat(2);
        data.write("poses.csv", format!("{titles}\n{rows}"));
        let (manifest, notes) = draft(&data);
        (manifest["tasks"]["poses"]["select"].clone(), notes)
    };
    let (select, _) = drafted("# tx ty tz qw qx qy qz", "");
    assert_eq!(select, json!([0, 1, 2, 4, 5, 6, 3]));
    let (select, _) = drafted("index,P_x,P_y,P_z,Q_w,Q_x,Q_y,Q_z", "0.5,");
    assert_eq!(select, json!([1, 2, 3, 5, 6, 7, 4]));
    assert_eq!(drafted("x,y,z,qx,qy,qz,qw", "").0, Value::Null);
    let (select, notes) = drafted("# position, qw qx qy qz", "");
    assert_eq!(select, Value::Null);
    assert_says(&notes, &["its titles have qw qx qy qz"]);
}

#[test]
fn backward_flow_gets_a_note() {
    for (folder, is_backward) in [("flow_backward", true), ("flow_bw", true), ("flow", false)] {
        let data = photos(&["0"]);
        data.put(&format!("{folder}/0.npy"), [24, 32, 2], [0.5f32; 1536]);
        let (_, notes) = draft(&data);
        assert_eq!(notes.contains("previous frame"), is_backward, "{notes}");
    }
}

#[test]
fn tasks_in_one_file_are_named_after_their_keys() {
    let data = photos(&["0", "1"]);
    let arrays = json!({
        "intrinsics": [[50, 0, 16], [0, 50, 12], [0, 0, 1]],
        "pose": [5, 6, 7, 0, 0, 0, 1],
    });
    data.write("meta/0.json", arrays.to_string());
    data.write("meta/1.json", arrays.to_string());
    let (manifest, notes) = draft(&data);
    for key in ["intrinsics", "pose"] {
        assert_eq!(manifest["tasks"][key]["key"], key, "{notes}");
        assert_eq!(manifest["tasks"][key]["files"], "meta/{id}.json");
    }
}

#[test]
fn images_of_two_sizes_get_a_note() {
    for (height, differs) in [(12, true), (24, false)] {
        let data = photos(&["0"]);
        data.put("depth/0.npy", [height, 32], vec![1.5f32; height * 32]);
        let (_, notes) = draft(&data);
        assert_eq!(notes.contains("sizes differ"), differs, "{notes}");
    }
}
