//! Makes what a person or another program reports fit to be stored.

use std::collections::HashSet;
use std::sync::LazyLock;

use anyhow::Result;
use regex::{Captures, Regex};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::observation::{Kind, Observation};
use crate::data::escape::terminal_line;
use crate::data::hash::Sha;
use crate::data::name::Name;
use crate::data::plan::Plan;
use crate::data::secrets;
use crate::data::text::one_line;
use crate::store::index;
use crate::store::run::PLAN;
use crate::store::runs::Runs;

/// The students of so many of the newest grading runs are known, and of as many assignments.
const CLASSES: usize = 10;

pub fn plan(runs: &Runs, id: &Name) -> Plan {
    std::fs::read(runs.open(id).dir().join(PLAN))
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .unwrap_or_default()
}

fn plain(word: &str) -> String {
    word.nfd().filter(|c| !is_combining_mark(*c)).flat_map(char::to_lowercase).collect()
}

/// Whether it has yet to be admitted. Another program may have given it an id.
pub fn is_new(seen: &Observation) -> bool {
    let is_ours = seen.id.len() == 16 && seen.id.bytes().all(|digit| digit.is_ascii_hexdigit());
    seen.id.is_empty() || (seen.kind == Kind::Report && !is_ours)
}

/// Gives each new report an id of ours, and masks its text. Any word of a student's name or id goes, though it may
/// be an ordinary word too. Returns whether there was any.
pub fn admit(observations: &mut [Observation], runs: &Runs) -> Result<bool> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?<address>[\w.+-]+@[\w-]+\.[\w.]+\w)|[\p{L}\p{M}]{2,}|\p{N}{3,}").unwrap());
    let mut new: Vec<_> = observations.iter_mut().filter(|seen| is_new(seen)).collect();
    if new.is_empty() {
        return Ok(false);
    }
    let rows = index::read(runs.dir());
    let (graded, mut inputs) = (rows.values().rev().filter(|row| &*row.domain == "grade"), HashSet::new());
    let distinct = graded.clone().filter(|row| inputs.insert(&row.input));
    let classes = graded.take(CLASSES).chain(distinct.take(CLASSES)).map(|row| &row.run_id);
    let mut known = HashSet::new();
    for id in HashSet::<_>::from_iter(classes.chain(new.iter().filter_map(|seen| seen.run.as_ref()))) {
        for student in plan(runs, id).slices.iter().map(|slice| &slice.task["student"]) {
            let names = [&student["student"], &student["name"]]
                .into_iter()
                .chain(student["aliases"].as_array().into_iter().flatten());
            known.extend(
                names
                    .filter_map(|name| name.as_str())
                    .flat_map(|name| WORD.find_iter(name))
                    .map(|word| plain(word.as_str())),
            );
        }
    }
    known.retain(|word| !["student", "submission", "group", "team"].contains(&&**word));
    let hide = |found: &Captures| match found.name("address") {
        Some(_) => "[address]".into(),
        None if known.contains(&plain(&found[0])) => "[student]".into(),
        None => found[0].to_owned(),
    };
    for seen in &mut new {
        seen.description = terminal_line(&one_line(&WORD.replace_all(&secrets::mask(&seen.description), hide)));
        seen.subject = WORD.replace_all(&secrets::mask(&seen.subject), hide).into();
        seen.after = rows.keys().next_back().cloned().filter(|_| seen.run.is_none());
        seen.id = match &*seen.id {
            "" => format!("{:016x}", getrandom::u64()?),
            theirs => Sha::of(theirs.as_bytes()).short(),
        };
    }
    Ok(true)
}
