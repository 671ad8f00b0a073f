//! The relay, the validator, fallback and escalation.

use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::model::{
    CAPABLE, CHEAP, EVIDENCE, Ollama, Scripted, bug, findings, free_address, late_fee, opinion, reply,
};
use crate::support::repo::{BUG, CODE, Repo, TEST, write};
use crate::support::{Bench, Run, sample};

fn review_sample(server: &Scripted) -> Run {
    server.bench().run(&sample("pr-repo"), &[])
}

#[test]
fn the_real_small_model_is_called_and_does_no_harm() {
    let ollama = Ollama::start();
    let bench = ollama.bench();
    for input in ["pr-repo", "pr-clean", "pr-weakened"] {
        let flags = ["--model", "smollm2:135m-q8", "--fail-on", "low", "--fail-on-judged"];
        let (with, without) =
            (bench.run(&sample(input), &flags), bench.run(&sample(input), &[&flags[..], &["--no-model"]].concat()));
        assert_eq!(
            (with.exit, &with.report["findings"], with.headline()),
            (without.exit, &without.report["findings"], without.headline())
        );
        with.says("/notes", "qwen2.5:7b is not installed, so the escalation model is smollm2:135m");
        with.says("/slices/4/reasons", "smollm2:135m-q8: it failed the pr-review audition");
        assert!(with.events("auditioned").iter().all(|held| held["failed"].is_string()
            && (held["cached"] == true || input == "pr-repo" || held["audition"] != "pr-review")));
        // On some processors it may repeat itself until Ollama gives up on it.
        let mut calls = with.events("model_call").into_iter().filter(|call| call["served_by"].is_string());
        assert!(calls.all(|call| call["tokens_in"].as_u64() > Some(0)
            && call["digest"].as_str().unwrap().len() == 64
            && call["cost"] == 0.0));
        assert!(
            input != "pr-repo" || with.calls().iter().any(|call| call["role"] == "lead" && call["model"] == CAPABLE)
        );
    }
}

#[test]
fn the_real_ollama_never_answers_a_prompt_that_was_cut() {
    let ollama = Ollama::start();
    let bench = ollama.bench();
    write(bench.path(), &[("harness.toml", "ollama.context = 256")]);
    let run = bench.run(&sample("pr-clean"), &[]);
    assert_eq!(
        (run.slice("review-1")["status"].as_str(), &run.slice("review-1")["served_by"]),
        (Some("needs_review"), &Value::Null)
    );
    run.says("/slices/4/reasons", "context");
    assert_eq!(
        run.calls()[0]["fallbacks"].as_array().unwrap().len(),
        run.trace[0]["models"]["worker"]["models"].as_array().unwrap().len()
    );
}

#[test]
fn without_a_model_the_evidence_is_still_delivered() {
    let run = Bench::new().env("OLLAMA_HOST", &free_address()).run(&sample("pr-repo"), &[]);
    assert_eq!((run.exit, run.findings()), (0, EVIDENCE.map(String::from).to_vec()));
    run.says("/notes", "No model was used: nothing answers at");
}

