//! Holds a process tree to its limits on memory, processes and disk, whatever the engine does, and
//! tells its own excess from the machine's trouble.

use std::time::{Duration, Instant, SystemTime};

use super::census::{Census, bytes, field, read};
use super::cgroup::Counts;
use super::{Jail, scratch};
use crate::data::containment::{Disturbance, Limit};

const ROUND: Duration = Duration::from_millis(10);
/// A longer gap between two looks is not charged to the code.
const HICCUP: Duration = Duration::from_millis(500);
/// After a longer one, the code's own timers and clocks cannot be trusted either.
const SLEEP: Duration = Duration::from_secs(5);

pub struct Watch<'a> {
    jail: &'a Jail,
    at_start: Counts,
    unowned_at_start: u64,
    /// The most memory that the processes were seen to have.
    peak: u64,
    latest: u64,
    /// When something on the machine was killed for want of memory, and what our processes had before.
    some_kill: Option<(Instant, u64)>,
    /// How far the machine's unowned memory had grown when the processes were stopped for it.
    suspected: Option<u64>,
    files: u64,
    last_look: (Instant, SystemTime),
    next_round: Instant,
    /// How long to wait before the next look.
    pub pause: Duration,
}

/// Memory of the whole machine that no process's figures show: unmapped shared pages, and the buffers of sockets and pipes.
fn unowned(own_files: u64) -> u64 {
    let machine = read("/proc/meminfo");
    let explained = bytes(&machine, &["MemFree:", "Buffers:", "Cached:", "AnonPages:", "SReclaimable:", "PageTables:"]);
    // Freed pages wait in each CPU's own list, by the hundreds of megabytes, and do not count as free there.
    let waiting: u64 = read("/proc/zoneinfo").lines().filter_map(|line| field(line.trim_start(), "count:")).sum();
    bytes(&machine, &["MemTotal:", "Shmem:"])
        .saturating_sub(explained + waiting * rustix::param::page_size() as u64 + own_files)
}

fn crowded(reason: &str) -> Disturbance {
    Disturbance { reason: reason.into(), crowded: true }
}

impl<'a> Watch<'a> {
    pub fn start(jail: &'a Jail) -> Self {
        let (files, now) = (scratch::used(), Instant::now());
        Self {
            jail,
            at_start: jail.cgroup.counts(),
            unowned_at_start: if jail.cgroup.holds(Limit::Memory) { 0 } else { unowned(files) },
            peak: 0,
            latest: 0,
            some_kill: None,
            suspected: None,
            files,
            last_look: (now, SystemTime::now()),
            next_round: now + ROUND,
            pause: ROUND,
        }
    }

    /// The time since the last call for which the sandbox stood still. One clock or the other runs on while a host sleeps.
    pub fn lost_time(&mut self) -> Result<Duration, Disturbance> {
        let (steady, wall) = std::mem::replace(&mut self.last_look, (Instant::now(), SystemTime::now()));
        match (steady.elapsed(), wall.elapsed().unwrap_or_default()) {
            (steady, wall) if steady.max(wall) > SLEEP => {
                Err(Disturbance { reason: "the machine slept or stood still".into(), crowded: false })
            }
            (steady, _) => Ok(if steady > HICCUP { steady } else { Duration::ZERO }),
        }
    }

    /// The limit that has been passed. Most looks are cheap, but the `last` is always thorough.
    pub fn look(&mut self, last: bool) -> Result<Option<Limit>, Disturbance> {
        let (limits, files) = (&self.jail.terms.limits, scratch::used());
        // A file can be filled, refused and deleted between two rounds.
        self.pause = if files > self.files + (64 << 10) { ROUND / 20 } else { (self.pause * 2).min(ROUND) };
        self.files = files;
        if files > limits.scratch {
            return Ok(Some(Limit::Disk));
        }
        let started = Instant::now();
        if !last && started < self.next_round {
            return Ok(None);
        }
        let passed = self.round();
        self.next_round = Instant::now() + (started.elapsed() * 3).clamp(ROUND, ROUND * 10);
        passed
    }

    fn round(&mut self) -> Result<Option<Limit>, Disturbance> {
        let Jail { terms, cgroup, .. } = self.jail;
        let (limits, counts) = (&terms.limits, cgroup.counts());
        let census = Census::take(limits.processes.into());
        let before = std::mem::replace(&mut self.latest, census.memory_at_most(self.files));
        self.peak = self.peak.max(self.latest);
        if census.threads > limits.processes.into() || counts.forks_refused > self.at_start.forks_refused {
            return Ok(Some(Limit::Processes));
        }
        if census.exceeds(limits.memory, self.files) || (terms.is_a_pod && cgroup.held() > terms.ceiling.memory) {
            return Ok(Some(Limit::Memory));
        }
        let has_cgroup = cgroup.holds(Limit::Memory);
        if counts.killed > self.at_start.killed {
            (self.at_start.killed, self.some_kill) = (counts.killed, Some((Instant::now(), before.max(self.latest))));
        }
        // Without a cgroup the count is the machine's, and a kill was ours only if our memory went with it.
        if self.some_kill.is_some_and(|(at, had)| has_cgroup || (at.elapsed() < SLEEP && self.latest <= had / 4 * 3)) {
            // A limit may be more than a small machine has.
            let took_the_machine = terms.alone && self.peak > bytes(&read("/proc/meminfo"), &["MemTotal:"]) / 2;
            return match counts.memory_full > self.at_start.memory_full || took_the_machine {
                true => Ok(Some(Limit::Memory)),
                false => Err(crowded("the machine ran out of memory")),
            };
        }
        // Shared pages that are mapped are in both figures.
        let grown = if has_cgroup { 0 } else { unowned(self.files).saturating_sub(self.unowned_at_start) };
        let hidden = grown.saturating_sub(census.shared_at_most());
        if hidden > limits.memory / 4 && census.exceeds(limits.memory.saturating_sub(hidden), self.files) {
            self.suspected = Some(grown);
            return Ok(Some(Limit::Memory));
        }
        Ok(None)
    }

    /// For when the processes are dead. Memory that no process showed was theirs only if it went with
    /// them, while no other slice was being stopped for the same reason.
    pub fn confirm(&self) -> Result<(), Disturbance> {
        let Some(grown) = self.suspected else { return Ok(()) };
        let has_gone = |round| {
            std::thread::sleep(ROUND * round);
            unowned(scratch::used()).saturating_sub(self.unowned_at_start) < grown / 2
        };
        match self.jail.terms.alone && (0..6).any(has_gone) {
            true => Ok(()),
            false => Err(crowded("the machine lost memory that could not be traced to a process")),
        }
    }
}
