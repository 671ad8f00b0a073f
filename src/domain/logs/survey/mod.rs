//! Reads all logs once, on the host, and says what stands out in them.

mod clocks;
mod job;
pub mod noise;
mod pulse;
mod rank;
mod scan;
mod signal;
mod source;
pub(super) mod story;
mod tally;
pub mod templates;
pub(super) mod window;

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use regex::Regex;
use tokio_util::sync::CancellationToken;

use self::clocks::Timing;
use self::scan::Scan;
use self::signal::Signal;
use self::source::Setting;
pub(super) use self::source::Source;
use self::tally::Tally;
use self::window::Wishes;
use super::intake::{self, Details, Log};
use super::read::clock::{Moment, timestamp};
use crate::data::error::{Failure, Interrupted};
use crate::data::text::some_of;
use crate::domain::Brief;
use crate::store::snapshot::Snapshot;

/// A thread tallies this many pieces at a time.
const PIECES_AT_ONCE: usize = 8;

pub(super) struct Survey {
    pub sources: Vec<Source>,
    /// The most important first.
    pub signals: Vec<Signal>,
    /// Errors that came and went with no trouble near them, the gravest first.
    pub isolated: Vec<Signal>,
    pub span: Option<(Moment, Moment)>,
    pub notes: Vec<String>,
}

/// `app.log` for `app.log.2.gz`, `app.log-20270104` and `app-2027-01-04.log`.
fn source_of(name: &str) -> String {
    static ROTATION: LazyLock<Regex> = LazyLock::new(|| {
        let date = r"[._-]20[0-9]{2}-?[01][0-9]-?[0-3][0-9][0-9T_.-]*?";
        Regex::new(&format!(
            r"(?:(?:{date})(\.log)|(\.log|[a-z]{{4}})(?:\.[0-9]{{1,3}}|\.old|{date}))?(?:\.gz|\.zst)?$"
        ))
        .unwrap()
    });
    ROTATION.replace(name, "$1$2").into_owned()
}

struct Reader<'a> {
    open: &'a (dyn Fn() -> Snapshot + Sync),
    threads: rayon::ThreadPool,
    stop: &'a CancellationToken,
}

impl Reader<'_> {
    fn timings(&self, logs: &[Log], wishes: &Wishes) -> Result<(Vec<Option<Timing>>, Vec<String>)> {
        let stamps = self
            .threads
            .install(|| logs.par_iter().map(|log| clocks::probe(log, &(self.open)())).collect::<Result<Vec<_>>>())?;
        Ok(clocks::settle(
            logs,
            &Vec::from_iter(logs.iter().map(|log| source_of(&log.name))),
            &stamps,
            wishes.zone.as_ref(),
        ))
    }

    /// Hands the tally of each of `sources` to `take`, in order.
    fn tally(
        &self,
        logs: &[Log],
        timings: &[Option<Timing>],
        sources: &[Vec<usize>],
        window: &RangeInclusive<Moment>,
        mut take: impl FnMut(usize, Tally) -> Result<()>,
    ) -> Result<()> {
        let members =
            sources.iter().enumerate().flat_map(|(source, members)| members.iter().map(move |&log| (source, log)));
        let stretches: Vec<_> = members
            .flat_map(|(source, log)| logs[log].pieces.chunks(PIECES_AT_ONCE).map(move |pieces| (source, log, pieces)))
            .collect();
        let scan = |&(source, log, pieces): &(usize, usize, _)| {
            ensure!(!self.stop.is_cancelled(), Interrupted);
            Ok((source, Scan { log: log as u32, timing: timings[log].clone(), window }.tally(pieces, &(self.open)())?))
        };
        let (mut current, mut sum, mut ready) = (0, Tally::default(), Vec::new());
        // This thread adds up one batch while the others scan the next.
        for batch in stretches.chunks(self.threads.current_num_threads().max(4)).chain([&[][..]]) {
            let mut next = Ok(Vec::new());
            self.threads.in_place_scope(|scope| {
                scope.spawn(|_| next = batch.par_iter().with_max_len(1).map(scan).collect());
                for (source, tally) in ready {
                    if source != current {
                        take(std::mem::replace(&mut current, source), std::mem::take(&mut sum))?;
                    }
                    sum.absorb(tally);
                }
                anyhow::Ok(())
            })?;
            ready = next?;
        }
        take(current, sum)
    }
}

