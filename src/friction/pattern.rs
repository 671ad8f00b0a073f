//! Like observations, and what has been done about them. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fix::Fix;
use super::observation::{Kind, Target};
use super::proof::Proof;
use super::suggest;
use crate::data::finding::Severity;
use crate::data::hash::Sha;
use crate::data::name::Name;
use crate::data::settings::Friction;
use crate::data::text::count;
use crate::store::runs::id_at;

/// The working states. `Accumulating`, `Ready` and `Bypassed` follow from the counts, and are never stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    #[default]
    Observed,
    Accumulating,
    Ready,
    Proposed,
    Applied,
    Strengthened,
    Verified,
    Ineffective,
    /// It goes on in runs that do not have its fix.
    Bypassed,
    /// A sunset review has found that nothing gets worse without its fix.
    Expendable,
    Dismissed,
    Reverted,
    Removed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    Ready,
    Accumulating,
    Observation,
    Resolved,
}

impl State {
    pub fn policy(self) -> Policy {
        match self {
            Self::Observed => Policy::Observation,
            Self::Accumulating => Policy::Accumulating,
            Self::Ready | Self::Proposed | Self::Ineffective | Self::Bypassed | Self::Expendable => Policy::Ready,
            Self::Applied | Self::Strengthened | Self::Verified | Self::Dismissed | Self::Reverted | Self::Removed => {
                Policy::Resolved
            }
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Pattern {
    pub id: u32,
    pub kind: Kind,
    pub target: Target,
    pub domain: Option<Name>,
    pub file: Option<String>,
    pub subject: String,
    /// Each wording once, the first first.
    pub descriptions: Vec<String>,
    pub occasions: BTreeMap<String, Occasion>,
    pub state: State,
    /// What happened before this no longer counts towards being ready.
    pub counted_from: Timestamp,
    pub put_off_until: Option<Timestamp>,
    pub proposal: Option<Proposal>,
    pub applied: Option<Applied>,
    pub history: Vec<Step>,
    #[serde(skip)]
    pub is_archived: bool,
}

/// The observations of one run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Occasion {
    pub run: Option<Name>,
    pub last: Timestamp,
    pub severity: Severity,
    /// By id, each with its slice.
    pub seen: BTreeMap<String, Option<u32>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    /// Nothing where the applied fix is only to be taken out.
    pub fix: Option<Fix>,
    pub file: PathBuf,
    pub proof: Option<Proof>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Applied {
    pub fix: Fix,
    pub time: Timestamp,
    /// From the folder that holds `.agents`.
    pub file: PathBuf,
    /// The file without the fix, in base64. Nothing if there was none.
    pub before: Option<String>,
    /// The user's seal on that and on the file as it was written.
    pub seal: Sha,
    pub proof: Option<Proof>,
    /// The finished runs since, and whether the friction could have recurred in each.
    pub runs: BTreeMap<Name, bool>,
    /// The occasions on which it did.
    pub recurred: BTreeSet<String>,
    pub reviewed: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Step {
    pub time: Timestamp,
    pub state: State,
    pub note: String,
}

pub fn is_older(time: Timestamp, age: Duration) -> bool {
    Timestamp::now().duration_since(time).as_secs_f64() >= age.as_secs_f64()
}

impl Pattern {
    pub fn title(&self) -> &str {
        self.descriptions.first().unwrap_or(&self.subject)
    }

    pub fn severity(&self) -> Severity {
        self.occasions.values().map(|occasion| occasion.severity).max().unwrap_or(Severity::Low)
    }

    pub fn times(&self) -> usize {
        self.occasions.values().map(|occasion| occasion.seen.len()).sum()
    }

    /// `is_retired` is about its heuristic.
    pub fn standing(&self, rules: &Friction, is_retired: bool) -> State {
        // With a fix, only the runs count that came after the last which had it.
        let had_it = self.applied.as_ref().map(|applied| {
            let runs = applied.runs.keys().map(|run| &**run).chain(applied.recurred.iter().map(String::as_str));
            runs.map(String::from).chain([id_at(applied.time).to_string()]).max().unwrap_or_default()
        });
        let counted = self.occasions.values().filter(|occasion| {
            let is_later = had_it.as_ref().is_none_or(|last| occasion.run.as_ref().is_some_and(|run| **run > **last));
            is_later && occasion.last >= self.counted_from && !is_older(occasion.last, rules.window)
        });
        let times: usize = counted.clone().map(|occasion| occasion.seen.len()).sum();
        let is_severe = counted.clone().any(|occasion| occasion.severity >= rules.at_once);
        let is_ready = is_severe || (!is_retired && times >= rules.times.get() && counted.count() >= rules.runs.get());
        match self.state {
            State::Observed if is_ready => State::Ready,
            State::Observed if times > 1 && !is_retired => State::Accumulating,
            State::Applied | State::Strengthened | State::Verified if is_ready => State::Bypassed,
            state => state,
        }
    }

    /// Back to where it stood before a sunset review found its fix expendable.
    pub fn keep_fix(&mut self, note: impl Into<String>) {
        let before = self.history.iter().rev().map(|step| step.state).find(|state| *state != State::Expendable);
        self.proposal.take_if(|proposal| proposal.fix.is_none());
        self.enter(before.unwrap_or(State::Applied), note);
    }

    pub fn is_put_off(&self) -> bool {
        self.put_off_until.is_some_and(|until| until > Timestamp::now())
    }

    pub fn enter(&mut self, state: State, note: impl Into<String>) {
        (self.state, self.put_off_until) = (state, None);
        self.is_archived &= state.policy() == Policy::Resolved;
        self.history.push(Step { time: Timestamp::now(), state, note: note.into() });
    }

    /// The runs since it last recurred in which it could have, and did not.
    pub fn quiet_runs(&self) -> usize {
        let Some(applied) = &self.applied else { return 0 };
        let last = applied.recurred.iter().filter_map(|key| self.occasions.get(key));
        let last = last.map(|occasion| occasion.run.clone().unwrap_or_else(|| id_at(occasion.last))).max();
        applied.runs.iter().filter(|(run, could)| **could && Some(*run) > last.as_ref()).count()
    }

    /// Follows the runs since its fix was applied.
    pub fn judge(&mut self, rules: &Friction) {
        let Some(applied) = &self.applied else { return };
        let (recurred, quiet) = (applied.recurred.len(), self.quiet_runs());
        let mut recurrences = applied.recurred.iter().filter_map(|key| self.occasions.get(key));
        match self.state {
            State::Expendable if recurrences.all(|occasion| Some(occasion.last) < applied.reviewed) => {}
            State::Applied | State::Strengthened | State::Verified | State::Expendable
                if recurred >= rules.recurrences.get() =>
            {
                self.proposal = suggest::stronger(&applied.fix).map(|fix| Proposal {
                    fix: Some(fix),
                    file: applied.file.clone(),
                    proof: None,
                });
                self.enter(State::Ineffective, format!("it recurred in {}", count(recurred, "run")));
            }
            State::Applied | State::Strengthened if quiet >= rules.quiet_runs.get() => {
                self.enter(State::Verified, format!("it could have recurred in {}, and did not", count(quiet, "run")));
            }
            _ => {}
        }
    }
}
