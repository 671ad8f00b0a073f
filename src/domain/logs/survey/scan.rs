//! The one pass over a log's lines. It joins the lines of a stack trace into one record.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use anyhow::Result;
use foldhash::HashMap;
use regex::Regex;

use super::clocks::Timing;
use super::pulse::Spot;
use super::tally::{OTHER, Tally};
use super::templates;
use crate::domain::logs::part::Piece;
use crate::domain::logs::read::clock::{Moment, SECOND};
use crate::domain::logs::read::lines::{messages, plain};
use crate::domain::logs::read::memo::Memo;
use crate::domain::logs::read::record::Record;
use crate::domain::logs::read::sign::{self, Sign, Weight};
use crate::domain::logs::read::stamp::{self, Anchor};
use crate::store::snapshot::Snapshot;

const MOST_SHAPES: usize = 12_000;
const MOST_ANCHORS: usize = 200;
const MOST_LINES_OF_A_RECORD: u32 = 500;

/// What all lines of one signature have in common.
#[derive(Clone, Copy, Default)]
struct Shape {
    group: usize,
    /// An index into the anchors.
    anchor: Option<usize>,
    /// Whether it can only be the continuation of a record.
    is_a_tail: bool,
    /// Whether it can end a stack trace, as the exception does in Python's.
    is_an_exception: bool,
    is_indented: bool,
    /// Whether it has a level and a source, and leaves its message to the next line, as .NET does.
    is_a_heading: bool,
}

/// The record that the next line may continue.
struct Open {
    spot: Spot,
    head: usize,
    /// The group of its gravest other line.
    tail: Option<usize>,
    is_in_a_trace: bool,
    lacks_its_message: bool,
    has_a_time: bool,
}

pub struct Scan<'a> {
    pub log: u32,
    /// Absent for a log without times.
    pub timing: Option<Timing>,
    pub window: &'a RangeInclusive<Moment>,
}

