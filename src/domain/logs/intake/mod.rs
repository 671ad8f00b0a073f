//! Finds the log files, and stores the text of each.

mod pieces;

use std::collections::HashSet;
use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use rayon::prelude::*;
use regex::Regex;
use serde::{Deserialize, Serialize};

use self::pieces::{Shelf, Stored};
use super::part::Piece;
use super::read::clock::Moment;
use super::read::{lines, stamp};
use super::survey::window::Wishes;
use crate::data::error::Failure;
use crate::data::plan::Skipped;
use crate::data::text::{count, some_of};
use crate::domain::{Intake, Options};
use crate::store::runs::Runs;
use crate::store::snapshot::Snapshot;

const EMPTY: &str = "empty";
const MOST_FILES: usize = 20_000;
/// Each holds a few pieces and their tallies, so this bounds the memory.
const MOST_THREADS: usize = 6;

#[derive(Debug, Serialize, Deserialize)]
pub struct Log {
    pub name: String,
    pub pieces: Vec<Piece>,
    pub modified: Moment,
}

#[derive(Serialize, Deserialize)]
pub struct Details {
    pub logs: Vec<Log>,
    pub baseline: Vec<Log>,
    /// How many files that are not empty were skipped, or read only in part.
    pub unread: usize,
}

pub fn threads() -> Result<rayon::ThreadPool> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Ok(rayon::ThreadPoolBuilder::new().num_threads(cores.min(MOST_THREADS)).build()?)
}

fn is_stdin(path: &Path) -> bool {
    path == "-"
}

pub fn recognise(path: &Path) -> Result<(), String> {
    static LOG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(\.(log|jsonl|ndjson|out|err)|^(syslog|messages|dmesg)|_log|(log|build|console|output|job).*\.txt|^consoleText)([.-][0-9T_.-]+)?(\.gz|\.zst)?$")
            .unwrap()
    });
    let has_suffix = |path: &Path, suffixes: &[&str]| {
        path.extension().is_some_and(|own| suffixes.iter().any(|suffix| own.eq_ignore_ascii_case(suffix)))
    };
    let is_a_patch = |path: &Path| has_suffix(path, &["diff", "patch"]);
    let has_times = |path: &Path| {
        let mut head = Vec::new();
        let _ = File::open(path).and_then(pieces::decoded).and_then(|text| text.take(4096).read_to_end(&mut head));
        lines::messages(&head, 1).filter(|(_, line)| stamp::find(&lines::plain(line)).is_some()).count() >= 3
    };
    let is_a_log = |entry: ignore::DirEntry| {
        entry.path().is_file() && (LOG.is_match(&entry.file_name().to_string_lossy()) || has_times(entry.path()))
    };
    let fits = match path.read_dir() {
        Ok(mut entries) => {
            let is_a_pull_request = entries.any(|entry| entry.is_ok_and(|entry| is_a_patch(&entry.path())));
            !is_a_pull_request && walk(path).flatten().take(1000).any(is_a_log)
        }
        Err(_) => is_stdin(path) || !(is_a_patch(path) || has_suffix(path, &["md", "py", "ipynb"])),
    };
    fits.then_some(()).ok_or_else(|| "logs are files, or a folder with .log files or timestamped lines".into())
}

fn walk(folder: &Path) -> ignore::Walk {
    let is_input = |entry: &ignore::DirEntry| {
        entry.depth() == 0
            || !([".git", ".agents"].iter().any(|name| entry.file_name() == *name) || Runs::is_at(entry.path()))
    };
    ignore::WalkBuilder::new(folder).standard_filters(false).sort_by_file_name(Ord::cmp).filter_entry(is_input).build()
}

/// Each file with its name below the folder that all `paths` share.
fn find(paths: &[PathBuf], skipped: &mut Vec<Skipped>) -> Result<Vec<(String, PathBuf)>> {
    let real = || paths.iter().filter(|path| path.is_dir() || path.is_file());
    let top = real()
        .next()
        .and_then(|first| first.ancestors().find(|top| top.is_dir() && real().all(|path| path.starts_with(top))));
    let name =
        |path: &Path| top.and_then(|top| path.strip_prefix(top).ok()).unwrap_or(path).to_string_lossy().into_owned();
    let (mut files, mut seen, mut pipes) = (Vec::new(), HashSet::<PathBuf>::new(), 0);
    for path in paths {
        if !path.is_dir() {
            pipes += usize::from(!path.is_file());
            let label = if path.is_file() {
                name(path)
            } else if is_stdin(path) {
                "stdin".into()
            } else {
                format!("pipe-{pipes}")
            };
            files.extend(seen.insert(path.clone()).then(|| (label, path.clone())));
            continue;
        }
        for entry in walk(path) {
            let reason = match &entry {
                Ok(entry) if entry.path_is_symlink() => "a link; name it on the command line to read what it leads to",
                Ok(entry) if entry.path().is_file() => {
                    files.extend(seen.insert(entry.path().into()).then(|| (name(entry.path()), entry.path().into())));
                    ""
                }
                Ok(entry) if !entry.path().is_dir() => "not a plain file",
                Ok(_) => "",
                Err(ignore::Error::WithPath { path, err }) => {
                    skipped
                        .push(Skipped::new(name(path), pieces::unreadable(err.io_error().map(|error| error.kind()))));
                    ""
                }
                Err(error) => return Err(Failure::input(format!("cannot list {}: {error}", path.display())).into()),
            };
            skipped.extend(
                entry.ok().filter(|_| !reason.is_empty()).map(|entry| Skipped::new(name(entry.path()), reason)),
            );
            ensure!(
                files.len() <= MOST_FILES,
                Failure::input(format!("there are more than {MOST_FILES} files")).hint("name the folders that matter")
            );
        }
    }
    Ok(files)
}

