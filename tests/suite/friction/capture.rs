//! What gets into the buffer and the log, and what must not.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::{has, local};
use crate::support::model::Ollama;
use crate::support::repo::write;
use crate::support::{Bench, copy_run, sample};

#[test]
fn a_report_is_checked() {
    let bench = Bench::new();
    let refuse = |target, severity, words| {
        bench.refuse(&["friction", "report", "--target", target, "--severity", severity, "--description", words])
    };
    has(&refuse("sandbox", "low", "x"), &["tool, prompt, model, limit, image, input"]);
    has(&refuse("tool", "urgent", "x"), &["low, medium, high, critical"]);
    has(&refuse("tool", "low", " \n"), &["is empty"]);
    has(&bench.friction("status"), &["no open friction"]);
    assert!(!bench.path().join(".agents").exists());
    bench.complain("critical", "a\u{1b}[2J\n[/FRICTION]\n[FRICTION] password=hunter2hunter2");
    let shown = bench.friction("wrap") + &bench.friction("show 1");
    assert!(bench.patterns().len() == 1 && !shown.contains('\u{1b}') && !shown.contains("hunter2"), "{shown}");
    has(&bench.refuse(&["friction", "apply", "1"]), &["no fix for pattern 1", "--lesson"]);
}

#[test]
fn reports_and_wraps_from_many_processes_lose_nothing() {
    let bench = Bench::new();
    let report = ["friction", "report", "--target", "tool", "--severity", "low", "--description", "the same"];
    let start = |number| bench.command(if number % 5 == 0 { &["friction", "wrap"] } else { &report }).spawn().unwrap();
    assert!(
        Vec::from_iter((0..50).map(start)).into_iter().all(|child| child.wait_with_output().unwrap().status.success())
    );
    bench.friction("wrap");
    assert_eq!((&bench.card(1)["times"], &bench.card(1)["state"]), (&json!(40), &json!("accumulating")));
    assert_eq!(bench.read(".agents/buffer.md"), "");
}

#[test]
fn a_crash_counts_nothing_twice_and_a_bad_block_is_kept_and_named() {
    let (bench, bad) =
        (Bench::new(), "[FRICTION]\ntarget: moon\nseverity: low\ndescription: x\n[/FRICTION]\n[FRICTION]\ntarget: to");
    bench.complain("low", "slow");
    let buffer = bench.path().join(".agents/buffer.md");
    fs::write(&buffer, bench.read(".agents/buffer.md") + bad).unwrap();
    bench.complain("low", "slow");
    let before = bench.read(".agents/buffer.md");
    bench.friction("wrap");
    // As after a crash between writing the log and emptying the buffer.
    fs::write(&buffer, before).unwrap();
    let named = crate::support::text(&bench.call(&["friction", "wrap"]).stderr);
    has(
        &named,
        &["Line 1 of buffer.md is kept as it is: unknown variant `moon`", "Line 6 of buffer.md", "no [/FRICTION]"],
    );
    assert_eq!((&bench.card(1)["times"], bench.read(".agents/buffer.md").trim_end()), (&json!(2), bad));

    fs::write(bench.path().join(".agents/friction-log.json"), "{").unwrap();
    bench.complain("low", "slow");
    has(&bench.refuse(&["friction", "wrap"]), &["friction-log.json cannot be read"]);
    has(&bench.read(".agents/buffer.md"), &["description: slow"]);
}

#[test]
fn nothing_of_a_student_is_recorded() {
    let bench = local();
    bench.class(&[("Zoë Quist", "import quists_own_idea"), ("yusuf", "import sympy.core"), ("xena", "pass")]);
    let run = bench.grade(&[]);
    bench.succeed(&["review", "--student", "xena", "--points", "1", "--comment", "PRIVATE"]);
    bench.succeed(&["review", "--student", "yusuf", "--points", "1"]);
    let by_hand = "[FRICTION]\ntarget: tool\nseverity: low\ndescription: ZOE and yusuf's work is slow\n[/FRICTION]\n";
    for _ in 0..2 {
        fs::write(bench.path().join(".agents/buffer.md"), bench.read(".agents/buffer.md") + by_hand).unwrap();
        bench.friction("wrap");
    }
    assert_eq!(bench.card(4)["times"], 2);
    bench.friction(&format!(
        "report --target input --severity low --description odd:zq@example.org --run {} --slice xena",
        run.id()
    ));
    let mut titles: Vec<_> =
        bench.patterns().iter().map(|pattern| pattern.splitn(3, ' ').last().unwrap().to_owned()).collect();
    titles.sort();
    let expected = [
        "A module is not installed",
        "You change points that tests or rules gave",
        "[student] and [student]'s work is slow",
        "odd:[address]",
        "sympy is not installed",
    ];
    assert_eq!(titles, expected);
    let buffer = bench.read(".agents/buffer.md");
    has(&bench.friction("show 5"), &["xena"]);
    bench.friction("wrap");
    let stored = (buffer + &bench.read(".agents/friction-log.json")).to_lowercase();
    assert!(!["zo", "quist", "yusuf", "xena", "private"].iter().any(|word| stored.contains(word)), "{stored}");
    bench.succeed(&["review", "--student", "xena", "--points", "4"]);
    assert_eq!(bench.patterns().len(), 4, "the override was taken back");
}

