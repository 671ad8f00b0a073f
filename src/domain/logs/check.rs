//! The host's checks of claims against the lines that they cite.

use anyhow::Result;

use super::digest::listing;
use super::part::{CHANGE, FAULT, Part, SILENCE, Text};
use super::read::record::Record;
use super::read::role::Role;
use super::read::sign::{Sign, Weight};
use crate::data::finding::{Claim, Place};
use crate::domain::Excerpt;
use crate::store::inputs::Inputs;

/// No claim may cite more.
const MOST_LINES: u32 = 1000;

fn around(place: &Place, lines: u32, inputs: &Inputs) -> Result<Option<Vec<(u32, String)>>> {
    let (part, source) = Part::open(inputs)?;
    let last = place.end_line.min(place.line.saturating_add(MOST_LINES)).saturating_add(lines);
    let text = Text { pieces: &part.pieces, source };
    (part.file == place.file).then(|| text.lines(place.line.saturating_sub(lines)..=last)).transpose()
}

pub fn excerpt(place: &Place, inputs: &Inputs) -> Result<Option<Excerpt>> {
    Ok(around(place, Excerpt::LINES_AROUND, inputs)?.map(|lines| Excerpt {
        first: lines.first().map_or(1, |(line, _)| *line),
        lines: lines.into_iter().map(|(_, text)| text).collect(),
        is_whole: false,
    }))
}

pub fn evidence(claim: &Claim, inputs: &Inputs) -> Result<String> {
    Ok(format!(
        "{}\n\n{}",
        Part::open(inputs)?.0.overview,
        listing(&around(&claim.place, 8, inputs)?.unwrap_or_default())
    ))
}

/// Why the cited lines show nothing. Which changes and silences count depends on all files, so the host has listed them.
pub fn emptiness(claim: &Claim, inputs: &Inputs) -> Result<Option<String>> {
    let records: Vec<_> =
        around(&claim.place, 0, inputs)?.iter().flatten().map(|(_, text)| Record::of(text.as_bytes())).collect();
    let leads = Part::open(inputs)?.0.leads;
    let is_listed = |rule: &str| leads.iter().any(|lead| &*lead.rule == rule && lead.place.overlaps(&claim.place));
    let shows = |rule: &&str| match *rule {
        FAULT => records.iter().any(|record| Sign::of(record).weight > Weight::None || Role::of(record).is_a_fault()),
        CHANGE => is_listed(CHANGE) && records.iter().any(|record| Sign::of(record).is_a_change),
        _ => is_listed(SILENCE),
    };
    let why = "its lines show no fault, no change just before the trouble, and no last line before a silence";
    Ok((![FAULT, CHANGE, SILENCE].iter().any(shows)).then(|| why.into()))
}
