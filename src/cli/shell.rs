//! `harness replay --shell`

use std::io::{IsTerminal, Read, Write};

use anyhow::{Result, bail};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use super::stored::{Consent, Stored};
use super::workshop::Workshop;
use super::{Exit, output};
use crate::data::containment::End;
use crate::data::plan::Slice;
use crate::data::protocol::{FromWorker, Job, SCRATCH_DIR, Terminal, ToWorker};
use crate::lead::line::{Line, Order};

/// Passes every key to the shell, until it is dropped.
struct RawTerminal(Termios);

impl RawTerminal {
    fn enter() -> Result<Self> {
        let usual = tcgetattr(std::io::stdin())?;
        let mut raw = usual.clone();
        raw.make_raw();
        tcsetattr(std::io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(usual))
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        let _ = tcsetattr(std::io::stdin(), OptionalActions::Now, &self.0);
    }
}

fn terminal() -> Option<Terminal> {
    console::Term::stdout().size_checked().filter(|_| std::io::stdin().is_terminal())
}

pub async fn open(workshop: &Workshop, original: &Stored, slice: &Slice, consent: &Consent) -> Result<Exit> {
    workshop.sandbox.confines()?;
    let (_, image) = workshop.image(&[original.recipe(workshop, consent).await?], &mut Vec::new()).await?;
    // The mounts are made in a draft, which leaves the original as it is and vanishes afterwards.
    let draft = workshop.runs.draft()?;
    let (into, outputs) = (&draft.run.snapshot, original.outputs());
    original.copy_inputs(std::slice::from_ref(slice), slice.needs.iter().filter_map(|id| outputs.get(id)), into)?;
    let mounts = into.mounts(slice, &outputs)?;
    workshop.progress.clear();
    let folders: Vec<_> = mounts.keys().map(|name| format!("{SCRATCH_DIR}/{name}")).collect();
    output::diagnostic(&format!(
        "A fresh sandbox for {}, with writable copies of its mounts in {}.",
        slice.id,
        folders.join(", ")
    ));

    let job = Job::Shell(terminal());
    let order = Order { image: &image, job, mounts, limits: slice.limits, alone: true, stop: &workshop.stop };
    let (line, close) = Line::open(&*workshop.sandbox, &draft.run, order).await?;
    let ended = workshop.stop.run_until_cancelled(relay(line)).await;
    close.await?;
    match ended.transpose()? {
        None => Ok(Exit::Interrupted),
        Some(End::Exited(status)) => Ok(Exit::Shell(status as u8)),
        Some(end) => bail!("the shell {end}"),
    }
}

async fn relay(mut line: Line<'_>) -> Result<End> {
    line.ready().await?;
    let (_raw, mut keys) = (terminal().map(|_| RawTerminal::enter()).transpose()?, keys());
    let mut resized = signal(SignalKind::window_change())?;
    loop {
        tokio::select! {
            Some(bytes) = keys.recv() => line.send(ToWorker::Keys(bytes)),
            _ = resized.recv() => terminal().into_iter().for_each(|size| line.send(ToWorker::Resize(size))),
            message = line.next() => match message? {
                FromWorker::Screen { bytes, is_error: true } => std::io::stderr().write_all(&bytes)?,
                FromWorker::Screen { bytes, .. } => std::io::stdout().write_all(&bytes).and_then(|()| std::io::stdout().flush())?,
                FromWorker::ShellEnded(end) => return Ok(end),
                _ => bail!("the worker sent a message out of turn"),
            },
        }
    }
}

/// Standard input, from a thread that need not end. No bytes stand for its end.
fn keys() -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = std::io::stdin().read(&mut buffer) {
            sender.blocking_send(buffer[..length].to_vec())?;
        }
        sender.blocking_send(Vec::new())
    });
    receiver
}
