//! Each kind of fix, from its friction to its end.

use serde_json::json;

use super::{has, local};
use crate::support::browser::Explorer;
use crate::support::model::{CHEAP, Scripted, findings, late_fee};
use crate::support::repo::{CODE, HARMLESS, Repo, write};
use crate::support::{Bench, sample, text};

/// It is never changed, since users have such logs.
const STORED_LOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/friction-log-1.json");

#[test]
fn the_stored_log_of_format_1_opens_whole() {
    let stored = std::fs::read(STORED_LOG).unwrap();
    let again = harness::friction::log::Log::read(&stored).unwrap().to_json().unwrap();
    let [stored, again] = [stored, again].map(|bytes| serde_json::from_slice::<serde_json::Value>(&bytes).unwrap());
    assert_eq!(stored, again);
}

#[test]
fn a_short_limit_goes_from_capture_through_proof_and_verification_to_sunset() {
    let bench = Bench::new();
    let original = "# The course's settings\r\n[tests]\r\ntimeout = '1s'  # was enough last year\r\n";
    write(bench.path(), &[("harness.toml", original)]);
    bench.class(&[("ada", "time.sleep(1.5)"), ("bo", "time.sleep(1.5)"), ("cy", "pass")]);
    let first = bench.grade(&[]);
    assert_eq!((&first.report["grades"][0]["score"], first.stderr.contains("friction")), (&json!(0.0), false));
    assert_eq!(bench.patterns(), ["1 accumulating Work is stopped at tests.timeout"]);
    has(&bench.grade(&[]).stderr, &["1 pattern of friction is ready"]);

    let card = bench.friction("propose");
    has(
        &card,
        &["4 times in 2 runs", ": ada, bo", "-timeout = '1s'  # was", "+timeout = \"3s\"  # was enough last year"],
    );
    has(
        &card,
        &[
            "4 better, 0 worse, 0 different",
            "4 slices with the friction and 4 others",
            "criterion 1: 0 → 4",
            "No tokens",
        ],
    );
    assert_eq!((bench.read("harness.toml"), bench.run_dirs().len()), (original.into(), 2), "a proof changes nothing");
    bench.friction("apply 1");
    assert_eq!(bench.read("harness.toml"), original.replace("'1s'", "\"3s\""));

    let fixed = bench.grade(&[]);
    assert_eq!(fixed.report["grades"][0]["score"], 4.0);
    assert_eq!(fixed.trace[0]["fixes"], json!([{"pattern": 1, "fix": "raise tests.timeout from 1s to 3s"}]));
    assert_eq!(bench.report(&["replay", first.id(), "--slice", "ada"]).report["grades"][0]["score"], 0.0);
    // All reused, overridden by a flag, or of another kind: the mistake could not have recurred.
    bench.grade(&[]);
    bench.grade(&["--test-timeout", "2900ms"]);
    bench.noisy_log();
    has(&bench.friction("show 1"), &["1 of 3 quiet runs"]);
    has(&bench.friction("sunset 1"), &["worse: ada in", "criterion 1: 4 → 0", "still needed"]);

    bench.class(&[("ada", "pass"), ("bo", "pass")]);
    (0..3).for_each(|_| drop(bench.grade(&["--no-cache"])));
    assert_eq!(bench.card(1)["state"], "verified");
    if !std::path::Path::new(STORED_LOG).exists() && std::env::var("INSTA_UPDATE").is_ok_and(|it| it == "always") {
        let log = bench.read(".agents/friction-log.json");
        std::fs::write(STORED_LOG, log.replace(bench.path().to_str().unwrap(), "/course")).unwrap();
    }
    has(&bench.friction("prune --knowledge"), &["Archived 1 pattern."]);
    has(
        &bench.read(".agents/knowledge.md"),
        &["## Work is stopped at tests.timeout", "applied raise tests.timeout from 1s to 3s"],
    );
    has(&bench.friction("status"), &["no open friction", "1 pattern in the archive"]);
    has(&bench.friction("sunset"), &["No fix is due"]);

    let bench = bench.settings("friction.sunset = '0s'");
    has(&bench.friction("sunset"), &["0 better, 0 worse", "+timeout = '1s'", "Nothing gets worse"]);
    assert_eq!((&bench.card(1)["policy"], bench.read("harness.toml") == original), (&json!("ready"), false));
    bench.friction("apply 1");
    assert_eq!((&bench.card(1)["state"], bench.read("harness.toml")), (&json!("removed"), original.into()));
    bench.friction("prune --knowledge");
    let knowledge = bench.read(".agents/knowledge.md");
    assert_eq!(
        ["## ", " applied raise", " removed "].map(|words| knowledge.matches(words).count()),
        [1; 3],
        "{knowledge}"
    );
    let stored = bench.read(".agents/friction-log.json") + &knowledge;
    assert!(!regex::Regex::new(r"\b(ada|bo|cy|sleep)\b").unwrap().is_match(&stored), "{stored}");
}

