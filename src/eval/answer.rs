//! What a contender said about one case, in the same form for a run and for the baseline.

use serde::Serialize;

use crate::data::cost::Usage;
use crate::data::event::{Action, Event};
use crate::data::finding::{Severity, Status};
use crate::data::grade::Grade;
use crate::report::Report;

#[derive(Debug, Clone, Serialize)]
pub struct Cited {
    pub file: String,
    pub line: u32,
    pub end_line: u32,
    pub severity: Severity,
    pub title: String,
    pub quote: String,
}

#[derive(Default)]
pub struct Answer {
    /// The most important first.
    pub findings: Vec<Cited>,
    pub grades: Vec<Grade>,
    pub needs_review: bool,
    /// Why there is no answer, or not a whole one.
    pub failure: Option<String>,
    pub usage: Usage,
    /// Part of the usage. A model is auditioned once on a machine, so later runs have none.
    pub audition_tokens: u64,
    pub seconds: f64,
    /// What a reader of the scores must know, such as the auditions that were failed.
    pub notes: Vec<String>,
    pub run_dir: Option<String>,
    /// The baseline's, word for word.
    pub reply: Option<String>,
}

impl Answer {
    pub fn of(report: Report, events: &[Event]) -> Self {
        let audition_tokens = events.iter().filter_map(|event| match &event.action {
            Action::ModelCall(call) if call.kind.starts_with("audition-") => Some(call.usage().tokens()),
            _ => None,
        });
        let failed = report.auditions.iter().filter_map(|tryout| {
            Some(format!("{} failed the {} audition on {}.", tryout.model, tryout.audition, tryout.failed.as_ref()?))
        });
        let error = report.slices.iter().find(|slice| slice.status == Status::Error);
        let cited = report.findings.iter().map(|finding| finding.claim.clone()).map(|claim| Cited {
            file: claim.place.file,
            line: claim.place.line,
            end_line: claim.place.end_line,
            severity: claim.severity,
            title: claim.title,
            quote: claim.quote,
        });
        Self {
            findings: cited.collect(),
            needs_review: report.slices.iter().any(|slice| slice.status == Status::NeedsReview),
            failure: error.map(|slice| format!("{}: {}", slice.id, slice.reasons.join("; "))),
            usage: report.cost.total(),
            audition_tokens: audition_tokens.sum::<u64>().min(report.cost.total().tokens()),
            seconds: report.seconds,
            notes: report.notes.iter().cloned().chain(failed).collect(),
            run_dir: Some(report.run_dir),
            reply: None,
            grades: report.grades,
        }
    }
}
