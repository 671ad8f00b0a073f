//! Only a person's decision changes a setting, and none overwrites the person's own.

use std::io::Write;
use std::process::Stdio;

use proptest::prelude::*;

use super::{has, local};
use crate::support::repo::write;
use crate::support::{Bench, text};

const DECISIONS: [&str; 5] = ["apply 1", "apply 1 --anyway", "apply 2 --anyway", "strengthen 1 --anyway", "revert 1"];
const OTHERS: [&str; 19] = [
    "report --target limit --severity critical --description slow",
    "report --target input --severity high --description loud",
    "wrap",
    "status",
    "show 1",
    "propose",
    "propose 1",
    "propose 1 --limit tests.timeout=20s",
    "propose 1 --lesson Count. --domain pr",
    "propose 2 --noise telemetry*upload",
    "review",
    "dismiss 1",
    "reopen 1",
    "later 1",
    "sunset",
    "sunset 2",
    "prune",
    "prune --knowledge",
    "RUN",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_sequence_of_commands_changes_a_setting_without_a_decision(
        commands in prop::collection::vec(prop::sample::select([&DECISIONS[..], &OTHERS, &OTHERS[..1]].concat()), 15..30),
        start in 7..10usize,
    ) {
        let eager = "[friction]\ntimes = 1\nruns = 1\nrecurrences = 1\nquiet_runs = 1\nsunset = '0s'\n";
        let (bench, original) = (local().settings(eager), "[tests] # ours\ntimeout = '2s'\n");
        write(bench.path(), &[("harness.toml", original), ("logs/app.log", "all is well\n")]);
        let files = || [bench.read("harness.toml"), bench.read("config/harness/harness.toml")];
        // Every case has a fix in force, so that the later states are reached.
        let opening = [OTHERS[0], OTHERS[1], OTHERS[start], DECISIONS[if start < 9 { 1 } else { 2 }]];
        for (step, command) in opening.into_iter().chain(commands).enumerate() {
            let (before, words) = (files(), if command == "RUN" { "run logs --no-model".into() } else { format!("friction {command}") });
            let output = bench.call(&Vec::from_iter(words.split(' ')));
            prop_assert!(matches!(output.status.code(), Some(0 | 2)), "{}: {}", command, text(&output.stderr));
            let is_a_decision = DECISIONS.contains(&command) && output.status.success();
            prop_assert_eq!(files() != before, is_a_decision, "step {}, {}: {}", step, command, text(&output.stderr));
        }
        ["2", "1"].iter().for_each(|id| drop(bench.call(&["friction", "revert", id])));
        prop_assert_eq!(files(), [original, eager]);
    }
}

fn with_a_limit_applied() -> Bench {
    let bench = Bench::new();
    write(bench.path(), &[("harness.toml", "[tests]\ntimeout = '2s'\n")]);
    bench.complain("critical", "slow");
    bench.friction("propose 1 --limit tests.timeout=20s");
    has(&bench.refuse(&["friction", "apply", "1"]), &["no replay has tried"]);
    bench.friction("apply 1 --anyway");
    bench
}

#[test]
fn a_revert_overwrites_no_later_change() {
    let bench = with_a_limit_applied();
    let changed = "[tests]\ntimeout = '45s'\n";
    write(bench.path(), &[("harness.toml", changed)]);
    has(&bench.refuse(&["friction", "revert", "1"]), &["tests.timeout has been changed since"]);
    assert_eq!(bench.read("harness.toml"), changed);
    write(bench.path(), &[("harness.toml", "# mine\n[tests]\ntimeout = \"20s\" # why\nbuild = 'make'\n")]);
    bench.friction("revert 1");
    assert_eq!(bench.read("harness.toml"), "# mine\n[tests]\ntimeout = '2s' # why\nbuild = 'make'\n");
}

#[test]
fn a_fix_is_never_written_through_a_link() {
    let bench = Bench::new();
    write(bench.path(), &[("other.toml", "")]);
    std::os::unix::fs::symlink("other.toml", bench.path().join("harness.toml")).unwrap();
    bench.complain("critical", "slow");
    has(&bench.refuse(&["friction", "propose", "1", "--package", "six"]), &["is not a plain harness.toml"]);
}

#[test]
fn the_review_asks_about_each_card_and_takes_only_a_clear_answer() {
    let bench = with_a_limit_applied().settings("friction.recurrences = 1");
    ["slow", "noisy summaries", "unreadable archives"].iter().for_each(|words| bench.complain("critical", words));
    let review = |keys: &str| {
        let mut child = bench.command(&["friction", "review"]).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(keys.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    };
    assert_eq!(review("yes\n").status.code(), Some(2));
    has(
        &text(&review("r\nlater\nd\n").stdout),
        &["raise tests.timeout from 2s to 1m", "[s]trengthen", "is reverted", "is put off", "is dismissed"],
    );
    assert_eq!(bench.read("harness.toml"), "[tests]\ntimeout = '2s'\n");
    has(&text(&review("").stdout), &["No pattern is ready"]);
}
