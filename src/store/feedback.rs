//! `feedback.jsonl`: what the user thinks of the stages of runs. Lines are only ever added, and the last on a node counts.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::private;
use crate::data::name::Name;
use crate::data::node::Node;

pub const FILE: &str = "feedback.jsonl";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rating {
    Up,
    Down,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Feedback {
    pub run_id: Name,
    pub node_id: Node,
    pub rating: Option<Rating>,
    pub comment: String,
    pub ts: Timestamp,
}

/// By run. A line that a crash has cut short never counted.
pub fn read(runs_dir: &Path) -> Result<BTreeMap<Name, Vec<Feedback>>> {
    let path = private::own(runs_dir.join(FILE))?;
    let bytes = if path.exists() { fs::read(path).with_context(|| format!("cannot read {FILE}"))? } else { Vec::new() };
    let lines = bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Feedback>(line).ok());
    let latest: BTreeMap<_, _> = lines.map(|given| ((given.run_id.clone(), given.node_id.clone()), given)).collect();
    let mut by_run = BTreeMap::<_, Vec<_>>::new();
    for ((run_id, _), given) in
        latest.into_iter().filter(|(_, given)| given.rating.is_some() || !given.comment.is_empty())
    {
        by_run.entry(run_id).or_default().push(given);
    }
    Ok(by_run)
}

pub fn append(runs_dir: &Path, feedback: &Feedback) -> Result<()> {
    let (path, line) = (private::own(runs_dir.join(FILE))?, serde_json::to_string(feedback)? + "\n");
    private::append(&path, &line).and_then(|file| file.sync_data()).with_context(|| format!("cannot write {FILE}"))
}
