//! Git repositories with a pull request in them.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::{Bench, Run, text};

pub type Files<'a> = &'a [(&'a str, &'a str)];

/// Stands for the content of a file that is to be deleted.
pub const DELETED: &str = "\0deleted";

pub struct Repo(TempDir);

impl Repo {
    /// `base` is on `main`, and `feature` is checked out.
    pub fn at_base(base: Files<'_>) -> Self {
        let repo = Self(tempfile::tempdir().unwrap());
        repo.git(&["init", "--initial-branch=main"]);
        repo.commit(base);
        repo.git(&["switch", "--create", "feature"]);
        repo
    }

    pub fn new(base: Files<'_>, changes: Files<'_>) -> Self {
        let repo = Self::at_base(base);
        repo.commit(changes);
        repo
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn arg(&self) -> &str {
        self.path().to_str().unwrap()
    }

    pub fn git(&self, args: &[&str]) -> String {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").args([
            "-c",
            "user.name=dev",
            "-c",
            "user.email=dev@example.com",
            "-c",
            "maintenance.auto=false",
        ]);
        let output = git.args(args).current_dir(self.path()).output().unwrap();
        assert!(output.status.success(), "git {args:?}: {}", text(&output.stderr));
        text(&output.stdout)
    }

    pub fn write(&self, files: Files<'_>) {
        write(self.path(), files);
    }

    pub fn commit(&self, files: Files<'_>) {
        self.write(files);
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message=Change things"]);
    }

    pub fn review(&self, flags: &[&str]) -> Run {
        Bench::new().run(self.path(), flags)
    }
}

pub fn write(dir: &Path, files: Files<'_>) {
    for (name, content) in files {
        let path = dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if *content == DELETED { fs::remove_file(path) } else { fs::write(path, content) }.unwrap();
    }
}

pub fn review(base: Files<'_>, changes: Files<'_>) -> Run {
    Repo::new(base, changes).review(&[])
}

/// The smallest project with a test, and a change that breaks it on line 2.
pub const CODE: (&str, &str) = ("calc.py", "def double(n):\n    return n * 2\n");
pub const TEST: (&str, &str) =
    ("tests/test_calc.py", "from calc import double\n\ndef test_double():\n    assert double(4) == 8\n");
pub const BUG: (&str, &str) = ("calc.py", "def double(n):\n    return n * 3\n");
pub const HARMLESS: (&str, &str) = ("calc.py", "def double(n):\n    return n + n\n");
