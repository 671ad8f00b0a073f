//! `friction-log.json`: all patterns, and how an observation finds its own.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fix::Fix;
use super::observation::{Kind, Observation, Target};
use super::pattern::{Occasion, Pattern, Policy, State, is_older};
use crate::data::error::Failure;
use crate::data::name::Name;
use crate::data::settings::Friction;
use crate::lead::words::stems;

const FORMAT: u32 = 1;

#[derive(Clone, Default)]
pub struct Log {
    /// By id.
    pub patterns: Vec<Pattern>,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    patterns: Vec<T>,
    archive: Vec<T>,
}

/// How many of the newest patterns a report is compared with, and the share of words that makes it one of theirs.
const NEIGHBOURS: usize = 300;
const ALIKE_PERCENT: usize = 75;

/// Finds the pattern of an observation, in a time that does not grow with the log.
#[derive(Default)]
struct Index {
    exact: HashMap<(Group, String), usize>,
    /// Of reports: each pattern's stems, by their numbers.
    worded: HashMap<Group, Vec<(Vec<usize>, usize)>>,
    numbers: HashMap<String, usize>,
}

type Group = (Kind, Target, Option<Name>, Option<String>);

impl Index {
    fn stems(&mut self, text: &str) -> Vec<usize> {
        let number = |stem| {
            let next = self.numbers.len();
            *self.numbers.entry(stem).or_insert(next)
        };
        stems(text).into_iter().map(number).collect()
    }

    fn add(&mut self, at: usize, pattern: &Pattern) {
        let group = (pattern.kind, pattern.target, pattern.domain.clone(), pattern.file.clone());
        if pattern.kind == Kind::Report {
            self.exact.extend(pattern.descriptions.iter().map(|words| ((group.clone(), words.clone()), at)));
            let stems = self.stems(pattern.title());
            self.worded.entry(group).or_default().push((stems, at));
        } else {
            self.exact.insert((group, pattern.subject.clone()), at);
        }
    }

    /// Also says whether the words are new to it.
    fn find(&mut self, seen: &Observation, by_likeness: bool) -> Option<(usize, bool)> {
        let words = if seen.kind == Kind::Report { &seen.description } else { &seen.subject };
        let key = ((seen.kind, seen.target, seen.domain.clone(), seen.file.clone()), words.clone());
        if let Some(at) = self.exact.get(&key) {
            return Some((*at, false));
        }
        let own = (by_likeness && seen.kind == Kind::Report).then(|| self.stems(words))?;
        let likeness = |(stems, at): &(Vec<usize>, usize)| {
            (200 * stems.iter().filter(|stem| own.contains(stem)).count() / (stems.len() + own.len()).max(1), *at)
        };
        let (_, at) = self
            .worded
            .get(&key.0)?
            .iter()
            .rev()
            .take(NEIGHBOURS)
            .map(likeness)
            .max()
            .filter(|(percent, _)| *percent >= ALIKE_PERCENT)?;
        self.exact.insert(key, at);
        Some((at, true))
    }
}

