//! The `multitask` command from outside.

use std::fs;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

use crate::common::*;

fn run(mut command: Command) -> (Option<i32>, String, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    (
        status.code(),
        String::from_utf8(stdout).unwrap(),
        String::from_utf8(stderr).unwrap(),
    )
}

fn json_of(command: Command) -> Value {
    let (status, stdout, stderr) = run(command);
    assert_eq!(status, Some(0), "{stderr}");
    serde_json::from_str(&stdout).unwrap()
}

#[test]
fn each_subcommand_keeps_its_contract() {
    let data = Data::counting(3);
    let out = data.beside("out");
    let info = json_of(data.command("info", &[&"--json"]));
    assert_eq!(
        (&info["samples"], &info["ids"], &info["tasks"]["x"]["shape"]),
        (&json!(3), &json!(["0", "1", "2"]), &json!([1, 1, 1]))
    );
    assert_eq!(info["tasks"]["x"]["kind"], "npz");
    let statistics = json_of(data.command("stats", &[&"--json", &"-o", &out]));
    assert_eq!(
        (&statistics["tasks"]["x"]["mean"], &statistics),
        (
            &json!([1.0]),
            &serde_json::from_slice(&fs::read(&out).unwrap()).unwrap()
        )
    );
    assert_says(&run(data.command("stats", &[])).1, &["mean", "0.8165"]);
    assert_eq!(
        json_of(data.command("check", &[&"--json"])),
        json!({"samples": 3, "faults": [], "warnings": []})
    );
    assert_eq!(json_of(data.command("init", &[]))["tasks"]["x"], plain(1));
    assert!(["stats", "epoch", "train"].iter().all(|job| {
        json_of(data.command("bench", &[&"--json", &"--job", job]))["samples_per_s"].is_f64()
    }));

    run(data.command("export", &[&"-o", &out, &"--ids", &"2, 0"]));
    assert_values(
        &candle_core::safetensors::load(&out, &candle_core::Device::Cpu).unwrap()["x"],
        &[2., 0.],
    );
    run(data.command("plot", &[&"-o", &out, &"--ids", &"1"]));
    let sheet = image::load_from_memory(&fs::read(&out).unwrap())
        .unwrap()
        .into_rgb8();
    assert_eq!(
        sheet.pixels().filter(|pixel| pixel.0 == [255; 3]).count(),
        320 * 320
    );
}

#[test]
fn a_read_only_dataset_serves_every_subcommand_and_is_not_touched() {
    let data = Data::counting(3);
    let entries = || {
        walkdir::WalkDir::new(&data.root)
            .sort_by_file_name()
            .into_iter()
            .map(Result::unwrap)
    };
    let set_read_only = |read_only| {
        for entry in entries() {
            let mut permissions = entry.metadata().unwrap().permissions();
            permissions.set_readonly(read_only);
            fs::set_permissions(entry.path(), permissions).unwrap();
        }
    };
    // Permissions do not stop root, so the times are compared too.
    let times = || {
        entries()
            .map(|entry| {
                (
                    entry.metadata().unwrap().modified().unwrap(),
                    entry.into_path(),
                )
            })
            .collect::<Vec<_>>()
    };
    set_read_only(true);
    let before = times();
    let printing = ["init", "info", "check", "stats"].map(|name| run(data.command(name, &[])));
    let writing = ["export", "plot", "report", "pack"]
        .map(|name| run(data.command(name, &[&"-o", &data.beside(name)])));
    let after = times();
    set_read_only(false);
    printing
        .iter()
        .chain(&writing)
        .for_each(|(status, _, stderr)| assert_eq!(*status, Some(0), "{stderr}"));
    assert_eq!(after, before);
}

#[test]
fn bad_data_is_status_1_bad_usage_2_and_neither_leaves_a_file() {
    let (data, out) = (Data::counting(2), Data::new());
    data.write("x/1.npy", "junk");
    for subcommand in ["export", "plot", "stats"] {
        let (status, stdout, stderr) = run(data.command(subcommand, &[&"-o", &out.path("file")]));
        assert_eq!((status, &*stdout), (Some(1), ""));
        assert_says(&stderr, &["error: ", "1.npy", "help: "]);
    }
    assert_eq!(fs::read_dir(&out.root).unwrap().count(), 0);
    assert_eq!(run(data.command("check", &[])).0, Some(1));
    assert_eq!(
        [
            run(data.command("export", &[])).0,
            run(data.command("info", &[&"--threads", &"0"])).0
        ],
        [Some(2); 2]
    );
    assert_says(&run(data.command("pack", &[&"--help"])).1, &["Examples:"]);
    #[cfg(not(feature = "cuda"))]
    assert_says(
        &run(data.command("export", &[&"-o", &out.path("file"), &"--device", &"cuda"])).2,
        &["--features cuda"],
    );
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (data, (reader, writer)) = (Data::counting(2), std::io::pipe().unwrap());
    drop(reader);
    let mut command = data.command("info", &[]);
    command.stdout(writer);
    assert_eq!(run(command), (Some(0), String::new(), String::new()));
}