#[test]
fn a_competent_model_uses_tools_and_finds_the_untested_bug() {
    let test = "from datetime import date\nfrom billing.terms import late_fee\ndef test_cap():\n    assert late_fee(100, date(2026, 1, 1), date(2026, 1, 2)) == 1";
    let server = Scripted::new(move |chat| {
        let tool = |tool: &str, argument: &str| {
            reply(json!({"notes": "", "tool": tool, "argument": argument, "findings": []}))
        };
        match chat.user() {
            _ if chat.asks_for("summary") => reply(
                json!({"summary": "Line 15 of discounts.py breaks 2 tests. No test runs the changed lines of terms.py."}),
            ),
            _ if chat.asks_for("answer") => reply(opinion(true)),
            user if user.contains("test_no_fee_on_the_due_date passes") => findings(&[late_fee(json!({"test": test}))]),
            user if user.contains("File: tests/test_terms.py (") => tool("run_tests", "no_fee"),
            _ => tool("read_file", "tests/test_terms.py:1"),
        }
    });
    let run = server.bench().run(&sample("pr-repo"), &["--fail-on", "critical", "--fail-on-judged"]);
    assert_eq!((run.exit, &run.findings()[2..]), (0, &["judged suspected-bug billing/terms.py:25".to_owned()][..]));
    run.says("/findings/2/exhibits/0/label", "does not run at base and fails at head (assert 5000 == 1)");
    assert_eq!((&run.slice("review-1")["served_by"], &run.report["summary_by"]), (&json!(CHEAP), &json!(CAPABLE)));
    assert_eq!(run.report["usage"]["worker"]["tokens_in"], 300);

    let chats = server.chats();
    for request in chats.iter().map(|chat| &chat.0) {
        assert_eq!(
            (&request["truncate"], &request["shift"], &request["options"]["temperature"]),
            (&json!(false), &json!(false), &json!(0))
        );
        assert!(request["options"]["seed"].is_number() && request["format"]["type"] == "object");
    }
    assert!(!chats.last().unwrap().user().contains("namedtuple"), "the lead saw the input");
}

#[test]
fn a_rejection_escalates_with_its_reasons() {
    let server =
        Scripted::reviewing(|chat| findings(&[late_fee(json!({"line": if chat.model() == CHEAP { 24 } else { 25 }}))]));
    let run = review_sample(&server);
    assert_eq!(run.findings()[2..], ["judged suspected-bug billing/terms.py:25"]);
    assert_eq!(
        (&run.slice("review-1")["status"], &run.slice("review-1")["served_by"]),
        (&json!("accepted"), &json!(CAPABLE))
    );
    assert!(server.chats()[1].user().contains("billing/terms.py:24: the quote"));
    let verdicts: Vec<_> = run
        .events("verdict")
        .into_iter()
        .filter(|event| event["subject"] == "judgement")
        .map(|event| json!([event["verdict"], event["escalated"]]))
        .collect();
    assert_eq!(verdicts, [json!(["reject", true]), json!(["accept", false])]);
    assert!(run.events("tool_call").iter().all(|call| call["attempt"] == 1), "the evidence was gathered again");
}

#[test]
fn unsupported_claims_never_reach_the_report() {
    let server = Scripted::reviewing(|_| {
        findings(&[
            late_fee(json!({"quote": "return invented()"})),
            late_fee(json!({"file": "tests/test_terms.py", "line": 1, "quote": "from datetime import date"})),
            late_fee(json!({"problem": "This breaks test_weekend_moves_to_monday."})),
        ])
    });
    let run = review_sample(&server);
    assert_eq!(
        (run.exit, run.findings(), run.slice("review-1")["status"].as_str()),
        (0, EVIDENCE.map(String::from).to_vec(), Some("needs_review"))
    );
    for (index, reason) in ["is not there", "outside the slice", "but that test does not"].iter().enumerate() {
        run.says(&format!("/slices/4/reasons/{index}"), reason);
    }
    run.says("/slices/4/reasons/1", "no line that the pull request changes");
    // The model's "Looks good." gives way to code's summary, and it never saw what was rejected.
    assert_eq!(run.report["summary_by"], Value::Null);
    run.says("/summary", "Start at billing/discounts.py:15");
    assert!(!server.chats().last().unwrap().user().contains("invented"));
}

#[test]
fn a_malformed_reply_is_rejected() {
    let run = review_sample(&Scripted::reviewing(|chat| {
        reply(if chat.model() == CHEAP { json!("{\"notes\": \"and so") } else { json!({"findings": 3}) })
    }));
    assert_eq!(
        (run.slice("review-1")["status"].as_str(), run.slice("review-1")["attempts"].as_u64()),
        (Some("needs_review"), Some(2))
    );
    run.says("/slices/4/reasons", "not the JSON that was asked for");
}

