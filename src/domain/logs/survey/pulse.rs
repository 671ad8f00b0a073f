//! When something happened, in bounded room: exactly while it is rare, and ever more coarsely as it repeats.

use crate::domain::logs::read::clock::Moment;

/// One record of a log. In a log without times, each line counts as a second.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub time: Moment,
    /// An index into the logs.
    pub log: u32,
    pub line: u32,
    pub end_line: u32,
}

#[derive(Debug, Clone, Copy)]
pub struct Cell {
    pub first: Spot,
    pub count: u64,
    last: Moment,
    /// The longest pause within it, and the record after the last pause of about that length. Where
    /// something rare becomes frequent, that record is the turning point.
    pub pause: Moment,
    pub resumed: Spot,
}

/// At most `MOST` cells in the order of time. Empty ones take no room, so a stray date costs only its own.
#[derive(Debug, Clone, Default)]
pub struct Pulse<const MOST: usize> {
    /// Cells are a second wide, doubled this many times.
    doublings: u32,
    pub cells: Vec<Cell>,
}

impl<const MOST: usize> Pulse<MOST> {
    pub fn width(&self) -> Moment {
        1024 << self.doublings
    }

    #[inline]
    pub fn add(&mut self, cell: Cell) {
        let shift = 10 + self.doublings;
        let (slot, own) = (|cell: &Cell| cell.first.time >> shift, cell.first.time >> shift);
        let found = match self.cells.last().map(slot) {
            Some(last) if last == own => Ok(self.cells.len() - 1),
            Some(last) if last > own => self.cells.binary_search_by_key(&own, slot),
            _ => Err(self.cells.len()),
        };
        match found {
            Ok(index) => self.cells[index].join(&cell),
            Err(index) => self.cells.insert(index, cell),
        }
        while self.cells.len() > MOST {
            self.coarsen();
        }
    }

    fn coarsen(&mut self) {
        self.doublings += 1;
        let shift = 10 + self.doublings;
        self.cells.dedup_by(|later, kept| {
            (later.first.time >> shift == kept.first.time >> shift).then(|| kept.join(later)).is_some()
        });
    }

    pub fn absorb(&mut self, other: &Self) {
        while self.doublings < other.doublings {
            self.coarsen();
        }
        other.cells.iter().for_each(|cell| self.add(*cell));
    }

    pub fn count(&self) -> u64 {
        self.cells.iter().map(|cell| cell.count).sum()
    }
}

impl Cell {
    #[inline]
    pub fn of(spot: Spot) -> Self {
        Self { first: spot, count: 1, last: spot.time, pause: 0, resumed: spot }
    }

    #[inline]
    fn join(&mut self, later: &Self) {
        let between = later.first.time - self.last;
        self.pause = self.pause.max(between).max(later.pause);
        if later.pause * 6 > self.pause {
            self.resumed = later.resumed;
        } else if between * 6 > self.pause {
            self.resumed = later.first;
        }
        if later.first.time < self.first.time {
            self.first = later.first;
        }
        (self.last, self.count) = (self.last.max(later.last), self.count + later.count);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn nothing_is_lost_however_the_times_are_split(times in prop::collection::vec(0..1i64 << 30, 1..80), at: prop::sample::Index) {
            let pulse = |times: &[Moment]| {
                let mut pulse = Pulse::<8>::default();
                times.iter().for_each(|&time| pulse.add(Cell::of(Spot { time, ..Spot::default() })));
                pulse
            };
            let (left, right) = times.split_at(at.index(times.len()));
            let mut both = pulse(left);
            both.absorb(&pulse(right));
            prop_assert!(both.cells.len() <= 8 && both.cells.is_sorted_by_key(|cell| cell.first));
            prop_assert_eq!((both.count(), both.cells[0].first.time), (times.len() as u64, *times.iter().min().unwrap()));
        }
    }
}
