//! What a model is shown of a log: a digest of bounded size, and what its two tools return.

use anyhow::Result;
use regex::bytes::RegexBuilder;

use super::part::{Part, Text, shortened};
use crate::data::text::count;

/// About 2,000 tokens, with the overview.
const DIGEST_CHARS: usize = 6000;
const LINE_CHARS: usize = 200;
const LINES_BEFORE: u32 = 3;
/// Of a longer finding, the start and the end are shown.
const LINES_OF_A_LEAD: usize = 14;
const LINES_READ: u32 = 20;
const HITS: usize = 8;

pub type Line = (u32, String);

pub fn listing(lines: &[Line]) -> String {
    let mut rows = Vec::new();
    for (index, (line, text)) in lines.iter().enumerate() {
        rows.extend((index > 0 && lines[index - 1].0 + 1 < *line).then(|| "…".to_owned()));
        rows.push(format!("{line}: {}", shortened(text.trim_end(), LINE_CHARS)));
    }
    rows.join("\n")
}

/// The lines around the leads, as many as fit, in the file's order.
pub fn lines(part: &Part, text: &Text<'_>) -> Result<Vec<Line>> {
    let mut shown = Vec::<Line>::new();
    for place in part.leads.iter().map(|lead| &lead.place) {
        let mut lines = text.lines(place.line.saturating_sub(LINES_BEFORE)..=place.end_line.saturating_add(1))?;
        if lines.len() > LINES_OF_A_LEAD {
            lines.drain(LINES_OF_A_LEAD - 4..lines.len() - 4);
        }
        lines.extend_from_slice(&shown);
        lines.sort();
        lines.dedup();
        if shown.is_empty() || part.overview.len() + listing(&lines).len() <= DIGEST_CHARS {
            shown = lines;
        }
    }
    Ok(shown)
}

pub fn read_lines(text: &Text<'_>, argument: &str) -> Result<String> {
    let numbers: Vec<u32> = argument.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect();
    let (first, last) = match numbers[..] {
        [] => return Ok("read_lines takes a line number, or two.".into()),
        [only] => (only.saturating_sub(LINES_READ / 2), only.saturating_add(LINES_READ / 2)),
        [.., first, last] => (first, last),
    };
    Ok(match text.lines(first..=last.min(first.saturating_add(LINES_READ)))? {
        none if none.is_empty() => format!("Only lines {} to {} are here.", text.span().start(), text.span().end()),
        lines => listing(&lines),
    })
}

/// The first lines that hold any of the words between the bars, in any case.
pub fn grep(text: &Text<'_>, argument: &str) -> Result<String> {
    let words: Vec<_> = argument.split('|').map(str::trim).filter(|word| !word.is_empty()).map(regex::escape).collect();
    if words.is_empty() {
        return Ok("grep takes words to look for.".into());
    }
    let wanted = RegexBuilder::new(&format!("(?:{})(?-u:[^\n])*", words.join("|"))).case_insensitive(true).build()?;
    let (mut hits, mut all) = (Vec::new(), 0);
    for piece in text.pieces {
        let bytes = piece.text(text.source.read(&piece.sha256)?)?;
        for found in wanted.find_iter(&bytes) {
            all += 1;
            if hits.len() < HITS {
                let line = piece.first_line + memchr::memchr_iter(b'\n', &bytes[..found.start()]).count() as u32;
                hits.extend(text.lines(line..=line)?);
            }
        }
    }
    Ok(format!("{} with {argument}.\n{}", count(all, "line"), listing(&hits)).trim_end().into())
}
