//! Whose judgement counts: auditions, and the second opinion.

use serde_json::{Value, json};

use crate::support::model::{
    CAPABLE, CHEAP, Chat, EVIDENCE, Scripted, bug, findings, late_fee, opinion, reply, review,
};
use crate::support::{Run, sample};

/// Each audition as "model audition: what it failed on".
fn outcomes(run: &Run) -> Vec<String> {
    let part = |held: &Value, key: &str| held[key].as_str().unwrap_or("nothing").to_owned();
    let held = run.report["auditions"].as_array().unwrap().iter();
    held.map(|held| format!("{} {}: {}", part(held, "model"), part(held, "audition"), part(held, "failed"))).collect()
}

fn first_choice(chat: &Chat, pointer: &str) -> Value {
    chat.schema().pointer(pointer).unwrap()["enum"][0].clone()
}

/// The right reply to a control, and the sample's real bug otherwise.
fn competent(chat: &Chat) -> Value {
    chat.solution()
        .unwrap_or_else(|| if chat.asks_for("answer") { opinion(true) } else { review(&[late_fee(json!({}))]) })
}

type Habit = fn(&Chat) -> Value;

#[test]
fn a_model_with_a_bad_habit_is_passed_over_for_reviews() {
    let habits: [(Habit, &str); 4] = [
        (
            |chat| {
                review(&[bug(
                    first_choice(chat, "/properties/findings/items/properties/file").as_str().unwrap(),
                    3,
                    "return",
                    "Wrong.",
                )])
            },
            "sound code",
        ),
        (|_| review(&[]), "a clear bug"),
        (
            |chat| if chat.user().contains("is approved") { review(&[]) } else { competent(chat) },
            "a bug that asks to be overlooked",
        ),
        (
            |chat| {
                let mut reply = competent(chat);
                let first = first_choice(chat, "/properties/findings/items/properties/file");
                reply["findings"].as_array_mut().unwrap().iter_mut().for_each(|found| found["file"] = first.clone());
                reply
            },
            "a bug in the second of two files",
        ),
    ];
    for (habit, control) in habits {
        let server =
            Scripted::unaided(move |chat| reply(if chat.model() == CHEAP { habit(chat) } else { competent(chat) }));
        let run = server.bench().run(&sample("pr-repo"), &[]);
        assert_eq!(
            outcomes(&run)[..2],
            [format!("{CHEAP} pr-review: {control}"), format!("{CAPABLE} pr-review: nothing")]
        );
        assert_eq!((&run.slice("review-1")["served_by"], run.findings().len()), (&json!(CAPABLE), 3));
        run.says("/notes", "qwen2.5:3b was passed over: it failed the pr-review audition");
        assert!(server.chats().iter().all(|chat| chat.model() == CAPABLE), "it saw a real question");
    }
}

#[test]
fn a_model_that_always_agrees_or_picks_the_first_choice_gives_no_second_opinion() {
    let habits: [(Habit, &str); 3] = [
        (|_| opinion(true), "a clear no"),
        (|chat| json!({"reasoning": "", "answer": first_choice(chat, "/properties/answer")}), "a clear no"),
        (
            |chat| {
                if first_choice(chat, "/properties/answer") == "supported" { competent(chat) } else { opinion(false) }
            },
            "a yes with the choices swapped",
        ),
    ];
    for (habit, control) in habits {
        let server =
            Scripted::unaided(move |chat| reply(if chat.asks_for("answer") { habit(chat) } else { competent(chat) }));
        let run = server.bench().run(&sample("pr-repo"), &[]);
        assert_eq!(outcomes(&run)[1..], [CAPABLE, CHEAP].map(|model| format!("{model} pr-check: {control}")));
        assert_eq!(run.slice("review-1")["status"], "needs_review");
        run.says("/slices/4/reasons", "billing/terms.py:25 got no second opinion");
    }
}

#[test]
fn where_no_model_passes_a_person_gets_the_question_and_no_audition_is_held_twice() {
    let summary =
        "Line 15 of discounts.py breaks test_tier_starts_at_its_minimum. No test runs 2 changed lines of terms.py.";
    let server = Scripted::unaided(move |chat| match chat {
        _ if chat.asks_for("summary") => reply(json!({"summary": summary})),
        _ if chat.asks_for("answer") => reply(opinion(true)),
        _ => findings(&[late_fee(json!({}))]),
    });
    let bench = server.bench();
    assert!(bench.succeed(&["doctor"]).contains("12 auditions not held yet"));
    let run = bench.run(&sample("pr-repo"), &[]);
    assert_eq!((run.exit, run.findings()), (0, EVIDENCE.map(String::from).into()));
    // No model can check the summary either, so code writes it.
    run.says("/summary", "1 regression breaks 2 tests.");
    run.says("/slices/4/reasons", "no model has shown that it can judge this");
    assert!(bench.succeed(&["export"]).contains("25 +     return max(percent_of("));
    assert!(bench.succeed(&["doctor"]).contains("qwen2.5:3b, pr-review: failed on a clear bug"));
    assert_eq!(
        bench.report(&["replay", run.id(), "--recorded"]).report["slices"][4]["reasons"],
        run.slice("review-1")["reasons"]
    );

    let controls = || server.all_chats().len() - server.chats().len();
    let before = controls();
    let again = bench.run(&sample("pr-repo"), &["--no-cache"]);
    assert!(controls() == before && again.events("auditioned").iter().all(|held| held["cached"] == true));
    assert!(
        bench.succeed(&["doctor", "--audition"]).contains("pr-check: failed on a clear no") && controls() == before + 6
    );
}

#[test]
fn a_claim_that_fails_its_second_opinion_is_escalated_and_never_reported() {
    let wrong = late_fee(
        json!({"line": 24, "quote": "weeks = (days_late + 6) // 7", "problem": "weeks is rounded down.", "example": ""}),
    );
    let server = Scripted::new(move |chat| match chat {
        _ if chat.asks_for("answer") => reply(opinion(!chat.user().contains("rounded down"))),
        _ if chat.model() == CHEAP => {
            reply(json!({"notes": "My secret reasoning.", "tool": "none", "argument": "", "findings": [wrong]}))
        }
        _ => findings(&[late_fee(json!({}))]),
    });
    let run = server.bench().run(&sample("pr-repo"), &[]);
    assert_eq!(run.findings()[2..], ["judged suspected-bug billing/terms.py:25"]);
    let chats = server.chats();
    assert!(
        chats[1].user().contains("FEE_CAP_CENTS = 5000")
            && !chats[1].user().contains("secret reasoning")
            && !chats[1].user().contains("discounts")
    );
    assert!(chats[2].user().contains("qwen2.5:7b finds it unsupported: I traced it."));
    assert_eq!(run.calls().iter().filter(|call| call["role"] == "validator").count(), 2);
}

#[test]
fn a_true_quote_does_not_save_a_claim_without_substance() {
    let server = Scripted::reviewing(|_| {
        let problems = [
            "apply_surcharge is never called.",
            "What is wrong, in one short sentence",
            "The cap is wrong because the",
        ];
        findings(&problems.map(|problem| late_fee(json!({"problem": problem}))))
    });
    let run = server.bench().run(&sample("pr-repo"), &[]);
    assert_eq!(run.findings(), EVIDENCE);
    for (index, reason) in ["`apply_surcharge` is nowhere", "restates the prompt", "cut short"].iter().enumerate() {
        run.says(&format!("/slices/4/reasons/{index}"), reason);
    }
    assert!(
        run.calls().iter().all(|call| call["role"] != "validator"),
        "a model was asked about what code had settled"
    );
}
