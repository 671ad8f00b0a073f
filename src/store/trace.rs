//! `trace.jsonl`: numbered events, each written through before the next and chained by hash.

use std::fs::{File, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;

use crate::data::error::Failure;
use crate::data::event::{Action, Event, Origin, Role};
use crate::data::hash::Sha;
use crate::data::history;
use crate::data::setup::{FORMAT, Setup};

pub const FILE: &str = "trace.jsonl";
const HASH_MEMBER: &str = ",\"hash\":\"";

/// The only writer of a trace.
pub struct Trace {
    file: File,
    last: Option<Sha>,
    length: u64,
    events: Vec<Event>,
}

impl Trace {
    pub fn create(path: &Path) -> Result<Self> {
        let file = OpenOptions::new().append(true).create_new(true).open(path).context("cannot create the trace")?;
        Ok(Self { file, last: None, length: 0, events: Vec::new() })
    }

    /// Goes on with an intact trace, after removing a torn last line.
    pub fn reopen(path: &Path) -> Result<Self> {
        let scan = scan(path, true)?;
        ensure!(scan.damage.is_empty(), "the trace is damaged: {}", scan.damage.join("; "));
        let file = OpenOptions::new().append(true).open(path).context("cannot write the trace")?;
        file.set_len(scan.whole_bytes)?;
        Ok(Self { file, last: scan.last, length: scan.events.len() as u64, events: scan.events })
    }

    pub fn append(&mut self, role: Role, origin: Origin, action: Action) -> Result<&Event> {
        let setup =
            if let Action::RunStarted(setup) = &action { Some(&**setup) } else { history::setup(&self.events).ok() };
        let replay = setup.is_some_and(|setup| setup.replay_of.is_some());
        let event = Event { seq: self.length + 1, ts: Timestamp::now(), role, replay, origin, action };
        let json = serde_json::to_string(&event)?;
        let open = json.strip_suffix('}').context("an event is a JSON object")?;
        let hash = link(self.last, open);
        self.file.write_all(format!("{open}{HASH_MEMBER}{hash}\"}}\n").as_bytes()).context("cannot write the trace")?;
        (self.last, self.length) = (Some(hash), event.seq);
        Ok(self.events.push_mut(event))
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Drops some of the events `after` that one from memory. The file keeps them.
    pub fn forget(&mut self, after: u64, is_needless: impl FnMut(&mut Event) -> bool) {
        let start = self.events.partition_point(|event| event.seq <= after);
        self.events.extract_if(start.., is_needless).for_each(drop);
    }

    pub fn events(&self) -> &[Event] {
        &self.events
    }
}

/// A line's hash covers the hash before it and the line up to its own `hash` member.
fn link(previous: Option<Sha>, open: &str) -> Sha {
    Sha::of(format!("{}{open}", previous.map(String::from).unwrap_or_default()))
}

#[derive(Default)]
pub struct Scan {
    pub events: Vec<Event>,
    pub damage: Vec<String>,
    /// Whether the last line lacks its ending: it is still being written, or was cut off.
    pub torn: bool,
    whole_bytes: u64,
    last: Option<Sha>,
}

/// The events of a trace, without the cost of checking its chain.
pub fn read(path: &Path) -> Result<Vec<Event>> {
    let scan = scan(path, false)?;
    match scan.damage.first() {
        Some(damage) => bail!(Failure::input(damage).hint("`harness verify` names all that is damaged")),
        None => Ok(scan.events),
    }
}

fn open(path: &Path) -> Result<BufReader<File>> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path);
    Ok(BufReader::new(file.map_err(|error| Failure::input(format!("cannot open {FILE}: {error}")))?))
}

/// From the first line alone.
pub fn setup(path: &Path) -> Option<Setup> {
    history::setup(&[serde_json::from_str(&open(path).ok()?.lines().next()?.ok()?).ok()?]).ok().cloned()
}

pub fn scan(path: &Path, check_chain: bool) -> Result<Scan> {
    let mut reader = open(path)?;
    let (mut scan, mut line) = (Scan::default(), Vec::new());
    for number in 1.. {
        line.clear();
        if reader.read_until(b'\n', &mut line)? == 0 || !line.ends_with(b"\n") {
            scan.torn = !line.is_empty();
            break;
        }
        scan.whole_bytes += line.len() as u64;
        if number == 1 {
            refuse_a_later_format(&line)?;
        }
        let event = serde_json::from_slice::<Event>(&line);
        let expected = scan.events.last().map_or(1, |event| event.seq.saturating_add(1));
        let is_linked = !check_chain || scan.follow(&line);
        match &event {
            Err(_) => scan.damage.push(format!("line {number} of {FILE} is not an event")),
            Ok(event) if event.seq > expected && !is_linked => {
                scan.damage.push(format!("event {expected} is missing from {FILE}, before line {number}"))
            }
            Ok(_) if !is_linked => scan.damage.push(format!("line {number} of {FILE} was altered or moved")),
            Ok(_) => {}
        }
        scan.events.extend(event);
    }
    Ok(scan)
}

impl Scan {
    /// Whether the line follows from the one before. The chain goes on from the hash that the line
    /// states, so that one fault is named once.
    fn follow(&mut self, line: &[u8]) -> bool {
        let parts =
            str::from_utf8(line).ok().and_then(|line| line.trim_end().strip_suffix("\"}")?.rsplit_once(HASH_MEMBER));
        let previous =
            std::mem::replace(&mut self.last, parts.and_then(|(_, hash)| Sha::try_from(hash.to_owned()).ok()));
        parts.is_some_and(|(open, hash)| link(previous, open).to_string() == hash)
    }
}

fn refuse_a_later_format(first_line: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct Start {
        format: u32,
    }
    match serde_json::from_slice(first_line) {
        Ok(Start { format }) if format > FORMAT => {
            bail!(
                Failure::input(format!("the run has format {format}, and this harness reads up to {FORMAT}"))
                    .hint("upgrade harness")
            )
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn note(trace: &mut Trace, text: &str) {
        trace.append(Role::Lead, Origin::default(), Action::Note { text: text.into() }).unwrap();
    }

    fn written(notes: &[String]) -> (tempfile::TempDir, std::path::PathBuf, Vec<u8>) {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join(FILE);
        let mut trace = Trace::create(&path).unwrap();
        notes.iter().for_each(|text| note(&mut trace, text));
        let bytes = std::fs::read(&path).unwrap();
        (dir, path, bytes)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_changed_byte_is_noticed(notes in prop::collection::vec(".{0,9}", 1..4), at: prop::sample::Index, change in 1..=255u8) {
            let (_dir, path, mut bytes) = written(&notes);
            prop_assert!(scan(&path, true).unwrap().damage.is_empty());
            *at.get_mut(&mut bytes) ^= change;
            std::fs::write(&path, bytes).unwrap();
            let scan = scan(&path, true).unwrap();
            prop_assert!(scan.torn || !scan.damage.is_empty());
        }

        #[test]
        fn a_trace_cut_anywhere_goes_on_whole(notes in prop::collection::vec(".{0,9}", 1..4), at: prop::sample::Index) {
            let (_dir, path, bytes) = written(&notes);
            let kept = &bytes[..at.index(bytes.len())];
            std::fs::write(&path, kept).unwrap();
            note(&mut Trace::reopen(&path).unwrap(), "again");
            let scan = scan(&path, true).unwrap();
            prop_assert!(!scan.torn && scan.damage.is_empty());
            prop_assert_eq!(scan.events.len(), kept.iter().filter(|&&byte| byte == b'\n').count() + 1);
        }
    }
}
