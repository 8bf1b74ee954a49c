//! The `multitask` command from outside.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use candle_core::Device;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::common::*;

/// How a command has ended, and what it has printed.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(mut command: Command) -> Outcome {
    let output = command.output().unwrap();
    Outcome {
        status: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// What a command prints that must succeed.
#[track_caller]
pub fn stdout_of(command: Command) -> String {
    let outcome = run(command);
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    outcome.stdout
}

#[track_caller]
pub fn json_of(command: Command) -> Value {
    serde_json::from_str(&stdout_of(command)).unwrap()
}

#[test]
fn info_lists_the_samples_and_tasks() {
    let data = Data::counting(3);
    let info = json_of(data.command("info", &[&"--json"]));
    assert_eq!(info["samples"], 3);
    assert_eq!(info["ids"], json!(["0", "1", "2"]));
    assert_eq!(info["tasks"]["x"]["shape"], json!([1, 1, 1]));
    assert_eq!(info["tasks"]["x"]["kind"], "npz");
}

#[test]
fn stats_prints_a_table_or_the_json_that_it_writes() {
    let data = Data::counting(3);
    let file = data.beside("statistics.json");
    let printed = json_of(data.command("stats", &[&"--json", &"-o", &file]));
    let written: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    assert_eq!(printed["tasks"]["x"]["mean"], json!([1.0]));
    assert_eq!(printed, written);
    assert_says(&stdout_of(data.command("stats", &[])), &["mean", "0.8165"]);
}

#[test]
fn stats_says_when_it_measures_the_logarithm_or_the_inverse_of_a_depth() {
    let data = Data::new();
    data.put("x/0.npy", [1, 2], [4_f32, 4.]);
    for (space, name, mean) in [("log", "ln(x)", "1.386"), ("inverse", "1 / x", "0.25")] {
        data.describe(json!({"tasks": {"x": {"kind": "depth", "space": space}}}));
        assert_says(&stdout_of(data.command("stats", &[])), &[name, mean]);
    }
}

#[test]
fn check_and_init_print_json() {
    let data = Data::counting(3);
    let findings = json_of(data.command("check", &[&"--json"]));
    assert_eq!(
        findings,
        json!({"samples": 3, "faults": [], "warnings": []})
    );
    assert_eq!(json_of(data.command("init", &[]))["tasks"]["x"], plain(1));
}

#[test]
fn bench_gives_a_rate_for_each_job() {
    let data = Data::counting(3);
    for job in ["stats", "epoch", "train"] {
        let result = json_of(data.command("bench", &[&"--json", &"--job", &job]));
        assert_eq!(result["job"], job);
        assert!(result["samples_per_s"].is_f64());
    }
}

#[test]
fn export_writes_the_given_samples_in_their_order() {
    let data = Data::counting(3);
    let file = data.beside("batch.safetensors");
    stdout_of(data.command("export", &[&"-o", &file, &"--ids", &"2, 0"]));
    let tensors = candle_core::safetensors::load(&file, &Device::Cpu).unwrap();
    assert_values(&tensors["x"], &[2., 0.]);
}

#[test]
fn plot_fills_a_cell_with_the_given_sample() {
    let data = Data::counting(3);
    let file = data.beside("sheet.png");
    stdout_of(data.command("plot", &[&"-o", &file, &"--ids", &"1"]));
    let sheet = image::open(&file).unwrap().into_rgb8();
    let white_pixels = sheet.pixels().filter(|pixel| pixel.0 == [255; 3]);
    assert_eq!(white_pixels.count(), 320 * 320);
}

/// Everything under a folder, itself included, with the time when it was last changed.
fn modification_times(root: &Path) -> Vec<(PathBuf, SystemTime)> {
    let mut times = Vec::new();
    for entry in WalkDir::new(root).sort_by_file_name() {
        let entry = entry.unwrap();
        let modified = entry.metadata().unwrap().modified().unwrap();
        times.push((entry.into_path(), modified));
    }
    times
}

fn set_read_only(root: &Path, read_only: bool) {
    for entry in WalkDir::new(root) {
        let entry = entry.unwrap();
        let mut permissions = entry.metadata().unwrap().permissions();
        permissions.set_readonly(read_only);
        fs::set_permissions(entry.path(), permissions).unwrap();
    }
}

#[test]
fn a_read_only_dataset_serves_every_subcommand_and_is_not_touched() {
    let data = Data::counting(3);
    set_read_only(&data.root, true);
    // Permissions do not stop root, so the times are compared too.
    let before = modification_times(&data.root);
    let mut outcomes = Vec::new();
    for name in ["init", "info", "check", "stats"] {
        outcomes.push(run(data.command(name, &[])));
    }
    for name in ["export", "plot", "report", "pack"] {
        outcomes.push(run(data.command(name, &[&"-o", &data.beside(name)])));
    }
    let after = modification_times(&data.root);
    set_read_only(&data.root, false);

    for outcome in outcomes {
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    }
    assert_eq!(after, before);
}

#[test]
fn bad_data_is_status_1_and_leaves_no_file() {
    let data = Data::counting(2);
    let elsewhere = Data::new();
    data.write("x/1.npy", "junk");
    for subcommand in ["export", "plot", "stats"] {
        let outcome = run(data.command(subcommand, &[&"-o", &elsewhere.path("file")]));
        assert_eq!(outcome.status, Some(1));
        assert_eq!(outcome.stdout, "");
        assert_says(&outcome.stderr, &["error: ", "1.npy", "\n  help: "]);
    }
    assert_eq!(fs::read_dir(&elsewhere.root).unwrap().count(), 0);
    assert_eq!(run(data.command("check", &[])).status, Some(1));
}

#[test]
fn bad_usage_is_status_2_and_help_has_examples() {
    let data = Data::counting(2);
    let without_output = run(data.command("export", &[]));
    assert_eq!(without_output.status, Some(2));
    let without_threads = run(data.command("info", &[&"--threads", &"0"]));
    assert_eq!(without_threads.status, Some(2));
    let help = stdout_of(data.command("pack", &[&"--help"]));
    assert_says(&help, &["Examples:"]);
}

#[cfg(not(feature = "cuda"))]
#[test]
fn a_build_without_cuda_says_how_to_get_it() {
    let data = Data::counting(2);
    let file = data.beside("batch");
    let outcome = run(data.command("export", &[&"-o", &file, &"--device", &"cuda"]));
    assert_eq!(outcome.status, Some(1));
    assert_says(&outcome.stderr, &["no CUDA support", "--features cuda"]);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let data = Data::counting(2);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = data.command("info", &[]);
    command.stdout(writer);
    let outcome = run(command);
    assert_eq!(outcome.status, Some(0));
    assert_eq!(outcome.stderr, "");
}

#[test]
fn processes_that_share_a_cache_all_get_the_right_statistics() {
    let data = Data::counting(201);
    let start = || {
        let mut command = data.command("stats", &[&"--json"]);
        command.stdout(Stdio::piped()).spawn().unwrap()
    };
    for _cache in ["empty", "filled"] {
        let children: Vec<_> = (0..6).map(|_| start()).collect();
        for child in children {
            let output = child.wait_with_output().unwrap();
            let statistics: Value = serde_json::from_slice(&output.stdout).unwrap();
            assert_near(&numbers(&statistics["tasks"]["x"]["mean"]), &[100.], 1e-12);
        }
    }
}

#[test]
fn a_pack_killed_at_any_moment_is_whole_or_does_not_open() {
    let data = Data::counting(4200);
    let pack = Data::new();
    for milliseconds in [5, 20, 50, 90, 140, 200, 280] {
        let mut command = data.command("pack", &[&"-o", &pack.root]);
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(milliseconds));
        child.kill().unwrap();
        child.wait().unwrap();
        if let Ok(reader) = pack.builder().build() {
            assert_eq!(all(&reader).len(), 4200);
        }
    }
    stdout_of(data.command("pack", &[&"-o", &pack.root]));
    let expected: Vec<f64> = (0..4200).map(f64::from).collect();
    assert_eq!(flat(&pack.batch()["x"]), expected);
}

