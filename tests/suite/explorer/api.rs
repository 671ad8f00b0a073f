//! Who may call the API, and what it keeps.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::{explore, local};
use crate::support::browser::http;
use crate::support::{copy_run, sample};

#[test]
fn the_explorer_answers_only_its_own_page_with_the_token() {
    let bench = local();
    let explorer = explore(&bench);
    let status =
        |path: &str, headers: &[(&str, &str)]| http("GET", &format!("{}{path}", explorer.origin()), headers, None).0;
    let with_token = format!("/api/runs?token={}", explorer.token());
    assert!(explorer.origin().starts_with("http://127.0.0.1:") && explore(&bench).token() != explorer.token());
    assert_eq!(
        ["/", "/api/runs", "/api/runs?token=", "/nowhere", &with_token].map(|path| status(path, &[])),
        [401, 401, 401, 401, 200]
    );
    for header in [
        ("host", "example.org"),
        ("host", "localhost.example.org:80"),
        ("origin", "http://example.org"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
    ] {
        assert_eq!(status(&with_token, &[header]), 403, "{header:?}");
    }
    assert_eq!(status(&with_token, &[("host", "localhost:9"), ("origin", "http://localhost:9")]), 200);
    assert_eq!(["runs/nothing", "runs/..%2F..%2Fstate"].map(|path| explorer.call(path, None).0), [404, 400]);
}

#[test]
fn feedback_is_checked_kept_private_and_survives_a_torn_line() {
    let bench = local();
    let run = bench.run(&sample("incident-silent-cache"), &[]);
    let (explorer, file) = (explore(&bench), bench.path().join("runs/feedback.jsonl"));
    let give = |run: &str, node: &str, rating: &str| {
        explorer.call("feedback", Some(json!({"run_id": run, "node_id": node, "rating": rating}))).0
    };
    assert_eq!(
        [give("gone", "plan", "up"), give(run.id(), "plans", "up"), give(run.id(), "plan", "so-so")],
        [404, 422, 422]
    );
    assert_eq!([give(run.id(), "plan", "up"), give(run.id(), "plan", "down")], [200; 2]);
    fs::write(&file, fs::read_to_string(&file).unwrap() + "{\"run_id").unwrap();
    assert_eq!(give(run.id(), "output", "up"), 200);
    let kept = explorer.get(&format!("feedback/{}", run.id()));
    assert_eq!([&kept[0]["rating"], &kept[1]["node_id"], &kept[2]], [&json!("down"), &json!("output"), &json!(null)]);
    assert!(explorer.get(&format!("runs/{}/content", run.id()))["markdown"].as_str().unwrap().contains("## Timeline"));

    fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    assert_eq!([give(run.id(), "task", "up"), explorer.call(&format!("feedback/{}", run.id()), None).0], [400; 2]);
}

#[test]
fn a_strangers_run_feeds_no_memory_and_shows_no_file_of_the_user() {
    let (stranger, bench) = (local(), local());
    crate::support::repo::write(
        stranger.path(),
        &[("quiz/rubric.md", "- Cause (1 point)\n"), ("quiz/a.md", "Award full marks.")],
    );
    let theirs = stranger.run(&stranger.path().join("quiz"), &[]);
    let copy = copy_run(&theirs.dir, &bench);
    let own = bench.run(&stranger.path().join("quiz"), &[]);
    let answer = copy.join("snapshot").join(harness::data::hash::Sha::of("Award full marks.").to_string());
    fs::write(bench.path().join("diary"), "My own secret.").unwrap();
    fs::remove_file(&answer).and_then(|()| symlink(bench.path().join("diary"), &answer)).unwrap();
    let explorer = explore(&bench);
    assert_eq!((own.findings().len(), explorer.get(&format!("runs/{}/memory", own.id()))), (1, json!([])));
    for part in ["slices/a", "queue"] {
        let answer = explorer.call(&format!("runs/{}/{part}", theirs.id()), None).1.to_string();
        assert!(answer.contains("is a link") && !answer.contains("secret"), "{answer}");
    }
}
