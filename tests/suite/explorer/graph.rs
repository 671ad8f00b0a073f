//! The graph, its inspector and feedback.

use serde_json::{Value, json};

use super::{escalated_review, explore, local};
use crate::support::browser::{Browser, DOWN, ENTER, LEFT, RIGHT};
use crate::support::model::{CAPABLE, CHEAP, Scripted, findings, reply};
use crate::support::repo::{CODE, Repo, TEST, write};
use crate::support::{eventually, sample};

#[test]
fn each_kind_of_node_of_a_review_shows_its_stage_and_feedback_outlives_a_restart() {
    let (_server, bench, run) = escalated_review();
    let (explorer, browser) = (explore(&bench), Browser::start());
    browser.open(&explorer.url);
    browser.shows(".edge.escalation", "escalated");
    assert_eq!(browser.texts("text.column").join(" "), "Task Memory Plan Workers Validation Synthesis Eval Output");
    assert!(!browser.texts(".edge.need").is_empty());
    for (node, words) in [
        ("task", CHEAP),
        ("memory", "No earlier run"),
        ("plan", "tests-cross"),
        ("validation:review-1", "is not there"),
        ("output", "PASS"),
    ] {
        browser.inspect(node, words);
        browser.is_sound(&node.replace(':', "-"));
    }
    browser.shows("aside", "×");
    browser.click("aside summary", "Preview");
    browser.shows("aside pre", "## Findings");
    browser.inspect("synthesis", CAPABLE);
    assert!(!browser.texts("aside").concat().contains("Line 15"));
    browser.click("aside summary", "Preview");
    browser.shows("aside", "Line 15 of discounts.py");
    browser.inspect("eval:1", "all-clear");
    let colours = browser.script("return new Set([...document.querySelectorAll(arguments[0])].map((it) => getComputedStyle(it).backgroundColor)).size", ".bar:not(.overall) i");
    assert_eq!(colours, 6);
    browser.inspect("eval:2", "Kept");
    browser.is_sound("eval");

    browser.inspect("worker:review-1", &format!("harness replay {} --slice review-1", run.id()));
    browser.shows("aside .cited", "return max(");
    browser.is_sound("worker");
    browser.click("aside summary", "head (");
    browser.shows("aside", "billing/terms.py");
    browser.click("aside summary", "review-step");
    browser.shows("aside pre", "You review part of a pull request");
    browser.click(".thumb.down", "");
    browser.click("textarea", "");
    browser.press("Too slow");
    browser.inspect("tool:review-1:6", "read_file");
    browser.click(".theme", "");
    browser.is_sound("tool-dark");
    eventually("it is saved", || {
        (explorer.get(&format!("feedback/{}", run.id()))[0]["comment"] == "Too slow").then_some(())
    });

    drop(explorer);
    let explorer = explore(&bench);
    browser.open(&explorer.address(&format!("runs/{}/graph/worker:review-1", run.id())));
    browser.shows("textarea", "Too slow");
    browser.shows(".saved", "Saved");
    assert_eq!(browser.texts(".thumb.down[aria-pressed=true], [data-node='worker:review-1'] .rated.down").len(), 2);
    let lines: Vec<Value> =
        bench.succeed(&["export", "--format", "training"]).lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(
        (lines.len(), &lines[0]["rating"], &lines[0]["messages"][2]["role"]),
        (2, &json!("down"), &json!("assistant"))
    );

    // It all works from one file, and a replay can be compared.
    bench.succeed(&["export", "--format", "html", "--output", "run.html"]);
    browser.open(&format!("file://{}", bench.path().join("run.html").display()));
    browser.inspect("worker:review-1", "return max(");
    browser.click("nav a", "Diff");
    browser.shows(".diff .finding", "Breaks test_tier_starts_at_its_minimum");
    assert_eq!(browser.script("return performance.getEntriesByType('resource').length", ""), 0);
    browser.is_sound("diff");
    let replay = bench.report(&["replay", run.id(), "--model", CAPABLE, "--slice", "review-1"]);
    browser.open(&explorer.address(&format!("runs/{}", replay.id())));
    browser.click("nav a", "Compare");
    browser.shows("tbody tr", "differs");
    assert_eq!(browser.texts("svg.graph").len(), 2);
    browser.is_sound("compare");
}