/// The command when the disk or the memory runs out.
#[cfg(target_os = "linux")]
mod under_limits {
    use candle_multitask::Array;

    use super::*;

    /// The command under a shell's `ulimit`.
    fn limited(limit: &str, inner: Command) -> Command {
        let script = format!("trap '' XFSZ; ulimit {limit}; exec \"$@\"");
        let mut command = Command::new("sh");
        command.args(["-c", &script, "sh"]);
        command.arg(inner.get_program()).args(inner.get_args());
        command
    }

    #[test]
    fn a_full_disk_leaves_nothing_that_opens_and_packing_again_finishes() {
        let data = Data::counting(0);
        let pack = Data::new();
        data.put("x/0.npy", [500, 500], vec![1u8; 250_000]);
        for (subcommand, output) in [("export", &data.beside("out")), ("pack", &pack.root)] {
            let command = data.command(subcommand, &[&"-o", output]);
            let outcome = run(limited("-f 100", command));
            assert_eq!(outcome.status, Some(1));
            assert_says(&outcome.stderr, &["cannot write", "free some space"]);
        }
        assert_eq!(fs::read_dir(data.scratch.path()).unwrap().count(), 1);
        assert_says(&pack.refusal(), &["unfinished"]);

        stdout_of(data.command("pack", &[&"-o", &pack.root]));
        assert_eq!(pack.batch()["x"].dims(), [1, 500, 500, 1]);
    }

