//! How models and their work were rated.

use serde::{Deserialize, Serialize};

use super::name::Name;

/// How a model did on the controls for one kind of question.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tryout {
    pub audition: Name,
    pub model: String,
    pub digest: String,
    /// The controls that it got right. The first wrong one ends an audition.
    pub passed: Vec<String>,
    pub failed: Option<String>,
}

/// Each from 0 to 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Scores {
    pub relevance: f64,
    pub completeness: f64,
    pub depth: f64,
    pub specificity: f64,
    pub structure: f64,
    pub groundedness: f64,
}

impl Scores {
    pub fn overall(&self) -> f64 {
        (self.relevance + self.completeness + self.depth + self.specificity + self.structure + self.groundedness) / 6.0
    }
}

/// One version of the summary, and what is to be said of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub round: u32,
    pub summary: String,
    /// Absent where code wrote it.
    pub served_by: Option<String>,
    #[serde(default)]
    pub scores: Scores,
    pub overall: f64,
    /// Whether it may go into the report.
    #[serde(default)]
    pub usable: bool,
    #[serde(default)]
    pub issues: Vec<String>,
    #[serde(default)]
    pub reasoning: String,
}