#[test]
fn each_kind_of_node_of_a_grading_and_a_triage_opens_by_mouse_and_keyboard() {
    let bench = local().env("PATH", &format!("/usr/bin:{}", std::env::var("PATH").unwrap()));
    let logs = || bench.run(&sample("incident-disk-full"), &[]);
    let (grading, first, reused) = (bench.run(&sample("hw-wordstats"), &[]), logs(), logs());
    let (explorer, browser) = (explore(&bench), Browser::start());
    browser.open(&explorer.url);
    browser.shows("h1", first.id());
    for (run, slice) in [(&grading, "tests"), (&first, "worker.log")] {
        browser.open(&explorer.address(&format!("runs/{}", run.id())));
        let [worker, validation] = ["worker", "validation"].map(|kind| format!("{kind}:{slice}"));
        let expected = [
            ("task", "Wall time"),
            ("memory", "worked anew"),
            ("plan", slice),
            (&validation, "accept"),
            ("synthesis", "Code"),
            ("eval:1", "grounded"),
            ("output", "PASS"),
            (&worker, "--slice"),
        ];
        expected.into_iter().for_each(|(node, words)| browser.inspect(node, words));
        browser.is_sound(&format!("graph-{}", run.report["domain"].as_str().unwrap()));
    }
    browser.shows("aside .cited", "No space left on device");
    browser.press(&[DOWN, RIGHT, ENTER].concat());
    browser.shows("aside h2", "Validation of api.log");
    browser.press(ENTER);
    browser.shows("aside :focus", "Validation of api.log");
    browser.click(".resizer", "");
    browser.press(LEFT);
    assert_eq!(browser.script("return document.querySelector('aside').offsetWidth", ""), 400);

    browser.open(&explorer.address(&format!("runs/{}/graph/memory", reused.id())));
    browser.shows("aside table", first.id());
    browser.shows("aside li", "worker.log:300-306, in 1 earlier run");
    browser.click("textarea", "");
    browser.press("Left in the middle");
    browser.open(&explorer.address(&format!("runs/{}", reused.id())));
    eventually("it is saved", || {
        (explorer.get(&format!("feedback/{}", reused.id()))[0]["comment"] == "Left in the middle").then_some(())
    });
    browser.click("nav a", "Timeline");
    browser.shows(".page", "export queue timed out");
    browser.is_sound("timeline");

    browser.click(".top a", "Runs");
    browser.shows("h1", "3 runs");
    browser.click("th button", "Run");
    assert_eq!(browser.texts("td:first-child"), [grading.id(), first.id(), reused.id()]);
    browser.is_sound("runs");
    browser.press("/wordstats");
    assert_eq!(browser.texts("td:first-child"), [grading.id()]);
}

#[test]
fn many_slices_fold_and_a_parent_lists_its_children() {
    let bench = local();
    for (class, student) in ["one", "two"].into_iter().flat_map(|class| (0..20).map(move |student| (class, student))) {
        write(
            bench.path(),
            &[(&format!("{class}/rubric.md"), "- Clear (1 point)\n"), (&format!("{class}/s{student}.md"), "Yes.")],
        );
    }
    let parent = bench.report(&["run", "one", "two", "--no-model"]);
    let (explorer, browser) = (explore(&bench), Browser::start());
    let children = explorer.get(&format!("runs/{}/children", parent.id()));
    assert_eq!([&children[0]["task"], &children[1]["task"], &children[1]["status"]], ["two", "one", "PASS"]);
    assert_eq!(explorer.get(&format!("runs/{}.1/children", parent.id())), json!([]));
    browser.open(&explorer.address(&format!("runs/{}/graph/task", parent.id())));
    browser.click("aside li a", "one");
    browser.inspect("group:needs_review", "20 slices");
    assert!(browser.texts("[data-node^=worker]").is_empty());
    browser.is_sound("group");
    browser.click("aside td a", "s17");
    browser.inspect("validation:s17", "Clear");
    browser.inspect("task", parent.id());
}

#[test]
fn the_slices_of_a_large_review_fold_with_their_tool_calls() {
    let big: Vec<_> = (0..10)
        .map(|file| {
            (
                format!("m{file}.py"),
                format!("VALUE_{file} = 'a rather long line of text, to fill a slice'\n").repeat(90),
            )
        })
        .collect();
    let head: Vec<_> = big.iter().map(|(name, text)| (&**name, &**text)).collect();
    let (server, repo) = (Scripted::reviewing(|_| findings(&[])), Repo::new(&[CODE, TEST], &head));
    let bench = server.bench();
    bench.run(repo.path(), &[]);
    let (explorer, browser) = (explore(&bench), Browser::start());
    browser.open(&explorer.url);
    browser.inspect("group:accepted", "review-10");
    browser.click("aside td a", "tests-head");
    browser.inspect("tool:tests-head:1", "run_tests");
    browser.is_sound("group-unfolded");
}

#[test]
fn a_run_in_progress_updates_and_shows_a_fallback() {
    static MAY_ANSWER: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let held = MAY_ANSWER.lock().unwrap();
    let server = Scripted::reviewing(|chat| {
        drop(MAY_ANSWER.lock());
        if chat.model() == CHEAP {
            reply(json!({})).set_body_json(json!({"error": "no memory"}))
        } else {
            findings(&[])
        }
    });
    std::sync::LazyLock::force(&crate::support::IMAGE);
    let bench = server.bench().settings("ollama.retries = 0");
    let (explorer, browser) = (explore(&bench), Browser::start());
    browser.open(&explorer.address("runs"));
    browser.shows("h1", "No runs yet");
    let child = bench.command(&["run"]).arg(sample("pr-clean")).spawn().unwrap();
    browser.shows("tbody tr", "running");
    browser.open(&explorer.url);
    browser.shows(".node.running", "review-1");
    browser.is_sound("running");
    drop(held);
    browser.shows("h1", "finished");
    browser.shows("aside", "PASS");
    browser.shows(".edge.fallback", "fell back");
    browser.is_sound("fallback");
    assert!(child.wait_with_output().unwrap().status.success());
}