    #[test]
    fn an_export_that_cannot_fit_suggests_ids() {
        // As f32, the batch takes 2 GB.
        let data = Data::counting(0);
        data.put("x/0.npy", [1000, 1000], vec![0u8; 1_000_000]);
        for id in 1..500 {
            fs::hard_link(data.path("x/0.npy"), data.path(&format!("x/{id}.npy"))).unwrap();
        }
        let file = data.beside("batch");
        let command = data.command("export", &[&"-o", &file, &"--threads", &"1"]);
        let outcome = run(limited("-v 1000000", command));
        assert_eq!(outcome.status, Some(1), "{}", outcome.stderr);
        assert_says(&outcome.stderr, &["memory", "--ids"]);
        assert!(!file.exists());
    }

    /// Eight files that take little room on disk, and 256 MB each in memory.
    fn bombs() -> Data {
        const SIDE: usize = 16_000;
        let data = Data::counting(0);
        let zeros = vec![0u8; SIDE * SIDE];

        let file = fs::File::create(data.path("x/bomb.png")).unwrap();
        let mut encoder = png::Encoder::new(file, SIDE as u32, SIDE as u32);
        encoder.set_compression(png::Compression::Fastest);
        let mut writer = encoder.write_header().unwrap();
        writer.write_image_data(&zeros).unwrap();
        writer.finish().unwrap();

        let array = Array::new(zeros, [SIDE, SIDE]).unwrap();
        array.save_compressed(data.path("x/zip.npz")).unwrap();

        for extension in ["npy", "flo", "dpt", "pfm", "json", "jpg"] {
            let path = data.path(&format!("x/sparse_{extension}.{extension}"));
            let sparse = fs::File::create(path).unwrap();
            sparse.set_len((SIDE * SIDE) as u64).unwrap();
        }
        data
    }

    #[test]
    fn bombs_are_refused_under_a_memory_cap() {
        let data = bombs();
        // Past the limit they are refused unread, and within it memory runs out in an orderly way.
        for (limit, cause) in [("100000000", "over the limit"), ("1000000000", "no memory")] {
            let mut command = data.command("check", &[&"--threads", &"1"]);
            command.args(["--max-array-bytes", limit]);
            let outcome = run(limited("-v 200000", command));
            assert_eq!(outcome.status, Some(1), "{outcome:?}");
            assert_eq!(outcome.stdout.matches(cause).count(), 8, "{outcome:?}");
        }
    }
}

#[test]
fn stats_writes_the_statistics_of_the_training_split() {
    let data = Data::counting(3);
    let splits = json!({"training": {"ids": ["0", "1"]}, "val": {"ids": ["2"]}});
    data.describe(json!({"tasks": {"x": plain(1)}, "splits": splits}));
    let file = data.beside("statistics.json");
    let outcome = run(data.command("stats", &[&"-o", &file]));
    assert_says(&outcome.stderr, &["the split \"training\""]);
    let written: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    assert_eq!(written["tasks"]["x"]["mean"], json!([0.5]));
    let of_all = json_of(data.command("stats", &[&"--json"]));
    assert_eq!(of_all["tasks"]["x"]["mean"], json!([1.0]));
}
