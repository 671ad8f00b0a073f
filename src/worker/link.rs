//! The worker's side of the protocol.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::data::name::Name;
use crate::data::pod::{Key, Veil};
use crate::data::protocol::{Evidence, FromWorker, HEARTBEAT, ToWorker, ToolCall};
use crate::domain::{Cue, Host};
use crate::store::pack::Pack;

const MISSED_HEARTBEATS: u32 = 12;

pub enum Heard {
    Message(ToWorker),
    Files(Pack),
}

pub struct Link {
    heard: Mutex<Receiver<Result<Heard>>>,
    veil: Mutex<Option<Veil>>,
}

/// Standard input, which ends the process, and so the sandbox, once the host is gone.
struct Lifeline;

impl Read for Lifeline {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (stdin, beat) = (rustix::stdio::stdin(), Timespec::try_from(HEARTBEAT).map_err(io::Error::other)?);
        // Beats are counted, not timed, so that a machine that slept has missed only one.
        let is_alive = (0..MISSED_HEARTBEATS).any(|_| {
            rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&beat))) != Ok(0)
        });
        match is_alive.then(|| rustix::io::retry_on_intr(|| rustix::io::read(stdin, &mut *buffer))) {
            Some(Ok(length @ 1..)) => Ok(length),
            _ => std::process::exit(3),
        }
    }
}

fn listen(host: &mut impl BufRead, heard: &Sender<Result<Heard>>) -> Result<()> {
    let (mut line, mut pack) = (Vec::new(), None);
    loop {
        line.clear();
        host.read_until(b'\n', &mut line)?;
        let news = match serde_json::from_slice(&line).context("the host's message is malformed")? {
            ToWorker::Heartbeat => continue,
            ToWorker::File { sha256, size } => {
                let so_far = pack.take().map_or_else(Pack::new, Ok)?;
                pack.insert(so_far).add(sha256, size, &mut *host)?;
                continue;
            }
            ToWorker::Sent => Heard::Files(pack.take().context("the host sent no file")?.sealed()?),
            message => Heard::Message(message),
        };
        let _ = heard.send(Ok(news));
    }
}

impl Link {
    pub fn open(is_veiled: bool) -> Self {
        let mut key = Key::default();
        let veil = (is_veiled && Lifeline.read_exact(&mut key).is_ok()).then(|| Veil::new(key));
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            let mut host = BufReader::with_capacity(256 << 10, Lifeline);
            if let Err(error) = listen(&mut host, &sender) {
                let _ = sender.send(Err(error));
            }
            io::copy(&mut host, &mut io::sink())
        });
        Self { heard: receiver.into(), veil: veil.into() }
    }

    fn receiver(&self) -> MutexGuard<'_, Receiver<Result<Heard>>> {
        self.heard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn receive(&self) -> Result<Heard> {
        self.receiver().recv()?
    }

    pub fn send(&self, message: &FromWorker) -> Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        let mut veil = self.veil.lock().unwrap_or_else(PoisonError::into_inner);
        veil.iter_mut().for_each(|veil| veil.turn(&mut line));
        let mut out = io::stdout().lock();
        Ok(out.write_all(&line).and_then(|()| out.flush())?)
    }
}

impl Host for Link {
    fn record(&self, call: ToolCall) -> Result<()> {
        self.send(&FromWorker::Tool(call))
    }

    fn ask(&self, kind: &str, data: Value) -> Result<Option<Value>> {
        self.send(&FromWorker::Ask { kind: Name::new(kind), data })?;
        match self.receive()? {
            Heard::Message(ToWorker::Answer(reply)) => Ok(reply),
            _ => bail!("the host did not answer the question"),
        }
    }

    fn relay(&self, message: Box<RawValue>) -> Result<()> {
        self.send(&FromWorker::Relay(message))
    }

    fn listen(&self, pause: Duration, meanwhile: &mut dyn FnMut() -> Result<()>) -> Result<Cue> {
        loop {
            match self.receiver().recv_timeout(pause) {
                Err(RecvTimeoutError::Timeout) => meanwhile()?,
                heard => match heard?? {
                    Heard::Message(ToWorker::Case(task)) => return Ok(Cue::Case(task)),
                    Heard::Message(ToWorker::Relayed(message)) => return Ok(Cue::Relayed(message)),
                    _ => bail!("the host sent a message out of turn"),
                },
            }
        }
    }

    fn hand_in(&self, evidence: Evidence, timed_out: bool) -> Result<()> {
        self.send(&FromWorker::Evidence(evidence))?;
        self.send(&FromWorker::Done { claims: Vec::new(), timed_out })
    }
}
