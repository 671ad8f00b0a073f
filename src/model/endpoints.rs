//! The user's endpoints: whose turn it is, how long to wait, when to try again and when to give up.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{sleep, timeout};

use super::provider::ollama::{self, Ollama};
use super::provider::openai::{self, OpenAi};
use super::provider::{Installed, Model, NoReply, Reply, Why, is_loopback};
use crate::data::error::Failure;
use crate::data::event::Prompt;
use crate::data::settings::{self, Api, Settings, split_model};
use crate::data::setup::ModelInfo;

const LISTING: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// By name. That of the user's Ollama is empty.
pub struct Endpoints(BTreeMap<String, Endpoint>);

pub struct Endpoint {
    api: Box<dyn Model>,
    pub settings: settings::Endpoint,
    /// Whether its models cost nothing unless they are given a price.
    pub is_free: bool,
    turns: Semaphore,
    /// What is not asked again by this command: a model, or with no name all of them.
    given_up: RefCell<HashMap<String, NoReply>>,
    /// The models whose last call ran out of time.
    slow: RefCell<Vec<String>>,
}

/// The right to make one call.
pub struct Turn<'a> {
    endpoint: &'a Endpoint,
    model: &'a ModelInfo,
    _permit: SemaphorePermit<'a>,
}

pub fn own_ollama(settings: &settings::Endpoint) -> Result<Ollama> {
    let invalid = |error| Failure::input(format!("{:?} is not an address for Ollama: {error}", settings.url));
    Ollama::new(ollama::address(&settings.url).map_err(invalid)?, None)
}

impl Endpoints {
    /// It contacts none. `variables` is where keys come from.
    pub fn new(settings: &Settings, variables: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let mut all = BTreeMap::from([(
            String::new(),
            Endpoint::new(Box::new(own_ollama(&settings.ollama)?), &settings.ollama, true),
        )]);
        for (name, own) in &settings.endpoints {
            let key = own.key_variable.as_deref().and_then(variables).map(|key| key.trim().to_owned());
            let unset = own.key_variable.as_ref().filter(|_| key.is_none());
            let address = if own.api == Api::Ollama { ollama::address } else { openai::address };
            let url = address(&own.url)
                .map_err(|error| Failure::input(format!("endpoints.{name}.url is not valid: {error}")))?;
            let is_free = own.api == Api::Ollama || (is_loopback(&url) && own.key_variable.is_none());
            let api: Box<dyn Model> = match own.api {
                Api::Ollama => Box::new(Ollama::new(url, key)?),
                Api::Openai => Box::new(OpenAi::new(url, key)?),
            };
            let endpoint = Endpoint::new(api, own, is_free);
            if unset.is_some() {
                // A key that was pasted in place of the variable's name must not be shown.
                endpoint.give_up(
                    "",
                    NoReply::new(
                        Why::Denied,
                        format!("the variable that endpoints.{name}.key_variable names is not set"),
                    ),
                );
            }
            all.insert(name.clone(), endpoint);
        }
        Ok(Self(all))
    }

    pub fn get(&self, name: &str) -> Result<&Endpoint> {
        self.0.get(name).with_context(|| Failure::input(format!("there is no [endpoints.{name}] in your settings")))
    }

    /// Waits for nothing where the endpoint or the model has been given up.
    pub async fn turn<'a>(&'a self, model: &'a ModelInfo) -> Result<Turn<'a>, NoReply> {
        let (name, endpoint) = split_model(&model.name);
        let endpoint = self.get(endpoint).map_err(|error| NoReply::new(Why::Denied, error.to_string()))?;
        let permit = endpoint.turns.acquire().await.expect("the semaphore is never closed");
        endpoint.is_worth_asking(name).map(|()| Turn { endpoint, model, _permit: permit })
    }
}

impl Endpoint {
    fn new(api: Box<dyn Model>, settings: &settings::Endpoint, is_free: bool) -> Self {
        let turns = Semaphore::new(settings.calls.get().min(Semaphore::MAX_PERMITS));
        Self { api, settings: settings.clone(), is_free, turns, given_up: RefCell::default(), slow: RefCell::default() }
    }

    fn is_worth_asking(&self, model: &str) -> Result<(), NoReply> {
        let given_up = self.given_up.borrow();
        given_up.get("").or(given_up.get(model)).cloned().map_or(Ok(()), Err)
    }

    fn give_up(&self, model: &str, why: NoReply) -> NoReply {
        self.given_up.borrow_mut().insert(model.to_owned(), why.clone());
        why
    }

    pub async fn installed(&self, wanted: &[&str]) -> Result<Vec<Installed>, NoReply> {
        self.is_worth_asking("")?;
        let silent =
            |_| self.give_up("", NoReply::new(Why::Down, "the endpoint takes connections, but does not reply"));
        timeout(LISTING, self.api.installed(wanted)).await.map_err(silent)?
    }
}

impl Turn<'_> {
    pub fn hidden_tokens(&self) -> u32 {
        self.endpoint.api.hidden_tokens(split_model(&self.model.name).0)
    }

    /// The time limit starts here, and not while the call waited for its turn.
    pub async fn complete(&self, prompt: &Prompt) -> Result<Reply, NoReply> {
        let (endpoint, name) = (self.endpoint, split_model(&self.model.name).0);
        let mut pauses = (0..endpoint.settings.retries).map(|tried| FIRST_PAUSE * 2u32.pow(tried.min(8)));
        loop {
            let Ok(outcome) = timeout(endpoint.settings.timeout, endpoint.api.complete(name, self.model, prompt)).await
            else {
                return Err(self.too_slow(name).await);
            };
            endpoint.slow.borrow_mut().retain(|slow| slow != name);
            let Err(failure) = outcome else { return outcome };
            match (failure.why, pauses.next()) {
                (Why::Busy(Some(asked)), Some(_)) if asked <= LONGEST_PAUSE => sleep(asked).await,
                (Why::Down | Why::Busy(None) | Why::Fault, Some(pause)) => sleep(pause.min(LONGEST_PAUSE)).await,
                (Why::Down, None) => return Err(endpoint.give_up("", failure)),
                (Why::Busy(_) | Why::Denied, _) => return Err(endpoint.give_up(name, failure)),
                _ => return Err(failure),
            }
            endpoint.is_worth_asking(name)?;
        }
    }

    /// One long prompt is not held against a model, but a second is, and so is an endpoint that hangs.
    async fn too_slow(&self, name: &str) -> NoReply {
        let endpoint = self.endpoint;
        let failure = NoReply::new(
            Why::Slow,
            format!("no reply within {}", humantime::format_duration(endpoint.settings.timeout)),
        );
        if endpoint.installed(&[]).await.is_err_and(|error| error.why == Why::Down) {
            return endpoint.give_up("", failure);
        }
        let was_slow = endpoint.slow.borrow().iter().any(|slow| slow == name);
        endpoint.slow.borrow_mut().push(name.to_owned());
        if was_slow { endpoint.give_up(name, failure) } else { failure }
    }
}
