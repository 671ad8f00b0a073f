//! Puts a survey into words: a claim for each signal, and the timeline with the chain of events.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;

use super::rank::{self, SKEW};
use super::signal::{Kind, Signal};
use super::{Source, Survey};
use crate::data::finding::{Claim, Place, Severity};
use crate::data::secrets::mask;
use crate::data::text::{clip, count, one_line, thousands};
use crate::data::timeline::{Entry, Timeline, Track};
use crate::domain::logs::LOGS;
use crate::domain::logs::intake::Details;
use crate::domain::logs::part::{CHANGE, FAULT, SILENCE, Text, shortened};
use crate::domain::logs::read::clock::{DAY, HOUR, MINUTE, Moment, SECOND, timestamp, utc};
use crate::domain::logs::read::record::Record;
use crate::domain::logs::read::role::Role;
use crate::domain::logs::read::sign::{Sign, Weight};
use crate::store::inputs;

/// The best signal of each file is reported too, for up to `MOST_FILES` files.
const MOST_LEADS: usize = 20;
const LEADS_OF_A_FILE: usize = 8;
const MOST_FILES: usize = 60;
const TIMELINE_ENTRIES: usize = 8;
const EFFECTS: usize = 3;

pub struct Lead<'a> {
    signal: &'a Signal,
    pub claim: Claim,
    /// What the log itself says, and on which line.
    words: String,
    focus: u32,
}

pub struct Story<'a> {
    survey: &'a Survey,
    details: &'a Details,
    pub leads: Vec<Lead<'a>>,
    isolated: Option<Lead<'a>>,
    /// The logs with a signal for which there was no room.
    pub left_out: BTreeSet<usize>,
}

fn length(time: Moment) -> String {
    match time.abs() {
        time if time < 100 * SECOND => format!("{} s", (time + SECOND / 2) / SECOND),
        time if time < 100 * MINUTE => format!("{} min", (time + MINUTE / 2) / MINUTE),
        time if time < 2 * DAY => format!("{} h", (time + HOUR / 2) / HOUR),
        time => format!("{} days", time / DAY),
    }
}

fn times(count: u64) -> String {
    if count == 1 { "once".into() } else { format!("{} times", thousands(count)) }
}

/// The line that says best what happened, and its message. In a stack trace that is the innermost exception.
fn gist(signal: &Signal, lines: &[(u32, String)]) -> (u32, String) {
    let records: Vec<_> = lines
        .iter()
        .map(|(line, text)| (*line, Record::of(text.as_bytes())))
        .filter(|(_, record)| !record.message.is_empty())
        .collect();
    let telling = |index: &usize| {
        let ((line, record), sign) = (&records[*index], Sign::of(&records[*index].1));
        let is_a_detail = record.body.starts_with([' ', '\t']) || record.body.starts_with("[signal");
        match signal.kind {
            Kind::Block { focus, .. } => (*line == focus, false, Weight::None),
            _ => (sign.cause.is_some(), !is_a_detail, sign.weight.min(Weight::Error)),
        }
    };
    let Some(best) = (0..records.len()).max_by_key(telling) else { return (signal.spot.line, "An empty line".into()) };
    let (line, said) = (records[best].0, &records[best].1.message);
    // A heading such as "Failures:" leaves the news to the next line.
    let next = records
        .get(best + 1)
        .filter(|_| said.ends_with(':') || !said.contains(' '))
        .map_or("", |(_, next)| &next.message);
    // Reading a record can uncover a credential that was escaped.
    let words = one_line(&mask(&format!("{said} {next}")));
    (line, if words.contains(char::is_alphanumeric) { words } else { format!("Line {line}") })
}

impl Lead<'_> {
    pub fn log(&self) -> usize {
        self.signal.spot.log as usize
    }

    fn place(&self) -> String {
        format!("{}:{}", self.claim.place.file, self.focus)
    }

    fn gist(&self) -> String {
        match self.signal.kind {
            Kind::Silence { .. } => "it falls silent".into(),
            _ => format!("“{}”", shortened(&self.words, 110).trim_end_matches('.')),
        }
    }
}

