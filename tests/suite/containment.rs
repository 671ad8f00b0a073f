//! What a run records of its sandboxes, and what is left when it ends.

use std::io::Write;
use std::process::Stdio;
use std::sync::LazyLock;

use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::repo::{CODE, HARMLESS, Repo, TEST, review};
use crate::support::{Bench, IMAGE, containers, eventually, text, trace};

const SLEEPS: (&str, &str) = ("test_slow.py", "import time\ndef test_slow():\n    time.sleep(200)\n");

#[test]
fn a_slice_ends_in_error_at_its_time_limit() {
    let run = review(&[CODE, SLEEPS, ("harness.toml", "limits.time = '3s'")], &[HARMLESS]);
    assert_eq!((run.exit, run.slice("tests-base")["status"].as_str()), (3, Some("error")));
    run.says("/slices/0/reasons", "time limit of 3s");
    run.says("/headline", "could not run");
}

#[test]
fn ctrl_c_removes_the_containers() {
    use std::os::unix::process::CommandExt;
    LazyLock::force(&IMAGE);
    let (bench, repo) = (Bench::new(), Repo::new(&[CODE, SLEEPS], &[HARMLESS]));
    let child = bench.command(&["run", repo.arg(), "--no-model"]).process_group(0).spawn().unwrap();
    let dir = eventually("the run appears", || bench.run_dirs().pop());
    let id = dir.file_name().unwrap().to_str().unwrap();
    eventually("a container exists", || containers(&dir).pop());
    // A terminal signals the whole group.
    kill_process_group(Pid::from_child(&child), Signal::INT).unwrap();
    assert_eq!(child.wait_with_output().unwrap().status.code(), Some(130));
    assert_eq!(containers(&dir), [""; 0]);
    assert_eq!(trace(&dir).last().unwrap()["action"], "interrupted");
    assert!(bench.succeed(&["show", id]).contains("This run has not finished"));
}

#[test]
fn the_trace_holds_the_hash_of_every_mounted_file() {
    let run = review(&[CODE, TEST], &[HARMLESS]);
    assert!(run.trace[0]["image"]["digest"].as_str().unwrap().len() >= 64);
    let sha256 = harness::data::hash::Sha::of(HARMLESS.1).to_string();
    for started in run.events("slice_started") {
        for (name, tree) in started["mounts"].as_object().unwrap() {
            let mounted = run.events("mounted").into_iter().find(|event| event["tree"] == *tree).unwrap();
            assert!(name != "head" || mounted["files"]["calc.py"]["sha256"] == sha256);
        }
    }
    assert_eq!(std::fs::read_to_string(run.dir.join("snapshot").join(sha256)).unwrap(), HARMLESS.1);
}

#[test]
fn a_worker_refuses_to_run_anything_outside_a_sandbox() {
    let limits = harness::data::plan::Limits::DRILL;
    let start = serde_json::json!({"start": {"job": "drill", "mounts": {}, "limits": limits, "ceiling": limits, "alone": false}});
    let mut worker = Bench::new().command(&["worker"]).current_dir("/").stdin(Stdio::piped()).spawn().unwrap();
    let mut input = worker.stdin.take().unwrap();
    writeln!(input, "{start}").unwrap();
    assert!(text(&worker.wait_with_output().unwrap().stdout).starts_with("{\"refused\":"));
}
