//! What every sandbox promises, held against each.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::backend::Backend;
use crate::support::repo::{BUG, CODE, Repo, TEST};
use crate::support::{Bench, Run, eventually, output, text};

macro_rules! on_every_backend {
    ($($promise:ident),*) => {
        $(mod $promise {
            use super::Backend::*;
            #[test] fn podman_as_root() { super::$promise(PodmanAsRoot) }
            #[test] fn podman_as_user() { super::$promise(PodmanAsUser) }
            #[test] fn docker() { super::$promise(Docker) }
            #[test] fn local_as_root() { super::$promise(LocalAsRoot) }
            #[test] fn local_as_user() { super::$promise(LocalAsUser) }
            #[test] fn kubernetes() { super::$promise(Kubernetes) }
        })*
    };
}

on_every_backend!(
    code_under_review_reaches_nothing,
    each_limit_has_its_own_outcome,
    a_hang_is_a_regression_and_start_up_is_not_charged,
    a_lost_or_sleeping_sandbox_is_retried,
    nothing_outlives_a_killed_host,
    owner_only_files_are_read_and_left_as_they_are,
    a_shell_is_confined_like_a_worker,
    doctor_sees_each_limit_hold,
    a_student_cannot_forge_a_score
);

/// An argument of `sleep` that no other process has.
pub fn marker(seconds: u32) -> String {
    format!("{seconds}.{:09}", getrandom::u32().unwrap() % 1_000_000_000)
}

pub fn sleeper(marker: &str) -> Option<i32> {
    let is_it = |entry: &fs::DirEntry| {
        fs::read(entry.path().join("cmdline")).is_ok_and(|line| line == format!("sleep\0{marker}\0").as_bytes())
    };
    fs::read_dir("/proc").unwrap().flatten().find(is_it)?.file_name().to_str()?.parse().ok()
}

/// The first process of the sandbox that `process` is in.
pub fn worker_of(process: i32) -> Pid {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let last =
        |name: &str| status.lines().find(|line| line.starts_with(name)).unwrap().split('\t').next_back().unwrap();
    if last("NSpid:") != "1" {
        return worker_of(last("PPid:").parse().unwrap());
    }
    assert!(process > 1);
    Pid::from_raw(process).unwrap()
}

fn start_sleeping(bench: &Bench, marker: &str) -> (Repo, Child) {
    let test = format!("import subprocess\ndef test_slow():\n    subprocess.run(['sleep', '{marker}'], check=True)\n");
    let repo = Repo::new(&[CODE, TEST], &[("test_slow.py", &test)]);
    let child = bench.command(&["run", repo.arg(), "--no-model", "--json"]).spawn().unwrap();
    (repo, child)
}

/// Runs a shell command before harness, in the same process.
fn after(mut bench: Bench, script: &str) -> Bench {
    let wrapper = bench.path().join("wrapper");
    let contents = format!("#!/bin/bash\n{script}\nexec {} \"$@\"\n", bench.program.display());
    output(bench.tool("sh").args(["-c", "printf %s \"$1\" >wrapper && chmod +x wrapper", "sh", &contents]));
    bench.program = wrapper;
    bench
}

