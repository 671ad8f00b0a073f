//! Finds an earlier run's accepted result for a slice. An entry only points at that run, and is
//! sealed, so that nobody else can plant a result.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::identity::Identity;
use super::private;
use super::run::Run;
use super::runs::Runs;
use crate::data::event::{Action, Event};
use crate::data::hash::Sha;
use crate::data::history;
use crate::data::name::Name;

#[derive(Serialize, Deserialize)]
struct Entry {
    run_id: Name,
    seal: Sha,
}

/// How many runs an entry remembers, in case the newest are deleted.
const SOURCES: usize = 4;

pub struct Cache<'a> {
    dir: PathBuf,
    runs: &'a Runs,
    identity: &'a Identity,
    /// The events of each earlier run that was looked into, by slice.
    opened: RefCell<HashMap<Name, HashMap<Name, Vec<Event>>>>,
}

impl<'a> Cache<'a> {
    pub fn open(runs: &'a Runs, identity: &'a Identity) -> Option<Self> {
        Some(Self { dir: runs.shared("results")?, runs, identity, opened: RefCell::default() })
    }

    fn seal(&self, key: &Sha, events: &[&Event]) -> Result<Sha> {
        Ok(self.identity.seal(key, &serde_json::to_vec(events)?))
    }

    fn entries(path: &Path) -> Vec<Entry> {
        fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    pub fn keep(&self, key: &Sha, run_id: &Name, events: &[&Event]) -> Result<()> {
        let (path, newest) =
            (self.dir.join(key.to_string()), Entry { run_id: run_id.clone(), seal: self.seal(key, events)? });
        let entries: Vec<_> = [newest].into_iter().chain(Self::entries(&path)).take(SOURCES).collect();
        Ok(private::write(&path, &serde_json::to_vec(&entries)?)?)
    }

    /// An earlier run and its events for the slice, with their files brought into `into`. Whatever
    /// is wrong with that run, the slice is simply worked again.
    pub fn fetch(&self, key: &Sha, slice: &Name, into: &Run) -> Option<(Name, Vec<Event>)> {
        Self::entries(&self.dir.join(key.to_string())).into_iter().find_map(|entry| self.take(entry, key, slice, into))
    }

    fn take(&self, entry: Entry, key: &Sha, slice: &Name, into: &Run) -> Option<(Name, Vec<Event>)> {
        let from = self.runs.open(&entry.run_id);
        let mut opened = self.opened.borrow_mut();
        let slices = opened.entry(entry.run_id.clone()).or_insert_with(|| {
            let events = from.events().unwrap_or_default();
            history::by_slice(&events)
                .into_iter()
                .map(|(id, events)| (id.clone(), events.into_iter().cloned().collect()))
                .collect()
        });
        let events = slices.remove(slice)?;
        (self.seal(key, &Vec::from_iter(&events)).ok()? == entry.seal && bring(&events, &from, into).is_ok())
            .then_some((entry.run_id, events))
    }

    /// Forgets the entries whose runs are gone.
    pub fn tidy(&self) -> Result<()> {
        for file in fs::read_dir(&self.dir)? {
            let path = file?.path();
            if Self::entries(&path).iter().all(|entry| !self.runs.open(&entry.run_id).dir().exists()) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

fn bring(events: &[Event], from: &Run, into: &Run) -> Result<()> {
    for event in events {
        match &event.action {
            Action::WorkerEnded { file, sha256, .. } => {
                let bytes = fs::read(from.dir().join(file))?;
                ensure!(Sha::of(&bytes) == *sha256);
                into.write(file, &bytes)?;
            }
            Action::SliceFinished { result } => {
                result.output.iter().try_for_each(|output| into.snapshot.copy(&from.snapshot, output))?
            }
            _ => {}
        }
    }
    Ok(())
}
