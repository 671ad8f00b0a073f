//! Deciding on fixes in the page.

use std::fs;

use serde_json::json;

use super::{explore, local};
use crate::support::browser::Browser;

#[test]
fn a_fix_is_tried_applied_and_reverted_in_the_page() {
    let bench = local().settings("[friction]\ntimes = 1\nruns = 1\n[lessons.logs]\nown = 'Look <b>closely</b>.'");
    let (run, explorer, browser) = (bench.noisy_log(), explore(&bench), Browser::start());
    explorer.call("feedback", Some(json!({"run_id": run.id(), "node_id": "worker:app.log", "rating": "down"})));
    bench.complain("low", "<img src=x onerror=alert(1)>");
    let file = bench.path().join("harness.toml");

    browser.open(&explorer.address("friction"));
    browser.shows("td", "<img src=x");
    browser.is_sound("friction");
    browser.click("td a", "telemetry");
    browser.shows(".added", "noise = [");
    browser.click("button", "Try the fix");
    browser.shows(".proof", "1 better, 0 worse");
    browser.is_sound("card");
    let stale = explorer.call("friction/1", Some(json!({"decision": "apply", "diff": "another"})));
    assert!(stale.0 == 400 && !file.exists(), "{stale:?}");
    browser.click("button", "Apply");
    browser.shows("h1", "applied");
    assert!(fs::read_to_string(&file).unwrap().contains("telemetry upload"));

    browser.open(&explorer.address(&format!("runs/{}/graph/memory", bench.noisy_log().id())));
    browser.shows("aside", "Look <b>closely</b>.");
    browser.click("aside a", "as noise");
    browser.click("button", "Revert");
    browser.shows("h1", "reverted");
    assert!(!file.exists());
}