impl<'a> Story<'a> {
    pub fn of(survey: &'a Survey, details: &'a Details, source: &inputs::Source) -> Result<Self> {
        let mut story = Self { survey, details, leads: Vec::new(), isolated: None, left_out: BTreeSet::new() };
        let lines = |Signal { spot, .. }: &Signal| {
            Text { pieces: &details.logs[spot.log as usize].pieces, source }.lines(spot.line..=spot.end_line)
        };
        let mut by_file = HashMap::<u32, usize>::new();
        for signal in &survey.signals {
            let is_cited =
                |lead: &Lead<'_>| (lead.signal.spot.log, lead.signal.spot.line) == (signal.spot.log, signal.spot.line);
            match by_file.get(&signal.spot.log) {
                Some(&taken)
                    if taken >= LEADS_OF_A_FILE
                        || story.leads.len() >= MOST_LEADS
                        || story.leads.iter().any(is_cited) => {}
                None if by_file.len() >= MOST_FILES => drop(story.left_out.insert(signal.spot.log as usize)),
                _ => {
                    *by_file.entry(signal.spot.log).or_default() += 1;
                    story.leads.push(story.lead(signal, &lines(signal)?));
                }
            }
        }
        story.isolated =
            survey.isolated.first().map(|signal| lines(signal).map(|lines| story.lead(signal, &lines))).transpose()?;
        Ok(story)
    }

    /// With its date only where the logs span more than one.
    fn at(&self, moment: Moment) -> String {
        let is_one_day = self.survey.span.is_some_and(|(start, end)| utc(start).date() == utc(end).date());
        utc(moment).strftime(if is_one_day { "%T" } else { "%F %T" }).to_string()
    }

