//! The contenders side by side, for a terminal and as JSON.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use serde::Serialize;

use super::answer::{Answer, Cited};
use super::score::{Measure, Score};
use super::share::{Estimate, Share};
use super::suite::Suite;
use crate::data::cost::Usage;
use crate::data::escape::terminal_line;
use crate::data::text::{count, thousands};
use crate::report::terminal::table;

/// Of each list, in a terminal.
const MOST_LINES: usize = 8;

#[derive(Serialize)]
pub struct Comparison {
    suite: String,
    labels: Option<String>,
    contenders: Vec<Contender>,
}

#[derive(Serialize)]
struct Contender {
    name: String,
    /// The folder of its run, or of their parent.
    run_dir: Option<String>,
    measures: BTreeMap<Measure, Measured>,
    /// From the first contender.
    differences: BTreeMap<Measure, Estimate>,
    usage: Usage,
    audition_tokens: u64,
    seconds: f64,
    notes: BTreeSet<String>,
    cases: Vec<Scored>,
}

#[derive(Serialize)]
struct Measured {
    #[serde(flatten)]
    share: Share,
    #[serde(flatten)]
    estimate: Estimate,
}

#[derive(Serialize)]
struct Scored {
    name: String,
    run_dir: Option<String>,
    mistakes: Vec<String>,
    findings: Vec<Cited>,
    reply: Option<String>,
}

impl Comparison {
    pub fn new(name: String, suite: &Suite) -> Self {
        Self { suite: name, labels: suite.labels.clone(), contenders: Vec::new() }
    }

    /// `answers` are in the order of the cases.
    pub fn add(&mut self, name: String, run_dir: Option<String>, suite: &Suite, answers: Vec<Answer>) -> Result<()> {
        let (mut shares, mut cases, mut notes) = (BTreeMap::<_, Share>::new(), Vec::new(), BTreeSet::new());
        let (mut usage, mut audition_tokens, mut seconds) = (Usage::default(), 0, 0.0);
        for (case, answer) in suite.cases.iter().zip(answers) {
            let score = Score::of(case, &answer, suite.severity)?;
            for (measure, own) in score.shares {
                let all = shares.entry(measure).or_default();
                (all.sum, all.of) = (all.sum + own.sum, all.of + own.of);
            }
            (usage, audition_tokens) = (usage + answer.usage, answer.audition_tokens.saturating_add(audition_tokens));
            seconds += answer.seconds;
            notes.extend(score.notes.into_iter().chain(answer.notes));
            let Answer { run_dir, findings, reply, .. } = answer;
            cases.push(Scored { name: case.name.clone(), run_dir, mistakes: score.mistakes, findings, reply });
        }
        let measured = |(measure, share): (_, Share)| Some((measure, Measured { share, estimate: share.estimate()? }));
        let measures: BTreeMap<_, _> = shares.into_iter().filter_map(measured).collect();
        let difference = |(measure, own): (&Measure, &Measured)| {
            Some((*measure, own.estimate.minus(self.contenders.first()?.measures.get(measure)?.estimate)))
        };
        let differences = measures.iter().filter_map(difference).collect();
        self.contenders.push(Contender {
            name,
            run_dir,
            measures,
            differences,
            usage,
            audition_tokens,
            seconds,
            notes,
            cases,
        });
        Ok(())
    }

    pub fn render(&self) -> String {
        let Some((first, others)) = self.contenders.split_first() else { return String::new() };
        let labels = self.labels.as_ref().map_or_default(|labels| format!(", {labels}"));
        let title = terminal_line(&format!("{}: {}{labels}", self.suite, count(first.cases.len(), "case")));
        let mut blocks = vec![format!("{title}\nIn brackets are 95% confidence intervals.\n"), self.scores()];
        blocks.extend((!others.is_empty()).then(|| differences(first, others)));
        let known: Vec<_> = first.mistakes().collect();
        blocks.push(first.account(&[("Mistakes", known.clone())]));
        for other in others {
            let own: Vec<_> = other.mistakes().collect();
            let without = |all: &[String], some: &[String]| {
                let some: HashSet<_> = some.iter().collect();
                all.iter().filter(|mistake| !some.contains(mistake)).cloned().collect()
            };
            blocks.push(
                other.account(&[("New mistakes", without(&own, &known)), ("No longer made", without(&known, &own))]),
            );
        }
        blocks.join("\n")
    }

