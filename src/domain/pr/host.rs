//! What the host does with a pull request.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::diff::Change;
use super::{
    BASE, CHANGE, CHANGES, DESCRIPTION, HEAD, PullRequests, check, controls, intake, listing, merge, plan, question,
};
use crate::data::error::Failure;
use crate::data::finding::{Basis, Claim, Finding};
use crate::data::grade::Grade;
use crate::data::plan::{Plan, Slice};
use crate::data::secrets;
use crate::data::text::{decode, is_binary};
use crate::domain::{Brief, Document, Domain, Intake, Listing, Merged, Options, Planned, Specimen, Subject, Whole};
use crate::model::audition::Audition;
use crate::model::question::Question;
use crate::store::inputs::Inputs;
use crate::store::snapshot::Snapshot;

impl Domain for PullRequests {
    fn recognise(&self, path: &Path) -> Result<(), String> {
        intake::form(path).map(drop)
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

    fn question(&self, kind: &str, data: Value) -> Result<Question> {
        Ok(question::render(kind, data)?.judged_after(controls::audition()))
    }

    fn changes(&self, plan: &Plan, snapshot: &Rc<Snapshot>) -> Result<Vec<Listing>> {
        const MOST_ROWS: usize = 3000;
        let has_all = |slice: &&Slice| [BASE, HEAD, CHANGE].iter().all(|mount| slice.mounts.contains_key(*mount));
        let Some(slice) = plan.slices.iter().find(has_all) else { return Ok(Vec::new()) };
        let inputs = Inputs::in_snapshot(snapshot, &slice.mounts)?;
        let list = |change: &Change| {
            let rows = listing::rows(change, inputs.mount(BASE)?, inputs.mount(HEAD)?)?;
            // A key takes several rows, so they are masked together.
            let texts = rows.iter().take(MOST_ROWS).map(|row| row.parts().1).collect::<Vec<_>>().join("\n");
            let masked = secrets::mask(&texts);
            let shown = rows.iter().zip(masked.split('\n')).map(|(row, text)| (row.line, row.parts().0, text.into()));
            let more = rows.len().saturating_sub(MOST_ROWS);
            Ok(Listing { file: change.path().into(), old_file: change.old.clone(), rows: shown.collect(), more })
        };
        inputs.mount(CHANGE)?.json::<Vec<Change>>(CHANGES)?.iter().flatten().map(list).collect()
    }

    fn whole(&self, intake: &Intake, _: &Plan, snapshot: &Rc<Snapshot>) -> Result<Whole> {
        let inputs = Inputs::in_snapshot(snapshot, &intake.trees)?;
        let (base, head, change) = (inputs.mount(BASE)?, inputs.mount(HEAD)?, inputs.mount(CHANGE)?);
        let mut documents = vec![Document::background("description", change.text(DESCRIPTION)?.unwrap_or_default())];
        let changes = change.json::<Vec<Change>>(CHANGES)?.unwrap_or_default();
        ensure!(!changes.is_empty(), Failure::input("its base and its head are the same"));
        for change in &changes {
            documents.push(Document::background("diff", listing::render(change, &listing::rows(change, base, head)?)));
        }
        let gone = changes.into_iter().filter_map(|change| change.old).filter(|path| !head.has(path));
        let unlisted = gone.chain([DESCRIPTION.into()]).map(Subject::Unlisted);
        documents.extend(unlisted.map(|file| Document::new(file, 0, || Ok(String::new()))));
        documents.extend(head.files.iter().map(|(path, entry)| {
            let (source, sha) = (head.source.clone(), entry.sha256);
            let text = move || {
                Ok(Some(source.read(&sha)?)
                    .filter(|bytes| !is_binary(bytes))
                    .map_or_default(|bytes| decode(&bytes).into()))
            };
            Document::new(Subject::File(path.clone()), 0, text)
        }));
        Ok(Whole { instructions: include_str!("prompts/whole.txt"), documents })
    }

    fn auditions(&self) -> Vec<Rc<Audition>> {
        vec![controls::audition()]
    }

    fn evidence(&self, claim: &Claim, inputs: &Inputs) -> Result<String> {
        check::evidence(claim, inputs)
    }

    fn specimen(&self) -> Specimen {
        controls::SPECIMEN
    }

    fn basis(&self, claim: &Claim, inputs: &Inputs) -> Result<Result<Basis, String>> {
        check::basis(claim, inputs)
    }

    fn contradictions(&self, claim: &Claim, inputs: &Inputs) -> Result<Vec<String>> {
        check::contradictions(claim, inputs)
    }

    fn merge(&self, plan: &Plan, findings: Vec<Finding>, _: &[&Grade], outputs: &Inputs) -> Result<Merged> {
        Ok(merge::merge(plan, findings, outputs))
    }
}
