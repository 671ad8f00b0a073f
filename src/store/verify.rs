//! Checks a run folder against its own hashes. The folder may be a stranger's, so nothing in it is
//! read before it is known to hold only plain files.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;

use anyhow::Result;

use super::run::{MOUNTS, PLAN, REPORT_JSON, REPORT_MARKDOWN, Run, SNAPSHOT};
use super::trace;
use crate::data::event::{Action, Event};
use crate::data::hash::Sha;
use crate::data::history;
use crate::data::plan::Plan;
use crate::data::tree::is_inside;

#[derive(Default)]
pub struct Verified {
    pub events: Vec<Event>,
    pub plan: Plan,
    /// How many files were checked.
    pub files: usize,
    /// Faults in what a replay needs.
    pub damage: Vec<String>,
    /// Faults in the reports, which the trace can give again.
    pub report_damage: Vec<String>,
}

pub fn verify(run: &Run) -> Result<Verified> {
    let mut check = Check { run, found: Verified::default(), stored: HashMap::new(), named: HashSet::new() };
    check.layout()?;
    if check.found.damage.is_empty() {
        check.contents()?;
    }
    Ok(check.found)
}

struct Check<'a> {
    run: &'a Run,
    found: Verified,
    /// The snapshot's files, with their sizes where they match their names.
    stored: HashMap<Sha, Option<u64>>,
    named: HashSet<Sha>,
}

impl Check<'_> {
    fn layout(&mut self) -> Result<()> {
        let mut walk = ignore::WalkBuilder::new(self.run.dir());
        walk.standard_filters(false)
            .filter_entry(|entry| entry.depth() > 1 || entry.file_name() != MOUNTS || entry.path_is_symlink());
        for entry in walk.build() {
            let entry = entry?;
            if !entry.file_type().is_some_and(|kind| kind.is_dir() || kind.is_file()) {
                let name = entry.path().strip_prefix(self.run.dir())?.display();
                self.found.damage.push(format!("{name} is a link or a special file, which no run holds"));
            }
        }
        if !self.run.dir().join(trace::FILE).exists() {
            self.found.damage.push(format!("{} is missing", trace::FILE));
        }
        Ok(())
    }

    fn contents(&mut self) -> Result<()> {
        let scan = trace::scan(&self.run.dir().join(trace::FILE), true)?;
        self.found.damage.extend(scan.damage);
        let events = scan.events;
        match history::setup(&events).map(|setup| self.file(PLAN, &setup.plan)) {
            Ok(Ok(plan)) => {
                match serde_json::from_slice::<Plan>(&plan).map_err(|error| error.to_string()).and_then(Plan::checked) {
                    Ok(plan) => self.found.plan = plan,
                    Err(why) => self.found.damage.push(format!("{PLAN} is not a plan: {why}")),
                }
            }
            Ok(Err(damage)) => self.found.damage.push(damage),
            Err(failure) => self.found.damage.push(failure.cause),
        }
        self.snapshot(&events)?;
        for event in &events {
            if let Action::WorkerEnded { file, sha256, .. } = &event.action {
                let damage = self.file(file, sha256).err();
                self.found.damage.extend(damage);
            }
        }
        // The reports are written after the last event, so where they exist that event must.
        let has_report = [REPORT_JSON, REPORT_MARKDOWN].iter().any(|name| self.run.dir().join(name).exists());
        match history::reports(&events) {
            Some(_) if scan.torn => self.found.damage.push(format!("{} goes on after its last event", trace::FILE)),
            Some(reports) => {
                self.found.report_damage = reports.iter().filter_map(|(name, sha)| self.file(name, sha).err()).collect()
            }
            None if has_report => self.found.damage.push(format!("the end of {} is missing", trace::FILE)),
            None => {}
        }
        self.found.events = events;
        Ok(())
    }

    fn file(&mut self, name: &str, sha: &Sha) -> Result<Vec<u8>, String> {
        self.found.files += 1;
        if !is_inside(name) {
            return Err(format!("the trace names {name}, which is outside the run"));
        }
        let bytes = fs::read(self.run.dir().join(name)).map_err(|_| format!("{name} is missing"))?;
        if Sha::of(&bytes) == *sha { Ok(bytes) } else { Err(format!("{name} was altered")) }
    }

    fn snapshot(&mut self, events: &[Event]) -> Result<()> {
        for entry in fs::read_dir(self.run.dir().join(SNAPSHOT)).into_iter().flatten() {
            let entry = entry?;
            if let Ok(sha) = Sha::try_from(entry.file_name().to_string_lossy().into_owned()) {
                let bytes = fs::read(entry.path()).ok().filter(|bytes| Sha::of(bytes) == sha);
                self.stored.insert(sha, bytes.map(|bytes| bytes.len() as u64));
            }
        }
        self.found.files += self.stored.len();

        let planned = self.found.plan.slices.iter().flat_map(|slice| slice.trees());
        let started = events.iter().filter_map(|event| {
            if let Action::SliceStarted { mounts, .. } = &event.action { Some(mounts) } else { None }
        });
        let trees: BTreeMap<_, _> =
            planned.chain(started.flatten()).map(|(name, tree)| (*tree, name.clone())).collect();
        for (tree, name) in trees {
            if self.stored(&tree, &format!("the file list of {name}")).is_none() {
                continue;
            }
            let Ok(files) = self.run.snapshot.tree(&tree) else {
                self.found.damage.push(format!("{SNAPSHOT}/{tree} is not a file list"));
                continue;
            };
            for (path, entry) in files.iter() {
                if self.stored(&entry.sha256, &format!("{path} in {name}")).is_some_and(|size| size != entry.size)
                    || !is_inside(path)
                {
                    self.found.damage.push(format!("the file list of {name} has a false entry for {path}"));
                }
            }
        }
        for (id, output) in history::outputs(events).into_iter().chain(self.found.plan.given.clone()) {
            self.stored(&output, &format!("the output of {id}"));
        }
        if let Some(premise) = history::setup(events).ok().and_then(|setup| setup.premise) {
            self.stored(&premise, "what the plan was made from");
        }
        let mut others: Vec<_> = self.stored.keys().copied().collect();
        others.sort();
        for sha in others {
            self.stored(&sha, "which nothing refers to");
        }
        Ok(())
    }

    /// The size of an intact file of the snapshot. A fault is named once, by the first `what`.
    fn stored(&mut self, sha: &Sha, what: &str) -> Option<u64> {
        let state = self.stored.get(sha).copied();
        if state.flatten().is_none() && self.named.insert(*sha) {
            self.found.damage.push(format!(
                "{SNAPSHOT}/{sha} ({what}) {}",
                if state.is_none() { "is missing" } else { "was altered" }
            ));
        }
        state.flatten()
    }
}
