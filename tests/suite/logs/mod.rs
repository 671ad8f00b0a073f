//! Triage of logs.

mod incidents;
mod jobs;
mod models;
mod reading;

use std::path::PathBuf;

use crate::support::{Bench, Run};

/// Most of these tests are about the host's reading, which is the same for every sandbox.
fn bench() -> Bench {
    Bench::new().env("HARNESS_SANDBOX", "local")
}

fn folder(bench: &Bench, files: &[(&str, impl AsRef<[u8]>)]) -> PathBuf {
    let dir = tempfile::tempdir_in(bench.path()).unwrap().keep();
    for (name, bytes) in files {
        std::fs::create_dir_all(dir.join(name).parent().unwrap()).unwrap();
        std::fs::write(dir.join(name), bytes).unwrap();
    }
    dir
}

fn triage(files: &[(&str, impl AsRef<[u8]>)], flags: &[&str]) -> Run {
    let bench = bench();
    let run = bench.run(&folder(&bench, files), flags);
    assert!(
        run.exit == 0 && run.events("verdict").iter().all(|event| event["verdict"] == "accept"),
        "{:#}",
        run.report
    );
    run
}

/// A line every 10 seconds for two hours from 10:00 UTC, or what `instead` gives for that line's number.
fn log<'a>(instead: impl Fn(u32) -> Option<&'a str>) -> String {
    let line = |number: u32| {
        let (second, usual) = ((number - 1) * 10, format!("INFO served page {number}"));
        let time = format!("2026-11-17T{}:{:02}:{:02}Z", 10 + second / 3600, second / 60 % 60, second % 60);
        format!("{time} {}\n", instead(number).unwrap_or(&usual))
    };
    (1..=720).map(line).collect()
}

const FULL: &str = "ERROR cannot write the journal: no space left on device";
const TIMEOUT: &str = "ERROR upstream timed out";

fn with_a_cause() -> String {
    log(|line| (line == 600).then_some(FULL))
}

fn with_effects() -> String {
    log(|line| (line > 600).then_some(TIMEOUT))
}

/// Each finding as "file:line".
fn places(run: &Run) -> Vec<String> {
    run.findings().iter().map(|finding| finding.rsplit(' ').next().unwrap().into()).collect()
}
