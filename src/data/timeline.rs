//! What happened when, across the files of an input.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline {
    /// The chain of events and what to check, in code's words.
    pub story: String,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub tracks: Vec<Track>,
    /// In the order of time.
    pub entries: Vec<Entry>,
}

/// One log, with its rotated files. The counts are for equal steps from the timeline's start to its
/// end, or from the first line to the last where the log has no times.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Track {
    pub name: String,
    pub files: Vec<String>,
    pub is_timed: bool,
    pub records: Vec<u64>,
    pub errors: Vec<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub time: Timestamp,
    pub last: Timestamp,
    pub count: u64,
    pub file: String,
    pub line: u32,
    pub title: String,
}