#[test]
fn processes_that_share_a_cache_all_get_the_right_statistics() {
    let data = Data::counting(201);
    for _ in 0..2 {
        let children: Vec<_> = (0..6)
            .map(|_| {
                data.command("stats", &[&"--json"])
                    .stdout(Stdio::piped())
                    .spawn()
                    .unwrap()
            })
            .collect();
        for child in children {
            let statistics: Value =
                serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
            assert_near(&numbers(&statistics["tasks"]["x"]["mean"]), &[100.], 1e-12);
        }
    }
}

/// The command under a shell's `ulimit`.
#[cfg(target_os = "linux")]
fn limited(limit: &str, inner: Command) -> Command {
    let mut command = Command::new("sh");
    command
        .args([
            "-c",
            &format!("trap '' XFSZ; ulimit {limit}; exec \"$@\""),
            "sh",
        ])
        .arg(inner.get_program())
        .args(inner.get_args());
    command
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_leaves_nothing_that_opens_and_packing_again_finishes() {
    let (data, pack) = (Data::counting(0), Data::new());
    data.put("x/0.npy", [500, 500], vec![1u8; 250_000]);
    for (subcommand, out) in [("export", data.beside("out")), ("pack", pack.root.clone())] {
        let (status, _, stderr) = run(limited("-f 100", data.command(subcommand, &[&"-o", &out])));
        assert_eq!(status, Some(1));
        assert_says(&stderr, &["cannot write", "free some space"]);
    }
    assert_eq!(fs::read_dir(data.scratch.path()).unwrap().count(), 1);
    assert_says(&pack.refusal(), &["unfinished"]);
    run(data.command("pack", &[&"-o", &pack.root]));
    assert_eq!(pack.batch()["x"].dims(), [1, 500, 500, 1]);
}

#[test]
fn a_pack_killed_at_any_moment_is_whole_or_does_not_open() {
    let (data, pack) = (Data::counting(4200), Data::new());
    for milliseconds in [5, 20, 50, 90, 140, 200, 280] {
        let mut child = data
            .command("pack", &[&"-o", &pack.root])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(std::time::Duration::from_millis(milliseconds));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(
            pack.builder()
                .build()
                .iter()
                .all(|reader| all(reader).len() == 4200)
        );
    }
    assert_eq!(run(data.command("pack", &[&"-o", &pack.root])).0, Some(0));
    assert_eq!(
        flat(&pack.batch()["x"]),
        (0..4200).map(f64::from).collect::<Vec<_>>()
    );
}

#[cfg(target_os = "linux")]
#[test]
fn bombs_are_refused_under_a_memory_cap() {
    const SIDE: usize = 16_000;
    let data = Data::counting(0);
    let zeros = vec![0u8; SIDE * SIDE];
    let mut png = png::Encoder::new(
        fs::File::create(data.path("x/bomb.png")).unwrap(),
        SIDE as u32,
        SIDE as u32,
    );
    png.set_compression(png::Compression::Fastest);
    png.write_header()
        .unwrap()
        .write_image_data(&zeros)
        .unwrap();
    candle_multitask::Array::new(zeros, [SIDE, SIDE])
        .unwrap()
        .save_compressed(data.path("x/zip.npz"))
        .unwrap();
    for name in [
        "sparse.npy",
        "flow.flo",
        "depth.dpt",
        "map.pfm",
        "text.json",
        "photo.jpg",
    ] {
        fs::File::create(data.path(&format!("x/{name}")))
            .unwrap()
            .set_len((SIDE * SIDE) as u64)
            .unwrap();
    }
    // Past the limit they are refused unread, and within it memory runs out in an orderly way.
    for (limit, says) in [("100000000", "over the limit"), ("1000000000", "no memory")] {
        let (status, stdout, stderr) = run(limited(
            "-v 200000",
            data.command("check", &[&"--threads", &"1", &"--max-array-bytes", &limit]),
        ));
        assert_eq!(
            (status, stdout.matches(says).count()),
            (Some(1), 8),
            "{stdout}{stderr}"
        );
    }
}
