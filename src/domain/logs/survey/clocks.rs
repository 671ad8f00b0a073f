//! Settles each file's year and zone from its two ends, and from the files that state theirs.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::Result;
use jiff::tz::{Offset, TimeZone};

use crate::data::text::some_of;
use crate::domain::logs::intake::Log;
use crate::domain::logs::read::clock::{Clock, DAY, MINUTE, Moment, SECOND, utc};
use crate::domain::logs::read::lines::{messages, plain};
use crate::domain::logs::read::stamp::{self, Stamp};
use crate::store::snapshot::Snapshot;

const PROBED_BYTES: usize = 64 << 10;
/// Logs that were collected together end within about this time of each other.
const TOGETHER: Moment = 15 * MINUTE;

/// A lone time this far from all others is not the file's own.
const STRAY: Moment = 300 * DAY;

/// The stamps at a file's start and end. There are none where few lines have one.
pub fn probe(log: &Log, snapshot: &Snapshot) -> Result<Vec<Stamp>> {
    let mut stamps = Vec::new();
    for (piece, is_last) in log.pieces.first().into_iter().zip([false]).chain(log.pieces.last().zip(Some(true))) {
        let bytes = piece.text(snapshot.read(&piece.sha256)?)?;
        let length = bytes.len().min(PROBED_BYTES);
        let end = if is_last { &bytes[bytes.len() - length..] } else { &bytes[..length] };
        let lines = messages(end, 1).skip(usize::from(is_last && length < bytes.len())).map(|(_, line)| plain(line));
        let found: Vec<_> = lines
            .filter(|line| line.first().is_some_and(|first| !first.is_ascii_whitespace()))
            .map(|line| stamp::find(&line))
            .collect();
        if found.iter().flatten().count() * 4 >= found.len() {
            stamps.extend(found.into_iter().flatten().map(|(_, stamp, _)| stamp));
        }
    }
    // Files are many, and a few stamps tell all that is needed.
    let step = stamps.len().div_ceil(16).max(1);
    Ok(stamps.iter().step_by(step).chain(stamps.iter().take(3)).chain(stamps.iter().rev().take(3)).copied().collect())
}

#[derive(Debug, Clone)]
pub struct Timing {
    pub clock: Clock,
    pub start: Moment,
    pub end: Moment,
    /// How many of the probed stamps are no date on this clock.
    misread: usize,
}

impl Timing {
    /// A time outside this is a misprint.
    pub fn plausible(&self) -> RangeInclusive<Moment> {
        let margin = (self.end - self.start).max(STRAY);
        self.start - margin..=self.end + margin
    }
}

fn timing(stamps: &[Stamp], mut clock: Clock) -> Option<Timing> {
    let mut moments: Vec<_> = stamps.iter().filter_map(|stamp| clock.moment(*stamp)).collect();
    moments.sort_unstable();
    let (misread, mut kept) = (stamps.len() - moments.len(), &moments[..]);
    while let [first, .., last] = kept {
        let nearest = |own: &Moment| kept.iter().filter(|other| *other != own).map(|other| (other - own).abs()).min();
        let is_stray = |own: &Moment| {
            kept.len() > 4 && nearest(own).is_some_and(|gap| gap > STRAY && gap * 10 > (last - first) * 9)
        };
        kept = match (is_stray(first), is_stray(last)) {
            (true, _) if kept[3] != *first => &kept[1..],
            (_, true) if kept[kept.len() - 4] != *last => &kept[..kept.len() - 1],
            _ => break,
        };
    }
    Some(Timing { start: *kept.first()?, end: *kept.last()?, misread, clock })
}

pub fn span<'a>(timings: impl Iterator<Item = &'a Timing> + Clone) -> Option<(Moment, Moment)> {
    timings.clone().map(|timing| timing.start).min().zip(timings.map(|timing| timing.end).max())
}

/// The offset that lines a source up with the `known` ones, if UTC does not.
fn lining_up((start, end): (Moment, Moment), known: (Moment, Moment), stated: &[i32]) -> Option<i32> {
    let shift = |seconds: i32| Moment::from(seconds) * SECOND;
    let ends_together = |seconds: &i32| (end - shift(*seconds) - known.1).abs() < TOGETHER;
    let starts_together = |seconds: &i32| (start - shift(*seconds) - known.0).abs() < TOGETHER;
    let overlaps = |seconds: &i32| start - shift(*seconds) <= known.1 && known.0 <= end - shift(*seconds);
    // A source that died an hour early ends early too, so an offset that no file states must fit both ends.
    let unstated =
        (-24..=28).map(|halves| halves * 1800).filter(|seconds| starts_together(seconds) && ends_together(seconds));
    let fitting = [0]
        .iter()
        .chain(stated)
        .copied()
        .find(ends_together)
        .or_else(|| unstated.min_by_key(|seconds| (end - shift(*seconds) - known.1).abs()));
    let fitting = fitting.or_else(|| [0].iter().chain(stated).copied().find(starts_together));
    fitting.or_else(|| [0].iter().chain(stated).copied().find(overlaps)).filter(|seconds| *seconds != 0)
}

