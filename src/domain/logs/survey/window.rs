//! The user's wishes about time: `--zone`, `--since` and `--until`.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::data::error::Failure;
use crate::domain::Options;
use crate::domain::logs::read::clock::{DAY, HOUR, Moment, timestamp};

enum Bound {
    Exact(Timestamp),
    Local(DateTime),
    /// The last such time before the logs end.
    OfDay(Time),
    BeforeTheEnd(Moment),
}

pub struct Wishes {
    pub zone: Option<TimeZone>,
    since: Option<Bound>,
    until: Option<Bound>,
}

fn bound(flag: &str, text: &str) -> Result<Bound, Failure> {
    let ago = || {
        humantime::parse_duration(text.trim_start_matches('-').trim_end_matches(" ago"))
            .ok()?
            .as_millis()
            .try_into()
            .ok()
    };
    let read = text.parse().ok().map(Bound::Exact).or_else(|| text.parse().ok().map(Bound::Local));
    read.or_else(|| text.parse().ok().filter(|_| text.contains(':')).map(Bound::OfDay))
        .or_else(|| ago().map(Bound::BeforeTheEnd))
        .ok_or_else(|| {
            Failure::input(format!("{flag} takes a time, and `{text}` is none"))
                .hint("write 14:05, `2027-01-04 14:05`, 2027-01-04T14:05Z, or 30m for the last half hour")
        })
}

impl Wishes {
    pub fn read(options: &Options) -> Result<Self> {
        let zone = |name: &str| {
            let unknown =
                |_| Failure::input(format!("`{name}` is not a time zone")).hint("write UTC, +02:00 or Europe/Berlin");
            DateTimeParser::new().parse_time_zone(name).map_err(unknown)
        };
        Ok(Self {
            zone: options.zone.as_deref().map(zone).transpose()?,
            since: options.since.as_deref().map(|text| bound("--since", text)).transpose()?,
            until: options.until.as_deref().map(|text| bound("--until", text)).transpose()?,
        })
    }

    pub fn narrows(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// For logs that run from `start` to `end`.
    pub fn window(&self, (start, end): (Moment, Moment)) -> Result<RangeInclusive<Moment>> {
        let zone = self.zone.clone().unwrap_or(TimeZone::UTC);
        let moment = |bound: &Bound, not_after: Moment, not_before: Option<Moment>| {
            let day = zone.to_datetime(timestamp(not_before.unwrap_or(not_after))).date();
            let at = |time: DateTime| anyhow::Ok(zone.to_timestamp(time)?.as_millisecond());
            match *bound {
                Bound::Exact(at) => Ok(at.as_millisecond()),
                Bound::Local(time) => at(time),
                Bound::BeforeTheEnd(length) => Ok(end.saturating_sub(length)),
                Bound::OfDay(time) => match (at(day.to_datetime(time))?, not_before) {
                    (same_day, Some(since)) if same_day < since && same_day + DAY <= end + 12 * HOUR => {
                        at(day.checked_add(1.day())?.to_datetime(time))
                    }
                    (same_day, None) if same_day > not_after && same_day - DAY >= start - 12 * HOUR => {
                        at(day.checked_sub(1.day())?.to_datetime(time))
                    }
                    (same_day, _) => Ok(same_day),
                },
            }
        };
        let since = self.since.as_ref().map(|since| moment(since, end, None)).transpose()?;
        let until = self.until.as_ref().map(|until| moment(until, end, since)).transpose()?;
        let window = since.unwrap_or(Moment::MIN)..=until.unwrap_or(Moment::MAX);
        ensure!(!window.is_empty(), Failure::input("--since is later than --until"));
        Ok(window)
    }
}
