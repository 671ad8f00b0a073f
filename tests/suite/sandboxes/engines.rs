//! Finding an engine, and working with one that cannot see the host or has little memory.

use std::fs;
use std::io::copy;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::os::unix::net::UnixStream;
use std::path::Path;

use serde_json::{Value, json};

use super::contract::walls_hold;
use crate::support::backend::{Backend, DOCKER, Docker, SMALL_IMAGE};
use crate::support::repo::{BUG, CODE, Repo, TEST};
use crate::support::{Bench, Run, output, text};

/// A user at whose every default nothing listens.
fn homely(bench: Bench) -> Bench {
    let home = bench.path().to_str().unwrap().to_owned();
    let nowhere = format!("unix://{home}/nothing.sock");
    let mut bench = bench.env("HOME", &home).env("CONTAINER_HOST", &nowhere).env("DOCKER_HOST", &nowhere);
    bench.client = None;
    bench.env("HARNESS_SANDBOX", "auto").env("HARNESS_IMAGE", SMALL_IMAGE)
}

fn with_colima(bench: Bench, folder: &str) -> Bench {
    fs::create_dir_all(bench.path().join(folder)).unwrap();
    symlink(DOCKER.socket(), bench.path().join(folder).join("docker.sock")).unwrap();
    bench
}

/// What `doctor` says of the sandbox.
fn found(bench: &Bench, flags: &[&str]) -> String {
    let said = bench.call(&[&["doctor", "--no-model", "--json"], flags].concat());
    let checks: Vec<Value> = serde_json::from_slice(&said.stdout).unwrap();
    checks.iter().find(|check| check["name"] == "sandbox").unwrap().to_string()
}

#[track_caller]
fn finds(bench: &Bench, flags: &[&str], words: &[&str]) {
    let found = found(bench, flags);
    assert!(words.iter().all(|word| found.contains(word)), "{found}");
}

fn streamed(run: &Run) -> Vec<&Value> {
    run.events("contained").into_iter().map(|proof| &proof["streamed"]).collect()
}

#[test]
fn auto_takes_the_first_that_answers() {
    let bench = homely(Bench::new());
    // A socket file that has outlived its engine.
    drop(std::os::unix::net::UnixListener::bind(bench.path().join("nothing.sock")).unwrap());
    finds(&bench, &[], &["local, confined"]);
    let bench = with_colima(bench, ".colima/default");
    finds(&bench, &[], &["\"colima "]);
    let bench = bench.env("DOCKER_HOST", &DOCKER.host());
    finds(&bench, &[], &["\"docker "]);
    finds(
        &Backend::PodmanAsRoot.bench().env("DOCKER_HOST", &DOCKER.host()),
        &["--sandbox", "auto"],
        &["\"podman, at "],
    );
}

#[test]
fn a_named_engine_that_is_silent_is_an_error_with_its_fix() {
    let (bench, repo) = (homely(Bench::new()), Repo::new(&[CODE, TEST], &[BUG]));
    for (kind, fix) in
        [("podman", "unset CONTAINER_HOST"), ("docker", "unset DOCKER_HOST"), ("colima", "`colima start`")]
    {
        let said = bench.call(&["run", repo.arg(), "--no-model", "--sandbox", kind]);
        assert!(said.status.code() == Some(3) && text(&said.stderr).contains(fix), "{}", text(&said.stderr));
        finds(&bench, &["--sandbox", kind], &["failed", fix]);
    }
    let stranger = Backend::LocalAsUser.bench().env("DOCKER_HOST", &DOCKER.host());
    finds(&stranger, &["--sandbox", "docker"], &["Permission denied", "usermod -aG docker"]);
    assert!(bench.run_dirs().is_empty());
}

#[test]
fn docker_is_found_where_its_own_client_looks() {
    let (bench, docker) = (homely(Bench::new()).env("DOCKER_HOST", ""), ["--sandbox", "docker"]);
    let dead = format!("unix://{}/dead.sock", bench.path().display());
    for (name, host) in [("live", DOCKER.host()), ("dead", dead.clone())] {
        output(bench.tool("docker").args(["context", "create", name, "--docker", &format!("host={host}")]));
    }
    let agree = |bench: &Bench, answers: bool| {
        assert_eq!(bench.tool("docker").arg("version").output().unwrap().status.success(), answers);
        finds(bench, &docker, &[if answers { "\"ok\"" } else { "\"failed\"" }]);
    };
    output(bench.tool("docker").args(["context", "use", "live"]));
    agree(&bench, true);
    let bench = bench.env("DOCKER_CONTEXT", "dead");
    agree(&bench, false);
    let bench = bench.env("DOCKER_CONTEXT", "").env("DOCKER_HOST", &dead);
    agree(&bench, false);
    finds(&bench.env("DOCKER_HOST", "").env("DOCKER_CONTEXT", "gone"), &docker, &["no context `gone`"]);
}

