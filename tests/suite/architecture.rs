//! Holds the code to ARCHITECTURE.md, and SPEC.md to the tests.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::{contents, text};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let rust = contents(&root().join(folder))
        .into_iter()
        .filter(|(path, _)| path.extension().is_some_and(|extension| extension == "rs"));
    rust.map(|(path, bytes)| (path, text(&bytes))).collect()
}

fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn imports_point_one_way() {
    let layers = captures(r"pub mod (\w+);", include_str!("../../src/lib.rs"));
    for (position, layer) in layers.iter().enumerate() {
        for (path, source) in sources(&format!("src/{layer}")) {
            for used in captures(r"crate::(\w+)::", &source) {
                assert!(layers[..=position].contains(&used), "{} imports {used}", path.display());
            }
        }
    }
}

#[test]
fn the_lead_and_the_worker_name_nothing_concrete() {
    for (path, source) in [sources("src/lead"), sources("src/worker")].concat() {
        assert_eq!(captures(r"\b(pr|local|engine|ollama|bollard|reqwest)::", &source), [""; 0], "{}", path.display());
    }
}

#[test]
fn each_promise_names_a_test_that_exists() {
    let all: String = [sources("src"), sources("tests")].concat().into_iter().map(|(_, source)| source).collect();
    let tests = captures(r"#\[test\]\s*fn (\w+)", &all);
    let tests = [tests, captures(r"\nfn (\w+)\(backend: Backend\)", &all)].concat();
    let promises = captures(r"(?m)^\| \d+ \|.*\|(.*)\|$", include_str!("../../SPEC.md"));
    assert!(!promises.is_empty());
    for promise in promises {
        let named = captures(r"`(\w+)`", &promise);
        assert!(!named.is_empty() && named.iter().all(|name| tests.contains(name)), "{promise}");
    }
}
