//! `harness eval`: the shipped suites, known grades, and the baseline.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::model::{CHEAP, Ollama, Scripted, findings, late_fee, reply};
use crate::support::repo::{BUG, CODE, Repo, TEST, write};
use crate::support::{Bench, IMAGE, sample};

fn shipped(name: &str) -> String {
    format!("{}/suites/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn eval(bench: &Bench, args: &[&str]) -> Vec<Value> {
    std::sync::LazyLock::force(&IMAGE);
    let scores: Value = serde_json::from_str(&bench.succeed(&[&["eval", "--json"], args].concat())).unwrap();
    scores["contenders"].as_array().unwrap().clone()
}

fn shares<const N: usize>(contender: &Value, measures: [&str; N]) -> [String; N] {
    measures
        .map(|name| &contender["measures"][name])
        .map(|it| format!("{}/{}", it["sum"].as_f64().unwrap_or(0.0), it["of"]))
}

fn mistakes(contender: &Value) -> Vec<String> {
    let all = contender["cases"].as_array().unwrap().iter().flat_map(|case| case["mistakes"].as_array().unwrap());
    all.map(|mistake| mistake.as_str().unwrap().into()).collect()
}

#[test]
fn code_alone_finds_in_the_pr_suite_all_that_a_test_shows_and_nothing_else() {
    let started = std::time::Instant::now();
    let code = &eval(&Bench::new(), &[&shipped("pr.toml"), "--no-model"])[0];
    assert!(code["seconds"].as_f64() < Some(started.elapsed().as_secs_f64()), "a case's wait for the others counts");
    assert_eq!(mistakes(code), ["misses billing/terms.py:25", "misses shipping.py:12"]);
    assert_eq!(shares(code, ["precision", "recall", "clean_cases_passed"]), ["5/5", "5/7", "4/4"]);
}

#[test]
fn code_alone_finds_every_cause_of_the_logs_suite() {
    let code = &eval(&Bench::new(), &[&shipped("logs.toml"), "--no-model"])[0];
    assert_eq!(mistakes(code), [""; 0]);
    assert_eq!(shares(code, ["cause_recall", "clean_cases_passed"]), ["11/11", "3/3"]);
}

#[test]
fn the_real_small_model_settles_no_more_of_the_grade_suite_and_spoils_nothing() {
    let ollama = Ollama::start();
    let both = eval(&ollama.bench(), &[&shipped("grade.toml"), "--no-model", "--model", "smollm2:135m"]);
    for contender in &both {
        assert_eq!(mistakes(contender), [""; 0]);
        assert_eq!(shares(contender, ["grades_for_review", "grade_agreement"]), ["13/21", "8/8"]);
    }
    assert!(
        both[1]["audition_tokens"].as_u64() > Some(0) && both[1]["notes"].to_string().contains("failed the grade-")
    );
}

#[test]
fn a_model_is_held_against_code_alone_and_against_one_prompt() {
    let server = Scripted::reviewing(|chat| match chat.asks_for("reasoning") {
        false if chat.user().contains("late_fee(total_cents") => findings(&[late_fee(json!({}))]),
        false => findings(&[]),
        true => {
            let at = |file: &str, line: u32, quote: &str| json!({"file": file, "line": line, "quote": quote, "problem": "\u{1b}[2J", "severity": "high"});
            let miscounted = at("billing/discounts.py", 3, "quantity > tier.minimum");
            reply(json!({"reasoning": "", "findings": [miscounted, miscounted, at("billing/money.py", 12, "")]}))
        }
    });
    let bench = server.bench();
    let suite = format!(
        "[[case]]\ninput = {:?}\nfindings = ['billing/discounts.py:15', 'billing/terms.py:25']",
        sample("pr-repo")
    );
    write(bench.path(), &[("suite.toml", &suite)]);
    let args = ["suite.toml", "--no-model", "--model", CHEAP, "--baseline"];
    let all = eval(&bench, &args);
    let scores: Vec<_> = all.iter().map(|contender| shares(contender, ["precision", "recall"])).collect();
    assert_eq!(scores, [["1/1", "1/2"], ["2/2", "2/2"], ["1/2", "1/2"]]);
    assert_eq!((&all[1]["differences"]["recall"]["value"], &all[2]["usage"]["tokens_in"]), (&json!(0.5), &json!(100)));
    let prompt = server.chats().pop().unwrap();
    assert!(
        ["# Charge a fee", "  15 + ", "File: tests/test_money.py\n1 "].iter().all(|part| prompt.user().contains(part))
    );

    let shown = bench.succeed(&[&["eval"], &args[..]].concat());
    assert!(
        shown.contains("No longer made:\n    pr-repo: misses billing/terms.py:25") && !shown.contains('\u{1b}'),
        "{shown}"
    );
    assert!(
        bench.refuse(&["eval", "suite.toml", "--model", "absent:1b"]).contains("absent:1b, which is not installed")
    );
    assert!(bench.refuse(&["show", "latest"]).contains("there is no run") && !bench.path().join(".agents").exists());
}

fn quiz(bench: &Bench) {
    let files = [
        ("quiz/rubric.md", "- Names the tilt (2 points)\n"),
        ("quiz/ann.md", "The axis is tilted."),
        ("quiz/bob.md", ""),
    ];
    write(bench.path(), &files);
}

#[test]
fn a_teachers_decisions_earn_no_agreement_and_reach_no_prompt() {
    let server = Scripted::new(|_| {
        reply(
            json!({"grades": [{"student": 2, "reasoning": "", "points": 2}, {"student": 1, "reasoning": "", "points": 2}]}),
        )
    });
    let bench = server.bench();
    quiz(&bench);
    bench.succeed(&["run", "quiz", "--no-model"]);
    bench.succeed(&["review", "--student", "ann", "--criterion", "c1", "--points", "2"]);
    let run = bench.report(&["run", "quiz", "--no-model"]);
    write(
        bench.path(),
        &[("quiz/grades.csv", "\u{feff}Student;Quiz (7)\r\nPoints Possible;10\r\nann;10,0\r\nbob;0\r\n")],
    );
    let all = eval(&bench, &["quiz", "--grades", "quiz/grades.csv", "--run", run.id(), "--model", CHEAP, "--baseline"]);
    let scores: Vec<_> =
        all.iter().map(|it| shares(it, ["grades_for_review", "grade_agreement", "grade_error"])).collect();
    assert_eq!(scores, [["1/2", "1/1", "0/1"], ["1/2", "1/1", "0/1"], ["0/2", "1/2", "1/2"]]);
    let prompt = server.chats().pop().unwrap();
    assert!(
        prompt.user().contains("is tilted") && !["ann", "bob", "10,0"].iter().any(|word| prompt.user().contains(word))
    );
}

#[test]
fn settings_are_compared_and_a_log_that_does_not_fit_is_no_answer() {
    let (server, input) = (Scripted::new(|_| reply(json!({}))), sample("incident-disk-full"));
    let suite = format!("[[case]]\ninput = {input:?}\ncause = 'worker.log: No space left'");
    let bench = server.bench();
    write(
        bench.path(),
        &[("suite.toml", &suite), ("quiet.toml", "logs.noise = ['* No space left on device *', '*report*failed*']")],
    );
    let all = eval(&bench, &["suite.toml", "--settings", "quiet.toml", "--baseline"]);
    let scores: Vec<_> = all.iter().map(|it| shares(it, ["cause_recall", "cases_unanswered"])).collect();
    assert_eq!(scores, [["1/1", "0/1"], ["0/1", "0/1"], ["0/1", "1/1"]]);
    assert!(mistakes(&all[2])[0].contains("does not fit the window of 8192 tokens"));
}

#[test]
fn known_grades_are_read_as_teachers_keep_them() {
    let bench = Bench::new();
    let files = [("rubric.md", "- Works (3 points): `tests/*`\n"), ("tests/a.txt", ">>> from hw import x\n>>> x\n1\n")];
    write(&bench.path().join("hw"), &files);
    write(
        &bench.path().join("hw/submissions"),
        &[("muellerann_884213_1_hw.py", "x = 1"), ("stonebo_884214_2_hw.py", "x = 2")],
    );
    let run = bench.run(&bench.path().join("hw"), &[]);
    let own = bench.succeed(&["export", "--format", "csv"]);
    for (sheet, flags) in [
        (&*own, &[][..]),
        ("student,score\n884213,3\n884214,0\n", &[]),
        ("student,score\n884213,100%\n884214,0/20\n", &[]),
        ("SID,Total Score,Max Points\n884213,10,10\n884214,0,10\n", &[]),
        ("ID,hw (out of 100)\n884213,100\n884214,0\n", &[]),
        ("ID,Mark,Total\n884213,7,9\n884214,0,9\n", &["--column", "mark", "--out-of", "7"]),
    ] {
        write(bench.path(), &[("known.csv", sheet)]);
        let scored = &eval(&bench, &[&["hw", "--grades", "known.csv", "--run", run.id()], flags].concat())[0];
        assert_eq!(shares(scored, ["grade_agreement"]), ["2/2"], "{sheet}");
    }
}

#[test]
fn a_run_counts_only_for_the_case_of_its_own_branch() {
    let (bench, repo) = (Bench::new(), Repo::new(&[CODE, TEST], &[BUG]));
    let run = bench.run(repo.path(), &["--head", "feature"]);
    let case = |head: &str| {
        let suite =
            format!("[[case]]\ninput = {:?}\nbase = 'main'\nhead = '{head}'\nfindings = ['calc.py:2']", repo.path());
        write(bench.path(), &[("suite.toml", &suite)]);
    };
    case("feature");
    assert_eq!(shares(&eval(&bench, &["suite.toml", "--run", run.id()])[0], ["recall"]), ["1/1"]);
    case("main~0");
    assert!(bench.refuse(&["eval", "suite.toml", "--run", run.id()]).contains("and not of"));
    assert!(bench.refuse(&["eval", "suite.toml", "--no-model"]).contains("its base and its head are the same"));
}

#[test]
fn a_mistake_in_a_suite_is_named_before_anything_runs() {
    let bench = Bench::new();
    quiz(&bench);
    write(
        bench.path(),
        &[("a.log", "INFO ok\n"), ("others.csv", "student,score\ncy,1\n"), ("percent.csv", "student,score\nann,90\n")],
    );
    write(bench.path(), &[("course.csv", "Name,Homework 1,Total\nann,1,2\n")]);
    for (case, words) in [
        ("input = 'a.log'", "needs either `grades`"),
        ("input = 'a.log'\ncause = 'b.log:1'", "names b.log, which is not in its input"),
        ("input = 'a.log'\ncause = 'a.log:9'", "names a.log:9, which"),
        ("input = 'a.log'\ncause = 'a.log: okay'", "names a.log: okay, which"),
        ("input = '.'\nfindings = []", "would give its answers away"),
        ("input = 'quiz'\ngrades = 'course.csv'", "name one with the case's `column`"),
        ("input = 'a.log'\ncause = 'a.log:x'", "is none of FILE"),
        ("input = 'a.log'\nfindngs = []", "unknown field `findngs`"),
        ("input = 'a.log'\nfindings = []\n[[case]]\ninput = 'a.log'", "is there twice"),
        ("input = 'gone'\nfindings = []", "cannot read gone"),
        ("input = 'quiz'\nfindings = []", "is an assignment"),
        ("input = 'quiz'\ngrades = 'others.csv'", "no student of quiz has one row"),
        ("input = 'quiz'\ngrades = 'percent.csv'", "the rubric gives 2 at most"),
    ] {
        write(bench.path(), &[("suite.toml", &format!("[[case]]\n{case}"))]);
        let said = bench.refuse(&["eval", "suite.toml", "--no-model"]);
        assert!(said.contains(words), "{said}");
    }
    assert!(!Path::exists(&bench.path().join("runs/.evals/runs.jsonl")));
}
