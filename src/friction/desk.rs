//! Keeps the log up to date with the buffer and with later runs.

use std::path::PathBuf;

use anyhow::Result;

use super::buffer::Parsed;
use super::fix::Fix;
use super::folder::{BUFFER, Entry, Folder};
use super::log::Log;
use super::pattern::{Applied, Pattern, Policy, State};
use super::reports;
use crate::data::escape::markdown;
use crate::data::history;
use crate::data::name::Name;
use crate::data::settings::Settings;
use crate::data::setup::{FixInForce, Setup};
use crate::data::text::count;
use crate::store::identity::Identity;
use crate::store::runs::{Runs, id_at};

#[derive(Clone)]
pub struct Desk {
    pub runs_dir: PathBuf,
    pub identity: Identity,
    /// As they are without any input.
    pub settings: Settings,
    /// Where a fix goes when no run says otherwise.
    pub usual_file: PathBuf,
    /// The user's own file, which every run reads last, and what it says alone.
    pub users: Option<(PathBuf, Settings)>,
}

/// What a look at the buffer found.
pub struct Drained {
    pub observations: usize,
    pub faults: Vec<String>,
}

impl Drained {
    fn of(parsed: &Parsed, is_rewritten: bool) -> Self {
        let name = |fault: &super::buffer::Fault| {
            format!("Line {} of {BUFFER} is kept as it is: {}.", fault.lines[usize::from(is_rewritten)], fault.why)
        };
        Self { observations: parsed.observations.len(), faults: parsed.faults.iter().map(name).collect() }
    }
}

impl Desk {
    pub fn folder(&self) -> Folder {
        Folder::of(&self.runs_dir)
    }

    pub fn runs(&self) -> Result<Runs> {
        Runs::at(&self.runs_dir)
    }

    /// Of a run that this user made, and that is no replay.
    pub(super) fn own_setup(&self, id: &Name) -> Option<Setup> {
        self.runs()
            .ok()?
            .open(id)
            .own_setup(&self.identity)
            .filter(|setup| setup.replay_of.is_none() && setup.run_id == *id)
    }

