//! `harness diff`

use anyhow::Result;
use serde_json::json;

use super::environment::Environment;
use super::{Exit, output};
use crate::data::escape::terminal_line;
use crate::data::event::Event;
use crate::data::history;
use crate::data::setup::Setup;
use crate::report::difference::Difference;
use crate::store::run::Run;

#[derive(clap::Args)]
pub struct Args {
    /// The earlier run: its folder, its id, a unique prefix of that, or `latest`
    a: String,
    /// The later run
    b: String,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
}

/// The events of a run, or of each of its children.
fn members(run: &Run) -> Result<Vec<(Setup, Vec<Event>)>> {
    let read = |run: &Run| {
        let events = run.events()?;
        anyhow::Ok((history::setup(&events)?.clone(), events))
    };
    let own = read(run)?;
    let children = own.0.children.iter().map(|id| read(&run.child(&own.0.run_id, id)?)).collect::<Result<Vec<_>>>()?;
    Ok(if children.is_empty() { vec![own] } else { children })
}

pub fn run(args: &Args, environment: &Environment) -> Result<Exit> {
    let (before, mut after) = (members(&environment.find(&args.a)?)?, members(&environment.find(&args.b)?)?);
    let is_one_pair = before.len() == 1 && after.len() == 1;
    let (mut differences, mut unpaired) = (Vec::new(), Vec::new());
    for (a, events) in before {
        let replay = after
            .iter()
            .position(|(b, _)| b.replay_of.as_ref() == Some(&a.run_id) || a.replay_of.as_ref() == Some(&b.run_id));
        match replay.or_else(|| after.iter().position(|(b, _)| is_one_pair || b.input.name == a.input.name)) {
            Some(position) => differences.push(Difference::between(&events, &after.remove(position).1)?),
            None => unpaired.push(a),
        }
    }
    unpaired.extend(after.into_iter().map(|(b, _)| b));
    if args.json {
        let unpaired: Vec<_> = unpaired.iter().map(|setup| &setup.run_id).collect();
        output::result(&format!("{:#}\n", json!({"differences": differences, "unpaired": unpaired})))?;
    } else {
        let alone = unpaired
            .iter()
            .map(|setup| format!("{} ({}) has no counterpart.\n", terminal_line(&setup.input.name), setup.run_id));
        output::result(&differences.iter().map(Difference::render).chain(alone).collect::<Vec<_>>().join("\n"))?;
    }
    Ok(Exit::Done)
}
