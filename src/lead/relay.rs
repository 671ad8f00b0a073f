//! Every model call goes through here: it walks a chain, passes over models that failed their
//! audition, keeps to the budget and is recorded.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Instant;

use anyhow::Result;
use serde_json::Value;
use tokio::sync::Mutex;

use super::purse::Purse;
use crate::data::cost::{Budget, Usage};
use crate::data::event::{Action, Cause, Event, Fallback, ModelCall, Origin, Prompt, Role};
use crate::data::guidance::Guidance;
use crate::data::hash::Sha;
use crate::data::judgement::Tryout;
use crate::data::name::Name;
use crate::data::setup::{Chain, ModelInfo, Roster};
use crate::model::audition::Audition;
use crate::model::endpoints::{Endpoints, Turn};
use crate::model::provider::{NoReply, UNFINISHED, Why};
use crate::model::question::Question;
use crate::model::recorded::{Caller, Recorded};
use crate::store::tryouts::Tryouts;

pub struct Relay<'a> {
    pub roster: &'a Roster,
    pub guidance: &'a Guidance,
    pub endpoints: &'a Endpoints,
    /// Where there are any, no live model is asked.
    pub recorded: Option<&'a Recorded>,
    /// Whether only the replies that the run already has may be used.
    pub is_offline: bool,
    pub tryouts: &'a Tryouts,
    pub record: &'a dyn Fn(Role, &Origin, Action) -> Result<()>,
    pub memory: Memory,
}

/// What a run has learnt and spent so far.
#[derive(Default)]
pub struct Memory {
    purse: Purse,
    /// By model and prompt. At temperature 0, asking again could change nothing.
    replies: RefCell<HashMap<Sha, String>>,
    /// Locked during an audition, so that slices wait for its outcome instead of repeating it.
    tryouts: Mutex<HashMap<Sha, Tryout>>,
}

impl Memory {
    /// A resumed run pays for no reply twice, and has what is left of its budget.
    pub fn of(budget: Budget, events: &[Event]) -> Self {
        let memory = Self { purse: Purse::new(budget), ..Self::default() };
        for event in events.iter().filter(|event| event.origin.reused_from.is_none()) {
            if let Action::ModelCall(call) = &event.action {
                memory.purse.charge(event.origin.slice_id.as_ref(), call.usage());
                memory.note(call);
            }
        }
        memory
    }

    /// Counts what the other runs of the same command have spent.
    pub fn after(self, spent: Usage) -> Self {
        self.purse.charge(None, spent);
        self
    }

    fn note(&self, call: &ModelCall) {
        if let (Some(digest), Some(reply)) = (&call.digest, &call.result) {
            self.replies.borrow_mut().insert(reply_key(digest, &call.prompt), reply.clone());
        }
    }
}

fn reply_key(digest: &str, prompt: &Prompt) -> Sha {
    Sha::of_parts([digest, &prompt.system, &prompt.user, &prompt.schema.to_string()])
}

pub enum Answer {
    /// `reply` is an error where it is malformed.
    Given { served_by: String, reply: Result<Value, String> },
    /// No model of the chain can or may answer, for this reason.
    Missing(String),
    /// One could later: once its endpoint is back, or the budget is raised.
    Later(String),
}

pub enum Miss {
    Model(Cause, String),
    Budget(String),
    Trace(anyhow::Error),
}

impl From<NoReply> for Miss {
    fn from(failure: NoReply) -> Self {
        Self::Model(if failure.why == Why::Refused { Cause::Refused } else { Cause::Unavailable }, failure.reason)
    }
}

