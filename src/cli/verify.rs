//! `harness verify`

use anyhow::Result;

use super::environment::Environment;
use super::{Exit, output};
use crate::data::escape::terminal_line;
use crate::data::history;
use crate::data::text::count;
use crate::store::run::Run;
use crate::store::verify::verify;

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder, its id, a unique prefix of that, or `latest`
    #[arg(default_value = "latest")]
    run: String,
}

pub fn run(args: &Args, environment: &Environment) -> Result<Exit> {
    Ok(if is_intact(&environment.find(&args.run)?)? { Exit::Done } else { Exit::Flagged })
}

fn is_intact(run: &Run) -> Result<bool> {
    let verified = verify(run)?;
    let mut damage = [verified.damage, verified.report_damage].concat();
    let mut children_intact = true;
    let setup = history::setup(&verified.events);
    for child in setup.iter().flat_map(|setup| setup.children.iter().map(|id| run.child(&setup.run_id, id))) {
        match child {
            Ok(child) => children_intact &= is_intact(&child)?,
            Err(error) => damage.push(error.to_string()),
        }
    }
    let state = if history::reports(&verified.events).is_some() { "intact" } else { "intact, and not finished" };
    let mut lines = vec![match damage.len() {
        0 => format!(
            "{} is {state}: {} and {} match their hashes.",
            run.relative_dir(),
            count(verified.events.len(), "event"),
            count(verified.files, "file")
        ),
        _ => format!("{} is damaged:", run.relative_dir()),
    }];
    lines.extend(damage.iter().map(|damage| format!("  {damage}")));
    output::result(&lines.iter().map(|line| terminal_line(line) + "\n").collect::<String>())?;
    Ok(damage.is_empty() && children_intact)
}
