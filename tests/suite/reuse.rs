//! Many runs in one folder: reused results, shared files, parents and children, the index, pruning.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use harness::data::hash::Sha;
use serde_json::{Value, json};

use crate::support::model::{CAPABLE, Scripted, findings};
use crate::support::repo::{BUG, CODE, HARMLESS, Repo, TEST};
use crate::support::{Bench, IMAGE, Run, contents, sample, text};

fn worked(run: &Run) -> Vec<&str> {
    run.report["slices"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|slice| slice["reused_from"].is_null())
        .map(|slice| slice["id"].as_str().unwrap())
        .collect()
}

fn listed(bench: &Bench) -> Vec<Value> {
    serde_json::from_str(&bench.succeed(&["runs", "--json", "--limit", "1000"])).unwrap()
}

#[test]
fn only_what_changed_is_worked_again() {
    let server = Scripted::reviewing(|_| findings(&[]));
    let (bench, repo) = (server.bench(), Repo::new(&[CODE, TEST], &[BUG]));
    let first = bench.run(repo.path(), &[]);
    let second = bench.run(repo.path(), &[]);
    assert_eq!((worked(&second), &second.report["findings"]), (vec![], &first.report["findings"]));
    second.says("/notes", "Reused earlier results for 5 of 5 slices");
    assert_eq!(second.report["usage"]["worker"]["calls"], 0);
    let inode = |run: &Run| run.dir.join("snapshot").join(Sha::of(BUG.1).to_string()).metadata().unwrap().ino();
    assert_eq!(inode(&first), inode(&second));

    // The new run stands alone, and serves later ones in its turn.
    bench.succeed(&["runs", "prune", "--keep", "1", "--yes"]);
    assert_eq!(bench.report(&["replay", second.id(), "--recorded"]).exit, 0);
    assert_eq!(worked(&bench.run(repo.path(), &["--model", CAPABLE])), ["review-1"]);
    fs::remove_dir_all(bench.run(repo.path(), &[]).dir).unwrap();
    assert_eq!(worked(&bench.run(repo.path(), &[])).len(), 0);
    assert_eq!(worked(&bench.run(repo.path(), &["--no-cache"])).len(), 5);
    assert_eq!(worked(&bench.run(repo.path(), &["--test-timeout", "9s"])).len(), 5);
    repo.commit(&[HARMLESS]);
    assert_eq!(worked(&bench.run(repo.path(), &[])), ["tests-head", "tests-cross", "compare", "review-1"]);
}

#[test]
fn errors_and_timeouts_are_never_reused() {
    let bench = Bench::new();
    let hangs = Repo::new(&[CODE, TEST], &[("test_new.py", "def test_new():\n    while True: pass\n")]);
    let cannot_run = Repo::new(&[CODE, (TEST.0, "import not_installed\n")], &[BUG]);
    for (repo, slice) in [(hangs, "tests-head"), (cannot_run, "compare")] {
        bench.run(repo.path(), &["--test-timeout", "300ms"]);
        assert!(worked(&bench.run(repo.path(), &["--test-timeout", "300ms"])).contains(&slice));
    }
}

