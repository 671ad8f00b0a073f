//! A run survives being killed, a full disk and the death of its engine.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::model::{CHEAP, Scripted, findings};
use crate::support::repo::{BUG, CODE, HARMLESS, Repo, TEST};
use crate::support::{Bench, IMAGE, Run, containers, eventually, podman, text, trace};

const SLOW_AT_HEAD: (&str, &str) = ("calc.py", "import time\ndef double(n):\n    time.sleep(2)\n    return n * 3\n");

/// All of a run that must not depend on whether it was interrupted.
fn outcome(run: &Run) -> Value {
    let slices = run.report["slices"]
        .as_array()
        .unwrap()
        .iter()
        .map(|slice| json!([slice["id"], slice["status"], slice["served_by"], slice["attempts"]]));
    json!([run.exit, run.report["summary"], run.report["findings"], slices.collect::<Value>()])
}

/// Starts a run, and returns once its trace is as `ready` wants it.
fn start(bench: &Bench, args: &[&str], ready: impl Fn(&[Value]) -> bool) -> (Child, PathBuf) {
    LazyLock::force(&IMAGE);
    let known = bench.run_dirs();
    let child = bench.command(args).spawn().unwrap();
    let dir = eventually("the run appears", || bench.run_dirs().into_iter().find(|dir| !known.contains(dir)));
    eventually("the run gets far enough", || ready(&trace(&dir)).then_some(()));
    (child, dir)
}

fn id(dir: &std::path::Path) -> &str {
    dir.file_name().unwrap().to_str().unwrap()
}

fn has_started(slice: &'static str) -> impl Fn(&[Value]) -> bool {
    move |events| events.iter().any(|event| event["slice_id"] == slice)
}

#[test]
fn a_run_killed_at_any_of_50_points_resumes_to_the_same_result() {
    let server = Scripted::reviewing(|chat| {
        let quote = if chat.model() == CHEAP { "invented" } else { "ONE = 1" };
        findings(&[
            json!({"file": "extra.py", "line": 1, "quote": quote, "severity": "medium", "problem": "The name in extra.py says nothing.", "example": "", "test": ""}),
        ])
    });
    let repo = Repo::new(&[CODE, TEST], &[BUG, ("extra.py", "ONE = 1\n")]);
    let whole = server.bench().run(repo.path(), &["--fail-on", "high"]);
    assert_eq!((whole.exit, whole.findings().len()), (1, 3));

    let (mut seeded, mut cut_short) = (TestRunner::deterministic(), 0);
    for point in 0..50 {
        // Every stretch of the trace gets its turn, at a seeded moment within it.
        let (events, pause) = (1 + point * whole.trace.len() / 50, (0..40u64).new_tree(&mut seeded).unwrap().current());
        let bench = server.bench();
        let (mut child, dir) = start(&bench, &["run", repo.arg(), "--fail-on", "high"], |trace| trace.len() >= events);
        std::thread::sleep(Duration::from_millis(pause));
        child.kill().unwrap();
        child.wait().unwrap();
        let before = trace(&dir);
        if before.last().unwrap()["action"] != "run_finished" {
            cut_short += 1;
            // As if the kill had come in the middle of a write.
            if point % 3 == 0 {
                fs::OpenOptions::new()
                    .append(true)
                    .open(dir.join("trace.jsonl"))
                    .unwrap()
                    .write_all(b"{\"seq\":9")
                    .unwrap();
            }
        }
        let resumed = bench.report(&["resume", "latest"]);
        assert_eq!(outcome(&resumed), outcome(&whole), "killed after {events} events and {pause} ms");
        assert!(
            resumed.trace.starts_with(&before) && resumed.events("slice_finished").len() == 5,
            "a finished slice was lost or redone"
        );
    }
    assert!(cut_short >= 40, "only {cut_short} kills came before the end");
}

