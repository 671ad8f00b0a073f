//! What a review worker may ask a model, and the shape of the replies.

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::question::Question;

/// The model may call a tool or conclude.
pub const STEP: &str = "review-step";
/// The model must conclude.
pub const CONCLUSION: &str = "review-conclusion";
/// The model has called the code buggy, and must say where.
pub const PARTICULARS: &str = "review-particulars";
pub const KINDS: [&str; 3] = [STEP, CONCLUSION, PARTICULARS];

const MOST_TOKENS: u32 = 900;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Material {
    pub files: Vec<String>,
    pub description: String,
    pub tests: String,
    pub diff: String,
    pub tool_results: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tool {
    #[default]
    None,
    ReadFile,
    GitDiff,
    RunTests,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Correct,
    Buggy,
}

// A model writes the fields in this order, so its reasoning comes before its decisions.
#[derive(Deserialize, JsonSchema)]
pub struct Step {
    #[schemars(length(max = 600))]
    #[serde(rename = "notes")]
    _notes: String,
    #[schemars(required)]
    pub verdict: Option<Verdict>,
    pub tool: Tool,
    #[schemars(length(max = 200))]
    pub argument: String,
    #[schemars(length(max = 3))]
    pub findings: Vec<Bug>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Conclusion {
    #[schemars(length(max = 600))]
    #[serde(rename = "notes")]
    _notes: String,
    #[schemars(required)]
    pub verdict: Option<Verdict>,
    #[schemars(length(max = 3))]
    pub findings: Vec<Bug>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Bug {
    pub file: String,
    #[schemars(range(min = 1, max = 9_999_999))]
    pub line: u32,
    #[schemars(length(max = 300))]
    pub quote: String,
    #[schemars(length(max = 200))]
    pub problem: String,
    #[schemars(length(max = 400))]
    pub example: String,
    pub severity: Weight,
    #[schemars(length(max = 800))]
    pub test: String,
}

// Only a test can make a finding critical.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Weight {
    Low,
    Medium,
    High,
}

pub fn render(kind: &str, data: Value) -> Result<Question> {
    ensure!(KINDS.contains(&kind), "the worker asked a kind of question that does not exist: {kind}");
    Ok(review(kind, &Material::deserialize(data)?))
}

pub fn review(kind: &str, material: &Material) -> Question {
    const SYSTEM: &str = include_str!("prompts/review.txt");
    let mut question = match kind == STEP {
        true => Question::new::<Step>(SYSTEM, include_str!("prompts/step.txt"), MOST_TOKENS),
        false => Question::new::<Conclusion>(SYSTEM, include_str!("prompts/conclusion.txt"), MOST_TOKENS),
    };
    if kind == PARTICULARS {
        question.prompt.schema["properties"]["findings"]["minItems"] = 1.into();
    }
    // What all slices share comes first, where a model's prefix cache can keep it.
    let question = question
        .with("description", &material.description)
        .with("test results", &material.tests)
        .with("diff", &material.diff);
    let question = material.tool_results.iter().fold(question, |question, result| question.with("tool result", result));
    question.restrict("/properties/findings/items/properties/file", &material.files)
}