    /// The applied fixes that a run with these `sources` would get, each with its pattern.
    pub fn fixes_for<'a>(&self, log: &'a Log, domain: &str, sources: &[PathBuf]) -> Vec<(u32, &'a Fix)> {
        let applied = log.patterns.iter().filter_map(|pattern| Some((pattern.id, pattern.applied.as_ref()?)));
        let own = applied.filter(|(_, it)| it.fix.bears_on(domain) && self.reaches(&it.file, &it.fix, sources));
        own.map(|(pattern, applied)| (pattern, &applied.fix)).collect()
    }

    pub fn in_force(&self, domain: &str, settings: &Settings, sources: &[PathBuf]) -> Vec<FixInForce> {
        let (log, left_out) = (self.folder().log().unwrap_or_default(), settings.guidance(domain).1);
        let held = self.fixes_for(&log, domain, sources).into_iter().filter(|(_, fix)| {
            fix.holds(settings) && !matches!(fix, Fix::Lesson { name, .. } if left_out.contains(&name.to_string()))
        });
        held.map(|(pattern, fix)| FixInForce { pattern, fix: fix.to_string() }).collect()
    }

    pub(super) fn had_fix(&self, pattern: u32, applied: &Applied, id: &Name) -> bool {
        let has_it = |setup: Setup| {
            setup.fixes.iter().any(|held| held.pattern == pattern && held.fix == applied.fix.to_string())
        };
        *id >= id_at(applied.time) && self.own_setup(id).is_some_and(has_it)
    }

    /// `is_thorough` also reads the traces of later runs, to see whether a fix can be called verified.
    fn load(&self, parsed: &Parsed, is_thorough: bool) -> Result<Log> {
        let mut log = self.folder().log()?;
        let (rules, runs) = (&self.settings.friction, self.runs()?);
        log.absorb(&parsed.observations, rules);
        let is_watched =
            |pattern: &Pattern| is_thorough && matches!(pattern.state, State::Applied | State::Strengthened);
        let ids = if log.patterns.iter().any(is_watched) { runs.ids()? } else { Vec::new() };
        for pattern in &mut log.patterns {
            let is_watched = is_watched(pattern);
            let Some(applied) = &mut pattern.applied else { continue };
            for (key, occasion) in pattern.occasions.iter().filter(|(_, occasion)| occasion.last > applied.time) {
                if !applied.recurred.contains(key)
                    && occasion.run.as_ref().is_none_or(|id| self.had_fix(pattern.id, applied, id))
                {
                    applied.recurred.insert(key.clone());
                }
            }
            for id in ids.iter().filter(|_| is_watched) {
                if applied.runs.contains_key(id) || !self.had_fix(pattern.id, applied, id) {
                    continue;
                }
                let events = runs.open(id).events().unwrap_or_default();
                if history::reports(&events).is_some() {
                    let is_its_domain = pattern
                        .domain
                        .as_ref()
                        .is_none_or(|own| history::setup(&events).is_ok_and(|setup| setup.domain == *own));
                    let could = is_its_domain && events.iter().any(|event| applied.fix.is_at_stake(event));
                    applied.runs.insert(id.clone(), could);
                }
            }
            pattern.judge(rules);
        }
        Ok(log)
    }

    /// The log as a wrap would leave it. Nothing is written.
    pub fn peek(&self, is_thorough: bool) -> Result<(Log, Drained)> {
        // With the buffer read first, a wrap in between hides nothing.
        let mut parsed = self.folder().buffer()?;
        reports::admit(&mut parsed.observations, &self.runs()?)?;
        Ok((self.load(&parsed, is_thorough)?, Drained::of(&parsed, false)))
    }

    /// For before a run starts, so that what another program has appended counts for the run before.
    pub fn admit_appended(&self) -> Result<()> {
        if self.folder().buffer()?.observations.iter().any(reports::is_new) {
            let _lock = self.folder().lock()?;
            self.admitted()?;
        }
        Ok(())
    }

    /// New ids must be in the buffer before they are in the log, or a crash would count their blocks twice.
    fn admitted(&self) -> Result<Parsed> {
        let mut parsed = self.folder().buffer()?;
        if reports::admit(&mut parsed.observations, &self.runs()?)? {
            self.folder().rewrite(&parsed.observations, &parsed.kept)?;
        }
        Ok(parsed)
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Log) -> Result<T>) -> Result<(T, Drained)> {
        let folder = self.folder();
        let _lock = folder.lock()?;
        let parsed = self.admitted()?;
        let mut log = self.load(&parsed, true)?;
        let outcome = change(&mut log)?;
        folder.save(&log)?;
        if !parsed.observations.is_empty() {
            folder.rewrite(&[], &parsed.kept)?;
        }
        Ok((outcome, Drained::of(&parsed, !parsed.observations.is_empty())))
    }

    pub fn wrap(&self) -> Result<(Log, Drained)> {
        self.update(|log| Ok(log.clone()))
    }

    /// Archives what is settled. Returns how many, and the knowledge file if the archive was written there.
    pub fn prune(&self, to_knowledge: bool) -> Result<(usize, Option<PathBuf>)> {
        let entry = |pattern: &Pattern| {
            let step = |step: &super::pattern::Step| {
                format!("- {} {} {}", step.time.strftime("%F"), step.state, markdown(&step.note)).trim_end().to_owned()
            };
            let seen = format!("{} in {}", count(pattern.times(), "time"), count(pattern.occasions.len(), "run"));
            Entry {
                heading: format!("\n## {} (pattern {})", markdown(pattern.title()), pattern.id),
                opening: format!("\n\nSeen {seen}.\n\n"),
                steps: pattern.history.iter().map(step).collect(),
            }
        };
        let prune = |log: &mut Log| {
            let is_settled = |it: &&mut Pattern| {
                it.state.policy() == Policy::Resolved && !matches!(it.state, State::Applied | State::Strengthened)
            };
            let moved = log
                .patterns
                .iter_mut()
                .filter(is_settled)
                .map(|it| !std::mem::replace(&mut it.is_archived, true))
                .filter(|moved| *moved)
                .count();
            let entries: Vec<_> =
                log.patterns.iter().filter(|pattern| to_knowledge && pattern.is_archived).map(entry).collect();
            Ok((moved, (!entries.is_empty()).then(|| self.folder().add_knowledge(&entries)).transpose()?))
        };
        self.update(prune).map(|(outcome, _)| outcome)
    }
}