impl Log {
    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        let text = crate::data::text::decode(bytes);
        let outline: Stored<serde::de::IgnoredAny> = serde_json::from_str(&text).map_err(|error| error.to_string())?;
        if outline.format > FORMAT {
            return Err(format!("it has format {}, and this harness reads up to {FORMAT}", outline.format));
        }
        let Stored::<Pattern> { mut patterns, archive, .. } =
            serde_json::from_str(&text).map_err(|error| error.to_string())?;
        patterns.extend(archive.into_iter().map(|pattern| Pattern { is_archived: true, ..pattern }));
        patterns.sort_by_key(|pattern| pattern.id);
        Ok(Self { patterns })
    }

    pub fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        let (archive, patterns) = self.patterns.iter().partition(|pattern| pattern.is_archived);
        serde_json::to_vec_pretty(&Stored { format: FORMAT, patterns, archive })
    }

    fn position(&self, id: u32) -> Result<usize, Failure> {
        let unknown =
            || Failure::input(format!("there is no pattern {id}")).hint("`harness friction status` lists them");
        self.patterns.iter().position(|pattern| pattern.id == id).ok_or_else(unknown)
    }

    pub fn get(&self, id: u32) -> Result<&Pattern, Failure> {
        self.position(id).map(|at| &self.patterns[at])
    }

    pub fn get_mut(&mut self, id: u32) -> Result<&mut Pattern, Failure> {
        self.position(id).map(|at| &mut self.patterns[at])
    }

    /// The heuristics whose patterns are dismissed often, and more often than they get a fix.
    pub fn retired(&self, rules: &Friction) -> Vec<Kind> {
        let mut tallies = std::collections::BTreeMap::<_, (usize, usize)>::new();
        for pattern in &self.patterns {
            let (dismissed, fixed) = tallies.entry(pattern.kind).or_default();
            let was_fixed = pattern.history.iter().any(|step| step.state == State::Applied);
            *dismissed += usize::from(pattern.state == State::Dismissed && !was_fixed);
            *fixed += usize::from(was_fixed);
        }
        let is_retired = |(_, (dismissed, fixed)): &(Kind, (usize, usize))| {
            *dismissed >= rules.dismissals.get() && dismissed > fixed
        };
        tallies.into_iter().filter(is_retired).map(|(kind, _)| kind).collect()
    }

    /// Each pattern with its working state. Reports are still counted when their heuristic has retired, by their exact words.
    pub fn standings(&self, rules: &Friction) -> impl Iterator<Item = (&Pattern, State)> {
        let (retired, rules) = (self.retired(rules), rules.clone());
        let known = self.patterns.iter().filter(|pattern| !pattern.occasions.is_empty() || !pattern.history.is_empty());
        known.map(move |pattern| {
            (pattern, pattern.standing(&rules, pattern.kind != Kind::Report && retired.contains(&pattern.kind)))
        })
    }

    /// What waits for a person now.
    pub fn waiting(&self, rules: &Friction) -> Vec<u32> {
        let ready =
            self.standings(rules).filter(|(pattern, state)| state.policy() == Policy::Ready && !pattern.is_put_off());
        ready.map(|(pattern, _)| pattern.id).collect()
    }

    /// Fixes that have not been reviewed for long, and lessons for a domain that has since gone to the capable model.
    pub fn due_for_sunset(&self, rules: &Friction) -> Vec<u32> {
        let applied = || self.patterns.iter().filter_map(|pattern| Some((pattern, pattern.applied.as_ref()?)));
        let due = applied().filter(|(pattern, own)| {
            let since = own.reviewed.unwrap_or(own.time);
            let is_superseded = applied().any(|(_, other)| {
                matches!((&own.fix, &other.fix), (Fix::Lesson { domain, .. }, Fix::Route { domain: routed }) if domain == routed && other.time > since)
            });
            pattern.state.policy() == Policy::Resolved && !pattern.is_put_off() && (is_superseded || is_older(since, rules.sunset))
        });
        due.map(|(pattern, _)| pattern.id).collect()
    }

    /// Taking the same observations in again changes nothing, so a crash before the buffer is emptied does no harm.
    pub fn absorb(&mut self, observations: &[Observation], rules: &Friction) {
        let by_likeness = !self.retired(rules).contains(&Kind::Report);
        let mut index = Index::default();
        self.patterns.iter().enumerate().for_each(|(at, pattern)| index.add(at, pattern));
        // Which pattern is most alike can change, so a report is known by its id alone.
        let reports = self.patterns.iter().filter(|it| it.kind == Kind::Report).flat_map(|it| it.occasions.values());
        let mut known: HashSet<_> =
            reports.flat_map(|it| it.seen.keys().map(|id| (it.run.clone(), id.clone()))).collect();
        for seen in
            observations.iter().filter(|it| it.kind != Kind::Report || known.insert((it.run.clone(), it.id.clone())))
        {
            match (index.find(seen, by_likeness), seen.withdrawn == Some(true)) {
                (None, true) => {}
                (Some((at, _)), true) => withdraw(&mut self.patterns[at], seen),
                (Some((at, is_reworded)), false) => {
                    self.patterns[at].descriptions.extend(is_reworded.then(|| seen.description.clone()));
                    add(&mut self.patterns[at], seen, rules);
                }
                (None, false) => {
                    let mut new = first(self.patterns.last().map_or(1, |last| last.id + 1), seen);
                    add(&mut new, seen, rules);
                    index.add(self.patterns.len(), &new);
                    self.patterns.push(new);
                }
            }
        }
    }
}

