//! What a stretch of log holds, in bounded room. Tallies of consecutive stretches add up.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::pulse::{Cell, Pulse, Spot};
use super::templates;
use crate::domain::logs::read::clock::Moment;
use crate::domain::logs::read::sign::{Sign, Weight};

/// Beyond this many templates, ordinary lines are only counted, and the others are told apart ever less finely.
const MOST_ORDINARY: usize = 6000;
const MOST_SIGNED: usize = 2000;
/// What stands for ordinary lines without a template of their own.
pub const OTHER: &str = "*";

/// The records of one template.
#[derive(Debug, Clone)]
pub struct Group {
    pub template: String,
    pub sign: Sign,
    pub count: u64,
    /// Only for those with a sign.
    pub pulse: Pulse<48>,
    pub last: Moment,
    /// How many came before the window, and when the first of those did.
    pub earlier: u64,
    pub earliest: Moment,
}

#[derive(Debug, Clone, Copy)]
pub struct Gap {
    pub length: Moment,
    pub after: Spot,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub groups: Vec<Group>,
    index: HashMap<(String, Sign), usize>,
    signed: usize,
    /// Whether different faults had to share a group.
    pub is_crowded: bool,
    pub records: Pulse<1024>,
    pub errors: Pulse<1024>,
    /// The time of the first record, even one before the window.
    pub start: Option<Moment>,
    /// The latest record in the window.
    pub end: Option<Spot>,
    /// The longest first.
    pub gaps: Vec<Gap>,
}

impl Tally {
    pub fn group(&mut self, template: String, sign: Sign) -> usize {
        let mut key = (template, sign);
        if !self.index.contains_key(&key) {
            match (sign.is_any(), self.signed / MOST_SIGNED) {
                (false, _) if self.groups.len() - self.signed >= MOST_ORDINARY => key.0 = OTHER.into(),
                (false, _) | (true, 0) => {}
                (true, 1) => key.0 = key.0.split(' ').take(2).chain([OTHER]).collect::<Vec<_>>().join(" "),
                (true, _) => (key.0, self.is_crowded) = (OTHER.into(), true),
            }
        }
        *self.index.entry(key).or_insert_with_key(|(template, _)| {
            self.signed += usize::from(sign.is_any());
            let (template, pulse) = (template.clone(), Pulse::default());
            self.groups.push(Group {
                template,
                sign,
                count: 0,
                pulse,
                last: Moment::MIN,
                earlier: 0,
                earliest: Moment::MAX,
            });
            self.groups.len() - 1
        })
    }

    #[inline]
    pub fn add(&mut self, group: usize, spot: Spot, is_earlier: bool) {
        let (group, cell) = (&mut self.groups[group], Cell::of(spot));
        group.earliest = group.earliest.min(spot.time);
        self.start = Some(self.start.map_or(spot.time, |start| start.min(spot.time)));
        if is_earlier {
            group.earlier += 1;
            return;
        }
        (group.count, group.last) = (group.count + 1, group.last.max(spot.time));
        if group.sign.is_any() {
            group.pulse.add(cell);
        }
        if group.sign.weight >= Weight::Error {
            self.errors.add(cell);
        }
        self.records.add(cell);
        self.go_on(spot.time, spot);
    }

    /// Notes a record at `next`, and the latest that follows it.
    #[inline]
    fn go_on(&mut self, next: Moment, latest: Spot) {
        let before = self.end.unwrap_or(latest);
        if next - before.time > self.gaps.get(2).map_or(0, |gap| gap.length) {
            self.keep_gaps([Gap { length: next - before.time, after: before }]);
        }
        self.end = Some(if latest.time >= before.time { latest } else { before });
    }

    fn keep_gaps(&mut self, gaps: impl IntoIterator<Item = Gap>) {
        self.gaps.extend(gaps);
        self.gaps.sort_by_key(|gap| Reverse(gap.length));
        self.gaps.truncate(3);
    }

    pub fn absorb(&mut self, later: Self) {
        if let (Some(first), Some(end)) = (later.records.cells.first(), later.end) {
            self.go_on(first.first.time, end);
        }
        self.keep_gaps(later.gaps);
        self.start = self.start.into_iter().chain(later.start).min();
        self.is_crowded |= later.is_crowded;
        self.records.absorb(&later.records);
        self.errors.absorb(&later.errors);
        for group in later.groups.into_iter().filter(|group| group.count + group.earlier > 0) {
            let index = self.group(group.template.clone(), group.sign);
            self.groups[index].absorb(&group);
        }
    }

    /// Joins the templates that differ in a value. With each comes how often the `baseline` has it.
    pub fn take_groups(&mut self, baseline: &[Group]) -> Vec<(Group, u64)> {
        self.index = HashMap::default();
        let own = std::mem::take(&mut self.groups);
        let all: Vec<_> = own.iter().chain(baseline).map(|group| (&*group.template, group.sign)).collect();
        let firsts = templates::group(&all);
        let mut joined: Vec<Option<(Group, u64)>> = Vec::new();
        for (group, &first) in own.into_iter().zip(&firsts) {
            match joined.get_mut(first) {
                Some(Some((kept, _))) => (kept.absorb(&group), joined.push(None)).1,
                _ => joined.push(Some((group, 0))),
            }
        }
        for (group, &first) in baseline.iter().zip(&firsts[joined.len()..]) {
            if let Some(Some((_, known))) = joined.get_mut(first) {
                *known += group.count;
            }
        }
        joined.into_iter().flatten().filter(|(group, _)| group.count > 0).collect()
    }
}

impl Group {
    fn absorb(&mut self, other: &Self) {
        self.pulse.absorb(&other.pulse);
        (self.count, self.earlier) = (self.count + other.count, self.earlier + other.earlier);
        (self.last, self.earliest) = (self.last.max(other.last), self.earliest.min(other.earliest));
    }
}
