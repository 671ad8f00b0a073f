//! What follows from a worker's claims: verdicts, a second opinion, an escalation or a result.

use anyhow::Result;

use super::Lead;
use super::attempt::{Attempt, Outcome};
use super::conversation::Handed;
use super::opinion::{Examiner, Opinion};
use super::poll::Vote;
use super::validate::Validator;
use crate::data::event::{Action, Role, Subject, Verdict};
use crate::data::finding::{Exhibit, Finding, Severity, SliceResult, Status};
use crate::data::protocol::Trouble;
use crate::data::text::clip;
use crate::domain::Ruling;
use crate::store::inputs::Inputs;

const ATTEMPTS: u32 = 2;
const EVIDENCE_CHARS: usize = 12_000;

/// A model's claims, after the checks in code.
#[derive(Default)]
pub struct Judgement {
    pub served_by: Option<String>,
    pub votes: Vec<Vote>,
    pub rulings: Vec<Ruling>,
    findings: Vec<Finding>,
    rejections: Vec<String>,
    /// What no other model can mend.
    troubles: Vec<Trouble>,
    /// What the model was shown, for the person who has to look instead.
    material: Vec<Exhibit>,
}

fn for_review(reason: String) -> Trouble {
    Trouble { status: Status::NeedsReview, reason }
}

fn matters(finding: &Finding) -> bool {
    finding.claim.severity >= Severity::Medium
}

impl<'a> Lead<'a> {
    pub(super) fn settle(&self, mut attempt: Attempt<'a>, handed: Handed, inputs: &Inputs) -> Result<Outcome<'a>> {
        let mut validator = Validator::new(self.domain, attempt.slice, inputs);
        if let Some(mut evidence) = handed.evidence {
            let (findings, reasons) = validator.evidence(&evidence.claims)?;
            // No model can mend what code got wrong, so this is for a person and is not escalated.
            if !reasons.is_empty() {
                evidence.trouble.get_or_insert(for_review(reasons.join("; ")));
            }
            self.give(&attempt, Verdict::new(Subject::Evidence, findings.len(), reasons))?;
            (attempt.evidence, attempt.findings) = (Some(evidence), findings);
        }
        let mut judgement = Judgement { material: handed.material, ..Judgement::default() };
        if let Some(reason) = handed.error {
            judgement.troubles.push(Trouble { status: Status::Error, reason });
        } else if let Some(reason) =
            handed.later.as_ref().or(handed.unanswered.as_ref()).filter(|_| attempt.slice.optional)
        {
            self.go_without(&attempt, reason)?;
        } else if let Some(reason) = handed.later {
            return self.hold(&attempt, reason);
        } else if let Some(reason) = handed.unanswered {
            judgement.troubles.push(for_review(reason));
        } else if handed.served_by.is_some() {
            (judgement.findings, judgement.rejections) = validator.judgement(&handed.claims, &handed.briefing)?;
            judgement.rejections.extend(handed.malformed);
            judgement.served_by = handed.served_by;
            if handed.was_addressed {
                judgement.findings.iter_mut().for_each(|finding| finding.claim.severity = Severity::Low);
                judgement.troubles.push(for_review(
                    "its text tries to instruct the model, so the model's judgement cannot be relied on".into(),
                ));
            }
        }
        match judgement.findings.iter().any(matters) || (attempt.slice.polled && judgement.troubles.is_empty()) {
            true => Ok(Outcome::Again(Box::new(Attempt { judgement: Some(judgement), ..attempt }))),
            false => self.conclude(attempt, judgement, inputs),
        }
    }

    pub(super) async fn second_opinion(
        &self,
        attempt: Attempt<'a>,
        mut judgement: Judgement,
        inputs: &Inputs,
    ) -> Result<Outcome<'a>> {
        let (examiner, origin) = (Examiner::of_claims(self.domain), attempt.origin());
        for (number, finding) in (1..).zip(std::mem::take(&mut judgement.findings)) {
            let (claim, place) = (&finding.claim, &finding.claim.place);
            let Some(relay) = self.relay.as_ref().filter(|_| matters(&finding)) else {
                judgement.findings.push(finding);
                continue;
            };
            let statement = format!("{place}: {}. {}", claim.title.trim_end_matches('.'), clip(&claim.detail, 600));
            let evidence = self.domain.evidence(claim, inputs)?;
            match self
                .stop
                .run_until_cancelled(examiner.examine(relay, &origin, number, &evidence, &statement))
                .await
                .transpose()?
            {
                None => return Ok(Outcome::Stopped),
                Some(Opinion::Later(why) | Opinion::None(why)) if attempt.slice.optional => {
                    self.go_without(&attempt, &why)?
                }
                Some(Opinion::Later(reason)) => return self.hold(&attempt, reason),
                Some(Opinion::Fails(why)) => judgement.rejections.push(format!("the claim at {place}: {why}")),
                Some(Opinion::None(why)) => {
                    judgement.troubles.push(for_review(format!("the claim at {place} got no second opinion: {why}")));
                    judgement.findings.push(finding);
                }
                Some(Opinion::Holds) => judgement.findings.push(finding),
            }
        }
        self.conclude(attempt, judgement, inputs)
    }

