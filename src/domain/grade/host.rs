//! What the host does with an assignment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use serde_json::Value;

use super::{Assignments, intake, marks, merge, plan, polls, preview, whole};
use crate::data::finding::Finding;
use crate::data::grade::Grade;
use crate::data::hash::Sha;
use crate::data::name::Name;
use crate::data::plan::{Plan, Slice};
use crate::domain::{Brief, Domain, Intake, Merged, Options, Planned, Poll, Ruling, Specimen, Table, Whole};
use crate::store::inputs::Inputs;
use crate::store::snapshot::Snapshot;

impl Domain for Assignments {
    fn recognise(&self, path: &Path) -> Result<(), String> {
        intake::has_rubric(path)
            .then_some(())
            .ok_or_else(|| format!("an assignment is a folder with a {}", intake::RUBRIC))
    }

    fn joins_paths(&self) -> bool {
        false
    }

    fn take_in(&self, paths: &[PathBuf], options: &Options, snapshot: &Rc<Snapshot>) -> Result<Intake> {
        intake::take_in(&paths[0], options, snapshot)
    }

    fn plan(&self, intake: &Intake, brief: &Brief<'_>, snapshot: &Rc<Snapshot>) -> Result<Planned> {
        plan::plan(intake, brief, snapshot)
    }

    fn polls(&self, slice: &Slice, inputs: &Inputs) -> Result<Vec<Poll>> {
        polls::polls(slice, inputs)
    }

    fn grade(
        &self,
        slice: &Slice,
        output: Option<&Value>,
        rulings: &[Ruling],
        inputs: &Inputs,
    ) -> Result<Option<Grade>> {
        marks::grade(slice, output, rulings, inputs)
    }

    fn preview(&self, plan: &Plan, snapshot: &Rc<Snapshot>, outputs: &BTreeMap<Name, Sha>) -> Result<Vec<Table>> {
        preview::preview(plan, snapshot, outputs)
    }

    fn whole(&self, intake: &Intake, plan: &Plan, snapshot: &Rc<Snapshot>) -> Result<Whole> {
        whole::whole(intake, plan, snapshot)
    }

    fn specimen(&self) -> Specimen {
        polls::SPECIMEN
    }

    fn merge(&self, plan: &Plan, findings: Vec<Finding>, grades: &[&Grade], outputs: &Inputs) -> Result<Merged> {
        merge::merge(plan, findings, grades, outputs)
    }
}
