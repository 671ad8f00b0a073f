//! The Explorer, in a real browser and through its API.

mod api;
mod friction;
mod graph;
mod results;

use std::path::Path;

use serde_json::json;

use crate::support::browser::{Browser, Explorer};
use crate::support::model::{CHEAP, Scripted, late_fee, opinion, reply, review};
use crate::support::{Bench, Run, sample};

fn explore(bench: &Bench) -> Explorer {
    Explorer::start(bench.command(&["explore"]))
}

fn local() -> Bench {
    Bench::new().env("HARNESS_SANDBOX", "local")
}

/// A review in which the cheap model calls a tool, is rejected, and the capable one is right.
fn escalated_review() -> (Scripted, Bench, Run) {
    let server = Scripted::new(|chat| {
        reply(match () {
            _ if chat.asks_for("answer") => opinion(true),
            _ if chat.asks_for("summary") && !chat.user().contains("its faults") => json!({"summary": "Looks good."}),
            _ if chat.asks_for("summary") => {
                json!({"summary": "Line 15 of discounts.py breaks test_tier_starts_at_its_minimum. No test runs the changed lines of terms.py, where a model suspects that the cap is applied as a minimum."})
            }
            _ if !chat.user().contains("tool result") => {
                json!({"notes": "", "tool": "read_file", "argument": "billing/terms.py:1", "findings": []})
            }
            _ => review(&[late_fee(json!({"line": if chat.model() == CHEAP { 24 } else { 25 }}))]),
        })
    });
    let bench = server.bench();
    let run = bench.run(&sample("pr-repo"), &[]);
    (server, bench, run)
}

impl Browser {
    #[track_caller]
    fn inspect(&self, node: &str, words: &str) {
        self.click(&format!("[data-node='{node}']"), "");
        self.shows(&format!("[data-panel='{node}']"), words);
    }

    /// Also leaves a picture in `target/tmp`, for a person to look at.
    #[track_caller]
    fn is_sound(&self, view: &str) {
        self.shows("body:not(:has([aria-busy]))", "");
        std::fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{view}.png")), self.screenshot()).unwrap();
        assert_eq!(self.complaints(), [json!(null); 0]);
    }
}