impl Relay<'_> {
    /// Only a worker's questions are taught and routed.
    pub async fn ask_for_a_worker(&self, capable: bool, caller: Caller<'_>, question: Question) -> Result<Answer> {
        let chain = if capable || self.guidance.capable { &self.roster.escalation } else { &self.roster.worker };
        self.ask(chain, caller, &question.taught(&self.guidance.text())).await
    }

    pub async fn ask(&self, chain: &Chain, caller: Caller<'_>, question: &Question) -> Result<Answer> {
        let mut call = ModelCall::new(caller.kind.clone(), caller.number, &chain.asked, &question.prompt);
        if let Some(recorded) = self.recorded {
            let Some(recorded) = recorded.get(&caller) else {
                return Ok(Answer::Missing("no reply was recorded".into()));
            };
            call = ModelCall { prompt: call.prompt, ..recorded.clone() };
        }
        for model in chain.models.iter().filter(|_| self.recorded.is_none()) {
            let (cause, error) = match self.judge(model, question, &caller, &mut call).await {
                Ok(()) => break,
                Err(Miss::Model(cause, error)) => (cause, error),
                Err(Miss::Budget(error)) => (Cause::Budget, error),
                Err(Miss::Trace(error)) => return Err(error),
            };
            call.fallbacks.push(Fallback { model: model.name.clone(), cause, error });
            if cause == Cause::Budget {
                break;
            }
        }
        let reasons: Vec<_> =
            call.fallbacks.iter().map(|failed| format!("{}: {}", failed.model, failed.error)).collect();
        let because =
            |cause| call.fallbacks.iter().find(|failed| failed.cause == cause).filter(|_| self.recorded.is_none());
        let answer = match (&call.served_by, &call.result) {
            (Some(served_by), Some(text)) => Answer::Given { served_by: served_by.clone(), reply: question.read(text) },
            _ if let Some(failed) = because(Cause::Budget).or(because(Cause::Unavailable)) => {
                Answer::Later(failed.error.clone())
            }
            _ if call.fallbacks.iter().all(|failed| failed.cause == Cause::Audition) => {
                Answer::Missing(format!("no model has shown that it can judge this ({})", reasons.join("; ")))
            }
            _ => Answer::Missing(format!("no model could answer ({})", reasons.join("; "))),
        };
        self.close(&caller, call)?;
        Ok(answer)
    }

    fn close(&self, caller: &Caller<'_>, call: ModelCall) -> Result<()> {
        self.memory.note(&call);
        (self.record)(caller.role, caller.origin, Action::ModelCall(Box::new(call)))
    }

    async fn judge(
        &self,
        model: &ModelInfo,
        question: &Question,
        caller: &Caller<'_>,
        call: &mut ModelCall,
    ) -> Result<(), Miss> {
        if let Some(audition) = &question.audition
            && let Some(control) = self.tryout(model, audition, &question.lessons).await?.failed
        {
            return Err(Miss::Model(Cause::Audition, format!("it failed the {} audition on {control}", audition.name)));
        }
        self.complete(model, caller, call).await
    }

    async fn complete(&self, model: &ModelInfo, caller: &Caller<'_>, call: &mut ModelCall) -> Result<(), Miss> {
        let key = reply_key(&model.digest, &call.prompt);
        let known = || self.memory.replies.borrow().get(&key).cloned();
        if self.is_offline && known().is_none() {
            return Err(Miss::Model(Cause::Refused, "it was not asked, because of --no-model".into()));
        }
        let turn = if known().is_none() { Some(self.endpoints.turn(model).await?) } else { None };
        // The same question may have been answered while this one waited.
        let text = match (known(), turn) {
            (None, Some(turn)) => self.pay_for(&turn, model, caller.origin.slice_id.as_ref(), call).await?,
            (known, _) => {
                call.repeated = true;
                known.unwrap_or_default()
            }
        };
        (call.served_by, call.digest, call.result) = (Some(model.name.clone()), Some(model.digest.clone()), Some(text));
        Ok(())
    }

    /// A reply that cannot be used is paid for too.
    async fn pay_for(
        &self,
        turn: &Turn<'_>,
        model: &ModelInfo,
        slice: Option<&Name>,
        call: &mut ModelCall,
    ) -> Result<String, Miss> {
        loop {
            let share =
                self.memory.purse.reserve(slice, model, &call.prompt, turn.hidden_tokens()).map_err(Miss::Budget)?;
            let (started, asking) = (Instant::now(), turn.complete(&call.prompt));
            let reply = match share.deadline.clone() {
                Some((left, why)) => tokio::time::timeout(left, asking).await.map_err(|_| Miss::Budget(why)),
                None => Ok(asking.await),
            };
            let (tokens_in, tokens_out) = reply.as_ref().map_or((0, 0), |reply| {
                reply.as_ref().map_or_else(|miss| miss.spent, |it| (it.tokens_in, it.tokens_out))
            });
            let cost = model.price.map(|price| price.of(tokens_in, tokens_out)).or((tokens_in == 0).then_some(0.0));
            let usage = Usage { calls: 1, tokens_in, tokens_out, seconds: started.elapsed().as_secs_f64(), cost };
            self.memory.purse.charge(slice, usage);
            Usage {
                tokens_in: call.tokens_in,
                tokens_out: call.tokens_out,
                seconds: call.seconds,
                cost: call.cost,
                ..
            } = call.usage() + usage;
            match reply? {
                Err(NoReply { why: Why::Again, .. }) => {}
                reply => return Ok(reply?.text),
            }
        }
    }

    /// How `model` did, now or on an earlier occasion. It is traced once a run.
    pub async fn tryout(&self, model: &ModelInfo, audition: &Audition, lessons: &str) -> Result<Tryout, Miss> {
        let (key, mut known) = (audition.key(model, lessons), self.memory.tryouts.lock().await);
        if let Some(tryout) = known.get(&key) {
            return Ok(tryout.clone());
        }
        let (origin, kind, mut number) = (Origin::default(), Name::new(format!("audition-{}", audition.name)), 0);
        let ask = async |question: &Question| {
            number += 1;
            let caller = Caller { role: Role::Validator, origin: &origin, kind: kind.clone(), number };
            let mut call = ModelCall::new(kind.clone(), number, &model.name, &question.clone().taught(lessons).prompt);
            let outcome = self.complete(model, &caller, &mut call).await;
            if let Err(Miss::Model(cause, error)) = &outcome {
                call.fallbacks.push(Fallback { model: model.name.clone(), cause: *cause, error: error.clone() });
            }
            let reply = call.result.clone();
            self.close(&caller, call).map_err(Miss::Trace)?;
            match outcome {
                // A server's fault says nothing about the model, but a model that repeats itself for ever does.
                Err(Miss::Model(_, error)) if error == UNFINISHED => Ok(None),
                outcome => outcome.map(|()| reply),
            }
        };
        let earlier = self.tryouts.get(&key).map(|tryout| Tryout { model: model.name.clone(), ..tryout });
        let cached = earlier.is_some();
        let tryout = match earlier {
            Some(tryout) => tryout,
            None => audition.hold(model, ask).await.inspect(|tryout| self.tryouts.keep(&key, tryout))?,
        };
        (self.record)(Role::Validator, &origin, Action::Auditioned { tryout: tryout.clone(), cached })
            .map_err(Miss::Trace)?;
        Ok(known.entry(key).or_insert(tryout).clone())
    }
}
