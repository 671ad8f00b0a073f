//! Finds what ended a build or another job. Such a log is told by position: the step that failed, and
//! in it what a tool printed about the failure, rather than what passed the failure on.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::templates;
use crate::domain::logs::read::lines::{self, messages};
use crate::domain::logs::read::memo::Memo;
use crate::domain::logs::read::pattern;
use crate::domain::logs::read::record::Record;
use crate::domain::logs::read::role::{Role, gravity};
use crate::domain::logs::read::sign::{Sign, Weight};

/// Whether `text` ends as the log of a CI job does.
pub fn has_a_verdict(text: &[u8]) -> bool {
    static HINT: LazyLock<Regex> = LazyLock::new(|| pattern(r"xit|Finish|Job |##\[error|orphan|failure|build step"));
    let start = memchr::memrchr_iter(b'\n', text).nth(1000).unwrap_or(0);
    let hints = messages(&text[start..], 1).filter(|(_, line)| HINT.is_match(line));
    hints.map(|(_, line)| Role::of(&Record::of(line))).any(|role| matches!(role, Role::Passed | Role::Failed))
}

#[derive(Clone, Copy)]
struct Row {
    line: u32,
    role: Role,
    gravity: (bool, Role, Weight, bool),
    is_red: bool,
    is_indented: bool,
    is_a_cause: bool,
    /// Whether a passing job prints it too, or a test that passed.
    is_known: bool,
    test: Option<Test>,
    kind: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Test {
    Started,
    Passed,
    PassedAbove,
}

/// Lines that explain a failure together.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Block {
    pub line: u32,
    pub end_line: u32,
    /// The line that says it best, and how many like it there are.
    pub focus: u32,
    pub count: usize,
    pub role: Role,
    pub score: f64,
}

