//! The chat API that llama.cpp, vLLM and hosted services share.

use std::cell::RefCell;
use std::collections::HashSet;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use super::http::Http;
use super::{Installed, Model, NoReply, Reply, SEED, UNFINISHED, Why, messages, too_long};
use crate::data::event::Prompt;
use crate::data::hash::Sha;
use crate::data::setup::ModelInfo;

/// Some hosted models reject these, and name the one in their error.
const OPTIONAL: [&str; 3] = ["max_tokens", "temperature", "seed"];
/// Those that reject `max_tokens` count their hidden reasoning as part of the reply.
const REASONING_TOKENS: u32 = 4096;

pub struct OpenAi {
    http: Http,
    rejected: RefCell<HashSet<(String, &'static str)>>,
}

/// An address with no path gets the usual one.
pub fn address(url: &str) -> Result<Url> {
    let mut url = Url::parse(url.trim())?;
    ensure!(matches!(url.scheme(), "http" | "https"), "it must start with http:// or https://");
    let path = url.path().trim_end_matches('/').trim_end_matches("/chat/completions").to_owned();
    url.set_path(&format!("{}/", if path.is_empty() { "/v1" } else { &path }));
    Ok(url)
}

impl OpenAi {
    pub fn new(url: Url, key: Option<String>) -> Result<Self> {
        Ok(Self { http: Http::new(url, key)?, rejected: RefCell::default() })
    }

    fn request(&self, name: &str, prompt: &Prompt) -> Value {
        let mut request = json!({
            "model": name,
            "messages": messages(prompt),
            "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": prompt.schema}},
        });
        for (option, value) in OPTIONAL.into_iter().zip([prompt.max_tokens, 0, SEED]) {
            match self.rejected.borrow().contains(&(name.to_owned(), option)) {
                false => request[option] = value.into(),
                true if option == "max_tokens" => request["max_completion_tokens"] = (value + REASONING_TOKENS).into(),
                true => {}
            }
        }
        request
    }
}

#[async_trait(?Send)]
impl Model for OpenAi {
    async fn installed(&self, wanted: &[&str]) -> Result<Vec<Installed>, NoReply> {
        let listed = match self.http.json::<Value>("models", None).await {
            Err(error) if error.why == Why::Denied && error.reason.starts_with("status 404") => Value::Null,
            listed => listed?,
        };
        let listed = listed["data"].as_array().map_or(&[][..], Vec::as_slice);
        // The API has no digest, and a server may answer to names that it does not list.
        let describe = |name: &&str| {
            let only = listed.first().filter(|_| listed.len() == 1);
            let entry = listed.iter().find(|model| model["id"] == *name).or(only).unwrap_or(&Value::Null);
            let identity = json!([self.http.origin(), name, entry["id"], entry["root"], entry["meta"]]);
            let context = entry["max_model_len"].as_u64().or(entry["meta"]["n_ctx"].as_u64());
            Installed {
                name: name.to_string(),
                digest: Sha::of(identity.to_string()).to_string(),
                trained_context: context.and_then(|tokens| tokens.try_into().ok()),
                ..Installed::default()
            }
        };
        Ok(wanted.iter().map(describe).collect())
    }

    fn hidden_tokens(&self, name: &str) -> u32 {
        if self.rejected.borrow().contains(&(name.to_owned(), OPTIONAL[0])) { REASONING_TOKENS } else { 0 }
    }

    async fn complete(&self, name: &str, model: &ModelInfo, prompt: &Prompt) -> Result<Reply, NoReply> {
        #[derive(Deserialize)]
        struct Chat {
            choices: Vec<Value>,
            #[serde(default)]
            usage: Value,
        }

        let chat: Chat = match self.http.json("chat/completions", Some(&self.request(name, prompt))).await {
            Err(error) if error.why == Why::Refused && !error.reason.contains("context") => {
                let named = OPTIONAL.into_iter().find(|option| error.reason.contains(option));
                let is_news = named.is_some_and(|option| self.rejected.borrow_mut().insert((name.to_owned(), option)));
                return Err(if is_news { NoReply { why: Why::Again, ..error } } else { error });
            }
            chat => chat?,
        };
        let choice = chat.choices.first().unwrap_or(&Value::Null);
        let text = choice["message"]["content"].as_str().unwrap_or_default().to_owned();
        let tokens_in = chat.usage["prompt_tokens"].as_u64();
        let tokens_out = chat.usage["completion_tokens"].as_u64().unwrap_or(text.len() as u64 / 4);
        let reply = Reply { tokens_in: tokens_in.unwrap_or(prompt.tokens()), tokens_out, text };
        match choice["finish_reason"].as_str() {
            _ if tokens_in.is_some_and(|read| was_cut(read, prompt)) => {
                reply.discarded(NoReply::new(Why::Refused, "the server cut the prompt to fit its context"))
            }
            _ if reply.tokens_in > u64::from(model.context) => reply.discarded(too_long(model)),
            None | Some("length") => reply.discarded(NoReply::new(Why::Refused, UNFINISHED)),
            Some(_) => Ok(reply),
        }
    }
}

/// This API cannot forbid a cut. One shows as a count that is a window's size, or far too few for the words.
fn was_cut(tokens_read: u64, prompt: &Prompt) -> bool {
    let words = [&prompt.system, &prompt.user].map(|text| text.split_whitespace().count() as u64);
    let is_a_window = tokens_read >= 2047 && [tokens_read, tokens_read + 1].iter().any(|size| size.is_power_of_two());
    is_a_window || (1..(words[0] + words[1]) * 3 / 4).contains(&tokens_read)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_taken_as_people_copy_it() {
        for written in
            ["http://box:8080", "http://box:8080/v1", "http://box:8080/v1/", "http://box:8080/v1/chat/completions"]
        {
            assert_eq!(address(written).unwrap().as_str(), "http://box:8080/v1/");
        }
        assert!(address("box:8080").is_err());
    }
}
