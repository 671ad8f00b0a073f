//! `harness runs`

use anyhow::Result;

use super::environment::{self, Environment};
use super::{Exit, catalog, output, prune};
use crate::data::text::{clip, count};
use crate::report::terminal::table;
use crate::store::index::{self, Row};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// How many to list
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Delete old runs, after showing which
    Prune(prune::Args),
    /// Rebuild runs.jsonl from the run folders
    Reindex,
}

pub fn run(args: &Args, environment: &Environment) -> Result<Exit> {
    let runs = environment::runs(&environment.general_settings()?)?;
    match &args.command {
        _ if !args.json && runs.ids()?.is_empty() => {
            output::diagnostic(&format!("There are no runs in {}.", runs.dir().display()))
        }
        Some(Command::Prune(args)) => prune::run(args, &runs, environment)?,
        Some(Command::Reindex) => {
            let indexed = index::rewrite(runs.dir(), || {
                Ok(runs.ids()?.into_iter().filter_map(|id| catalog::read_row(&runs, id)).collect())
            })?;
            output::result(&format!("Indexed {}.\n", count(indexed, "run")))?;
        }
        None => {
            let rows = catalog::rows(&runs)?;
            let newest = &rows[..rows.len().min(args.limit)];
            output::result(&if args.json { serde_json::to_string_pretty(newest)? + "\n" } else { list(newest) })?;
            if rows.len() > newest.len() {
                output::diagnostic(&format!(
                    "These are the newest {} of {}; --limit lists more.",
                    newest.len(),
                    rows.len()
                ));
            }
        }
    }
    Ok(Exit::Done)
}

pub fn list(rows: &[Row]) -> String {
    let cells = |row: &Row| {
        [
            row.run_id.to_string(),
            row.domain.to_string(),
            clip(&row.input, 24),
            row.findings.to_string(),
            clip(&row.headline, 70),
        ]
    };
    table(&["RUN", "DOMAIN", "INPUT", "FINDINGS", "RESULT"], rows.iter().map(cells))
}
