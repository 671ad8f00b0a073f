//! `harness friction`

mod report;
mod trial;

use std::io::{BufRead, IsTerminal};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use super::environment::{EngineArgs, Environment};
use super::{Exit, output};
use crate::data::error::Failure;
use crate::data::name::Name;
use crate::data::text::count;
use crate::friction::card::{Card, Findings};
use crate::friction::decide::Decision;
use crate::friction::desk::{Desk, Drained};
use crate::friction::fix::{Fix, Knob};
use crate::friction::pattern::{Pattern, State};
use crate::friction::status::Status;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Record something that got in the way
    Report(report::Args),
    /// File the buffer's observations under patterns
    Wrap,
    /// List the patterns, and what each lesson costs
    Status {
        /// With the archive
        #[arg(long)]
        all: bool,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a pattern's card
    Show {
        id: u32,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Propose a fix, try it in a replay, and print the card
    Propose {
        /// The pattern [default: all that are ready]
        id: Option<u32>,
        #[command(flatten)]
        engine: EngineArgs,
        #[command(flatten)]
        own: Own,
    },
    /// Go through the cards that are ready, and decide each
    Review(EngineArgs),
    /// Write the proposed change, after trying it if that is still to do
    Apply(Approval),
    /// Replace the applied fix by a stronger one
    Strengthen(Approval),
    /// Turn a pattern or a proposal down
    Dismiss { id: u32 },
    /// Put a pattern off
    Later { id: u32 },
    /// Take an applied fix out
    Revert { id: u32 },
    /// Take a dismissal back
    Reopen { id: u32 },
    /// Replay recent runs without a fix, and propose its removal if nothing gets worse
    Sunset {
        /// The pattern [default: all that are due]
        id: Option<u32>,
        #[command(flatten)]
        engine: EngineArgs,
    },
    /// Move what is settled to the archive
    Prune {
        /// Also write the archive to .agents/knowledge.md
        #[arg(long)]
        knowledge: bool,
    },
}

#[derive(clap::Args)]
struct Approval {
    id: u32,
    /// Even if it could not be tried, or makes something worse
    #[arg(long)]
    anyway: bool,
    #[command(flatten)]
    engine: EngineArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A fix of your own", group = clap::ArgGroup::new("fix").requires("id"))]
struct Own {
    /// A sentence for the workers' prompt
    #[arg(long, value_name = "TEXT", group = "fix")]
    lesson: Option<String>,
    /// Send every question to the capable model
    #[arg(long, group = "fix")]
    route: bool,
    /// A higher limit, such as tests.timeout=30s
    #[arg(long, value_name = "KEY=VALUE", group = "fix", value_parser = Knob::assignment)]
    limit: Option<(Knob, u64)>,
    /// Words of a log's message to treat as noise, with * for anything
    #[arg(long, value_name = "PATTERN", group = "fix")]
    noise: Option<String>,
    /// A pip package for the image
    #[arg(long, value_name = "NAME", group = "fix")]
    package: Option<String>,
    /// Whose lesson or route it is [default: the pattern's]
    #[arg(long, requires = "fix", value_parser = PossibleValuesParser::new(crate::domain::names()))]
    domain: Option<String>,
}

impl Own {
    fn fix(&self, desk: &Desk, pattern: &Pattern) -> Result<Option<Fix>> {
        let unknown = Failure::input("the pattern is of no one domain").hint("name one with --domain");
        let domain = self.domain.as_deref().map(Name::new).or(pattern.domain.clone()).ok_or(unknown);
        Ok(Some(match self {
            Self { lesson: Some(text), .. } => Fix::Lesson {
                domain: domain?,
                name: Name::new(format!("pattern-{}", pattern.id)),
                text: text.trim().into(),
            },
            Self { route: true, .. } => Fix::Route { domain: domain? },
            Self { limit: Some((knob, to)), .. } => {
                let from = match pattern.applied.as_ref().map(|applied| &applied.fix) {
                    Some(Fix::Limit { knob: same, from, .. }) if same == knob => *from,
                    _ => knob.of(&desk.circumstances(pattern)?.0),
                };
                Fix::Limit { knob: *knob, from, to: *to }
            }
            Self { noise: Some(pattern), .. } => Fix::Noise { pattern: pattern.trim().into() },
            Self { package: Some(name), .. } => Fix::Package { name: name.trim().into() },
            _ => return Ok(None),
        }))
    }
}

struct Session {
    desk: Desk,
    environment: Environment,
}

pub async fn run(args: &Args, mut environment: Environment) -> Result<Exit> {
    let command = args.command.as_ref().unwrap_or(&Command::Status { all: false, json: false });
    if let Command::Propose { engine, .. }
    | Command::Review(engine)
    | Command::Sunset { engine, .. }
    | Command::Apply(Approval { engine, .. })
    | Command::Strengthen(Approval { engine, .. }) = command
    {
        engine.apply(&mut environment);
    }
    let session = Session { desk: environment.desk(environment.general_settings()?)?, environment };
    let (desk, rules) = (&session.desk, &session.desk.settings.friction);
    match command {
        Command::Report(args) => report::run(args, desk),
        Command::Wrap => {
            let (log, drained) = desk.wrap()?;
            output::result(&format!("Filed {}.\n\n", count(drained.observations, "observation")))?;
            print(&Status::of(desk, &log, Drained { observations: 0, ..drained }), false, false)
        }
        Command::Status { all, json } => {
            desk.peek(true).and_then(|(log, buffer)| print(&Status::of(desk, &log, buffer), *all, *json))
        }
        Command::Show { id, json: true } => {
            output::result(&(serde_json::to_string_pretty(&session.card(*id)?)? + "\n"))
        }
        Command::Show { id, .. } => output::result(&session.card(*id)?.render()),
        Command::Propose { id: Some(id), own, .. } => {
            let pattern = desk.propose(*id, own.fix(desk, desk.peek(false)?.0.get(*id)?)?, false)?;
            session.prove(&pattern).await.and_then(|()| output::result(&session.card(*id)?.render()))
        }
        Command::Propose { .. } | Command::Review(_) => session.go_through(matches!(command, Command::Review(_))).await,
        Command::Apply(approval) => session.approve(approval, Decision::Apply).await,
        Command::Strengthen(approval) => session.approve(approval, Decision::Strengthen).await,
        Command::Dismiss { id } => session.decide(*id, Decision::Dismiss, None, false),
        Command::Later { id } => session.decide(*id, Decision::Later, None, false),
        Command::Reopen { id } => session.decide(*id, Decision::Reopen, None, false),
        Command::Revert { id } => {
            let diff = session.card(*id)?.applied.map(|applied| applied.render_diff());
            session.decide(*id, Decision::Revert, None, false).and_then(|()| output::result(&diff.unwrap_or_default()))
        }
        Command::Sunset { id, .. } => {
            let log = desk.wrap()?.0;
            let due = id.map_or_else(|| log.due_for_sunset(rules), |id| vec![id]);
            for id in &due {
                session.sunset(log.get(*id)?).await?;
            }
            output::result(if due.is_empty() { "No fix is due for review.\n" } else { "" })
        }
        Command::Prune { knowledge } => {
            let (moved, file) = desk.prune(*knowledge)?;
            let written = file.map_or_default(|file| format!(" The archive is in {}.", file.display()));
            output::result(&crate::data::escape::terminal(&format!("Archived {}.{written}\n", count(moved, "pattern"))))
        }
    }?;
    Ok(Exit::Done)
}

fn print(status: &Status, with_archive: bool, json: bool) -> Result<()> {
    status.faults.iter().for_each(|fault| output::diagnostic(fault));
    output::result(&if json { serde_json::to_string_pretty(status)? + "\n" } else { status.render(with_archive) })
}

impl Session {
    fn card(&self, id: u32) -> Result<Card> {
        Card::of(&self.desk, &self.desk.peek(true)?.0, id)
    }

    async fn prove(&self, pattern: &Pattern) -> Result<()> {
        let fix = pattern.proposal.as_ref().and_then(|proposal| proposal.fix.as_ref());
        let proof = trial::prove(&self.environment, &self.desk, pattern, fix).await?;
        self.desk.proved(pattern.id, fix, proof)
    }

    /// The card, with a proposal that has been tried.
    async fn prepare(&self, id: u32, stronger: bool, anyway: bool) -> Result<Card> {
        let pattern = self.desk.propose(id, None, stronger)?;
        if !anyway && pattern.proposal.as_ref().is_some_and(|proposal| proposal.proof.is_none()) {
            self.prove(&pattern).await?;
        }
        self.card(id)
    }

    async fn approve(&self, Approval { id, anyway, .. }: &Approval, decision: Decision) -> Result<()> {
        let known = self.desk.peek(true)?.0.get(*id)?.clone();
        let twice = Failure::input(format!("the fix of pattern {id} is applied already"))
            .hint(format!("`harness friction strengthen {id}` goes further"));
        ensure!(decision == Decision::Strengthen || known.applied.is_none() || known.proposal.is_some(), twice);
        let card = self.prepare(*id, decision == Decision::Strengthen, *anyway).await?;
        output::result(&format!("{}\n", card.render()))?;
        self.decide(*id, decision, card.proposal.as_ref().map(|proposal| &*proposal.diff), *anyway)
    }

    fn decide(&self, id: u32, decision: Decision, seen: Option<&str>, anyway: bool) -> Result<()> {
        let pattern = self.desk.decide(id, decision, seen, anyway)?;
        output::result(&match pattern.put_off_until.filter(|_| decision == Decision::Later) {
            Some(until) => format!("Pattern {id} is put off until {}.\n", until.strftime("%F")),
            None if decision == Decision::Dismiss && pattern.applied.is_some() => {
                format!("Pattern {id} keeps its fix.\n")
            }
            None if decision == Decision::Reopen => format!("Pattern {id} is open again.\n"),
            None => format!("Pattern {id} is {}.\n", pattern.state),
        })
    }

    /// A fix that cannot be tried hides no other card.
    async fn go_through(&self, asks: bool) -> Result<()> {
        let log = self.desk.wrap()?.0;
        let waiting = log.waiting(&self.desk.settings.friction);
        for (number, &id) in waiting.iter().enumerate() {
            // While a person thinks, the log may change.
            let mut card = if asks { self.card(id) } else { Card::of(&self.desk, &log, id) }?;
            if card.proposal.as_ref().is_some_and(|proposal| proposal.obstacle.is_none()) {
                match self.prepare(id, false, false).await {
                    Err(error) if error.is::<Failure>() => {
                        output::diagnostic(&format!("The fix of pattern {id} was not tried: {error:#}"))
                    }
                    prepared => card = prepared?,
                }
            }
            output::result(&format!("{}{}", if number > 0 { "\n" } else { "" }, card.render()))?;
            if asks && !self.ask(&card).await? {
                break;
            }
        }
        output::result(if waiting.is_empty() { "No pattern is ready.\n" } else { "" })
    }

    /// Returns false when the person stops. Only a whole word or its letter decides anything.
    async fn ask(&self, card: &Card) -> Result<bool> {
        let open =
            card.decisions.iter().filter(|decision| **decision != Decision::Strengthen || card.proposal.is_some());
        let choices: Vec<_> = open.map(|decision| (format!("{decision:?}").to_lowercase(), *decision)).collect();
        let offer: Vec<_> = choices.iter().map(|(word, _)| format!("[{}]{}", &word[..1], &word[1..])).collect();
        loop {
            output::result(&format!("\n{}; Enter skips, q quits: ", offer.join(", ")))?;
            let Some(line) = std::io::stdin().lock().lines().next().transpose()? else {
                return output::result("\n").map(|()| false);
            };
            let answer = line.trim().to_lowercase();
            if ["", "q"].contains(&&*answer) {
                return Ok(answer.is_empty());
            }
            let chosen = choices.iter().find(|(word, _)| *word == answer || word[..1] == answer);
            let decided = chosen.with_context(|| Failure::input(format!("`{answer}` is none of these"))).and_then(
                |(_, decision)| {
                    let change = if *decision == Decision::Revert { &card.applied } else { &card.proposal };
                    self.decide(card.summary.id, *decision, change.as_ref().map(|change| &*change.diff), false)
                },
            );
            match decided {
                // Answers from a pipe would no longer meet their questions.
                Err(error) if error.is::<Failure>() && std::io::stdin().is_terminal() => {
                    output::error(&error.to_string(), None)
                }
                decided => return decided.map(|()| true),
            }
        }
    }

    async fn sunset(&self, pattern: &Pattern) -> Result<()> {
        let id = pattern.id;
        let applied =
            pattern.applied.as_ref().with_context(|| Failure::input(format!("pattern {id} has no applied fix")))?;
        let proof = trial::prove(&self.environment, &self.desk, pattern, None).await?;
        if !proof.is_tried {
            self.desk.decide(id, Decision::Later, None, false)?;
            return output::result(&format!(
                "The fix of pattern {id} has had a say in no run of yours, so its review is put off.\n"
            ));
        }
        let findings = Findings::of_a_removal(&self.desk, &proof);
        self.desk.reviewed(id, &applied.fix, proof)?;
        let card = self.card(id)?;
        output::result(&match card.summary.state {
            State::Expendable => format!(
                "{}\nNothing gets worse without the fix. `harness friction apply {id}` takes it out, and `dismiss {id}` keeps it.\n",
                card.render()
            ),
            _ => format!("{}{}\nThe fix is still needed.\n", card.render(), findings.render()),
        })
    }
}
