//! The runs that are committed in `runs/`.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use crate::support::{Bench, IMAGE, Run, copy_run, trace};

const WRONG: &str = "20270105-190913-390";

fn verified_and_replayed(id: &str) -> Run {
    LazyLock::force(&IMAGE);
    let bench = Bench::new();
    let events = trace(&copy_run(&Path::new(env!("CARGO_MANIFEST_DIR")).join("runs").join(id), &bench));
    let all = |member: &str| BTreeSet::from_iter(events.iter().filter_map(|event| event[member].as_str()));
    assert!(all("role") == ["lead", "validator", "worker"].into() && all("action").contains("synthesis"));
    let took_time =
        |event: &&serde_json::Value| event["action"] == "model_call" && event["seconds"].as_f64() > Some(0.0);
    assert!(
        events.iter().filter(took_time).any(|call| call["model"].to_string().contains("smollm2")),
        "no model was asked"
    );
    assert!(bench.succeed(&["verify", id]).contains("is intact:"));
    bench.report(&["replay", id, "--recorded"])
}

#[test]
fn the_committed_runs_verify_and_replay() {
    let listed = regex::Regex::new(r"(?m)^\| \[([\d-]+)\]").unwrap();
    let ids = listed.captures_iter(include_str!("../../runs/README.md")).map(|found| found[1].to_owned());
    let replays: Vec<_> = ids.filter(|id| id != WRONG).map(|id| verified_and_replayed(&id)).collect();
    assert!(replays.iter().map(|replay| &replay.report["domain"]).eq(["pr", "grade", "logs", "logs"]));
    replays.iter().for_each(|replay| assert_eq!(replay.exit, 0, "{}", replay.stderr));
}

#[test]
fn the_validator_now_rejects_the_postmortems_wrong_finding() {
    let replay = verified_and_replayed(WRONG);
    assert_eq!(replay.exit, 1, "{}", replay.stderr);
    assert!(replay.findings().iter().all(|finding| !finding.contains("syslog")), "{:?}", replay.findings());
}
