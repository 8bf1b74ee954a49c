//! How much memory this process can still get.

use std::fs;
use std::path::Path;

use sysinfo::System;

/// Where one version of Linux's control groups keeps the figures of memory.
struct Hierarchy {
    /// Its name in `/proc/self/cgroup`, and that of its folder in `/sys/fs/cgroup`.
    controller: &'static str,
    limit_file: &'static str,
    /// The line of `memory.stat` that counts what is no cached file.
    used_key: &'static str,
}

const VERSION_1: Hierarchy = Hierarchy {
    controller: "memory",
    limit_file: "memory.limit_in_bytes",
    used_key: "total_rss ",
};

const VERSION_2: Hierarchy = Hierarchy {
    controller: "",
    limit_file: "memory.max",
    used_key: "anon ",
};

/// The available memory plus the free swap, or `None` where the system does not tell.
///
/// The limits of the process's control group and of all above it apply as well, as a container or
/// Slurm sets them. Cached file contents count as available, since the system gives them up when
/// memory is needed.
pub(crate) fn available_bytes() -> Option<u64> {
    let mut system = System::new();
    system.refresh_memory();
    if system.total_memory() == 0 {
        return None;
    }
    // sysinfo looks only at the topmost group.
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let room = room_in_groups(Path::new("/sys/fs/cgroup"), &groups);
    let memory = system.available_memory().min(room.unwrap_or(u64::MAX));
    Some(memory.saturating_add(system.free_swap()))
}

/// The least room in the groups that `/proc/self/cgroup` lists, and in those above them.
fn room_in_groups(mounts: &Path, groups: &str) -> Option<u64> {
    let room_of = |line: &str| {
        let (_, rest) = line.split_once(':')?;
        let (controllers, group) = rest.split_once(':')?;
        let hierarchy = [VERSION_1, VERSION_2]
            .into_iter()
            .find(|known| controllers.split(',').any(|name| name == known.controller))?;
        hierarchy.least_room(&mounts.join(hierarchy.controller), group)
    };
    groups.lines().filter_map(room_of).min()
}

impl Hierarchy {
    fn least_room(&self, mount: &Path, group: &str) -> Option<u64> {
        let is_name = |name: &&str| !matches!(*name, "" | "..");
        let names: Vec<&str> = group.split('/').filter(is_name).collect();
        // A container may have its own group mounted as the top, and lack the names above it.
        let mut folders = (0..=names.len()).map(|above| mount.join(names[above..].join("/")));
        let own = folders.find(|folder| folder.is_dir())?;
        let enclosing = own.ancestors().take_while(|above| above.starts_with(mount));
        enclosing.filter_map(|folder| self.room(folder)).min()
    }

    /// It is `None` for a group without a limit.
    fn room(&self, folder: &Path) -> Option<u64> {
        let read = |name: &str| fs::read_to_string(folder.join(name)).ok();
        // No limit is written as "max" in version 2, and as nearly 2⁶³ in version 1.
        let limit: u64 = read(self.limit_file)?.trim().parse().ok()?;
        if limit > 1 << 62 {
            return None;
        }
        let figures = read("memory.stat").unwrap_or_default();
        let mut lines = figures.lines();
        let used = lines.find_map(|line| line.strip_prefix(self.used_key)?.parse().ok());
        Some(limit.saturating_sub(used.unwrap_or(0)))
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    fn meminfo_bytes(name: &str) -> u64 {
        let table = std::fs::read_to_string("/proc/meminfo").unwrap();
        let value = table
            .lines()
            .find_map(|line| line.strip_prefix(name))
            .unwrap();
        value.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
    }

    #[test]
    fn some_memory_is_available_but_no_more_than_the_machine_has() {
        let installed = meminfo_bytes("MemTotal:") + meminfo_bytes("SwapTotal:");
        assert!((32 << 20..installed).contains(&available_bytes().unwrap()));
    }

    /// The room of a process in `groups`, where `files` are all that is mounted.
    fn room(groups: &str, files: &[(&str, &str)]) -> Option<u64> {
        let mounts = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mounts.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        room_in_groups(mounts.path(), groups)
    }

    #[test]
    fn the_tightest_of_nested_groups_counts() {
        let files = [
            ("job/memory.max", "1000\n"),
            ("job/memory.stat", "anon_thp 7\nanon 700\nfile 200\n"),
            ("job/step/memory.max", "500\n"),
            ("job/step/memory.stat", "anon 100\n"),
            ("job/step/task/memory.max", "max\n"),
            ("other/memory.max", "1\n"),
        ];
        assert_eq!(room("0::/job/step/task\n", &files), Some(300));
        assert_eq!(room("0::/\n", &files), None);
    }

    #[test]
    fn a_container_finds_its_group_below_a_mount_that_lacks_the_outer_names() {
        let files = [
            ("memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/inner/memory.limit_in_bytes", "500\n"),
            ("memory/inner/memory.stat", "rss 1\ntotal_rss 100\n"),
        ];
        let groups = "5:cpu,cpuacct:/\n4:memory:/docker/abc/inner\n0::/\n";
        assert_eq!(room(groups, &files), Some(400));
        assert_eq!(room("4:memory:/docker/abc\n", &files), None);
    }
}
