//! The command when a signal arrives.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use walkdir::WalkDir;

use crate::common::*;

/// A command can finish before its signal arrives, and is then started again.
const ATTEMPTS: usize = 20;

fn has_unfinished_file(folder: &Path) -> bool {
    let mut entries = WalkDir::new(folder).into_iter().flatten();
    entries.any(|entry| {
        let name = entry.file_name().to_string_lossy();
        name.starts_with(".multitask-") && entry.metadata().is_ok_and(|file| file.len() > 1000)
    })
}

/// A dataset whose shard takes a while to write.
fn slow_to_pack() -> Data {
    let data = Data::counting(0);
    data.put("x/0.npy", [100, 100], vec![0u8; 10_000]);
    for id in 1..1000 {
        std::fs::hard_link(data.path("x/0.npy"), data.path(&format!("x/{id}.npy"))).unwrap();
    }
    data
}

/// Packs `data`, and sends `signal` while a shard is being written. It is `None` if none was seen.
///
/// `disposition` is an option of `env`. It keeps the test from inheriting ignored signals.
fn signal_while_packing(data: &Data, disposition: &str, signal: i32) -> Option<ExitStatus> {
    let pack = Data::new();
    let packing = data.command("pack", &[&"-o", &pack.root, &"--threads", &"1"]);
    let mut child = Command::new("env")
        .arg(disposition)
        .arg(packing.get_program())
        .args(packing.get_args())
        .env("XDG_CACHE_HOME", data.beside("cache"))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while !has_unfinished_file(&pack.root) {
        if child.try_wait().unwrap().is_some() {
            return None;
        }
    }
    let kill = format!("kill -{signal} {}", child.id());
    Command::new("sh").args(["-c", &kill]).status().unwrap();
    let status = child.wait().unwrap();
    assert!(!has_unfinished_file(&pack.root), "after signal {signal}");
    Some(status)
}

#[test]
fn a_signal_removes_the_unfinished_file_and_still_ends_the_command() {
    let data = slow_to_pack();
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        let interrupted = (0..ATTEMPTS)
            .filter_map(|_| signal_while_packing(&data, "--default-signal", signal))
            .find(|status| !status.success());
        assert_eq!(interrupted.unwrap().signal(), Some(signal));
    }
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let data = slow_to_pack();
    let status =
        (0..ATTEMPTS).find_map(|_| signal_while_packing(&data, "--ignore-signal", libc::SIGHUP));
    assert_eq!(status.unwrap().code(), Some(0));
}
