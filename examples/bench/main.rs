//! Times every command and route on an input, and on one 10 and 100 times as large. `scripts/bench` runs it.

#![allow(clippy::print_stdout)]

mod baselines;
#[allow(dead_code)]
#[path = "../../tests/suite/support/browser.rs"]
mod browser;
mod explorer;
mod inputs;
mod jobs;
mod stopwatch;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use harness::report::terminal::table;

use self::stopwatch::{Desk, Taken};

#[derive(Parser)]
#[command(name = "scripts/bench")]
pub struct Args {
    #[arg(long, hide = true)]
    program: PathBuf,
    /// A Python that has Drain3
    #[arg(long, hide = true)]
    python: PathBuf,
    /// Where `run` is timed. The other commands use the first
    #[arg(long, value_delimiter = ',', default_value = "podman,local")]
    sandbox: Vec<String>,
    /// Makes every input this many times as large
    #[arg(long, default_value = "1")]
    scale: usize,
    #[arg(default_values = ["pr", "grade", "logs", "friction", "fixes", "rest"])]
    jobs: Vec<Job>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Job {
    Pr,
    Grade,
    Logs,
    Friction,
    /// Proving a fix for friction, and each decision on it
    Fixes,
    /// The commands that take no input
    Rest,
    /// Drawing a large class and a long list of runs, in Chromium
    Drawing,
}

type Work = fn(&mut Desk<'_>, usize) -> Result<()>;

/// Ten times the input may take this many times as long, since times vary.
const LINEAR: f64 = 13.0;

fn main() -> Result<()> {
    let args = Args::parse();
    for job in &args.jobs {
        let (unit, sizes, work): (_, &[usize], Work) = match job {
            Job::Pr => ("modules", &[10, 100, 1000], jobs::pull_request),
            Job::Grade => ("students", &[3, 30, 300], jobs::class),
            Job::Logs => ("MB", &[2, 20, 200], jobs::logs),
            Job::Friction => ("reports", &[200, 2000, 20_000], jobs::friction),
            Job::Fixes => ("MB", &[2, 20, 200], jobs::fixes),
            Job::Rest => ("call", &[1], jobs::rest),
            Job::Drawing => ("students", &[50, 500, 5000], explorer::drawing),
        };
        let (mut heading, mut rows) = (vec![String::new()], Vec::<(String, Vec<Taken>)>::new());
        for size in sizes.iter().map(|size| size * args.scale) {
            let mut desk = Desk::new(&args)?;
            work(&mut desk, size)?;
            heading.push(format!("{size} {unit}"));
            for (at, (name, taken)) in desk.times.into_iter().enumerate() {
                rows.extend((at == rows.len()).then(|| (name, Vec::new())));
                rows[at].1.push(taken);
            }
        }
        let row = |(name, times): (String, Vec<Taken>)| {
            let is_steep = times.windows(2).any(|pair| pair[1].seconds > LINEAR * pair[0].seconds);
            let verdict = if is_steep { "grows faster than its input" } else { "" };
            Vec::from_iter([name].into_iter().chain(times.iter().map(Taken::to_string)).chain([verdict.into()]))
        };
        println!("{}", table(&[], [heading].into_iter().chain(rows.into_iter().map(row))));
    }
    Ok(())
}