#[test]
fn a_result_is_reused_only_if_this_user_made_it_and_it_is_intact() {
    let (bench, repo) = (Bench::new(), Repo::new(&[CODE, TEST], &[BUG]));
    let first = bench.run(repo.path(), &[]);
    let trace = first.dir.join("trace.jsonl");
    fs::write(&trace, fs::read_to_string(&trace).unwrap().replace("Breaks test_double", "All is well")).unwrap();
    // This file's bytes are shared with every run to come.
    let shared = first.dir.join("snapshot").join(Sha::of(BUG.1).to_string());
    fs::set_permissions(&shared, std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();
    fs::write(shared, CODE.1).unwrap();
    let second = bench.run(repo.path(), &[]);
    assert_eq!((worked(&second), second.pinned()), (vec!["compare"], vec!["calc.py:2".into()]));

    fs::remove_dir_all(bench.path().join("state")).unwrap();
    assert_eq!(worked(&bench.run(repo.path(), &[])).len(), 4);
}

#[test]
fn several_inputs_make_a_parent_and_only_the_changed_child_works_again() {
    LazyLock::force(&IMAGE);
    let (bench, repo, clean) = (Bench::new(), Repo::new(&[CODE, TEST], &[HARMLESS]), sample("pr-clean"));
    let args = ["run", clean.to_str().unwrap(), repo.arg(), "--no-model", "--fail-on", "high"];
    assert_eq!(bench.report(&args).exit, 0);
    repo.commit(&[BUG]);
    let parent = bench.report(&args);
    assert_eq!((parent.exit, parent.headline()), (1, "1 finding in 1 of 2 inputs."));
    assert!(parent.pinned()[0].ends_with("/calc.py:2"));
    let children = [1, 2].map(|number| bench.report(&["resume", &format!("{}.{number}", parent.id())]));
    assert_eq!(parent.report["children"], json!([children[0].id(), children[1].id()]));
    assert!(children.iter().all(|child| child.report["parent_run_id"] == parent.id()));
    assert_eq!([worked(&children[0]).len(), worked(&children[1]).len()], [0, 3]);

    let replay = bench.report(&["replay", "latest", "--recorded"]);
    assert_eq!((replay.exit, replay.findings()), (0, parent.findings()));
    assert_eq!(bench.succeed(&["diff", parent.id(), replay.id()]).matches("The findings are the same.").count(), 2);
    let alone = bench.run(&clean, &[]);
    let shown = bench.succeed(&["diff", parent.id(), alone.id()]);
    assert!(
        shown.contains("The findings are the same.")
            && shown.contains(&format!("({}.2) has no counterpart", parent.id())),
        "{shown}"
    );

    // A family goes together, and not while one of it is worked on.
    let busy = fs::File::open(&children[1].dir).unwrap();
    busy.lock().unwrap();
    bench.succeed(&["runs", "prune", "--keep", "2", "--yes"]);
    assert!(bench.succeed(&["verify", parent.id()]).contains("is intact:") && listed(&bench).len() == 7);
    drop(busy);
    bench.succeed(&["runs", "prune", "--keep", "2", "--yes"]);
    assert!(bench.refuse(&["show", parent.id()]).contains("there is no run"));

    fs::rename(&replay.dir, replay.dir.with_file_name("renamed")).unwrap();
    bench.succeed(&["verify", "renamed"]);
    let child = |number: u8| replay.dir.with_file_name(format!("{}.{number}", replay.id()));
    fs::remove_dir_all(child(2)).and_then(|()| fs::rename(child(1), child(2))).unwrap();
    assert_eq!(text(&bench.call(&["verify", "renamed"]).stdout).matches("is not beside").count(), 2);
}

#[test]
fn concurrent_runs_are_all_indexed_and_the_index_can_be_rebuilt() {
    LazyLock::force(&IMAGE);
    let (bench, repo) = (Bench::new(), Repo::new(&[CODE, TEST], &[HARMLESS]));
    for child in [(); 5].map(|()| bench.command(&["run", repo.arg(), "--no-model"]).spawn().unwrap()) {
        let output = child.wait_with_output().unwrap();
        assert!(text(&output.stdout).contains("No regressions."), "{}", text(&output.stderr));
    }
    let (rows, index) = (listed(&bench), bench.path().join("runs/runs.jsonl"));
    assert!(
        rows.len() == 5
            && rows
                .iter()
                .all(|row| bench.succeed(&["verify", row["run_id"].as_str().unwrap()]).contains("is intact:"))
    );
    assert_eq!(fs::read_to_string(&index).unwrap().matches("\"finished\":true").count(), 5);
    fs::remove_file(&index).unwrap();
    assert_eq!((listed(&bench), bench.succeed(&["runs", "reindex"])), (rows, "Indexed 5 runs.\n".into()));
    assert_eq!(fs::read_to_string(bench.path().join("runs/.gitignore")).unwrap(), "*\n");
}

#[test]
fn pruning_shows_first_and_frees_the_space() {
    let bench = Bench::new();
    let large = "x".repeat(3 << 20);
    let run = bench.run(Repo::new(&[CODE, TEST, ("large.bin", &large)], &[HARMLESS]).path(), &[]);
    assert_eq!(bench.succeed(&["runs", "prune", "--older-than", "1day", "--yes"]), "There is nothing to delete.\n");
    let shown = bench.succeed(&["runs", "prune", "--older-than", "0s", "--dry-run"]);
    assert!(shown.contains(run.id()) && shown.contains("frees 3.0 MiB"), "{shown}");
    assert!(bench.refuse(&["runs", "prune", "--keep", "0"]).contains("--yes") && run.dir.exists());
    bench.succeed(&["runs", "prune", "--keep", "0", "--yes"]);
    assert_eq!(contents(&bench.path().join("runs")).into_values().map(|bytes| bytes.len()).sum::<usize>(), "*\n".len());
}

#[test]
fn a_run_that_is_deleted_by_hand_leaves_nothing_after_the_next() {
    let bench = Bench::new();
    fs::remove_dir_all(bench.run(Repo::new(&[CODE, TEST, ("notes.txt", "hunter2")], &[HARMLESS]).path(), &[]).dir)
        .unwrap();
    bench.run(Repo::new(&[CODE, TEST], &[HARMLESS]).path(), &[]);
    assert!(contents(&bench.path().join("runs")).values().all(|bytes| bytes != b"hunter2"));
}
