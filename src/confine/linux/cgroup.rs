//! The limits that the kernel really holds, and its counts of when they were hit.

use std::path::{Path, PathBuf};

use super::census::{field, read};
use crate::data::containment::Limit;
use crate::data::plan::Limits;

/// The sandbox's own folders, each only where its limit is in force.
pub struct Cgroup {
    memory: Option<PathBuf>,
    pids: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Counts {
    pub memory_full: u64,
    /// Processes killed for want of memory: ours where the kernel tells, or else the whole machine's.
    pub killed: u64,
    pub forks_refused: u64,
}

impl Cgroup {
    /// An engine that ignores limits shows a group with none, or with its user's.
    pub fn find(ceiling: &Limits) -> Self {
        let holding = |files: [&str; 2], most: u64| {
            let mut files = files.into_iter().map(|file| Path::new("/sys/fs/cgroup").join(file));
            let file = files.find(|file| read(file).trim().parse().is_ok_and(|limit: u64| limit <= most))?;
            file.parent().map(Path::to_owned)
        };
        Self {
            memory: holding(["memory.max", "memory/memory.limit_in_bytes"], ceiling.memory),
            pids: holding(["pids.max", "pids/pids.max"], ceiling.processes.into()),
        }
    }

    pub fn holds(&self, limit: Limit) -> bool {
        match limit {
            Limit::Memory => self.memory.is_some(),
            Limit::Processes => self.pids.is_some(),
            _ => false,
        }
    }

    /// The memory that the kernel could not take back without killing.
    pub fn held(&self) -> u64 {
        let Some(dir) = &self.memory else { return 0 };
        let usage = |file: &str| field(&read(dir.join(file)), "").unwrap_or(0);
        let stat = read(dir.join("memory.stat"));
        let cached: u64 =
            ["active_file ", "inactive_file ", "slab_reclaimable "].iter().filter_map(|name| field(&stat, name)).sum();
        usage(if dir.ends_with("memory") { "memory.usage_in_bytes" } else { "memory.current" }).saturating_sub(cached)
    }

    pub fn counts(&self) -> Counts {
        let (memory_full, killed) = match &self.memory {
            Some(v1) if v1.ends_with("memory") => {
                let failures = ["memory.failcnt", "memory.memsw.failcnt"].map(|file| field(&read(v1.join(file)), ""));
                (
                    failures.into_iter().flatten().reduce(u64::saturating_add),
                    field(&read(v1.join("memory.oom_control")), "oom_kill "),
                )
            }
            Some(v2) => {
                let events = read(v2.join("memory.events"));
                (field(&events, "oom "), field(&events, "oom_kill "))
            }
            None => (None, field(&read("/proc/vmstat"), "oom_kill ")),
        };
        let forks_refused = self.pids.as_ref().and_then(|dir| field(&read(dir.join("pids.events")), "max "));
        Counts {
            memory_full: memory_full.unwrap_or(0),
            killed: killed.unwrap_or(0),
            forks_refused: forks_refused.unwrap_or(0),
        }
    }
}
