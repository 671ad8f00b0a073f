//! Timestamps as programs write them.

use std::sync::LazyLock;

use regex::bytes::Regex;

/// A time as it stands in a line.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    pub year: Option<i16>,
    pub month: i8,
    pub day: i8,
    pub millisecond: i32,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
    /// In how many orders its date can be read, if in more than one: 2 for 04/01/2027, and 3 for 04/01/27.
    pub orders: u8,
}

impl Stamp {
    /// The year, month and day, in the order with that number.
    pub fn date(&self, order: u8) -> (Option<i16>, i8, i8) {
        let (first, last) = ((self.year.unwrap_or(0) % 100) as i8, Some(2000 + i16::from(self.day)));
        match (self.orders, order) {
            (2, 1) => (self.year, self.day, self.month),
            (3, 1) => (last, self.month, first),
            (3, 2) => (last, first, self.month),
            _ => (self.year, self.month, self.day),
        }
    }
}

/// Where the lines of one shape have their time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Anchor {
    At(usize),
    /// After this key of a JSON or logfmt line.
    After(Box<[u8]>),
}

impl Anchor {
    pub fn read(&self, line: &[u8]) -> Option<(Stamp, usize)> {
        match self {
            // What comes before the time may be longer or shorter than in the last line.
            Self::At(start) => {
                starts_a_word(line, *start).then(|| at(line, *start)).flatten().or_else(|| Some(in_header(line)?.1))
            }
            Self::After(key) => memchr::memmem::find_iter(line, key).find_map(|start| at(line, start + key.len())),
        }
    }
}

/// A time further into a plain line is part of its message.
const HEADER_BYTES: usize = 100;

/// The line's own time, and where it ends.
pub fn find(line: &[u8]) -> Option<(Anchor, Stamp, usize)> {
    static KEYS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let names = r"@?t|ts|@?time(stamp)?|asctime|__REALTIME_TIMESTAMP|timeMillis|\$date";
        let exact = format!(r#"(?i)"({names})": ?"?|(^| )(t|ts|time|timestamp)="?|\baudit\("#);
        [&*exact, r#"(?i)"([a-z]*[_.]?time(stamp)?|date)": ?"?"#].map(super::pattern)
    });
    let after = |key: regex::bytes::Match<'_>| Some((Anchor::After(key.as_bytes().into()), at(line, key.end())?));
    let by_key = || KEYS.iter().flat_map(|key| key.find_iter(line)).find_map(after);
    // After words, a time is something that the message speaks of.
    static WORDS: LazyLock<Regex> =
        LazyLock::new(|| super::pattern(r"(^| )[A-Za-z]*[a-z]:? +[A-Za-z]*[a-z]:? +$|^\s*[A-Za-z]*[a-z]: +$"));
    let is_its_own = |(start, _): &(usize, _)| !WORDS.is_match(&line[..*start]);
    let by_place = || in_header(line).filter(is_its_own).map(|(start, found)| (Anchor::At(start), found));
    let (anchor, (stamp, end)) =
        if line.starts_with(b"{") { by_key().or_else(by_place) } else { by_place().or_else(by_key) }?;
    Some((anchor, stamp, end))
}

fn starts_a_word(line: &[u8], start: usize) -> bool {
    start == 0 || matches!(line.get(start - 1), Some(b' ' | b'\t' | b'[' | b'(' | b'>' | b'|' | b','))
}

fn in_header(line: &[u8]) -> Option<(usize, (Stamp, usize))> {
    let starts = (0..line.len().min(HEADER_BYTES)).filter(|&start| matches!(line[start], b'0'..=b'9' | b'A'..=b'W'));
    starts.filter(|&start| starts_a_word(line, start)).find_map(|start| Some((start, at(line, start)?)))
}

fn at(line: &[u8], start: usize) -> Option<(Stamp, usize)> {
    // Any number can look like seconds since 1970, so it must stand first or be named as a time.
    let may_be_an_epoch = start <= 2
        || line
            .get(start.wrapping_sub(2)..start)
            .is_some_and(|before| matches!(before, [_, b'"' | b':' | b'=' | b'('] | b": "));
    let mut text = Text(line.get(start..)?);
    let stamp = text.stamp(may_be_an_epoch)?;
    let is_a_date = |order| matches!(stamp.date(order), (_, 1..=12, 1..=31));
    (0..stamp.orders.max(1)).any(is_a_date).then_some((stamp, line.len() - text.0.len()))
}

