//! Boils the tally of one program's log down to its signals, and the little that a report shows of it.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::Result;

use super::noise::Noise;
use super::pulse::Pulse;
use super::signal::{Course, Kind, Signal};
use super::tally::{Group, OTHER, Tally};
use super::{job, source_of};
use crate::data::secrets::mask;
use crate::data::text::clip;
use crate::domain::logs::intake::Log;
use crate::domain::logs::part::Piece;
use crate::domain::logs::read::clock::Moment;
use crate::domain::logs::read::sign::Weight;
use crate::store::snapshot::Snapshot;

const MOST_FAULTS: usize = 100;
const MOST_CHANGES: usize = 200;
const CHART_CELLS: usize = 40;
/// A CI system's word that a job failed puts its log before those that merely hold errors.
const VERDICT_BONUS: f64 = 10.0;

/// One program's log, with its rotated files.
pub struct Source {
    pub name: String,
    pub logs: Vec<usize>,
    pub is_timed: bool,
    pub is_crowded: bool,
    pub records: Vec<u64>,
    pub errors: Vec<u64>,
    pub templates: usize,
    /// The commonest templates, and the commonest errors that are background, with their counts.
    pub usual: Vec<(u64, String)>,
    pub background: Vec<(u64, String)>,
}

/// What all sources have in common.
pub struct Setting<'a> {
    pub logs: &'a [Log],
    pub snapshot: &'a Snapshot,
    pub baseline: &'a Tally,
    pub noise: &'a Noise,
    pub span: (Moment, Moment),
    pub is_narrowed: bool,
}

fn commonest<'a>(groups: impl Iterator<Item = &'a Group>) -> Vec<(u64, String)> {
    let mut groups: Vec<_> = groups.filter(|group| group.template != OTHER).collect();
    groups.sort_by_key(|group| Reverse(group.count));
    groups.into_iter().take(3).map(|group| (group.count, clip(&mask(&group.template), 90))).collect()
}

fn chart(pulse: &Pulse<1024>, (start, end): (Moment, Moment)) -> Vec<u64> {
    let mut counts = vec![0; CHART_CELLS];
    for cell in &pulse.cells {
        let step = (cell.first.time - start) * CHART_CELLS as i64 / (end - start + 1).max(1);
        counts[step.clamp(0, CHART_CELLS as i64 - 1) as usize] += cell.count;
    }
    counts
}

impl Setting<'_> {
    pub fn source(
        &self,
        members: &[usize],
        is_timed: bool,
        mut tally: Tally,
        signals: &mut Vec<Signal>,
    ) -> Result<Source> {
        let (groups, newest) = (tally.take_groups(&self.baseline.groups), members[members.len() - 1]);
        let (start, end) = (tally.start.unwrap_or(0), tally.end.map_or(0, |last| last.time));
        let course = Course { tally: &tally, start, end, is_timed, baseline_records: self.baseline.records.count() };
        let (mut faults, mut changes, mut background) = (Vec::new(), Vec::new(), Vec::new());
        for (group, known) in groups.iter().filter(|(group, _)| group.sign.is_any()) {
            // A message that is usually harmless is news once it floods the log.
            let is_noise = self.noise.has(&group.template);
            let fault =
                course.fault(group, *known).filter(|fault| !is_noise || matches!(fault.kind, Kind::Surge { .. }));
            background.extend((fault.is_none() && !is_noise && group.sign.weight >= Weight::Error).then_some(group));
            faults.extend(fault);
            changes.extend(course.changes(group, *known));
        }
        faults.sort_by(|a, b| b.score.total_cmp(&a.score));
        faults.truncate(MOST_FAULTS);
        changes.sort_by_key(|change| Reverse(change.spot));
        let mut own: Vec<_> = faults
            .into_iter()
            .chain(changes.into_iter().take(MOST_CHANGES))
            .chain(course.silence(self.span.1))
            .collect();
        if self.read_as_a_job(newest, is_timed, &mut own)? {
            background.clear();
        }
        signals.extend(own);

        let (name, span) = (&self.logs[newest].name, if is_timed { self.span } else { (start, end) });
        Ok(Source {
            name: if members.len() > 1 { source_of(name) } else { name.clone() },
            logs: members.to_vec(),
            is_timed,
            is_crowded: tally.is_crowded,
            records: chart(&tally.records, span),
            errors: chart(&tally.errors, span),
            templates: groups.len(),
            usual: commonest(groups.iter().map(|(group, _)| group).filter(|group| !group.sign.is_any())),
            background: commonest(background.into_iter()),
        })
    }

    /// About a piece's worth of the end of a log, and the number of its first line.
    fn ending(&self, log: &Log) -> Result<(Vec<u8>, u32)> {
        let pieces = &log.pieces[log.pieces.len().saturating_sub(2)..];
        let mut text = Vec::new();
        for piece in pieces {
            text.extend(piece.text(self.snapshot.read(&piece.sha256)?)?);
        }
        let excess = memchr::memrchr(b'\n', &text[..text.len().saturating_sub(Piece::BYTES)]).map_or(0, |end| end + 1);
        let first_line = pieces[0].first_line + memchr::memchr_iter(b'\n', &text[..excess]).count() as u32;
        Ok((text.split_off(excess), first_line))
    }

    /// Where position tells more than time does, adds the blocks of the log's end. Returns whether it is a CI job's.
    fn read_as_a_job(&self, log: usize, is_timed: bool, signals: &mut Vec<Signal>) -> Result<bool> {
        let (text, first_line) = self.ending(&self.logs[log])?;
        let is_a_job = job::has_a_verdict(&text);
        if is_timed && (!is_a_job || self.is_narrowed) {
            return Ok(false);
        }
        let known: HashSet<_> = self.baseline.groups.iter().map(|group| &*group.template).collect();
        let Some(mut blocks) =
            job::blocks(&text, first_line, &|template| known.contains(template) || self.noise.has(template))
        else {
            signals.clear();
            return Ok(true);
        };
        blocks.retain(|block| is_a_job || block.score >= job::TELLING);
        // Blocks tell a job's end better than templates do, but they neither count nor see what came before it.
        signals.retain(|signal| match signal.spot.line {
            _ if signal.kind == Kind::Change || matches!(signal.kind, Kind::Silence { .. }) => false,
            line if line < first_line => !is_a_job || signal.sign.weight >= Weight::Crash,
            line => {
                !is_a_job
                    && signal.count >= 10
                    && !blocks.iter().any(|block| (block.line..=block.end_line).contains(&line))
            }
        });
        let bonus = if is_a_job { VERDICT_BONUS } else { 0.0 };
        signals.extend(blocks.iter().map(|block| Signal::of_block(block, log as u32, block.score + bonus)));
        Ok(is_a_job)
    }
}
