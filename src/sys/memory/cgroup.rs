//! Reads the memory limit of the control group that this process is in.

use std::fs;
use std::path::Path;

/// Returns the limit in bytes, or `None` if there is none.
pub(crate) fn memory_limit() -> Option<u64> {
    group_limit(&fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// The tightest memory limit on the groups in `membership` and their ancestors, in either version of the hierarchy.
fn group_limit(membership: &str, root: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            "memory" => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    membership.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_counts() {
        let root = tempfile::tempdir().unwrap();
        let limits = [
            ("a/memory.max", "7000\n"),
            ("a/b/memory.max", "max\n"),
            ("a/b/c/memory.max", "9000\n"),
            ("memory/memory.limit_in_bytes", "5000\n"),
        ];
        for (file, limit) in limits {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), limit).unwrap();
        }
        let limit = |membership| group_limit(membership, root.path());
        assert_eq!(limit("0::/a/b/c\n"), Some(7000));
        // Inside a container, the group's own directory is the root.
        assert_eq!(limit("3:cpu:/a\n2:memory:/docker/1f\n0::/\n"), Some(5000));
        assert_eq!(limit("0::/other\n"), None);
    }
}
