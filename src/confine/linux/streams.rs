//! Reads a process's output without ever waiting long.

use std::os::fd::OwnedFd;
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::confine::HostPaths;
use crate::data::text;

const LOG_BYTES: usize = 16 << 10;

pub struct Streams<'a> {
    /// Standard output and standard error, until each ends.
    pipes: [Option<OwnedFd>; 2],
    line: Vec<u8>,
    log: Vec<u8>,
    host_paths: &'a HostPaths,
    on_line: &'a mut dyn FnMut(&[u8]) -> Option<Duration>,
    pub total: u64,
    pub deadline: Instant,
}

impl<'a> Streams<'a> {
    pub fn of(
        child: &mut Child,
        time: Duration,
        host_paths: &'a HostPaths,
        on_line: &'a mut dyn FnMut(&[u8]) -> Option<Duration>,
    ) -> Self {
        let pipes = [child.stdout.take().map(Into::into), child.stderr.take().map(Into::into)];
        Self {
            pipes,
            line: Vec::new(),
            log: Vec::new(),
            host_paths,
            on_line,
            total: 0,
            deadline: Instant::now() + time,
        }
    }

    pub fn is_open(&self) -> bool {
        self.pipes.iter().any(Option::is_some)
    }

    /// Takes what arrives within `pause`, and says whether anything did. It uses no thread, since none may be left to start.
    pub fn pump(&mut self, pause: Duration) -> Result<bool> {
        let open: Vec<_> =
            self.pipes.iter().enumerate().filter_map(|(index, pipe)| Some((index, pipe.as_ref()?))).collect();
        let mut polled: Vec<_> = open.iter().map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN)).collect();
        let pause = Timespec::try_from(pause)?;
        rustix::io::retry_on_intr(|| poll(&mut polled, Some(&pause)))?;
        let ready: Vec<_> = open
            .iter()
            .zip(&polled)
            .filter(|(_, polled)| !polled.revents().is_empty())
            .map(|(open, _)| open.0)
            .collect();
        let mut buffer = [0; 64 << 10];
        for &index in &ready {
            let Some(pipe) = &self.pipes[index] else { continue };
            let length = rustix::io::retry_on_intr(|| rustix::io::read(pipe, &mut buffer))?;
            self.total += length as u64;
            match (length, index) {
                (0, _) => self.pipes[index] = None,
                (_, 0) => self.take_lines(&buffer[..length]),
                _ => {
                    self.log.extend(&buffer[..length]);
                    self.log.drain(..self.log.len().saturating_sub(LOG_BYTES));
                }
            }
        }
        Ok(!ready.is_empty())
    }

    fn take_lines(&mut self, bytes: &[u8]) {
        for part in text::byte_lines(bytes) {
            self.line.extend(part);
            if part.ends_with(b"\n") {
                if let Some(time) = (self.on_line)(&self.host_paths.mask(&self.line)) {
                    self.deadline = Instant::now() + time;
                }
                self.line.clear();
            }
        }
    }

    pub fn log(&self) -> String {
        text::decode(&self.host_paths.mask(&self.log)).trim().to_owned()
    }
}
