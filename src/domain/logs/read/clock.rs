//! Turns a file's timestamps into moments that can be compared with those of other files.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::stamp::Stamp;

/// Milliseconds since 1970.
pub type Moment = i64;

pub const SECOND: Moment = 1000;
pub const MINUTE: Moment = 60 * SECOND;
pub const HOUR: Moment = 60 * MINUTE;
pub const DAY: Moment = 24 * HOUR;

/// What is assumed where a stamp does not say.
#[derive(Debug, Clone)]
pub struct Clock {
    pub zone: TimeZone,
    /// A stamp without a year gets the last one that puts it before this.
    pub latest: Moment,
    /// For dates that can be read in several orders.
    pub order: u8,
    /// The hour that was last worked out.
    known: Option<(Stamp, Option<Moment>)>,
}

impl Clock {
    pub fn new(zone: TimeZone, latest: Moment, order: u8) -> Self {
        Self { zone, latest, order, known: None }
    }

    #[inline]
    pub fn moment(&mut self, stamp: Stamp) -> Option<Moment> {
        let within = stamp.millisecond % HOUR as i32;
        let hour = Stamp { millisecond: stamp.millisecond - within, ..stamp };
        let start = match self.known {
            Some((known, start)) if known == hour => start,
            _ => self.known.insert((hour, self.start_of(hour))).1,
        };
        Some(start? + Moment::from(within))
    }

    fn start_of(&self, stamp: Stamp) -> Option<Moment> {
        let (year, month, day) = stamp.date(self.order);
        let in_year = |year: i16| {
            let time = DateTime::new(year, month, day, (stamp.millisecond / HOUR as i32) as i8, 0, 0, 0).ok()?;
            let moment = match stamp.offset {
                Some(seconds) => Offset::from_seconds(seconds).ok()?.to_timestamp(time),
                None => self.zone.to_timestamp(time),
            };
            Some(moment.ok()?.as_millisecond())
        };
        match year {
            // A machine that has just started may think that it is 1970.
            Some(year) => in_year(year).filter(|_| year > 1990),
            None => {
                let last = utc(self.latest).year();
                (last - 4..=last).rev().filter_map(in_year).find(|moment| *moment <= self.latest)
            }
        }
    }
}

pub fn utc(moment: Moment) -> DateTime {
    Offset::UTC.to_datetime(timestamp(moment))
}

pub fn timestamp(moment: Moment) -> Timestamp {
    Timestamp::from_millisecond(moment).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::super::stamp;
    use super::*;

    #[test]
    fn a_log_without_years_runs_over_new_year() {
        let latest: Timestamp = "2027-01-04T00:00:00Z".parse().unwrap();
        let mut clock = Clock::new(TimeZone::fixed(jiff::tz::offset(1)), latest.as_millisecond(), 1);
        let mut read = |line: &str| utc(clock.moment(stamp::find(line.as_bytes()).unwrap().1).unwrap()).to_string();
        assert_eq!(read("Dec 31 23:59:59"), "2026-12-31T22:59:59");
        assert_eq!(read("Jan  1 01:00:01"), "2027-01-01T00:00:01");
        assert_eq!(read("Feb 29 12:00:00"), "2024-02-29T11:00:00");
        assert_eq!(read("03/01/2027 12:00:00 +0000"), "2027-01-03T12:00:00");
    }
}
