//! A short summary of the accepted results. A model may word it; code scores each round and stands in.

mod digest;
mod score;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use self::digest::Digest;
use super::Lead;
use super::opinion::{Examiner, Opinion};
use super::relay::{Answer, Relay};
use crate::data::event::{Action, Origin, Role, SYNTHESIS, Subject, Verdict};
use crate::data::finding::Finding;
use crate::data::judgement::Round;
use crate::data::name::Name;
use crate::data::text::one_line;
use crate::domain::{Merged, Specimen};
use crate::model::question::Question;
use crate::model::recorded::Caller;

const INSTRUCTIONS: &str = include_str!("../prompts/synthesis.txt");
const ROUNDS: u32 = 3;
/// Below this, code's summary is the better one.
const PASS_MARK: f64 = 0.7;
/// From here on, another round is not worth its time.
const GOOD_ENOUGH: f64 = 0.85;

#[derive(Deserialize, JsonSchema)]
struct Summary {
    #[schemars(length(max = 700))]
    summary: String,
}

pub fn examiner() -> Examiner {
    let specimen = Specimen {
        evidence: "2 findings.\n- app/login.py:12 (executed, high): Breaks test_logout.\n- app/mail.py:40 (observed, low): No test runs this changed line.",
        right: "Line 12 of login.py breaks test_logout. No test runs a changed line in mail.py.",
        wrong: "Line 40 of mail.py breaks test_logout, and login.py is fine.",
        off_topic: "Tomatoes ripen faster in a warm, sunny place.",
    };
    Examiner::new("summary-check", include_str!("../prompts/check-summary.txt"), &specimen)
}

fn question(request: &'static str, digest: &Digest<'_>, earlier: Option<&Round>) -> Question {
    let request = if earlier.is_some() { "Write the summary again, without those faults." } else { request };
    let question = Question::new::<Summary>(INSTRUCTIONS, request, 300).with("results", &digest.text);
    earlier.into_iter().fold(question, |question, round| {
        question.with("your earlier summary", &round.summary).with("its faults", &round.issues.join("\n"))
    })
}

impl Lead<'_> {
    pub(super) async fn synthesise(&self, merged: &Merged) -> Result<()> {
        let digest = Digest::of(merged);
        for &(lines_before, lines) in &digest.stages {
            self.journal.lead(Action::Reduced { lines_before, lines })?;
        }
        let rounds = match &self.relay {
            Some(relay) if !merged.findings.is_empty() => self.revise(relay, &digest).await?,
            _ => Vec::new(),
        };
        let passed = rounds.iter().rev().filter(|round| round.usable && round.overall >= PASS_MARK);
        let Round { round, summary, served_by, .. } = match passed.max_by(|a, b| a.overall.total_cmp(&b.overall)) {
            Some(best) => best.clone(),
            None => self.evaluated(Round {
                usable: true,
                ..score::round(rounds.len() as u32 + 1, by_code(merged), None, &digest)
            })?,
        };
        let prompt_tokens =
            if merged.findings.is_empty() { 0 } else { (INSTRUCTIONS.len() + digest.text.len()) as u64 / 4 };
        self.journal.lead(Action::Synthesis { summary, served_by, round, prompt_tokens })
    }

    async fn revise(&self, relay: &Relay<'_>, digest: &Digest<'_>) -> Result<Vec<Round>> {
        let (mut rounds, origin, examiner) = (Vec::<Round>::new(), Origin::default(), examiner());
        for number in 1..=ROUNDS {
            let caller = Caller { role: Role::Lead, origin: &origin, kind: Name::new(SYNTHESIS), number };
            let Answer::Given { served_by, reply } = relay
                .ask(&relay.roster.lead, caller, &question(self.domain.summary_request(), digest, rounds.last()))
                .await?
            else {
                break;
            };
            let summary = reply
                .clone()
                .ok()
                .map(Summary::deserialize)
                .transpose()?
                .map_or_default(|reply| one_line(&reply.summary));
            let mut round = score::round(number, summary, Some(served_by), digest);
            round.issues.splice(0..0, reply.err());
            // Code cannot tell a false sentence that is made of true words.
            let mut is_unchecked = false;
            if round.usable && round.overall >= PASS_MARK {
                match examiner.examine(relay, &origin, number, &digest.text, &round.summary).await? {
                    Opinion::Holds => {}
                    Opinion::Fails(why) => {
                        (round.usable, round.scores.groundedness) = (false, 0.0);
                        round.overall = round.scores.overall();
                        round.issues.push(why);
                    }
                    Opinion::None(why) | Opinion::Later(why) => {
                        (round.usable, is_unchecked) = (false, true);
                        round.issues.push(format!("it got no second opinion: {why}"));
                    }
                }
            }
            let faults = if round.usable { Vec::new() } else { round.issues.clone() };
            self.journal.record(
                Role::Validator,
                &origin,
                Action::Verdict(Verdict::new(Subject::Synthesis, round.usable.into(), faults)),
            )?;
            let is_stuck =
                rounds.last().is_some_and(|before| (round.usable, round.overall) <= (before.usable, before.overall));
            let is_done = is_stuck
                || is_unchecked
                || round.issues.is_empty()
                || (round.usable && round.scores.completeness == 1.0 && round.overall >= GOOD_ENOUGH);
            rounds.push(self.evaluated(round)?);
            if is_done {
                break;
            }
        }
        Ok(rounds)
    }

    fn evaluated(&self, round: Round) -> Result<Round> {
        self.journal.record(Role::Validator, &Origin::default(), Action::Evaluated(round.clone())).map(|()| round)
    }
}

fn by_code(merged: &Merged) -> String {
    match merged.findings.first() {
        _ if let Some(timeline) = &merged.timeline => {
            format!("{} {}", merged.headline, timeline.story).trim_end().into()
        }
        Some(Finding { claim, .. }) => {
            format!("{} Start at {}: {}.", merged.headline, claim.place, claim.title.trim_end_matches('.'))
        }
        None => merged.headline.clone(),
    }
}