fn first(id: u32, seen: &Observation) -> Pattern {
    let (descriptions, file) = (vec![seen.description.clone()], seen.file.clone());
    let (occasions, state, put_off_until, proposal, applied, history, is_archived) = Default::default();
    let (kind, target, domain, subject) = (seen.kind, seen.target, seen.domain.clone(), seen.subject.clone());
    let counted_from = Timestamp::UNIX_EPOCH;
    Pattern {
        id,
        kind,
        target,
        domain,
        file,
        subject,
        descriptions,
        occasions,
        state,
        counted_from,
        put_off_until,
        proposal,
        applied,
        history,
        is_archived,
    }
}

fn add(pattern: &mut Pattern, seen: &Observation, rules: &Friction) {
    let is_graver =
        pattern.state == State::Dismissed && seen.severity >= rules.at_once && seen.severity > pattern.severity();
    let (key, from) = (seen.occasion(), pattern.counted_from);
    // What no longer counts must not be revived by a new observation of the same run.
    let is_spent = |old: &Occasion| (old.last..=seen.time).contains(&from) && !old.seen.contains_key(&seen.id);
    if pattern.occasions.get(&key).is_some_and(is_spent) {
        let old = pattern.occasions.remove(&key);
        pattern.occasions.extend(old.map(|old| (format!("{key} {}", old.last), old)));
    }
    let fresh = Occasion { run: seen.run.clone(), last: seen.time, severity: seen.severity, seen: Default::default() };
    let occasion = pattern.occasions.entry(key).or_insert(fresh);
    occasion.severity = occasion.severity.max(seen.severity);
    if occasion.seen.insert(seen.id.clone(), seen.slice).is_some() {
        return;
    }
    occasion.last = occasion.last.max(seen.time);
    match pattern.state {
        State::Reverted | State::Removed if seen.time >= pattern.counted_from => {
            pattern.enter(State::Observed, "it happened again")
        }
        State::Dismissed if pattern.applied.is_none() && is_graver => {
            pattern.enter(State::Observed, format!("it became {}", seen.severity))
        }
        _ => {}
    }
}