#[derive(Clone, Copy)]
struct Text<'a>(&'a [u8]);

impl Text<'_> {
    /// Takes nothing unless `read` succeeds.
    fn maybe<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| bytes.iter().any(|byte| byte == *first))?;
        self.0 = rest;
        Some(first)
    }

    fn word(&mut self, word: &str) -> Option<()> {
        self.0 = self.0.strip_prefix(word.as_bytes())?;
        Some(())
    }

    /// A value and how many digits it has.
    fn digits(&mut self, most: usize) -> Option<(i64, usize)> {
        let (mut value, mut length) = (0i64, 0);
        while let Some(digit @ b'0'..=b'9') = self.0.get(length).filter(|_| length < most) {
            (value, length) = (value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), length + 1);
        }
        self.0 = &self.0[length..];
        (length > 0).then_some((value, length))
    }

    fn small(&mut self) -> Option<i64> {
        Some(self.digits(2)?.0)
    }

    fn year(&mut self) -> Option<i64> {
        self.maybe(|text| Some(text.digits(5)?.0).filter(|year| (1970..2200).contains(year)))
    }

    fn month(&mut self) -> Option<i64> {
        let name = self.0.first_chunk::<3>()?;
        let index = b"JanFebMarAprMayJunJulAugSepOctNovDec".as_chunks().0.iter().position(|known| known == name)?;
        self.0 = &self.0[3..];
        Some(index as i64 + 1)
    }

    fn stamp(&mut self, may_be_an_epoch: bool) -> Option<Stamp> {
        let date = |year: Option<i64>, month: i64, day: i64| Stamp {
            year: year.map(|year| year as i16),
            month: month as i8,
            day: day as i8,
            ..Stamp::default()
        };
        if !self.0.first()?.is_ascii_digit() {
            let Some(month) = self.month() else {
                self.one_of(b"IWEF")?;
                let (both, 4) = self.digits(5)? else { return None };
                return self.time(date(None, both / 100, both % 100));
            };
            self.word(" ")?;
            self.word(" ");
            let day = self.small()?;
            let year = self.maybe(|text| (text.word(","), text.word(" ").and_then(|()| text.year())).1);
            let stamp = self.time(date(year, month, day))?;
            let late_year = self.maybe(|text| {
                text.word(" ")
                    .filter(|()| year.is_none())
                    .and_then(|()| text.year())
                    .filter(|_| matches!(text.0.first(), None | Some(b']' | b' ' | b':')))
            });
            return Some(Stamp { year: stamp.year.or(late_year.map(|year| year as i16)), ..stamp });
        }
        match self.digits(19)? {
            (year @ 1970..2200, 4) => {
                let mark = self.one_of(b"-/.")?;
                let month = self.small().or_else(|| self.month())?;
                let day = self.one_of(&[mark]).and_then(|_| self.small())?;
                self.time(date(Some(year), month, day))
            }
            (all @ 19700101..22000000, 8) => self.time(date(Some(all / 10_000), all / 100 % 100, all % 100)),
            (all, 6) => {
                let (clock, 6) = self.word(" ").and_then(|()| self.digits(7))? else { return None };
                let millisecond = milliseconds(clock / 10_000, clock / 100 % 100, clock % 100)?;
                Some(Stamp { millisecond, ..date(Some(2000 + all / 10_000), all / 100 % 100, all % 100) })
            }
            (first, 1 | 2) => {
                let mark = self.one_of(b"-/. ")?;
                if let Some(month) = self.month() {
                    let year = self.one_of(&[mark]).and_then(|_| self.year())?;
                    return self.time(date(Some(year), month, first));
                }
                let second = self.small().filter(|_| mark != b' ')?;
                let date = match self.one_of(&[mark]).map(|_| self.year()) {
                    None => date(None, first, second),
                    Some(None) => Stamp { orders: 3, ..date(Some(2000 + first), second, self.small()?) },
                    Some(year) if first > 12 || mark == b'.' => date(year, second, first),
                    Some(year) => Stamp { orders: if second <= 12 { 2 } else { 0 }, ..date(year, first, second) },
                };
                self.time(date)
            }
            (count, length @ (10 | 13 | 16 | 19)) if may_be_an_epoch => {
                let millisecond = if length == 10 {
                    count * 1000 + i64::from(self.fraction())
                } else {
                    count / 10i64.pow(length as u32 - 13)
                };
                let at = jiff::Timestamp::from_millisecond(millisecond)
                    .ok()
                    .filter(|at| (1_000_000_000..2_500_000_000).contains(&at.as_second()))?;
                let at = jiff::tz::Offset::UTC.to_datetime(at);
                let stamp = date(Some(at.year().into()), at.month().into(), at.day().into());
                Some(Stamp { millisecond: (millisecond % 86_400_000) as i32, offset: Some(0), ..stamp })
            }
            _ => None,
        }
    }

    fn fraction(&mut self) -> i32 {
        let Some((value, length)) = self.maybe(|text| text.one_of(b".,:").and_then(|_| text.digits(3))) else {
            return 0;
        };
        self.digits(9);
        value as i32 * [100, 10, 1][length - 1]
    }

    fn time(&mut self, date: Stamp) -> Option<Stamp> {
        self.word(",");
        self.one_of(b"T _-:")?;
        self.word(" ");
        let mut hour = self.small()?;
        let mark = self.one_of(b":.")?;
        let (minute, second) = (self.small()?, self.one_of(&[mark]).and_then(|_| self.small())?);
        let fraction = self.fraction();
        let half = |text: &mut Self| {
            let half = text.word(" ").and_then(|()| text.one_of(b"AaPp")).filter(|_| text.one_of(b"Mm").is_some())?;
            text.0.first().is_none_or(|next| !next.is_ascii_alphabetic()).then_some(if half | 32 == b'p' {
                12
            } else {
                0
            })
        };
        if let Some(half) = self.maybe(half) {
            hour = hour % 12 + half;
        }
        Some(Stamp {
            millisecond: milliseconds(hour, minute, second)? + fraction,
            offset: self.maybe(|text| text.zone(date, hour as i8)),
            ..date
        })
    }

    fn zone(&mut self, date: Stamp, hour: i8) -> Option<i32> {
        // Names that stand for several zones, such as CST and IST, are left out.
        const NAMES: &str = "CEST2 CET1 WEST1 WET0 EEST3 EET2 BST1 MSK3 JST9 KST9 SGT8 HKT8 AEST10 AEDT11 NZST12 NZDT13 \
            EST-5 EDT-4 CDT-5 MST-7 MDT-6 PST-8 PDT-7";
        if self.word("Z").is_some() {
            return Some(0);
        }
        self.word(" ");
        let is_utc = self.word("UTC").or_else(|| self.word("GMT")).is_some();
        let offset = match self.one_of(b"+-") {
            Some(sign) => {
                let (hours @ 0..=14, 2) = self.digits(2)? else { return None };
                self.word(":");
                let minutes = Some(self.small().unwrap_or(0)).filter(|minutes| [0, 30, 45].contains(minutes))?;
                (hours * 3600 + minutes * 60) as i32 * if sign == b'-' { -1 } else { 1 }
            }
            None if is_utc => 0,
            None => match *self.0 {
                [b'A'..=b'W', b'A'..=b'Z', b'T' | b'K', ..] | [b'A'..=b'W', b'A'..=b'Z', b'S' | b'D', b'T', ..] => {
                    let mut zones = NAMES
                        .split(' ')
                        .map(|zone| zone.split_at(zone.trim_end_matches(|c: char| !c.is_alphabetic()).len()));
                    zones.find(|(name, _)| self.word(name).is_some())?.1.parse::<i32>().ok()? * 3600
                }
                [b'A' | b'E' | b'P', b'a'..=b'z', ..] => self.place(date, hour)?,
                _ => return None,
            },
        };
        self.0.first().is_none_or(|next| !next.is_ascii_alphanumeric()).then_some(offset)
    }

    /// PHP writes `Europe/Berlin]`.
    fn place(&mut self, date: Stamp, hour: i8) -> Option<i32> {
        let (name, rest) = self.0.split_at(self.0.iter().take(32).position(|byte| b"] ".contains(byte))?);
        let zone = jiff::tz::TimeZone::get(str::from_utf8(name).ok().filter(|name| name.contains('/'))?).ok()?;
        let time = jiff::civil::DateTime::new(date.year?, date.month, date.day, hour, 0, 0, 0).ok()?;
        self.0 = rest;
        Some(zone.to_offset(zone.to_timestamp(time).ok()?).seconds())
    }
}

