//! A person's decisions. Nothing else writes a file of settings.

use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::log::Log;
use super::pattern::{Applied, Pattern, Proposal, State};
use super::proof::Direction;
use crate::data::error::Failure;

use super::desk::Desk;
use super::file::Edit;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Apply,
    Strengthen,
    Dismiss,
    Later,
    Revert,
    Reopen,
}

impl Desk {
    /// `seen` is the diff that the person was shown, where they were shown one. `anyway` does without a good proof.
    pub fn decide(&self, id: u32, decision: Decision, seen: Option<&str>, anyway: bool) -> Result<Pattern> {
        let decide = |log: &mut Log| {
            let earlier = log.clone();
            let pattern = log.get_mut(id)?;
            let edit = self.resolve(pattern, decision, anyway)?;
            let decided = pattern.clone();
            let Some(edit) = edit else { return Ok(decided) };
            ensure!(
                seen.is_none_or(|seen| seen == edit.diff()),
                Failure::input("the file or the fix has changed since it was shown, so nothing was written")
            );
            // Wherever this is cut short, the file has no fix but the one that the log names.
            let write = || {
                edit.write(edit.bare.as_deref())?;
                self.folder().save(log)?;
                edit.write(edit.then.as_deref())
            };
            write().inspect_err(|_| drop((self.folder().save(&earlier), edit.write(edit.now.as_deref()))))?;
            Ok(decided)
        };
        self.update(decide).map(|(pattern, _)| pattern)
    }

    fn resolve(&self, pattern: &mut Pattern, decision: Decision, anyway: bool) -> Result<Option<Edit>> {
        let (id, now) = (pattern.id, Timestamp::now());
        let refusal = |why: &str| Failure::input(format!("pattern {id} {why}"));
        let proposal = match (decision, &pattern.applied) {
            (Decision::Later, _) => {
                pattern.put_off_until = Some(now.checked_add(self.settings.friction.later).unwrap_or(Timestamp::MAX));
                return Ok(None);
            }
            (Decision::Reopen, applied) => {
                ensure!(pattern.state == State::Dismissed, refusal("is not dismissed"));
                pattern.enter(if applied.is_some() { State::Applied } else { State::Observed }, "reopened");
                return Ok(None);
            }
            (Decision::Dismiss, applied) => {
                let is_bypassed = pattern.standing(&self.settings.friction, false) == State::Bypassed;
                let (has_a_fix, was_proposed) = (applied.is_some(), pattern.proposal.take().is_some());
                match pattern.state {
                    State::Expendable => pattern.keep_fix("the fix stays"),
                    State::Dismissed => {}
                    State::Ineffective => pattern.enter(State::Dismissed, "the fix stays"),
                    _ if is_bypassed => pattern.counted_from = now,
                    _ if has_a_fix => ensure!(
                        was_proposed,
                        refusal("has an applied fix").hint(format!("`harness friction revert {id}` takes it out"))
                    ),
                    _ => pattern.enter(State::Dismissed, ""),
                }
                return Ok(None);
            }
            (Decision::Revert, Some(applied)) => Proposal { fix: None, file: applied.file.clone(), proof: None },
            (Decision::Revert | Decision::Strengthen, None) => bail!(refusal("has no applied fix")),
            (Decision::Apply | Decision::Strengthen, _) => {
                let proposal = pattern.proposal.clone().filter(|it| decision == Decision::Apply || it.fix.is_some());
                let proposal = proposal.ok_or_else(|| {
                    refusal("has no proposal").hint(format!("`harness friction propose {id}` makes one"))
                })?;
                let doubt = match &proposal.proof {
                    Some(proof) if proof.count(Direction::Worse) > 0 => Some("has a fix that makes something worse"),
                    Some(proof) if proof.is_clear() => None,
                    _ => Some("has a fix that no replay has tried"),
                };
                if let Some(doubt) = doubt.filter(|_| !anyway) {
                    bail!(refusal(doubt).hint("--anyway applies it all the same"));
                }
                proposal
            }
        };
        let edit = self.edit(pattern, &proposal)?;
        let old = pattern.applied.take().map(|applied| applied.fix.to_string());
        (pattern.proposal, pattern.counted_from, pattern.is_archived) = (None, now, false);
        match proposal.fix {
            None => pattern.enter(
                if decision == Decision::Revert { State::Reverted } else { State::Removed },
                old.unwrap_or_default(),
            ),
            Some(fix) => {
                pattern.enter(if old.is_some() { State::Strengthened } else { State::Applied }, fix.to_string());
                let before = edit.bare.as_ref().map(|bytes| BASE64_STANDARD.encode(bytes));
                let (seal, (runs, recurred, reviewed)) =
                    (self.seal(before.as_deref(), edit.then.as_deref()), Default::default());
                pattern.applied = Some(Applied {
                    fix,
                    time: now,
                    file: proposal.file,
                    before,
                    seal,
                    proof: proposal.proof,
                    runs,
                    recurred,
                    reviewed,
                });
            }
        }
        Ok(Some(edit))
    }
}
