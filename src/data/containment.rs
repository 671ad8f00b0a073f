//! What a sandbox has shown to hold, and the ways in which it stops code or fails.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::name::Name;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Time,
    Memory,
    Processes,
    Disk,
    Output,
}

impl Limit {
    pub const ALL: [Self; 5] = [Self::Time, Self::Memory, Self::Processes, Self::Disk, Self::Output];

    pub fn setting(self) -> &'static str {
        match self {
            Self::Time => "tests.timeout",
            Self::Memory => "limits.memory",
            Self::Processes => "limits.processes",
            Self::Disk => "limits.scratch",
            Self::Output => "limits.output",
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Time => "time",
            Self::Memory => "memory",
            Self::Processes => "process",
            Self::Disk => "disk",
            Self::Output => "output",
        })
    }
}

/// How a process ended. Each of these is that process's own doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Exited(i32),
    Signalled(i32),
    Limit(Limit),
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Exited(status) => write!(f, "exited with status {status}"),
            Self::Signalled(libc::SIGSEGV) => f.write_str("crashed with a segmentation fault"),
            Self::Signalled(signal) => write!(f, "was ended by signal {signal}"),
            Self::Limit(Limit::Time) => f.write_str("did not finish within its time limit"),
            Self::Limit(limit) => write!(f, "was stopped at the {limit} limit ({})", limit.setting()),
        }
    }
}

/// Trouble that is not the input's doing. Nothing that the worker saw counts, and the slice starts again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disturbance {
    pub reason: String,
    /// Whether other slices may be the cause, so that the next try had better be alone.
    pub crowded: bool,
}

impl fmt::Display for Disturbance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Disturbance {}

/// What a worker found out about its sandbox before it ran anything.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    /// Absent where the worker is unconfined, and so executes nothing.
    pub walls: Option<Walls>,
    /// The mounts that came over the protocol.
    pub streamed: Vec<Name>,
}

/// Every confined worker has no network, no privilege, read-only mounts, seccomp, and its own watch
/// on the limits. This is what it has besides.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Walls {
    /// The limits that the kernel holds too.
    pub kernel_limits: Vec<Limit>,
    pub landlock: bool,
    /// Where the sandbox has a network: what the worker leaves of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sockets: Option<Sockets>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sockets {
    /// Unix sockets, and TCP over IPv4 within the sandbox.
    Loopback,
    Unix,
}
