//! Times the Explorer's routes, and how long its page takes to draw.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::browser::{Browser, Explorer, http};
use super::stopwatch::{Desk, Taken};

/// A path, and the body of a POST.
type Route<'a> = (&'a str, Option<Value>);

/// So far.
fn peak_kilobytes(explorer: &Explorer) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", explorer.process.0.id())).ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

/// Those of every run, after a domain's `own`.
pub fn routes(desk: &mut Desk<'_>, run: &str, own: &[Route<'_>]) -> Result<()> {
    let plan: Value = serde_json::from_slice(&fs::read(desk.path(&format!("runs/{run}/slices.json")))?)?;
    let slice = &plan["slices"][0];
    let tree = slice["mounts"].as_object().and_then(|mounts| mounts.values().next()).and_then(Value::as_str);
    let (slice, tree) = slice["id"].as_str().zip(tree).context("a slice has a mount")?;
    let reading = ["home", "runs", "runs/RUN", "runs/RUN/content", "runs/RUN/children", "runs/RUN/memory"];
    let more = ["runs/RUN/slices/SLICE", "runs/RUN/trees/TREE", "compare/RUN/RUN", "feedback/RUN"];
    let mut all: Vec<_> = own.iter().cloned().chain(reading.into_iter().chain(more).map(|path| (path, None))).collect();
    all.push(("feedback", Some(json!({"run_id": run, "node_id": "output", "rating": "up", "comment": ""}))));
    ask(desk, &|path| path.replace("RUN", run).replace("SLICE", slice).replace("TREE", tree), &all)
}

pub fn ask(desk: &mut Desk<'_>, fill: &dyn Fn(&str) -> String, routes: &[Route<'_>]) -> Result<()> {
    let explorer = Explorer::start(desk.command("explore"));
    for (path, body) in routes {
        let (method, token) = (if body.is_some() { "POST" } else { "GET" }, explorer.token());
        let url = format!("{}/api/{}?token={token}", explorer.origin(), fill(path));
        desk.measure(&format!("{method} /api/{path}"), |_| {
            let started = Instant::now();
            let ((status, answer), seconds) = (http(method, &url, &[], body.clone()), started.elapsed().as_secs_f64());
            ensure!(status == 200, "{path}: {answer}");
            Ok(Taken { seconds, kilobytes: peak_kilobytes(&explorer) })
        })?;
    }
    Ok(())
}

/// From the start of navigation to the next frame. The run is listed twice for each student.
pub fn drawing(desk: &mut Desk<'_>, students: usize) -> Result<()> {
    desk.write("class/rubric.md", "- Cause (2 points): names the tilt\n- Clarity (1 point)\n")?;
    for student in 0..students {
        desk.write(&format!("class/s{student}.md"), format!("It is tilted by {} degrees.", student % 900))?;
    }
    let report: Value = serde_json::from_str(&desk.output("run class --no-model --sandbox local --json")?)?;
    let (id, runs) = (report["run_id"].as_str().context("a run has an id")?, desk.path("runs"));
    let index = fs::read_to_string(runs.join("runs.jsonl"))?;
    let (row, mut rows) = (index.lines().last().context("the run has a row")?, String::new());
    for copy in (1..2 * students).map(|number| format!("20200101-{number:06}-000")) {
        fs::create_dir(runs.join(&copy))?;
        fs::hard_link(runs.join(id).join("trace.jsonl"), runs.join(&copy).join("trace.jsonl"))?;
        rows += &(row.replace(id, &copy) + "\n");
    }
    fs::write(runs.join("runs.jsonl"), rows + &index)?;

    let (explorer, browser) = (Explorer::start(desk.command("explore")), Browser::start());
    for (name, place, selector) in [
        ("draw the graph", format!("runs/{id}"), "[data-node=output]"),
        ("draw the gradebook", format!("runs/{id}/result"), "tbody tr"),
        ("draw the list of runs", "runs".into(), "tbody tr"),
    ] {
        desk.measure(name, |_| {
            browser.open(&explorer.address(&place));
            browser.shows(selector, "");
            let frame =
                "return new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))";
            let milliseconds = browser.script(frame, "").as_f64().context("the page has a clock")?;
            Ok(Taken { seconds: milliseconds / 1000.0, kilobytes: peak_kilobytes(&explorer) })
        })?;
    }
    desk.time("", &["runs", "show latest"])
}
