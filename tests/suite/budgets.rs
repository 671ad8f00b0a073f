//! What a run costs, and pausing it at a budget.

use std::time::Duration;

use serde_json::json;

use crate::support::model::{CAPABLE, CHEAP, EVIDENCE, Scripted, findings, late_fee, review};
use crate::support::sample;

fn finder() -> Scripted {
    Scripted::reviewing(|_| findings(&[late_fee(json!({}))]))
}

#[test]
fn a_run_ends_with_its_cost_by_role_and_model() {
    let server = finder();
    let bench = server.bench();
    let free = bench.run(&sample("pr-repo"), &[]);
    let rows = free.report["usage_by_model"].as_array().unwrap().iter();
    let rows: Vec<_> = rows.map(|row| json!([row["role"], row["model"], row["calls"], row["cost"]])).collect();
    assert_eq!(
        rows,
        [
            json!(["lead", CAPABLE, 2, 0.0]),
            json!(["worker", CHEAP, 1, 0.0]),
            json!(["validator", CHEAP, 7, 0.0]),
            json!(["validator", CAPABLE, 8, 0.0])
        ]
    );
    // Two rounds of 100 tokens in and 10 out.
    assert_eq!(free.report["paid_synthesis"]["cost"], 0.0009);

    let bench = bench
        .settings("prices.'qwen2.5:3b' = { input = 1000, output = 5000 }\npaid_price = { input = 10, output = 0 }");
    let priced = bench.run(&sample("pr-repo"), &["--no-cache"]);
    assert_eq!(
        json!([priced.report["usage"]["worker"]["cost"], priced.report["paid_synthesis"]["cost"]]),
        json!([0.15, 0.152])
    );
    let shown = bench.succeed(&["show"]);
    assert!(shown.contains("$0.1500") && shown.contains("would cost about $0.1520"), "{shown}");
    let both =
        bench.report(&["run", sample("pr-repo").to_str().unwrap(), sample("pr-repo").to_str().unwrap(), "--no-cache"]);
    assert_eq!(both.report["usage"]["worker"]["cost"], 0.3);
}

#[test]
fn each_budget_pauses_the_run_and_a_resume_pays_for_nothing_twice() {
    let whole = finder().bench().run(&sample("pr-repo"), &[]);
    let budgets = [["--budget", "2500", "100000"], ["--slice-budget", "500", "100000"], ["--budget", "1.5usd", "$9"]];
    for [flag, small, large] in budgets {
        let server = finder();
        let bench = server.bench().settings("prices.'qwen2.5:7b' = { input = 1000, output = 1000 }");
        let paused = bench.run(&sample("pr-repo"), &[flag, small]);
        assert_eq!(
            (paused.exit, paused.findings(), &paused.report["finished"]),
            (3, EVIDENCE.map(String::from).into(), &json!(false))
        );
        paused.says("/paused", &format!("{flag} raises it"));
        paused.says("/headline", "1 regression breaks 2 tests");
        assert!(paused.report["usage"]["validator"]["cost"].as_f64() <= Some(1.5));
        assert_eq!(bench.report(&["resume"]).exit, 3);

        let resumed = bench.report(&["resume", flag, large]);
        assert_eq!((resumed.exit, &resumed.report["findings"]), (0, &whole.report["findings"]));
        let mut asked: Vec<_> = server.all_chats().iter().map(|chat| chat.0.to_string()).collect();
        let all = asked.len();
        asked.sort();
        asked.dedup();
        assert_eq!(asked.len(), all, "a question was paid for twice");
        assert_eq!(bench.report(&["replay", resumed.id(), "--recorded"]).exit, 0);
    }
}

#[test]
fn a_budget_of_time_ends_a_call_and_the_run_can_finish_without_a_model() {
    let server = Scripted::reviewing(|_| findings(&[]).set_delay(Duration::from_secs(600)));
    let bench = server.bench();
    bench.run(&sample("pr-repo"), &["--slice-budget", "200ms"]).says("/paused", "200ms for a slice");
    let finished = bench.report(&["resume", "--no-model"]);
    assert_eq!((finished.exit, finished.findings()), (0, EVIDENCE.map(String::from).into()));
    assert_eq!((finished.slice("review-1")["status"].as_str(), server.chats().len()), (Some("needs_review"), 1));
}

#[test]
fn a_reply_that_is_discarded_is_paid_for() {
    let cut_off = json!({"message": {"content": "{"}, "done": true, "done_reason": "length", "prompt_eval_count": 700});
    let server = Scripted::reviewing(move |chat| match chat.model() == crate::support::model::CHEAP {
        true => wiremock::ResponseTemplate::new(200).set_body_json(&cut_off),
        false => findings(&[]),
    });
    assert_eq!(server.bench().run(&sample("pr-clean"), &[]).report["usage"]["worker"]["tokens_in"], 800);
}

#[test]
fn several_inputs_share_one_budget() {
    let reply = json!({"message": {"content": review(&[]).to_string()}, "done": true, "prompt_eval_count": 6000});
    let server = Scripted::reviewing(move |_| wiremock::ResponseTemplate::new(200).set_body_json(&reply));
    let [first, second] = ["pr-clean", "pr-weakened"].map(|name| sample(name).display().to_string());
    server.bench().report(&["run", &first, &second, "--budget", "8000"]).says("/paused", "8000 tokens");
}
