//! `harness run --dry-run`: shows how an input was understood, and works only its gates.

use std::collections::BTreeMap;

use anyhow::Result;

use super::output;
use super::pipeline::Prepared;
use super::workshop::Workshop;
use crate::data::escape::terminal_line;
use crate::data::history;
use crate::data::plan::Plan;
use crate::domain::{self, Table};
use crate::report::terminal::table;
use crate::store::runs::fresh_ids;

/// The workshop's runs folder is a temporary one.
pub async fn rehearse(workshop: &Workshop, mut prepared: Prepared) -> Result<()> {
    let (plan, notes) = (std::mem::take(&mut prepared.orders.plan), std::mem::take(&mut prepared.notes));
    prepared.orders.plan =
        Plan { slices: plan.slices.iter().filter(|slice| slice.gate).cloned().collect(), ..Plan::default() };
    (prepared.orders.setup.models, prepared.orders.setup.cache) = (None, false);
    // It is no run, so it has no friction.
    prepared.orders.setup.replay_of = Some(prepared.orders.setup.run_id.clone());
    let (domain, input) = (domain::named(&prepared.orders.setup.domain)?, prepared.orders.setup.input.clone());
    let job = workshop.publish(prepared, fresh_ids(), false)?;
    let run = workshop.runs.open(&job.orders.setup.run_id);
    let checked = workshop.drive(job).await;
    let outputs = if checked.is_ok() { history::outputs(&run.events()?) } else { BTreeMap::new() };

    let mut blocks = vec![format!("{}\n", terminal_line(&format!("{}: {}", input.name, input.description)))];
    let skipped = plan.skipped.iter().map(|skipped| format!("Skipped {}: {}", skipped.path, skipped.reason));
    let remarks = Table { heading: Vec::new(), rows: skipped.chain(notes).map(|line| vec![line]).collect() };
    let tables = domain.preview(&plan, &run.snapshot, &outputs)?.into_iter().chain([remarks]);
    blocks.extend(tables.filter(|it| !it.rows.is_empty()).map(|it| table(&it.heading, it.rows)));
    workshop.progress.clear();
    output::result(&blocks.join("\n"))?;
    checked.map(drop)
}
