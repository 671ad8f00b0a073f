//! What a worker may say about its slice, and in which order.

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use serde_json::Value;

use super::Lead;
use super::attempt::Attempt;
use super::line::Line;
use super::relay::Answer;
use super::substance::Briefing;
use crate::data::event::{Action, Role};
use crate::data::finding::{Claim, Exhibit};
use crate::data::injection;
use crate::data::name::Name;
use crate::data::protocol::{Evidence, FromWorker, ToWorker};
use crate::model::recorded::Caller;

const CALLS_PER_ATTEMPT: u32 = 6;

/// What came of a conversation, however it ended.
#[derive(Default, Serialize)]
pub struct Handed {
    /// Whether the worker got as far as the slice.
    #[serde(skip)]
    pub has_begun: bool,
    pub evidence: Option<Evidence>,
    pub claims: Vec<Claim>,
    pub served_by: Option<String>,
    /// Why the model's last reply could not be read.
    pub malformed: Option<String>,
    /// Why a question got no reply.
    pub unanswered: Option<String>,
    /// Why a question has to wait for a resume.
    pub later: Option<String>,
    /// Whether the material held text that speaks to the model.
    pub was_addressed: bool,
    #[serde(skip)]
    pub briefing: Briefing,
    /// That of the last question.
    #[serde(skip)]
    pub material: Vec<Exhibit>,
    pub error: Option<String>,
    pub timed_out: bool,
    /// The end of the worker's standard error.
    pub log: String,
}

impl Lead<'_> {
    pub(super) async fn converse(&self, attempt: &Attempt<'_>, line: &mut Line<'_>, handed: &mut Handed) -> Result<()> {
        let record = |action| self.journal.record(Role::Worker, &attempt.origin(), action);
        record(Action::Contained(line.ready().await?))?;
        handed.has_begun = true;
        let (mut calls, mut has_evidence) = (0, attempt.evidence.is_some());
        loop {
            match line.next().await? {
                FromWorker::Tool(call) => record(Action::ToolCall(call))?,
                FromWorker::Evidence(evidence) if !has_evidence => {
                    (has_evidence, handed.evidence) = (true, Some(evidence));
                    if attempt.slice.refereed {
                        return Ok(());
                    }
                }
                FromWorker::Ask { kind, data } if has_evidence && attempt.slice.judged => {
                    calls += 1;
                    ensure!(
                        calls <= CALLS_PER_ATTEMPT,
                        "the worker went past its budget of {CALLS_PER_ATTEMPT} model calls"
                    );
                    line.send(ToWorker::Answer(self.relay_question(attempt, kind, calls, data, handed).await?));
                }
                FromWorker::Done { claims, timed_out } if has_evidence => {
                    (handed.claims, handed.timed_out) = (claims, timed_out);
                    return Ok(());
                }
                _ => bail!("the worker sent a message out of turn"),
            }
        }
    }

    async fn relay_question(
        &self,
        attempt: &Attempt<'_>,
        kind: Name,
        call: u32,
        data: Value,
        handed: &mut Handed,
    ) -> Result<Option<Value>> {
        let question = self.domain.question(&kind, data)?;
        handed.material = question.material.clone();
        handed.was_addressed |= question.material.iter().any(|part| !injection::lines(&part.text).is_empty());
        handed.briefing.instructions = format!("{}\n{}", question.prompt.system, question.request);
        handed.briefing.evidence.extend(question.material.iter().flat_map(|part| [&part.text, "\n"]));
        let question = question.with("reasons why an earlier answer was rejected", &attempt.reasons.join("\n"));
        let answer = match &self.relay {
            Some(relay) => {
                let caller = Caller { role: Role::Worker, origin: &attempt.origin(), kind, number: call };
                relay.ask_for_a_worker(attempt.capable, caller, question).await?
            }
            None => Answer::Missing("no model was available".into()),
        };
        match answer {
            Answer::Given { served_by, reply } => {
                handed.served_by = Some(served_by);
                Ok(reply.map_err(|reason| handed.malformed = Some(reason)).ok())
            }
            Answer::Later(reason) => {
                handed.later = Some(reason);
                Ok(None)
            }
            Answer::Missing(reason) => {
                handed.unanswered = Some(reason);
                Ok(None)
            }
        }
    }
}
