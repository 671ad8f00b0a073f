//! One occurrence of friction.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::data::finding::Severity;
use crate::data::name::Name;

/// What would have to change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Tool,
    Prompt,
    Model,
    Limit,
    Image,
    Input,
}

/// Each kind has one heuristic for grouping, which goes by its name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Rejection,
    Escalation,
    Fallback,
    Audition,
    Limit,
    Dependency,
    Skipped,
    ThumbsDown,
    Override,
    #[default]
    Report,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Observation {
    #[serde(default = "Timestamp::now")]
    pub time: Timestamp,
    pub target: Target,
    pub severity: Severity,
    #[serde(default)]
    pub kind: Kind,
    /// What sets it apart within its kind, such as a setting's name.
    #[serde(default)]
    pub subject: String,
    pub domain: Option<Name>,
    /// The file of settings that would have to change, where that is not the usual one.
    pub file: Option<String>,
    pub run: Option<Name>,
    /// For a report that names no run: the newest run when it was made.
    pub after: Option<Name>,
    /// A position in the run's plan, from 1. A slice's id may be a student's name.
    pub slice: Option<u32>,
    /// Tells apart those of one pattern and run. One that is met again counts once. A block that another program wrote may have none.
    #[serde(default)]
    pub id: String,
    /// Whether it takes back the one with its id.
    pub withdrawn: Option<bool>,
    pub description: String,
}

impl Observation {
    pub fn new(kind: Kind, target: Target, severity: Severity, description: String) -> Self {
        let (domain, file, run, after, slice, withdrawn, subject, id) = Default::default();
        Self {
            time: Timestamp::now(),
            target,
            severity,
            kind,
            subject,
            domain,
            file,
            run,
            after,
            slice,
            id,
            withdrawn,
            description,
        }
    }

    /// Reports without a run are one occasion until the next run or the next day.
    pub fn occasion(&self) -> String {
        let day = || format!("{} {}", self.time.strftime("%F"), self.after.as_deref().unwrap_or_default());
        self.run.as_ref().map_or_else(|| day().trim().into(), Name::to_string)
    }
}
