//! What is found in the log of a CI job.

use super::{bench, folder, places, triage};

const SET_UP: &str =
    "##[group]Run ./fetch-cache\nerror: the cache is cold\n##[group]Run cargo build\n   Compiling shop v0.1.0\n";
const DIAGNOSIS: &str =
    "\x1b[1;31merror[E0308]\x1b[0m: mismatched types\n --> src/cart.rs:4:5\n  |\n4 |     \"none\"\n";
const END: &str = "Post job cleanup.\nCleaning up orphan processes\n";
const FAILED: &str = "##[error]Process completed with exit code 101.\n";

fn job(parts: &[&str]) -> [(&'static str, String); 1] {
    let text = parts.concat();
    [("1_build.txt", text.lines().map(|line| format!("2026-11-17T10:00:00.1234567Z {line}\r\n")).collect())]
}

#[test]
fn the_failed_steps_own_message_comes_first() {
    let run = triage(&job(&[SET_UP, DIAGNOSIS, "error: could not compile `shop`\n", FAILED, END]), &[]);
    assert_eq!(places(&run)[0], "1_build.txt:5-8");
    run.says("/headline", "“error[E0308]: mismatched types”");
}

#[test]
fn a_step_without_a_word_for_its_failure_is_cited_by_its_end() {
    let run = triage(&job(&[SET_UP, "README.md lacks a title\n", FAILED, END]), &[]);
    run.says("/findings/0/quote", "README.md lacks a title");
}

#[test]
fn a_job_that_passed_has_no_finding_and_is_a_baseline() {
    let passed = job(&[SET_UP, DIAGNOSIS, END]);
    assert!(triage(&passed, &[]).headline().starts_with("Nothing found"));
    let (bench, filler) = (bench(), "   Compiling more\n".repeat(9));
    let failed = job(&[SET_UP, DIAGNOSIS, &filler, "fatal: the tag exists\n", FAILED, END]);
    let run = triage(&failed, &["--baseline", folder(&bench, &passed).to_str().unwrap()]);
    assert_eq!(places(&run)[0], "1_build.txt:18");
}

#[test]
fn neither_a_test_that_passed_nor_the_cleaning_up_is_blamed() {
    let tests = "=== RUN   TestFull\nerror: no space left on device\n--- PASS: TestFull\n=== RUN   TestSum\n--- FAIL: TestSum\n";
    let cleaning =
        "[Pipeline] { (Declarative: Post Actions)\n[Pipeline] sh\nError response from daemon: No such container\n";
    let run = triage(&job(&["[Pipeline] sh\n", tests, cleaning, "Finished: FAILURE\n"]), &[]);
    assert_eq!(run.report["findings"][0]["title"], "--- FAIL: TestSum");
    let piped = triage(&[("output.txt", "error: expected by a test\n12 passed in 0.4s\n")], &[]);
    assert!(piped.headline().starts_with("Nothing found"));
}

#[test]
fn a_diagnosis_is_found_wherever_the_pieces_are_cut() {
    let filler = "   Compiling more\n".repeat((4 << 20) / 18 - 5);
    let run = triage(&[("a.log", [&filler, DIAGNOSIS, &"ok 1\n".repeat(1500), FAILED].concat())], &[]);
    run.says("/headline", "mismatched types");
}
