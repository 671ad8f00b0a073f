//! Runs a process until it ends or breaks a limit.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, wait};

use super::Jail;
use super::streams::Streams;
use super::watch::Watch;
use crate::confine::Finished;
use crate::data::containment::{End, Limit};

impl Jail {
    /// Runs `command` for at most `time`. `on_line` gets each line of its standard output, and may
    /// set the time that is left. When this returns, no other process is alive in the sandbox.
    /// Trouble of the machine's is an error that holds a `Disturbance`, never an `End`.
    pub fn run(
        &self,
        mut command: Command,
        time: Duration,
        on_line: &mut dyn FnMut(&[u8]) -> Option<Duration>,
    ) -> Result<Finished> {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        self.supervise(command, time, on_line)
    }

    /// As `run`, for a command whose streams are set.
    pub fn supervise(
        &self,
        command: Command,
        time: Duration,
        on_line: &mut dyn FnMut(&[u8]) -> Option<Duration>,
    ) -> Result<Finished> {
        let mut watch = Watch::start(self);
        let mut child = start(command)?;
        let mut streams = Streams::of(&mut child, time, &self.terms.host_paths, on_line);
        let end = self.follow(Pid::from_child(&child), &mut streams, &mut watch);
        end_all();
        let end = end?;
        watch.confirm()?;
        while streams.pump(Duration::ZERO)? {}
        Ok(Finished { end, log: streams.log() })
    }

    fn follow(&self, child: Pid, streams: &mut Streams<'_>, watch: &mut Watch<'_>) -> Result<End> {
        let mut closed = Duration::from_micros(100);
        loop {
            // A process whose streams have ended is usually about to end too.
            closed = if streams.is_open() { closed } else { (closed * 2).min(watch.pause) };
            streams.pump(if streams.is_open() { watch.pause } else { closed })?;
            streams.deadline += watch.lost_time()?;
            let ended = reap(child);
            let passed = watch.look(ended.is_some())?;
            let passed = passed.or((streams.total > self.terms.limits.output).then_some(Limit::Output));
            let is_late = (Instant::now() > streams.deadline).then_some(End::Limit(Limit::Time));
            if let Some(end) = passed.map(End::Limit).or(ended).or(is_late) {
                return Ok(end);
            }
        }
    }
}

/// `reap` or `end_all` collects the child, along with every orphan.
pub(super) fn start(mut command: Command) -> std::io::Result<Child> {
    let child = command.spawn()?;
    // Short of memory, the kernel is to pick the child, and neither us nor the user's programs.
    let _ = std::fs::write(format!("/proc/{}/oom_score_adj", child.id()), "1000");
    Ok(child)
}

pub(super) fn reap(child: Pid) -> Option<End> {
    let mut ended = None;
    while let Ok(Some((reaped, status))) = wait(WaitOptions::NOHANG) {
        if reaped == child {
            let signal = End::Signalled(status.terminating_signal().unwrap_or(0));
            ended = Some(status.exit_status().map_or(signal, End::Exited));
        }
    }
    ended
}

pub(super) fn end_all() {
    // The group of process 1 stands for every process but the caller.
    while kill_process_group(Pid::INIT, Signal::KILL).is_ok() && wait(WaitOptions::empty()).is_ok() {}
    super::scratch::remove_ipc_objects();
}
