//! `harness doctor`

mod models;
mod sandbox;

use anyhow::Result;
use console::style;
use serde::Serialize;

use super::environment::Environment;
use super::{Exit, output};
use crate::data::error::{Failure, Interrupted};
use crate::data::escape::terminal_line;
use crate::data::settings::SandboxKind;

#[derive(clap::Args)]
pub struct Args {
    /// The sandbox to check [default: auto]
    #[arg(long, env = "HARNESS_SANDBOX", hide_env_values = true)]
    sandbox: Option<SandboxKind>,
    /// Check your own image instead of the default one
    #[arg(long, value_name = "NAME", env = "HARNESS_IMAGE", hide_env_values = true)]
    image: Option<String>,
    /// Leave out Ollama and the models
    #[arg(long)]
    no_model: bool,
    /// Hold every model's auditions now, even those that were held before
    #[arg(long, conflicts_with = "no_model")]
    audition: bool,
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Ok,
    /// Runs work, though not as the user may expect.
    Note,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    state: State,
    detail: String,
    fix: Option<String>,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn add(&mut self, name: &'static str, state: State, detail: String, fix: Option<String>) {
        self.0.push(Check { name, state, detail, fix });
    }

    fn pass(&mut self, name: &'static str, detail: String) {
        self.add(name, State::Ok, detail, None);
    }

    /// `fix` is for an error that brings none of its own.
    fn trouble(&mut self, name: &'static str, state: State, error: &anyhow::Error, fix: &str) {
        let own = error.downcast_ref::<Failure>().and_then(|failure| failure.hint.as_deref());
        self.add(name, state, format!("{error:#}"), Some(own.unwrap_or(fix).into()));
    }

    /// Returns nothing after a failure, since later checks would only repeat it.
    fn require<T>(&mut self, name: &'static str, result: Result<T>, fix: &str) -> Option<T> {
        result.inspect_err(|error| self.trouble(name, State::Failed, error, fix)).ok()
    }

    fn render(&self) -> String {
        let line = |check: &Check| {
            let state = match check.state {
                State::Ok => style("ok    ").green(),
                State::Note => style("note  ").yellow(),
                State::Failed => style("FAILED").red().bold(),
            };
            let fix = check.fix.iter().map(|fix| format!("{:20}{} {}\n", "", style("fix:").cyan(), terminal_line(fix)));
            format!("{state} {:12} {}\n{}", check.name, terminal_line(&check.detail), fix.collect::<String>())
        };
        self.0.iter().map(line).collect()
    }
}

pub async fn run(args: &Args, mut environment: Environment) -> Result<Exit> {
    environment.overrides.set("sandbox", args.sandbox);
    environment.overrides.set("image.name", args.image.as_ref());
    let (settings, mut checks) = (environment.general_settings()?, Checks::default());
    let stop = super::workshop::stop_signal()?;
    sandbox::check(&environment, &settings, &stop, &mut checks).await;
    if !args.no_model {
        stop.run_until_cancelled(models::check(&environment, &settings, args.audition, &mut checks)).await;
    }
    anyhow::ensure!(!stop.is_cancelled(), Interrupted);
    output::result(&if args.json { serde_json::to_string_pretty(&checks.0)? + "\n" } else { checks.render() })?;
    Ok(if checks.0.iter().any(|check| check.state == State::Failed) { Exit::Failed } else { Exit::Done })
}
