//! What people and programs read: the terminal report, the exports and the list of runs.

use serde_json::{Value, json};

use crate::support::repo::{CODE, Repo, TEST};
use crate::support::{Bench, sample};

/// Without what differs from run to run.
pub fn steady(text: &str) -> String {
    regex::Regex::new(r"\d{8}-\d{6}-\d{3}|\d+\.\d s").unwrap().replace_all(text, "…").into_owned()
}

#[test]
fn a_run_is_listed_shown_and_exported() {
    let bench = Bench::new();
    let run = bench.run(&sample("pr-repo"), &[]);
    insta::assert_snapshot!("terminal", steady(&bench.succeed(&["show", "latest"])));
    insta::assert_snapshot!("markdown", steady(&bench.succeed(&["export", &run.id()[..12], "--format", "markdown"])));
    insta::assert_snapshot!("runs", steady(&bench.succeed(&["runs"])));
    let sarif = bench.succeed(&["export", run.dir.to_str().unwrap(), "--format", "sarif"]);
    insta::assert_snapshot!("sarif", sarif);
    assert!(bench.refuse(&["show", "1999"]).contains("there is no run `1999`"));
}

#[test]
fn text_from_the_input_stays_text() {
    let name = "a b\u{1b}[2J<img>.py";
    let change = "def double(n):\n    raise ValueError('\\x1b[2J```\\n![x](y)')  # \u{1b}]0;title\u{7}\n";
    let (bench, repo) = (Bench::new(), Repo::new(&[CODE, TEST], &[(CODE.0, change), (name, "x = 1\n")]));
    bench.run(repo.path(), &[]);
    let (terminal, markdown) = (bench.succeed(&["show", "--all"]), bench.succeed(&["export"]));
    assert!(terminal.contains("\\u{1b}]0;title") && !(terminal + &markdown).contains(['\u{1b}', '\u{7}']));
    assert!(markdown.contains("````\nValueError") && markdown.contains("\\<img\\>"), "{markdown}");
    let sarif: Value = serde_json::from_str(&bench.succeed(&["export", "--format", "sarif"])).unwrap();
    assert_eq!(
        sarif["runs"][0]["results"][1]["locations"][0]["physicalLocation"]["artifactLocation"],
        json!({"uri": "a%20b%1B%5B2J%3Cimg%3E.py"})
    );
}

#[test]
fn the_command_reference_is_the_programs_own_help() {
    let bench = Bench::new();
    let help = |command: &str| {
        let args: Vec<_> = command.split_whitespace().chain(["-h"]).collect();
        format!("\n## {}\n\n```text\n{}```\n", format!("harness {command}").trim(), bench.succeed(&args))
    };
    let commands = [
        "",
        "run",
        "replay",
        "resume",
        "diff",
        "verify",
        "runs",
        "runs prune",
        "show",
        "explore",
        "review",
        "export",
        "friction",
        "friction report",
        "friction status",
        "friction propose",
        "friction apply",
        "friction prune",
        "eval",
        "doctor",
        "init",
        "completions",
        "image build",
    ];
    let reference = format!("# Commands\n{}", commands.map(help).concat());
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        std::fs::write(path, &reference).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), reference, "INSTA_UPDATE=always rewrites the page");
}

#[test]
fn init_writes_settings_that_are_read_and_replaces_none() {
    let bench = Bench::new();
    bench.succeed(&["init"]);
    bench.succeed(&["init", "--user"]);
    let file = bench.path().join("config/harness/harness.toml");
    let edited = std::fs::read_to_string(&file).unwrap().replace("# runs_dir = \"runs\"", "runs_dir = \"elsewhere\"");
    std::fs::write(&file, &edited).unwrap();
    assert!(bench.refuse(&["show", "latest"]).contains("elsewhere"));
    assert!(bench.refuse(&["init", "--user"]).contains("exists already"));
    assert_eq!(std::fs::read_to_string(file).unwrap(), edited);
}

#[test]
fn bash_completes_commands_and_values() {
    let script = Bench::new().succeed(&["completions", "bash"]);
    let complete = |before: &str, word: &str| {
        let words: Vec<_> = before.split(' ').collect();
        let ask = format!(
            "{script}\nCOMP_WORDS=({before} '{word}'); COMP_CWORD={}; _harness harness '{word}' {}; echo \"${{COMPREPLY[*]}}\"",
            words.len(),
            words[words.len() - 1]
        );
        crate::support::output(std::process::Command::new("bash").args(["-c", &ask]))
    };
    assert_eq!([complete("harness", "do"), complete("harness", "w")], ["doctor\n", "\n"]);
    assert_eq!(complete("harness run --sandbox", "co"), "colima\n");
}