pub fn walls_hold(bench: Bench, mounted: bool) -> Run {
    let (listener, marker) = (TcpListener::bind("127.0.0.1:0").unwrap(), marker(600));
    listener.set_nonblocking(true).unwrap();
    let repo = Repo::at_base(&[
        CODE,
        TEST,
        ("test_mark.py", "import os\nif not os.path.exists('test_walls.py'):\n    open('/tmp/left-at-base', 'w')\n"),
    ]);
    let files = [bench.path(), repo.path(), env!("CARGO_MANIFEST_DIR").as_ref()]
        .map(|path| hex::encode(path.to_str().unwrap()));
    let setup =
        json!({"port": listener.local_addr().unwrap().port(), "files": files, "marker": marker, "mounted": mounted});
    repo.commit(&[(
        "test_walls.py",
        &include_str!("walls.py").replace("\"@SETUP@\"", &json!(setup.to_string()).to_string()),
    )]);
    let bench = after(bench, "exec 99</etc/passwd").env("SECRET", "hunter2").env("ftp_proxy", "hunter2");
    let run = bench.run(repo.path(), &[]);
    assert_eq!(run.headline(), "No regressions. 20 of 20 tests pass at head.", "{:#}", run.report["findings"]);
    assert!(listener.accept().is_err() && sleeper(&marker).is_none());
    assert_eq!(run.dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert!(run.events("contained").iter().all(|proof| proof["walls"].is_object()));
    assert_eq!(run.events("contained").len(), run.events("slice_started").len());
    run
}

fn code_under_review_reaches_nothing(backend: Backend) {
    walls_hold(backend.bench(), backend != Backend::Kubernetes);
}

fn each_limit_has_its_own_outcome(backend: Backend) {
    // Without a cgroup, one sandbox's hidden memory disturbs all others.
    static TURNS: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURNS.lock();
    let limits =
        ("harness.toml", "[limits]\nmemory = '256 MiB'\nscratch = '32 MiB'\nprocesses = 40\noutput = '4 MiB'\n");
    let run = backend
        .bench()
        .run(Repo::new(&[CODE, TEST, limits], &[("test_greedy.py", include_str!("greedy.py"))]).path(), &[]);
    let failures = run.failures();
    assert_eq!((run.exit, failures.len()), (0, 11), "{failures:#?}");
    for (test, failure) in &failures {
        let limit = test.rsplit('_').next().unwrap();
        assert!(failure.contains(&format!("was stopped at the {limit} limit")), "{test}: {failure}");
    }
    run.says("/headline", "5 of 16 tests pass");
    run.says("/findings", "The tests up to test_honest_but_leaves_a_hog go past the memory limit");
}

fn a_hang_is_a_regression_and_start_up_is_not_charged(backend: Backend) {
    let slow_start = ("conftest.py", "import time\ntime.sleep(1.2)\n");
    let other = ("test_other.py", "def test_other():\n    pass\n");
    let settings = ("harness.toml", "tests.pin_budget = '0s'");
    let repo =
        Repo::new(&[CODE, TEST, slow_start, other, settings], &[("calc.py", "def double(n):\n    while True: pass\n")]);
    let run = backend.bench().run(repo.path(), &["--test-timeout", "1s"]);
    run.says("/headline", "1 of 2 tests pass");
    run.says("/findings/0", "did not finish within its time limit");
}

fn a_lost_or_sleeping_sandbox_is_retried(backend: Backend) {
    let (bench, marker) = (backend.bench(), marker(2));
    let (_repo, child) = start_sleeping(&bench, &marker);
    let first = eventually("the test runs", || sleeper(&marker));
    kill_process(worker_of(first), Signal::KILL).unwrap();
    let worker = worker_of(eventually("it runs again", || sleeper(&marker).filter(|second| *second != first)));
    kill_process(worker, Signal::STOP).unwrap();
    std::thread::sleep(Duration::from_millis(5500));
    kill_process(worker, Signal::CONT).unwrap();

    let said = child.wait_with_output().unwrap();
    let report: Value = serde_json::from_slice(&said.stdout).unwrap();
    assert_eq!(
        (said.status.code(), &report["headline"]),
        (Some(0), &json!("No regressions. 2 of 2 tests pass at head."))
    );
    for reason in ["tests-head starts again: the worker ended", "tests-head starts again: the machine slept"] {
        assert!(text(&said.stderr).contains(reason), "{}", text(&said.stderr));
    }
    assert!(bench.succeed(&["replay", "latest", "--recorded", "--slice", "tests-head"]).contains("matches the record"));
}

fn nothing_outlives_a_killed_host(backend: Backend) {
    let (bench, marker) = (backend.bench(), marker(600));
    let (_repo, mut child) = start_sleeping(&bench, &marker);
    eventually("the test runs", || sleeper(&marker));
    let leases = crate::support::contents(&bench.path().join("state/harness/leases"));
    child.kill().unwrap();
    child.wait().unwrap();
    eventually("it ends", || sleeper(&marker).is_none().then_some(()));
    bench.succeed(&["runs"]);
    assert_eq!(bench.containers(&bench.run_dirs()[0]), [""; 0]);
    let folder = format!("/tmp/harness-{}", leases.keys().next().unwrap().file_name().unwrap().display());
    assert!(!fs::exists(folder).unwrap());
}

fn owner_only_files_are_read_and_left_as_they_are(backend: Backend) {
    let (bench, repo) = (after(backend.bench(), "umask 077"), Repo::new(&[CODE, TEST], &[BUG]));
    let (user, group) = bench.user.unwrap_or((0, 0));
    let shell = |script: &str| output(std::process::Command::new("sh").args(["-c", script]).current_dir(repo.path()));
    shell(&format!("chown -R {user}:{group} . && chmod -R go= ."));
    let modes = || shell("find . -printf '%p %m %U %C@\\n'");
    let before = modes();
    assert_eq!(bench.run(repo.path(), &["--uncommitted"]).pinned(), ["calc.py:2"]);
    assert_eq!(modes(), before);
}

fn a_shell_is_confined_like_a_worker(backend: Backend) {
    let bench = backend.bench();
    bench.run(Repo::new(&[CODE, TEST, ("harness.toml", "limits.memory = '128 MiB'")], &[BUG]).path(), &[]);
    let args = ["replay", "latest", "--slice", "tests-head", "--shell"];
    let mut shell = bench.command(&args).stdin(Stdio::piped()).spawn().unwrap();
    shell
        .stdin
        .take()
        .unwrap()
        .write_all(b"id -u; python3 -c \"b'x' * (600 << 20)\"; sleep 20; echo survived\n")
        .unwrap();
    let said = shell.wait_with_output().unwrap();
    assert_eq!((said.status.code(), text(&said.stdout)), (Some(3), "65534\n".into()));
    assert!(text(&said.stderr).contains("the shell was stopped at the memory limit"));

    let on_a_terminal = format!("stty rows 31 cols 97; exec {} {}", bench.program.display(), args.join(" "));
    let mut script = bench.tool("script");
    let mut shell = script
        .args(["-qec", &on_a_terminal, "/dev/null"])
        .env("SHELL", "/bin/sh")
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut keys = shell.stdin.take().unwrap();
    keys.write_all(b"stty size; exit 9\n").unwrap();
    let said = shell.wait_with_output().unwrap();
    assert!(said.status.code() == Some(9) && text(&said.stdout).contains("31 97"), "{}", text(&said.stdout));
}

fn doctor_sees_each_limit_hold(backend: Backend) {
    let checks: Vec<Value> =
        serde_json::from_str(&backend.bench().succeed(&["doctor", "--no-model", "--json"])).unwrap();
    let limits: Vec<_> = checks.iter().filter(|check| check["name"] == "limit" && check["state"] == "ok").collect();
    assert_eq!(limits.len(), 5, "{checks:#?}");
    let has_cgroups = match backend {
        Backend::PodmanAsRoot | Backend::Docker | Backend::Kubernetes => true,
        // With cgroup v2 it depends on what the system hands to its users.
        Backend::PodmanAsUser if fs::exists("/sys/fs/cgroup/cgroup.controllers").unwrap() => return,
        _ => false,
    };
    assert_eq!(limits[1]["detail"].as_str().unwrap().ends_with("and the kernel"), has_cgroups);
}

fn a_student_cannot_forge_a_score(backend: Backend) {
    crate::grading::cheats::are_closed_on(&backend.bench());
}
