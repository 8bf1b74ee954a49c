//! How much memory this process can still get.

use sysinfo::System;

/// The available memory plus the free swap, or `None` where the system does not tell.
///
/// In a container, the limit of its control group applies as well. Cached file contents count as
/// available, since the system gives them up when memory is needed.
pub(crate) fn available_bytes() -> Option<u64> {
    let mut system = System::new();
    system.refresh_memory();
    if system.total_memory() == 0 {
        return None;
    }
    let mut memory = system.available_memory();
    if let Some(group) = system.cgroup_limits() {
        // The group's own `free_memory` would count its page cache as used.
        memory = memory.min(group.total_memory.saturating_sub(group.rss));
    }
    Some(memory.saturating_add(system.free_swap()))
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
}
