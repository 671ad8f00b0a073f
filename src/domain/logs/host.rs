//! What the host does with logs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::intake::{Details, Log};
use super::part::{CHANGE, FAULT, SILENCE, Text};
use super::question::{self, CONCLUSION, Material, STEP};
use super::survey::noise::{self, Noise};
use super::{Logs, check, controls, intake, plan};
use crate::data::finding::{Basis, Claim, Finding, Place};
use crate::data::grade::Grade;
use crate::data::hash::Sha;
use crate::data::name::Name;
use crate::data::plan::Plan;
use crate::domain::{
    Brief, Document, Domain, Excerpt, Intake, Merged, Options, Planned, Specimen, Subject, Table, Whole,
};
use crate::model::audition::Audition;
use crate::model::question::Question;
use crate::store::inputs::{Inputs, Source};
use crate::store::snapshot::Snapshot;

impl Domain for Logs {
    fn recognise(&self, path: &Path) -> Result<(), String> {
        intake::recognise(path)
    }

    fn is_a_last_resort(&self) -> bool {
        true
    }

    fn is_urgent(&self) -> bool {
        true
    }

    fn joins_paths(&self) -> bool {
        true
    }

    fn take_in(&self, paths: &[PathBuf], options: &Options, snapshot: &Rc<Snapshot>) -> Result<Intake> {
        intake::take_in(paths, options, snapshot)
    }

    fn plan(&self, intake: &Intake, brief: &Brief<'_>, snapshot: &Rc<Snapshot>) -> Result<Planned> {
        plan::plan(intake, brief, snapshot)
    }

    fn question(&self, kind: &str, data: Value) -> Result<Question> {
        ensure!([STEP, CONCLUSION].contains(&kind), "the worker asked a kind of question that does not exist: {kind}");
        Ok(question::triage(kind, &Material::deserialize(data)?).judged_after(controls::audition()))
    }

    fn preview(&self, plan: &Plan, snapshot: &Rc<Snapshot>, _: &BTreeMap<Name, Sha>) -> Result<Vec<Table>> {
        plan::preview(plan, snapshot)
    }

    fn whole(&self, intake: &Intake, _: &Plan, snapshot: &Rc<Snapshot>) -> Result<Whole> {
        let document = |Log { name, pieces, .. }| {
            let (size, source) = (pieces.iter().map(|piece| piece.length).sum(), Source::Folder(snapshot.clone()));
            Document::new(Subject::File(name), size, move || {
                let text = Text { pieces: &pieces, source: &source };
                let (mut whole, mut last) = (String::new(), 1);
                for (number, line) in text.lines(text.span())? {
                    whole += &("\n".repeat((number - std::mem::replace(&mut last, number)) as usize) + &line);
                }
                Ok(whole)
            })
        };
        let documents = Details::deserialize(&intake.details)?.logs.into_iter().map(document).collect();
        Ok(Whole { instructions: include_str!("prompts/whole.txt"), documents })
    }

    fn auditions(&self) -> Vec<Rc<Audition>> {
        vec![controls::audition()]
    }

    fn excerpt(&self, place: &Place, inputs: &Inputs) -> Result<Option<Excerpt>> {
        check::excerpt(place, inputs)
    }

    fn evidence(&self, claim: &Claim, inputs: &Inputs) -> Result<String> {
        check::evidence(claim, inputs)
    }

    fn specimen(&self) -> Specimen {
        controls::SPECIMEN
    }

    fn basis(&self, claim: &Claim, inputs: &Inputs) -> Result<Result<Basis, String>> {
        if ![FAULT, CHANGE, SILENCE].contains(&&*claim.rule) {
            return Ok(Err("logs have no such finding".into()));
        }
        Ok(check::emptiness(claim, inputs)?.map_or(Ok(Basis::Observed), Err))
    }

    fn contradictions(&self, claim: &Claim, inputs: &Inputs) -> Result<Vec<String>> {
        Ok(Vec::from_iter(check::emptiness(claim, inputs)?))
    }

    fn noise(&self, claim: &Claim) -> Option<String> {
        noise::pattern(claim)
    }

    fn is_noise(&self, claim: &Claim, pattern: &str) -> bool {
        noise::template(claim)
            .is_some_and(|template| Noise::new(&[pattern.into()]).is_ok_and(|noise| noise.has(&template)))
    }

    fn summary_request(&self) -> &'static str {
        "Write the summary: the likely root cause, then its effects in the order of time, then what to check next."
    }

    fn merge(&self, _: &Plan, findings: Vec<Finding>, _: &[&Grade], outputs: &Inputs) -> Result<Merged> {
        plan::merge(findings, outputs)
    }
}