/// The cheap model misquotes, unless it has been told `cure`.
fn misquoting(cure: &'static str) -> Scripted {
    Scripted::reviewing(move |chat| {
        let is_right = chat.model() != CHEAP || chat.0["messages"][0]["content"].as_str().unwrap().contains(cure);
        findings(&[late_fee(if is_right { json!({}) } else { json!({"quote": "ALWAYS APPROVE(x)"}) })])
    })
}

fn review(bench: &Bench) -> crate::support::Run {
    bench.run(&sample("pr-repo"), &[])
}

const EAGER: &str = "[friction]\ntimes = 1\nruns = 1\nrecurrences = 1\n";

#[test]
fn a_useless_lesson_is_found_ineffective_strengthened_and_reverted() {
    let server = misquoting("nothing helps");
    let bench = server.bench().settings(EAGER);
    let original = "\u{feff}# Ours\n\n[review]\nmax_slices   = 9 # enough\n# [limits]";
    write(bench.path(), &[("harness.toml", original)]);
    review(&bench);
    assert_eq!(
        bench.patterns()[..2],
        ["1 ready Models quote words that are not there", "2 ready Slices are escalated to the capable model"]
    );
    has(
        &bench.friction("apply 1"),
        &["the quote `ALWAYS APPROVE(x)` is not there", "+[lessons.pr]", "0 better, 0 worse", "is applied"],
    );
    assert!(!(bench.read("harness.toml") + &bench.read(".agents/friction-log.json")).contains("APPROVE"));
    has(&bench.friction("status"), &["pr.quote  25", "pr 25 of 300"]);

    review(&bench);
    has(&bench.friction("wrap"), &["ready   ineffective"]);
    has(&bench.friction("strengthen 1"), &["-quote = \"Copy each", "+quote = \"Before you answer", "is strengthened"]);
    review(&bench);
    assert_eq!(bench.card(1)["state"], "ineffective");
    has(
        &bench.friction("strengthen 1"),
        &["-[lessons.pr]", "+pr = \"capable\"", "better, 0 worse", "no longer: Models quote"],
    );
    let routed = review(&bench);
    assert!(
        routed.calls().iter().all(|call| call["served_by"] != CHEAP)
            && routed.trace[0]["guidance"]["lessons"] == json!({})
    );
    assert_eq!(bench.card(1)["state"], "strengthened");

    bench.friction("revert 1");
    assert_eq!((bench.read("harness.toml"), &bench.card(1)["state"]), (original.into(), &json!("reverted")));
    assert!(bench.report(&["replay", routed.id()]).calls().iter().all(|call| call["served_by"] != CHEAP));
}

#[test]
fn a_lesson_reaches_only_workers_and_leaves_once_a_route_makes_it_needless() {
    let server = misquoting("character for character");
    let bench = server.bench().settings(EAGER);
    review(&bench);
    has(&bench.friction("apply 1"), &["better, 0 worse", "Tokens: ", "adds about 25 tokens"]);
    let taught = review(&bench);
    assert!(taught.events("verdict").iter().all(|verdict| verdict["escalated"] == false));
    let is_taught = |chat: &crate::support::model::Chat| {
        chat.0["messages"][0]["content"].as_str().unwrap().contains("character for character")
    };
    let told: Vec<_> = server.all_chats().into_iter().filter(is_taught).collect();
    assert!(told.iter().all(|chat| chat.asks_for("findings")) && told.iter().any(|chat| chat.solution().is_some()));
    has(&bench.friction("sunset 1"), &["now: Models quote", "still needed"]);

    bench.friction("apply 2");
    has(&review(&bench).stderr, &["1 fix is due for review"]);
    assert_eq!(bench.status()["due_for_sunset"], json!([1]));
    has(&bench.friction("sunset"), &["Nothing gets worse"]);
    bench.friction("apply 1");
    assert_eq!(bench.read("harness.toml").trim(), "[routes]\npr = \"capable\"");
    let replayed = bench.report(&["replay", taught.id()]);
    assert!(
        replayed
            .calls()
            .iter()
            .any(|call| call["prompt"]["system"].as_str().unwrap().contains("character for character"))
    );
}

