//! The rounds of the synthesis.

use serde_json::{Value, json};

use crate::support::model::{Scripted, findings, opinion, reply};
use crate::support::repo::{BUG, CODE, Repo, TEST};
use crate::support::{Run, sample};

const THIN: &str = "Line 15 of discounts.py breaks 2 tests.";
const FULL: &str =
    "Line 15 of discounts.py breaks test_tier_starts_at_its_minimum. No test runs 2 changed lines of terms.py.";
const INVENTED: &str = "Line 99 of discounts.py breaks test_totals.";
const TWISTED: &str =
    "Line 15 of discounts.py breaks no test. terms.py breaks test_tier_starts_at_its_minimum in 2 changed lines.";

/// Each summary follows the one before it.
fn summing_up(summaries: &'static [&'static str]) -> Run {
    let server = Scripted::new(move |chat| {
        let next = summaries.iter().position(|earlier| chat.user().contains(earlier)).map_or(0, |earlier| earlier + 1);
        match chat {
            _ if chat.asks_for("summary") => reply(json!({"summary": summaries[next.min(summaries.len() - 1)]})),
            _ if chat.asks_for("answer") => reply(opinion(!chat.user().contains(TWISTED))),
            _ => findings(&[]),
        }
    });
    let bench = server.bench();
    let run = bench.run(&sample("pr-repo"), &[]);
    assert_eq!(bench.report(&["replay", run.id(), "--recorded"]).report["summary"], run.report["summary"]);
    run
}

fn rounds(run: &Run) -> Value {
    run.events("evaluated").iter().map(|round| json!([round["served_by"].is_string(), round["usable"]])).collect()
}

#[test]
fn a_summary_is_revised_with_its_faults_until_it_is_good() {
    let run = summing_up(&[INVENTED, THIN, FULL]);
    assert_eq!(
        (&run.report["summary"], rounds(&run)),
        (&json!(FULL), json!([[true, false], [true, true], [true, true]]))
    );
    let (first, last) = (run.events("evaluated")[0], run.events("evaluated")[2]);
    assert!(
        first["scores"]["groundedness"] == 0.0
            && last["scores"].as_object().unwrap().len() == 6
            && last["reasoning"].is_string()
    );
    let prompts: Vec<_> = run
        .calls()
        .into_iter()
        .filter(|call| call["kind"] == "synthesis")
        .map(|call| call["prompt"]["user"].to_string())
        .collect();
    assert!(prompts[1].contains("`99` is nowhere") && prompts[2].contains("it does not name terms.py"));
}

#[test]
fn the_best_round_is_kept_and_a_good_one_ends_the_rounds() {
    let worse = summing_up(&[THIN, INVENTED, FULL]);
    assert_eq!((&worse.report["summary"], &worse.events("synthesis")[0]["round"]), (&json!(THIN), &json!(1)));
    assert_eq!(rounds(&summing_up(&[FULL, THIN])), json!([[true, true]]));
}

#[test]
fn a_summary_that_stays_ungrounded_gives_way_to_codes() {
    for summaries in [&[INVENTED], &[TWISTED]] {
        let run = summing_up(summaries);
        assert_eq!(
            (&run.report["summary_by"], rounds(&run)),
            (&Value::Null, json!([[true, false], [true, false], [false, true]]))
        );
        run.says("/summary", "Start at billing/discounts.py:15");
    }
}

#[test]
fn hundreds_of_results_are_reduced_in_stages() {
    let files: Vec<_> = (0..200)
        .map(|n| {
            (format!("area{}/test_{n}.py", n % 4), format!("import unused\ndef test_{n}():\n    assert {}\n", n % 2))
        })
        .collect();
    let files: Vec<_> = files.iter().map(|(path, text)| (&**path, &**text)).collect();
    let repo = Repo::new(&[CODE, TEST, ("harness.toml", "review.max_slices = 0")], &[BUG]);
    repo.commit(&files);
    repo.commit(&[("unused.py", &(0..100).map(|n| format!("def f{n}():\n    return {n}\n")).collect::<String>())]);
    let server = Scripted::reviewing(|_| findings(&[]));
    let run = server.bench().run(repo.path(), &[]);
    assert_eq!((run.findings().len(), run.events("reduced").len()), (201, 2));
    let chats = server.chats();
    assert!(chats[0].user().len() < 3000 && chats[0].user().contains("50 more in area2"), "{}", chats[0].user());
}

#[test]
fn a_summary_that_nobody_can_check_gives_way_to_codes() {
    let server = Scripted::unaided(|chat| match chat {
        _ if chat.asks_for("summary") => reply(json!({"summary": TWISTED})),
        _ if chat.asks_for("answer") => reply(opinion(true)),
        _ => findings(&[]),
    });
    let run = server.bench().run(&sample("pr-repo"), &[]);
    assert_eq!((&run.report["summary_by"], rounds(&run)), (&Value::Null, json!([[true, false], [false, true]])));
}

#[test]
fn a_warning_is_no_all_clear() {
    const WARNING: &str =
        "Line 15 of discounts.py breaks 2 tests, so it is not safe to merge. No test runs 2 changed lines of terms.py.";
    assert_eq!(summing_up(&[WARNING]).report["summary"], WARNING);
}