fn withdraw(pattern: &mut Pattern, seen: &Observation) {
    let key = seen.occasion();
    pattern.occasions.entry(key.clone()).and_modify(|occasion| _ = occasion.seen.remove(&seen.id));
    if pattern.occasions.get(&key).is_some_and(|occasion| occasion.seen.is_empty()) {
        pattern.occasions.remove(&key);
        pattern.applied.iter_mut().for_each(|applied| _ = applied.recurred.remove(&key));
    }
    if pattern.occasions.is_empty() && pattern.state == State::Proposed {
        pattern.proposal = None;
        pattern.enter(State::Observed, "all of it was taken back");
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::finding::Severity;

    fn seen(kind: Kind, words: &str, run: u8, slice: u8) -> Observation {
        Observation {
            subject: words.into(),
            run: Some(Name::new(format!("run-{run}"))),
            id: slice.to_string(),
            ..Observation::new(kind, Target::Tool, Severity::Low, words.into())
        }
    }

    fn states(log: &Log) -> Vec<State> {
        log.standings(&Friction::default()).map(|(_, state)| state).collect()
    }

    #[test]
    fn a_pattern_is_ready_when_it_recurs_across_runs_or_is_severe() {
        let (mut log, rules) = (Log::default(), Friction::default());
        for (run, slice, state) in
            [(1, 1, State::Observed), (1, 2, State::Accumulating), (1, 3, State::Accumulating), (2, 1, State::Ready)]
        {
            log.absorb(&[seen(Kind::Limit, "a", run, slice)], &rules);
            assert_eq!(states(&log), [state]);
        }
        let old =
            Observation { time: Timestamp::UNIX_EPOCH, severity: Severity::Critical, ..seen(Kind::Limit, "b", 1, 1) };
        log.absorb(&[old, Observation { severity: Severity::Critical, ..seen(Kind::Limit, "c", 1, 1) }], &rules);
        assert_eq!(states(&log)[1..], [State::Observed, State::Ready]);
    }

    #[test]
    fn what_was_taken_back_or_came_before_a_revert_makes_nothing_ready() {
        let (mut log, rules) = (Log::default(), Friction::default());
        let grave = |kind| Observation { severity: Severity::Critical, ..seen(kind, "a", 1, 1) };
        log.absorb(&[grave(Kind::Override), grave(Kind::Report)], &rules);
        log.patterns[0].enter(State::Proposed, "");
        log.patterns[1].enter(State::Reverted, "");
        log.patterns[1].counted_from = Timestamp::now() + jiff::SignedDuration::from_secs(1);
        let later = Observation { time: log.patterns[1].counted_from, ..seen(Kind::Report, "a", 1, 2) };
        log.absorb(&[Observation { withdrawn: Some(true), ..grave(Kind::Override) }, later], &rules);
        assert_eq!((states(&log), log.patterns[1].times()), (vec![State::Observed; 2], 2));
    }

    #[test]
    fn a_heuristic_that_is_dismissed_too_often_retires_until_a_pattern_is_reopened() {
        let (mut log, rules) = (Log::default(), Friction::default());
        let thrice = |kind, words| (1..=3).map(move |run| seen(kind, words, run, 1));
        log.absorb(
            &Vec::from_iter(
                ["a", "b", "c", "d"]
                    .into_iter()
                    .flat_map(|words| thrice(Kind::Skipped, words))
                    .chain(thrice(Kind::Limit, "a")),
            ),
            &rules,
        );
        log.patterns[..3].iter_mut().for_each(|pattern| pattern.enter(State::Dismissed, ""));
        assert_eq!((log.retired(&rules), log.waiting(&rules)), (vec![Kind::Skipped], vec![5]));
        log.patterns[0].enter(State::Observed, "");
        assert_eq!(log.waiting(&rules), [1, 4, 5]);
    }

    #[test]
    fn reports_are_grouped_by_their_words() {
        let mut log = Log::default();
        let words = [
            "The build times out on large repos",
            "builds timed out on a large repo again",
            "The summary is too long",
            "The summary is too short",
        ];
        log.absorb(
            &Vec::from_iter((0..).zip(words).map(|(at, words)| seen(Kind::Report, words, 1, at))),
            &Friction::default(),
        );
        assert_eq!(Vec::from_iter(log.patterns.iter().map(Pattern::times)), [2, 1, 1]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_wrap_that_is_done_twice_counts_nothing_twice(all in prop::collection::vec((any::<bool>(), "(slow|disk|test) (slow|disk|test)", 0..3u8, 0..3u8, prop::bool::weighted(0.2)), 0..20), split: prop::sample::Index) {
            let observe = |(is_a_report, words, run, slice, withdrawn): &(bool, String, u8, u8, bool)| Observation {
                withdrawn: Some(*withdrawn && !is_a_report),
                ..seen(if *is_a_report { Kind::Report } else { Kind::Limit }, words, *run, *slice)
            };
            let (all, rules) = (Vec::from_iter(all.iter().map(observe)), Friction::default());
            let (mut once, mut crashed) = (Log::default(), Log::default());
            once.absorb(&all, &rules);
            crashed.absorb(&all[..split.index(all.len() + 1)], &rules);
            crashed = Log::read(&crashed.to_json().unwrap()).unwrap();
            crashed.absorb(&all, &rules);
            let counts = |log: &Log| log.patterns.iter().map(|pattern| (pattern.id, pattern.times())).collect::<Vec<_>>();
            prop_assert_eq!(counts(&once), counts(&crashed));
        }
    }
}