fn milliseconds(hour: i64, minute: i64, second: i64) -> Option<i32> {
    (hour < 24 && minute < 60 && second <= 60).then_some(((hour * 60 + minute) * 60 + second) as i32 * 1000)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_common_form_gives_the_same_moment() {
        let (year, utc) = (Some(2027), Some(0));
        for (line, year, offset, fraction) in [
            ("2027-01-24T14:02:11.5Z x", year, utc, 500),
            ("2027-01-24 14:02:11,123 INFO -0100", year, None, 123),
            ("2027/01/24 14:02:11 [error]", year, None, 0),
            ("2027-01-24 14:02:11.000 CET [77] LOG:", year, Some(3600), 0),
            ("api-1  | 2027-01-24T14:02:11-05:30 x", year, Some(-19800), 0),
            ("10.0.0.1 - - [24/Jan/2027:14:02:11 +0200] \"GET /\"", year, Some(7200), 0),
            ("1:M 24 Jan 2027 14:02:11.007 # x", year, None, 7),
            ("<11>Jan 24 14:02:11 host x", None, None, 0),
            ("[Sun Jan 24 14:02:11 2027] [error]", year, None, 0),
            ("Jan 24, 2027 2:02:11 PM org.Main", year, None, 0),
            ("E0124 14:02:11.250000 1 x.go:1]", None, None, 250),
            ("01-24 14:02:11.001 1 1 E x", None, None, 1),
            ("24.01.2027 14:02:11 x", year, None, 0),
            ("1/24/2027, 2:02:11 PM x", year, None, 0),
            ("Sun Jan 24 2027 14:02:11 GMT+0100 (CET)", year, Some(3600), 0),
            ("2027-01-24 02:02:11 pm -03 [7]", year, Some(-10800), 0),
            ("[24-Jan-2027 14:02:11 Europe/Berlin] x", year, Some(3600), 0),
            ("2027-01-24 14:02:11 AEDT x", year, Some(39600), 0),
            (r#"{"expire_time":"2020-02-02T02:02:02Z","time":"2027-01-24T14:02:11Z"}"#, year, utc, 0),
            ("270124 140211 7 INFO", year, None, 0),
            (r#"{"msg":"due 2020-02-02 02:02:02","ts":1800799331.25}"#, year, utc, 250),
            (r#"{"__REALTIME_TIMESTAMP" : 0,"__REALTIME_TIMESTAMP":"1800799331000000"}"#, year, utc, 0),
            ("level=info time=\"2027-01-24T14:02:11Z\"", year, utc, 0),
        ] {
            let wanted = Stamp { year, month: 1, day: 24, millisecond: 50_531_000 + fraction, offset, orders: 0 };
            assert_eq!(find(line.as_bytes()).map(|(_, stamp, _)| stamp), Some(wanted), "{line}");
        }
    }

    #[test]
    fn numbers_are_not_times() {
        for line in [
            "sent 1800799331 bytes",
            "10.1.2.3 12:00",
            "v1.2.3 10.20.30",
            "2027-13-01 00:00:00",
            "12:00:01 go",
            "valid until 2035-01-01 00:00:00",
        ] {
            assert_eq!(find(line.as_bytes()), None, "{line}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_is_found_is_a_time_of_day(line in "([0-9]{1,20}|[-/.:, TZ+]|Jan|ts=|2027-01-04 |E){0,14}") {
            if let Some((anchor, stamp, end)) = find(line.as_bytes()) {
                prop_assert!((0..86_401_000).contains(&stamp.millisecond) && end <= line.len());
                prop_assert_eq!(anchor.read(line.as_bytes()), Some((stamp, end)));
            }
        }
    }
}
