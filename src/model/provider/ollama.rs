//! Ollama's native API: the only one that can set the window and forbid cutting a prompt.

use std::cell::RefCell;
use std::collections::HashSet;
use std::net::IpAddr;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::http::Http;
use super::{Installed, Model, NoReply, Reply, SEED, UNFINISHED, Why, messages, too_long};
use crate::data::event::Prompt;
use crate::data::setup::ModelInfo;

const THINKING_TOKENS: u32 = 2048;

pub struct Ollama {
    http: Http,
    /// Before 0.31.2, these keep to the schema only when they may think.
    must_think: RefCell<HashSet<String>>,
}

impl Ollama {
    pub fn new(url: Url, key: Option<String>) -> Result<Self> {
        Ok(Self { http: Http::new(url, key)?, must_think: RefCell::default() })
    }

    async fn chat(&self, name: &str, model: &ModelInfo, prompt: &Prompt, think: bool) -> Result<Reply, NoReply> {
        #[derive(Deserialize, Default)]
        #[serde(default)]
        struct Chat {
            message: Value,
            done: bool,
            done_reason: String,
            prompt_eval_count: u64,
            eval_count: u64,
        }

        // `num_ctx` and `shift` are the same for every call, since a change loads the model anew.
        let most = prompt.max_tokens + if think { THINKING_TOKENS } else { 0 };
        let request = json!({
            "model": name,
            "messages": messages(prompt),
            "format": prompt.schema,
            "stream": false,
            "think": think,
            "truncate": false,
            "shift": false,
            "options": {"temperature": 0, "seed": SEED, "repeat_penalty": 1.0, "num_ctx": model.context, "num_predict": most},
        });
        let chat: Chat = self.http.json("api/chat", Some(&request)).await?;
        let text = chat.message["content"].as_str().unwrap_or_default().to_owned();
        let reply = Reply { text, tokens_in: chat.prompt_eval_count, tokens_out: chat.eval_count };
        // Versions that do not know `truncate` cut the prompt to the window and answer all the same.
        match () {
            () if reply.tokens_in.saturating_add(reply.tokens_out) >= u64::from(model.context) => {
                reply.discarded(too_long(model))
            }
            () if model.thinks && !think && !reply.text.trim_start().starts_with('{') => {
                self.must_think.borrow_mut().insert(name.to_owned());
                reply.discarded(NoReply::new(Why::Again, "it ignores the schema unless it may think"))
            }
            () if !chat.done || chat.done_reason == "length" => reply.discarded(NoReply::new(Why::Refused, UNFINISHED)),
            () => Ok(reply),
        }
    }

    /// `progress` hears the bytes that have come and the bytes in all, for one layer after another.
    pub async fn pull(&self, name: &str, progress: &dyn Fn(u64, u64)) -> Result<()> {
        let (mut response, mut pending) =
            (self.http.open("api/pull", Some(&json!({"model": name}))).await?, Vec::new());
        loop {
            let chunk = response.chunk().await.map_err(|error| self.http.broken(error))?;
            pending.extend(chunk.as_deref().unwrap_or(b"\n"));
            let whole = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
            for line in serde_json::Deserializer::from_slice(pending.drain(..whole).as_slice()).into_iter::<Value>() {
                let line = line?;
                match (line["error"].as_str(), line["total"].as_u64()) {
                    (Some(error), _) => bail!("{error}"),
                    _ if line["status"] == "success" => return Ok(()),
                    (_, total) => {
                        total.into_iter().for_each(|total| progress(line["completed"].as_u64().unwrap_or(0), total))
                    }
                }
            }
            ensure!(chunk.is_some(), "the download ended early");
        }
    }
}

#[async_trait(?Send)]
impl Model for Ollama {
    async fn installed(&self, _: &[&str]) -> Result<Vec<Installed>, NoReply> {
        #[derive(Deserialize)]
        struct Tags {
            models: Vec<Tag>,
        }
        #[derive(Deserialize)]
        struct Tag {
            name: String,
            digest: String,
            remote_host: Option<String>,
        }
        #[derive(Deserialize, Default)]
        #[serde(default)]
        struct Shown {
            capabilities: Vec<String>,
            model_info: Map<String, Value>,
        }

        let tags: Tags = self.http.json("api/tags", None).await?;
        let describe = async |tag: Tag| {
            let cloud = tag.remote_host.is_some_and(|host| !host.is_empty())
                || tag.name.ends_with(":cloud")
                || tag.name.ends_with("-cloud");
            // Ollama would ask its cloud about these.
            let shown: Shown = match cloud {
                true => Shown::default(),
                false => self.http.json("api/show", Some(&json!({"model": tag.name}))).await.ok()?,
            };
            let can = |what: &str| shown.capabilities.iter().any(|capability| capability == what);
            let number = |suffix: &str| {
                shown.model_info.iter().find(|(key, _)| key.ends_with(suffix)).and_then(|(_, value)| value.as_u64())
            };
            (can("completion") || shown.capabilities.is_empty()).then(|| Installed {
                cloud,
                thinks: can("thinking"),
                parameters: number(".parameter_count").unwrap_or(0),
                trained_context: number(".context_length").and_then(|length| length.try_into().ok()),
                name: tag.name,
                digest: tag.digest,
            })
        };
        Ok(futures_util::future::join_all(tags.models.into_iter().map(describe)).await.into_iter().flatten().collect())
    }

    async fn complete(&self, name: &str, model: &ModelInfo, prompt: &Prompt) -> Result<Reply, NoReply> {
        let must_think = self.must_think.borrow().contains(name);
        self.chat(name, model, prompt, must_think).await
    }

    fn hidden_tokens(&self, name: &str) -> u32 {
        if self.must_think.borrow().contains(name) { THINKING_TOKENS } else { 0 }
    }
}

/// Reads an address as Ollama's own client reads `OLLAMA_HOST`.
pub fn address(host: &str) -> Result<Url> {
    let host = host.trim().trim_matches(['"', '\'']);
    let (scheme, rest) = host.split_once("://").unwrap_or(("", host));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let mut authority = match authority.parse() {
        Ok(IpAddr::V6(ip)) => format!("[{ip}]"),
        _ if authority.is_empty() || authority.starts_with(':') => format!("127.0.0.1{authority}"),
        _ => authority.to_owned(),
    };
    if scheme.is_empty() && (!authority.contains(':') || authority.ends_with(']')) {
        authority.push_str(":11434");
    }
    ensure!(matches!(scheme, "" | "http" | "https"), "the scheme must be http or https");
    let scheme = if scheme.is_empty() { "http" } else { scheme };
    let mut url = Url::parse(&format!("{}/", format!("{scheme}://{authority}/{path}").trim_end_matches('/')))?;
    match url.host_str() {
        Some("0.0.0.0") => url.set_host(Some("127.0.0.1"))?,
        Some("[::]") => url.set_host(Some("[::1]"))?,
        _ => {}
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_ollama_reads_them() {
        for (host, url) in [
            ("", "http://127.0.0.1:11434/"),
            ("box", "http://box:11434/"),
            ("box:80", "http://box/"),
            ("http://box", "http://box/"),
            ("0.0.0.0", "http://127.0.0.1:11434/"),
            (":9", "http://127.0.0.1:9/"),
            ("::", "http://[::1]:11434/"),
            ("https://box/ollama", "https://box/ollama/"),
        ] {
            assert_eq!(address(host).unwrap().as_str(), url, "{host}");
        }
        assert!(address("ftp://box").is_err());
    }
}