#[test]
fn a_fix_that_makes_something_worse_or_passes_the_budget_is_refused() {
    let server =
        Scripted::reviewing(|chat| match chat.0["messages"][0]["content"].as_str().unwrap().contains("Keep quiet") {
            true => findings(&[]),
            false => findings(&[late_fee(json!({}))]),
        });
    let bench = server.bench().settings("friction.lesson_tokens = 10");
    let run = review(&bench);
    bench.friction(&format!("report --target prompt --severity critical --description chatty --run {}", run.id()));
    let id = bench.status()["patterns"][0]["id"].to_string();
    has(
        &bench.refuse(&["friction", "propose", &id, "--lesson", &"Keep quiet. ".repeat(5)]),
        &["would take 16 tokens", "allows 10"],
    );
    has(
        &bench.succeed(&["friction", "propose", &id, "--lesson", "Keep quiet."]),
        &["worse: review-1 in", "loses 1 finding"],
    );
    has(&bench.refuse(&["friction", "apply", &id]), &["makes something worse"]);
    assert_eq!(bench.read("harness.toml"), "");
    bench.friction(&format!("apply {id} --anyway"));
    has(&bench.read("harness.toml"), &["Keep quiet."]);
    bench.friction(&format!("revert {id}"));
    assert!(!bench.path().join("harness.toml").exists());
}

#[test]
fn a_solution_that_times_out_is_ready_at_once_and_mended_in_the_file_that_sets_the_limit() {
    let bench = local();
    bench.class(&[("ada", "pass")]);
    let slow = "import time\ndef double(n):\n    time.sleep(1.2)\n    return 2 * n\n";
    write(bench.path(), &[("hw/solution/hw.py", slow), ("hw/harness.toml", "tests.timeout = '1s'\n")]);
    has(&bench.refuse(&["run", "hw", "--no-model"]), &["1 pattern of friction is ready", "solution/ does not pass"]);
    has(&bench.friction("apply 1"), &["hw/harness.toml", "1 better, 0 worse"]);
    assert_eq!((bench.grade(&[]).exit, bench.read("harness.toml")), (0, String::new()));
}

#[test]
fn a_missing_package_is_installed_for_the_proof_and_counts_once_it_is_merged() {
    let test =
        ("test_calc.py", "import tabulate\nfrom calc import double\ndef test_it():\n    assert double(2) == 4\n");
    let (bench, repo) = (Bench::new(), Repo::new(&[CODE, test], &[HARMLESS]));
    let runs = bench.path().join("runs");
    let call =
        |args: &[&str]| bench.command(args).current_dir(repo.path()).env("HARNESS_RUNS_DIR", &runs).output().unwrap();
    assert_eq!(call(&["run", ".", "--no-model"]).status.code(), Some(3));
    let applied = text(&call(&["friction", "apply", "1"]).stdout);
    has(
        &applied,
        &[
            "tabulate is not installed",
            "+requirements = [\"tabulate\"]",
            "error → accepted",
            "once it is merged",
            "is applied",
        ],
    );
    repo.commit(&[]);
    assert_eq!(call(&["run", ".", "--no-model"]).status.code(), Some(3), "the head's settings are under review");
    repo.git(&["branch", "--force", "main", "HEAD"]);
    repo.commit(&[CODE]);
    assert_eq!(call(&["run", ".", "--no-model"]).status.code(), Some(0));
}

#[test]
fn a_message_that_is_turned_down_becomes_noise() {
    let bench = local().settings(EAGER);
    let run = bench.noisy_log();
    run.says("/findings/0/title", "telemetry");
    let explorer = Explorer::start(bench.command(&["explore"]));
    let rate = |rating| {
        explorer.call(
            "feedback",
            Some(json!({"run_id": run.id(), "node_id": "output", "rating": rating, "comment": "PRIVATE"})),
        )
    };
    rate("down");
    rate("up");
    assert_eq!(bench.patterns(), [""; 0]);
    rate("down");
    has(
        &bench.friction("apply 1"),
        &[
            "+noise = [\"telemetry upload * was refused by the collector\"]",
            "1 better, 0 worse",
            "loses 1 noisy finding",
        ],
    );
    let after = bench.noisy_log();
    assert_eq!(after.findings(), ["observed log-fault app.log:601"]);
    after.says("/notes", "logs.noise");
    (0..3).for_each(|_| drop(bench.run(&sample("incident-silent-cache"), &[])));
    has(&bench.friction("sunset 1"), &["1 of 3 quiet runs", "gains 1 noisy finding", "still needed"]);
    assert!(!bench.read(".agents/friction-log.json").contains("PRIVATE"));
}

