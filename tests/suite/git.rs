//! Reading a pull request from a repository or a patch.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::repo::{BUG, CODE, DELETED, HARMLESS, Repo, TEST, write};
use crate::support::{Bench, contents, text};

#[test]
fn nothing_in_the_repository_runs_on_the_host() {
    let (repo, outside) =
        (Repo::new(&[CODE, TEST, (".gitattributes", "* filter=x diff=x\n")], &[BUG]), tempfile::tempdir().unwrap());
    let trap = format!("touch {}/ran", outside.path().display());
    for hook in ["post-checkout", "post-index-change", "reference-transaction"] {
        let path = repo.path().join(".git/hooks").join(hook);
        write(repo.path(), &[(&format!(".git/hooks/{hook}"), &format!("#!/bin/sh\n{trap}\n"))]);
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    for key in ["core.fsmonitor", "core.pager", "diff.external", "diff.x.textconv", "filter.x.clean", "filter.x.smudge"]
    {
        repo.git(&["config", key, &trap]);
    }
    repo.write(&[("setup.py", &format!("import os\nos.system('{trap}')\n")), (CODE.0, &format!("{}\n", BUG.1))]);
    assert_eq!(repo.review(&["--uncommitted"]).pinned(), ["calc.py:2"]);
    assert!(contents(outside.path()).is_empty());
}

#[test]
fn the_branch_is_compared_with_its_merge_base() {
    let repo = Repo::new(&[CODE, TEST], &[BUG]);
    repo.git(&["switch", "main"]);
    repo.commit(&[("later.py", "x = 1\n")]);
    let run = repo.review(&["--head", "feature"]);
    run.says("/input/description", "1 file changed, +1 -1");
    assert_eq!(run.pinned(), ["calc.py:2"]);
    repo.review(&["--base", "main~1"]).says("/findings/0/file", "later.py");
    assert!(Bench::new().refuse(&["run", repo.arg(), "--base", "nope"]).contains("no commit `nope`"));
}

#[test]
fn uncommitted_changes_are_mentioned_and_can_be_included() {
    let repo = Repo::at_base(&[CODE, TEST, (".gitignore", ".env\n")]);
    repo.write(&[BUG, ("new.txt", "new\n"), (".env", "hunter2\n")]);
    let committed = repo.review(&[]);
    assert_eq!((committed.exit, committed.headline()), (0, "There is nothing to review: base and head are the same."));
    committed.says("/notes", "2 files were not reviewed (calc.py, new.txt)");
    let all = repo.review(&["--uncommitted"]);
    assert_eq!(all.pinned(), ["calc.py:2"]);
    assert!(contents(&all.dir).values().all(|bytes| !text(bytes).contains("hunter2")));
}

#[test]
fn the_recipe_for_ci_reviews_a_detached_merge_commit_of_depth_two() {
    let (repo, bench) = (Repo::new(&[CODE, TEST], &[BUG]), Bench::new());
    repo.git(&["switch", "main"]);
    repo.commit(&[("later.py", "x = 1\n")]);
    repo.git(&["switch", "--create", "merged"]);
    repo.git(&["merge", "--no-edit", "feature"]);
    let clone = bench.path().join("clone");
    repo.git(&["clone", "--depth=2", &format!("file://{}", repo.arg()), clone.to_str().unwrap()]);
    repo.git(&["-C", clone.to_str().unwrap(), "switch", "--detach"]);
    let run = bench.run(&clone, &["--base", "HEAD^1", "--fail-on", "high"]);
    assert_eq!((run.exit, run.findings()), (1, vec!["executed regression calc.py:2".into()]));
    assert!(bench.succeed(&["export", "--format", "sarif"]).contains("calc.py"));
}

#[test]
fn a_shallow_clone_is_named_as_the_cause() {
    let repo = Repo::new(&[CODE, TEST], &[BUG]);
    repo.commit(&[HARMLESS]);
    for (folder, branches) in [("one", "--single-branch"), ("all", "--no-single-branch")] {
        repo.git(&["clone", "--depth=1", branches, &format!("file://{}", repo.arg()), folder]);
        let message = Bench::new().refuse(&["run", &format!("{}/{folder}", repo.arg())]);
        assert!(message.contains("the clone is shallow") && message.contains("--unshallow"), "{message}");
    }
}

#[test]
fn every_kind_of_file_gives_the_same_result_from_git_and_from_a_patch() {
    let outside = tempfile::NamedTempFile::new().unwrap();
    fs::write(&outside, "hunter2").unwrap();
    let code = |factor: u8| format!("\u{feff}# größe\r\ndef double(n):\r\n    return n * {factor}\r\n");
    let test = (
        "test_it.py",
        "import os\nfrom größe import double\ndef test_double():\n    assert double(4) == 8\ndef test_link():\n    assert os.path.islink('link')\n",
    );
    let repo = Repo::at_base(&[
        ("größe.py", &code(2)),
        test,
        ("logo.png", "\0a"),
        ("a b.txt", "moved\n"),
        ("gone.txt", "gone\n"),
    ]);
    symlink(outside.path(), repo.path().join("link")).unwrap();
    repo.write(&[
        ("größe.py", &code(3)),
        ("logo.png", "\0b"),
        ("a b.txt", DELETED),
        ("docs/c d.txt", "moved\n"),
        ("gone.txt", DELETED),
        ("empty.py", ""),
    ]);
    repo.git(&["add", "--all"]);
    repo.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{},vendor/lib", "1".repeat(40))]);
    repo.git(&["commit", "--message=All sorts"]);
    let folder = tempfile::tempdir().unwrap();
    repo.git(&["clone", "--branch=main", ".", &format!("{}/base", folder.path().display())]);
    write(folder.path(), &[("pr.patch", &repo.git(&["format-patch", "--stdout", "main"]))]);

    for input in [repo.path(), folder.path()] {
        let run = Bench::new().run(input, &[]);
        assert_eq!(run.findings(), ["executed regression größe.py:3"]);
        run.says("/input/description", "6 files changed, +1 -2");
        run.says("/headline", "1 of 2 tests pass");
        for reason in ["a binary file", "a symbolic link", "a submodule"] {
            run.says("/skipped", reason);
        }
        assert!(contents(&run.dir).values().all(|bytes| !text(bytes).contains("hunter2")));
    }
}

#[test]
fn a_patch_saved_by_powershell_is_read() {
    let (repo, folder) = (Repo::new(&[CODE, TEST], &[BUG]), tempfile::tempdir().unwrap());
    write(&folder.path().join("base"), &[CODE, TEST]);
    let patch = format!("\u{feff}{}", repo.git(&["diff", "main"]).replace('\n', "\r\n"));
    fs::write(folder.path().join("PR.DIFF"), patch.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>())
        .unwrap();
    assert_eq!(Bench::new().run(folder.path(), &[]).pinned(), ["calc.py:2"]);
}

#[test]
fn a_pull_request_cannot_change_the_settings_of_its_review() {
    let own = ("harness.toml", "runs_dir = 'elsewhere'\ntests.command = 'true'\n");
    let fake = [("runs/29990101-000000-000/trace.jsonl", "{}\n"), (".agents/buffer.md", "x\n")];
    let repo = Repo::new(
        &[CODE, TEST, ("harness.toml", "ollama.host = 'elsewhere'\n")],
        &[BUG, own, fake[0], fake[1], ("latest/trace.jsonl", "{}\n")],
    );
    let inside = |args: &[&str]| text(&Bench::new().command(args).current_dir(repo.path()).output().unwrap().stdout);
    std::sync::LazyLock::force(&crate::support::IMAGE);
    let shown = inside(&["run", ".", "--no-model"]);
    for words in
        ["1 regression", "3 files changed", "`ollama` in the input's harness.toml was ignored", "Skipped .agents"]
    {
        assert!(shown.contains(words), "{words} is not in {shown}");
    }
    assert_eq!(inside(&["show", "latest"]), shown);
}

#[test]
fn what_is_no_pull_request_is_refused_with_the_cause_and_leaves_no_run() {
    let (bench, repo) =
        (Bench::new(), Repo::new(&[CODE, TEST, ("harness.toml", "[tests]\ncomand = 'x'\n")], &[HARMLESS]));
    write(bench.path(), &[("lone/pr.diff", ""), ("prose/base/a.py", ""), ("prose/pr.diff", "Dear maintainer,\n")]);
    let tests = format!("{}/tests", repo.arg());
    for (input, cause) in [
        ("missing", "cannot read missing"),
        ("lone", "no base/"),
        ("prose", "not a unified diff"),
        (&tests, "name the tree's top"),
        (repo.arg(), "comand"),
    ] {
        let message = bench.refuse(&["run", input]);
        assert!(message.contains(cause), "{message}");
    }
    assert!(contents(&bench.path().join("runs")).keys().all(|path| path.ends_with(".gitignore")));
}
