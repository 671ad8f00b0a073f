//! One attempt at a slice: a sandbox, a conversation, and what the worker hands in.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Lead;
use super::conversation::Handed;
use super::line::{Close, Line, Order};
use super::settle::Judgement;
use crate::data::containment::Disturbance;
use crate::data::error::{Failure, Interrupted};
use crate::data::event::{Action, Origin, Role};
use crate::data::finding::{Finding, SliceResult};
use crate::data::hash::Sha;
use crate::data::name::Name;
use crate::data::plan::Slice;
use crate::data::protocol::{Evidence, Job, Trouble};
use crate::store::inputs::Inputs;

/// How often a slice starts again because its sandbox failed.
const RETRIES: u32 = 3;

pub struct Attempt<'a> {
    pub slice: &'a Slice,
    pub number: u32,
    pub capable: bool,
    /// What the attempt before gathered, had accepted, and was rejected for.
    pub evidence: Option<Evidence>,
    pub findings: Vec<Finding>,
    pub reasons: Vec<String>,
    /// What a person is to look at, whatever this attempt brings.
    pub doubts: Vec<Trouble>,
    /// Set once the worker is done, and only the second opinion is left.
    pub judgement: Option<Judgement>,
    pub retries: u32,
    /// Whether no other slice may be at work meanwhile.
    pub alone: bool,
}

impl<'a> Attempt<'a> {
    pub fn first(slice: &'a Slice, capable: bool) -> Self {
        Self {
            slice,
            number: 1,
            capable,
            evidence: None,
            findings: Vec::new(),
            reasons: Vec::new(),
            doubts: Vec::new(),
            judgement: None,
            retries: 0,
            alone: false,
        }
    }

    /// Whether its next questions go to the worker's chain.
    pub fn is_cheap(&self) -> bool {
        !self.capable && self.judgement.as_ref().is_none_or(|judgement| judgement.votes.is_empty() && self.slice.polled)
    }

    pub fn origin(&self) -> Origin {
        Origin { slice_id: Some(self.slice.id.clone()), attempt: Some(self.number), reused_from: None }
    }
}

pub enum Outcome<'a> {
    Finished(&'a Slice, SliceResult),
    /// It waits for a resume, for this reason.
    Held(Name, String),
    /// Escalated, retried, or to be checked.
    Again(Box<Attempt<'a>>),
    Stopped,
}

impl<'a> Lead<'a> {
    /// Also returns what destroys the sandbox, whatever the outcome.
    pub(super) async fn attempt(
        &self,
        mut attempt: Attempt<'a>,
        mounts: BTreeMap<Name, Sha>,
    ) -> (Result<Outcome<'a>>, Option<Close<'a>>) {
        let mut close = None;
        let outcome = async {
            let inputs = Inputs::in_snapshot(&self.run.snapshot, &attempt.slice.in_view(&mounts))?;
            if let Some(judgement) = attempt.judgement.take() {
                return match attempt.slice.polled {
                    true => self.poll(attempt, judgement, &inputs).await,
                    false => self.second_opinion(attempt, judgement, &inputs).await,
                };
            }
            let (origin, started) = (attempt.origin(), Instant::now());
            self.journal.record(
                Role::Lead,
                &origin,
                Action::SliceStarted { mounts: mounts.clone(), escalated: attempt.number > 1 },
            )?;
            let mut handed = Handed::default();
            if let Err(error) = self.send_worker(&attempt, &mounts, &mut handed, &mut close).await {
                if error.is::<Interrupted>() {
                    return Ok(Outcome::Stopped);
                }
                // A fault of the engine or the disk is not the slice's. It stops the run, which can be resumed.
                if error.is::<Failure>() || self.journal.is_broken() {
                    return Err(error);
                }
                self.sandbox.ping().await?;
                match error.downcast_ref::<Disturbance>() {
                    Some(trouble) if attempt.retries < RETRIES => return self.retry(&attempt, trouble).await,
                    Some(_) if !handed.has_begun => return Err(error),
                    Some(trouble) => {
                        handed.error = Some(format!("its sandbox failed {} times: {trouble}", RETRIES + 1))
                    }
                    None => handed.error = Some(format!("{error:#}")),
                }
            }
            // With its hash in its name, a file from before a resume is never replaced.
            let bytes = serde_json::to_vec_pretty(&handed)?;
            let file =
                format!("workers/{}/attempt-{}-{}.json", attempt.slice.id, attempt.number, Sha::of(&bytes).short());
            let (sha256, seconds) = (self.run.write(&file, &bytes)?, started.elapsed().as_secs_f64());
            self.journal.record(
                Role::Worker,
                &origin,
                Action::WorkerEnded { file, sha256, seconds, timed_out: handed.timed_out },
            )?;
            self.settle(attempt, handed, &inputs)
        };
        (outcome.await, close)
    }

    async fn send_worker(
        &self,
        attempt: &Attempt<'_>,
        mounts: &BTreeMap<Name, Sha>,
        handed: &mut Handed,
        close: &mut Option<Close<'a>>,
    ) -> Result<()> {
        let (slice, image) = (attempt.slice, self.setup.image.as_ref().context("the run has no image")?);
        let job = Job::Slice {
            domain: self.setup.domain.clone(),
            slice: Box::new(slice.clone()),
            evidence: attempt.evidence.clone(),
        };
        let order = Order {
            image,
            job,
            mounts: mounts.clone(),
            limits: slice.limits,
            alone: attempt.alone || self.jobs == 1,
            stop: &self.stop,
        };
        self.call_referees(attempt).await?;
        let (mut line, closing) = Line::open(self.sandbox, self.run, order).await?;
        *close = Some(closing);
        let ended = self.stop.run_until_cancelled(self.converse(attempt, &mut line, handed)).await;
        handed.log = line.log().into();
        ended.ok_or(Interrupted)??;
        if slice.refereed { self.have_refereed(attempt, &mut line, handed).await } else { Ok(()) }
    }

    /// Nothing from a sandbox that failed is kept, so the slice starts from the beginning.
    async fn retry(&self, attempt: &Attempt<'a>, trouble: &Disturbance) -> Result<Outcome<'a>> {
        let alone = trouble.crowded || attempt.retries > 0;
        self.journal.record(
            Role::Lead,
            &attempt.origin(),
            Action::Retried { reason: trouble.reason.clone(), alone },
        )?;
        tokio::time::sleep(Duration::from_millis(250) * attempt.retries).await;
        let again = Attempt::first(attempt.slice, attempt.capable && attempt.number == 1);
        Ok(Outcome::Again(Box::new(Attempt { retries: attempt.retries + 1, alone, ..again })))
    }
}