    fn scores(&self) -> String {
        let all = &self.contenders;
        let row = |title: &str, cell: &dyn Fn(&Contender) -> String| line(title, all, cell);
        let mut rows = vec![row("", &|it| it.name.clone())];
        for measure in BTreeSet::from_iter(all.iter().flat_map(|it| it.measures.keys())) {
            let cell = |Measured { share, estimate }: &Measured| {
                let [value, low, high] = percent(estimate);
                // Nearly all must not read as all.
                let whole = if value > 0.0 && value < 100.0 { value.clamp(1.0, 99.0) } else { value };
                match measure {
                    Measure::GradeError => format!("{value:.1}% ({low:.0} to {high:.0})"),
                    _ => format!("{whole:.0}% ({low:.0} to {high:.0}), {}/{}", share.sum, share.of),
                }
            };
            rows.push(row(measure.title(), &|it| it.measures.get(measure).map_or("-".into(), cell)));
        }
        rows.push(row("Tokens", &|it| thousands(it.usage.tokens())));
        if all.iter().any(|it| it.audition_tokens > 0) {
            rows.push(row("Of those, in auditions", &|it| thousands(it.audition_tokens)));
        }
        if all.iter().any(|it| it.usage.cost != Some(0.0)) {
            rows.push(row("Dollars", &|it| it.usage.cost.map_or("no price".into(), |cost| format!("{cost:.4}"))));
        }
        rows.push(row("Seconds", &|it| format!("{:.1}", it.seconds)));
        table(&[], rows)
    }
}

fn percent(estimate: &Estimate) -> [f64; 3] {
    [estimate.value, estimate.low, estimate.high].map(|share| share * 100.0)
}

fn line(title: &str, all: &[Contender], cell: &dyn Fn(&Contender) -> String) -> Vec<String> {
    [title.to_owned()].into_iter().chain(all.iter().map(cell)).collect()
}

fn differences(first: &Contender, others: &[Contender]) -> String {
    let cell = |difference: &Estimate| {
        let [value, low, high] = percent(difference);
        format!("{value:+.0} ({low:+.0} to {high:+.0}){}", if low > 0.0 || high < 0.0 { " *" } else { "" })
    };
    let differs =
        |measure: &&Measure| others.iter().any(|it| it.differences.get(measure).is_some_and(|it| it.value != 0.0));
    let row =
        |measure: &Measure| line(measure.title(), others, &|it| it.differences.get(measure).map_or("-".into(), cell));
    let (rows, first) = (Vec::from_iter(first.measures.keys().filter(differs).map(row)), terminal_line(&first.name));
    match rows.is_empty() {
        true => format!("No share differs from that of \"{first}\".\n"),
        false => format!(
            "Against \"{first}\", in percentage points. Only one with * is more than chance explains.\n{}",
            table(&[], [line("", others, &|it| it.name.clone())].into_iter().chain(rows))
        ),
    }
}

impl Contender {
    fn mistakes(&self) -> impl Iterator<Item = String> {
        self.cases.iter().flat_map(|case| case.mistakes.iter().map(|mistake| format!("{}: {mistake}", case.name)))
    }

    fn account(&self, lists: &[(&str, Vec<String>)]) -> String {
        let mut lines = vec![self.run_dir.as_ref().map_or(self.name.clone(), |dir| format!("{} ({dir})", self.name))];
        let some = |all: &[String], indent: &str| {
            let more =
                all.len().checked_sub(MOST_LINES + 1).map(|more| format!("and {} more, which --json lists", more + 1));
            Vec::from_iter(all.iter().take(MOST_LINES).chain(&more).map(|line| format!("{indent}{line}")))
        };
        lines.extend(some(&Vec::from_iter(self.notes.clone()), "  "));
        for (title, list) in lists {
            lines.push(format!("  {title}:{}", if list.is_empty() { " none" } else { "" }));
            lines.extend(some(list, "    "));
        }
        lines.iter().map(|line| terminal_line(line) + "\n").collect()
    }
}