fn rows(text: &[u8], first_line: u32, is_known: &dyn Fn(&str) -> bool) -> Vec<Row> {
    static RED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[([0-9]+;)*(31|91|41)(;[0-9]+)*m\s*[!-~]"));
    let (mut memo, mut kinds, mut rows) = (Memo::new(usize::MAX), HashMap::new(), Vec::<Row>::new());
    for (line, raw) in messages(text, first_line) {
        let plain = lines::plain(raw);
        let read = |_| {
            let record = Record::of(&plain);
            let (role, template, next) = (Role::of(&record), templates::of(&record.message), kinds.len());
            let is_a_cause = role.is_a_fault() && Sign::of(&record).weight == Weight::Cause;
            let is_known = role > Role::Echo && is_known(&template);
            let marks = [
                ("=== RUN", Test::Started),
                ("[ RUN", Test::Started),
                ("--- PASS", Test::Passed),
                ("[       OK", Test::Passed),
                ("PASS ", Test::PassedAbove),
            ];
            let test =
                marks.into_iter().find(|(mark, _)| record.body.trim_start().starts_with(mark)).map(|(_, test)| test);
            let is_indented = record.body.starts_with([' ', '\t']);
            Row {
                line,
                role,
                gravity: gravity(&record),
                is_red: false,
                is_indented,
                is_a_cause,
                is_known,
                test,
                kind: *kinds.entry(template).or_insert(next),
            }
        };
        let mut row = Row { line, is_red: plain.len() < raw.len() && RED.is_match(raw), ..memo.get(&plain, read) };
        // These differ in one number only.
        if matches!(row.role, Role::Passed | Role::Failed) {
            row.role = Role::of(&Record::of(&plain));
        }
        let is_one_blank_too_many =
            [&row].into_iter().chain(rows.iter().rev().take(3)).all(|row| row.role == Role::Blank);
        match rows.last_mut().filter(|last| last.line == line) {
            Some(last) if row.gravity >= last.gravity => *last = row,
            Some(_) => {}
            None if is_one_blank_too_many => {}
            None => rows.push(row),
        }
    }
    excuse_what_passed(&mut rows);
    rows
}

/// Tests print the errors that they provoke: indented below the word that they passed, or just above it.
fn excuse_what_passed(rows: &mut [Row]) {
    let mut start = 0;
    for index in 0..rows.len() {
        if rows[index].test == Some(Test::Passed) && rows[start].test == Some(Test::Started) {
            rows[start..index].iter_mut().for_each(|row| row.is_known = true);
        } else if rows[index].test == Some(Test::PassedAbove) {
            let output = rows[index + 1..]
                .iter_mut()
                .take_while(|row| row.test.is_none() && (row.is_indented || row.role == Role::Blank));
            output.take_while(|row| row.role != Role::Diagnosis).for_each(|row| row.is_known = true);
        }
        if rows[index].test.is_some() || rows[index].role == Role::Diagnosis {
            start = index;
        }
    }
}

/// The rows of each step that failed, its verdict last. Without verdicts, the whole log is one step.
fn failed_steps(rows: &[Row]) -> Vec<Range<usize>> {
    let (mut steps, mut start, mut has_verdicts) = (Vec::<Range<usize>>::new(), 0, false);
    let (mut command, mut epilogue) = (None, None);
    for (index, row) in rows.iter().enumerate() {
        match row.role {
            Role::Command if epilogue.is_none() => command = Some(index),
            Role::Epilogue => epilogue = epilogue.or(Some(index)),
            Role::Passed | Role::Failed => {
                let end = epilogue.take().unwrap_or(index) + 1;
                let step = command.take().unwrap_or(start)..end;
                steps.extend((row.role == Role::Failed).then_some(step));
                (start, has_verdicts) = (index + 1, true);
            }
            _ => {}
        }
    }
    // The last word on the whole job names no further step.
    if steps.len() > 1 && steps.last().is_some_and(|last| rows.len() - last.end < 10 && last_word(rows, &steps)) {
        steps.pop();
    }
    // The log may have been cut off in the middle of a step.
    if steps.is_empty() && (!has_verdicts || rows.len() - start > 10) && !ends_well(&rows[start..]) {
        steps.push(start..rows.len());
    }
    steps
}

fn ends_well(rows: &[Row]) -> bool {
    let last = rows.iter().rev().filter(|row| row.role != Role::Blank).take(10);
    let is_no_error = |row: &&Row| row.role < Role::Error;
    last.take_while(is_no_error).any(|row| row.role == Role::Success)
        && rows.iter().all(|row| row.role != Role::Diagnosis)
}

fn last_word(rows: &[Row], steps: &[Range<usize>]) -> bool {
    let [first, .., last] = steps else { return false };
    rows[first.end - 1].kind != rows[last.end - 1].kind
        && steps.iter().filter(|step| rows[step.end - 1].kind == rows[last.end - 1].kind).count() == 1
}

fn heat(rows: &[Row], steps: &[Range<usize>], counts: &HashMap<usize, usize>) -> Vec<f64> {
    let mut heat = vec![0.0; rows.len()];
    let mut step = steps.iter().enumerate().peekable();
    for (index, row) in rows.iter().enumerate().filter(|(_, row)| !row.is_known) {
        while step.next_if(|(_, step)| step.end <= index).is_some() {}
        let own: f64 = match row.role {
            // A list of failed tests says less than their reports.
            Role::Diagnosis
                if rows[index + 1..].iter().take(2).any(|next| next.role == Role::Routine || next.kind == row.kind) =>
            {
                7.5
            }
            Role::Diagnosis => 10.0,
            Role::Error if row.is_a_cause => 10.0,
            Role::Error if row.is_indented => 4.5,
            Role::Error => 6.0,
            Role::Difference => 6.0,
            Role::Mention => 2.0,
            Role::Warning => 1.5,
            Role::Echo => 1.0,
            _ => continue,
        };
        let own = own + if row.is_red && row.role != Role::Echo { 1.0 } else { 0.0 };
        let rarity = 1.0
            / (1.0 + (counts[&row.kind] as f64 / 10.0).ln_1p() * if row.role == Role::Diagnosis { 0.0 } else { 0.3 });
        heat[index] = own
            * rarity
            * match step.peek().filter(|(_, step)| step.contains(&index)) {
                Some((order, step)) => {
                    (1.0 + if row.role == Role::Diagnosis { 0.1 } else { 0.6 }
                        / (1.0 + (step.end - index) as f64 / 60.0))
                        * if *order == 0 { 1.0 } else { 0.8 }
                }
                None => 0.3,
            };
    }
    heat
}

const MOST_BLOCKS: usize = 8;
/// A block ends after this many rows that show nothing, or at this length unless it is in a stack trace.
const QUIET_ROWS: usize = 6;
const BLOCK_ROWS: usize = 25;
const TRACE_ROWS: usize = 300;
const FIRST_SIGHT: usize = 10;
/// Without a verdict that it failed, a log needs a block with this score.
pub const TELLING: f64 = 4.0;
const LEAST_HEAT: f64 = 1.5;
/// The scores of the ends of the first steps that failed.
const ENDINGS: [f64; 3] = [6.8, 5.0, 5.0];

/// The best first, or nothing if the job passed. `is_known` tells the templates that a baseline has.
pub fn blocks(text: &[u8], first_line: u32, is_known: &dyn Fn(&str) -> bool) -> Option<Vec<Block>> {
    let rows = rows(text, first_line, is_known);
    let steps = failed_steps(&rows);
    if steps.is_empty() {
        return None;
    }
    let mut counts = HashMap::new();
    rows.iter().for_each(|row| *counts.entry(row.kind).or_default() += 1);
    let heat = heat(&rows, &steps, &counts);
    let block = |span: &Range<usize>, focus: usize, score: f64| Block {
        line: rows[span.start].line.max(rows[focus].line.saturating_sub(TRACE_ROWS as u32)),
        end_line: rows[span.end - 1].line.min(rows[focus].line.saturating_add(2 * TRACE_ROWS as u32)),
        focus: rows[focus].line,
        count: counts[&rows[focus].kind],
        role: rows[focus].role,
        score,
    };
    let (mut taken, mut blocks) = (vec![false; rows.len()], Vec::new());
    // A tool may fail without any word for it. What it printed last is then all there is.
    let mut endings: Vec<_> = steps
        .iter()
        .take(3)
        .filter(|step| rows[step.start..step.end].iter().rev().take(3).any(says_it_failed))
        .zip(ENDINGS)
        .collect();
    while blocks.len() < MOST_BLOCKS {
        let open = || (0..rows.len()).filter(|&index| !taken[index]);
        let hottest = open().map(|index| heat[index]).fold(0.0, f64::max);
        let found = if let Some((step, score)) = endings.first().filter(|(_, score)| *score > hottest).copied() {
            endings.remove(0);
            let said = |span: &Range<usize>| {
                span.clone()
                    .take_while(|&index| rows[index].role != Role::Epilogue)
                    .filter(|&index| is_said(&rows[index]))
                    .max_by(|&a, &b| heat[a].total_cmp(&heat[b]))
            };
            last_words(step, &rows, &taken).map(|span| (span.clone(), said(&span).unwrap_or(span.end - 1), score))
        } else if let Some(seed) = open().find(|&index| hottest > LEAST_HEAT && heat[index] >= hottest * 0.8) {
            // Of faults that are about as telling, the first has usually caused the others.
            Some((around(seed, &rows, &taken), seed, hottest))
        } else {
            break;
        };
        if let Some((span, focus, score)) = found {
            taken[span.clone()].fill(true);
            blocks.push(block(&span, focus, score));
        }
    }
    Some(blocks)
}

fn is_said(row: &Row) -> bool {
    row.role > Role::Success && !row.is_known && !says_it_failed(row)
}

fn says_it_failed(row: &Row) -> bool {
    matches!(row.role, Role::Echo | Role::Failed | Role::Epilogue)
}

/// What a step printed last, down to the first row that says it failed.
fn last_words(step: &Range<usize>, rows: &[Row], taken: &[bool]) -> Option<Range<usize>> {
    let is_said = |index: &usize| is_said(&rows[*index]);
    let last = step.clone().rev().take(2 * BLOCK_ROWS).find(is_said).unwrap_or(step.end - 1);
    let end = (last..step.end).find(|&index| says_it_failed(&rows[index]))? + 1;
    let room = FIRST_SIGHT.saturating_sub(end - 1 - last).max(FIRST_SIGHT - 3);
    let said = (step.start..=last).rev().take_while(|&index| !taken[index]).take(room);
    let span = said.filter(is_said).last().unwrap_or(end - 1)..end;
    // Cleaning up shows no fault, so the lines then reach to the verdict.
    let end = (span.start..rows.len()).take(TRACE_ROWS).find(|&index| rows[index].role.is_a_fault())?.max(end - 1) + 1;
    (!taken[span.start..end].contains(&true)).then_some(span.start..end)
}

/// The rows that belong with `seed`.
fn around(seed: usize, rows: &[Row], taken: &[bool]) -> Range<usize> {
    let is_open = |index: &usize| {
        !taken[*index] && !matches!(rows[*index].role, Role::Command | Role::Epilogue | Role::Passed | Role::Failed)
    };
    let (mut last, mut quiet) = (seed, 0);
    for index in (seed + 1..rows.len()).take_while(is_open) {
        let row = &rows[index];
        quiet = match row.role {
            Role::Routine | Role::Success | Role::Echo => quiet + 3,
            Role::Blank => quiet,
            _ if row.role.is_a_fault() || row.is_red || row.is_indented => 0,
            _ => quiet + 1,
        };
        let is_in_a_trace = row.is_indented && last + 1 == index && index - seed < TRACE_ROWS;
        if quiet > QUIET_ROWS || (index - seed >= BLOCK_ROWS && !is_in_a_trace) {
            break;
        }
        if row.role > Role::Success && row.role != Role::Echo {
            last = index;
        }
    }
    // The less follows it, the likelier it is that the explanation came before.
    let lead_in = if last - seed < 12 { 6 } else { 2 };
    let before = (seed.saturating_sub(lead_in)..seed)
        .rev()
        .take_while(is_open)
        .take_while(|&index| !matches!(rows[index].role, Role::Routine | Role::Success));
    before.filter(|&index| rows[index].role != Role::Blank).last().unwrap_or(seed)..last + 1
}
