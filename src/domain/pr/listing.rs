//! A change as a model reads it: numbered lines of the head, with the removed lines between them.

use std::ops::Range;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::diff::Change;
use crate::data::text::{self, clip};
use crate::store::inputs::Mount;

const CONTEXT_LINES: usize = 8;
const LINE_CHARS: usize = 400;

/// Some of the rows of one file's listing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Part {
    pub file: String,
    pub rows: Range<usize>,
}

pub struct Row {
    /// The line at head, for a row that has one.
    pub line: Option<u32>,
    pub text: String,
}

impl Row {
    pub fn is_gap(&self) -> bool {
        self.text == GAP
    }

    /// Its mark, and the line without its margin.
    pub fn parts(&self) -> (char, &str) {
        let margin = self.line.map_or(0, |line| line.to_string().len()).max(4);
        if self.is_gap() { ('…', "") } else { (self.text.as_bytes()[margin + 1].into(), &self.text[margin + 3..]) }
    }
}

const GAP: &str = "   ...";

pub fn numbered(line: u32, mark: char, text: &str) -> String {
    format!("{line:>4} {mark} {}", clip(text, LINE_CHARS))
}

pub fn rows(change: &Change, base: &Mount, head: &Mount) -> Result<Vec<Row>> {
    let sides = change.sides(base, head)?;
    let [before, after] = [&sides[0], &sides[1]].map(|bytes| text::decode(bytes));
    let [before, after]: [Vec<&str>; 2] = [before.lines().collect(), after.lines().collect()];
    let at_head = |lines: Range<usize>, mark| {
        let row = move |(index, text): (usize, &&str)| Row {
            line: Some(index as u32 + 1),
            text: numbered(index as u32 + 1, mark, text),
        };
        lines.filter_map(|index| Some((index, after.get(index)?))).map(row)
    };
    let (mut rows, mut shown) = (Vec::new(), 0);
    let hunks = change.hunks();
    for (index, hunk) in hunks.iter().enumerate() {
        let start = hunk.new.start.saturating_sub(CONTEXT_LINES).max(shown);
        if start > shown && index > 0 {
            rows.push(Row { line: None, text: GAP.into() });
        }
        rows.extend(at_head(start..hunk.new.start, ' '));
        let removed = before.get(hunk.old.clone()).unwrap_or_default();
        rows.extend(removed.iter().map(|text| Row { line: None, text: format!("     - {}", clip(text, LINE_CHARS)) }));
        rows.extend(at_head(hunk.new.clone(), '+'));
        shown = (hunk.new.end + CONTEXT_LINES).min(hunks.get(index + 1).map_or(usize::MAX, |next| next.new.start));
        rows.extend(at_head(hunk.new.end..shown, ' '));
    }
    Ok(rows)
}

pub fn render(change: &Change, rows: &[Row]) -> String {
    let history = match (&change.old, &change.new) {
        (None, _) => " (new)".into(),
        (_, None) => " (deleted)".into(),
        (Some(old), Some(new)) if old != new => format!(" (was {old})"),
        _ => String::new(),
    };
    let heading = format!("File: {}{history}", change.path());
    [heading.as_str()].into_iter().chain(rows.iter().map(|row| row.text.as_str())).collect::<Vec<_>>().join("\n")
}
