//! A timeline as rows of text, for a terminal and for Markdown.

use jiff::Timestamp;

use super::terminal::table;
use crate::data::text::{clip, tail, thousands};
use crate::data::timeline::{Timeline, Track};

pub const LEGEND: &str = "Errors over time (· none, blank: no lines)";

/// Each track is drawn to its own scale.
fn bars(track: &Track) -> String {
    const HEIGHTS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let most = track.errors.iter().copied().max().unwrap_or(0).max(HEIGHTS.len() as u64);
    let bar = |(&records, &errors): (&u64, &u64)| match (records, errors) {
        (0, 0) => ' ',
        (_, 0) => '·',
        _ => HEIGHTS[(u128::from(errors - 1) * HEIGHTS.len() as u128 / u128::from(most)) as usize],
    };
    track.records.iter().zip(&track.errors).map(bar).collect()
}

impl Timeline {
    fn at(&self, time: Timestamp) -> String {
        let day = |time: Option<Timestamp>| time.map(|time| time.strftime("%F").to_string());
        time.strftime(if day(self.start) == day(self.end) { "%T" } else { "%m-%d %T" }).to_string()
    }

    /// A row for each of the first tracks, and one for the times.
    pub fn chart(&self, most: usize) -> String {
        let row = |track: &Track| {
            let errors = thousands(track.errors.iter().fold(0, |sum, count| count.saturating_add(sum)));
            [
                tail(&track.name, 28),
                format!("│{}│", bars(track)),
                errors + if track.is_timed { "" } else { " (by line)" },
            ]
        };
        let width = self.tracks.first().map_or(0, |track| track.records.len()) + 2;
        let axis = self.start.zip(self.end).map(|(start, end)| {
            let start = self.at(start);
            [String::new(), format!("{start}{:>1$}", self.at(end), width.saturating_sub(start.len())), "UTC".into()]
        });
        let rest =
            self.tracks.len().checked_sub(most).filter(|rest| *rest > 0).map(|rest| format!("… and {rest} more\n"));
        table(&[], self.tracks.iter().take(most).map(row).chain(axis)) + &rest.unwrap_or_default()
    }

    pub fn rows(&self, title_chars: usize) -> impl Iterator<Item = [String; 4]> {
        self.entries.iter().map(move |entry| {
            let count = if entry.count > 1 { format!("{}×", thousands(entry.count)) } else { String::new() };
            [self.at(entry.time), format!("{}:{}", entry.file, entry.line), count, clip(&entry.title, title_chars)]
        })
    }
}
