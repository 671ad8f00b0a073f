//! The host's checks of claims against the test results.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;

use super::diff::{Change, Hunk};
use super::passes::Passes;
use super::suite::{Outcome, function};
use super::{BASE, CHANGE, CHANGES, HEAD, REGRESSION, listing, observe};
use crate::data::finding::{Basis, Claim};
use crate::store::inputs::Inputs;

pub fn basis(claim: &Claim, inputs: &Inputs) -> Result<Result<Basis, String>> {
    if observe::RULES.contains(&&*claim.rule) {
        return Ok(Ok(Basis::Observed));
    }
    if &*claim.rule != REGRESSION || claim.tests.is_empty() {
        return Ok(Err("it is neither a regression with its tests nor a known observation".into()));
    }
    let passes = Passes::read(inputs)?;
    // A very long id is clipped, and can then no longer be looked up.
    Ok(match claim.tests.iter().find(|id| !passes.regressed(id) && !id.ends_with('…')) {
        Some(id) => Err(format!("the results do not show {id} passing at base and failing at head")),
        None => Ok(Basis::Executed),
    })
}

pub fn contradictions(claim: &Claim, inputs: &Inputs) -> Result<Vec<String>> {
    let changes: Vec<Change> = inputs.mount(CHANGE)?.json(CHANGES)?.unwrap_or_default();
    let place = &claim.place;
    // Removed lines can only be cited by the lines on either side.
    let is_cited = |hunk: &Hunk| {
        let (lines, margin) = (hunk.head_lines(), u32::from(hunk.new.is_empty()));
        place.line < lines.end + margin && lines.start <= place.end_line.saturating_add(margin)
    };
    let cites_the_change =
        changes.iter().filter(|change| change.path() == place.file).flat_map(Change::hunks).any(is_cited);
    let mut problems = against_the_tests(claim, inputs);
    problems.extend((!cites_the_change).then(|| "it cites no line that the pull request changes".into()));
    Ok(problems)
}

/// The diff around a claim, and the top of the file, where its constants and imports are.
pub fn evidence(claim: &Claim, inputs: &Inputs) -> Result<String> {
    const LINES_AROUND: u32 = 25;
    let (place, head) = (&claim.place, inputs.mount(HEAD)?);
    let changes: Vec<Change> = inputs.mount(CHANGE)?.json(CHANGES)?.unwrap_or_default();
    let change =
        changes.iter().find(|change| change.path() == place.file).context("the claim is not about a changed file")?;
    let (first, last) = (place.line.saturating_sub(LINES_AROUND), place.line + LINES_AROUND);
    let source = head.text(&place.file)?.unwrap_or_default();
    let rows = listing::rows(change, inputs.mount(BASE)?, head)?;
    let end = rows.iter().position(|row| row.line > Some(last)).unwrap_or(rows.len());
    let start =
        rows.iter().rposition(|row| row.line.is_some_and(|line| line < first)).map_or(0, |before| before + 1).min(end);
    let shown_from = rows[start..end].iter().find_map(|row| row.line).unwrap_or(1);
    let above = (1..shown_from).zip(source.lines()).filter(|(line, _)| *line <= LINES_AROUND || *line >= first);
    let above = above.map(|(line, text)| listing::Row { line: Some(line), text: listing::numbered(line, ' ', text) });
    let rows: Vec<_> = above.chain(rows.into_iter().take(end).skip(start).take(4 * LINES_AROUND as usize)).collect();
    Ok(listing::render(change, &rows))
}

/// Holds what a model says of existing tests against their results. A suspicion is never
/// contradicted by tests that pass: the head's code can fake those.
fn against_the_tests(claim: &Claim, inputs: &Inputs) -> Vec<String> {
    static SAYS_FAILS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\b(test_\w+)\W*(?:now |is |will |to )*(?:fail|break|broken)|\b(?:breaks?|fails?|failing)(?: the)?(?: test)?\W+(test_\w+)").unwrap()
    });
    static SAYS_PASSES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)\b(test_\w+)\W*(?:still |now |is )*pass").unwrap());
    static SAYS_ALL_PASS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)\ball (?:the |existing )*tests (?:still )?pass").unwrap());
    let words = format!("{} {}", claim.title, claim.detail);
    let Some(passes) = words.to_lowercase().contains("test").then(|| Passes::read(inputs).ok()).flatten() else {
        return Vec::new();
    };
    let named = |name: &str| -> Vec<&str> {
        let is_named = |id: &&str| function(id).split(['/', ':', '.']).any(|part| part == name);
        passes.base.tests.iter().chain(&passes.head.tests).map(|test| &*test.id).filter(is_named).collect()
    };
    let fails = |id: &&str| passes.head.failure(id).is_some() || passes.cross().failure(id).is_some();
    let mut problems = Vec::new();
    for (_, [name]) in SAYS_FAILS.captures_iter(&words).map(|found| found.extract()) {
        let tests = named(name);
        if !tests.is_empty() && !tests.iter().any(fails) {
            problems.push(format!("it says that {name} fails, but that test does not"));
        }
    }
    for (_, [name]) in SAYS_PASSES.captures_iter(&words).map(|found| found.extract()) {
        if named(name).iter().any(|id| passes.head.failure(id).is_some()) {
            problems.push(format!("it says that {name} passes, but that test fails"));
        }
    }
    if SAYS_ALL_PASS.is_match(&words) && passes.head.count(|outcome| matches!(outcome, Outcome::Failed(_))) > 0 {
        problems.push("it says that all tests pass, but some fail".into());
    }
    problems
}