/// A timing for each log that has times, and what had to be assumed. `sources` holds each log's source.
pub fn settle(
    logs: &[Log],
    sources: &[String],
    stamps: &[Vec<Stamp>],
    zone: Option<&TimeZone>,
) -> (Vec<Option<Timing>>, Vec<String>) {
    let mostly = |log: usize, has: fn(&Stamp) -> bool| {
        stamps[log].iter().filter(|stamp| has(stamp)).count() * 2 > stamps[log].len()
    };
    let (has_a_year, has_a_zone) =
        (|log| mostly(log, |stamp| stamp.year.is_some()), |log| mostly(log, |stamp| stamp.offset.is_some()));
    let is_ambiguous = |log| mostly(log, |stamp| stamp.orders > 0);
    let read =
        |log: usize, zone: &TimeZone, latest, order| timing(&stamps[log], Clock::new(zone.clone(), latest, order));
    let assumed = zone.unwrap_or(&TimeZone::UTC).clone();
    let dated = (0..logs.len())
        .filter(|&log| has_a_year(log) && !is_ambiguous(log))
        .filter_map(|log| read(log, &assumed, 0, 0));
    let dated_end = dated.map(|timing| timing.end).max();
    let first_reading = |(log, file): (usize, &Log)| {
        let (near, latest) = dated_end.map_or((file.modified, file.modified + 2 * DAY), |end| (end, end + 183 * DAY));
        let readings = (0..3).filter_map(|order| read(log, &assumed, latest, order));
        readings.min_by_key(|timing| (timing.misread, (timing.end - near).abs() + timing.end - timing.start))
    };
    let mut timings: Vec<_> = logs.iter().enumerate().map(first_reading).collect();

    let known = span((0..logs.len()).filter(|&log| has_a_zone(log)).filter_map(|log| timings[log].as_ref()));
    let mut stated: Vec<_> = stamps.iter().flatten().filter_map(|stamp| stamp.offset).collect();
    stated.sort_unstable();
    stated.dedup();
    let mut unzoned = BTreeMap::<_, Vec<_>>::new();
    (0..logs.len())
        .filter(|&log| timings[log].is_some() && !has_a_zone(log))
        .for_each(|log| unzoned.entry(&sources[log]).or_default().push(log));
    let mut assumptions = BTreeMap::<_, Vec<_>>::new();
    for (source, members) in unzoned.into_iter().filter(|_| zone.is_none()) {
        let own = span(members.iter().filter_map(|&log| timings[log].as_ref()));
        let offset = own.zip(known).and_then(|(own, known)| Offset::from_seconds(lining_up(own, known, &stated)?).ok());
        for (log, offset) in members.into_iter().filter_map(|log| Some((log, offset?))) {
            timings[log] = timings[log]
                .take()
                .and_then(|Timing { clock, .. }| read(log, &TimeZone::fixed(offset), clock.latest, clock.order));
        }
        let choice = offset
            .map_or("UTC was assumed".into(), |offset| format!("UTC{offset} was assumed, which fits the other logs"));
        assumptions.entry(("no time zone", format!("{choice}. --zone sets one"))).or_default().push(source);
    }
    for (log, timing) in timings.iter().enumerate().filter_map(|(log, timing)| Some((log, timing.as_ref()?))) {
        let order = match (timing.clock.order, mostly(log, |stamp| stamp.orders == 3)) {
            (1, _) => "day",
            (0, true) => "year",
            _ => "month",
        };
        let year = (!has_a_year(log)).then(|| ("no year", format!("{} was assumed", utc(timing.end).year())));
        for key in year.into_iter().chain(
            is_ambiguous(log)
                .then(|| ("dates that read in several ways", format!("the {order} was taken to come first"))),
        ) {
            assumptions.entry(key).or_default().push(&logs[log].name);
        }
    }
    let note = |((lack, choice), names): ((&str, String), Vec<&String>)| {
        format!("{} {} {lack}: {choice}.", some_of(&names, 4), if names.len() == 1 { "has" } else { "have" })
    };
    (timings, assumptions.into_iter().map(note).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::logs::read::clock::HOUR;

    #[test]
    fn a_zone_is_inferred_only_with_good_reason() {
        let offset = |start, end, stated: &[i32]| lining_up((start * HOUR, end * HOUR), (0, 6 * HOUR), stated);
        assert_eq!(
            [offset(2, 8, &[0]), offset(-20, 8, &[7200]), offset(-5, -4, &[-18000])],
            [Some(7200), Some(7200), Some(-18000)]
        );
        assert_eq!([offset(0, 6, &[7200]), offset(0, 5, &[0]), offset(40, 41, &[0])], [None; 3]);
    }
}