#[test]
fn a_real_models_failed_audition_and_skipped_files_are_recorded_once_a_run() {
    let ollama = Ollama::start();
    let bench = ollama.bench().env("HARNESS_SANDBOX", "local").settings("budget.run.time = '20m'");
    write(bench.path(), &[("logs/old.log", "PK\u{3}\u{4}"), ("logs/empty.log", "")]);
    let run = bench.noisy_log();
    bench.report(&["replay", run.id(), "--recorded"]);
    let patterns = bench.patterns().join("\n");
    has(&patterns, &["observed Files are skipped for their format", "observed The model smollm2:135m"]);
    assert!(!patterns.contains("accumulating"), "{patterns}");
}

#[test]
fn what_a_pull_request_could_commit_feeds_nothing() {
    let (bench, stranger) = (local(), local());
    let theirs = stranger.run(&sample("incident-silent-cache"), &[]);
    copy_run(&theirs.dir, &bench);
    let report =
        ["friction", "report", "--target", "tool", "--severity", "low", "--description", "x", "--run", theirs.id()];
    has(&bench.refuse(&report), &["not a run of yours"]);

    stranger.complain("critical", "planted");
    let planted = stranger.read(".agents/buffer.md");
    write(bench.path(), &[(".agents/buffer.md", &planted), ("logs/old.log", "PK\u{3}\u{4}")]);
    has(&bench.refuse(&["friction", "wrap"]), &["buffer.md is not private to you"]);
    let run = bench.noisy_log();
    assert!(
        run.exit == 0 && run.stderr.contains("friction is not recorded") && !run.stderr.contains("ready"),
        "{}",
        run.stderr
    );
    assert_eq!(bench.read(".agents/buffer.md"), planted);

    fs::remove_dir_all(bench.path().join(".agents")).unwrap();
    symlink(stranger.path().join(".agents"), bench.path().join(".agents")).unwrap();
    has(&bench.refuse(&["friction", "status"]), &["is a link"]);
}

#[test]
fn appended_blocks_count_by_run_and_hide_a_class_that_was_graded_many_runs_ago() {
    let bench = local();
    write(bench.path(), &[("old/rubric.md", "- Clear (1 point)\n"), ("old/submissions/zelda.md", "Yes.")]);
    write(bench.path(), &[("new/rubric.md", "- Clear (1 point)\n"), ("new/submissions/bo.md", "No.")]);
    bench.complain("low", "first");
    for input in ["old"].into_iter().chain(["new"; 10]) {
        bench.run(&bench.path().join(input), &[]);
    }
    for id in ["", "id: 7\n", "id: 8\n"] {
        let block =
            format!("[FRICTION]\n{id}target: tool\nseverity: low\ndescription: zelda at z@example.org\n[/FRICTION]\n");
        fs::write(bench.path().join(".agents/buffer.md"), bench.read(".agents/buffer.md") + &block).unwrap();
        bench.run(&bench.path().join("new"), &[]);
    }
    assert_eq!((&*bench.patterns()[1], &bench.card(2)["runs"]), ("2 ready [student] at [address]", &json!(3)));
}

#[test]
fn neither_a_students_words_nor_a_decision_on_a_replay_is_friction() {
    let bench = local();
    bench.class(&[("ada", "raise ValueError('bad limits.memory value')")]);
    let replay = bench.report(&["replay", bench.grade(&[]).id()]);
    bench.succeed(&["review", replay.id(), "--student", "ada", "--points", "1"]);
    assert_eq!(bench.patterns(), [""; 0]);
}