#[test]
fn colima_is_found_in_each_of_its_folders() {
    let colima = ["--sandbox", "colima"];
    finds(&with_colima(homely(Bench::new()), "config/colima/default"), &colima, &["\"ok\"", "config/colima/default"]);
    let bench = with_colima(homely(Bench::new()), ".colima/work");
    finds(&bench, &colima, &["failed", "start it with `colima start`"]);
    finds(&bench.env("COLIMA_PROFILE", "work"), &colima, &["\"ok\"", ".colima/work"]);
    let bench = with_colima(homely(Bench::new()), "own/default");
    let own = bench.path().join("own");
    finds(&bench.env("COLIMA_HOME", own.to_str().unwrap()), &colima, &["\"ok\"", "own/default"]);
}

#[test]
fn files_that_colima_cannot_see_are_streamed_and_stay_out_of_reach() {
    let outside = with_colima(homely(Bench::within(&DOCKER.unshared())), ".colima/default");
    let run = walls_hold(outside, false);
    assert_eq!((&run.trace[0]["sandbox"], streamed(&run)[0]), (&json!("colima"), &json!(["base"])));
}

#[test]
fn a_mount_that_arrives_empty_is_noticed_and_streamed() {
    let bench = with_colima(homely(Bench::within(&DOCKER.unshared())), ".colima/default");
    let slow = ("conftest.py", "import time\ntime.sleep(1)\n");
    let repo = Repo::new(&[CODE, TEST, slow], &[BUG]);
    // Only a resumed run has a folder that is known beforehand.
    let mut child = bench.command(&["run", repo.arg(), "--no-model"]).spawn().unwrap();
    let dir = crate::support::eventually("the run appears", || bench.run_dirs().pop());
    child.kill().unwrap();
    child.wait().unwrap();
    let plan: Value = serde_json::from_slice(&fs::read(dir.join("slices.json")).unwrap()).unwrap();
    let empty = DOCKER.own(&dir.join(".mounts").join(plan["slices"][0]["mounts"]["base"].as_str().unwrap()));
    fs::create_dir_all(&empty).unwrap();

    let run = bench.report(&["resume"]);
    assert_eq!((run.pinned(), streamed(&run)[0]), (vec!["calc.py:2".into()], &json!(["base"])));
    assert_eq!(fs::read_dir(empty).unwrap().count(), 0);
}

fn forward(socket: &Path) -> String {
    let (listener, socket) = (TcpListener::bind("127.0.0.1:0").unwrap(), socket.to_owned());
    let host = format!("tcp://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut engine = UnixStream::connect(&socket).unwrap();
            let (mut from_client, mut to_engine) = (client.try_clone().unwrap(), engine.try_clone().unwrap());
            std::thread::spawn(move || {
                (copy(&mut from_client, &mut to_engine), to_engine.shutdown(std::net::Shutdown::Write))
            });
            std::thread::spawn(move || (copy(&mut engine, &mut client), client.shutdown(std::net::Shutdown::Write)));
        }
    });
    host
}

#[test]
fn an_engine_behind_a_port_gets_files_larger_than_every_limit_on_output() {
    let bench = Backend::Docker.bench().env("DOCKER_HOST", &forward(&DOCKER.socket()));
    let large = "0123456789abcde\n".repeat(2 << 20);
    let test = "import os\ndef test_whole():\n    assert os.path.getsize('data.txt') == 32 << 20\n";
    let limits = ("harness.toml", "limits.output = '1 MiB'\nlimits.memory = '100 MiB'");
    let run =
        bench.run(Repo::new(&[CODE, TEST, limits, ("data.txt", &large), ("test_data.py", test)], &[BUG]).path(), &[]);
    assert_eq!(run.headline(), "1 regression breaks 1 test. 1 of 2 tests pass at head.");
    assert_eq!(streamed(&run).last().unwrap(), &&json!(["base", "change", "earlier", "head"]));
}

#[test]
fn a_slice_that_finds_the_machine_full_is_retried_alone() {
    let docker = Docker::start();
    docker.shrink_to(420 << 20);
    let test = "import time\ndef test_big():\n    block = b'x' * (250 << 20)\n    time.sleep(3)\n";
    // A changed test makes two passes run side by side.
    let repo = Repo::new(&[("test_big.py", test)], &[("test_big.py", &format!("{test}    assert block\n"))]);
    let run = docker.bench(Bench::new()).run(repo.path(), &["--jobs", "2"]);
    assert_eq!(run.headline(), "No regressions. 1 of 1 test passes at head.");
    let retried = run.events("retried")[0];
    assert_eq!((&retried["reason"], &retried["alone"]), (&json!("the machine ran out of memory"), &json!(true)));

    let hog = Repo::new(&[CODE, TEST], &[("test_hog.py", "def test_hog():\n    assert b'x' * (600 << 20)\n")]);
    let run = docker.bench(Bench::new()).run(hog.path(), &[]);
    assert_eq!((run.exit, &run.slice("tests-head")["status"]), (3, &json!("error")));
    run.says("/slices/1/reasons", "the machine ran out of memory");
}
