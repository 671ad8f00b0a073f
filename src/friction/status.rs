//! All patterns at a glance, and what the lessons cost.

use std::collections::BTreeMap;

use serde::Serialize;

use super::desk::{Desk, Drained};
use super::fix::Fix;
use super::log::Log;
use super::observation::{Kind, Target};
use super::pattern::{Pattern, Policy, State};
use crate::data::escape::terminal_line;
use crate::data::finding::Severity;
use crate::data::guidance;
use crate::data::name::Name;
use crate::data::text::{clip, count, some_of};
use crate::report::terminal::table;

#[derive(Serialize)]
pub struct Summary {
    pub id: u32,
    pub title: String,
    pub kind: Kind,
    pub target: Target,
    pub domain: Option<Name>,
    pub severity: Severity,
    pub policy: Policy,
    pub state: State,
    pub times: usize,
    pub runs: usize,
    pub put_off: bool,
    pub archived: bool,
}

impl Summary {
    pub fn of(pattern: &Pattern, state: State) -> Self {
        Self {
            id: pattern.id,
            title: pattern.file.as_ref().map_or(pattern.title().into(), |file| format!("{} ({file})", pattern.title())),
            kind: pattern.kind,
            target: pattern.target,
            domain: pattern.domain.clone(),
            severity: pattern.severity(),
            policy: state.policy(),
            state,
            times: pattern.times(),
            runs: pattern.occasions.len(),
            put_off: pattern.is_put_off(),
            archived: pattern.is_archived && state.policy() == Policy::Resolved,
        }
    }
}

#[derive(Serialize)]
pub struct Lesson {
    domain: String,
    name: String,
    /// For each call.
    tokens: u64,
    text: String,
}

#[derive(Serialize)]
pub struct Status {
    patterns: Vec<Summary>,
    waiting: Vec<u32>,
    due_for_sunset: Vec<u32>,
    retired: Vec<Kind>,
    lessons: Vec<Lesson>,
    lesson_tokens: u64,
    /// The observations that are counted here, but still in the buffer.
    buffered: usize,
    pub faults: Vec<String>,
}

impl Status {
    pub fn of(desk: &Desk, log: &Log, buffer: Drained) -> Self {
        let rules = &desk.settings.friction;
        let mut patterns: Vec<_> = log.standings(rules).map(|(pattern, state)| Summary::of(pattern, state)).collect();
        patterns.sort_by_key(|it| (it.archived, it.policy, it.put_off, std::cmp::Reverse((it.severity, it.times))));
        let mut lessons = BTreeMap::new();
        for (domain, own) in desk.settings.lessons.all() {
            lessons.extend(own.iter().map(|(name, text)| ((domain, &**name), text)));
        }
        for applied in log.patterns.iter().filter_map(|pattern| pattern.applied.as_ref()) {
            if let Fix::Lesson { domain, name, text } = &applied.fix {
                lessons.entry((domain, name)).or_insert(text);
            }
        }
        let lesson = |((domain, name), text): ((&str, &str), &String)| Lesson {
            domain: domain.into(),
            name: name.into(),
            tokens: guidance::tokens(text),
            text: text.clone(),
        };
        Self {
            patterns,
            waiting: log.waiting(rules),
            due_for_sunset: log.due_for_sunset(rules),
            retired: log.retired(rules),
            lessons: lessons.into_iter().map(lesson).collect(),
            lesson_tokens: rules.lesson_tokens,
            buffered: buffer.observations,
            faults: buffer.faults,
        }
    }

    pub fn render(&self, with_archive: bool) -> String {
        let (shown, archived): (Vec<_>, Vec<_>) = self.patterns.iter().partition(|it| with_archive || !it.archived);
        let row = |it: &&Summary| {
            let aside = if it.archived {
                ", archived"
            } else if it.put_off {
                ", put off"
            } else {
                ""
            };
            let domain = it.domain.as_deref().unwrap_or("-");
            let cells: [&dyn ToString; 9] = [
                &it.id,
                &it.policy,
                &format!("{}{aside}", it.state),
                &it.target,
                &domain,
                &it.severity,
                &it.times,
                &it.runs,
                &clip(&it.title, 70),
            ];
            cells.map(ToString::to_string)
        };
        let heading = ["ID", "POLICY", "STATE", "TARGET", "DOMAIN", "SEVERITY", "TIMES", "RUNS", "PATTERN"];
        let mut blocks = vec![if shown.is_empty() {
            "There is no open friction.\n".into()
        } else {
            table(&heading, shown.iter().map(row))
        }];
        if !self.lessons.is_empty() {
            let rows = self
                .lessons
                .iter()
                .map(|it| [format!("{}.{}", it.domain, it.name), it.tokens.to_string(), clip(&it.text, 80)]);
            let total = |own: &[Lesson]| {
                format!("{} {} of {}", own[0].domain, own.iter().map(|it| it.tokens).sum::<u64>(), self.lesson_tokens)
            };
            let totals: Vec<_> = self.lessons.chunk_by(|a, b| a.domain == b.domain).map(total).collect();
            blocks.push(format!(
                "{}Tokens for each call: {}.\n",
                table(&["LESSON", "TOKENS", "TEXT"], rows),
                totals.join(", ")
            ));
        }
        let retired = Vec::from_iter(self.retired.iter().map(Kind::to_string));
        let remarks = [
            (!archived.is_empty())
                .then(|| format!("{} in the archive; --all lists them.", count(archived.len(), "pattern"))),
            (!retired.is_empty()).then(|| {
                format!(
                    "Retired, for being dismissed too often: the heuristic for {}. Reopening a pattern undoes that.",
                    some_of(&retired, 10)
                )
            }),
            (self.buffered > 0).then(|| {
                format!(
                    "This counts {} that `harness friction wrap` has yet to file.",
                    count(self.buffered, "observation")
                )
            }),
            mention(&self.waiting, &self.due_for_sunset),
        ];
        let remarks: String = remarks.into_iter().flatten().map(|line| terminal_line(&line) + "\n").collect();
        blocks.extend((!remarks.is_empty()).then_some(remarks));
        blocks.join("\n")
    }
}

/// One line on what waits for a person, if anything does.
pub fn mention(waiting: &[u32], due: &[u32]) -> Option<String> {
    let verb = |ids: &[u32]| if ids.len() == 1 { "is" } else { "are" };
    let ready = (!waiting.is_empty()).then(|| {
        format!("{} of friction {} ready: `harness friction review`.", count(waiting.len(), "pattern"), verb(waiting))
    });
    let sunset = (!due.is_empty()).then(|| {
        format!(
            "{} {} due for review: `harness friction sunset`.",
            if due.len() == 1 { "1 fix".into() } else { format!("{} fixes", due.len()) },
            verb(due)
        )
    });
    ready.into_iter().chain(sunset).reduce(|a, b| format!("{a} {b}"))
}