/// The logs of each source, oldest first. A file without times stands alone.
fn sources(logs: &[Log], timings: &[Option<Timing>]) -> Vec<Vec<usize>> {
    let key = |log: &usize| {
        (
            if timings[*log].is_some() { source_of(&logs[*log].name) } else { logs[*log].name.clone() },
            timings[*log].is_some(),
        )
    };
    let mut order: Vec<_> =
        (0..logs.len()).map(|log| (key(&log), timings[log].as_ref().map(|timing| timing.start), log)).collect();
    order.sort();
    order.chunk_by(|a, b| a.0 == b.0).map(|members| members.iter().map(|(.., log)| *log).collect()).collect()
}

impl Survey {
    pub fn of(Details { logs, baseline, .. }: &Details, brief: &Brief<'_>, snapshot: &Snapshot) -> Result<Self> {
        let (options, noise) = (brief.options, &noise::Noise::new(&brief.settings.logs.noise)?);
        let (wishes, open) = (Wishes::read(options)?, snapshot.opener());
        let reader = Reader { open: &open, threads: intake::threads()?, stop: &options.stop };
        let (mut healthy, always, all) = (Tally::default(), Moment::MIN..=Moment::MAX, [(0..baseline.len()).collect()]);
        reader.tally(baseline, &reader.timings(baseline, &wishes)?.0, &all, &always, |_, tally| {
            healthy = tally;
            Ok(())
        })?;

        let (timings, mut notes) = reader.timings(logs, &wishes)?;
        let whole = clocks::span(timings.iter().flatten());
        let window = wishes.window(whole.unwrap_or_default())?;
        let span = whole.map(|(start, end)| (start.max(*window.start()), end.min(*window.end())));
        let setting = Setting {
            logs,
            snapshot,
            baseline: &healthy,
            noise,
            span: span.unwrap_or_default(),
            is_narrowed: wishes.narrows(),
        };
        let (members, mut found, mut signals) = (sources(logs, &timings), Vec::new(), Vec::new());
        reader.tally(logs, &timings, &members, &window, |index, tally| {
            found.push(setting.source(&members[index], timings[members[index][0]].is_some(), tally, &mut signals)?);
            rank::thin_out(&mut signals);
            Ok(())
        })?;

        let have = whole.map_or("the logs have no times".into(), |(start, end)| {
            format!("the logs run from {} to {}", timestamp(start), timestamp(end))
        });
        let has_lines = found.iter().any(|source| source.is_timed && source.records.iter().any(|count| *count > 0));
        ensure!(
            has_lines || !wishes.narrows(),
            Failure::input(format!("no line lies between --since and --until: {have}"))
        );
        let mut note = |applies: &dyn Fn(&&Source) -> bool, text: &str| {
            let names: Vec<_> = found.iter().filter(applies).map(|source| &source.name).collect();
            notes.extend((!names.is_empty()).then(|| format!("{text}: {}.", some_of(&names, 4))));
        };
        note(&|source| !source.is_timed && has_lines, "Read whole and left off the timeline, for lack of times");
        note(
            &|source| source.is_crowded,
            "With too many kinds of errors to tell all apart, so that later ones are counted together",
        );
        notes.extend(noise.notes());
        let (signals, isolated) = rank::rank(signals, rank::reach(span.map_or(0, |(start, end)| end - start)));
        Ok(Self { sources: found, signals, isolated, span, notes })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn rotated_files_share_a_source() {
        for name in [
            "a/app.log",
            "a/app.log.1",
            "a/app.log.12.gz",
            "a/app.log-20270104.zst",
            "a/app.log.2027-01-04",
            "a/app-2027-01-04.log.gz",
        ] {
            assert_eq!(super::source_of(name), "a/app.log");
        }
        assert_eq!(["syslog.2.gz", "web-1.log", "10.0.0.1"].map(super::source_of), ["syslog", "web-1.log", "10.0.0.1"]);
    }
}
