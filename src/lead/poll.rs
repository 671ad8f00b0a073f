//! Closed questions that the host asks once a slice's sandbox is gone. The worker's chain votes on
//! each; a vote counts after a second opinion, and one that is rejected is escalated once.

use anyhow::{Context, Result};
use serde_json::Value;

use super::Lead;
use super::attempt::{Attempt, Outcome};
use super::opinion::{Examiner, Opinion};
use super::relay::{Answer, Relay};
use super::settle::Judgement;
use crate::data::event::{Origin, Role, Subject, Verdict};
use crate::domain::{Poll, Ruling};
use crate::model::recorded::Caller;
use crate::store::inputs::Inputs;

pub enum Vote {
    /// With the statement that is still to be checked.
    Cast(Value, Option<String>),
    Rejected(String),
    /// No model can or may give one.
    None(String),
    Later(String),
}

struct Polling<'a> {
    relay: &'a Relay<'a>,
    origin: Origin,
    served_by: Option<String>,
}

impl Polling<'_> {
    async fn vote(&mut self, poll: &Poll, number: u32, rejected: Option<&str>) -> Result<Vote> {
        let question = poll.question.clone().with("reason why an earlier answer was rejected", rejected.unwrap_or(""));
        let caller = Caller { role: Role::Worker, origin: &self.origin, kind: poll.id.clone(), number };
        Ok(match self.relay.ask_for_a_worker(rejected.is_some(), caller, question).await? {
            Answer::Given { served_by, reply } => {
                self.served_by = Some(served_by);
                let checked =
                    reply.and_then(|reply| (poll.check)(&reply).map(|statement| Vote::Cast(reply, statement)));
                checked.unwrap_or_else(Vote::Rejected)
            }
            Answer::Missing(why) => Vote::None(why),
            Answer::Later(why) => Vote::Later(why),
        })
    }

    async fn examine(&self, examiner: &Examiner, poll: &Poll, number: u32, vote: Vote) -> Result<Vote> {
        let Vote::Cast(reply, Some(statement)) = vote else { return Ok(vote) };
        Ok(match examiner.examine(self.relay, &self.origin, number, &poll.evidence, &statement).await? {
            Opinion::Holds => Vote::Cast(reply, None),
            Opinion::Fails(why) => Vote::Rejected(format!("\"{statement}\": {why}")),
            Opinion::None(why) => Vote::None(format!("\"{statement}\" got no second opinion: {why}")),
            Opinion::Later(why) => Vote::Later(why),
        })
    }
}

impl<'a> Lead<'a> {
    pub(super) async fn poll(
        &self,
        attempt: Attempt<'a>,
        judgement: Judgement,
        inputs: &Inputs,
    ) -> Result<Outcome<'a>> {
        self.stop.run_until_cancelled(self.hold_polls(attempt, judgement, inputs)).await.unwrap_or(Ok(Outcome::Stopped))
    }

    async fn hold_polls(&self, attempt: Attempt<'a>, mut judgement: Judgement, inputs: &Inputs) -> Result<Outcome<'a>> {
        let Some(relay) = &self.relay else { return self.conclude(attempt, judgement, inputs) };
        let polls = self.domain.polls(attempt.slice, inputs)?;
        let mut polling = Polling { relay, origin: attempt.origin(), served_by: judgement.served_by.take() };
        if judgement.votes.is_empty() && !polls.is_empty() {
            for (number, poll) in (1..).zip(&polls) {
                judgement.votes.push(polling.vote(poll, number, None).await?);
            }
            // The rest is for the capable models, and waits until the cheap one has nothing left to do.
            judgement.served_by = polling.served_by;
            return Ok(Outcome::Again(Box::new(Attempt { judgement: Some(judgement), ..attempt })));
        }
        let (examiner, mut votes) =
            (Examiner::of_claims(self.domain), std::mem::take(&mut judgement.votes).into_iter());
        for (number, poll) in (1..).zip(&polls) {
            let mut vote = polling.examine(&examiner, poll, number, votes.next().context("a poll has a vote")?).await?;
            if let Vote::Rejected(why) = &vote {
                self.give(
                    &attempt,
                    Verdict { escalated: true, ..Verdict::new(Subject::Judgement, 0, vec![why.clone()]) },
                )?;
                let number = number + polls.len() as u32;
                let again = polling.vote(poll, number, Some(why)).await?;
                vote = polling.examine(&examiner, poll, number, again).await?;
            }
            let reply = match vote {
                Vote::Later(why) => return self.hold(&attempt, why),
                Vote::None(why) => Err(why),
                Vote::Cast(reply, _) => {
                    self.give(&attempt, Verdict::new(Subject::Judgement, 1, Vec::new())).map(|()| Ok(reply))?
                }
                Vote::Rejected(why) => {
                    self.give(&attempt, Verdict::new(Subject::Judgement, 0, vec![why.clone()]))?;
                    Err(format!("the model's judgement was rejected: {why}"))
                }
            };
            judgement.rulings.push(Ruling { id: poll.id.clone(), reply });
        }
        judgement.served_by = polling.served_by;
        self.conclude(attempt, judgement, inputs)
    }
}
