//! Proposals, the runs on which they are tried, and what a trial makes of them.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::desk::Desk;
use super::fix::Fix;
use super::log::Log;
use super::pattern::{Pattern, Proposal, State, is_older};
use super::proof::{Direction, Proof};
use super::{edit, file, suggest};
use crate::data::error::Failure;
use crate::data::event::Event;
use crate::data::name::Name;
use crate::data::settings::Settings;
use crate::data::setup::Setup;
use crate::data::text::count;
use crate::domain::Premise;

/// How many runs a proof replays.
const RUNS_TRIED: usize = 3;

/// How far back a sunset review looks for runs in which a fix had a say.
const RUNS_SEARCHED: usize = 200;

impl Desk {
    /// The runs that a proof of `fix` replays: the newest with the friction, or else any of the kind. Taking a fix out is
    /// tried where it last had a say, and on its friction while that is recent.
    pub fn witnesses(&self, pattern: &Pattern, fix: &Fix, is_a_removal: bool) -> Result<Vec<Name>> {
        let (runs, proposal) = (self.runs()?, pattern.proposal.as_ref().filter(|_| !is_a_removal));
        let serves = |id: &Name| {
            let fits = |setup: Setup| {
                setup.premise.is_some()
                    && fix.bears_on(&setup.domain)
                    && pattern.domain.as_ref().is_none_or(|own| *own == setup.domain)
                    && (setup.models.is_some() || !fix.needs_a_model())
                    && proposal.is_none_or(|proposal| self.reaches(&proposal.file, fix, &runs.sources(id)))
            };
            self.own_setup(id).is_some_and(fits)
        };
        let is_recent = |time| !is_older(time, self.settings.friction.sunset);
        let occasions = pattern.occasions.values().rev().filter(|occasion| !is_a_removal || is_recent(occasion.last));
        let mut ids: Vec<_> = occasions
            .filter_map(|it| it.run.clone())
            .filter(serves)
            .take(if is_a_removal { 1 } else { RUNS_TRIED })
            .collect();
        ids.dedup();
        let had_it = |id: &Name| pattern.applied.as_ref().is_some_and(|applied| self.had_fix(pattern.id, applied, id));
        let all = runs.ids()?;
        let others =
            all.iter().rev().filter(|id| (!is_a_removal || had_it(id)) && serves(id)).take(RUNS_SEARCHED).cloned();
        if is_a_removal {
            // Noise has a say only where it is met, and is needless once it has not been for long.
            let counts =
                |event: &Event| fix.is_at_stake(event) && (!matches!(fix, Fix::Noise { .. }) || is_recent(event.ts));
            let at_stake = others
                .clone()
                .filter(|id| !ids.contains(id) && runs.open(id).events().is_ok_and(|events| events.iter().any(counts)));
            ids.extend(Vec::from_iter(at_stake.take(RUNS_TRIED)));
        }
        if ids.is_empty() && (!is_a_removal || matches!(fix, Fix::Noise { .. })) {
            ids.extend(others.take(RUNS_TRIED));
        }
        Ok(ids)
    }

    /// The settings and the files of settings of the last run with the friction.
    pub fn circumstances(&self, pattern: &Pattern) -> Result<(Settings, Vec<PathBuf>)> {
        let runs = self.runs()?;
        let of_run = |id: &Name| {
            let premise: Premise = runs.open(id).snapshot.read_json(&self.own_setup(id)?.premise?).ok()?;
            Some((edit::settings(&premise.settings).ok()?, runs.sources(id)))
        };
        let found = pattern.occasions.values().rev().find_map(|occasion| of_run(occasion.run.as_ref()?));
        Ok(found.unwrap_or_else(|| (self.settings.clone(), Vec::new())))
    }

