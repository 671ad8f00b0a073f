//! The command line: the only place that prints or reads the environment.

mod catalog;
mod diff;
mod doctor;
mod environment;
mod eval;
mod explore;
mod export;
mod family;
mod friction;
mod image;
mod init;
mod models;
mod output;
mod pipeline;
mod prepare;
mod progress;
mod prune;
mod rehearsal;
mod replay;
mod resume;
mod review;
mod run;
mod runs;
mod sandboxes;
mod shell;
mod show;
mod stored;
mod verify;
mod workshop;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::environment::Environment;
use crate::data::error::{Failure, Fault, Interrupted};
use crate::worker;

/// Reviews pull requests, grades submissions and triages logs in sandboxes with local models, and checks what the models say.
#[derive(Parser)]
#[command(name = "harness", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Where runs are kept [default: runs]
    #[arg(
        long,
        global = true,
        value_name = "DIR",
        env = "HARNESS_RUNS_DIR",
        hide_env_values = true,
        display_order = 90
    )]
    runs_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Review pull requests, grade assignments, or triage logs
    Run(Box<run::Args>),
    /// Run a recorded run's slices again, in fresh sandboxes
    Replay(replay::Args),
    /// Finish a run that was interrupted
    Resume(resume::Args),
    /// Compare two runs slice by slice
    Diff(diff::Args),
    /// Check a run's files and trace against their hashes
    Verify(verify::Args),
    /// List the runs, newest first
    Runs(runs::Args),
    /// Print a run's report
    Show(show::Args),
    /// Show the runs in a browser: each as a graph, with its results
    Explore(explore::Args),
    /// Decide what a grading run has left to a person
    Review(review::Args),
    /// Write a run's report, grades or feedback in another format
    Export(export::Args),
    /// Turn repeated mistakes into fixes that you approve
    Friction(friction::Args),
    /// Score harness, models or settings on inputs with known answers
    Eval(eval::Args),
    /// Check the sandbox, the image, containment, Ollama and the models, and say how to fix each
    Doctor(doctor::Args),
    /// Write a commented harness.toml
    Init(init::Args),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Manage the worker's image
    #[command(subcommand)]
    Image(image::Command),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done,
    Flagged,
    BadInput,
    Failed,
    Interrupted,
    Shell(u8),
}

impl Exit {
    fn status(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Flagged => 1,
            Self::BadInput => 2,
            Self::Failed => 3,
            Self::Interrupted => 130,
            Self::Shell(status) => status,
        }
    }
}

pub fn main() -> ExitCode {
    // The worker is no command for people, so neither help nor completions know of it.
    let ended = match std::env::args_os().nth(1).is_some_and(|first| first == "worker") {
        true => worker::main(std::env::args().skip(2).collect()).map(|()| Exit::Done),
        false => dispatch(Cli::parse()),
    };
    let exit = ended.unwrap_or_else(|error| {
        if error.is::<Interrupted>() {
            return Exit::Interrupted;
        }
        let failure = error.downcast_ref::<Failure>();
        output::error(&format!("{error:#}"), failure.and_then(|failure| failure.hint.as_deref()));
        if failure.is_some_and(|failure| failure.fault == Fault::Input) { Exit::BadInput } else { Exit::Failed }
    });
    ExitCode::from(exit.status())
}

fn dispatch(cli: Cli) -> Result<Exit> {
    // These must work while the settings are broken, and quickly.
    match &cli.command {
        Command::Init(args) => return init::run(args),
        Command::Completions { shell } => return completions(*shell),
        _ => {}
    }
    let environment = Environment::read(cli.runs_dir.as_deref())?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (janitor, starts_workers) = (
            environment.clone(),
            matches!(
                cli.command,
                Command::Run(_) | Command::Eval(_) | Command::Replay(_) | Command::Resume(_) | Command::Image(_)
            ),
        );
        if let Err(error) = janitor.sweep().await {
            output::diagnostic(&format!("What an earlier command left behind could not be removed yet: {error:#}"));
        }
        let exit = match cli.command {
            Command::Run(args) => run::run(&args, environment).await,
            Command::Replay(args) => replay::run(&args, environment).await,
            Command::Resume(args) => resume::run(&args, environment).await,
            Command::Diff(args) => diff::run(&args, &environment),
            Command::Verify(args) => verify::run(&args, &environment),
            Command::Runs(args) => runs::run(&args, &environment),
            Command::Show(args) => show::run(&args, &environment),
            Command::Explore(args) => explore::run(&args, &environment).await,
            Command::Review(args) => review::run(&args, &environment),
            Command::Export(args) => export::run(&args, &environment),
            Command::Friction(args) => friction::run(&args, environment).await,
            Command::Eval(args) => eval::run(&args, environment).await,
            Command::Image(command) => image::run(&command, environment).await,
            Command::Doctor(args) => doctor::run(&args, environment).await,
            Command::Init(_) | Command::Completions { .. } => unreachable!("these returned above"),
        };
        // The engine may have been slow to create what a killed command asked for.
        if starts_workers {
            let _ = janitor.sweep().await;
        }
        exit
    })
}

fn completions(shell: clap_complete::Shell) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "harness", &mut script);
    output::result(&String::from_utf8(script)?).map(|()| Exit::Done)
}
