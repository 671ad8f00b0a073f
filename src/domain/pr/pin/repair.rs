//! New code has no old version to go back to. There, the faulty line is the one where swapping a
//! single operator makes the tests pass.

use std::sync::LazyLock;

use anyhow::Result;
use regex::bytes::Regex;

use super::split::words;
use super::{Cause, Pinner};
use crate::data::finding::Place;
use crate::data::text::{self, byte_lines};
use crate::domain::pr::HEAD;
use crate::domain::pr::suite::{self, File, Request, Select};

const MOST_TRIALS: usize = 60;
/// A cause of this many lines is precise enough as it is, unless it calls new code.
const PRECISE_LINES: usize = 2;

const SWAPS: [(&str, &[&str]); 17] = [
    (" < ", &[" <= ", " > ", " >= "]),
    (" <= ", &[" < ", " > ", " >= "]),
    (" > ", &[" >= ", " < ", " <= "]),
    (" >= ", &[" > ", " < ", " <= "]),
    (" == ", &[" != "]),
    (" != ", &[" == "]),
    (" + ", &[" - "]),
    (" - ", &[" + "]),
    (" += ", &[" -= "]),
    (" -= ", &[" += "]),
    (" and ", &[" or "]),
    (" or ", &[" and "]),
    (" not ", &[" "]),
    (" is ", &[" is not "]),
    ("True", &["False"]),
    ("False", &["True"]),
    ("if ", &["if not "]),
];

fn variants(line: &str) -> Vec<String> {
    let swap = |&(old, news): &(&'static str, &'static [&str])| {
        line.match_indices(old).flat_map(move |(at, _)| {
            news.iter().map(move |new| format!("{}{new}{}", &line[..at], &line[at + old.len()..]))
        })
    };
    SWAPS.iter().flat_map(swap).filter(|variant| !variant.contains("not not")).collect()
}

impl Pinner<'_> {
    /// Moves `cause` to a line whose repair passes all of `failing` and breaks none of `bystanders`.
    pub fn look_inside(&self, cause: &mut Cause, failing: &[&str], bystanders: &[&str]) -> Result<()> {
        let lines: usize = cause
            .edits()
            .map(|edit| edit.span().map_or(usize::MAX / 2, |span| byte_lines(&span.new).len()))
            .fold(0, usize::saturating_add);
        if lines <= PRECISE_LINES && !self.calls_new_code(cause)? {
            return Ok(());
        }
        let ran = cause.clues.ran.iter().flat_map(|(file, lines)| lines.iter().map(move |&line| (file, line)));
        let mut suspects: Vec<_> = ran.collect();
        let in_cause =
            |file: &str, line: &u32| cause.edits().any(|edit| edit.file == file && edit.lines().contains(line));
        suspects.sort_by_key(|(file, line)| {
            (!cause.clues.frames.contains(&(file.to_string(), *line)), !in_cause(file, line))
        });
        let everyone: Vec<_> = failing.iter().chain(bystanders).map(|id| id.to_string()).collect();
        let mut trials = 0;
        for (file, number) in suspects {
            let source = self.project.head.read(file)?.unwrap_or_default();
            let (lines, index) = (byte_lines(&source), number as usize - 1);
            let Some(line) = lines.get(index).and_then(|line| str::from_utf8(line).ok()) else { continue };
            for variant in variants(line) {
                trials += 1;
                if trials > MOST_TRIALS || !self.has_time() {
                    return Ok(());
                }
                let mut repaired = self.subject.clone();
                repaired.label = format!("{}, with an operator swapped at {file}:{number}", repaired.label);
                let bytes = [&lines[..index], &[variant.as_bytes()], &lines[index + 1..]].concat().concat();
                repaired.files.entry(file.clone()).and_modify(|old| *old = File::made(&bytes, old.kind));
                if !suite::run(self.project, &self.request(&repaired))?.passed(self.test) {
                    continue;
                }
                let all =
                    suite::run(self.project, &Request::some(&repaired, self.clock, Select::InSuite(everyone.clone())))?;
                if everyone.iter().all(|id| all.passed(id)) {
                    cause.explanation =
                        format!("With this line as `{}` they pass again.", text::clip(variant.trim(), 200));
                    (cause.place, cause.before) = (Place::new(HEAD, file, number, number), None);
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Whether the cause names a function or class whose definition the pull request adds.
    fn calls_new_code(&self, cause: &Cause) -> Result<bool> {
        static DEFINITION: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?m)^\s*(?:async def|def|class) (\w+)").unwrap());
        let named: Vec<_> = cause.edits().filter_map(|edit| edit.span()).flat_map(|span| words(&span.new)).collect();
        for change in self.project.changes.iter().filter(|change| cause.clues.ran.contains_key(change.path())) {
            let [before, after] = change.sides(self.project.base, self.project.head)?;
            let defined = |source| {
                DEFINITION.captures_iter(source).filter_map(|found| Some(found.get(1)?.as_bytes())).collect::<Vec<_>>()
            };
            let old = defined(&before);
            if defined(&after).iter().any(|name| named.contains(name) && !old.contains(name)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
