//! Three real processes under `mpirun`.

use std::process::Command;
use std::{env, fs};

use candle_multitask::{MultiTaskReader, Rank};

use crate::common::*;

/// Set for the copies of this test program that `mpirun` starts.
const WORKER_ROOT: &str = "MULTITASK_TEST_ROOT";

fn mpirun(inner: &Command) {
    let mut command = Command::new("mpirun");
    command.args([
        "--allow-run-as-root",
        "--oversubscribe",
        "--host",
        "localhost:3",
        "--mca",
        "oob_tcp_if_include",
        "lo",
        "-n",
        "3",
    ]);
    command
        .arg(inner.get_program())
        .args(inner.get_args())
        .envs(
            inner
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
#[ignore = "needs Open MPI"]
fn ranks_give_the_statistics_and_the_pack_of_one_process() {
    let (data, pack, mut random) = (Data::counting(0), Data::new(), random(5));
    (0..9000).for_each(|id| {
        data.put(
            &format!("x/{id}.npy"),
            [1, 2],
            [random(1000) as f32 / 7.0, id as f32],
        )
    });
    let (parts, alone) = (
        data.beside("parts"),
        data.command("stats", &[&"--json", &"--no-cache"])
            .output()
            .unwrap()
            .stdout,
    );
    assert_says(&String::from_utf8_lossy(&alone), &["\"count\":[18000]"]);

    mpirun(&data.command("stats", &[&"--rank", &"env", &"--parts", &parts]));
    assert_eq!(fs::read_dir(&parts).unwrap().count(), 3);
    assert_eq!(
        data.command("stats", &[&"--json", &"--merge", &"--parts", &parts])
            .output()
            .unwrap()
            .stdout,
        alone
    );
    assert_eq!(
        data.command("stats", &[&"--json"]).output().unwrap().stdout,
        alone,
        "the cache that the ranks shared"
    );

    mpirun(&data.command("pack", &[&"-o", &pack.root, &"--rank", &"env"]));
    assert!(
        data.command("pack", &[&"-o", &pack.root, &"--merge"])
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(
        pack.command("stats", &[&"--json"]).output().unwrap().stdout,
        alone
    );
    assert!(contents(&pack.batch()) == contents(&data.batch()));
}

#[test]
#[ignore = "needs Open MPI"]
fn the_ranks_loaders_cover_an_epoch_exactly_once() {
    if let Ok(root) = env::var(WORKER_ROOT) {
        let rank = Rank::from_env().unwrap();
        let loader = MultiTaskReader::open(&root)
            .unwrap()
            .loader()
            .batch_size(4)
            .shuffle(1)
            .evaluation_rank(rank)
            .build()
            .unwrap();
        let ids: Vec<String> = loader
            .epoch(0)
            .flat_map(|batch| batch.unwrap().ids().to_vec())
            .collect();
        return fs::write(format!("{root}/seen-{}.txt", rank.index()), ids.join(" ")).unwrap();
    }
    let data = Data::counting(50);
    mpirun(
        Command::new(env::current_exe().unwrap())
            .args([
                "--ignored",
                "--exact",
                "mpi::the_ranks_loaders_cover_an_epoch_exactly_once",
            ])
            .env(WORKER_ROOT, &data.root),
    );
    let seen =
        [0, 1, 2].map(|rank| fs::read_to_string(data.path(&format!("seen-{rank}.txt"))).unwrap());
    let mut ids: Vec<usize> = seen
        .join(" ")
        .split(' ')
        .map(|id| id.parse().unwrap())
        .collect();
    ids.sort_unstable();
    assert_eq!(
        (ids, seen.map(|ids| ids.split(' ').count())),
        ((0..50).collect(), [17, 17, 16])
    );
}