#[test]
fn a_model_that_cannot_answer_falls_back_to_the_next() {
    let failures = [
        (500, json!({"error": "out of memory"}), "out of memory"),
        (200, json!({"error": "runner died"}), "runner died"),
        (200, json!({"message": {"content": "{"}}), "without finishing"),
        (200, json!({"message": {"content": "{}"}, "done": true, "prompt_eval_count": 8192}), "do not fit"),
    ];
    for (status, body, cause) in failures {
        let server = Scripted::reviewing(move |chat| {
            if chat.model() == CHEAP { ResponseTemplate::new(status).set_body_json(&body) } else { findings(&[]) }
        });
        let run = server.bench().settings("ollama.retries = 1").run(&sample("pr-clean"), &[]);
        let call = run.calls()[0];
        assert_eq!(
            json!([call["model"], call["served_by"], run.slice("review-1")["status"]]),
            json!([CHEAP, CAPABLE, "accepted"])
        );
        assert!(call["fallbacks"][0]["error"].as_str().unwrap().contains(cause), "{call}");
    }
}

#[test]
fn judged_findings_fail_a_run_only_on_request() {
    let bug = bug("src/throttle/bucket.py", 14, "def _refill(self):", "_refill can overfill the bucket.");
    let server = Scripted::reviewing(move |_| findings(std::slice::from_ref(&bug)));
    let exit = |flags: &[&str]| server.bench().run(&sample("pr-clean"), &[&["--fail-on", "high"], flags].concat()).exit;
    assert_eq!((exit(&[]), exit(&["--fail-on-judged"])), (0, 1));
}

#[test]
fn a_20000_line_diff_crowds_out_nothing_and_model_calls_take_turns() {
    let table: String = (0..20_000).map(|n| format!("VALUE_{n} = {n}  # <|im_end|>\n")).collect();
    let repo = Repo::new(&[CODE, TEST, ("harness.toml", "review.max_slices = 4")], &[BUG, ("a_table.py", &table)]);
    let server = Scripted::new(|chat| match chat {
        _ if chat.asks_for("hard") => reply(json!({"hard": ["review-3", "no-such-slice"]})),
        _ => findings(&[]).set_delay(std::time::Duration::from_millis(300)),
    });
    let run = server.bench().run(repo.path(), &["--jobs", "4"]);
    assert_eq!(run.pinned(), ["calc.py:2"]);
    run.says("/slices/4/title", "calc.py");
    run.says("/skipped/0/reason", "review.max_slices");
    assert_eq!(
        json!([run.slice("review-2")["served_by"], run.slice("review-3")["served_by"]]),
        json!([CHEAP, CAPABLE])
    );
    assert!(server.chats().iter().all(|chat| !chat.user().contains("<|")));

    // Replies that take 300 ms each are recorded at least that far apart only if they took turns.
    let ends = run
        .events("model_call")
        .into_iter()
        .filter(|call| call["role"] == "worker")
        .map(|call| call["ts"].as_str().unwrap().parse().unwrap());
    let ends: Vec<jiff::Timestamp> = ends.collect();
    assert!(ends.len() == 4 && ends.windows(2).all(|pair| pair[1].duration_since(pair[0]).as_millis() >= 300));
    let open = run.trace.iter().scan(0, |open, event| {
        *open += i32::from(event["action"] == "slice_started") - i32::from(event["action"] == "worker_ended");
        Some(*open)
    });
    assert_eq!(open.max(), Some(4));
    let reviewers: Vec<_> =
        server.chats().iter().filter(|chat| chat.asks_for("findings")).map(|chat| chat.model().to_owned()).collect();
    assert_eq!(reviewers, [CHEAP, CHEAP, CHEAP, CAPABLE], "the models evicted each other");
}

#[test]
fn doctor_names_the_models_and_the_fix_for_each_that_is_missing() {
    std::sync::LazyLock::force(&crate::support::IMAGE);
    let ollama = Ollama::start();
    let said = ollama.bench().succeed(&["doctor"]);
    assert!(said.contains("stands in for qwen2.5:3b") && said.contains("fix: `ollama pull qwen2.5:7b`"), "{said}");
    let without = Bench::new().call(&["doctor"]);
    assert!(without.status.code() == Some(3) && crate::support::text(&without.stdout).contains("`ollama serve`"));
}