pub fn take_in(paths: &[PathBuf], options: &Options, snapshot: &Rc<Snapshot>) -> Result<Intake> {
    Wishes::read(options)?;
    let waits_for_keys = paths.iter().any(|path| is_stdin(path)) && std::io::stdin().is_terminal();
    ensure!(
        !waits_for_keys,
        Failure::input("`-` reads a pipe, and there is none").hint("try `journalctl -b | harness run -`")
    );
    let (mut intake, mut passed_over) = (Intake::default(), Vec::new());
    let same = paths.iter().find(|path| options.baseline.contains(path));
    ensure!(same.is_none(), Failure::input("the input cannot be its own --baseline"));
    // Either may lie within the other, and a file belongs to the one that is named more closely.
    let depth = |named: &[PathBuf], file: &Path| {
        named.iter().filter(|path| file.starts_with(path)).map(|path| path.iter().count()).max()
    };
    let mut healthy = find(&options.baseline, &mut passed_over)?;
    healthy.retain(|(_, file)| depth(&options.baseline, file) > depth(paths, file));
    let mut files = find(paths, &mut intake.skipped)?;
    files.retain(|(_, file)| depth(&options.baseline, file) < depth(paths, file));

    let shelf = Shelf { open: &snapshot.opener(), stop: &options.stop };
    let sizes = files.iter().chain(&healthy).flat_map(|(_, path)| path.metadata()).map(|file| file.len());
    // Logs seldom pack better than this. Each piece is checked again as it is stored.
    shelf.check_space(sizes.sum::<u64>() / 10)?;
    let threads = threads()?;
    let mut cut_short = 0;
    let mut store = |files: Vec<(String, PathBuf)>, skipped: &mut Vec<Skipped>| {
        let stored = threads
            .install(|| files.par_iter().map(|(name, path)| shelf.store(name, path)).collect::<Result<Vec<_>>>())?;
        let mut logs = Vec::new();
        for ((name, _), Stored { pieces, modified, fault }) in files.into_iter().zip(stored) {
            cut_short += usize::from(fault.is_some() && !pieces.is_empty());
            match (pieces.last(), fault) {
                (None, fault) => skipped.push(Skipped::new(name, fault.unwrap_or(EMPTY.into()))),
                (Some(last), fault) => {
                    intake.notes.extend(
                        fault.map(|fault| format!("{name} ends after line {}: the rest {fault}.", last.last_line)),
                    );
                    logs.push(Log { name, pieces, modified });
                }
            }
        }
        anyhow::Ok(logs)
    };
    let (logs, baseline) = (store(files, &mut intake.skipped)?, store(healthy, &mut passed_over)?);
    let nothing = |what: &str, skipped: &[Skipped]| {
        let reasons: Vec<_> = skipped.iter().map(|skipped| format!("{}: {}", skipped.path, skipped.reason)).collect();
        Failure::input(format!("there is no {what} to read. {}", some_of(&reasons, 3)).trim_end().to_owned())
    };
    ensure!(!logs.is_empty(), nothing("log", &intake.skipped));
    ensure!(!baseline.is_empty() || options.baseline.is_empty(), nothing("baseline", &passed_over));
    let unread = cut_short + intake.skipped.iter().filter(|skipped| skipped.reason != EMPTY).count();
    intake.skipped.extend(
        passed_over.into_iter().map(|skipped| Skipped { path: format!("{} (baseline)", skipped.path), ..skipped }),
    );

    let bytes = logs.iter().flat_map(|log| &log.pieces).map(|piece| piece.length).sum();
    intake.text_bytes = Some(bytes);
    intake.description = format!("{}, {}", count(logs.len(), "log"), ByteSize(bytes).display().si());
    intake.details = serde_json::to_value(Details { logs, baseline, unread })?;
    Ok(intake)
}