    fn lead(&self, signal: &'a Signal, lines: &[(u32, String)]) -> Lead<'a> {
        let (focus, words) = gist(signal, lines);
        let is_first = self.leads.iter().all(|lead| lead.signal.kind == Kind::Change);
        let when = match (signal.is_timed, signal.count) {
            (false, _) => times(signal.count),
            (true, 1) => format!("once, at {} UTC", self.at(signal.spot.time)),
            (true, count) => {
                format!("{}, from {} to {} UTC", times(count), self.at(signal.spot.time), self.at(signal.last))
            }
        };
        let by_weight = match signal.sign.weight {
            Weight::Crash | Weight::Cause if is_first => Severity::Critical,
            Weight::Error if signal.count < 3 && (!is_first || self.survey.signals.len() == 1) => Severity::Medium,
            Weight::Error | Weight::Crash | Weight::Cause => Severity::High,
            _ if is_first || signal.count >= 10 => Severity::Medium,
            _ => Severity::Low,
        };
        let (rule, severity, detail) = match signal.kind {
            Kind::New { quiet } if signal.is_timed && quiet >= MINUTE => {
                (FAULT, by_weight, format!("Seen {when}, and never in the {} before.", length(quiet)))
            }
            Kind::New { .. } => (FAULT, by_weight, format!("Seen {when}.")),
            Kind::Earlier { since } => {
                (FAULT, by_weight, format!("Seen {when}. It began before --since, at {}.", self.at(since)))
            }
            Kind::Surge { before } => {
                (FAULT, by_weight, format!("Seen about {when}, and only {} before.", times(before)))
            }
            Kind::Constant => (FAULT, by_weight, format!("Seen {when}, throughout the log.")),
            Kind::Change => (
                CHANGE,
                Severity::Medium,
                format!("A change at {} UTC, just before the trouble.", self.at(signal.spot.time)),
            ),
            Kind::Silence { length: pause, longest_before } => {
                let what = pause.map_or("is its last, though other logs go on".into(), |pause| {
                    format!("is followed by nothing for {}", length(pause))
                });
                let detail = format!(
                    "This line, at {} UTC, {what}. No other pause is longer than {}.",
                    self.at(signal.spot.time),
                    length(longest_before.max(SECOND))
                );
                (SILENCE, if is_first { Severity::High } else { Severity::Medium }, detail)
            }
            Kind::Block { role, .. } => {
                let severity = if is_first {
                    Severity::High
                } else if role >= Role::Difference {
                    Severity::Medium
                } else {
                    Severity::Low
                };
                let detail = match role {
                    Role::Failed | Role::Echo => "The end of a step that failed.".into(),
                    _ if signal.count > 1 => format!("Seen {when}."),
                    _ => String::new(),
                };
                (FAULT, severity, detail)
            }
        };
        let title =
            if rule == SILENCE { format!("Falls silent after: {}", clip(&words, 140)) } else { shortened(&words, 160) };
        let place =
            Place::new(LOGS, &self.details.logs[signal.spot.log as usize].name, signal.spot.line, signal.spot.end_line);
        Lead { signal, claim: Claim { detail, ..Claim::new(rule, place, severity, title) }, words, focus }
    }

    fn coverage(&self) -> String {
        let lines =
            self.details.logs.iter().filter_map(|log| log.pieces.last()).map(|piece| u64::from(piece.last_line)).sum();
        let span = self
            .survey
            .span
            .map(|(start, end)| format!(" from {} to {} UTC", utc(start).strftime("%F %T"), self.at(end)));
        let read = format!("{} {}", thousands(lines), if lines == 1 { "line" } else { "lines" });
        format!("{}{}", count(self.details.logs.len(), "log"), span.unwrap_or_else(|| format!(" of {read}")))
    }

    pub fn headline(&self) -> String {
        let unread = (self.details.unread > 0).then(|| {
            format!(
                " {} not read in full.",
                count(self.details.unread, "file") + if self.details.unread == 1 { " was" } else { " were" }
            )
        });
        let said = match self.leads.first() {
            None => format!("Nothing found in {}.", self.coverage()),
            Some(first) => {
                let when = first.signal.is_timed.then(|| format!(" at {} UTC", self.at(first.signal.spot.time)));
                let is_alone = first.claim.severity < Severity::High && self.leads.len() == 1;
                format!(
                    "{} {}{}: {}.",
                    if is_alone { "Only one thing stands out, in" } else { "The likely cause is in" },
                    first.place(),
                    when.unwrap_or_default(),
                    first.gist()
                )
            }
        };
        said + &unread.unwrap_or_default()
    }

    fn source_of(&self, log: usize) -> &Source {
        self.survey.sources.iter().find(|source| source.logs.contains(&log)).expect("each log has a source")
    }

    /// What came before and after the first lead, and what to check.
    fn chain(&self) -> Vec<String> {
        let Some(first) = self.leads.first() else {
            let noisiest =
                self.survey.sources.iter().filter_map(|source| Some((source.background.first()?, &source.name))).max();
            let told = |((count, template), name): (&(u64, String), _)| {
                format!(
                    "Errors that occur throughout count as background; the commonest is “{}” in {name}, {}.",
                    template,
                    times(*count)
                )
            };
            let isolated = self.isolated.iter().map(|lead| {
                format!(
                    "{} came and went with no trouble near, such as {} in {}.",
                    count(self.survey.isolated.len(), "isolated error"),
                    lead.gist(),
                    lead.place()
                )
            });
            return isolated.chain(noisiest.map(told)).collect();
        };
        let lag = |lead: &Lead<'_>| lead.signal.spot.time - first.signal.spot.time;
        let reach = self.survey.span.map_or(0, |(start, end)| rank::reach(end - start));
        let others = || self.leads[1..].iter().filter(|lead| first.signal.is_timed && lead.signal.is_timed);
        let change = self.leads.iter().find(|lead| lead.signal.kind == Kind::Change);
        let mut sentences = Vec::from_iter(change.filter(|_| first.signal.kind != Kind::Change).map(|change| {
            format!("{} earlier there was a change, in {}: {}.", length(lag(change)), change.place(), change.gist())
        }));

        let mut effects = Vec::<&Lead<'_>>::new();
        let is_an_effect = |lead: &&Lead<'_>| {
            (-SKEW..=2 * reach).contains(&lag(lead))
                && lead.claim.severity > Severity::Low
                && lead.signal.kind != Kind::Change
        };
        for lead in others().filter(is_an_effect) {
            match effects.iter_mut().find(|known| self.source_of(known.log()).name == self.source_of(lead.log()).name) {
                Some(known) if known.signal.count < lead.signal.count => *known = lead,
                Some(_) => {}
                None => effects.push(lead),
            }
        }
        effects.truncate(EFFECTS);
        effects.sort_by_key(|lead| lead.signal.spot);
        let effect = |lead: &&Lead<'_>| {
            let often = (lead.signal.count > 1).then(|| format!(", {}", times(lead.signal.count)));
            let when =
                if lag(lead) < SECOND { "at the same time".into() } else { format!("after {}", length(lag(lead))) };
            format!("{} {when} ({}{})", lead.claim.place.file, lead.gist(), often.unwrap_or_default())
        };
        sentences.extend((!effects.is_empty()).then(|| {
            format!("Trouble follows in {}.", effects.iter().map(effect).collect::<Vec<_>>().join(", then in "))
        }));

