//! The model's short loop over one part of the diff.

use anyhow::Result;
use serde::Deserialize;

use super::listing::Part;
use super::passes::Passes;
use super::project::Project;
use super::question::{Bug, CONCLUSION, Conclusion, Material, PARTICULARS, STEP, Step, Tool, Verdict, Weight};
use super::suite::Outcome;
use super::tools::Tools;
use super::{CHANGE, DESCRIPTION, HEAD};
use crate::data::finding::{Claim, Place, Severity};
use crate::data::protocol::Evidence;
use crate::data::text::{clip, some_of};

const TOOL_CALLS: usize = 2;
const MOST_FINDINGS: usize = 3;
const DESCRIPTION_CHARS: usize = 1200;

pub fn gather(project: &Project<'_>, parts: &[Part]) -> Result<Evidence> {
    let tools = Tools::new(project);
    // Small models dwell on what comes first, so that is the code that no test runs.
    let mut parts = parts.to_vec();
    parts.sort_by_key(|part| !tools.passes.as_ref().is_some_and(|passes| passes.head.not_run.contains_key(&part.file)));
    let mut files: Vec<_> = parts.iter().map(|part| part.file.clone()).collect();
    files.dedup();
    let description = project.desk.inputs.mount(CHANGE)?.text(DESCRIPTION)?.unwrap_or_default();
    let material = Material {
        description: clip(description.replace('\r', "").trim(), DESCRIPTION_CHARS),
        tests: tools
            .passes
            .as_ref()
            .map_or("The tests could not run.".into(), |passes| test_results(project, passes, &files)),
        diff: parts.iter().map(|part| tools.diff_of(part)).collect::<Result<Vec<_>>>()?.join("\n\n"),
        files,
        tool_results: Vec::new(),
    };
    Ok(Evidence { output: serde_json::to_value(material)?, ..Evidence::default() })
}

fn test_results(project: &Project<'_>, passes: &Passes, files: &[String]) -> String {
    let passed = passes.head.count(|outcome| *outcome == Outcome::Passed);
    let mut lines = vec![format!("{passed} of {} tests pass on the new code.", passes.head.tests.len())];
    let regressed: Vec<_> =
        passes.base.tests.iter().filter(|test| passes.regressed(&test.id)).map(|test| clip(&test.id, 120)).collect();
    if !regressed.is_empty() {
        lines.push(format!("These fail, which is already reported: {}", some_of(&regressed, 4)));
    }
    for (file, not_run) in passes.head.not_run.iter().filter(|(file, _)| files.contains(file) && passes.head.ran()) {
        let shown =
            not_run.iter().filter(|&&line| project.desk.slice.scope.allows(&Place::new(HEAD, file, line, line)));
        let numbers: Vec<_> = shown.map(u32::to_string).collect();
        if !numbers.is_empty() {
            lines.push(format!("No test runs these lines of {file}: {}", some_of(&numbers, 20)));
        }
    }
    lines.join("\n")
}

pub fn judge(project: &Project<'_>, evidence: &Evidence) -> Result<Vec<Claim>> {
    let tools = Tools::new(project);
    let bugs = consult(&tools, Material::deserialize(&evidence.output)?)?;
    bugs.into_iter().take(MOST_FINDINGS).map(|bug| claim(&tools, bug)).collect()
}

fn consult(tools: &Tools<'_>, mut material: Material) -> Result<Vec<Bug>> {
    let ask = |kind, material: &Material| tools.project.desk.host.ask(kind, serde_json::to_value(material)?);
    for _ in 0..TOOL_CALLS {
        let Some(reply) = ask(STEP, &material)? else { return Ok(Vec::new()) };
        let step = Step::deserialize(reply)?;
        match step.tool == Tool::None {
            is_done if !step.findings.is_empty() || (is_done && step.verdict != Some(Verdict::Buggy)) => {
                return Ok(step.findings);
            }
            true => break,
            false => {}
        }
        let result = tools.call(step.tool, &step.argument)?;
        // Asking again with the same prompt would get the same reply.
        if material.tool_results.contains(&result) {
            break;
        }
        material.tool_results.push(result);
    }
    for kind in [CONCLUSION, PARTICULARS] {
        match ask(kind, &material)?.map(Conclusion::deserialize).transpose()? {
            Some(Conclusion { verdict: Some(Verdict::Buggy), findings, .. }) if findings.is_empty() => {}
            reply => return Ok(reply.map_or_default(|conclusion| conclusion.findings)),
        }
    }
    Ok(Vec::new())
}

fn claim(tools: &Tools<'_>, bug: Bug) -> Result<Claim> {
    // Models often copy the listing's margin along with the code.
    let margin = |line: &str, number: u32| {
        let line = line.trim_start();
        let line = line.strip_prefix(&format!("{number} ")).unwrap_or(line).trim_start();
        line.strip_prefix('+').unwrap_or(line).to_owned()
    };
    let lines: Vec<_> = bug
        .quote
        .trim()
        .lines()
        .enumerate()
        .map(|(offset, line)| margin(line, bug.line.saturating_add(offset as u32)))
        .collect();
    let place = Place::new(HEAD, &bug.file, bug.line, bug.line.saturating_add(lines.len().max(1) as u32 - 1));
    let severity = match bug.severity {
        Weight::Low => Severity::Low,
        Weight::Medium => Severity::Medium,
        Weight::High => Severity::High,
    };
    let exhibits = if tools.project.desk.slice.scope.allows(&place) { tools.try_test(&bug.test)? } else { None };
    let claim = Claim::new("suspected-bug", place, severity, bug.problem);
    Ok(Claim {
        quote: lines.join("\n"),
        detail: bug.example.trim().to_owned(),
        exhibits: exhibits.into_iter().collect(),
        ..claim
    })
}