    fn go_without(&self, attempt: &Attempt<'_>, reason: &str) -> Result<()> {
        let text = format!("Some findings are code's alone, since {reason}.");
        self.journal.record(Role::Lead, &attempt.origin(), Action::Note { text })
    }

    pub(super) fn give(&self, attempt: &Attempt<'_>, verdict: Verdict) -> Result<()> {
        self.journal.record(Role::Validator, &attempt.origin(), Action::Verdict(verdict))
    }

    pub(super) fn hold(&self, attempt: &Attempt<'a>, reason: String) -> Result<Outcome<'a>> {
        self.journal.record(Role::Lead, &attempt.origin(), Action::Paused { reason: reason.clone() })?;
        Ok(Outcome::Held(attempt.slice.id.clone(), reason))
    }

    pub(super) fn conclude(
        &self,
        mut attempt: Attempt<'a>,
        judgement: Judgement,
        inputs: &Inputs,
    ) -> Result<Outcome<'a>> {
        let Judgement { served_by, findings, rejections, mut troubles, material, rulings, .. } = judgement;
        if served_by.is_some() && attempt.slice.judged {
            let escalated = !rejections.is_empty() && attempt.number < ATTEMPTS;
            self.give(
                &attempt,
                Verdict { escalated, ..Verdict::new(Subject::Judgement, findings.len(), rejections.clone()) },
            )?;
            attempt.findings.extend(findings);
            if escalated {
                let number = attempt.number + 1;
                return Ok(Outcome::Again(Box::new(Attempt {
                    number,
                    capable: true,
                    reasons: rejections,
                    doubts: troubles,
                    ..attempt
                })));
            }
        }
        // The verdict has the reasons, and no person needs to look.
        let rejections = if attempt.slice.optional { Vec::new() } else { rejections };
        let has_failed = troubles.iter().any(|trouble| trouble.status == Status::Error);
        let output = attempt.evidence.as_ref().filter(|_| !has_failed).map(|evidence| &evidence.output);
        let grade = self.domain.grade(attempt.slice, output, &rulings, inputs)?.map(Box::new);
        troubles.extend(grade.iter().filter(|_| !has_failed).flat_map(|grade| grade.open_questions()).map(for_review));
        let of_evidence = attempt.evidence.iter().filter_map(|evidence| evidence.trouble.clone());
        let doubts = attempt.doubts.iter().filter(|doubt| !troubles.contains(doubt)).cloned();
        let troubles: Vec<_> =
            of_evidence.chain(doubts).chain(troubles.clone()).chain(rejections.into_iter().map(for_review)).collect();
        let status = troubles.iter().map(|trouble| trouble.status).max().unwrap_or(Status::Accepted);
        let shown = material.into_iter().filter(|_| status == Status::NeedsReview);
        let origin = attempt.origin();
        let output = attempt.evidence.map(|evidence| evidence.output).filter(|output| !output.is_null());
        let result = SliceResult {
            status,
            reasons: troubles.into_iter().map(|trouble| trouble.reason).collect(),
            evidence: shown.map(|part| Exhibit { text: clip(&part.text, EVIDENCE_CHARS), ..part }).collect(),
            served_by,
            attempts: attempt.number,
            findings: attempt.findings,
            output: output.map(|output| self.run.snapshot.put_json(&output)).transpose()?,
            grade,
        };
        self.journal.record(Role::Lead, &origin, Action::SliceFinished { result: result.clone() })?;
        Ok(Outcome::Finished(attempt.slice, result))
    }
}
