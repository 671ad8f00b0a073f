//! Where a known fault is, and whether a finding points at it.

use std::fmt;
use std::ops::RangeInclusive;

use serde::Deserialize;

use super::answer::Cited;

/// Any one of its places will do.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Written")]
pub struct Label(Vec<Spot>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "a place such as \"app.py:12\", or a list of places of which any will do")]
enum Written {
    One(String),
    Any(Vec<String>),
}

#[derive(Debug, Clone)]
struct Spot {
    written: String,
    file: String,
    lines: RangeInclusive<u32>,
    /// In lower case.
    words: String,
}

impl TryFrom<Written> for Label {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let places = match written {
            Written::One(place) => vec![place],
            Written::Any(places) if places.is_empty() => return Err("a list of places is empty".into()),
            Written::Any(places) => places,
        };
        places.into_iter().map(Spot::read).collect::<Result<_, _>>().map(Self)
    }
}

impl Spot {
    fn read(written: String) -> Result<Self, String> {
        let (file, lines, words) = match (written.split_once(": "), written.rsplit_once(':')) {
            (Some((file, words)), _) => (file, None, words),
            (None, Some((file, lines))) => (file, Some(lines), ""),
            (None, None) => (&*written, None, ""),
        };
        let range = |lines: &str| {
            let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
            Some(first.parse().ok()?..=last.parse().ok()?).filter(|lines| !lines.is_empty() && *lines.start() > 0)
        };
        let unclear = || format!("{written:?} is none of FILE, FILE:LINE, FILE:FIRST-LAST and \"FILE: words\"");
        let lines = lines.map_or(Some(1..=u32::MAX), range).ok_or_else(unclear)?;
        let (file, words) = (file.trim_start_matches("./").into(), words.trim().to_lowercase());
        Ok(Self { written, file, lines, words })
    }
}

impl Label {
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|spot| &*spot.file)
    }

    /// One of its places that `text`, which is that of `file`, does not have.
    pub fn impossible_in(&self, file: &str, text: &str) -> Option<&str> {
        let is_there = |spot: &Spot| {
            *spot.lines.start() as usize <= text.lines().count().max(1) && text.to_lowercase().contains(&spot.words)
        };
        self.0.iter().find(|spot| spot.file == file && !is_there(spot)).map(|spot| &*spot.written)
    }

    pub fn fits(&self, cited: &Cited) -> bool {
        self.0.iter().any(|spot| {
            spot.file == cited.file
                && cited.line <= *spot.lines.end()
                && *spot.lines.start() <= cited.end_line
                && cited.quote.to_lowercase().contains(&spot.words)
        })
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0[0].written)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::finding::Severity;

    #[test]
    fn a_place_is_a_file_its_lines_or_its_words() {
        let (quote, title) = ("ERROR: No space left".into(), String::new());
        let cited = Cited { file: "a.log".into(), line: 5, end_line: 7, severity: Severity::High, title, quote };
        let fits = |place: &str| Label::try_from(Written::One(place.into())).ok().map(|label| label.fits(&cited));
        assert_eq!(["a.log", "./a.log:7", "a.log:1-5", "a.log: error: no SPACE"].map(fits), [Some(true); 4]);
        assert_eq!(["b.log", "a.log:8", "a.log:1-4", "a.log: disk"].map(fits), [Some(false); 4]);
        assert_eq!(["a.log:", "a.log:0", "a.log:9-3", "a.log:x"].map(fits), [None; 4]);
    }
}