        let file = &first.claim.place.file;
        let advice = match (
            first.signal.kind,
            first.signal.sign.advice().or(Sign::of(&Record::of(first.words.as_bytes())).advice()),
        ) {
            (Kind::Silence { .. }, _) => format!("whether the program that writes {file} was killed or hangs"),
            (Kind::Change, _) => "what that change did, and whether it can be undone".into(),
            (_, Some(advice)) => advice.into(),
            (Kind::Block { .. }, _) => {
                "what changed since the last run that passed; --baseline with its log hides what both print".into()
            }
            _ if change.is_some() => "that change first, and whether it can be undone".into(),
            _ if first.signal.sign.is_a_symptom => {
                "the service that it was waiting for, whose log may be missing here".into()
            }
            _ => format!("the lines just before it in {file}, and whatever that message names"),
        };
        sentences.push(format!("Check {advice}."));
        sentences
    }

    fn track(&self, source: &Source) -> Track {
        let files = source.logs.iter().map(|&log| self.details.logs[log].name.clone()).collect();
        let Source { name, is_timed, records, errors, .. } = source;
        Track { name: name.clone(), files, is_timed: *is_timed, records: records.clone(), errors: errors.clone() }
    }

    pub fn timeline(&self) -> Timeline {
        let timed = self.leads.iter().filter(|lead| lead.signal.is_timed).take(TIMELINE_ENTRIES);
        let entry = |lead: &Lead<'_>| Entry {
            time: timestamp(lead.signal.spot.time),
            last: timestamp(lead.signal.last),
            count: lead.signal.count,
            file: lead.claim.place.file.clone(),
            line: lead.focus,
            title: lead.claim.title.clone(),
        };
        let mut entries: Vec<_> = timed.map(entry).collect();
        entries.sort_by_key(|entry| entry.time);
        // Those with a finding come first, for a report that cannot show all.
        let mut sources: Vec<_> = self.survey.sources.iter().collect();
        sources.sort_by_cached_key(|source| {
            self.leads.iter().position(|lead| source.logs.contains(&lead.log())).unwrap_or(usize::MAX)
        });
        Timeline {
            story: self.chain().join(" "),
            start: self.survey.span.map(|(start, _)| timestamp(start)),
            end: self.survey.span.map(|(_, end)| timestamp(end)),
            tracks: sources.into_iter().map(|source| self.track(source)).collect(),
            entries,
        }
    }

    /// For the model that reads `log`.
    pub fn overview(&self, log: usize) -> String {
        let source = self.source_of(log);
        let mut lines =
            vec![format!("This log is {}. What stands out in all {}:", self.details.logs[log].name, self.coverage())];
        let mut leads: Vec<_> = self.leads.iter().take(6).collect();
        leads.sort_by_key(|lead| lead.signal.spot);
        lines.extend(
            leads.iter().map(|lead| format!("- {}: {} {}", lead.claim.place.file, lead.gist(), lead.claim.detail)),
        );
        for (heading, templates) in
            [("Usual in this log:", &source.usual), ("Errors that it has throughout:", &source.background)]
        {
            lines.extend((!templates.is_empty()).then(|| heading.into()));
            lines
                .extend(templates.iter().take(3).map(|(count, template)| format!("- {}: {}", times(*count), template)));
        }
        lines.join("\n")
    }
}
