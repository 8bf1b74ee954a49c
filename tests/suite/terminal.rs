//! Names with control characters, which must not reach the terminal.

use serde_json::json;

use crate::command::{Outcome, json_of, run, stdout_of};
use crate::common::*;

/// A name with an escape sequence, DEL, a C1 control, a right-to-left override and line breaks.
const NAME: &str = "a\u{1b}[2J\u{7f}\u{9b}\u{202e}\r\nforged";

#[track_caller]
fn assert_harmless(outcome: &Outcome) {
    let printed = format!("{}{}", outcome.stdout, outcome.stderr);
    assert!(printed.contains("forged"), "{printed:?} lacks the name");
    for steering in ["\u{1b}", "\u{7f}", "\u{9b}", "\u{202e}", "\r", "\nforged"] {
        assert!(!printed.contains(steering), "{steering:?} in {printed:?}");
    }
}

/// A dataset whose task, class and split all have [`NAME`].
fn dataset() -> Data {
    let data = Data::new();
    data.put(&format!("{NAME}/0.npy"), [1, 1], [0u8]);
    data.describe(json!({
        "tasks": {NAME: {"kind": "classification", "classes": ["seen", NAME]}},
        "splits": {NAME: {"prefix": "0"}},
    }));
    data
}

#[test]
fn tables_findings_and_notes_escape_names() {
    let data = dataset();
    for subcommand in ["info", "stats", "check", "init"] {
        assert_harmless(&run(data.command(subcommand, &[])));
    }
    for subcommand in ["export", "plot", "report"] {
        assert_harmless(&run(data.command(subcommand, &[&"-o", &data.beside(NAME)])));
    }
    let table = stdout_of(data.command("info", &[]));
    assert_says(&table, &[r"a\u{1b}[2J\u{7f}\u{9b}\u{202e}\r\nforged  "]);
}

#[test]
fn json_escapes_names_and_means_the_same() {
    let data = dataset();
    for subcommand in ["info", "stats", "check"] {
        assert_harmless(&run(data.command(subcommand, &[&"--json"])));
    }
    let info = json_of(data.command("info", &[&"--json"]));
    assert_eq!(info["tasks"][NAME]["classes"], json!(["seen", NAME]));
}

#[test]
fn a_draft_with_escaped_names_still_opens() {
    let data = dataset();
    data.write("multitask.json", stdout_of(data.command("init", &[])));
    assert_values(&data.batch()[NAME], &[0.]);
}

#[test]
fn errors_escape_the_names_of_files() {
    let data = dataset();
    data.write(&format!("{NAME}/0.npy"), "junk");
    for subcommand in ["stats", "check", "init"] {
        let outcome = run(data.command(subcommand, &[]));
        assert_eq!(outcome.status, Some(1));
        assert_harmless(&outcome);
    }
}

#[test]
fn usage_errors_escape_the_arguments() {
    let data = dataset();
    let as_flag = format!("--{NAME}");
    let commands = [
        data.command(NAME, &[]),
        data.command("info", &[&NAME]),
        data.command("info", &[&as_flag]),
        data.command("info", &[&"--threads", &NAME]),
        data.command("pack", &[&"--rank", &NAME]),
    ];
    for command in commands {
        let outcome = run(command);
        assert_eq!(outcome.status, Some(2));
        assert_harmless(&outcome);
    }
}
