//! `harness friction report`

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use crate::cli::{catalog, output};
use crate::data::error::Failure;
use crate::data::finding::Severity;
use crate::data::name::Name;
use crate::data::text::some_of;
use crate::friction::desk::Desk;
use crate::friction::observation::{Kind, Observation, Target};
use crate::friction::reports;

const MOST_CHARS: usize = 4000;

#[derive(clap::Args)]
pub struct Args {
    /// What would have to change
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    target: Target,
    /// A critical one is ready at once
    #[arg(long, value_name = "SEV", ignore_case = true)]
    severity: Severity,
    /// What happened. Students' names and credentials are masked
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    description: String,
    /// The run in which it happened, for a proof to replay
    #[arg(long)]
    run: Option<String>,
    /// The slice of that run
    #[arg(long, value_name = "ID", requires = "run")]
    slice: Option<String>,
    /// The kind of input [default: that of the run]
    #[arg(long, conflicts_with = "run", value_parser = PossibleValuesParser::new(crate::domain::names()))]
    domain: Option<String>,
}

pub fn run(args: &Args, desk: &Desk) -> Result<()> {
    ensure!(!args.description.trim().is_empty(), Failure::input("the description is empty"));
    ensure!(
        args.description.chars().count() <= MOST_CHARS,
        Failure::input(format!("a description can have {MOST_CHARS} characters"))
    );
    let (runs, mut seen) =
        (desk.runs()?, Observation::new(Kind::Report, args.target, args.severity, args.description.clone()));
    seen.domain = args.domain.as_deref().map(Name::new);
    if let Some(run) = args.run.as_deref().map(|run| catalog::find(&runs, run)).transpose()? {
        let setup = run
            .own_setup(&desk.identity)
            .with_context(|| Failure::input(format!("{} is not a run of yours", run.relative_dir())))?;
        let slices = reports::plan(&runs, &setup.run_id).slices;
        let position = |id: &String| {
            let found = slices.iter().zip(1..).find(|(slice, _)| *slice.id == **id || slice.title == *id);
            let hint = format!("it has {}", some_of(&Vec::from_iter(slices.iter().map(|slice| &*slice.id)), 12));
            found
                .map(|(_, at)| at)
                .ok_or_else(|| Failure::input(format!("{} has no slice `{id}`", setup.run_id)).hint(hint))
        };
        seen.slice = args.slice.as_ref().map(position).transpose()?;
        (seen.run, seen.domain) = (Some(setup.run_id), Some(setup.domain));
    }
    let mut seen = [seen];
    reports::admit(&mut seen, &runs)?;
    desk.folder().add(&seen)?;
    output::diagnostic("Recorded. `harness friction status` shows where it stands.");
    Ok(())
}
