//! A worker's job: cite the leads, make the digest, and run the model's short loop.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::part::{Part, SUSPECTED, Text};
use super::question::{CONCLUSION, Cause, Conclusion, Material, STEP, Step, Tool};
use super::{LOGS, digest};
use crate::data::finding::{Claim, Place, Severity};
use crate::data::injection;
use crate::data::protocol::Evidence;
use crate::domain::Desk;

const TOOL_CALLS: usize = 2;

pub fn gather(desk: &Desk<'_>) -> Result<Evidence> {
    let (part, source) = Part::open(desk.inputs)?;
    let lines = digest::lines(&part, &Text { pieces: &part.pieces, source })?;
    let joined = lines.iter().map(|(_, text)| &**text).collect::<Vec<_>>().join("\n");
    let orders = injection::lines(&joined).into_iter().take(1).map(|row| lines[row as usize - 1].0);
    let orders: Vec<_> = orders.map(|line| injection::claim(Place::new(LOGS, &part.file, line, line))).collect();
    let material = Material { overview: part.overview, excerpt: digest::listing(&lines), tool_results: Vec::new() };
    Ok(Evidence { claims: [part.leads, orders].concat(), output: serde_json::to_value(material)?, trouble: None })
}

pub fn judge(desk: &Desk<'_>, evidence: &Evidence) -> Result<Vec<Claim>> {
    let (part, source) = Part::open(desk.inputs)?;
    let causes = consult(desk, &Text { pieces: &part.pieces, source }, Material::deserialize(&evidence.output)?)?;
    let claim = |Cause { line, quote, explanation }| {
        // Models often copy the listing's margin, and its mark for a cut.
        let quote = String::from(str::trim_matches(&quote, ['…', ' ']).trim_start_matches(&format!("{line}: ")));
        Claim {
            quote,
            ..Claim::new(SUSPECTED, Place::new(LOGS, &part.file, line, line), Severity::Medium, explanation)
        }
    };
    Ok(causes.into_iter().take(1).map(claim).collect())
}

fn consult(desk: &Desk<'_>, text: &Text<'_>, mut material: Material) -> Result<Vec<Cause>> {
    let ask = |kind, material: &Material| desk.host.ask(kind, serde_json::to_value(material)?);
    for _ in 0..TOOL_CALLS {
        let Some(reply) = ask(STEP, &material)? else { return Ok(Vec::new()) };
        let Step { conclusion, tool, argument } = Step::deserialize(reply)?;
        let (name, result) = match tool {
            Tool::Grep if conclusion.findings.is_empty() => ("grep", digest::grep(text, &argument)?),
            Tool::ReadLines if conclusion.findings.is_empty() => ("read_lines", digest::read_lines(text, &argument)?),
            _ => return Ok(conclusion.findings),
        };
        desk.record(name, json!({ "argument": argument }), result.as_str().into())?;
        // Asking again with the same prompt would get the same reply.
        if material.tool_results.contains(&result) {
            break;
        }
        material.tool_results.push(result);
    }
    Ok(ask(CONCLUSION, &material)?.map(Conclusion::deserialize).transpose()?.map_or_default(|reply| reply.findings))
}