fn shape(line: &[u8], tally: &mut Tally, anchors: &mut Vec<Anchor>) -> Shape {
    static TAIL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)^(\s+(at |File |\.\.\. |from |raise |\^|/)|\t|    |Caused by|Traceback \(|During handling|The above exception|goroutine \d+ \[|created by |\[signal |[\w./*()\[\]]+\([ -~]*\)$|stack backtrace|\s+\d+: )").unwrap()
    });
    static EXCEPTION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)^[\w.$]*(Error|Exception|Interrupt|Timeout|\.[A-Z]\w+)(:|$)").unwrap());
    let record = Record::of(line);
    let anchor = stamp::find(line).and_then(|(anchor, ..)| {
        let known = anchors.iter().position(|known| *known == anchor);
        known.or_else(|| (anchors.len() < MOST_ANCHORS).then(|| (anchors.len(), anchors.push(anchor)).0)).or(Some(0))
    });
    Shape {
        group: tally.group(templates::of(&record.message), Sign::of(&record)),
        anchor,
        is_a_tail: record.level.is_none() && TAIL.is_match(&record.body),
        is_an_exception: EXCEPTION.is_match(&record.body),
        is_indented: record.body.starts_with([' ', '\t']),
        is_a_heading: record.level.is_some() && record.message.ends_with(']') && !record.message.contains(' '),
    }
}

impl Scan<'_> {
    pub fn tally(mut self, pieces: &[Piece], snapshot: &Snapshot) -> Result<Tally> {
        let (mut tally, mut memo, mut anchors, mut pairs) =
            (Tally::default(), Memo::new(MOST_SHAPES), Vec::new(), HashMap::default());
        let other = tally.group(OTHER.into(), Sign::default());
        let (mut open, mut last_anchor, mut now) = (None::<Open>, None, None);
        let plausible = self.timing.as_ref().map_or(0..=0, Timing::plausible);
        for piece in pieces {
            let bytes = piece.text(snapshot.read(&piece.sha256)?)?;
            if let (None, Some(timing)) = (now, &mut self.timing) {
                // Lines before the first time take that one.
                let mut times =
                    messages(&bytes, 1).filter_map(|(_, line)| timing.clock.moment(stamp::find(&plain(line))?.1));
                now = times.find(|time| plausible.contains(time)).or(Some(timing.start));
            }
            for (line, text) in messages(&bytes, piece.first_line) {
                let text = plain(text);
                if text.trim_ascii_start().is_empty() {
                    continue;
                }
                let shape = memo.get(&text, |is_kept| {
                    match is_kept || text[0].is_ascii_whitespace() || sign::position(&text).is_some() {
                        true => shape(&text, &mut tally, &mut anchors),
                        false => Shape { group: other, anchor: last_anchor, ..Shape::default() },
                    }
                });
                let time = match &mut self.timing {
                    Some(Timing { clock, .. }) => shape
                        .anchor
                        .and_then(|anchor| clock.moment(anchors[anchor].read(&text)?.0))
                        .filter(|time| plausible.contains(time)),
                    None => Some(Moment::from(line) * SECOND),
                };
                (now, last_anchor) = (time.or(now), shape.anchor.or(last_anchor));
                if let Some(open) = open.as_mut().filter(|open| open.takes(line, shape, time.is_none(), &tally)) {
                    open.take(line, shape, &tally);
                    continue;
                }
                let spot = now.map(|time| Spot { time, log: self.log, line, end_line: line });
                let next = spot.map(|spot| Open {
                    spot,
                    head: shape.group,
                    tail: None,
                    is_in_a_trace: false,
                    lacks_its_message: shape.is_a_heading,
                    has_a_time: time.is_some(),
                });
                if let Some(closed) = std::mem::replace(&mut open, next) {
                    self.close(&closed, &mut tally, &mut pairs);
                }
            }
        }
        open.inspect(|closed| self.close(closed, &mut tally, &mut pairs));
        Ok(tally)
    }

    /// "task failed" is another fault with each exception under it.
    #[inline]
    fn close(&self, record: &Open, tally: &mut Tally, pairs: &mut HashMap<(usize, usize), usize>) {
        let group = record.tail.map_or(record.head, |tail| {
            let mut join = || {
                let [head, tail] = [record.head, tail].map(|group| &tally.groups[group]);
                // Below a heading, the level is the heading's.
                let weight = match (head.sign.weight, tail.sign.weight) {
                    (Weight::None, Weight::Error) => Weight::Hint,
                    (Weight::Hint, Weight::Error) => Weight::Warning,
                    (head, tail) => head.max(tail),
                };
                let sign = Sign { weight, is_deadly: head.sign.is_deadly || tail.sign.is_deadly, ..tail.sign };
                tally.group(format!("{} {}", head.template, tail.template), sign)
            };
            if pairs.len() < MOST_SHAPES { *pairs.entry((record.head, tail)).or_insert_with(join) } else { join() }
        });
        match self.timing {
            Some(_) if record.spot.time > *self.window.end() => {}
            Some(_) => tally.add(group, record.spot, record.spot.time < *self.window.start()),
            None => tally.add(group, record.spot, false),
        }
    }
}

impl Open {
    #[inline]
    fn takes(&self, line: u32, shape: Shape, lacks_a_time: bool, tally: &Tally) -> bool {
        let ends_the_trace = shape.is_an_exception && (self.is_in_a_trace || self.spot.end_line == self.spot.line);
        (shape.is_a_tail || (lacks_a_time && self.has_a_time) || ends_the_trace)
            && (tally.groups[self.head].sign.weight >= Weight::Warning || (self.lacks_its_message && shape.is_indented))
            && line - self.spot.line < MOST_LINES_OF_A_RECORD
    }

    fn take(&mut self, line: u32, shape: Shape, tally: &Tally) {
        let weight = |group: usize| tally.groups[group].sign.weight;
        // The names in a stack frame say nothing of what happened.
        let least = if shape.is_indented { Weight::Cause } else { Weight::Error };
        if std::mem::take(&mut self.lacks_its_message)
            || weight(shape.group) >= self.tail.map_or(least, weight).max(least)
        {
            self.tail = Some(shape.group);
        }
        (self.spot.end_line, self.is_in_a_trace) = (line, shape.is_indented);
    }
}
