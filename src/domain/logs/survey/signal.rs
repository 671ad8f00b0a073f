//! What stands out in one source: what is new, what surges, and where it falls silent.

use std::ops::Range;

use super::job::Block;
use super::pulse::{Cell, Spot};
use super::tally::{Group, Tally};
use crate::domain::logs::read::clock::{MINUTE, Moment};
use crate::domain::logs::read::role::Role;
use crate::domain::logs::read::sign::{Sign, Weight};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// A fault that the log was without for this long.
    New {
        quiet: Moment,
    },
    /// One that had begun before the window.
    Earlier {
        since: Moment,
    },
    /// One that had been rare. Its counts are estimates.
    Surge {
        before: u64,
    },
    /// One that fills a log too short to show what is usual.
    Constant,
    Change,
    /// Nothing follows for this long, or ever.
    Silence {
        length: Option<Moment>,
        longest_before: Moment,
    },
    Block {
        focus: u32,
        role: Role,
    },
}

#[derive(Debug, Clone)]
pub struct Signal {
    pub kind: Kind,
    pub spot: Spot,
    pub sign: Sign,
    pub count: u64,
    pub last: Moment,
    /// Otherwise its times are only positions.
    pub is_timed: bool,
    /// Whether its log goes on long enough after it to show what came of it.
    pub is_past: bool,
    /// Before it is compared with the signals around it.
    pub score: f64,
}

/// A shorter log cannot show that an error is usual.
const LONG_ENOUGH: Moment = 30 * MINUTE;
/// A surge is this many times the earlier rate, and has at least this many records.
const SURGE: f64 = 8.0;

/// How one source went over time.
pub struct Course<'a> {
    pub tally: &'a Tally,
    pub start: Moment,
    pub end: Moment,
    pub is_timed: bool,
    pub baseline_records: u64,
}

