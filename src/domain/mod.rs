//! The kinds of input that harness can work on. A domain has a half that runs on the host and a
//! half that runs in the sandbox.

mod dependencies;
pub mod grade;
#[cfg(feature = "host")]
mod host;
pub mod logs;
pub mod pr;

use std::cell::Cell;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use serde_json::value::RawValue;

#[cfg(feature = "host")]
pub use self::host::{
    Brief, Document, Domain, Excerpt, Intake, Listing, Merged, Options, Planned, Poll, Premise, Ruling, Specimen,
    Subject, Table, Whole, detect, names,
};
use crate::confine::{Finished, Jail};
use crate::data::containment::{End, Limit};
use crate::data::error::Failure;
use crate::data::finding::Claim;
use crate::data::name::Name;
use crate::data::plan::Slice;
use crate::data::protocol::{Evidence, ToolCall};
use crate::store::inputs::Inputs;

/// As much of a domain as this build has.
#[cfg(feature = "host")]
pub type Built = dyn Domain;
#[cfg(not(feature = "host"))]
pub type Built = dyn Work;

pub const ALL: [&Built; 3] = [&pr::PullRequests, &grade::Assignments, &logs::Logs];

pub fn named(name: &str) -> Result<&'static Built> {
    let unknown = || Failure::input(format!("this version of harness has no domain `{name}`")).into();
    ALL.into_iter().find(|domain| domain.name() == name).ok_or_else(unknown)
}

/// The half that runs in the sandbox.
pub trait Work {
    fn name(&self) -> &'static str;

    /// Whether it runs code from the input, which only a confined worker can.
    fn executes_input(&self, slice: &Slice) -> bool;

    fn gather(&self, desk: &Desk<'_>) -> Result<Evidence>;

    /// The bounded loop with the model, for slices that are judged.
    fn judge(&self, _: &Desk<'_>, _: &Evidence) -> Result<Vec<Claim>> {
        bail!("the workers of this domain ask no model")
    }

    /// In a refereed slice: does what the referee asks, until the host hangs up.
    fn serve(&self, _: &Desk<'_>) -> Result<!> {
        bail!("this domain has no referee")
    }

    /// Tries one case after another, until the host hangs up.
    fn referee(&self, _: &Inputs, _: &Jail, _: &dyn Host) -> Result<!> {
        bail!("this domain has no referee")
    }
}

/// All that a worker has.
pub struct Desk<'a> {
    pub slice: &'a Slice,
    pub inputs: &'a Inputs,
    pub jail: Option<&'a Jail>,
    pub host: &'a dyn Host,
    /// Set when a time limit shapes a result, which is then never reused.
    pub timed_out: Cell<bool>,
}

pub trait Host {
    fn record(&self, call: ToolCall) -> Result<()>;

    /// The model's reply, or nothing when there will be no more replies.
    fn ask(&self, kind: &str, data: Value) -> Result<Option<Value>>;

    /// Sends a message to the slice's referee, or to the referee's worker.
    fn relay(&self, message: Box<RawValue>) -> Result<()>;

    /// Waits for a case or a relayed message, and calls `meanwhile` after each `pause`.
    fn listen(&self, pause: Duration, meanwhile: &mut dyn FnMut() -> Result<()>) -> Result<Cue>;

    /// Ends a referee's case.
    fn hand_in(&self, evidence: Evidence, timed_out: bool) -> Result<()>;
}

pub enum Cue {
    Case(Value),
    Relayed(Box<RawValue>),
}

impl Desk<'_> {
    pub fn jail(&self) -> Result<&Jail> {
        self.jail.context("an unconfined worker runs nothing")
    }

    /// Runs untrusted code. See [`Jail::run`].
    pub fn run(
        &self,
        command: Command,
        time: Duration,
        on_line: &mut dyn FnMut(&[u8]) -> Option<Duration>,
    ) -> Result<Finished> {
        let finished = self.jail()?.run(command, time, on_line)?;
        self.timed_out.set(self.timed_out.get() || finished.end == End::Limit(Limit::Time));
        Ok(finished)
    }

    pub fn record(&self, tool: &str, arguments: Value, result: Value) -> Result<()> {
        self.host.record(ToolCall { tool: Name::new(tool), arguments, result })
    }
}

/// A command in `dir`, with the image's environment made repeatable.
fn command(program: &str, dir: &str, home: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(dir).env("HOME", home).env("PYTHONHASHSEED", "0").env("NO_COLOR", "1").env("CI", "true");
    for (name, _) in std::env::vars_os().filter(|(_, value)| value.is_empty()) {
        command.env_remove(name);
    }
    if std::env::var_os("PATH").is_none() {
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
    }
    command
}