    /// What would be proposed: `own`, or else what harness suggests.
    pub fn draft(&self, pattern: &Pattern, own: Option<Fix>) -> Result<Option<Proposal>> {
        let (settings, sources) = self.circumstances(pattern)?;
        let suggested = || {
            pattern
                .applied
                .as_ref()
                .map_or_else(|| suggest::fix(pattern, &settings), |applied| suggest::stronger(&applied.fix))
        };
        let Some(fix) = own.or_else(suggested) else { return Ok(None) };
        fix.check()?;
        ensure!(
            pattern.applied.as_ref().is_none_or(|applied| applied.fix != fix),
            Failure::input("that fix is applied already")
        );
        let file = self.folder().relative(file::governing(&sources, &fix.setting().0).unwrap_or(&self.usual_file));
        let file = pattern.applied.as_ref().map_or(file, |applied| &applied.file).into();
        Ok(Some(Proposal { fix: Some(fix), file, proof: None }))
    }

    /// A proposal that stands is kept, unless there is an `own` one or it is a removal and something `stronger` is wanted.
    pub fn propose(&self, id: u32, own: Option<Fix>, stronger: bool) -> Result<Pattern> {
        let proposed = self.update(|log| {
            let pattern = log.get_mut(id)?;
            ensure!(
                !stronger || pattern.applied.is_some(),
                Failure::input(format!("pattern {id} has no applied fix to strengthen"))
            );
            if own.is_some() || pattern.proposal.as_ref().is_none_or(|proposal| stronger && proposal.fix.is_none()) {
                let none = Failure::input(format!(
                    "harness has no {}fix for pattern {id}",
                    if pattern.applied.is_some() { "stronger " } else { "" }
                ));
                let proposal = self.draft(pattern, own)?.ok_or(none.hint(suggest::advice(pattern)))?;
                self.edit(pattern, &proposal)?;
                let note = proposal.fix.as_ref().map(Fix::to_string).unwrap_or_default();
                match pattern.state {
                    State::Expendable => pattern.keep_fix("the fix stays"),
                    _ if pattern.applied.is_none() => pattern.enter(State::Proposed, note),
                    _ => {}
                }
                pattern.proposal = Some(proposal);
            }
            Ok(pattern.clone())
        });
        proposed.map(|(pattern, _)| pattern)
    }

    /// A replay takes long, so the proposal may have been replaced meanwhile.
    pub fn proved(&self, id: u32, fix: Option<&Fix>, proof: Proof) -> Result<()> {
        let keep = |log: &mut Log| {
            let proposal = log.get_mut(id)?.proposal.as_mut().filter(|proposal| proposal.fix.as_ref() == fix);
            proposal
                .context(Failure::input(format!("pattern {id} was changed while its fix was being tried")))?
                .proof = Some(proof);
            Ok(())
        };
        self.update(keep).map(drop)
    }

    /// `proof` is that of taking `fix` out.
    pub fn reviewed(&self, id: u32, fix: &Fix, proof: Proof) -> Result<()> {
        let keep = |log: &mut Log| {
            let pattern = log.get_mut(id)?;
            let applied = pattern.applied.as_mut().filter(|applied| applied.fix == *fix);
            let applied =
                applied.context(Failure::input(format!("pattern {id} was changed while it was being reviewed")))?;
            applied.reviewed = Some(Timestamp::now());
            let file = applied.file.clone();
            match proof.count(Direction::Worse) {
                0 => {
                    pattern.proposal = Some(Proposal { fix: None, file, proof: Some(proof) });
                    pattern.enter(State::Expendable, "nothing gets worse without the fix");
                }
                worse => pattern
                    .keep_fix(format!("the fix stays, since {} would be worse without it", count(worse, "slice"))),
            }
            Ok(())
        };
        self.update(keep).map(drop)
    }
}

/// The settings that a run recorded, as they would be after the proposal.
pub fn settings_after(recorded: &str, out: Option<&Fix>, new: Option<&Fix>) -> Result<String> {
    let bare = match out {
        Some(fix) if fix.holds(&edit::settings(recorded)?) => edit::without(recorded, fix)?,
        _ => recorded.into(),
    };
    let settings = edit::settings(&bare)?;
    let with = new
        .filter(|fix| !fix.holds(&settings))
        .map(|fix| edit::apply(bare.as_bytes(), fix, &Settings::default()))
        .transpose()?;
    Ok(with.map(String::from_utf8).transpose()?.unwrap_or(bare))
}
