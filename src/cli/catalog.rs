//! Lists runs and finds one by what the user calls it.

use std::path::Path;

use anyhow::Result;

use super::output;
use crate::data::error::Failure;
use crate::data::name::Name;
use crate::data::text::some_of;
use crate::records;
use crate::store::index::Row;
use crate::store::run::Run;
use crate::store::runs::{Runs, is_an_id};

fn mention(_: &Name, damage: anyhow::Error) {
    output::diagnostic(&format!("{damage:#}"));
}

/// Reads a run's row from its folder. A damaged run is mentioned, and hides no other.
pub fn read_row(runs: &Runs, id: Name) -> Option<Row> {
    records::row(runs, &id).map_err(|damage| mention(&id, damage)).ok()
}

/// All runs, newest first.
pub fn rows(runs: &Runs) -> Result<Vec<Row>> {
    records::rows(runs, mention)
}

/// Finds a run by its folder, its id, a unique prefix of that, or `latest`.
pub fn find(runs: &Runs, wanted: &str) -> Result<Run> {
    // A pull request could commit a folder named `latest`.
    if wanted != "latest" && Run::is_at(Path::new(wanted)) {
        return Ok(Run::at(Path::new(wanted).canonicalize()?));
    }
    let mut ids = if wanted == "latest" {
        let is_candidate = |row: &Row| {
            row.parent_run_id.as_ref().is_none_or(|parent| !runs.open(parent).dir().exists())
                && runs.open(&row.run_id).is_private()
        };
        rows(runs)?.into_iter().find(is_candidate).map(|row| row.run_id).into_iter().collect()
    } else {
        // The whole id of a run that is gone must not stand for its replay.
        let is_whole = is_an_id(wanted);
        runs.ids()?
            .into_iter()
            .filter(|id| if is_whole { **id == *wanted } else { id.starts_with(wanted) })
            .collect::<Vec<_>>()
    };
    // A run's replays and children begin with its id, and do not make it ambiguous.
    if ids.iter().all(|id| id.starts_with(&*ids[0])) {
        ids.truncate(1);
    }
    let cause = match &ids[..] {
        [id] => return Ok(runs.open(id)),
        [] => format!("there is no run `{wanted}` in {}", runs.dir().display()),
        _ => format!("`{wanted}` could be {}", some_of(&ids.iter().map(|id| &**id).collect::<Vec<_>>(), 4)),
    };
    Err(Failure::input(cause).hint("`harness runs` lists the runs").into())
}
