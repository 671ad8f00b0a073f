//! What the host and a worker say to each other: one JSON value a line, on the standard streams.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::containment::{Disturbance, End, Limit, Proof};
use super::finding::{Claim, Status};
use super::hash::Sha;
use super::name::Name;
use super::plan::{Limits, Slice};

/// Where a worker finds its mounts, each in a folder of its name.
pub const INPUT_DIR: &str = "/input";
/// The worker's writable folder.
pub const SCRATCH_DIR: &str = "/tmp";
/// All that can be written to. Together they count against the limit on scratch space.
pub const WRITABLE_DIRS: [&str; 3] = [SCRATCH_DIR, "/var/tmp", "/dev/shm"];
/// The user and group of a worker.
pub const NOBODY: u32 = 65534;
/// Where the image holds the files of `worker-image/python`.
pub const PYTHON_DIR: &str = "/harness/python";

/// The end of standard input does not always reach a container, so the host shows that it is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToWorker {
    Start(Box<Assignment>),
    /// A file of a missing mount. Its bytes follow the line.
    File {
        sha256: Sha,
        size: u64,
    },
    /// All missing mounts have been sent.
    Sent,
    Heartbeat,
    Keys(Vec<u8>),
    Resize(Terminal),
    /// The model's reply, or nothing when the worker is to stop asking.
    Answer(Option<Value>),
    /// For a referee: the task of the next slice.
    Case(Value),
    /// From the referee to the worker, or the worker's reply. The host does not read it.
    Relayed(Box<RawValue>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub job: Job,
    /// The slice's own mounts and the outputs of earlier slices.
    pub mounts: BTreeMap<Name, Sha>,
    pub limits: Limits,
    /// What the engine was asked to hold.
    pub ceiling: Limits,
    /// Whether no other slice is at work.
    pub alone: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Slice {
        domain: Name,
        slice: Box<Slice>,
        /// What an earlier attempt gathered.
        evidence: Option<Evidence>,
    },
    /// Try one slice's input after another, each in its own worker's sandbox.
    Referee {
        domain: Name,
    },
    Shell(Option<Terminal>),
    /// Go past each limit in turn, to see it hold.
    Drill,
}

/// Rows and columns.
pub type Terminal = (u16, u16);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromWorker {
    /// These mounts are absent, unreadable or not as their hashes say.
    Missing(Vec<Name>),
    /// The slice's time starts here.
    Ready(Proof),
    /// Why nothing will be run in this sandbox.
    Refused(String),
    Disturbed(Disturbance),
    Tool(ToolCall),
    Evidence(Evidence),
    Ask {
        kind: Name,
        data: Value,
    },
    Relay(Box<RawValue>),
    /// The last message: what the model claims, and whether any time limit shaped the results.
    Done {
        claims: Vec<Claim>,
        timed_out: bool,
    },
    Failed(String),
    /// What a shell writes.
    Screen {
        bytes: Vec<u8>,
        is_error: bool,
    },
    ShellEnded(End),
    /// How the process ended that was to go past each limit.
    Drilled {
        ends: Vec<(Limit, End)>,
        has_pytest: bool,
    },
}

/// Results hold no durations, so that two runs of a tool can be compared.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub tool: Name,
    pub arguments: Value,
    pub result: Value,
}

/// What code found, before any model is asked.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub claims: Vec<Claim>,
    /// For later slices and the domain's merge.
    pub output: Value,
    /// Set when the evidence is incomplete.
    pub trouble: Option<Trouble>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub status: Status,
    pub reason: String,
}