#[test]
fn workers_exit_with_the_host_and_only_a_dead_runs_containers_are_swept() {
    let repo =
        Repo::new(&[CODE, ("test_slow.py", "import time\ndef test_slow():\n    time.sleep(280)\n")], &[HARMLESS]);
    let bench = Bench::new();
    let [(mut dead, dead_dir), (mut live, live_dir)] =
        [(); 2].map(|()| start(&bench, &["run", repo.arg(), "--no-model"], has_started("tests-base")));
    let running = |dir| !podman(&["ps", "--quiet", "--filter", &crate::support::label_of(dir)]).is_empty();
    eventually("both work", || (running(&dead_dir) && running(&live_dir)).then_some(()));
    dead.kill().unwrap();
    dead.wait().unwrap();
    eventually("the worker exits by itself", || (!running(&dead_dir)).then_some(()));
    assert_eq!(containers(&dead_dir).len(), 1);

    assert!(bench.refuse(&["resume", id(&live_dir)]).contains("is still running"));
    assert!(containers(&dead_dir).is_empty() && running(&live_dir));
    assert!(bench.succeed(&["runs", "prune", "--keep", "0", "--yes"]).contains("Deleted 1 run"));
    assert_eq!(bench.run_dirs(), [live_dir]);
    rustix::process::kill_process(rustix::process::Pid::from_child(&live), rustix::process::Signal::TERM).unwrap();
    assert_eq!(live.wait().unwrap().code(), Some(130));
}

/// A Podman service that the test owns.
struct Engine(Child);

impl Engine {
    fn start(bench: &Bench) -> Self {
        let socket = bench.path().join("engine.sock");
        let _ = fs::remove_file(&socket);
        let mut service = Command::new("podman");
        service.args(["system", "service", "--time=0", &format!("unix://{}", socket.display())]);
        let engine = Self(service.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        eventually("Podman listens", || std::os::unix::net::UnixStream::connect(&socket).ok());
        engine
    }

    fn bench() -> Bench {
        let bench = Bench::new();
        let host = format!("unix://{}/engine.sock", bench.path().display());
        bench.env("CONTAINER_HOST", &host)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_run_outlives_its_engine() {
    let (bench, repo) = (Engine::bench(), Repo::new(&[CODE, TEST], &[SLOW_AT_HEAD]));
    let engine = Engine::start(&bench);
    let (child, dir) = start(&bench, &["run", repo.arg(), "--no-model"], |events| {
        events.iter().any(|event| event["slice_id"] == "tests-cross" && event["action"] == "slice_finished")
    });
    drop(engine);
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.code() == Some(3) && text(&output.stderr).contains(&format!("harness resume {}", id(&dir))),
        "{}",
        text(&output.stderr)
    );
    let _engine = Engine::start(&bench);
    let resumed = bench.report(&["resume"]);
    assert_eq!((resumed.exit, resumed.pinned()), (0, vec!["calc.py:4".into()]));
    assert_eq!(resumed.events("slice_started").iter().filter(|event| event["slice_id"] == "tests-base").count(), 1);
}

#[test]
fn a_run_outlives_a_full_disk() {
    let (bench, repo) = (Engine::bench(), Repo::new(&[CODE, TEST], &[BUG]));
    let _engine = Engine::start(&bench);
    LazyLock::force(&IMAGE);
    // No file can grow past 6 KiB, so a write to the trace fails half-way, as on a full disk.
    let harness = bench.command(&[]);
    let mut limited = Command::new("bash");
    limited.args(["-c", "trap '' XFSZ; ulimit -f 6; exec \"$@\"", "bash"]).arg(harness.get_program()).args([
        "run",
        repo.arg(),
        "--no-model",
    ]);
    let output = limited
        .envs(harness.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(bench.path())
        .output()
        .unwrap();
    assert!(
        output.status.code() == Some(3) && text(&output.stderr).contains("cannot write the trace"),
        "{}",
        text(&output.stderr)
    );
    let dir = bench.run_dirs().remove(0);
    assert!(!fs::read(dir.join("trace.jsonl")).unwrap().ends_with(b"\n") && containers(&dir).is_empty());
    assert_eq!(bench.report(&["resume"]).pinned(), ["calc.py:2"]);
}

#[test]
fn a_parent_run_resumes_without_its_inputs() {
    let (bench, repos) = (Bench::new(), [BUG, HARMLESS].map(|change| Repo::new(&[CODE, TEST], &[change])));
    LazyLock::force(&IMAGE);
    let mut child = bench.command(&["run", repos[0].arg(), repos[1].arg(), "--no-model"]).spawn().unwrap();
    eventually("the parent appears", || bench.run_dirs().into_iter().find(|dir| !id(dir).contains('.')));
    child.kill().unwrap();
    child.wait().unwrap();
    drop(repos);
    assert_eq!(bench.report(&["resume"]).headline(), "1 finding in 1 of 2 inputs.");
}
