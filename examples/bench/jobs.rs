//! Which commands are timed on each kind of input.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::stopwatch::{Desk, Taken};
use super::{baselines, explorer, inputs};

pub fn pull_request(desk: &mut Desk<'_>, modules: usize) -> Result<()> {
    inputs::pull_request(desk, modules)?;
    baselines::one_run_of_the_suite(desk)?;
    let run = any_run(desk)?;
    desk.time(&run, &["export RUN --format sarif"])?;
    explorer::routes(desk, &run, &[("runs/RUN/changes", None)])
}

pub fn class(desk: &mut Desk<'_>, students: usize) -> Result<()> {
    inputs::class(desk, students)?;
    baselines::a_container_for_each_student(desk)?;
    let run = any_run(desk)?;
    let commands = [
        "review RUN --list",
        "review RUN --student s1 --criterion Style --points 2",
        "export RUN --format csv",
        "export RUN --format feedback -o feedback",
        "export RUN --format gradescope -o gradescope",
        "export RUN --gradebook grades.csv --column score",
    ];
    desk.time(&run, &commands)?;
    let decision = json!({"students": ["s2"], "criterion": "c2", "points": 1, "comment": ""});
    explorer::routes(desk, &run, &[("runs/RUN/queue", None), ("runs/RUN/decisions", Some(decision))])
}

pub fn logs(desk: &mut Desk<'_>, megabytes: usize) -> Result<()> {
    inputs::logs(desk, megabytes)?;
    baselines::drain3(desk)?;
    let run = any_run(desk)?;
    explorer::routes(desk, &run, &[])
}

/// Times what every domain has, and returns a finished run.
fn any_run(desk: &mut Desk<'_>) -> Result<String> {
    for sandbox in &desk.args.sandbox {
        if sandbox != "local" {
            desk.output(&format!("image build --sandbox {sandbox}"))?;
        }
        let run = format!("run input --no-model --no-cache --sandbox {sandbox}");
        desk.measure(&format!("run, {sandbox}"), |desk| desk.once(&desk.command(&run)))?;
    }
    desk.measure("resume, from the start", resume)?;
    let report: Value = serde_json::from_str(&desk.output("run input --no-model --json")?)?;
    let run = report["run_id"].as_str().context("a run has an id")?;
    let scores: Value = serde_json::from_str(&desk.output(&format!("eval suite.toml --run {run} --json"))?)?;
    ensure!(scores["contenders"][0]["cases"][0]["mistakes"] == json!([]), "the run is wrong: {scores}");
    desk.measure("run, all reused", |desk| desk.once(&desk.command("run input --no-model")))?;
    let reading = ["verify RUN", "show RUN", "show RUN --json", "diff RUN RUN", "eval suite.toml --run RUN", "runs"];
    let exports = ["markdown", "html", "training"].map(|format| format!("export RUN --format {format}"));
    desk.time(run, &["replay RUN --recorded"])?;
    desk.time(run, &reading)?;
    desk.time(run, &["runs prune --keep 1 --dry-run"])?;
    desk.time(run, &exports.each_ref().map(String::as_str))?;
    Ok(run.into())
}

/// Kills a run as soon as it exists.
fn resume(desk: &Desk<'_>) -> Result<Taken> {
    let (runs, mut command) = (tempfile::tempdir_in(desk.path(""))?, desk.command("run input --no-model --runs-dir"));
    let mut child = command.arg(runs.path()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    while !runs.path().join("runs.jsonl").exists() && child.try_wait()?.is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    kill_process(Pid::from_child(&child), Signal::INT)?;
    child.wait()?;
    desk.once(desk.command("resume latest --runs-dir").arg(runs.path()))
}

pub fn friction(desk: &mut Desk<'_>, reports: usize) -> Result<()> {
    let (report, blocks) =
        ("friction report --target tool --severity critical --description slow", inputs::friction(reports));
    desk.measure("friction wrap", |desk| {
        let _ = std::fs::remove_dir_all(desk.path(".agents"));
        desk.output(report)?;
        desk.write(".agents/buffer.md", std::fs::read_to_string(desk.path(".agents/buffer.md"))? + &blocks)?;
        desk.once(&desk.command("friction wrap"))
    })?;
    desk.measure("friction report", |desk| desk.once(&desk.command(report)))?;
    desk.time("", &["friction status", "friction show 1", "friction later 1", "friction prune"])?;
    desk.write("app.log", "2026-11-17T09:00:00Z INFO started\n")?;
    desk.time("", &["run app.log --no-model --sandbox local"])?;
    explorer::ask(desk, &|path| path.into(), &[("friction", None), ("friction/1", None)])
}

/// The proof of a noise pattern works every slice, so it is the slowest kind that needs no model.
pub fn fixes(desk: &mut Desk<'_>, megabytes: usize) -> Result<()> {
    const PROPOSE: &str = "propose 1 --noise ledger*timed*out";
    const APPLY: &str = "apply 1 --anyway";
    inputs::logs(desk, megabytes)?;
    desk.output("run input --no-model")?;
    desk.output("friction report --target input --severity critical --description noisy --run latest")?;
    let steps: [(&[&str], _, &[&str]); 6] = [
        (&[], "dismiss 1", &["reopen 1"]),
        (&["dismiss 1"], "reopen 1", &[]),
        (&[], PROPOSE, &[]),
        (&[PROPOSE], APPLY, &["revert 1"]),
        (&[PROPOSE, APPLY], "revert 1", &[]),
        (&[PROPOSE, APPLY], "sunset 1", &["revert 1"]),
    ];
    for (before, timed, after) in steps {
        desk.measure(&format!("friction {timed}"), |desk| {
            let untimed = |all: &[&str]| all.iter().try_for_each(|it| desk.output(&format!("friction {it}")).map(drop));
            untimed(before)?;
            let taken = desk.once(&desk.command(&format!("friction {timed}")))?;
            untimed(after).map(|()| taken)
        })?;
    }
    desk.output(&format!("friction {PROPOSE}"))?;
    let routes = [("friction/1/proof", Some(json!({}))), ("friction/1", Some(json!({"decision": "later"})))];
    explorer::ask(desk, &|path| path.into(), &routes)
}

pub fn rest(desk: &mut Desk<'_>, _: usize) -> Result<()> {
    desk.measure("init", |desk| {
        let _ = std::fs::remove_file(desk.path("harness.toml"));
        desk.once(&desk.command("init"))
    })?;
    desk.time("", &["completions bash", "image build --sandbox podman", "doctor"])
}
