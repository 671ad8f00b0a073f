//! What a worker may ask a model about a log, and the shape of the replies.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[cfg(feature = "host")]
use crate::model::question::Question;

/// The model may call a tool or conclude.
pub const STEP: &str = "triage-step";
/// The model must conclude.
pub const CONCLUSION: &str = "triage-conclusion";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Material {
    pub overview: String,
    pub excerpt: String,
    pub tool_results: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tool {
    None,
    Grep,
    ReadLines,
}

// A model writes the fields in this order, so its reasoning comes before its decisions.
#[derive(Deserialize, JsonSchema)]
pub struct Step {
    #[serde(flatten)]
    pub conclusion: Conclusion,
    pub tool: Tool,
    #[schemars(length(max = 100))]
    pub argument: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Conclusion {
    #[schemars(length(max = 300))]
    #[serde(rename = "notes")]
    _notes: String,
    #[schemars(length(max = 1))]
    pub findings: Vec<Cause>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Cause {
    #[schemars(range(min = 1, max = 999_999_999))]
    pub line: u32,
    #[schemars(length(max = 120))]
    pub quote: String,
    #[schemars(length(max = 200))]
    pub explanation: String,
}

#[cfg(feature = "host")]
pub fn triage(kind: &str, material: &Material) -> Question {
    const SYSTEM: &str = include_str!("prompts/triage.txt");
    const MOST_TOKENS: u32 = 300;
    let question = match kind == STEP {
        true => Question::new::<Step>(SYSTEM, include_str!("prompts/step.txt"), MOST_TOKENS),
        false => Question::new::<Conclusion>(SYSTEM, "Give your findings now.", MOST_TOKENS),
    };
    let question = question.with("overview", &material.overview).with("log", &material.excerpt);
    material.tool_results.iter().fold(question, |question, result| question.with("tool result", result))
}
