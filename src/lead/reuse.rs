//! An unchanged slice takes its accepted result from an earlier run.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Lead;
use super::attempt::Attempt;
use crate::data::event::{Action, Cause, Event, Origin};
use crate::data::finding::{SliceResult, Status};
use crate::data::hash::Sha;
use crate::data::history;
use crate::data::name::Name;
use crate::data::plan::Slice;

/// What a slice's result will be kept under, and the last event before its own.
pub struct Ticket {
    key: Sha,
    pub after: u64,
}

impl Lead<'_> {
    /// The image holds the program, so its digest also stands for the prompts and the validator.
    pub(super) fn ticket(&self, attempt: &Attempt<'_>, mounts: &BTreeMap<Name, Sha>) -> Result<Ticket> {
        let models = self.setup.models.iter().filter(|_| attempt.slice.asks_a_model()).map(|roster| {
            (&roster.worker, &roster.escalation, &roster.validator, attempt.capable, &self.setup.guidance)
        });
        let same = (&self.setup.domain, &self.setup.image, attempt.slice, mounts, models.collect::<Vec<_>>());
        Ok(Ticket { key: Sha::of(serde_json::to_vec(&same)?), after: self.journal.length() })
    }

    pub(super) fn reuse(&self, id: &Name, ticket: &Ticket) -> Result<Option<SliceResult>> {
        let Some((run_id, events)) = self.cache.and_then(|cache| cache.fetch(&ticket.key, id, self.run)) else {
            return Ok(None);
        };
        let result = history::results(&events).remove(id).cloned();
        for event in events {
            // The run that did the work keeps the credit.
            let reused_from = event.origin.reused_from.clone().or_else(|| Some(run_id.clone()));
            self.journal.record(event.role, &Origin { reused_from, ..event.origin }, event.action)?;
        }
        Ok(result)
    }

    /// A reused result is kept again, so that it outlives the pruning of the older run.
    pub(super) fn keep(&self, slice: &Slice, ticket: &Ticket) -> Result<()> {
        let all = self.journal.events();
        let since = &all[all.partition_point(|event| event.seq <= ticket.after)..];
        let events: Vec<_> = since.iter().filter(|event| event.origin.slice_id.as_ref() == Some(&slice.id)).collect();
        match self.cache {
            Some(cache) if !events.iter().copied().any(might_go_better) => {
                cache.keep(&ticket.key, &self.setup.run_id, &events)
            }
            _ => Ok(()),
        }
    }
}

fn might_go_better(event: &Event) -> bool {
    match &event.action {
        // A grade that waits for a person would only wait again.
        Action::SliceFinished { result } if result.grade.is_some() => result.status == Status::Error,
        Action::SliceFinished { result } => result.status != Status::Accepted,
        Action::WorkerEnded { timed_out, .. } => *timed_out,
        Action::ModelCall(call) => call.fallbacks.iter().any(|failed| failed.cause != Cause::Audition),
        _ => false,
    }
}
