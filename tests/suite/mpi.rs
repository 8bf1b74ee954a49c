//! Three real processes under `mpirun`.

use std::process::Command;
use std::{env, fs};

use candle_multitask::{MultiTaskReader, Rank};

use crate::common::*;

/// The dataset's root, which is set for the copies of this test program that `mpirun` starts.
const WORKER_ROOT: &str = "MULTITASK_TEST_ROOT";

/// Runs a command that must succeed, and returns what it printed.
fn output_of(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn run_on_three_ranks(program: &Command) {
    let mut mpirun = Command::new("mpirun");
    mpirun
        .args(["--allow-run-as-root", "--oversubscribe"])
        .args(["--host", "localhost:3"])
        .args(["--mca", "oob_tcp_if_include", "lo"])
        .args(["-n", "3"])
        .arg(program.get_program())
        .args(program.get_args());
    for (name, value) in program.get_envs() {
        if let Some(value) = value {
            mpirun.env(name, value);
        }
    }
    output_of(mpirun);
}

#[test]
#[ignore = "needs Open MPI"]
fn ranks_give_the_statistics_and_the_pack_of_one_process() -> TestResult {
    let data = Data::counting(0);
    let mut random = random(5);
    for id in 0..9000 {
        let values = [random(1000) as f32 / 7.0, id as f32];
        data.put(&format!("x/{id}.npy"), [1, 2], values);
    }
    let alone = output_of(data.command("stats", &[&"--json", &"--no-cache"]));
    assert_says(&alone, &["\"count\":[18000]"]);

    let parts = data.beside("parts");
    run_on_three_ranks(&data.command("stats", &[&"--rank", &"env", &"--parts", &parts]));
    assert_eq!(fs::read_dir(&parts)?.count(), 3);
    let merged = output_of(data.command("stats", &[&"--json", &"--merge", &"--parts", &parts]));
    assert_eq!(merged, alone);
    let cached = output_of(data.command("stats", &[&"--json"]));
    assert_eq!(cached, alone, "the ranks have spoiled the cache they share");

    let pack = Data::new();
    run_on_three_ranks(&data.command("pack", &[&"-o", &pack.root, &"--rank", &"env"]));
    output_of(data.command("pack", &[&"-o", &pack.root, &"--merge"]));
    assert_eq!(output_of(pack.command("stats", &[&"--json"])), alone);
    assert!(contents(&pack.batch()) == contents(&data.batch()));
    Ok(())
}

/// What each rank does: it writes the ids that it sees in one epoch into a file of its own.
fn record_ids_of_this_rank(root: &str) -> TestResult {
    let rank = Rank::from_env()?;
    let builder = MultiTaskReader::open(root)?.loader().batch_size(4);
    let mut ids = Vec::new();
    for batch in builder.shuffle(1).evaluation_rank(rank).build()?.epoch(0) {
        ids.extend_from_slice(batch?.ids());
    }
    fs::write(format!("{root}/seen-{}.txt", rank.index()), ids.join(" "))?;
    Ok(())
}

#[test]
#[ignore = "needs Open MPI"]
fn the_ranks_loaders_cover_an_epoch_exactly_once() -> TestResult {
    if let Ok(root) = env::var(WORKER_ROOT) {
        return record_ids_of_this_rank(&root);
    }
    let data = Data::counting(50);
    let mut this_test = Command::new(env::current_exe()?);
    this_test
        .args(["--ignored", "--exact"])
        .arg("mpi::the_ranks_loaders_cover_an_epoch_exactly_once")
        .env(WORKER_ROOT, &data.root);
    run_on_three_ranks(&this_test);

    let mut ids: Vec<usize> = Vec::new();
    for (rank, count) in [17, 17, 16].into_iter().enumerate() {
        let seen = fs::read_to_string(data.path(&format!("seen-{rank}.txt")))?;
        assert_eq!(seen.split(' ').count(), count);
        for id in seen.split(' ') {
            ids.push(id.parse()?);
        }
    }
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(0..50));
    Ok(())
}