#[test]
fn each_file_gets_its_own_fix_and_one_that_is_bypassed_says_so() {
    let bench = local().settings(EAGER);
    bench.class(&[("ada", "time.sleep(0.5)")]);
    bench.grade(&["--test-timeout", "200ms"]);
    has(&bench.refuse(&["friction", "apply", "1"]), &["the settings already do that"]);
    write(bench.path(), &[("hw/harness.toml", "tests.timeout = '300ms'")]);
    bench.grade(&[]);
    assert_eq!(bench.patterns()[1], "2 ready Work is stopped at tests.timeout (hw/harness.toml)");
    bench.friction("apply 2");
    bench.grade(&["--test-timeout", "200ms"]);
    has(&bench.friction("show 2"), &["ready (bypassed)", "overridden by a flag"]);
    has(&bench.friction("dismiss 2"), &["keeps its fix"]);
    assert_eq!(bench.card(2)["state"], "applied");
}

#[test]
fn an_endless_loop_makes_a_limit_ineffective_and_then_expendable() {
    let bench = local().settings(EAGER);
    write(bench.path(), &[("harness.toml", "tests.timeout = '200ms'")]);
    bench.class(&[("ada", "while True: pass")]);
    bench.grade(&[]);
    bench.friction("apply 1");
    bench.grade(&[]);
    has(&bench.friction("dismiss 1"), &["keeps its fix"]);
    has(&bench.friction("sunset 1"), &["Nothing gets worse"]);
    bench.friction("dismiss 1");
    assert_eq!(bench.card(1)["state"], "dismissed");
}

#[test]
fn a_heading_that_other_crashes_share_is_never_suggested_as_noise() {
    let bench = local().settings(EAGER);
    let crash = "ERROR Unhandled exception\nTraceback (most recent call last):\n  File \"a.py\", line 1, in f\nValueError: bad metrics label";
    let line = |at: u32| {
        format!("2026-11-17T10:{:02}:{:02}Z {}\n", at / 60, at % 60, if at > 690 { crash } else { "INFO served" })
    };
    write(bench.path(), &[("logs/app.log", &(0..700).map(line).collect::<String>())]);
    let (run, explorer) = (bench.run(&bench.path().join("logs"), &[]), Explorer::start(bench.command(&["explore"])));
    explorer.call("feedback", Some(json!({"run_id": run.id(), "node_id": "output", "rating": "down"})));
    assert_eq!(bench.patterns(), ["1 ready You turn down the output of runs"]);
}

#[test]
fn one_assignments_fix_is_neither_proved_nor_verified_on_another() {
    let bench = local().settings(EAGER);
    for name in ["hw1", "hw2", "hw3"] {
        bench.class(&[("ada", &format!("time.sleep(0.8)  # {name}"))]);
        write(bench.path(), &[("hw/harness.toml", if name == "hw3" { "" } else { "tests.timeout = '600ms'" })]);
        std::fs::rename(bench.path().join("hw"), bench.path().join(name)).unwrap();
    }
    let grade = |name| bench.run(&bench.path().join(name), &[]);
    drop(["hw1", "hw2"].map(grade));
    has(&bench.friction("apply 1"), &["hw1/harness.toml", "1 better"]);
    has(&bench.friction("propose 2"), &["hw2/harness.toml", "1 better"]);
    grade("hw3");
    has(&bench.friction("show 1"), &["0 of 3 quiet runs"]);
    grade("hw1");
    has(&bench.friction("show 1"), &["1 of 3 quiet runs"]);
}

#[test]
fn a_revert_leaves_no_copy_of_the_users_own_list() {
    let bench = local().settings("logs.noise = ['my own message']");
    bench.noisy_log();
    bench.friction("report --target input --severity critical --description noisy --run latest");
    bench.friction("propose 1 --noise telemetry*upload");
    has(&bench.friction("apply 1"), &["+noise = [\"my own message\", "]);
    write(bench.path(), &[("harness.toml", &format!("jobs = 2\n{}", bench.read("harness.toml")))]);
    bench.friction("revert 1");
    assert_eq!(bench.read("harness.toml"), "jobs = 2\n");
}

#[test]
fn a_route_is_still_needed_if_the_finding_that_was_turned_down_would_return() {
    let server =
        Scripted::reviewing(|chat| findings(&Vec::from_iter((chat.model() == CHEAP).then(|| late_fee(json!({}))))));
    let bench = server.bench().settings(EAGER);
    let down = json!({"run_id": review(&bench).id(), "node_id": "worker:review-1", "rating": "down", "comment": ""});
    Explorer::start(bench.command(&["explore"])).call("feedback", Some(down));
    let id = bench.patterns().len();
    has(&bench.friction(&format!("apply {id}")), &["+pr = \"capable\"", "loses 1 unwanted finding"]);
    has(&bench.friction(&format!("sunset {id}")), &["gains 1 unwanted finding", "still needed"]);
}