impl Course<'_> {
    fn span(&self) -> f64 {
        (self.end - self.start).max(1) as f64
    }

    /// Where a fault that had come before became far more frequent, and about how many came before that.
    fn surge(&self, group: &Group) -> Option<(Spot, u64)> {
        let (cells, width) = (&group.pulse.cells, group.pulse.width() as f64);
        let age = |spot: &Spot| (spot.time - group.earliest) as f64;
        let window = (self.span() / 50.0).max(2.0 * width);
        let mut before = group.earlier;
        for (index, cell) in cells.iter().enumerate() {
            let near = cells[index..].iter().take_while(|later| age(&later.first) < age(&cell.first) + window);
            let (within, usual_pause) =
                (near.clone().map(|cell| cell.count).sum::<u64>() as f64, age(&cell.first) / before as f64);
            if age(&cell.first) > 2.0 * window
                && within >= SURGE * (window / usual_pause).max(1.5) * self.growth(cell.first.time, window)
            {
                // The window may begin with some of the usual ones.
                let is_dense = |(cell, next): &(&Cell, Option<&Cell>)| {
                    cell.count as f64 > 3.0 * width / usual_pause + 1.0
                        || next.is_some_and(|next| (age(&next.first) - age(&cell.resumed)) * SURGE < usual_pause)
                };
                let nexts = cells[index + 1..].iter().map(Some).chain([None]);
                let (dense, _) = near.zip(nexts).find(is_dense).unwrap_or((cell, None));
                let onset = if dense.pause as f64 * SURGE > usual_pause { dense.resumed } else { dense.first };
                return Some((onset, before + ((age(&onset) - age(&cell.first)) / usual_pause) as u64));
            }
            before += cell.count;
        }
        None
    }

    /// How much busier the log is in that window than before it, up to a point: a flood makes a log busy too.
    fn growth(&self, from: Moment, window: f64) -> f64 {
        let sum = |pulse: &[Cell], times: Range<Moment>| {
            pulse.iter().filter(|cell| times.contains(&cell.first.time)).map(|cell| cell.count as f64).sum::<f64>()
        };
        let ordinary =
            |times: Range<Moment>| sum(&self.tally.records.cells, times.clone()) - sum(&self.tally.errors.cells, times);
        let first = self.tally.records.cells.first().map_or(from, |cell| cell.first.time);
        let before = ordinary(first..from) / (from - first).max(1) as f64;
        if before > 0.0 { (ordinary(from..from + window as i64) / window / before).clamp(1.0, 10.0) } else { 1.0 }
    }

    /// Whether the time before its first record is no longer than its usual pauses would explain.
    fn is_throughout(&self, group: &Group) -> bool {
        let (count, spread) = ((group.count + group.earlier) as f64, (group.last - group.earliest) as f64);
        spread > self.span() / 4.0 && (count - 1.0) * (group.earliest - self.start) as f64 / spread < 7.0
    }

    /// Nothing for a fault that is background. `known` is how often the baseline has it.
    pub fn fault(&self, group: &Group, known: u64) -> Option<Signal> {
        let (cells, records) = (&group.pulse.cells, self.tally.records.count());
        let share = group.count as f64 / records as f64;
        let is_known = known > 0 && share <= SURGE * known as f64 / self.baseline_records as f64;
        let is_unknown = known == 0 && self.baseline_records > 0;
        let mut spot = cells.first()?.first;
        let (kind, usual) = match self.surge(group) {
            Some((onset, before)) => {
                spot = onset;
                (Kind::Surge { before }, before - group.earlier)
            }
            None if is_known => return None,
            None if group.earlier > 0 && !self.is_throughout(group) => (Kind::Earlier { since: group.earliest }, 0),
            None if !self.is_throughout(group) => (Kind::New { quiet: group.earliest - self.start }, 0),
            None if is_unknown
                || known > 0
                || group.sign.is_exhaustion()
                || (group.sign.is_a_symptom && share >= 0.3) =>
            {
                (Kind::Constant, 0)
            }
            None if self.is_timed
                && self.end - self.start < LONG_ENOUGH
                && (group.sign.weight >= Weight::Crash || share >= 0.2) =>
            {
                (Kind::Constant, 0)
            }
            None => return None,
        };
        let count = group.count.saturating_sub(usual).max(1);
        let gravity = match group.sign.weight {
            Weight::None => return None,
            Weight::Hint => 0.0,
            Weight::Warning => 2.0,
            Weight::Error => 4.0,
            Weight::Crash => 6.0,
            Weight::Cause => 8.0,
        };
        let novelty = match kind {
            Kind::New { quiet } => (20.0 * quiet as f64 / self.span()).min(2.0),
            Kind::Surge { .. } | Kind::Earlier { .. } => 1.0,
            _ => f64::from(u8::from(is_unknown)),
        };
        let is_past = self.is_timed && records > 100 && self.end - group.last > 5 * MINUTE;
        let score = gravity + novelty - if group.sign.is_a_symptom { 2.0 } else { 0.0 };
        Some(Signal { kind, spot, sign: group.sign, count, last: group.last, is_timed: self.is_timed, is_past, score })
    }

    /// Each time that a rare change was made.
    pub fn changes(&self, group: &Group, known: u64) -> impl Iterator<Item = Signal> {
        let is_rare = self.is_timed && group.sign.is_a_change && group.count + group.earlier + known <= 5;
        group
            .pulse
            .cells
            .iter()
            .filter(move |_| is_rare)
            .map(|cell| Signal { sign: group.sign, ..Signal::at(Kind::Change, cell.first) })
    }

    /// A pause far longer than any other, or an end long before `all_end`.
    pub fn silence(&self, all_end: Moment) -> Option<Signal> {
        let last = self.tally.end.filter(|_| self.is_timed && self.tally.records.count() >= 20)?;
        let mut gaps: Vec<_> = self.tally.gaps.iter().map(|gap| (gap.length, Some(gap.length), gap.after)).collect();
        gaps.push((all_end - last.time, None, last));
        gaps.sort_by_key(|(length, ..)| -length);
        let [(longest, length, after), (longest_before, ..), ..] = gaps[..] else { return None };
        (longest >= MINUTE / 2 && longest > 4 * longest_before)
            .then(|| Signal { score: 4.5, ..Signal::at(Kind::Silence { length, longest_before }, after) })
    }
}

impl Signal {
    fn at(kind: Kind, spot: Spot) -> Self {
        Self {
            kind,
            spot,
            sign: Sign::default(),
            count: 1,
            last: spot.time,
            is_timed: true,
            is_past: false,
            score: 0.0,
        }
    }

    pub fn of_block(block: &Block, log: u32, score: f64) -> Self {
        let spot = Spot { time: 0, log, line: block.line, end_line: block.end_line };
        Self {
            count: block.count as u64,
            is_timed: false,
            score,
            ..Self::at(Kind::Block { focus: block.focus, role: block.role }, spot)
        }
    }

    pub fn is_a_fault(&self) -> bool {
        matches!(self.kind, Kind::New { .. } | Kind::Earlier { .. } | Kind::Surge { .. } | Kind::Constant)
    }

    /// Whether it is worth a finding with nothing else around it.
    pub fn stands_alone(&self) -> bool {
        match self.kind {
            Kind::Block { .. } => true,
            Kind::Change | Kind::Silence { length: None, .. } => false,
            Kind::Silence { length: Some(length), longest_before } => length > (10 * longest_before).max(5 * MINUTE),
            _ => match self.sign.weight {
                Weight::Error | Weight::Crash
                    if !self.sign.is_deadly
                        && self.sign.cause.is_none()
                        && (self.is_past || self.sign.is_a_symptom) =>
                {
                    self.count >= 3
                }
                Weight::Warning => self.count >= 10,
                Weight::Hint => self.count >= 50 && !self.is_past,
                _ => true,
            },
        }
    }
}
