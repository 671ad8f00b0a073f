//! The APIs through which models are reached.

mod http;
pub mod ollama;
pub mod openai;

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

pub use self::http::is_loopback;
use crate::data::event::Prompt;
use crate::data::setup::ModelInfo;

const SEED: u32 = 7;

pub const UNFINISHED: &str = "the model stopped without finishing its reply";

#[async_trait(?Send)]
pub trait Model {
    /// The models that can chat. `wanted` is for servers that do not list theirs.
    async fn installed(&self, wanted: &[&str]) -> Result<Vec<Installed>, NoReply>;

    /// The tokens that a reply may take beyond the prompt's `max_tokens`.
    fn hidden_tokens(&self, name: &str) -> u32;

    /// Answers the whole prompt or fails: a reply to part of a prompt is never returned.
    async fn complete(&self, name: &str, model: &ModelInfo, prompt: &Prompt) -> Result<Reply, NoReply>;
}

#[derive(Debug, Clone, Default)]
pub struct Installed {
    pub name: String,
    pub digest: String,
    pub parameters: u64,
    pub trained_context: Option<u32>,
    pub thinks: bool,
    /// Whether Ollama sends its prompts to another machine.
    pub cloud: bool,
}

pub struct Reply {
    pub text: String,
    pub tokens_in: u64,
    pub tokens_out: u64,
}

#[derive(Debug, Clone)]
pub struct NoReply {
    pub why: Why,
    pub reason: String,
    /// The tokens in and out of a reply that came, but cannot be used.
    pub spent: (u64, u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Why {
    /// Nothing answers, or the connection broke.
    Down,
    /// The server asks for patience, and may say how much.
    Busy(Option<Duration>),
    /// The server failed on this request, and may not next time.
    Fault,
    /// The key or the model's name is wrong.
    Denied,
    Slow,
    /// This prompt gets no whole answer from this model.
    Refused,
    /// The model has to be asked in a way that may cost more.
    Again,
}

impl Reply {
    fn discarded(&self, why: NoReply) -> Result<Self, NoReply> {
        Err(NoReply { spent: (self.tokens_in, self.tokens_out), ..why })
    }
}

impl NoReply {
    pub fn new(why: Why, reason: impl Into<String>) -> Self {
        Self { why, reason: reason.into(), spent: (0, 0) }
    }
}

impl fmt::Display for NoReply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for NoReply {}

fn messages(prompt: &Prompt) -> Value {
    json!([{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}])
}

fn too_long(model: &ModelInfo) -> NoReply {
    NoReply::new(Why::Refused, format!("the prompt and reply do not fit the window of {} tokens", model.context))
}
